"""The rate twin of a neuron: what stands for it in the rate engine."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from flycircuit.support.errors import FlycircuitError, unknown
from flycircuit.support.resources import compiled


class _Missing(FlycircuitError, AttributeError):
    """A slip in a twin: one line for its author, and still an answer to hasattr."""


class Drive(NamedTuple):
    """The mean, variance and third cumulant of a filtered input, each as strides × cells."""

    mean: np.ndarray
    variance: np.ndarray
    skew: np.ndarray


class Twin:
    """The mean behaviour of a population. Subclass it, and give the class as a Neuron's `twin`.

    The engine calls `start` as a trial begins, and then `step` for each stride of time. It keeps
    these as attributes, in SI units, with one value for all cells or one for each:

    - the part's parameters and constants, by their names in its equations;
    - `x` for a PN, and `u`, `u_variance` and `inhibition` for a KC;
    - for a variable `v` to which spikes add, `v_input`: what they add in a second. The variance
      that they add in a second, were they Poisson, is `v_input_variance`;
    - any summed variable, by its name.

    If synapses read a variable of these cells, such as APL's `level`, keep that as an attribute.

    Examples
    --------
    >>> class Rectifier(Twin):
    ...     def step(self, dt):
    ...         return self.slope * np.maximum(self.u - self.inhibition, 0)
    """

    #: A quicker function for whole trials of steady rows, if there is one.
    steady: ClassVar[Callable[..., Any] | None] = None
    #: Added populations and projections that this twin stands for too.
    covers: ClassVar[tuple[Any, ...]] = ()
    #: The inputs from synapses that it allows for, or None for any.
    inputs: ClassVar[tuple[str, ...] | None] = None

    def __init__(self, values: Mapping[str, Any], group: str) -> None:
        self.values = values  # of the whole network, by names such as "KC.v_th", and "dt"
        self.group = group

    def __init_subclass__(cls) -> None:
        if "step" in vars(cls) and "steady" not in vars(cls):
            cls.steady = None  # a parent's would stand for the parent's step

    def __getattr__(self, name: str) -> Any:
        values, prefix = vars(self).get("values", {}), f"{vars(self).get('group')}."
        if prefix + name in values:
            return values[prefix + name]
        if name.startswith("_"):
            raise AttributeError(name)
        constants = [known.removeprefix(prefix) for known in values if known.startswith(prefix)]
        known = [*vars(self), *constants]
        raise _Missing(unknown(f"attribute of the twin of {self.group}", name, known))

    def start(self) -> None:
        """Set any state to where a trial begins. With `carry`, only the first trial does this."""

    def step(self, dt: float) -> Any:
        """Move any state on by dt seconds. Return each cell's rate in Hz, if the cells spike."""
        raise FlycircuitError(f"the twin of {self.group} needs a method step(self, dt)")

    def learn(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Have a stream's rule learn from rows of PN activity, and return all that it has learned.

        Its twin is given `synapses`, KCs × PNs, and the learning rate as `values["etas"]`.
        """
        raise FlycircuitError("a rule's Twin needs a method learn(self, x)")

    def look_ahead(self, traces: Drive, u: Drive) -> None:
        """Show a KC's twin the PNs' traces and its own u for the whole trial, before it steps."""

    def follow(self, x: np.ndarray) -> np.ndarray:
        """Return a PN's rates in Hz for a whole trial, steps × PNs. This steps through them."""
        rates = np.empty(x.shape)
        for step, self.x in enumerate(x):
            rates[step] = self.step(self.values["dt"])
        return rates

    def trace_noise(
        self, rates: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the variance and third cumulant of the PNs' traces at these steps of the trial.

        With None, the PNs are taken to fire by chance in each step.
        """
        return None


class LowPass:
    """A leaky integrator for each cell. It begins at 0, and goes on from where it was left."""

    def __init__(self, tau: Any, dt: float) -> None:
        self._leak = dt / tau
        self._state: np.ndarray | None = None

    def __call__(self, signal: np.ndarray) -> np.ndarray:
        """Return y of dy/dt = (signal - y) / tau as each step begins, as steps × cells."""
        if self._state is None:
            self._state = np.zeros(signal.shape[1])
        leaks = np.full(len(self._state), self._leak, float)
        return _euler(np.ascontiguousarray(signal, np.float32), leaks, self._state)


@compiled(fastmath=True)
def _euler(signal: np.ndarray, leaks: np.ndarray, state: np.ndarray) -> np.ndarray:
    filtered = np.empty_like(signal)
    for step in range(len(signal)):
        for cell in range(len(state)):
            filtered[step, cell] = state[cell]
            state[cell] += leaks[cell] * (signal[step, cell] - state[cell])
    return filtered
