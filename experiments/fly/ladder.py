"""From the paper's circuit to the fly's, one constraint at a time. Does learning still pay?"""

import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from flycircuit import (
    Circuit,
    FlycircuitError,
    FlycircuitWarning,
    Model,
    load_dataset,
    simulate,
    train,
)
from flycircuit.analysis import retrieval_score, unused_kcs
from flycircuit.circuit.cells import pn_features
from flycircuit.model.regime import resolve
from flycircuit.plotting.style import BLUE, GREY, RED
from flycircuit.stimuli.rows import olsen

K = 130  # 5% of the KCs
FLY_GAIN = 250  # Hz: 165 Hz times a typical odour's norm, so that PNs fire as in `fly`


def gain(hertz: float) -> dict[str, str]:
    """With the resting rate in proportion, so that only the number of spikes changes."""
    return {"pn.gain": f"{hertz} Hz", "pn.spontaneous": f"{4.6 * hertz / FLY_GAIN} Hz"}


RUNGS = {
    "dense, signed": {},
    "non-negative": {"plasticity.nonnegative": True},
    "six claws": {"wiring.claws": 6},
    "measured wiring": {"wiring.pattern": "measured", "wiring.weights": "synapses"},
    "Poisson PNs": {"pn.firing": "poisson"},
    "a fly's spikes": gain(FLY_GAIN),
}
# Each rule's candidates: T over the drives' SD (the paper has 10), and the rate for each spike.
RULES = {
    "none": [(0, 0)],
    "hard": [(0, 0.01), (0, 0.1), (0, 0.3)],
    "soft": [(1, 0.001), (1, 0.01), (10, 0.001), (10, 0.01)],
}
TUNING_SEED = 100  # its trials only choose among the candidates, and stay out of the table


def measure(run: Run) -> Rows:
    for rung in run.size(RUNGS, ["six claws"]):
        for rule, candidates in RULES.items():

            def rows(setting: tuple, seed: int, rung: str = rung, rule: str = rule) -> Rows:
                key = "-".join(map(str, (rung, rule, *setting, seed)))
                return run.step(key, trial, run, rung, rule, *setting, seed)

            best = candidates[-1 if rule == "soft" else 0]
            if len(candidates) > 1 and not run.quick:
                tried = [row for setting in candidates for row in rows(setting, TUNING_SEED)]
                best = candidates[np.nanargmax([row["score"] for row in tried])]
            for seed in range(run.size(5, 1)):
                yield from rows(best, seed)


def trial(run: Run, rung: str, rule: str, softness: float, rate: float, seed: int) -> Rows:
    """Learn on mixtures of the odd-numbered odours. Tune on more of them, and test on the rest."""
    odours, generator = load_dataset("odours").values, np.random.default_rng(seed)
    taught = mixtures(odours[::2], run.size(1000, 50), generator)
    asked = mixtures(odours[int(seed != TUNING_SEED) :: 2], run.size(400, 30), generator)
    facts = {"rung": rung, "rule": rule, "softness": softness, "rate": rate, "seed": seed}
    model = Model.from_circuit(circuit_of(rung, seed), taught)
    with warnings.catch_warnings(action="ignore", category=FlycircuitWarning):  # see active_kcs
        if rule != "none":
            changes = regime(model, taught, softness) | {"online.learning_rate": rate}
            try:
                model = train(model.replace(changes), taught, seed)
            except FlycircuitError:
                if seed != TUNING_SEED:
                    raise
                return [facts | {"score": np.nan}]  # this rate diverges
        if rung == "a fly's spikes":  # and its half second, by a faster fall of inhibition
            d = resolve(model, "readout")
            apl_tau = d.apl_tau * min(1, 0.3 / ((d.steps - d.release) * d.dt))
            model = model.replace({"readout": {"apl_tau": f"{apl_tau} s", "duration": "0.5 s"}})
        recording = simulate(model, asked, seed)
        codes = recording.first_to_fire(K)
    seen = np.unique(pn_features(model.circuit))[1:]  # the glomeruli that have PNs
    results = {
        "score": retrieval_score(codes, asked[:, seen], 10),
        "unused": len(unused_kcs(codes)),
    }
    return [
        facts | results | {"active_kcs": codes.nnz / len(asked), "seconds": recording.times[-1]}
    ]


def mixtures(odours: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """The glomeruli's activity for random pairs of odours in random shares."""
    first, second = odours[generator.integers(len(odours), size=(2, count))]
    share = generator.random((count, 1))
    return olsen(share * first + (1 - share) * second)


def circuit_of(rung: str, seed: int) -> Circuit:
    """`softhash` on FlyWire's cells. Biases stay 0, since eq. 4 would ruin the hard WTA."""
    receptors = Circuit.load("flywire").input
    changes = {
        "input": {"features": receptors.features, "glomeruli": receptors.glomeruli},
        "wiring": {"edges": "flywire", "pattern": "random", "biases": "zero", "seed": seed},
        "readout": {"tau": "50 ms", "settle": "200 ms"},
        "plasticity.biases": False,
        "code.k": K,
    }
    circuit = Circuit.load("softhash").replace(changes | gain(1500))
    for name in list(RUNGS)[: list(RUNGS).index(rung) + 1]:
        circuit = circuit.replace(RUNGS[name])
    return circuit


def regime(model: Model, rows: np.ndarray, softness: float) -> dict:
    """In the hard WTA, inhibition falls until a KC fires, and that spike then silences them all."""
    drives = model.drives(rows)
    if softness:
        return {"learning.temperature": softness * float(drives.std(axis=1).mean())}
    top = 1.2 * max(float(drives.max()), 2)  # a KC of unit norm stays below 2
    ramp = {"settle": "60 ms", "apl_start": top, "apl_rest": -12 * top, "apl_step": 100 * top}
    return {"learning": ramp | {"temperature": top / 1000, "rho": "2 kHz"}}


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 3.8))
    ax = figure.subplots()
    looks = {"none": (GREY, "no learning"), "hard": (BLUE, "hard WTA"), "soft": (RED, "soft WTA")}
    for shift, (rule, (colour, label)) in enumerate(looks.items()):
        own = table[table["rule"] == rule].groupby("rung", sort=False)["score"]
        places, spread = np.arange(len(own)) + 0.27 * (shift - 1), own.std().fillna(0)
        ax.bar(places, own.mean(), 0.25, yerr=spread, color=colour, label=label)
    ax.set(xticks=range(len(own)), xticklabels=own.mean().index, ylim=(0, 1))
    ax.set(xlabel="each rung keeps the constraints to its left", ylabel="AP@10 among 400 mixtures")
    ax.legend(ncols=3, title="mean and SD of five seeds")
    return figure


if __name__ == "__main__":
    main(measure, draw)
