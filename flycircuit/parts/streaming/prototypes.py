"""A Hebbian rule that converges without making neighbouring KCs alike.

Each weight is its random start plus a `prototype`. At the KC's spikes, that moves toward the PN's
activity less the PN's mean. The random part never fades, so no two KCs end the same. The KC's bias
follows two means of its own drive. That over all time takes out part of the mean input. That over
its spikes does what the term -|w|²/2 does in k-means, and moves twice as fast as the prototype, so
that a KC which gains drive cannot take over. With n PNs, the rule comes to rest at

    prototype = pull sqrt(n) (<x> at spikes - <x>)
    b         = b at the start - centring <u> - fatigue (<u> at spikes - centring <u>)
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.parts.part import Neuron, Parameter, Rule


def mean_step(values: Mapping[str, Any], x: np.ndarray, spikes: np.ndarray) -> dict[str, Any]:
    """All that is learned after a trial of PN activity x, given each KC's expected spikes."""
    w, x = values["PN_KC.w"].copy(), x[0]
    prototype = np.array(np.broadcast_to(values.get("PN_KC.prototype", 0), w.shape), np.float32)
    pn_mean, usual, at_spikes = (values.get(n, 0) for n in ("PN.mean", "KC.usual", "KC.at_spikes"))
    u, by_spikes = w @ x, 1 - (1 - values["etas"]) ** spikes
    by_time = -np.expm1(-values["KC.trial_steps"] * values["dt"] / values["KC.memory"])

    fired = np.flatnonzero(spikes)
    target = values["PN_KC.pull"] * np.sqrt(len(x)) * (x - pn_mean)
    change = by_spikes[fired, None] * (target - prototype[fired])
    prototype[fired] += change
    w[fired] += change
    drift = by_time * (u - usual)
    centred = u - values["KC.centring"] * usual
    rise = (1 - (1 - 2 * values["etas"]) ** spikes) * (centred - at_spikes)
    return {
        "PN_KC.w": w,
        "PN_KC.prototype": prototype,
        "PN.mean": pn_mean + by_time * (x - pn_mean),
        "KC.usual": usual + drift,
        "KC.at_spikes": at_spikes + rise,
        "KC.b": values["KC.b"] - values["KC.centring"] * drift - values["KC.fatigue"] * rise,
    }


PROTOTYPES = Rule(
    "prototype : 1",
    on_post="""
    change = eta_post * (pull * sqrt(1.0 * N_pre) * (trace_pre - mean_pre) - prototype)
    prototype += change
    w += change
    """,
    learned=["prototype"],
    adds={
        "PN": Neuron("dmean/dt = (trace - mean) / memory : 1", learned=["mean"]),
        "KC": Neuron(
            """
            usual     : 1
            at_spikes : 1
            """,
            reset="""
            rise = 2 * eta * (u - centring * usual - at_spikes)
            at_spikes += rise
            b -= fatigue * rise
            """,
            each_step="""
            drift = (u - usual) * (dt / memory)
            usual += drift
            b -= centring * drift
            """,
            learned=["usual", "at_spikes"],
        ),
    },
    parameters={
        "pull": Parameter(0.7, least=0),
        "fatigue": Parameter(0.5, least=0, most=1),
        "centring": Parameter(0.6, least=0, most=1),
        "memory": Parameter("60 s", above=0),
    },
    twin=mean_step,
    precision="single",
    name="streaming prototypes",
    citation="Competitive learning, after Grossberg's instar and online k-means",
)
