"""Train a model with either engine."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit import Circuit
from flycircuit.model import Model
from flycircuit.model.model import as_model, checked_table
from flycircuit.model.trials import (
    Spell,
    as_protocol,
    calibrated,
    check_weights_differ,
    knowing,
    model_for,
)
from flycircuit.parts.slots import has_bias, streams
from flycircuit.rate.learning import learn_in_batches, learn_online
from flycircuit.spiking.engine import learn_from_spikes
from flycircuit.stimuli.rows import check_rows
from flycircuit.support.errors import FlycircuitError, unknown, whole_number

ENGINES = ("spiking", "rate")


def train(
    model: Circuit | Model,
    stimuli: Any,
    seed: int = 0,
    *,
    engine: str = "spiking",
    progress: bool = False,
) -> Model:
    """A new Model that has learned from `stimuli`, with its readout calibrated on them.

    Parameters
    ----------
    model : a Circuit is first wired from its wiring.seed, and a Model goes on from its weights.
    stimuli : rows × features, as an array or a table. The spiking engine also takes a list or a
        dictionary of PnSpikes, one for each trial, or a Protocol.
    seed : of the order of the trials, and their noise. `streaming` keeps the order given.
    engine : "spiking" for Brian2's synapses, or "rate" for their twins.
    progress : draw a progress bar.

    Examples
    --------
    >>> from flycircuit import load_dataset
    >>> train(Circuit.load("fly"), load_dataset("odours").values[50:54], engine="rate").history
    ({'engine': 'rate', 'schedule': 'online', 'seed': 0, 'trials': 12},)
    """
    if protocol := as_protocol(stimuli):
        return learn(model_for(model, protocol), protocol, seed, engine, progress)
    return learn(as_model(model, stimuli), stimuli, seed, engine, progress)


def learn(
    model: Model,
    stimuli: Any,
    seed: int,
    engine: str,
    progress: bool,
    partial: bool = False,
    calibrate_on: ArrayLike | None = None,
) -> Model:
    """One spell of training, entered in the model's history."""
    schedule = schedule_of(model.circuit, engine)
    if protocol := as_protocol(stimuli):
        if engine == "rate":
            raise FlycircuitError("the rate engine takes rows, and no spike times or Protocol")
        rows: Any = protocol
        model = calibrated(model, protocol) if model.calibration.is_outdated else model
    else:
        table = checked_table(model, stimuli)
        rows, model = table.values, model._knowing(stimuli, table)
        check_rows(model.circuit, rows)
        model = model._calibrated_on(rows) if model.calibration.is_outdated else model
    before = sum(entry["trials"] for entry in model.history)
    spell = Spell(
        whole_number("seed", seed, least=0), partial, before, streams(model.circuit.parts)
    )
    by_rates = learn_in_batches if schedule == "batch" else learn_online
    learner = learn_from_spikes if engine == "spiking" else by_rates
    learned, trials = learner(model, rows, spell, progress)
    weights = learned.pop("PN_KC.w", model.weights)
    biases = learned.pop("KC.b", model.biases) if has_bias(model.circuit.parts) else model.biases
    if trials:
        check_weights_differ(weights)
    entry = {"engine": engine, "schedule": schedule, "seed": spell.seed, "trials": trials}
    if protocol:
        w, b = (np.array(values, np.float32) for values in (weights, biases))
        trained = calibrated(dataclasses.replace(model, weights=w, biases=b), protocol)
        trained = knowing(trained, protocol)._unshared()
    else:
        sample = rows if calibrate_on is None else calibrate_on
        trained = model.with_weights(weights, biases, sample)
    return dataclasses.replace(
        trained, history=(*model.history, entry), learned={**model.learned, **learned}
    )


def schedule_of(circuit: Circuit, engine: str) -> str:
    """Which of the circuit's tables, "batch" or "online", the engine learns by."""
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    return getattr(circuit.plasticity, "rate_schedule", "online") if engine == "rate" else "online"
