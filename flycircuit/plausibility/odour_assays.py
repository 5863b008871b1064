"""Present odours as physiologists do, and measure what they measure. Rows are receptors' rates."""

from itertools import pairwise

import numpy as np
import pandas as pd

from flycircuit.analysis.geometry import stimulus_correlations
from flycircuit.analysis.responses import (
    WARM_UP,
    baseline_counts,
    by_stimulus,
    responders,
)
from flycircuit.analysis.sparseness import population_sparseness
from flycircuit.circuit import Model
from flycircuit.circuit.dynamics import resolve
from flycircuit.circuit.protocol import Protocol
from flycircuit.spiking import Recording, simulate

REPEATS = 6
IMAGING_DEVIATIONS = 2.33  # above baseline: the criterion of Honegger et al., where Turner's is 3.5


def present(
    model: Model, odours: np.ndarray, seed: int, jobs: int = 1, pn_spikes: bool = False
) -> Recording:
    """Six trials of each odour, each after a baseline that is long enough for the criterion."""
    d = resolve(model, "readout")
    baseline = (round(WARM_UP / d.dt) + d.steps - d.onset) * d.dt
    protocol = Protocol(odours, repeats=REPEATS, baseline=f"{baseline} s")
    return simulate(model, protocol, seed, jobs=jobs, pn_spikes=pn_spikes)


def kc_responses(recording: Recording, kcs: np.ndarray | slice = slice(None)) -> dict[str, float]:
    """Means over odours, among `kcs`."""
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
        "between_trials": mean(stimulus_correlations(single)[repeats]),
        "spikes": mean(counts[reliable]),
        "spontaneous": rest.mean() / _length(recording),
        "sparseness": mean(population_sparseness(counts)),
        "correlation": mean(pairs),
    }


def pn_responses(recording: Recording, model: Model) -> dict[str, float]:
    """The onset rate is that of each odour's strongest tenth of PNs, in the first 100 ms.

    Their decay is from their best tenth of the odour to its last. Fano factors are medians.
    """
    pns, kcs = (responders(recording, group).to_numpy() for group in ("PN", "KC"))
    window = min(0.1, _length(recording))
    onset = by_stimulus(recording.counts(0, window, "PN"), recording).to_numpy() / window
    strongest = np.argsort(onset, axis=1)[:, -max(1, onset.shape[1] // 10) :]

    def of_strongest(by_trial: np.ndarray) -> np.ndarray:
        """Repeats × odours × the odour's strongest PNs."""
        return np.take_along_axis(by_trial.reshape(-1, *onset.shape), strongest[None], axis=2)

    edges = np.linspace(0, _length(recording), 11)
    course = [of_strongest(recording.counts(a, b, "PN")).mean() for a, b in pairwise(edges)]
    return {
        "decay": 100 * course[-1] / max(course) if max(course) else np.nan,
        "fano": fano(of_strongest(recording.counts(group="PN"))),
        "fano_at_rest": fano(baseline_counts(recording, "PN")),
        "responding": 100 * pns.mean(),
        "spontaneous": baseline_counts(recording, "PN").mean() / _length(recording),
        "onset_rate": np.take_along_axis(onset, strongest, axis=1).mean(),
        "inputs_of_a_responder": mean((pns.astype(np.float32) @ model.synapses.T)[kcs]),
    }


def fano(counts: np.ndarray) -> float:
    """The median of variance over mean, among the cells that fire. Trials are the first axis."""
    means = counts.mean(axis=0)
    return float(pd.Series(counts.var(axis=0, ddof=1)[means > 0] / means[means > 0]).median())


def mean(values: np.ndarray) -> float:
    """Over the values that are defined, and NaN if none is."""
    return float(pd.Series(values, dtype=float).mean())


def _length(recording: Recording) -> float:
    return (recording.dynamics.offset - recording.dynamics.onset) * recording.dynamics.dt
