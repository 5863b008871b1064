"""Plots of what cells did: rasters, rates in time, tuning, and spikes against the rate engine.

The `draw_` functions take tables, so that the commands' figures can share them.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike

from flycircuit.analysis import codes
from flycircuit.analysis.codes import Codes
from flycircuit.analysis.responses import by_stimulus, spike_table
from flycircuit.plotting import style
from flycircuit.plotting.style import BLUE, COLOURS, GREY, RED, axes_or_new, literal
from flycircuit.recording import Recording
from flycircuit.support.errors import FlycircuitError, unknown, whole_number
from flycircuit.support.validators import Time

TIME_LABEL = "time from stimulus onset (ms)"
APL_LABEL = "APL (units of drive)"
_MOST_CELLS = 120  # in a map of responses
_MOST_TYPES = 30  # that are named along an axis


def plot_raster(
    recording: Recording,
    stimulus: str | int = 0,
    *,
    repeat: int = 0,
    group: str = "KC",
    ax: Axes | None = None,
) -> Axes:
    """Draw a dot for each spike of one trial, with the stimulus shaded.

    `stimulus` is a name, or a place among the stimuli. `repeat` chooses among its trials, and both
    count from 0. `group` is a key of `recording.spikes`. Cells that have types or glomeruli are
    sorted and labelled by them. A PN's OFF events are red.

    >>> ax = plot_raster(recording, "ethyl acetate", repeat=1)  # doctest: +SKIP
    """
    _require_recording(recording)
    [name] = _stimulus_names(recording, [stimulus])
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
    """Draw the mean rate in Hz through the trial, with a line for each stimulus.

    Choose up to eight `stimuli`, by name or place. By default all are drawn, or their mean if there
    are more. `width`, `group` and `cells` are as for `Recording.psth`.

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
    """Draw APL's level through the trial, as a mean over each stimulus's repeats and any sites.

    `stimuli` are chosen as for `plot_psth`.

    >>> ax = plot_apl(recording, ["ethyl acetate"])  # doctest: +SKIP
    """
    _require_recording(recording)
    means = by_stimulus(recording.apl, recording).T.set_axis(1e3 * recording.times)
    ax = _draw_stimuli(means, recording, stimuli, ax)
    ax.set_ylabel(APL_LABEL)
    return ax


