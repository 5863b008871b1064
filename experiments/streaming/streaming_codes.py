"""How closely a free-running stream follows the rate code, and how much time an input needs."""

import itertools
import warnings
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.streaming.stream_sets import judge, spike_codes, stream
from flycircuit import FlycircuitWarning
from flycircuit.model.regime import resolve
from flycircuit.plotting.style import BLUE, RED


def measure(run: Run) -> Rows:
    def grid(*options: Any) -> Rows:
        for setting in itertools.product(*options):
            yield from run.step("-".join(map(str, setting)), one, run, *setting)

    fashion, both, default = ["fashion-mnist"], ["regular", "poisson"], [None]
    lengths = run.size((32, 64, 128), (32,))
    yield from grid(fashion, both, lengths, default)
    yield from grid(fashion, both, [32], run.size((48, 100, 200, 400, 800, 1600), (100,)))
    if not run.quick:
        yield from grid(fashion, ["poisson"], [64, 128], [400])
        others = ["digits", "glove", "cifar-10"]
        yield from grid(others, ["regular"], lengths, default)
        yield from grid(others, ["poisson"], [32], default)


def one(run: Run, data: str, firing: str, k: int, ms: int | None) -> Rows:
    slow = data == "cifar-10" and firing == "poisson"  # seconds for each input
    rows = stream(run, data).unseen[: 400 if slow else 1000]
    model = stream(run, data).learned()
    timing = {"readout.duration": f"{ms} ms", "apl.window": f"{min(ms / 8, 50)} ms"} if ms else {}
    model = model.replace({"code.k": k, "pn.firing": firing} | timing)
    with warnings.catch_warnings():  # that tau is at its limit, which the time shows
        warnings.simplefilter("ignore", FlycircuitWarning)
        dynamics = resolve(model, "readout")
    facts = {"data": data, "firing": firing, "k": k, "default": not ms}
    facts |= {"rows": len(rows), "ms": round(1e3 * dynamics.steps * dynamics.dt)}
    yield facts | judge(spike_codes(model, rows), model, rows)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 3.2))
    axes = figure.subplots(1, 3)
    timed = table.query("data == 'fashion-mnist' and k == 32 and not default")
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
    return figure


if __name__ == "__main__":
    main(measure, draw)
