"""The figure of a fit."""

import pandas as pd
from matplotlib.figure import Figure

from flycircuit.plotting.style import BLUE, GREY, RED


def fit_figure(scores: pd.DataFrame) -> Figure:
    """A panel for each measure of `Fit.scores`."""
    measures = scores.dropna().groupby("measure", sort=False)
    figure = Figure(figsize=(1.8 + 3.2 * len(measures), 3))
    looks = {
        ("fitted", "rate"): {"marker": "x", "color": GREY, "label": "fitted odours, rate twin"},
        ("fitted", "spiking"): {"marker": "s", "color": BLUE, "label": "fitted odours, spikes"},
        ("held out", "spiking"): {"marker": "o", "color": RED, "label": "held-out odours, spikes"},
    }
    axes = figure.subplots(1, len(measures), squeeze=False)[0]
    for ax, (measure, rows) in zip(axes, measures, strict=True):
        stages = list(rows["model"].unique())
        for shift, ((odours, engine), look) in enumerate(looks.items(), start=-1):
            own = rows[(rows["odours"] == odours) & rows["engine"].isin([engine, "none"])]
            ax.plot(own["model"].map(stages.index) + 0.15 * shift, own["value"], ls="", **look)
        ax.set(xticks=range(len(stages)), xticklabels=stages, xlim=(-0.5, len(stages) - 0.5))
        ax.set_ylabel(str(measure))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure
