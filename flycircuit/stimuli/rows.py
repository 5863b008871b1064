"""Rows of input, from whatever a user gives to the PNs' activity x that both engines run.

1. `as_table` reads an array, a DataFrame or a list of rows as a table of numbers.
2. `table_for` looks up odours' names, averages imaged trials, and puts the columns in order.
3. `checked_table` also refuses numbers that are not in Hz, where the circuit takes rates.
4. `activity` applies the circuit's input transform, and gives a value to each PN.

`Stimuli` is what the rest of the package sees of the result. `Rows` is its steady kind.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from flycircuit.circuit.cells import pn_count, pn_features, silenced_pns
from flycircuit.circuit.circuit import Circuit
from flycircuit.circuit.schema import IMAGED
from flycircuit.data import odours
from flycircuit.data.headings import (
    Names,
    anatomy,
    places_of,
    refuse_hemibrain_names,
    says_other_than_rate,
)
from flycircuit.data.vectors import Row, Vectors, spelled_out
from flycircuit.stimuli import imaging
from flycircuit.support.errors import FlycircuitError, unknown, warn
from flycircuit.support.resources import require_memory
from flycircuit.support.units import RATE, has_unit, read_amount, unit_of

_NO_GLOMERULUS = {"or33b"}  # a receptor of Hallem & Carlson's, which shares two others' neurons
# What pandas, R, MATLAB and Polars put before the number of a column that has no name.
_PLACEHOLDERS = ("", "Unnamed: ", "V", "Var", "column_")

SAMPLE = 2000  # inputs that a model's calibration is taken over
MOST_KEPT = 2**21  # numbers in a table of input that a model keeps, which is 8 MB

BLOCK = 2048  # rows converted at a time, so that no large input is ever copied whole
IN_HERTZ = ("receptors", "pn_rates")  # the transforms that pass changes in rate on as they are
TAKE_HERTZ = ("olsen", *IN_HERTZ)
WEAKEST = 10  # Hz. Every bundled odour moves some receptor by 19 Hz or more

# Olsen, Bhandawat & Wilson 2010. Their maximum rate, 165 Hz, is the circuit's pn.gain.
OLSEN_EXPONENT = 1.5
OLSEN_HALF_MAXIMUM = 12.0  # Hz
OLSEN_SUPPRESSION = 10.63 / 190  # for each Hz of all receptors together


class Clock(NamedTuple):
    """The steps of a trial, counted from the stimulus's onset."""

    steps: np.ndarray
    duration: int
    dt: float

    @property
    def during(self) -> np.ndarray:
        return (self.steps >= 0) & (self.steps < self.duration)

    def span(self, name: str, time: float) -> float:
        """Return a time within the stimulus, in steps that need not be whole."""
        if time < self.dt * (1 - 1e-6):
            raise FlycircuitError(f"{name} is shorter than simulation.dt, {self.dt * 1e3:g} ms")
        return round(time / self.dt, 6)


class Frames(NamedTuple):
    """The PNs' activity through each trial, as a series of rows that each last `steps`."""

    of_trials: Callable[[slice | np.ndarray], np.ndarray]
    steps: int
    first_step: int  # before it, the PNs rest whatever the frame


