"""The anterior paired lateral neuron (APL). It never spikes: KC spikes charge it, and it leaks."""

import math
from collections.abc import Mapping
from typing import Any

from flycircuit.parts.part import Neuron
from flycircuit.support.errors import warn
from flycircuit.support.validators import times

LONGEST_AUTO_TAU = 1.0  # s


def leak(values: Mapping[str, Any]) -> tuple[float, float, float]:
    """Return the level that APL starts at, the one that it leaks toward, and its time constant."""
    return values["APL.initial"], values["APL.rest"], values["APL.tau"]


def falling_inhibition(values: dict[str, Any], drives: Any) -> dict[str, Any]:
    """Fill the "auto" values, so that inhibition falls slowly through any input's k-th drive."""
    if None not in values.values():
        return values
    circuit, k, dt = drives.circuit, drives.circuit.code.k, drives.circuit.simulation.dt
    top = drives.at(1, "highest") - drives.threshold
    lowest, typical = (drives.at(k, s) - drives.threshold for s in ("lowest", "median"))
    size = max(abs(top), abs(lowest), 1e-6)
    # The gap in drive that the readout must resolve. float32 cannot resolve less than this floor.
    band = max(drives.at(k, "band"), 1e-4 * size)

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
    tau = fill_tau("tau", drives.at(k, "ripple") / (0.15 * band * circuit.pn.gain), 0.02)
    synaptic = drives.at(k, "synaptic")
    settle = fill("settle", tau * max(3, math.log(max(synaptic / (3 * band), 1))))
    # Margins: for the part of u that has yet to arrive, and for inputs that no fit has seen.
    margin = band + synaptic * math.exp(-max(settle / tau, 3))
    start = fill("apl_start", top + margin)
    rest = fill("apl_rest", lowest - margin - band - (typical - lowest) / 4)
    fall = max(start - rest, 2 * band)
    fill("adaptation", 2 * fall)
    apl_tau = fill_tau("apl_tau", 10 * dt * (typical - rest) / band, 0.01)
    fill("duration", settle + apl_tau * math.log(fall / band))
    return values


APL = Neuron(
    """
    dlevel/dt = released * (rest - level) / tau : 1
    arrivals                                    : 1  # the KC spikes of a step, for the bias rule
    rest                                        : 1 (shared, constant)
    initial                                     : 1 (shared, constant)
    tau                                         : second (shared, constant)
    """,
    start="level = initial",
    constants={"rest": "regime.apl_rest", "initial": "regime.apl_start", "tau": "regime.apl_tau"},
    twin=leak,
    auto=falling_inhibition,
    declares=["keeps_order"],
    precision="single",
    name="built-in APL",
    citation="Lin et al. 2014, Nat Neurosci 17:559; Amin et al. 2020, eLife 9:e56954",
)
