"""Refuse spikes that crowd the time step, in which a cell can fire only once.

`regime.check_time_step` judges a step before a run. These checks judge it by what the cells did.
"""

import threading

import numpy as np

from flycircuit.model.regime import MOST_STEP_ERROR, check_saturation
from flycircuit.model.trials import Trials
from flycircuit.recording.recording import Recording
from flycircuit.recording.spikes import Spikes
from flycircuit.support.errors import FlycircuitError

_LONGEST_BURST = 30  # steps in a row in which an MBON may fire


class Crowding:
    """A tally of the KCs' spikes. Every kind of run adds its chunks to one, and then checks it.

    Entry n of `tally` counts the times that a KC fired n spikes in a trial. Entry 0 counts the
    spikes that followed another at once.
    """

    def __init__(self, trials: Trials) -> None:
        self._trials, self._lock = trials, threading.Lock()
        self.tally = np.zeros(trials.dynamics.steps + 1, np.int64)

    @property
    def spikes(self) -> int:
        return int(self.tally @ np.arange(len(self.tally)))

    def add(self, spikes: Spikes) -> None:
        tally = np.zeros_like(self.tally)
        for cells in np.split(spikes.cell, 1 + np.flatnonzero(np.diff(spikes.trial))):
            trains = np.bincount(np.bincount(cells))
            tally[1 : len(trains)] += trains[1:]
        if self._lost_in_bursts:
            tally[0] = np.count_nonzero(np.diff(_train_by_train(spikes)) == 1)
        with self._lock:
            self.tally += tally

    def check(self) -> None:
        """Refuse KCs that fire in most steps, or in bursts that the step cuts short."""
        if not (total := self.spikes):
            return
        circuit, dynamics = self._trials.circuit, self._trials.dynamics
        # A built-in KC whose refractory period is a step has the same ceiling at any finer step. So
        # some may reach it, as long as they give few of the spikes.
        has_ceiling = "kc" not in circuit.parts and circuit.simulation.kc_refractory >= dynamics.dt
        so_far = np.cumsum(self.tally * np.arange(len(self.tally)))
        busiest = np.searchsorted(so_far, total * (1 - MOST_STEP_ERROR * has_ceiling))
        check_saturation(int(busiest), dynamics, self._trials.regime)
        if total > 100 and self._lost_in_bursts * self.tally[0] > MOST_STEP_ERROR * total:
            raise FlycircuitError(
                "without APL these KCs fire in bursts, of which simulation.dt = "
                f"{dynamics.dt * 1e3:g} ms would lose over {MOST_STEP_ERROR:.0%}; set it to "
                f'"{dynamics.dt * 500:g} ms"'
            )

    @property
    def _lost_in_bursts(self) -> float:
        """The spikes that are lost, as measured, for each that follows another at once.

        APL makes up for them, unless it is blocked. A user's KC has the step as part of its model.
        """
        circuit, dynamics = self._trials.circuit, self._trials.dynamics
        lost, feedback = 3.4 * dynamics.dt / dynamics.tau, circuit.apl.gain * circuit.apl.input_gain
        return 0.0 if "kc" in circuit.parts or feedback >= 0.2 or lost < 0.1 else lost


def refuse_capped_output(recording: Recording) -> None:
    """Refuse an MBON that fires in every step: it owes spikes, which then come late."""
    times = _train_by_train(recording.spikes["MBON"])
    if np.any(times[_LONGEST_BURST:] - times[:-_LONGEST_BURST] == _LONGEST_BURST):
        raise FlycircuitError(
            f"an MBON would fire at over {1 / recording.dynamics.dt:g} Hz, which is more than "
            "simulation.dt can carry, so its counts would be too low; shorten dt, or lower "
            "mbon.gain"
        )


def _train_by_train(spikes: Spikes) -> np.ndarray:
    """Return the spikes' steps as one rising series, with a gap between one train and the next."""
    trains = spikes.cell.astype(np.int64) * (spikes.trial.max(initial=0) + 1) + spikes.trial
    return np.sort(trains * (spikes.step.max(initial=0) + 2) + spikes.step)
