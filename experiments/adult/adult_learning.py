"""Does the soft winner-take-all rule help `adult` to tell noisy odours apart? Does homeostasis?"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics.pairwise import cosine_similarity

from experiments.adult.coding_level import at_level, level
from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model, load_dataset, simulate, train
from flycircuit.analysis import stimulus_correlations
from flycircuit.plotting.style import BLUE, GREY
from flycircuit.stimuli.rows import table_for

RULES = {
    "no learning": (False, False),
    "homeostasis": (False, True),
    "soft WTA": (True, False),
    "both": (True, True),
}
RATES = (0.003, 0.01, 0.03, 0.1, 0.3)  # of the soft WTA. The best on three other seeds is used.
NOISE = 15.0  # Hz, the SD that is added to each receptor's response in a trial
EXAMPLES, TESTS = 3, 5  # trials of each odour
LABELS = {
    "accuracy": "odours named rightly (%)",
    "correlation": "correlation between odours",
    "active": "KCs that fire in a trial (%)",
}


def measure(run: Run) -> Rows:
    tried = pd.DataFrame(
        row
        for rate in run.size(RATES, RATES[:1])
        for seed in run.size([97, 98, 99], [99])
        for row in run.step(f"rate-{rate}-{seed}", trial, run, "soft WTA", rate, seed)
    )
    rate = tried.groupby("rate")["accuracy"].mean().idxmax()
    for seed in range(run.size(5, 1)):
        for rule in run.size(RULES, ["homeostasis"]):
            yield from run.step(f"{rule}-{seed}", trial, run, rule, rate, seed)
        yield from run.step(f"receptors-{seed}", receptors, run, seed)


def noisy(odours: np.ndarray, repeats: int, generator: np.random.Generator) -> np.ndarray:
    """Each trial has a strength of its own, from a half to twice, and noise at each receptor."""
    rows = np.tile(odours, (repeats, 1))
    return rows * 2 ** generator.uniform(-1, 1, (len(rows), 1)) + generator.normal(
        0, NOISE, rows.shape
    )


def task(run: Run, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Trials to learn from, of the odd-numbered odours, and trials of the others to tell apart."""
    odours = table_for(
        Circuit.load("adult"), load_dataset("odours").names[: run.size(None, 8)]
    ).values
    generator = np.random.default_rng(seed)
    return noisy(odours[::2], run.size(4, 1), generator), noisy(
        odours[1::2], EXAMPLES + TESTS, generator
    )


def scores(codes: np.ndarray) -> dict[str, float]:
    """A test trial is named after the odour whose mean over the examples has the nearest cosine."""
    trials = codes.reshape(EXAMPLES + TESTS, -1, codes.shape[1])
    means = trials[:EXAMPLES].mean(axis=0)
    named = [cosine_similarity(own, means).argmax(axis=1) for own in trials[EXAMPLES:]]
    pairs = stimulus_correlations(trials.mean(axis=0))[np.triu_indices(len(means), 1)]
    return {
        "accuracy": 100 * np.mean(named == np.arange(len(means))),
        "correlation": np.nanmean(pairs),
    }


def trial(run: Run, rule: str, rate: float, seed: int) -> Rows:
    (lessons, tests), (weights, biases) = task(run, seed), RULES[rule]
    changes = {
        "plasticity.weights": weights,
        "plasticity.biases": biases,
        "online.learning_rate": rate,
    }
    model = Model.from_circuit(
        Circuit.load("adult").replace(changes | {"wiring.seed": seed}), lessons
    )
    probe = lessons[: len(lessons) // 2]
    aim = level(model, probe, seed)
    if weights or biases:
        model = train(model, lessons, seed)
        model = model if run.quick else at_level(model, probe, aim, seed)
    counts = simulate(model, tests, seed + 1).counts()
    yield {"rule": rule, "rate": rate, "seed": seed, "active": 100 * np.mean(counts > 0)} | scores(
        counts
    )


def receptors(run: Run, seed: int) -> Rows:
    yield {"rule": "the receptors alone", "seed": seed} | scores(task(run, seed)[1])


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 2.8))
    axes = figure.subplots(1, len(LABELS), sharey=True)
    for ax, (column, label) in zip(axes, LABELS.items(), strict=True):
        ax.plot(table[column], table["rule"], "x", color=GREY, label="a seed")
        means = table.groupby("rule", sort=False)[column].mean()
        ax.plot(means, means.index, "o", color=BLUE, label="mean")
        ax.set_xlabel(label)
    ax.invert_yaxis()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
    return figure


if __name__ == "__main__":
    main(measure, draw)
