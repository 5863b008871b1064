"""Could a Hebbian rule have wired the fly? SoftHash's rule and the streaming one, in four tests."""

import tempfile

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from flycircuit import FlycircuitError, score_rule
from flycircuit.parts import SOFT_WTA
from flycircuit.parts.streaming import WHITENED
from flycircuit.plotting.style import BLUE, GREY, RED

RULES = {
    "SoftHash's rule": (SOFT_WTA, {}),
    "the streaming rule": (WHITENED, {"online.learning_rate": 0.02}),
}
AXES = {
    "shared KCs": "which glomeruli share KCs (r)",
    "sampling": "how often each is sampled (r)",
    "synapse counts": "synapse counts within a KC (r)",
    "smell-blind flies": "share of claws moved without Orco",
}


def measure(run: Run) -> Rows:
    for seed in range(run.size(2, 1)):
        for number, name in enumerate(run.size(RULES, list(RULES)[:1])):
            yield from run.step(f"{number}-{seed}", tests, run, name, seed)


def tests(run: Run, name: str, seed: int) -> Rows:
    with tempfile.TemporaryDirectory() as empty:
        size = run.size({}, {"mixtures": 100, "folder": empty})
        table = score_rule(*RULES[name], seed, **size)
    if not run.quick and len(lacking := table["file"][table["verdict"].isna()]):
        raise FlycircuitError(f"there is no file {lacking.iloc[0]}; see experiments/fly/README.md")
    for row in table.dropna(subset="verdict").drop(columns="file").to_dict("records"):
        yield {"rule": name, "seed": seed} | row


def draw(table: pd.DataFrame) -> Figure:
    """A row of panels for each rule, with a mark for each seed."""
    rules = table.groupby("rule", sort=False)
    figure = Figure(figsize=(11, 0.6 + 2.9 * len(rules)))
    grid = figure.subplots(len(rules), 4, squeeze=False, sharey="col", width_ratios=[3, 3, 1, 1])
    for axes, (rule, rows) in zip(grid, rules, strict=True):
        for ax, (test, own) in zip(axes, rows.groupby("test", sort=False), strict=False):
            places, names = pd.factorize(own["data"])
            x = places + 0.14 * (own["seed"] - own["seed"].mean())
            null = own.groupby(places)[["shuffled", "shuffled_sd"]].mean()
            band, low = 4 * null["shuffled_sd"], null["shuffled"] - 2 * null["shuffled_sd"]
            ax.bar(null.index, band, 0.7, low, color="0.85", label="shuffles, ± 2 SD")
            ax.plot(x, own["planted"], "^", c=BLUE, label="a planted fly, wired by the rule")
            ax.plot(x, own["fly"], "o", c=RED, label="the real fly")
            ax.plot(x, own["inputs_alone"], "k_", ms=9, label="the real fly, from the inputs alone")
            verdicts = own.groupby(places)["verdict"].agg(lambda v: ",\n".join(v.unique()))
            labels = [name.replace(", ", ",\n") for name in names]
            ax.set(xticks=np.arange(len(names)), xticklabels=labels, ylabel=AXES[test])
            ax.set_xlim(-0.6, len(names) - 0.4)
            ax.use_sticky_edges = False
            ax.margins(y=0.2)
            for place, text in verdicts.items():
                top = ax.get_xaxis_transform()
                ax.text(place, 0.99, text, transform=top, ha="center", va="top", c=GREY)
        axes[0].set_title(rule[0].upper() + rule[1:])
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


if __name__ == "__main__":
    main(measure, draw)
