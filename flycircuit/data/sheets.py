"""Open a text table, a workbook or an Arrow file, find its header, and read its columns.

A sheet is a whole file, titles and all. A `Table` is the part below a header. Cells are read as
text and indexed by line, so that long ids keep their digits and a fault can be named by its place.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import compute, parquet

from flycircuit.data.headings import plain, says_summary
from flycircuit.data.vectors import listed, open_bytes, short
from flycircuit.support.errors import FlycircuitError, chosen

TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".vec", ".emb", ".w2v", ".glove", "")
WORKBOOKS = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
ARROW = (".feather", ".arrow", ".ipc", ".ftr", *PARQUET)
HEAD = 200  # rows from which the separator and the layout are worked out

UNCOMPUTED = "#uncomputed formula"  # stands for such a cell of a workbook
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "inf", "-inf"}
MISSING |= {"n.d.", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "<na>", UNCOMPUTED}

_SPACES = " \u202f'\u2019"  # these group thousands beside either decimal mark
_NUMBERS = {
    decimal: re.compile(
        rf"[-+−]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+)(?:[{decimal}]\d*)?"
        rf"|[{decimal}]\d+)(?:[eE][-+−]?\d+)?"
    )
    for decimal, thousands in (".,", ",.")
}
_TO_PLAIN = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}

Row = tuple[int, list[str]]  # a line's number, and its cells


@dataclass
class Sieve:
    """A fast first test for rows with one of `ids` in one column, or a wanted type in another."""

    id_column: int
    ids: set[str]
    type_column: int | None
    is_wanted: Callable[[str], bool]
    stopped: int = 0  # rows so far

    def passes(self, cells: list[str]) -> bool:
        """Test a row of text."""
        cell = cells[self.id_column]
        if cell in self.ids or not cell.isdecimal():  # anything odd gets a closer look
            return True
        if self.type_column is not None and self.is_wanted(cells[self.type_column].strip()):
            return True
        self.stopped += 1
        return False

    def mask(self, columns: Mapping[int, Any]) -> np.ndarray:
        """Test a batch of rows, which is given as Arrow arrays."""
        ids, (numbers, texts) = columns[self.id_column], self._arrays
        if pa.types.is_integer(ids.type):
            passes = compute.is_in(ids.cast(pa.int64()), numbers)
        elif pa.types.is_floating(ids.type):  # those that have lost digits are refused later
            passes = pa.array(np.isin(ids, numbers) | (np.asarray(ids) > 2**53))
        else:
            passes = compute.is_in(ids.cast(pa.string()), texts)
        if self.type_column is not None:
            types = columns[self.type_column].cast(pa.string())
            wanted = [name for name in types.unique().to_pylist() if self.is_wanted(as_text(name))]
            passes = compute.or_(passes, compute.is_in(types, pa.array(wanted, pa.string())))
        self.stopped += passes.false_count
        return passes.to_numpy(zero_copy_only=False)

    @cached_property
    def _arrays(self) -> tuple[Any, Any]:
        numbers = [int(cell) for cell in self.ids if cell.isdecimal() and int(cell) < 2**63]
        return pa.array(numbers, pa.int64()), pa.array(self.ids, pa.string())


@dataclass(frozen=True)
class TextSheet:
    """A text table, or a workbook's sheet that was written out as one."""

    data: bytes  # in UTF-8
    separator: str

    @cached_property
    def head(self) -> dict[int, list[str]]:
        """The first rows, by line."""
        return dict(islice(self.rows(), HEAD))

    def rows(self, after: int = 0, sieve: Sieve | None = None, width: int = 0) -> Iterator[Row]:
        """Yield the rows after this line that hold anything, less empty cells at their ends.

        Comments are left out, and so are the rows of this `width` that the sieve stops.
        """
        # On cells of text, csv is faster than pandas, and it allows rows of any length.
        reader = csv.reader(self.lines(), delimiter=self.separator, skipinitialspace=True)
        try:
            for line, raw in islice(enumerate(reader, start=1), after, None):
                if sieve and len(raw) == width and not sieve.passes(raw):
                    continue
                cells = [cell.strip() for cell in raw]
                while cells and not cells[-1]:
                    cells.pop()
                if cells and not (cells[0].startswith("#") and self._is_comment(cells)):
                    yield line, cells
        except csv.Error as error:
            raise FlycircuitError(f"line {reader.line_num} cannot be read: {error}") from error

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.data), encoding="utf-8")

    def _is_comment(self, cells: list[str]) -> bool:
        """Tell a comment from a row of numbers whose name begins with #."""
        is_prose = len(cells) == 1 or cells[0] == "#" or not all(map(is_number, cells[1:]))
        return is_prose and self.separator.join(cells).startswith("# ")


