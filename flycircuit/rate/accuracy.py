"""Hold the rate twin to its stated error, which is 10% in the total of its spikes.

Within ranges that were measured against Brian2, it is trusted. Anywhere else, some of the same
trials run in spikes, and the twin's result is refused unless it agrees with them.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.model import Model
from flycircuit.model.calibration import common_threshold
from flycircuit.model.network import describe
from flycircuit.model.trials import Trials, trial_keys
from flycircuit.parts import APL, KC, PN, adult, streaming
from flycircuit.parts.compose import Network
from flycircuit.rate.twins import TwinNetwork, running_parts
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.resources import progress_bar

MOST_ERROR = 0.1
_STANDARD_ERRORS = 2.5  # by which a check must clear that limit
_ROUNDS, _LEAST_TRIALS, _MOST_TRIALS = 16, 64, 512  # of a check, and the trials in each round

Ranges = Mapping[str, tuple[float, float]]

# The lowest and highest of what `_measures` defines. experiments/checks/ has their test.
_ANY_FLY: Ranges = {
    "kcs": (400, np.inf),
    "claws": (3, 14),
    "weight": (0, np.inf),
    "rho": (0.5, 20),
    "step": (0.005, 0.1),
    "feedback": (0, 0.6),
    "apl_tau": (0.5, 30),
    "scripted": (0, 0),
    "overlap": (0, 0.1),
    "unevenness": (0, 3),
}
_FLY: Ranges = {
    **_ANY_FLY,
    "irregularity": (1, 1),
    "jump": (1.5, 5),
    "large_jump": (0, 6.1),
    "largest_jump": (0, 7.7),
    "adaptation": (0.9, 1.6),
    "adaptation_tau": (2.5, 10),
    "length": (4, np.inf),
    "rate": (0.1, 10),
}
_FLY_IN_TIME: Ranges = {**_FLY, "feedback": (0.1, 0.6), "rate": (0.2, 10)}
_QUICK_ADULT: Ranges = {  # whose KCs recover from a spike as fast as their input decays
    **_ANY_FLY,
    "irregularity": (0.2, 0.5),
    "jump": (2, 6.5),
    "large_jump": (0, 7.5),
    "adaptation": (0.15, 0.8),
    "adaptation_tau": (0.7, 4),
    "length": (8, np.inf),
    "rate": (0.1, 8),
    "feedback": (0.02, 0.6),
    "drift": (0, 0.03),
    "variability": (0, 0.1),
    "spikes": (25, np.inf),  # of which a rare drift of the PNs could otherwise be most
    "largest_claw_share": (0, 0.42),
    "epsp_over_threshold": (0, 0.36),
}
_ADULT: Ranges = {
    **_QUICK_ADULT,
    "jump": (7.5, 14),
    "large_jump": (0, 16),
    "adaptation": (0.1, 0.3),
    "length": (20, 100),
    "rate": (0.05, 8),
    "adaptation_tau": (15, 80),
    "apl_tau": (10, 100),
    "feedback": (0.008, 0.1),
    "drift": (0, 0.06),
}
_SOFTMAX: Ranges = {  # `softhash` as it learns
    "adaptation": (0, 0),
    "jump": (0, 0.2),
    "feedback": (0, 0.3),
    "length": (3, np.inf),
    "spikes": (50, np.inf),
}
_RAMP: Ranges = {  # and as it reads a code
    "irregularity": (0, 0),
    "automatic": (1, 1),
    "carried": (0, 0),  # inhibition falls only in a trial that starts afresh
    "feedback": (0.05, 1),
    "length": (3, np.inf),
    "codes": (1, np.inf),
}
_STREAM: Ranges = {"windows": (6, np.inf), "held": (0.95, 1.2), "k": (8, np.inf)}
# By the PN, the KC and APL.
_MEASURED: dict[tuple[Any, ...], list[Ranges]] = {
    (PN, KC, APL): [{**_FLY, "steady": (1, 1)}, _FLY_IN_TIME, _SOFTMAX, _RAMP],
    (adult.DYNAMIC_PN, KC, APL): [_ADULT, _QUICK_ADULT],
    (PN, streaming.KC, streaming.APL): [_STREAM],
}


class Inaccurate(FlycircuitError):
    """The twin does not agree with Brian2's spikes."""


