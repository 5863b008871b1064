"""Score against the bits that an item takes to store, with faiss's quantisers as references."""

import math

import faiss
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import task
from experiments.common.methods import LENGTHS, STYLES, scores
from flycircuit import HashSearch
from flycircuit.plotting.style import ORANGE, RED

DATA, DECODER = "fashion-mnist", "SoftHash-2, decoder"
FLOAT_QUERIES = {
    DECODER: (RED, "D--"),
    f"{DECODER} for ties": (RED, "x--"),
    "PQ": ("black", "^--"),
    "RaBitQ": ("black", "*--"),
}


def measure(run: Run) -> Rows:
    for method in ("SoftHash-2", "BioHash-2", "FlyHash"):
        for k in run.size(LENGTHS, (2, 16)):
            least = math.ceil(math.log2(math.comb(run.size(2000, 600), k)))
            yield from (row | {"bits": least} for row in scores(run, DATA, method, k))
    for k in run.size((8, 16, 32, 64, 128, 256), (16,)):
        least = math.ceil(math.log2(math.comb(run.size(2000, 600), k)))
        yield from (row | {"bits": least} for row in run.step(f"decoder-{k}", decoded, run, k))
    for method, more in {"ITQ": (), "LSH": (1024, 2048), "DenseFly": (1024, 2048)}.items():
        for bits in run.size((*LENGTHS[3:], *more), (16,)):
            yield from (row | {"bits": bits} for row in scores(run, DATA, method, bits))
    recipes = [("PQ", f"PQ{m}np") for m in (4, 8, 16, 28, 56, 112)]
    recipes += [("RaBitQ", f"PCAR{d},RaBitQ") for d in (64, 128, 256, 616, 784)]
    for method, recipe in run.size(recipes, [("PQ", "PQ4x4np"), ("RaBitQ", "PCAR32,RaBitQ")]):
        yield from run.step(recipe, quantiser, run, method, recipe)


def decoded(run: Run, k: int) -> Rows:
    images = task(run, DATA)
    search = HashSearch(images.softhash().set_params(k=k), weighting="decoder").fit(images.database)
    for ranking, method in (("full", DECODER), ("ties", f"{DECODER} for ties")):
        ids = search.set_params(ranking=ranking).search(images.queries, images.top)[0]
        yield {"data": DATA, "method": method, "k": k} | images.score_ids(ids)


def quantiser(run: Run, method: str, recipe: str) -> Rows:
    """These keep the query as floats, which no Hamming search does."""
    images = task(run, DATA)
    database, queries = images.vectors("unit")
    index = faiss.index_factory(database.shape[1], recipe)
    index.train(database[:25_000])
    index.add(database)
    ids = index.search(queries, images.top)[1]
    yield {"data": DATA, "method": method, "bits": 8 * index.sa_code_size()} | images.score_ids(ids)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7.5, 4.2))
    ax = figure.subplots()
    for method, rows in table.groupby("method", sort=False):
        colour, line = (STYLES | FLOAT_QUERIES | {"DenseFly": (ORANGE, "+:")})[method]
        ax.plot(rows["bits"], rows["AP unit"], line, color=colour, linewidth=1, label=method)
    ax.set_xscale("log", base=2)
    ticks = [2**power for power in range(4, 12)]
    ax.set(xticks=ticks, xticklabels=ticks, ylabel="AP@1000, unit-norm truth", ylim=(0, 1))
    ax.set(xlabel="bits for each item (for k of 2,000 KCs, the fewest possible)")
    ax.set_title("Fashion-MNIST")
    figure.legend(loc="outside right center", title="dashed: float queries")
    return figure


if __name__ == "__main__":
    main(measure, draw)
