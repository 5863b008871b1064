"""Present stimuli to the spiking circuit: to record it, to read codes from it, or to train it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, vstack

from flycircuit.circuit import Circuit, Model
from flycircuit.circuit.dopamine import pulse_steps
from flycircuit.circuit.dynamics import Dynamics, warn_if_saturated
from flycircuit.circuit.inputs import as_rows
from flycircuit.circuit.keys import row_keys, trial_keys
from flycircuit.circuit.model import pack_model
from flycircuit.circuit.protocol import Protocol
from flycircuit.circuit.schedule import (
    Spell,
    check_convergence,
    online_order,
    starting_rates,
    warn_if_silent,
)
from flycircuit.circuit.trials import trials_of, wired
from flycircuit.errors import FlycircuitError, job_count, unknown, whole_number
from flycircuit.kinds import Time, cell_numbers
from flycircuit.network import Network, describe
from flycircuit.progress import progress_bar
from flycircuit.resuming import Checkpoint
from flycircuit.spiking import codes
from flycircuit.spiking.recording import Recording
from flycircuit.spiking.runner import Arrays, Runner
from flycircuit.spiking.shape import require_network
from flycircuit.spiking.spikes import Spikes, Trace
from flycircuit.storage import versions

_APL = {"APL.level": (0,)}  # is recorded in every frozen run


def simulate(
    model: Circuit | Model,
    stimuli: ArrayLike | Protocol,
    seed: int = 0,
    *,
    names: Sequence[str] | None = None,
    regime: str = "readout",
    pn_spikes: bool = False,
    traces: Mapping[str, Sequence[int]] | None = None,
    dopamine: Sequence[Time | None] | None = None,
    learn: bool = False,
    jobs: int = 1,
    progress: bool = False,
) -> Recording:
    """Run the circuit in Brian2, and record its spikes and APL's level in each trial.

    Parameters
    ----------
    model : a Model, or a Circuit, which is first wired from its wiring.seed.
    stimuli : trials × features, as an array or a table, or a Protocol. The odours of `fly` are
        changes in the receptors' rates, in Hz.
    seed : of the trials' noise alone.
    names : of the trials, if `stimuli` has none.
    regime : the circuit's table "readout", or "learning", which shows the soft winner-take-all.
    pn_spikes : record the PNs too. Every other population that spikes is always recorded.
    traces : any variables to record at each step, with their cells, as in {"KC.u": [0, 1]}. A
        projection's synapses are numbered in the order of their sources, and then their targets.
    dopamine : adds an output neuron, "MBON", whose synapses keep what they learn from trial to
        trial. It has for each trial the time of the first pulse from the onset, or None.
    learn : let the rules run at their starting rates, so that you can watch them. Otherwise the
        PN→KC weights are frozen. Either way `model` stays as it is: `train` gives a new one.
    jobs : processes to use, or -1 for every core. The spikes are the same for any number.
    progress : draw a progress bar.

    Examples
    --------
    >>> from flycircuit import load_dataset
    >>> simulate(Circuit.load("fly"), load_dataset("odours").values[:3]).counts().shape
    (3, 2000)
    """
    model = wired(model, stimuli)
    seed, jobs = whole_number("seed", seed, least=0), job_count(jobs)
    trials = trials_of(model, stimuli, regime)
    network = describe(model, trials, learning=learn, dopamine=dopamine is not None)
    dynamics, labels = trials.dynamics, tuple(map(str, trials.names if names is None else names))
    if len(labels) != trials.count:
        raise FlycircuitError(f"there are {len(labels)} names for {trials.count} stimuli")
    rates = starting_rates(model.circuit, network.tables) if learn else {}
    by_trial = {name: np.full(trials.count, rate) for name, rate in rates.items()}
    if dopamine is not None:
        pulses = by_trial["dopamine"] = pulse_steps(model.circuit, dopamine, dynamics)
        if len(pulses) != trials.count:
            raise FlycircuitError(f"dopamine has {len(pulses)} entries for {trials.count} trials")
    asked = dict(_traced(network, name, cells) for name, cells in (traces or {}).items())
    traced = asked | _APL
    recorded = 4 * trials.count * dynamics.steps * sum(map(len, traced.values()))
    room = require_network(model, min(jobs, trials.count), recorded)
    states = {
        name: np.empty((trials.count, dynamics.steps, len(cells)), np.float32)
        for name, cells in traced.items()
    }

    def record(chunk: slice) -> dict[str, Spikes]:
        keys = trial_keys(seed, range(chunk.start, chunk.stop))
        tables = {"stimuli": trials.frames(chunk), "keys": keys}
        outputs = runner.run_once(tables | {name: own[chunk] for name, own in by_trial.items()})
        for name, values in states.items():
            values[chunk] = outputs[name].reshape(values[chunk].shape)
        spikes = {name: _spikes(outputs, name, dynamics, chunk.start) for name in runner.recorded}
        runner.hold(sum(column.nbytes for own in spikes.values() for column in own))
        return spikes

    with progress_bar("Simulating", trials.count, "trial", progress) as bar:
        runner = Runner(network, trials, bar, room, traced, inputs=bool(pn_spikes))
        parts = runner.map(record, trials.count, jobs)
    warn_if_saturated(max(_busiest(part["KC"]) for part in parts), dynamics, regime)
    variables = (name.split(".") for name in traced)
    return Recording(
        spikes={
            group: Spikes.join([part.pop(group) for part in parts]) for group in runner.recorded
        },
        apl=states["APL.level"][:, :, 0],
        traces={name: Trace(np.array(traced[name]), states[name]) for name in asked},
        names=labels,
        circuit=model.circuit,
        regime=regime,
        dynamics=dynamics,
        seed=seed,
        versions=versions(),
        units={f"{g}.{name}": network.groups[g].equations[name].unit for g, name in variables},
    )


def encode(model: Model, stimuli: ArrayLike, seed: int, jobs: int, progress: bool) -> csr_matrix:
    """The first code.k KCs to fire for each row. A row's noise comes from its own values."""
    trials = trials_of(model, stimuli, "readout")
    dynamics, k, jobs = trials.dynamics, model.circuit.code.k, job_count(jobs)
    room = require_network(model, min(jobs, trials.count), 16 * k * trials.count)

    def read(chunk: slice) -> csr_matrix:
        x = trials.frames(chunk)
        outputs = runner.run_once({"stimuli": x, "keys": row_keys(seed, x)}, ("KC.i", "KC.t"))
        spikes = _spikes(outputs, "KC", dynamics)
        evoked = spikes.where(spikes.step >= dynamics.onset)
        return codes.first_to_fire(evoked, (len(x), model.circuit.kc.count), k)

    with progress_bar("Encoding in spikes", trials.count, "trial", progress) as bar:
        runner = Runner(
            describe(model, trials), trials, bar, room, _APL
        )  # the program of `simulate`
        firsts = vstack(runner.map(read, trials.count, jobs), format="csr")
    codes.warn_if_short(firsts, k)
    return firsts


