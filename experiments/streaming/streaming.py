"""The streaming circuit at a glance: inputs, spikes and APL, with and without its feedback."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.streaming.stream_sets import stream
from experiments.streaming.streaming_feedback import K, without_feedback
from flycircuit import simulate
from flycircuit.plotting.style import BLUE, GREY, RED

SHOWN = (0, 1, 2, 3, 4, 5, 0, 1)  # the last two come back in another hand


def measure(run: Run) -> Rows:
    """The first unseen images of those digits. A 9 runs ahead of them, and is left out."""
    images = stream(run, "digits")
    waiting = {digit: iter(images.unseen[images.unseen_labels == digit]) for digit in range(10)}
    rows, intact = np.array([next(waiting[digit]) for digit in (9, *SHOWN)]), images.learned()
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
    for trial, row in enumerate(rows[1:]):
        yield from ({"what": "pixel", "s": trial * d.steps * d.dt, "value": x} for x in row)


def heading(ax: Axes, letter: str, title: str) -> None:
    text = ax.annotate(f"{letter}   {title}", (0, 1), (0, 7), "axes fraction", "offset points")
    text.set(weight="bold", size=11, gid="panel letter")


def diagram(ax: Axes) -> None:
    pns, kcs = np.linspace(2.2, 7.8, 6), np.linspace(1.4, 8.6, 10)
    generator, active = np.random.default_rng(3), [2, 7]
    for kc in kcs:
        for pn in generator.choice(pns, 2, replace=False):
            ax.plot([pn, kc], [16, 10.5], color="0.75", linewidth=0.7, zorder=0)
    ax.scatter(pns, np.full(6, 16), 110, "0.35")
    ax.scatter(kcs, np.full(10, 10.5), 110, "white", edgecolors="0.35")
    ax.scatter(kcs[active], [10.5, 10.5], 110, BLUE)
    ax.text(5, 16.8, "Projection neurons\n(one for each pixel)", ha="center", va="bottom")
    box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    ax.text(5, 13.3, "synapses that learn", ha="center", va="center", bbox=box)
    about = f"2,000 Kenyon cells (KCs).\nThe {K} that are active\nare the input's code.\n"
    about += "Similar inputs get\nsimilar codes."
    ax.text(5, 9.7, about, ha="center", va="top")
    ax.text(5, 3, "APL", ha="center", va="center", bbox={"boxstyle": "circle,pad=0.7", "fc": "w"})
    ax.text(5, 1.6, "one inhibitory neuron", ha="center", va="top")
    ax.plot([0.7, -0.1, -0.1], [10.5, 10.5, 3], color="black", linewidth=1)
    ax.annotate("", (3.9, 3), (-0.1, 3), arrowprops={"arrowstyle": "-|>", "shrinkA": 0, "fc": "k"})
    ax.plot([6.1, 10.1, 10.1, 9.4], [3, 3, 10.5, 10.5], color="black", linewidth=1)
    ax.plot([9.4, 9.4], [10.05, 10.95], color="black", linewidth=2)
    ax.text(0.3, 3.4, "KC spikes\nexcite it", va="bottom")
    ax.text(9.7, 3.4, "it inhibits\nall KCs", ha="right", va="bottom")
    ax.set(xlim=(-0.5, 11), ylim=(0, 19))
    heading(ax, "a", "The circuit")
    ax.axis("off")


def raster_rows(spikes: pd.DataFrame, each: float) -> pd.Series:
    """A row for each KC that fires, grouped by the digit that makes it fire most."""
    digits = np.array(SHOWN)[(spikes["s"] // each).astype(int).clip(upper=len(SHOWN) - 1)]
    preferred = pd.crosstab(spikes["value"], digits).idxmax(axis=1).sort_values(kind="stable")
    return pd.Series(np.arange(len(preferred)), preferred.index)


def point_out_repeat(raster: Axes, each: float) -> None:
    """An arrow from the first digit's KCs to that digit's return."""
    start, end, height = 1.25 * each, SHOWN.index(SHOWN[0], 1) * each, 0.91
    place = raster.get_xaxis_transform()
    raster.annotate("", (end, height), (start, height), place, place, {"arrowstyle": "<->"})
    note = f"the two {SHOWN[0]}s share some KCs"
    raster.text((start + end) / 2, height + 0.015, note, transform=place, ha="center", va="bottom")


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11.5, 5.4))
    left, right = figure.subfigures(1, 2, width_ratios=(1, 3.9))
    diagram(left.subplots())
    axes = right.subplots(4, 2, sharex=True, sharey="row", height_ratios=(0.7, 2.9, 1, 1.6))
    each = table["s"].max() / len(SHOWN)
    pictures = table.loc[table["what"] == "pixel", "value"].to_numpy().reshape(-1, 8, 8)
    row_of = raster_rows(table[table["what"] == "spike"], each)
    panels = {
        "intact": ("b", f"APL's feedback keeps {K} KCs active", BLUE),
        "cut": ("c", "Without feedback: too few, or too many", RED),
    }
    for column, (feedback, (letter, title, colour)) in zip(axes.T, panels.items(), strict=True):
        shown, raster, apl, count = column
        own = dict(list(table[table["feedback"] == feedback].groupby("what")))
        for trial, picture in enumerate(pictures):
            place = ((trial + 0.05) * each, (trial + 0.95) * each, 0, 1)
            shown.imshow(picture, cmap="gray_r", extent=place, aspect="auto")
            for ax in column[1:] if trial % 2 else ():
                ax.axvspan(trial * each, (trial + 1) * each, color="0.94", zorder=0, linewidth=0)
        heading(shown, letter, title)
        shown.spines[:].set_visible(False)
        shown.tick_params(bottom=False, left=False, labelleft=False)
        spikes, active = own["spike"], own["active"]
        raster.plot(spikes["s"], spikes["value"].map(row_of), ".", color=colour, markersize=1.6)
        raster.set_ylim(1.02 * len(row_of), -0.02 * len(row_of))
        apl.plot(own["apl"]["s"], own["apl"]["value"], color="black", linewidth=1)
        count.axhline(K, color=GREY, linestyle="--", linewidth=0.8, label=f"the target, {K}")
        count.plot(active["s"], active["value"], color=colour, linewidth=1)
        every = len(active) // len(SHOWN)
        read = active.iloc[every - 1 :: every]
        look = {"color": "black", "clip_on": False, "label": "a code is read"}
        count.plot(read["s"], read["value"], "o", **look)
        for s, size in zip(read["s"], read["value"], strict=True):
            count.annotate(
                f"{size:.0f}", (s, size), (0, 8), textcoords="offset points", ha="center"
            )
        count.set(xlabel="time (s)", xlim=(0, len(SHOWN) * each))
    labels = "input", "KC spikes\n(a row for each KC that fires,\nsorted by its favourite digit)"
    for ax, label in zip(
        axes[:, 0], (*labels, "APL's\ninhibition\n(no unit)", "active KCs"), strict=True
    ):
        ax.set_ylabel(label)
    point_out_repeat(axes[1, 0], each)
    axes[3, 0].set_ylim(0, 1.25 * table.loc[table["what"] == "active", "value"].max())
    axes[3, 0].legend(loc="upper center", ncols=2, borderaxespad=0)
    right.align_ylabels(axes[:, 0])
    return figure


if __name__ == "__main__":
    main(measure, draw)
