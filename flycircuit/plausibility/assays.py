"""Physiologists' experiments on flies, run on a model in Brian2.

`present` records responses to odours, which `kc_responses` and `pn_responses` measure. `condition`
pairs an odour with dopamine, as Hige et al. (2015) and Lin et al. (2014) did.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from flycircuit.analysis.codes import population_sparseness, stimulus_correlations
from flycircuit.analysis.responses import WARM_UP, baseline_counts, by_stimulus, responders
from flycircuit.circuit.cells import per_cell
from flycircuit.model import Model
from flycircuit.model.regime import resolve
from flycircuit.recording import Recording
from flycircuit.spiking.engine import mbon_responses, simulate
from flycircuit.stimuli.protocol import Protocol
from flycircuit.support.errors import unknown

REPEATS = 6
IMAGING_DEVIATIONS = 2.33  # above baseline: the criterion of Honegger et al., where Turner's is 3.5
PAIRINGS = ("paired", "unpaired", "backward")
TESTS = 3  # trials of each odour, before and after
ODOUR, WINDOW = 1.0, 1.4  # s that an odour lasts, and in which the MBON's spikes count


def present(
    model: Model, odours: np.ndarray, seed: int, jobs: int = 1, pn_spikes: bool = False
) -> Recording:
    """Record six trials of each odour, with a baseline that is long enough for `responders`."""
    timing = resolve(model, "readout")
    baseline = (round(WARM_UP / timing.dt) + timing.steps - timing.onset) * timing.dt
    protocol = Protocol(odours, repeats=REPEATS, baseline=f"{baseline} s")
    return simulate(model, protocol, seed, jobs=jobs, pn_spikes=pn_spikes)


def kc_responses(recording: Recording, kcs: np.ndarray | slice = slice(None)) -> dict[str, float]:
    """Measure how sparse, reliable and correlated the responses of `kcs` are, over all odours."""
    reliable = responders(recording).to_numpy()[:, kcs]
    counts = by_stimulus(recording.counts(), recording).to_numpy()[:, kcs]
    pairs = stimulus_correlations(counts)[np.triu_indices(len(counts), 1)]
    single, rest = recording.counts()[:, kcs], baseline_counts(recording)[:, kcs]
    bar = rest.mean(axis=0) + IMAGING_DEVIATIONS * rest.std(axis=0, ddof=1)
    names = np.array(recording.names)
    repeats = np.triu(names[:, None] == names, 1)
    return {
        "responding": 100 * reliable.mean(),
        "responding_in_a_trial": 100 * np.mean(single > bar),
        "between_trials": _mean(stimulus_correlations(single)[repeats]),
        "spikes": _mean(counts[reliable]),
        "spontaneous": rest.mean() / _duration(recording),
        "sparseness": _mean(population_sparseness(counts)),
        "correlation": _mean(pairs),
    }


def pn_responses(recording: Recording, model: Model) -> dict[str, float]:
    """Measure the PNs' responses, and how many responding PNs reach a responding KC.

    The onset rate is that of each odour's strongest tenth of PNs, in the first 100 ms. Their decay
    is from their best tenth of the odour to its last. Fano factors are medians.
    """
    pns, kcs = (responders(recording, group).to_numpy() for group in ("PN", "KC"))
    window = min(0.1, _duration(recording))
    onset = by_stimulus(recording.counts(0, window, "PN"), recording).to_numpy() / window
    strongest = np.argsort(onset, axis=1)[:, -max(1, onset.shape[1] // 10) :]

    def of_strongest(by_trial: np.ndarray) -> np.ndarray:
        """Return repeats × odours × the odour's strongest PNs."""
        return np.take_along_axis(by_trial.reshape(-1, *onset.shape), strongest[None], axis=2)

    edges = np.linspace(0, _duration(recording), 11)
    course = [of_strongest(recording.counts(a, b, "PN")).mean() for a, b in pairwise(edges)]
    return {
        "decay": 100 * course[-1] / max(course) if max(course) else np.nan,
        "fano": _fano(of_strongest(recording.counts(group="PN"))),
        "fano_at_rest": _fano(baseline_counts(recording, "PN")),
        "responding": 100 * pns.mean(),
        "spontaneous": baseline_counts(recording, "PN").mean() / _duration(recording),
        "onset": np.take_along_axis(onset, strongest, axis=1).mean(),
        "coactive": _mean((pns.astype(np.float32) @ model.synapses.T)[kcs]),
    }


