"""How much model flies differ from one another, for each gain_sd, beside real flies."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.adult import recordings
from experiments.common.harness import Rows, Run, main
from experiments.imaging import imaged
from flycircuit import Circuit, cohort
from flycircuit.analysis import compare
from flycircuit.cohorts import GAIN_SD
from flycircuit.plotting.style import BLUE, RED

FITTED, TESTED = "blends, from imaged input", "other odours, by name"


def measure(run: Run) -> Rows:
    for gain_sd in run.size([0, 0.035, 0.07, 0.1, 0.15], [GAIN_SD]):
        yield from run.step(str(gain_sd), spreads, run, gain_sd)


def spreads(run: Run, gain_sd: float) -> Rows:
    """The SD over flies of a pair's correlation, as a mean over pairs."""
    options = {"flies": run.size(24, 2), "repeats": imaged.REPEATS, "gain_sd": gain_sd}
    flies = cohort(imaged.CALCIUM, imaged.receptors(run.quick), **options)
    pairs = compare(flies, imaged.kc_correlations(run.quick)).pairs
    sds = pairs[["model_sd", "recorded_sd"]].mean()
    yield {"panel": FITTED, "gain_sd": gain_sd} | sds.to_dict()

    several = recordings.kc_pairs(run.quick).dropna(subset="sd")
    flies = cohort(Circuit.load("adult"), recordings.kc_odours(run.quick), **options)
    pairs = compare(flies, several.rename(columns={"a": "odour_a", "b": "odour_b"})).pairs
    sds = {"model_sd": pairs["model_sd"].mean(), "recorded_sd": several["sd"].mean()}
    yield {"panel": TESTED, "gain_sd": gain_sd} | sds


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7.5, 3.4))
    ax = figure.subplots()
    for (panel, rows), colour in zip(table.groupby("panel"), (BLUE, RED), strict=True):
        ax.plot(rows["gain_sd"], rows["model_sd"], "o-", color=colour, label=f"model: {panel}")
        ax.axhline(rows["recorded_sd"].iloc[0], color=colour, ls=":", label=f"flies: {panel}")
    ax.set(xlabel="gain_sd", ylabel="SD of a pair's correlation over flies", ylim=0)
    figure.legend(loc="outside right center")
    return figure


if __name__ == "__main__":
    main(measure, draw)
