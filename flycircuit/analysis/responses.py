"""Which cells of a recording respond, and the tidy tables that the commands write."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix, csr_matrix

from flycircuit.circuit.connectome import Connectome
from flycircuit.recording import Recording
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.resources import require_memory

DEVIATIONS = 3.5
WARM_UP = 0.2  # s at the start of a baseline, in which the cells come up from rest


def responded(recording: Recording, group: str = "KC") -> np.ndarray:
    """Mark each trial and cell whose spike count is over mean + 3.5 SD of that cell's baselines.

    This is the criterion of Turner, Bazhenov & Laurent (2008), over windows of baseline as long as
    the stimulus. For a cell that is silent in them all, one spike is enough. The recording needs
    two or more trials, with a baseline at least 0.2 s longer than the stimulus. `group` is a key of
    its `spikes`. The result is True or False, trials × cells.

    >>> from flycircuit import Circuit, Protocol, load_dataset, simulate
    >>> odours = Protocol(load_dataset("odours").take(slice(3)), repeats=2, baseline="0.7 s")
    >>> responded(simulate(Circuit.load("fly"), odours)).shape  # doctest: +SKIP
    (6, 2000)
    """
    baseline = baseline_counts(recording, group)
    bar = baseline.mean(axis=0) + DEVIATIONS * baseline.std(axis=0, ddof=1)
    return recording.counts(group=group) > bar


def responders(recording: Recording, group: str = "KC") -> pd.DataFrame:
    """Mark each cell that `responded` in at least half of a stimulus's trials.

    The arguments are those of `responded`. The result is a table of True or False, stimuli × cells.

    >>> from flycircuit import Circuit, Protocol, load_dataset, simulate
    >>> odours = Protocol(load_dataset("odours").take(slice(3)), repeats=2, baseline="0.7 s")
    >>> responders(simulate(Circuit.load("fly"), odours)).shape  # doctest: +SKIP
    (3, 2000)
    """
    return by_stimulus(responded(recording, group), recording) >= 0.5


def baseline_counts(recording: Recording, group: str = "KC") -> np.ndarray:
    """Count the spikes in every stretch of baseline as long as the stimulus, as windows × cells."""
    onset, dt = recording.dynamics.onset, recording.dynamics.dt
    length = recording.dynamics.offset - onset
    windows = (onset - round(WARM_UP / dt)) // length
    if windows < 1 or windows * len(recording.names) < 2:
        raise FlycircuitError(
            f"the criterion needs two or more trials with a baseline of at least "
            f"{WARM_UP + length * dt:g} s; give the Protocol one"
        )
    edges = -np.arange(windows + 1) * length * dt
    return np.concatenate([recording.counts(a, b, group) for b, a in itertools.pairwise(edges)])


def by_stimulus(values: np.ndarray, trials: Recording | Iterable[object]) -> pd.DataFrame:
    """Average trials × cells over each stimulus's trials, given their recording or names."""
    names = trials.names if isinstance(trials, Recording) else trials
    return pd.DataFrame(values, list(names)).groupby(level=0, sort=False).mean()


def spike_table(recording: Recording, trials: Sequence[int]) -> pd.DataFrame:
    """Return a row for each spike in `trials`, timed from the stimulus's onset."""
    parts = []
    for group, spikes in recording.spikes.items():
        trial, step, cell = spikes.where(np.isin(spikes.trial, trials))
        columns = {"group": group, "cell": cell, "time_ms": 1e3 * recording.times[step]}
        parts.append(_trial_table(trial, recording.names, columns))
    return pd.concat(parts, ignore_index=True)


def apl_table(recording: Recording, trials: Sequence[int]) -> pd.DataFrame:
    """Tabulate APL's level at each step of `trials`."""
    times = 1e3 * recording.times
    columns = {"time_ms": np.tile(times, len(trials)), "apl": recording.apl[list(trials)].ravel()}
    return _trial_table(np.repeat(trials, len(times)), recording.names, columns)


def count_table(
    counts: np.ndarray, names: Sequence[str], least: float = 0.01, held: int = 0
) -> pd.DataFrame:
    """Return a row for each trial and KC with at least `least` spikes.

    `held` is the bytes that the caller keeps meanwhile, which count against the memory limit.
    """
    rows = int(np.count_nonzero(counts >= least))
    require_memory(held + 120 * rows, f"writing and drawing a table of {rows:,} counts")
    trial, kc = np.nonzero(counts >= least)
    return _trial_table(trial, names, {"kc": kc, "spikes": counts[trial, kc]})


def code_table(codes: csr_matrix, names: Sequence[str]) -> pd.DataFrame:
    """Return a row for each active KC of each code."""
    entries = coo_matrix(codes)
    return _trial_table(entries.row, names, {"kc": entries.col})


def cell_table(connectome: Connectome) -> pd.DataFrame:
    """Tabulate each cell's number in the circuit, its id, and its glomerulus or KC type."""
    groups = {
        "PN": (connectome.pn_ids, connectome.glomeruli),
        "KC": (connectome.kc_ids, connectome.kc_types),
    }
    return pd.concat(
        pd.DataFrame({"group": group, "cell": range(len(ids)), "id": ids, "type": types})
        for group, (ids, types) in groups.items()
    )


def _trial_table(trials: np.ndarray, names: Sequence[str], columns: dict) -> pd.DataFrame:
    stimuli = np.array(names, dtype=object)[trials]
    return pd.DataFrame({"trial": trials, "stimulus": stimuli, **columns})
