"""The spiking engine: present stimuli to a model in Brian2, and read what it does.

`simulate` records trials, `learn_from_spikes` trains, `encode` reads a code for each input, and
`mbon_responses` counts the output neurons' spikes. Each hands its network to a `Runner`.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, vstack

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import cell_count, code_size
from flycircuit.model import Model
from flycircuit.model.model import pack_model, presented
from flycircuit.model.network import describe
from flycircuit.model.regime import Dopamine, pulse_steps
from flycircuit.model.trials import (
    TrainingRun,
    Trials,
    check_convergence,
    check_firing,
    online_order,
    row_keys,
    starting_rates,
    trial_keys,
    trials_of,
)
from flycircuit.parts.compose import Network
from flycircuit.parts.slots import declares
from flycircuit.recording.recording import Recording
from flycircuit.recording.spikes import (
    SpikeBuffer,
    Spikes,
    Trace,
    first_to_fire,
    last_to_fire,
    take_spikes,
    warn_if_short,
    warn_if_uneven,
)
from flycircuit.spiking.crowding import Crowding, refuse_capped_output
from flycircuit.spiking.runner import Runner
from flycircuit.spiking.shape import ALWAYS_TRACED, require_network
from flycircuit.stimuli.protocol import Protocol
from flycircuit.support.errors import FlycircuitError, job_count, unknown, whole_number
from flycircuit.support.resources import progress_bar
from flycircuit.support.storage import Checkpoint, versions
from flycircuit.support.validators import cell_numbers


def simulate(
    model: Circuit | Model,
    stimuli: Any,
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
        a Stimulus or PnSpikes, or a list or a dictionary of any of these; or a Protocol. The
        odours of `fly` and `adult` are changes in the receptors' rates, in Hz.
    seed : of the trials' noise alone.
    names : of the trials, if `stimuli` has none.
    regime : the circuit's table "readout", or "learning", which shows the soft winner-take-all.
    pn_spikes : record the PNs too. Every other population that spikes is always recorded.
    traces : any variables to record at each step, with their cells, as in {"KC.u": [0, 1]}. A
        projection's synapses are numbered in the order of their sources, and then their targets.
    dopamine : adds the output neurons, "MBON", and any "DAN". Their synapses keep what they learn
        from trial to trial. It has for each trial None, the time of a punishment's first pulse from
        the onset, or ("reward", time). `reinforce` gives a Model that remembers.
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
        refuse_capped_output(recording)
    return recording


def run_trials(
    model: Circuit | Model,
    stimuli: Any,
    seed: int,
    names: Sequence[str] | None = None,
    regime: str = "readout",
    pn_spikes: bool = False,
    traces: Mapping[str, Sequence[int]] | None = None,
    dopamine: Dopamine | None = None,
    learn: bool = False,
    jobs: int = 1,
    progress: bool = False,
    values: Mapping[str, Any] | None = None,
) -> tuple[Recording, dict[str, np.ndarray]]:
    """Return what `simulate` does, and each learned variable's last value as a Model holds it.

    `values` take the place of the network's own, as "MBON.alive" does for a block.
    """
    model, stimuli = presented(model, stimuli)
    seed, jobs = whole_number("seed", seed, least=0), job_count(jobs)
    trials = trials_of(model, stimuli, regime)
    network = describe(model, trials, learning=learn, dopamine=dopamine is not None)
    for name in network.values.keys() & (values := values or {}):
        network.values[name] = np.broadcast_to(values[name], np.shape(network.values[name]))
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
    bytes_free = require_network(model, min(jobs, trials.count), recorded)
    states = {
        name: np.empty((trials.count, dynamics.steps, len(cells)), dtype)
        for name, cells in traced.items()
    }

    def record(chunk: slice) -> dict[str, Spikes]:
        keys = trial_keys(seed, range(chunk.start, chunk.stop))
        tables = {"stimuli": trials.frames(chunk), "keys": keys}
        outputs = runner.run_once(tables | {name: row[chunk] for name, row in by_trial.items()})
        for name, state in states.items():
            state[chunk] = outputs[name].reshape(state[chunk].shape)
        spikes = {
            name: take_spikes(outputs, name, dynamics, chunk.start) for name in runner.recorded
        }
        runner.hold(sum(column.nbytes for group in spikes.values() for column in group))
        return spikes

    def keep(spikes: dict[str, Spikes]) -> None:
        for name, buffer in buffers.items():
            buffer.add(spikes[name])
        crowding.add(spikes["KC"])

    with progress_bar("Simulating", trials.count, "trial", progress) as bar:
        runner = Runner(network, trials, bar, bytes_free, traced, inputs=bool(pn_spikes))
        buffers, crowding = {name: SpikeBuffer() for name in runner.recorded}, Crowding(trials)
        runner.map(record, trials.count, jobs, then=keep)
    crowding.check()
    variables = (name.split(".") for name in traced)
    levels = states["APL.level"]
    recording = Recording(
        spikes={name: buffer.spikes() for name, buffer in buffers.items()},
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
    return recording, {n: _as_wired(network, n, runner.carried[n]) for n in network.learning}


def learn_from_spikes(
    model: Model, stimuli: Any, run: TrainingRun, progress: bool
) -> tuple[dict[str, np.ndarray], int]:
    """Return all that the parts learn, by names such as "PN_KC.w", and the number of trials."""
    trials = trials_of(model, stimuli, "learning")
    bytes_free = require_network(model, 1)
    network, dynamics = describe(model, trials, learning=True), trials.dynamics
    if not network.learning:
        raise FlycircuitError("no part changes w or a variable in its learned=, so none can learn")
    order = online_order(model.circuit, trials.count, run)
    starts, decay = starting_rates(model.circuit, network.tables), run.decay(len(order))
    with progress_bar("Learning in spikes", len(order), "trial", progress) as bar:
        runner, done, crowding = Runner(network, trials, bar, bytes_free, {}), 0, Crowding(trials)
        chunks = runner.chunks(len(order))
        inputs = dynamics, [zlib.crc32(trials.frames(order[chunk]).tobytes()) for chunk in chunks]
        checkpoint = Checkpoint("learning in spikes", pack_model(model), inputs, run)
        if saved := checkpoint.load():
            done, crowding.tally, runner.carried = int(saved.pop("done")), saved.pop("tally"), saved
            bar.update(done)
        for chunk in (chunk for chunk in chunks if chunk.start >= done):
            numbers = range(run.trials_before + chunk.start, run.trials_before + chunk.stop)
            keys = trial_keys(run.seed + run.repeat, (f"learning {n}" for n in numbers))
            tables = {name: rate * decay[chunk] for name, rate in starts.items()}
            outputs = runner.run(tables | {"stimuli": trials.frames(order[chunk]), "keys": keys})
            of_the_model = [name for name in ("PN_KC.w", "KC.b") if name in network.learning]
            check_convergence({n: outputs[f"last/{n}"] for n in of_the_model}, "online", chunk.stop)
            runner.hand_on(outputs, len(keys))
            crowding.add(take_spikes(outputs, "KC", dynamics))
            checkpoint.save_if_due(runner.carried | {"done": chunk.stop, "tally": crowding.tally})
    crowding.check()
    check_firing(len(order), crowding.spikes)
    learned = {name: runner.carried[name] for name in network.learning if name in runner.carried}
    return {name: _as_wired(network, name, values) for name, values in learned.items()}, len(order)


def encode(
    model: Model, stimuli: Any, seed: int, jobs: int, progress: bool, exactly_k: bool = False
) -> csr_matrix:
    """Return the first code.k KCs to fire for each row, or for each trial of a Protocol.

    A stream's code is the KCs that fired in the stimulus's last apl.window or, with `exactly_k`,
    the last code.k to fire.
    """
    trials = trials_of(model, stimuli, "readout")
    dynamics, k, jobs = trials.dynamics, code_size(model.circuit), job_count(jobs)
    if dynamics.offset - dynamics.onset < dynamics.window:
        raise FlycircuitError("a stimulus must last at least apl.window, over which it is read")
    if dynamics.window and trials.replayed:
        _refuse_if_over_early(trials)
    bytes_free = require_network(model, min(jobs, trials.count), 16 * k * trials.count)
    n_kc, by_window = model.circuit.kc.count, dynamics.window and not exactly_k
    # A row that stands alone takes its noise from its values, so that its place cannot matter.
    alone = not dynamics.carry and trials.frame_steps == dynamics.steps

    def read(chunk: slice) -> csr_matrix:
        x, shape = trials.frames(chunk), (chunk.stop - chunk.start, n_kc)
        keys = row_keys(seed, x) if alone else trial_keys(seed, range(chunk.start, chunk.stop))
        outputs = runner.run_once({"stimuli": x, "keys": keys}, ("KC.i", "KC.t"))
        spikes = take_spikes(outputs, "KC", dynamics)
        crowding.add(spikes)
        first = dynamics.offset - dynamics.window if by_window else dynamics.onset
        evoked = spikes.where((spikes.step >= first) & (spikes.step < dynamics.offset))
        if by_window:
            return first_to_fire(evoked, shape, n_kc)
        return (last_to_fire if dynamics.window else first_to_fire)(evoked, shape, k)

    with progress_bar("Encoding in spikes", trials.count, "trial", progress) as bar:
        # With APL traced, this is the program of `simulate`.
        runner = Runner(describe(model, trials), trials, bar, bytes_free, ALWAYS_TRACED)
        crowding = Crowding(trials)
        found = vstack(runner.map(read, trials.count, jobs), format="csr")
    crowding.check()
    (warn_if_uneven if by_window else warn_if_short)(found, k)
    return found


def mbon_responses(
    model: Model, protocol: Protocol, seed: int, window: float, dopamine: Dopamine | None = None
) -> np.ndarray:
    """Count the spikes caused by each stimulus's first `window` seconds, as trials × MBONs.

    A cell fires at most once in a step. Any spikes that it owes in v count too. Otherwise the
    time step would cap a strong response, as when APL is blocked, and so hide its depression.
    """
    owes = declares(model.circuit.parts, "mbon", "owes_spikes")
    traces = {"MBON.v": range(cell_count(model.circuit, "MBON"))} if owes else None
    dopamine = [None] * len(protocol) if dopamine is None else dopamine
    recording = run_trials(model, protocol, seed, traces=traces, dopamine=dopamine)[0]
    if not owes:
        refuse_capped_output(recording)
        return recording.counts(0, window, "MBON")
    dynamics, owed = recording.dynamics, recording.traces["MBON.v"].values.astype(int)
    first, last = dynamics.onset - 1, dynamics.onset - 1 + round(window / dynamics.dt)
    owed_before = owed[:, first] if dynamics.onset else 0
    return recording.counts(0, window, "MBON") + owed[:, last] - owed_before


def _traced(network: Network, name: str, cells: Any) -> tuple[str, tuple[int, ...]]:
    """Return the name and the cells of one trace, once both are checked."""
    known = [
        f"{group.name}.{variable}"
        for group in network.groups.values()
        for variable, equation in group.equations.items()
        if "summed" not in equation.flags
    ]
    if name not in known:
        raise FlycircuitError(f"{unknown('variable', name, known)} (a rule's needs learn=True)")
    size = network.sizes[name.split(".")[0]]
    return name, tuple(cell_numbers(f"the cells of the trace of {name}", np.ravel(cells), size))


def _as_wired(network: Network, name: str, values: np.ndarray) -> np.ndarray:
    """Return a projection's variable as targets × sources, and a population's as it is."""
    wiring = network.wiring.get(name.split(".")[0])
    if wiring is None:
        return values
    matrix = np.full(wiring.shape, name == "KC_MBON.w", values.dtype)  # where 1 is naive
    matrix.T[wiring.T] = values
    return matrix


def _refuse_if_over_early(trials: Trials) -> None:
    """Refuse given spikes that have faded by the end of each input, when a stream is read."""
    dynamics = trials.dynamics
    late = slice((dynamics.onset + dynamics.offset) // 2, dynamics.offset)
    if not any(trials.frames(slice(n, n + 1))[late].any() for n in range(trials.count)):
        duration = (dynamics.offset - dynamics.onset) * dynamics.dt
        raise FlycircuitError(
            f"no PN fires in the second half of any input's {duration:g} s, "
            "and a stream is read at the end; set readout.duration to the length of your trials"
        )
