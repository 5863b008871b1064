"""Each engine's speed, as a ratio to its peers on the same job in the same run."""

import ctypes
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.sparse import csr_matrix

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import task
from experiments.common.timing import interleaved, processor_time
from experiments.streaming.stream_sets import sparse_stream
from flycircuit import Circuit, Model, SoftHash, expected_counts, load_dataset, simulate
from flycircuit.parts import Neuron
from flycircuit.plotting.style import BLUE, GREY, ORANGE
from flycircuit.rate.learning import BatchLearner
from flycircuit.stimuli.rows import activity

PEERS = Path(__file__).with_name("peers")
LIF = Neuron(
    "dv/dt = (u - inhibition - v) / tau_m : 1 (unless refractory)",
    threshold="v > v_th",
    reset="v = 0",
    refractory="2 ms",
    parameters={"tau_m": "10 ms", "v_th": 1.0},
)
Job = Callable[[], float]  # which gives the KC spikes that it made


def measure(run: Run) -> Rows:
    images = task(run, "fashion-mnist")
    rate = SoftHash(run.size(2000, 600), k=64, epochs=5, random_state=0).fit(images.database)
    yield from run.step("rates", rates, rate, images.database[: 1024 * run.size(20, 1)], run)
    odours = np.resize(load_dataset("odours").values, (run.size(990, 4), 24))
    fly, lif = (
        Model.from_circuit(Circuit.load("fly").with_parts(**parts), odours)
        for parts in ({}, {"kc": LIF})
    )
    yield from run.step("fly", of_fly, fly, odours, run)
    if run.quick:  # each of the rest would compile for half a minute
        return
    yield from run.step("dense", of_dense, rate.model_, images.database[:300], run)
    door = load_dataset("door").values[:500]
    stream = images.database[:2000]
    jobs = {
        "fly": (fly, odours, False),
        "integrate-and-fire": (lif, odours, False),
        "adult": (Model.from_circuit(Circuit.load("adult"), door), door, False),
        "streaming": (Model.from_circuit(sparse_stream(), stream), stream[:100], False),
        "fly, learning": (fly, odours[:500], True),
        "softhash, learning": (rate.model_, stream[:100], True),
    }
    for name, job in jobs.items():
        yield from run.step(name + " in Brian2", against_brian2, name, *job)
    yield from run.step("jobs", two_jobs, fly, np.tile(odours, (3, 1)))


def compare(name: str, ours: Job, peers: dict[str, Job], rounds: int, per: int) -> Rows:
    """Processor time, so that it is that of one core whatever else the machine does."""
    jobs = {"flycircuit": ours} | peers
    spikes: dict[str, float] = {}
    tasks = [lambda own=own: spikes.update({own: jobs[own]()}) for own in jobs]
    seconds = dict(zip(jobs, interleaved(tasks, rounds, processor_time) / per, strict=True))
    for peer in peers:
        row = {"job": name, "peer": peer, "seconds": seconds["flycircuit"]}
        yield row | {
            "peer_seconds": seconds[peer],
            "spikes": spikes["flycircuit"],
            "peer_spikes": spikes[peer],
        }


def spiking(model: Model, rows: np.ndarray, learn: bool = False, jobs: int = 1) -> Job:
    options = {"regime": "learning" if learn else "readout", "learn": learn, "jobs": jobs}
    return lambda: len(simulate(model, rows, **options).spikes["KC"].cell)


def rates(rate: SoftHash, rows: np.ndarray, run: Run) -> Rows:
    x, w = activity(rate.model_.circuit, rows), rate.weights_
    learner, batch = BatchLearner(rate.model_), x[:1024]
    # The peers write into buffers made beforehand, so that they time arithmetic alone.
    drives, change = np.empty((len(x), len(w)), np.float32), np.empty_like(w)

    def products() -> None:
        np.matmul(np.matmul(batch, w.T, out=drives[:1024]).T, batch, out=change)

    def spikeless(work: Callable) -> Job:
        return lambda: (work(), np.nan)[1]

    step, peer = spikeless(lambda: learner.step(batch, 0.01)), spikeless(products)
    yield from compare("batch step", step, {"its matrix products": peer}, run.size(60, 1), 1)
    encode = spikeless(lambda: rate.transform(rows))
    peer = spikeless(lambda: np.matmul(x, w.T, out=drives))
    yield from compare("encoding", encode, {"its matrix product": peer}, run.size(11, 1), len(x))


