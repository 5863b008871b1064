"""Inputs that have a time course, such as PN spike times, where learning and codes take rows."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.circuit.calibration import Calibration, sample_rows
from flycircuit.circuit.cells import alive
from flycircuit.circuit.description import Circuit
from flycircuit.circuit.drives import offsets
from flycircuit.circuit.model import Model, as_model
from flycircuit.circuit.pn_spikes import PnSpikes
from flycircuit.circuit.protocol import Protocol
from flycircuit.circuit.trials import trials_of, wired
from flycircuit.errors import FlycircuitError


def as_protocol(stimuli: Any) -> Protocol | None:
    """A Protocol for one, for a dictionary of stimuli, or for PnSpikes. None for rows."""
    if isinstance(stimuli, Protocol):
        return stimuli
    several = isinstance(stimuli, list | tuple) and any(isinstance(s, PnSpikes) for s in stimuli)
    return Protocol(stimuli) if several or isinstance(stimuli, Mapping | PnSpikes) else None


def model_for(source: Circuit | Model, protocol: Protocol) -> Model:
    """A Model as it is, and a Circuit wired and calibrated for the protocol's trials."""
    first = protocol._stimuli[0]
    if not (isinstance(source, Circuit) and isinstance(first, PnSpikes)):
        return wired(source, protocol)
    features = source.input.features
    if features is None and first.cells is None and not source.connectome:
        features = len(first.trains) // source.pn.per_feature
    if not features:
        raise FlycircuitError("these spike times do not say how many PNs exist; set input.features")
    return calibrated(as_model(source, np.ones((1, features))), protocol)


def calibrated(model: Model, protocol: Protocol) -> Model:
    """The model, calibrated on the PNs' mean activity during each stimulus."""
    no_rows = np.empty((0, model.circuit.input.features), np.float32)
    if model.calibration.is_outdated:  # a stream's trials cannot be laid out without one
        model = model._calibrated_on(np.ones((1, no_rows.shape[1])))
    trials = trials_of(model, protocol, "learning")
    d, every = trials.dynamics, trials.frame_steps
    during = slice(d.onset // every, -(-d.offset // every))
    chosen = sample_rows(np.arange(trials.count))
    x = [trials.frames(np.array([trial]))[during].mean(axis=0) for trial in chosen]
    kept = alive(model.circuit)
    added = offsets(model.circuit, model.biases)[kept]
    calibration = Calibration.measure(np.array(x, np.float32), model.weights[kept], added)
    return dataclasses.replace(model, calibration=calibration, sample=no_rows)
