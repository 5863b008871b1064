"""Is it APL's feedback that holds k KCs active, also when the PNs fire faster or slower?"""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.streaming.stream_sets import judge, spike_codes, stream
from flycircuit import Model
from flycircuit.model.regime import resolve
from flycircuit.plotting.style import BLUE, GREY, RED

K = 32


def measure(run: Run) -> Rows:
    scales = run.size((0.1, 0.25, 0.4, 0.5, 0.65, 0.8, 1, 1.25, 1.6, 2, 4, 8), (0.8, 1))
    for setting in itertools.product(("intact", "cut"), scales, [K]):
        yield from run.step("-".join(map(str, setting)), one, run, *setting)
    for setting in itertools.product(("intact", "cut"), [1], run.size((64, 128), ())):
        yield from run.step("-".join(map(str, setting)), one, run, *setting)
    yield from run.step("least-squares", one, run, "cut, least squares", 1, K)


def without_feedback(model: Model, rows: np.ndarray, squares: bool = False) -> Model:
    """KC→APL is cut, and APL stays at the level that best holds k on these very rows.

    That level misses k by the least factor, on average. With `squares`, it has the least squared
    miss, which it gets by keeping most codes short.
    """
    drives, k = model.drives(rows), model.circuit.code.k
    candidates = np.quantile(np.partition(drives, -k, axis=1)[:, -k], np.linspace(0, 1, 51))
    active = np.array([(drives > bar).sum(axis=1) for bar in candidates])
    misses = np.square(active - k) if squares else np.abs(np.log(active.clip(1) / k))
    best = candidates[misses.mean(axis=1).argmin()]
    level = float(best - resolve(model, "readout").threshold)
    return model.replace(
        {"apl.input_gain": 0, "readout.apl_rest": level, "readout.apl_start": level}
    )


def one(run: Run, feedback: str, scale: float, k: int) -> Rows:
    images = stream(run, "fashion-mnist")
    rows, model = images.unseen[:1000], images.learned().replace({"code.k": k})
    running = model
    if feedback != "intact":
        running = without_feedback(model, rows, squares=feedback.endswith("squares"))
    # The rows have unit norm already, and the model must keep its calibration as they are scaled.
    running = replace(running, circuit=running.circuit.replace({"input.transform": "none"}))
    if scale > 2:  # a PN fires at most once in a step
        running = running.replace({"simulation.dt": f"{1 / scale} ms"})
    codes = spike_codes(running, scale * rows)
    yield {"feedback": feedback, "scale": scale, "k": k} | judge(codes, model, rows)


def draw(table: pd.DataFrame) -> Figure:
    figure, table = Figure(figsize=(10, 3.2)), table[table["k"] == K]
    axes = figure.subplots(1, 3)
    for feedback, label, colour, mark in (
        ("intact", "feedback", BLUE, "o-"),
        ("cut", "best constant inhibition", RED, "s-"),
    ):
        own = table[table["feedback"] == feedback]
        low = np.minimum(own["active_sd"], own["active_mean"])
        spread = {"yerr": [low, own["active_sd"]], "capsize": 2}
        axes[0].errorbar(own["scale"], own["active_mean"], fmt=mark, color=colour, **spread)
        axes[1].plot(own["scale"], own["within_15"], mark, color=colour, label=label)
        axes[2].plot(own["scale"], own["kept"], mark, color=colour)
    axes[0].axhline(K, color=GREY, linewidth=0.8)
    axes[0].set_yscale("symlog", linthresh=1, linscale=0.3)
    axes[0].set(ylabel="active KCs (mean ± SD)", ylim=(0, None))
    axes[1].set(ylabel="share of inputs within 15% of k", title=f"Fashion-MNIST, k = {K}")
    axes[2].set(ylabel="score / unscaled rate code's", ylim=(0, None))
    axes[2].text(
        0.97, 0.76, "with far\nlonger codes", c=RED, ha="right", transform=axes[2].transAxes
    )
    ticks = [0.1, 0.25, 0.5, 1, 2, 4, 8]
    for ax in axes:
        ax.set(xscale="log", xlabel="factor on the PNs' rates")
        ax.set_xticks(ticks, map(str, ticks))
        ax.minorticks_off()
    figure.legend(loc="outside lower center", ncols=2)
    return figure


if __name__ == "__main__":
    main(measure, draw)
