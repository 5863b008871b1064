"""What the measured synapses from MBONs add, over their shuffles and over none."""

from unittest.mock import patch

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.memory.behaviour import AverageFly, adjusted, bennett, correlations, scores
from experiments.memory.memory_fit import anchors
from experiments.memory.memory_held_out import effects_of_blocks, re_exposures
from experiments.memory.memory_protocols import protocols
from flycircuit.model import lobes
from flycircuit.plotting.style import BLUE, GREY, RED

NONE = {"MBON→DAN": {"dan.feedback": 0}, "MBON→MBON": {"mbon.lateral": 0}}
MEASURES = ("r", "r within conditions", "extinction of punishment", "r of re-exposures")


def measure(run: Run) -> Rows:
    for synapses, none in NONE.items():
        flies = {"measured": [AverageFly({})], "none": [AverageFly(none)]}
        flies["shuffled"] = [shuffled(synapses, seed) for seed in range(run.size(20, 1))]
        for wiring, own in flies.items():
            for fly in own:
                yield {"synapses": synapses, "wiring": wiring} | measures(fly, run.quick)
    without = protocols(AverageFly({"mbon.erasure": 0}))
    yield {"synapses": "no erasure", "reversal": dict(without)["reversal"]}


def shuffled(synapses: str, seed: int) -> AverageFly:
    """Each target keeps its inputs' strengths and signs, but has them from other MBONs."""
    measured, generator = lobes.signed_shares, np.random.default_rng(seed)

    def signed_shares(targets: tuple[str, ...], mbons: tuple[str, ...]) -> np.ndarray:
        shares = measured(targets, mbons).copy()
        if (targets == mbons) == (synapses == "MBON→MBON"):
            for target, row in zip(targets, shares, strict=True):
                others = np.array(mbons) != target
                row[others] = generator.permutation(row[others])
        return shares

    with patch.object(lobes, "signed_shares", signed_shares):
        return AverageFly({})


def measures(fly: AverageFly, quick: bool) -> dict[str, float]:
    rows, again, own = bennett(quick), re_exposures(quick), anchors(fly)
    effects = effects_of_blocks(fly, again)
    moves = np.abs(effects).max() > 1e-3
    values = (
        *correlations(adjusted(*scores(fly, rows)), rows),
        own["punishment, then two exposures"] - own["punishment"],
        np.corrcoef(effects, again["pi_difference"])[0, 1] if moves else 0,
    )
    extra = {"extinction of reward": own["reward"] - own["reward, then two exposures"]}
    return (
        dict(zip(MEASURES, values, strict=True))
        | extra
        | {"reversal": dict(protocols(fly))["reversal"]}
    )


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 3.2))
    table = table[table["synapses"].isin(NONE)]
    for ax, name in zip(figure.subplots(1, len(MEASURES)), MEASURES, strict=True):
        for wiring, colour, shift in (
            ("shuffled", GREY, 0),
            ("measured", BLUE, -0.2),
            ("none", RED, 0.2),
        ):
            own = table[table["wiring"] == wiring]
            places = own["synapses"].map(list(NONE).index) + shift
            ax.plot(places, own[name], "o", color=colour, label=wiring, ms=4 + 3 * bool(shift))
        ax.set(xticks=range(len(NONE)), xticklabels=list(NONE), xlim=(-0.5, 1.5), ylabel=name)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure


if __name__ == "__main__":
    main(measure, draw)
