"""Fit `adult`'s PNs and KCs again, stage by stage, and set them beside those of adult.toml."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import least_squares

from experiments.adult import recordings
from experiments.common.harness import Rows, Run, main
from flycircuit import (
    Circuit,
    Model,
    Protocol,
    expected_psth,
    fit,
    load_dataset,
    simulate,
)
from flycircuit.analysis import population_sparseness
from flycircuit.circuit.cells import pn_glomeruli
from flycircuit.fitting.search import Parameters, ranges_of
from flycircuit.plotting.style import BLUE

ODOURS = load_dataset("odours").names[::2]  # the odd-numbered ones


def measure(run: Run) -> Rows:
    circuit = shipped = Circuit.load("adult")
    stages = [patterns, time_course, regularity, kenyon_cells]
    for stage in run.size(stages, [patterns]):
        for row in run.step(stage.__name__, values_of, stage, run, circuit):
            start = ranges_of(shipped, [row["parameter"]])[0]
            fitted = start.kind.read(row["parameter"], row["value"])
            circuit = circuit.replace({row["parameter"]: row["value"]})
            yield row | {"shipped": start.kind.write(start.start), "ratio": fitted / start.start}


def values_of(stage: Callable, run: Run, circuit: Circuit) -> Rows:
    for name, value in stage(run, circuit).items():
        yield {"stage": stage.__name__, "parameter": name, "value": value}


def solve(circuit: Circuit, names: Parameters, residuals: Callable[[Model], Any]) -> dict[str, Any]:
    """Least squares, with steps that are long against the noise of spikes at a fixed seed."""
    ranges = ranges_of(circuit, names)

    def settings(place: np.ndarray) -> dict[str, Any]:
        return {own.name: own.setting(at - 1) for own, at in zip(ranges, place, strict=True)}

    def at(place: np.ndarray) -> np.ndarray:
        return np.ravel(residuals(Model.from_circuit(circuit.replace(settings(place)), ODOURS)))

    start = [1 + own.first_place for own in ranges]
    return settings(
        least_squares(at, start, bounds=(1, 2), diff_step=0.03, xtol=5e-3, max_nfev=8).x
    )


def patterns(run: Run, circuit: Circuit) -> dict[str, Any]:
    """Every second odour of Badel et al."""
    responses = recordings.pn_patterns(run.quick)[0]
    bounds = {"ln_pn.weight": (0.3, 20), "ln_pn.spread": (0.01, 6)}
    return fit(circuit, bounds, responses=responses).values


def time_course(run: Run, circuit: Circuit) -> dict[str, Any]:
    """The mean rate of every second cell of Shimizu & Stopfer, on the rate twin."""
    trials = recordings.pn_trains(run.quick).query("fitted")
    pairs = trials.drop_duplicates(["cell", "odour"])

    def residuals(model: Model) -> np.ndarray:
        glomeruli, total = np.array(pn_glomeruli(model.circuit)), 0
        for glomerulus, odours in pairs.groupby("glomerulus")["odour"]:
            protocol = Protocol(odours.unique(), duration=recordings.PULSE)
            rates = expected_psth(model, protocol, recordings.BIN, "PN", glomeruli == glomerulus)
            total += rates[odours].sum(axis=1).to_numpy()
        return total / len(pairs) - recordings.psth(trials).to_numpy()

    return solve(circuit, {"pn.gain": ("100 Hz", "900 Hz"), "pn.depression": None}, residuals)


def regularity(run: Run, circuit: Circuit) -> dict[str, Any]:
    """The same cells' intervals and Fano factors, in spikes."""
    trials = recordings.pn_trains(run.quick).query("fitted")

    def noise(trains: pd.DataFrame) -> list[float]:
        return [recordings.irregularity(trains), *recordings.fano_factors(trains).values()]

    recorded = noise(trials)

    def residuals(model: Model) -> np.ndarray:
        own = [noise(recordings.model_trains(model, trials, seed)) for seed in range(6)]
        # Thousands of intervals give CV2 far more exactly than a few trials give a Fano factor.
        return np.log(np.mean(own, axis=0) / recorded) * [5, 1, 1, 1, 1]

    small = circuit.replace({"kc.count": 100})  # for speed
    return solve(small, ["pn.irregularity", "pn.variability", "pn.drift"], residuals)


def kenyon_cells(run: Run, circuit: Circuit) -> dict[str, Any]:
    """To the effective odours, 6% respond with 2.2 ± 1.2 spikes, and APL's block leaves a
    sparseness of 0.875."""
    odours = recordings.effective(ODOURS)

    def responses(model: Model) -> tuple[np.ndarray, np.ndarray]:
        protocol = Protocol(odours, repeats=recordings.REPEATS)
        return recordings.kc_means(simulate(model, protocol).counts())

    def residuals(model: Model) -> np.ndarray:
        means, reliable = responses(model)
        blocked, _ = responses(model.replace({"apl.gain": 0}))
        ratios = [
            reliable.mean() / 0.06,
            (1 - np.nanmean(population_sparseness(blocked))) / (1 - 0.875),
            means[reliable].mean() / 2.2,
            means[reliable].std() / 1.2,
        ]
        return np.log(ratios) * [5, 5, 1.5, 1]  # the last two cannot both be met

    return solve(circuit, ["kc.threshold", "readout.adaptation", "readout.apl_step"], residuals)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6, 1.2 + 0.24 * len(table)))
    ax = figure.subplots()
    ax.axvline(1, color="0.7")
    ax.plot(table["ratio"], table["parameter"], "o", color=BLUE)
    ax.set(xlabel="fitted again, over the value in adult.toml")
    ax.update_datalim([(0.5, 0), (1.5, 0)])
    ax.invert_yaxis()
    return figure


if __name__ == "__main__":
    main(measure, draw)
