"""The paper's Fig. 4: how well Hamming similarity follows people's ratings of word pairs."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.sparse import csr_matrix

from experiments.common.harness import Rows, Run, main
from experiments.common.methods import AUTHORS, LENGTHS
from experiments.common.word_sets import Words
from flycircuit.plotting.style import BLUE, GREEN, GREY, RED
from flycircuit.retrieval.scores import spearman

STYLES = {
    "LSH": (GREY, "v-"),
    "BioHash": (BLUE, "s-"),
    AUTHORS: (BLUE, "*--"),
    "SoftHash": (RED, "o-"),
    "SoftHash, untrained": ("black", "x:"),
    "SoftHash, untrained, centred": (GREEN, "+--"),
}


def measure(run: Run) -> Rows:
    words = Words(run)
    for name, (first, second, ratings) in words.pairs.items():
        cosines = np.sum(words.vectors[first] * words.vectors[second], axis=1)
        yield {"set": name, "method": "GloVe", "spearman": spearman(cosines, ratings)}
    for method in STYLES:
        for seed in range(1 if run.quick or method.startswith("BioHash") else 3):
            yield from run.step(f"{method}-{seed}", correlations, words, method, seed)


def correlations(words: Words, method: str, seed: int) -> Rows:
    for k in words.run.size(LENGTHS, (2, 16)):
        hasher = words.hasher(method, k, seed)
        for name, (*rows, ratings) in words.pairs.items():
            a, b = (csr_matrix(hasher.transform(words.vectors[own])) for own in rows)
            correlation = spearman(-(a != b).getnnz(axis=1), ratings)
            yield {"set": name, "method": method, "k": k, "seed": seed, "spearman": correlation}


def draw(table: pd.DataFrame) -> Figure:
    figure, sets = Figure(figsize=(11, 3.9)), table.groupby("set", sort=False)
    for ax, (name, rows) in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets, strict=True):
        cosine = rows.query("method == 'GloVe'")["spearman"].item()
        ax.axhline(cosine, color="black", linewidth=0.8, label="GloVe's cosine")
        for method, (colour, line) in STYLES.items():
            own = rows[rows["method"] == method].groupby("k")["spearman"].agg(["mean", "std"])
            spread = own["std"].fillna(0)
            ax.errorbar(own.index, own["mean"], spread, fmt=line, c=colour, lw=1, label=method)
        ax.set_xscale("log", base=2)
        ax.set(xticks=LENGTHS, xticklabels=LENGTHS, xlabel="k (active KCs, or bits)")
        ax.set(ylabel="Spearman's correlation with ratings", title=name)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


if __name__ == "__main__":
    main(measure, draw)
