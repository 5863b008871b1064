"""Hold the coding level fixed, since it moves every other measure by itself."""

import numpy as np
from scipy.optimize import brentq

from flycircuit import FlycircuitError, Model, simulate


def level(model: Model, rows: np.ndarray, seed: int) -> float:
    """The share of KCs that fire in a trial."""
    return float(np.mean(simulate(model, rows, seed).counts() > 0))


def at_level(model: Model, rows: np.ndarray, aim: float, seed: int) -> Model:
    """With the threshold that gives this coding level, in spikes."""

    def moved(octaves: float) -> Model:
        return model.replace({"kc.threshold": model.circuit.kc.threshold * 2**octaves})

    def miss(octaves: float) -> float:
        try:
            return np.log((level(moved(octaves), rows, seed) + 1e-4) / aim)
        except FlycircuitError:  # KCs that fire so much that the time step is refused
            if octaves >= 0:
                raise
            return np.log(1 / aim)

    return moved(brentq(miss, -1.5, 3, xtol=0.003))
