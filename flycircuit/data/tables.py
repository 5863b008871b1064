"""Read a table of stimuli as people save one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from flycircuit.data import gaps
from flycircuit.data.headings import SUMMARIES
from flycircuit.data.layout import Layout, find_layout
from flycircuit.data.numbers import MISSING, find_decimal_mark, to_numbers
from flycircuit.data.opening import listed, short, warn
from flycircuit.data.roles import naming_column, role_doubts
from flycircuit.data.rows import HEAD, Sheet, refuse_formulas
from flycircuit.data.vectors import Vectors, numbered
from flycircuit.errors import FlycircuitError

_SETTLE = "to choose for yourself, give --id-column, --columns or --skip (id_column=, columns=, "
_SETTLE += "skip= in Python)"


@dataclass(frozen=True)
class TableOptions:
    """The arguments of `read_vectors` that only a table takes."""

    skip: Sequence[str] = ()
    header: bool | None = None
    decimal: str | None = None
    id_column: str | None = None
    columns: Sequence[str] = ()


def read_table(file: Path, sheet: Sheet, options: TableOptions, keep_gaps: bool) -> Vectors:
    """With `keep_gaps`, a missing value is NaN. Otherwise it is refused by line and column."""
    layout = find_layout(list(islice(sheet.rows(), HEAD)), options.header)
    unwanted = {name.strip().casefold() for name in options.skip}
    naming, columns, doubts = _choose_columns(layout, unwanted, options)
    of_columns = {name for name in unwanted if layout.columns_named(name)}
    of_rows = set()

    def body() -> Iterator[tuple[int, str, list[str]]]:
        for line, cells in sheet.rows():
            if line < layout.first_line:
                continue
            if len(cells) > layout.width:
                raise FlycircuitError(f"line {line} has {len(cells)} cells, not {layout.width}")
            cells += [""] * (layout.width - len(cells))
            name = "" if naming is None else cells[naming]
            if name.casefold() in unwanted:
                of_rows.add(name.casefold())
            else:
                yield line, name, [cells[c] for c in columns]

    every_cell = (cell for *_, cells in body() for cell in cells)
    decimal = options.decimal or find_decimal_mark(every_cell, sheet.separator)
    names, values = [], []
    for line, name, cells in body():
        refuse_formulas(name, f"line {line}")
        names.append(name)
        values.append(to_numbers(cells, decimal))
        for c in np.flatnonzero(~np.isfinite(values[-1])):
            _check_gap(cells[c], line, short(layout.heading(columns[c])), keep_gaps)
    if not values:
        raise FlycircuitError("it holds no numbers")
    if len(names) > 1 and names[-1].casefold() in SUMMARIES:
        raise FlycircuitError(
            f"the last row, {names[-1]!r}, looks like a summary and no stimulus; rename it, or "
            f'leave it out with --skip "{names[-1]}" (skip= in Python)'
        )
    doubts += [f"there is no column or row {n!r} to skip" for n in unwanted - of_columns - of_rows]
    doubts += [f"both the column and the row {n!r} are skipped" for n in of_columns & of_rows]
    warn(file, layout.doubts + doubts)
    headings = layout.headings(columns)
    if naming is None:
        return numbered(np.array(values), headings)
    return Vectors(np.array(values), names, columns=headings)


def _choose_columns(
    layout: Layout, unwanted: set[str], options: TableOptions
) -> tuple[int | None, list[int], list[str]]:
    """The column that names the rows, those of the values, and the doubts about that choice."""
    skipped = {c for name in unwanted for c in layout.columns_named(name)}
    asked = [_one_column(layout, name) for name in _split(options.columns, layout)]
    naming = None if options.id_column is None else _one_column(layout, options.id_column)
    if len({*asked, naming}) <= len(asked):
        raise FlycircuitError("a column is named twice in --columns and --id-column; name it once")

    settled = {*skipped, *asked, naming}
    roles = {c: role for c, role in layout.roles.items() if c not in settled}
    if naming is None:
        naming = naming_column(roles)
    if asked:
        columns, doubts = [c for c in asked if c not in skipped], []
    else:
        columns = [c for c, role in roles.items() if role.is_value]
        doubts = role_doubts(roles, naming, layout.heading, _SETTLE)
    if not columns:
        raise FlycircuitError(
            f"it holds no numbers other than ids and labels ({listed(map(layout.heading, roles))});"
            " name the features with --columns (columns= in Python)"
        )
    return naming, columns, doubts


def _split(texts: Sequence[str], layout: Layout) -> Iterator[str]:
    """Commas separate names, unless a heading holds them, as 2,3-butanedione does."""
    for text in texts:
        yield from [text] if layout.columns_named(text) else filter(str.strip, text.split(","))


def _one_column(layout: Layout, name: str) -> int:
    found = layout.columns_named(name)
    found = [c for c in found if layout.heading(c) == name.strip()] or found
    if not found:
        headings = listed(map(layout.heading, layout.roles), 200)
        raise FlycircuitError(f"there is no column {short(name)!r}; its columns are {headings}")
    if len(found) > 1:
        raise FlycircuitError(f"{len(found)} columns are headed {short(name)!r}; rename them")
    return found[0]


def _check_gap(cell: str, line: int, heading: str, keep_gaps: bool) -> None:
    """Refuse a cell that gave no finite number, unless it is a gap that will be mended."""
    place = f"line {line}, column {heading}"
    refuse_formulas(cell, place)
    if cell.casefold() not in MISSING:
        raise FlycircuitError(
            f"{place} holds {short(cell)!r}, which is not a number; correct it, or leave the "
            f'column out with --skip "{heading}" (skip= in Python)'
        )
    if not keep_gaps:
        raise FlycircuitError(f"{place} has no finite value; {gaps.ADVICE}")
