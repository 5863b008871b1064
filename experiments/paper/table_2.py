"""The paper's Table 2: nine methods, three data sets and three lengths, under both truths."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import TITLES
from experiments.common.methods import AUTHORS, DENSE, STYLES, UNTRAINED, scores
from flycircuit.plotting.style import BLUE, RED

PUBLISHED = Path(__file__).with_name("table_2_published.csv")


def measure(run: Run) -> Rows:
    published = pd.read_csv(PUBLISHED, comment="#", index_col="method")
    for data in run.size(TITLES, ["fashion-mnist"]):
        for method in STYLES:
            once = run.quick or (method.startswith("BioHash") and data.startswith("cifar"))
            for inputs in ("unit", "raw") if method in DENSE else ("unit",):
                for seed in range(1 if once else 3):
                    for k in run.size((32, 64, 128), (32,)):
                        paper = {"paper": published.loc[method, f"{data} {k}"]}
                        yield from (r | paper for r in scores(run, data, method, k, seed, inputs))
        # Other readings of the paper's methods.
        for k in run.size((32, 64, 128), (32,)):
            yield from scores(run, data, "FlyHash, Bernoulli", k)
            for method in ("LSH, uncentred", "SGH, uncentred"):
                yield from scores(run, data, method, k, inputs="raw")
    yield from scores(run, "fashion-mnist", "SoftHash-0", 128)
    yield from controls(run)


def controls(run: Run) -> Rows:
    """Weights that have learned nothing, and BioHash with other settings than the paper's."""
    lengths = run.size((32, 64, 128), (32,))
    for data in run.size(TITLES, ["fashion-mnist"]):
        seeds = range(3 if data == "fashion-mnist" and not run.quick else 1)
        for method, seed, k in itertools.product(UNTRAINED, seeds, lengths):
            yield from scores(run, data, method, k, seed)
    for k in lengths:
        yield from scores(run, "fashion-mnist", AUTHORS, k)


def under(table: pd.DataFrame, truth: str, score: str = "prefix") -> pd.DataFrame:
    """The mean and SD over seeds. Dense codes hash the rows that the truth compares."""
    fair = table[(table["inputs"] == truth) | ~table["method"].isin(DENSE)]
    return fair.groupby(["data", "k", "method"])[f"{score} {truth}"].agg(["mean", "std"])


def draw(table: pd.DataFrame) -> Figure:
    methods = [*STYLES, *UNTRAINED, AUTHORS]
    table = table[table["method"].isin(methods)]
    sets, lengths, places = table["data"].unique(), table["k"].unique(), np.arange(len(methods))
    figure = Figure(figsize=(11, 0.6 + 3 * len(sets)))
    axes = figure.subplots(len(sets), len(lengths), sharex="row", sharey=True, squeeze=False)
    paper = table.groupby(["data", "k", "method"])["paper"].first()
    for data, row in zip(sets, axes, strict=True):
        for k, ax in zip(lengths, row, strict=True):
            ax.barh(places, paper[data, k].reindex(methods), color="0.85", label="the paper")
            truths = (("unit", "unit-norm truth", BLUE, "o"), ("raw", "raw-pixel truth", RED, "x"))
            for truth, label, colour, mark in truths:
                ours = under(table, truth).loc[data, k].reindex(methods)
                spread = ours["std"].fillna(0)
                ax.errorbar(ours["mean"], places, xerr=spread, fmt=mark, c=colour, label=label)
            for place in places[ours["mean"].isna()]:
                ax.text(0.01, place, "not run", va="center", color="0.4")
            ax.set(title=f"{TITLES[data]}, k = {k}", xlabel="prefix score of the top 1,000")
            ax.set(yticks=places, yticklabels=methods, ylim=(len(methods) - 0.4, -0.6))
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


if __name__ == "__main__":
    main(measure, draw)