def fused() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-ffast-math", "-march=native", "-fPIC", "-c"]
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, *flags, PEERS / "fused.c"], cwd=folder, check=True)
        subprocess.run(
            [compiler, "-shared", "fused.o", "-lm", "-o", "fused.so"], cwd=folder, check=True
        )
        return ctypes.CDLL(f"{folder}/fused.so")


def of_fly(model: Model, odours: np.ndarray, run: Run) -> Rows:
    loop, wiring = fused().fly, csr_matrix(model.weights.T)
    given = 0.165 * activity(model.circuit, odours), wiring.indptr, wiring.indices
    filled = np.empty(4000 * len(odours), np.int64), np.empty(700 * len(odours), np.float32)
    jump = ctypes.c_float(6**-0.5 / (165 * 0.05))

    def in_c() -> int:
        return loop(len(odours), *(a.ctypes for a in given), jump, *(a.ctypes for a in filled))

    rounds, spikes = run.size(7, 1), spiking(model, odours)
    yield from compare("fly", spikes, {"a fused C loop": in_c}, rounds, len(odours))

    def twin() -> float:
        return expected_counts(model, odours).sum()

    yield from compare("rate twin of fly", twin, {"our spikes": spikes}, rounds, len(odours))


def of_dense(model: Model, rows: np.ndarray, run: Run) -> Rows:
    pns = simulate(model, rows, pn_spikes=True).spikes["PN"].cell
    add_rows, weights, u = fused().add_rows, aligned(model.weights.T), aligned(np.zeros(2000))

    def additions() -> float:
        add_rows(ctypes.c_long(len(pns)), pns.ctypes, weights.ctypes, u.ctypes)
        return np.nan

    peers = {"its bare row additions": additions}
    return compare("softhash", spiking(model, rows), peers, run.size(5, 1), len(rows))


def aligned(values: np.ndarray) -> np.ndarray:
    """A float32 copy that starts on a line of the processor's cache."""
    room = np.empty(values.size + 16, np.float32)
    copy = room[-room.ctypes.data % 64 // 4 :][: values.size].reshape(values.shape)
    copy[:] = values
    return copy


def against_brian2(name: str, model: Model, rows: np.ndarray, learn: bool) -> Rows:
    """Brian2 is timed for its compiled program alone."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "job.pickle").write_bytes(pickle.dumps((name, model, rows, learn)))
        subprocess.run([sys.executable, PEERS / "plain_brian2.py", folder], check=True)

        def plain() -> int:
            subprocess.run("./main", cwd=folder / "project", check=True)
            return np.fromfile(folder / (folder / "count.txt").read_text(), np.int32).item()

        (row,) = compare(name, spiking(model, rows, learn), {"plain Brian2": plain}, 2, len(rows))
        yield row
        if name == "integrate-and-fire" and find_spec("nest"):
            said = subprocess.check_output([sys.executable, PEERS / "nest_lif.py", folder])
            seconds, spikes = map(float, said.split()[-2:])
            yield row | {"peer": "NEST", "peer_seconds": seconds / len(rows), "peer_spikes": spikes}


def two_jobs(model: Model, rows: np.ndarray) -> Rows:
    two, one = interleaved([spiking(model, rows, jobs=jobs) for jobs in (2, 1)], 5) / len(rows)
    yield {"job": "fly in two jobs", "peer": "one job", "seconds": two, "peer_seconds": one}


def draw(table: pd.DataFrame) -> Figure:
    kinds = {
        "against other simulators": (table["peer"].isin(["plain Brian2", "NEST"]), BLUE),
        "against a limit": (table["peer"].str.contains("^its |C loop"), ORANGE),
        "against ourselves": (table["peer"].isin(["our spikes", "one job"]), GREY),
    }
    kinds = {title: (table[kept], colour) for title, (kept, colour) in kinds.items() if kept.any()}
    figure = Figure(figsize=(7.5, 1.8 + 0.3 * len(table)))
    heights = [len(rows) for rows, _ in kinds.values()]
    axes = figure.subplots(len(kinds), sharex=True, height_ratios=heights)
    for ax, (title, (rows, colour)) in zip(axes, kinds.items(), strict=True):
        speed = rows["peer_seconds"] / rows["seconds"]
        bars = ax.barh(rows["job"] + " : " + rows["peer"], speed - 1, left=1, color=colour)
        ax.bar_label(bars, [f"{own:.2g}" if own < 10 else f"{own:.0f}" for own in speed], padding=3)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(title=title, xscale="log", xlim=(0.25, 50))
        ax.invert_yaxis()
    ax.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
    ax.set_xlabel("our speed ÷ the peer's")
    return figure


if __name__ == "__main__":
    main(measure, draw)
