"""What each part of `adult` adds: it is switched off, and the threshold is set again."""

from functools import cache

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.adult import recordings
from experiments.adult.adult_learning import scores, task
from experiments.adult.adult_recordings import MEAN, PAIRS, kc_codes, kc_scores
from experiments.adult.coding_level import at_level, level
from experiments.common.harness import Rows, Run, main
from flycircuit import Circuit, Model, Protocol, load_dataset, simulate, train
from flycircuit.analysis import responders
from flycircuit.circuit.cells import kcs_of_type
from flycircuit.data.odours import door, fill_gaps, without_background
from flycircuit.plausibility.assays import kc_responses, present
from flycircuit.plotting.style import BLUE

ODOURS = load_dataset("odours").names
BACKGROUND, DOOR_ALONE = "DoOR's background left in", "without Hallem's own rates"
INPUTS = (BACKGROUND, DOOR_ALONE, "no filling of gaps", "only Hallem's glomeruli")
CHANGES = {
    "adult": {},
    **{name: {} for name in INPUTS},
    "no receptor adaptation": {"pn.adaptation": 0},
    "no depression": {"pn.depression": 0},
    "no lateral inhibition": {"ln_pn.weight": 0},
    "no lateral excitation": {"ln_pn.spread": 0},
    "neither lateral input": {"ln_pn.weight": 0, "ln_pn.spread": 0},
    "Poisson intervals": {"pn.irregularity": 1},
    "no variability": {"pn.variability": 0},
    "no drift at rest": {"pn.drift": 0},
    "six claws each": {"wiring.claws_sd": 0},
    "equal weights": {"wiring.weight_sd": 0},
    "no balance": {"wiring.weights": "equal"},
    "fast KC adaptation": {"readout.adaptation_tau": "11.5 ms"},
    "a fast APL": {"readout.apl_tau": "100 ms", "readout.apl_step": 0.0016},
    "no APL": {"apl.gain": 0},
    "with matching": {"apl.matching": 0.7},
    "with unequal thresholds": {"wiring.bias_sd": 0.26 * Circuit.load("adult").kc.threshold},
    "with compensation": {"wiring.compensation": 0.25},
    "with local APL": {"apl.sites": 8},
    "with homeostasis": {},
    "with FlyWire": {"wiring.edges": "flywire"},
}
LABELS = {
    "pn_tuning": "PN tuning (r)",
    "pn_responding": "PNs that\nrespond (%)",
    "pn_error": "PN time course,\nRMS error (Hz)",
    "fano": "PN Fano factor\nin a response",
    "kc_match": "match to KC\ncorrelations (r)",
    "kc_mean": "KC correlation,\nrecorded pairs",
    "correlation": "KC correlation,\neffective odours",
    "concentration": "KCs at 2× over\n0.5× input",
    "most": "most spikes\nof any KC",
    "latency": "first spike (ms)",
    "accuracy": "noisy odours\nnamed rightly (%)",
}


def measure(run: Run) -> Rows:
    for seed in range(run.size(3, 1)):
        for name in run.size(CHANGES, ["no lateral inhibition"]):
            yield from run.step(f"{name}-{seed}", variant, run, name, seed)


@cache
def table_of(name: str) -> pd.DataFrame:
    """The receptors' responses that a variant is given."""
    raw, values = door(raw=True), door().values
    if name == BACKGROUND:
        values = fill_gaps(raw.values, np.ones(len(raw), bool))
    elif name == DOOR_ALONE:
        values = fill_gaps(without_background(raw.values), np.ones(len(raw), bool))
    elif name == "no filling of gaps":
        values = np.where(np.isnan(raw.values), 0, values)
    elif name == "only Hallem's glomeruli":
        values = values * np.isin(
            Circuit.load("adult").input.columns, load_dataset("odours").columns
        )
    return pd.DataFrame(values, raw.names)


def inputs(name: str, odours: list[str]) -> np.ndarray:
    return table_of(name).loc[odours].to_numpy()


