"""Present stimuli to the spiking circuit, and record it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit import Circuit, Model
from flycircuit.circuit.dopamine import Dopamine, pulse_steps
from flycircuit.circuit.dynamics import check_saturation
from flycircuit.circuit.keys import trial_keys
from flycircuit.circuit.protocol import Protocol
from flycircuit.circuit.schedule import starting_rates
from flycircuit.circuit.trials import trials_of, wired
from flycircuit.errors import FlycircuitError, job_count, unknown, whole_number
from flycircuit.kinds import cell_numbers
from flycircuit.network import describe
from flycircuit.parts.layout import Network
from flycircuit.progress import progress_bar
from flycircuit.spiking.recording import Recording
from flycircuit.spiking.runner import Runner
from flycircuit.spiking.shape import ALWAYS_TRACED, require_network
from flycircuit.spiking.spikes import Pile, Spikes, Trace, most_spikes, take_spikes
from flycircuit.storage import versions

_LONGEST_BURST = 30  # steps in a row in which an MBON may fire


def simulate(
    model: Circuit | Model,
    stimuli: ArrayLike | Protocol,
    seed: int = 0,
    *,
    names: Sequence[str] | None = None,
    regime: str = "readout",
    pn_spikes: bool = False,
    traces: Mapping[str, Sequence[int]] | None = None,
    dopamine: Dopamine | None = None,
    learn: bool = False,
    jobs: int = 1,
    progress: bool = False,
) -> Recording:
    """Run the circuit in Brian2, and record its spikes and APL's level in each trial.

    Parameters
    ----------
    model : a Model, or a Circuit, which is first wired from its wiring.seed.
    stimuli : odours by name, CAS number or InChIKey; trials × features, as an array or a table;
        or a Protocol. The odours of `fly` and `adult` are changes in the receptors' rates, in Hz.
    seed : of the trials' noise alone.
    names : of the trials, if `stimuli` has none.
    regime : the circuit's table "readout", or "learning", which shows the soft winner-take-all.
    pn_spikes : record the PNs too. Every other population that spikes is always recorded.
    traces : any variables to record at each step, with their cells, as in {"KC.u": [0, 1]}. A
        projection's synapses are numbered in the order of their sources, and then their targets.
    dopamine : adds the output neurons, "MBON", whose synapses keep what they learn from trial to
        trial. It has for each trial None, the time of a punishment's first pulse from the onset,
        or ("reward", time). `reinforce` gives a Model that remembers.
    learn : let the rules run at their starting rates, so that you can watch them. Otherwise the
        PN→KC weights are frozen. Either way `model` stays as it is: `train` gives a new one.
    jobs : processes to use, or -1 for every core. The spikes are the same for any number.
    progress : draw a progress bar.

    Examples
    --------
    >>> from flycircuit import load_dataset
    >>> simulate(Circuit.load("fly"), load_dataset("odours").values[:3]).counts().shape
    (3, 2000)
    >>> simulate(Circuit.load("adult"), ["ethyl acetate", "2-heptanone"]).counts().shape
    (2, 2000)
    """
    options = names, regime, pn_spikes, traces, dopamine, learn, jobs, progress
    recording = run_trials(model, stimuli, seed, *options)[0]
    if dopamine is not None:
        _refuse_capped_output(recording)
    return recording


def _refuse_capped_output(recording: Recording) -> None:
    """An MBON that fires in every step owes more spikes than it can give, and they come late."""
    spikes, steps = recording.spikes["MBON"], recording.dynamics.steps
    order = np.lexsort((spikes.step, spikes.trial, spikes.cell))
    trains = spikes.cell[order].astype(np.int64) * len(recording.names) + spikes.trial[order]
    times = trains * (steps + 1) + spikes.step[order]  # with a gap between one train and the next
    if np.any(times[_LONGEST_BURST:] - times[:-_LONGEST_BURST] == _LONGEST_BURST):
        raise FlycircuitError(
            f"an MBON would fire at over {1 / recording.dynamics.dt:g} Hz, which is more than "
            "simulation.dt can carry, so its counts would be too low; shorten dt, or lower "
            "mbon.gain"
        )


def run_trials(
    model: Circuit | Model,
    stimuli: ArrayLike | Protocol,
    seed: int,
    names: Sequence[str] | None = None,
    regime: str = "readout",
    pn_spikes: bool = False,
    traces: Mapping[str, Sequence[int]] | None = None,
    dopamine: Dopamine | None = None,
    learn: bool = False,
    jobs: int = 1,
    progress: bool = False,
) -> tuple[Recording, dict[str, np.ndarray]]:
    """As `simulate`, and the last value of each variable that learned, as Brian2 holds it."""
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
        by_trial["dopamine"] = pulse_steps(model.circuit, dopamine, dynamics, trials.count)
    if not isinstance(traces or {}, Mapping):
        raise FlycircuitError('traces needs the cells of each variable, as in {"KC.u": [0, 1]}')
    asked = dict(_traced(network, name, cells) for name, cells in (traces or {}).items())
    traced = asked | {name: tuple(range(network.sizes["APL"])) for name in ALWAYS_TRACED}
    dtype = np.dtype(np.float32 if network.single else np.float64)
    recorded = dtype.itemsize * trials.count * dynamics.steps * sum(map(len, traced.values()))
    room = require_network(model, min(jobs, trials.count), recorded)
    states = {
        name: np.empty((trials.count, dynamics.steps, len(cells)), dtype)
        for name, cells in traced.items()
    }

    def record(chunk: slice) -> dict[str, Spikes]:
        keys = trial_keys(seed, range(chunk.start, chunk.stop))
        tables = {"stimuli": trials.frames(chunk), "keys": keys}
        outputs = runner.run_once(tables | {name: own[chunk] for name, own in by_trial.items()})
        for name, values in states.items():
            values[chunk] = outputs[name].reshape(values[chunk].shape)
        spikes = {
            name: take_spikes(outputs, name, dynamics, chunk.start) for name in runner.recorded
        }
        runner.hold(sum(column.nbytes for own in spikes.values() for column in own))
        return spikes

    def keep(spikes: dict[str, Spikes]) -> int:
        for name, own in spikes.items():
            piles[name].add(own)
        return most_spikes(spikes["KC"])

    with progress_bar("Simulating", trials.count, "trial", progress) as bar:
        runner = Runner(network, trials, bar, room, traced, inputs=bool(pn_spikes))
        piles = {name: Pile() for name in runner.recorded}
        busiest = max(runner.map(record, trials.count, jobs, then=keep))
    check_saturation(busiest, dynamics, regime)
    variables = (name.split(".") for name in traced)
    levels = states["APL.level"]
    recording = Recording(
        spikes={name: pile.spikes() for name, pile in piles.items()},
        apl=levels[..., 0] if levels.shape[2] == 1 else levels.mean(axis=2),  # which would copy
        traces={name: Trace(np.array(traced[name]), states[name]) for name in asked},
        names=labels,
        circuit=model.circuit,
        regime=regime,
        dynamics=dynamics,
        seed=seed,
        versions=versions(),
        units={f"{g}.{name}": network.groups[g].equations[name].unit for g, name in variables},
        dopamine=by_trial.get("dopamine"),
    )
    return recording, {name: runner.carried[name] for name in network.learning}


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