class ArrowSheet:
    """A Feather or Parquet file, whose headings are line 1. A whole brain's has 10^8 rows."""

    separator = "\t"

    def __init__(self, file: Path) -> None:
        self._file, self._is_parquet = str(file), file.suffix.lower() in PARQUET
        try:
            schema = (
                parquet.read_schema(file) if self._is_parquet else pa.ipc.open_file(file).schema
            )
        except pa.ArrowException as error:
            kind = "Parquet" if self._is_parquet else "Feather 2"
            raise FlycircuitError(f"it is cut short, or is no {kind} file") from error
        # pandas stores a DataFrame's index last, where a text file has it first.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self._stored_names = schema.names
        self._names = sorted(schema.names, key=lambda name: name not in index)
        header = ["" if name.startswith("__index_") else name.strip() for name in self._names]
        self.head = {1: header} | dict(islice(self.rows(range(len(header))), HEAD))

    def rows(self, columns: Sequence[int], sieves: Sequence[Sieve] = ()) -> Iterator[Row]:
        """Yield these columns of the rows that pass every sieve. No other columns are read."""
        names, line = [self._names[c] for c in columns], 2
        for batch in self._batches(names):
            lines = np.arange(line, line := line + len(batch))
            batch = batch.cast(pa.schema(map(_filterable, batch.schema)))
            for sieve in sieves:
                passes = sieve.mask({c: batch[self._names[c]] for c in columns})
                batch, lines = batch.filter(passes), lines[passes]
            for at in range(0, len(batch), HEAD):  # in slices, as a batch may be the whole file
                texts = [map(as_text, batch[name][at : at + HEAD].to_pylist()) for name in names]
                for number, *cells in zip(lines[at : at + HEAD].tolist(), *texts, strict=True):
                    yield number, cells

    def _batches(self, names: list[str]) -> Iterator[Any]:
        with pa.OSFile(self._file) as source:
            if self._is_parquet:
                yield from parquet.ParquetFile(source).iter_batches(columns=names)
                return
            fields = sorted(map(self._stored_names.index, names))
            reader = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=fields))
            yield from map(reader.get_batch, range(reader.num_record_batches))


Sheet = TextSheet | ArrowSheet


@dataclass(frozen=True)
class Table:
    """The rows of a sheet that lie below a header. Columns are numbered from 0."""

    sheet: Sheet
    header_line: int
    header: list[str]  # with a blank over R's row names
    has_row_names: bool = False
    header_may_repeat: bool = True  # as in files that were joined end to end

    @cached_property
    def first_rows(self) -> list[list[str]]:
        return [cells for line, cells in self.sheet.head.items() if line > self.header_line]

    def first_cells(self, column: int) -> list[str]:
        return [cells[column] for cells in self.first_rows if column < len(cells)]

    def has_numbers(self, column: int) -> bool:
        return any(map(is_number, self.first_cells(column)))

    def find(self, names: Sequence[str]) -> int | None:
        """Find the column with the first of these headings that is present, in any spelling."""
        headings = [plain(heading) for heading in self.header]
        for name in map(plain, names):
            if headings.count(name) > 1:
                heading = short(self.header[headings.index(name)])
                raise FlycircuitError(
                    f"{headings.count(name)} columns are headed {heading}; keep one"
                )
            if name in headings:
                return headings.index(name)
        return None

    def find_all(self, headings: Mapping[str, Sequence[str]]) -> dict[str, int]:
        """Find the column for each key of `headings` that has one."""
        found = {key: self.find(names) for key, names in headings.items()}
        return {key: column for key, column in found.items() if column is not None}

    def read(
        self, columns: Mapping[str, int] | None = None, sieves: Sequence[Sieve] = ()
    ) -> pd.DataFrame:
        """Read columns under these keys, or else all of them under their numbers."""
        numbers = sorted({*columns.values()} if columns else range(len(self.header)))
        rows = dict(self.rows(numbers, sieves))
        cells = pd.DataFrame(list(rows.values()), list(rows), numbers, dtype=object)
        for row, c in np.argwhere(cells.to_numpy() == UNCOMPUTED):
            heading = short(self.header[numbers[c]])
            refuse_formula(UNCOMPUTED, f"line {cells.index[row]}, column {heading}")
        return cells[list(columns.values())].set_axis(list(columns), axis=1) if columns else cells

    def rows(self, columns: Sequence[int], sieves: Sequence[Sieve] = ()) -> Iterator[Row]:
        """Yield these columns of each row. `sieves` save work, but may let unwanted rows by."""
        if isinstance(self.sheet, ArrowSheet):
            yield from (
                row for row in self.sheet.rows(columns, sieves) if row[0] > self.header_line
            )
            return
        width = len(self.header)
        repeats = [self.header, self.header[1:]] if self.header_may_repeat else []
        for line, cells in self.sheet.rows(self.header_line, sieves[0] if sieves else None, width):
            if len(cells) > width:
                raise FlycircuitError(f"line {line} has {len(cells)} cells, not {width}")
            if cells not in repeats:
                cells += [""] * (width - len(cells))
                yield line, [cells[c] for c in columns]


