"""What is recorded of one group of cells: its spikes, as three columns, and its traces."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from flycircuit.circuit.dynamics import Dynamics

BLOCK = 2**18  # spikes that are worked on at a time, since that takes five times their room


class Trace(NamedTuple):
    cells: np.ndarray
    values: np.ndarray  # trials × steps × cells


class Spikes(NamedTuple):
    """One entry for each spike, sorted by trial, then step, then cell."""

    trial: np.ndarray
    step: np.ndarray  # from the start of the trial
    cell: np.ndarray

    @classmethod
    def at(cls, steps: np.ndarray, cells: np.ndarray, trial_steps: int, first: int = 0) -> "Spikes":
        """From the steps of a run that begins with trial `first`."""
        trial, step = np.divmod(steps, trial_steps)
        trial += first
        return cls(*(column.astype(np.int32, copy=False) for column in (trial, step, cells)))

    @classmethod
    def join(cls, parts: Iterable["Spikes"]) -> "Spikes":
        pile = Pile()
        for part in parts:
            pile.add(part)
        return pile.spikes()

    def where(self, kept: np.ndarray) -> "Spikes":
        return Spikes(*(column[kept] for column in self))

    def of_trial(self, trial: int) -> "Spikes":
        first, end = np.searchsorted(self.trial, (trial, trial + 1))
        return Spikes(*(column[first:end] for column in self))

    def blocks(self, n_trials: int) -> Iterator[tuple[slice, "Spikes"]]:
        """Runs of whole trials, each with its spikes, whose trials are numbered from 0 again."""
        edges = np.union1d(self.trial[::BLOCK], [0, n_trials]).astype(self.trial.dtype)
        for first, end in pairwise(edges):
            own = slice(*np.searchsorted(self.trial, [first, end]))
            yield slice(first, end), Spikes(self.trial[own] - first, self.step[own], self.cell[own])


class Pile:
    """Spikes as they arrive. A bytearray grows in place, so they are never held twice."""

    def __init__(self) -> None:
        self._columns = [bytearray() for _ in Spikes._fields]

    def add(self, spikes: Spikes) -> None:
        for column, values in zip(self._columns, spikes, strict=True):
            column.extend(np.ascontiguousarray(values, np.int32).data)

    def spikes(self) -> Spikes:
        return Spikes(*(np.frombuffer(column, np.int32) for column in self._columns))


def take_spikes(
    outputs: dict[str, np.ndarray], group: str, dynamics: Dynamics, first_trial: int = 0
) -> Spikes:
    """A group's spikes, taken out of the outputs of a chunk of trials."""
    times = outputs.pop(f"{group}.t")
    steps = np.rint(np.divide(times, dynamics.dt, out=times), out=times).astype(np.int32)
    del times  # the largest of a chunk's arrays
    return Spikes.at(steps, outputs[f"{group}.i"], dynamics.steps, first_trial)


def most_spikes(spikes: Spikes) -> int:
    """The most spikes that any cell fired in one trial."""
    trials = np.split(spikes.cell, 1 + np.flatnonzero(spikes.trial[1:] != spikes.trial[:-1]))
    return max(int(np.bincount(cells).max(initial=0)) for cells in trials)
