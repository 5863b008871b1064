"""What the stream's learning is worth, after a short run, a long one, and a change of classes."""

import itertools

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import TITLES, centre, task
from experiments.streaming.stream_sets import LESSON, score, stream
from flycircuit import Model, SoftHash
from flycircuit.plotting.style import BLUE, GREY, RED
from flycircuit.spiking.engine import encode

CENTRED, PARTLY = "Gaussian, centred", "Gaussian, 60% centred"
OFF, BIASES = "learning off", "only biases learn"
SHORT, LONG = "learned, 1,000 inputs", "learned, 10,000 inputs"
ORDER = [CENTRED, PARTLY, OFF, BIASES, SHORT, LONG]


def measure(run: Run) -> Rows:
    sets, seeds = run.size(("fashion-mnist", "cifar-10"), ("fashion-mnist",)), run.size(3, 1)
    for seed, weights, data in itertools.product(range(seeds), ORDER, sets):
        yield from run.step(f"{data}-{weights}-{seed}", one, run, data, weights, seed)
    for data in sets:
        yield from run.step(f"{data}-switch", switch, run, data, 0)
        yield from run.step(f"{data}-paper", papers_task, run, data)


def top_k_score(model: Model, rows: np.ndarray, k: int) -> float:
    return score(SoftHash.from_fitted(model, k=k).transform(rows), rows)


def one(run: Run, data: str, weights: str, seed: int) -> Rows:
    images = stream(run, data)
    rows, lesson = images.unseen[:1500], images.lesson[:LESSON]
    if weights in (CENTRED, PARTLY):
        dense = SoftHash(run.size(2000, 600), epochs=0, random_state=seed).fit(lesson)
        share = 1 if weights == CENTRED else 0.6
        model = centre(dense, share * images.lesson.mean(axis=0), lesson).model_
    elif weights == OFF:
        model = images.hasher(seed, epochs=0).fit(lesson).model_
    elif weights == BIASES:
        model = images.learned(seed, changes={"plasticity.pull": 0})
    else:
        model = images.learned(seed, LESSON if weights == SHORT else 10 * LESSON)
    for k in (32, 128):
        facts = {"data": data, "weights": weights, "seed": seed, "k": k}
        yield facts | {"codes": "top k", "score": top_k_score(model, rows, k)}
        if weights in (OFF, SHORT) or (weights, k) == (LONG, 32):
            codes = encode(model.replace({"code.k": k}), rows, seed, 1, False, exactly_k=True)
            assert (codes.getnnz(axis=1) == k).all()
            yield facts | {"codes": "spikes", "score": score(codes, rows)}


def papers_task(run: Run, data: str) -> Rows:
    """AP@1000 over the whole database, to set beside Table 2."""
    for k in (32, 128):
        hasher = SoftHash.from_fitted(stream(run, data).learned(), k=k)
        facts = {"data": data, "weights": SHORT, "seed": 0, "k": k, "codes": "top k, paper's task"}
        yield facts | {"score": task(run, data).score(hasher)["AP unit"]}


def switch(run: Run, data: str, seed: int) -> Rows:
    """Classes 0 to 4, and then 5 to 9, on which the codes are scored."""
    images, stops = stream(run, data), run.size((0, 250, 1000), (0, 30))
    old, new = (images.lesson[(images.lesson_labels >= 5) == later] for later in (False, True))
    rows = np.vstack([images.unseen[images.unseen_labels >= 5], new[-run.size(1000, 40) :]])
    facts = {"data": data, "seed": seed, "k": 32, "codes": "top k"}
    hasher, done = images.hasher(seed).fit(old[: stops[-1]]), 0
    for stop in stops:
        if stop:
            hasher.partial_fit(new[done:stop])
        done, found = stop, top_k_score(hasher.model_, rows, 32)
        yield facts | {"weights": "switched", "since_switch": stop, "score": found}
    native = images.hasher(seed).fit(new[: stops[-1]]).model_
    yield facts | {"weights": "new classes only", "score": top_k_score(native, rows, 32)}
    untrained = images.hasher(seed, epochs=0).fit(new).model_
    yield facts | {"weights": "new classes, no learning", "score": top_k_score(untrained, rows, 32)}


def draw(table: pd.DataFrame) -> Figure:
    sets = table["data"].unique()
    figure = Figure(figsize=(11, 0.6 + 2.5 * len(sets)))
    axes = figure.subplots(len(sets), 3, squeeze=False)
    for data, (*lengths, last) in zip(sets, axes, strict=True):
        own = table[table["data"] == data]
        for ax, k in zip(lengths, (32, 128), strict=True):
            for codes, mark, colour, shift in (
                ("top k", "o", BLUE, -0.1),
                ("spikes", "x", RED, 0.1),
            ):
                rows = own[(own["k"] == k) & (own["codes"] == codes) & own["weights"].isin(ORDER)]
                places = rows["weights"].map(ORDER.index) + shift
                ax.plot(rows["score"], places, mark, color=colour, mfc="none", label=codes)
            ax.set(yticks=range(6), yticklabels=ORDER if k == 32 else [], ylim=(5.5, -0.5))
            ax.set(xlabel="retrieval score (AP)", title=f"{TITLES[data]}, k = {k}")
        rows = own[own["weights"] == "switched"]
        last.plot(rows["since_switch"], rows["score"], "o-", color=BLUE, mfc="none")
        native = own.loc[own["weights"] == "new classes only", "score"].item()
        line = last.axhline(native, color=GREY, linestyle="--")
        last.set(xlabel="inputs since the classes changed", ylabel="AP on the new classes")
        last.set_title(f"{TITLES[data]}, k = 32, one seed")
    labels = [
        "top k of the drives",
        "last k KCs to fire, in Brian2",
        "learned from the new classes only",
    ]
    figure.legend(
        [*axes[0, 0].lines, line],
        labels,
        loc="outside lower center",
        ncols=3,
        title="A mark for each seed",
    )
    return figure


if __name__ == "__main__":
    main(measure, draw)
