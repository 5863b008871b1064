"""The paper's Fig. 6: the ten nearest words by each code, and Rel_score over 1,000 more words."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.methods import AUTHORS
from experiments.common.word_sets import Words
from flycircuit import HashSearch
from flycircuit.plotting.style import GREY, literal
from flycircuit.retrieval.scores import rel_score, true_neighbours

TARGETS, LENGTHS = ("apple", "women"), (64, 512)
METHODS = ("LSH", "BioHash", AUTHORS, "SoftHash")
METHODS += ("SoftHash, untrained", "SoftHash, untrained, centred")


def measure(run: Run) -> Rows:
    words = Words(run)
    count = len(words.vocabulary)
    others = np.random.default_rng(0).choice(count, run.size(1000, 20), replace=False)
    rows = [*map(words.names.index, TARGETS), *others]
    for k in LENGTHS:
        for method in ("GloVe", *METHODS):
            yield from run.step(f"{method}-{k}", nearest_by, words, rows, method, k)


def nearest_by(words: Words, rows: list[int], method: str, k: int) -> Rows:
    def ten_others(ids: np.ndarray) -> list[list[int]]:
        return [own[own != row][:10].tolist() for row, own in zip(rows, ids, strict=True)]

    vectors = words.vocabulary
    nearest = truth = ten_others(true_neighbours(vectors, vectors[rows], 11))
    if method != "GloVe":
        search = HashSearch(words.hasher(method, k)).fit(vectors)
        nearest = ten_others(search.search(vectors[rows], 11)[0])
    scores = list(map(rel_score, nearest, truth))
    for n, word in enumerate(TARGETS):
        facts = {"word": word, "k": k, "method": method, "rel_score": scores[n]}
        facts["mean_rel_score"] = np.mean(scores[len(TARGETS) :])
        for rank, item in enumerate(nearest[n], start=1):
            yield facts | {"rank": rank, "neighbour": words.names[item], "true": item in truth[n]}


def draw(table: pd.DataFrame) -> Figure:
    figure, panels = Figure(figsize=(14, 6.8)), table.groupby(["k", "word"])
    for ax, ((k, word), rows) in zip(figure.subplots(2, 2).flat, panels, strict=True):
        for column, (method, own) in enumerate(rows.groupby("method", sort=False)):
            ax.text(column, 0, method.replace(", ", ",\n"), va="bottom")
            for row in own.itertuples():
                look = {"weight": "bold"} if row.true else {"color": "0.35"}
                ax.text(column, row.rank + 0.2, literal(row.neighbour, 13), size=8, **look)
            ax.text(column, 11.7, f"{row.rel_score:.2f} ({row.mean_rel_score:.2f})")
        ax.hlines([0.3, 10.7], 0, 6.85, GREY, linewidth=0.6)
        ax.set(xlim=(0, 7), ylim=(12.5, -2.6), title=f"Nearest to “{word}”, k = {k}")
        ax.set_axis_off()
    note = "Bold words are in GloVe's ten. Last row: Rel_score (and its mean over 1,000 words)."
    figure.supxlabel(f"{note} One seed.", size=9)
    return figure


if __name__ == "__main__":
    main(measure, draw)
