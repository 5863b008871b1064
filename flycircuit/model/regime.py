"""The timing and constants of a trial, which both engines run with.

A circuit has two regimes, "readout" and "learning". `resolve` works one out as `Dynamics`. The
checks refuse a time step that is too coarse for it, and `pulse_steps` places dopamine in a trial.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from flycircuit.circuit.cells import per_cell, per_kc
from flycircuit.circuit.circuit import Circuit
from flycircuit.circuit.schema import note
from flycircuit.model.calibration import Drives
from flycircuit.parts.fly.apl import falling_inhibition
from flycircuit.parts.slots import has_dans
from flycircuit.support.errors import FlycircuitError, unknown
from flycircuit.support.validators import (
    Multiple,
    Time,
    in_seconds,
    is_list,
    nearest_step,
    seconds,
    times,
)

if TYPE_CHECKING:
    from flycircuit.model.model import Model

REGIMES = ("readout", "learning")
MOST_STEPS = 1_000_000  # in one trial
MOST_STEP_ERROR = 0.05  # in the KCs' total spikes
_SUGGESTED_STEPS = (1e-3, 5e-4, 2.5e-4, 1e-4, 5e-5, 2.5e-5, 1e-5)  # s
_MOST_STEPS_FIRED = 0.5  # the share of steps in which a KC may fire
_MOST_VARIANCE_LOST = 0.25  # by Poisson PNs, to their dead time

NEVER = 2**30  # a step that no trial reaches
TAUGHT = {"punishment": 1, "reward": -1}  # the sign of the valence that each one depresses

Dopamine = Sequence[Time | tuple[str, Time] | None]  # for each trial. A bare time is a punishment.


@dataclass(frozen=True)
class Dynamics:
    """A regime with every value worked out. Times are in seconds, and integers count steps."""

    dt: float
    onset: int  # the stimulus begins
    release: int  # KCs may fire, and APL leaves apl_start
    steps: int  # the trial ends
    tau: float
    temperature: float
    rho: float
    adaptation: float
    adaptation_tau: float
    apl_tau: float
    apl_step: float
    apl_rest: float
    apl_start: float
    after: int = 0  # steps that the trial outlasts the stimulus
    carry: bool = False  # whether a trial goes on from the state that the last one left
    threshold: float = 0  # of a stream's KCs
    window: int = 0  # the last steps of a trial, over which a stream's code is read

    @property
    def offset(self) -> int:
        """The step at which the stimulus ends."""
        return self.steps - self.after

    def steps_between(self, start: Any, stop: Any, trials: int) -> np.ndarray:
        """Return a window's first step and the one after its last, as 2 × trials."""
        stop = (self.offset - self.onset) * self.dt if stop is None else stop
        ends = in_seconds("start", start), in_seconds("stop", stop)
        try:
            seconds = np.array([np.broadcast_to(end, trials) for end in ends], float)
        except (TypeError, ValueError) as error:
            raise FlycircuitError(
                "start and stop must each be a time, or one for each trial"
            ) from error
        steps = np.ceil(seconds / self.dt - 1e-3) + self.onset  # a time on a step may be rounded up
        if not np.all((steps[0] >= 0) & (steps[0] <= steps[1]) & (steps[1] <= self.steps)):
            raise FlycircuitError(
                "start and stop must be in that order, and within the trial: "
                f"{-self.onset * self.dt:g} to {(self.steps - self.onset) * self.dt:g} seconds "
                "from the stimulus's onset"
            )
        return steps.astype(np.int64)


