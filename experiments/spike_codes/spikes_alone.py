"""Table 2's Fashion-MNIST row with weights learned in Brian2 and every image encoded in Brian2."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.sparse import csr_matrix

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import task
from flycircuit import HammingIndex, Model, SoftHash, simulate
from flycircuit.analysis import overlap

LENGTHS = (32, 64, 128)
BATCH = 5000


def measure(run: Run) -> Rows:
    images = task(run, "fashion-mnist")
    model, rows = images.spiking().model_, np.concatenate([images.queries, images.database])
    starts = range(0, len(rows), BATCH)
    parts = [run.array(str(n), read, model, rows[n : n + BATCH], n) for n in starts]
    for k, packed in zip(LENGTHS, np.concatenate(parts, axis=1), strict=True):
        spikes = csr_matrix(np.unpackbits(packed, axis=1, count=model.circuit.kc.count))
        same_weights = SoftHash.from_fitted(model, k=k).transform(rows)
        paths = {
            ("rates", "rates"): images.softhash().set_params(k=k).transform(rows),
            ("spikes", "rates"): same_weights,
            ("spikes", "spikes"): spikes,
        }
        for (weights, codes), own in paths.items():
            queries, database = own[: len(images.queries)], own[len(images.queries) :]
            facts = {"weights": weights, "codes": codes, "k": k}
            if codes == "spikes":
                facts["overlap"] = overlap(spikes, same_weights).mean()
                facts["short_trials"] = np.sum(spikes.getnnz(axis=1) < k)
            yield facts | images.score_ids(HammingIndex(database).search(queries, images.top)[0])


def read(model: Model, rows: np.ndarray, seed: int) -> np.ndarray:
    """One recording serves every k. Each batch has its own seed, and so its own noise."""
    recording = simulate(model, rows, seed, jobs=-1)
    return np.packbits([recording.first_to_fire(k).toarray() > 0 for k in LENGTHS], axis=2)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7, 3.6))
    ax, paths = figure.subplots(), table.groupby(["weights", "codes"], sort=False)
    for shift, ((weights, codes), rows) in enumerate(paths):
        places, label = np.arange(len(rows)) + 0.28 * (shift - 1), f"learned in {weights},\n"
        bars = ax.bar(places, rows["AP unit"], 0.26, label=f"{label}read from {codes}")
        ax.bar_label(bars, fmt="%.3f", size=8)
    ax.set(xticks=range(len(rows)), xticklabels=rows["k"], xlabel="k")
    ax.set(ylabel="AP@1000, unit-norm truth", title="Fashion-MNIST, the full database")
    figure.legend(loc="outside right center", labelspacing=1)
    return figure


if __name__ == "__main__":
    main(measure, draw)
