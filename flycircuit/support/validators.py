"""The kinds of value that a parameter can take, each read from and written as TOML data."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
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
    """The plain value, where `base` is what a Multiple is a multiple of."""
    return value.factor * base if isinstance(value, Multiple) else value


@dataclass(frozen=True, kw_only=True)
class Kind:
    """`word` is text, such as "auto", that is accepted too and is held as None."""

    word: str | None = None

    def read(self, name: str, value: Any) -> Any:
        if isinstance(value, str) and value.strip().lower() == self.word:
            return None
        return self._read(name, value)

    def write(self, value: Any) -> Any:
        return self.word if value is None else self._write(value)

    def _read(self, name: str, value: Any) -> Any:
        raise NotImplementedError

    def _write(self, value: Any) -> Any:
        return value


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Source(Kind):
    """A file's path, or the name of bundled data."""

    def _read(self, name: str, value: Any) -> str:
        if not isinstance(value, str | PathLike) or not str(value).strip():
            raise FlycircuitError(f"{name} must be the path of a file, not {value!r:.40}")
        return str(value).strip()


@dataclass(frozen=True)
class Names(Kind):
    """A list, or text such as "DM2, DL5"."""

    def _read(self, name: str, value: Any) -> tuple[str, ...]:
        if isinstance(value, str):
            value = re.findall(r'[^][,\s"]+', value)
        if not isinstance(value, Iterable) or not all(isinstance(v, str) for v in value):
            raise FlycircuitError(f'{name} must list names as in "a, b", not {value!r:.40}')
        names = tuple(own.strip() for own in value)
        filled = [own.casefold() for own in names if own]
        if len(set(filled)) < len(filled):
            raise FlycircuitError(f"{name} has a name twice")
        return names

    def _write(self, value: tuple[str, ...]) -> list[str]:
        return list(value)


@dataclass(frozen=True)
class Cells(Kind):
    """Cells by number from 0: a list, or text such as "3, 10-19"."""

    most: int = 10**7

    def _read(self, name: str, value: Any) -> tuple[int, ...]:
        if isinstance(value, str):
            value = [n for part in re.findall(r"[^][,\s]+", value) for n in self._span(name, part)]
        cells = value if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]
        return tuple(sorted(set(cell_numbers(name, cells))))

    def _span(self, name: str, text: str) -> range:
        ends = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
        if not ends or not int(ends[1]) <= int(ends[2] or ends[1]) < self.most:
            raise FlycircuitError(f'{name} must list cells as in "3, 10-19", not {text!r}')
        return range(int(ends[1]), int(ends[2] or ends[1]) + 1)

    def _write(self, value: tuple[int, ...]) -> list[int]:
        return list(value)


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


@dataclass(frozen=True)
class PerCell(Number):
    """One number, a list with one for each cell, or a table by type."""

    def _read(self, name: str, value: Any) -> Any:
        one = super()._read
        if isinstance(value, Mapping):
            by_type = {str(kind).lower(): one(f"{name}.{kind}", v) for kind, v in value.items()}
            return ByType(tuple(sorted(by_type.items())))  # type: ignore[arg-type]
        if is_list(value):
            return tuple(one(f"each of {name}", own) for own in in_cell_order(name, value))
        return one(name, value)

    def _write(self, value: Any) -> Any:
        one = super()._write
        if isinstance(value, ByType):
            return {kind: one(own) for kind, own in value.values}
        return [one(own) for own in value] if isinstance(value, tuple) else one(value)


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
    for axis, (index, known) in enumerate(zip(table.axes, (*ids, (), ()), strict=False)):
        places = {str(label).strip(): at for at, label in enumerate(index)}
        orders = {
            tuple(places[label] for label in labels)
            for labels in (known, list(map(str, range(len(index)))))
            if len(labels) == len(index) and places.keys() == set(labels)
        }
        if len(orders) != 1:
            raise FlycircuitError(
                f"{name} goes by its index, which must hold each cell once, by its number from 0 "
                "or its id in the connectome; to take the values in their order, give .to_numpy()"
            )
        values = values.take(orders.pop(), axis)
    return values


def cell_numbers(name: str, cells: Iterable[Any]) -> list[int]:
    """Refuse a mask, whose 0s and 1s would be taken for cells 0 and 1."""
    own = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    if (
        len(own) == 1 and is_list(own[0]) and not isinstance(own[0], Mapping)
    ):  # as np.where gives them
        return cell_numbers(name, own[0])
    if any(map(is_list, own)):
        raise FlycircuitError(f"{name} must be one flat list of cells")
    if bool in map(type, own) or (len(own) > 2 and all(cell in (0, 1) for cell in own)):
        raise FlycircuitError(
            f"{name} looks like a mask, but must list cells by whole number; give "
            "np.flatnonzero(mask)"
        )
    return [whole_number(f"each of {name}", cell, least=0) for cell in own]


def chosen_cells(cells: Any, size: int) -> np.ndarray:
    """The cells that `cells` picks from `size`: all for None, those of a mask, or by number."""
    if cells is not None and np.asarray(cells).dtype != bool:
        cell_numbers("cells", np.abs(np.ravel(cells)).tolist())
    else:
        cells = in_cell_order("a mask of cells", cells)
    with suppress(IndexError):
        kept = np.unique(np.arange(size)[slice(None) if cells is None else np.asarray(cells)])
        if len(kept):
            return kept
    raise FlycircuitError(f"cells must be one or more of 0 to {size - 1}")


def is_list(value: Any) -> bool:
    scalar = isinstance(value, str) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not scalar


def seconds(name: str, value: Any, **bounds: Any) -> float:
    """Read any time: a bare number of seconds, text such as "50 ms", or a quantity."""
    if isinstance(value, np.ndarray) and not has_unit(value) and value.size == 1:
        value = value.ravel()[0]
    return Number(TIME, **bounds).read(name, f"{value} s" if is_bare(value) else value)


def is_bare(time: Any) -> bool:
    """Whether a time is a number with no unit."""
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
    """Seconds as a number of steps, if rounding changes them by no more than 1 part in 400."""
    steps = round(time / dt)
    if abs(time / dt - steps) > max(abs(steps) / 400, 1e-6):
        raise FlycircuitError(
            f"{name} is {time * 1e3:g} ms, which is no multiple of simulation.dt = {dt * 1e3:g} "
            "ms; change one of them"
        )
    return steps


def whole_steps(name: str, time: Any, dt: float, **bounds: Any) -> int:
    """A time as a number of steps, if it is a whole number of them."""
    steps = seconds(name, time, **bounds) / dt
    if abs(steps - round(steps)) > 1e-6 * abs(steps):
        raise FlycircuitError(
            f"{name} is {steps * dt * 1e3:g} ms, which is no multiple of simulation.dt = "
            f"{dt * 1e3:g} ms; change one of them"
        )
    return round(steps)
