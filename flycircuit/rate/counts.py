"""Expected spike counts, from the parts' rate twins. docs/model.md has the method."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import cell_count
from flycircuit.model import Model
from flycircuit.model.network import describe
from flycircuit.model.regime import check_saturation
from flycircuit.model.trials import Trials, trials_of, wired
from flycircuit.rate.accuracy import Inaccurate, require_accuracy
from flycircuit.rate.course import follow
from flycircuit.rate.twins import count_from, twins_of
from flycircuit.stimuli.protocol import Protocol
from flycircuit.support.errors import FlycircuitError, unknown
from flycircuit.support.resources import progress_bar, require_counts
from flycircuit.support.validators import Time, chosen_cells, seconds, whole_steps

if TYPE_CHECKING:
    import pandas as pd

_BLOCK = 128  # trials at a time
GROUPS = ("KC", "PN")


def expected_counts(
    model: Circuit | Model,
    stimuli: ArrayLike | Protocol,
    *,
    start: Time = 0,
    stop: Time | None = None,
    group: str = "KC",
    regime: str = "readout",
    progress: bool = False,
) -> np.ndarray:
    """The mean of `simulate(model, stimuli).counts()` over seeds, approximated without spikes.

    Their total is within 10% of Brian2's, or else they are refused. Settings outside the range that
    is known to hold are first checked against some spiking trials.

    Parameters
    ----------
    model, stimuli, regime, progress : as for `simulate`. Every part must have a rate twin.
    start, stop : the window, in seconds from the onset or with a unit. By default, the stimulus.
    group : "KC" or "PN".

    Returns
    -------
    Trials × cells, in spikes.

    Examples
    --------
    >>> expected_counts(Circuit.load("fly"), np.full((3, 24), 50)).shape
    (3, 2000)
    """
    model, trials, values = _prepare(model, stimuli, group, regime)
    start = seconds("start", start, least=-np.inf)  # one window serves all trials
    stop = None if stop is None else seconds("stop", stop, least=-np.inf)
    edges = trials.dynamics.steps_between(start, stop, 1).ravel()
    in_rows = not isinstance(stimuli, Protocol | Mapping)
    steady = in_rows and edges.tolist() == [trials.dynamics.onset, trials.dynamics.steps]

    def checked(steady: bool) -> np.ndarray:
        counts = _counts(trials, values, edges, group, steady, progress)
        if group == "KC":
            check_saturation(float(counts.max()), trials.dynamics, regime, edges[1] - edges[0])
        require_accuracy(model, trials, values, counts.sum(axis=1), edges, group, steady)
        return counts

    if steady and group == "KC" and not model.circuit.parts and model.circuit.apl.sites == 1:
        with suppress(Inaccurate):  # the slower twin, which follows each step, holds more widely
            return checked(steady=True)
        steady = False
    return checked(steady)


def unchecked_counts(model: Model, rows: np.ndarray, group: str) -> np.ndarray:
    """The twin's counts whatever their error, for a search that checks the point where it ends."""
    _, trials, values = _prepare(model, rows, group, "readout")
    edges = np.array([trials.dynamics.onset, trials.dynamics.steps])
    return _counts(trials, values, edges, group, steady=True, progress=False)


def expected_psth(
    model: Circuit | Model,
    stimuli: ArrayLike | Protocol,
    width: Time = 0.05,
    group: str = "KC",
    cells: ArrayLike | None = None,
) -> "pd.DataFrame":
    """The mean of `simulate(model, stimuli).psth(width, group, cells)`, without spikes.

    It has the mean rate in Hz of the "KC" or "PN" cells, with a column for each stimulus and a row
    for each bin, by its middle in seconds from the onset. As in `expected_counts`, the spikes of
    the whole group in all trials are within 10% of Brian2's, or else they are refused.

    >>> expected_psth(Circuit.load("fly"), ["ethyl acetate"], "100 ms", "PN").shape
    (7, 1)
    """
    import pandas as pd  # is slow to import

    model, trials, values = _prepare(model, stimuli, group, "readout")
    d, size = trials.dynamics, cell_count(trials.circuit, group)
    steps = whole_steps("width", width, d.dt, above=0)
    edges = np.union1d(np.arange(d.onset % steps, d.steps, steps), [0, d.steps])
    kept, counts, totals, busiest = chosen_cells(cells, size), [], [], 0.0
    for binned in _course(trials, values, edges, group):
        counts.append(binned[:, kept].mean(axis=1))
        totals.append(binned.sum())
        busiest = max(busiest, binned.sum(axis=0).max())
    if group == "KC":
        check_saturation(busiest, d, "readout")
    require_accuracy(model, trials, values, np.array(totals), edges[[0, -1]], group)
    middles = pd.Index(((edges[1:] + edges[:-1]) / 2 - d.onset) * d.dt, name="time_s")
    rates = pd.DataFrame(counts / (np.diff(edges) * d.dt), list(map(str, trials.names)), middles)
    return rates.groupby(level=0, sort=False).mean().T


def _prepare(
    model: Circuit | Model, stimuli: Any, group: str, regime: str
) -> tuple[Model, Trials, dict[str, Any]]:
    if group not in GROUPS:
        raise unknown("group of the rate twin", group, GROUPS)
    model = wired(model, stimuli)
    twins_of(model.circuit)
    trials = trials_of(model, stimuli, regime)
    if trials.replayed:
        raise FlycircuitError("given PN spikes need the spiking engine")
    return model, trials, describe(model, trials).values


def _counts(
    trials: Trials,
    values: dict[str, Any],
    edges: np.ndarray,
    group: str,
    steady: bool,
    progress: bool,
) -> np.ndarray:
    """Trials × cells, between two steps. `steady` trials are rows, counted through the stimulus."""
    d, size = trials.dynamics, cell_count(trials.circuit, group)
    require_counts(trials.count, size)
    counts = np.empty((trials.count, size), np.float32)
    with progress_bar("Expected counts", trials.count, "trial", progress) as bar:
        if steady and group == "KC":
            for first in range(0, trials.count, _BLOCK):
                before = int(d.carry and first > 0)  # in a stream, the last row lingers
                x = trials.frames(slice(first - before, first + _BLOCK))
                counts[first : first + _BLOCK] = count_from(d.onset, trials, values, x)[before:]
                bar.update(len(x) - before)
        else:
            for trial, binned in enumerate(_course(trials, values, edges, group)):
                counts[trial] = binned[0]
                bar.update()
    return counts


def _course(
    trials: Trials, values: dict[str, Any], edges: np.ndarray, group: str
) -> Iterator[np.ndarray]:
    frames = (trials.frames(slice(trial, trial + 1)) for trial in range(trials.count))
    return follow(trials, values, twins_of(trials.circuit), frames, edges, group)
