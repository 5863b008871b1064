"""The SBWHD paper's Figs. 3 to 8: recall of LSH, ITQ and SBWHD, plain and with bit weights."""

import argparse
import functools
from itertools import product
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import sift
from flycircuit import ITQ, LSH, SBWHD, FlycircuitError, HammingIndex, load_dataset, read_vectors
from flycircuit.hashing.baselines import principal_components
from flycircuit.plotting.style import BLUE, GREY, RED
from flycircuit.retrieval.scores import recall_curve, true_neighbours
from flycircuit.retrieval.weightings import WEIGHTINGS

OPTIONS = argparse.ArgumentParser(add_help=False)
OPTIONS.add_argument("--features", type=Path, metavar="FILE", help="your own vectors")
OPTIONS.add_argument("--key", help="the array or sheet of that file")
OPTIONS.add_argument("--validation", type=int, default=500, help="queries that choose settings")
OPTIONS.add_argument("--queries", type=int, default=1000, help="queries that are reported")
OPTIONS.add_argument("--train", type=int, default=0, help="rows to learn from; 0 for the database")
OPTIONS.add_argument("--database", type=int, default=0, help="rows to search; 0 for all the rest")

RETRIEVED = (10, 30, 100, 200, 500, 1000, 2000, 3000)
SETTINGS = {  # to choose among. Those of SBWHD are for each bit
    "SBWHD": [{"radius": r, "balance": b} for r, b in product((1 / 8, 3 / 16, 1 / 4), (8, 16))],
    "whrank": [{"share": share} for share in (0.002, 0.01)],
    "qrank": [{"gamma": g, "redundancy": r} for g, r in product((0.125, 0.25, 0.5), (1, 10))],
}


class Task:
    def __init__(self, run: Run, name: str) -> None:
        o, x = run.options, features(run, name)
        sizes = run.size((o.validation, o.queries, o.train), (30, 30, 0))
        if min(sizes[:2]) < 1 or min(sizes[2], o.database) < 0 or sum(sizes) + o.database >= len(x):
            raise FlycircuitError(f"the splits do not fit in the {len(x):,} rows of {name}")
        order = np.random.default_rng(0).permutation(len(x))
        self.validation, self.queries, train, rest = np.split(x[order], np.cumsum(sizes))
        self.database = rest[: o.database or None]
        self.train = train if len(train) else self.database
        self.key = f"{name}-{joblib.hash((x[:100], x.shape, sizes, o.database))[:6]}"
        self.valid = true_neighbours(self.database, self.validation, 100, "raw")
        self.truth = true_neighbours(self.database, self.queries, 1000, "raw")


def features(run: Run, name: str) -> np.ndarray:
    if run.options.features:
        return read_vectors(run.options.features, key=run.options.key).values.astype(np.float32)
    if name == "SIFT10K":
        return sift()
    x = load_dataset(name).values.astype(np.float32)
    return principal_components(x, 512)[2] if name == "CIFAR-100" else x


def measure(run: Run) -> Rows:
    names = run.size(("SIFT10K", "Fashion-MNIST", "CIFAR-100"), ["digits"])
    for name in [run.options.features.stem] if run.options.features else names:
        task = Task(run, name)
        for bits in run.size([b for b in (32, 64, 128) if b <= task.database.shape[1]], [16]):
            for method in ("LSH", "ITQ", "SBWHD"):
                key = f"{task.key}-{bits}-{method}"
                for row in run.step(key, curves, run, task, method, bits):
                    yield {"data": name, "bits": bits, "method": method} | row


def curves(run: Run, task: Task, method: str, bits: int) -> Rows:
    """Seed 0 chooses each setting, by the fully weighted recall of the validation queries."""

    @functools.cache
    def fitted(seed: int, **per_bit: float) -> tuple[Any, HammingIndex]:
        settings = {name: bits * value for name, value in per_bit.items()}
        settings |= {"n_steps": 20} if per_bit and run.quick else {}
        hasher = {"LSH": LSH, "ITQ": ITQ, "SBWHD": SBWHD}[method](bits, random_state=seed)
        hasher.set_params(**settings).fit(task.train)
        return hasher, HammingIndex(hasher.transform(task.database))

    def searcher(name: str, setting: dict, seed: int, queries: np.ndarray) -> functools.partial:
        hasher, index = fitted(seed, **setting) if name == "sbwhd" else fitted(seed)
        weighting = WEIGHTINGS[name].fit(hasher, task.train, index, **({} if own else setting))
        codes = hasher.transform(queries)
        weights = weighting.weights(hasher, queries, codes)
        return functools.partial(index.search, codes, weights=weights)

    def validated(name: str, setting: dict) -> float:
        return recall_curve(searcher(name, setting, 0, task.validation)(100)[0], task.valid)[-1]

    own = method == "SBWHD"
    for name in ["sbwhd"] if own else ["whrank", "qrank"]:
        candidates = SETTINGS[method if own else name][: run.size(None, 2)]
        best = max(candidates, key=functools.partial(validated, name))
        for seed in range(run.size(3, 1)):
            search, most = searcher(name, best, seed, task.queries), max(RETRIEVED)
            found = {(name, r): search(most, ranking=r)[0] for r in ("ties", "full")}
            if name != "qrank":
                found["none", "none"] = search(most, weights=None)[0]
            for (weighting, ranking), ids in found.items():
                facts = {"weighting": weighting, "ranking": ranking, "seed": seed}
                facts["setting"] = " ".join(f"{n}={v:g}" for n, v in best.items())
                for true in (100, 1000):
                    recall = recall_curve(ids, task.truth[:, :true])
                    points = {f"at {n}": recall[n - 1] for n in RETRIEVED if n <= len(recall)}
                    yield facts | {"true": true} | points


def draw(table: pd.DataFrame) -> Figure:
    """The true top 100, under the plain and the full ranking. The CSV has the rest."""
    colours = {"LSH": GREY, "ITQ": BLUE, "SBWHD": RED}
    lines = {"none": "-", "whrank": "--", "qrank": ":", "sbwhd": "--"}
    names = {"none": "", "whrank": " with WhRank", "qrank": " with QRank", "sbwhd": ", weighted"}
    columns = [f"at {n}" for n in RETRIEVED if f"at {n}" in table]
    retrieved = RETRIEVED[: len(columns)]
    sets = table.query("ranking != 'ties' and true == 100").groupby("data", sort=False)
    lengths = table["bits"].nunique()
    figure = Figure(figsize=(max(3 * lengths, 7), 1.2 + 2.4 * len(sets)))
    axes = figure.subplots(len(sets), lengths, sharex=True, sharey=True, squeeze=False)
    for row, (data, rows) in zip(axes, sets, strict=True):
        for ax, (bits, own) in zip(row, rows.groupby("bits"), strict=False):
            for (method, weighting), seeds in own.groupby(["method", "weighting"]):
                recall, colour = seeds[columns], colours[method]
                look = {"c": colour, "lw": 1.1, "label": method + names[weighting]}
                ax.semilogx(retrieved, recall.mean(), lines[weighting], **look)
                ax.fill_between(
                    retrieved, recall.min(), recall.max(), color=colour, alpha=0.3, lw=0
                )
            ax.set(title=f"{data}, {bits} bits", xlabel="items retrieved", ylim=(0, 1))
            ax.set_ylabel("recall of the true 100")
            ax.label_outer()
    title = f"Lines are the mean of {table['seed'].nunique()} seeds, and bands their range"
    entries = axes[0, 0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=3, title=title)
    return figure


if __name__ == "__main__":
    main(measure, draw, OPTIONS)
