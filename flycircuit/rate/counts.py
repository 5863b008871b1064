"""Expected spike counts, from the parts' rate twins. docs/model.md has the method."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit import Circuit, Model
from flycircuit.circuit.cells import cell_count
from flycircuit.circuit.dynamics import check_saturation
from flycircuit.circuit.protocol import Protocol
from flycircuit.circuit.trials import Trials, trials_of, wired
from flycircuit.errors import FlycircuitError, unknown
from flycircuit.kinds import Time, seconds, whole_steps
from flycircuit.memory import require_counts
from flycircuit.network import describe
from flycircuit.progress import progress_bar
from flycircuit.rate.course import follow
from flycircuit.rate.twins import count_from, twins_of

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
    trials, values = _prepare(model, stimuli, group, regime)
    d, size = trials.dynamics, cell_count(trials.circuit, group)
    start = seconds("start", start, least=-np.inf)  # one window serves all trials
    stop = None if stop is None else seconds("stop", stop, least=-np.inf)
    edges = d.steps_between(start, stop, 1).ravel()
    require_counts(trials.count, size)
    counts = np.empty((trials.count, size), np.float32)
    steady = not isinstance(stimuli, Protocol | Mapping) and edges.tolist() == [d.onset, d.steps]
    with progress_bar("Expected counts", trials.count, "trial", progress) as bar:
        if steady and group == "KC":
            for first in range(0, trials.count, _BLOCK):
                before = int(d.carry and first > 0)  # in a stream, the last row lingers
                x = trials.frames(slice(first - before, first + _BLOCK))
                counts[first : first + _BLOCK] = count_from(d.onset, trials, values, x)[before:]
                bar.update(len(x) - before)
        else:
            for trial, own in enumerate(_course(trials, values, edges, group)):
                counts[trial] = own[0]
                bar.update()
    if group == "KC":
        check_saturation(float(counts.max()), d, regime)
    return counts


def expected_psth(
    model: Circuit | Model,
    stimuli: ArrayLike | Protocol,
    width: Time = 0.05,
    group: str = "KC",
    cells: ArrayLike | None = None,
) -> "pd.DataFrame":
    """The mean of `simulate(model, stimuli).psth(width, group, cells)`, without spikes.

    It has the mean rate in Hz of the "KC" or "PN" cells, with a column for each stimulus and a row
    for each bin, by its middle in seconds from the onset.

    >>> expected_psth(Circuit.load("fly"), ["ethyl acetate"], "100 ms", "PN").shape
    (7, 1)
    """
    import pandas as pd  # is slow to import

    trials, values = _prepare(model, stimuli, group, "readout")
    d, size = trials.dynamics, cell_count(trials.circuit, group)
    steps = whole_steps("width", width, d.dt, above=0)
    edges = np.union1d(np.arange(d.onset % steps, d.steps, steps), [0, d.steps])
    try:
        kept = np.unique(np.arange(size)[slice(None) if cells is None else np.asarray(cells)])
    except IndexError as error:
        raise FlycircuitError(f"cells must be one or more of 0 to {size - 1}") from error
    counts = [own[:, kept].mean(axis=1) for own in _course(trials, values, edges, group)]
    middles = pd.Index(((edges[1:] + edges[:-1]) / 2 - d.onset) * d.dt, name="time_s")
    rates = pd.DataFrame(counts / (np.diff(edges) * d.dt), list(map(str, trials.names)), middles)
    return rates.groupby(level=0, sort=False).mean().T


def _prepare(
    model: Circuit | Model, stimuli: Any, group: str, regime: str
) -> tuple[Trials, dict[str, Any]]:
    if group not in GROUPS:
        raise unknown("group of the rate twin", group, GROUPS)
    model = wired(model, stimuli)
    twins_of(model.circuit)
    trials = trials_of(model, stimuli, regime)
    if trials.replayed:
        raise FlycircuitError("given PN spikes need the spiking engine")
    return trials, describe(model, trials).values


def _course(
    trials: Trials, values: dict[str, Any], edges: np.ndarray, group: str
) -> Iterator[np.ndarray]:
    frames = (trials.frames(slice(trial, trial + 1)) for trial in range(trials.count))
    return follow(trials, values, twins_of(trials.circuit), frames, edges, group)
