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
    """Return the mean and variance of each PN's trace: Campbell's theorem, in discrete time."""
    gain, tau, dt = values["PN.gain"], values["PN.tau"], values["dt"]
    chance, dead_steps = np.abs(x) * (gain * dt), values.get("PN.dead_steps", 0)
    fano_factor = (1 - chance * dead_steps) * (1 - chance * (dead_steps + 1))
    response = values["PN.irregular"] * (gain * tau) ** -2 / (1 - (1 - dt / tau) ** 2)
    return x, np.maximum(chance * fano_factor, 0) * response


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
    declares=["replays_spikes", "keeps_order"],
    name="built-in PN",
    citation="A regular or Poisson rate code",
)

# A cell fires at most once in a step, which is like a silence of half a step after each spike. At a
# step that is too short to give all of simulation.pn_dead_time, the PN waits out the rest. It then
# fires more readily, so that it keeps its mean rate.
_WAITING_EQUATIONS = """
ddead/dt = -1 / dt                                           : 1  # steps that it must still wait
due = gain * abs(x) * dt                                     : 1
chance = due * clip(1 - dead, 0, 1) / (1 - due * dead_steps) : 1
dead_steps                                                   : 1 (shared, constant)
"""
_FIRES, _WAITS = "keyed_uniform(key, i, step) < chance", "; dead = dead_steps + 1"
WAITING_PN = PN.replace(
    equations=PN.equations + _WAITING_EQUATIONS,
    threshold=f"x > 0 and {_FIRES}",
    reset=f"{PN.reset}{_WAITS}",
    events={"off": (f"x < 0 and {_FIRES}", PN.events["off"][1] + _WAITS)},
    constants={**PN.constants, "dead_steps": "simulation.pn_dead_time / simulation.dt - 0.5"},
    precision="single",
    name="built-in PN with a dead time",
)
