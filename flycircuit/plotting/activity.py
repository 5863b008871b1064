"""Activity in time: rasters, mean rates and APL's level."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from flycircuit.analysis.responses import by_stimulus, spike_table
from flycircuit.plotting.style import BLUE, COLOURS, RED, axes_or_new, legend_beside, literal
from flycircuit.recording import Recording
from flycircuit.support.errors import FlycircuitError, unknown, whole_number
from flycircuit.support.validators import Time

TIME_LABEL = "time from stimulus onset (ms)"
APL_LABEL = "APL (units of drive)"

_MOST_NAMED = 60  # types of cell along an axis


def plot_raster(
    recording: Recording,
    stimulus: str | int = 0,
    *,
    repeat: int = 0,
    group: str = "KC",
    ax: Axes | None = None,
) -> Axes:
    """A dot for each spike of one trial, with the stimulus shaded.

    Cells that have types or glomeruli are sorted and labelled by them. A PN's OFF events are red.

    Parameters
    ----------
    recording : what `simulate` gave.
    stimulus : its name, or its place among the stimuli, counting from 0.
    repeat : which of that stimulus's trials, counting from 0.
    group : a key of `recording.spikes`.
    ax : the axes to draw on.

    Examples
    --------
    >>> ax = plot_raster(recording, "ethyl acetate", repeat=1)  # doctest: +SKIP
    """
    _require_recording(recording)
    [name] = _chosen(recording, [stimulus])
    trials = np.flatnonzero(np.array(recording.names) == name)
    if whole_number("repeat", repeat, least=0) >= len(trials):
        raise FlycircuitError(f"the repeats of {name!r} go from 0 to {len(trials) - 1}")
    types = recording.cells(group)["type"].to_numpy(str)
    kinds, counts = np.unique(types, return_counts=True)
    places = np.argsort(np.argsort(types, kind="stable"))
    spikes = spike_table(recording, [trials[repeat]])
    spikes = spikes[spikes["group"].isin([group, f"{group}_off"])]

    ax = axes_or_new(ax)
    draw_spikes(spikes.assign(cell=places[spikes["cell"]]), group, len(types), ax)
    if len(kinds) > 1:
        _label_types(kinds, counts, ax)
        ax.set_ylabel(f"{literal(group)}, by type")
    ax.set_title(literal(name))
    _time_axis(recording, ax)
    return ax


def plot_psth(
    recording: Recording,
    stimuli: Sequence[str | int] | None = None,
    *,
    width: Time = "20 ms",
    group: str = "KC",
    cells: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean rate in Hz through the trial, with a line for each stimulus.

    Parameters
    ----------
    recording : what `simulate` gave.
    stimuli : up to eight, by name or place. By default all are drawn, or their mean if there are
        more.
    width, group, cells : as for `Recording.psth`.
    ax : the axes to draw on.

    Examples
    --------
    >>> ax = plot_psth(recording, ["ethyl acetate", "hexanal"], width="10 ms")  # doctest: +SKIP
    """
    _require_recording(recording)
    rates = recording.psth(width, group, cells)
    ax = _draw_stimuli(rates.set_axis(1e3 * rates.index), recording, stimuli, ax)
    ax.set(ylabel=f"mean {literal(group)} rate (Hz)", ylim=(0, None))
    return ax


def plot_apl(
    recording: Recording, stimuli: Sequence[str | int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """APL's level through the trial, as a mean over each stimulus's repeats and any sites.

    Parameters
    ----------
    recording : what `simulate` gave.
    stimuli : as for `plot_psth`.
    ax : the axes to draw on.

    Examples
    --------
    >>> ax = plot_apl(recording, ["ethyl acetate"])  # doctest: +SKIP
    """
    _require_recording(recording)
    means = by_stimulus(recording.apl, recording).T.set_axis(1e3 * recording.times)
    ax = _draw_stimuli(means, recording, stimuli, ax)
    ax.set_ylabel(APL_LABEL)
    return ax


def draw_spikes(spikes: pd.DataFrame, group: str, n_cells: int, ax: Axes) -> None:
    """A group's rows of `spike_table`, which is also what a command's folder keeps."""
    size = 1.2 if group == "PN" else 3 if n_cells > 50 else 10
    for name, colour in ((group, BLUE if group == "PN" else "black"), (f"{group}_off", RED)):
        own = spikes[spikes["group"] == name]
        dots = ax.scatter(own["time_ms"], own["cell"], size, colour, linewidths=0)
        dots.set_rasterized(len(own) > 5000)  # or a vector file grows slow to open
    ax.set(ylim=(-0.5, n_cells - 0.5), ylabel=f"{literal(group)} (index)")
    ax.locator_params("y", integer=True, min_n_ticks=1)


def _label_types(kinds: np.ndarray, counts: np.ndarray, ax: Axes) -> None:
    """A name in the middle of each block of cells, unless it would touch the one before."""
    ends = np.cumsum(counts)
    ticks: dict[float, str] = {}
    for kind, middle in zip(kinds, ends - (counts + 1) / 2, strict=True):
        if not ticks or middle - max(ticks) >= 2 * ends[-1] / _MOST_NAMED:
            ticks[middle] = literal(kind, 16)
    ax.set_yticks(list(ticks), list(ticks.values()), fontsize=6 if len(ticks) > 12 else 8)
    ax.set_yticks(ends[:-1] - 0.5, minor=True)
    ax.tick_params("y", which="major", length=0)
    ax.grid(axis="y", which="minor", color="0.85", linewidth=0.4)
    ax.set_axisbelow(True)


def _draw_stimuli(
    courses: pd.DataFrame, recording: Recording, stimuli: Sequence | None, ax: Axes | None
) -> Axes:
    """`courses` has a row for each time in ms, and a column for each stimulus."""
    if stimuli is not None:
        courses = courses[_chosen(recording, stimuli)]
        if not 0 < courses.shape[1] <= len(COLOURS):
            raise FlycircuitError(f"choose from 1 to {len(COLOURS)} stimuli, to tell them apart")
    elif courses.shape[1] > len(COLOURS):
        courses = courses.mean(axis=1).to_frame(f"mean of {courses.shape[1]:,} stimuli")
    ax = axes_or_new(ax)
    # Colours go on from any lines that are there, so that two recordings can share the axes.
    for n, (name, course) in enumerate(courses.items(), start=len(ax.lines)):
        ax.plot(course, color=COLOURS[n % len(COLOURS)], linewidth=1, label=literal(name))
    legend_beside(ax)
    _time_axis(recording, ax)
    return ax


def _require_recording(recording: object) -> None:
    if not isinstance(recording, Recording):
        raise FlycircuitError(f"this plot needs a Recording, not a {type(recording).__name__}")


def _chosen(recording: Recording, stimuli: Sequence[str | int]) -> list[str]:
    names, chosen = list(dict.fromkeys(recording.names)), []
    for own in [stimuli] if isinstance(stimuli, str | int) else stimuli:
        if isinstance(own, str) and own not in names:
            raise unknown("stimulus", own, names)
        if not isinstance(own, str) and whole_number("a stimulus", own, least=0) >= len(names):
            raise FlycircuitError(f"the stimuli are numbered from 0 to {len(names) - 1}")
        chosen.append(own if isinstance(own, str) else names[own])
    return chosen


def _time_axis(recording: Recording, ax: Axes) -> None:
    d = recording.dynamics
    first, offset, end = (1e3 * (step - d.onset) * d.dt for step in (0, d.offset, d.steps))
    ax.axvspan(0, offset, color="0.95", linewidth=0, zorder=0)
    ax.set(xlabel=TIME_LABEL, xlim=(first, end))
