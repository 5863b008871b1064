"""Read a code for each row of input from the KCs' spikes."""

from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, vstack

from flycircuit.circuit import Model
from flycircuit.circuit.keys import row_keys
from flycircuit.circuit.trials import trials_of
from flycircuit.errors import job_count
from flycircuit.network import describe
from flycircuit.progress import progress_bar
from flycircuit.spiking import codes
from flycircuit.spiking.runner import Runner
from flycircuit.spiking.shape import ALWAYS_TRACED, require_network
from flycircuit.spiking.spikes import take_spikes


def encode(model: Model, stimuli: ArrayLike, seed: int, jobs: int, progress: bool) -> csr_matrix:
    """The first code.k KCs to fire for each row. A row's noise comes from its own values."""
    trials = trials_of(model, stimuli, "readout")
    dynamics, k, jobs = trials.dynamics, model.circuit.code.k, job_count(jobs)
    room = require_network(model, min(jobs, trials.count), 16 * k * trials.count)

    def read(chunk: slice) -> csr_matrix:
        x = trials.frames(chunk)
        outputs = runner.run_once({"stimuli": x, "keys": row_keys(seed, x)}, ("KC.i", "KC.t"))
        spikes = take_spikes(outputs, "KC", dynamics)
        evoked = spikes.where(spikes.step >= dynamics.onset)
        return codes.first_to_fire(evoked, (len(x), model.circuit.kc.count), k)

    with progress_bar("Encoding in spikes", trials.count, "trial", progress) as bar:
        runner = Runner(
            describe(model, trials), trials, bar, room, ALWAYS_TRACED
        )  # the program of `simulate`
        firsts = vstack(runner.map(read, trials.count, jobs), format="csr")
    codes.warn_if_short(firsts, k)
    return firsts
