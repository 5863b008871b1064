"""Read a table with one stimulus in each row, from a sheet or from a DataFrame.

Both follow the same rules. Text, and whole numbers under a heading that says id or label, are no
features. Any other column that may be none gets one question, and so does a first row of numbers
that may be a header.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, takewhile
from math import inf
from statistics import median_low, multimode
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flycircuit.data import headings
from flycircuit.data.headings import anatomy, as_name, says_name, says_record, unquoted
from flycircuit.data.odours import number_of
from flycircuit.data.sheets import (
    HEAD,
    MISSING,
    Sheet,
    Table,
    find_decimal_mark,
    is_number,
    refuse_formula,
    rough_numbers,
    to_numbers,
)
from flycircuit.data.vectors import ADVICE, Vectors, listed, numbered, refuse_gaps, short
from flycircuit.support.errors import FlycircuitError, warn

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


class Column(NamedTuple):
    """What the first rows show of a column."""

    name: str  # its heading, or else its number
    headings: list[str]  # one from each header
    numbers: np.ndarray  # its finite values
    texts: list[str]  # its cells that are neither numbers nor gaps

    @property
    def is_whole(self) -> bool:
        return not (self.numbers % 1).any()

    @property
    def odours(self) -> int:
        """How many bundled odours it names, unless that is by chance or as their solvents."""
        known = len(set(map(number_of, self.texts)) - {None})
        is_solvent = {"solvent", "vehicle", "diluent"}.intersection(headings.words(self.name))
        return 0 if is_solvent or 4 * known < len(set(self.texts)) else known

    def is_named(self, name: str) -> bool:
        return name.strip().casefold() in map(str.casefold, (self.name, *self.headings))


Columns = Mapping[int, Column]


class Absent(FlycircuitError):
    """An option names a column or a row that the table does not have."""

    name: str


def read_table(
    sheet: Sheet, options: TableOptions, header: bool | None, decimal: str | None, keep_gaps: bool
) -> Vectors:
    """Read a sheet's stimuli. A gap is refused by line and column, or with `keep_gaps` is NaN."""
    table, headers = find_headers(sheet, header)
    columns = {}
    for c in range(len(table.header)):
        above, below = [row[c] for row in headers], table.first_cells(c)
        if any(above + below):
            columns[c] = _column(table.header[c] or str(c + 1), above, below)
    naming, features = _choose_columns(columns, options)

    def rows(skipped: Collection[str] = ()) -> Iterator[tuple[int, str, list[str]]]:
        read = table.rows(features if naming is None else [*features, min(columns), naming])
        for line, cells in without_footnotes(read):
            name, first = ("", "") if naming is None else (unquoted(cells.pop()), cells.pop())
            if not name and _may_sum_up(first):  # Total is typed under the rows' numbers
                name = first
            if name.casefold() not in skipped:
                yield line, name, cells

    skipped = _rows_to_skip((name for _, name, _ in rows()), columns, options.skip)
    every_cell = (cell for *_, cells in rows(skipped) for cell in cells)
    decimal = decimal or find_decimal_mark(every_cell, sheet.separator)
    names, values = [], []
    for line, name, cells in rows(skipped):
        refuse_formula(name, f"line {line}")
        names.append(name)
        values.append(to_numbers(cells, decimal))
        for at in np.flatnonzero(~np.isfinite(values[-1])):
            _check_gap(cells[at], line, short(columns[features[at]].name), keep_gaps)
    if not values:
        raise FlycircuitError("it holds no numbers")
    _refuse_summaries(names)
    feature_names = _feature_names(best_header(headers, features) or table.header, features)
    vectors = numbered(np.array(values), feature_names)
    return vectors if naming is None else replace(vectors, names=names)


