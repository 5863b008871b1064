"""Is the weight change that Brian2's synapses make the one of eq. 3?"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model, load_dataset, train
from flycircuit.analysis.codes import cosine_and_slope
from flycircuit.plotting.style import GREY


def measure(run: Run) -> Rows:
    for name in ("Fashion-MNIST", "GloVe"):
        rows = load_dataset(run.size(name, "digits")).values[:1500]
        if run.quick and name == "GloVe":
            rows = rows - rows.mean(axis=0)  # signed, as GloVe is
        for dt in run.size((0.5, 0.25), (0.5,)):
            yield from run.step(f"{name}-{dt}", compare, name, rows, dt, run.size(2000, 600))


def compare(name: str, rows: np.ndarray, dt: float, n_kc: int) -> Rows:
    """The rate engine's online step is eq. 3, on the same rows in the same order."""
    changes = {"simulation.dt": f"{dt} ms", "kc.count": n_kc, "plasticity.rate_schedule": "online"}
    start = Model.from_circuit(Circuit.load("softhash").replace(changes), rows)
    spiking, rate = (
        (train(start, rows, engine=engine).weights - start.weights).ravel()
        for engine in ("spiking", "rate")
    )
    cosine, slope = cosine_and_slope(spiking, rate)
    facts = {"data": name, "dt_ms": dt, "cosine": cosine, "slope": slope}
    for synapse in np.random.default_rng(0).choice(len(rate), 400, replace=False):
        yield facts | {"eq3": rate[synapse], "spikes": spiking[synapse]}


def draw(table: pd.DataFrame) -> Figure:
    groups = table.groupby(["data", "dt_ms"], sort=False)
    figure = Figure(figsize=(11, 3.2))
    for ax, ((name, dt), rows) in zip(figure.subplots(1, len(groups)), groups, strict=True):
        ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        ax.plot(rows["eq3"], rows["spikes"], ".", markersize=3)
        fit = f"cosine {rows['cosine'].iloc[0]:.3f}, slope {rows['slope'].iloc[0]:.3f}"
        ax.set(xlabel="change by eq. 3", title=f"{name}, dt = {dt:g} ms\n{fit}")
        ax.set_ylabel("change by spikes (400 synapses)")
        ax.locator_params(nbins=5)
    return figure


if __name__ == "__main__":
    main(measure, draw)
