"""Vectors from a DataFrame, by the rules of a table in a file."""

from typing import Any

import numpy as np
import pandas as pd

from flycircuit.data.gaps import refuse_gaps
from flycircuit.data.headings import CONDITIONS, plain
from flycircuit.data.opening import short, warn
from flycircuit.data.roles import Column, find_roles, naming_column, role_doubts
from flycircuit.data.rows import HEAD
from flycircuit.data.vectors import Vectors, real_headings
from flycircuit.errors import FlycircuitError

_SETTLE = "to choose for yourself, move ids to the index, or pass frame.to_numpy()"
_MEND = "fill the gaps with fillna(0) or fillna(frame.mean()), or drop them with dropna()"


def from_frame(frame: Any) -> Vectors:
    """The features of a frame with one stimulus in each row.

    The index names the rows, or a column of ids does if the index only numbers them. Other ids
    and labels are left out with a warning, and a gap is refused.

    >>> table = from_frame(pd.DataFrame({"bodyId": [71, 94], "DA1": [8, 0], "DL5": [0, 9]}))
    >>> table.names, table.columns, table.values.tolist()
    (['71', '94'], ['DA1', 'DL5'], [[8, 0], [0, 9]])
    """
    if not isinstance(frame, pd.DataFrame):  # Polars', Arrow's, or NumPy's records
        fields = frame.dtype.names if isinstance(frame, np.ndarray) else frame.schema.names
        fields = fields() if callable(fields) else fields
        frame = pd.DataFrame({field: np.asarray(frame[field]) for field in fields})
    headings = [_last_level(label) for label in frame.columns]
    first_rows = enumerate(frame.head(HEAD).items())
    roles = find_roles({c: _column(headings[c], cells) for c, (_, cells) in first_rows})
    kept = [c for c, role in roles.items() if role.is_value]
    if not kept or frame.empty:
        raise FlycircuitError("the DataFrame holds no numbers other than ids and labels")

    is_numbered = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    naming = naming_column(roles) if is_numbered else None
    names = frame.index if naming is None else frame.iloc[:, naming]
    vectors = Vectors(
        _values(frame.iloc[:, kept]),
        [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in names],
        columns=None if _has_default_columns(frame) else real_headings(headings, kept),
    )
    refuse_gaps(vectors, _MEND)
    warn("the DataFrame", role_doubts(roles, naming, headings.__getitem__, _SETTLE))
    return vectors


def _has_default_columns(frame: pd.DataFrame) -> bool:
    """A slice of the default is still a RangeIndex."""
    return isinstance(frame.columns, pd.RangeIndex)


def _last_level(label: object) -> str:
    levels = [str(level).strip() for level in (label if isinstance(label, tuple) else [label])]
    return next(filter(None, reversed(levels)), "")


def _column(heading: str, cells: pd.Series) -> Column:
    if cells.dtype.kind in "mM":  # dates, which would convert to nanoseconds
        return Column([heading], np.empty(0), is_text=True, is_unique=cells.is_unique)
    numeric = cells if cells.dtype.kind in "buif" else pd.to_numeric(cells, errors="coerce")
    if numeric.dtype.kind == "c":
        raise FlycircuitError(f"column {short(heading)} of the DataFrame holds complex numbers")
    numbers = numeric.to_numpy(float, na_value=np.nan)
    numbers = numbers[np.isfinite(numbers)]
    is_text = not len(numbers) and cells.dtype.kind != "f" and cells.notna().any()
    # Fractions under "index" or "sample" are no clear id.
    is_measured = (numbers % 1).any() and plain(heading) not in {"label", "target", *CONDITIONS}
    return Column(["" if is_measured else heading], numbers, is_text, cells.is_unique)


def _values(features: pd.DataFrame) -> np.ndarray:
    values = features.to_numpy()
    if values.dtype.kind in "buif":
        return values
    try:
        return np.where(pd.isna(values), np.nan, values).astype(float)
    except (TypeError, ValueError) as error:
        raise FlycircuitError(
            f"the DataFrame has text among its numbers ({short(error, 100)}); correct it, or drop "
            "that column"
        ) from error
