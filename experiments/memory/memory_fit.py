"""Fit the output of `adult` again: its rule to Handler et al. (2019), and the rest to behaviour."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import least_squares

from experiments.common.harness import Rows, Run, main
from experiments.memory.behaviour import (
    AverageFly,
    adjusted,
    bennett,
    pooled_trial,
    pools,
    scores,
)
from flycircuit import Circuit
from flycircuit.circuit.cells import output_types, per_cell
from flycircuit.plotting.style import BLUE

# Handler et al.'s mean changes, by the seconds from the KCs' stimulus to the DANs'.
HANDLER = {-6: 0.19, -1.2: 1.58, -0.6: 0.24, 0: -1.09, 0.5: -0.79, 6: -0.09}
# Each fitted value with a first guess, to which the fit is weakly drawn, and its highest value.
FITTED = {
    "mbon.lateral": (0.7, 0.95),
    "dan.feedback.other": (1, 1.5),  # with more, some wirings learn from mere exposure
    "mbon.decisiveness": (0.4, 10),
    "mbon.saturation": (0.8, 10),
    "mbon.activation": (25, 400),
    "dan.activation": (60, 400),
    "mbon.depression.gamma1pedc": (0.02, 1),
    "mbon.depression.alpha1": (0.003, 1),
    "mbon.depression.gamma5": (0.001, 1),
    "mbon.depression.other": (0.003, 1),
    "mbon.depression.alpha'3": (0.004, 1),
}
ALIKE = {"beta1": "alpha1", "beta2": "alpha1", "gamma4": "gamma5", "beta'2": "gamma5"}  # in rate
# What else the fit must give, each with its weight. A row of Bennett's has a weight of 1.
ANCHORS = {
    "punishment": (-0.40, 80),
    "reward": (0.29, 80),
    "reward after a day": (0.22, 25),
    "punishment, then two exposures": (-0.20, 18),
    "reward, then two exposures": (0.145, 25),
    "three exposures alone": (0, 30),
    "Hige's fall": (0.80, 25),
    "Hattori's second response": (0.413, 25),
}
MBONS = output_types(Circuit.load("adult"), "MBON")


def measure(run: Run) -> Rows:
    yield from run.step("timing", timing, run)
    shipped = shipped_values()
    for row in run.step("behaviour", lambda: [fit(bennett(run.quick), quick=run.quick)]):
        for name, value in row.items():
            yield {"kind": "parameter", "name": name, "model": value, "target": shipped[name]}
    for name, value in anchors(AverageFly({})).items():
        yield {"kind": "anchor", "name": name, "model": value, "target": ANCHORS[name][0]}


def shipped_values() -> dict[str, float]:
    circuit, values = Circuit.load("adult"), {}
    for name in FITTED:
        table, key, *place = name.split(".")
        by_type = getattr(getattr(circuit, table), key)
        values[name] = dict(by_type.values)[place[0]] if place else per_cell(circuit, table, key)[0]
    return values


def as_settings(values: Mapping[str, float]) -> dict[str, Any]:
    settings = {n: f"{v} Hz" if n.endswith("activation") else v for n, v in values.items()}
    rate = "mbon.depression.{}".format
    return settings | {rate(place): values[rate(like)] for place, like in ALIKE.items()}


def anchors(fly: AverageFly) -> dict[str, float]:
    def exposed(memory: np.ndarray, times: int) -> np.ndarray:
        return exposed(fly.teach(memory, 0), times - 1) if times else memory

    def left(memory: np.ndarray, mbon: str) -> float:
        cell = MBONS.index(mbon)
        resting = fly.twin.values["mbon.spontaneous"][cell]
        return (fly.rates(memory)[0, cell] - resting) / (fly.before[0, cell] - resting)

    punished, rewarded = (fly.teach(fly.naive, 0, kind) for kind in ("punishment", "reward"))
    memories = punished, rewarded, fly.wait(rewarded, 1440)
    memories += exposed(punished, 2), exposed(rewarded, 2), exposed(fly.naive, 3)
    responses = 1 - left(punished, "MBON11"), left(exposed(fly.naive, 1), "MBON16")
    return dict(zip(ANCHORS, [*map(fly.choose, memories), *responses], strict=True))


def fit(
    rows: pd.DataFrame,
    start: Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    quick: bool = False,
) -> dict[str, float]:
    """Fit by least squares to these rows of Bennett's and to the anchors."""
    fixed = dict(fixed or {})
    names = [name for name in FITTED if name not in fixed]
    guesses, highest = np.array([FITTED[name] for name in names]).T
    targets, weights = np.array(list(ANCHORS.values())).T

    def values(x: np.ndarray) -> dict[str, float]:
        return dict(zip(names, (guesses * np.exp(x - 10)).tolist(), strict=True)) | fixed

    def residuals(x: np.ndarray) -> np.ndarray:
        fly = AverageFly(as_settings(values(x)))
        misses = weights * (np.array(list(anchors(fly).values())) - targets)
        return np.r_[adjusted(*scores(fly, rows)) - rows["measured"], misses, 0.8 * (x - 10)]

    # x is 10 at the guess, since SciPy's step for a derivative is a share of x.
    first = 10 + np.log([start[name] for name in names] / guesses) if start else guesses * 0 + 10
    bounds = -np.inf, 10 + np.log(highest / guesses) + 1e-9
    options = {"diff_step": 1e-3, "ftol": 2e-3, "max_nfev": 1 if quick else 25, "x_scale": 0.2}
    return values(least_squares(residuals, first, bounds=bounds, **options).x)


