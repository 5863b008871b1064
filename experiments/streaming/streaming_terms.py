"""What each term of the stream's rule adds, and what a fly's sign and claws would leave of it."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.streaming.rule_task import TITLES, task
from flycircuit.plotting.style import BLUE, GREY, RED

BIASES_ALONE = {"plasticity.pull": 0}
TERMS = {
    "the whole rule": {},
    "no anti-Hebbian term": {"plasticity.whitening": 0},
    "32 KCs learn": {"plasticity.learners": 32},
    "no fatigue": {"plasticity.fatigue": 0},
    "no centring": {"plasticity.centring": 0},
    "only the biases learn": BIASES_ALONE,
}
CONSTRAINTS = {
    "no negative weights": {"plasticity.nonnegative": True},
    "64 claws": {"wiring.claws": 64},
    "6 claws": {"wiring.claws": 6},
    "6 claws, none negative": {"wiring.claws": 6, "plasticity.nonnegative": True},
}


def measure(run: Run) -> Rows:
    for data in run.size(("fashion-mnist", "glove"), ["fashion-mnist"]):
        for k in run.size((32, 128), [32]):
            yield from run.step(f"{data}-{k}", variants, run, data, k)


def variants(run: Run, data: str, k: int) -> Rows:
    """Each constraint stands beside the same wiring with fixed weights."""
    rows = task(run, data)

    def score(changes: dict) -> float:
        return rows.score_hasher(rows.stream(k, 0, changes).fit(rows.lesson))

    facts = {"data": data, "k": k, "null": rows.null(k, 0)}
    for name, changes in TERMS.items():
        yield facts | {"variant": name, "score": score(changes)}
    for name, changes in CONSTRAINTS.items() if k == 32 else ():
        scores = {"score": score(changes), "fixed": score(changes | BIASES_ALONE)}
        yield facts | {"variant": name, **scores}


def draw(table: pd.DataFrame) -> Figure:
    groups, names = table.groupby("data", sort=False), [*TERMS, *CONSTRAINTS]
    figure = Figure(figsize=(9, 3.8))
    axes = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    for ax, (data, rows) in zip(axes, groups, strict=True):
        for (k, of_k), colour in zip(rows.groupby("k"), (RED, BLUE), strict=False):
            places = of_k["variant"].map(names.index)
            ax.plot(of_k["score"], places, "o", color=colour, label=f"k = {k}")
            ax.axvline(of_k["null"].iloc[0], color=colour, ls="--", lw=0.8, label="its null")
        places = rows["variant"].map(names.index)
        ax.plot(rows["fixed"], places, "o", color=GREY, mfc="none", label="k = 32, fixed weights")
        ax.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        ax.set(xlabel="retrieval score (AP)", title=TITLES[data], xlim=(0, None))
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=5)
    return figure


if __name__ == "__main__":
    main(measure, draw)