@dataclass(frozen=True, eq=False)
class NamedRows:
    """The named rows that a model was made from. A name means these before any bundled odour.

    They are in the circuit's order of columns. A name that stood for several rows has one of NaN.
    """

    names: tuple[str, ...] = ()
    values: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))

    def joined(self, table: Vectors) -> "NamedRows":
        """Return these rows and the table's, less those that are only numbered."""
        if isinstance(table.names, range):
            return self
        added = [(str(name).strip(), at) for at, name in enumerate(table.names)]
        added = [(name, at) for name, at in added if name and not name.isdecimal()]
        if (len(self.names) + len(added)) * table.values.shape[1] > MOST_KEPT:
            # Keep what a bundled odour could be taken for. Any other name is then refused.
            kept = {name for name in dict(added) if is_bundled(name) or name in self._places}
            added = [(name, at) for name, at in added if name in kept]
        rows = dict(zip(self.names, self.values, strict=True))
        for name, at in added:
            row = table.values[at].astype(np.float32)
            rows[name] = row if _same_row(rows.get(name, row), row) else row * np.nan
        return NamedRows(tuple(rows), np.array(list(rows.values()))) if added else self

    def find(self, name: str) -> np.ndarray | None:
        """Return the row of this name or, failing that, of another name for the same substance."""
        found = self._places.get(name.strip()) or self._synonyms.get(_substance(name))
        if not found:
            return None
        if not all(_same_row(self.values[found[0]], self.values[at]) for at in found):
            raise FlycircuitError(
                f"{name!r:.60} stands for several different rows that this model was made from; "
                "give the row itself, or give each row its own name"
            )
        return self.values[found[0]]

    @cached_property
    def _places(self) -> dict[str, Sequence[int]]:
        return {name: [at] for at, name in enumerate(self.names)}

    @cached_property
    def _synonyms(self) -> dict[int | str, list[int]]:
        places: dict[int | str, list[int]] = {}
        for at, name in enumerate(self.names):
            in_full = re.sub(r" \(\d?-?[A-Z]{2,5}\)$", "", name)  # of "3-octanol (OCT)"
            for substance in set(map(_substance, {name, in_full})):
                places.setdefault(substance, []).append(at)
        return places


class Stimuli(ABC):
    """Named trials with a time course: all that the package knows of what a user presents.

    A `Protocol` is the general case. `Rows` is the quick one, for any number of steady rows.
    """

    names: Sequence[Any]
    baseline: float | None = None  # None leaves it to the circuit, as for the duration
    duration: float | None = None
    after: float = 0
    carry: bool = False

    @property
    def _replayed(self) -> bool:
        """Return whether these are the PNs' own spike times."""
        return False

    @abstractmethod
    def _frames(self, model: Any, clock: Clock, check: Callable[[np.ndarray], None]) -> Frames:
        """Return the trials' activity for a Model, once `check` has seen all of it."""

    @abstractmethod
    def _steady_rows(self, model: Any) -> np.ndarray | None:
        """Return each trial's row, or None unless all are steady and have the circuit's timing."""

    @abstractmethod
    def _typical_rows(self, circuit: Circuit) -> Vectors:
        """Return the rows that a bare circuit is sized and calibrated on."""

    @abstractmethod
    def _named_rows(self, circuit: Circuit, known: NamedRows) -> NamedRows:
        """Return the `known` rows, and those to which these stimuli give a name."""


class Rows(Stimuli):
    """One steady row for each trial, in the order of the columns of a Circuit or a Model."""

    def __init__(self, source: Any, stimuli: Any) -> None:
        width = getattr(source, "circuit", source).input.features
        # Without headings or a known width, flat numbers might be a column.
        if is_lone_row(stimuli) and (headings_of(stimuli) or len(stimuli) == width):
            stimuli = [stimuli]
        self.table = checked_table(source, stimuli)
        self.names = self.table.names
        self._listed = stimuli if isinstance(stimuli, list | tuple) else ()
        self._are_odours = bool(odour_names(stimuli))

    @classmethod
    def checked(cls, rows: np.ndarray, names: Any = None) -> "Rows":
        """Wrap rows that were converted and checked already, such as some of a larger set."""
        wrapped = cls.__new__(cls)
        wrapped.names = range(len(rows)) if names is None else names
        wrapped.table = Vectors(rows, wrapped.names)  # type: ignore[arg-type]
        wrapped._listed, wrapped._are_odours = (), False
        return wrapped

    def _frames(self, model: Any, clock: Clock, check: Callable[[np.ndarray], None]) -> Frames:
        circuit, rows = model.circuit, self.table.values
        for x in _transformed(circuit, rows):
            check(x)
        onset = -int(clock.steps[0])
        return Frames(lambda trials: activity(circuit, rows[trials]), len(clock.steps), onset)

    def _steady_rows(self, model: Any) -> np.ndarray:
        return self.table.values

    def _typical_rows(self, circuit: Circuit) -> Vectors:
        refuse_clashes(circuit, self._listed, self._named_rows(circuit, NamedRows()))
        return self.table

    def _named_rows(self, circuit: Circuit, known: NamedRows) -> NamedRows:
        if self._are_odours:
            return known
        # In a list, a Series or a table's row has its own name.
        names = [str(getattr(row, "name", None) or "") for row in self._listed]
        return known.joined(Vectors(self.table.values, names) if names else self.table)


