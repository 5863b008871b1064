"""Stimuli that have a time course.

A `Stimulus` is what one trial presents: an odour, a mixture, pulses or a plume. `PnSpikes` gives
the PNs' spike times in its place. A `Protocol` names such trials, and sets their order and timing.
`as_stimuli` turns any of these, or plain rows, into the `Stimuli` that the engines take.
"""

import copy
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit.cells import check_glomeruli, pn_count, silenced_pns
from flycircuit.circuit.circuit import Circuit
from flycircuit.circuit.schema import IMAGED
from flycircuit.data.headings import anatomy, are_names
from flycircuit.data.vectors import Vectors
from flycircuit.stimuli.doses import Dose, binding, competing
from flycircuit.stimuli.imaging import with_glomeruli
from flycircuit.stimuli.rows import (
    TAKE_HERTZ,
    Clock,
    Frames,
    NamedRows,
    Rows,
    Stimuli,
    activity,
    as_rows,
    as_table,
    check_hertz,
    float_blocks,
    imaged_table,
    is_frame,
    is_labelled_table,
    is_lone_row,
    odour_names,
    raw_responses,
    refuse_clashes,
    resting_activity,
    steady,
    table_for,
    table_with_gaps,
)
from flycircuit.support.errors import FlycircuitError, whole_number
from flycircuit.support.resources import require_memory
from flycircuit.support.storage import StrPath, read_archive, write_archive
from flycircuit.support.validators import (
    Flag,
    Number,
    Time,
    in_seconds,
    is_bare,
    nearest_step,
    seconds,
)

_LONGEST_BARE = 20  # s, of a time that has no unit

_NAMED_NUMBER = re.compile(r"(?i)^(?:pn|neuron|cell|unit|cluster)?[ _#]*(?:(?<=.)-)?0*(\d+)$")


