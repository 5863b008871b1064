"""Memory in `adult`, beside Hige et al. (2015), Hattori et al. (2017) and Lin et al. (2014)."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model, choice, reinforce
from flycircuit.plausibility.assays import (
    condition,
    condition_all,
    draw_tasks,
    falls,
    familiarise,
)
from flycircuit.plausibility.card import default_odours
from flycircuit.plotting.style import BLUE, GREY, RED
from flycircuit.stimuli.rows import table_for

HIGE = ["3-octanol", "4-methylcyclohexanol"]
LIN = ["isopentyl acetate", "ethyl butyrate", "delta-decalactone"]
HATTORI = (1, 0.413, 0.192, 0.098, 0.048, 0.048)  # medians of 72 cells, and then about 0
MIXTURES = {"similar": [[0.8, 0.2, 0], [0.2, 0.8, 0]], "dissimilar": [[0.8, 0.2, 0], [0, 0, 1]]}


def measure(run: Run) -> Rows:
    for seed in range(run.size(3, 1)):
        for assay in (depression, novelty, discrimination):
            for row in run.step(f"{assay.__name__}-{seed}", assay, run, seed):
                yield {"assay": assay.__name__, "seed": seed} | row


def prepared(seed: int) -> tuple[Model, np.ndarray]:
    circuit = Circuit.load("adult").replace({"wiring.seed": seed})
    odours = default_odours(circuit).values
    return Model.from_circuit(circuit, odours), odours


def depression(run: Run, seed: int) -> Rows:
    model, odours = prepared(seed)
    pairs = draw_tasks(odours, run.size(20, 1), seed)["pure"]
    cases = [("random", own) for own in condition_all(model, pairs, seed)]
    cases += [("backward", own) for own in condition_all(model, pairs[:4], seed, "backward")]
    cases.append(("Hige's", condition(model, *table_for(model.circuit, HIGE).values, seed)))
    for pair, spikes in cases:
        for odour, before, after, fall in zip(
            ("trained", "other"), *spikes, falls(spikes[None]), strict=True
        ):
            yield {"pair": pair, "odour": odour, "before": before, "after": after, "value": fall}


def novelty(run: Run, seed: int) -> Rows:
    model, odours = prepared(seed)
    chosen = {
        "Hattori's": table_for(model.circuit, HIGE[1]).values,
        "others": odours[: run.size(None, 1) : 6],
    }
    for name, rows in chosen.items():
        spikes = familiarise(model, rows, seed)
        for meeting, own in enumerate(spikes, start=1):
            yield {"odour": name, "meeting": meeting, "value": own / spikes[0]}


def discrimination(run: Run, seed: int) -> Rows:
    """The avoidance of a punished mixture, against a similar and a dissimilar odour."""
    model, odours = prepared(seed)
    own = table_for(model.circuit, LIN).values
    drawn = draw_tasks(odours, run.size(8, 1), seed)
    for apl, gain in {"intact": 1, "blocked": 0}.items():
        lesioned = model.replace({"apl.gain": gain})
        for task, shares in MIXTURES.items():
            pairs = [("Lin's", shares @ own), *(("random", two) for two in drawn[task])]
            for n, (pair, (a, b)) in enumerate(pairs, start=seed * len(pairs)):
                punished = reinforce(lesioned, [a], "punishment", 2 * n)
                avoidance = -choice(punished, a, b, 2 * n + 1)
                yield {"pair": pair, "task": task, "apl": apl, "value": avoidance}


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(12, 3.6))
    left, middle, right = figure.subplots(1, 3)
    for pair, look in {"random": {"ms": 3, "c": GREY}, "Hige's": {"c": BLUE}}.items():
        rows = table[(table["assay"] == "depression") & (table["pair"] == pair)]
        left.plot(*rows["value"].to_numpy().reshape(-1, 2).T, "o", label=f"{pair} pair", **look)
    left.errorbar(80, 27, 7.1, 5.7, fmt="*", ms=11, c="k", label="flies, with SEM")
    left.set(
        xlabel="fall to the paired odour (%)", ylabel="fall to the other odour (%)", xlim=(0, 100)
    )

    looks = {"Hattori's": ("Hattori's odour", BLUE, "-"), "others": ("other odours", GREY, "--")}
    for name, rows in table[table["assay"] == "novelty"].groupby("odour"):
        own, (label, colour, line) = rows.groupby("meeting")["value"], looks[name]
        means, spread = own.mean(), own.std().fillna(0)
        middle.plot(means, label=label, c=colour, ls=line)
        middle.fill_between(means.index, means - spread, means + spread, fc=colour, alpha=0.25)
    middle.plot(range(1, len(HATTORI) + 1), HATTORI, "k*", ms=9, label="flies")
    middle.set(
        xlabel="meeting with the odour", ylabel="α′3's response, of its first", ylim=(0, None)
    )

    rows = table[table["assay"] == "discrimination"]
    for shift, apl, colour in ((-0.2, "intact", BLUE), (0.2, "blocked", RED)):
        seeds = rows[rows["apl"] == apl].groupby(["pair", "task", "seed"])["value"].mean()
        own = seeds.groupby(["pair", "task"])
        right.bar(
            np.arange(len(own)) + shift,
            own.mean(),
            0.38,
            yerr=own.std().fillna(0),
            color=colour,
            label=f"APL {apl}",
        )
    right.set(xticks=range(len(own)), xticklabels=[",\n".join(key) for key in own.mean().index])
    right.set_ylabel("avoidance of the punished odour")
    for ax in (left, middle, right):
        ax.legend(
            loc="lower right", bbox_to_anchor=(1, 1), ncols=3, columnspacing=0.8, handletextpad=0.3
        )
    return figure


if __name__ == "__main__":
    main(measure, draw)
