"""How closely a free-running stream follows the rate code, and how much time an input needs."""

import itertools
import warnings

import pandas as pd
from harness import Rows, Run, main
from image_sets import task
from matplotlib.figure import Figure
from stream_sets import SETS, judge, letter, spike_codes, stream

from flycircuit import FlycircuitWarning, SpikingSoftHash
from flycircuit.circuit.dynamics import resolve
from flycircuit.plotting.style import BLUE, RED


def measure(run: Run) -> Rows:
    firings, fashion = ("regular", "poisson"), ["fashion-mnist"]
    lengths = run.size((32, 64, 128), (32,))
    settings = [
        *itertools.product(fashion, ["own", "SoftHash-2"], firings, lengths, [None]),
        *itertools.product(run.size(list(SETS)[1:], []), ["own"], firings, lengths, [None]),
        *itertools.product(
            fashion, ["own"], firings, [32], run.size((48, 100, 200, 400, 800), (100,))
        ),
    ]
    for setting in settings:
        if setting[:3] == ("cifar-10", "own", "poisson") and setting[3] != 64:
            continue  # these inputs last 5 s each
        yield from run.step("-".join(map(str, setting)), one, run, *setting)


def one(run: Run, data: str, weights: str, firing: str, k: int, ms: int | None) -> Rows:
    rows = stream(run, data).unseen[:1000]
    if weights == "own":
        model = stream(run, data).learned()
    else:
        model = SpikingSoftHash.from_fitted(task(run, data).softhash(), circuit="streaming").model_
    timing = {"readout.duration": f"{ms} ms", "apl.window": f"{min(ms / 8, 50)} ms"} if ms else {}
    model = model.replace({"code.k": k, "pn.firing": firing} | timing)
    with warnings.catch_warnings():  # that tau is at its limit, which the time shows
        warnings.simplefilter("ignore", FlycircuitWarning)
        dynamics = resolve(model, "readout")
    facts = {"data": data, "weights": weights, "firing": firing, "k": k, "default": not ms}
    facts["ms"] = round(1e3 * dynamics.steps * dynamics.dt)
    yield facts | judge(spike_codes(model, rows), model, rows)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 3.2))
    axes = figure.subplots(1, 3)
    timed = table.query("data == 'fashion-mnist' and weights == 'own' and k == 32 and not default")
    panels = {
        "overlap": "share of the top k that are active",
        "kept": "share of the rate code's score",
        "within_15": "share of inputs within 15% of k",
    }
    for ax, (column, label) in zip(axes, panels.items(), strict=True):
        for firing, name, style in (
            ("regular", "regular PNs", {"color": BLUE, "marker": "o"}),
            ("poisson", "Poisson PNs", {"color": RED, "marker": "s"}),
        ):
            own = timed[timed["firing"] == firing].sort_values("ms")
            ax.plot(own["ms"], own[column], label=name, **style)
        ax.set(xscale="log", xlabel="time for each input (ms)", ylabel=label, ylim=(0, 1.05))
        ax.set(xticks=own["ms"], xticklabels=own["ms"])
        ax.minorticks_off()
    axes[1].set_title("Fashion-MNIST, k = 32")
    axes[2].legend(loc="lower left")
    letter(axes)
    return figure


if __name__ == "__main__":
    main(measure, draw)
