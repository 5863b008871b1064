"""The projection neuron (PN), which turns its activity x into spikes at the rate gain * |x|.

It spikes where x is positive, and gives OFF events where it is negative. Its trace estimates x.

A Poisson PN is silent for `dead_time` after each spike. A cell fires at most once in a step, which
is itself a dead time of half a step. The PN waits out the rest, so its noise is the same at any
step up to twice its dead time.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.parts.part import Neuron, Parameter

EQUATIONS = """
dphase/dt = gain * abs(x) : 1
dtrace/dt = -trace / tau  : 1
ddead/dt = -1 / dt        : 1  # the steps that it must still wait
due = gain * abs(x) * dt  : 1  # its mean spikes in a step
# A PN that is not waiting fires more readily, so that it keeps its mean rate.
chance = due * clip(1 - dead, 0, 1) / (1 - due * dead_steps) : 1
dead_steps                : 1 (shared, constant)
tau                       : second (shared, constant)
irregular                 : boolean (shared, constant)
"""
_FIRES = "((irregular and keyed_uniform(key, i, step) < chance) or (not irregular and phase >= 1))"
_RESET = "phase -= 1; dead = dead_steps + 1"


def trace_statistics(values: Mapping[str, Any], x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and variance of each PN's trace: Campbell's theorem, in discrete time."""
    gain, tau, dt = values["PN.gain"], values["PN.tau"], values["dt"]
    due, dead_steps = np.abs(x) * (gain * dt), values["PN.dead_steps"]
    fano_factor = (1 - due * dead_steps) * (1 - due * (dead_steps + 1))
    response = values["PN.irregular"] * (gain * tau) ** -2 / (1 - (1 - dt / tau) ** 2)
    return x, np.maximum(due * fano_factor, 0) * response


PN = Neuron(
    EQUATIONS,
    threshold=f"x > 0 and {_FIRES}",
    reset=f"{_RESET}; trace += 1 / (gain * tau)",
    events={"off": (f"x < 0 and {_FIRES}", f"{_RESET}; trace -= 1 / (gain * tau)")},
    start="phase = 0.5",
    parameters={
        "firing": Parameter(options=("regular", "poisson")),
        "dead_time": Parameter(unit="ms", least=0),
    },
    constants={
        "tau": "regime.tau",
        # A regular PN replays given spikes, since its phase can be made to wrap in any step.
        "irregular": "pn.firing == 'poisson' and not trials.replayed",
        "dead_steps": "max(pn.dead_time / simulation.dt - 0.5, 0.0)",
    },
    twin=trace_statistics,
    precision="single",
    declares=["replays_spikes", "keeps_order"],
    name="built-in PN",
    citation="A regular or Poisson rate code",
)
