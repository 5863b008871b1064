"""What a KC's bias, threshold and silencing add to its drive, u."""

import numpy as np

from flycircuit.circuit.cells import alive, per_kc
from flycircuit.circuit.description import Circuit
from flycircuit.parts import streaming
from flycircuit.parts.slots import has_bias

_OUT_OF_REACH = -1e20  # finite, because the compiled loops assume that no value is infinite


def offsets(circuit: Circuit, biases: np.ndarray) -> np.ndarray:
    """Each KC's addition. A silenced KC is put out of reach."""
    added = biases * np.float32(has_bias(circuit.parts))
    if _is_escape_rate(circuit) and added.any() and circuit.kc.bias_outside_temperature:
        added *= np.float32(circuit.learning.temperature)  # u / T + b is (u + T b) / T
    if _has_threshold(circuit) and not isinstance(vars(circuit.kc)["threshold"], float):
        added -= per_kc(circuit, "threshold") - common_threshold(circuit)
    added[~alive(circuit)] = _OUT_OF_REACH
    return added


def common_threshold(circuit: Circuit) -> float:
    """The median. A KC's difference from it counts as part of its drive, as a bias does."""
    return float(np.median(per_kc(circuit, "threshold"))) if _has_threshold(circuit) else 0.0


def _has_threshold(circuit: Circuit) -> bool:
    """Whether kc.threshold is known to be taken from the drive."""
    return _is_escape_rate(circuit) or circuit.parts.get("kc") == streaming.KC


def _is_escape_rate(circuit: Circuit) -> bool:
    """Whether the KC is the built-in one or a variant of it. Of any other, only u is known."""
    return {"threshold", "bias_outside_temperature"} <= vars(circuit.kc).keys()
