"""The keys from which both engines draw a trial's noise."""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flycircuit.circuit.cells import alive, silenced_pns
from flycircuit.circuit.circuit import Circuit
from flycircuit.circuit.effects import refuse_idle_changes
from flycircuit.model.calibration import Calibration, offsets
from flycircuit.model.model import Model, as_model, checked_table
from flycircuit.model.regime import Dynamics, check_pn_rates, check_time_step, resolve
from flycircuit.parts.slots import declares
from flycircuit.stimuli.protocol import Clock, PnSpikes, Protocol, Stimulus
from flycircuit.stimuli.rows import (
    activity,
    activity_blocks,
    resting_activity,
    sample_rows,
    table_for,
)
from flycircuit.support.errors import FlycircuitError, warn
from flycircuit.support.resources import require_memory
from flycircuit.support.validators import nearest_step, times

# -- The keys from which both engines draw a trial's noise.


def trial_keys(seed: int, labels: Iterable[object]) -> np.ndarray:
    """The key to each trial's noise: 48 bits, which a TimedArray's float64 holds exactly."""
    texts = (label if isinstance(label, bytes) else str(label).encode() for label in labels)
    digests = (hashlib.blake2b(b"%d/" % seed + text, digest_size=6).digest() for text in texts)
    return np.array([int.from_bytes(digest) for digest in digests], dtype=np.float64)


def row_keys(seed: int, x: np.ndarray) -> np.ndarray:
    """Keys from each row's own values: its order cannot matter, and rows are independent."""
    rows = x + np.float32(0)  # -0.0 has other bytes than 0.0
    return trial_keys(seed, (row.tobytes() for row in rows))


# -- The order of training trials, the fall of the learning rate, and the check on divergence.

LARGEST_WEIGHT = 1e6  # eq. 6 draws norms toward 1, so weights past this have run away


@dataclass(frozen=True)
class Spell:
    """One spell of training. A `partial` one is a single pass at the starting rate.

    A `stream` takes the rows in their order, and its rate never falls.
    """

    seed: int
    partial: bool = False
    trials_before: int = 0  # so that a later spell draws a new order and new noise
    stream: bool = False

    def epochs(self, n_rows: int, epochs: int) -> Iterator[np.ndarray]:
        """The rows in a new order for each epoch."""
        generator = np.random.default_rng([self.seed, self.trials_before])
        for _ in range(1 if self.partial else epochs):
            yield np.arange(n_rows) if self.stream else generator.permutation(n_rows)

    def decay(self, steps: int) -> np.ndarray:
        """What the starting rate is multiplied by at each step: from 1 toward 0."""
        if self.partial or self.stream:
            return np.ones(steps)
        return np.linspace(1, 0, steps, endpoint=False)


