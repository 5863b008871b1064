"""Table 2's Fashion-MNIST row with weights learned in Brian2 and every image encoded in Brian2."""

import itertools

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.sparse import csr_matrix

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import task
from experiments.common.methods import scores
from flycircuit import HammingIndex, Model, SoftHash, simulate
from flycircuit.analysis import overlap
from flycircuit.plotting.style import BLUE, GREEN, GREY, RED

DATA, LENGTHS, BATCH = "fashion-mnist", (32, 64, 128), 5000
IN_RATES = {"Untrained": "untrained", "Untrained, centred": "centred", "SoftHash-2": "rates"}
# By where the weights and the codes come from.
PATHS = {
    ("untrained", "rates"): ("untrained", GREY, "v"),
    ("centred", "rates"): ("untrained, centred inputs", "black", "^"),
    ("rates", "rates"): ("learned in rates, read from rates", BLUE, "s"),
    ("spikes", "rates"): ("learned in spikes, read from rates (one seed)", GREEN, "D"),
    ("spikes", "spikes"): ("learned in spikes, read from spikes (one seed)", RED, "o"),
}


def measure(run: Run) -> Rows:
    for seed in range(run.size(3, 1)):
        for (method, weights), k in itertools.product(IN_RATES.items(), LENGTHS):
            for row in scores(run, DATA, method, k, seed):
                own = {name: row[name] for name in row if name.endswith((" unit", " raw"))}
                yield {"weights": weights, "codes": "rates", "seed": seed, "k": k} | own
    yield from run.step("rates", learned_in_spikes, run)
    yield from run.step("spikes", all_in_spikes, run)


def learned_in_spikes(run: Run) -> Rows:
    images = task(run, DATA)
    for k in LENGTHS:
        hasher = SoftHash.from_fitted(images.spiking(), k=k)
        yield {"weights": "spikes", "codes": "rates", "seed": 0, "k": k} | images.score(hasher)


def all_in_spikes(run: Run) -> Rows:
    """For one seed only, since Brian2 must encode 70,000 images."""
    images = task(run, DATA)
    model, rows = images.spiking().model_, np.concatenate([images.queries, images.database])
    starts = range(0, len(rows), BATCH)
    parts = [run.array(str(n), read, model, rows[n : n + BATCH], n) for n in starts]
    for k, packed in zip(LENGTHS, np.concatenate(parts, axis=1), strict=True):
        spikes = csr_matrix(np.unpackbits(packed, axis=1, count=model.circuit.kc.count))
        same_weights = SoftHash.from_fitted(model, k=k).transform(rows)
        queries, database = spikes[: len(images.queries)], spikes[len(images.queries) :]
        facts = {"weights": "spikes", "codes": "spikes", "seed": 0, "k": k}
        facts["overlap"] = overlap(spikes, same_weights).mean()
        facts["short_trials"] = np.sum(spikes.getnnz(axis=1) < k)
        yield facts | images.score_ids(HammingIndex(database).search(queries, images.top)[0])


def read(model: Model, rows: np.ndarray, seed: int) -> np.ndarray:
    """One recording serves every k. Each batch has its own seed, and so its own noise."""
    recording = simulate(model, rows, seed, jobs=-1)
    return np.packbits([recording.first_to_fire(k).toarray() > 0 for k in LENGTHS], axis=2)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7.2, 3.9))
    whole, relative = figure.subplots(1, 2, sharex=True)
    ap = table.set_index(["weights", "codes", "k", "seed"])["AP unit"].sort_index()
    for n, (path, (label, colour, mark)) in enumerate(PATHS.items()):
        for ax, values in ((whole, ap[path]), (relative, 100 * ap[path] / ap["rates", "rates"])):
            own = values.groupby("k").agg(["mean", "min", "max"])
            places, spread = (
                np.arange(len(own)) + 0.14 * (n - 2),
                own[["min", "max"]].T - own["mean"],
            )
            look = {"fmt": mark, "color": colour, "mfc": "white", "capsize": 2, "elinewidth": 1}
            ax.errorbar(places, own["mean"], spread.abs(), label=label, **look)
            ax.set(xticks=range(len(own)), xticklabels=own.index, xlabel="code length k (KCs)")
    relative.axhline(100, color=BLUE, linewidth=0.6, zorder=0)
    whole.set_ylabel("retrieval score (AP@1000, from 0 to 1)")
    relative.set_ylabel("score (% of the rate path's)")
    title = f"Fashion-MNIST, unit-norm truth: mean and range of {table['seed'].nunique()} seeds"
    entries = whole.get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=2, title=title)
    return figure


if __name__ == "__main__":
    main(measure, draw)
