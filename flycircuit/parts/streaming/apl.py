"""An APL that counts. Each KC spike raises its level, which is cleared at a constant rate.

That is integral feedback: the level comes to rest only where the KCs fire code.k spikes in each
`window`, however strongly they are driven. It never falls below its floor, so it cannot excite.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.parts.fly.apl import LONGEST_AUTO_TAU
from flycircuit.parts.part import Neuron, Parameter
from flycircuit.support.errors import FlycircuitError, warn
from flycircuit.support.validators import nearest_step, times

_AGES = 1e6  # s
_NOISE_IN_BANDS = 0.4  # the SD that Poisson PNs may leave in the k-th drive


def clear(values: Mapping[str, Any]) -> tuple[float, float, float]:
    """A constant clearance, as the limit of a slow leak toward a level far below 0."""
    return values["APL.initial"], -values["APL.clearance"] * _AGES, _AGES


def stream_regime(values: dict[str, Any], drives: Any) -> dict[str, Any]:
    """Fill the "auto" values, and add the threshold and the window that only a stream has."""
    circuit, k = drives.circuit, drives.circuit.code.k
    values |= {name: v for name, v in vars(circuit.readout).items() if values[name] is None}
    window, duration = circuit.apl.window, circuit.readout.duration
    if not isinstance(window, float) or (duration or math.inf) < 2 * window:
        raise FlycircuitError(
            "a stream needs one apl.window, and a readout.duration at least twice as long"
        )
    if circuit.apl.sites > 1:
        raise FlycircuitError("a stream's APL counts the spikes of all KCs, so apl.sites must be 1")
    lowest, highest, synaptic = (drives.at(k, s) for s in ("lowest", "highest", "synaptic"))
    band = max(drives.at(k, "band"), 1e-4 * max(abs(lowest), abs(highest), 1e-6))

    # APL can only add to the threshold, which must therefore lie well below any k-th drive. If
    # there is room, it lies above every bias, so that the KCs are silent without input.
    biases = np.sort(drives.offsets).astype(float)
    room = lowest - biases[-1]
    threshold = biases[-1] + room / 16 if room > synaptic / 2 else lowest - synaptic - band
    steps = nearest_step("apl.window", window, circuit.simulation.dt)
    tau, duration = _stream_timing(drives, steps * circuit.simulation.dt, band)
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
    return values | {"carry": True, "threshold": float(threshold), "window": steps}


def _stream_timing(drives: Any, window: float, band: float) -> tuple[float, float]:
    """Return the filters' tau, and a time for each input in which they settle."""
    circuit = drives.circuit
    tau, duration = circuit.readout.tau, circuit.readout.duration
    noisy = vars(circuit.pn).get("firing") == "poisson"
    # The two filters then hold 1% of the last input, or 4% where noise is the greater error.
    taus = 5 if noisy else 7
    if duration:
        return tau or (duration - window) / taus, duration
    if tau is None and noisy:
        # The drive's variance is sum(w² |x|) / (4 gain tau), and |x| is near n^-1/2 at unit norm.
        squares = 12 * drives.at(circuit.code.k, "ripple") ** 2
        variance = squares / math.sqrt(drives.pn_count) / (4 * circuit.pn.gain)
        needed = variance / (_NOISE_IN_BANDS * band) ** 2
        if needed > LONGEST_AUTO_TAU:
            warn(
                f"Poisson PNs would need readout.tau = {needed:.3g} s here; it is held to "
                f"{LONGEST_AUTO_TAU:g} s, so codes will be noisier; raise pn.gain"
            )
        tau = min(max(needed, window), LONGEST_AUTO_TAU)
    tau = tau or window
    return tau, window * (1 + math.ceil(taus * tau / window - 1e-6))


APL = Neuron(
    """
    level     : 1
    clearance : Hz (shared, constant)
    lowest    : 1 (shared, constant)
    initial   : 1 (shared, constant)
    """,
    start="level = initial",
    each_step="level = clip(level - clearance * dt, lowest, inf)",
    parameters={"window": Parameter("50 ms", above=0)},
    constants={
        "clearance": "regime.apl_step * code.k / apl.window",
        "lowest": "regime.apl_rest",
        "initial": "regime.apl_start",
    },
    twin=clear,
    auto=stream_regime,
    precision="single",
    declares=["runs_freely", "keeps_order"],
    name="streaming APL",
    citation="Feedback as in Lin et al. 2014, Nat Neurosci 17:559; the constant clearance is ours",
)