def plot_tuning(
    responses: Codes, cells: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Show which stimuli each cell answers, as a map of mean responses, stimuli × cells.

    Parameters
    ----------
    responses : a Recording, for its KCs' counts, or trials × cells. A labelled array or a table
        names its stimuli, and the trials of one name are averaged.
    cells : their numbers. By default they are the 120 most active, in order of their best
        stimulus. That order makes a diagonal even of noise.

    Examples
    --------
    >>> ax = plot_tuning(recording.to_xarray(group="PN").rate, range(20))  # doctest: +SKIP
    """
    means = _means(responses)
    columns = most_active(means) if cells is None else style.cells_to_draw(cells, means.shape[1])
    shown = means[columns]
    ax = axes_or_new(ax)
    image = draw_map(shown, shown.max(axis=None) or 1, ax)
    if cells is not None:
        every = -(-shown.shape[1] // 12)
        ax.set_xticks(range(0, shown.shape[1], every), shown.columns[::every])
        ax.set_xlabel("cell")
    style.colour_bar(image, _quantity(responses))
    return ax


def plot_correlations(responses: Codes, *, ax: Axes | None = None) -> Axes:
    """Show how alike the stimuli's codes are: Pearson's r over cells, between their mean responses.

    `responses` are as for `plot_tuning`. A table of the stimuli themselves gives the receptors' r.
    A stimulus to which every cell responds alike has no r, and is grey.

    >>> ax = plot_correlations(recording)  # doctest: +SKIP
    """
    means = _means(responses)
    pairs = codes.stimulus_correlations(means.to_numpy())
    ax = axes_or_new(ax)
    image = ax.imshow(pairs, style.DIVERGING, vmin=-1, vmax=1, interpolation="none")
    style.label_rows(list(means.index), ax, columns=True)
    style.colour_bar(image, "correlation (r)")
    return ax


def plot_spikes_against_rates(
    spikes: Codes, expected: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Draw Brian2's counts against the rate engine's, with a dot for each stimulus and KC.

    Parameters
    ----------
    spikes : a Recording, or its counts as trials × KCs.
    expected : what `expected_counts` gave, with a row for each trial. With a row for each stimulus
        instead, in their first order, the repeats of `spikes` are averaged.

    Examples
    --------
    >>> ax = plot_spikes_against_rates(recording, expected_counts(model, odours))  # doctest: +SKIP
    """
    if codes.as_matrix(spikes).shape[0] != codes.as_matrix(expected).shape[0]:
        import xarray as xr  # which is slow to import

        spikes = xr.DataArray(_means(spikes), dims=("stimulus", "cell"))
    measured, predicted = (matrix.toarray() for matrix in codes.paired(spikes, expected))
    shown = np.maximum(measured, predicted) >= 0.01  # the rest would all lie on the origin
    ax = axes_or_new(ax)
    draw_agreement(measured[shown], predicted[shown], ax)
    ax.set_title(f"r = {codes.correlation(measured, predicted):.3f}")
    return ax


def draw_spikes(spikes: pd.DataFrame, group: str, n_cells: int, ax: Axes) -> None:
    """Draw a group's rows of `spike_table`, which is also what a command's folder keeps."""
    size = 1.2 if group == "PN" else 3 if n_cells > 50 else 10
    for name, colour in ((group, BLUE if group == "PN" else "black"), (f"{group}_off", RED)):
        rows = spikes[spikes["group"] == name]
        dots = ax.scatter(rows["time_ms"], rows["cell"], size, colour, linewidths=0)
        dots.set_rasterized(len(rows) > 5000)  # or a vector file grows slow to open
    ax.set(ylim=(-0.5, n_cells - 0.5), ylabel=f"{literal(group)} (index)")
    ax.locator_params("y", integer=True, min_n_ticks=1)


def draw_agreement(spikes: ArrayLike, expected: ArrayLike, ax: Axes) -> None:
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    ax.scatter(expected, spikes, 3, BLUE, alpha=0.3, linewidths=0, rasterized=True)
    ax.set(xlabel="rate engine (spikes)", ylabel="Brian2 (spikes)")


def draw_map(responses: pd.DataFrame, top: float, ax: Axes) -> AxesImage:
    """Draw a table of stimuli × the `most_active` cells, shaded up to `top`."""
    least = min(responses.min(axis=None), 0)
    image = ax.imshow(responses, "Greys", aspect="auto", interpolation="none", vmin=least, vmax=top)
    ax.set_xlabel(f"the {responses.shape[1]} most active cells, by best stimulus")
    style.label_rows(list(responses.index), ax)
    return image


def most_active(responses: pd.DataFrame) -> pd.Index:
    """Return the most active columns, in the order of the rows that drive them most."""
    kept = responses[responses.sum().nlargest(_MOST_CELLS).index]
    return kept.columns[np.argsort(kept.to_numpy().argmax(axis=0), kind="stable")]


def _label_types(kinds: np.ndarray, counts: np.ndarray, ax: Axes) -> None:
    """Put a name in the middle of each block of cells, unless it would touch the one before."""
    ends = np.cumsum(counts)
    ticks: dict[float, str] = {}
    for kind, middle in zip(kinds, ends - (counts + 1) / 2, strict=True):
        if not ticks or middle - max(ticks) >= ends[-1] / _MOST_TYPES:
            ticks[middle] = literal(kind, 16)
    ax.set_yticks(list(ticks), list(ticks.values()), fontsize=6 if len(ticks) > 12 else 8)
    ax.set_yticks(ends[:-1] - 0.5, minor=True)
    ax.tick_params("y", which="major", length=0)
    ax.grid(axis="y", which="minor", color="0.85", linewidth=0.4)
    ax.set_axisbelow(True)


def _draw_stimuli(
    courses: pd.DataFrame, recording: Recording, stimuli: Sequence | None, ax: Axes | None
) -> Axes:
    """Draw a line for each of the chosen columns of `courses`, which is times in ms × stimuli."""
    if stimuli is not None:
        courses = courses[_stimulus_names(recording, stimuli)]
        if not 0 < courses.shape[1] <= len(COLOURS):
            raise FlycircuitError(f"choose from 1 to {len(COLOURS)} stimuli, to tell them apart")
    elif courses.shape[1] > len(COLOURS):
        courses = courses.mean(axis=1).to_frame(f"mean of {courses.shape[1]:,} stimuli")
    ax = axes_or_new(ax)
    # Colours go on from any lines that are there, so that two recordings can share the axes.
    for n, (name, course) in enumerate(courses.items(), start=len(ax.lines)):
        ax.plot(course, color=COLOURS[n % len(COLOURS)], linewidth=1, label=literal(name))
    # Matplotlib alone would leave names that begin with _ out of the legend.
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    place: dict = {"loc": "upper left", "bbox_to_anchor": (1, 1)}  # clear of the data
    legend = ax.legend(lines, [""] * len(lines), frameon=False, fontsize=8, **place)
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set_text(line.get_label())
    _time_axis(recording, ax)
    return ax


def _require_recording(recording: object) -> None:
    if not isinstance(recording, Recording):
        raise FlycircuitError(f"this plot needs a Recording, not a {type(recording).__name__}")


def _stimulus_names(recording: Recording, stimuli: Sequence[str | int]) -> list[str]:
    """Return the name of each stimulus, which is given by its name or its place."""
    names, chosen = list(dict.fromkeys(recording.names)), []
    for key in [stimuli] if isinstance(stimuli, str | int) else stimuli:
        if isinstance(key, str) and key not in names:
            raise unknown("stimulus", key, names)
        if not isinstance(key, str) and whole_number("a stimulus", key, least=0) >= len(names):
            raise FlycircuitError(f"the stimuli are numbered from 0 to {len(names) - 1}")
        chosen.append(key if isinstance(key, str) else names[key])
    return chosen


def _time_axis(recording: Recording, ax: Axes) -> None:
    trial = recording.dynamics
    first, offset, end = 1e3 * (np.array([0, trial.offset, trial.steps]) - trial.onset) * trial.dt
    ax.axvspan(0, offset, color="0.95", linewidth=0, zorder=0)
    ax.set(xlabel=TIME_LABEL, xlim=(first, end))


def _means(responses: Codes) -> pd.DataFrame:
    """Average the trials of each name into stimuli × cells. Trials with no name go by number."""
    values = codes.as_matrix(responses).toarray()
    return by_stimulus(values, codes.trial_names(responses) or range(len(values)))


def _quantity(responses: Codes) -> str:
    if isinstance(responses, Recording):
        return "spikes in a trial"
    if not hasattr(responses, "dims"):
        return "response"
    name, unit = getattr(responses, "name", None), getattr(responses, "attrs", {}).get("units")
    return literal(f"{name or 'response'} ({unit})" if unit else name or "response")
