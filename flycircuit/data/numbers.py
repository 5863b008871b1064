"""Numbers as spreadsheets write them: either decimal mark, and marks between thousands."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from flycircuit.data.opening import short
from flycircuit.errors import FlycircuitError

UNCOMPUTED = "#uncomputed formula"  # stands for such a cell of a workbook
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "inf", "-inf"}
MISSING |= {"n.d.", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "<na>", UNCOMPUTED}

_SPACES = " \u00a0\u202f'\u2019"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+−]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def _to_number(cell: str, decimal: str) -> float:
    """The cell's value, or NaN if it is no number with this decimal mark."""
    return float(
        cell.translate(_TO_PLAIN[decimal]) if _PATTERNS[decimal].fullmatch(cell) else "nan"
    )


def to_numbers(cells: Sequence[str], decimal: str) -> np.ndarray:
    """The cells' values, with NaN for each that is no number."""
    if decimal == ".":
        try:
            return np.array(cells, dtype=np.float64)  # the usual case, at NumPy's speed
        except ValueError:
            pass
    return np.array([_to_number(cell, decimal) for cell in cells])


def rough_numbers(cells: Sequence[str]) -> np.ndarray:
    """The finite values among the cells, to judge a table by before its decimal mark is known."""
    numbers = to_numbers(cells, ".")
    for at in np.flatnonzero(np.isnan(numbers)):
        numbers[at] = _to_number(cells[at], ",")
    return numbers[np.isfinite(numbers)]


def find_decimal_mark(
    cells: Iterable[str],
    separator: str,
    remedy: str = "give the decimal mark with --decimal (decimal= in Python)",
) -> str:
    """The mark of the first cell that can be read in only one way."""
    doubtful = None
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            # A point groups thousands only where semicolons hint at such a locale.
            if marks and ("," in cell or separator == ";"):
                doubtful = cell
    if doubtful:
        raise FlycircuitError(f"{short(doubtful)!r} could have decimals or thousands; {remedy}")
    return "."
