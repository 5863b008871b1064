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
from flycircuit.support.resources import compiled


def mean_step(values: Mapping[str, Any], x: np.ndarray, spikes: np.ndarray) -> dict[str, Any]:
    """Return the weights and biases after a trial of PN activity x and expected KC spikes."""
    w, steps = values["PN_KC.w"].copy(), np.asarray(values["etas"] * spikes, np.float32)
    variances, excesses = np.zeros_like(x[0]), np.zeros_like(steps)
    if values.get("PN.irregular"):
        variances[:], excesses[:] = trace_statistics(values, x)[1][0], _excesses(values, spikes)
    # A KC's own noise is logistic, with the scale T.
    own_variances = np.full(len(w), (np.pi * values.get("KC.T", 0.0)) ** 2 / 3)
    _change_weights(w, steps, x[0], variances, excesses, own_variances)
    learned = {"PN_KC.w": w}
    if values.get("bias_etas"):
        b = values["KC.b"].astype(np.float64)
        relayed = values["APL_KC.strength"] * np.sum(values["KC_APL.share"] * spikes)
        learned["KC.b"] = b + values["bias_etas"] * (spikes * np.exp(-b) - relayed)
    return learned


def _excesses(values: Mapping[str, Any], spikes: np.ndarray) -> np.ndarray:
    """Return how far each KC's noise is above its mean as the KC fires, in SDs.

    The noise swings once in each tau, and a KC fires in the upper tail of those swings.
    """
    from scipy.special import ndtri  # slow to import, and spikes do not need it

    plastic_time = (values["KC.trial_steps"] - values["KC.plastic_from"]) * values["dt"]
    swings = max(plastic_time / np.mean(values["PN.tau"]), 1e-30)
    tail = np.maximum(spikes / (spikes + swings), 1e-30)
    return np.exp(-(ndtri(tail) ** 2) / 2) / (np.sqrt(2 * np.pi) * tail)


@compiled(fastmath={"reassoc", "contract"})
def _change_weights(
    weights: np.ndarray,
    steps: np.ndarray,
    x: np.ndarray,
    variances: np.ndarray,
    excesses: np.ndarray,
    own_variances: np.ndarray,
) -> None:
    """Apply eq. 3 in place, with the traces that each KC finds as it fires.

    Those of Poisson PNs are above x, since each has its share of the excess in the KC's noise.
    """
    for j in range(len(weights)):
        if steps[j] == 0:
            continue
        w, u, from_pns = weights[j], np.float32(0), np.float32(0)
        for i in range(len(w)):
            u += w[i] * x[i]
            from_pns += w[i] * w[i] * variances[i]
        lift = np.float32(excesses[j] / np.sqrt(from_pns + own_variances[j]) if from_pns else 0)
        u += lift * from_pns
        for i in range(len(w)):
            trace = x[i] + lift * w[i] * variances[i]
            w[i] += steps[j] * (trace - u * w[i])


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
