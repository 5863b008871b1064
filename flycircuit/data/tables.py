"""Read a table of stimuli as people save one."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from statistics import median_low, multimode
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flycircuit.data import headings as says
from flycircuit.data.headings import SUMMARIES, anatomy, says_name, says_record, unquoted
from flycircuit.data.text import (
    HEAD,
    MISSING,
    Row,
    Sheet,
    find_decimal_mark,
    is_number,
    refuse_formulas,
    rough_numbers,
    to_numbers,
)
from flycircuit.data.vectors import (
    ADVICE,
    Vectors,
    listed,
    numbered,
    real_headings,
    refuse_gaps,
    short,
    warn_of_doubts,
)
from flycircuit.support.errors import FlycircuitError

# -- Choose a table's features, and the column that names its rows. Files and DataFrames share this.
#
# Text, and whole numbers under a heading that says id or label, are no features. Any other column
# that may be none gets one question.

# Measurements that were saved as text. Reading them as numbers then names the faulty cell.
_AMOUNT = re.compile(r"[-+−<>$€£]*[\d.,]*\d ?(%|hz|mv|spikes/s|sp/s)?|true|false", re.IGNORECASE)


@dataclass(frozen=True)
class TableOptions:
    """The arguments of `read_vectors` that choose among columns and rows."""

    skip: Sequence[str] = ()
    keep: Sequence[str] = ()
    id_column: str | None = None
    columns: Sequence[str] = ()
    features: Collection[str] = ()  # as `keep`, but the table need not have them


class Absent(FlycircuitError):
    """An option names a column or a row that the table does not have."""

    name: str


class Column(NamedTuple):
    """What the first rows show of a column."""

    name: str  # its heading, or else its number
    headings: list[str]  # one from each header
    numbers: np.ndarray  # its finite values
    texts: list[str]  # its cells that are neither numbers nor gaps

    @property
    def is_whole(self) -> bool:
        return not (self.numbers % 1).any()

    def is_named(self, name: str) -> bool:
        return name.strip().casefold() in map(str.casefold, (self.name, *self.headings))


Columns = Mapping[int, Column]


def choose_columns(columns: Columns, options: TableOptions) -> tuple[int | None, list[int]]:
    """Return the column that names the rows, if one does, and those of the features."""
    skipped = _all_named(columns, _split(options.skip, columns))
    kept = {_one_named(columns, name) for name in _split(options.keep, columns)}
    kept |= {c for c, column in columns.items() if column.name in options.features}
    asked = [_one_named(columns, name) for name in _split(options.columns, columns)]
    naming = None if options.id_column is None else _one_named(columns, options.id_column)
    if len({*asked, naming}) <= len(asked) or kept & {*skipped, naming}:
        raise FlycircuitError("a column is named twice in these options; name it once")

    left = {c: column for c, column in columns.items() if c not in {*skipped, naming}}
    free = {c: column for c, column in left.items() if c not in {*kept, *asked}}
    first = min(columns)
    labels = [c for c in free if len(columns) > 1 and _is_label(columns[c], c == first)]
    features = [c for c in left if c not in labels]
    if asked:
        features = [c for c in asked if c in left] + sorted(kept - {*asked})
    elif doubts := [left[c].name for c in _doubtful({c: left[c] for c in features}) if c in free]:
        names = short(",".join(doubts), 80)
        raise FlycircuitError(
            f"column {listed(doubts, 60)} may hold ids, labels or conditions, which would pass for "
            f'features; settle it with --skip "{names}" or --keep (skip= or keep= of read_vectors, '
            "which takes a DataFrame too)"
        )
    if not features:
        raise FlycircuitError(
            f"it holds no numbers other than ids and labels ({listed(left[c].name for c in left)})"
            "; name the features with --columns (columns= of read_vectors)"
        )
    if naming is None and (names_rows := [c for c in labels if _rank(columns[c]) < 3]):
        naming = min(names_rows, key=lambda c: _rank(columns[c]))
    return naming, features


def rows_to_keep(names: Sequence[str], columns: Columns, skip: Sequence[str]) -> np.ndarray:
    """Return False for each row that `skip` names. It must name a row or a column."""
    rows = [name.casefold() for name in names]
    unwanted = set()
    for name in _split(skip, columns, rows):
        plain, is_column = name.strip().casefold(), _all_named(columns, [name])
        if not (plain in rows or is_column):
            raise _absent("column or row", name, columns)
        if is_column and plain.isdecimal() and int(plain) <= len(columns):
            continue  # a column's number, though a row has that number too
        if is_column and plain in rows:
            warn_of_doubts("the table", [f"both the column and the row {name!r} are skipped"])
        unwanted.add(plain)
    return np.array([row not in unwanted for row in rows], bool)


def _is_label(column: Column, is_first: bool) -> bool:
    """Whether it is surely no feature."""
    if any(map(says.says_record, column.headings)) and (column.texts or column.is_whole):
        return True
    if is_first and set(column.headings) == {""}:  # pandas' index has no heading
        return True
    words = sum(not _AMOUNT.fullmatch(text) for text in column.texts)
    if is_first:
        return words > len(column.numbers) + len(column.texts) - words
    is_text = words > len(column.texts) / 2 and not len(column.numbers)
    return is_text and not says.anatomy([column.name])[0]


def _rank(column: Column) -> int:
    """Rank the labels as names for the rows. Classes that are numbers, with 3, name none."""
    if column.texts and any(map(says.says_stimulus, column.headings)):
        return 0
    if any(map(says.says_label, column.headings)):
        return 2 if column.texts or column.is_named("label") else 3
    return 1 if column.texts or len(set(column.numbers)) == len(column.numbers) else 2


def _doubtful(columns: Columns) -> Iterator[int]:
    """Yield the columns that are unlike features, by their headings or by their values."""
    names = {c: column.name for c, column in columns.items()}
    words = {c: says.words(re.sub(r"\d", " ", name)) for c, name in names.items()}
    shared = Counter(word for own in words.values() for word in {*own})
    series = Counter(map(tuple, words.values()))
    known = dict(zip(names, says.anatomy(list(names.values())), strict=True))
    others = [c for c in names if not known[c]]
    # Glomeruli, receptors and a series such as ROI 1, ROI 2, ROI 3 are features whatever they hold.
    fewest = min(3, len(names) // 2 + 1)
    lone = [c for c in others if not words[c] or series[tuple(words[c])] < fewest]
    odd = _odd_values(columns, others, lone)
    odd |= {c for c in lone if len(names) >= 4 * len(lone) and not re.search(r"\d", names[c])}
    for c in others if len(names) > 1 else ():
        rare = {word for word in words[c] if shared[word] <= max(1, len(names) / 2)}
        is_class = names[c] == "y" and "x" not in shared and columns[c].is_whole  # scikit-learn's
        if c in odd or is_class or rare & says.CONDITIONS or says.says_name(names[c]):
            yield c


def _odd_values(columns: Columns, others: list[int], lone: list[int]) -> set[int]:
    """Find the few columns that swamp the rest, rise with the rows, or alone are whole numbers."""
    values = {c: column.numbers for c, column in columns.items() if len(column.numbers)}
    whole = {c for c in values if columns[c].is_whole}
    tops = {c: np.abs(values[c]).max() for c in values}
    least = {c: np.abs(values[c]).min() for c in whole.intersection(others)}
    usual = 2 * median_low(tops.values() or [0])
    large = {c for c in least if least[c] > max(usual, 100 if len(values[c]) > 4 else 1e4)}
    top = max((tops[c] for c in values.keys() - large), default=0)
    # Among hundreds of columns with no headings, chance would meet the tests below.
    edges = {*list(values)[:2], *list(values)[-2:]}
    tested = [c for c in lone if c in edges or not columns[c].name.isdecimal()]
    tested = [c for c in tested if len(values.get(c, ())) > 4 and values[c].any()]
    counting = [c for c in tested if _counts(values[c])]
    odd = {c for c in large if least[c] > 2 * top}
    odd.update(counting if 2 * len(counting) <= len(values) else ())
    return odd.union(whole.intersection(tested) if 4 * len(whole) <= len(values) else ())


def _counts(numbers: np.ndarray) -> bool:
    """Whether they go in even steps, or number the rows in any order, or never fall."""
    steps = np.diff(numbers)
    is_even = steps[0] and np.allclose(steps, steps[0], rtol=1e-3, atol=0)
    rises = (steps >= 0).all() and np.count_nonzero(steps) > 1
    return bool(is_even or (len(steps) > 9 and (rises or (np.diff(np.sort(numbers)) == 1).all())))


def _split(texts: Sequence[str], columns: Columns, rows: Sequence[str] = ()) -> Iterator[str]:
    """Commas separate names, unless a name holds them, as 2,3-butanedione does."""
    for text in texts:
        is_one = text.strip().casefold() in rows or _all_named(columns, [text])
        yield from [text] if is_one else filter(str.strip, text.split(","))


def _all_named(columns: Columns, names: Iterator[str] | list[str]) -> list[int]:
    return [c for name in names for c, column in columns.items() if column.is_named(name)]


def _one_named(columns: Columns, name: str) -> int:
    found = _all_named(columns, [name])
    found = [c for c in found if columns[c].name == name.strip()] or found
    if not found:
        raise _absent("column", name, columns)
    if len(found) > 1:
        raise FlycircuitError(f"{len(found)} columns are headed {short(name)!r}; rename them")
    return found[0]


def _absent(kind: str, name: str, columns: Columns) -> FlycircuitError:
    headings = listed((column.name for column in columns.values()), 200)
    error = Absent(f"there is no {kind} {short(name)!r}; its columns are {headings}")
    error.name = name
    return error


# -- Work out where a table's headers, row names and values are, from its first rows.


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


# -- Read a table of stimuli as people save one.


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
        raise FlycircuitError(f"{place} has no finite value; {ADVICE}")


# -- Vectors from a DataFrame, by the rules of a table in a file.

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
    columns = {c: _frame_column(*item) for c, item in enumerate(frame.head(HEAD).items())}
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


def _frame_column(label: object, cells: pd.Series) -> Column:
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
