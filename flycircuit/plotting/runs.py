"""The figure of each command, drawn from the tables and the circuit in its folder."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import cell_count
from flycircuit.plotting import activity
from flycircuit.plotting.style import BLUE, COLOURS, GREEN, GREY, RED, label_rows, literal

Tables = Mapping[str, pd.DataFrame]

MEASURES = {
    "spikes": "KC spikes in a trial",
    "responding_percent": "KCs that fire in a trial (%)",
    "population_sparseness": "population sparseness",
    "lifetime_sparseness": "lifetime sparseness",
    "stimulus_correlation": "correlation between stimuli",
    "dimensionality": "dimensionality",
    "similarity_preservation": "similarity preserved (Spearman)",
    "retrieval_score": "retrieval score (AP)",
}
_LINES = ("o-", "s--", "^:")  # of a sweep
_STIMULI = 22  # in a map of counts
_EDGE = 2.5  # of a scorecard, in widths of the fly's range from its middle


def demo_figure(tables: Tables, circuit: Circuit) -> Figure:
    figure = Figure(figsize=(11, 9))
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=(1.35, 1))[:, 0]
    _draw_trials(tables, circuit, above)

    counts, stimuli = tables["counts"], tables["stimuli"]
    shown = stimuli.iloc[:: -(-len(stimuli) // _STIMULI)]
    spiking, rate = (
        _count_map(counts, column, shown, circuit) for column in ("spikes", "expected")
    )
    kcs = activity.most_active(spiking)
    left, middle, right = below.subplots(1, 3, width_ratios=(1, 1, 0.85))
    top = max(spiking.max(axis=None), rate.max(axis=None), 1)
    activity.draw_map(spiking[kcs], top, left)
    below.colorbar(activity.draw_map(rate[kcs], top, middle), label="spikes in a trial")
    left.set_title("Spike codes (mean of trials)")
    middle.set(title="Rate codes (expected counts)", yticklabels=[])
    activity.draw_agreement(counts["spikes"], counts["expected"], right)
    right.set_title("Each odour and KC")
    return figure


def simulate_figure(tables: Tables, circuit: Circuit) -> Figure:
    spiking = "raster" in tables
    figure = Figure(figsize=(11, 8 if spiking else 4))
    panels = figure.subfigures(1 + spiking, 1, squeeze=False)[:, 0]
    if spiking:
        _draw_trials(tables, circuit, panels[0])
    counts = _count_map(tables["counts"], "spikes", tables["trials"].head(_STIMULI), circuit)
    left, right = panels[-1].subplots(1, 2, width_ratios=(2, 1))
    kcs, unit = activity.most_active(counts), "spikes" if spiking else "expected spikes"
    image = activity.draw_map(counts[kcs], max(counts.max(axis=None), 1), left)
    panels[-1].colorbar(image, label=unit)
    left.set_title(f"The first {len(counts)} trials, {'in Brian2' if spiking else 'in rates'}")
    right.hist(tables["trials"]["spikes"], _bins(tables["trials"]["spikes"]))
    right.set(xlabel=f"{unit} of all KCs", ylabel="trials", title="All trials")
    return figure


def train_figure(tables: Tables, circuit: Circuit) -> Figure:
    figure, kcs = Figure(figsize=(11, 3.4)), tables["kcs"]
    norms, biases, turns = figure.subplots(1, 3)
    for ax, name, label in ((norms, "norm", "norm of the weights"), (biases, "bias", "bias")):
        bins = _bins(kcs[[f"{name}_before", f"{name}_after"]])
        ax.hist(kcs[f"{name}_before"], bins, color=GREY, alpha=0.5, label="before")
        ax.hist(kcs[f"{name}_after"], bins, color=BLUE, histtype="step", label="after")
        ax.set(xlabel=label, ylabel="KCs")
        ax.locator_params("x", nbins=5)
    figure.legend(*norms.get_legend_handles_labels(), loc="outside upper left", ncols=2)
    turns.hist(kcs["turn_degrees"].dropna(), _bins(kcs["turn_degrees"]))
    turns.set(xlabel="angle that the weights turned (degrees)", ylabel="KCs")
    return figure


def encode_figure(tables: Tables, circuit: Circuit) -> Figure:
    figure, bits, shown = Figure(figsize=(11, 4)), tables["codes"], tables["trials"].head(_STIMULI)
    left, right = figure.subplots(1, 2, width_ratios=(2, 1))
    first = bits[bits["trial"] < len(shown)]
    left.scatter(first["kc"], first["trial"], 40, "black", marker="|", linewidths=0.6)
    left.set(xlim=(-0.5, circuit.kc.count - 0.5), ylim=(len(shown) - 0.5, -0.5))
    left.set(xlabel="active KCs (index)", title=f"The first {len(shown)} codes")
    label_rows(list(shown["stimulus"]), left)
    uses = np.bincount(bits["kc"].to_numpy(int), minlength=circuit.kc.count)
    right.plot(np.sort(uses)[::-1] / len(tables["trials"]) * 100)
    right.set(xlabel="KCs, most used first", ylabel="codes that hold the KC (%)", ylim=(0, None))
    return figure


def search_figure(tables: Tables, weighted: bool) -> Figure:
    label = "weighted Hamming distance" if weighted else "Hamming distance (bits)"
    found = tables["neighbours"].query("trial < 4 and rank <= 20").groupby("trial")
    figure = Figure(figsize=(3.2 * max(len(found), 1), 3.6))
    axes = figure.subplots(1, max(len(found), 1), squeeze=False)[0]
    for ax, (_, rows) in zip(axes, found, strict=False):
        ax.barh(np.arange(len(rows)), rows["distance"])
        label_rows(list(rows["neighbour"]), ax)
        ax.set(xlabel=label, title=literal(rows["stimulus"].iloc[0]))
        ax.invert_yaxis()
    return figure


def fit_figure(scores: pd.DataFrame) -> Figure:
    """Draw a panel for each measure of `Fit.scores`."""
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
            dots = rows[(rows["odours"] == odours) & rows["engine"].isin([engine, "none"])]
            ax.plot(dots["model"].map(stages.index) + 0.15 * shift, dots["value"], ls="", **look)
        ax.set(xticks=range(len(stages)), xticklabels=stages, xlim=(-0.5, len(stages) - 0.5))
        ax.set_ylabel(str(measure))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def scorecard_figure(card: pd.DataFrame) -> Figure:
    """Draw each row on a scale of its own, on which the fly's range is the grey band."""
    figure = Figure(figsize=(12.5, 1.2 + 0.24 * len(card)))
    ax = figure.subplots()
    high = card["fly_high"].where(np.isfinite(card["fly_high"]), 2 * card["fly_low"])
    middle, width = (card["fly_low"] + high) / 2, (high - card["fly_low"]).replace(0, 0.5)
    values = card[["model_low", "model", "model_high"]].to_numpy(float).T
    low, mean, top = np.clip((values - middle.to_numpy()) / width.to_numpy(), -_EDGE, _EDGE)
    ax.axvspan(-0.5, 0.5, color="0.88")
    for y, row in enumerate(card.itertuples()):
        colour, mark = (BLUE, "o") if row.matches else (RED, "X")
        ax.plot([low[y], top[y]], [y, y], color=colour)
        ax.plot(mean[y], y, mark, color=colour, markersize=6)
        value = "undefined" if np.isnan(row.model) else f"{row.model:,.{3 + (row.model > 999)}g}"
        source = f"{row.source} ({getattr(row, 'origin', 'quoted')})"
        _text_columns(ax, y, (value, row.fly, row.basis, source), color=colour)
    _text_columns(ax, -1.1, ("model", "fly", "basis", "source"), weight="bold")
    labels = [f"{q} ({u})" if u else q for q, u in zip(card["quantity"], card["unit"], strict=True)]
    ax.set(yticks=range(len(card)), yticklabels=labels, ylim=(len(card) - 0.4, -0.6))
    ax.set(xticks=[-2, 0, 2], xticklabels=["below", "the fly's range", "above"], xlim=(-2.7, 2.7))
    ax.set_xlabel("model's mean and 95% interval; far values sit at the edge")
    predictions = card["matches"][card["basis"] == "predicted"]
    ax.set_title(f"{predictions.sum()} of {len(predictions)} predictions (bold) match (●)")
    for label, basis in zip(ax.get_yticklabels(), card["basis"], strict=True):
        label.set_fontweight("bold" if basis == "predicted" else "normal")
    return figure


