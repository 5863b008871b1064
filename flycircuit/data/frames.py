"""Vectors from a DataFrame, by the rules of a table in a file."""

from collections.abc import Collection
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from flycircuit.data.gaps import refuse_gaps
from flycircuit.data.headings import anatomy, unquoted
from flycircuit.data.opening import short
from flycircuit.data.roles import Column, TableOptions, choose_columns, rows_to_keep
from flycircuit.data.rows import HEAD
from flycircuit.data.vectors import Vectors, real_headings
from flycircuit.errors import FlycircuitError

_MEND = "fill the gaps with fillna(0) or fillna(frame.mean()), or drop them with dropna()"


def from_frame(frame: Any, features: Collection[str] = ()) -> Vectors:
    """Take the features of a frame with one stimulus in each row, and refuse any gap.

    The index names the rows, or a column of ids does if the index only numbers them. Columns that
    are known as `features` are taken whatever they hold.

    >>> table = from_frame(pd.DataFrame({"bodyId": [71, 94], "DA1": [8, 0], "DL5": [0, 9]}))
    >>> table.names, table.columns, table.values.tolist()
    (['71', '94'], ['DA1', 'DL5'], [[8, 0], [0, 9]])
    """
    vectors = read_frame(frame, TableOptions(features=features))
    refuse_gaps(vectors, _MEND)
    return vectors


def read_frame(frame: Any, options: TableOptions) -> Vectors:
    """Choose among a frame's columns and rows as among a file's. Gaps stay as NaN."""
    if not isinstance(frame, pd.DataFrame):  # Polars', Arrow's, or NumPy's records
        fields = frame.dtype.names if isinstance(frame, np.ndarray) else frame.schema.names
        fields = fields() if callable(fields) else fields
        frame = pd.DataFrame({field: np.asarray(frame[field]) for field in fields})
    if frame.empty:
        raise FlycircuitError("the DataFrame holds no numbers")
    columns = {c: _column(*item) for c, item in enumerate(frame.head(HEAD).items())}
    naming, features = choose_columns(columns, options)
    is_numbered = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    by_index = naming is None or not (is_numbered or options.id_column)
    labels = frame.index if by_index else frame.iloc[:, naming]
    names = [" ".join(_levels(label)) for label in labels]
    if options.skip:
        kept = rows_to_keep(names, columns, options.skip)
        frame, names = frame[kept], list(compress(names, kept))
    is_default = isinstance(frame.columns, pd.RangeIndex)  # which a slice of the default still is
    headings = None if is_default else real_headings([c.name for c in columns.values()], features)
    return Vectors(_values(frame.iloc[:, features]), names, columns=headings)


def _levels(label: object) -> list[str]:
    levels = label if isinstance(label, tuple) else [label]
    texts = (own.decode(errors="replace") if isinstance(own, bytes) else own for own in levels)
    return [unquoted(str(text).strip()) for text in texts]


def _column(label: object, cells: pd.Series) -> Column:
    headings = [level for level in _levels(label) if level]
    # Of several levels, such as ("DM1", "mean"), a receptor or glomerulus tells the columns apart.
    name = max(reversed(headings), key=lambda level: bool(anatomy([level])[0]), default="")
    if cells.dtype.kind in "mM":  # dates, which would convert to nanoseconds
        return Column(name, headings, np.empty(0), ["a date"] * len(cells))
    numeric = cells if cells.dtype.kind in "buif" else pd.to_numeric(cells, errors="coerce")
    if numeric.dtype.kind == "c":
        raise FlycircuitError(f"column {short(name)} of the DataFrame holds complex numbers")
    numbers = numeric.to_numpy(float, na_value=np.nan)
    texts = [] if numeric is cells else list(map(str, cells[np.isnan(numbers)].dropna()))
    return Column(name, headings, numbers[np.isfinite(numbers)], texts)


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
