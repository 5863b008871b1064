"""What the paper's equations say of a model, and what training did to it."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from flycircuit.circuit import Model
from flycircuit.circuit.inputs import activity


def soft_winners(model: Model, stimuli: ArrayLike) -> np.ndarray:
    """Eq. 5: y, the softmax of the drives at the temperature of learning, trials × KCs."""
    drives = model.drives(stimuli).astype(np.float64)
    return softmax(drives / model.circuit.learning.temperature, axis=1)


def energy(model: Model, stimuli: ArrayLike) -> float:
    """Eq. 7, for each stimulus: the mean of -sum_j y_j exp(<x, w_j> / |w_j|)."""
    directions = model.weights / np.linalg.norm(model.weights, axis=1, keepdims=True)
    fits = np.exp(activity(model.circuit, stimuli) @ directions.T)
    return -float(np.sum(soft_winners(model, stimuli) * fits, axis=1).mean())


def kc_changes(before: Model, after: Model) -> pd.DataFrame:
    """For each KC, its weights' norm and its bias before and after, and how far it turned."""
    old, new = (model.weights.astype(np.float64) for model in (before, after))
    norms = np.linalg.norm(old, axis=1), np.linalg.norm(new, axis=1)
    with np.errstate(invalid="ignore"):
        cosines = np.sum(old * new, axis=1) / (norms[0] * norms[1])
    return pd.DataFrame(
        {
            "kc": np.arange(len(old)),
            "norm_before": norms[0],
            "norm_after": norms[1],
            "bias_before": before.biases,
            "bias_after": after.biases,
            "turn_degrees": np.degrees(np.arccos(cosines.clip(-1, 1))),
        }
    )
