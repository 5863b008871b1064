"""What a rate twin needs to follow a trial step by step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flycircuit.parts.part import Part
from flycircuit.support.resources import compiled

Noise = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
Statistics = tuple[np.ndarray, Noise]


@dataclass(frozen=True)
class InTime:
    """Marks a PN's twin that takes `values`, x as steps × PNs, and the run's Filters.

    It gives the rate in Hz at each step, and a function that gives the variance and the third
    cumulant of the trace at chosen steps. It stands for the added parts in `covers` too.
    """

    function: Callable[..., Statistics]
    covers: tuple[Part, ...] = ()

    def __call__(self, *arguments: Any) -> Statistics:
        return self.function(*arguments)


@dataclass
class Filters:
    """Leaky integrators by name. Each begins at 0, and goes on from where it was left."""

    dt: float
    states: dict[str, np.ndarray] = field(default_factory=dict)

    def low_pass(self, name: str, signal: np.ndarray, tau: Any) -> np.ndarray:
        """y of dy/dt = (signal - y) / tau as each step begins, by Euler's method: steps × cells."""
        state = self.states.setdefault(name, np.zeros(signal.shape[1]))
        leaks = np.full(len(state), self.dt) / tau
        return _low_pass(np.ascontiguousarray(signal, np.float32), leaks, state)


@compiled(fastmath=True)
def _low_pass(signal: np.ndarray, leaks: np.ndarray, state: np.ndarray) -> np.ndarray:
    filtered = np.empty_like(signal)
    for step in range(len(signal)):
        for cell in range(len(state)):
            filtered[step, cell] = state[cell]
            state[cell] += leaks[cell] * (signal[step, cell] - state[cell])
    return filtered
