"""Read what a user gives: a parameter's value, a choice of cells, or a time.

Each parameter has a `Kind`, which checks its value and writes it back as TOML data.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, isclose
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np

from flycircuit.support.errors import FlycircuitError, unknown, whole_number
from flycircuit.support.units import (
    NO_UNIT,
    NUMBER,
    TIME,
    Dimension,
    has_unit,
    read_amount,
    unit_of,
    unit_text,
    write_amount,
)

Time = float | str  # seconds, text with a unit, or a quantity
OTHER = "other"  # the types that a table does not list
_MOST_CELLS = 10**7


@dataclass(frozen=True)
class ByType:
    """A value for each type of cell."""

    values: tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Multiple:
    """A value given as a multiple of another parameter, such as "0.25 T"."""

    factor: float
    of: str


def times(value: float | Multiple, base: float) -> float:
    """Return the plain value, where `base` is what a Multiple is a multiple of."""
    return value.factor * base if isinstance(value, Multiple) else value


@dataclass(frozen=True, kw_only=True)
class Kind:
    """A kind of value. `word` is text, such as "auto", that is accepted too and held as None."""

    word: str | None = None

    def read(self, name: str, value: Any) -> Any:
        """Return the value as a circuit holds it, or refuse it under the parameter's name."""
        if isinstance(value, str) and value.strip().lower() == self.word:
            return None
        return self._read(name, value)

    def write(self, value: Any) -> Any:
        """Return what `read` gave as TOML data."""
        return self.word if value is None else self._write(value)

    def _read(self, name: str, value: Any) -> Any:
        raise NotImplementedError

    def _write(self, value: Any) -> Any:
        return list(value) if isinstance(value, tuple) else value


class Flag(Kind):
    def _read(self, name: str, value: Any) -> bool:
        if str(value).lower() not in ("true", "false"):
            raise FlycircuitError(f"{name} must be true or false, not {value!r}")
        return str(value).lower() == "true"


@dataclass(frozen=True)
class Choice(Kind):
    options: tuple[str, ...]

    def _read(self, name: str, value: Any) -> str:
        if str(value).strip().lower() not in self.options:
            raise unknown(name, value, self.options)
        return str(value).strip().lower()


@dataclass(frozen=True)
class Count(Kind):
    least: int = 1
    most: int = 2**31 - 1

    def _read(self, name: str, value: Any) -> int:
        if isinstance(value, str) and value.strip().isdecimal():
            value = int(value)
        if whole_number(name, value, self.least) > self.most:
            raise FlycircuitError(f"{name} can be at most {self.most:,}, not {value!r}")
        return int(value)


class Source(Kind):
    """A file's path, or the name of bundled data."""

    def _read(self, name: str, value: Any) -> str:
        if not isinstance(value, str | PathLike) or not str(value).strip():
            raise FlycircuitError(f"{name} must be the path of a file, not {value!r:.40}")
        return str(value).strip()


class Text(Kind):
    def _read(self, name: str, value: Any) -> str:
        if not isinstance(value, str) or not value.strip():
            raise FlycircuitError(f"{name} must be a name, not {value!r:.40}")
        return value.strip()


class Names(Kind):
    """A list, or text such as "DM2, DL5"."""

    def _read(self, name: str, value: Any) -> tuple[str, ...]:
        if isinstance(value, str):
            value = re.findall(r'[^][,\s"]+', value)
        if not isinstance(value, Iterable) or not all(isinstance(v, str) for v in value):
            raise FlycircuitError(f'{name} must list names as in "a, b", not {value!r:.40}')
        names = tuple(entry.strip() for entry in value)
        filled = [entry.casefold() for entry in names if entry]
        if len(set(filled)) < len(filled):
            raise FlycircuitError(f"{name} has a name twice")
        return names


class Cells(Kind):
    """Cells by number from 0: a list, or text such as "3, 10-19"."""

    def _read(self, name: str, value: Any) -> tuple[int, ...]:
        if isinstance(value, str):
            value = [n for part in re.findall(r"[^][,\s]+", value) for n in self._span(name, part)]
        return tuple(sorted(set(cell_numbers(name, value))))

    def _span(self, name: str, text: str) -> range:
        ends = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
        if not ends or not int(ends[1]) <= int(ends[2] or ends[1]) < _MOST_CELLS:
            raise FlycircuitError(f'{name} must list cells as in "3, 10-19", not {text!r}')
        return range(int(ends[1]), int(ends[2] or ends[1]) + 1)