def open_sheet(file: Path, decimal: str | None = None, key: str | None = None) -> Sheet:
    """Open a text table, the sheet of a workbook that `key` names, or a Feather or Parquet file."""
    if decimal not in (None, ".", ","):
        raise FlycircuitError(f"the decimal mark must be '.' or ',', not {short(decimal)!r}")
    if file.suffix.lower() in WORKBOOKS:
        return TextSheet(_workbook_as_text(file, key).replace("\xa0", " ").encode(), "\t")
    if key is not None:
        raise FlycircuitError("key does not apply to this kind of file; leave it out")
    if file.suffix.lower() not in ARROW:
        with open_bytes(file) as stream:
            return _find_separator(decoded(stream.read()).replace("\xa0", " ").encode(), decimal)
    if decimal is not None:
        raise FlycircuitError("decimal does not apply to this kind of file; leave it out")
    return ArrowSheet(file)


def find_table(sheet: Sheet, is_header: Callable[[list[str]], bool]) -> Table | None:
    """Find the table below the first line that `is_header` accepts, past any titles."""
    found = (table_below(sheet, *row) for row in sheet.head.items() if is_header(row[1]))
    return next(found, None)


def table_below(sheet: Sheet, line: int, header: list[str]) -> Table:
    """Return the table below a header, which R leaves short by the column of row names."""
    table = Table(sheet, line, header)
    longer = sum(len(cells) == len(header) + 1 for cells in table.first_rows)
    if longer > len(table.first_rows) / 2:
        return Table(sheet, line, ["", *header], has_row_names=True)
    return table


def missing_headings(sheet: Sheet, needed: str) -> FlycircuitError:
    """Return the error for a sheet with no known header. It quotes the likeliest line."""
    rows = list(sheet.head.items())[:20] or [(1, ["nothing"])]
    widest = max(len(cells) for _, cells in rows)
    line, cells = next(row for row in rows if len(row[1]) >= max(widest - 1, min(widest, 2)))
    return FlycircuitError(f"no line has the headings {needed}; line {line} has {listed(cells)}")


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBERS.values())


def to_numbers(cells: Any, decimal: str) -> np.ndarray:
    """Return the cells' values, with NaN for each that is no number with this decimal mark."""
    if decimal == ".":
        with suppress(ValueError):
            return np.array(cells, dtype=np.float64)  # the usual case, at NumPy's speed
    is_valid, to_plain = _NUMBERS[decimal].fullmatch, _TO_PLAIN[decimal]
    return np.array(
        [cell.translate(to_plain) if is_valid(cell) else "nan" for cell in cells], float
    )


def rough_numbers(cells: Sequence[str]) -> np.ndarray:
    """Return the cells' finite values, to judge a table by before its decimal mark is known."""
    numbers = to_numbers(cells, ".")
    failed = np.flatnonzero(np.isnan(numbers))
    numbers[failed] = to_numbers([cells[at] for at in failed], ",")
    return numbers[np.isfinite(numbers)]


def find_decimal_mark(
    cells: Iterable[str],
    separator: str,
    remedy: str = "give the decimal mark with --decimal (decimal= in Python)",
) -> str:
    """Return the mark of the first cell that can be read in only one way."""
    doubtful = None
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            # A point groups thousands only where semicolons hint at such a locale.
            if marks and ("," in cell or separator == ";"):
                doubtful = cell
    if doubtful:
        raise FlycircuitError(f"{short(doubtful)!r} could have decimals or thousands; {remedy}")
    return "."


def as_text(value: object) -> str:
    return "" if value is None else str(value).strip()


def as_names(cells: pd.Series) -> pd.Series:
    """Return the cells with "" for each way of writing that there is none."""
    return cells.mask(cells.isin([c for c in cells.unique() if c.casefold() in MISSING]), "")


def as_ids(cells: pd.Series) -> pd.Series:
    """Return the cells as ids, and refuse any that is missing or has lost digits."""
    distinct = cells.drop_duplicates()
    refuse_summary(distinct)
    refuse_cells(distinct[as_names(distinct) == ""], "has no id")
    ids = each(_unformatted, distinct)
    rounded = ids[ids.str.fullmatch(r"\d([.,]\d+)?[eE](\+\d+|1[5-9]|2\d)|\d{16,}[.,]0+")]
    long = ids[ids.str.fullmatch(r"\d{17,}")]
    if len(long) > 2 and not any(cell[15:].strip("0") for cell in long):
        rounded = long  # a spreadsheet keeps 15 digits
    refuse_cells(
        rounded, "holds {}, an id that has lost its last digits; export the ids again, as text"
    )
    return each(dict(zip(distinct, ids, strict=True)).__getitem__, cells)


