"""Data that no fit has seen: Felsenberg et al.'s re-exposures, and Huang et al.'s recordings."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.adult.recordings import read
from experiments.common.harness import Rows, Run, main
from experiments.memory.behaviour import (
    INTACT,
    REINFORCERS,
    Cells,
    Experiment,
    Fly,
    Group,
    naive_model,
)
from flycircuit import Protocol, output_rates
from flycircuit.plotting.style import BLUE, RED

BLOCKED = {  # the V2 cluster, M4 and M6, and the two clusters of DANs
    "approach MBON": ("MBON15", "MBON16", "MBON17", "MBON18", "MBON19"),
    "avoidance MBON": ("MBON01", "MBON03", "MBON04"),
    "reward DAN": ("PAM",),
    "punishment DAN": ("PPL1",),
}
# Acetic acid stands for apple cider vinegar.
PAIRS = {"ACVvsETA": ("acetic acid", "ethyl acetate"), "OCTvsBEN": ("3-octanol", "benzaldehyde")}
NEURONS = {"MBON-y1pedc": "MBON11", "MBON-a2sc": "MBON18", "MBON-a3": "MBON14"}
NEURONS |= {"PPL1-y1pedc": "PPL101", "PPL1-a'2a2": "PPL105", "PPL1-a3": "PPL106"}
HOURS = {"1hr memory": 1, "3hr": 3, "24hr": 24}


def measure(run: Run) -> Rows:
    yield from run.step("felsenberg", felsenberg, run)
    for pair in list(PAIRS)[: run.size(2, 0)]:
        yield from run.step(f"huang-{pair}", huang, pair)


def re_exposures(quick: bool) -> pd.DataFrame:
    if quick:
        rows = {"target": ["reward DAN", "punishment DAN"], "pi_difference": [-0.1, 0.1]}
        same = {"re_exposed": "CS+", "reinforcement": "aversive", "test_delay_min": 60}
        return pd.DataFrame(rows | same)
    return read("bennett-2021-behaviour/re-exposure.csv")


def effects_of_blocks(fly: Fly, rows: pd.DataFrame) -> np.ndarray:
    """One odour comes twice, halfway to the test. Return what a block then does to the score."""

    def score(row: pd.Series, cells: Cells) -> float:
        memory = fly.trained(Experiment(REINFORCERS[row["reinforcement"]]))
        memory = fly.wait(memory, row["test_delay_min"] / 2)
        for _ in range(2):
            memory = fly.teach(memory, int(row["re_exposed"] == "CS-"), None, cells)
        return fly.choose(fly.wait(memory, row["test_delay_min"] / 2))

    rows = [row for _, row in rows.iterrows()]
    return np.array(
        [score(row, Cells(BLOCKED[row["target"]])) - score(row, INTACT) for row in rows]
    )


def felsenberg(run: Run) -> Rows:
    rows = re_exposures(run.quick)
    effects = effects_of_blocks(Group(naive_model(), run.size("spiking", "rate")), rows)
    for row, effect in zip(rows.itertuples(), effects, strict=True):
        about = f"{row.reinforcement}, {row.re_exposed} again, {row.target}s blocked"
        yield {"data": "Felsenberg", "case": about, "flies": row.pi_difference, "model": effect}


def huang(pair: str) -> Rows:
    """Six pairings, and tests of 5 s, in spikes. Either odour is punished in one group."""
    fly = Group(naive_model(), "spiking", odours=PAIRS[pair])
    memories = {"Pre-training": fly.naive}
    for pairings in (3, 6):
        memories[f"after {pairings}x training"] = fly.trained(Experiment("punishment", pairings))
    memories |= {
        stage: fly.wait(memories["after 6x training"], 60 * h) for stage, h in HOURS.items()
    }
    odours, rates = list(PAIRS[pair]), {}
    for stage, groups in memories.items():
        trials = Protocol({"a": odours[0], "b": odours[1], "air": np.zeros(49)}, duration=5)
        first, second = (output_rates(model, trials, repeats=2) for model in groups)
        first, second = first - first.loc["air"], second - second.loc["air"]
        rates[stage, "CS+"] = (first.loc["a"] + second.loc["b"]) / 2
        rates[stage, "CS-"] = (first.loc["b"] + second.loc["a"]) / 2
    rows = read("huang-2024-mbon-dan/responses.csv")
    for row in rows[rows["odour_pair"] == pair].itertuples():
        model = rates[row.stage, row.stimulus][NEURONS[row.neuron]]
        about = {"case": pair, "neuron": row.neuron, "stimulus": row.stimulus, "stage": row.stage}
        yield {"data": "Huang", **about, "flies": row.rate_change_hz, "model": model}


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 4))
    left, right = figure.subplots(1, 2)
    rows = table[table["data"] == "Felsenberg"]
    for kind, colour in (("aversive", RED), ("appetitive", BLUE)):
        own = rows[rows["case"].str.startswith(kind)]
        left.plot(own["model"], own["flies"], "o", ms=6, color=colour, label=f"{kind} memory")
    left.set(xlabel="effect of a block in the model", ylabel="effect in flies")
    left.set_title(f"re-exposure, r = {rows['model'].corr(rows['flies']):.2f}")
    rows = table[table["data"] == "Huang"]
    for neuron, own in rows.groupby("neuron") if len(rows) else ():
        right.plot(own["model"], own["flies"], "o" if "MBON" in neuron else "^", label=neuron)
    right.set(xlabel="response in the model (Hz)", ylabel="response in flies (Hz)")
    right.set_title("recordings through training")
    for ax in (left, right):
        ax.axline((0, 0), slope=1, color="0.7")
        ax.legend(handles=ax.get_legend_handles_labels()[0], fontsize=8)
    return figure


if __name__ == "__main__":
    main(measure, draw)
