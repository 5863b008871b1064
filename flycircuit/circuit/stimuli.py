"""What one trial presents: odours that vary in time, or the PNs' own spike times."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit.inputs import as_rows, float_blocks
from flycircuit.errors import FlycircuitError, whole_number
from flycircuit.kinds import Number, Time, seconds


class Clock(NamedTuple):
    """The steps of a trial, counted from the stimulus's onset."""

    steps: np.ndarray
    duration: int
    dt: float

    @property
    def during(self) -> np.ndarray:
        return (self.steps >= 0) & (self.steps < self.duration)

    def span(self, name: str, time: float) -> int:
        if time < self.dt * (1 - 1e-6):
            raise FlycircuitError(f"{name} is shorter than simulation.dt, {self.dt * 1e3:g} ms")
        return round(time / self.dt)


class _Part(NamedTuple):
    frames: np.ndarray
    shown: Callable[[Clock], np.ndarray]  # the frame at each step, or -1 for none


class Stimulus:
    """A row of input that is on for the protocol's duration.

    `a + b` is a mixture, and `0.5 * a` a weaker odour. Both act on the receptors' rates, ahead of
    the circuit's input transform, so a factor is no dilution in air. Times are seconds, or text
    such as "50 ms", and are rounded to simulation.dt.
    """

    __array_ufunc__ = None  # so that a NumPy number times a Stimulus comes to __rmul__

    def __init__(self, values: ArrayLike) -> None:
        self._parts: tuple[_Part, ...] = (_Part(_frames([values]), lambda c: c.during - 1),)

    @classmethod
    def background(cls, values: ArrayLike) -> "Stimulus":
        """On for the whole trial, its baseline too."""
        return cls._of(_Part(_frames([values]), lambda clock: np.zeros_like(clock.steps)))

    @classmethod
    def pulses(cls, values: ArrayLike, width: Time, period: Time) -> "Stimulus":
        """On for `width` at the start of each `period`, from the onset."""
        on, every = seconds("width", width, above=0), seconds("period", period, above=0)
        if on > every:
            raise FlycircuitError("a pulse's width cannot exceed its period")

        def shown(clock: Clock) -> np.ndarray:
            phase = clock.steps % clock.span("period", every)
            return (clock.during & (phase < clock.span("width", on))) - 1

        return cls._of(_Part(_frames([values]), shown))

    @classmethod
    def plume(cls, values: ArrayLike, whiff: Time, blank: Time, seed: int = 0) -> "Stimulus":
        """Whiffs and blanks in turn, of geometrically distributed lengths with these means.

        It begins with a whiff, and is the same in every repeat.
        """
        means = {n: seconds(n, t, above=0) for n, t in (("whiff", whiff), ("blank", blank))}
        whole_number("seed", seed, least=0)

        def shown(clock: Clock) -> np.ndarray:
            chances = [1 / clock.span(name, mean) for name, mean in means.items()]
            ends = np.random.default_rng(seed).geometric(chances, (clock.duration, 2)).cumsum()
            return (clock.during & (np.searchsorted(ends, clock.steps, "right") % 2 == 0)) - 1

        return cls._of(_Part(_frames([values]), shown))

    @classmethod
    def sampled(cls, frames: ArrayLike, interval: Time) -> "Stimulus":
        """Your own time course: a row of input for each `interval`, from the onset."""
        rows, each = _frames(frames), seconds("interval", interval, above=0)

        def shown(clock: Clock) -> np.ndarray:
            clock.span("interval", each)
            if round(len(rows) * each / clock.dt) > clock.duration:
                raise FlycircuitError(
                    f"the frames last {len(rows) * each:g} s, so the protocol's duration must too"
                )
            frame = np.floor((clock.steps + 0.5) * clock.dt / each).astype(int)
            return np.where(clock.during & (frame < len(rows)), frame, -1)

        return cls._of(_Part(rows, shown))

    def __add__(self, other: "Stimulus | ArrayLike") -> "Stimulus":
        return self._of(*self._parts, *as_stimulus(other)._parts)

    def __radd__(self, other: Any) -> "Stimulus":
        return self if isinstance(other, int) and other == 0 else self + other  # sum() starts at 0

    def __mul__(self, factor: float) -> "Stimulus":
        factor = Number().read("a stimulus's factor", factor)
        return self._of(*(_Part(factor * frames, shown) for frames, shown in self._parts))

    __rmul__ = __mul__

    @classmethod
    def _of(cls, *parts: _Part) -> "Stimulus":
        if len(widths := {part.frames.shape[1] for part in parts}) > 1:
            raise FlycircuitError(f"a mixture's parts must be equally wide, not {sorted(widths)}")
        stimulus = cls.__new__(cls)
        stimulus._parts = parts
        return stimulus

    def _changes(self, clock: Clock) -> np.ndarray:
        """The steps, from the start of the trial, at which the input changes."""
        return 1 + np.flatnonzero(np.diff([shown(clock) for _, shown in self._parts]).any(axis=0))

    def _rows(self, clock: Clock, every: int) -> np.ndarray:
        parts = ((frames, shown(clock)[::every]) for frames, shown in self._parts)
        return np.sum([frames[frame] * (frame >= 0)[:, None] for frames, frame in parts], axis=0)

    def _peak(self) -> np.ndarray:
        """One row that stands for the stimulus, when a bare circuit is calibrated."""
        peaks = [frames[np.abs(frames).sum(axis=1).argmax()] for frames, _ in self._parts]
        return np.sum(peaks, axis=0)


@dataclass(frozen=True, init=False, eq=False)
class PnSpikes:
    """Your own spike times for one trial: a list for each PN, in seconds from the onset.

    Those before the onset are negative. Neo's spike trains keep their own unit. The PNs fire these
    spikes, each in the step that it falls in, and no others.
    """

    trains: tuple[np.ndarray, ...]

    def __init__(self, trains: Iterable[ArrayLike]) -> None:
        try:
            timed = (t.rescale("s") if hasattr(t, "rescale") else t for t in trains)
            own = tuple(np.array(train, float).reshape(len(train)) for train in timed)  # type: ignore[arg-type]
        except (TypeError, ValueError) as error:
            raise FlycircuitError("PnSpikes needs a list of times for each PN") from error
        object.__setattr__(self, "trains", own)

    def _raster(self, clock: Clock, n_pn: int) -> np.ndarray:
        """Steps × PNs, True at each spike."""
        if len(self.trains) != n_pn:
            raise FlycircuitError(f"there are {len(self.trains)} spike trains for {n_pn} PNs")
        raster, (first, last) = np.zeros((len(clock.steps), n_pn), bool), clock.steps[[0, -1]]
        for pn, times in enumerate(self.trains):
            steps = np.floor(times / clock.dt + 1e-3)  # a time on a step may be rounded down
            for time in times[~((steps >= first) & (steps <= last))]:
                raise FlycircuitError(
                    f"PN {pn} has a spike at {time:g} s, outside the trial's {first * clock.dt:g} "
                    f"to {(last + 1) * clock.dt:g} s from the onset"
                )
            if len(np.unique(steps)) < len(steps):
                raise FlycircuitError(f"PN {pn} has two spikes in one step; shorten simulation.dt")
            raster[steps.astype(int) - first, pn] = True
        return raster


def as_stimulus(source: Stimulus | ArrayLike) -> Stimulus:
    return source if isinstance(source, Stimulus) else Stimulus(source)


def _frames(values: Any) -> np.ndarray:
    return np.concatenate(list(float_blocks(as_rows(values))))
