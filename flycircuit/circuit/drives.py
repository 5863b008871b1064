"""What a KC's bias, threshold and silencing add to its drive, u."""

import numpy as np

from flycircuit.circuit.cells import alive, per_kc
from flycircuit.circuit.description import Circuit
from flycircuit.parts.slots import declares, has_bias

_OUT_OF_REACH = -1e20  # finite, because the compiled loops assume that no value is infinite


def offsets(circuit: Circuit, biases: np.ndarray) -> np.ndarray:
    """Return the bias, less the threshold, that each KC adds to its drive.

    A silenced KC is put out of reach.
    """
    added = biases * np.float32(has_bias(circuit.parts))
    is_known = _subtracts_threshold(circuit)
    if is_known and added.any() and getattr(circuit.kc, "bias_outside_temperature", False):
        added *= np.float32(circuit.learning.temperature)  # u / T + b is (u + T b) / T
    if is_known and not isinstance(vars(circuit.kc)["threshold"], float):
        added -= per_kc(circuit, "threshold") - common_threshold(circuit)
    added[~alive(circuit)] = _OUT_OF_REACH
    return added


def common_threshold(circuit: Circuit) -> float:
    """Return the median threshold. A KC's difference from it is part of its drive, as a bias is."""
    if not _subtracts_threshold(circuit):
        return 0.0
    return float(np.median(per_kc(circuit, "threshold")))


def _subtracts_threshold(circuit: Circuit) -> bool:
    """Of any other KC, only the drive u is known."""
    return declares(circuit.parts, "kc", "subtracts_threshold") and "threshold" in vars(circuit.kc)
