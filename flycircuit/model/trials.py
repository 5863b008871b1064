"""Trials, as both engines run them.

`trials_of` lays stimuli out as the PNs' activity in time. The keys make each trial's noise
repeatable. A `TrainingRun` sets the order of trials and the fall of the learning rate, and the
checks tell when learning has failed.
"""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from flycircuit.circuit.circuit import Circuit
from flycircuit.circuit.effects import refuse_idle_changes
from flycircuit.circuit.schema import THROUGH_RECEPTORS
from flycircuit.model.calibration import common_threshold
from flycircuit.model.regime import Dynamics, check_pn_rates, check_time_step, resolve
from flycircuit.parts.slots import declares
from flycircuit.stimuli.protocol import as_stimuli
from flycircuit.stimuli.rows import Clock, resting_activity
from flycircuit.support.errors import FlycircuitError, warn
from flycircuit.support.resources import require_memory
from flycircuit.support.validators import nearest_step, times

if TYPE_CHECKING:
    from flycircuit.model.model import Model

LARGEST_WEIGHT = 1e6  # eq. 6 draws norms toward 1, so weights past this have run away
_SHARE_OF_FALL = 0.75  # as PN spikes come at any time in a step. It was fitted to finer steps.
_LARGEST_HALF_FALL = 3.0  # in temperatures. Beyond it, a KC at the top of a fall has fired already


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

    @property
    def count(self) -> int:
        return len(self.names)

    @property
    def resting(self) -> np.ndarray:
        return resting_activity(self.circuit)

    @property
    def steady(self) -> bool:
        """Whether each trial is one row, which comes on at the onset and stays to the end.

        Only a stream's trials may carry on from one another.
        """
        dynamics = self.dynamics
        is_one_row = (self.frame_steps, self.first_step) == (dynamics.steps, dynamics.onset)
        return is_one_row and (bool(dynamics.window) or not dynamics.carry)

    def mean_activity(self, trials: Iterable[int]) -> np.ndarray:
        """Return the PNs' mean activity during the stimulus of each of these trials."""
        # A frame may straddle the stimulus's onset or its end, and counts by its steps within them.
        during = np.arange(self.dynamics.onset, self.dynamics.offset) // self.frame_steps
        shares = np.bincount(during) / len(during)
        means = [shares @ self.frames(np.array([trial]))[: len(shares)] for trial in trials]
        return np.array(means, np.float32)

    @property
    def filter_tau(self) -> float:
        """The tau that Euler's method is given, whose decays are half a step too fast."""
        dt, tau = self.dynamics.dt, self.dynamics.tau
        return dt / -math.expm1(-dt / tau) if self.circuit.simulation.exact_decay else tau

    @property
    def step_rho(self) -> float:
        """The rho that gives a KC near its threshold the mean of its hazard over a step.

        Its drive decays within the step, and the hazard is convex, so that mean is the greater.
        """
        dynamics = self.dynamics
        if not (self.circuit.simulation.exact_decay and dynamics.temperature):
            return dynamics.rho
        fall = abs(common_threshold(self.circuit)) * dynamics.dt / dynamics.tau
        half = min(_SHARE_OF_FALL * fall / dynamics.temperature / 2, _LARGEST_HALF_FALL)
        return dynamics.rho * (math.sinh(half) / half if half else 1)

    @property
    def plastic_from(self) -> int:
        """The step from which KC spikes change weights and biases."""
        delay = nearest_step("online.delay", self.circuit.online.delay, self.dynamics.dt)
        step = self.dynamics.onset + delay
        if step >= self.dynamics.steps:
            raise FlycircuitError(f"online.delay must be shorter than {self.regime}.duration")
        return step


def trials_of(model: "Model", stimuli: Any, regime: str) -> Trials:
    """Lay the stimuli out as trials of PN activity, and check each before the first one runs."""
    circuit, stimuli = model.circuit, as_stimuli(model, stimuli)
    refuse_idle_changes(circuit, wired=True)
    replayed, lowest = stimuli._replayed, [0.0]
    if replayed and not declares(circuit.parts, "pn", "replays_spikes"):
        raise FlycircuitError("given spikes take the place of the PNs, so leave out your pn part")
    dynamics = resolve(model, regime, stimuli.baseline, stimuli.duration, stimuli.after)
    dynamics = dataclasses.replace(dynamics, carry=stimuli.carry or dynamics.carry)

    def check(x: np.ndarray) -> None:
        if circuit.input.transform in THROUGH_RECEPTORS and not replayed:
            x = np.ones(1)  # the receptors' rates are never drawn as spikes, and the PNs saturate
        check_pn_rates(circuit, x, replayed)
        check_time_step(model, dynamics, x, replayed)
        lowest.append(x.min())

    from_onset = np.arange(dynamics.steps) - dynamics.onset
    clock = Clock(from_onset, dynamics.offset - dynamics.onset, dynamics.dt)
    frames, frame_steps, first_step = stimuli._frames(model, clock, check)
    signed = bool(min(lowest) < 0)
    return Trials(
        circuit, regime, dynamics, stimuli.names, frames, frame_steps, first_step, signed, replayed
    )


