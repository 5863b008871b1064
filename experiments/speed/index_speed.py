"""HammingIndex against faiss's IndexBinaryFlat: equal distances, and the time for the top 100."""

import faiss
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.sparse import csr_matrix

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import task
from experiments.common.timing import interleaved
from flycircuit import LSH, HammingIndex


def measure(run: Run) -> Rows:
    images = task(run, "fashion-mnist")
    hashers = {f"SoftHash, k = {k}": images.softhash().set_params(k=k) for k in (32, 128)}
    hashers["LSH, 128 bits"] = LSH(128, random_state=0).fit(images.database)
    for name, hasher in hashers.items():
        database, queries = map(hasher.transform, (images.database, images.queries))
        for threads in (1, 2):
            yield {"codes": name, "threads": threads} | race(database, queries, threads, run)


def race(database: csr_matrix, queries: csr_matrix, threads: int, run: Run) -> dict:
    """faiss gets its codes packed beforehand, and the best of three paddings and two selections."""
    faiss.omp_set_num_threads(threads)
    index = HammingIndex(database)
    searches = [lambda: index.search(queries, 100, jobs=threads)[1]]
    for multiple in (1, 8, 64):
        items, asked = (pack(codes, multiple) for codes in (database, queries))
        for use_heap in (True, False):
            flat = faiss.IndexBinaryFlat(8 * items.shape[1])
            flat.add(items)
            flat.use_heap = use_heap
            searches.append(lambda flat=flat, asked=asked: flat.search(asked, 100)[0])
    distances = [search() for search in searches]
    assert all(np.array_equal(distances[0], other) for other in distances)
    ours, *theirs = interleaved(searches, run.size(5, 1))
    return {"seconds": ours, "faiss_seconds": min(theirs), "speedup": min(theirs) / ours}


def pack(codes: csr_matrix, multiple: int) -> np.ndarray:
    packed = np.packbits(csr_matrix(codes, dtype=bool).toarray(), axis=1)
    return np.pad(packed, ((0, 0), (0, -packed.shape[1] % multiple)))


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7, 2.8))
    ax, labels = figure.subplots(), table["codes"] + ", threads: " + table["threads"].astype(str)
    ax.bar_label(ax.barh(labels, table["speedup"]), fmt="%.2f", padding=3)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xlabel="faiss's time ÷ HammingIndex's", xmargin=0.1, ylim=(len(table) - 0.4, -0.6))
    return figure


if __name__ == "__main__":
    main(measure, draw)
