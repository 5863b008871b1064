"""Do the KCs share their spikes as a softmax, and does APL hold their total rate?"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model, load_dataset, simulate
from flycircuit.analysis.circuit import soft_winners
from flycircuit.analysis.codes import total_variation
from flycircuit.plotting.style import BLUE, GREY, RED

SPIKES, TEMPERATURES = 20_000, (0.5, 2.0, 10.0)


def measure(run: Run) -> Rows:
    images = load_dataset(run.size("fashion-mnist", "digits")).values[: run.size(5, 1)]
    for dt in run.size((0.5, 0.25), (0.5,)):
        circuit = Circuit.load("softhash").replace({"simulation.dt": f"{dt} ms"})
        model = Model.from_circuit(circuit.replace({"kc.count": run.size(2000, 600)}), images)
        for temperature in TEMPERATURES:
            for number, image in enumerate(images):
                facts = {"dt_ms": dt, "temperature": temperature, "image": number}
                yield from (facts | row for row in shares(model, image, temperature, number))
        yield from ({"dt_ms": dt} | row for row in totals(model, images[0]))


def shares(model: Model, image: np.ndarray, temperature: float, seed: int) -> Rows:
    model = model.replace({"learning.temperature": temperature, "learning.duration": "15 s"})
    recording = simulate(model, [image], seed, regime="learning")
    spikes = recording.spikes["KC"]
    cells = spikes.cell[recording.times[spikes.step] >= 0.2][:SPIKES]  # once the input has settled
    assert len(cells) == SPIKES
    y = soft_winners(model, [image])[0]
    counts = np.bincount(cells, minlength=len(y))
    samples = np.random.default_rng(seed).multinomial(SPIKES, y, 200) / SPIKES
    sampling = np.mean([total_variation(sample, y) for sample in samples])
    yield {"part": "distance", "tv": total_variation(counts / SPIKES, y), "sampling_tv": sampling}
    if seed == 0 and model.circuit.simulation.dt == 0.0005:
        for kc in np.argsort(-y)[np.unique(np.geomspace(1, len(y), 150).astype(int)) - 1]:
            yield {"part": "share", "softmax": y[kc], "share": counts[kc] / SPIKES}


def totals(model: Model, image: np.ndarray) -> Rows:
    """Stronger copies of an image, through excitatory weights, raise every drive."""
    changes = {"input.transform": "none", "learning.duration": "3 s"}
    x = np.outer(np.linspace(0.2, 2.4, 8), image / np.linalg.norm(image))
    weights = np.abs(model.weights)
    weights *= 11 / np.mean(weights @ x[-1] / 2.4)  # a unit image has a mean drive of 1.1 T
    model = Model.from_circuit(model.circuit.replace(changes), x).with_weights(
        weights, model.biases, x
    )
    conditions = {
        "intact": {},
        "KC→APL cut": {"apl.input_gain": 0, "learning.apl_rest": 0},
    }
    for condition, lesion in conditions.items():
        recording = simulate(model.replace(lesion), x, regime="learning")
        spikes = recording.spikes["KC"]
        rates = np.bincount(spikes.trial[recording.times[spikes.step] >= 0.5]) / 2.5
        free = model.circuit.learning.rho * np.exp(model.drives(x) / 10).sum(axis=1)
        for uninhibited, rate in zip(free, rates, strict=True):
            yield {"part": condition, "uninhibited_hz": uninhibited, "total_hz": rate}


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 3.6))
    left, middle, right = figure.subplots(1, 3)
    for temperature, rows in table.query("part == 'share' and share > 0").groupby("temperature"):
        left.loglog(rows["softmax"], rows["share"], ".", label=f"T = {temperature:g}")
    left.axline((1e-3, 1e-3), (1e-2, 1e-2), color=GREY, linewidth=0.8)
    left.set(xlabel="softmax (eq. 5)", ylabel="a KC's share of 20,000 spikes", title="Shares")

    distances = table.query("part == 'distance'")
    for (dt, rows), shift, mark in zip(distances.groupby("dt_ms"), (0.1, -0.1), "so", strict=False):
        places = rows["temperature"].map(TEMPERATURES.index) + shift
        ratios = rows["tv"] / rows["sampling_tv"]
        middle.plot(places, ratios, mark, color="black", mfc="none", label=f"dt = {dt:g} ms")
    middle.axhline(1, color=GREY, linewidth=0.8)
    middle.set_xticks(range(3), [f"{t:g}" for t in TEMPERATURES])
    middle.set(xlabel="temperature", ylabel="total variation ÷ a multinomial sample's")
    middle.set(ylim=(0, 1.5), title="Distance from the softmax, for each image")

    for condition, colour in (("intact", BLUE), ("KC→APL cut", RED)):
        rows = table.query("part == @condition and dt_ms == 0.5")
        right.plot(
            rows["uninhibited_hz"] / 1e3, rows["total_hz"] / 1e3, "o-", c=colour, label=condition
        )
    right.set(xlabel="uninhibited rate of all KCs (kHz)", ylabel="rate of all KCs (kHz)")
    right.set(ylim=(0, None), title="APL holds the total")
    for ax in (left, middle, right):
        ax.legend()
    return figure


if __name__ == "__main__":
    main(measure, draw)
