"""Learning through a user's own KC→MBON synapses: the hemibrain's, and a larva's."""

import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from matplotlib.figure import Figure

from experiments.adult.recordings import read
from experiments.common.harness import Rows, Run, main
from experiments.memory.behaviour import ODOURS, Cells, Group
from flycircuit import Circuit, FlycircuitWarning, Model
from flycircuit.data.datasets import data_folder
from flycircuit.plotting.style import BLUE, RED

LARVAL_ODOURS = ("pentyl acetate", "3-octanol")
HZ = 50  # of a larval receptor neuron, for a dF/F of 1. This is a guess.


def measure(run: Run) -> Rows:
    for animal in run.size((hemibrain, larva), (by_type,)):
        yield from run.step(animal.__name__, scores, animal)


def scores(animal: Callable[[], tuple]) -> Rows:
    with warnings.catch_warnings(action="ignore", category=FlycircuitWarning):  # of dropped rows
        model, odours, teacher = animal()
    fly, size = Group(model, "spiking", odours=odours), {"kcs": model.circuit.kc.count}
    memories = {kind: fly.teach(fly.naive, 0, kind) for kind in ("punishment", "reward")}
    memories["punishment, DAN blocked"] = fly.teach(fly.naive, 0, "punishment", Cells(teacher))
    for protocol, memory in memories.items():
        yield {"animal": animal.__name__, **size, "protocol": protocol, "score": fly.choose(memory)}


def by_type() -> tuple[Model, tuple, tuple]:
    return Model.from_circuit(Circuit.load("adult"), list(ODOURS)), ODOURS, ("PPL1",)


def hemibrain() -> tuple[Model, tuple, tuple]:
    files = {
        "wiring.edges": data_folder() / "hemibrain/pn_kc.csv",
        "wiring.kc_to_mbon": data_folder() / "fly/hemibrain-mb/kc_mbon.csv.gz",
    }
    return Model.from_circuit(Circuit.load("adult").replace(files), list(ODOURS)), ODOURS, ("PPL1",)


def larva() -> tuple[Model, tuple, tuple]:
    """The right side. The vertical lobe's f and g learn from punishment, and h to k from reward."""
    cells = read("larva-mb/neurons.csv.gz")
    cells = cells[cells["cell_class"].isin(["uPN", "KC", "MBON"])]
    cells = cells.assign(
        glomerulus=cells["receptor"], type=cells["cell_type"].fillna(cells["cell_class"])
    )
    responses = read("larva-mb/orn_responses.csv.gz").query("dilution == 1e-4")
    odours = HZ * responses.pivot_table("dff", "odour", "receptor").fillna(0)
    approach, avoid = (
        ["MBON-f1", "MBON-g1", "MBON-g2"],
        ["MBON-h1/h2", "MBON-i1", "MBON-j1", "MBON-k1"],
    )
    with TemporaryDirectory() as folder:
        cells[["id", "type", "side", "glomerulus"]].to_csv(Path(folder, "types.csv"), index=False)
        edges = data_folder() / "fly/larva-mb/edges.csv.gz"
        settings = {
            **{"input.features": 21, "input.glomeruli": list(odours)},
            **{"wiring.edges": edges, "wiring.kc_to_mbon": edges, "wiring.side": "right"},
            **{
                "wiring.cell_types": Path(folder, "types.csv"),
                "mbon.compartments": approach + avoid,
            },
            "mbon.valence": dict.fromkeys(avoid, -1),
            "dan.punishment": dict.fromkeys(approach, 10),
            "dan.reward": dict.fromkeys(avoid, 10),
            "mbon.gain": 2.0,  # there are far fewer KCs
            "mbon.depression": 0.0517,  # gamma1pedc's
        }
        circuit = Circuit.load("adult").replace(settings)
    return Model.from_circuit(circuit, odours), LARVAL_ODOURS, tuple(f"{m} DAN" for m in approach)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6, 2.6))
    ax = figure.subplots()
    ax.axvline(0, color="0.8")
    for (animal, rows), look in zip(
        table.groupby("animal"), ((BLUE, "o"), (RED, "x")), strict=False
    ):
        label = f"{animal}, {rows['kcs'].iloc[0]:,} KCs"
        ax.plot(rows["score"], rows["protocol"], look[1], color=look[0], ms=7, label=label)
    ax.set(xlabel="score of two reciprocal groups, in spikes", ymargin=0.2)
    ax.invert_yaxis()
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    return figure


if __name__ == "__main__":
    main(measure, draw)