def steady(model: Any, stimuli: Stimuli, task: str) -> Rows:
    """Return the stimuli as steady rows, for a task that can follow no time course."""
    if (rows := stimuli._steady_rows(model)) is None:
        raise FlycircuitError(
            f"{task} takes steady stimuli with the circuit's own timing; spike times and other "
            "time courses need the spiking engine"
        )
    return Rows.checked(rows, stimuli.names)


def checked_table(source: Any, stimuli: Any) -> Vectors:
    """Return `table_for` a Circuit or a Model, with the model's names and on the right scale."""
    circuit = getattr(source, "circuit", source)
    table = table_for(circuit, stimuli, getattr(source, "named_rows", None))
    rows = table.values[:0] if odour_names(stimuli) or has_unit(stimuli) else table.values
    if isinstance(stimuli, list | tuple):
        rows = table.values[[not (isinstance(row, str) or has_unit(row)) for row in stimuli]]
    check_hertz(circuit, [rows] if len(rows) else [], getattr(source, "sample", None))
    return table


def table_for(circuit: Circuit, stimuli: Any, known: NamedRows | None = None) -> Vectors:
    """Return a table in the circuit's order of columns. A name is a `known` row, or an odour."""
    if names := odour_names(stimuli):
        found = [known.find(name) if known else None for name in names]
        if bundled := [name for name, row in zip(names, found, strict=True) if row is None]:
            table = table_for(circuit, _odours_for(circuit, bundled, known))
            if len(bundled) == len(names):
                return table
            looked_up = iter(table.values)
            found = [next(looked_up) if row is None else row for row in found]
        return Vectors(np.array(found), names)
    if isinstance(stimuli, list | tuple) and not all(map(headings_of, stimuli)):
        stimuli = _beside_bare_rows(circuit, stimuli, known)
    columns = circuit.input.columns
    is_imaged = circuit.input.transform in IMAGED
    table = imaged_table(circuit, stimuli) if is_imaged else as_table(stimuli, columns)
    if circuit.input.transform in TAKE_HERTZ:
        _refuse_other_measures(table.columns or (), columns)
    if is_imaged or circuit.input.transform in IN_HERTZ:
        table = completed(table, circuit.input)
    else:
        table = arranged(table, columns, circuit.input.glomeruli)
    as_rows(table.values, circuit.input.features)
    # Only a table with headings must have its solvent, so these rows can be given again.
    return replace(table, columns=None) if is_imaged else table


def as_table(stimuli: Any, features: Sequence[str] = ()) -> Vectors:
    """Return any rows of numbers as a table. Rows that have no names are numbered.

    A frame's columns that are known as `features` are never taken for ids or labels.
    """
    if (table := named_table(stimuli, features)) is not None:
        return table
    rows = as_rows(stimuli)
    return Vectors(rows, range(len(rows)))  # type: ignore[arg-type]


def imaged_table(circuit: Circuit, stimuli: Any) -> Vectors:
    """Return a row of dF/F for each stimulus, from a table that may have flies, trials and gaps."""
    return imaging.stimulus_means(circuit, raw_responses(stimuli))


def raw_responses(stimuli: Any) -> Vectors:
    """Return every row of an imaged table, under its stimulus's name."""
    return _responses(stimuli) if is_labelled_table(stimuli) else table_with_gaps(stimuli)


