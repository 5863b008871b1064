"""The synaptic events that a stream spends on an input, and how few keep 95% of the score."""

import itertools

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.streaming.stream_sets import judge, spike_codes, stream
from flycircuit import simulate
from flycircuit.analysis import spike_costs
from flycircuit.plotting.style import GREY

K, ENOUGH = 64, 0.95


def measure(run: Run) -> Rows:
    """The cheapest setting is chosen on 1,000 rows, and then run on 1,000 others."""

    def rows(half: str, claws: int, gain: int) -> list[dict]:
        return list(run.step(f"{half}-{claws}-{gain}", one, run, half, claws, gain))

    claws, gains = run.size((64, 32, 16), (64,)), run.size((2000, 700, 500, 350, 250), (2000, 500))
    grid = [row for own in itertools.product(claws, gains) for row in rows("choose", *own)]
    enough = [row for row in grid if row["score"] >= ENOUGH * grid[0]["rate_score"]]
    cheapest = min(enough or grid[:1], key=lambda row: row["events"])
    yield from grid
    yield from rows("confirm", claws[0], gains[0])
    yield from rows("confirm", cheapest["claws"], cheapest["gain_hz"])


def one(run: Run, half: str, claws: int, gain: int) -> Rows:
    images = stream(run, "fashion-mnist")
    rows = np.split(images.unseen, 2)[half == "choose"]
    model = images.learned(changes={"wiring.claws": claws})
    model = model.replace({"code.k": K, "pn.gain": f"{gain} Hz"})
    recording = simulate(model, rows[:100], pn_spikes=True)
    costs = spike_costs(recording, model)
    yield {
        **{"rows": half, "claws": claws, "gain_hz": gain},
        "events": costs["synaptic_events"].mean(),
        "pn_spikes": costs["pn_spikes"].mean(),
        "kc_spikes": costs["kc_spikes"].mean(),
        "kcs_that_fire": recording.fired().getnnz(axis=1).mean(),
        "multiply_adds": model.synapses.sum(),
        "dense_multiply_adds": model.synapses.size,
        **judge(spike_codes(model, rows), model, rows),
    }


def draw(table: pd.DataFrame) -> Figure:
    figure, grid = Figure(figsize=(7.5, 3.6)), table[table["rows"] == "choose"]
    ax, first = figure.subplots(), grid.iloc[0]
    for (claws, own), mark in zip(grid.groupby("claws", sort=False), "os^", strict=False):
        label = f"spikes, {claws} claws"
        (line,) = ax.plot(own["events"], own["score"], f"{mark}-", label=label)
        rate = own["multiply_adds"].iloc[0], own["rate_score"].iloc[0]
        ax.plot(*rate, mark, color=line.get_color(), mfc="none", ms=7, label="its rate path")
    ax.axhline(ENOUGH * first["rate_score"], color=GREY, ls="--", label="95% of the default's")
    ax.axvline(first["dense_multiply_adds"], color=GREY, ls=":", label="dense rate path")
    ax.set(xscale="log", xlabel="synaptic events, or multiply-adds, for each input")
    ax.set(ylabel="retrieval score (AP)", title=f"Fashion-MNIST, k = {K}")
    figure.legend(loc="outside right center")
    return figure


if __name__ == "__main__":
    main(measure, draw)
