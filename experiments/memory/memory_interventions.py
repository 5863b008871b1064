"""Bennett et al.'s 92 interventions: in spikes, in rates, and leaving each study out."""

import os

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.memory.behaviour import (
    AverageFly,
    Experiment,
    Group,
    adjusted,
    bennett,
    correlations,
    naive_model,
    scores,
)
from experiments.memory.memory_fit import as_settings, fit, shipped_values
from flycircuit.plotting.style import BLUE


def measure(run: Run) -> Rows:
    rows = bennett(run.quick)
    table = rows[["code", "study", "compartments", "measured"]].copy()
    table["sign_rule"] = [sign_rule(str(code)) for code in rows["code"]]
    for engine in ("rate", "spiking"):
        table = table.join(pd.DataFrame(run.step(engine, in_engine, rows, engine)))
    for study, held in rows.groupby("study"):
        own = run.step(f"without-{study}", left_out, run, held, rows.drop(held.index))
        table.loc[held.index, "left_out"] = [row["effect"] for row in own]
    return table.to_dict("records")


def sign_rule(code: str) -> int:
    """An intervention shrinks the memory, and a DAN writes its own valence, in training only."""
    when, cells, how, reinforcer = map(int, code)
    if cells > 2 and when == 3:
        return 0
    if reinforcer == 3:
        return {3: 1, 4: -1}.get(cells, 0) * (1 if how == 2 else -1)
    return 1 if reinforcer == 1 else -1


def in_engine(rows: pd.DataFrame, engine: str) -> Rows:
    """The time is the processor's, without compiling."""
    Group(naive_model(1), engine).score(Experiment("reward"))
    start = sum(os.times()[:4])
    treated, control = scores(Group(naive_model(), engine), rows)
    seconds = sum(os.times()[:4]) - start
    columns = {"score": treated, "control": control, "effect": adjusted(treated, control)}
    table = pd.DataFrame(columns).assign(seconds=seconds / len(rows))
    return table.add_prefix(f"{engine}_").to_dict("records")


def left_out(run: Run, held: pd.DataFrame, others: pd.DataFrame) -> Rows:
    values = shipped_values() if run.quick else fit(others, start=shipped_values())
    return [
        {"effect": effect} for effect in adjusted(*scores(AverageFly(as_settings(values)), held))
    ]


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 3.6))
    left, middle, right = figure.subplots(1, 3)
    for ax, column, label in (
        (left, "left_out", "model, with the study left out"),
        (middle, "sign_rule", "sign rule"),
    ):
        overall, within = correlations(table[column], table)
        ax.plot(table[column], table["measured"], "o", color=BLUE, alpha=0.6)
        title = f"r = {overall:.2f}" + f", and {within:.2f} within conditions" * (ax is left)
        ax.set(xlabel=label, ylabel="effect in flies (z)", title=title)
    left.axline((0, 0), slope=1, color="0.7")
    right.axline((0, 0), slope=1, color="0.7")
    right.plot(table["rate_score"], table["spiking_score"], "o", color=BLUE, alpha=0.6)
    error = np.abs(table["rate_score"] - table["spiking_score"]).mean()
    right.set(
        xlabel="score in rates", ylabel="score in spikes", title=f"mean difference {error:.3f}"
    )
    return figure


if __name__ == "__main__":
    main(measure, draw)