def table_with_gaps(stimuli: Any) -> Vectors:
    """Return `as_table`, but keep the gaps and the dilutions of what may be an imaged table.

    Whether they are a fault is known only once the table meets a circuit.
    """
    try:
        return as_table(stimuli)
    except FlycircuitError:
        with suppress(FlycircuitError):
            if all(anatomy((table := _responses(stimuli)).columns or [""])):
                return table
        raise


def named_table(stimuli: Any, features: Sequence[str] = ()) -> Vectors | None:
    """Return the table in a DataFrame, a labelled array or a list of named rows, or else None."""
    if isinstance(stimuli, Vectors):
        return replace(stimuli, values=as_rows(stimuli.values))
    if is_frame(stimuli):
        from flycircuit.data.tables import from_frame  # pandas is slow to import

        return from_frame(stimuli, features)
    if hasattr(stimuli, "indexes") and getattr(stimuli, "ndim", None) == 2:
        down = stimuli.dims[0]
        labels = [
            n for n in ("stimulus", down) if n in stimuli.coords and stimuli[n].dims == (down,)
        ]
        names = stimuli[labels[0]].values.astype(str).tolist() if labels else range(len(stimuli))
        return Vectors(as_rows(stimuli), names, columns=headings_of(stimuli))  # type: ignore[arg-type]
    if isinstance(stimuli, list | tuple) and stimuli and all(map(headings_of, stimuli)):
        first = headings_of(stimuli[0]) or []
        rows = [arranged(_one_row(row), first).values[0] for row in stimuli]
        return Vectors(as_rows(rows), range(len(rows)), columns=first)  # type: ignore[arg-type]
    return None


def as_rows(stimuli: Any, width: int | None = None) -> np.ndarray:
    """Return a numeric matrix with a row for each stimulus. One that is given is not copied."""
    if is_frame(stimuli):
        stimuli = as_table(stimuli).values
    if issparse(stimuli):
        require_memory(math.prod(stimuli.shape) * stimuli.dtype.itemsize, "making the input dense")
        stimuli = stimuli.toarray()
    try:
        rows = np.asarray(_bare_numbers(stimuli))
        if rows.dtype.kind not in "buifc":
            rows = rows.astype(np.float64)
    except FlycircuitError:
        raise
    except (TypeError, ValueError) as error:
        raise FlycircuitError(f"the input must be a table of numbers: {error!s:.150}") from error
    if rows.dtype.kind == "c":
        raise FlycircuitError("Complex data not supported: the input must hold real numbers")
    if rows.ndim != 2:
        raise FlycircuitError(
            f"the input has shape {rows.shape}. Reshape your data to one row for each stimulus"
        )
    if 0 in rows.shape:
        raise FlycircuitError(f"the input is empty: its shape is {rows.shape}")
    if width not in (None, rows.shape[1]):
        raise FlycircuitError(f"the input has {rows.shape[1]} columns, but {width} are expected")
    return rows


def headings_of(row: Any) -> list[str] | None:
    """Return the features' names, if this is a table's Row, a pandas Series or a labelled array."""
    if isinstance(row, Row):
        return row.columns
    if hasattr(row, "indexes"):
        index = row.indexes.get(row.dims[-1], ()) if getattr(row, "ndim", 0) else ()
    else:
        index = row.index if hasattr(row, "iloc") and row.ndim == 1 else ()
    names = [name.decode() if isinstance(name, bytes) else name for name in index]  # as in HDF5
    return names if names and all(isinstance(name, str) for name in names) else None


def is_lone_row(stimuli: Any) -> bool:
    """Return whether this is a flat list of numbers, such as a Series."""
    is_flat = isinstance(stimuli, list | tuple) or getattr(stimuli, "ndim", None) == 1
    return is_flat and len(stimuli) > 0 and all(isinstance(n, Real) for n in stimuli)


def odour_names(stimuli: Any) -> list[str]:
    """Return the names, if `stimuli` is one or a list of them, and otherwise none."""
    if isinstance(stimuli, str):
        return [stimuli]
    is_flat = isinstance(stimuli, list | tuple) or getattr(stimuli, "ndim", None) == 1
    return list(map(str, stimuli)) if is_flat and all(isinstance(s, str) for s in stimuli) else []


