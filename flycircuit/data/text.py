"""Numbers as spreadsheets write them: either decimal mark, and marks between thousands."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import compute, parquet

from flycircuit.data.headings import SUMMARIES, plain
from flycircuit.data.vectors import listed, open_bytes, short
from flycircuit.support.errors import FlycircuitError, chosen

# -- Numbers as spreadsheets write them: either decimal mark, and marks between thousands.

UNCOMPUTED = "#uncomputed formula"  # stands for such a cell of a workbook
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "inf", "-inf"}
MISSING |= {"n.d.", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "<na>", UNCOMPUTED}

_SPACES = " \u00a0\u202f'\u2019"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+−]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def _to_number(cell: str, decimal: str) -> float:
    """The cell's value, or NaN if it is no number with this decimal mark."""
    return float(
        cell.translate(_TO_PLAIN[decimal]) if _PATTERNS[decimal].fullmatch(cell) else "nan"
    )


def to_numbers(cells: Sequence[str], decimal: str) -> np.ndarray:
    """The cells' values, with NaN for each that is no number."""
    if decimal == ".":
        try:
            return np.array(cells, dtype=np.float64)  # the usual case, at NumPy's speed
        except ValueError:
            pass
    return np.array([_to_number(cell, decimal) for cell in cells])


def rough_numbers(cells: Sequence[str]) -> np.ndarray:
    """The finite values among the cells, to judge a table by before its decimal mark is known."""
    numbers = to_numbers(cells, ".")
    for at in np.flatnonzero(np.isnan(numbers)):
        numbers[at] = _to_number(cells[at], ",")
    return numbers[np.isfinite(numbers)]


def find_decimal_mark(
    cells: Iterable[str],
    separator: str,
    remedy: str = "give the decimal mark with --decimal (decimal= in Python)",
) -> str:
    """The mark of the first cell that can be read in only one way."""
    doubtful = None
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            # A point groups thousands only where semicolons hint at such a locale.
            if marks and ("," in cell or separator == ";"):
                doubtful = cell
    if doubtful:
        raise FlycircuitError(f"{short(doubtful)!r} could have decimals or thousands; {remedy}")
    return "."


# -- The rows of a text table or a workbook's sheet, as cells of text.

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


# -- Read a Feather or Parquet table a batch at a time, since a whole brain's has 10^8 rows.

SUFFIXES = (".feather", ".arrow", ".ipc", ".ftr", ".parquet", ".pq")


@dataclass
class Sieve:
    """Passes the rows that have one of `ids` in one column, or a wanted type in another."""

    id_column: int
    ids: set[str]
    type_column: int | None
    is_wanted: Callable[[str], bool]
    stopped: int = 0  # rows so far

    def passes(self, cells: list[str]) -> bool:
        cell = cells[self.id_column]
        if cell in self.ids or not cell.isdecimal():  # anything odd gets a closer look
            return True
        if self.type_column is not None and self.is_wanted(cells[self.type_column].strip()):
            return True
        self.stopped += 1
        return False


class ArrowSheet:
    """A table as a sheet of text, whose headings are line 1."""

    separator = "\t"

    def __init__(self, file: Path) -> None:
        self._file, self._is_parquet = str(file), file.suffix.lower() in (".parquet", ".pq")
        try:
            schema = (
                parquet.read_schema(file) if self._is_parquet else pa.ipc.open_file(file).schema
            )
        except pa.ArrowException as error:
            kind = "Parquet" if self._is_parquet else "Feather 2"
            raise FlycircuitError(f"it is cut short, or is no {kind} file") from error
        # pandas stores a DataFrame's index last, where a text file has it first.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self._stored = schema.names
        self._names = sorted(schema.names, key=lambda name: name not in index)

    def rows(self) -> Iterator[Row]:
        """The first rows, by which the table's layout is judged."""
        yield Row(1, ["" if name.startswith("__index_") else name.strip() for name in self._names])
        batch: Any = next((batch for batch in self._batches(self._names) if len(batch)), {})
        columns = [_texts(batch[name][:HEAD]) for name in self._names if batch]
        for line, cells in enumerate(zip(*columns, strict=True), start=2):
            yield Row(line, list(cells))

    def chunks(self, columns: Mapping[str, int], sieves: Sequence[Sieve]) -> Iterator[pd.DataFrame]:
        """These columns of the rows that pass every sieve, as text that is indexed by line."""
        names = {name: self._names[c] for name, c in columns.items()}
        tests, line = [self._test(sieve) for sieve in sieves], 2
        texts: dict[str, list[str]] = {name: [] for name in names}
        lines: list[int] = []
        for batch in self._batches(list(dict.fromkeys(names.values()))):
            kept = np.arange(line, line := line + len(batch))
            batch = batch.cast(pa.schema(map(_filterable, batch.schema)))
            for sieve, test in zip(sieves, tests, strict=True):
                passes = test(batch)
                sieve.stopped += len(batch) - int(passes.sum())
                batch, kept = batch.filter(passes), kept[passes]
            lines += kept.tolist()
            for name, stored in names.items():
                texts[name] += _texts(batch[stored])
            if len(lines) > 100_000:
                yield pd.DataFrame(texts, lines, dtype=object)
                texts, lines = {name: [] for name in names}, []
        yield pd.DataFrame(texts, lines, dtype=object)

    def _batches(self, names: list[str]) -> Iterator[Any]:
        with pa.OSFile(self._file) as source:
            if self._is_parquet:
                yield from parquet.ParquetFile(source).iter_batches(columns=names)
                return
            fields = sorted(map(self._stored.index, names))
            reader = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=fields))
            yield from map(reader.get_batch, range(reader.num_record_batches))

    def _test(self, sieve: Sieve) -> Callable[[Any], np.ndarray]:
        """The sieve as a test of a whole batch."""
        numbers = [int(cell) for cell in sieve.ids if cell.isdecimal() and int(cell) < 2**63]
        integers, strings = pa.array(numbers, pa.int64()), pa.array(sieve.ids, pa.string())

        def test(batch: Any) -> np.ndarray:
            ids = batch[self._names[sieve.id_column]]
            if pa.types.is_integer(ids.type):
                passes = compute.is_in(ids.cast(pa.int64()), integers)
            elif pa.types.is_floating(ids.type):  # those that have lost digits are refused later
                passes = pa.array(np.isin(values := np.asarray(ids), numbers) | (values > 2**53))
            else:
                passes = compute.is_in(ids.cast(pa.string()), strings)
            if sieve.type_column is not None:
                types = batch[self._names[sieve.type_column]].cast(pa.string())
                wanted = pa.array(filter(sieve.is_wanted, _texts(types.unique())), pa.string())
                passes = compute.or_(
                    passes, compute.is_in(compute.utf8_trim_whitespace(types), wanted)
                )
            return passes.to_numpy(zero_copy_only=False)

        return test


def _filterable(field: Any) -> Any:
    """Polars writes text as views, which pyarrow cannot filter."""
    if pa.types.is_dictionary(field.type) and pa.types.is_string_view(field.type.value_type):
        return field.with_type(pa.dictionary(field.type.index_type, pa.string()))
    return field.with_type(pa.string()) if pa.types.is_string_view(field.type) else field


def _texts(column: Any) -> list[str]:
    return ["" if value is None else str(value).strip() for value in column.to_pylist()]


# -- Read a table with a record in each row, such as an edge or a spike, by its headings.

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
