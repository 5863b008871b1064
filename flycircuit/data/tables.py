"""Read a table of stimuli as people save one."""

from collections.abc import Iterator
from itertools import compress, islice

import numpy as np

from flycircuit.data import gaps
from flycircuit.data.headings import SUMMARIES, unquoted
from flycircuit.data.layout import find_layout
from flycircuit.data.numbers import MISSING, find_decimal_mark, to_numbers
from flycircuit.data.opening import short
from flycircuit.data.roles import TableOptions, choose_columns, rows_to_keep
from flycircuit.data.rows import HEAD, Sheet, refuse_formulas
from flycircuit.data.vectors import Vectors, numbered
from flycircuit.errors import FlycircuitError


def read_table(
    sheet: Sheet, options: TableOptions, header: bool | None, decimal: str | None, keep_gaps: bool
) -> Vectors:
    """With `keep_gaps`, a missing value is NaN. Otherwise it is refused by line and column."""
    layout = find_layout(list(islice(sheet.rows(), HEAD)), header)
    naming, features = choose_columns(layout.columns, options)

    def body() -> Iterator[tuple[int, str, list[str]]]:
        for line, cells in sheet.rows():
            if line < layout.first_line:
                continue
            if len(cells) > layout.width:
                raise FlycircuitError(f"line {line} has {len(cells)} cells, not {layout.width}")
            cells += [""] * (layout.width - len(cells))
            name = "" if naming is None else unquoted(cells[naming])
            yield line, name, [cells[c] for c in features]

    def wanted() -> Iterator[tuple[int, str, list[str]]]:
        return compress(body(), kept) if options.skip else body()

    every_name = [name for _, name, _ in body()] if options.skip else []
    kept = rows_to_keep(every_name, layout.columns, options.skip)
    every_cell = (cell for *_, cells in wanted() for cell in cells)
    decimal = decimal or find_decimal_mark(every_cell, sheet.separator)
    names, values = [], []
    for line, name, cells in wanted():
        refuse_formulas(name, f"line {line}")
        names.append(name)
        values.append(to_numbers(cells, decimal))
        for c in np.flatnonzero(~np.isfinite(values[-1])):
            _check_gap(cells[c], line, short(layout.columns[features[c]].name), keep_gaps)
    if not values:
        raise FlycircuitError("it holds no numbers")
    if len(names) > 1 and names[-1].casefold() in SUMMARIES:
        raise FlycircuitError(
            f"the last row, {names[-1]!r}, looks like a summary and no stimulus; rename it, or "
            f'leave it out with --skip "{names[-1]}" (skip= in Python)'
        )
    headings = layout.headings(features)
    if naming is None:
        return numbered(np.array(values), headings)
    return Vectors(np.array(values), names, columns=headings)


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
