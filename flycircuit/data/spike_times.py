"""Read PN spike times from a table with a row for each spike."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from flycircuit.data.headings import plain, says_id, says_label
from flycircuit.data.numbers import find_decimal_mark, to_numbers
from flycircuit.data.opening import listed, reading, short, suffix_of, warn
from flycircuit.data.records import (
    Records,
    as_ids,
    find_records,
    has_headings,
    missing_headings,
    refuse_summary,
)
from flycircuit.data.rows import TEXT, WORKBOOKS, Sheet, open_sheet
from flycircuit.errors import FlycircuitError
from flycircuit.storage import StrPath

_NUMBERINGS = ("", "_id", "_index", "_idx", "_number", "_no", "_name")
_CELLS = ("pn", "projection_neuron", "neuron", "cell", "unit", "cluster", "channel")
_PN = [cell + numbering for cell in _CELLS for numbering in _NUMBERINGS]
_PN += ["root_id", "body_id", "sender", "senders", "i", "id"]  # NEST has senders, and Brian2 i
_TRIALS = ("trial", "sweep", "odour", "odor", "stimulus", "repeat", "repetition", "rep")
_TRIAL = [trial + numbering for trial in _TRIALS for numbering in _NUMBERINGS]

_PER_SECOND = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "msecs", "millisecond", "milliseconds"), 1e3),
    **dict.fromkeys(("us", "μs", "usec", "microsecond", "microseconds"), 1e6),
}
_TIME = re.compile(r"(?:spikes? ?)?(?:timestamps?|times?|t|spikes?)(?: (.+)|(ms|msec|sec|us))?")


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
        sheet = open_sheet(file, decimal, key)
        records = _find(sheet)
        if records is None:
            raise missing_headings(sheet, "pn and time_ms (or time_s)")
        header = records.header
        times = [c for c, heading in enumerate(header) if _is_time(heading)]
        times = [c for c in times if _unit_of(header[c])] or times
        if len(times) > 1:
            found = listed(header[c] for c in times)
            raise FlycircuitError(f"it has several columns of times ({found}); keep one")
        time, pn = times[0], records.find(_PN)
        per_second = _per_second(header[time], unit)

        table = records.table({str(c): c for c in range(len(header))})
        if table.empty:
            raise FlycircuitError("it lists no spikes")
        columns = [table[str(c)].rename(short(heading)) for c, heading in enumerate(header)]
        assert pn is not None  # as _find saw to
        pns = as_ids(columns[pn])
        of_trials = [c for c, heading in enumerate(header) if has_headings(_TRIAL)([heading])]
        trials = _trial_names([columns[c] for c in of_trials], table.index)
        seconds = _times(columns[time], decimal, sheet.separator) / per_second

    unused = [own for c, own in enumerate(columns) if header[c] and c not in (time, pn, *of_trials)]
    if mixed := [c.name for c in unused if not (_follows(c, pns) or _follows(c, trials))]:
        warn(file, [f"column {listed(mixed)} is ignored, and its rows are pooled in each trial"])
    spikes: dict[str, dict[str, np.ndarray]] = {}
    for (trial, cell), own in seconds.groupby([trials, pns], sort=False):
        spikes.setdefault(trial, {})[cell] = np.sort(own.to_numpy())
    return spikes


def is_spike_table(path: StrPath) -> bool:
    """Whether the file's headings are those of spike times. False if it cannot be read."""
    file = Path(path)
    if suffix_of(file) not in (*TEXT, *WORKBOOKS):
        return False
    try:
        with reading(file):
            return holds_spikes(open_sheet(file, first_bytes=1 << 16))
    except FlycircuitError:
        return False


def holds_spikes(sheet: Sheet) -> bool:
    """Whether it has PNs and times, and no features beside them."""
    records = _find(sheet)
    if records is None:
        return False
    is_known = has_headings([*_PN, *_TRIAL, "", "unnamed: 0", "index"])
    features = [
        heading
        for c, heading in enumerate(records.header)
        if not (is_known([heading]) or _is_time(heading) or says_id(heading) or says_label(heading))
        if records.has_numbers(c)
    ]
    # Beside a column that says PN, one or two more are likely to describe the spike.
    return len(features) <= (2 if has_headings(["pn", "pn_id"])(records.header) else 0)


def _find(sheet: Sheet) -> Records | None:
    has_pn = has_headings(_PN)

    def is_header(cells: list[str]) -> bool:
        return len(cells) < 50 and has_pn(cells) and any(map(_is_time, cells))

    return find_records(sheet, is_header)


def _spaced(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", heading.casefold()))


def _is_time(heading: str) -> bool:
    """A bare "spikes" is a count, and a time_constant no spike's time."""
    match = _TIME.fullmatch(_spaced(heading))
    if not match:
        return False
    if match[1]:
        return match[1].split()[-1] in (*_PER_SECOND, "min", "samples", "steps", "frames")
    return bool(match[2]) or plain(heading) not in ("spike", "spikes")


def _unit_of(heading: str) -> str | None:
    """None for "times", and for a multiple such as "time (0.1 ms)"."""
    match = _TIME.fullmatch(_spaced(heading))
    rest = (match[1] or match[2] or "") if match else ""
    unit = rest.rpartition(" ")[2]
    return unit if unit in _PER_SECOND and not re.search(r"\d", rest) else None


def _per_second(heading: str, unit: str | None) -> float:
    own = _unit_of(heading)
    if unit is None:
        if own is None:
            raise FlycircuitError(
                f"the heading {short(heading)!r} gives no unit of s, ms or us; give --time-unit "
                'ms or s (unit="ms" in Python), or head the column time_ms or time_s'
            )
        return _PER_SECOND[own]
    given = _PER_SECOND.get(str(unit).strip().casefold())
    if given is None:
        raise FlycircuitError(f'unit must be "s", "ms" or "us", not {short(unit)!r}')
    if own is not None and _PER_SECOND[own] != given:
        raise FlycircuitError(
            f"unit={unit!r} contradicts the heading {short(heading)!r}; leave unit out, or correct "
            "the heading"
        )
    return given


def _trial_names(columns: list[pd.Series], lines: pd.Index) -> pd.Series:
    for column in columns:
        refuse_summary(column)
        if (column == "").any():
            line = (column == "").idxmax()
            raise FlycircuitError(f"line {line}, column {column.name} is empty; name its trial")
    if not columns:
        return pd.Series("0", lines)
    # The trial's own column comes first, if it tells all trials apart.
    for column in sorted(columns, key=lambda own: not plain(str(own.name)).startswith("trial")):
        if all(_follows(other, column) for other in columns):
            return column
    return columns[0].str.cat(columns[1:], sep=" ")


def _follows(column: pd.Series, other: pd.Series) -> bool:
    """Whether `other` determines it, as a PN does its glomerulus."""
    return bool(column.groupby(other).nunique().max() == 1)


def _times(cells: pd.Series, decimal: str | None, separator: str) -> pd.Series:
    texts = cells.tolist()
    times = to_numbers(texts, decimal or find_decimal_mark(texts, separator))
    faulty = cells[~np.isfinite(times)]
    if len(faulty):
        raise FlycircuitError(
            f"line {faulty.index[0]}, column {cells.name} holds {short(faulty.iloc[0])!r}, and no "
            "time; correct it, or delete the line"
        )
    return pd.Series(times, cells.index)
