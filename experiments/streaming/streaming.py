"""The streaming circuit at a glance: inputs, spikes and APL, with and without its feedback."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.streaming.stream_sets import shuffled_digits, stream
from experiments.streaming.streaming_feedback import K, without_feedback
from flycircuit import simulate
from flycircuit.plotting.style import BLUE, GREY, RED

SHOWN = 8  # inputs


def measure(run: Run) -> Rows:
    """The first unseen digits, as they come. One more runs ahead of them, and is left out."""
    images = stream(run, "digits")
    rows, intact = images.unseen[: SHOWN + 1], images.learned()
    cut = without_feedback(intact, images.unseen[:500])
    for feedback, model in {"intact": intact, "cut": cut}.items():
        recording = simulate(model, rows)
        d, spikes = recording.dynamics, recording.spikes["KC"]
        steps = (spikes.trial - 1) * d.steps + spikes.step
        for step, cell in zip(steps[steps >= 0], spikes.cell[steps >= 0], strict=True):
            yield {"what": "spike", "feedback": feedback, "s": step * d.dt, "value": cell}
        levels = recording.apl[1:].ravel()
        for step in range(19, len(levels), 20):
            at = {"feedback": feedback, "s": (step + 1) * d.dt}
            recent = (steps > step - d.window) & (steps <= step)
            yield at | {"what": "active", "value": len(set(spikes.cell[recent]))}
            yield at | {"what": "apl", "value": levels[step]}


def diagram(ax: Axes) -> None:
    pns, kcs = np.linspace(2.2, 7.8, 6), np.linspace(0.6, 9.4, 11)
    generator, active = np.random.default_rng(3), [2, 7]
    for kc in kcs:
        for pn in generator.choice(pns, 2, replace=False):
            ax.plot([pn, kc], [16, 10.5], color="0.75", linewidth=0.7, zorder=0)
    ax.scatter(pns, np.full(6, 16), 110, "0.35")
    ax.scatter(kcs, np.full(11, 10.5), 110, "white", edgecolors="0.35")
    ax.scatter(kcs[active], [10.5, 10.5], 110, BLUE)
    ax.text(5, 16.8, "Projection neurons (PNs)\none for each pixel", ha="center", va="bottom")
    box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    ax.text(5, 13.3, "synapses that learn", ha="center", va="center", bbox=box)
    ax.text(5, 9.7, f"2,000 Kenyon cells (KCs)\nthe {K} active are the code", ha="center", va="top")
    ax.text(5, 3, "APL", ha="center", va="center", bbox={"boxstyle": "circle,pad=0.7", "fc": "w"})
    down = {"arrowstyle": "-|>", "connectionstyle": "arc3,rad=0.3", "color": "black"}
    ax.annotate("", (3.6, 3), (0.4, 9.8), arrowprops=down)
    ax.annotate(
        "", (9.6, 9.7), (6.4, 3), arrowprops=down | {"arrowstyle": "-[,widthB=0.5,lengthB=0"}
    )
    ax.text(1.3, 6.2, "counts\nspikes", va="center")
    ax.text(8.7, 6.2, "inhibits\nall KCs", ha="right", va="center")
    ax.set(xlim=(-0.7, 10.7), ylim=(0.5, 19))
    ax.set_title("A  The circuit", loc="left", fontweight="bold")
    ax.axis("off")


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11.5, 5))
    left, right = figure.subfigures(1, 2, width_ratios=(1, 3.9))
    diagram(left.subplots())
    axes = right.subplots(4, 2, sharex=True, sharey="row", height_ratios=(0.75, 2.6, 1.1, 1.5))
    each = table["s"].max() / SHOWN
    pictures = shuffled_digits()[0][1 : SHOWN + 1].reshape(SHOWN, 8, 8)
    titles = {"intact": "B  With APL's feedback", "cut": "C  Feedback cut, inhibition constant"}
    for column, (feedback, title), colour in zip(axes.T, titles.items(), (BLUE, RED), strict=True):
        shown, raster, apl, count = column
        own = dict(list(table[table["feedback"] == feedback].groupby("what")))
        for trial, picture in enumerate(pictures):
            place = ((trial + 0.05) * each, (trial + 0.95) * each, 0, 1)
            shown.imshow(picture, cmap="gray_r", extent=place, aspect="auto")
            for ax in column[1:] if trial % 2 else ():
                ax.axvspan(trial * each, (trial + 1) * each, color="0.94", zorder=0, linewidth=0)
        shown.set_title(title, loc="left", fontweight="bold")
        shown.spines[:].set_visible(False)
        shown.tick_params(bottom=False, left=False, labelleft=False)
        raster.plot(own["spike"]["s"], own["spike"]["value"], ".", color=colour, markersize=1.6)
        apl.plot(own["apl"]["s"], own["apl"]["value"], color="black", linewidth=1)
        count.axhline(K, color=GREY, linestyle="--", linewidth=0.8)
        count.plot(own["active"]["s"], own["active"]["value"], color=colour, linewidth=1)
        count.set(xlabel="time (s)", xlim=(0, SHOWN * each))
    labels = "input", "spikes, by KC", "APL's\ninhibition", f"active KCs\n(dashes: {K})"
    for ax, label in zip(axes[:, 0], labels, strict=True):
        ax.set_ylabel(label)
    axes[3, 0].set_ylim(bottom=0)
    right.align_ylabels(axes[:, 0])
    return figure


if __name__ == "__main__":
    main(measure, draw)