def sweep_figure(table: pd.DataFrame, grid: Sequence[str]) -> Figure:
    """Draw each measure against the first parameter, with a line for each setting of the rest."""
    first, *others = [name for name in grid if table[name].nunique() > 1] or ["engine"]
    table = table.assign(**table[list(MEASURES)].apply(pd.to_numeric, errors="coerce"))
    measures = [name for name in MEASURES if table[name].notna().any()] or ["spikes"]
    figure = Figure(figsize=(12, 6.2))
    axes = [figure.add_subplot(2, 4, place + 1) for place in range(len(measures))]
    lines = list(table.groupby([*others, "engine"], sort=False))
    most = len(COLOURS) * len(_LINES)
    for ax, measure in zip(axes, measures, strict=True):
        x = _parameter_axis(ax, first, table[first].astype(str).str.removeprefix("'"))
        for n, ((*values, engine), rows) in enumerate(lines[:most]):
            label = [f"{name} = {literal(v, 20)}" for name, v in zip(others, values, strict=True)]
            y = rows[measure].groupby(x).agg(["mean", "std"])
            look: dict = {"fmt": _LINES[n % len(_LINES)], "color": COLOURS[n % len(COLOURS)]}
            bars = ax.errorbar(y.index, y["mean"], y["std"].fillna(0), capsize=2, **look)
            bars.set_label(", ".join([*label, f"{engine} engine"]))
        ax.set_ylabel(MEASURES[measure])
    title = "Mean ± SD over seeds" + f"; the first {most} lines" * (len(lines) > most)
    entries = axes[0].get_legend_handles_labels()
    figure.legend(
        *entries, loc="outside lower center", ncols=3 if len(others) < 2 else 1, title=title
    )
    return figure


