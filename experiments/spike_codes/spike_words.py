"""Word similarity at k = 128, with the codes and then the weights too taken from spikes."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.word_sets import Words
from flycircuit import SoftHash, SpikingSoftHash
from flycircuit.retrieval.scores import spearman

K = 128


def measure(run: Run) -> Rows:
    words = Words(run)
    for seed in range(run.size(3, 1)):
        for weights, method in {"rates": "SoftHash", "spikes": "SpikingSoftHash"}.items():
            yield from run.step(f"{weights}-{seed}", correlations, words, weights, method, seed)
        yield from run.step(f"untrained-{seed}", untrained, words, seed)


def untrained(words: Words, seed: int) -> Rows:
    for weights in ("untrained", "untrained, centred"):
        hasher = words.hasher(f"SoftHash, {weights}", K, seed)
        yield from rated_by(words, hasher, {"weights": weights, "codes": "rates", "seed": seed})


def correlations(words: Words, weights: str, method: str, seed: int) -> Rows:
    fitted = words.hasher(method, K, seed)
    readers = {
        "rates": SoftHash.from_fitted(fitted),
        "spikes": SpikingSoftHash.from_fitted(fitted, n_jobs=-1, random_state=seed),
    }
    for name, reader in readers.items():
        yield from rated_by(words, reader, {"weights": weights, "codes": name, "seed": seed})


def rated_by(words: Words, hasher: SoftHash | SpikingSoftHash, facts: dict) -> Rows:
    rated = np.unique(np.concatenate([np.append(a, b) for a, b, _ in words.pairs.values()]))
    codes = hasher.transform(words.vectors[rated])
    for title, (*rows, ratings) in words.pairs.items():
        a, b = (codes[np.searchsorted(rated, own)] for own in rows)
        yield {"set": title, **facts, "spearman": spearman(-(a != b).getnnz(axis=1), ratings)}


def draw(table: pd.DataFrame) -> Figure:
    figure, sets = Figure(figsize=(10, 3)), table.groupby("set", sort=False)
    axes = figure.subplots(1, len(sets), sharey=True, squeeze=False)[0]
    for ax, (title, rows) in zip(axes, sets, strict=True):
        for seed, own in rows.groupby("seed"):
            paths = "learned in " + own["weights"] + ", read from " + own["codes"]
            paths = paths.mask(own["weights"].str.startswith("untrained"), own["weights"])
            ax.plot(own["spearman"], paths, "os^"[seed] + ":", label=f"seed {seed}")
        middle = rows["spearman"].mean()
        ax.set(xlim=(middle - 0.05, middle + 0.05), ylim=(5.5, -0.5), title=f"{title}, k = {K}")
        ax.set_xlabel("Spearman's correlation")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
    return figure


if __name__ == "__main__":
    main(measure, draw)
