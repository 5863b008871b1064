"""Plots of a cohort against recordings, from the result of `analysis.compare`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from flycircuit.analysis.comparison import Comparison
from flycircuit.plotting import style
from flycircuit.support.errors import FlycircuitError


def plot_comparison(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw each pair's correlation in the model against that recorded, with its SEM over flies.

    The title has the match with its 95% interval, the null model's, and the ceiling.

    Examples
    --------
    >>> ax = plot_comparison(comparison)  # doctest: +SKIP
    """
    pairs, ax = _pairs(comparison), style.axes_or_new(ax)
    x, y = (pairs[f"{side}_sd"] / np.sqrt(pairs[f"{side}_flies"]) for side in ("recorded", "model"))
    ax.axline((0, 0), slope=1, color="0.7", linewidth=1, zorder=0)
    look = {"fmt": "o", "color": style.BLUE, "markersize": 3, "elinewidth": 0.6, "alpha": 0.7}
    ax.errorbar(pairs["recorded"], pairs["model"], y.fillna(0), x.fillna(0), **look)  # type: ignore[arg-type]
    values, match = comparison.scores["value"], comparison.scores.loc["match"]
    title = f"r = {match['value']:.2f} ({match['low']:.2f} to {match['high']:.2f})"
    title += f"\nnull model {values['null model']:.2f}"
    title += f", ceiling {values['ceiling']:.2f}" * bool(np.isfinite(values["ceiling"]))
    ax.set(xlabel="recorded correlation", ylabel="correlation in the model", title=title)
    return ax


def plot_pairs(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Map the recorded correlations below the diagonal, and the model's above it.

    A pair that was not recorded is grey.

    Examples
    --------
    >>> ax = plot_pairs(comparison)  # doctest: +SKIP
    """
    pairs, ax = _pairs(comparison), style.axes_or_new(ax)
    names = pd.Index(pd.unique(pairs[["a", "b"]].to_numpy().ravel()))
    upper, lower = np.sort([names.get_indexer(pairs[side]) for side in "ab"], axis=0)
    matrix = np.full((len(names), len(names)), np.nan)
    matrix[lower, upper], matrix[upper, lower] = pairs["recorded"], pairs["model"]
    image = ax.imshow(matrix, style.DIVERGING, vmin=-1, vmax=1, interpolation="none")
    style.label_rows(list(names), ax, columns=True)
    style.colour_bar(image, "correlation (r)")
    ax.set_title("recorded below the diagonal,\nand the model above")
    return ax


def _pairs(comparison: Comparison) -> pd.DataFrame:
    if not isinstance(comparison, Comparison):
        raise FlycircuitError(f"expected what compare gives, not a {type(comparison).__name__}")
    return comparison.pairs
