"""Threshold homeostasis, with the soft winner-take-all rule for the weights beside it.

Each spike lowers a KC's bias, and each trial raises it by as much as `target` spikes would, so the
KC settles at that mean. plasticity.biases switches this, and plasticity.weights SoftHash's eq. 3.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.parts.fly.soft_wta import SOFT_WTA
from flycircuit.parts.part import Neuron, Parameter, Rule
from flycircuit.support.errors import FlycircuitError


def mean_step(values: Mapping[str, Any], x: np.ndarray, spikes: np.ndarray) -> dict[str, Any]:
    """The biases after a trial, given each KC's expected spikes."""
    if values["etas"]:
        raise FlycircuitError(
            "these weights learn from the PNs' traces at each spike, which the rate twin lacks; "
            "set plasticity.weights to false, or use the spiking engine"
        )
    change = values["bias_etas"] * (values["KC.wanted"] - spikes) * values["KC.alive"]
    return {"KC.b": np.minimum(values["KC.b"] + change, values["KC.highest_bias"])}


HOMEOSTASIS = Rule(
    on_post=SOFT_WTA.on_post,
    adds={
        "KC": Neuron(
            "wanted : 1 (shared, constant)",  # Brian2 reserves the name target
            constants={"wanted": "plasticity.target"},
            reset="b -= eta_b",
            events={
                "trial_end": (
                    "step == trial_steps - 1 and eta_b > 0",
                    "b = clip(b + alive * eta_b * wanted, -inf, highest_bias)",
                )
            },
        )
    },
    parameters={
        "weights": Parameter(False),
        "biases": Parameter(True),
        "target": Parameter(0.15, least=0),
        # Or a KC with no input would lower its threshold until it fired in clean air.
        "highest_bias": Parameter(0.4),
    },
    twin=mean_step,
    precision="single",
    name="threshold homeostasis",
    citation="Abdelrahman, Vasilaki & Lin 2021, PNAS 118:e2102158118; SoftHash, eq. 3",
)
