"""Do spikes find the patterns of a mixture, their frequencies, and unit norm?"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment

from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model, train
from flycircuit.analysis.circuit import energy
from flycircuit.plotting.style import COLOURS, GREY

FREQUENCIES, WIDTH, STAGE = (0.4, 0.3, 0.2, 0.1), 32, 200
SETTINGS = {
    "kc.count": 4,
    "kc.bias_outside_temperature": True,
    "code.k": 1,
    "wiring.weights": "positive",
    "learning.temperature": 0.1,
    "learning.apl_step": "1 T",
    "learning.apl_rest": "-200 T",  # 200 Hz in all
    "online.learning_rate": 0.01,
    "online.bias_learning_rate": 0.0001,
}


def measure(run: Run) -> Rows:
    for dt in run.size((0.5, 0.25), (0.5,)):
        for seed in range(run.size(10, 1)):
            yield from run.step(f"{dt}-{seed}", learn, dt, seed, run.size(25, 3))


def learn(dt: float, seed: int, stages: int) -> Rows:
    generator = np.random.default_rng([seed, 1])
    patterns = np.kron(np.eye(4), np.ones(WIDTH // 4)) * generator.uniform(0.5, 1, WIDTH)
    patterns /= np.linalg.norm(patterns, axis=1, keepdims=True)
    x = patterns[generator.choice(4, stages * STAGE, p=FREQUENCIES)]
    x = np.abs(x + generator.normal(0, 0.03, x.shape))

    changes = SETTINGS | {"simulation.dt": f"{dt} ms", "wiring.seed": seed}
    models = [Model.from_circuit(Circuit.load("softhash").replace(changes), x)]
    for stage in np.split(x, stages):
        models.append(train(models[-1], stage, seed))

    _, owners = linear_sum_assignment(patterns @ models[-1].weights.T, maximize=True)
    for stage, model in enumerate(models):
        facts = {"dt_ms": dt, "seed": seed, "trials": stage * STAGE, "energy": energy(model, x)}
        for pattern, frequency, kc in zip(patterns, FREQUENCIES, owners, strict=True):
            norm, prior = np.linalg.norm(model.weights[kc]), np.exp(model.biases[kc])
            cosine = pattern @ model.weights[kc] / norm
            yield facts | {"frequency": frequency, "cosine": cosine, "norm": norm, "prior": prior}


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 3.2))
    labels = {
        "cosine": "cosine of weights and pattern",
        "norm": "norm of the weights (eq. 6)",
        "prior": "exp(b) (eq. 4)",
        "energy": "energy for each input (eq. 7)",
    }
    axes = dict(zip(labels, figure.subplots(1, 4), strict=True))
    for (dt, seed, frequency), rows in table.groupby(["dt_ms", "seed", "frequency"]):
        colour, line = COLOURS[FREQUENCIES.index(frequency)], "-" if dt == 0.5 else ":"
        label = f"frequency {frequency:g}" if (dt, seed) == (0.5, 0) else None
        for name, ax in axes.items():
            shade = GREY if name == "energy" else colour
            ax.plot(rows["trials"], rows[name], line, color=shade, linewidth=0.7, label=label)
            ax.set(xlabel="trials", ylabel=labels[name])
    title = "Each line is one seed; dotted lines have half the dt"
    handles = axes["cosine"].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=4, title=title)
    return figure


if __name__ == "__main__":
    main(measure, draw)
