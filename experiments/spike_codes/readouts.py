"""Two readouts of one model, and the five codes that a recording of either gives."""

import dataclasses
import warnings
from typing import Any

import numpy as np
import pandas as pd

from experiments.common.harness import Rows, Run
from experiments.common.image_sets import task
from flycircuit import FlycircuitWarning, Model, Recording, SoftHash, simulate
from flycircuit.analysis import compare_codes, reliability, retrieval_score, spike_costs
from flycircuit.model.regime import resolve
from flycircuit.plotting.style import BLUE, GREEN, ORANGE, PINK, RED

K = 64
STYLES = {
    "first k": (RED, "o-"),
    "top k by count": (BLUE, "s-"),
    "all that fired": (ORANGE, "^-"),
    "counts": (GREEN, "D-"),
    "latencies": (PINK, "v-"),
}
FIRINGS = {"regular": "Regular PNs", "poisson": "Poisson PNs"}
COSTS = {
    "time_ms": "time (ms)",
    "kc_spikes": "KC spikes",
    "synaptic_events": "synaptic events",
}
STOPS = (0.08, 0.1, 0.125, 0.15, 0.2, 0.3, 0.45)  # s, in the sustained readout


def sustained(model: Model, rows: np.ndarray) -> Model:
    """A readout in which about k KCs keep firing, at 30 Hz on average, so that counts differ.

    Adaptation makes a KC's rate proportional to its drive less the inhibition. APL leaks at a
    steady speed, so it comes to rest where the KCs' spikes make up for that.
    """
    ranked = -np.sort(-model.drives(rows), axis=1)
    excess = np.median(np.sum(ranked[:, :K] - ranked[:, K, None], axis=1))
    level, band = np.median(ranked[:, K]), model.calibration.at(K, "band")
    speed, total = band / 0.01, 30 * K  # both for each second
    changes = {
        "tau": "20 ms",
        "settle": "60 ms",
        "duration": f"{STOPS[-1]} s",
        "adaptation_tau": "30 ms",
        "adaptation": excess / (total * 0.03),
        "apl_start": level + 4 * band,
        "apl_tau": "10 s",
        "apl_rest": level - 10 * speed,
        "apl_step": speed / total,
    }
    return model.replace({"readout": changes})


def lesioned(model: Model, readout: str, apl: str) -> Model:
    """Without feedback, a fixed level takes APL's place: the median k-th drive, the kindest one."""
    level = model.calibration.at(K, "median")
    if apl == "silent":
        intact = resolve(model, "readout")
        changes = {"adaptation": intact.adaptation, "duration": f"{intact.steps * intact.dt} s"}
        changes["settle"] = "0 s"  # with no hold, the strongest KCs still reach the level first
        return model.replace({"readout": changes, "apl.gain": 0, "kc.threshold": level})
    if apl == "cut" and readout == "sustained":
        model = model.replace({"readout.apl_rest": level, "readout.apl_tau": "20 ms"})
    return model.replace({"apl.input_gain": int(apl != "cut")})


def five_codes(recording: Recording, stop: float) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore", category=FlycircuitWarning):  # see active_kcs
        return {
            "first k": recording.first_to_fire(K, stop=stop),
            "top k by count": recording.top_by_count(K, stop=stop),
            "all that fired": recording.fired(stop=stop),
            "counts": recording.counts(stop=stop),
            "latencies": earliness(recording.latencies(stop=stop)),
        }


def earliness(latencies: np.ndarray) -> np.ndarray:
    """How long before the trial's k-th KC each one fired, and 0 for the later and the silent.

    Time since the onset would mostly tell how strong the input was.
    """
    ranked = np.sort(latencies, axis=1)[:, : K + 1]
    last = np.fmax.reduce(ranked, axis=1, keepdims=True)
    return np.nan_to_num(last - latencies).clip(min=0)


def results(run: Run, readout: str, firing: str, apl: str = "intact", tau: str = "auto") -> Rows:
    """Each code's scores and costs, kept for all the experiments that need them."""
    shared = dataclasses.replace(run, name="readouts")
    return shared.step(f"{readout}-{firing}-{apl}-{tau}", _results, run, readout, firing, apl, tau)


def _results(run: Run, readout: str, firing: str, apl: str, tau: str) -> Rows:
    images = task(run, "fashion-mnist")
    rows, top = images.queries, run.size(15, 5)  # the same share as 1,000 of 69,000
    model = images.softhash().model_.replace({"code.k": K, "pn.firing": firing, "readout.tau": tau})
    if readout == "sustained":
        model = sustained(model, images.database[:2000])
    model = lesioned(model, readout, apl)

    recording, by_rates = (
        simulate(model, rows, jobs=-1),
        SoftHash.from_fitted(model).transform(rows),
    )
    # PN spikes take much memory, so costs come from a second trial of a few rows of each class.
    few = slice(None, None, 20)
    again = simulate(model, rows[few], seed=1, pn_spikes=True)
    facts = {"readout": readout, "firing": firing, "apl": apl, "tau": tau}
    yield facts | {"code": "rate top k", "retrieval_score": retrieval_score(by_rates, rows, top)}
    end = len(recording.times) * recording.dynamics.dt
    for stop in run.size(STOPS, STOPS[::3])[:-1] * (readout == "sustained"):
        for name, codes in five_codes(recording, stop).items():
            score = {"code": name, "retrieval_score": retrieval_score(codes, rows, top)}
            yield facts | {"whole": False} | score | costs(again, model, name, stop)

    codes, repeats = five_codes(recording, end), five_codes(again, end)
    table = compare_codes(codes, rows, top, reference=by_rates)
    for name, analyses in table.iterrows():
        own = {
            "code": name,
            **analyses,
            "reliability": mean_reliability(codes[name][few], repeats[name]),
        }
        yield facts | {"whole": True} | own | costs(again, model, name, end)


def mean_reliability(first: Any, second: Any) -> float:
    return float(pd.Series(reliability(first, second)).mean())


def costs(recording: Recording, model: Model, code: str, stop: float) -> dict[str, float]:
    """Means for a trial. A code that needs only the first k KCs is done once they fire."""
    stops = np.full(len(recording.names), stop)
    if code in ("first k", "latencies"):
        last = np.sort(recording.latencies(), axis=1)[:, K - (code == "first k")]
        stops = np.fmin(stops, last + recording.dynamics.dt)
    spent = spike_costs(recording, model, stop=stops).mean(numeric_only=True)
    return {"stop_ms": 1e3 * stop, "time_ms": 1e3 * stops.mean(), **spent}