def from_frame(frame: Any, features: Collection[str] = ()) -> Vectors:
    """Take the features of a frame with one stimulus in each row, and refuse any gap.

    The index names the rows, or a column of ids does if the index only numbers them. Columns that
    are known as `features` are taken whatever they hold.

    >>> table = from_frame(pd.DataFrame({"bodyId": [71, 94], "DA1": [8, 0], "DL5": [0, 9]}))
    >>> table.names, table.columns, table.values.tolist()
    (['71', '94'], ['DA1', 'DL5'], [[8, 0], [0, 9]])
    """
    vectors = read_frame(frame, TableOptions(features=features))
    refuse_gaps(
        vectors, "fill the gaps with fillna(0) or fillna(frame.mean()), or drop them with dropna()"
    )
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
    naming, features = _choose_columns(columns, options)
    is_numbered = pd.api.types.is_integer_dtype(frame.index) and (
        frame.index.name is None or (naming is not None and columns[naming].odours)
    )
    by_index = naming is None or not (is_numbered or options.id_column)
    names = [" ".join(_levels(n)) for n in (frame.index if by_index else frame.iloc[:, naming])]
    if skipped := _rows_to_skip(names, columns, options.skip):
        is_kept = [name.casefold() not in skipped for name in names]
        frame, names = frame[is_kept], list(compress(names, is_kept))
    _refuse_summaries(names)

    values = frame.iloc[:, features].to_numpy()
    try:
        if values.dtype.kind not in "buif":
            values = np.where(pd.isna(values), np.nan, values).astype(float)
    except (TypeError, ValueError) as error:
        raise FlycircuitError(
            f"the DataFrame has text among its numbers ({short(error, 100)}); correct it, or drop "
            "that column"
        ) from error
    if isinstance(frame.columns, pd.RangeIndex):  # the default, or a slice of it
        return Vectors(values, names)
    header = [column.name for column in columns.values()]
    return Vectors(values, names, columns=_feature_names(header, features))


def is_numeric_header(rows: list[list[str]]) -> bool | None:
    """Tell whether a first row of numbers, such as cells' ids, is a header. None if it may be."""
    if len(rows) < 2:
        return False
    corner, has_names = rows[0][0], not is_number(rows[0][0])
    first, *body = (rough_numbers(row[has_names:]) for row in rows)
    counts = np.array_equal(first, range(len(first)))  # as pandas heads its columns
    if says_name(corner) or (not corner and (counts or not is_number(rows[1][0]))):
        return True
    if has_names and (not corner or says_record(corner)):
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


def find_headers(sheet: Sheet, has_header: bool | None) -> tuple[Table, list[list[str]]]:
    """Return the table of values, and the header rows above it, of which there may be none.

    The table's own header has each column's lowest heading.
    """
    lines, rows = list(sheet.head), list(sheet.head.values())
    numeric = [cells for cells in rows if any(map(is_number, cells))]
    if not numeric:
        raise FlycircuitError("it holds no numbers")
    width = max(multimode(map(len, numeric)))
    margin = min(next(c for c, cell in enumerate(cells) if cell) for cells in numeric)

    def is_data(cells: list[str]) -> bool:
        values = cells[margin + 1 :] or cells[margin:]
        if len(cells) == margin + 1 < width:  # a title, or a row that has lost its values
            return is_number(cells[-1])
        return any(map(is_number, values)) or all(v.casefold() in MISSING for v in values)

    # A short line above a full row of text is a title, whatever numbers it holds.
    full = next(r for r, cells in enumerate(rows) if len(cells) >= width)
    top = 0 if is_data(rows[full]) else full
    start = next((r for r in range(top, len(rows)) if is_data(rows[r])), rows.index(numeric[0]))
    headers: list[list[str]] = []
    for r, cells in enumerate(rows[top:start], top):
        if headers and _is_stimulus(cells[margin:], headers[0][margin]):
            start = r
            break
        if len(cells) >= max(width - 1, min(width, 2)):  # R writes no cell over the row names
            headers.append(cells)

    if headers and has_header is False:
        raise FlycircuitError("header is false, but the numbers lie below a row of text")
    if not headers and has_header is None:
        body = [cells[margin:] for cells in rows[start:] if len(cells) > margin]
        if (has_header := is_numeric_header(body)) is None:
            raise FlycircuitError(
                f"the first row (line {lines[start]}: {listed(body[0], 50)}) could be a "
                "header or data; say which with --header or --no-header (header= in Python)"
            )
    if not headers and has_header:
        headers, start = [rows[start]], start + 1
    if start == len(rows):
        raise FlycircuitError("it holds no numbers below its header")
    if len(headers) == 1 and len(headers[0]) == width - 1:
        headers = [["", *headers[0]]]
    width = max([width, *map(len, headers)])
    headers = [[*map(unquoted, cells), *[""] * (width - len(cells))] for cells in headers]
    lowest = [next((row[c] for row in reversed(headers) if row[c]), "") for c in range(width)]
    may_repeat = not any(map(is_number, lowest))  # or else a row of values could equal it
    return Table(sheet, lines[start] - 1, lowest, header_may_repeat=may_repeat), headers