def variant(run: Run, name: str, seed: int) -> Rows:
    adult = Circuit.load("adult").replace({"wiring.seed": seed})
    odours = ODOURS[: run.size(None, 8)]
    fitted, held = inputs(name, odours[::2]), inputs(name, odours[1::2])
    model = Model.from_circuit(adult.replace(CHANGES[name]), fitted)
    if name == "with homeostasis":
        model = train(model, np.tile(fitted, (4, 1)), seed)
    aim = level(Model.from_circuit(adult, fitted), inputs("adult", odours[::2]), seed)
    if not run.quick:
        model = at_level(model, fitted, aim, seed)
    row = {"variant": name, "seed": seed, "threshold": model.circuit.kc.threshold}

    names = recordings.kc_odours(run.quick)
    imaged = kc_scores(*kc_codes(model, inputs(name, names), names, seed), run.quick)
    row |= {"kc_match": imaged[PAIRS], "kc_mean": imaged[MEAN]}
    row["concentration"] = level(model, 2 * held, seed) / level(model, held / 2, seed)
    effective = inputs(name, recordings.effective(ODOURS[1::2])[: run.size(None, 3)])
    row["correlation"] = kc_responses(present(model, effective, seed))["correlation"]
    recording = simulate(model, held, seed)
    row |= {"most": recording.counts().max(), "latency": 1e3 * np.nanmean(recording.latencies())}
    if name not in INPUTS:  # which are other tasks
        counts = simulate(model, task(run, seed)[1], seed).counts()
        row["accuracy"] = scores(counts)["accuracy"]
        for kc_type in ("KCa'b'", "KCab", "KCg") if model.circuit.connectome else ():
            row[f"active_{kc_type}"] = np.mean(counts[:, kcs_of_type(model.circuit, kc_type)] > 0)
    if (
        not any(own.startswith(("wiring", "apl", "readout")) for own in CHANGES[name])
        and not model.history
    ):
        row |= pn_scores(run, name, model, held, seed)
    yield row


def pn_scores(run: Run, name: str, model: Model, held: np.ndarray, seed: int) -> dict[str, float]:
    """On the held-out odours and cells."""
    recorded = recordings.pn_patterns(run.quick)[0][1::2]
    odours = recorded.index.tolist()
    counts = simulate(model, Protocol(inputs(name, odours), repeats=3), seed, pn_spikes=True)
    own = recordings.by_glomerulus(model, counts.counts(group="PN"), odours)[recorded.columns]
    results = {"pn_tuning": recordings.agreement(own - own.mean(), recorded - recorded.mean())}
    responding = responders(present(model, held, seed, pn_spikes=True), "PN")
    results["pn_responding"] = 100 * responding.mean(axis=None)
    if name not in INPUTS:
        trials = recordings.pn_trains(run.quick).query("~fitted")
        trains = recordings.model_trains(model, trials, seed)
        errors = recordings.psth(trains) - recordings.psth(trials)
        factors = recordings.fano_factors(trains)
        results |= {"pn_error": np.sqrt(np.mean(errors**2)), "fano": factors["in a response"]}
        results["fano_at_rest"] = factors["at rest, 2 s"]
        results["cv2"] = recordings.irregularity(trains)
    return results


def draw(table: pd.DataFrame) -> Figure:
    groups = table.groupby("variant", sort=False)
    figure = Figure(figsize=(17, 1.2 + 0.22 * len(groups)))
    axes = figure.subplots(1, len(LABELS), sharey=True)
    for ax, (column, label) in zip(axes, LABELS.items(), strict=True):
        means = groups[column].mean()
        ax.axvline(means.iloc[0], color="0.7")
        ax.errorbar(
            means, range(len(means)), xerr=groups[column].std().fillna(0), fmt="o", color=BLUE
        )
        ax.set_xlabel(label)
    ax.set(yticks=range(len(means)), yticklabels=means.index, ylim=(len(means) - 0.5, -0.5))
    return figure


if __name__ == "__main__":
    main(measure, draw)
