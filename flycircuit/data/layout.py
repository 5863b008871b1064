"""Work out where a table's headers, row names and values are, from its first rows."""

from dataclasses import dataclass
from statistics import multimode

from flycircuit.data.headings import NAME_HEADINGS
from flycircuit.data.numbers import MISSING, is_number, rough_numbers
from flycircuit.data.numeric_header import is_numeric_header
from flycircuit.data.opening import listed
from flycircuit.data.roles import Column, Role, find_roles
from flycircuit.data.rows import Row, refuse_formulas
from flycircuit.data.vectors import real_headings
from flycircuit.errors import FlycircuitError


@dataclass(frozen=True)
class Layout:
    first_line: int  # of data
    headers: list[list[str]]  # each as wide as the table
    roles: dict[int, Role]  # of the columns that hold anything
    width: int
    doubts: list[str]

    def heading(self, column: int) -> str:
        return self._last_filled(column) or str(column + 1)

    def headings(self, columns: list[int]) -> list[str] | None:
        """From the last header that names each of these columns, or else from all headers."""
        for header in reversed(self.headers):
            own = {header[c] for c in columns}
            is_units = len(own) == 1 < len(columns)
            if all(own) and not is_units:
                break
        else:
            header = [self._last_filled(c) for c in range(self.width)]
        for c in columns:
            refuse_formulas(header[c], f"the heading of column {c + 1}")
        return real_headings(header, columns)

    def columns_named(self, name: str) -> list[int]:
        """By any of their headings in any letter case, or by number if they have none."""
        wanted = name.strip().casefold()
        return [
            c
            for c in range(self.width)
            if wanted in (h.casefold() for h in (self.heading(c), *(h[c] for h in self.headers)))
        ]

    def _last_filled(self, column: int) -> str:
        return next((header[column] for header in reversed(self.headers) if header[column]), "")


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
    above = [row.cells for row in head[:start]]
    # R writes no cell over the row names.
    headers = [cells for cells in above[top:] if len(cells) >= max(width - 1, min(width, 2))]
    if header is False and headers:
        raise FlycircuitError("header is false, but the numbers lie below a row of text")
    if not headers and (header or (header is None and _has_numeric_header(head[start:], margin))):
        headers, start = [head[start].cells], start + 1
    body = [row.cells for row in head[start:]]
    if not body:
        raise FlycircuitError("it holds no numbers below its header")
    first_header = next((r for r in range(start) if head[r].cells in headers), start)
    doubts = []
    for line, cells in head[first_header + 1 : start]:
        if len(cells) == margin + 1 < width - 1:
            raise FlycircuitError(f"line {line} has no values")
        if cells[margin].casefold() not in ("", headers[0][margin].casefold(), *NAME_HEADINGS):
            doubts.append(f"line {line} holds no numbers, and is taken for a further header")

    if len(headers) == 1 and len(headers[0]) == width - 1:
        headers = [["", *headers[0]]]
    width = max([width, *map(len, headers)])
    headers = [cells + [""] * (width - len(cells)) for cells in headers]
    used = [c for c in range(width) if any(c < len(r) and r[c] for r in headers + body)]
    roles = find_roles({c: _column(c, c == used[0], headers, body) for c in used})
    return Layout(head[start].line, headers, roles, width, doubts)


def _column(column: int, first: bool, headers: list[list[str]], body: list[list[str]]) -> Column:
    """A column of names is mostly text if it is the first, and wholly so elsewhere."""
    headings = [header[column] for header in headers]
    cells = [row[column] for row in body if len(row) > column]
    numbers = rough_numbers(cells)
    texts = len(cells) - len(numbers) - sum(cell.casefold() in MISSING for cell in cells)
    if first:
        is_text = texts > len(cells) / 2 or set(headings) == {""}  # pandas' index has no heading
    else:
        is_text = texts > 0 and len(body) > 1 and not len(numbers)
    return Column(headings, numbers, is_text, is_unique=len(set(cells)) == len(cells))


def _has_numeric_header(rows: list[Row], margin: int) -> bool:
    cells = [row.cells[margin:] for row in rows if len(row.cells) > margin]
    verdict = is_numeric_header(cells)
    if verdict is None:
        raise FlycircuitError(
            f"the first row (line {rows[0].line}: {listed(cells[0], 50)}) could be a header or "
            "data; say which with --header or --no-header (header= in Python)"
        )
    return verdict
