"""Rows of numbers that keep their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from flycircuit.data.opening import short
from flycircuit.errors import FlycircuitError, unknown


class Row(np.ndarray):
    """One row of a table, which keeps the table's `columns` through copies and arithmetic."""

    columns: list[str] | None = None
    name: str | None = None  # which it loses in arithmetic

    def __array_finalize__(self, source: Any) -> None:
        if np.shape(source) == self.shape:
            self.columns = getattr(source, "columns", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.shape == self.shape:
            return super().__array_wrap__(array, context)
        return np.asarray(array)[()]

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]  # a selection may have put the values in another order

    def __reduce__(self) -> tuple[Any, ...]:
        return _row, (np.asarray(self), self.columns)


def _row(values: np.ndarray, columns: list[str] | None) -> Row:
    row = np.asarray(values).view(Row)
    row.columns = columns
    return row


@dataclass(frozen=True, eq=False)
class Vectors:
    """A table of stimuli, as `read_vectors` and `load_dataset` give. It goes wherever arrays go.

    Attributes
    ----------
    values : stimuli × features.
    names : of the rows. Those with no name are numbered from 0.
    labels : the class of each row, if this is a named set of images.
    columns : the features' headings, or None.
    """

    values: np.ndarray
    names: list[str] = field(repr=False)
    labels: np.ndarray | None = field(default=None, repr=False)  # the classes of a named data set
    columns: list[str] | None = field(default=None, repr=False)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: slice) -> "Vectors":
        """Some of the rows, as in `table.take(slice(10))`, with their names."""
        labels = None if self.labels is None else self.labels[rows]
        return Vectors(self.values[rows], self.names[rows], labels, self.columns)

    def row(self, name: str) -> np.ndarray:
        """The values of the one row of this name, in any letter case.

        It is an array that remembers the columns, so a circuit still matches them by name.
        """
        row = _row(self.values[at := row_named(name, self.names)], self.columns)
        row.name = self.names[at]
        return row


def numbered(values: np.ndarray, columns: list[str] | None = None) -> Vectors:
    return Vectors(values, [str(row) for row in range(len(values))], columns=columns)


def real_headings(header: Sequence[str], columns: Sequence[int]) -> list[str] | None:
    """The headings of these columns, unless they are blank or are pandas' default 0, 1, 2, ..."""
    headings = [header[c] for c in columns]
    numbers = [heading for heading in header if heading.isdecimal()]
    is_default = numbers == [str(n) for n in range(len(numbers))] and {*headings} <= {*numbers}
    if is_default or not any(headings):
        return None
    return [header[c] or str(c + 1) for c in columns]


def spelled_out(name: str) -> str:
    """A chemical's name with its Greek prefix in full, so that "a -pinene" finds "alpha-pinene"."""
    prefixes = {"a": "alpha", "b": "beta", "g": "gamma", "d": "delta"}
    prefixes |= dict(zip("αβγδ", list(prefixes.values()), strict=True))
    return re.sub(r"^(\w) ?-", lambda m: f"{prefixes[m[1]]}-" if m[1] in prefixes else m[0], name)


def row_named(name: str, names: Sequence[str]) -> int:
    """The one row of this name. Letter case counts only where it tells rows apart."""
    wanted = str(name).strip()
    rows = [row for row, own in enumerate(names) if own.casefold() == wanted.casefold()]
    if not rows and (in_full := spelled_out(wanted.casefold())) != wanted.casefold():
        rows = [row for row, own in enumerate(names) if own.casefold() == in_full]
    rows = [row for row in rows if names[row] == wanted] or rows
    if not rows:
        raise FlycircuitError(short(unknown("name", name, names), 380))
    if len(rows) > 1:
        raise FlycircuitError(
            f"{len(rows)} rows are named {short(name)!r}, so give each its own name"
        )
    return rows[0]
