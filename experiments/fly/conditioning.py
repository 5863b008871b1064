"""Odour conditioning in `fly`, beside Hige et al. (2015) and Lin et al. (2014)."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model
from flycircuit.plausibility.assays import PAIRINGS, condition_all, draw_tasks, falls
from flycircuit.plausibility.card import held_out_odours

HIGE = {("paired", "trained"): 80, ("paired", "other"): 25, ("backward", "trained"): 0}
CASES = [("pure", pairing, "intact") for pairing in PAIRINGS]
CASES += [(t, "paired", apl) for t in ("dissimilar", "similar") for apl in ("intact", "blocked")]


def measure(run: Run) -> Rows:
    for seed in range(run.size(5, 1)):
        yield from run.step(str(seed), cases, run, seed)


def cases(run: Run, seed: int) -> Rows:
    odours = held_out_odours()
    model = Model.from_circuit(Circuit.load("fly").replace({"wiring.seed": seed}), odours)
    tasks = draw_tasks(odours, run.size(10, 1), seed)
    for task, pairing, apl in CASES:
        lesioned = model.replace({"apl.gain": int(apl == "intact")})
        responses = condition_all(lesioned, tasks[task], seed, pairing)
        facts = {"task": task, "pairing": pairing, "apl": apl, "seed": seed}
        results = zip(("trained", "other"), *responses.mean(axis=0), falls(responses), strict=True)
        for odour, before, after, fall in results:
            yield facts | {"odour": odour, "before": before, "after": after, "fall": fall}


def draw(table: pd.DataFrame) -> Figure:
    figure, pure = Figure(figsize=(10, 3.6)), table["task"] == "pure"
    left, right = figure.subplots(1, 2, sharey=True)
    names = table["pairing"].where(pure, table["task"] + ",\nAPL " + table["apl"])
    for ax, rows in ((left, table[pure]), (right, table[~pure])):
        for shift, odour in ((-0.2, "trained"), (0.2, "other")):
            own = rows[rows["odour"] == odour].groupby(names, sort=False)["fall"]
            places = np.arange(len(own)) + shift
            ax.bar(places, own.mean(), 0.38, yerr=own.std().fillna(0), label=f"{odour} odour")
        ax.set(xticks=range(len(own)), xticklabels=own.mean().index)
        ax.axhline(0, color="black", linewidth=0.8)
    places = [
        PAIRINGS.index(pairing) + (0.2 if odour == "other" else -0.2) for pairing, odour in HIGE
    ]
    left.plot(places, list(HIGE.values()), "*", ms=11, c="k", mec="w", label="Hige et al. 2015")
    left.set(ylabel="fall in the MBON's spikes (%)", title="One pairing with dopamine")
    right.set_title("Telling odours apart (flies without APL fail on similar ones)")
    left.legend()
    return figure


if __name__ == "__main__":
    main(measure, draw)
