"""Read a table with a record in each row, such as an edge or a spike, by its headings."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from flycircuit.data.arrow import SUFFIXES, ArrowSheet, Sieve
from flycircuit.data.headings import SUMMARIES, plain
from flycircuit.data.numbers import MISSING, UNCOMPUTED, find_decimal_mark, is_number, to_numbers
from flycircuit.data.opening import listed, short
from flycircuit.data.rows import HEAD, Row, Sheet, open_sheet, refuse_formulas
from flycircuit.errors import FlycircuitError

_CHUNK = 100_000  # rows that are held as text at once
_IN_THOUSANDS = re.compile(r"\d{1,3}(([, ]\d{3})+|(\.\d{3}){2,})")
_IN_FLOAT_NOTATION = re.compile(r"\d([.,]\d+)?[eE](\+\d+|1[5-9]|2\d)|\d{16,}[.,]0+")


Table = Sheet | ArrowSheet


def open_table(
    file: Path, decimal: str | None = None, key: str | None = None, first_bytes: int = -1
) -> Table:
    """Open a text table, a workbook's sheet, or a Feather or Parquet file."""
    if file.suffix.lower() not in SUFFIXES:
        return open_sheet(file, decimal, key, first_bytes)
    if key is not None or decimal is not None:
        raise FlycircuitError("key and decimal do not apply to this kind of file; leave them out")
    return ArrowSheet(file)


@dataclass(frozen=True)
class Records:
    sheet: Table
    header_line: int
    header: list[str]  # with a blank over R's row names
    first_rows: list[list[str]]
    has_row_names: bool = False

    def find(self, names: Sequence[str]) -> int | None:
        """The column with the first of these headings that is present, in any spelling."""
        own = [plain(heading) for heading in self.header]
        for name in map(plain, names):
            if own.count(name) > 1:
                heading = short(self.header[own.index(name)])
                raise FlycircuitError(f"{own.count(name)} columns are headed {heading}; keep one")
            if name in own:
                return own.index(name)
        return None

    def find_all(self, headings: Mapping[str, Sequence[str]]) -> dict[str, int]:
        found = {name: self.find(names) for name, names in headings.items()}
        return {name: column for name, column in found.items() if column is not None}

    def has_numbers(self, column: int) -> bool:
        return any(is_number(cells[column]) for cells in self.first_rows if column < len(cells))

    def chunks(
        self, columns: Mapping[str, int], sieves: Sequence[Sieve] = ()
    ) -> Iterator[pd.DataFrame]:
        """These columns as text, indexed by line. There is at least one chunk.

        `sieves` save work on rows that the caller would drop, and may let some of those through.
        """
        if isinstance(self.sheet, ArrowSheet):
            yield from self.sheet.chunks(columns, sieves)
            return
        width, repeats = len(self.header), (self.header, self.header[1:])

        def keep(cells: list[str]) -> bool:
            return len(cells) != width or sieves[0].passes(cells)

        rows = self.sheet.rows(keep if sieves else None)
        body = (row for row in rows if row.line > self.header_line and row.cells not in repeats)
        while True:
            chunk = list(islice(body, _CHUNK))
            for line, cells in chunk:
                if len(cells) > width:
                    raise FlycircuitError(f"line {line} has {len(cells)} cells, not {width}")
                cells += [""] * (width - len(cells))
            texts = {name: [row.cells[c] for row in chunk] for name, c in columns.items()}
            for name, cells in texts.items():
                if UNCOMPUTED in cells:
                    line, heading = chunk[cells.index(UNCOMPUTED)].line, self.header[columns[name]]
                    refuse_formulas(UNCOMPUTED, f"line {line}, column {short(heading)}")
            yield pd.DataFrame(texts, [row.line for row in chunk], dtype=object)
            if len(chunk) < _CHUNK:
                return

    def table(self, columns: Mapping[str, int]) -> pd.DataFrame:
        return pd.concat(self.chunks(columns))


