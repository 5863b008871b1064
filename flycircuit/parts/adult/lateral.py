"""Lateral input in the antennal lobe: one graded local neuron (LN) stands for them all.

It follows the mean excitation of the receptors. It inhibits every PN, as `lateral`. It also excites
every PN, as `spillover`, so that a PN answers even odours that its own receptors do not.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.errors import FlycircuitError
from flycircuit.parts.adult.in_time import Filters
from flycircuit.parts.parameter import Parameter
from flycircuit.parts.part import Neuron, Population, Projection, Rule

_CITATION = "Olsen, Bhandawat & Wilson 2010, Neuron 66:287"

LN = Population(
    Neuron(
        """
        dlevel/dt = (alive * excitation - level) / tau : Hz
        excitation                                     : Hz
        """,
        parameters={"tau": Parameter("50 ms", above=0)},
        precision="single",
    ),
    name="local neuron",
    citation=_CITATION,
)
PN_LN = Projection(
    "PN",
    "LN",
    Rule(
        "excitation_post = w * gain_pre * clip(x_pre - resting_pre, 0, inf) / N_pre : Hz (summed)",
        precision="single",
    ),
    name="receptors to local neuron",
    citation=_CITATION,
)
LN_PN = Projection(
    "LN",
    "PN",
    Rule(
        """
        lateral_post = w * level_pre        : Hz (summed)
        spillover_post = spread * level_pre : Hz (summed)
        """,
        parameters={"spread": Parameter(0.0, least=0)},
        adds={"PN": Neuron("lateral : Hz\nspillover : Hz")},
        precision="single",
    ),
    name="lateral inhibition",
    citation=f"{_CITATION}; Olsen, Bhandawat & Wilson 2007, Neuron 54:89",
)


def lateral_input(
    values: Mapping[str, Any], changes: np.ndarray, filters: Filters
) -> tuple[np.ndarray, np.ndarray]:
    """The twin of all three: `lateral` and `spillover`, from the receptors' changes in Hz."""
    inward, outward, alive = values["PN_LN.w"], values["LN_PN.w"], values["LN.alive"]
    if not (len(alive) == 1 and np.size(inward) == np.size(outward) == changes.shape[1]):
        raise FlycircuitError(
            "the rate twin has one local neuron that meets every PN; set ln.count, "
            "pn_ln.probability and ln_pn.probability to 1, or use the spiking engine"
        )
    excitation = alive * (np.ravel(inward) * changes.clip(0)).mean(axis=1, keepdims=True)
    level = filters.low_pass("LN.level", excitation, values["LN.tau"])
    return np.ravel(outward).astype(np.float32) * level, values["LN_PN.spread"] * level
