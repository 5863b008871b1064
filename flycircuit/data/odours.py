"""The bundled receptor responses of Hallem & Carlson and of DoOR, and odours by name."""

import copy
import csv
import functools
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from flycircuit.data.vectors import Vectors, spelled_out
from flycircuit.support.errors import FlycircuitError

HZ_PER_UNIT = 350.0  # of DoOR's scale: the slope against Hallem & Carlson's 2,640 responses
WELL_MEASURED = 8  # glomeruli
_RIDGE, _PASSES = 0.5, 3
# Where Hallem & Carlson's receptors project (Münch & Galizia 2016). Or33b has no glomerulus.
HALLEM_GLOMERULI = {
    **{"Or2a": "DA4m", "Or7a": "DL5", "Or9a": "VM3", "Or10a": "DL1", "Or19a": "DC1"},
    **{"Or22a": "DM2", "Or23a": "DA3", "Or35a": "VC3", "Or43a": "DA4l", "Or43b": "VM2"},
    **{"Or47a": "DM3", "Or47b": "VA1v", "Or49b": "VA5", "Or59b": "DM4", "Or65a": "DL3"},
    **{"Or67a": "DM6", "Or67c": "VC4", "Or82a": "VA6", "Or85a": "DM5", "Or85b": "VM5d"},
    **{"Or85f": "DL4", "Or88a": "VA1d", "Or98a": "VM5v"},
}


def hallem() -> Vectors:
    """Return Hallem & Carlson's 110 odours × 24 receptors, in Hz from the spontaneous rate."""
    return copy.deepcopy(_hallem())


def door(raw: bool = False, least: int = WELL_MEASURED) -> Vectors:
    """Return DoOR's odours × 49 glomeruli, in Hz from the spontaneous rate.

    Each odour was measured in at `least` so many glomeruli.
    If `raw`, the values are DoOR's alone, each glomerulus keeps its background, and gaps are NaN.
    """
    rows = np.flatnonzero(_measured_glomeruli() >= least)
    table = _door()[0]
    values = table.values if raw else _filled()
    return Vectors(values[rows], [table.names[row] for row in rows], columns=table.columns)


def named(names: Sequence[str], source: str = "door") -> Vectors:
    """Return a row of "door" or "hallem" for each name, CAS number or InChIKey, under that name.

    >>> named(["Ethyl acetate", "110-43-0"]).values.shape
    (2, 49)
    """
    table, rows = _door()[0], [_row_of(name) for name in names]
    if source == "hallem":
        panel = _hallem()
        if lacking := [table.names[row] for row in rows if table.names[row] not in panel.names]:
            raise FlycircuitError(
                f"this circuit's 24 receptors were never tested with {lacking[0]!r}; the circuit "
                "adult has it"
            )
        values = np.array([panel.row(table.names[row]) for row in rows])
        return Vectors(values, list(names), columns=panel.columns)
    for row, count in zip(rows, _measured_glomeruli()[rows], strict=True):
        if count < WELL_MEASURED:
            name = table.names[row]
            raise FlycircuitError(
                f'DoOR has "{name}" for only {count} of 49 glomeruli; to have the rest predicted, '
                f'give load_dataset("door-all").row("{name}") in its place, or add --input door-all'
            )
    return Vectors(_filled()[rows], list(names), columns=table.columns)


def number_of(name: str) -> int | None:
    """Return DoOR's number for the odour of this name, if it has one."""
    return _door()[1].get(_plain(name))


def without_background(responses: np.ndarray) -> np.ndarray:
    """Lower each excitation of odours × glomeruli by its glomerulus's median, and not below 0.

    DoOR's merging of studies lifts some glomeruli for every odour: even Or56a, which is known to
    answer only geosmin, has a median of 83 Hz. That would make all odours look alike.
    """
    medians = np.ma.median(np.ma.masked_invalid(responses), axis=0).filled(0).clip(0)
    return np.where(responses > 0, (responses - medians).clip(0), responses)


