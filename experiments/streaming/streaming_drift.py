"""How far codes drift as a stream goes on learning, when it is shuffled or sorted by class."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.streaming.rule_task import task
from flycircuit import SoftHash, SpikingSoftHash
from flycircuit.analysis import overlap
from flycircuit.plotting.style import BLUE, RED

K, STAGES = 32, 4
PANELS = {
    "kept": "share of a stored code's KCs that stay",
    "score": "retrieval score (AP)",
    "largest": "largest learned weight",
}


def measure(run: Run) -> Rows:
    for order, engine in product(("shuffled", "sorted"), run.size(("rate", "spiking"), ["rate"])):
        yield from run.step(f"{order}-{engine}", drift, run, order, engine)


def drift(run: Run, order: str, engine: str) -> Rows:
    """Codes are stored after the first quarter of the stream. In spikes it has 2,000 rows."""
    rows = task(run, "fashion-mnist")
    lesson, kind = (
        (rows.lesson, SoftHash) if engine == "rate" else (rows.lesson[:2000], SpikingSoftHash)
    )
    if order == "sorted":
        lesson = lesson[np.argsort(rows.labels[: len(lesson)], kind="stable")]
    hasher, stored = rows.stream(K, 0, kind=kind), None
    for stage, batch in enumerate(np.array_split(lesson, STAGES), 1):
        codes = SoftHash.from_fitted(hasher.partial_fit(batch)).transform(rows.items)
        stored = codes if stored is None else stored
        yield {
            **{"order": order, "engine": engine, "inputs": stage * len(batch)},
            "kept": overlap(codes, stored).mean(),
            "score": rows.score(codes),
            "stale_score": rows.score(stored, codes),
            "largest": np.abs(hasher.model_.learned["PN_KC.plastic"]).max(),
        }


def draw(table: pd.DataFrame) -> Figure:
    figure, rates = Figure(figsize=(10, 3.2)), table[table["engine"] == "rate"]
    axes = figure.subplots(1, 3)
    for (order, rows), colour in zip(rates.groupby("order"), (BLUE, RED), strict=True):
        for ax, (column, label) in zip(axes, PANELS.items(), strict=True):
            ax.plot(rows["inputs"], rows[column], "o-", color=colour, label=order)
            ax.set(xlabel="inputs learned", ylabel=label, xticks=rows["inputs"])
        axes[1].plot(rows["inputs"], rows["stale_score"], "o:", color=colour, mfc="none")
        axes[1].lines[-1].set_label(f"{order}, with the stored codes")
    for ax in axes:
        ax.set_ylim(0, None)
    figure.legend(handles=axes[1].lines, loc="outside lower center", ncols=4)
    return figure


if __name__ == "__main__":
    main(measure, draw)
