"""Fill or drop missing values, as the user chose."""

from itertools import compress

import numpy as np

from flycircuit.data.opening import listed, short, warn
from flycircuit.data.vectors import Vectors
from flycircuit.errors import FlycircuitError

REMEDIES = ("zero", "mean", "drop-rows", "drop-columns")
ADVICE = f"fill or drop the gaps with --missing {'|'.join(REMEDIES)} (missing= in Python)"


def refuse_gaps(vectors: Vectors, advice: str = ADVICE) -> None:
    if vectors.values.dtype.kind != "f":
        return
    gaps = ~np.isfinite(vectors.values)
    if gaps.any():
        row, column = np.unravel_index(gaps.argmax(), gaps.shape)
        place = f"row {short(vectors.names[row])}, column {short(_headings(vectors)[column])}"
        raise FlycircuitError(f"{place} has no finite value ({gaps.sum():,} in all); {advice}")


def mend_gaps(vectors: Vectors, missing: str, source: object) -> Vectors:
    """The vectors with finite values only. A warning counts what was changed."""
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
    warn(source, notes)
    return Vectors(values, names, columns=columns)


def _headings(vectors: Vectors) -> list[str]:
    return vectors.columns or [str(c + 1) for c in range(vectors.values.shape[1])]
