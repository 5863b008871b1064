"""`Vectors`, a table of stimuli that keeps its names, and what all readers of files share."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from flycircuit.support.errors import FlycircuitError, unknown, warn

REMEDIES = ("zero", "mean", "drop-rows", "drop-columns")
ADVICE = f"fill or drop the gaps with --missing {'|'.join(REMEDIES)} (missing= in Python)"
_LONGEST = 380  # characters in an error, which leaves a caller room for a prefix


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
    labels: np.ndarray | None = field(default=None, repr=False)
    columns: list[str] | None = field(default=None, repr=False)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: slice) -> "Vectors":
        """Return some of the rows, as in `table.take(slice(10))`, with their names."""
        labels = None if self.labels is None else self.labels[rows]
        return Vectors(self.values[rows], self.names[rows], labels, self.columns)

    def row(self, name: str) -> np.ndarray:
        """Return the values of the one row of this name, in any letter case.

        It is an array that remembers the columns, so a circuit still matches them by name.
        """
        row = _row(self.values[at := row_named(name, self.names)], self.columns)
        row.name = self.names[at]
        return row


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


def numbered(values: np.ndarray, columns: list[str] | None = None) -> Vectors:
    return Vectors(values, [str(row) for row in range(len(values))], columns=columns)


def spelled_out(name: str) -> str:
    """Spell out a chemical's Greek prefix, so that "a -pinene" finds "alpha-pinene"."""
    prefixes = {"a": "alpha", "b": "beta", "g": "gamma", "d": "delta"}
    prefixes |= dict(zip("αβγδ", list(prefixes.values()), strict=True))
    return re.sub(r"^(\w) ?-", lambda m: f"{prefixes[m[1]]}-" if m[1] in prefixes else m[0], name)


def row_named(name: str, names: Sequence[str]) -> int:
    """Find the one row of this name. Letter case counts only where it tells rows apart."""
    wanted = str(name).strip()
    rows = [row for row, text in enumerate(names) if text.casefold() == wanted.casefold()]
    if not rows and (in_full := spelled_out(wanted.casefold())) != wanted.casefold():
        rows = [row for row, text in enumerate(names) if text.casefold() == in_full]
    rows = [row for row in rows if names[row] == wanted] or rows
    if not rows:
        raise FlycircuitError(short(unknown("name", name, names), 380))
    if len(rows) > 1:
        raise FlycircuitError(
            f"{len(rows)} rows are named {short(name)!r}, so give each its own name"
        )
    return rows[0]


def refuse_gaps(vectors: Vectors, advice: str = ADVICE) -> None:
    if vectors.values.dtype.kind != "f":
        return
    gaps = ~np.isfinite(vectors.values)
    if gaps.any():
        row, column = np.unravel_index(gaps.argmax(), gaps.shape)
        place = f"row {short(vectors.names[row])}, column {short(_headings(vectors)[column])}"
        raise FlycircuitError(f"{place} has no finite value ({gaps.sum():,} in all); {advice}")


def mend_gaps(vectors: Vectors, missing: str, source: object) -> Vectors:
    """Fill or drop the gaps, as `missing` says. A warning counts what was changed."""
    values, names, columns = vectors.values, vectors.names, vectors.columns
    gaps = ~np.isfinite(values)
    if not gaps.any():
        return vectors

    if missing == "zero":
        values, done = np.where(gaps, 0, values), "filled with 0"
    elif missing == "mean":
        if empty := list(compress(_headings(vectors), gaps.all(axis=0))):
            raise FlycircuitError(
                f"column {listed(empty)} has no value to take a mean of; choose another --missing "
                "(missing= in Python), or leave it out"
            )
        values = np.where(gaps, values.mean(axis=0, where=~gaps), values)
        done = "filled with the column's mean"
    elif missing == "drop-rows":
        holed = gaps.any(axis=1)
        done = f"dropped with {holed.sum():,} of {len(holed):,} rows"
        done += f" ({listed(compress(names, holed))})"
        values, names = values[~holed], list(compress(names, ~holed))
    else:
        holed = gaps.any(axis=0)
        done = f"dropped with {holed.sum():,} of {len(holed):,} columns"
        done += f" ({listed(compress(_headings(vectors), holed))})"
        values, columns = values[:, ~holed], columns and list(compress(columns, ~holed))
    if not values.size:
        raise FlycircuitError(
            f"{missing} leaves nothing, as each has a gap; choose another --missing (missing= in "
            "Python)"
        )
    count = "1 missing value is" if gaps.sum() == 1 else f"{gaps.sum():,} missing values are"
    notes = [f"{count} {done}"]
    blank = list(compress(vectors.names, gaps.all(axis=1)))
    if blank and missing != "drop-rows":
        notes.append(f"row {listed(blank)} had no value at all")
    warn_of_doubts(source, notes)
    return Vectors(values, names, columns=columns)


def open_bytes(file: Path) -> io.BufferedIOBase:
    """Open a file that may be gzipped. Its first bytes tell, since browsers unpack and rename."""
    with file.open("rb") as stream:
        gzipped = stream.read(2) == b"\x1f\x8b"
    return gzip.open(file) if gzipped else file.open("rb")


def suffix_of(file: Path) -> str:
    """Return the ".csv" of both table.CSV and table.csv.gz."""
    return Path(file.name.lower().removesuffix(".gz")).suffix


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Turn whatever goes wrong into one short error that names the file."""
    try:
        if file.is_file():
            yield
            return
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise _fault(file, "it is cut short or damaged") from error
    except (ValueError, OSError) as error:
        raise _fault(file, str(error)) from error
    raise FlycircuitError(f"there is no file {short(file, 300)}")


def _fault(file: Path, cause: str) -> FlycircuitError:
    cause = short(cause, _LONGEST - 42)
    return FlycircuitError(f"{short(file, _LONGEST - 2 - len(cause))}: {cause}")


def warn_of_doubts(source: object, doubts: Sequence[str]) -> None:
    """Give one warning for all the doubts, if there are any."""
    if doubts:
        warn(f"{source}: {'; '.join(doubts)}")


def short(value: object, length: int = 40) -> str:
    """Put a value on one line, and cut out its middle if it is long."""
    text = " ".join(str(value).splitlines())
    half = (length - 3) // 2
    return text if len(text) <= length else f"{text[:half]}...{text[-half:]}"


def listed(names: Iterable[object], length: int = 110, longest: int = 30) -> str:
    """List as many of the names as fit, and say how many more there are."""
    texts = [short(name, longest) for name in names]
    shown = 1
    while shown < len(texts) and len(", ".join(texts[: shown + 1])) <= length:
        shown += 1
    more = f" and {len(texts) - shown:,} more" if shown < len(texts) else ""
    return ", ".join(texts[:shown]) + more


def _headings(vectors: Vectors) -> list[str]:
    return vectors.columns or [str(c + 1) for c in range(vectors.values.shape[1])]
