"""Does the rate engine's spike-count noise predict what Poisson PNs do to a code in Brian2?"""

import time

import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import task
from experiments.common.word_sets import Words
from flycircuit import SoftHash, SpikingSoftHash, load_dataset
from flycircuit.analysis import overlap
from flycircuit.plotting.style import GREY

SETTINGS = [(16, "auto"), (64, "auto"), (128, "auto"), (64, "20 ms"), (64, "200 ms")]


def measure(run: Run) -> Rows:
    for data in run.size(("Fashion-MNIST", "digits", "GloVe"), ("digits",)):
        yield from run.step(data, compare, run, data)


def compare(run: Run, data: str) -> Rows:
    if data == "Fashion-MNIST":
        images = task(run, "fashion-mnist")
        fitted, rows = images.softhash(), images.queries[::10]
    elif data == "GloVe":
        words = Words(run)
        fitted, rows = words.hasher("SoftHash", 64), words.vocabulary[::500]
    else:
        digits = load_dataset("digits").values
        fitted, rows = SoftHash(run.size(None, 600), random_state=0).fit(digits[100:]), digits[:100]
    for k, tau in run.size(SETTINGS, SETTINGS[:1]):
        model = fitted.model_.replace({"code.k": k, "pn.firing": "poisson", "readout.tau": tau})
        exact, row = SoftHash.from_fitted(model).transform(rows), {"data": data, "k": k, "tau": tau}
        noisy, spiking = SoftHash.from_fitted(model, noise=True), SpikingSoftHash.from_fitted(model)
        for engine, hasher in {"rates": noisy, "spikes": spiking}.items():
            start = time.perf_counter()
            row[engine] = overlap(hasher.transform(rows), exact).mean()
            row[f"{engine}_seconds"] = time.perf_counter() - start
        yield row


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(5.2, 4.6))
    ax = figure.subplots()
    ax.fill_between([0, 1], [-0.05, 0.95], [0.05, 1.05], color=GREY, alpha=0.2, label="within 0.05")
    for (data, rows), mark in zip(table.groupby("data", sort=False), "os^", strict=False):
        ax.plot(rows["spikes"], rows["rates"], mark, label=data)
    ax.set(xlabel="Brian2, Poisson PNs", ylabel="rate engine with noise", xlim=(0, 1), ylim=(0, 1))
    ax.set(title="Share of the noiseless top k in the code", aspect=1)
    ax.legend(loc="upper left")
    return figure


if __name__ == "__main__":
    main(measure, draw)