def arranged(table: Vectors, columns: Names, glomeruli: Names = ()) -> Vectors:
    """Put the table in the order of `columns`, each of which also goes by its glomerulus.

    Where either side has no names, the table stays as it is.
    """
    known = [names for names in (columns, glomeruli) if any(names)]
    if not (table.columns and known):
        return table
    wanted = [next(filter(None, names), "") for names in zip(*known, strict=True)]
    if list(table.columns) == wanted:
        return table
    found = places_of(table.columns, columns, glomeruli)
    if all(at is None for at in found):
        if _are_placeholders(table.columns) or _are_placeholders(wanted):
            return replace(table, columns=None)
        remedy = "to take them in their order, give --by-place (by_place=True of read_vectors, "
        remedy += "which takes a DataFrame too)"
        if len(found) != len(wanted):
            remedy = f"it has {len(found)} columns, but {len(wanted)} are expected"
        if len(found) == 1 or any(anatomy(list(map(str, table.names[:3])))):
            remedy += ". If its rows are receptors or glomeruli, give each of those a column"
        raise FlycircuitError(
            f"no column of the input ({_first_few(table.columns)}) has a name that is known here "
            f"({_first_few(wanted)}); {remedy}"
        )

    sources = {at: column for column, at in reversed(list(enumerate(found))) if at is not None}
    missing = [name for at, name in enumerate(wanted) if at not in sources]
    used = set(sources.values())
    extra = [name for column, name in enumerate(table.columns) if column not in used]
    if missing or extra:
        faults = [f"lacks {_first_few(missing)}"] * bool(missing)
        faults += [f"has the unknown or repeated {_first_few(extra)}"] * bool(extra)
        raise FlycircuitError(
            f"the input's columns go by name, but it {', and '.join(faults)}; correct the "
            "headings, leave a column out with --skip, or set the circuit's input.columns"
        )
    order = [sources[at] for at in range(len(wanted))]
    return replace(table, values=table.values[:, order], columns=wanted)


def completed(table: Vectors, settings: Any) -> Vectors:
    """Return the table `arranged` by a circuit's `input`, with any absent glomeruli at rest."""
    headings, columns, glomeruli = list(table.columns or ()), settings.columns, settings.glomeruli
    found = places_of(headings, columns, glomeruli) if headings != list(columns) else []
    is_whole = set(found) == set(range(len(glomeruli)))
    if not glomeruli or is_whole or all(at is None for at in found):
        return arranged(table, columns, glomeruli)
    is_imaged = settings.transform in IMAGED
    kept = [
        at is not None or not (len(names) == 1 if is_imaged else names == _NO_GLOMERULUS)
        for at, names in zip(found, anatomy(headings), strict=True)
    ]
    resting = [name for at, name in enumerate(glomeruli) if at not in found]
    values = np.pad(table.values[:, kept], ((0, 0), (0, len(resting))))
    all_headings = [*compress(headings, kept), *resting]
    whole = arranged(replace(table, values=values, columns=all_headings), columns, glomeruli)
    if resting and settings.missing_glomeruli == "refuse" and not is_imaged:
        raise FlycircuitError(
            f"the input lacks {len(resting)} of {len(glomeruli)} glomeruli "
            f"({_first_few(resting)}); to keep them at rest, so that fewer KCs fire, set "
            'input.missing_glomeruli to "rest"'
        )
    if not all(kept):
        lost = [h for h, is_kept in zip(headings, kept, strict=True) if not is_kept]
        refuse_hemibrain_names(lost, "the input")
        warn(
            f"this model has no PNs for {_first_few(lost)}, which is left out"
            if is_imaged
            else "Or33b has no glomerulus of its own, so its column is left out"
        )
    return whole


def is_bundled(name: str) -> bool:
    return odours.number_of(name) is not None