class Stimulus:
    """A row of input, or an odour's name, that is on for the protocol's duration.

    `a + b` is a mixture, and `0.5 * a` a weaker odour. Odours with a dilution compete at each
    receptor, and a factor dilutes them further. For any others, sums and factors act on the
    receptors' rates. A time is bare seconds, text such as "50 ms", or a quantity.

    Parameters
    ----------
    values : an odour's name, or a row. A pandas Series keeps its names, by which columns go.
    dilution : of the odour in its solvent, from 0 to 1. `values` are the responses at 1e-2, and
        each receptor follows the dose curve that passes through its response.
    ec50 : for some receptors or glomeruli, the dilution that gives half of their highest response,
        240 Hz. These replace the odour's curves, and without `values` the others are silent.
    hill : the curves' Hill coefficient, if it is not our fitted one.

    Examples
    --------
    >>> odour, solvent = np.eye(24)[:2] * 100
    >>> stimulus = Stimulus.pulses(odour, "50 ms", "200 ms") + 0.1 * Stimulus.background(solvent)
    >>> blend = Stimulus("pentyl acetate", dilution=1e-4) + Stimulus("hexanal", dilution=1e-3)
    >>> known = Stimulus(dilution=1e-5, ec50={"Or22a": 1e-6, "DM1": 3e-5}, hill=1)
    """

    __array_ufunc__ = None  # so that a NumPy number times a Stimulus comes to __rmul__
    __pandas_priority__ = 5000  # and a Series plus a Stimulus to __radd__

    def __init__(
        self,
        values: ArrayLike | str = "",
        dilution: float | None = None,
        *,
        ec50: Mapping[str, float] | None = None,
        hill: float | None = None,
    ) -> None:
        is_dosed = any(given is not None for given in (dilution, ec50, hill))
        dose = Dose.checked(dilution, ec50, hill) if is_dosed else None
        part = _Component(as_row(values), _shown_steadily, dose=dose)
        self._parts: tuple[_Component, ...] = (part,)

    @classmethod
    def background(cls, values: "Odour") -> "Stimulus":
        """Present a row, an odour by name or a steady Stimulus from the start of the baseline.

        >>> masked = Stimulus("ethyl acetate") + 0.2 * Stimulus.background("1-hexanol")
        """
        return cls._timed(values, lambda clock: np.zeros_like(clock.steps), ("background",))

    @classmethod
    def pulses(cls, values: "Odour", width: Time, period: Time) -> "Stimulus":
        """Present pulses, one at the start of each period from the onset.

        Parameters
        ----------
        values : a row of input, an odour's name, or a steady Stimulus, as one with a dilution.
        width, period : in seconds, or with a unit. The width must be a whole number of time steps.

        Examples
        --------
        >>> ten_hertz = Stimulus.pulses("ethyl acetate", width="20 ms", period="100 ms")
        """
        on, every = trial_time("width", width, above=0), trial_time("period", period, above=0)
        if on > every:
            raise FlycircuitError("a pulse's width cannot exceed its period")

        def shown(clock: Clock) -> np.ndarray:
            if clock.span("width", on) > clock.duration + 0.5:
                raise FlycircuitError(
                    f"a pulse lasts {on:g} s, so the protocol's duration must too"
                )
            trial_time("period", period, longest=10 * clock.duration * clock.dt)
            # Each pulse begins in the step nearest its time, so any period is kept on average.
            length = clock.span("period", every)
            every_start = np.rint(np.arange(clock.duration / length + 1) * length)
            starts = every_start[np.searchsorted(every_start, clock.steps, "right") - 1]
            return (clock.during & (clock.steps - starts < nearest_step("width", on, clock.dt))) - 1

        return cls._timed(values, shown, ("pulses", f"{on!r} s", f"{every!r} s"))

    @classmethod
    def plume(cls, values: "Odour", whiff: Time, blank: Time, seed: int = 0) -> "Stimulus":
        """Present whiffs and blanks in turn, from a whiff. They are the same in every repeat.

        Parameters
        ----------
        values : as for `pulses`.
        whiff, blank : their mean lengths, in seconds or with a unit. Lengths are geometric.
        seed : draws the lengths.

        Examples
        --------
        >>> gusts = Stimulus.plume("ethyl acetate", whiff="50 ms", blank="150 ms", seed=1)
        """
        times = {"whiff": whiff, "blank": blank}
        means = {name: trial_time(name, time, above=0) for name, time in times.items()}
        whole_number("seed", seed, least=0)

        def shown(clock: Clock) -> np.ndarray:
            for name, time in times.items():
                trial_time(name, time, longest=(clock.duration + 1) * clock.dt)
            chances = [1 / clock.span(name, mean) for name, mean in means.items()]
            ends = np.random.default_rng(seed).geometric(chances, (clock.duration, 2)).cumsum()
            return (clock.during & (np.searchsorted(ends, clock.steps, "right") % 2 == 0)) - 1

        recipe = "plume", *(f"{mean!r} s" for mean in means.values()), int(seed)
        return cls._timed(values, shown, recipe)

    @classmethod
    def sampled(cls, frames: ArrayLike, interval: Time) -> "Stimulus":
        """Present your own time course, from the onset.

        Parameters
        ----------
        frames : intervals × features, as an array or a table.
        interval : how long each row lasts, in seconds or with a unit.

        Examples
        --------
        >>> ramp = Stimulus.sampled(np.outer([10, 50, 100], np.ones(24)), interval="100 ms")
        """
        rows, each = _finite_table(frames), seconds("interval", interval, above=0)

        def shown(clock: Clock) -> np.ndarray:
            clock.span("interval", each)
            if round(len(rows) * each / clock.dt) > clock.duration:
                raise FlycircuitError(
                    f"the frames last {len(rows) * each:g} s, so the protocol's duration must too"
                )
            frame = np.floor((clock.steps + 0.5) * clock.dt / each).astype(int)
            return np.where(clock.during & (frame < len(rows)), frame, -1)

        return cls._of(_Component(rows, shown, ("sampled", f"{each!r} s")))

    def __add__(self, other: "Stimulus | ArrayLike") -> "Stimulus":
        return self._of(*self._parts, *as_stimulus(other)._parts)

    def __radd__(self, other: Any) -> "Stimulus":
        return self if isinstance(other, int) and other == 0 else self + other  # sum() starts at 0

    def __mul__(self, factor: float) -> "Stimulus":
        factor = Number().read("a stimulus's factor", factor)
        if any(part.dose and factor * part.factor * part.dose.dilution > 1 for part in self._parts):
            raise FlycircuitError(f"a factor of {factor:g} takes an odour's dilution above 1")
        return self._of(*(part._replace(factor=factor * part.factor) for part in self._parts))

    __rmul__ = __mul__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise FlycircuitError("this takes rows of numbers, and no Stimulus")

    @classmethod
    def _of(cls, *parts: "_Component") -> "Stimulus":
        tables = (part.frames for part in parts if isinstance(part.frames, Vectors))
        if len(widths := {table.values.shape[1] for table in tables}) > 1:
            raise FlycircuitError(f"a mixture's parts must be equally wide, not {sorted(widths)}")
        if len({part.dose.hill for part in parts if part.dose}) > 1:
            raise FlycircuitError("odours that compete at a receptor must have the same hill")
        stimulus = cls.__new__(cls)
        stimulus._parts = parts
        return stimulus

    @classmethod
    def _timed(cls, values: "Odour", shown: Callable, recipe: tuple[Any, ...]) -> "Stimulus":
        parts = as_stimulus(values)._parts
        if any(part.shown is not _shown_steadily for part in parts):
            raise FlycircuitError(
                f"{recipe[0]} needs a steady stimulus, and this one changes in time"
            )
        return cls._of(*(part._replace(shown=shown, recipe=recipe) for part in parts))

    def _pack(self, numbers: list[np.ndarray]) -> list[dict[str, Any]]:
        """Return what a file's header keeps of the stimulus, and append its rows to `numbers`."""
        entries = []
        for frames, _, recipe, factor, dose, _ in self._parts:
            entry = {"recipe": recipe, "factor": factor} | ({"dose": asdict(dose)} if dose else {})
            if isinstance(frames, str):
                entries.append(entry | {"odour": frames})
                continue
            numbers.append(frames.values.ravel())
            entries.append(
                entry | {"rows": list(map(str, frames.names)), "columns": frames.columns}
            )
        return entries

    @classmethod
    def _unpack(cls, entries: list[dict[str, Any]], numbers: Iterator[np.ndarray]) -> "Stimulus":
        constructors: dict[str, Callable[..., Stimulus]] = {
            "steady": as_stimulus,
            "background": cls.background,
        }
        constructors |= {"pulses": cls.pulses, "plume": cls.plume, "sampled": cls.sampled}
        parts: list[_Component] = []
        for entry in entries:
            frames, (kind, *arguments) = entry.get("odour"), entry["recipe"]
            if frames is None:
                rows = next(numbers).reshape(len(entry["rows"]), -1)
                frames = Vectors(rows, entry["rows"], columns=entry["columns"])
            frames = cls(frames, **entry["dose"]) if "dose" in entry else frames
            parts += (entry["factor"] * constructors[kind](frames, *arguments))._parts
        return cls._of(*parts)

    def _frame_steps(self, clock: Clock) -> int:
        """Return the longest frame that the trial divides into, with no change inside one."""
        changes = np.diff([part.shown(clock) for part in self._parts]).any(axis=0)
        return math.gcd(len(clock.steps), *(1 + np.flatnonzero(changes)).tolist())

    def _rows(self, clock: Clock, frame_steps: int) -> np.ndarray:
        """Return the input in each frame of the trial."""
        return self._mixed([part.shown(clock)[::frame_steps] for part in self._parts])

    def _mixed(self, shown: list[np.ndarray]) -> np.ndarray:
        """Return the input when each part shows these of its rows, where -1 is none."""
        added, dosed = [], []
        for part, row in zip(self._parts, shown, strict=True):
            is_on = (row >= 0)[:, None]
            if part.dose:
                dilution, hill = part.factor * part.dose.dilution, part.dose.hill
                bound, efficacy = binding(part.values[0], dilution, part.ec50s, hill)
                dosed.append((bound * is_on, efficacy))
            else:
                added.append(np.where(is_on, part.values[row], 0))
        return np.sum([*added, competing(dosed, hill)] if dosed else added, axis=0)

    def _activity(self, circuit: Circuit, clock: Clock, frame_steps: int) -> np.ndarray:
        """Return the PNs' activity in each frame of the trial."""
        rows = self._rows(clock, frame_steps)
        x, present = np.tile(resting_activity(circuit), (len(rows), 1)), rows.any(axis=1)
        if present.any():  # clean air has no norm to scale by
            x[present] = activity(circuit, rows[present])
        return x

    def _peak(self) -> np.ndarray:
        """Return one row that stands for the stimulus, when a bare circuit is calibrated."""
        sizes = (np.abs(part.values).sum(axis=1) for part in self._parts)
        return self._mixed([size.argmax(keepdims=True) for size in sizes])[0]

    def _for(self, circuit: Circuit, known: NamedRows | None = None) -> "Stimulus":
        """Return the stimulus with its names looked up, and its columns in the circuit's order."""
        return self._of(*(part.looked_up(circuit, known) for part in self._parts))

    def _numbers(self, circuit: Circuit) -> list["_Component"]:
        """Return the parts that came as numbers and not as names, in the circuit's order."""
        parts = (part for part in self._parts if isinstance(part.frames, Vectors))
        return list(self._of(*parts)._for(circuit)._parts)

    def _named_rows(self, circuit: Circuit, name: str) -> list[tuple[str, np.ndarray]]:
        """Return each row that has a name, as a Series does, and the row that `name` means."""
        parts = self._numbers(circuit)
        tables = [part.frames for part in parts if isinstance(part.frames, Vectors)]
        named = [(table.names[0], table.values[0]) for table in tables if len(table) == 1]
        if len(parts) < len(self._parts):  # it is made of other odours, whose names stay theirs
            return named
        together = len(parts) == 1 or all(part.shown is _shown_steadily for part in parts)
        is_one_row = together and len(named) == len(parts)
        return [*named, (name, self._of(*parts)._peak() * (1 if is_one_row else np.nan))]


