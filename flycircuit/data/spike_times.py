"""Read PN spike times from a table, in seconds and by trial."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from flycircuit.data import spike_times as layouts
from flycircuit.data.cell_types import kind_of
from flycircuit.data.headings import plain, says_id, says_label
from flycircuit.data.text import (
    SUFFIXES,
    TEXT,
    WORKBOOKS,
    Records,
    Sheet,
    Table,
    as_ids,
    as_names,
    find_decimal_mark,
    find_records,
    has_headings,
    is_number,
    missing_headings,
    open_table,
    refuse_summary,
    rough_numbers,
    to_numbers,
)
from flycircuit.data.vectors import listed, reading, short, suffix_of
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.storage import StrPath

# -- Find the spikes of a table that has a row for each spike, or a row or a column for each PN.


def numbered(*nouns: str) -> list[str]:
    endings = ("", "_id", "_ids", "_index", "_idx", "_number", "_num", "_nr", "_no", "_name", "s")
    return [noun + ending for noun in nouns for ending in endings]


# NEST has senders, SONATA node_ids, Kilosort spike_clusters, and Brian2 i.
PN = numbered("pn", "projection_neuron", "neuron", "cell", "unit", "cluster", "spike_cluster")
PN += [*numbered("root", "body", "flywire", "sender", "node", "gid", "channel"), "i", "id"]
TRIAL = numbered("trial", "sweep", "odour", "odor", "odourant", "odorant", "stimulus", "stim")
TRIAL += numbered("repeat", "repetition", "rep")

PER_SECOND = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "msecs", "millisecond", "milliseconds"), 1e3),
    **dict.fromkeys(("us", "μs", "usec", "microsecond", "microseconds"), 1e6),
}
_UNITS = (*PER_SECOND, "min", "samples", "steps", "frames", "ticks")
_TIME = re.compile(
    r"(?:spikes? ?)?(?:time ?stamps?|times?|t|spikes?|trains?)(?: (.+)|(m?sec|[mu]s))?"
)
_NTH_SPIKE = re.compile(r"(?:spikes?(?: ?times?)?|times)(?: (\D+?))? ?\d+(?: (\D+))?")
_CELL = re.compile(
    rf"((?:pn|neuron|cell|unit|cluster)[ _#-]*\d+|\d{{5,}})[ _(\[]*({'|'.join(_UNITS)})?[)\]:]?",
    re.IGNORECASE,
)


class Spikes(NamedTuple):
    """Columns of text, indexed by line, with a row for each spike. A silent PN's time is None."""

    heading: str  # of the times
    times: pd.Series
    pns: pd.Series
    others: list[pd.Series]


def is_time(heading: str) -> bool:
    """A bare "spikes" is a count, and a time_constant no spike's time."""
    match = _TIME.fullmatch(_spaced(heading))
    if not match:
        return False
    if match[1]:
        return match[1].split()[-1] in _UNITS
    return bool(match[2]) or plain(heading) not in ("spike", "spikes", "train")


def unit_of(heading: str) -> str:
    """Return the "ms" of time_ms, the "0 1 ms" of "time (0.1 ms)", or "" for a bare "times"."""
    match = _TIME.fullmatch(_spaced(heading))
    rest = (match[1] or match[2] or "") if match else ""
    return rest if re.search(r"\d", rest) else rest.rpartition(" ")[2]


