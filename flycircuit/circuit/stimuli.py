"""What one trial presents: odours that vary in time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit.description import Circuit
from flycircuit.circuit.inputs import as_table, float_blocks, table_for
from flycircuit.circuit.named_rows import NamedRows
from flycircuit.data.vectors import Vectors
from flycircuit.errors import FlycircuitError, whole_number
from flycircuit.kinds import Number, Time, is_bare, nearest_step, seconds

_LONGEST_BARE = 20  # s


class Clock(NamedTuple):
    """The steps of a trial, counted from the stimulus's onset."""

    steps: np.ndarray
    duration: int
    dt: float

    @property
    def during(self) -> np.ndarray:
        return (self.steps >= 0) & (self.steps < self.duration)

    def span(self, name: str, time: float) -> float:
        """A time within the stimulus, in steps that need not be whole."""
        if time < self.dt * (1 - 1e-6):
            raise FlycircuitError(f"{name} is shorter than simulation.dt, {self.dt * 1e3:g} ms")
        return round(time / self.dt, 6)


def trial_time(name: str, time: Time, longest: float = _LONGEST_BARE, **bounds: float) -> float:
    """Read a time in seconds. A bare number of `longest` or more may be meant in ms."""
    length = seconds(name, time, **bounds)
    if is_bare(time) and length >= longest:
        raise FlycircuitError(
            f'{name} = {length:g} needs its unit; write "{length:g} ms" or "{length:g} s"'
        )
    return length


def _steady(clock: Clock) -> np.ndarray:
    return clock.during - 1


class _Part(NamedTuple):
    frames: Vectors | str  # or a name, until a model looks it up
    shown: Callable[[Clock], np.ndarray]  # the frame at each step, or -1 for none
    recipe: tuple[Any, ...] = ("steady",)  # the way that it was made and its arguments, for files
    factor: float = 1.0

    @property
    def values(self) -> np.ndarray:
        assert isinstance(self.frames, Vectors)
        return self.factor * self.frames.values


