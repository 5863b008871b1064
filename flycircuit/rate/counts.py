"""Expected spike counts, from the parts' rate twins. experiments/checks/ has the method."""

from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit import Circuit
from flycircuit.model import Model
from flycircuit.model.model import circuit_of, presented
from flycircuit.model.regime import check_saturation
from flycircuit.model.trials import trials_of
from flycircuit.rate.accuracy import Inaccurate, require_accuracy
from flycircuit.rate.twins import TwinNetwork, twins_of
from flycircuit.recording.spikes import Bins
from flycircuit.support.errors import unknown
from flycircuit.support.resources import progress_bar, require_counts
from flycircuit.support.validators import Time, chosen_cells, seconds

if TYPE_CHECKING:
    import pandas as pd

_BLOCK = 128  # trials at a time


def expected_counts(
    model: Circuit | Model,
    stimuli: Any,
    *,
    start: Time = 0,
    stop: Time | None = None,
    group: str = "KC",
    regime: str = "readout",
    progress: bool = False,
) -> np.ndarray:
    """Approximate the mean of `simulate(model, stimuli).counts()` over seeds, without spikes.

    Their total is within 10% of Brian2's, or else they are refused. Settings outside the range that
    is known to hold are first checked against some spiking trials.

    Parameters
    ----------
    model, stimuli, regime, progress : as for `simulate`. Every part must have a rate twin.
    start, stop : the window, in seconds from the onset or with a unit. By default, the stimulus.
    group : "KC", "PN" or an added population.

    Returns
    -------
    Trials × cells, in spikes.

    Examples
    --------
    >>> expected_counts(Circuit.load("fly"), np.full((3, 24), 50)).shape
    (3, 2000)
    """
    twins = _twins(model, stimuli, regime, group)
    dynamics = twins.trials.dynamics
    start = seconds("start", start, least=-np.inf)  # one window serves all trials
    stop = None if stop is None else seconds("stop", stop, least=-np.inf)
    edges = dynamics.steps_between(start, stop, 1).ravel()

    def checked(steady: bool) -> np.ndarray:
        counts = _counts(twins, edges, group, steady, progress)
        if group == "KC":
            check_saturation(float(counts.max()), dynamics, regime, edges[1] - edges[0])
        require_accuracy(twins, counts.sum(axis=1), edges, group, steady)
        return counts

    is_whole = edges.tolist() == [dynamics.onset, dynamics.steps]
    if twins.has_steady_form and is_whole and group == "KC":
        # The slower twin, which follows each stride, holds more widely.
        with suppress(Inaccurate) if twins.can_step else nullcontext():
            return checked(steady=True)
    return checked(steady=False)


def expected_psth(
    model: Circuit | Model,
    stimuli: Any,
    width: Time = 0.05,
    group: str = "KC",
    cells: ArrayLike | None = None,
) -> "pd.DataFrame":
    """Approximate the mean of `simulate(model, stimuli).psth(width, group, cells)`.

    It has the mean rate in Hz of the group's cells, with a column for each stimulus and a row
    for each bin, by its middle in seconds from the onset. As in `expected_counts`, the spikes of
    the whole group in all trials are within 10% of Brian2's, or else they are refused.

    >>> expected_psth(Circuit.load("fly"), ["ethyl acetate"], "100 ms", "PN").shape
    (7, 1)
    """
    twins = _twins(model, stimuli, "readout", group)
    trials, bins = twins.trials, Bins(width, twins.trials.dynamics)
    kept, counts, totals, busiest = chosen_cells(cells, twins.network.sizes[group]), [], [], 0.0
    for binned in twins.follow(twins.network.values, range(trials.count), bins.edges, group):
        counts.append(binned[:, kept].mean(axis=1))
        totals.append(binned.sum())
        busiest = max(busiest, binned.sum(axis=0).max())
    if group == "KC":
        check_saturation(busiest, trials.dynamics, "readout")
    require_accuracy(twins, np.array(totals), bins.edges[[0, -1]], group)
    return bins.psth(np.array(counts), list(map(str, trials.names)))


def unchecked_counts(model: Model, rows: np.ndarray, group: str) -> np.ndarray:
    """Return the twin's counts whatever their error, for a search that checks where it ends."""
    twins = _twins(model, rows, "readout", group)
    edges = np.array([twins.trials.dynamics.onset, twins.trials.dynamics.offset])
    return _counts(twins, edges, group, twins.has_steady_form and group == "KC", progress=False)


def _twins(model: Circuit | Model, stimuli: Any, regime: str, group: str) -> TwinNetwork:
    """Return the twins for these stimuli, once `group` is known to be one that spikes."""
    twins_of(circuit_of(model))  # a part that has none is the first fault to name
    model, stimuli = presented(model, stimuli)
    twins = TwinNetwork(model, trials_of(model, stimuli, regime))
    spiking = [name for name in twins.twins if "spike" in twins.network.groups[name].events]
    if group not in spiking:
        raise unknown("group of the rate twin", group, spiking)
    return twins


def _counts(
    twins: TwinNetwork, edges: np.ndarray, group: str, steady: bool, progress: bool
) -> np.ndarray:
    """Return trials × cells, between two steps. `steady` asks for the function twins."""
    trials, values, size = twins.trials, twins.network.values, twins.network.sizes[group]
    require_counts(trials.count, size)
    counts, rows = np.empty((trials.count, size), np.float32), np.arange(trials.count)
    with progress_bar("Expected counts", trials.count, "trial", progress) as bar:
        if steady:
            for first in range(0, trials.count, _BLOCK):
                before = int(trials.dynamics.carry and first > 0)  # the last row lingers
                block = rows[first - before : first + _BLOCK]
                counts[first : first + _BLOCK] = twins.counts(values, block, edges[0])[before:]
                bar.update(len(block) - before)
        else:
            for trial, binned in enumerate(twins.follow(values, rows, edges, group)):
                counts[trial] = binned[0]
                bar.update()
    return counts
