"""The figure of each command, from the tables and the circuit in its folder."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure, SubFigure

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import cell_count
from flycircuit.plotting import activity, codes
from flycircuit.plotting.style import BLUE, GREEN, GREY, label_rows, literal

Tables = Mapping[str, pd.DataFrame]

_STIMULI = 22  # in a map of counts


def demo_figure(tables: Tables, circuit: Circuit) -> Figure:
    figure = Figure(figsize=(11, 9))
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=(1.35, 1))[:, 0]
    _trials(tables, circuit, above)

    counts, stimuli = tables["counts"], tables["stimuli"]
    shown = stimuli.iloc[:: -(-len(stimuli) // _STIMULI)]
    spiking, rate = (_grid(counts, column, shown, circuit) for column in ("spikes", "expected"))
    kcs = codes.most_active(spiking)
    left, middle, right = below.subplots(1, 3, width_ratios=(1, 1, 0.85))
    top = max(spiking.max(axis=None), rate.max(axis=None), 1)
    codes.draw_map(spiking[kcs], top, left)
    below.colorbar(codes.draw_map(rate[kcs], top, middle), label="spikes in a trial")
    left.set_title("Spike codes (mean of trials)")
    middle.set(title="Rate codes (expected counts)", yticklabels=[])
    codes.draw_agreement(counts["spikes"], counts["expected"], right)
    right.set_title("Each odour and KC")
    return figure


def simulate_figure(tables: Tables, circuit: Circuit) -> Figure:
    spiking = "raster" in tables
    figure = Figure(figsize=(11, 8 if spiking else 4))
    panels = figure.subfigures(1 + spiking, 1, squeeze=False)[:, 0]
    if spiking:
        _trials(tables, circuit, panels[0])
    counts = _grid(tables["counts"], "spikes", tables["trials"].head(_STIMULI), circuit)
    left, right = panels[-1].subplots(1, 2, width_ratios=(2, 1))
    kcs, unit = codes.most_active(counts), "spikes" if spiking else "expected spikes"
    image = codes.draw_map(counts[kcs], max(counts.max(axis=None), 1), left)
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


FIGURES: dict[str, Callable[[Tables, Circuit], Figure]] = {
    "demo": demo_figure,
    "simulate": simulate_figure,
    "train": train_figure,
    "encode": encode_figure,
}


def _trials(tables: Tables, circuit: Circuit, figure: SubFigure) -> None:
    """A column of rasters over APL's trace for each trial in the "apl" table."""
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


def _grid(counts: pd.DataFrame, column: str, shown: pd.DataFrame, circuit: Circuit) -> pd.DataFrame:
    """The counts of the `shown` trials as stimuli × KCs, with the silent ones put back."""
    own = counts[counts["trial"].isin(shown["trial"])]
    grid = own.pivot(index="trial", columns="kc", values=column)
    grid = grid.reindex(index=shown["trial"], columns=range(circuit.kc.count))
    return grid.astype(float).fillna(0).set_axis(list(shown["stimulus"]))


def _bins(values: pd.DataFrame | pd.Series) -> list[float]:
    """Forty bins, never so narrow that they show rounding."""
    low, high = np.nanmin(values.to_numpy(float)), np.nanmax(values.to_numpy(float))
    margin = 0.01 * max(abs(low), abs(high), 1)
    return list(np.linspace(low - margin, high + margin, 42))