def each(convert: Callable[[str], str], cells: pd.Series) -> pd.Series:
    """Convert a column with one call for each distinct cell, since a long one has few."""
    return cells.map({cell: convert(cell) for cell in cells.unique()}).astype(object)


def refuse_cells(faulty: pd.Series, fault: str) -> None:
    """Refuse the first of these cells, if there are any. It takes the place of {} in `fault`."""
    for line, cell in faulty.items():
        place = f"line {line}, column {short(faulty.name)}"
        raise FlycircuitError(f"{place} {fault.format(short(cell))}")


def refuse_summary(names: pd.Series) -> None:
    for line, name in names[names.map(says_summary).astype(bool)].items():
        raise FlycircuitError(f"{name!r} in line {line} looks like a summary; delete it")


def refuse_formula(cell: str, place: str) -> None:
    if cell == UNCOMPUTED:
        raise FlycircuitError(
            f"{place} holds a formula that was never computed; open the workbook in Excel or "
            "LibreOffice, and save it again"
        )


def decoded(data: bytes) -> str:
    if not data:  # of which the library would log that it cannot be decoded
        return ""
    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def _filterable(field: Any) -> Any:
    """Replace the views in which Polars writes text, since pyarrow cannot filter them."""
    if pa.types.is_dictionary(field.type) and pa.types.is_string_view(field.type.value_type):
        return field.with_type(pa.dictionary(field.type.index_type, pa.string()))
    return field.with_type(pa.string()) if pa.types.is_string_view(field.type) else field


def _find_separator(data: bytes, decimal: str | None) -> TextSheet:
    """Take the first that splits most rows with numbers. Commas may be decimal, so come late."""
    sample = "".join(islice(TextSheet(data, "").lines(), HEAD))
    spaced_decimals = re.search(r"^[-\d]+,\d+( +[-\d]+,\d+)+\s*$", sample, re.MULTILINE)
    marks_decimals = (decimal == "," and '"' not in sample) or spaced_decimals
    separators = "\t;| " if marks_decimals else "\t;|, "
    for sheet in (TextSheet(data, mark) for mark in separators if mark in sample):
        rows = list(sheet.head.values())
        lengths = [len(cells) for cells in rows if any(map(is_number, cells))]
        if not lengths and sheet.separator != " " and len({*map(len, rows[-9:])}) == 1:
            lengths = [len(rows[-1])]  # a table of names alone
        if lengths and sum(length > 1 for length in lengths) >= len(lengths) / 2:
            return sheet
    return TextSheet(data, ";" if marks_decimals else ",")


def _workbook_as_text(file: Path, key: str | None) -> str:
    from openpyxl import load_workbook  # slow to import

    data = io.BytesIO(file.read_bytes())
    try:
        book = load_workbook(data)
        cells = {s.title: [str(v) for row in s.values for v in row if v is not None] for s in book}
        filled = [title for title in cells if cells[title]]
        # A sheet of notes is no rival to one with numbers or formulas.
        tables = [t for t in filled if any(is_number(cell) or cell[:1] == "=" for cell in cells[t])]
        sheet = book[chosen("sheet", key, tables if tables and key is None else filled)]
        formulas = [cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]
        if formulas:  # openpyxl gives either the formulas or their stored results
            sheet = load_workbook(data, data_only=True)[sheet.title]
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise FlycircuitError("it is cut short, or is not an Excel workbook") from error
    for formula in formulas:
        result = sheet[formula.coordinate]
        if result.value is None and result.data_type == "n":  # a computed "" has the type "str"
            result.value = UNCOMPUTED
    return pd.DataFrame(sheet.values, dtype=object).to_csv(sep="\t", header=False, index=False)


def _unformatted(cell_id: str) -> str:
    """Return 1234 for a spreadsheet's 1,234, for pandas' 1234.0 and for NumPy's 1.234000e+03."""
    if re.fullmatch(r"\d{1,3}(([, ]\d{3})+|(\.\d{3}){2,})", cell_id):
        return re.sub(r"\D", "", cell_id)
    if power := re.fullmatch(r"\d(?:\.(\d+))?([eE])\+(0\d|1[0-4])", cell_id):
        # R writes 1e+05 only if it is exact, but a spreadsheet's 5.81298E+09 has lost digits.
        is_exact = len(power[1] or "") >= int(power[3]) or (power[2] == "e" and not power[1])
        if is_exact and float(cell_id).is_integer():
            return str(int(float(cell_id)))
    return re.sub(r"^(\d{1,15})[.,](00?|0{4,})$", r"\1", cell_id)
