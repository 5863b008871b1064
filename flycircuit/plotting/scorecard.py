"""The scorecard's figure."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flycircuit.plotting.style import BLUE, RED

_EDGE = 2.5  # widths of the fly's range, from its middle


def scorecard_figure(card: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(12.5, 1.2 + 0.24 * len(card)))
    plot_scorecard(card, figure.subplots())
    return figure


def plot_scorecard(card: pd.DataFrame, ax: Axes) -> None:
    """Each row on a scale of its own, on which the fly's range is the grey band."""
    high = card["fly_high"].where(np.isfinite(card["fly_high"]), 2 * card["fly_low"])
    middle, width = (card["fly_low"] + high) / 2, (high - card["fly_low"]).replace(0, 0.5)
    low, mean, top = (
        ((card[c] - middle) / width).clip(-_EDGE, _EDGE)
        for c in ("model_low", "model", "model_high")
    )
    ax.axvspan(-0.5, 0.5, color="0.88")
    for y, row in enumerate(card.itertuples()):
        colour, mark = (BLUE, "o") if row.matches else (RED, "X")
        ax.plot([low.iloc[y], top.iloc[y]], [y, y], color=colour)
        ax.plot(mean.iloc[y], y, mark, color=colour, markersize=6)
        value = "undefined" if np.isnan(row.model) else f"{row.model:,.{3 + (row.model > 999)}g}"
        source = f"{row.source} ({getattr(row, 'origin', 'quoted')})"
        _cells(ax, y, (value, row.fly, row.basis, source), color=colour)
    _cells(ax, -1.1, ("model", "fly", "basis", "source"), weight="bold")
    labels = [f"{q} ({u})" if u else q for q, u in zip(card["quantity"], card["unit"], strict=True)]
    ax.set(yticks=range(len(card)), yticklabels=labels, ylim=(len(card) - 0.4, -0.6))
    ax.set(xticks=[-2, 0, 2], xticklabels=["below", "the fly's range", "above"], xlim=(-2.7, 2.7))
    ax.set_xlabel("model's mean and 95% interval; far values sit at the edge")
    predictions = card["matches"][card["basis"] == "predicted"]
    ax.set_title(f"{predictions.sum()} of {len(predictions)} predictions (bold) match (●)")
    for label, basis in zip(ax.get_yticklabels(), card["basis"], strict=True):
        label.set_fontweight("bold" if basis == "predicted" else "normal")


def _cells(ax: Axes, y: float, texts: tuple[str, ...], **look: str) -> None:
    for offset, text in zip((8, 62, 135, 190), texts, strict=True):
        place = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
        ax.annotate(text, (1, y), (offset, 0), va="center", annotation_clip=False, **place, **look)  # type: ignore[arg-type]
