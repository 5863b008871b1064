"""Time and memory to encode and search up to a million items, at k = 128."""

import resource
import sys
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import task
from experiments.common.timing import interleaved
from flycircuit import HammingIndex, HashSearch


def measure(run: Run) -> Rows:
    images, sizes = task(run, "fashion-mnist"), run.size((10**4, 10**5, 10**6), (300, 3000))
    hasher, base = images.softhash().set_params(k=128), images.database
    # Copies of the database, each shifted by one more pixel, so that no two items are alike.
    items = np.empty((sizes[-1], base.shape[1]), base.dtype)
    for shift, start in enumerate(range(0, len(items), len(base))):
        items[start : start + len(base)] = np.roll(base, shift, axis=1)[: len(items) - start]

    peaks = []
    for size in sizes:  # from the smallest, since a process's peak never comes down
        HashSearch(hasher).fit(items[:size]).search(images.queries, 100)
        peaks.append(peak(items))
    HammingIndex(hasher.transform(items)).search(hasher.transform(images.queries), 100)
    yield {"items": len(items), "route": "all codes at once", "peak_gb": peak(items)}

    searches = {size: HashSearch(hasher) for size in sizes}
    fits = interleaved([partial(s.fit, items[:n]) for n, s in searches.items()], run.size(3, 1))
    queries = interleaved([partial(s.search, images.queries, 100) for s in searches.values()], 5)
    for size, fit, query, held in zip(sizes, fits, queries, peaks, strict=True):
        facts = {"items": size, "encode_and_index_seconds": fit, "search_seconds": query}
        yield facts | {"route": "HashSearch", "peak_gb": held}


def peak(items: np.ndarray) -> float:
    """The most that the whole process has held, libraries and all, less the input."""
    unit = 1 if sys.platform == "darwin" else 1024
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit - items.nbytes) / 1e9


def draw(table: pd.DataFrame) -> Figure:
    figure, rows = Figure(figsize=(8, 3.2)), table.query("route == 'HashSearch'")
    left, right = figure.subplots(1, 2)
    left.loglog(rows["items"], rows["encode_and_index_seconds"], "o-", label="encode and index")
    left.loglog(rows["items"], rows["search_seconds"], "s-", label="1,000 queries, top 100")
    left.set(xlabel="items", ylabel="time (s)")
    for (route, own), line in zip(table.groupby("route"), ("o-", "s"), strict=True):
        right.semilogx(own["items"], own["peak_gb"], line, label=route)
    right.set(xlabel="items", ylabel="peak memory beyond the input (GB)", ylim=(0, None))
    for ax in (left, right):
        ax.legend(loc="upper left")
    return figure


if __name__ == "__main__":
    main(measure, draw)
