"""A run's CSV files, in which users' text stays text."""

from functools import cache
from pathlib import Path

import pandas as pd

from flycircuit.errors import FlycircuitError

# A spreadsheet takes these for a formula, unless an apostrophe comes first.
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")
_NAMES = ("stimulus", "neighbour", "id", "type")  # text, even where it looks like numbers


def write_table(table: pd.DataFrame, path: Path) -> None:
    texts = table.select_dtypes(exclude=["number", "bool"])
    guarded = {name: [_guarded(cell) for cell in column] for name, column in texts.items()}
    table.assign(**guarded).to_csv(path, index=False, float_format="%.7g")


def read_table(path: Path) -> pd.DataFrame:
    require_whole(path)
    empty = {name: [""] for name in ("turn_degrees", "model", "model_low", "model_high")}
    # With the cache, a name that recurs in millions of rows is held once.
    names = dict.fromkeys(_NAMES, cache(lambda text: text.removeprefix("'")))
    return pd.read_csv(path, converters=names, keep_default_na=False, na_values=empty)


def require_whole(path: Path) -> None:
    """We end every line, so a table that ends within one was cut."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        if file.read() != b"\n":
            raise FlycircuitError(f"{path} is cut short: it ends in the middle of a line")


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell
