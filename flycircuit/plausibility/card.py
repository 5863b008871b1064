"""Each measurement of the fly, beside the model's."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import t

from flycircuit.analysis.circuit import coverage
from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import kcs_of_type, per_cell
from flycircuit.data import Vectors, load_dataset
from flycircuit.model import Model
from flycircuit.model.model import as_model, checked_table
from flycircuit.model.network import describe
from flycircuit.model.regime import resolve
from flycircuit.model.trials import trials_of
from flycircuit.parts.compose import time_constants
from flycircuit.plausibility.assays import (
    condition_all,
    draw_tasks,
    falls,
    familiarise,
    kc_responses,
    pn_responses,
    present,
)
from flycircuit.recording import Recording
from flycircuit.stimuli.rows import table_for
from flycircuit.support.errors import FlycircuitError, whole_number
from flycircuit.support.resources import progress_bar

# -- What has been measured in flies, with a row for each independent measurement.
#
# A "computed" value comes from the authors' recordings. A "quoted" one is second-hand, and was not
# checked against its paper.

TURNER = "Turner, Bazhenov & Laurent 2008"
HONEGGER = "Honegger, Campbell & Turner 2011"
LI, LIN, HIGE = "Li et al. 2020", "Lin et al. 2014", "Hige et al. 2015"
AMIN, SHIMIZU = "Amin et al. 2020", "Shimizu & Stopfer 2017"
HATTORI, HONG = "Hattori et al. 2017", "Hong lab, with Yang et al. 2023"
IMPOSED, FITTED, PREDICTED = "imposed", "fitted", "predicted"


class Fact(NamedTuple):
    """A model matches from `low` to `high`. `basis` is that of `fly`, which runs freely."""

    quantity: str
    unit: str
    fly: str
    low: float
    high: float
    source: str
    basis: str
    scripted: bool = False  # whether a scripted readout imposes it

    @property
    def origin(self) -> str:
        return "computed" if self.source in (SHIMIZU, HATTORI, HONG) else "quoted"


def _spread(mean: float, deviation: float) -> tuple[str, float, float]:
    return f"{mean:g} ± {deviation:g}", max(0, mean - deviation), mean + deviation


def _about(value: float) -> tuple[str, float, float]:
    """Where the source gives no spread, we allow a factor of 1.5."""
    return f"about {value:g}", value / 1.5, value * 1.5


def _near_all(value: float, whole: float) -> tuple[str, float, float]:
    """The same factor, on what a value near its limit lacks."""
    return f"about {value:g}", whole - (whole - value) * 1.5, whole - (whole - value) / 1.5


FACTS = {
    "kc_responding": Fact("KCs that respond", "%", *_spread(6, 5), TURNER, FITTED, True),
    "kc_in_a_trial": Fact("KCs active in one trial", "%", *_about(20), HONEGGER, PREDICTED, True),
    "kc_repeats": Fact(
        "KC correlation between trials", "", *_spread(0.69, 0.09), HONG, PREDICTED, True
    ),
    "ab_spikes": Fact("Spikes in a response, αβ", "", *_spread(2.2, 1.2), TURNER, FITTED, True),
    "apbp_spikes": Fact("Spikes in a response, α′β′", "", *_spread(4.9, 3), TURNER, FITTED, True),
    "kc_spontaneous": Fact("KC rate in clean air", "Hz", *_spread(0.1, 0.4), TURNER, FITTED, True),
    "pn_responding": Fact("PNs that respond", "%", *_spread(59, 14), TURNER, PREDICTED),
    "pn_spontaneous": Fact("PN rate in clean air", "Hz", *_spread(4.6, 4.2), TURNER, IMPOSED),
    "pn_onset": Fact(
        "PN rate at onset", "Hz", "100 to 200", 100, 200, "Bhandawat et al. 2007", IMPOSED
    ),
    "pn_decay": Fact("PN rate at 0.5 s, of its peak", "%", *_near_all(70, 100), SHIMIZU, IMPOSED),
    "pn_fano": Fact("PN Fano factor in a response", "", *_about(0.18), SHIMIZU, IMPOSED),
    "pn_fano_at_rest": Fact("PN Fano factor in clean air", "", *_about(2.3), SHIMIZU, IMPOSED),
    "epsp": Fact("Decay of a KC's EPSP", "ms", *_spread(11.5, 5.3), TURNER, IMPOSED),
    "soma": Fact("KC membrane time constant", "ms", "over 200", 200, float("inf"), TURNER, IMPOSED),
    "inputs": Fact("Inputs of a KC", "", *_about(6), LI, IMPOSED),
    "coactive": Fact(
        "Active inputs of a responding KC", "", *_about(4), "Gruntman & Turner 2013", FITTED
    ),
    "pns": Fact("PNs", "", *_about(150), LI, IMPOSED),
    "glomeruli": Fact("Glomeruli", "", *_about(51), LI, IMPOSED),
    "kcs": Fact("KCs", "", *_about(2000), LI, IMPOSED),
    "apl_graded": Fact("APL is graded (1 = yes)", "", "yes", 1, 1, AMIN, IMPOSED),
    "apl_local": Fact("APL inhibits locally (1 = yes)", "", "yes", 1, 1, AMIN, IMPOSED),
    "sparseness": Fact("Sparseness, APL intact", "", *_near_all(0.97, 1), LIN, FITTED, True),
    "sparseness_blocked": Fact(
        "Sparseness, APL blocked", "", "0.86 to 0.89", 0.86, 0.89, LIN, PREDICTED
    ),
    "correlation": Fact("Odour correlation, APL intact", "", *_about(0.1), LIN, PREDICTED),
    "correlation_blocked": Fact(
        "Odour correlation, APL blocked", "", *_about(0.22), LIN, PREDICTED
    ),
    "concentration": Fact(
        "Responders at 2× over 0.5× input", "×", *_about(1), HONEGGER, PREDICTED, True
    ),
    "mixture": Fact(
        "Responders to a mixture over its parts", "×", *_about(1.22), HONEGGER, PREDICTED, True
    ),
    "paired": Fact("MBON's fall, paired odour", "%", *_near_all(80, 100), HIGE, FITTED),
    "other": Fact("MBON's fall, other odour", "%", *_about(25), HIGE, PREDICTED),
    "novelty": Fact("Novelty left at a second meeting", "%", *_about(41), HATTORI, IMPOSED),
    # The papers give these two in words, and the bounds are ours.
    "backward": Fact("MBON's fall, backward pairing", "%", "none", -10, 10, HIGE, IMPOSED),
    "similar": Fact(
        "Contrast left without APL, similar over dissimilar", "%", "lost", -50, 50, LIN, PREDICTED
    ),
}
# The further rows that `adult` was fitted to, or to something close.
FITTED_IN_ADULT = {
    *("pn_onset", "pn_decay", "pn_fano", "pn_fano_at_rest"),
    *("sparseness_blocked", "correlation", "novelty"),
}


# -- Each measurement of the fly, beside the model's.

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
    """A row for each measurement: the model's mean and 95% interval over seeds, and the fly's.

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
    circuit = model if isinstance(model, Circuit) else as_model(model, []).circuit
    rows = checked_table(model, default_odours(circuit) if odours is None else odours).values
    rows = rows.astype(float)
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
    return _compare(pd.DataFrame(results), scripted, circuit.input.transform == "receptors")


def headline(card: pd.DataFrame) -> str:
    predictions = card["matches"][card["basis"] == PREDICTED]
    return f"{predictions.sum()} of {len(predictions)} predictions match"


def default_odours(circuit: Circuit) -> Vectors:
    """Hallem & Carlson's even-numbered odours, from DoOR for a circuit with receptor neurons."""
    odours = load_dataset("odours").take(slice(1, None, 2))
    return table_for(circuit, odours.names) if circuit.input.transform == "receptors" else odours


def held_out_odours() -> np.ndarray:
    """The even-numbered odours, which no circuit was fitted on."""
    return load_dataset("odours").values[1::2]


def _measure(model: Model, odours: np.ndarray, seed: int, jobs: int) -> dict[str, float]:
    def kcs(own: Model, rows: np.ndarray) -> dict[str, float]:
        return kc_responses(present(own, rows, seed, jobs))

    blocked = model.replace({"apl.gain": 0})
    recording = present(model, odours, seed, jobs, pn_spikes=True)
    intact, free, pns = (
        kc_responses(recording),
        kcs(blocked, odours),
        pn_responses(recording, model),
    )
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
        "pn_responding": pns["responding"],
        "pn_spontaneous": pns["spontaneous"],
        "pn_onset": pns["onset_rate"],
        **{f"pn_{name}": pns[name] for name in ("decay", "fano", "fano_at_rest")},
        **_cells(model, odours),
        "inputs": totals["edges"] / totals["KCs"],
        "coactive": pns["inputs_of_a_responder"],
        **{name.lower(): totals[name] for name in ("PNs", "glomeruli", "KCs")},
        "sparseness": intact["sparseness"],
        "sparseness_blocked": free["sparseness"],
        "correlation": intact["correlation"],
        "correlation_blocked": free["correlation"],
        "concentration": _ratio(strong, weak),
        "mixture": _ratio(mixed, intact["responding"]),
        **_learning(model, blocked, odours, seed, jobs),
    }


