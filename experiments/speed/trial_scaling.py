"""Time and memory of `simulate` as the trials grow tenfold, twice."""

import resource
import time

import numpy as np
import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model, load_dataset, simulate


def measure(run: Run) -> Rows:
    recorded(1)  # compiles the network
    for trials in run.size((300, 3000, 30_000), (5, 50)):
        with ProcessPoolExecutor(1) as fresh:  # a process's peak never comes down
            yield fresh.submit(recorded, trials).result()


def recorded(trials: int) -> dict[str, float]:
    odours = load_dataset("odours").values
    model, rows = Model.from_circuit(Circuit.load("fly"), odours), np.resize(odours, (trials, 24))
    simulate(model, rows[:1])
    before, start = peak(), time.perf_counter()
    recording = simulate(model, rows)
    facts = {"trials": trials, "seconds": time.perf_counter() - start, "growth_mb": peak() - before}
    spikes = sum(column.nbytes for column in recording.spikes["KC"])
    return facts | {"spikes_mb": spikes / 1e6, "apl_mb": recording.apl.nbytes / 1e6}


def peak() -> float:
    """In MB, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def draw(table: pd.DataFrame) -> Figure:
    figure, trials = Figure(figsize=(8, 3.2)), table["trials"]
    left, right = figure.subplots(1, 2)
    left.loglog(trials, table["seconds"], "o-")
    left.set(xlabel="trials of fly", ylabel="time (s)")
    right.plot(trials, table["growth_mb"], "o-", label="growth of the peak")
    right.plot(
        trials, table["spikes_mb"] + table["apl_mb"], "s--", label="spikes and APL trace kept"
    )
    right.set(xlabel="trials of fly", ylabel="memory (MB)")
    right.legend()
    return figure


if __name__ == "__main__":
    main(measure, draw)
