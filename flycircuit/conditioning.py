"""Memory at the output: reinforce an odour, let time pass, and offer a choice."""

import dataclasses
from typing import Any

import numpy as np

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import per_cell
from flycircuit.circuit.effects import idle_settings
from flycircuit.model import Model
from flycircuit.model.model import as_model
from flycircuit.model.regime import Dopamine
from flycircuit.spiking.engine import mbon_responses, run_trials
from flycircuit.stimuli.protocol import Protocol
from flycircuit.stimuli.rows import odour_names
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.validators import Time, seconds

ODOUR, DELAY = 1.0, 0.2  # s that an odour lasts, and before its first pulse (Hige et al. 2015)
WEIGHTS = "KC_MBON.w"


def reinforce(
    model: Circuit | Model, stimuli: Any, dopamine: str | Dopamine | None = None, seed: int = 0
) -> Model:
    """A new Model whose KC→MBON synapses have learned from these trials, in Brian2.

    Their weights are in `model.learned["KC_MBON.w"]`, as compartments × KCs, with 1 for naive.

    Parameters
    ----------
    model : a Circuit, or a Model, which goes on from what it remembers.
    stimuli : odours' names or rows, each shown once for 1 s. Or a Protocol with its own timing.
        The new model remembers the rows that have names.
    dopamine : "punishment" or "reward", which begins 0.2 s into each odour. None only makes the
        odours familiar. Or an entry for each trial, as for `simulate`.
    seed : of the trials' noise.

    Examples
    --------
    >>> punished = reinforce(Circuit.load("adult"), "3-octanol", "punishment")  # doctest: +SKIP
    """
    if getattr(stimuli, "ndim", None) == 1 and not odour_names(stimuli):
        stimuli = [stimuli]  # a lone row, as `choice` takes
    model = as_model(model, stimuli)
    if not isinstance(stimuli, Protocol):
        train = (model.circuit.mbon.pulses - 1) * model.circuit.mbon.period
        after = max(0.5, 2 * DELAY + train - ODOUR)
        stimuli = Protocol(stimuli, duration=ODOUR, after=f"{after} s")
    if dopamine is None or isinstance(dopamine, str):
        dopamine = [None if dopamine is None else (dopamine, DELAY)] * len(stimuli)
    learned = run_trials(model, stimuli, seed, dopamine=dopamine)[1]
    memory = {name: v for name, v in learned.items() if name.startswith(("KC_MBON.", "MBON."))}
    if not memory:
        raise FlycircuitError("the kc_mbon part changes neither w nor a variable in its learned=")
    return _remembering(model._knowing(stimuli), memory)


def forget(model: Model, time: Time) -> Model:
    """A new Model after `time` in clean air, in which weights go back to 1 with mbon.recovery_tau.

    >>> later = forget(punished, "600 s")  # doctest: +SKIP
    """
    if WEIGHTS not in getattr(model, "learned", ()):
        raise FlycircuitError("there is nothing to forget; give a Model that reinforce returned")
    elapsed = seconds("time", time)
    if "mbon.recovery_tau" in idle_settings(model.circuit) and "kc_mbon" in model.circuit.parts:
        raise FlycircuitError("forget stands for mbon.recovery_tau, which your kc_mbon never reads")
    if model.circuit.mbon.recovery_tau is None:
        raise FlycircuitError('mbon.recovery_tau is "never", so this model cannot forget')
    left = np.exp(-elapsed / per_cell(model.circuit, "mbon", "recovery_tau"))
    return _remembering(model, {WEIGHTS: 1 - (1 - model.learned[WEIGHTS]) * left[:, None]})


def choice(model: Circuit | Model, a: Any, b: Any, seed: int = 0, *, repeats: int = 4) -> float:
    """The preference for odour `a` over `b`, from -1 to 1, as in a T-maze. `model` stays as it is.

    An odour's value is the mean of the MBONs' valences, weighted by their spikes in Brian2. The
    preference is tanh(mbon.decisiveness × the difference in value). There is no innate preference.

    Parameters
    ----------
    a, b : each a name, a row or a Stimulus. A name means the model's own row, if it has one.
    seed, repeats : of the trials, which last 1 s for each odour.

    Examples
    --------
    >>> choice(punished, "3-octanol", "4-methylcyclohexanol") < 0  # doctest: +SKIP
    True
    """
    trials = Protocol({"a": a, "b": b}, repeats=repeats, duration=ODOUR)
    model = as_model(model, trials)
    valences = per_cell(model.circuit, "mbon", "valence")
    if not valences.min() < 0 < valences.max():
        raise FlycircuitError(
            "a choice needs compartments of both signs in mbon.valence, as the circuit adult has"
        )
    spikes = mbon_responses(model, trials, seed, ODOUR).reshape(repeats, 2, -1).sum(axis=0)
    # An odour that no MBON answers is neutral.
    values = spikes @ valences / np.maximum(spikes @ (valences != 0), 1)
    return float(np.tanh(model.circuit.mbon.decisiveness * (values[0] - values[1])))


def _remembering(model: Model, memory: dict[str, np.ndarray]) -> Model:
    learned = {**model.learned, **{name: v.astype(np.float32) for name, v in memory.items()}}
    return dataclasses.replace(model, learned=learned)._unshared()
