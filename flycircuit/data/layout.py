"""Work out where a table's headers, row names and values are, from its first rows."""

from dataclasses import dataclass
from statistics import multimode

import numpy as np

from flycircuit.data.headings import anatomy, says_name, says_record, unquoted
from flycircuit.data.numbers import MISSING, is_number, rough_numbers
from flycircuit.data.opening import listed
from flycircuit.data.roles import Column
from flycircuit.data.rows import Row, refuse_formulas
from flycircuit.data.vectors import real_headings
from flycircuit.errors import FlycircuitError


@dataclass(frozen=True)
class Layout:
    first_line: int  # of data
    headers: list[list[str]]  # each as wide as the table
    columns: dict[int, Column]  # those that hold anything
    width: int

    def headings(self, columns: list[int]) -> list[str] | None:
        """From a header that names each of these columns, or else from all headers.

        That is the last one, unless an earlier one names more receptors or glomeruli.
        """
        last = [next(filter(None, cells[::-1]), "") for cells in zip(*self.headers, strict=True)]
        full = [
            header
            for header in reversed(self.headers)
            if all(own := {header[c] for c in columns}) and not len(own) == 1 < len(columns)
        ]
        header = max(full, key=_anatomical, default=last or [""] * self.width)
        for c in columns:
            refuse_formulas(header[c], f"the heading of column {c + 1}")
        return real_headings(header, columns)


def find_layout(head: list[Row], header: bool | None) -> Layout:
    numeric = [row for row in head if any(map(is_number, row.cells))]
    if not numeric:
        raise FlycircuitError("it holds no numbers")
    width = max(multimode(len(row.cells) for row in numeric))
    margin = min(next(c for c, cell in enumerate(row.cells) if cell) for row in numeric)

    def is_data(cells: list[str]) -> bool:
        values = cells[margin + 1 :] or cells[margin:]
        if len(cells) == margin + 1 < width:  # a title, or a row that has lost its values
            return is_number(cells[-1])
        return any(map(is_number, values)) or all(v.casefold() in MISSING for v in values)

    # A short line above a full row of text is a title, whatever numbers it holds.
    full = next(r for r, row in enumerate(head) if len(row.cells) >= width)
    top = 0 if is_data(head[full].cells) else full
    data = (r for r in range(top, len(head)) if is_data(head[r].cells))
    start = next(data, head.index(numeric[0]))
    headers: list[list[str]] = []
    for r, (_, cells) in enumerate(head[top:start], top):
        if headers and _is_stimulus(cells[margin:], headers[0][margin]):
            start = r
            break
        if len(cells) >= max(width - 1, min(width, 2)):  # R writes no cell over the row names
            headers.append(cells)
    if header is False and headers:
        raise FlycircuitError("header is false, but the numbers lie below a row of text")
    if not headers and header is None:
        rows = [row.cells[margin:] for row in head[start:] if len(row.cells) > margin]
        if (header := is_numeric_header(rows)) is None:
            raise FlycircuitError(
                f"the first row (line {head[start].line}: {listed(rows[0], 50)}) could be a "
                "header or data; say which with --header or --no-header (header= in Python)"
            )
    if not headers and header:
        headers, start = [head[start].cells], start + 1
    body = [row.cells for row in head[start:]]
    if not body:
        raise FlycircuitError("it holds no numbers below its header")
    if len(headers) == 1 and len(headers[0]) == width - 1:
        headers = [["", *headers[0]]]
    width = max([width, *map(len, headers)])
    headers = [[*map(unquoted, cells), *[""] * (width - len(cells))] for cells in headers]
    used = [c for c in range(width) if any(c < len(r) and r[c] for r in headers + body)]
    columns = {c: _column(c, headers, body) for c in used}
    return Layout(head[start].line, headers, columns, width)


def _is_stimulus(cells: list[str], corner: str) -> bool:
    """Whether a row of text below a header has lost its values, as "pear, lost, lost" has."""
    name, *rest = cells or [""]
    return len({*rest}) < 2 and not (
        name.casefold() in ("", "units", corner.casefold()) or says_record(name)
    )


def _anatomical(header: list[str]) -> int:
    return sum(map(bool, anatomy(header)))


def _column(column: int, headers: list[list[str]], body: list[list[str]]) -> Column:
    headings = [header[column] for header in headers]
    cells = [row[column] for row in body if len(row) > column]
    numbers = rough_numbers(cells)
    odd = [cell for cell in cells if cell.casefold() not in MISSING] * (len(numbers) < len(cells))
    name = next(filter(None, reversed(headings)), str(column + 1))
    return Column(name, headings, numbers, [cell for cell in odd if not is_number(cell)])


def is_numeric_header(rows: list[list[str]]) -> bool | None:
    """Whether a first row of numbers, such as cells' ids, names the columns. None if it may."""
    if len(rows) < 2:
        return False
    corner, named = rows[0][0], not is_number(rows[0][0])
    first, *body = (rough_numbers(row[named:]) for row in rows)
    counts = np.array_equal(first, range(len(first)))  # as pandas heads its columns
    if says_name(corner) or (not corner and (counts or not is_number(rows[1][0]))):
        return True
    if named and (not corner or says_record(corner)):
        return True if counts or (corner and all(is_number(row[0]) for row in rows[1:])) else None
    below, steps = np.abs(np.concatenate(body)), np.diff(first)
    if not (len(below) and len(set(first)) == len(first) > 1):
        return False

    # Chance seldom meets any of these tests.
    is_even = np.allclose(steps, steps[0]) and len(first) >= (3 if len(body) > 2 else 5)
    others_rise = np.mean([(np.diff(row) > 0).all() for row in body]) >= 0.5
    rises = (steps > 0).all() and not others_rise
    if (first % 1).any():
        return None if rises and (is_even or len(first) >= 10) else False
    rises &= len(first) >= 6 or (is_even and (len(first) > 3 or first[0] == 1))
    is_above = first.min() > max(below.max(), 5) * (1 if len(first) > 3 < len(body) else 3)
    is_whole_alone = len(first) > 2 and (
        np.mean(below % 1 > 0) > 0.8 or (is_even and (below % 1).any())
    )
    return None if counts or rises or is_above or is_whole_alone else False
