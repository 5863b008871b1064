"""Read a code for each input from the KCs' spikes."""

from typing import Any

from scipy.sparse import csr_matrix, vstack

from flycircuit.circuit import Model
from flycircuit.circuit.cells import code_size
from flycircuit.circuit.keys import row_keys, trial_keys
from flycircuit.circuit.trials import Trials, trials_of
from flycircuit.errors import FlycircuitError, job_count
from flycircuit.network import describe
from flycircuit.progress import progress_bar
from flycircuit.spiking import codes
from flycircuit.spiking.runner import Runner
from flycircuit.spiking.shape import ALWAYS_TRACED, require_network
from flycircuit.spiking.spikes import take_spikes


def encode(
    model: Model, stimuli: Any, seed: int, jobs: int, progress: bool, exactly_k: bool = False
) -> csr_matrix:
    """The first code.k KCs to fire for each row, or for each trial of a Protocol.

    A stream's code is the KCs that fired in the stimulus's last apl.window or, with `exactly_k`,
    the last code.k to fire.
    """
    trials = trials_of(model, stimuli, "readout")
    dynamics, k, jobs = trials.dynamics, code_size(model.circuit), job_count(jobs)
    if dynamics.offset - dynamics.onset < dynamics.window:
        raise FlycircuitError("a stimulus must last at least apl.window, over which it is read")
    if dynamics.window and trials.replayed:
        _refuse_if_over_early(trials)
    room = require_network(model, min(jobs, trials.count), 16 * k * trials.count)
    n_kc, by_window = model.circuit.kc.count, dynamics.window and not exactly_k
    # A row that stands alone takes its noise from its values, so that its place cannot matter.
    alone = not dynamics.carry and trials.frame_steps == dynamics.steps

    def read(chunk: slice) -> csr_matrix:
        x, shape = trials.frames(chunk), (chunk.stop - chunk.start, n_kc)
        keys = row_keys(seed, x) if alone else trial_keys(seed, range(chunk.start, chunk.stop))
        outputs = runner.run_once({"stimuli": x, "keys": keys}, ("KC.i", "KC.t"))
        spikes = take_spikes(outputs, "KC", dynamics)
        first = dynamics.offset - dynamics.window if by_window else dynamics.onset
        evoked = spikes.where((spikes.step >= first) & (spikes.step < dynamics.offset))
        if by_window:
            return codes.first_to_fire(evoked, shape, n_kc)
        return (codes.last_to_fire if dynamics.window else codes.first_to_fire)(evoked, shape, k)

    with progress_bar("Encoding in spikes", trials.count, "trial", progress) as bar:
        # With APL traced, this is the program of `simulate`.
        runner = Runner(describe(model, trials), trials, bar, room, ALWAYS_TRACED)
        found = vstack(runner.map(read, trials.count, jobs), format="csr")
    (codes.warn_if_uneven if by_window else codes.warn_if_short)(found, k)
    return found


def _refuse_if_over_early(trials: Trials) -> None:
    """A stream is read as each input ends, and by then spikes that stopped long ago have faded."""
    d = trials.dynamics
    late = slice((d.onset + d.offset) // 2, d.offset)
    if not any(trials.frames(slice(n, n + 1))[late].any() for n in range(trials.count)):
        raise FlycircuitError(
            f"no PN fires in the second half of any input's {(d.offset - d.onset) * d.dt:g} s, "
            "and a stream is read at the end; set readout.duration to the length of your trials"
        )