@dataclass(frozen=True)
class Number(Kind):
    """A real number with a unit of this dimension, held in SI, or else a multiple of `of`."""

    dimension: Dimension = NO_UNIT
    of: str | None = None
    least: float = 0
    above: float = -inf
    most: float = inf

    def _read(self, name: str, value: Any) -> float | Multiple:
        multiple = self.of and re.fullmatch(rf"\s*({NUMBER})\s*{self.of}\s*", str(value))
        amount = read_amount(multiple[1] if multiple else value)
        if not amount or amount.dimension != self.dimension:
            raise FlycircuitError(f"{name} must be {self._expected()}, not {value!r:.60}")
        number = amount.value
        # float32 must hold its square. Small amps and farads are ordinary, and are not squared.
        if abs(number) > 1e15 or (0 < abs(number) < 1e-15 and self.dimension in (NO_UNIT, TIME)):
            raise FlycircuitError(f"the size of {name} must be from 1e-15 to 1e15, not {value!r}")
        if number <= self.above:
            raise FlycircuitError(f"{name} must be above {self._bound(self.above)}, not {value!r}")
        if number < self.least:
            fault = f"below {self._bound(self.least)}" if self.least else "negative"
            raise FlycircuitError(f"{name} cannot be {fault}, but is {value!r}")
        if number > self.most:
            raise FlycircuitError(f"{name} can be at most {self._bound(self.most)}, not {value!r}")
        return Multiple(number, str(self.of)) if multiple else number

    def _write(self, value: float | Multiple) -> float | str:
        if isinstance(value, Multiple):
            return f"{value.factor!r} {value.of}"
        return write_amount(value, self.dimension)

    def _bound(self, bound: float) -> float | str:
        return self._write(bound) if bound else 0

    def _expected(self) -> str:
        if self.dimension != NO_UNIT:
            unit = unit_text(self.dimension)
            return f'a number with a unit in {unit} or the like, as in "20 {unit}"'
        return "a number with no unit" + (f' or a multiple, as in "2 {self.of}"' if self.of else "")


class PerCell(Number):
    """One number, a list with one for each cell, or a table by type."""

    def _read(self, name: str, value: Any) -> Any:
        one = super()._read
        if isinstance(value, Mapping):
            by_type = {str(kind).lower(): one(f"{name}.{kind}", v) for kind, v in value.items()}
            return ByType(tuple(sorted(by_type.items())))  # type: ignore[arg-type]
        if is_list(value):
            return tuple(one(f"each of {name}", v) for v in in_cell_order(name, value))
        return one(name, value)

    def _write(self, value: Any) -> Any:
        one = super()._write
        if isinstance(value, ByType):
            return {kind: one(number) for kind, number in value.values}
        return list(map(one, value)) if isinstance(value, tuple) else one(value)


def as_pandas(values: Any) -> Any:
    """Return a Series or a DataFrame for one, or for a labelled array. None for anything else."""
    if hasattr(values, "indexes") and getattr(values, "ndim", None) in (1, 2):
        return values.to_pandas()
    return values if hasattr(values, "iloc") else None


def in_cell_order(name: str, values: Any, *ids: Sequence[str]) -> Any:
    """Sort labelled values by cell. Each axis has every cell's number, or every one of its `ids`.

    >>> import pandas as pd
    >>> in_cell_order("kc.threshold", pd.Series([0.5, 0.7], [1, 0])).tolist()
    [0.7, 0.5]
    """
    if (table := as_pandas(values)) is None:
        return values
    values = table.to_numpy()
    for axis, (index, cell_ids) in enumerate(zip(table.axes, (*ids, (), ()), strict=False)):
        places = {str(label).strip(): at for at, label in enumerate(index)}
        orders = {
            tuple(places[label] for label in labels)
            for labels in (cell_ids, list(map(str, range(len(index)))))
            if len(labels) == len(index) and places.keys() == set(labels)
        }
        if len(orders) != 1:
            raise FlycircuitError(
                f"{name} goes by its index, which must hold each cell once, by its number from 0 "
                "or its id in the connectome; to take the values in their order, give .to_numpy()"
            )
        values = values.take(orders.pop(), axis)
    return values


