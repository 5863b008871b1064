"""Does the stream's learning pay? AP against k, beside random weights and other learned hashers."""

import time
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.streaming.rule_task import TITLES, task
from flycircuit import BioHash, FlyHash, SoftHash, SpikingSoftHash, simulate
from flycircuit.analysis import spike_costs
from flycircuit.plotting.style import BLUE, GREEN, GREY, ORANGE, RED
from flycircuit.spiking.engine import encode

LENGTHS = (4, 16, 32, 128)
RATES, SPIKES, POISSON = "streaming, in rates", "streaming, in spikes", "Poisson PNs"
NULL, LONGER = "random weights, centred", "four passes"
STYLES = {
    NULL: (GREY, "o--"),
    "FlyHash": (ORANGE, "P-"),
    "BioHash": (GREEN, "s-"),
    "SoftHash": (BLUE, "^-"),
    RATES: (RED, "o-"),
    SPIKES: ("black", "x"),
}


def measure(run: Run) -> Rows:
    for data in run.size(TITLES, ["fashion-mnist"]):
        for seed in range(run.size(3, 1)):
            yield from run.step(f"{data}-rates-{seed}", in_rates, run, data, seed)
        for method in ("FlyHash", "BioHash", "SoftHash"):
            yield from run.step(f"{data}-{method}", baseline, run, data, method)
        yield from run.step(f"{data}-longer", longer, run, data)
    yield from all_in_spikes(run)


def all_in_spikes(run: Run) -> Rows:
    settings = [*product((32, 4, 16), ["regular"]), (32, "poisson")]
    runs = list(product(settings, ("fashion-mnist", "glove")))
    for (k, firing), data in run.size(runs, runs[:1]):
        yield from run.step(f"{data}-{firing}-{k}", in_spikes, run, data, k, firing)


def in_rates(run: Run, data: str, seed: int) -> Rows:
    rows = task(run, data)
    for k in LENGTHS:
        facts = {"data": data, "k": k, "seed": seed}
        yield facts | {"method": NULL, "score": rows.null(k, seed)}
        began = time.process_time()
        hasher = rows.stream(k, seed).fit(rows.lesson)
        learned = time.process_time()
        for block in np.array_split(rows.lesson[:4096], 4):
            block @ hasher.weights_.T
        product_time = (time.process_time() - learned) / len(rows.lesson[:4096])
        times = {"row_s": (learned - began) / len(rows.lesson), "product_s": product_time}
        yield facts | times | {"method": RATES, "score": rows.score_hasher(hasher)}


def longer(run: Run, data: str) -> Rows:
    rows, generator = task(run, data), np.random.default_rng(0)
    lesson = np.vstack([generator.permutation(rows.lesson) for _ in range(4)])
    for k in LENGTHS[:3]:
        score = rows.score_hasher(rows.stream(k, 0).fit(lesson))
        yield {"data": data, "k": k, "seed": 0, "method": LONGER, "score": score}


def baseline(run: Run, data: str, method: str) -> Rows:
    rows, rate = task(run, data), 0.02 if data == "cifar-10" else 0.04
    hasher = {
        "FlyHash": FlyHash(rows.n_kc, random_state=0),
        "SoftHash": SoftHash(rows.n_kc, learning_rate=rate, random_state=0),
        # As its authors reportedly ran it, in a quarter of the epochs at four times the rate.
        "BioHash": BioHash(
            rows.n_kc, p=2, delta=0, epochs=25, learning_rate=4 * rate, random_state=0
        ),
    }[method]
    mean = rows.lesson.mean(axis=0) * (method == "BioHash")
    hasher.fit(rows.lesson - mean)
    for k in LENGTHS:
        score = rows.score(hasher.set_params(k=k).transform(rows.items - mean))
        yield {"data": data, "k": k, "seed": 0, "method": method, "score": score}


def in_spikes(run: Run, data: str, k: int, firing: str) -> Rows:
    """Learn in Brian2, and read each code as the last k KCs to fire."""
    rows = task(run, data)
    changes = {"pn.firing": firing} | (
        {"readout.duration": "400 ms"} if firing == "poisson" else {}
    )
    began = time.time()
    hasher = rows.stream(k, 0, changes, SpikingSoftHash).fit(rows.lesson)
    model, seconds = hasher.model_, time.time() - began
    costs = spike_costs(simulate(model, rows.items[:20], pn_spikes=True), model)
    yield {
        **{"data": data, "k": k, "seed": 0, "method": POISSON if firing == "poisson" else SPIKES},
        "score": rows.score(encode(model, rows.items, 0, 1, False, exactly_k=True)),
        "top_k_score": rows.score_hasher(SoftHash.from_fitted(hasher)),
        "learners": model.learned["KC.wins"].sum() / len(rows.lesson),
        "events": costs["synaptic_events"].mean(),
        "row_s": seconds / len(rows.lesson),
    }


def draw(table: pd.DataFrame) -> Figure:
    sets = [name for name in TITLES if name in set(table["data"])]
    figure = Figure(figsize=(11, 3.4))
    axes = figure.subplots(1, len(sets), squeeze=False, sharey=True)[0]
    for ax, data in zip(axes, sets, strict=True):
        for method, (colour, marks) in STYLES.items():
            rows = table[(table["data"] == data) & (table["method"] == method)]
            means = rows.groupby("k")["score"].mean()
            width = 2.2 if method == RATES else 1.1
            ax.plot(means, marks, color=colour, label=method, lw=width, ms=8 if marks == "x" else 4)
        ax.set(xscale="log", xlabel="active KCs, k", title=TITLES[data], ylim=(0, 0.8))
        ax.set_xticks(LENGTHS, map(str, LENGTHS))
        ax.minorticks_off()
    axes[0].set_ylabel("retrieval score (AP)")
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=len(STYLES))
    return figure


if __name__ == "__main__":
    main(measure, draw)
