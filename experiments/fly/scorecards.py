"""The scorecard of each circuit that takes odours."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, scorecard
from flycircuit.plausibility.card import default_odours
from flycircuit.plotting.scorecard import plot_scorecard


def measure(run: Run) -> Rows:
    for name in run.size(["adult", "fly", "flywire", "softhash"], ["fly"]):
        yield from run.step(name, card, run, name)


def card(run: Run, name: str) -> Rows:
    circuit = Circuit.load(name)
    odours = default_odours(circuit).take(slice(run.size(None, 3)))
    for row in scorecard(circuit, odours, seeds=run.size(5, 2)).to_dict("records"):
        yield {"circuit": name} | row


def draw(table: pd.DataFrame) -> Figure:
    cards = table.fillna({"unit": ""}).groupby("circuit", sort=False)
    figure = Figure(figsize=(12.5, 7 * len(cards)))
    axes = figure.subplots(len(cards), squeeze=False)[:, 0]
    for ax, (name, rows) in zip(axes, cards, strict=True):
        plot_scorecard(rows, ax)
        ax.set_title(f"{name}: {ax.get_title()}")
    return figure


if __name__ == "__main__":
    main(measure, draw)
