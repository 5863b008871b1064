"""Read PN spike times from a table, in seconds and by trial.

A table has a row for each spike, or a row or a column for each PN's train. Each layout is first
turned into `Spikes`, which has a row for each spike.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from flycircuit.data import sheets
from flycircuit.data.cell_types import kind_of
from flycircuit.data.headings import anatomy, has_heading, plain, says_id, says_label
from flycircuit.data.sheets import Sheet, Table, TextSheet, is_number, rough_numbers, to_numbers
from flycircuit.data.vectors import listed, reading, short, suffix_of
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.storage import StrPath


def _numbered(*nouns: str) -> list[str]:
    endings = ("", "_id", "_ids", "_index", "_idx", "_number", "_num", "_nr", "_no", "_name", "s")
    return [noun + ending for noun in nouns for ending in endings]


# NEST has senders, SONATA node_ids, Kilosort spike_clusters, and Brian2 i.
_PN = _numbered("pn", "projection_neuron", "neuron", "cell", "unit", "cluster", "spike_cluster")
_PN += [*_numbered("root", "body", "flywire", "sender", "node", "gid", "channel"), "i", "id"]
_TRIAL = _numbered("trial", "sweep", "odour", "odor", "odourant", "odorant", "stimulus", "stim")
_TRIAL += _numbered("repeat", "repetition", "rep")
# Further columns that tell trials apart, or that describe a cell, a spike or a row.
_CONDITION = _numbered("concentration", "dilution", "dose", "condition", "block", "run")
_OF_CELL = re.compile(
    "^(pn|cell|neuron|unit|cluster|root|body|flywire)|^(name|id|type|class)$"
    "|glom|receptor|side|hemisphere|channel|electrode|tetrode|shank|quality|kslabel"
)
_OF_GLOMERULUS = re.compile("glom|receptor|^(pn|cell|neuron|unit)?(type|name|instance|label)$")
_OF_SPIKE = re.compile(
    r"(spike)?(amp|amplitude|peak|height|(half)?width|depth|isi|snr)s?\w?[vsma]?"
)
_OF_ROW = re.compile("|id|index|unnamed0|row|spike(id|index|idx|number|no)?")

_PER_SECOND = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "msecs", "millisecond", "milliseconds"), 1e3),
    **dict.fromkeys(("us", "μs", "usec", "microsecond", "microseconds"), 1e6),
}
_UNITS = (*_PER_SECOND, "min", "samples", "steps", "frames", "ticks")
_TIME = re.compile(
    r"(?:spikes? ?)?(?:time ?stamps?|times?|t|spikes?|trains?)(?: (.+)|(m?sec|[mu]s))?"
)
_NTH_SPIKE = re.compile(r"(?:spikes?(?: ?times?)?|times)(?: (\D+?))? ?\d+(?: (\D+))?")
_CELL = re.compile(
    rf"((?:pn|neuron|cell|unit|cluster)[ _#-]*\d+|\d{{5,}})[ _(\[]*({'|'.join(_UNITS)})?[)\]:]?",
    re.IGNORECASE,
)


class Spikes(NamedTuple):
    """Columns of text, indexed by line, with a row for each spike. A silent PN's time is NaN."""

    heading: str  # of the times
    times: pd.Series
    pns: pd.Series
    others: list[pd.Series]


class Trial(NamedTuple):
    """Each PN's sorted spike times in seconds, and its glomerulus if the file gives one."""

    trains: dict[str, np.ndarray]
    glomeruli: dict[str, str]