def online_order(circuit: Circuit, n_rows: int, spell: Spell) -> np.ndarray:
    """The row of each online trial."""
    online = circuit.online
    epochs = min(online.epochs, -(-(online.max_trials or 2**62) // n_rows))
    require_memory(40 * n_rows * epochs, f"a schedule of {n_rows * epochs:,} trials")
    rows = np.concatenate([np.empty(0, int), *spell.epochs(n_rows, epochs)])
    return rows if spell.partial else rows[: online.max_trials]


def starting_rates(circuit: Circuit, tables: Collection[str]) -> dict[str, float]:
    """The learning rates for each spike, by the names of those `tables` that the network reads."""
    rates = {}
    if "etas" in tables:
        learns = getattr(circuit.plasticity, "weights", True)
        rates["etas"] = times(circuit.online.learning_rate, circuit.kc.count) if learns else 0.0
    if "bias_etas" in tables:
        learns = getattr(circuit.plasticity, "biases", True)
        rates["bias_etas"] = circuit.online.bias_learning_rate if learns else 0.0
    elif vars(circuit.plasticity).get("biases") is True:
        raise FlycircuitError("the kc part has no bias b to learn; set plasticity.biases to false")
    return rates


def check_convergence(learned: Mapping[str, np.ndarray], schedule: str, trials: int) -> None:
    """`learned` has variables by names such as "PN_KC.w"."""
    for name, values in learned.items():
        if not np.abs(values).max(initial=0) < LARGEST_WEIGHT:  # written so that NaN fails too
            what = {"PN_KC.w": "the weights", "KC.b": "the biases"}.get(name, name)
            own_rate = name == "KC.b" and schedule == "online"
            raise FlycircuitError(
                f"{what} diverged within {trials} trials; lower the rule's rate, which for the "
                f"built-in one is {schedule}.{'bias_' * own_rate}learning_rate, or scale the "
                "input down"
            )


def check_firing(trials: int, spikes: float) -> None:
    if trials and spikes < 1:
        warn(
            f"no KC fired in {trials} trials, so nothing was learned from their spikes; the input "
            "is probably too weak for kc.threshold, or the inhibition too strong"
        )


def check_weights_differ(weights: np.ndarray) -> None:
    spread = weights.std(axis=0).mean()
    if min(weights.shape) > 1 and spread < 1e-3 * np.abs(weights).mean():
        warn(
            "learning has made every KC's weights alike, so codes will say little of the input; "
            "train for less long, or lower learning.temperature"
        )


# -- The door for stimuli. Rows, tables and Protocols all become named trials of PN activity.


@dataclass(frozen=True)
class Trials:
    """A trial's activity is a series of frames, each `frame_steps` long, from the trial's start."""

    circuit: Circuit
    regime: str
    dynamics: Dynamics
    names: Sequence[object]
    frames: Callable[[slice | np.ndarray], np.ndarray]  # of those trials, a row each
    frame_steps: int
    first_step: int  # before it, the PNs rest whatever the frame
    signed: bool  # whether any activity is negative
    replayed: bool = False  # whether the frames hold given spikes
    steady: bool = False  # whether each trial is one row, which stays on to its end

    @property
    def count(self) -> int:
        return len(self.names)

    @property
    def resting(self) -> np.ndarray:
        return resting_activity(self.circuit)

    @property
    def filter_tau(self) -> float:
        """The tau that Euler's method is given, whose decays are half a step too fast."""
        dt, tau = self.dynamics.dt, self.dynamics.tau
        return dt / -math.expm1(-dt / tau) if self.circuit.simulation.exact_decay else tau

    @property
    def plastic_from(self) -> int:
        """The step from which KC spikes change weights and biases."""
        step = self.dynamics.onset + nearest_step(
            "online.delay", self.circuit.online.delay, self.dynamics.dt
        )
        if step >= self.dynamics.steps:
            raise FlycircuitError(f"online.delay must be shorter than {self.regime}.duration")
        return step


def wired(model: Circuit | Model, stimuli: Any) -> Model:
    """A Model as it is, and a Circuit wired for these stimuli."""
    if isinstance(stimuli, Protocol | Mapping) and isinstance(model, Circuit):
        protocol = _as_protocol(stimuli)
        table = table_for(model, protocol._typical_rows(model))
        return knowing(Model._wired(model, table), protocol)
    return as_model(model, stimuli)


def knowing(model: Model, protocol: Protocol) -> Model:
    """Return the model with the rows that the protocol names among its own."""
    named_rows = protocol._named_rows(model.circuit, model.named_rows)
    return dataclasses.replace(model, named_rows=named_rows)


def trials_of(model: Model, stimuli: Any, regime: str) -> Trials:
    """Every stimulus is checked here, before the first trial runs."""
    refuse_idle_changes(model.circuit, wired=True)
    if isinstance(stimuli, Protocol | Mapping):
        return _of_protocol(model, _as_protocol(stimuli), regime)
    circuit, table, signed = model.circuit, checked_table(model, stimuli), False
    rows, d = table.values, resolve(model, regime)
    for x in activity_blocks(circuit, rows):
        signed |= _check_activity(model, d, x)

    def frames(trials: slice | np.ndarray) -> np.ndarray:
        return activity(circuit, rows[trials])

    return Trials(circuit, regime, d, table.names, frames, d.steps, d.onset, signed, steady=True)


def _as_protocol(stimuli: Protocol | Mapping) -> Protocol:
    return stimuli if isinstance(stimuli, Protocol) else Protocol(stimuli)


def _of_protocol(model: Model, protocol: Protocol, regime: str) -> Trials:
    circuit, stimuli = model.circuit, list(protocol._stimuli)
    d = resolve(model, regime, protocol.baseline, protocol.duration, protocol.after)
    d = dataclasses.replace(d, carry=protocol.carry or d.carry)
    clock = Clock(np.arange(d.steps) - d.onset, d.offset - d.onset, d.dt)
    given, signed, every = isinstance(stimuli[0], PnSpikes), False, d.steps
    if given and not declares(circuit.parts, "pn", "replays_spikes"):
        raise FlycircuitError("given spikes take the place of the PNs, so leave out your pn part")
    for n, name in enumerate(protocol.names[: len(stimuli)]):
        try:
            stimulus = stimuli[n]
            stimulus = stimuli[n] = (
                stimulus._for(circuit, model.named_rows)
                if isinstance(stimulus, Stimulus)
                else stimulus._for(circuit)
            )
            changes = [1] if isinstance(stimulus, PnSpikes) else stimulus._changes(clock).tolist()
            own = math.gcd(d.steps, *changes)
            x = _activity(circuit, stimulus, clock, own)
            signed |= _check_activity(model, d, x, given)
        except FlycircuitError as error:
            raise FlycircuitError(f"in stimulus {name!r}, {error}") from error
        every = math.gcd(every, own)
    protocol._check_hertz(circuit, model.sample)

    def frames(trials: slice | np.ndarray) -> np.ndarray:
        chosen = np.arange(len(protocol))[trials] % len(stimuli)
        own = {n: _activity(circuit, stimuli[n], clock, every) for n in set(chosen.tolist())}
        return np.concatenate([own[n] for n in chosen])

    return Trials(circuit, regime, d, protocol.names, frames, every, 0, signed, given)


def _check_activity(model: Model, d: Dynamics, x: np.ndarray, given: bool = False) -> bool:
    """Refuse rates that a step cannot carry, and say whether PNs must give OFF events."""
    circuit = model.circuit
    if circuit.input.transform == "receptors" and not given:
        x = np.ones(1)  # the receptors' rates are never drawn as spikes, and the PNs saturate
    check_pn_rates(circuit, x, given)
    check_time_step(model, d, x, given)
    return bool(x.min() < 0)


def _activity(
    circuit: Circuit, stimulus: Stimulus | PnSpikes, clock: Clock, every: int
) -> np.ndarray:
    if isinstance(stimulus, PnSpikes):
        raster = stimulus._raster(clock)
        raster[:, silenced_pns(circuit)] = False
        return raster / (circuit.pn.gain * clock.dt)  # a regular PN's phase then wraps in one step
    rows = stimulus._rows(clock, every)
    x, present = np.tile(resting_activity(circuit), (len(rows), 1)), rows.any(axis=1)
    if present.any():  # clean air has no norm to scale by
        x[present] = activity(circuit, rows[present])
    return x


# -- Inputs that have a time course, such as PN spike times, where learning and codes take rows.


def as_protocol(stimuli: Any) -> Protocol | None:
    """A Protocol for one, for a dictionary of stimuli, or for PnSpikes. None for rows."""
    if isinstance(stimuli, Protocol):
        return stimuli
    several = isinstance(stimuli, list | tuple) and any(isinstance(s, PnSpikes) for s in stimuli)
    return Protocol(stimuli) if several or isinstance(stimuli, Mapping | PnSpikes) else None


def model_for(source: Circuit | Model, protocol: Protocol) -> Model:
    """A Model as it is, and a Circuit wired and calibrated for the protocol's trials."""
    first = protocol._stimuli[0]
    if not (isinstance(source, Circuit) and isinstance(first, PnSpikes)):
        return wired(source, protocol)
    features = source.input.features
    if features is None and first.cells is None and not source.connectome:
        features = len(first.trains) // source.pn.per_feature
    if not features:
        raise FlycircuitError("these spike times do not say how many PNs exist; set input.features")
    return calibrated(as_model(source, np.ones((1, features))), protocol)


def calibrated(model: Model, protocol: Protocol) -> Model:
    """The model, calibrated on the PNs' mean activity during each stimulus."""
    no_rows = np.empty((0, model.circuit.input.features), np.float32)
    if model.calibration.is_outdated:  # a stream's trials cannot be laid out without one
        model = model._calibrated_on(np.ones((1, no_rows.shape[1])))
    trials = trials_of(model, protocol, "learning")
    d, every = trials.dynamics, trials.frame_steps
    during = slice(d.onset // every, -(-d.offset // every))
    chosen = sample_rows(np.arange(trials.count))
    x = [trials.frames(np.array([trial]))[during].mean(axis=0) for trial in chosen]
    kept = alive(model.circuit)
    added = offsets(model.circuit, model.biases)[kept]
    calibration = Calibration.measure(np.array(x, np.float32), model.weights[kept], added)
    return dataclasses.replace(model, calibration=calibration, sample=no_rows)
