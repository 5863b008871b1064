"""The output neurons' responses, as the assays of memory count them."""

import numpy as np

from flycircuit.circuit import Model
from flycircuit.circuit.cells import cell_count
from flycircuit.circuit.dopamine import Dopamine
from flycircuit.circuit.protocol import Protocol
from flycircuit.spiking.engine import run_trials


def mbon_responses(
    model: Model, protocol: Protocol, seed: int, window: float, dopamine: Dopamine | None = None
) -> np.ndarray:
    """Trials × compartments: the spikes that the first `window` seconds of each stimulus cause.

    A cell fires at most once in a step, and owes the rest in v. Those count too. Otherwise the
    time step would cap a strong response, as when APL is blocked, and so hide its depression.
    """
    traces = {"MBON.v": range(cell_count(model.circuit, "MBON"))}
    dopamine = [None] * len(protocol) if dopamine is None else dopamine
    recording = run_trials(model, protocol, seed, traces=traces, dopamine=dopamine)[0]
    d, owed = recording.dynamics, recording.traces["MBON.v"].values.astype(int)
    first, last = d.onset - 1, d.onset - 1 + round(window / d.dt)
    return recording.counts(0, window, "MBON") + owed[:, last] - (owed[:, first] if d.onset else 0)