def require_accuracy(
    twins: TwinNetwork, totals: np.ndarray, edges: np.ndarray, group: str, steady: bool = False
) -> None:
    """Refuse the twin's `totals`, each trial's spikes between two steps, if they may be 10% off."""
    trials, values = twins.trials, twins.network.values
    if not is_trusted(trials, values, float(np.mean(totals)), edges, group, steady):
        check_in_spikes(twins.model, trials, values, totals, edges, group)


def is_trusted(
    trials: Trials,
    values: Mapping[str, Any],
    total: float,
    edges: np.ndarray,
    group: str = "KC",
    steady: bool = False,
) -> bool:
    """Return whether a twin that expects `total` spikes in the mean trial has been measured."""
    parts = running_parts(trials.circuit)
    pn, *_ = cells = [with_twin(parts.pop(slot)) for slot in ("pn", "kc", "apl")]
    if edges[0] == edges[1]:
        return True
    if group == "PN":  # these two means are exact, and a regular PN's is rounded to whole spikes
        if pn == with_twin(adult.DYNAMIC_PN):
            return bool(values["PN.transforms"] or not trials.signed)
        return pn == with_twin(PN) and values["PN.irregular"]
    is_one_loop = list(parts.values()) in ([], [adult.LOCAL_APL])
    if group != "KC" or not is_one_loop or not values.get("PN.transforms", 1):
        return False
    measured = next((r for key, r in _MEASURED.items() if cells == list(map(with_twin, key))), [])
    measures = _measures(trials, values, total, edges) | {"steady": steady} if measured else {}
    return any(_lies_within(measures, ranges) for ranges in measured)


