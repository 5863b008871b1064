"""The scorecard of each circuit that takes odours."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, scorecard
from flycircuit.plausibility.card import default_odours
from flycircuit.plotting.style import SKY


def measure(run: Run) -> Rows:
    for name in run.size(["adult", "fly", "flywire", "softhash"], ["fly"]):
        yield from run.step(name, card, run, name)


def card(run: Run, name: str) -> Rows:
    circuit = Circuit.load(name)
    odours = default_odours(circuit).take(slice(run.size(None, 3)))
    for row in scorecard(circuit, odours, seeds=run.size(5, 2)).to_dict("records"):
        yield {"circuit": name} | row


def draw(table: pd.DataFrame) -> Figure:
    """A table with a column for each circuit, under a heading for each kind of row."""
    cards = {name: own.reset_index() for name, own in table.groupby("circuit", sort=False)}
    facts = next(iter(cards.values())).fillna({"unit": ""})
    sections = {
        "Predictions of both adult and fly": facts[facts["shared"]],
        "Fitted or imposed in adult or fly": facts[~facts["shared"]],
    }
    figure = Figure(figsize=(4.8 + 1.2 * len(cards), 1 + 0.2 * len(facts)))
    axes = figure.subplots(2, height_ratios=[len(own) + 1.5 for own in sections.values()])
    for ax, (title, rows) in zip(axes, sections.items(), strict=True):
        ax.text(-4.5, -1, title, weight="bold", va="center")
        ax.text(-1.5, -1, "Real flies", weight="bold", va="center")
        ax.axhline(-0.55, color="k", lw=0.8)
        for y, fact in enumerate(rows.itertuples()):
            unit = f" ({fact.unit})" if fact.unit else ""
            ax.text(-4.5, y, fact.quantity + unit, va="center")
            ax.text(-1.5, y, fact.fly + "*" * (fact.origin == "computed"), va="center")
        for x, (name, own) in enumerate(cards.items()):
            ax.text(x, -1, name, weight="bold", ha="center", va="center")
            for y, row in enumerate(own.loc[rows.index].itertuples()):
                cell(ax, x, y, row)
        ax.set(xlim=(-4.5, len(cards) - 0.5), ylim=(len(rows) - 0.4, -1.4))
        ax.set_axis_off()
    key = [Patch(color=SKY, alpha=0.5, label="✓ in the flies' range")]
    notes = (
        "± 95% interval over seeds",
        "f fitted",
        "i imposed",
        "– undefined",
        "* computed from recordings",
    )
    key += [Patch(color="none", label=note) for note in notes]
    figure.legend(handles=key, loc="outside lower center", ncols=6, columnspacing=0)
    return figure


def cell(ax: Axes, x: int, y: int, row: Any) -> None:
    value = f"{row.model:,.0f}" if abs(row.model) >= 100 else f"{round(row.model, 3):.3g}"
    value = "–" if pd.isna(row.model) else value.replace("-", "−")
    ax.text(x + 0.03, y, value, ha="right", va="center")
    if (margin := round(row.model_high - row.model, 3)) > 0:
        ax.text(x + 0.05, y, f"±{margin:.{1 + (margin >= 1)}g}", va="center", size=6.5)
    if row.basis != "predicted":
        ax.text(x + 0.4, y, row.basis[0], va="center", size=7, style="italic")
    if row.matches:
        ax.add_patch(Rectangle((x - 0.47, y - 0.45), 0.94, 0.9, color=SKY, alpha=0.5, lw=0))
        ax.text(x - 0.455, y, "✓", va="center", size=8)


if __name__ == "__main__":
    main(measure, draw)
