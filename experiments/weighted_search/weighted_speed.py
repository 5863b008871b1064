"""The time of each ranking, beside the unweighted search and faiss's exact search of the floats."""

from functools import partial

import faiss
import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import task
from experiments.common.timing import interleaved
from flycircuit import ITQ, SBWHD, HashSearch


def measure(run: Run) -> Rows:
    """From the queries' vectors to their top 100, on one thread."""
    images, bits = task(run, "fashion-mnist"), run.size(64, 16)
    database, queries = images.vectors("unit")
    itq = ITQ(bits, random_state=0).fit(database)
    cases = {
        **{f"SoftHash, k = {k}": images.softhash().set_params(k=k) for k in (32, 128)},
        f"SBWHD, {bits} bits": SBWHD(bits, n_steps=run.size(800, 10), random_state=0),
    }
    cases = [(n, h, "sbwhd" if isinstance(h, SBWHD) else "decoder") for n, h in cases.items()]
    cases += [(f"ITQ, {bits} bits", itq, weighting) for weighting in ("whrank", "qrank")]
    flat = faiss.IndexFlatL2(database.shape[1])
    flat.add(database)

    def ranked(search: HashSearch, weighting: str | None, ranking: str) -> None:
        search.set_params(weighting=weighting, ranking=ranking).search(queries, 100)

    for codes, hasher, weighting in cases:
        search = HashSearch(hasher, weighting=weighting).fit(database)
        tasks = {
            "unweighted": partial(ranked, search, None, "full"),
            "ties": partial(ranked, search, weighting, "ties"),
            "full": partial(ranked, search, weighting, "full"),
            "faiss": partial(flat.search, queries, 100),
        }
        with threadpool_limits(1):
            seconds = dict(zip(tasks, interleaved([*tasks.values()], run.size(5, 1)), strict=True))
        yield {"codes": codes, "weighting": weighting} | seconds


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8, 3.4))
    ax, labels = figure.subplots(), table["codes"] + ", " + table["weighting"]
    names = {"ties": "ties re-sorted", "full": "fully weighted", "faiss": "faiss, exact floats"}
    for shift, (column, name) in enumerate(names.items(), start=-1):
        bars = ax.barh(table.index + 0.28 * shift, table[column] / table["unweighted"], 0.26)
        ax.bar_label(bars, fmt="%.1f", padding=3)
        bars.set_label(name)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(yticks=table.index, yticklabels=labels, xlabel="time ÷ that of the unweighted search")
    ax.set(xmargin=0.08, ylim=(len(table) - 0.4, -0.6))
    figure.legend(loc="outside upper center", ncols=3)
    return figure


if __name__ == "__main__":
    main(measure, draw)
