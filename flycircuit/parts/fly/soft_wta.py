"""SoftHash's soft winner-take-all rule at PN→KC. A KC's spikes stand in for the paper's y.

    dw = eta y (x - u w)         (eq. 3)
    db = eta (y exp(-b) - 1)     (eq. 4)

A KC's own spike gives the first term of eq. 4. APL relays the spikes of all KCs, which gives the
second, so a lesion of either path to or from APL scales that term.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.parts.fly.pn import trace_statistics
from flycircuit.parts.part import Neuron, Parameter, Rule


def mean_step(values: Mapping[str, Any], x: np.ndarray, spikes: np.ndarray) -> dict[str, Any]:
    """Return the weights and biases after a trial of PN activity x and expected KC spikes."""
    w = values["PN_KC.w"]
    step = (values["etas"] * spikes).astype(np.float32)[:, None]
    learned = {"PN_KC.w": w + step * (x - (w @ x.T) * w)}
    if values.get("PN.irregular"):
        fired = np.flatnonzero(spikes)
        learned["PN_KC.w"][fired] += step[fired] * _noise_term(values, x, w[fired], spikes[fired])
    if values.get("bias_etas"):
        b = values["KC.b"].astype(np.float64)
        relayed = values["APL_KC.strength"] * np.sum(values["KC_APL.share"] * spikes)
        learned["KC.b"] = b + values["bias_etas"] * (spikes * np.exp(-b) - relayed)
    return learned


def _noise_term(
    values: Mapping[str, Any], x: np.ndarray, w: np.ndarray, spikes: np.ndarray
) -> np.ndarray:
    """Return what Poisson PNs add to x - u w, since a KC fires when their noise is high.

    A trial has a swing of the noise in each tau, and a KC fires in the highest of them. The mean of
    that tail is shared among its PNs and its own noise, by their variances.
    """
    from scipy.special import ndtri  # slow to import, and spikes do not need it

    variances = trace_statistics(values, x)[1]
    from_pns = np.square(w) @ variances[0]
    spread = np.sqrt(from_pns + (np.pi * values.get("KC.T", 0)) ** 2 / 3).clip(1e-30)
    plastic_time = (values["KC.trial_steps"] - values["KC.plastic_from"]) * values["dt"]
    swings = plastic_time / values["PN.tau"]
    tail = np.maximum(spikes / (spikes + swings), 1e-30)
    tail_mean = np.exp(-(ndtri(tail) ** 2) / 2) / (np.sqrt(2 * np.pi) * tail)  # in SDs
    return (tail_mean / spread)[:, None] * w * (variances - from_pns[:, None])


SOFT_WTA = Rule(
    on_post="w += eta_post * (trace_pre - u_post * w)",
    adds={
        "KC": Neuron(reset="b += eta_b * exp(-b)"),
        "KC_APL": Rule(
            "share : 1 (constant)",
            on_pre="arrivals_post += share",
            constants={"share": "apl.input_gain * kc.output_scale"},
        ),
        "APL_KC": Rule(each_step="b_post -= eta_b_post * strength * arrivals_pre"),
        "APL": Neuron(each_step="arrivals = 0"),
    },
    parameters={
        "weights": Parameter(unit="boolean"),
        "biases": Parameter(unit="boolean"),
        "rate_schedule": Parameter(options=("batch", "online")),
    },
    twin=mean_step,
    precision="single",
    name="built-in soft-WTA rule",
    citation="SoftHash, eqs. 3 and 4; Nessler et al. 2013, PLoS Comput Biol 9:e1003037",
)