def without_footnotes(rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """Leave out the lines of prose that end a table, below an empty line."""
    notes, last = list[tuple[int, list[str]]](), inf
    for line, cells in rows:
        is_apart, last = bool(notes) or line > last + 1, line
        if is_apart and _may_be_note(cells):
            notes.append((line, cells))
        else:
            yield from (*notes, (line, cells))
            notes = []


def _may_be_note(cells: list[str]) -> bool:
    """Tell whether a row is prose, with no value and no odour's name.

    If an odour's row were left out, its name would go on meaning the bundled odour.
    """
    texts = {unquoted(cell) for cell in cells if cell}
    has_value = any(is_number(t) or _AMOUNT.fullmatch(t) or t.casefold() in MISSING for t in texts)
    has_odour = any(number_of(text) is not None for text in texts)
    is_prose = len(texts) <= 2 or any(len(text.split()) > 3 for text in texts)
    return is_prose and not (has_value or has_odour)


def _refuse_summaries(names: list[str]) -> None:
    """Refuse last rows such as Mean and n. Further up, those may be words like any other."""
    last = list(takewhile(_may_sum_up, reversed(names[1:])))[::-1]
    if any(map(headings.says_summary, last)):
        raise FlycircuitError(
            f"the last row, {names[-1]!r}, looks like a summary and no stimulus; rename it, or "
            f'leave it out with --skip "{",".join(last)}" (skip= in Python)'
        )


def _may_sum_up(name: str) -> bool:
    return headings.says_summary(name) or headings.plain(name) in ("n", "count", "min", "max")


def _is_stimulus(cells: list[str], corner: str) -> bool:
    """Tell whether a row of text below a header has lost its values, as "pear, lost, lost" has."""
    name, *rest = cells or [""]
    is_heading = name.casefold() in ("", "units", corner.casefold()) or says_record(name)
    return len({*rest}) < 2 and not is_heading


def best_header(headers: list[list[str]], features: list[int]) -> list[str] | None:
    """Of the headers that name every feature, take the last with most receptors or glomeruli."""
    complete = [
        header
        for header in reversed(headers)
        if all(names := {header[c] for c in features}) and len(names) >= min(2, len(features))
    ]
    return max(complete, key=lambda header: sum(map(bool, anatomy(header))), default=None)


def _feature_names(header: list[str], features: list[int]) -> list[str] | None:
    """Return the features' headings, unless they are blank or are pandas' default 0, 1, 2, ..."""
    for c in features:
        refuse_formula(header[c], f"the heading of column {c + 1}")
    names = {header[c] for c in features}
    numbers = [heading for heading in header if heading.isdecimal()]
    is_default = numbers == [str(n) for n in range(len(numbers))] and names <= {*numbers}
    return None if is_default or not any(names) else [header[c] or str(c + 1) for c in features]


def _check_gap(cell: str, line: int, heading: str, keep_gaps: bool) -> None:
    """Refuse a cell that gave no finite number, unless it is a gap that will be mended."""
    place = f"line {line}, column {heading}"
    refuse_formula(cell, place)
    if cell.casefold() not in MISSING:
        raise FlycircuitError(
            f"{place} holds {short(cell)!r}, which is not a number; correct it, or leave the "
            f'column out with --skip "{heading}" (skip= in Python)'
        )
    if not keep_gaps:
        raise FlycircuitError(f"{place} has no finite value; {ADVICE}")


def _column(name: str, above: list[str], cells: list[str]) -> Column:
    numbers = rough_numbers(cells)
    unparsed = cells if len(numbers) < len(cells) else []
    texts = [cell for cell in unparsed if not (cell.casefold() in MISSING or is_number(cell))]
    return Column(name, above, numbers, texts)


def _frame_column(label: object, cells: pd.Series) -> Column:
    levels = [level for level in _levels(label) if level]
    # Of several levels, such as ("DM1", "mean"), a receptor or glomerulus tells the columns apart.
    name = max(reversed(levels), key=lambda level: bool(anatomy([level])[0]), default="")
    if cells.dtype.kind in "mM":  # dates, which would convert to nanoseconds
        return Column(name, levels, np.empty(0), ["a date"] * len(cells))
    numeric = cells if cells.dtype.kind in "buif" else pd.to_numeric(cells, errors="coerce")
    if numeric.dtype.kind == "c":
        raise FlycircuitError(f"column {short(name)} of the DataFrame holds complex numbers")
    numbers = numeric.to_numpy(float, na_value=np.nan)
    texts = [] if numeric is cells else list(map(str, cells[np.isnan(numbers)].dropna()))
    return Column(name, levels, numbers[np.isfinite(numbers)], texts)


def _levels(label: object) -> list[str]:
    return [as_name(level) for level in (label if isinstance(label, tuple) else [label])]


def _choose_columns(columns: Columns, options: TableOptions) -> tuple[int | None, list[int]]:
    """Return the column that names the rows, if one does, and those of the features."""
    skipped = [c for name in _split(options.skip, columns) for c in _all_named(columns, name)]
    kept = {_one_named(columns, name) for name in _split(options.keep, columns)}
    kept |= {c for c, column in columns.items() if column.name in options.features}
    asked = [_one_named(columns, name) for name in _split(options.columns, columns)]
    naming = None if options.id_column is None else _one_named(columns, options.id_column)
    if len({*asked, naming}) <= len(asked) or kept & {*skipped, naming}:
        raise FlycircuitError("a column is named twice in these options; name it once")

    left = {c: column for c, column in columns.items() if c not in {*skipped, naming}}
    unsettled, first = left.keys() - kept - {*asked}, min(columns)
    labels = {c for c in unsettled if len(columns) > 1 and _is_label(columns[c], c == first)}
    features = {c: column for c, column in left.items() if c not in labels}
    if asked:
        features = {c: left[c] for c in asked + sorted(kept - {*asked}) if c in left}
    elif doubts := [left[c].name for c in _doubtful(features) if c in unsettled]:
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
    if naming is None and (candidates := [c for c in labels if not _is_numbered_class(columns[c])]):
        naming = min(candidates, key=lambda c: (_rank(columns[c]), c))
    return naming, list(features)


def _rows_to_skip(names: Iterable[str], columns: Columns, skip: Sequence[str]) -> set[str]:
    """Return the rows that `skip` names, in lower case. Each name must be a row's or a column's."""
    rows, skipped = {name.casefold() for name in names} if skip else set(), set()
    for name in _split(skip, columns, rows):
        folded, is_column = name.strip().casefold(), _all_named(columns, name)
        if not (folded in rows or is_column):
            raise _absent("column or row", name, columns)
        if is_column and folded.isdecimal() and int(folded) <= len(columns):
            continue  # a column's number, though a row has that number too
        if is_column and folded in rows:
            warn(f"the table: both the column and the row {name!r} are skipped")
        skipped.add(folded)
    return skipped


def _is_label(column: Column, is_first: bool) -> bool:
    """Tell whether a column is surely no feature."""
    is_record = any(map(says_record, column.headings)) and not any(anatomy(column.headings[1:]))
    if is_record and (column.texts or column.is_whole):
        return True
    if is_first and set(column.headings) == {""}:  # pandas' index has no heading
        return True
    words = sum(not _AMOUNT.fullmatch(text) for text in column.texts)
    if is_first:
        return words > (len(column.numbers) + len(column.texts)) / 2
    is_text = words > len(column.texts) / 2 and not len(column.numbers)
    return is_text and not anatomy([column.name])[0]


def _is_numbered_class(column: Column) -> bool:
    is_class = any(map(headings.says_label, column.headings))
    return is_class and not (column.texts or column.is_named("label"))


def _rank(column: Column) -> tuple[int, ...]:
    """Rank a label as a name for the rows, with the best lowest."""
    if column.texts and any(map(headings.says_stimulus, column.headings)):
        return 0, -len(set(column.texts)), -column.odours
    if column.odours:  # or such a name would go on meaning the bundled odour
        return 1, -column.odours
    is_id = any(column.headings) and len(set(column.numbers)) == len(column.numbers)
    is_class = any(map(headings.says_label, column.headings))
    return (2,) if (column.texts or is_id) and not is_class else (3,)


def _doubtful(columns: Columns) -> Iterator[int]:
    """Yield the columns that are unlike features, by their headings or by their values."""
    names = {c: column.name for c, column in columns.items()}
    words = {c: headings.words(re.sub(r"\d", " ", name)) for c, name in names.items()}
    shared = Counter(word for heading in words.values() for word in {*heading})
    series = Counter(map(tuple, words.values()))
    # Glomeruli, receptors and a series such as ROI 1, ROI 2, ROI 3 are features whatever they hold.
    unknown = [c for c, found in zip(names, anatomy([*names.values()]), strict=True) if not found]
    fewest = min(3, len(names) // 2 + 1)
    lone = [c for c in unknown if not words[c] or series[tuple(words[c])] < fewest]
    odd = _odd_values(columns, unknown, lone)
    odd |= {c for c in lone if len(names) >= 4 * len(lone) and not re.search(r"\d", names[c])}
    for c in unknown if len(names) > 1 else ():
        rare = {word for word in words[c] if shared[word] <= max(1, len(names) / 2)}
        is_class = names[c] == "y" and "x" not in shared and columns[c].is_whole  # scikit-learn's
        if c in odd or is_class or rare & headings.CONDITIONS or says_name(names[c]):
            yield c


def _odd_values(columns: Columns, unknown: list[int], lone: list[int]) -> set[int]:
    """Find the few columns that swamp the rest, rise with the rows, or alone are whole numbers."""
    values = {c: column.numbers for c, column in columns.items() if len(column.numbers)}
    whole = {c for c in values if columns[c].is_whole}
    tops = {c: np.abs(values[c]).max() for c in values}
    least = {c: np.abs(values[c]).min() for c in whole.intersection(unknown)}
    usual = 2 * median_low(tops.values() or [0])
    large = {c for c in least if least[c] > max(usual, 100 if len(values[c]) > 4 else 1e4)}
    top = max((tops[c] for c in values.keys() - large), default=0)
    # Among hundreds of columns with no headings, chance would meet the tests below.
    outermost = {*list(values)[:2], *list(values)[-2:]}
    tested = [c for c in lone if c in outermost or not columns[c].name.isdecimal()]
    tested = [c for c in tested if len(values.get(c, ())) > 4 and values[c].any()]
    counting = [c for c in tested if _counts_rows(values[c])]
    odd = {c for c in large if least[c] > 2 * top}
    odd.update(counting if 2 * len(counting) <= len(values) else ())
    return odd.union(whole.intersection(tested) if 4 * len(whole) <= len(values) else ())


def _counts_rows(numbers: np.ndarray) -> bool:
    """Tell whether they go in even steps, or number the rows in any order, or never fall."""
    steps = np.diff(numbers)
    is_even = steps[0] and np.allclose(steps, steps[0], rtol=1e-3, atol=0)
    rises = (steps >= 0).all() and np.count_nonzero(steps) > 1
    return bool(is_even or (len(steps) > 9 and (rises or (np.diff(np.sort(numbers)) == 1).all())))


def _split(texts: Sequence[str], columns: Columns, rows: Collection[str] = ()) -> Iterator[str]:
    """Split an option's names at commas, unless a name holds them, as 2,3-butanedione does."""
    for text in texts:
        is_one = text.strip().casefold() in rows or _all_named(columns, text)
        yield from [text] if is_one else filter(str.strip, text.split(","))


def _all_named(columns: Columns, name: str) -> list[int]:
    return [c for c, column in columns.items() if column.is_named(name)]


def _one_named(columns: Columns, name: str) -> int:
    found = _all_named(columns, name)
    found = [c for c in found if columns[c].name == name.strip()] or found
    if not found:
        raise _absent("column", name, columns)
    if len(found) > 1:
        raise FlycircuitError(f"{len(found)} columns are headed {short(name)!r}; rename them")
    return found[0]


def _absent(kind: str, name: str, columns: Columns) -> Absent:
    names = listed((column.name for column in columns.values()), 200)
    error = Absent(f"there is no {kind} {short(name)!r}; its columns are {names}")
    error.name = name
    return error
