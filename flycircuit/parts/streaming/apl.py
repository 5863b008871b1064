"""An APL that counts. Each KC spike raises its level, which is cleared at a constant rate.

That is integral feedback: the level comes to rest only where the KCs fire code.k spikes in each
`window`, however strongly they are driven. It never falls below its floor, so it cannot excite.
"""

from collections.abc import Mapping
from typing import Any

from flycircuit.parts.part import Neuron, Parameter

_AGES = 1e6  # s


def clear(values: Mapping[str, Any]) -> tuple[float, float, float]:
    """A constant clearance, as the limit of a slow leak toward a level far below 0."""
    return values["APL.initial"], -values["APL.clearance"] * _AGES, _AGES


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
    precision="single",
    declares=["runs_freely"],
    name="streaming APL",
    citation="Feedback as in Lin et al. 2014, Nat Neurosci 17:559; the constant clearance is ours",
)