def resolve(
    model: "Model",
    regime: str,
    baseline: float | None = None,
    stimulus: float | None = None,
    after: float = 0,
) -> Dynamics:
    """Return the "readout" or "learning" regime, with "auto" values and multiples filled in.

    A protocol can bring its own lengths for the parts of a trial.
    """
    if regime not in REGIMES:
        raise unknown("regime", regime, REGIMES)
    dt = model.circuit.simulation.dt
    values = dict(vars(getattr(model.circuit, regime)))
    timing = {"baseline": baseline, "duration": stimulus, "settle": None}
    values |= {name: time for name, time in timing.items() if time is not None}
    note(*(f"{regime}.{name}" for name, time in timing.items() if time is None))
    fitted = {name for name, value in values.items() if value is None}
    find_auto_values = getattr(model.circuit.parts.get("apl"), "auto", None) or falling_inhibition
    values = find_auto_values(values, Drives(model.circuit, model.calibration, model.biases))
    if any(isinstance(value, Multiple) for value in values.values()):
        note(f"{regime}.temperature")
    values = {name: times(value, values["temperature"]) for name, value in values.items()}
    for name in ("tau", "adaptation_tau", "apl_tau"):
        if values[name] < 2 * dt:
            raise FlycircuitError(
                f"{regime}.{name} is {values[name] * 1e3:g} ms, too short for simulation.dt = "
                f"{dt * 1e3:g} ms; it must span at least two steps"
            )
    onset, settle, duration = (
        round(values.pop(name) / dt)
        if name in fitted
        else nearest_step(f"{regime}.{name}", values.pop(name), dt)
        for name in ("baseline", "settle", "duration")
    )
    if duration <= settle:
        raise FlycircuitError(f"{regime}.duration must exceed {regime}.settle by at least one step")
    steps = onset + duration + (extra := nearest_step("after", after, dt))
    if steps > MOST_STEPS:
        raise FlycircuitError(
            f"a {regime} trial would last {steps:,} steps, and the limit is "
            f"{MOST_STEPS:,}; shorten it or lengthen simulation.dt"
        )
    release = onset + settle if settle else 0
    return Dynamics(dt, onset, release, steps, **values, after=extra)


def dead_time(circuit: Circuit) -> float:
    """Return how long a Poisson PN is silent after a spike: at least the half step of the grid."""
    is_poisson = "pn" not in circuit.parts and vars(circuit.pn)["firing"] == "poisson"
    return max(circuit.simulation.pn_dead_time if is_poisson else 0, circuit.simulation.dt / 2)


def check_pn_rates(circuit: Circuit, x: np.ndarray, replayed: bool = False) -> None:
    """Refuse activity that would need more than one spike from a PN in one step."""
    rate, dt = float(np.abs(x).max()) * circuit.pn.gain, circuit.simulation.dt
    shortest = dt if replayed else dead_time(circuit) + dt / 2
    if rate * shortest > 1 + 1e-6:
        limit = f"simulation.dt = {dt * 1e3:g} ms" if shortest == dt else "simulation.pn_dead_time"
        raise FlycircuitError(
            f"a PN would fire at {rate:.4g} Hz, but {limit} carries at most {1 / shortest:.4g} Hz; "
            "lower pn.gain, scale the input down or shorten that time"
        )


def check_time_step(model: "Model", dynamics: Dynamics, x: np.ndarray, replayed: bool) -> None:
    """Refuse a step that would change the KCs' spikes by over 5%, for PN activity x."""
    circuit, dt = model.circuit, dynamics.dt
    firing = None if replayed else vars(circuit.pn).get("firing")
    rates = np.abs(x) * circuit.pn.gain
    usual = np.vdot(rates, rates) / rates.sum() if firing == "poisson" and x.any() else 0.0
    # The PNs that fire KCs are the fastest ones, whose activity is near 1.
    fast = max(usual, min(rates.max(), circuit.pn.gain))
    error = _step_error(model, dynamics, firing, fast * dt)
    if error > MOST_STEP_ERROR * (1 + 1e-6):
        excess = error / MOST_STEP_ERROR
        fine_enough = (step for step in _SUGGESTED_STEPS if step * excess < 0.9 * dt)
        shorter = next(fine_enough, 0.9 * dt / excess)
        longest = 2 * circuit.simulation.pn_dead_time * (firing == "poisson")
        raise FlycircuitError(
            f"simulation.dt = {dt * 1e3:g} ms is too coarse for these rates and time constants: "
            f"it would change the KCs' spikes by over {MOST_STEP_ERROR:.0%}; set simulation.dt to "
            f'"{(longest if shorter < longest < dt else shorter) * 1e3:.2g} ms"'
        )
    if 2 * dead_time(circuit) * usual > _MOST_VARIANCE_LOST * (1 + 1e-6):
        raise FlycircuitError(
            "at these rates, Poisson PNs would lose over a quarter of their variance; set "
            f'simulation.dt to "{_MOST_VARIANCE_LOST / usual * 800:.1g} ms" or less, and '
            "pn_dead_time to half of that or less"
        )