def condition(
    model: Model, trained: np.ndarray, other: np.ndarray, seed: int, pairing: str = "paired"
) -> np.ndarray:
    """Count the MBON's mean spikes before and after a pairing (rows), to two odours (columns).

    Paired pulses begin 0.2 s into the odour, and backward ones end 0.5 s before it. Unpaired ones
    begin 4.8 s into it, long after its end. The fly's trials were far apart, so each begins at
    rest: only the MBON's weights carry over, and not the PNs' depression or any eligibility.
    """
    if pairing not in PAIRINGS:
        raise unknown("pairing", pairing, PAIRINGS)
    train = (model.circuit.mbon.pulses - 1) * model.circuit.mbon.period
    first = {"paired": 0.2, "unpaired": 4.8, "backward": -0.5 - train}[pairing]
    tests = [("trained", trained), ("other", other)] * TESTS
    protocol = Protocol(
        [*tests, ("training", trained), *tests],
        baseline=f"{max(0.3, -first)} s",
        duration=ODOUR,
        after=f"{max(WINDOW, first + train + 0.3) - ODOUR} s",
    )
    dopamine = [None] * len(tests) + [first] + [None] * len(tests)
    taught = per_cell(model.circuit, "mbon", "valence").argmax()  # by punishment: adult's MBON11
    spikes = _evoked(model, protocol, seed, dopamine)[:, taught]
    return np.delete(spikes, len(tests)).reshape(2, TESTS, 2).mean(axis=1)


def familiarise(model: Model, odours: Sequence[Any], seed: int, times: int = 10) -> np.ndarray:
    """Count the spikes of the MBON that tells novelty at each meeting, summed over odours.

    Each odour meets a naive MBON, with noise of its own.
    """
    compartment, spikes = per_cell(model.circuit, "mbon", "novelty").argmax(), np.zeros(times)
    for odour_seed, odour in enumerate(odours, start=seed * len(odours)):
        protocol = Protocol([odour], repeats=times, duration=ODOUR, after=WINDOW - ODOUR)
        spikes += _evoked(model, protocol, odour_seed)[:, compartment]
    return spikes


def falls(responses: np.ndarray) -> np.ndarray:
    """Return the percentage by which each odour's response fell, over results of `condition`."""
    before, after = np.mean(responses, axis=0)
    return 100 * (1 - after / np.where(before > 0, before, np.nan))


def draw_tasks(odours: np.ndarray, count: int, seed: int) -> dict[str, list[np.ndarray]]:
    """Draw pairs of a trained odour and another, from `count` random triples (a, b, c).

    As in Lin et al., the similar pair is a 4:1 mixture of a and b against the 1:4 mixture, and the
    dissimilar pair is that 4:1 mixture against c.
    """
    generator = np.random.default_rng(seed)
    triples = [odours[generator.choice(len(odours), 3, replace=False)] for _ in range(count)]
    shares = {
        "pure": [[1, 0, 0], [0, 1, 0]],
        "similar": [[0.8, 0.2, 0], [0.2, 0.8, 0]],
        "dissimilar": [[0.8, 0.2, 0], [0, 0, 1]],
    }
    return {task: [mix @ triple for triple in triples] for task, mix in shares.items()}


def condition_all(
    model: Model, pairs: list[np.ndarray], seed: int, pairing: str = "paired", jobs: int = 1
) -> np.ndarray:
    """Run `condition` on a naive MBON for each pair, with noise of its own."""
    runs = enumerate(pairs, start=seed * len(pairs))
    work = (delayed(condition)(model, *pair, pair_seed, pairing) for pair_seed, pair in runs)
    return np.array(Parallel(jobs, backend="threading")(work))  # each waits for a process


def _evoked(model: Model, protocol: Protocol, seed: int, dopamine: Any = None) -> np.ndarray:
    """Count the MBONs' spikes in the window, less those that they would have fired at rest."""
    spikes = mbon_responses(model, protocol, seed, WINDOW, dopamine)
    if "spontaneous" not in vars(model.circuit.mbon):
        return spikes
    return spikes - WINDOW * per_cell(model.circuit, "mbon", "spontaneous")


def _fano(counts: np.ndarray) -> float:
    """Return the median of variance over mean along the first axis, among cells that fire."""
    means = counts.mean(axis=0)
    return float(pd.Series(counts.var(axis=0, ddof=1)[means > 0] / means[means > 0]).median())


def _mean(values: np.ndarray) -> float:
    """Average the values that are defined, or return NaN if none is."""
    return float(pd.Series(values, dtype=float).mean())


def _duration(recording: Recording) -> float:
    return (recording.dynamics.offset - recording.dynamics.onset) * recording.dynamics.dt
