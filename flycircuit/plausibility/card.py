"""The scorecard: each measurement from flies, in data/fly_measurements.csv, beside a model's."""

from contextlib import suppress
from importlib.resources import files

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import t

from flycircuit.analysis.circuit import coverage
from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import kcs_of_type, per_cell
from flycircuit.circuit.circuit import nearest_named
from flycircuit.data import Vectors, load_dataset
from flycircuit.model import Model
from flycircuit.model.model import as_model, circuit_of
from flycircuit.model.network import describe
from flycircuit.model.regime import resolve
from flycircuit.model.trials import trials_of
from flycircuit.parts.compose import time_constants
from flycircuit.plausibility import assays
from flycircuit.plausibility.rules import orco_shift
from flycircuit.recording import Recording
from flycircuit.stimuli.protocol import steady_table
from flycircuit.stimuli.rows import table_for
from flycircuit.support.errors import FlycircuitError, whole_number
from flycircuit.support.resources import progress_bar

MOST_ODOURS = 500
PAIRS = 12  # of odours that are conditioned, for each seed


def scorecard(
    model: Circuit | Model,
    odours: ArrayLike | None = None,
    seed: int = 0,
    *,
    seeds: int = 5,
    jobs: int = 1,
    progress: bool = False,
) -> pd.DataFrame:
    """Tabulate each measurement: the model's mean and 95% interval over seeds, and the fly's.

    Parameters
    ----------
    model : a Circuit or a Model, which runs in Brian2.
    odours : names, or odours × receptors in Hz. By default, the 55 that no KC was fitted on.
    seed, seeds : the first seed and their number. Each has its own noise and odour pairs and, for
        a Circuit, its own wiring.seed.
    jobs, progress : as for `simulate`.

    Returns
    -------
    `basis` says whether a row is imposed, fitted or predicted, and only predictions test a model.
    `shared` marks those that neither `fly` nor `adult` was fitted to. `origin` says whether the
    fly's value was computed from recordings or quoted.

    Examples
    --------
    >>> card = scorecard(Circuit.load("fly"), jobs=2)  # doctest: +SKIP
    >>> card[["quantity", "model", "fly", "matches"]]  # doctest: +SKIP
    """
    circuit = circuit_of(model)
    odours = default_odours(circuit) if odours is None else odours
    rows = steady_table(model, odours, "a scorecard").values.astype(float)
    if not 3 <= len(rows) <= MOST_ODOURS:
        raise FlycircuitError(f"a scorecard takes 3 to {MOST_ODOURS} odours, not {len(rows):,}")
    first, count = whole_number("seed", seed, least=0), whole_number("seeds", seeds, least=2)
    results = []
    with progress_bar("Scorecard", count, "seed", progress) as bar:
        for n in range(count):
            drawn = model
            if isinstance(model, Circuit):
                drawn = model.replace({"wiring.seed": model.wiring.seed + n})
            wired = as_model(drawn, rows)
            results.append(_measure(wired, rows, first + n, jobs))
            bar.update()
    readout = resolve(wired, "readout")
    scripted = readout.release > 0 or readout.apl_start > 0
    return _compare(pd.DataFrame(results), scripted, nearest_named(circuit) == "adult")


def default_odours(circuit: Circuit) -> Vectors:
    """Return the even-numbered odours of Hallem & Carlson, as the circuit looks their names up."""
    odours = load_dataset("odours").take(slice(1, None, 2))
    with suppress(FlycircuitError):  # a hasher takes no names, but it does take any numbers
        return table_for(circuit, odours.names)
    return odours


def held_out_odours() -> np.ndarray:
    """Return the even-numbered odours, which no circuit was fitted on."""
    return load_dataset("odours").values[1::2]


def _measure(model: Model, odours: np.ndarray, seed: int, jobs: int) -> dict[str, float]:
    """Return one seed's value for each key of the table of measurements."""

    def kcs(subject: Model, rows: np.ndarray) -> dict[str, float]:
        return assays.kc_responses(assays.present(subject, rows, seed, jobs))

    blocked = model.replace({"apl.gain": 0})
    recording = assays.present(model, odours, seed, jobs, pn_spikes=True)
    intact, without_apl = assays.kc_responses(recording), kcs(blocked, odours)
    pns = assays.pn_responses(recording, model)
    shuffled = np.random.default_rng(seed).permutation(odours)
    weak, strong, mixed = (
        kcs(model, rows)["responding"]
        for rows in (odours / 2, odours * 2, shuffled + np.roll(shuffled, 1, axis=0))
    )
    totals = coverage(model)["total"]
    return {
        "kc_responding": intact["responding"],
        "kc_in_a_trial": intact["responding_in_a_trial"],
        "kc_repeats": intact["between_trials"],
        "ab_spikes": _spikes_of(recording, "KCab"),
        "apbp_spikes": _spikes_of(recording, "KCa'b'"),
        "kc_spontaneous": intact["spontaneous"],
        **{f"pn_{name}": value for name, value in pns.items()},
        **_cells(model, odours),
        "inputs": totals["edges"] / totals["KCs"],
        **{name.lower(): totals[name] for name in ("PNs", "glomeruli", "KCs")},
        "sparseness": intact["sparseness"],
        "sparseness_blocked": without_apl["sparseness"],
        "correlation": intact["correlation"],
        "correlation_blocked": without_apl["correlation"],
        "concentration": _ratio(strong, weak),
        "mixture": _ratio(mixed, intact["responding"]),
        "orco": 100 * orco_shift(model.circuit, seed),
        **_learning(model, blocked, odours, seed, jobs),
    }


