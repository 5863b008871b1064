"""Analyses of a model: how far the input reaches, what its spikes cost, and what it has learned."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from flycircuit.circuit.cells import alive, pn_features, pn_glomeruli
from flycircuit.model import Model
from flycircuit.parts import Projection
from flycircuit.recording import Recording
from flycircuit.stimuli.rows import activity
from flycircuit.support.errors import FlycircuitError


def reachable_kcs(model: Model) -> np.ndarray:
    """Return True for each of a model's KCs that has a synapse from a PN that the input drives.

    A connectome has more glomeruli than most tables of odours, so some KCs can never respond.

    >>> from flycircuit import Circuit, load_dataset
    >>> model = Model.from_circuit(Circuit.load("flywire"), load_dataset("odours"))
    >>> reachable_kcs(model).shape
    (2597,)
    """
    return np.asarray(model.synapses[:, pn_features(model.circuit) >= 0].any(axis=1))


def coverage(model: Model) -> pd.DataFrame:
    """Count how much of a model's wiring the input can reach.

    There is a row each for glomeruli, PNs, edges and KCs, with those `reached` and the `total`.

    >>> from flycircuit import Circuit, load_dataset
    >>> model = Model.from_circuit(Circuit.load("flywire"), load_dataset("odours"))
    >>> coverage(model).loc["glomeruli"].tolist()
    [23, 54]
    """
    driven = pn_features(model.circuit) >= 0
    glomeruli = np.array(pn_glomeruli(model.circuit) or pn_features(model.circuit).astype(str))
    counts = {
        "glomeruli": (len(set(glomeruli[driven])), len(set(glomeruli) - {""})),
        "PNs": (driven.sum(), len(driven)),
        "edges": (model.synapses[:, driven].sum(), model.synapses.sum()),
        "KCs": (reachable_kcs(model).sum(), len(model.synapses)),
    }
    return pd.DataFrame.from_dict(counts, "index", columns=["reached", "total"])


def spike_costs(
    recording: Recording, model: Model, start: ArrayLike = 0, stop: ArrayLike | None = None
) -> pd.DataFrame:
    """Count each trial's `pn_spikes`, `kc_spikes` and `synaptic_events`: its cost on a chip.

    An event is one spike at one synapse: a PN's at each KC that it reaches and that is not
    silenced, a KC's at APL unless that is cut, and any spike at a projection that you added. OFF
    events count as PN spikes. A graded APL sends no events, though every KC reads it at every step.

    The recording must be of `model`, and made with `pn_spikes=True`. `start` and `stop` give a
    window, as for `Recording.counts`.

    >>> from flycircuit import Circuit, simulate
    >>> model = Model.from_circuit(Circuit.load("fly"), ["ethyl acetate"])
    >>> list(spike_costs(simulate(model, ["ethyl acetate"], pn_spikes=True), model))
    ['stimulus', 'pn_spikes', 'kc_spikes', 'synaptic_events']
    """
    if recording.circuit != model.circuit:
        raise FlycircuitError("the recording was made with another circuit than this model's")
    circuit, n_trials = model.circuit, len(recording.names)
    living, claws = alive(circuit), model.synapses[alive(circuit)].sum(axis=0)
    fan_out = {"pn": claws, "kc": np.full(len(living), int(circuit.apl.input_gain > 0))}
    fan_out |= {"pn_off": claws, "apl": np.array([living.sum() * (circuit.apl.gain > 0)])}
    for name, part in circuit.parts.items():
        if isinstance(part, Projection):
            source = part.source.lower()
            fan_out[source] = fan_out.get(source, 0) + model.projections[name].sum(axis=0)

    columns = ("pn_spikes", "kc_spikes", "synaptic_events")
    costs = {column: np.zeros(n_trials, int) for column in columns}
    for group in {"PN", *recording.spikes}:
        spikes = recording.between(start, stop, group)
        if group in ("PN", "PN_off", "KC"):
            costs[f"{group[:2].lower()}_spikes"] += np.bincount(spikes.trial, minlength=n_trials)
        if group.lower() in fan_out:
            reached = fan_out[group.lower()][spikes.cell]
            costs["synaptic_events"] += np.bincount(spikes.trial, reached, n_trials).astype(int)
    return pd.DataFrame({"stimulus": recording.names, **costs}).rename_axis("trial")


def soft_winners(model: Model, stimuli: ArrayLike) -> np.ndarray:
    """Return eq. 5's y, the softmax of the drives at the temperature of learning, trials × KCs."""
    drives = model.drives(stimuli).astype(np.float64)
    return softmax(drives / model.circuit.learning.temperature, axis=1)


def energy(model: Model, stimuli: ArrayLike) -> float:
    """Return eq. 7: the mean over the stimuli of -sum_j y_j exp(<x, w_j> / |w_j|)."""
    directions = model.weights / np.linalg.norm(model.weights, axis=1, keepdims=True)
    fits = np.exp(activity(model.circuit, stimuli) @ directions.T)
    return -float(np.sum(soft_winners(model, stimuli) * fits, axis=1).mean())


def kc_changes(before: Model, after: Model) -> pd.DataFrame:
    """Tabulate each KC's norm and bias before and after training, and how far it turned."""
    old, new = (model.weights.astype(np.float64) for model in (before, after))
    norms = np.linalg.norm(old, axis=1), np.linalg.norm(new, axis=1)
    with np.errstate(invalid="ignore"):
        cosines = np.sum(old * new, axis=1) / (norms[0] * norms[1])
    changes = {
        "kc": np.arange(len(old)),
        "norm_before": norms[0],
        "norm_after": norms[1],
        "bias_before": before.biases,
        "bias_after": after.biases,
        "turn_degrees": np.degrees(np.arccos(cosines.clip(-1, 1))),
    }
    return pd.DataFrame(changes)