def check_in_spikes(
    model: Model,
    trials: Trials,
    values: Mapping[str, Any],
    totals: np.ndarray,
    edges: np.ndarray,
    group: str = "KC",
) -> None:
    """Run rounds of the trials in Brian2 until it is clear whether `totals` agree with them."""
    generator, network = np.random.default_rng(0), describe(model, trials)
    frozen = {name: values.get(name, value) for name, value in network.values.items()}
    network = dataclasses.replace(network, values=frozen)
    counted, expected = np.empty(0), np.empty(0)
    for turn in range(_ROUNDS):
        if trials.dynamics.carry or network.learning:  # so an error may grow from trial to trial
            order = np.arange(trials.count)
        else:
            size = min(max(trials.count, _LEAST_TRIALS << turn), _MOST_TRIALS)
            repeats = -(-size // trials.count)  # whole passes, so that each trial counts equally
            order = np.tile(generator.permutation(trials.count)[:size], repeats)
        counted = np.append(
            counted, _spike_totals(model, trials, network, order, edges, group, turn)
        )
        expected = np.append(expected, totals[order])
        if len(counted) < 8:
            continue
        if not counted.any() and expected.sum() < 1:
            return  # both are silent
        spikes = max(counted.sum(), 1)
        ratio = expected.sum() / spikes
        margin = _STANDARD_ERRORS * np.linalg.norm(expected - ratio * counted) / spikes
        if abs(ratio - 1) + margin <= MOST_ERROR:
            return
        if abs(ratio - 1) - margin > MOST_ERROR or margin < MOST_ERROR / 8:
            break
    raise Inaccurate(
        f"the rate twin cannot be held to {MOST_ERROR:.0%} here: it expects {expected.mean():.3g} "
        f"{group} spikes in a trial, where {len(counted)} trials in Brian2 gave "
        f"{counted.mean():.3g}; use the spiking engine (simulate, or --engine spiking)"
    )


def with_twin(part: Any) -> tuple[Any, Any]:
    """Return what a measurement holds for: a part's lines together with its twin."""
    return part, part.twin


def _lies_within(measures: Mapping[str, Any], ranges: Ranges) -> bool:
    return all(
        low <= np.min(measures[name]) and np.max(measures[name]) <= high
        for name, (low, high) in ranges.items()
    )


def _measures(
    trials: Trials, values: Mapping[str, Any], total: float, edges: np.ndarray
) -> dict[str, Any]:
    """Return what the twin's error depends on: drives over the temperature, times over tau."""
    circuit, dynamics, weights = trials.circuit, trials.dynamics, values["PN_KC.w"]
    steps, k = edges[1] - edges[0], circuit.code.k
    if dynamics.window:
        windows = steps / dynamics.window
        return {"windows": windows, "held": total / (k * windows), "k": k}
    norms = np.sqrt(np.einsum("ij,ij->i", weights, weights))
    typical, large, largest = np.quantile(norms, [0.5, 0.95, 0.999])
    jump = max(values["PN_KC.jump"] * float(typical), 1e-30)  # of a KC's drive, at a PN's spike
    strongest = weights.max(axis=1)
    large_epsp = values["PN_KC.jump"] * np.quantile(strongest, 0.95)
    living = np.count_nonzero(values["KC.alive"])
    charges = values["KC_APL.charge"]
    loop_gain = np.mean(charges) * np.mean(values["APL_KC.strength"])
    readout = vars(circuit.readout)
    fitted = [name for name in readout if name not in ("baseline", "rho", "adaptation_tau")]
    pn = {name[3:]: value for name, value in values.items() if name.startswith("PN.")}
    return {
        "kcs": living,
        "claws": np.count_nonzero(weights) / len(weights),
        "weight": weights.min(),
        # Where one claw can fire a KC, the tail of its noise is unlike that of the twin.
        "largest_claw_share": np.mean(np.square(strongest / norms.clip(1e-30))),
        "epsp_over_threshold": large_epsp / max(common_threshold(circuit), 1e-30),
        # The twin takes APL's level to be smooth. It is not if the KCs share their noise, as they
        # do with few PNs, or if a few of them give most of its charge.
        "overlap": np.sum(np.square((1 / norms.clip(1e-30)) @ weights / len(weights))),
        "unevenness": np.mean(np.square(charges)) / max(np.mean(charges) ** 2, 1e-30),
        "irregularity": pn.get("irregularity", pn.get("irregular")),
        "variability": pn.get("variability", 0),
        "drift": np.max(pn.get("resting", 0)) * np.sqrt(np.expm1(pn.get("drift", 0) ** 2)),
        "large_jump": values["PN_KC.jump"] * large / dynamics.temperature,
        "largest_jump": values["PN_KC.jump"] * largest / dynamics.temperature,
        "jump": jump / dynamics.temperature,
        "adaptation": values["KC.adaptation_step"] / jump,
        "adaptation_tau": dynamics.adaptation_tau / dynamics.tau,
        "apl_tau": dynamics.apl_tau / dynamics.tau,
        "feedback": loop_gain / dynamics.temperature,
        "rho": dynamics.rho * dynamics.tau,
        "step": dynamics.dt / dynamics.tau,
        "scripted": bool(dynamics.release or dynamics.apl_start or dynamics.apl_rest),
        "automatic": trials.regime == "readout" and all(readout[name] is None for name in fitted),
        "carried": dynamics.carry,
        "length": steps * dynamics.dt / dynamics.tau,
        "rate": total / (max(living, 1) * steps * dynamics.dt),  # of the mean KC, in Hz
        "spikes": total,
        "codes": total / k,
    }


def _spike_totals(
    model: Model,
    trials: Trials,
    network: Network,
    order: np.ndarray,
    edges: np.ndarray,
    group: str,
    seed: int,
) -> np.ndarray:
    """Count Brian2's spikes between two steps in each trial of `order`."""
    # These are slow to import, and a trusted twin does not need them.
    from flycircuit.recording.spikes import take_spikes
    from flycircuit.spiking.crowding import Crowding
    from flycircuit.spiking.runner import Runner
    from flycircuit.spiking.shape import ALWAYS_TRACED, require_network

    def count(chunk: slice) -> np.ndarray:
        keys = trial_keys(seed, range(chunk.start, chunk.stop))
        outputs = runner.run({"stimuli": trials.frames(order[chunk]), "keys": keys})
        runner.hand_on(outputs, len(keys))
        spikes = take_spikes(outputs, group, trials.dynamics)
        if group == "KC":
            crowding.add(spikes)
        within = (spikes.step >= edges[0]) & (spikes.step < edges[1])
        return np.bincount(spikes.trial[within], minlength=len(keys))

    bytes_free = require_network(model, 1)
    with progress_bar("Checking in spikes", len(order), "trial", shown=False) as bar:
        # With APL traced, this is the program of `simulate`.
        runner = Runner(network, trials, bar, bytes_free, ALWAYS_TRACED, inputs=group == "PN")
        crowding = Crowding(trials)
        totals = np.concatenate(runner.map(count, len(order), 1))
    crowding.check()
    return totals
