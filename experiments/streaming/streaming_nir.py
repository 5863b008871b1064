"""The exported NIR graph, run by Norse and snnTorch. Without them, only the rounding is scored."""

import importlib.util
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.sparse import csr_matrix

from experiments.common.harness import Rows, Run, main
from experiments.streaming.stream_sets import judge, stream
from flycircuit import Model, SoftHash
from flycircuit.hashing.nir import to_nir
from flycircuit.model.model import integer_weights
from flycircuit.model.regime import resolve

LANES = 50  # streams that run side by side, as a batch


def measure(run: Run) -> Rows:
    for k, bits in run.size([(32, 8), (64, 8), (128, 8), (64, 4), (64, 2)], [(32, 8)]):
        yield from run.step(f"top k-{k}-{bits}", one, run, "top k", k, bits)
        for simulator in ("Norse", "snnTorch"):
            if bits == 8 and importlib.util.find_spec(simulator.lower()):
                yield from run.step(f"{simulator}-{k}-{bits}", one, run, simulator, k, bits)


def one(run: Run, runner: str, k: int, bits: int) -> Rows:
    images = stream(run, "fashion-mnist")
    rows, model = images.unseen[: run.size(500, LANES)], images.learned().replace({"code.k": k})
    if runner != "top k":
        codes = in_simulator(runner, model, bits, rows)
    else:
        weights, scale = integer_weights(model.weights, bits)
        rounded = model.with_weights(weights * scale, model.biases, rows)
        codes = SoftHash.from_fitted(rounded).transform(rows)
    yield {"runner": runner, "k": k, "bits": bits} | judge(codes, model, rows)


def in_simulator(simulator: str, model: Model, bits: int, rows: np.ndarray) -> csr_matrix:
    """Regular PNs show the rows to the graph, as read from its file. Nothing is ever reset."""
    import nir
    import torch

    with tempfile.TemporaryDirectory() as folder:
        to_nir(model, Path(folder) / "graph.nir", bits=bits)
        graph = nir.read(Path(folder) / "graph.nir")
    if simulator == "Norse":
        from norse.torch import from_nir

        network = from_nir(graph, dt=float(graph.metadata["dt"]))
    else:
        from snntorch.import_nir import import_from_nir

        network = import_from_nir(graph)
    d, state, codes = resolve(model, "readout"), None, []
    lanes = torch.from_numpy(rows.reshape(-1, LANES, rows.shape[1]))
    phase = torch.full(lanes.shape[1:], 0.5)
    with torch.no_grad():
        for x in [lanes[-1], *lanes]:  # one more at the start, while the graph charges up
            fired = torch.zeros(LANES, model.circuit.kc.count)
            for step in range(d.steps):
                phase += x * (model.circuit.pn.gain * d.dt)
                spikes = phase.floor()
                phase -= spikes
                output, state = network(spikes, state)
                if step >= d.steps - d.window:
                    fired += output
            codes.append(fired.numpy() > 0)
    return csr_matrix(np.vstack(codes[1:]), dtype=np.float32)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6.5, 2.8))
    ax = figure.subplots()
    for (runner, own), mark in zip(table.groupby("runner", sort=False), "ox+", strict=False):
        names = [f"k = {k}, {bits} bits" for k, bits in zip(own["k"], own["bits"], strict=True)]
        label = "rounding alone" if runner == "top k" else f"spikes in {runner}"
        ax.plot(own["kept"], names, mark, ms=6, mfc="none", label=label)
    ax.set(xlabel="share of the rate code's score", title="Fashion-MNIST", ymargin=0.15)
    ax.invert_yaxis()
    figure.legend(loc="outside right center")
    return figure


if __name__ == "__main__":
    main(measure, draw)