def check_saturation(
    busiest: float, dynamics: Dynamics, regime: str, steps: int | None = None
) -> None:
    """Refuse a KC whose `busiest` spikes, in a trial or in `steps` of it, crowd the time step."""
    share = busiest / (steps or dynamics.steps - max(dynamics.onset, dynamics.release))
    if busiest > 1 and share > _MOST_STEPS_FIRED:
        raise FlycircuitError(
            f"a KC fires in {min(share, 1):.0%} of the steps, a rate too high for simulation.dt = "
            f"{dynamics.dt * 1e3:g} ms, so spikes are lost; shorten dt, or lower the rate, as by "
            f"raising {regime}.adaptation or {regime}.apl_step"
        )


def imposed(circuit: Circuit, dynamics: Dynamics) -> list[str]:
    """Return what a trial does to the cells that a fly's circuit would not do of itself."""
    conditions = {
        "cells are reset as each stimulus begins (baseline)": dynamics.onset == 0
        and not dynamics.carry,
        "KCs are held silent while their input settles (settle)": dynamics.release > 0,
        "inhibition starts high (apl_start)": dynamics.apl_start > max(dynamics.apl_rest, 0)
        and not dynamics.window,  # a stream begins only once
        "APL can excite (apl_rest)": dynamics.apl_rest < 0,
        "learning and readout run at different temperatures (temperature)": (
            circuit.learning.temperature != circuit.readout.temperature
        ),
    }
    return [text for text, holds in conditions.items() if holds]


def pulse_steps(circuit: Circuit, dopamine: Dopamine, dynamics: Dynamics, count: int) -> np.ndarray:
    """Return the step of each trial's first pulse, plus a half if it signals a reward."""
    dt, mbon = dynamics.dt, circuit.mbon
    train = (mbon.pulses - 1) * nearest_step("mbon.period", mbon.period, dt)
    if mbon.period < 2 * dt:
        raise FlycircuitError("mbon.period must span two steps of simulation.dt")
    if not is_list(dopamine):
        raise FlycircuitError("dopamine needs a time, or None, for each trial")
    if len(dopamine) != count:
        raise FlycircuitError(f"dopamine has {len(dopamine)} entries for {count} trials")
    first = np.full(len(dopamine), float(NEVER))
    for trial, entry in enumerate(dopamine):
        if entry is not None:
            kind, time = _reinforcer(circuit, entry)
            delay = seconds("dopamine", time, least=-np.inf)
            first[trial] = dynamics.onset + nearest_step("a time of dopamine", delay, dt)
            if not 0 <= first[trial] < dynamics.steps - train:
                raise FlycircuitError(
                    f"the dopamine pulses of trial {trial} take {train * dt:g} s from {time}, and "
                    "do not fit in it; lengthen the protocol's baseline or its after"
                )
            first[trial] += 0.5 * (kind == "reward")
    return first