def refuse_clashes(circuit: Circuit, names: Iterable[Any], known: NamedRows) -> None:
    """Refuse a bundled odour's name beside another row of that name, as either may be meant."""
    for name in names:
        if isinstance(name, str) and clashes(circuit, name, known):
            raise FlycircuitError(
                f"{name!r:.60} names both a bundled odour and one of these rows; rename the row, "
                "or give it in place of the name"
            )


def clashes(circuit: Circuit, name: str, known: NamedRows) -> bool:
    """Return whether this names both a known row and a bundled odour that differs from it."""
    if (row := known.find(name)) is None:
        return False
    try:
        return not np.allclose(row, table_for(circuit, name).values[0], atol=1e-3)
    except FlycircuitError:  # so it can only mean the row
        return False


def check_hertz(circuit: Circuit, tables: Sequence[np.ndarray], seen: np.ndarray | None) -> None:
    """Refuse numbers on another scale than Hz, unless they are among the rows `seen` before.

    The tables count together, so that weak odours pass beside a strong one.
    """
    if circuit.input.transform not in TAKE_HERTZ or not tables:
        return
    peak = max(max(float(rows.max()), -float(rows.min())) for rows in tables)
    if not 0 < peak < 5 * WEAKEST:
        return
    rows = np.concatenate([sample_rows(rows) for rows in tables], dtype=np.float32)
    are_z_scores = abs(rows.mean()) < 0.02 and abs(rows.std() - 1) < 0.1
    # Whole numbers are counts of spikes, unless they only mark some receptors as on.
    are_counts = not (rows % 1).any() and (peak > 1 or np.ptp(rows) == 0)
    # One value in 500 must be that strong, so that an outlier does not pass for a rate.
    reaches_hertz = 500 * np.sum(np.abs(rows) >= WEAKEST) >= np.count_nonzero(rows)
    if not are_z_scores and (reaches_hertz or are_counts):
        return
    if seen is None or not {row.tobytes() for row in rows} <= {row.tobytes() for row in seen}:
        raise FlycircuitError(
            "this circuit takes changes in firing rate in Hz, but the input's largest is "
            f'{peak:.3g}; for dF/F, set adult\'s input.transform to "calcium". Scale other '
            "responses by multiplying them, so that the strongest are 200 to 350 Hz. For a truly "
            "weak odour, list it beside a stronger one, or write 0.01 * Stimulus(stronger)"
        )


def activity(circuit: Circuit, stimuli: ArrayLike) -> np.ndarray:
    """Return the PNs' activity x as trials × PNs, which is all of `activity_blocks` at once."""
    rows = table_for(circuit, stimuli).values
    x = np.empty((len(rows), pn_count(circuit)), np.float32)
    for index, block in enumerate(_transformed(circuit, rows)):
        x[index * BLOCK : (index + 1) * BLOCK] = block
    return x


def activity_blocks(circuit: Circuit, stimuli: ArrayLike) -> Iterator[np.ndarray]:
    """Yield the activity x of each PN in each trial, in blocks. A PN fires at pn.gain * |x|.

    With the transforms "receptors" and "calcium", x is that of the PN's receptor neurons.
    """
    yield from _transformed(circuit, table_for(circuit, stimuli).values)


def check_rows(circuit: Circuit, stimuli: ArrayLike) -> None:
    """Name any faulty row by its place in the input, before rows are sampled or shuffled."""
    for _ in activity_blocks(circuit, stimuli):
        pass


def resting_activity(circuit: Circuit) -> np.ndarray:
    """Return each PN's x with no stimulus."""
    x = np.full(pn_count(circuit), circuit.pn.spontaneous / circuit.pn.gain, np.float32)
    x[silenced_pns(circuit)] = 0
    return x


