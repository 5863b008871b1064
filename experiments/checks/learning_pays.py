"""Do weights learned from spikes retrieve better than the untrained ones?"""

import time

import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import task
from experiments.common.methods import centred_scores
from flycircuit import SoftHash, SpikingSoftHash

CENTRED = "untrained, centred inputs"


def measure(run: Run) -> Rows:
    for seed in range(run.size(3, 1)):
        yield from run.step(f"seed-{seed}", learners, run, seed)
        for k in (32, 128):
            facts = {"weights": CENTRED, "seed": seed, "k": k}
            yield facts | centred_scores(run, "fashion-mnist", k, seed)


def learners(run: Run, seed: int) -> Rows:
    """Codes are the top k in every case, so that only the weights differ."""
    images, shared = task(run, "fashion-mnist"), {"n_kc": run.size(2000, 600), "random_state": seed}
    rows = images.database[1500 * seed : 1500 * (seed + 1)]
    hashers = {
        "untrained": SoftHash(epochs=0, **shared),
        "spikes, 1,500 images": SpikingSoftHash(k=128, **shared),
        "online rates, 1,500 images": SoftHash(schedule="online", **shared),
    }
    for name, hasher in hashers.items():
        start = time.perf_counter()
        hasher.fit(rows)
        facts = {"weights": name, "seed": seed, "fit_seconds": time.perf_counter() - start}
        for k in (32, 128):
            yield facts | {"k": k} | images.score(SoftHash.from_fitted(hasher, k=k))
    for k in (32, 128):
        facts = {"weights": "the paper's schedule, all images", "seed": seed, "k": k}
        yield facts | images.score(images.softhash(seed).set_params(k=k))


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 2.6))
    table = table.sort_values(
        "weights", key=lambda w: ~w.str.startswith("untrained"), kind="stable"
    )
    for ax, (k, rows) in zip(figure.subplots(1, 2, sharey=True), table.groupby("k"), strict=True):
        ax.plot(rows["AP unit"], rows["weights"], "o", markerfacecolor="none")
        ax.set(xlabel="AP@1000, unit-norm truth", title=f"Fashion-MNIST, k = {k}; one dot a seed")
        ax.set_ylim(4.5, -0.5)
    return figure


if __name__ == "__main__":
    main(measure, draw)
