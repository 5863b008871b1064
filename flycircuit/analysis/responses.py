"""Which cells respond to a stimulus, by the criterion of Turner, Bazhenov & Laurent (2008)."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix, csr_matrix

from flycircuit.circuit.connectome import Connectome
from flycircuit.recording import Recording
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.resources import require_memory

# -- Which cells respond to a stimulus, by the criterion of Turner, Bazhenov & Laurent (2008).

DEVIATIONS = 3.5
WARM_UP = 0.2  # s at the start of a baseline, in which the cells come up from rest


def baseline_counts(recording: Recording, group: str = "KC") -> np.ndarray:
    """Windows × cells: the spikes in every stretch of baseline that is as long as the stimulus."""
    d = recording.dynamics
    length = d.offset - d.onset
    windows = (d.onset - round(WARM_UP / d.dt)) // length
    if windows < 1 or windows * len(recording.names) < 2:
        raise FlycircuitError(
            f"the criterion needs two or more trials with a baseline of at least "
            f"{WARM_UP + length * d.dt:g} s; give the Protocol one"
        )
    edges = -np.arange(windows + 1) * length * d.dt
    return np.concatenate([recording.counts(a, b, group) for b, a in itertools.pairwise(edges)])


def responded(recording: Recording, group: str = "KC") -> np.ndarray:
    """Whether a cell's count is over 3.5 SD above its mean in equally long windows of baseline.

    This is the criterion of Turner, Bazhenov & Laurent (2008). For a cell that is silent in every
    baseline, one spike is enough.

    Parameters
    ----------
    recording : of two or more trials, whose baseline is at least 0.2 s longer than the stimulus.
    group : a key of its `spikes`.

    Returns
    -------
    True or False, trials × cells.

    Examples
    --------
    >>> from flycircuit import Circuit, Protocol, load_dataset, simulate
    >>> odours = Protocol(load_dataset("odours").take(slice(3)), repeats=2, baseline="0.7 s")
    >>> responded(simulate(Circuit.load("fly"), odours)).shape  # doctest: +SKIP
    (6, 2000)
    """
    baseline = baseline_counts(recording, group)
    bar = baseline.mean(axis=0) + DEVIATIONS * baseline.std(axis=0, ddof=1)
    return recording.counts(group=group) > bar


def responders(recording: Recording, group: str = "KC") -> pd.DataFrame:
    """Whether each cell `responded` in at least half of a stimulus's trials.

    Parameters
    ----------
    recording : of two or more trials, whose baseline is at least 0.2 s longer than the stimulus.
    group : a key of its `spikes`.

    Returns
    -------
    A table of True or False, stimuli × cells.

    Examples
    --------
    >>> from flycircuit import Circuit, Protocol, load_dataset, simulate
    >>> odours = Protocol(load_dataset("odours").take(slice(3)), repeats=2, baseline="0.7 s")
    >>> responders(simulate(Circuit.load("fly"), odours)).shape  # doctest: +SKIP
    (3, 2000)
    """
    return by_stimulus(responded(recording, group), recording) >= 0.5


def by_stimulus(values: np.ndarray, trials: Recording | Iterable[object]) -> pd.DataFrame:
    """The mean of trials × cells over each stimulus's trials, given their recording or names."""
    names = trials.names if isinstance(trials, Recording) else trials
    return pd.DataFrame(values, list(names)).groupby(level=0, sort=False).mean()


# -- Recordings, counts and codes as tidy tables.


def spike_table(recording: Recording, trials: Sequence[int]) -> pd.DataFrame:
    """One row for each spike in `trials`, timed from the stimulus's onset."""
    parts = []
    for group, spikes in recording.spikes.items():
        trial, step, cell = spikes.where(np.isin(spikes.trial, trials))
        columns = {"group": group, "cell": cell, "time_ms": 1e3 * recording.times[step]}
        parts.append(_named(trial, recording.names, columns))
    return pd.concat(parts, ignore_index=True)


def apl_table(recording: Recording, trials: Sequence[int]) -> pd.DataFrame:
    """APL's level at each step of `trials`."""
    times = 1e3 * recording.times
    columns = {"time_ms": np.tile(times, len(trials)), "apl": recording.apl[list(trials)].ravel()}
    return _named(np.repeat(trials, len(times)), recording.names, columns)


def count_table(
    counts: np.ndarray, names: Sequence[str], least: float = 0.01, held: int = 0
) -> pd.DataFrame:
    """One row for each trial and KC with at least `least` spikes.

    `held` is the bytes that the caller keeps meanwhile, which count against the memory limit.
    """
    rows = int(np.count_nonzero(counts >= least))
    require_memory(held + 120 * rows, f"writing and drawing a table of {rows:,} counts")
    trial, kc = np.nonzero(counts >= least)
    return _named(trial, names, {"kc": kc, "spikes": counts[trial, kc]})


def code_table(codes: csr_matrix, names: Sequence[str]) -> pd.DataFrame:
    """One row for each active KC of each code."""
    entries = coo_matrix(codes)
    return _named(entries.row, names, {"kc": entries.col})


def cell_table(connectome: Connectome) -> pd.DataFrame:
    """Each cell's number in the circuit, its id, and its glomerulus or KC type."""
    groups = {
        "PN": (connectome.pn_ids, connectome.glomeruli),
        "KC": (connectome.kc_ids, connectome.kc_types),
    }
    return pd.concat(
        pd.DataFrame({"group": group, "cell": range(len(ids)), "id": ids, "type": types})
        for group, (ids, types) in groups.items()
    )


def _named(trials: np.ndarray, names: Sequence[str], columns: dict) -> pd.DataFrame:
    stimuli = np.array(names, dtype=object)[trials]
    return pd.DataFrame({"trial": trials, "stimulus": stimuli, **columns})
