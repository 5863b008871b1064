"""Rows of numbers that keep their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from flycircuit.data.opening import short
from flycircuit.errors import FlycircuitError, unknown


@dataclass(frozen=True, eq=False)
class Vectors:
    """One row of `values` for each of `names`. Rows with no name are numbered from 0.

    `columns` are the features' headings, if they have any. NumPy takes a Vectors for its values.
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
        labels = None if self.labels is None else self.labels[rows]
        return Vectors(self.values[rows], self.names[rows], labels, self.columns)

    def row(self, name: str) -> np.ndarray:
        """The values of the one row of this name, in any letter case."""
        return self.values[row_named(name, self.names)]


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
