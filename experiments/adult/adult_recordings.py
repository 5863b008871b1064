"""`adult` against recordings of real PNs and KCs, beside `fly`, null models and noise ceilings."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.adult import recordings
from experiments.adult.recordings import REPEATS, agreement
from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model, Protocol, load_dataset, simulate
from flycircuit.circuit.inputs import table_for
from flycircuit.data.odours import door
from flycircuit.plotting.style import BLUE, GREY, RED

MEASURED = {"wiring.edges": "flywire"}
CIRCUITS = {
    "adult": ("adult", {}),
    "adult, FlyWire": ("adult", MEASURED),
    "adult, FlyWire shuffled": ("adult", MEASURED | {"wiring.pattern": "shuffled"}),
    "fly": ("fly", {}),
    "flywire": ("flywire", {}),
}
PATTERN, TUNING = "PN patterns (r)", "PN tuning, without each glomerulus's mean (r)"
PAIRS, SECOND = "KC correlations, 74 pairs (r)", "KC correlations, 16 other pairs (r)"
MEAN, SHARES = "mean KC correlation, held-out pairs", "share of KCs by odour (r)"


def measure(run: Run) -> Rows:
    for seed in range(run.size(5, 1)):
        for part in (pn_patterns, pn_spikes, kcs):
            for row in run.step(f"{part.__name__}-{seed}", part, run, seed):
                yield row | {"seed": seed}


def wired(name: str, seed: int) -> Model:
    base, changes = CIRCUITS[name]
    return Model.from_circuit(
        Circuit.load(base).replace(changes | {"wiring.seed": seed}), "ethanol"
    )


def frame(table: object) -> pd.DataFrame:
    return pd.DataFrame(table.values, table.names, table.columns)


def pn_patterns(run: Run, seed: int) -> Rows:
    """On the held-out odours: at all glomeruli, and at those that `fly` has too."""
    recorded, flies = recordings.pn_patterns(run.quick)
    held, generator = recorded.index[1::2].tolist(), np.random.default_rng(seed)
    shared = [name for name in held if name in load_dataset("odours").names]
    predictions = {}
    for name, odours in run.size({"adult": held, "fly": shared}, {"adult": held}).items():
        model = wired(name, seed)
        counts = simulate(model, Protocol(odours, repeats=REPEATS), seed, pn_spikes=True)
        predictions[name] = recordings.by_glomerulus(model, counts.counts(group="PN"), odours)
    own = predictions["adult"]
    predictions["adult, glomeruli shuffled"] = own.set_axis(
        generator.permutation(own.columns), axis=1
    )
    predictions["DoOR, gaps at 0"] = frame(door(raw=True)).fillna(0)
    predictions["mean of the fitted odours"] = pd.DataFrame(
        [recorded[::2].mean()] * len(held), held
    )
    ranks = pd.Series(generator.random(len(flies)), flies.index).groupby("odour").rank()
    halves = [flies[ranks % 2 == side].groupby("odour").mean() for side in (0, 1)]

    in_fly = recorded.columns.intersection(Circuit.load("fly").input.glomeruli)
    for scope, odours, glomeruli in (("all", held, recorded.columns), ("fly's", shared, in_fly)):
        pairs = {name: (own, recorded) for name, own in predictions.items()}
        for name, tables in (pairs | {"half of the flies": halves}).items():
            if scope == "all" and name == "fly":
                continue
            a, b = (table.loc[odours, glomeruli] for table in tables)
            facts = {"model": name, "scope": scope}
            yield facts | {"measure": PATTERN, "value": agreement(a, b)}
            if not name.startswith("mean"):
                yield facts | {"measure": TUNING, "value": agreement(a - a.mean(), b - b.mean())}


def pn_spikes(run: Run, seed: int) -> Rows:
    """On the held-out cells, for the odours and glomeruli that both circuits have."""
    trials, fly = recordings.pn_trains(run.quick), Circuit.load("fly")
    trials = trials[trials["glomerulus"].isin(fly.input.glomeruli)]
    trials = trials[trials["odour"].isin(load_dataset("odours").names)]
    held = trials[~trials["fitted"]]
    trains = {"held-out cells": held, "fitted cells": trials[trials["fitted"]]}
    for name in run.size(["adult", "fly"], []):
        trains[name] = recordings.model_trains(wired(name, seed), held, seed)
    for name, own in trains.items():
        rates, facts = recordings.psth(own), {"model": name, "scope": "all"}
        for time, rate in rates.items():
            yield facts | {"measure": "PN rate (Hz)", "time_s": time, "value": rate}
        error = np.sqrt(np.mean(np.square(rates - recordings.psth(held))))
        yield facts | {"measure": "PN time course, RMS error (Hz)", "value": error}
        during = rates.index > 0
        shape = agreement(rates[during], recordings.psth(held)[during])
        yield facts | {"measure": "PN time course in the odour (r)", "value": shape}
        for window, factor in recordings.fano_factors(own).items():
            yield facts | {"measure": f"Fano factor {window}", "value": factor}


def random_projection(inputs: pd.DataFrame, seed: int) -> pd.DataFrame:
    """2,000 sums of six inputs, above the one threshold that 6% of them pass."""
    claws = np.random.default_rng(seed).integers(inputs.shape[1], size=(2000, 6))
    drives = inputs.to_numpy()[:, claws].sum(axis=2)
    return pd.DataFrame((drives - np.quantile(drives, 0.94)).clip(0), inputs.index)


def kc_scores(codes: pd.DataFrame, shares: pd.Series | None, quick: bool) -> dict[str, float]:
    first, second = recordings.kc_pairs(quick), recordings.kc_pairs(quick, "single-trial")
    own = recordings.pair_correlations(codes, first)
    scores = {
        PAIRS: agreement(own, first["r"]),
        SECOND: agreement(recordings.pair_correlations(codes, second), second["r"]),
        MEAN: own[1::2].mean(),
    }
    if shares is not None:
        recorded = recordings.kc_shares(quick)
        scores[SHARES] = agreement(shares[recorded.index], recorded)
    return scores


def kc_codes(
    model: Model, stimuli: object, names: list[str], seed: int
) -> tuple[pd.DataFrame, pd.Series]:
    """Mean spikes, and the share of KCs that fire in at least half of the trials."""
    counts = simulate(model, Protocol(stimuli, repeats=REPEATS), seed).counts()
    counts = counts.reshape(REPEATS, len(names), -1)
    reliable = (counts > 0).mean(axis=0) >= 0.5
    return pd.DataFrame(counts.mean(axis=0), names), pd.Series(reliable.mean(axis=1), names)


def kcs(run: Run, seed: int) -> Rows:
    names, codes = recordings.kc_odours(run.quick), {}
    for name in run.size(CIRCUITS, ["adult"]):
        codes[name] = kc_codes(wired(name, seed), names, names, seed)
    tables = {
        "DoOR": frame(door(raw=True)).fillna(0).loc[names],
        "filled DoOR": frame(table_for(Circuit.load("adult"), names)),
    }
    for name, table in tables.items():
        projected = random_projection(table, seed)
        codes[f"random projection of {name}"] = projected, (projected > 0).mean(axis=1)
    codes["DoOR, gaps at 0"] = tables["DoOR"], tables["DoOR"].clip(lower=0).sum(axis=1)
    codes["Hallem's table"] = frame(load_dataset("odours")).loc[names], None
    scores = {name: kc_scores(*own, run.quick) for name, own in codes.items()}

    # How well a perfect model could do, from the scatter between flies where there are several.
    pairs = recordings.kc_pairs(run.quick)
    between = np.average(pairs["sd"].fillna(0) ** 2, weights=pairs["flies"] - 1)
    ceiling = np.sqrt(1 - np.mean(between / pairs["flies"]) / pairs["r"].var())
    scores["flies"] = {PAIRS: ceiling, MEAN: pairs["r"][1::2].mean()}
    for name, own in scores.items():
        for what, value in own.items():
            yield {"model": name, "scope": "all", "measure": what, "value": value}


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(12.5, 6.4))
    axes = figure.subplots(2, 3).ravel()
    looks = {
        "held-out cells": ("k", "-"),
        "fitted cells": (GREY, ":"),
        "adult": (BLUE, "-"),
        "fly": (RED, "--"),
    }
    for name, rows in table[table["measure"] == "PN rate (Hz)"].groupby("model", sort=False):
        rates = rows.groupby("time_s")["value"].mean()
        axes[0].plot(rates, color=looks[name][0], ls=looks[name][1], label=name)
    axes[0].set(xlabel="time from the odour's arrival (s)", ylabel="PN rate (Hz)")
    axes[0].legend(loc="lower right")
    panels = [
        ("Fano factor in a response", "all", "PN Fano factor in a response"),
        (TUNING, "fly's", "PN tuning where fly has data too (r)"),
        (PAIRS, "all", "match to 74 KC correlations (r)"),
        (SECOND, "all", "match to 16 other KC correlations (r)"),
        (MEAN, "all", "mean KC correlation between odours"),
    ]
    for ax, (what, scope, label) in zip(axes[1:], panels, strict=True):
        rows = table[(table["measure"] == what) & (table["scope"] == scope)]
        for name, own in rows.groupby("model", sort=False)["value"]:
            real = "flies" in name or "cells" in name
            colour = "k" if real else BLUE if name == "adult" else GREY
            ax.errorbar(
                own.mean(),
                [name],
                xerr=np.nan_to_num(own.std()),
                fmt="D" if real else "o",
                c=colour,
            )
        ax.axvline(0, color="0.8", zorder=0)
        ax.set_xlabel(label)
        ax.invert_yaxis()
    for letter, ax in zip("abcdef", axes, strict=True):
        ax.set_title(letter, loc="left", fontweight="bold")
    return figure


if __name__ == "__main__":
    main(measure, draw)
