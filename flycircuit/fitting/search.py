"""The ranges of a fit's parameters, and the two searches through them.

A search moves a `place`, which has each parameter's Range mapped onto 0 to 1. The rate twin is
smooth, so `descend` uses least squares. Spikes are noisy, so `evolve` uses an evolution strategy.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from cmaes import CMA
from scipy.optimize import least_squares
from scipy.stats import qmc

from flycircuit.circuit import Circuit
from flycircuit.circuit.circuit import check_names, settings_of
from flycircuit.circuit.schema import kinds_of
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.validators import OTHER, Count, Number, is_list

Parameters = str | Sequence[str] | Mapping[str, Any]

_REACH = 4  # without bounds, a value may grow or shrink by this factor
_REFUSED = 1e3  # each residual of values that cannot run
_POPULATION = 8  # points in a generation, or more with many parameters
_FIRST_SPREAD, _LAST_SPREAD = 0.15, 0.003  # of a generation's places


@dataclass(frozen=True)
class Range:
    """The values that a parameter may take, in SI units. Above 0, their scale is logarithmic."""

    name: str
    kind: Number | Count
    start: float
    low: float
    high: float
    guessed: tuple[bool, bool]  # whether each is neither the user's nor the parameter's own limit

    def setting(self, place: float) -> float | str:
        """Return the value at `place`, to six digits and with its unit."""
        value = self.low + place * (self.high - self.low)
        if self.low > 0:
            value = self.low * (self.high / self.low) ** place
        return (
            round(value) if isinstance(self.kind, Count) else self.kind.write(float(f"{value:.6g}"))
        )

    @property
    def first_place(self) -> float:
        low, high, start = self.low, self.high, np.clip(self.start, self.low, self.high)
        if low > 0:
            low, high, start = np.log([low, high, start])
        return float((start - low) / (high - low))


def ranges_of(circuit: Circuit, parameters: Parameters) -> list[Range]:
    """Return the Range of each parameter, which are given as for `fit`."""
    if not isinstance(parameters, Mapping):
        parameters = dict.fromkeys([parameters] if isinstance(parameters, str) else parameters)
    bounds = {str(name).strip().lower(): pair for name, pair in parameters.items()}
    if not bounds:
        raise FlycircuitError("name one or more parameters to fit, such as kc.threshold")
    check_names(bounds, circuit.parts)
    return [_range(circuit, name, pair) for name, pair in bounds.items()]


def _range(circuit: Circuit, name: str, bounds: Any) -> Range:
    table, _, rest = name.partition(".")
    key, _, cell_type = rest.partition(".")
    kinds = {n.lower(): kind for n, kind in kinds_of(circuit.parts).get(table, {}).items()}
    kind, setting = kinds.get(key), settings_of(circuit).get(f"{table}.{key}")
    if cell_type and isinstance(setting, Mapping):
        setting = setting.get(cell_type, setting.get(OTHER))
    if not isinstance(kind, Number | Count) or is_list(setting):
        raise FlycircuitError(f"only one number can be fitted, but {name} is {setting!r:.40}")

    start = kind.read(name, setting)
    has_start = isinstance(start, int | float)  # and is no word, such as "auto"
    if bounds is None:
        if not (has_start and start):
            raise FlycircuitError(f"{name} is {setting}, so give it a lowest and a highest value")
        low, high = sorted([start / _REACH, start * _REACH])
        low, high = max(low, kind.least), min(high, kind.most)
    elif is_list(bounds) and len(bounds) == 2:
        low, high = (kind.read(f"a bound of {name}", bound) for bound in bounds)
    else:
        raise FlycircuitError(f"the bounds of {name} must be a lowest and a highest value")
    if not (isinstance(low, int | float) and isinstance(high, int | float) and low < high):
        raise FlycircuitError(f"the bounds of {name} must be two numbers, with the lower first")
    guessed = bounds is None and low > kind.least, bounds is None and high < kind.most
    start = start if has_start else (low + high) / 2
    return Range(name, kind, start, low, high, guessed)


def survey(residuals: Callable, ranges: list[Range], seed: int) -> np.ndarray:
    """Choose a start from the present values and many others, as a silent circuit has no slope."""
    start = np.array([span.first_place for span in ranges])
    places = [start, *qmc.Halton(len(ranges), seed=seed).random(4 * len(ranges))]
    found = {}
    for n, place in enumerate(places):
        with suppress(FlycircuitError):
            found[n] = residuals(place)
    found = found or {0: residuals(start)}  # which says why none can run
    best = min(found, key=lambda n: np.square(found[n]).sum())
    for axis, span in enumerate(ranges):
        tried = (_or_refused(residuals, end, len(found[best])) for end in _ends(places[best], axis))
        if all(np.array_equal(at_end, found[best]) for at_end in tried):
            raise _no_effect(span)
    return places[best]


def _or_refused(residuals: Callable, place: np.ndarray, size: int) -> np.ndarray:
    """Return the residuals, or large ones if the circuit refuses, as it may for its time step."""
    with suppress(FlycircuitError):
        return residuals(place)
    return np.full(size, _REFUSED)


def descend(residuals: Callable, start: np.ndarray) -> np.ndarray:
    """Run least squares from `start`. SciPy's steps are relative, so it searches from 1 to 2."""
    limits = {"xtol": 1e-3, "ftol": 1e-4, "gtol": 1e-6, "max_nfev": 30, "diff_step": 5e-3}
    size = len(residuals(start))
    found = least_squares(
        lambda at: _or_refused(residuals, at - 1, size), start + 1, bounds=(1, 2), **limits
    )
    return found.x - 1


def evolve(
    costs: Callable[[list[np.ndarray]], np.ndarray], ranges: list[Range], seed: int, enough: float
) -> np.ndarray:
    """Return the place of least cost by CMA-ES, or the first whose cost is below `enough`.

    `costs` takes many places at once, and gives inf for one that cannot run. Only the order of the
    costs counts, and the result is the mean of a generation, so noise moves it little.
    """
    size, start = len(ranges), np.array([span.first_place for span in ranges])
    places = [start, *qmc.Halton(size, seed=seed).random(_POPULATION * size - 1)]
    found = costs(places)
    if np.isinf(found).all():
        return start
    strategy = CMA(
        places[found.argmin()],
        _FIRST_SPREAD,
        np.tile([0.0, 1.0], (size, 1)),
        seed=seed,
        population_size=max(_POPULATION, 2 * size),
    )
    for _ in range(15 + 10 * size):
        if found.min() < enough:
            break
        places = [strategy.ask() for _ in range(strategy.population_size)]
        found = costs(places)
        strategy.tell(list(zip(places, found, strict=True)))
        is_flat = np.isfinite(found[0]) and np.all(found == found[0])
        if is_flat or np.std(places, axis=0).max() < _LAST_SPREAD:
            break
    best = places[found.argmin()] if found.min() < enough else strategy.mean.clip(0, 1)

    # The search only nears a bound, so each is tried. That also shows a parameter with no effect.
    for axis, span in enumerate(ranges):
        here, *at_ends = costs([best, *_ends(best, axis)])
        if np.isfinite(here) and at_ends == [here, here]:
            raise _no_effect(span)
        if enough <= here and at_ends[round(best[axis])] <= here:
            best = _ends(best, axis)[round(best[axis])]
    return best


def _ends(place: np.ndarray, axis: int) -> list[np.ndarray]:
    return [np.where(np.arange(len(place)) == axis, end, place) for end in (0, 1)]


def _no_effect(span: Range) -> FlycircuitError:
    return FlycircuitError(f"{span.name} has no effect on what is fitted; leave it out")