def cell_numbers(name: str, cells: Any, size: int | None = None) -> list[int]:
    """Return cells by number, in the order given. With `size`, they must be some of that many.

    A mask is refused, since its 0s and 1s would be taken for cells 0 and 1.
    """
    cells = cells if is_list(cells) and not isinstance(cells, Mapping) else [cells]
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    if len(cells) == 1 and is_list(cells[0]) and not isinstance(cells[0], Mapping):
        return cell_numbers(name, cells[0], size)  # as np.where gives them
    if any(map(is_list, cells)):
        raise FlycircuitError(f"{name} must be one flat list of cells")
    if bool in map(type, cells) or (len(cells) > 2 and all(cell in (0, 1) for cell in cells)):
        raise FlycircuitError(
            f"{name} looks like a mask, but must list cells by whole number; give "
            "np.flatnonzero(mask)"
        )
    numbers = [whole_number(f"each of {name}", cell, least=0) for cell in cells]
    if size is not None and (not numbers or max(numbers) >= size):
        raise FlycircuitError(f"{name} must be one or more of 0 to {size - 1}")
    return numbers


def chosen_cells(cells: Any, size: int) -> np.ndarray:
    """Return the sorted cells that `cells` picks: all for None, those of a mask, or by number."""
    if cells is None:
        return np.arange(size)
    numbers = np.ravel(cells)
    if numbers.dtype == bool:
        mask = in_cell_order("a mask of cells", cells)
        numbers = np.flatnonzero(mask if np.shape(mask) == (size,) else [])
    elif numbers.dtype.kind == "i":  # as in NumPy, a negative number counts from the end
        numbers = numbers + size * ((-size <= numbers) & (numbers < 0))
    return np.unique(cell_numbers("cells", numbers, size))


def is_list(value: Any) -> bool:
    """Tell whether a value holds several, as text and an array of no dimensions do not."""
    scalar = isinstance(value, str) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not scalar


def seconds(name: str, value: Any, **bounds: Any) -> float:
    """Read any time: a bare number of seconds, text such as "50 ms", or a quantity."""
    if isinstance(value, np.ndarray) and not has_unit(value) and value.size == 1:
        value = value.ravel()[0]
    return Number(TIME, **bounds).read(name, f"{value} s" if is_bare(value) else value)


def is_bare(time: Any) -> bool:
    """Tell whether a time is a number with no unit."""
    if isinstance(time, np.ndarray):
        return not has_unit(time) and time.dtype.kind in "iuf" and time.size == 1
    return isinstance(time, Real) and not isinstance(time, bool | np.timedelta64)


def in_seconds(name: str, times: Any) -> np.ndarray:
    """Read one time or many, each as `seconds` does."""
    if has_unit(times):
        return np.asarray(times, float) * seconds(name, f"1 {unit_of(times)}".strip())
    if isinstance(times, Real | np.ndarray) and np.asarray(times).dtype.kind in "iuf":
        return np.asarray(times, float)
    if is_list(times):
        return np.array([in_seconds(name, time) for time in times], float)
    return np.array(seconds(name, times, least=-inf))


def nearest_step(name: str, time: float, dt: float) -> int:
    """Return seconds as a number of steps, if rounding changes them by at most 1 part in 400."""
    return _steps(name, time, dt, abs_tol=max(abs(round(time / dt)) / 400, 1e-6))


def whole_steps(name: str, time: Any, dt: float, **bounds: Any) -> int:
    """Return any time as a number of steps, if it is a whole number of them."""
    return _steps(name, seconds(name, time, **bounds), dt, rel_tol=1e-6)


def _steps(name: str, time: float, dt: float, **tolerance: float) -> int:
    if not isclose(time / dt, round(time / dt), **tolerance):
        raise FlycircuitError(
            f"{name} is {time * 1e3:g} ms, which is no multiple of simulation.dt = {dt * 1e3:g} "
            "ms; change one of them"
        )
    return round(time / dt)
