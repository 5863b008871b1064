"""Does the rate engine predict the fly circuit's spikes, on odours that neither was fitted on?"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model, expected_counts, load_dataset, simulate, train
from flycircuit.analysis.codes import correlation
from flycircuit.plotting.style import GREY


def measure(run: Run) -> Rows:
    odours, repeats = load_dataset("odours").values[: run.size(None, 20)], run.size(20, 2)
    seen, unseen = odours[::2], odours[1::2]
    naive = Model.from_circuit(Circuit.load("fly"), seen)
    for stage, model in {"before learning": naive, "after learning": train(naive, seen)}.items():
        for apl, gain in {"intact": 1, "blocked": 0}.items():
            lesioned = model.replace({"apl.gain": gain})
            counts = simulate(lesioned, np.tile(unseen, (repeats, 1)), jobs=-1).counts()
            means = counts.reshape(repeats, -1).mean(axis=0)
            expected = expected_counts(lesioned, unseen).ravel()
            facts = {
                "stage": stage,
                "apl": apl,
                "r": correlation(means, expected),
                "total_ratio": expected.sum() / means.sum(),
                "responding": np.mean(counts > 0),
                "spikes_each": counts[counts > 0].mean(),
            }
            active = np.flatnonzero(np.maximum(means, expected) >= 0.1)
            for pair in np.random.default_rng(0).choice(active, 300, replace=False):
                yield facts | {"expected": expected[pair], "mean": means[pair]}


def draw(table: pd.DataFrame) -> Figure:
    figure, groups = Figure(figsize=(11, 3.3)), table.groupby(["stage", "apl"], sort=False)
    for ax, ((stage, apl), rows) in zip(figure.subplots(1, 4), groups, strict=True):
        ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        ax.plot(rows["expected"], rows["mean"], ".", markersize=3)
        ax.set(xlabel="rate engine (spikes)", ylabel="Brian2, mean of trials (spikes)")
        ax.set_title(f"{stage.capitalize()}, APL {apl}\nr = {rows['r'].iloc[0]:.3f}")
    figure.suptitle("300 of the active pairs of an odour and a KC; r is over all pairs", size=9)
    return figure


if __name__ == "__main__":
    main(measure, draw)
