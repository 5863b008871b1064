"""Score and weight norms as training goes on toward eq. 6's fixed point."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import task
from experiments.common.methods import centred_scores
from flycircuit import SoftHash
from flycircuit.plotting.style import BLUE, GREY

PAPER = 10  # its 20 epochs at a rate that falls to 0 take steps as large as 10 at the full rate


def measure(run: Run) -> Rows:
    images, done = task(run, "fashion-mnist"), 0
    hasher = SoftHash(run.size(None, 600), epochs=0, random_state=0)  # passes alone train it
    for epochs in run.size((0, 1, 2, 5, 10, 20, 40, 80, 160), (0, 1, 2)):
        key = f"fashion-mnist-constant-rate-{epochs}"
        hasher = run.fitted(key, hasher, images.database, passes=epochs - done)
        for row in run.step(str(epochs), describe, run, hasher, epochs):
            yield row | {"AP centred": centred_scores(run, images.name, row["k"])["AP unit"]}
        done = epochs


def describe(run: Run, hasher: SoftHash, epochs: int) -> Rows:
    low, median, high = np.percentile(np.linalg.norm(hasher.weights_, axis=1), (5, 50, 95))
    facts = {"epochs": epochs, "norm_5": low, "norm_50": median, "norm_95": high}
    for k in (32, 128):
        yield facts | {"k": k} | task(run, "fashion-mnist").score(hasher.set_params(k=k))


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 3.5))
    left, right = figure.subplots(1, 2)
    for k, rows in table.groupby("k"):
        (line,) = left.plot(rows["epochs"], rows["AP unit"], "o-", label=f"k = {k}")
        look = {"color": line.get_color(), "ls": "-.", "lw": 1, "label": "untrained, centred"}
        left.axhline(rows["AP centred"].iloc[0], **look)
    left.set(ylabel="AP@1000, unit-norm truth", ylim=(0, None), title="Fashion-MNIST")
    right.fill_between("epochs", "norm_5", "norm_95", data=rows, alpha=0.2, label="5 to 95% of KCs")
    right.plot(rows["epochs"], rows["norm_50"], "o-", color=BLUE, label="median")
    right.axhline(1, color="black", linewidth=0.8, label="eq. 6's fixed point")
    right.set(yscale="log", ylabel="norm of a KC's weights")
    for ax in (left, right):
        ax.axvline(PAPER, color=GREY, linestyle=":", label="where the paper stops")
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        ax.set(xticks=rows["epochs"], xticklabels=rows["epochs"], xlim=(-0.1, None))
        ax.set_xlabel("epochs at a constant rate of 0.04")
        ax.legend(loc="lower left", bbox_to_anchor=(0, 0.06))
    return figure


if __name__ == "__main__":
    main(measure, draw)
