"""Time and memory of `simulate`, from a fly's KCs to a bee's and from few trials to many."""

from pathlib import Path

import numpy as np
import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.common.timing import processor_time
from flycircuit import Circuit, Model, load_dataset, simulate
from flycircuit.plotting.style import GREY


def measure(run: Run) -> Rows:
    sizes = [("KCs", kcs, run.size(220, 5)) for kcs in run.size((2000, 20_000, 170_000), (2000,))]
    sizes += [("trials", 2000, trials) for trials in run.size((200, 2000, 20_000), (5, 50))]
    for grown, kcs, trials in sizes:
        for count in (1, trials):  # the first compiles the network
            with ProcessPoolExecutor(1) as fresh:  # a process's peak never comes down
                facts = fresh.submit(recorded, kcs, count).result()
        yield {"grown": grown, "KCs": kcs, "trials": trials} | facts


def recorded(kcs: int, trials: int) -> dict[str, float]:
    odours = load_dataset("odours").values
    # Each KC charges APL less, so that the same share of them fires.
    circuit = Circuit.load("fly").replace({"kc.count": kcs, "apl.input_gain": 2000 / kcs})
    before = peak()
    model, start = Model.from_circuit(circuit, odours), processor_time()
    recording = simulate(model, np.resize(odours, (trials, 24)))
    kept = sum(column.nbytes for column in recording.spikes["KC"]) + recording.apl.nbytes
    return {
        "seconds": processor_time() - start,
        "growth_mb": peak() - before,
        "kept_mb": kept / 1e6,
        "spikes_per_kc": len(recording.spikes["KC"].cell) / kcs / trials,
    }


def peak() -> float:
    """In MB, on Linux. getrusage would not do, since its peak starts at the parent's."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8, 5.6))
    columns = figure.subplots(2, 2, sharex="col").T
    for (time, memory), (grown, rows) in zip(columns, table.groupby("grown"), strict=True):
        size = rows[grown]
        in_proportion = size / size.iloc[0] * rows["seconds"].iloc[0]
        time.loglog(size, rows["seconds"], "o-", label="measured")
        time.loglog(size, in_proportion, ":", color=GREY, label="in proportion")
        time.set(ylabel="processor time (s)")
        memory.loglog(size, rows["growth_mb"].clip(lower=1), "o-", label="growth of the peak")
        memory.loglog(size, rows["kept_mb"], "s--", label="the recording")
        memory.set(xlabel=grown, ylabel="memory (MB)")
    time.legend()
    memory.legend()
    return figure


if __name__ == "__main__":
    main(measure, draw)
