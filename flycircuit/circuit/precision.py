"""Weights of few bits, as a neuromorphic chip would hold them."""

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit.model import Model
from flycircuit.errors import FlycircuitError, whole_number

MOST_BITS = 16


def integer_weights(weights: np.ndarray, bits: int) -> tuple[np.ndarray, float]:
    """Whole numbers from -(2^(bits - 1) - 1) to +that, and the weight that 1 stands for.

    Unlike the levels of `quantise`, they include 0, which an absent synapse needs. The scale gives
    the least squared error of 64 tried.
    """
    if whole_number("bits", bits, least=2) > MOST_BITS:
        raise FlycircuitError(f"bits can be at most {MOST_BITS}, not {bits}")
    top, present = 2 ** (bits - 1) - 1, weights[weights != 0]

    def levels(w: np.ndarray, scale: float) -> np.ndarray:
        return np.rint(w / np.float32(scale)).clip(-top, top)

    scales = np.geomspace(1, 0.01, 64) * np.abs(present).max(initial=1e-20) / top
    best = min(scales.tolist(), key=lambda s: np.square(levels(present, s) * s - present).sum())
    return levels(weights, best).astype(np.int32), best


def quantise(model: Model, bits: int, stimuli: ArrayLike, *, per_kc: bool = False) -> Model:
    """A copy of a model whose weights take 2^bits evenly spaced values.

    The values run from -c to c, or from 0 to c where no weight is negative. c gives the least
    squared error of 64 tried. Biases keep their precision, and absent synapses stay absent.

    Parameters
    ----------
    model : any Model.
    bits : of each weight, from 1 to 16.
    stimuli : rows × features, on which the readout is calibrated anew.
    per_kc : whether each KC has a c of its own.

    Examples
    --------
    >>> from flycircuit import Circuit
    >>> model = Model.from_circuit(Circuit.load("softhash"), np.eye(5))
    >>> len(np.unique(quantise(model, 2, np.eye(5)).weights))
    4
    """
    if whole_number("bits", bits) > MOST_BITS:
        raise FlycircuitError(f"bits can be at most {MOST_BITS}, not {bits}")
    w, axis = model.weights, 1 if per_kc else None
    lowest, gaps = -1 if w.min() < 0 else 0, 2**bits - 1

    def rounded(c: np.ndarray) -> np.ndarray:
        spacing = c * np.float32((1 - lowest) / gaps)
        levels = np.rint((w - lowest * c) / spacing).clip(0, gaps)
        return (lowest * c + levels * spacing) * model.synapses

    largest = np.abs(w).max(axis=axis, keepdims=True).clip(min=1e-30)
    shares = np.geomspace(1, 0.01, 64, dtype=np.float32)
    errors = [np.square(rounded(s * largest) - w).sum(axis, keepdims=True) for s in shares]
    best = shares[np.argmin(errors, axis=0)] * largest
    return model.with_weights(rounded(best), model.biases, stimuli)