def _cells(model: Model, odours: np.ndarray) -> dict[str, float]:
    """Read the cells' properties from their equations. A KC's membrane is its variable v."""
    network = describe(model, trials_of(model, odours, "readout"))
    kc = network.groups["KC"]
    taus = time_constants(network, "KC")
    synaptic, membrane = (round(1e3 * np.median(taus.get(name, np.nan)), 4) for name in ("u", "v"))
    if "v" in kc.equations and not kc.equations["v"].stored:  # it follows its input at once
        membrane = synaptic
    return {
        "epsp": float(np.maximum(synaptic, membrane)),  # the slower filter sets the decay
        "soma": membrane,
        "apl_graded": float("spike" not in network.groups["APL"].events),
        "apl_local": float(network.sizes["APL"] > 1 and "kc_apl" in model.circuit.parts),
    }


def _learning(
    model: Model, blocked: Model, odours: np.ndarray, seed: int, jobs: int
) -> dict[str, float]:
    """Run the experiments on conditioning and novelty."""

    def fallen(subject: Model, task: str, pairing: str = "paired") -> np.ndarray:
        return assays.falls(assays.condition_all(subject, tasks[task], seed, pairing, jobs))

    tasks = assays.draw_tasks(odours, min(PAIRS, len(odours) // 3), seed)
    results = dict(zip(("paired", "other"), fallen(model, "pure"), strict=True))
    results["backward"] = fallen(model, "pure", "backward")[0]
    similar, dissimilar = (
        _ratio(*(np.subtract(*fallen(subject, task)) for subject in (blocked, model)))
        for task in ("similar", "dissimilar")
    )
    results["similar"], results["novelty"] = 100 * _ratio(similar, dissimilar), np.nan
    if per_cell(model.circuit, "mbon", "novelty").any():
        spikes = assays.familiarise(model, [pair[0] for pair in tasks["pure"]], seed, 2)
        results["novelty"] = 100 * _ratio(spikes[1], spikes[0])
    return results


def _spikes_of(recording: Recording, kc_type: str) -> float:
    """Return the spikes in a response of one type of KC, or of all if the circuit lacks it."""
    try:
        kcs = np.array(kcs_of_type(recording.circuit, kc_type))
    except FlycircuitError:
        kcs = np.arange(recording.circuit.kc.count)
    return assays.kc_responses(recording, kcs)["spikes"]


def _ratio(a: float, b: float) -> float:
    return a / b if b > 0 else np.nan


def _compare(results: pd.DataFrame, is_scripted: bool, is_adult: bool) -> pd.DataFrame:
    """Set the results, seeds × keys, beside the fly's. A value that any seed lacks is a failure."""
    with (files("flycircuit.data") / "fly_measurements.csv").open(encoding="utf-8") as file:
        facts = pd.read_csv(file, comment="#", index_col="key", keep_default_na=False)
    values = results[facts.index].astype(float)
    mean = values.mean(skipna=False)
    margin = t.ppf(0.975, len(values) - 1) * values.sem(skipna=False)
    basis = facts["basis"].mask(facts["fitted_in_adult"] & is_adult, "fitted")
    basis["orco"] = "imposed" if values["orco"].eq(0).all() else "predicted"  # by fixed weights
    card = facts[["quantity", "unit"]].assign(
        model=mean,
        model_low=mean - margin,
        model_high=mean + margin,
        seeds=len(values),
        **facts[["fly", "fly_low", "fly_high"]],
        matches=mean.between(facts["fly_low"], facts["fly_high"]),
        basis=basis.mask(facts["scripted"] & is_scripted, "imposed"),
        shared=facts["basis"].eq("predicted") & ~facts["fitted_in_adult"],
        **facts[["source", "origin"]],
        checked_against_paper=False,
    )
    return card.reset_index(drop=True)
