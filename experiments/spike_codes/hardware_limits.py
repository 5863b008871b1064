"""Retrieval with weights of few bits and with lost KCs: in rates, with a check in spikes."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import task
from flycircuit import HammingIndex, Model, SoftHash, SpikingSoftHash, quantise
from flycircuit.analysis import overlap
from flycircuit.plotting.style import BLUE, RED

K = 64
AXES = {"bits": "bits for each weight", "lost": "KCs lost (%)"}


def measure(run: Run) -> Rows:
    yield from run.step("intact", intact, run)
    for bits in run.size(range(1, 9), (2,)):
        yield from run.step(f"{bits}-bits", few_bits, run, bits)
    for percent in run.size((10, 25, 50, 75, 90), (50,)):
        for seed in range(run.size(3, 1)):
            yield from run.step(f"{percent}-lost-{seed}", lost, run, percent, seed)


def trained(run: Run) -> Model:
    return task(run, "fashion-mnist").spiking().model_.replace({"code.k": K})


def intact(run: Run) -> Rows:
    yield {"limit": "none"} | scores(run, trained(run))


def few_bits(run: Run, bits: int) -> Rows:
    rows = task(run, "fashion-mnist").database[:2000]
    for per_kc, case in {False: "one scale", True: "a scale for each KC"}.items():
        model = quantise(trained(run), bits, rows, per_kc=per_kc)
        yield {"limit": "bits", "amount": bits, "case": case} | scores(run, model, not per_kc)


def lost(run: Run, percent: int, seed: int) -> Rows:
    images, whole = task(run, "fashion-mnist"), trained(run)
    n_kc = whole.circuit.kc.count
    cells = np.random.default_rng(seed).choice(n_kc, n_kc * percent // 100, replace=False)
    model = whole.replace({"kc.silenced": cells}, images.database[:2000])
    facts = {"limit": "lost", "amount": percent, "seed": seed}
    yield facts | {"case": "before the database is encoded"} | scores(run, model, seed == 0)
    index = HammingIndex(SoftHash.from_fitted(whole).transform(images.database))
    ids = index.search(SoftHash.from_fitted(model).transform(images.queries), images.top)[0]
    yield facts | {"case": "after it is stored"} | images.score_ids(ids)


def scores(run: Run, model: Model, in_spikes: bool = True) -> dict[str, float]:
    images, rate = task(run, "fashion-mnist"), SoftHash.from_fitted(model)
    if not in_spikes:
        return images.score(rate)
    rows = images.queries[::20]
    shared = overlap(SpikingSoftHash.from_fitted(model).transform(rows), rate.transform(rows))
    return images.score(rate) | {"spike_overlap": shared.mean()}


def draw(table: pd.DataFrame) -> Figure:
    figure, whole = Figure(figsize=(9, 3.6)), table.query("limit == 'none'")["AP unit"].item()
    for ax, (limit, label) in zip(figure.subplots(1, 2, sharey=True), AXES.items(), strict=True):
        ax.axhline(whole, color="black", linewidth=0.8, label="float32, all KCs")
        cases = table[table["limit"] == limit].groupby("case", sort=False)
        for (case, rows), (colour, line) in zip(cases, [(BLUE, "o-"), (RED, "x--")], strict=True):
            own = rows.groupby("amount")["AP unit"].agg(["mean", "std"]).fillna(0)
            ax.errorbar(own.index, own["mean"], own["std"], fmt=line, color=colour, label=case)
        ax.set(xlabel=label, ylabel="AP@1000, unit-norm truth", ylim=(0, 1.1 * whole))
        ax.legend(loc="lower left" if limit == "lost" else "lower right")
    figure.suptitle(f"Fashion-MNIST: weights learned in spikes, rate codes, k = {K}", size=10)
    return figure


if __name__ == "__main__":
    main(measure, draw)