def trial_keys(seed: int, labels: Iterable[object]) -> np.ndarray:
    """Return the key to each trial's noise: 48 bits, which a TimedArray's float64 holds exactly."""
    texts = (label if isinstance(label, bytes) else str(label).encode() for label in labels)
    digests = (hashlib.blake2b(b"%d/" % seed + text, digest_size=6).digest() for text in texts)
    return np.array([int.from_bytes(digest) for digest in digests], dtype=np.float64)


def row_keys(seed: int, x: np.ndarray) -> np.ndarray:
    """Return keys from each row's values, so that its noise does not depend on its place."""
    rows = x + np.float32(0)  # -0.0 has other bytes than 0.0
    return trial_keys(seed, (row.tobytes() for row in rows))


@dataclass(frozen=True)
class TrainingRun:
    """One run of training. A `partial` one is a single pass at the starting rate.

    A `stream` takes the rows in their order, and its rate never falls.
    """

    seed: int
    partial: bool = False
    trials_before: int = 0  # so that a later run draws a new order and new noise
    stream: bool = False
    repeat: int = 0  # so that a check can run the same order with other noise

    def epochs(self, n_rows: int, epochs: int) -> Iterator[np.ndarray]:
        """Yield the rows in a new order for each epoch."""
        generator = np.random.default_rng([self.seed, self.trials_before])
        for _ in range(1 if self.partial else epochs):
            yield np.arange(n_rows) if self.stream else generator.permutation(n_rows)

    def decay(self, steps: int) -> np.ndarray:
        """Return what the starting rate is multiplied by at each step: from 1 toward 0."""
        if self.partial or self.stream:
            return np.ones(steps)
        return np.linspace(1, 0, steps, endpoint=False)


def online_order(circuit: Circuit, n_rows: int, run: TrainingRun) -> np.ndarray:
    """Return the row of each online trial."""
    online = circuit.online
    epochs = min(online.epochs, -(-(online.max_trials or 2**62) // n_rows))
    require_memory(40 * n_rows * epochs, f"a schedule of {n_rows * epochs:,} trials")
    rows = np.concatenate([np.empty(0, int), *run.epochs(n_rows, epochs)])
    return rows if run.partial else rows[: online.max_trials]


def starting_rates(circuit: Circuit, tables: Collection[str]) -> dict[str, float]:
    """Return the learning rates for each spike, by the names of the network's `tables`."""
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
    """Refuse learned variables that have run away. They go by names such as "PN_KC.w"."""
    for name, values in learned.items():
        if not np.abs(values).max(initial=0) < LARGEST_WEIGHT:  # written so that NaN fails too
            what = {"PN_KC.w": "the weights", "KC.b": "the biases"}.get(name, name)
            has_bias_rate = name == "KC.b" and schedule == "online"
            raise FlycircuitError(
                f"{what} diverged within {trials} trials; lower the rule's rate, which for the "
                f"built-in one is {schedule}.{'bias_' * has_bias_rate}learning_rate, or scale the "
                "input down"
            )


def check_firing(trials: int, spikes: float) -> None:
    """Warn if no KC fired, since nothing can then have been learned."""
    if trials and spikes < 1:
        warn(
            f"no KC fired in {trials} trials, so nothing was learned from their spikes; the input "
            "is probably too weak for kc.threshold, or the inhibition too strong"
        )


def check_weights_differ(weights: np.ndarray) -> None:
    """Warn if learning has given every KC the same weights."""
    spread = weights.std(axis=0).mean()
    if min(weights.shape) > 1 and spread < 1e-3 * np.abs(weights).mean():
        warn(
            "learning has made every KC's weights alike, so codes will say little of the input; "
            "train for less long, or lower learning.temperature"
        )
