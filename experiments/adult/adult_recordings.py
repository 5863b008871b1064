"""`adult` against recordings of real PNs and KCs, beside `fly`, null models and noise ceilings."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.adult import recordings
from experiments.adult.recordings import REPEATS, agreement
from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model, Protocol, expected_counts, load_dataset, simulate
from flycircuit.data.odours import door, fill_gaps
from flycircuit.model.wiring import matched_inhibition
from flycircuit.plotting.style import BLUE, GREY, RED
from flycircuit.stimuli.rows import table_for

MEASURED = {"wiring.edges": "flywire"}
CIRCUITS = {
    "adult": ("adult", {}),
    "adult, with matching": ("adult", {"apl.matching": 0.7}),
    "adult, FlyWire": ("adult", MEASURED),
    "adult, FlyWire shuffled": ("adult", MEASURED | {"wiring.pattern": "shuffled"}),
    "fly": ("fly", {}),
    "flywire": ("flywire", {}),
}
PATTERN, TUNING = "PN patterns (r)", "PN tuning, without each glomerulus's mean (r)"
PAIRS, SECOND = "KC correlations, 74 pairs (r)", "KC correlations, 16 other pairs (r)"
HELD = "KC correlations, 37 held-out pairs (r)"
MEAN, SHARES = "mean KC correlation, held-out pairs", "share of KCs by odour (r)"


def measure(run: Run) -> Rows:
    for seed in range(run.size(5, 1)):
        for part in (gaps, pn_patterns, pn_spikes, kcs, twin, matching):
            for row in run.step(f"{part.__name__}-{seed}", part, run, seed):
                yield row | {"seed": seed}


def wired(name: str, seed: int) -> Model:
    base, changes = CIRCUITS[name]
    return Model.from_circuit(
        Circuit.load(base).replace(changes | {"wiring.seed": seed}), "ethanol"
    )


def frame(table: object) -> pd.DataFrame:
    return pd.DataFrame(table.values, table.names, table.columns)


def gaps(run: Run, seed: int) -> Rows:
    """Hide a tenth of DoOR's measurements, and guess them."""
    truth = np.where(np.isnan(door(raw=True).values), np.nan, door().values)[: run.size(None, 30)]
    hidden = ~np.isnan(truth) & (np.random.default_rng(seed).random(truth.shape) < 0.1)
    shown = np.where(hidden, np.nan, truth)
    guesses = {
        "filled": fill_gaps(shown, np.ones(len(shown), bool)),
        "glomerulus's mean": pd.DataFrame(shown).mean().fillna(0).to_numpy(),
        "zero": 0,
    }
    for name, guess in guesses.items():
        error = np.sqrt(np.mean(np.square(guess - truth)[hidden]))
        yield {"model": name, "scope": "all", "measure": "gaps, RMS error (Hz)", "value": error}


def twin(run: Run, seed: int) -> Rows:
    """On the even-numbered odours: the rate twin against the spikes, and how KCs fire."""
    odours = load_dataset("odours").names[1 : run.size(None, 6) : 2]
    for name in run.size(["adult", "fly"], ["adult"]):
        model = wired(name, seed)
        recording = simulate(model, Protocol(odours, repeats=REPEATS), seed)
        spikes, reliable = recordings.kc_means(recording.counts())
        expected = expected_counts(model, odours)
        results = {
            "twin against spikes (r)": agreement(expected, spikes),
            "twin's total over the spikes'": expected.sum() / spikes.sum(),
            "KCs' mean latency (ms)": 1e3 * np.nanmean(recording.latencies()),
            "KCs' median latency (ms)": 1e3 * np.nanmedian(recording.latencies()),
            "spikes in a response, mean": spikes[reliable].mean(),
            "spikes in a response, SD": spikes[reliable].std(),
        }
        every = Protocol(load_dataset("odours").names[: run.size(None, 6)], repeats=REPEATS)
        results["most spikes in any trial"] = simulate(model, every, seed).counts().max()
        for what, value in results.items():
            yield {"model": name, "scope": "all", "measure": what, "value": value}


