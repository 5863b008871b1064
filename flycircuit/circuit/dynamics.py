"""A regime with every value worked out: the numbers that both engines run a trial with."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from flycircuit.circuit.description import Circuit
from flycircuit.circuit.drives import common_threshold, offsets
from flycircuit.circuit.model import Model
from flycircuit.circuit.table import note
from flycircuit.errors import FlycircuitError, unknown, warn
from flycircuit.kinds import Multiple, in_seconds, nearest_step, times
from flycircuit.parts.streaming import streams

REGIMES = ("readout", "learning")
MOST_STEPS = 1_000_000  # in one trial
LONGEST_AUTO_TAU = 1.0  # s
_MOST_VARIANCE_LOST = 0.25
_NOISE_IN_BANDS = 0.4  # the SD that Poisson PNs may leave in a stream's k-th drive


@dataclass(frozen=True)
class Dynamics:
    """Times are in seconds, apart from the three that count steps from the start of a trial."""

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
        """For each trial, a window's first step and the one after its last, as 2 × trials."""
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
    model: Model,
    regime: str,
    baseline: float | None = None,
    stimulus: float | None = None,
    after: float = 0,
) -> Dynamics:
    """The model's "readout" or "learning" regime, with "auto" values and multiples filled in.

    A protocol can bring its own lengths for the parts of a trial.
    """
    if regime not in REGIMES:
        raise unknown("regime", regime, REGIMES)
    dt = model.circuit.simulation.dt
    values = dict(vars(getattr(model.circuit, regime)))
    stream = _fill_stream(model, values) if streams(model.circuit.parts) else {}
    timing = {"baseline": baseline, "duration": stimulus, "settle": None}
    values |= {name: time for name, time in timing.items() if time is not None}
    note(*(f"{regime}.{name}" for name, time in timing.items() if time is None))
    if fitted := {name for name, value in values.items() if value is None}:
        _fill_readout(model, values)
    if any(isinstance(value, Multiple) for value in values.values()):
        note(f"{regime}.temperature")
    values = {name: times(value, values["temperature"]) for name, value in values.items()}
    for name in ("tau", "adaptation_tau", "apl_tau"):
        if values[name] < 2 * dt:
            raise FlycircuitError(
                f"{regime}.{name} is {values[name] * 1e3:g} ms, too short for simulation.dt = "
                f"{dt * 1e3:g} ms; it must span at least two steps"
            )
        if values[name] < 5 * dt and name not in fitted:
            warn(
                f"simulation.dt = {dt * 1e3:g} ms is coarse for {regime}.{name} = "
                f"{values[name] * 1e3:g} ms, whose decay is then over 10% too fast; shorten dt"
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
    return Dynamics(dt, onset, release, steps, **values, after=extra, **stream)


def check_pn_rates(circuit: Circuit, x: np.ndarray) -> None:
    """Refuse activity that would need more than one spike from a PN in one step."""
    rate, dt = float(np.abs(x).max()) * circuit.pn.gain, circuit.simulation.dt
    if rate * dt > 1 + 1e-6:
        raise FlycircuitError(
            f"a PN would fire at {rate:.4g} Hz, but simulation.dt = {dt * 1e3:g} ms carries at "
            f"most {1 / dt:.4g} Hz; lower pn.gain, scale the input down or shorten dt"
        )


def check_pn_step(circuit: Circuit, x: np.ndarray) -> None:
    """A PN fires at most once in a step, so a long step takes variance from a Poisson one."""
    if getattr(circuit.pn, "firing", None) != "poisson" or not x.any():
        return
    chances = np.abs(x) * (circuit.pn.gain * circuit.simulation.dt)
    if np.square(chances).sum() > _MOST_VARIANCE_LOST * chances.sum():
        warn(
            f"simulation.dt = {circuit.simulation.dt * 1e3:g} ms is coarse for these PN rates: "
            "their spikes lose over a quarter of a Poisson process's variance, and KCs that "
            "the noise drives then fire too little; shorten dt"
        )


def check_saturation(busiest: float, dynamics: Dynamics, regime: str) -> None:
    """`busiest` is the most spikes of any KC in one trial."""
    share = busiest / (dynamics.steps - max(dynamics.onset, dynamics.release))
    if busiest > 1 and share > 0.5:
        warn(
            f"a KC fires in {min(share, 1):.0%} of a trial's steps, a rate too high for "
            f"simulation.dt, so the shares of spikes are distorted; raise {regime}.apl_step to "
            "lower the rate, or shorten dt"
        )


def imposed(circuit: Circuit, dynamics: Dynamics) -> list[str]:
    """What a trial does to the cells that a fly's circuit would not do of itself."""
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


def _fill_stream(model: Model, values: dict) -> dict[str, Any]:
    """Replace each None for a circuit that runs freely, and give what only such a circuit has."""
    circuit, statistics, k = model.circuit, model.calibration, model.circuit.code.k
    values |= {name: v for name, v in vars(circuit.readout).items() if values[name] is None}
    window, duration = circuit.apl.window, circuit.readout.duration
    if not isinstance(window, float) or (duration or math.inf) < 2 * window:
        raise FlycircuitError(
            "a stream needs one apl.window, and a readout.duration at least twice as long"
        )
    if circuit.apl.sites > 1:
        raise FlycircuitError("a stream's APL counts the spikes of all KCs, so apl.sites must be 1")
    lowest, highest, synaptic = (statistics.at(k, s) for s in ("lowest", "highest", "synaptic"))
    band = max(statistics.at(k, "band"), 1e-4 * max(abs(lowest), abs(highest), 1e-6))

    # APL can only add to the threshold, which must therefore lie well below any k-th drive. If
    # there is room, it lies above every bias, so that the KCs are silent without input.
    biases = np.sort(offsets(circuit, model.biases)).astype(float)
    room = lowest - biases[-1]
    threshold = biases[-1] + room / 16 if room > synaptic / 2 else lowest - synaptic - band
    steps = nearest_step("apl.window", window, circuit.simulation.dt)
    tau, duration = _stream_timing(model, steps * circuit.simulation.dt, band)
    fitted = {
        "tau": tau,
        "duration": duration,
        # A larger step follows a new input sooner, and a smaller one sorts near ties better.
        "apl_step": max(highest - lowest, 5 * band) / k,
        "apl_rest": 0.0,
        "apl_start": max(
            float(biases[-k] - threshold), times(values["apl_rest"] or 0.0, band / 50)
        ),
        "settle": 0.0,
        **{"temperature": band / 50, "adaptation": 0.0, "apl_tau": window},  # for other parts
    }
    values |= {name: value for name, value in fitted.items() if values[name] is None}
    return {"carry": True, "threshold": float(threshold), "window": steps}


def _stream_timing(model: Model, window: float, band: float) -> tuple[float, float]:
    """The filters' tau, and a time for each input that lets them settle before the last window."""
    circuit = model.circuit
    tau, duration = circuit.readout.tau, circuit.readout.duration
    noisy = vars(circuit.pn).get("firing") == "poisson"
    # The two filters then hold 1% of the last input, or 4% where noise is the greater error.
    taus = 5 if noisy else 7
    if duration:
        return tau or (duration - window) / taus, duration
    if tau is None and noisy:
        # The drive's variance is sum(w² |x|) / (4 gain tau), and |x| is near n^-1/2 at unit norm.
        squares = 12 * model.calibration.at(circuit.code.k, "ripple") ** 2
        variance = squares / math.sqrt(model.weights.shape[1]) / (4 * circuit.pn.gain)
        needed = variance / (_NOISE_IN_BANDS * band) ** 2
        if needed > LONGEST_AUTO_TAU:
            warn(
                f"Poisson PNs would need readout.tau = {needed:.3g} s here; it is held to "
                f"{LONGEST_AUTO_TAU:g} s, so codes will be noisier; raise pn.gain"
            )
        tau = min(max(needed, window), LONGEST_AUTO_TAU)
    tau = tau or window
    return tau, window * (1 + math.ceil(taus * tau / window - 1e-6))


def _fill_readout(model: Model, values: dict) -> None:
    """Replace each None so that inhibition falls slowly through the k-th drive of any input."""
    circuit, statistics = model.circuit, model.calibration
    k, dt = circuit.code.k, circuit.simulation.dt
    top = statistics.at(1, "highest") - common_threshold(circuit)
    lowest, typical = (
        statistics.at(k, s) - common_threshold(circuit) for s in ("lowest", "median")
    )
    size = max(abs(top), abs(lowest), 1e-6)
    # The gap in drive that the readout must resolve. float32 cannot resolve less than this floor.
    band = max(statistics.at(k, "band"), 1e-4 * size)

    def fill(name: str, value: float) -> float:
        if values[name] is None:
            values[name] = value
        return times(values[name], values["temperature"])

    def fill_tau(name: str, needed: float, least: float) -> float:
        if values[name] is None and needed > LONGEST_AUTO_TAU and k < circuit.kc.count:
            warn(
                f"the drives near rank {k} are so alike that readout.{name} would need "
                f"{needed:.3g} s; it is held to {LONGEST_AUTO_TAU:g} s, so spikes will follow the "
                "order of the drives less well"
            )
        return fill(name, min(max(needed, least, 2 * dt), LONGEST_AUTO_TAU))

    fill("temperature", band / 50)
    fill("apl_step", band / (4 * k))
    tau = fill_tau("tau", statistics.at(k, "ripple") / (0.15 * band * circuit.pn.gain), 0.02)
    synaptic = statistics.at(k, "synaptic")
    settle = fill("settle", tau * max(3, math.log(max(synaptic / (3 * band), 1))))
    # Margins: for the part of u that has yet to arrive, and for inputs that no fit has seen.
    margin = band + synaptic * math.exp(-max(settle / tau, 3))
    start = fill("apl_start", top + margin)
    rest = fill("apl_rest", lowest - margin - band - (typical - lowest) / 4)
    fall = max(start - rest, 2 * band)
    fill("adaptation", 2 * fall)
    apl_tau = fill_tau("apl_tau", 10 * dt * (typical - rest) / band, 0.01)
    fill("duration", settle + apl_tau * math.log(fall / band))