def _cells(model: Model, odours: np.ndarray) -> dict[str, float]:
    """What the parts' equations say of the cells. A KC's membrane is its variable v."""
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
    def fallen(own: Model, task: str, pairing: str = "paired") -> np.ndarray:
        return falls(condition_all(own, tasks[task], seed, pairing, jobs))

    tasks = draw_tasks(odours, min(PAIRS, len(odours) // 3), seed)
    results = dict(zip(("paired", "other"), fallen(model, "pure"), strict=True))
    results["backward"] = fallen(model, "pure", "backward")[0]
    similar, dissimilar = (
        _ratio(*(np.subtract(*fallen(own, task)) for own in (blocked, model)))
        for task in ("similar", "dissimilar")
    )
    results["similar"], results["novelty"] = 100 * _ratio(similar, dissimilar), np.nan
    if per_cell(model.circuit, "mbon", "novelty").any():
        spikes = familiarise(model, [pair[0] for pair in tasks["pure"]], seed, 2)
        results["novelty"] = 100 * _ratio(spikes[1], spikes[0])
    return results


def _spikes_of(recording: Recording, kc_type: str) -> float:
    """In a circuit without this type, all KCs stand in for it."""
    try:
        kcs = np.array(kcs_of_type(recording.circuit, kc_type))
    except FlycircuitError:
        kcs = np.arange(recording.circuit.kc.count)
    return kc_responses(recording, kcs)["spikes"]


def _ratio(a: float, b: float) -> float:
    return a / b if b > 0 else np.nan


def _compare(results: pd.DataFrame, scripted: bool, adult: bool) -> pd.DataFrame:
    """A value that is undefined in any seed, such as the spikes of no responder, is a failure."""
    rows = []
    for key, fact in FACTS.items():
        values = results[key].to_numpy(float)
        mean, error = values.mean(), values.std(ddof=1) / np.sqrt(len(values))
        margin = t.ppf(0.975, len(values) - 1) * error
        basis = FITTED if adult and key in FITTED_IN_ADULT else fact.basis
        rows.append(
            {
                "quantity": fact.quantity,
                "unit": fact.unit,
                "model": mean,
                "model_low": mean - margin,
                "model_high": mean + margin,
                "seeds": len(values),
                "fly": fact.fly,
                "fly_low": fact.low,
                "fly_high": fact.high,
                "matches": bool(fact.low <= mean <= fact.high),
                "basis": IMPOSED if scripted and fact.scripted else basis,
                "shared": fact.basis == PREDICTED and key not in FITTED_IN_ADULT,
                "source": fact.source,
                "origin": fact.origin,
                "checked_against_paper": False,
            }
        )
    return pd.DataFrame(rows)