def timing(run: Run) -> Rows:
    """Fit two time constants to gamma4, beside a dose of dopamine and a scale for the imaging."""
    intervals = [0, -1.2] if run.quick else list(HANDLER)
    bins, kcs = pooled_trial(0.5, *run.size((6.2, 7.0), (1.4, 1.0)))
    bins.pulses = np.zeros(1, int)  # these trials have only one
    cell, spikes = MBONS.index("MBON05"), kcs[0].sum(axis=0) * pools()[1]

    def changes(x: np.ndarray) -> np.ndarray:
        dopamine_tau, priming_tau, dose, scale = np.exp(x)
        settings = {
            "mbon.dopamine_tau": f"{dopamine_tau} s",
            "mbon.priming_tau": f"{priming_tau} s",
        }
        fly = AverageFly(settings | {"mbon.depression": dose, "dan.feedback": 0, "mbon.erasure": 0})
        firsts = bins.dynamics.onset + np.round(np.divide(intervals, bins.dynamics.dt)) + 0.5
        learned = [bins.learn(fly.twin, fly.naive, kcs[0], fly.cells(), first) for first in firsts]
        return scale * (np.array(learned)[:, cell] @ spikes / spikes.sum() - 1)

    measured, guess = [HANDLER[interval] for interval in intervals], np.log([0.2, 1.5, 0.2, 1.5])
    x = least_squares(
        lambda x: changes(x) - measured, guess, diff_step=1e-2, max_nfev=run.size(30, 1)
    ).x
    for interval, change, target in zip(intervals, changes(x), measured, strict=True):
        yield {"kind": "timing", "name": interval, "model": change, "target": target}
    for name, value in zip(("dopamine_tau", "priming_tau"), np.exp(x), strict=False):
        shipped = getattr(Circuit.load("adult").mbon, name)
        yield {"kind": "parameter", "name": f"mbon.{name}", "model": value, "target": shipped}
    for name, value in zip(("depression", "scale"), np.exp(x[2:]), strict=True):
        yield {"kind": "Handler's", "name": name, "model": value}


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 3.4))
    left, right = figure.subplots(1, 2)
    rows = table[table["kind"] == "timing"]
    left.axhline(0, color="0.8")
    left.plot(rows["name"].astype(float), rows["target"], "k*", ms=10, label="flies")
    left.plot(rows["name"].astype(float), rows["model"], "o", color=BLUE, label="the rule")
    left.set(xlabel="dopamine after the KCs (s)", ylabel="change in MBON05's response")
    left.legend()
    rows = table[table["kind"] == "parameter"]
    right.axvline(1, color="0.8")
    right.plot(rows["model"] / rows["target"], rows["name"], "o", color=BLUE)
    right.set(xlabel="fitted again, over the value in adult.toml", xlim=(0.5, 1.5))
    right.invert_yaxis()
    return figure


if __name__ == "__main__":
    main(measure, draw)