class Stimulus:
    """A row of input, or an odour's name, that is on for the protocol's duration.

    `a + b` is a mixture, and `0.5 * a` a weaker odour. Both act on the receptors' rates, ahead of
    the circuit's input transform, so a factor is no dilution in air. A time is bare seconds, text
    such as "50 ms", or a quantity. A pandas Series keeps its names, by which columns are matched.

    >>> odour, solvent = np.eye(24)[:2] * 100
    >>> stimulus = Stimulus.pulses(odour, "50 ms", "200 ms") + 0.1 * Stimulus.background(solvent)
    >>> mixture = 0.8 * Stimulus("pentyl acetate") + 0.2 * Stimulus("ethyl butyrate")
    """

    __array_ufunc__ = None  # so that a NumPy number times a Stimulus comes to __rmul__

    def __init__(self, values: ArrayLike | str) -> None:
        self._parts: tuple[_Part, ...] = (_Part(as_row(values), _steady),)

    @classmethod
    def background(cls, values: ArrayLike | str) -> "Stimulus":
        """On for the whole trial, its baseline too. `values` is a row of input, or an odour's name.

        >>> masked = Stimulus("ethyl acetate") + 0.2 * Stimulus.background("1-hexanol")
        """
        return cls._of(
            _Part(as_row(values), lambda clock: np.zeros_like(clock.steps), ("background",))
        )

    @classmethod
    def pulses(cls, values: ArrayLike | str, width: Time, period: Time) -> "Stimulus":
        """On at the start of each period, from the onset.

        Parameters
        ----------
        values : a row of input, or an odour's name.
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

        return cls._of(_Part(as_row(values), shown, ("pulses", f"{on!r} s", f"{every!r} s")))

    @classmethod
    def plume(cls, values: ArrayLike | str, whiff: Time, blank: Time, seed: int = 0) -> "Stimulus":
        """Whiffs and blanks in turn, beginning with a whiff. It is the same in every repeat.

        Parameters
        ----------
        values : a row of input, or an odour's name.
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
        return cls._of(_Part(as_row(values), shown, recipe))

    @classmethod
    def sampled(cls, frames: ArrayLike, interval: Time) -> "Stimulus":
        """Your own time course, from the onset.

        Parameters
        ----------
        frames : intervals × features, as an array or a table.
        interval : how long each row lasts, in seconds or with a unit.

        Examples
        --------
        >>> ramp = Stimulus.sampled(np.outer([10, 50, 100], np.ones(24)), interval="100 ms")
        """
        rows, each = _frames(frames), seconds("interval", interval, above=0)

        def shown(clock: Clock) -> np.ndarray:
            clock.span("interval", each)
            if round(len(rows) * each / clock.dt) > clock.duration:
                raise FlycircuitError(
                    f"the frames last {len(rows) * each:g} s, so the protocol's duration must too"
                )
            frame = np.floor((clock.steps + 0.5) * clock.dt / each).astype(int)
            return np.where(clock.during & (frame < len(rows)), frame, -1)

        return cls._of(_Part(rows, shown, ("sampled", f"{each!r} s")))

    def __add__(self, other: "Stimulus | ArrayLike") -> "Stimulus":
        return self._of(*self._parts, *as_stimulus(other)._parts)

    def __radd__(self, other: Any) -> "Stimulus":
        return self if isinstance(other, int) and other == 0 else self + other  # sum() starts at 0

    def __mul__(self, factor: float) -> "Stimulus":
        factor = Number().read("a stimulus's factor", factor)
        return self._of(*(part._replace(factor=factor * part.factor) for part in self._parts))

    __rmul__ = __mul__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise FlycircuitError('a Stimulus runs in a Protocol, as in Protocol({"name": stimulus})')

    @classmethod
    def _of(cls, *parts: _Part) -> "Stimulus":
        tables = (part.frames for part in parts if isinstance(part.frames, Vectors))
        if len(widths := {table.values.shape[1] for table in tables}) > 1:
            raise FlycircuitError(f"a mixture's parts must be equally wide, not {sorted(widths)}")
        stimulus = cls.__new__(cls)
        stimulus._parts = parts
        return stimulus

    def _pack(self, numbers: list[np.ndarray]) -> list[dict[str, Any]]:
        """Return what a file's header keeps of the stimulus, and append its rows to `numbers`."""
        entries = []
        for frames, _, recipe, factor in self._parts:
            entry = {"recipe": recipe, "factor": factor}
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
        ways: dict[str, Callable[..., Stimulus]] = {"steady": cls, "background": cls.background}
        ways |= {"pulses": cls.pulses, "plume": cls.plume, "sampled": cls.sampled}
        parts: list[_Part] = []
        for entry in entries:
            frames, (way, *arguments) = entry.get("odour"), entry["recipe"]
            if frames is None:
                rows = next(numbers).reshape(len(entry["rows"]), -1)
                frames = Vectors(rows, entry["rows"], columns=entry["columns"])
            parts += (entry["factor"] * ways[way](frames, *arguments))._parts
        return cls._of(*parts)

    def _changes(self, clock: Clock) -> np.ndarray:
        """The steps, from the start of the trial, at which the input changes."""
        return 1 + np.flatnonzero(np.diff([own.shown(clock) for own in self._parts]).any(axis=0))

    def _rows(self, clock: Clock, every: int) -> np.ndarray:
        parts = ((part.values, part.shown(clock)[::every]) for part in self._parts)
        return np.sum([frames[frame] * (frame >= 0)[:, None] for frames, frame in parts], axis=0)

    def _peak(self) -> np.ndarray:
        """One row that stands for the stimulus, when a bare circuit is calibrated."""
        tables = (part.values for part in self._parts)
        return np.sum([rows[np.abs(rows).sum(axis=1).argmax()] for rows in tables], axis=0)

    def _for(self, circuit: Circuit, known: NamedRows | None = None) -> "Stimulus":
        """With its names looked up, and its columns in the circuit's order."""
        parts = (p._replace(frames=table_for(circuit, p.frames, known)) for p in self._parts)
        return self._of(*parts)

    def _numbers(self, circuit: Circuit) -> list[_Part]:
        """The parts that came as numbers and not as names, in the circuit's order."""
        parts = (part for part in self._parts if isinstance(part.frames, Vectors))
        return list(self._of(*parts)._for(circuit)._parts)

    def _named_rows(self, circuit: Circuit, name: str) -> list[tuple[str, np.ndarray]]:
        """Each row that has a name, as a Series does, and the row that the trial's `name` means."""
        parts = self._numbers(circuit)
        tables = [part.frames for part in parts if isinstance(part.frames, Vectors)]
        named = [(table.names[0], table.values[0]) for table in tables if len(table) == 1]
        if len(parts) < len(self._parts):  # it is made of other odours, whose names stay theirs
            return named
        together = len(parts) == 1 or all(part.shown is _steady for part in parts)
        is_one_row = together and len(named) == len(parts)
        return [*named, (name, self._of(*parts)._peak() * (1 if is_one_row else np.nan))]

    @property
    def _columns(self) -> list[str] | None:
        return getattr(self._parts[0].frames, "columns", None)


def as_stimulus(source: Stimulus | ArrayLike) -> Stimulus:
    return source if isinstance(source, Stimulus) else Stimulus(source)


def as_row(values: Any) -> Vectors | str:
    """An odour's name, or one row with any names that its features have."""
    if isinstance(values, str):
        return values
    if hasattr(values, "iloc") and values.ndim == 1:
        values = values.to_frame().T
    is_table = isinstance(values, Vectors) or len(getattr(values, "shape", ())) == 2
    frames = _frames(values if is_table else [values])
    name = None if is_table else getattr(values, "name", None)
    if len(frames) != 1:
        raise FlycircuitError(f"a stimulus is one row, not {len(frames)}; see Stimulus.sampled")
    return replace(frames, names=[name]) if name else frames


def _frames(values: Any) -> Vectors:
    table = as_table(values)
    return replace(table, values=np.concatenate(list(float_blocks(table.values))))
