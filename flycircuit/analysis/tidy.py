"""Recordings, counts and codes as tidy tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix, csr_matrix

from flycircuit.circuit.connectome import Connectome
from flycircuit.memory import require_memory
from flycircuit.spiking import Recording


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
