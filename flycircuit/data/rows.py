"""The rows of a text table or a workbook's sheet, as cells of text."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

from bs4 import UnicodeDammit

from flycircuit.data.numbers import UNCOMPUTED, is_number
from flycircuit.data.opening import open_bytes, short
from flycircuit.errors import FlycircuitError, chosen

HEAD = 200  # rows from which the separator and the layout are worked out
TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".vec", ".emb", ".w2v", ".glove", "")
WORKBOOKS = (".xlsx", ".xlsm")

Filter = Callable[[list[str]], bool]


class Row(NamedTuple):
    line: int
    cells: list[str]  # without the empty ones at its end


class Sheet(NamedTuple):
    content: str | list[Row]  # a text, or a workbook's rows
    separator: str = "\t"

    def rows(self, keep: Filter | None = None) -> Iterator[Row]:
        """Those that hold anything, less comments. `keep` sifts them first, for speed."""
        if isinstance(self.content, str):
            return _text_rows(self.content, self.separator, keep)
        return _tidied(row for row in self.content if keep is None or keep(row.cells))


def open_sheet(
    file: Path, decimal: str | None = None, key: str | None = None, first_bytes: int = -1
) -> Sheet:
    if decimal not in (None, ".", ","):
        raise FlycircuitError(f"the decimal mark must be '.' or ',', not {short(decimal)!r}")
    if file.suffix.lower() in WORKBOOKS:
        return Sheet(_workbook_rows(file, key))
    if key is not None:
        raise FlycircuitError("key does not apply to this kind of file; leave it out")
    with open_bytes(file) as stream:
        text = decoded(stream.read(first_bytes))
    return Sheet(text, _find_separator(text, decimal))


def decoded(data: bytes) -> str:
    if not data:  # of which the library would log that it cannot be decoded
        return ""
    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def refuse_formulas(cell: str, place: str) -> None:
    if cell == UNCOMPUTED:
        raise FlycircuitError(
            f"{place} holds a formula that was never computed; open the workbook in Excel or "
            "LibreOffice, and save it again"
        )


def _workbook_rows(file: Path, key: str | None) -> list[Row]:
    from openpyxl import load_workbook  # slow to import

    data = io.BytesIO(file.read_bytes())
    try:
        book = load_workbook(data)
        filled = [s.title for s in book.worksheets if any(set(row) - {None} for row in s.values)]
        sheet = book[chosen("sheet", key, filled)]
        formulas = [cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]
        if formulas:  # openpyxl gives either the formulas or their stored results
            sheet = load_workbook(data, data_only=True)[sheet.title]
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise FlycircuitError("it is cut short, or is not an Excel workbook") from error
    for formula in formulas:
        result = sheet[formula.coordinate]
        if result.value is None and result.data_type == "n":  # a computed "" has the type "str"
            result.value = UNCOMPUTED
    rows = enumerate(sheet.values, start=1)
    return [Row(line, ["" if v is None else str(v) for v in values]) for line, values in rows]


def _lines(text: str) -> Iterator[str]:
    """A block at a time, since a StringIO takes four bytes for each character."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + (1 << 16)) + 1 or len(text)
        yield from io.StringIO(text[start:end], newline="")
        start = end


def _text_rows(text: str, separator: str, keep: Filter | None = None) -> Iterator[Row]:
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = (Row(reader.line_num, cells) for cells in filter(keep, reader))
        yield from _tidied(rows, separator)
    except csv.Error as error:
        raise FlycircuitError(f"line {reader.line_num} cannot be read: {error}") from error


def _tidied(rows: Iterable[Row], separator: str = "\t") -> Iterator[Row]:
    for line, raw in rows:
        cells = [cell.replace("\xa0", " ").strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not (separator.join(cells).startswith("# ") and _is_prose(cells)):
            yield Row(line, cells)


def _is_prose(cells: list[str]) -> bool:
    """Whether a line that begins with # is a comment, and no row with such a name."""
    return len(cells) == 1 or cells[0] == "#" or not all(map(is_number, cells[1:]))


def _find_separator(text: str, decimal: str | None) -> str:
    """The first that splits most rows with numbers. The comma is late, as it may mark decimals."""
    sample = "".join(islice(_lines(text), HEAD))
    spaced_decimals = re.search(r"^[-\d]+,\d+( +[-\d]+,\d+)+\s*$", sample, re.MULTILINE)
    marks_decimals = (decimal == "," and '"' not in sample) or spaced_decimals
    for separator in "\t;| " if marks_decimals else "\t;|, ":
        if separator in sample:
            every = [cells for _, cells in _text_rows(sample, separator)]
            rows = [cells for cells in every if any(map(is_number, cells))]
            if not rows and separator != " " and all(len(cells) > 1 for cells in every[-2:]):
                rows = every * (len({len(cells) for cells in every[-9:]}) == 1)  # names alone
            if rows and sum(len(cells) > 1 for cells in rows) >= len(rows) / 2:
                return separator
    return ";" if marks_decimals else ","