def fill_gaps(responses: np.ndarray, teachers: np.ndarray) -> np.ndarray:
    """Predict each NaN of odours × glomeruli from odours that the other glomeruli answer alike.

    It is kernel ridge regression on signed square roots, which learns from the rows that are true
    in `teachers`. Gaps begin at 0, and stay near it where no such odour is known.
    """
    known = ~np.isnan(responses)
    roots = np.nan_to_num(np.sign(responses) * np.sqrt(np.abs(responses)))
    for _ in range(_PASSES):
        last = roots.copy()
        for column in np.flatnonzero(known[teachers].any(axis=0)):
            others, taught = np.delete(last, column, axis=1), known[:, column] & teachers
            squares = np.square(others).sum(axis=1)
            distances = squares[:, None] + squares[taught] - 2 * others @ others[taught].T
            kernel = np.exp(-distances / (2 * others[teachers].var(axis=0).sum()))
            gram = kernel[taught] + _RIDGE * np.eye(taught.sum())
            gaps = ~known[:, column]
            roots[gaps, column] = kernel[gaps] @ np.linalg.solve(gram, last[taught, column])
    return np.where(known, responses, roots * np.abs(roots))


def _bundled(name: str) -> list[list[str]]:
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return list(csv.reader(line for line in lines if not line.startswith("#")))


@functools.cache
def _hallem() -> Vectors:
    header, *rows = _bundled("odours.csv")
    values = np.array([row[1:] for row in rows], float)
    return Vectors(values, [row[0] for row in rows], columns=header[1:])


@functools.cache
def _door() -> tuple[Vectors, dict[str, int]]:
    """Return the whole table in Hz, and the row of each name and identifier."""
    header, *rows = _bundled("door.csv")
    values = HZ_PER_UNIT * np.array([[cell or "nan" for cell in row[4:]] for row in rows], float)
    index = {
        _plain(key): number
        for number, (name, aliases, cas, inchikey, *_) in enumerate(rows)
        for key in (name, *aliases.split(";"), cas, inchikey)
        if key
    }
    return Vectors(values, [row[0] for row in rows], columns=header[4:]), index


def _measured_glomeruli() -> np.ndarray:
    return np.count_nonzero(~np.isnan(_door()[0].values), axis=1)


def _measured() -> np.ndarray:
    """Return DoOR without its background, and Hallem & Carlson's rates wherever they have one.

    Their glomeruli lose no background: one study at one dose shows how broadly these respond.
    """
    table, panel = _door()[0], _hallem()
    receptors = [list(panel.columns or ()).index(name) for name in HALLEM_GLOMERULI]
    columns = [list(table.columns or ()).index(name) for name in HALLEM_GLOMERULI.values()]
    values = without_background(table.values)
    values[:, columns] = table.values[:, columns]
    values[np.ix_(list(map(_row_of, panel.names)), columns)] = panel.values[:, receptors]
    return values


@functools.cache
def _filled() -> np.ndarray:
    return fill_gaps(_measured(), _measured_glomeruli() >= WELL_MEASURED).astype(np.float32)


def _row_of(name: str) -> int:
    table, index = _door()
    if (key := _plain(name)) in index:
        return index[key]
    # A near miss of a CAS number is another substance, so only names are offered.
    spellings = {_plain(known): known for known in table.names}
    near = " or ".join(repr(spellings[match]) for match in get_close_matches(key, spellings))
    hint = f"did you mean {near}?" if near else 'see load_dataset("door").names'
    raise FlycircuitError(f"unknown odour {name!r:.60}; {hint}")


def _plain(name: str) -> str:
    """Return one spelling for 1-hexanol, 1_Hexanol, hexan-1-ol and R's X1.hexanol."""
    name = spelled_out(name.strip().casefold()).removeprefix("inchikey=")
    name = re.sub(r"^(\w+an)-(\d)-(ol|one)$", r"\2\1\3", name)
    # A hyphen counts in a CAS number, and as the sign in (-)-limonene.
    return re.sub(r"^x(?=\d)|[\s_.,]|(?<![\d(])-|-(?![\d)])", "", name)