def matching(run: Run, seed: int) -> Rows:
    """The value of apl.matching that FlyWire's counts of APL→KC synapses have."""
    model = wired("flywire", seed).replace({"apl.matching": 1})
    shares = model.weights / model.weights.sum(axis=1, keepdims=True).clip(1e-9)  # as if balanced
    usual = matched_inhibition(model.circuit, shares)
    synapses = np.array(model.circuit.connectome.apl_to_kc)
    both = (usual > 0) & (synapses > 0)
    power = np.polyfit(np.log(usual[both]), np.log(synapses[both]), 1)[0]
    yield {"model": "FlyWire", "scope": "all", "measure": "apl.matching", "value": power}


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
        yield facts | {"measure": "PN intervals, CV2", "value": recordings.irregularity(own)}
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
        HELD: agreement(own[1::2], first["r"][1::2]),
        SECOND: agreement(recordings.pair_correlations(codes, second), second["r"]),
        MEAN: own[1::2].mean(),
    }
    if shares is not None:
        recorded = recordings.kc_shares(quick)
        scores["KCs that respond (%)"] = 100 * shares.mean()
        scores[SHARES] = agreement(shares[recorded.index], recorded)
    return scores


def kc_codes(
    model: Model, stimuli: object, names: list[str], seed: int
) -> tuple[pd.DataFrame, pd.Series]:
    """Mean spikes, and the share of KCs that fire in at least half of the trials."""
    counts = simulate(model, Protocol(stimuli, repeats=REPEATS), seed).counts()
    means, reliable = recordings.kc_means(counts)
    return pd.DataFrame(means, names), pd.Series(reliable.mean(axis=1), names)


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
    codes["DoOR, gaps at 0"] = tables["DoOR"], None
    codes["Hallem's table"] = frame(load_dataset("odours")).loc[names], None
    scores = {name: kc_scores(*own, run.quick) for name, own in codes.items()}

    # How well a perfect model could do, from the scatter between flies where there are several.
    pairs = recordings.kc_pairs(run.quick)
    between = np.average(pairs["sd"].fillna(0) ** 2, weights=pairs["flies"] - 1)
    ceiling = np.sqrt(1 - np.mean(between / pairs["flies"]) / pairs["r"].var())
    scores["flies"] = {PAIRS: ceiling, MEAN: pairs["r"][1::2].mean()}

    # Seeds do not show how much the result hangs on which pairs were recorded. Resampling does.
    own, null = (
        recordings.pair_correlations(codes[name][0], pairs)
        for name in ("adult", "random projection of DoOR")
    )
    recorded = pairs["r"].to_numpy()
    draws = np.random.default_rng(seed).integers(len(pairs), size=(500, len(pairs)))
    leads = [agreement(own[at], recorded[at]) - agreement(null[at], recorded[at]) for at in draws]
    scores["adult"]["SE over pairs of its lead on the random projection"] = np.std(leads)
    for name, own in scores.items():
        for what, value in own.items():
            yield {"model": name, "scope": "all", "measure": what, "value": value}


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 6.2))
    top, bottom = figure.subfigures(2, height_ratios=(1, 1.1))
    course, fano, tuning = top.subplots(1, 3, width_ratios=(1.5, 1, 1))
    looks = {
        "held-out cells": ("k", "-"),
        "fitted cells": (GREY, ":"),
        "adult": (BLUE, "-"),
        "fly": (RED, "--"),
    }
    for name, rows in table[table["measure"] == "PN rate (Hz)"].groupby("model", sort=False):
        rates = rows.groupby("time_s")["value"].mean()
        course.plot(rates, color=looks[name][0], ls=looks[name][1], label=name)
    course.set(xlabel="time from the odour's arrival (s)", ylabel="PN rate (Hz)")
    course.legend(loc="lower right", ncols=2, columnspacing=0.8, fontsize=8)
    dots(fano, table, "Fano factor in a response", "PN Fano factor\nin a response")
    dots(tuning, table[table["scope"] == "fly's"], TUNING, "match to PNs'\ntuning (r)")
    labels = {
        PAIRS: "match to all 74\nKC correlations (r)",
        HELD: "match to the 37\nheld out (r)",
        SECOND: "match to 16 from\nother flies (r)",
        MEAN: "mean KC correlation\nof the held-out pairs",
    }
    for ax, (what, label) in zip(bottom.subplots(1, 4, sharey=True), labels.items(), strict=True):
        dots(ax, table, what, label)
    return figure


def dots(ax: Axes, table: pd.DataFrame, what: str, label: str) -> None:
    """Means and SDs over seeds. Recordings are black diamonds."""
    for name, own in table[table["measure"] == what].groupby("model", sort=False)["value"]:
        real = "flies" in name or "cells" in name
        colour = "k" if real else {"adult": BLUE, "fly": RED}.get(name, GREY)
        spread = np.nan_to_num(own.std())
        ax.errorbar(own.mean(), [name], xerr=spread, fmt="D" if real else "o", c=colour)
    ax.axvline(0, color="0.8", zorder=0)
    ax.set_xlabel(label)
    ax.yaxis.set_inverted(True)


if __name__ == "__main__":
    main(measure, draw)
