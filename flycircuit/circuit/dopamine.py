"""When dopamine reaches the output neuron in each trial."""

from collections.abc import Sequence

import numpy as np

from flycircuit.circuit.description import Circuit
from flycircuit.circuit.dynamics import Dynamics
from flycircuit.errors import FlycircuitError
from flycircuit.kinds import Time, nearest_step, seconds

NEVER = 2**30  # a step that no trial reaches


def pulse_steps(
    circuit: Circuit, dopamine: Sequence[Time | None], dynamics: Dynamics
) -> np.ndarray:
    """The step of each trial's first pulse."""
    dt, mbon = dynamics.dt, circuit.mbon
    train = (mbon.pulses - 1) * nearest_step("mbon.period", mbon.period, dt)
    if mbon.period < 2 * dt:
        raise FlycircuitError("mbon.period must span two steps of simulation.dt")
    if np.ndim(np.array(dopamine, object)) != 1:
        raise FlycircuitError("dopamine needs a time, or None, for each trial")
    first = np.full(len(dopamine), NEVER)
    for trial, time in enumerate(dopamine):
        if time is not None:
            delay = seconds("dopamine", time, least=-np.inf)
            first[trial] = dynamics.onset + nearest_step("a time of dopamine", delay, dt)
            if not 0 <= first[trial] < dynamics.steps - train:
                raise FlycircuitError(
                    f"the dopamine pulses of trial {trial} take {train * dt:g} s from {time}, and "
                    "do not fit in it; lengthen the protocol's baseline or its after"
                )
    return first
