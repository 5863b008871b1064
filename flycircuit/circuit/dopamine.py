"""When dopamine reaches the output neurons in each trial, and what it signals."""

from collections.abc import Sequence

import numpy as np

from flycircuit.circuit.cells import per_cell
from flycircuit.circuit.description import Circuit
from flycircuit.circuit.dynamics import Dynamics
from flycircuit.errors import FlycircuitError, unknown
from flycircuit.kinds import Time, is_list, nearest_step, seconds

NEVER = 2**30  # a step that no trial reaches
TAUGHT = {"punishment": 1, "reward": -1}  # the sign of the valence that each one depresses

Dopamine = Sequence[Time | tuple[str, Time] | None]  # for each trial. A bare time is a punishment.


def pulse_steps(circuit: Circuit, dopamine: Dopamine, dynamics: Dynamics, count: int) -> np.ndarray:
    """The step of each trial's first pulse, plus a half if it signals a reward."""
    dt, mbon = dynamics.dt, circuit.mbon
    train = (mbon.pulses - 1) * nearest_step("mbon.period", mbon.period, dt)
    if mbon.period < 2 * dt:
        raise FlycircuitError("mbon.period must span two steps of simulation.dt")
    if not is_list(dopamine):
        raise FlycircuitError("dopamine needs a time, or None, for each trial")
    if len(dopamine) != count:
        raise FlycircuitError(f"dopamine has {len(dopamine)} entries for {count} trials")
    first = np.full(len(dopamine), float(NEVER))
    for trial, entry in enumerate(dopamine):
        if entry is not None:
            kind, time = _read(circuit, entry)
            delay = seconds("dopamine", time, least=-np.inf)
            first[trial] = dynamics.onset + nearest_step("a time of dopamine", delay, dt)
            if not 0 <= first[trial] < dynamics.steps - train:
                raise FlycircuitError(
                    f"the dopamine pulses of trial {trial} take {train * dt:g} s from {time}, and "
                    "do not fit in it; lengthen the protocol's baseline or its after"
                )
            first[trial] += 0.5 * (kind == "reward")
    return first


def _read(circuit: Circuit, entry: Time | tuple[str, Time]) -> tuple[str, Time]:
    pair = entry if isinstance(entry, tuple | list) else ("punishment", entry)
    if len(pair) != 2 or not isinstance(pair[0], str) or str(pair[1]) in TAUGHT:
        raise FlycircuitError(
            'dopamine needs a time, or None, for each trial, or a pair such as ("reward", "0.2 s")'
        )
    kind = pair[0].strip().lower()
    if kind not in TAUGHT:
        raise unknown("reinforcer", pair[0], TAUGHT)
    if not (TAUGHT[kind] * per_cell(circuit, "mbon", "valence") > 0).any():
        side = "positive" if TAUGHT[kind] > 0 else "negative"
        raise FlycircuitError(
            f"{kind} teaches compartments of {side} mbon.valence, and this circuit has none"
        )
    return kind, pair[1]
