"""Responses to many stimuli: tuning, correlations, and spikes against the rate engine."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike

from flycircuit.analysis.codes import Codes, correlation, sparse, stimulus_correlations
from flycircuit.analysis.responses import by_stimulus
from flycircuit.plotting.style import (
    BLUE,
    DIVERGING,
    GREY,
    axes_or_new,
    colour_bar,
    label_rows,
    literal,
)
from flycircuit.recording import Recording
from flycircuit.stimuli.rows import as_table
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.validators import cell_numbers

MOST_CELLS = 120  # in a map of responses


def plot_tuning(
    responses: Codes, cells: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Which stimuli each cell answers: a map of mean responses, stimuli × cells.

    Parameters
    ----------
    responses : a Recording, for its KCs' counts, or trials × cells. A labelled array or a table
        names its stimuli, and the trials of one name are averaged.
    cells : their numbers. By default they are the 120 most active, in order of their best
        stimulus. That order makes a diagonal even of noise.
    ax : the axes to draw on.

    Examples
    --------
    >>> ax = plot_tuning(recording.to_xarray(group="PN").rate, range(20))  # doctest: +SKIP
    """
    means = _means(responses)
    if cells is not None:
        cells = cell_numbers("cells", np.ravel(cells).tolist())
        if not cells or max(cells) >= means.shape[1]:
            raise FlycircuitError(f"cells must be one or more of 0 to {means.shape[1] - 1}")
    shown = means[most_active(means) if cells is None else cells]
    ax = axes_or_new(ax)
    image = draw_map(shown, shown.max(axis=None) or 1, ax)
    if cells is not None:
        every = -(-shown.shape[1] // 12)
        ax.set_xticks(range(0, shown.shape[1], every), shown.columns[::every])
        ax.set_xlabel("cell")
    colour_bar(image, _quantity(responses))
    return ax


def plot_correlations(responses: Codes, *, ax: Axes | None = None) -> Axes:
    """How alike the stimuli's codes are: Pearson's r over cells, between their mean responses.

    A stimulus to which every cell responds alike has no r, and is grey.

    Parameters
    ----------
    responses : as for `plot_tuning`. A table of the stimuli themselves gives the receptors' r.
    ax : the axes to draw on.

    Examples
    --------
    >>> ax = plot_correlations(recording)  # doctest: +SKIP
    """
    means = _means(responses)
    pairs = stimulus_correlations(means.to_numpy())
    ax = axes_or_new(ax)
    image = ax.imshow(pairs, DIVERGING, vmin=-1, vmax=1, interpolation="none")
    label_rows(list(means.index), ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    ax.set_xticks(ax.get_yticks(), names, rotation=90, fontsize=7)
    colour_bar(image, "correlation (r)")
    return ax


def plot_spikes_against_rates(
    spikes: Codes, expected: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Brian2's counts against the rate engine's, with a dot for each stimulus and KC.

    Parameters
    ----------
    spikes : a Recording, or its counts as trials × KCs.
    expected : what `expected_counts` gave, with a row for each trial. With a row for each stimulus
        instead, in their first order, the repeats of `spikes` are averaged.
    ax : the axes to draw on.

    Examples
    --------
    >>> ax = plot_spikes_against_rates(recording, expected_counts(model, odours))  # doctest: +SKIP
    """
    measured, predicted = sparse(spikes).toarray(), sparse(expected).toarray()
    if len(measured) != len(predicted):
        measured = _means(spikes).to_numpy()
    r = correlation(measured, predicted)
    shown = np.maximum(measured, predicted) >= 0.01  # the rest would all lie on the origin
    ax = axes_or_new(ax)
    draw_agreement(measured[shown], predicted[shown], ax)
    ax.set_title(f"r = {r:.3f}")
    return ax


def draw_agreement(spikes: ArrayLike, expected: ArrayLike, ax: Axes) -> None:
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    ax.scatter(expected, spikes, 3, BLUE, alpha=0.3, linewidths=0, rasterized=True)
    ax.set(xlabel="rate engine (spikes)", ylabel="Brian2 (spikes)")


def draw_map(responses: pd.DataFrame, top: float, ax: Axes) -> AxesImage:
    """A table of stimuli × the `most_active` cells, shaded up to `top`."""
    least = min(responses.min(axis=None), 0)
    image = ax.imshow(responses, "Greys", aspect="auto", interpolation="none", vmin=least, vmax=top)
    ax.set_xlabel(f"the {responses.shape[1]} most active cells, by best stimulus")
    label_rows(list(responses.index), ax)
    return image


def most_active(responses: pd.DataFrame) -> pd.Index:
    """The most active columns, in the order of the rows that drive them most."""
    kept = responses[responses.sum().nlargest(MOST_CELLS).index]
    return kept.columns[np.argsort(kept.to_numpy().argmax(axis=0), kind="stable")]


def _means(responses: Codes) -> pd.DataFrame:
    """Stimuli × cells, by the names that the responses have, or else by row."""
    values = sparse(responses).toarray()
    if isinstance(responses, Recording):
        return by_stimulus(values, responses.names)
    labels = getattr(responses, "coords", {})  # a sparse array's are its entries' places
    if hasattr(responses, "dims") and "stimulus" in labels:
        return by_stimulus(values, np.broadcast_to(labels["stimulus"], len(values)))
    return by_stimulus(values, as_table(responses).names)


def _quantity(responses: Codes) -> str:
    if isinstance(responses, Recording):
        return "spikes in a trial"
    if not hasattr(responses, "dims"):
        return "response"
    name, unit = getattr(responses, "name", None), getattr(responses, "attrs", {}).get("units")
    return literal(f"{name or 'response'} ({unit})" if unit else name or "response")
