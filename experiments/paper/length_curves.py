"""The paper's Figs. 7 and 8: each method's score from k = 2 to 512."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import TITLES
from experiments.common.methods import AUTHORS, LENGTHS, STYLES, UNTRAINED, scores
from flycircuit.plotting.style import BLUE

CONTROLS = dict(zip(UNTRAINED, [("black", ".:"), ("black", ".--")], strict=True))
CONTROLS[AUTHORS] = (BLUE, "*--")


def measure(run: Run) -> Rows:
    for data in run.size(TITLES, ["fashion-mnist"]):
        for method in STYLES | CONTROLS:
            if method == AUTHORS and data != "fashion-mnist":
                continue
            for k in run.size(LENGTHS, (2, 16)):
                yield from scores(run, data, method, k)


def draw(table: pd.DataFrame) -> Figure:
    figure, sets = Figure(figsize=(11, 4)), table.groupby("data", sort=False)
    for ax, (data, rows) in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets, strict=True):
        for method, (colour, line) in (STYLES | CONTROLS).items():
            own = rows[rows["method"] == method]
            ax.plot(own["k"], own["prefix unit"], line, color=colour, linewidth=1, label=method)
        ax.set_xscale("log", base=2)
        ax.set(xticks=LENGTHS, xticklabels=LENGTHS, xlabel="k (active KCs, or bits)")
        ax.set(ylabel="prefix score, unit-norm truth", ylim=(0, None), title=TITLES[data])
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
    return figure


if __name__ == "__main__":
    main(measure, draw)
