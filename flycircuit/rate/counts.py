"""Expected spike counts, from the parts' rate twins. docs/model.md has the method."""

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit import Circuit, Model
from flycircuit.circuit.dynamics import warn_if_saturated
from flycircuit.circuit.inputs import table_for
from flycircuit.circuit.model import as_model
from flycircuit.circuit.trials import trials_of
from flycircuit.memory import require_counts
from flycircuit.network import describe
from flycircuit.progress import progress_bar
from flycircuit.rate.twins import count_from, twins_of

_BLOCK = 128  # trials at a time


def expected_counts(
    model: Circuit | Model, stimuli: ArrayLike, *, regime: str = "readout", progress: bool = False
) -> np.ndarray:
    """The mean of `simulate(model, stimuli).counts()` over seeds, approximated without spikes.

    The arguments are those of `simulate`, but `stimuli` cannot be a Protocol. Every part must have
    a rate twin. The result is trials × KCs, in spikes.

    >>> expected_counts(Circuit.load("fly"), np.full((3, 24), 50)).shape
    (3, 2000)
    """
    model = as_model(model, stimuli)
    twins_of(model.circuit)
    trials = trials_of(model, table_for(model.circuit, stimuli), regime)
    require_counts(trials.count, model.circuit.kc.count)
    values, dynamics = describe(model, trials).values, trials.dynamics
    counts = np.empty((trials.count, model.circuit.kc.count), np.float32)
    with progress_bar("Expected counts", trials.count, "trial", progress) as bar:
        for start in range(0, trials.count, _BLOCK):
            x = trials.frames(slice(start, start + _BLOCK))
            counts[start : start + _BLOCK] = count_from(dynamics.onset, trials, values, x)
            bar.update(len(x))
    warn_if_saturated(float(counts.max()), dynamics, regime)
    return counts