def find_records(sheet: Table, is_header: Callable[[list[str]], bool]) -> Records | None:
    """The table below the first line that `is_header` accepts, past any titles."""
    head = list(islice(sheet.rows(), HEAD))
    for at, (line, header) in enumerate(head):
        if is_header(header):
            body = [row.cells for row in head[at + 1 :]]
            has_row_names = sum(len(cells) == len(header) + 1 for cells in body) > len(body) / 2
            return Records(sheet, line, [""] * has_row_names + header, body, has_row_names)
    return None


def has_headings(*needed: Sequence[str]) -> Callable[[list[str]], bool]:
    """A test for a header that has one of each list of headings."""
    spellings = [set(map(plain, names)) for names in needed]
    return lambda header: all(own.intersection(map(plain, header)) for own in spellings)


def missing_headings(sheet: Table, needed: str) -> FlycircuitError:
    head = list(islice(sheet.rows(), 20))
    widest = max((len(row.cells) for row in head), default=0)
    found = next((row for row in head if len(row.cells) >= max(widest - 1, min(widest, 2))), None)
    line, cells = found or Row(1, ["nothing"])
    return FlycircuitError(f"no line has the headings {needed}; line {line} has {listed(cells)}")


def as_ids(cells: pd.Series) -> pd.Series:
    """Ids stay text, since 18 digits do not survive a float."""
    distinct = cells.drop_duplicates()
    refuse_summary(distinct)
    gaps = distinct[as_names(distinct) == ""]
    if len(gaps):
        raise FlycircuitError(f"line {gaps.index[0]}, column {cells.name} has no id")

    ids = distinct.map(_unformatted).astype(object)
    rounded = ids[ids.str.fullmatch(_IN_FLOAT_NOTATION).astype(bool)]
    long = ids[ids.str.fullmatch(r"\d{17,}").astype(bool)]
    if len(long) > 2 and not any(cell[15:].strip("0") for cell in long):
        rounded = long  # a spreadsheet keeps 15 digits
    if len(rounded):
        raise FlycircuitError(
            f"line {rounded.index[0]}, column {cells.name} holds {short(rounded.iloc[0])}, an id "
            "that has lost its last digits; export the ids again, as text"
        )
    return cells.map(dict(zip(distinct, ids, strict=True))).astype(object)


def _unformatted(cell_id: str) -> str:
    """1234 for a spreadsheet's 1,234, for pandas' 1234.0 and for NumPy's 1.234000e+03."""
    if _IN_THOUSANDS.fullmatch(cell_id):
        return re.sub(r"\D", "", cell_id)
    if power := re.fullmatch(r"\d(?:\.(\d+))?([eE])\+(0\d|1[0-4])", cell_id):
        # R writes 1e+05 only if it is exact, but a spreadsheet's 5.81298E+09 has lost digits.
        is_exact = len(power[1] or "") >= int(power[3]) or (power[2] == "e" and not power[1])
        if is_exact and float(cell_id).is_integer():
            return str(int(float(cell_id)))
    return re.sub(r"^(\d{1,15})[.,](00?|0{4,})$", r"\1", cell_id)


def refuse_summary(names: pd.Series) -> None:
    found = names[names.str.casefold().isin(SUMMARIES)]
    if len(found):
        raise FlycircuitError(
            f"{found.iloc[0]!r} in line {found.index[0]} looks like a summary; delete it"
        )


def as_names(cells: pd.Series) -> pd.Series:
    """With "" for each way of writing that there is none."""
    return cells.mask(cells.isin([c for c in cells.unique() if c.casefold() in MISSING]), "")


def as_counts(cells: pd.Series, separator: str) -> np.ndarray:
    texts = cells.tolist()
    decimal = find_decimal_mark(texts, separator, "write the counts with digits alone")
    counts = to_numbers(texts, decimal)
    faulty = cells[~((counts >= 0) & (counts <= 1e9))]
    if len(faulty):
        raise FlycircuitError(
            f"line {faulty.index[0]}, column {cells.name} holds {short(faulty.iloc[0])!r}, and no "
            "count of synapses; correct it, or delete the line"
        )
    return counts
