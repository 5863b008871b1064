"""Read PN spike times from a table, in seconds and by trial."""

import re
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from flycircuit.data import spike_layouts as layouts
from flycircuit.data.arrow import SUFFIXES
from flycircuit.data.cell_types import kind_of
from flycircuit.data.headings import plain, says_id, says_label
from flycircuit.data.numbers import find_decimal_mark, to_numbers
from flycircuit.data.opening import reading, short, suffix_of
from flycircuit.data.records import (
    Table,
    as_ids,
    has_headings,
    missing_headings,
    open_table,
    refuse_summary,
)
from flycircuit.data.rows import TEXT, WORKBOOKS
from flycircuit.data.spike_layouts import PER_SECOND, PN, TRIAL, is_time, unit_of
from flycircuit.errors import FlycircuitError
from flycircuit.storage import StrPath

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
