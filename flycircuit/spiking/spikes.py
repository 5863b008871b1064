"""What is recorded of one group of cells: its spikes, as three columns, and its traces."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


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
        return cls(*(column.astype(np.int32) for column in (trial + first, step, cells)))

    @classmethod
    def join(cls, parts: Sequence["Spikes"]) -> "Spikes":
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def where(self, kept: np.ndarray) -> "Spikes":
        return Spikes(*(column[kept] for column in self))

    def of_trial(self, trial: int) -> "Spikes":
        first, end = np.searchsorted(self.trial, (trial, trial + 1))
        return Spikes(*(column[first:end] for column in self))
