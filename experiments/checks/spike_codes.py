"""Are the first k KCs to fire the k most driven, on any data and with no tuning?"""

import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer

from experiments.common.harness import Rows, Run, main
from flycircuit import FlycircuitWarning, SoftHash, SpikingSoftHash, load_dataset
from flycircuit.analysis.codes import overlap
from flycircuit.model.regime import resolve
from flycircuit.plotting.style import GREY

MAIN = [("Fashion-MNIST", 2000), ("digits", 2000), ("GloVe", 2000)]
OTHERS = [("digits", 300), ("digits", 8000), ("CIFAR-10", 2000), ("odours", 1000)]
OTHERS += [("Gaussian noise", 500), ("sparse counts", 1000), ("breast cancer", 1000)]


def measure(run: Run) -> Rows:
    for name, n_kc in run.size(MAIN + OTHERS, [("digits", 600)]):
        yield from run.step(f"{name}-{n_kc}", compare, name, n_kc, run.size(200, 10))


def compare(name: str, n_kc: int, n_unseen: int) -> Rows:
    generator = np.random.default_rng(0)
    made = {
        "Gaussian noise": lambda: generator.normal(size=(5000, 100)),
        "sparse counts": lambda: generator.poisson(0.05, size=(5000, 500)),
        "breast cancer": lambda: load_breast_cancer().data,  # unscaled, so that rows are near alike
    }
    rows = generator.permutation(made[name]() if name in made else load_dataset(name).values)
    unseen, seen = np.split(rows, [min(n_unseen, len(rows) // 3)])
    rate = SoftHash(n_kc, random_state=0).fit(seen[:10_000] if name == "CIFAR-10" else seen)
    for k in (16, 32, 64, 128):
        spiking = SpikingSoftHash.from_fitted(rate.set_params(k=k), n_jobs=-1)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FlycircuitWarning)
            codes, readout = spiking.transform(unseen), resolve(spiking.model_, "readout")
        yield {
            "data": name,
            "n_kc": n_kc,
            "k": k,
            "overlap": overlap(codes, rate.transform(unseen)).mean(),
            "short_trials": np.sum(codes.getnnz(axis=1) < k),
            "trials": len(unseen),
            "trial_ms": readout.steps * readout.dt * 1e3,
            "warned": bool(caught),
        }


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 4))
    left, right = figure.subplots(1, 2)
    groups = table.groupby(["data", "n_kc"], sort=False)
    for ((name, n_kc), rows), mark in zip(groups, "osD^v<>xP*", strict=False):
        line = mark + ("-" if (name, n_kc) in MAIN else ":")
        left.plot(rows["k"], 100 * rows["overlap"], line, label=f"{name}, {n_kc:,} KCs")
        right.plot(rows["k"], rows["trial_ms"], line)
    left.axhline(90, color=GREY, linewidth=0.8)
    left.set_ylabel("KCs shared with the rate code (%)")
    right.set(ylabel="length of a trial (ms)", yscale="log")
    for ax in (left, right):
        ax.set(xlabel="k", xscale="log", xticks=[16, 32, 64, 128], xticklabels=[16, 32, 64, 128])
        ax.tick_params("x", which="minor", bottom=False, labelbottom=False)
    figure.legend(loc="outside right center")
    return figure


if __name__ == "__main__":
    main(measure, draw)
