"""How many KCs respond to an odour, with random and with measured wiring."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model, load_dataset
from flycircuit.analysis import coverage, reachable_kcs
from flycircuit.plausibility.assays import kc_responses, present
from flycircuit.plotting.style import BLUE, GREY

CIRCUITS = {
    "fly": ("fly", {}),
    "flywire": ("flywire", {}),
    "flywire, shuffled": ("flywire", {"wiring.pattern": "shuffled"}),
}
PANELS = {
    "responding": ("KCs that respond (%)", (3, 10)),
    "spikes": ("spikes in a response", (1, 5)),
    "spontaneous": ("rate in clean air (Hz)", (0, 0.5)),
    "correlation": ("correlation between odours", (0.1 / 1.5, 0.15)),
}


def measure(run: Run) -> Rows:
    for name in run.size(CIRCUITS, ["fly"]):
        for seed in range(run.size(5, 1)):
            yield from run.step(f"{name}-{seed}", responses, run, name, seed)


def responses(run: Run, name: str, seed: int) -> Rows:
    odours, (base, changes) = load_dataset("odours").values[: run.size(None, 8)], CIRCUITS[name]
    model = Model.from_circuit(Circuit.load(base).replace(changes | {"wiring.seed": seed}), odours)
    reached, total = coverage(model).loc["edges"]
    for half, rows in {"fitted": odours[::2], "held out": odours[1::2]}.items():
        recording, groups = present(model, rows, seed), {"all": np.arange(len(model.weights))}
        if model.circuit.connectome:
            groups["reachable"] = np.flatnonzero(reachable_kcs(model))
        for group, kcs in groups.items():
            facts = {"circuit": name, "odours": half, "kcs": group, "seed": seed}
            facts |= {"n_kcs": len(kcs), "edges_reached": reached / total}
            yield facts | kc_responses(recording, kcs)


def draw(table: pd.DataFrame) -> Figure:
    figure, labels = Figure(figsize=(11.5, 2.9)), table["circuit"] + ": " + table["kcs"] + " KCs"
    places = pd.Series(pd.factorize(labels)[0])
    axes = figure.subplots(1, len(PANELS), sharey=True)
    for ax, (column, (label, band)) in zip(axes, PANELS.items(), strict=True):
        ax.axvspan(*band, color="0.9", label="the fly's range")
        for half, look, shift in (("held out", {"c": BLUE}, 0.12), ("fitted", {"c": GREY}, -0.12)):
            own, mark = table["odours"] == half, "o" if half == "held out" else "x"
            points = table.loc[own, column], places[own] + shift
            ax.plot(
                *points, mark, clip_on=False, label=f"odours {half}, a mark for each seed", **look
            )
        ax.set(xlabel=label, xlim=(0, None), ylim=(places.max() + 0.5, -0.5))
    ax.set(yticks=places.unique(), yticklabels=labels.unique())
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


if __name__ == "__main__":
    main(measure, draw)
