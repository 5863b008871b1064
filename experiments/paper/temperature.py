"""The paper's central claim: does a soft winner-take-all learn better codes than a hard one?"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import TITLES, task
from experiments.common.methods import centred_scores
from flycircuit import Circuit, SoftHash
from flycircuit.analysis.circuit import soft_winners
from flycircuit.plotting.style import BLUE, GREY, RED

# Below T = 1, eq. 4 lets one KC take everything. Frozen biases give a hard WTA a fair run.
RUNS = {
    ("fashion-mnist", "learned"): (0.1, 1, 10, 100),
    ("fashion-mnist", "frozen"): (0.01, 0.1, 1, 10),
    ("cifar-10", "learned"): (10,),
    ("cifar-10", "frozen"): (0.01,),
}
UNTRAINED = {"untrained": ("untrained", ":"), "centred": ("untrained, centred", "-.")}


def measure(run: Run) -> Rows:
    for (data, biases), temperatures in run.size(RUNS, dict([*RUNS.items()][:1])).items():
        if biases == "learned":
            yield from run.step(f"{data}-untrained", learn, run, data, "untrained", 10)
            for k in (32, 128):
                yield {"data": data, "biases": "centred", "k": k} | centred_scores(run, data, k)
        for temperature in run.size(temperatures, (0.1, 10)):
            key = f"{data}-{biases}-{temperature}"
            yield from run.step(key, learn, run, data, biases, temperature)


def learn(run: Run, data: str, biases: str, temperature: float) -> Rows:
    images = task(run, data)
    if (biases, temperature) == ("learned", 10):
        hasher = images.softhash()
    else:
        hasher = SoftHash(
            run.size(None, 600),
            circuit=Circuit.load("softhash").replace({"plasticity.biases": biases == "learned"}),
            temperature=temperature,
            epochs=0 if biases == "untrained" else run.size(None, 2),
            learning_rate=images.learning_rate,
            random_state=0,
        ).fit(images.database)
    y = soft_winners(hasher.model_, images.database[:1000])
    facts = {"data": data, "biases": biases, "temperature": temperature}
    facts["kcs_sharing_a_trial"] = np.median(1 / np.sum(y**2, axis=1))
    for k in (32, 128):
        yield facts | {"k": k} | images.score(hasher.set_params(k=k))


def draw(table: pd.DataFrame) -> Figure:
    sets = table.groupby("data", sort=False)
    figure = Figure(figsize=(3.3 * (len(sets) + 1), 4.2))
    *scores, sharing = figure.subplots(1, len(sets) + 1, sharex=True)
    top = 1.1 * table["AP unit"].max()
    marks = {"learned": {"marker": "o"}, "frozen": {"marker": "s", "mfc": "white", "ls": "--"}}
    for ax, (data, rows) in zip(scores, sets, strict=True):
        for (k, biases), own in rows.groupby(["k", "biases"]):
            colour = BLUE if k == 128 else RED
            if biases in UNTRAINED:
                name, line = UNTRAINED[biases]
                ax.axhline(own["AP unit"].item(), c=colour, ls=line, lw=1, label=f"k = {k}, {name}")
                continue
            label = f"k = {k}, biases {biases}"
            ax.plot(own["temperature"], own["AP unit"], c=colour, label=label, **marks[biases])
        ax.set(ylabel="AP@1000, unit-norm truth", ylim=(-0.02, top), title=TITLES[data])

    data, rows = next(iter(sets))
    for biases, own in rows.query("k == 128 and biases not in @UNTRAINED").groupby("biases"):
        sharing.plot(own["temperature"], own["kcs_sharing_a_trial"], c="black", **marks[biases])
    sharing.set(yscale="log", ylabel="KCs that share a trial (median)", title=TITLES[data])
    for ax in figure.axes:
        ax.axvline(10, color=GREY, linewidth=0.8, zorder=0)
        ax.set(xscale="log", xlabel="temperature T (hard to soft)")
    entries = scores[0].get_legend_handles_labels()
    title = "Each point is one fit, from one seed. The grey line is the paper's T."
    figure.legend(*entries, loc="outside lower center", ncols=2, title=title)
    return figure


if __name__ == "__main__":
    main(measure, draw)