Odour = Stimulus | ArrayLike  # which includes a name


@dataclass(frozen=True, init=False, eq=False)
class PnSpikes:
    """Your own spike times for one trial. The PNs fire these, each in its step, and no others.

    `trains` has a list of times for every PN or, as a dictionary, for some: by their number from 0,
    as in 3 or "PN3", or by their id in a connectome. Times count from the onset, and those before
    it are negative. They are seconds, unless they have a unit as Neo's trains do. `glomeruli` is a
    dictionary of some PNs' glomeruli. A circuit that numbers its PNs otherwise is then refused.

    >>> PnSpikes({3: ["12 ms", 0.04]}).trains
    (array([0.012, 0.04 ]),)
    """

    trains: tuple[np.ndarray, ...]
    cells: tuple[str, ...] | None  # of each train, unless there is one for every PN
    glomeruli: Mapping[str, str]  # by PN

    def __init__(
        self,
        trains: Iterable[ArrayLike] | Mapping[Any, ArrayLike],
        glomeruli: Mapping[Any, str] | None = None,
    ) -> None:
        named = isinstance(trains, Mapping)
        try:
            lists = trains.values() if isinstance(trains, Mapping) else trains
            times = tuple(in_seconds("a spike time", t).reshape(len(t)) for t in lists)  # type: ignore[arg-type]
        except (TypeError, ValueError) as error:
            raise FlycircuitError(f"PnSpikes needs a list of times for each PN: {error}") from error
        if not isinstance(glomeruli, Mapping | None):
            raise FlycircuitError('PnSpikes takes glomeruli as a dictionary, such as {3: "DM1"}')
        object.__setattr__(self, "trains", times)
        object.__setattr__(self, "cells", tuple(map(str, trains)) if named else None)
        object.__setattr__(
            self, "glomeruli", {str(n): str(g) for n, g in (glomeruli or {}).items()}
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise FlycircuitError("this takes rows of numbers, and no PnSpikes")

    def _for(self, circuit: Circuit, known: NamedRows | None = None) -> "PnSpikes":
        """Return the spikes with a train for each of the circuit's PNs."""
        n_pn, ids = pn_count(circuit), circuit.connectome.pn_ids if circuit.connectome else ()
        if self.glomeruli and set(ids).isdisjoint(self.glomeruli):  # an id can mean no other cell
            by_number = {_NAMED_NUMBER.sub(r"\1", pn): g for pn, g in self.glomeruli.items()}
            check_glomeruli(circuit, by_number)
        if (cells := self.cells) is None:
            if len(self.trains) != n_pn:
                raise FlycircuitError(f"there are {len(self.trains)} spike trains for {n_pn} PNs")
            return self
        if set(ids).isdisjoint(cells):
            cells = tuple(_NAMED_NUMBER.sub(r"\1", cell) for cell in cells)
        trains = dict(zip(cells, self.trains, strict=True))
        if len(trains) < len(cells):
            raise FlycircuitError("a PN has two trains, under names such as 3 and PN3; keep one")
        names = ids if trains.keys() & set(ids) else [str(pn) for pn in range(n_pn)]
        if absent := trains.keys() - set(names):
            raise FlycircuitError(
                f"there is no PN {min(absent)!r}; number the PNs from 0 to {n_pn - 1}, or give "
                "each its id in the circuit's connectome"
            )
        return PnSpikes([trains.get(name, np.empty(0)) for name in names])

    def _frame_steps(self, clock: Clock) -> int:
        return 1

    def _activity(self, circuit: Circuit, clock: Clock, frame_steps: int) -> np.ndarray:
        """Return steps × PNs: at each spike, the activity that fires a regular PN in one step."""
        raster = np.zeros((len(clock.steps), len(self.trains)), bool)
        first, last = clock.steps[[0, -1]]
        for pn, times in enumerate(self.trains):
            steps = np.floor(times / clock.dt + 1e-3)  # a time on a step may be rounded down
            if len(outside := times[~((steps >= first) & (steps <= last))]):
                raise FlycircuitError(
                    f"PN {pn} has a spike at {outside[0]:g} s, outside the trial's "
                    f"{first * clock.dt:g} to {(last + 1) * clock.dt:g} s from the onset"
                )
            if len(np.unique(steps)) < len(steps):
                raise FlycircuitError(f"PN {pn} has two spikes in one step; shorten simulation.dt")
            raster[steps.astype(int) - first, pn] = True
        raster[:, silenced_pns(circuit)] = False
        return raster / (circuit.pn.gain * clock.dt)


class Protocol(Stimuli):
    """Named stimuli, presented in order, and then again for each of `repeats`.

    `stimuli` is what `read_vectors` gives, odours' names, or names with a row, an odour, a Stimulus
    or PnSpikes for each: a dictionary, or a list of pairs if a name recurs. A trial has a
    `baseline`, the stimulus for `duration`, and then `after`. The first two are the circuit's own
    unless given. With `carry`, a trial goes on from the state that the last one left, and
    otherwise it starts from rest.

    >>> Protocol({"a": [1, 0], "both": [1, 1]}, repeats=2, baseline="1 s").names
    ('a', 'both', 'a', 'both')
    """

    def __init__(
        self,
        stimuli: Any,
        *,
        repeats: int = 1,
        baseline: Time | None = None,
        duration: Time | None = None,
        after: Time = 0,
        carry: bool = False,
    ) -> None:
        named = _named_stimuli(stimuli)
        self._frame = copy.copy(stimuli) if is_labelled_table(stimuli) else None  # if it is imaged
        self._stimuli = tuple(s if isinstance(s, PnSpikes) else as_stimulus(s) for _, s in named)
        if len({type(stimulus) for stimulus in self._stimuli}) > 1:
            raise FlycircuitError("a protocol has either PnSpikes or other stimuli, and not both")
        trials = len(named) * whole_number("repeats", repeats)
        require_memory(4000 * trials, f"a protocol of {trials:,} trials")  # a trial's recording
        self.names = tuple(str(name) for name, _ in named) * repeats
        self.baseline = None if baseline is None else trial_time("baseline", baseline)
        self.duration = None if duration is None else trial_time("duration", duration, above=0)
        self.after, self.carry = trial_time("after", after), Flag().read("carry", carry)

    def save(self, path: StrPath) -> None:
        """Write the stimuli, their names and the timing to the .npz file `path`.

        An odour that was given by name stays a name, which the model that runs it looks up.

        >>> Protocol(["ethyl acetate"], repeats=3).save("protocol.npz")  # doctest: +SKIP
        """
        numbers: list[np.ndarray] = []
        stimuli: list[Any] = []
        for stimulus in self._stimuli:
            if isinstance(stimulus, Stimulus):
                stimuli.append(stimulus._pack(numbers))
            else:
                numbers += stimulus.trains
                stimuli.append(vars(stimulus) | {"trains": len(stimulus.trains)})
        times = {"baseline": self.baseline, "duration": self.duration, "after": self.after}
        timing = {name: f"{time!r} s" for name, time in times.items() if time is not None}
        header = {
            "names": self.names[: len(stimuli)],
            "stimuli": stimuli,
            "timing": timing,
            "repeats": len(self) // len(stimuli),
            "carry": self.carry,
        }
        arrays = {
            "numbers": np.concatenate([np.empty(0, np.float32), *numbers]),
            "sizes": list(map(len, numbers)),
        }
        with suppress(FlycircuitError):  # a frame's flies, trials and cells, in case it is imaged
            table = raw_responses(self._frame) if self._frame is not None else None
            if table and table.columns and all(anatomy(table.columns)):
                header["imaged"] = {"names": table.names, "columns": table.columns}
                arrays["imaged"] = table.values
        write_archive(path, "protocol", header, arrays)

    @classmethod
    def load(cls, path: StrPath) -> "Protocol":
        """Read the protocol that `save` wrote to `path`.

        >>> protocol = Protocol.load("protocol.npz")  # doctest: +SKIP
        """
        with read_archive(path, "protocol") as (header, arrays):
            numbers = iter(np.split(arrays["numbers"], arrays["sizes"].astype(int).cumsum()))

            def unpack(entry: Any) -> Stimulus | PnSpikes:
                if isinstance(entry, list):
                    return Stimulus._unpack(entry, numbers)
                trains, cells = list(islice(numbers, entry["trains"])), entry["cells"]
                by_cell = trains if cells is None else dict(zip(cells, trains, strict=True))
                return PnSpikes(by_cell, entry.get("glomeruli"))

            named = list(zip(header["names"], map(unpack, header["stimuli"]), strict=True))
            loaded = cls(
                named, repeats=header["repeats"], carry=header["carry"], **header["timing"]
            )
            if "imaged" in header:
                loaded._frame = Vectors(arrays["imaged"], **header["imaged"])
            return loaded

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<Protocol: {len(self._stimuli):,} stimuli in {len(self):,} trials>"

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise FlycircuitError("this takes rows of numbers, and no Protocol")

    def _repeated(self, times: int) -> "Protocol":
        repeated = copy.copy(self)
        repeated.names = tuple(self.names) * times
        return repeated

    @property
    def _replayed(self) -> bool:
        return isinstance(self._stimuli[0], PnSpikes)

    @property
    def _odours(self) -> list[Stimulus]:
        """The stimuli, or none if they are spike times."""
        return [stimulus for stimulus in self._stimuli if isinstance(stimulus, Stimulus)]

    def _table(self) -> Any:
        """Return the stimuli as one table, if each is a plain row with the same columns."""
        if self._frame is not None:
            return self._frame
        parts = [part for stimulus in self._odours for part in stimulus._parts]
        plain = (p for p in parts if (p.shown, p.factor, p.dose) == (_shown_steadily, 1, None))
        rows = [part.frames for part in plain if isinstance(part.frames, Vectors)]
        are_alike = len({(row.values.shape, *(row.columns or ())) for row in rows}) == 1
        if not (are_alike and len(rows) == len(parts) == len(self._stimuli)):
            return None
        values = np.concatenate([row.values for row in rows])
        return Vectors(values, list(self.names[: len(rows)]), columns=rows[0].columns)

    def _as_imaged(self, circuit: Circuit) -> "Protocol":
        """Return the protocol with its table's trials averaged, and its solvent subtracted."""
        if circuit.input.transform not in IMAGED or (table := self._table()) is None:
            return self
        means, imaged = Protocol(table_for(circuit, table)), copy.copy(self)
        imaged._frame, imaged._stimuli = None, means._stimuli
        imaged.names = tuple(means.names) * (len(self) // len(self._stimuli))
        return imaged

    def _with_columns(self, circuit: Circuit) -> Circuit:
        """Give a circuit with unnamed columns the first names here, so that all rows line up."""
        if circuit.input.columns or circuit.input.glomeruli:
            return circuit
        tables = (part.frames for stimulus in self._odours for part in stimulus._parts)
        columns = next(filter(are_names, (getattr(t, "columns", None) for t in tables)), None)
        if columns is None or circuit.input.features not in (None, len(columns)):
            return circuit
        return circuit.replace({"input.columns": columns})

    def _frames(self, model: Any, clock: Clock, check: Callable[[np.ndarray], None]) -> Frames:
        circuit, stimuli, frame_steps = model.circuit, [], len(clock.steps)
        with_columns = self._with_columns(circuit)
        for name, stimulus in zip(self.names, self._stimuli, strict=False):
            try:
                stimuli.append(stimulus := stimulus._for(with_columns, model.named_rows))
                steps = stimulus._frame_steps(clock)
                check(stimulus._activity(circuit, clock, steps))
            except FlycircuitError as error:
                raise FlycircuitError(f"in stimulus {name!r}, {error}") from error
            frame_steps = math.gcd(frame_steps, steps)
        self._check_hertz(circuit, model.sample)

        def of_trials(trials: slice | np.ndarray) -> np.ndarray:
            chosen = (np.arange(len(self))[trials] % len(stimuli)).tolist()
            x = {n: stimuli[n]._activity(circuit, clock, frame_steps) for n in set(chosen)}
            return np.concatenate([x[n] for n in chosen])

        return Frames(of_trials, frame_steps, first_step=0)

    def _steady_rows(self, model: Any) -> np.ndarray | None:
        parts = [part for stimulus in self._odours for part in stimulus._parts]
        is_timed = (self.baseline, self.duration, self.after, self.carry) != (None, None, 0, False)
        if is_timed or not parts or any(part.shown is not _shown_steadily for part in parts):
            return None
        circuit = getattr(model, "circuit", model)
        self._check_hertz(circuit, getattr(model, "sample", None))
        rows = self._peaks(circuit, getattr(model, "named_rows", NamedRows()))
        return np.tile(rows, (len(self) // len(rows), 1))

    def _peaks(self, circuit: Circuit, known: NamedRows) -> np.ndarray:
        """Return each stimulus's strongest row, in the circuit's order of columns."""
        circuit = self._with_columns(circuit)
        return np.array([stimulus._for(circuit, known)._peak() for stimulus in self._odours])

    def _typical_rows(self, circuit: Circuit) -> Vectors:
        if isinstance(spikes := self._stimuli[0], PnSpikes):
            features = circuit.input.features
            if features is None and spikes.cells is None and not circuit.connectome:
                features = len(spikes.trains) // circuit.pn.per_feature
            if not features:
                raise FlycircuitError(
                    "these spike times do not say how many PNs exist; set input.features"
                )
            return as_table(np.ones((1, features)))
        circuit = self._with_columns(circuit)
        known = self._named_rows(circuit, NamedRows())
        sources = (part.frames for stimulus in self._odours for part in stimulus._parts)
        refuse_clashes(circuit, sources, known)
        rows = self._peaks(circuit, known)
        self._check_hertz(circuit, None)
        present = rows.any(axis=1)  # clean air has no norm to scale by
        table = as_table(rows[present] if present.any() else rows)
        return replace(table, columns=list(circuit.input.columns) or None)

    def _named_rows(self, circuit: Circuit, known: NamedRows) -> NamedRows:
        circuit, pairs = self._with_columns(circuit), zip(self.names, self._odours, strict=False)
        named = [row for name, stimulus in pairs for row in stimulus._named_rows(circuit, name)]
        if not named:
            return known
        return known.joined(Vectors(as_rows([row for _, row in named]), [n for n, _ in named]))

    def _check_hertz(self, circuit: Circuit, seen: np.ndarray | None) -> None:
        """Refuse rows that are not in Hz. A factor may bring them to Hz, or weaken an odour."""
        if circuit.input.transform not in TAKE_HERTZ:
            return
        parts = [part for stimulus in self._odours for part in stimulus._numbers(circuit)]
        check_hertz(circuit, [p._replace(factor=max(p.factor, 1)).values for p in parts], seen)


def read_pn_spikes(
    path: StrPath, *, unit: str | None = None, key: str | None = None, decimal: str | None = None
) -> dict[str, PnSpikes]:
    """Read a table of spike times, and give each trial's spikes by the trial's name.

    Parameters
    ----------
    path : a table with the columns pn, time_ms (or time_s) and, for several trials, trial. It may
        also have a row or a column for each PN.
    unit : "s", "ms" or "us", if the heading of the times has none.
    key, decimal : as for `read_vectors`.

    Examples
    --------
    >>> simulate(Circuit.load("fly"), read_pn_spikes("spikes.csv")).names  # doctest: +SKIP
    ('a', 'b')
    """
    from flycircuit.data.spike_times import read_spike_times  # pandas is slow to import

    trials = read_spike_times(path, unit=unit, key=key, decimal=decimal)
    return {name: PnSpikes(trial.trains, trial.glomeruli) for name, trial in trials.items()}


def as_stimuli(source: Any, stimuli: Any) -> Stimuli:
    """Convert whatever a user gives to a Circuit or a Model. Every public function starts here."""
    if protocol := as_protocol(stimuli):
        return protocol._as_imaged(getattr(source, "circuit", source))
    return stimuli if isinstance(stimuli, Rows) else Rows(source, stimuli)


def circuit_for(circuit: Circuit, stimuli: Any) -> Circuit:
    """Return a bare circuit as it is wired for the stimuli. Imaged ones bring their glomeruli."""
    if circuit.input.transform not in IMAGED or isinstance(stimuli, Rows) or odour_names(stimuli):
        return circuit
    protocol = as_protocol(stimuli) or Protocol(stimuli)
    if (table := protocol._table()) is None:
        rows = (part.frames for stimulus in protocol._odours for part in stimulus._parts)
        table = next((row for row in rows if isinstance(row, Vectors)), None)
    return circuit if table is None else with_glomeruli(circuit, imaged_table(circuit, table))


def as_protocol(stimuli: Any) -> Protocol | None:
    """Return a Protocol for anything that has a time course of its own, and None for rows."""
    if isinstance(stimuli, Protocol):
        return stimuli
    entries = stimuli if isinstance(stimuli, list | tuple) else [stimuli]
    in_time = any(isinstance(entry, Stimulus | PnSpikes) for entry in entries)
    return Protocol(stimuli) if in_time or isinstance(stimuli, Mapping) else None


def steady_table(source: Any, stimuli: Any, task: str) -> Vectors:
    """Return named rows for a Circuit or a Model, for a task that can follow no time course."""
    return steady(source, as_stimuli(source, stimuli), task).table


def trial_time(name: str, time: Time, longest: float = _LONGEST_BARE, **bounds: float) -> float:
    """Read a time in seconds. A bare number of `longest` or more may be meant in ms."""
    length = seconds(name, time, **bounds)
    if is_bare(time) and length >= longest:
        raise FlycircuitError(
            f'{name} = {length:g} needs its unit; write "{length:g} ms" or "{length:g} s"'
        )
    return length


def as_stimulus(source: "Odour") -> Stimulus:
    return source if isinstance(source, Stimulus) else Stimulus(source)


def as_row(values: Any) -> Vectors | str:
    """Return an odour's name, or one row with any names that its features have."""
    if isinstance(values, str):
        return values
    if hasattr(values, "iloc") and values.ndim == 1:
        values = values.to_frame().T
    is_table = isinstance(values, Vectors) or len(getattr(values, "shape", ())) == 2
    frames = _finite_table(values if is_table else [values])
    name = None if is_table else getattr(values, "name", None)
    if len(frames) != 1:
        raise FlycircuitError(f"a stimulus is one row, not {len(frames)}; see Stimulus.sampled")
    return replace(frames, names=[name]) if name else frames


def _shown_steadily(clock: Clock) -> np.ndarray:
    return clock.during - 1


class _Component(NamedTuple):
    """One term of a mixture: its rows of input, and when each is shown."""

    frames: Vectors | str  # or a name, until a model looks it up
    shown: Callable[[Clock], np.ndarray]  # the frame at each step, or -1 for none
    recipe: tuple[Any, ...] = ("steady",)  # the way that it was made and its arguments, for files
    factor: float = 1.0
    dose: Dose | None = None
    ec50s: Any = None  # those of the dose, for each receptor of a circuit

    @property
    def values(self) -> np.ndarray:
        """The rows as they are shown or, with a dose, at the reference dilution."""
        assert isinstance(self.frames, Vectors)
        return self.frames.values * (1 if self.dose else self.factor)

    def looked_up(self, circuit: Circuit, known: NamedRows | None) -> "_Component":
        if self.dose is None:
            return self._replace(frames=table_for(circuit, self.frames, known))
        ec50s = self.dose.ec50s(circuit)
        has_no_odour = self.dose.ec50 and self.frames == ""
        frames = np.zeros((1, len(ec50s))) if has_no_odour else self.frames
        return self._replace(frames=table_for(circuit, frames, known), ec50s=ec50s)


def _finite_table(values: Any) -> Vectors:
    """Return rows of numbers. Only glomeruli may have gaps, which imaged input allows."""
    table = table_with_gaps(values)
    gaps = np.isnan(table.values)
    gaps &= bool(gaps.any() and table.columns and all(anatomy(table.columns)))
    rows = np.concatenate(list(float_blocks(np.where(gaps, 0, table.values))))
    return replace(table, values=np.where(gaps, np.nan, rows))


def _named_stimuli(stimuli: Any) -> list[tuple[Any, ...]]:
    """Return a (name, stimulus) pair for each trial of anything that a Protocol takes."""
    named: list[tuple[Any, ...]]
    if names := odour_names(stimuli):
        named = [(name, name) for name in names]
    elif is_lone_row(stimuli):
        named = [(getattr(stimuli, "name", None) or 0, stimuli)]
    elif is_frame(stimuli) or isinstance(stimuli, Vectors) or hasattr(stimuli, "indexes"):
        table = table_with_gaps(stimuli)
        rows = (Vectors(row[None], [""], columns=table.columns) for row in table.values)
        named = list(zip(table.names, rows, strict=True))
    elif isinstance(stimuli, Mapping):
        named = list(stimuli.items())
    elif isinstance(stimuli, list | tuple):
        paired = all(isinstance(s, tuple | list) and s and isinstance(s[0], str) for s in stimuli)
        named = [tuple(pair) for pair in stimuli] if paired else list(enumerate(stimuli))
    else:
        alone = isinstance(stimuli, Stimulus | PnSpikes)
        named = [(0, stimuli)] if alone else list(enumerate(as_rows(stimuli)))
    if not named or any(len(pair) != 2 for pair in named):
        raise FlycircuitError("a protocol needs one or more stimuli, each with one name")
    return named