FIGURES: dict[str, Callable[[Tables, Circuit], Figure]] = {
    "demo": demo_figure,
    "simulate": simulate_figure,
    "train": train_figure,
    "encode": encode_figure,
}


def _draw_trials(tables: Tables, circuit: Circuit, figure: SubFigure) -> None:
    """Draw a column of rasters over APL's trace for each trial in the "apl" table."""
    spikes, trials = tables["raster"], tables["apl"].groupby("trial")
    fired = dict.fromkeys(spikes["group"].str.removesuffix("_off"))
    groups = sorted({"KC": None} | fired, key=lambda name: name != "PN")
    sizes = {name: cell_count(circuit, name) for name in groups}
    heights = [*[3] * len(sizes), 2]
    axes = figure.subplots(
        len(heights), len(trials), sharex=True, sharey="row", squeeze=False, height_ratios=heights
    )
    for column, (trial, apl) in zip(axes.T, trials, strict=True):
        for ax, (group, size) in zip(column, sizes.items(), strict=False):
            activity.draw_spikes(spikes[spikes["trial"] == trial], group, size, ax)
        column[-1].plot(apl["time_ms"], apl["apl"], color=GREEN, linewidth=1)
        column[-1].set(xlabel=activity.TIME_LABEL, ylabel=activity.APL_LABEL, xmargin=0)
        column[0].set_title(literal(apl["stimulus"].iloc[0]))
        for ax in column:
            ax.axvline(0, color=GREY, linewidth=0.6)
            ax.label_outer()


def _count_map(
    counts: pd.DataFrame, column: str, shown: pd.DataFrame, circuit: Circuit
) -> pd.DataFrame:
    """Return the counts of the `shown` trials as stimuli × KCs, with the silent ones put back."""
    kept = counts[counts["trial"].isin(shown["trial"])]
    grid = kept.pivot(index="trial", columns="kc", values=column)
    grid = grid.reindex(index=shown["trial"], columns=range(circuit.kc.count))
    return grid.astype(float).fillna(0).set_axis(list(shown["stimulus"]))


def _bins(values: pd.DataFrame | pd.Series) -> list[float]:
    """Return the edges of 41 bins, which are never so narrow that they show rounding."""
    low, high = np.nanmin(values.to_numpy(float)), np.nanmax(values.to_numpy(float))
    margin = 0.01 * max(abs(low), abs(high), 1)
    return list(np.linspace(low - margin, high + margin, 42))


def _text_columns(ax: Axes, y: float, texts: tuple[str, ...], **look: str) -> None:
    for offset, text in zip((8, 62, 135, 190), texts, strict=True):
        place = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
        ax.annotate(text, (1, y), (offset, 0), va="center", annotation_clip=False, **place, **look)  # type: ignore[arg-type]


def _parameter_axis(ax: Axes, name: str, values: pd.Series) -> pd.Series:
    """Label the x axis, and give each value's place: by size if they share a unit, or in order."""
    parts = values.str.extract(r"^(\S+) ?(\S*)$")
    sizes, units = pd.to_numeric(parts[0], errors="coerce"), parts[1].unique()
    if sizes.notna().all() and len(units) == 1:
        ax.set_xlabel(f"{name} ({literal(units[0])})" if units[0] else name)
        if sizes.min() > 0 and sizes.max() > 30 * sizes.min():
            ax.set_xscale("log")
        return sizes
    places, kinds = pd.factorize(values)
    ax.set_xticks(np.arange(len(kinds)), [literal(k, 16) for k in kinds], rotation=30, ha="right")
    ax.set(xlabel=name, xlim=(-0.5, len(kinds) - 0.5))
    return pd.Series(places, values.index)