def learn_from_spikes(
    model: Model, stimuli: ArrayLike, spell: Spell, progress: bool
) -> tuple[dict[str, np.ndarray], int]:
    """All that Brian2's parts learn, by names such as "PN_KC.w", and the trials that took."""
    trials = trials_of(model, stimuli, "learning")
    room = require_network(model, 1)
    network, dynamics = describe(model, trials, learning=True), trials.dynamics
    if not network.learning:
        raise FlycircuitError("no part changes w or a variable in its learned=, so none can learn")
    order = online_order(model.circuit, trials.count, spell)
    starts, decay = starting_rates(model.circuit, network.tables), spell.decay(len(order))
    with progress_bar("Learning in spikes", len(order), "trial", progress) as bar:
        runner, done, busiest = Runner(network, trials, bar, room, {}), 0, 0
        checkpoint = Checkpoint("spikes", pack_model(model), as_rows(stimuli), spell)
        if saved := checkpoint.load():
            done, busiest, runner.carried = int(saved.pop("done")), int(saved.pop("busiest")), saved
            bar.update(done)
        for chunk in (chunk for chunk in runner.chunks(len(order)) if chunk.start >= done):
            numbers = range(spell.trials_before + chunk.start, spell.trials_before + chunk.stop)
            keys = trial_keys(spell.seed, (f"learning {n}" for n in numbers))
            tables = {name: rate * decay[chunk] for name, rate in starts.items()}
            outputs = runner.run(tables | {"stimuli": trials.frames(order[chunk]), "keys": keys})
            check_convergence(
                {n: outputs[f"last/{n}"] for n in network.learning}, "online", chunk.stop
            )
            runner.hand_on(outputs, len(keys))
            busiest = max(busiest, _busiest(_spikes(outputs, "KC", dynamics)))
            checkpoint.save_if_due(runner.carried | {"done": chunk.stop, "busiest": busiest})
    warn_if_saturated(busiest, dynamics, "learning")
    warn_if_silent(len(order), busiest)
    learned = {name: runner.carried[name] for name in network.learning if name in runner.carried}
    return {name: _as_wired(network, name, values) for name, values in learned.items()}, len(order)


def _as_wired(network: Network, name: str, values: np.ndarray) -> np.ndarray:
    """A projection's variable as targets × sources, and a population's as it is."""
    wiring = network.wiring.get(name.split(".")[0])
    if wiring is None:
        return values
    matrix = np.zeros(wiring.shape, values.dtype)
    matrix.T[wiring.T] = values
    return matrix


def _traced(network: Network, name: str, cells: Any) -> tuple[str, tuple[int, ...]]:
    known = [
        f"{group.name}.{variable}"
        for group in network.groups.values()
        for variable, equation in group.equations.items()
        if "summed" not in equation.flags
    ]
    if name not in known:
        raise FlycircuitError(f"{unknown('variable', name, known)} (a rule's needs learn=True)")
    size = network.sizes[name.split(".")[0]]
    indices = tuple(cell_numbers(f"the trace of {name}", np.ravel(cells).tolist()))
    if not indices or max(indices) >= size:
        raise FlycircuitError(f"the trace of {name} needs cells from 0 to {size - 1}")
    return name, indices


def _spikes(outputs: Arrays, group: str, dynamics: Dynamics, first_trial: int = 0) -> Spikes:
    times = outputs.pop(f"{group}.t")
    steps = np.rint(np.divide(times, dynamics.dt, out=times), out=times).astype(np.int32)
    del times  # the largest of a chunk's arrays
    return Spikes.at(steps, outputs[f"{group}.i"], dynamics.steps, first_trial)


def _busiest(spikes: Spikes) -> int:
    """The most spikes that any cell fired in one trial."""
    trials = np.split(spikes.cell, 1 + np.flatnonzero(spikes.trial[1:] != spikes.trial[:-1]))
    return max(int(np.bincount(cells).max(initial=0)) for cells in trials)
