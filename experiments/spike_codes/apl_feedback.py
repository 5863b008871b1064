"""What APL's feedback adds to each readout: the same codes with KC→APL cut, and with APL silent."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.spike_codes.readouts import FIRINGS, STYLES, results
from flycircuit.plotting.style import BLUE, ORANGE

LESIONS = {"intact": "intact", "cut": "KC→APL cut", "silent": "APL silent"}
COLOURS = {"intact": "black", "cut": BLUE, "silent": ORANGE}


def measure(run: Run) -> Rows:
    for firing in run.size(FIRINGS, ["poisson"]):
        for readout in ("ramp", "sustained"):
            for apl in LESIONS:
                yield from results(run, readout, firing, apl)


def draw(table: pd.DataFrame) -> Figure:
    """Scores at the end of the trial, and what the trial cost. The CSV has earlier times too."""
    whole = table[table["whole"].eq(True)].groupby(["firing", "readout"], sort=False)
    figure = Figure(figsize=(10.5, 5.4))
    axes = figure.subplots(2, len(whole), sharex="row", sharey="row", height_ratios=(5, 2))
    for (top, bottom), ((firing, readout), rows) in zip(axes.T, whole, strict=True):
        for shift, (apl, own) in enumerate(rows.groupby("apl", sort=False)):
            places, own = np.arange(len(STYLES)) + 0.27 * (shift - 1), own.set_index("code")
            scores = own.loc[list(STYLES), "retrieval_score"]
            bars = top.barh(places, scores, 0.25, color=COLOURS[apl], label=LESIONS[apl])
            top.bar_label(bars, fmt="%.2f", padding=2, size=7)
            spikes = own.loc["counts", "kc_spikes"]
            bar = bottom.barh(LESIONS[apl], spikes, color=COLOURS[apl])
            bottom.bar_label(bar, fmt="{:,.0f}", padding=2, size=7)
        top.set_yticks(range(len(STYLES)), list(STYLES))
        top.set(ylim=(4.5, -0.5), xlim=(0, 0.9))
        top.set(xlabel="AP@15 among 1,000 images", title=f"{FIRINGS[firing]}, {readout}")
        bottom.set(xlabel="KC spikes in a trial", ylim=(2.6, -0.6), xmargin=0.25)
    entries = top.get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=3, title="One model and one seed")
    return figure


if __name__ == "__main__":
    main(measure, draw)
