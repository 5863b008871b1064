"""Train a model with either engine."""

import dataclasses
from typing import Any

import numpy as np

from flycircuit.circuit import Circuit
from flycircuit.model import Model
from flycircuit.model.model import presented
from flycircuit.model.trials import TrainingRun, check_weights_differ
from flycircuit.parts.slots import has_bias, streams
from flycircuit.rate.learning import learn_in_batches, learn_online
from flycircuit.spiking.engine import learn_from_spikes
from flycircuit.stimuli.rows import Rows, Stimuli, steady
from flycircuit.support.errors import unknown, whole_number

ENGINES = ("spiking", "rate")


def train(
    model: Circuit | Model,
    stimuli: Any,
    seed: int = 0,
    *,
    engine: str = "spiking",
    progress: bool = False,
) -> Model:
    """Return a new Model that has learned from `stimuli`, with its readout calibrated on them.

    Parameters
    ----------
    model : a Circuit is first wired from its wiring.seed, and a Model goes on from its weights.
    stimuli : as for `simulate`. The rate engine takes only steady ones, with the circuit's timing.
    seed : of the order of the trials, and their noise. `streaming` keeps the order given.
    engine : "spiking" for Brian2's synapses, or "rate" for their twins.
    progress : draw a progress bar.

    Examples
    --------
    >>> from flycircuit import load_dataset
    >>> train(Circuit.load("fly"), load_dataset("odours").values[50:54], engine="rate").history
    ({'engine': 'rate', 'schedule': 'online', 'seed': 0, 'trials': 12},)
    """
    return learn(*presented(model, stimuli), seed, engine, progress)


def learn(
    model: Model,
    stimuli: Stimuli,
    seed: int,
    engine: str,
    progress: bool,
    partial: bool = False,
    calibrate_on: np.ndarray | None = None,
) -> Model:
    """Train once, and enter that in the model's history."""
    schedule, parts = schedule_of(model.circuit, engine), model.circuit.parts
    model = model._knowing(stimuli)._up_to_date(stimuli)
    before = sum(entry["trials"] for entry in model.history)
    run = TrainingRun(whole_number("seed", seed, least=0), partial, before, streams(parts))
    if engine == "spiking":
        learned, trials = learn_from_spikes(model, stimuli, run, progress)
    else:
        learner = learn_in_batches if schedule == "batch" else learn_online
        learned, trials = learner(model, steady(model, stimuli, "the rate engine"), run, progress)
    weights = learned.pop("PN_KC.w", model.weights)
    biases = learned.pop("KC.b", model.biases) if has_bias(parts) else model.biases
    if trials:
        check_weights_differ(weights)
    entry = {"engine": engine, "schedule": schedule, "seed": run.seed, "trials": trials}
    sample = stimuli if calibrate_on is None else Rows.checked(calibrate_on)
    return dataclasses.replace(
        model.with_weights(weights, biases, sample),
        history=(*model.history, entry),
        learned={**model.learned, **learned},
    )


def schedule_of(circuit: Circuit, engine: str) -> str:
    """Return the circuit's table that this engine learns by: "batch" or "online"."""
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    return getattr(circuit.plasticity, "rate_schedule", "online") if engine == "rate" else "online"
