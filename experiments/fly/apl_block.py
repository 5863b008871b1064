"""The code of `fly` as APL's gain goes from 0 to 200%, and as the odours grow stronger."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model
from flycircuit.plausibility.assays import kc_responses, present
from flycircuit.plausibility.card import held_out_odours
from flycircuit.plotting.style import BLUE, RED

GAINS, STRENGTHS = (0, 0.25, 0.5, 1, 1.5, 2), (0.25, 0.5, 1, 2, 4)
LABELS = {
    "responding": "KCs that respond (%)",
    "sparseness": "population sparseness",
    "correlation": "correlation between odours",
}
LIN = {"sparseness": (0.875, 0.97), "correlation": (0.22, 0.10)}  # blocked, and intact


def measure(run: Run) -> Rows:
    for seed in range(run.size(5, 1)):
        yield from run.step(str(seed), series, run, seed)


def series(run: Run, seed: int) -> Rows:
    """One wiring and one set of PN spikes for all gains."""
    odours = held_out_odours()[: run.size(None, 4)]
    model = Model.from_circuit(Circuit.load("fly").replace({"wiring.seed": seed}), odours)
    points = {(gain, 1) for gain in GAINS} | {(g, s) for g in (0, 1) for s in STRENGTHS}
    for gain, strength in run.size(sorted(points), [(0, 1), (1, 1)]):
        recording = present(model.replace({"apl.gain": gain}), strength * odours, seed)
        yield {"gain": gain, "strength": strength, "seed": seed} | kc_responses(recording)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 5.6))
    means = table.groupby(["gain", "strength"]).agg(["mean", "std"]).fillna(0)
    for (top, bottom), (column, label) in zip(figure.subplots(2, 3).T, LABELS.items(), strict=True):
        own = means[column].xs(1, level="strength")
        top.errorbar(100 * own.index, own["mean"], own["std"], fmt="o-", c="k", label="model")
        if column in LIN:
            top.plot((0, 100), LIN[column], "*", c=RED, ms=9, label="Lin et al. 2014, in pixels")
            top.legend()
        top.set(xlabel="APL's gain (%)", ylabel=label)
        for gain, name, colour, line in ((1, "intact", BLUE, "o-"), (0, "blocked", RED, "x--")):
            own = means[column].loc[gain]
            bottom.errorbar(own.index, own["mean"], own["std"], fmt=line, c=colour, label=name)
        bottom.set_xscale("log", base=2)
        bottom.set(xticks=STRENGTHS, xticklabels=STRENGTHS, ylabel=label)
        bottom.set_xlabel("factor on the receptors' responses")
        bottom.legend(title="APL")
    return figure


if __name__ == "__main__":
    main(measure, draw)
