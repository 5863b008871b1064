"""Find the spikes of a table that has a row for each spike, or a row or a column for each PN."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from flycircuit.data.headings import plain
from flycircuit.data.numbers import is_number, rough_numbers
from flycircuit.data.opening import listed, short
from flycircuit.data.records import Records, Table, as_names, find_records, has_headings
from flycircuit.data.rows import Sheet
from flycircuit.errors import FlycircuitError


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