def _step_error(model: "Model", dynamics: Dynamics, firing: str | None, chance: float) -> float:
    """Estimate the share by which the KCs' total differs from that at a very fine step.

    `chance` is that of a fast PN's spike in a step. The coefficients were fitted to Brian2's
    spikes at steps of 0.25 to 4 ms, and docs/model.md says how well they hold.
    """
    dt, temperature, adaptation = dynamics.dt, dynamics.temperature, dynamics.adaptation
    if dynamics.release and not dynamics.onset and dynamics.apl_start > dynamics.apl_rest:
        return 0.025 * dynamics.rho * dt  # a hasher's inhibition falls through the drives in steps
    if dynamics.window or dynamics.apl_rest < -50 * temperature:
        return 0.0  # APL integrates the spikes, and so it alone sets their total
    parts, decay = model.circuit.parts, dt / dynamics.tau
    # What one PN spike adds to a typical KC's drive, over the temperature.
    norms = np.linalg.norm(model.weights[:: 1 + len(model.weights) // 128], axis=1)
    spikes = model.circuit.pn.gain * dynamics.tau  # of a fast PN, in one tau
    jump = 0.0 if "kc" in parts else float(np.median(norms)) / (spikes * temperature)
    lag = _feedback_error(model.circuit, dynamics)
    if firing != "poisson":  # the peaks of the drive's ripple are rounded to steps
        # A KC that hardly adapts answers a peak with a burst, which a step cuts short.
        bursts = 1.2 * math.exp(-10 * adaptation / (jump * temperature)) if jump else 0.0
        return max(decay * max(1.0 if firing == "regular" else 0.45, 0.036 * jump, bursts), lag)
    # The drive's noise is too small. That matters more where the noise is what fires the KCs, and
    # where they do not adapt, so that they fire in bursts of a spike each step.
    noise = jump * math.sqrt(spikes / 2)
    bursts = 1 + 3 * math.exp(-3 * adaptation / temperature)
    sensitivity = 0.7 if "kc" in parts else 1.3 * noise / (noise + 2.5) * bursts
    # A step of over twice the dead time takes variance from the PNs. The sparsest responses, which
    # only the tail of the noise drives, lose twice that share of their spikes.
    lost = chance * max(1 - 2 * model.circuit.simulation.pn_dead_time / dt, 0)
    return max(sensitivity * (0.2 * chance + 0.5 * decay), 2 * lost, lag)


def _feedback_error(circuit: Circuit, dynamics: Dynamics) -> float:
    """Estimate the share of spikes that are extra because APL's inhibition comes a step late.

    That matters where APL is strong and fades fast. The fit is to KCs with a low threshold, in
    which it matters most.
    """
    if "kc" in circuit.parts or "apl" in circuit.parts:
        return 0.0
    scales = np.mean(per_kc(circuit, "output_scale")) * np.mean(per_kc(circuit, "inhibition_scale"))
    step = dynamics.apl_step * circuit.apl.gain * circuit.apl.input_gain * scales
    strength = step / dynamics.temperature * circuit.kc.count / 2000
    return float(strength**0.7 * dynamics.dt / min(dynamics.apl_tau, 0.1))


def _reinforcer(circuit: Circuit, entry: Time | tuple[str, Time]) -> tuple[str, Time]:
    """Return one trial's kind of dopamine, "punishment" or "reward", and its time."""
    pair = entry if isinstance(entry, tuple | list) else ("punishment", entry)
    if len(pair) != 2 or not isinstance(pair[0], str) or str(pair[1]) in TAUGHT:
        raise FlycircuitError(
            'dopamine needs a time, or None, for each trial, or a pair such as ("reward", "0.2 s")'
        )
    kind = pair[0].strip().lower()
    if kind not in TAUGHT:
        raise unknown("reinforcer", pair[0], TAUGHT)
    if has_dans(circuit.parts):
        if kind in vars(circuit.dan) and not per_cell(circuit, "dan", kind).any():
            raise FlycircuitError(f"{kind} drives none of this circuit's DANs; set dan.{kind}")
    elif not (TAUGHT[kind] * per_cell(circuit, "mbon", "valence") > 0).any():
        side = "positive" if TAUGHT[kind] > 0 else "negative"
        raise FlycircuitError(
            f"{kind} teaches compartments of {side} mbon.valence, and this circuit has none"
        )
    return kind, pair[1]