def read_spike_times(
    path: StrPath, *, unit: str | None = None, key: str | None = None, decimal: str | None = None
) -> dict[str, Trial]:
    """Return the trials. They and their PNs are named as in the file.

    The heading gives the unit, as time_ms or "time (s)" does, or else `unit` must: "s", "ms" or
    "us". With no column of trials there is one, named "0". Where trials are numbered within each
    odour, a name joins both. `key` and `decimal` are as for `read_vectors`.
    """
    with reading(Path(path)):
        sheet = sheets.open_sheet(Path(path), decimal, key)
        if table := _find_rows(sheet) or _find_named_rows(sheet):
            spikes = _read_rows(table)
        elif table := _find_columns(sheet):
            spikes = _read_columns(table)
        else:
            needed = "pn and time_ms (or time_s), or PN0, PN1 and so on"
            raise sheets.missing_headings(sheet, needed)
        per_second, texts = _per_second(spikes.heading, unit), spikes.times.dropna()
        if texts.empty:
            raise FlycircuitError("it lists no spikes")
        times = to_numbers(texts, decimal or sheets.find_decimal_mark(texts, table.sheet.separator))
        sheets.refuse_cells(
            texts[~np.isfinite(times)], "holds {!r}, and no time; correct it, or delete the line"
        )
        pns = _spelt_one_way(sheets.as_ids(spikes.pns))
        trials = _trials(spikes.others, pns)

    seconds = np.full(len(pns), np.nan)
    seconds[spikes.times.notna()] = times / per_second
    by_name: dict[str, Trial] = {}
    glomeruli = _glomeruli(spikes.others)
    for (name, pn), train in pd.Series(seconds).groupby([trials.values, pns.values], sort=False):
        trial = by_name.setdefault(name, Trial({}, {}))
        trial.trains[pn] = np.sort(train.dropna().to_numpy())
        if glomeruli is not None:
            trial.glomeruli[pn] = glomeruli.iloc[train.index[0]]
    return by_name


def is_spike_table(path: StrPath) -> bool:
    """Tell whether a file's headings are those of spike times. False if it cannot be read."""
    file = Path(path)
    try:
        with reading(file):
            is_table = suffix_of(file) in (*sheets.TEXT, *sheets.WORKBOOKS, *sheets.ARROW)
            return is_table and holds_spikes(sheets.open_sheet(file))
    except FlycircuitError:
        return False


def holds_spikes(sheet: Sheet) -> bool:
    """Tell whether a sheet has PNs and times, and no features beside them."""
    if table := _find_rows(sheet):
        known = [*_PN, *_TRIAL, *_CONDITION, "", "unnamed: 0", "index"]
        features = [
            heading
            for c, heading in enumerate(table.header)
            if not (has_heading([heading], known) or _is_time(heading))
            if table.has_numbers(c) and not (says_id(heading) or says_label(heading))
        ]
        # Beside a column that says PN, one or two more are likely to describe the spike.
        return len(features) <= (2 if has_heading(table.header, ["pn", "pn_id"]) else 0)
    # Names such as PN0 may also be those of rates, which have no unit of time and no ragged end.
    if table := _find_named_rows(sheet):
        return len({*map(len, table.first_rows)}) > 1
    if not (table := _find_columns(sheet)):
        return False
    try:
        heading, times, pns, trials = _read_columns(table)
    except FlycircuitError:
        return False
    return bool(_unit_of(heading)) or (not trials and times.count() > pns.nunique())


def _is_time(heading: str) -> bool:
    """Tell a heading of spike times. A bare "spikes" is a count, and a time_constant is no time."""
    if not (match := _TIME.fullmatch(_spaced(heading))):
        return False
    if match[1]:
        return match[1].split()[-1] in _UNITS
    return bool(match[2]) or plain(heading) not in ("spike", "spikes", "train")


def _may_be_trains(heading: str) -> bool:
    return _is_time(heading) and bool(re.search(r"times\b|stamps|spikes|train", _spaced(heading)))


def _unit_of(heading: str) -> str:
    """Return the "ms" of time_ms, the "0 1 ms" of "time (0.1 ms)", or "" for a bare "times"."""
    match = _TIME.fullmatch(_spaced(heading))
    rest = (match[1] or match[2] or "") if match else ""
    return rest if re.search(r"\d", rest) else rest.rpartition(" ")[2]


