"""The classic results of fly memory, in spikes and in rates, for several wirings and odours."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common.harness import Rows, Run, main
from experiments.memory.behaviour import ODOURS, Cells, Experiment, Fly, Group, naive_model
from flycircuit import Protocol, load_dataset
from flycircuit.plotting.style import BLUE, GREY, RED
from flycircuit.rate.output import output_run

SHOCK_FIRST = -2.5  # s, so that the last of the four pulses comes 1 s before the odour


def measure(run: Run) -> Rows:
    """Each wiring has the papers' odours and two random pairs, in both engines."""
    names = np.random.default_rng(0).permutation(load_dataset("odours").names).reshape(-1, 2)
    for seed in range(run.size(4, 1)):
        pairs = [ODOURS, *(tuple(pair.tolist()) for pair in names[2 * seed :][: run.size(2, 0)])]
        for n, odours in enumerate(pairs):
            trials = Protocol(list(odours), duration=1, after=0.9)
            # A twin that is not trusted would be checked in spikes, and may be refused.
            is_trusted = output_run(naive_model(seed), trials).is_trusted
            for engine in ("spiking", "rate") if is_trusted else ("spiking",):
                yield from run.step(f"{seed}-{n}-{engine}", case, seed, engine, odours, run.quick)


def case(seed: int, engine: str, odours: tuple[str, ...], quick: bool) -> Rows:
    about = {"seed": seed, "engine": engine, "odours": " / ".join(odours)}
    for protocol, score in protocols(Group(naive_model(seed), engine, seed, odours)):
        yield about | {"protocol": protocol, "score": score}
        if quick:
            return


def protocols(fly: Fly) -> Iterator[tuple[str, float]]:
    def paired(memory: Any, reinforcer: str | None, odour: int = 0, **options: Any) -> Any:
        return fly.teach(fly.teach(memory, odour, reinforcer, **options), 1 - odour)

    def exposed(memory: Any, **options: Any) -> Any:
        return fly.teach(fly.teach(memory, 0, **options), 0, **options)

    punished, rewarded = paired(fly.naive, "punishment"), paired(fly.naive, "reward")
    yield "punishment", fly.choose(punished)
    yield "punishment, MBON11 blocked at test", fly.choose(punished, Cells(("MBON11",)))
    no_ppl1, no_dans = Cells(("PPL1",)), Cells(("DAN",))
    memories = {
        "punishment, PPL1 blocked": paired(fly.naive, "punishment", cells=no_ppl1),
        "PPL101 activated": paired(fly.naive, None, cells=Cells(activate=("PPL101",))),
        "punishment, a day later": fly.wait(punished, 1440),
        "punishment, two exposures": exposed(punished),
        "the same, DANs blocked": exposed(punished, cells=no_dans),
        "reversal": paired(punished, "punishment", odour=1),
        "shock before the odour": paired(fly.naive, "punishment", start=SHOCK_FIRST),
        "reward": rewarded,
        "reward, a day later": fly.wait(rewarded, 1440),
        "reward, two exposures": exposed(rewarded),
        "two exposures alone": exposed(fly.naive),
    }
    yield from ((protocol, fly.choose(memory)) for protocol, memory in memories.items())
    yield "punishment, twelve pairings", fly.score(Experiment("punishment", pairings=12))


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7.5, 5))
    ax, order = figure.subplots(), list(table["protocol"].unique())
    ax.axvline(0, color="0.8")
    is_usual = table["odours"] == " / ".join(ODOURS)
    kinds = (
        ("spikes", (table["engine"] == "spiking") & is_usual, BLUE, -0.2),
        ("rates", (table["engine"] == "rate") & is_usual, RED, 0),
        ("spikes, random odours", (table["engine"] == "spiking") & ~is_usual, GREY, 0.2),
    )
    for label, chosen, colour, shift in kinds:
        places = [order.index(name) + shift for name in table["protocol"][chosen]]
        ax.plot(table["score"][chosen], places, "o", color=colour, alpha=0.7, label=label)
    flies = {name: s for name, s in {"punishment": -0.4, "reward": 0.29}.items() if name in order}
    ax.plot(list(flies.values()), list(map(order.index, flies)), "k*", ms=10, label="flies")
    ax.set(yticks=range(len(order)), yticklabels=order, xlabel="score of two reciprocal groups")
    ax.invert_yaxis()
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, columnspacing=0.8)
    return figure


if __name__ == "__main__":
    main(measure, draw)