def _spaced(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", heading.casefold()))


def find_rows(sheet: Table) -> Records | None:
    """Find a table with a column of PNs, and a spike or a train in each row."""

    def is_header(cells: list[str]) -> bool:
        cells = _one_heading_for_times(cells)
        return len(cells) < 50 and any(map(is_time, cells)) and has_headings(PN)(cells)

    if (records := _find(sheet, is_header)) is None:
        return None
    header = _one_heading_for_times(records.header)
    if records.has_row_names and _may_be_trains(header[-1]) and not _are_row_names(records):
        header = header[1:]
    return replace(records, header=header)


def find_named_rows(sheet: Table) -> Records | None:
    """Find rows with no header, each of which has a name such as PN0 and then its times."""
    records = find_records(sheet, lambda cells: bool(_CELL.fullmatch(cells[0])))
    if records is None or any(map(_CELL.fullmatch, filter(str.isidentifier, records.header[1:]))):
        return None
    rows = [records.header[records.has_row_names :], *records.first_rows]
    if not all(_CELL.fullmatch(row[0]) and not row[0].isdecimal() for row in rows):
        return None
    return Records(sheet, records.header_line - 1, ["pn", "times"], rows)


def find_columns(sheet: Table) -> Records | None:
    """Find a table whose headings name PNs, such as PN0 or a connectome's id, and any trials."""
    is_trial = has_headings([*TRIAL, ""])

    def is_header(cells: list[str]) -> bool:
        others = (cell for cell in cells if not _CELL.fullmatch(cell))
        return all(is_trial([cell]) for cell in others) and any(map(_CELL.fullmatch, cells))

    return _find(sheet, is_header)


def _find(sheet: Table, is_header: Callable[[list[str]], bool]) -> Records | None:
    """Find the header, and join to it any row of units below it."""
    records = find_records(sheet, is_header) or find_records(_mended(sheet, is_header), is_header)
    below = records.first_rows[0] if records and records.first_rows else []
    units = [_spaced(cell) for cell in below]
    has_units = bool(below) and (not set(units).isdisjoint(_UNITS) or not any(units))  # or dashes
    if records is None or not has_units or any(map(is_number, below)):
        return records
    header = list(records.header)
    for c, (heading, unit) in enumerate(zip(records.header, units, strict=False)):
        named = _CELL.fullmatch(heading)
        above = (named[2] or "").casefold() if named else unit_of(heading)
        if unit and above and PER_SECOND.get(above) != PER_SECOND.get(unit):
            raise FlycircuitError(f"{short(heading)!r} has the unit {unit} below it; keep one")
        if unit and not above and (named or is_time(heading)):
            header[c] += f" ({below[c].strip('()[]')})"
    line = next(row.line for row in records.sheet.rows() if row.line > records.header_line)
    return replace(records, header_line=line, header=header, first_rows=records.first_rows[1:])


def _mended(sheet: Table, is_header: Callable[[list[str]], bool]) -> Table:
    """NumPy writes its header as a comment, and columns of unequal length hide their separator."""
    if isinstance(sheet, Sheet) and isinstance(sheet.content, str):
        for line in sheet.content[: 1 << 16].splitlines()[:20]:
            for separator in "\t;, ":
                cells = [cell.strip() for cell in line.lstrip("#% ").split(separator)]
                if len(cells) > 1 and is_header(cells):
                    separator = sheet.separator if line[0] in "#%" else separator
                    return Sheet(sheet.content.replace(line, separator.join(cells), 1), separator)
    return sheet


def _one_heading_for_times(header: list[str]) -> list[str]:
    """Put one heading in the place of spike_1, spike_2 and so on, at the end of a header."""
    units, end = set(), len(header)
    while end and (nth := _NTH_SPIKE.fullmatch(_spaced(header[end - 1]))):
        units.add(nth[1] or nth[2] or "")
        end -= 1
    return [*header[:end], f"times {units.pop()}".strip()] if len(units) == 1 else header


def _may_be_trains(heading: str) -> bool:
    return is_time(heading) and bool(re.search(r"times\b|stamps|spikes|train", _spaced(heading)))


def _are_row_names(records: Records) -> bool:
    """Tell R's rows, which have a name with no heading, from trains of two spikes."""
    rows, pn = records.first_rows, records.find(PN) or 0
    if len({*map(len, rows)}) > 1 or len({row[0] for row in rows}) < len(rows):
        return False
    pns = [row[pn] for row in rows]
    if (rough_numbers(pns) % 1).any():
        return False
    if len(set(pns)) == len(pns) and all(map(is_number, pns)):
        raise FlycircuitError(
            "its rows have one cell more than its header; head a column of row names index, or "
            "the spikes of a train spike_1, spike_2 and so on"
        )
    return True


def read_rows(records: Records) -> Spikes:
    """Read a spike from each row, or a train: a list in one cell, or the rest of the row."""
    header, pn = records.header, records.find(PN)
    times = [c for c, heading in enumerate(header) if is_time(heading)]
    times = [c for c in times if unit_of(header[c])] or times
    if len(times) > 1:
        found = listed(header[c] for c in times)
        raise FlycircuitError(f"it has several columns of times ({found}); keep one")
    time, width = times[0], len(header)
    if time == width - 1 and _may_be_trains(header[time]):
        rows = (row for row in records.sheet.rows() if row.line > records.header_line)
        width = max([width, *(len(row.cells) for row in rows)])
    padded = replace(records, header=header + [""] * (width - len(header)))
    table = padded.table({str(c): c for c in range(width)}).set_axis(range(width), axis=1)

    if width > len(header):
        if (twice := table.iloc[:, :time].duplicated()).any():  # as with decimal commas
            raise FlycircuitError(
                f"its rows run past its header as trains do, but line {twice.idxmax()} is a PN's "
                "second row; give each PN one row in a trial, or each spike"
            )
        rest = table.iloc[:, time:]
        table[time] = [_train(row, f"line {line}") for line, *row in rest.itertuples()]
    elif len(table) and (lists := _lists(table[time], _may_be_trains(header[time]))) is not None:
        table[time] = lists
    table = table.iloc[:, : len(header)].explode(time)
    columns = {c: table[c].rename(short(heading)) for c, heading in enumerate(header)}
    assert pn is not None  # as the finders saw to
    return Spikes(header[time], columns.pop(time), columns.pop(pn), list(columns.values()))


def _lists(cells: pd.Series, may_be_trains: bool) -> list[list[str]] | None:
    """Split cells such as "[0.1, 0.2]" or "0.1 0.2". None if each is one time."""
    has_brackets = cells.str.startswith("[").any()
    if not has_brackets and (not may_be_trains or all(map(is_number, as_names(cells).unique()))):
        return None
    has_spaces = not has_brackets and cells.str.contains(r"[;\s]").any()  # so commas are decimal
    marks = r",?[;\s]+" if has_spaces else r"[,;\s]+"
    lists = [list(filter(None, re.split(marks, cell.strip("[]")))) for cell in as_names(cells)]
    return lists if has_brackets or max(map(len, lists)) > 1 else None


def read_columns(records: Records) -> Spikes:
    """Read a train from each column, or one for each trial."""
    table = records.table({str(c): c for c in range(len(records.header))})
    columns = [table[str(c)].rename(short(heading)) for c, heading in enumerate(records.header)]
    named = [_CELL.fullmatch(heading) for heading in records.header]
    if records.sheet.separator == " " and (table == "").any(axis=None):
        raise FlycircuitError("spaces cannot show which columns have ended; separate them by tabs")
    if len(units := {(name[2] or "").casefold() for name in named if name}) > 1:
        raise FlycircuitError("its columns differ in their units; give them all the same one")
    if len({name[1] for name in named if name}) < sum(map(bool, named)):
        raise FlycircuitError("two columns are headed by the same PN; keep one")

    for c, column in enumerate(columns):
        numbers_rows = c == 0 and column.is_unique and column.str.isdecimal().all()
        if not (column.name or numbers_rows or (column == "").all()):
            raise FlycircuitError(f"column {c + 1} has no heading; head it by its PN, or trial")
    trials = [
        column for column, name in zip(columns, named, strict=True) if column.name and not name
    ]
    groups = [rows for _, rows in table.groupby(trials, sort=False)] if trials else [table]
    trains = [
        (rows.index[0], name[1], _train(rows[str(c)].tolist(), f"column {name[1]}"))
        for rows in groups
        for c, name in enumerate(named)
        if name and len(rows)
    ]
    spikes = pd.DataFrame(trains, columns=["line", "pn", "times"], dtype=object).set_index("line")
    spikes, heading = spikes.explode("times"), f"times {units.pop()}".strip()
    return Spikes(heading, spikes["times"], spikes["pn"], [c.loc[spikes.index] for c in trials])


def _train(cells: list[str], place: str) -> list[str]:
    """Drop the padding. Rates, counts and trains that are padded with 0 would not ascend."""
    times = [cell for cell in cells if cell.casefold() not in ("", "nan", "na", "n/a", "-")]
    if faulty := [cell for cell in times if not is_number(cell)]:
        raise FlycircuitError(f"{place} holds {short(faulty[0])!r}, and no time; correct it")
    if (np.diff(rough_numbers(times)) <= 0).any():
        raise FlycircuitError(
            f"{place} is no train of spike times, as it does not ascend; sort it, and pad it with "
            "empty cells or NaN"
        )
    return times


# -- Read PN spike times from a table, in seconds and by trial.

# Further columns that tell trials apart, that describe a cell, and that describe a spike.
_CONDITION = layouts.numbered("concentration", "dilution", "dose", "condition", "block", "run")
_OF_CELL = re.compile(
    "^(pn|cell|neuron|unit|cluster|root|body|flywire)|^(name|id|type|class)$"
    "|glom|receptor|side|hemisphere|channel|electrode|tetrode|shank|quality|kslabel"
)
_OF_SPIKE = re.compile(
    r"(spike)?(amp|amplitude|peak|height|(half)?width|depth|isi|snr)s?\w?[vsma]?"
)
_OF_ROW = re.compile("|id|index|unnamed0|row|spike(id|index|idx|number|no)?")


def read_spike_times(
    path: StrPath, *, unit: str | None = None, key: str | None = None, decimal: str | None = None
) -> dict[str, dict[str, np.ndarray]]:
    """Sorted spike times in seconds, by trial and then by PN, each as the file names it.

    The heading gives the unit, as time_ms or "time (s)" does, or else `unit` must: "s", "ms" or
    "us". With no column of trials there is one, named "0". Where trials are numbered within each
    odour, a name joins both. `key` and `decimal` are as for `read_vectors`.
    """
    file = Path(path)
    with reading(file):
        sheet = open_table(file, decimal, key)
        if records := layouts.find_rows(sheet) or layouts.find_named_rows(sheet):
            heading, texts, pns, others = layouts.read_rows(records)
        elif records := layouts.find_columns(sheet):
            heading, texts, pns, others = layouts.read_columns(records)
        else:
            raise missing_headings(sheet, "pn and time_ms (or time_s), or PN0, PN1 and so on")
        per_second, is_spike = _per_second(heading, unit), texts.notna().to_numpy()
        if not is_spike.any():
            raise FlycircuitError("it lists no spikes")
        seconds = np.full(len(texts), np.nan)
        seconds[is_spike] = _times(texts[is_spike], decimal, records.sheet.separator) / per_second
        pns = _spelt_one_way(as_ids(pns))
        trials = _trials(others, pns)

    spikes: dict[str, dict[str, np.ndarray]] = {}
    for (trial, pn), train in pd.Series(seconds).groupby([trials.values, pns.values], sort=False):
        spikes.setdefault(trial, {})[pn] = np.sort(train.dropna().to_numpy())
    return spikes


def is_spike_table(path: StrPath) -> bool:
    """Whether the file's headings are those of spike times. False if it cannot be read."""
    file = Path(path)
    if suffix_of(file) not in (*TEXT, *WORKBOOKS, *SUFFIXES):
        return False
    try:
        with reading(file):
            return holds_spikes(open_table(file, first_bytes=1 << 16))
    except FlycircuitError:
        return False


def holds_spikes(sheet: Table) -> bool:
    """Whether it has PNs and times, and no features beside them."""
    records = layouts.find_rows(sheet)
    if records is None:
        return _holds_trains(sheet)
    is_known = has_headings([*PN, *TRIAL, *_CONDITION, "", "unnamed: 0", "index"])
    features = [
        heading
        for c, heading in enumerate(records.header)
        if not (is_known([heading]) or is_time(heading) or says_id(heading) or says_label(heading))
        if records.has_numbers(c)
    ]
    # Beside a column that says PN, one or two more are likely to describe the spike.
    return len(features) <= (2 if has_headings(["pn", "pn_id"])(records.header) else 0)


def _holds_trains(sheet: Table) -> bool:
    """Names such as PN0 may also be those of rates, which have no time's unit or ragged end."""
    if records := layouts.find_named_rows(sheet):
        return len({*map(len, records.first_rows)}) > 1
    if not (records := layouts.find_columns(sheet)):
        return False
    try:
        heading, times, pns, trials = layouts.read_columns(records)
    except FlycircuitError:
        return False
    return bool(unit_of(heading)) or (not trials and times.count() > pns.nunique())


def _per_second(heading: str, unit: str | None) -> float:
    written = unit_of(heading)
    if written and written not in PER_SECOND:
        raise FlycircuitError(
            f"its times are headed {short(heading)!r}; convert them to s, ms or us"
        )
    if unit is None:
        if not written:
            raise FlycircuitError(
                f"the heading {short(heading)!r} gives no unit of s, ms or us; give --time-unit "
                'ms or s (unit="ms" in Python), or head the column time_ms or time_s'
            )
        return PER_SECOND[written]
    per_second = PER_SECOND.get(str(unit).strip().casefold())
    if per_second is None:
        raise FlycircuitError(f'unit must be "s", "ms" or "us", not {short(unit)!r}')
    if written and PER_SECOND[written] != per_second:
        raise FlycircuitError(
            f"unit={unit!r} contradicts the heading {short(heading)!r}; leave unit out, or correct "
            "the heading"
        )
    return per_second


def _trials(columns: list[pd.Series], pns: pd.Series) -> pd.Series:
    """Name each spike's trial, and refuse any further column that may tell trials apart."""
    is_trial, is_condition = has_headings(TRIAL), has_headings(_CONDITION)
    naming = [column for column in columns if is_trial([str(column.name)])]
    trials = _trial_names(naming, pns.index)
    if conditions := [
        c for c in columns if is_condition([str(c.name)]) and not _follows(c, trials)
    ]:
        trials = _trial_names(naming + conditions, pns.index)
    for column in columns:
        heading = plain(str(column.name))
        if _follows(column, trials) or _OF_SPIKE.fullmatch(heading):
            continue
        if _OF_ROW.fullmatch(heading) and _numbers_rows(column, trials, pns):
            continue
        # SONATA numbers the cells within each population.
        if heading == "population" or {"PN", "KC"} <= set(map(kind_of, column.unique())):
            raise FlycircuitError(
                f"column {column.name} has other cells than PNs; delete their rows"
            )
        # A PN that has one value in several trials shows that the column describes it.
        if not (_follows(column, pns) and (_OF_CELL.search(heading) or not _follows(trials, pns))):
            raise FlycircuitError(
                f"column {column.name or 'with no heading'} differs within a trial; head it trial "
                "if it tells trials apart, or else delete it"
            )
    return trials


def _numbers_rows(column: pd.Series, trials: pd.Series, pns: pd.Series) -> bool:
    """Whether it numbers the spikes or the trains, and does not start again within a trial."""
    rows = pd.DataFrame({"number": column.values, "trial": trials.values, "pn": pns.values})
    trains = rows.drop_duplicates()
    is_of_trains = not trains.duplicated(["trial", "pn"]).any() and _follows(pns, column)
    return bool(column.str.isdecimal().all()) and (len(trains) == len(rows) or is_of_trains)


def _trial_names(columns: list[pd.Series], lines: pd.Index) -> pd.Series:
    for column in columns:
        refuse_summary(_spelt_one_way(column))
        if (column == "").any():
            line = (column == "").idxmax()
            raise FlycircuitError(f"line {line}, column {column.name} is empty; name its trial")
    if not columns:
        return pd.Series("0", lines)
    # The column of trials comes first, if it tells all trials apart.
    for column in sorted(columns, key=lambda c: not plain(str(c.name)).startswith("trial")):
        if all(_follows(other, column) for other in columns):
            return column
    return pd.Series(list(map(" ".join, zip(*columns, strict=True))), lines)


def _spelt_one_way(names: pd.Series) -> pd.Series:
    """Refuse Apple beside apple, or 1 beside 1.0, which may be one name or two."""
    spellings: dict[object, str] = {}
    for line, name in names.drop_duplicates().items():
        number = to_numbers([name], ".")[0]
        is_short_number = np.isfinite(number) and len(name) < 16
        letters = re.sub(r"[\s_]+|\b-\b(?!\d)|\.$", "", normalize("NFKC", name).casefold())
        key = number if is_short_number else letters
        if (first := spellings.setdefault(key, name)) != name:
            raise FlycircuitError(
                f"column {names.name} has both {short(first)!r} and, in line {line}, "
                f"{short(name)!r}; spell them alike if they are one, or else rename one"
            )
    return names


def _follows(column: pd.Series, other: pd.Series) -> bool:
    """Whether `other` determines it, as a PN does its glomerulus."""
    return bool(column.groupby(other.to_numpy()).nunique().max() == 1)


def _times(cells: pd.Series, decimal: str | None, separator: str) -> np.ndarray:
    texts = cells.tolist()
    times = to_numbers(texts, decimal or find_decimal_mark(texts, separator))
    faulty = cells[~np.isfinite(times)]
    if len(faulty):
        raise FlycircuitError(
            f"line {faulty.index[0]}, column {cells.name} holds {short(faulty.iloc[0])!r}, and no "
            "time; correct it, or delete the line"
        )
    return times
