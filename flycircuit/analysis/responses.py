"""Which cells of a recording respond, and the tidy tables that the commands write."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix, csr_matrix

from flycircuit.circuit.connectome import Connectome
from flycircuit.recording import Recording
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.resources import require_memory

DEVIATIONS = 3.5
WARM_UP = 0.2  # s at the start of a baseline, in which the cells come up from rest


def responded(recording: Any, group: str = "KC") -> np.ndarray:
    """Mark each trial and cell whose spike count is over mean + 3.5 SD of that cell's baselines.

    This is the criterion of Turner, Bazhenov & Laurent (2008), over windows of baseline as long as
    the stimulus. For a cell that is silent in them all, one spike is enough. The recording needs
    two or more trials, with a baseline at least 0.2 s longer than the stimulus. `group` is a key of
    its `spikes`. The result is True or False, trials × cells.

    It also takes a recording's `fluorescence`, and then judges the mean dF/F in the same way.

    >>> from flycircuit import Circuit, Protocol, load_dataset, simulate
    >>> odours = Protocol(load_dataset("odours").take(slice(3)), repeats=2, baseline="0.7 s")
    >>> responded(simulate(Circuit.load("fly"), odours)).shape  # doctest: +SKIP
    (6, 2000)
    """
    if isinstance(recording, Recording):
        baseline, response = baseline_counts(recording, group), recording.counts(group=group)
    else:
        baseline, response = _mean_frames(recording)
    return response > baseline.mean(axis=0) + DEVIATIONS * baseline.std(axis=0, ddof=1)


def responders(recording: Any, group: str = "KC") -> pd.DataFrame:
    """Mark each cell that `responded` in at least half of a stimulus's trials.

    The arguments are those of `responded`. The result is a table of True or False, stimuli × cells.

    >>> from flycircuit import Circuit, Protocol, load_dataset, simulate
    >>> odours = Protocol(load_dataset("odours").take(slice(3)), repeats=2, baseline="0.7 s")
    >>> responders(simulate(Circuit.load("fly"), odours)).shape  # doctest: +SKIP
    (3, 2000)
    """
    marks = responded(recording, group)
    trials = recording if isinstance(recording, Recording) else recording["stimulus"].values
    return by_stimulus(marks, trials) >= 0.5


def baseline_counts(recording: Recording, group: str = "KC") -> np.ndarray:
    """Count the spikes in every stretch of baseline as long as the stimulus, as windows × cells."""
    onset, dt = recording.dynamics.onset, recording.dynamics.dt
    length = recording.dynamics.offset - onset
    windows = (onset - round(WARM_UP / dt)) // length
    _require_baselines(windows, len(recording.names), WARM_UP + length * dt)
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


def _mean_frames(light: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean dF/F in each stretch of baseline, and in the stimulus of each trial."""
    attributes = getattr(light, "attrs", {}).keys()
    if not (attributes >= {"baseline_s", "duration_s"} and light.dims == ("trial", "time", "cell")):
        raise FlycircuitError("expected a Recording, or the array that its fluorescence gives")
    times, values = light["time"].values, light.values
    during = values[:, (times > 0) & (times < light.attrs["duration_s"])]
    before = values[:, (times < 0) & (times > WARM_UP - light.attrs["baseline_s"])]
    if not (length := during.shape[1]):
        raise FlycircuitError("no frame lies within the stimulus; raise frame_rate")
    windows, frame = before.shape[1] // length, 2 * times[times > 0][0]
    _require_baselines(windows, len(values), WARM_UP + length * frame)
    stretches = before[:, -windows * length :].reshape(-1, length, values.shape[2])
    return stretches.mean(axis=1), during.mean(axis=1)


def _require_baselines(windows: int, trials: int, seconds: float) -> None:
    if windows < 1 or windows * trials < 2:
        raise FlycircuitError(
            f"the criterion needs two or more trials with a baseline of at least {seconds:.3g} s; "
            "give the Protocol one"
        )


def _trial_table(trials: np.ndarray, names: Sequence[str], columns: dict) -> pd.DataFrame:
    stimuli = np.array(names, dtype=object)[trials]
    return pd.DataFrame({"trial": trials, "stimulus": stimuli, **columns})
