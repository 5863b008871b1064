"""Each spike code's score against the time, the spikes and the synaptic events that it takes."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from experiments.common.harness import Rows, Run, main
from experiments.spike_codes.readouts import COSTS, FIRINGS, STYLES, results

READOUTS = {
    "sustained": ("sustained readout, stopped at several times", {"ls": "-"}),
    "ramp": ("ramp readout, at several time constants", {"ls": ":", "mfc": "white"}),
}


def measure(run: Run) -> Rows:
    for firing in run.size(FIRINGS, ["poisson"]):
        yield from results(run, "sustained", firing)
        for tau in run.size(("20 ms", "50 ms", "auto"), ("auto",)):
            yield from results(run, "ramp", firing, tau=tau)


def draw(table: pd.DataFrame) -> Figure:
    firings = table.groupby("firing", sort=False)
    top = 1.05 * table["retrieval_score"].max()
    figure = Figure(figsize=(9.5, 1.3 + 2.7 * len(firings)))
    axes = figure.subplots(len(firings), len(COSTS), sharex="col", sharey=True, squeeze=False)
    for row, (firing, rows) in zip(axes, firings, strict=True):
        by_rates = rows.query("code == 'rate top k'")["retrieval_score"].iloc[0]
        for ax, (cost, label) in zip(row, COSTS.items(), strict=True):
            top_k = ax.axhline(by_rates, c="black", lw=0.8, label="rate engine's top k")
            for (readout, code), own in rows.dropna(subset=cost).groupby(["readout", "code"]):
                if readout == "ramp" and "count" in code:
                    continue  # each KC fires once there, so counts add nothing
                (colour, line), look = STYLES[code], READOUTS[readout][1]
                ax.plot(own[cost], own["retrieval_score"], marker=line[0], c=colour, lw=1.1, **look)
            ax.set(xlabel=f"{label} for each image", ylim=(0, top), title=FIRINGS[firing])
            ax.set(xscale="log" if cost == "kc_spikes" else "linear")
            ax.label_outer()
        row[0].set_ylabel("AP@15 among 1,000 images")
        row[-1].xaxis.set_major_formatter(EngFormatter())
    keys = [Line2D([], [], c=c, marker=line[0], ls="", label=n) for n, (c, line) in STYLES.items()]
    keys += [top_k]
    keys += [Line2D([], [], c="0.4", marker="o", label=n, **look) for n, look in READOUTS.values()]
    title = "One model and one seed"
    figure.legend(handles=keys, loc="outside lower center", ncols=3, title=title)
    return figure


if __name__ == "__main__":
    main(measure, draw)
