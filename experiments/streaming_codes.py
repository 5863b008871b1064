"""How closely a free-running stream follows the rate code, and how much time an input needs."""

import itertools

import pandas as pd
from harness import Rows, Run, main
from image_sets import task
from matplotlib.figure import Figure
from stream_sets import SETS, judge, letter, spike_codes, stream

from flycircuit import SpikingSoftHash
from flycircuit.plotting.style import BLUE, GREY, RED

DEFAULT_MS = 400


def measure(run: Run) -> Rows:
    firings, fashion = ("regular", "poisson"), ["fashion-mnist"]
    lengths = run.size((32, 64, 128), (32,))
    settings = [
        *itertools.product(fashion, ["own", "SoftHash-2"], firings, lengths, [DEFAULT_MS]),
        *itertools.product(run.size(list(SETS)[1:], []), ["own"], firings, lengths, [DEFAULT_MS]),
        *itertools.product(fashion, ["own"], firings, [32], run.size((48, 100, 200, 800), (100,))),
    ]
    for setting in settings:
        yield from run.step("-".join(map(str, setting)), one, run, *setting)


def one(run: Run, data: str, weights: str, firing: str, k: int, ms: int) -> Rows:
    rows = stream(run, data).unseen[:1000]
    if weights == "own":
        model = stream(run, data).learned()
    else:
        model = SpikingSoftHash.from_fitted(task(run, data).softhash(), circuit="streaming").model_
    timing = {"readout.duration": f"{ms} ms", "apl.window": f"{ms / 8} ms"}
    model = model.replace({"code.k": k, "pn.firing": firing} | timing)
    facts = {"data": data, "weights": weights, "firing": firing, "k": k, "ms": ms}
    yield facts | judge(spike_codes(model, rows), model, rows)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 3.2))
    axes = figure.subplots(1, 3)
    timed = table.query("data == 'fashion-mnist' and weights == 'own' and k == 32")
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
        ax.axvline(DEFAULT_MS, color=GREY, linestyle=":", label="the default")
        ax.set(xscale="log", xlabel="time for each input (ms)", ylabel=label, ylim=(0, 1.05))
        ax.set(xticks=own["ms"], xticklabels=own["ms"])
        ax.minorticks_off()
    axes[1].set_title("Fashion-MNIST, k = 32")
    axes[2].legend(loc="lower left")
    letter(axes)
    return figure


if __name__ == "__main__":
    main(measure, draw)
