"""Codes as the analyses take them in."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse

from flycircuit.circuit.inputs import as_rows
from flycircuit.errors import FlycircuitError
from flycircuit.spiking import Recording

MOST_PAIRED = 10_000  # rows, in an analysis that holds a number for each pair of them


Codes: TypeAlias = ArrayLike | csr_matrix | Recording


def values_of(codes: Any) -> Any:
    """A Recording's KC counts, a labelled array with its cells last, or else `codes` itself."""
    if isinstance(codes, Recording):
        return codes.counts()
    if hasattr(codes, "data_vars"):
        raise FlycircuitError(f"choose one variable of the Dataset: {', '.join(codes.data_vars)}")
    if "cell" in getattr(codes, "dims", ()):
        return codes.transpose(..., "cell").to_numpy()
    return codes


def sparse(codes: Any) -> csr_matrix:
    codes = values_of(codes)
    matrix = csr_matrix(codes if issparse(codes) else as_rows(codes), dtype=np.float64, copy=True)
    if not np.isfinite(matrix.data).all():
        raise FlycircuitError(
            "the values hold NaN or inf. For latencies, give a silent KC 0 and an early one much: "
            "numpy.nan_to_num(stop - latencies)"
        )
    if 0 in matrix.shape:
        raise FlycircuitError(f"the codes are empty: their shape is {matrix.shape}")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def pairable(codes: Any) -> np.ndarray:
    """The rows as an array, if there are few enough to compare each with every other."""
    matrix = sparse(codes)
    if not 2 <= matrix.shape[0] <= MOST_PAIRED:
        raise FlycircuitError(
            f"this analysis compares every pair of rows, and takes from 2 to {MOST_PAIRED:,} of "
            f"them, not {matrix.shape[0]:,}"
        )
    return matrix.toarray()


def sums(matrix: csr_matrix, axis: int) -> np.ndarray:
    return np.asarray(matrix.sum(axis=axis)).ravel()


def check_alike(first: tuple[int, ...], second: tuple[int, ...]) -> None:
    if first != second:
        raise FlycircuitError(f"arrays of shapes {first} and {second} cannot be compared")
