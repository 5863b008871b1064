"""The anterior paired lateral neuron (APL). It never spikes: KC spikes charge it, and it leaks."""

from collections.abc import Mapping
from typing import Any

from flycircuit.parts.part import Neuron


def leak(values: Mapping[str, Any]) -> tuple[float, float, float]:
    """The level that APL starts at, the one that it leaks toward, and its time constant."""
    return values["APL.initial"], values["APL.rest"], values["APL.tau"]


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
    precision="single",
    name="built-in APL",
    citation="Lin et al. 2014, Nat Neurosci 17:559; Amin et al. 2020, eLife 9:e56954",
)