def olsen(responses: np.ndarray) -> np.ndarray:
    """Return a PN's share of its top rate, from the receptors' odour-evoked changes in Hz.

    x = r^1.5 / (r^1.5 + 12^1.5 + s^1.5), with s = 10.63 sum(r) / 190. A receptor that the
    odour inhibits counts as 0, in the sum too.
    """
    excited = np.maximum(responses, 0, dtype=np.float64)
    direct = excited**OLSEN_EXPONENT
    lateral = (OLSEN_SUPPRESSION * excited.sum(axis=1, keepdims=True)) ** OLSEN_EXPONENT
    return (direct / (direct + OLSEN_HALF_MAXIMUM**OLSEN_EXPONENT + lateral)).astype(np.float32)


def float_blocks(rows: np.ndarray, unit: bool = False) -> Iterator[np.ndarray]:
    """Yield the rows in finite float32 blocks, scaled to unit norm if asked."""
    for start in range(0, len(rows), BLOCK):
        with np.errstate(over="ignore", invalid="ignore"):
            block = np.ascontiguousarray(rows[start : start + BLOCK], dtype=np.float32)
            squares = np.einsum("ij,ij->i", block, block)
        # Only these rows can be faulty, or have squares that float32 cannot hold.
        suspect = np.flatnonzero(~((squares > 1e-30) & (squares < 1e30)))
        norms = np.sqrt(squares)
        for row in suspect.tolist():
            norms[row] = _checked_norm(block[row], start + row, unit)
        yield block / norms[:, None] if unit else block


def sample_rows(rows: np.ndarray) -> np.ndarray:
    """Return at most SAMPLE of the rows: at random, since files are often sorted or periodic."""
    if len(rows) <= SAMPLE:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), SAMPLE, replace=False))]


def _are_placeholders(headings: Names) -> bool:
    """Return whether the headings only number the columns in order, from 0 or from 1."""
    numberings = (range(first, first + len(headings)) for first in (0, 1))
    return any([*headings] == [f"{p}{n}" for n in ns] for ns in numberings for p in _PLACEHOLDERS)


def _first_few(names: Names) -> str:
    more = f" and {len(names) - 4:,} more" if len(names) > 4 else ""
    return ", ".join(f"{name:.20}" for name in names[:4]) + more


def _substance(name: str) -> int | str:
    """Return DoOR's number for the odour, or else the name without letter case and spaces."""
    number = odours.number_of(name)
    return "".join(spelled_out(name.strip().casefold()).split()) if number is None else number


def _same_row(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.allclose(a, b, rtol=1e-6, atol=0))


def is_frame(stimuli: Any) -> bool:
    """Return whether it is a table of pandas, Polars or Arrow, or NumPy's records."""
    if hasattr(stimuli, "iloc"):
        return stimuli.ndim == 2
    if isinstance(stimuli, np.ndarray):
        return stimuli.ndim == 1 and bool(stimuli.dtype.names)
    return hasattr(stimuli, "schema") and hasattr(stimuli, "shape")


def is_labelled_table(stimuli: Any) -> bool:
    """Return whether it is a frame or an xarray, whose labels may tell flies and trials apart."""
    return is_frame(stimuli) or (hasattr(stimuli, "coords") and stimuli.ndim > 1)


def _responses(table: Any) -> Vectors:
    from flycircuit.data.responses import as_vectors, read_responses  # pandas is slow to import

    return as_vectors(read_responses(table))


def _one_row(row: Any) -> Vectors:
    return Vectors(as_rows([np.asarray(row)]), [""], columns=headings_of(row))


def _beside_bare_rows(circuit: Circuit, rows: Sequence[Any], known: NamedRows | None) -> list[Any]:
    """Put a list's odours and labelled rows in the circuit's order, which its bare rows have.

    If the circuit's columns have no names, the first labelled row sets the order.
    """
    has_names = circuit.input.columns or circuit.input.glomeruli
    order = [] if has_names else next(filter(None, map(headings_of, rows)), [])
    return [
        arranged(table_for(circuit, [row], known), order).values[0]
        if isinstance(row, str) or headings_of(row)
        else row
        for row in rows
    ]


