"""The projection neuron (PN), which turns its activity x into spikes at the rate gain * |x|.

It spikes where x is positive, and gives OFF events where it is negative. Its trace estimates x.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.parts.part import Neuron, Parameter

_BY_CHANCE = "irregular and keyed_uniform(key, i, step) < gain * abs(x) * dt"
_DUE = f"(({_BY_CHANCE}) or (not irregular and phase >= 1))"


def trace_statistics(values: Mapping[str, Any], x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each PN's trace: Campbell's theorem, in discrete time."""
    gain, tau, dt = values["PN.gain"], values["PN.tau"], values["dt"]
    chance = np.abs(x) * (gain * dt)
    response = values["PN.irregular"] * (gain * tau) ** -2 / (1 - (1 - dt / tau) ** 2)
    return x, np.maximum(chance * (1 - chance), 0) * response


PN = Neuron(
    """
    dphase/dt = gain * abs(x) : 1
    dtrace/dt = -trace / tau  : 1
    tau                       : second (shared, constant)
    irregular                 : boolean (shared, constant)
    """,
    threshold=f"x > 0 and {_DUE}",
    reset="phase -= 1; trace += 1 / (gain * tau)",
    events={"off": (f"x < 0 and {_DUE}", "phase -= 1; trace -= 1 / (gain * tau)")},
    start="phase = 0.5",
    parameters={"firing": Parameter(options=("regular", "poisson"))},
    # A regular PN replays given spikes, since its phase can be made to wrap in any step.
    constants={"tau": "regime.tau", "irregular": "pn.firing == 'poisson' and not trials.replayed"},
    twin=trace_statistics,
    precision="single",
    declares=["replays_spikes"],
    name="built-in PN",
    citation="A regular or Poisson rate code",
)
