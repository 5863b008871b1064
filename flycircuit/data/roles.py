"""Choose a table's features, and the column that names its rows. Files and DataFrames share this.

Text, and whole numbers under a heading that says id or label, are no features. Any other column
that may be none gets one question.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

import numpy as np

from flycircuit.data import headings as says
from flycircuit.data.opening import listed, short, warn
from flycircuit.errors import FlycircuitError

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
            warn("the table", [f"both the column and the row {name!r} are skipped"])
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