def _refuse_other_measures(headings: Sequence[str], known: Sequence[str]) -> None:
    for heading in headings:
        if heading not in known and says_other_than_rate(heading):
            raise FlycircuitError(
                f"this circuit takes changes in firing rate in Hz, but {heading!r:.40} is headed "
                "as something else; convert such columns and head them by name, or --skip them. "
                'For dF/F, set adult\'s input.transform to "calcium"'
            )


def _odours_for(circuit: Circuit, names: list[str], known: NamedRows | None) -> Vectors:
    """Look bundled odours up. A misspelt name of a `known` row is answered with that name."""
    try:
        return _bundled(circuit, names)
    except FlycircuitError:
        known_names = known.names if known else ()
        for name in names:
            if get_close_matches(name.lower(), map(str.lower, known_names)) and not is_bundled(
                name
            ):
                raise unknown("name", name, known_names) from None
        raise


def _bundled(circuit: Circuit, names: list[str]) -> Vectors:
    """Read Hallem & Carlson's table if the circuit has their receptors, and else DoOR."""
    glomeruli = {name.casefold() for name in circuit.input.glomeruli}
    if circuit.input.transform in ("receptors", "olsen"):
        if set(circuit.input.columns) == set(odours.hallem().columns or ()):
            return odours.named(names, "hallem")
        table = odours.named(names)
        columns = table.columns or []
        if kept := [name for name in columns if name.casefold() in glomeruli]:
            return replace(table, values=table.values[:, np.isin(columns, kept)], columns=kept)
    if circuit.input.transform in IMAGED:
        raise FlycircuitError(
            f"{names[0]!r:.40} is no row of this model's table, and the bundled odours are in Hz, "
            "where this circuit takes dF/F; give Model.from_circuit a table with that row, as "
            "read_responses gives"
        )
    raise FlycircuitError(
        f"an odour's name, such as {names[0]!r:.40}, stands for receptors' responses, which this "
        "circuit does not take; use adult or fly, or give a table of numbers"
    )


def _bare_numbers(values: Any) -> Any:
    """Convert rates to Hz, and masked values to NaN. NumPy would drop a unit or a mask unseen."""
    if isinstance(values, list | tuple):
        is_bare = not values or isinstance(values[0], int | float)  # and may be very long
        return values if is_bare else [_bare_numbers(value) for value in values]
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    if has_unit(values) and (unit := read_amount(f"1 {unit_of(values)}")):
        return np.asarray(values) * (unit.value if unit.dimension == RATE else 1)
    return values


def _checked_norm(values: np.ndarray, row: int, unit: bool) -> float:
    for column in np.flatnonzero(~np.isfinite(values)):
        fault = "NaN" if np.isnan(values[column]) else "inf, or too large for float32"
        raise FlycircuitError(
            f"the input at row {row}, column {column} (counting from 0) is {fault}; fill such "
            "gaps, as np.nan_to_num does, or leave out their rows"
        )
    if unit and not values.any():
        raise FlycircuitError(
            f"row {row} of the input (counting from 0) is all zeros, so it cannot be scaled to "
            "unit norm"
        )
    return min(float(np.linalg.norm(values.astype(np.float64))), float(np.finfo(np.float32).max))


def _transformed(circuit: Circuit, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the PNs' activity in blocks, for rows that are in the circuit's order already."""
    features, silenced = pn_features(circuit), silenced_pns(circuit)
    for x in float_blocks(rows, unit=circuit.input.transform == "unit"):
        if circuit.input.transform == "olsen":
            x = olsen(x)
        elif circuit.input.transform in IN_HERTZ:
            x = x / np.float32(circuit.pn.gain)
        elif circuit.input.transform in IMAGED:
            x = imaging.in_hertz(circuit, x) / np.float32(circuit.pn.gain)
        if circuit.connectome or circuit.pn.per_feature > 1 or silenced:
            x = x.take(features, axis=1) * (features >= 0)
            x[:, silenced] = 0
        x = x + resting_activity(circuit) if circuit.pn.spontaneous else x
        yield x.clip(0) if circuit.input.transform in ("pn_rates", "pn_calcium") else x