def _spaced(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", heading.casefold()))


def _per_second(heading: str, unit: str | None) -> float:
    """Return how many of the file's units make a second."""
    written = _unit_of(heading)
    if written and written not in _PER_SECOND:
        raise FlycircuitError(
            f"its times are headed {short(heading)!r}; convert them to s, ms or us"
        )
    if unit is None and not written:
        raise FlycircuitError(
            f"the heading {short(heading)!r} gives no unit of s, ms or us; give --time-unit "
            'ms or s (unit="ms" in Python), or head the column time_ms or time_s'
        )
    per_second = _PER_SECOND.get(written if unit is None else str(unit).strip().casefold())
    if per_second is None:
        raise FlycircuitError(f'unit must be "s", "ms" or "us", not {short(unit)!r}')
    if written and _PER_SECOND[written] != per_second:
        raise FlycircuitError(
            f"unit={unit!r} contradicts the heading {short(heading)!r}; leave unit out, or correct "
            "the heading"
        )
    return per_second


def _find_rows(sheet: Sheet) -> Table | None:
    """Find a table with a column of PNs, and a spike or a train in each row."""

    def is_header(cells: list[str]) -> bool:
        cells = _one_heading_for_times(cells)
        return len(cells) < 50 and any(map(_is_time, cells)) and has_heading(cells, _PN)

    if (table := _find_with_units(sheet, is_header)) is None:
        return None
    header = _one_heading_for_times(table.header)
    if table.has_row_names and _may_be_trains(header[-1]) and not _are_row_names(table):
        header = header[1:]
    return replace(table, header=header)


def _find_named_rows(sheet: Sheet) -> Table | None:
    """Find rows with no header, each of which has a name such as PN0 and then its times."""
    first = sheets.find_table(sheet, lambda cells: bool(_CELL.fullmatch(cells[0])))
    if first is None or any(map(_CELL.fullmatch, filter(str.isidentifier, first.header[1:]))):
        return None
    table = Table(sheet, first.header_line - 1, ["pn", "times"])
    are_names = all(_CELL.fullmatch(name) and not name.isdecimal() for name in table.first_cells(0))
    return table if are_names else None


def _find_columns(sheet: Sheet) -> Table | None:
    """Find a table whose headings name PNs, such as PN0 or a connectome's id, and any trials."""

    def is_header(cells: list[str]) -> bool:
        others = (cell for cell in cells if cell and not _CELL.fullmatch(cell))
        return all(has_heading([c], [*_TRIAL, ""]) for c in others) and any(
            map(_CELL.fullmatch, cells)
        )

    return _find_with_units(sheet, is_header)


def _find_with_units(sheet: Sheet, is_header: Callable[[list[str]], bool]) -> Table | None:
    """Find the header, and join to it any row of units below it."""
    table = sheets.find_table(sheet, is_header) or _find_hidden_header(sheet, is_header)
    if table is None or not table.first_rows:
        return table
    below, header = table.first_rows[0], list(table.header)
    units = [_spaced(cell) for cell in below]
    if any(map(is_number, below)) or (any(units) and set(units).isdisjoint(_UNITS)):
        return table  # a row of dashes passes for units too
    for c, (heading, unit) in enumerate(zip(table.header, units, strict=False)):
        cell = _CELL.fullmatch(heading)
        above = (cell[2] or "").casefold() if cell else _unit_of(heading)
        if unit and above and _PER_SECOND.get(above) != _PER_SECOND.get(unit):
            raise FlycircuitError(f"{short(heading)!r} has the unit {unit} below it; keep one")
        if unit and not above and (cell or _is_time(heading)):
            header[c] += f" ({below[c].strip('()[]')})"
    line = next(line for line in table.sheet.head if line > table.header_line)
    return replace(table, header_line=line, header=header)


def _find_hidden_header(sheet: Sheet, is_header: Callable[[list[str]], bool]) -> Table | None:
    """Find NumPy's header, which is a comment, or one whose separator the short columns hid."""
    if not isinstance(sheet, TextSheet):
        return None
    for line, text in enumerate(islice(sheet.lines(), 20), start=1):
        for separator in "\t;, ":
            cells = (
                text.lstrip("#% ")
                .rstrip(separator + "\n")
                .split(None if separator == " " else separator)
            )
            if len(cells) > 1 and is_header(header := [cell.strip() for cell in cells]):
                body = sheet if text[0] in "#%" else TextSheet(sheet.data, separator)
                return sheets.table_below(body, line, header)
    return None


def _one_heading_for_times(header: list[str]) -> list[str]:
    """Put one heading in the place of spike_1, spike_2 and so on, at the end of a header."""
    units, end = set(), len(header)
    while end and (nth := _NTH_SPIKE.fullmatch(_spaced(header[end - 1]))):
        units.add(nth[1] or nth[2] or "")
        end -= 1
    return [*header[:end], f"times {units.pop()}".strip()] if len(units) == 1 else header


def _are_row_names(table: Table) -> bool:
    """Tell R's rows, which have a name with no heading, from trains of two spikes."""
    rows, pns = table.first_rows, table.first_cells(table.find(_PN) or 0)
    is_ragged, has_repeats = len({*map(len, rows)}) > 1, len({*table.first_cells(0)}) < len(rows)
    if is_ragged or has_repeats or (rough_numbers(pns) % 1).any():
        return False
    if len(set(pns)) == len(pns) and all(map(is_number, pns)):
        raise FlycircuitError(
            "its rows have one cell more than its header; head a column of row names index, or "
            "the spikes of a train spike_1, spike_2 and so on"
        )
    return True


def _read_rows(table: Table) -> Spikes:
    """Read a spike from each row, or a train: a list in one cell, or the rest of the row."""
    header, pn = table.header, table.find(_PN) or 0
    times = [c for c, heading in enumerate(header) if _is_time(heading)]
    time, *rivals = [c for c in times if _unit_of(header[c])] or times
    if rivals:
        found = listed(header[c] for c in (time, *rivals))
        raise FlycircuitError(f"it has several columns of times ({found}); keep one")
    if (
        time == len(header) - 1
        and _may_be_trains(header[time])
        and isinstance(table.sheet, TextSheet)
    ):
        width = max((len(cells) for _, cells in table.sheet.rows(table.header_line)), default=0)
        table = replace(table, header=header + [""] * (width - len(header)))
    rows = table.read()

    if len(table.header) > len(header):
        if (twice := rows.iloc[:, :time].duplicated()).any():  # as with decimal commas
            raise FlycircuitError(
                f"its rows run past its header as trains do, but line {twice.idxmax()} is a PN's "
                "second row; give each PN one row in a trial, or each spike"
            )
        trains = zip(rows.index, rows.iloc[:, time:].to_numpy().tolist(), strict=True)
        rows[time] = [_train(cells, f"line {line}") for line, cells in trains]
    elif len(rows) and (lists := _lists(rows[time], _may_be_trains(header[time]))):
        rows[time] = lists
    rows = rows.iloc[:, : len(header)].explode(time)
    columns = {c: rows[c].rename(short(heading)) for c, heading in enumerate(header)}
    return Spikes(header[time], columns.pop(time), columns.pop(pn), list(columns.values()))


def _lists(cells: pd.Series, may_be_trains: bool) -> list[list[str]] | None:
    """Split cells such as "[0.1, 0.2]" or "0.1 0.2". Return None if each is one time."""
    has_brackets = any(cell.startswith("[") for cell in cells)
    if not has_brackets and (not may_be_trains or all(map(is_number, cells))):
        return None
    has_spaces = not has_brackets and cells.str.contains(r"[;\s]").any()  # so commas are decimal
    marks = r",?[;\s]+" if has_spaces else r"[,;\s]+"
    lists = [[*filter(None, re.split(marks, cell.strip("[]")))] for cell in sheets.as_names(cells)]
    return lists if has_brackets or max(map(len, lists)) > 1 else None


def _read_columns(table: Table) -> Spikes:
    """Read a train from each column, or one for each trial."""
    rows = table.read()
    cells = {c: cell for c, cell in enumerate(map(_CELL.fullmatch, table.header)) if cell}
    if table.sheet.separator == " " and (rows == "").any(axis=None):
        raise FlycircuitError("spaces cannot show which columns have ended; separate them by tabs")
    if len(units := {(cell[2] or "").casefold() for cell in cells.values()}) > 1:
        raise FlycircuitError("its columns differ in their units; give them all the same one")
    if len({cell[1] for cell in cells.values()}) < len(cells):
        raise FlycircuitError("two columns are headed by the same PN; keep one")
    for c, column in rows.items():
        numbers_rows = c == 0 and column.is_unique and column.str.isdecimal().all()
        if not (table.header[c] or numbers_rows or (column == "").all()):
            raise FlycircuitError(f"column {c + 1} has no heading; head it by its PN, or trial")

    trials = [rows[c].rename(short(h)) for c, h in enumerate(table.header) if h and c not in cells]
    groups = [group for _, group in rows.groupby(trials, sort=False)] if trials else [rows]
    trains = [
        (group.index[0], cell[1], _train(group[c].tolist(), f"column {cell[1]}"))
        for group in filter(len, groups)
        for c, cell in cells.items()
    ]
    spikes = pd.DataFrame(trains, columns=["line", "pn", "times"], dtype=object).set_index("line")
    spikes, heading = spikes.explode("times"), f"times {units.pop()}".strip()
    return Spikes(heading, spikes["times"], spikes["pn"], [c.loc[spikes.index] for c in trials])


def _train(cells: list[str], place: str) -> list[str]:
    """Drop a train's padding. Rates, counts and trains that are padded with 0 would not ascend."""
    times = [cell for cell in cells if cell.casefold() not in ("", "nan", "na", "n/a", "-")]
    if faulty := [cell for cell in times if not is_number(cell)]:
        raise FlycircuitError(f"{place} holds {short(faulty[0])!r}, and no time; correct it")
    if (np.diff(rough_numbers(times)) <= 0).any():
        raise FlycircuitError(
            f"{place} is no train of spike times, as it does not ascend; sort it, and pad it with "
            "empty cells or NaN"
        )
    return times


def _trials(columns: list[pd.Series], pns: pd.Series) -> pd.Series:
    """Name each spike's trial, and refuse any further column that may tell trials apart."""
    naming = [column for column in columns if has_heading([column.name], _TRIAL)]
    trials = _trial_names(naming, pns.index)
    conditions = [column for column in columns if has_heading([column.name], _CONDITION)]
    if varied := [column for column in conditions if not _follows(column, trials)]:
        trials = _trial_names(naming + varied, pns.index)
    for column in columns:
        heading = plain(column.name)
        if _follows(column, trials) or _OF_SPIKE.fullmatch(heading):
            continue
        if _OF_ROW.fullmatch(heading) and _numbers_rows(column, trials, pns):
            continue
        kinds = set(map(kind_of, column.unique())) - {""}
        # SONATA numbers the cells within each population.
        if heading == "population" or kinds > {"PN"}:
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


def _glomeruli(columns: list[pd.Series]) -> pd.Series | None:
    """Return the first column that gives each PN's glomerulus, its receptor or its type."""
    headed = [column for column in columns if _OF_GLOMERULUS.search(plain(column.name))]
    named = [column for column in headed if any(anatomy(column.unique().tolist()))]
    return next(iter(named or headed), None)


def _trial_names(columns: list[pd.Series], lines: pd.Index) -> pd.Series:
    if not columns:
        return pd.Series("0", lines)
    for column in columns:
        sheets.refuse_summary(_spelt_one_way(column).drop_duplicates())
        sheets.refuse_cells(column[column == ""], "is empty; name its trial")
    # The column of trials comes first, if it tells all trials apart.
    for column in sorted(columns, key=lambda c: not plain(c.name).startswith("trial")):
        if all(_follows(other, column) for other in columns):
            return column
    return pd.Series(list(map(" ".join, zip(*columns, strict=True))), lines)


def _numbers_rows(column: pd.Series, trials: pd.Series, pns: pd.Series) -> bool:
    """Tell whether it numbers the spikes or the trains, and does not start again within a trial."""
    rows = pd.DataFrame({"number": column.values, "trial": trials.values, "pn": pns.values})
    trains = rows.drop_duplicates()
    is_of_trains = not trains.duplicated(["trial", "pn"]).any() and _follows(pns, column)
    return bool(column.str.isdecimal().all()) and (len(trains) == len(rows) or is_of_trains)


def _spelt_one_way(names: pd.Series) -> pd.Series:
    """Refuse Apple beside apple, or 1 beside 1.0, which may be one name or two."""
    spellings: dict[object, str] = {}
    for line, name in names.drop_duplicates().items():
        number = to_numbers([name], ".")[0]
        letters = re.sub(r"[\s_]+|\b-\b(?!\d)|\.$", "", normalize("NFKC", name).casefold())
        key = number if np.isfinite(number) and len(name) < 16 else letters
        if (first := spellings.setdefault(key, name)) != name:
            raise FlycircuitError(
                f"column {names.name} has both {short(first)!r} and, in line {line}, "
                f"{short(name)!r}; spell them alike if they are one, or else rename one"
            )
    return names


def _follows(column: pd.Series, other: pd.Series) -> bool:
    """Tell whether `other` determines the column, as a PN does its glomerulus."""
    return bool(column.groupby(other.to_numpy()).nunique().max() == 1)
