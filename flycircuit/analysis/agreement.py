"""How far two accounts of the same trials agree."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix

from flycircuit.analysis.matrices import Codes, check_alike, sparse, sums, values_of
from flycircuit.errors import FlycircuitError


def overlap(codes: Codes, reference: Codes) -> np.ndarray:
    """The share of the reference's active KCs that are active in `codes` too.

    Parameters
    ----------
    codes, reference : trials × KCs, or Recordings, of the same shape.

    Returns
    -------
    One number from 0 to 1 for each trial. It is NaN where the reference is silent.

    Examples
    --------
    >>> overlap([[1, 1, 0, 0]], [[0, 1, 1, 0]]).tolist()
    [0.5]
    """
    a, b = sparse(codes) != 0, sparse(reference) != 0
    check_alike(a.shape, b.shape)
    with np.errstate(invalid="ignore"):
        return a.multiply(b).getnnz(axis=1) / b.getnnz(axis=1)


def reliability(*repeats: Codes) -> np.ndarray:
    """How alike the responses to the same stimuli are: Pearson's r over KCs between two repeats.

    Parameters
    ----------
    repeats : two or more arrays of trials × KCs, or Recordings, with their trials in one order.

    Returns
    -------
    One r for each trial, as a mean over the pairs of repeats. It is NaN where a repeat has every KC
    alike, as when none fires.

    Examples
    --------
    >>> reliability([[1, 1, 0, 0], [1, 1, 0, 0]], [[1, 1, 0, 0], [0, 1, 1, 0]]).tolist()
    [1.0, 0.0]
    """
    if len(repeats) < 2:
        raise FlycircuitError("reliability needs two or more repeats, each as an argument")
    pairs = combinations(map(sparse, repeats), 2)
    return np.mean([_row_correlations(a, b) for a, b in pairs], axis=0)


def _row_correlations(a: csr_matrix, b: csr_matrix) -> np.ndarray:
    def covariance(p: csr_matrix, q: csr_matrix) -> np.ndarray:
        return sums(p.multiply(q), 1) - sums(p, 1) * sums(q, 1) / p.shape[1]

    check_alike(a.shape, b.shape)
    varied = np.all([(m.max(axis=1) > m.min(axis=1)).toarray().ravel() for m in (a, b)], axis=0)
    return covariance(a, b) / np.sqrt(np.where(varied, covariance(a, a) * covariance(b, b), np.nan))


def correlation(counts: Codes, reference: Codes) -> float:
    """Pearson's r over every pair of a stimulus and a KC. NaN if either never varies.

    >>> round(correlation([[0, 1], [2, 3]], [[0, 2], [4, 6]]), 6)
    1.0
    """
    counts, reference = values_of(counts), values_of(reference)
    check_alike(np.shape(counts), np.shape(reference))
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.corrcoef(np.ravel(counts), np.ravel(reference))[0, 1])


def total_variation(shares: ArrayLike, reference: ArrayLike) -> float:
    """Half the summed difference between two distributions: 0 if equal, and 1 if disjoint.

    >>> total_variation([0.5, 0.5], [0.75, 0.25])
    0.25
    """
    check_alike(np.shape(shares), np.shape(reference))
    return float(np.abs(np.subtract(shares, reference)).sum() / 2)


def cosine_and_slope(change: ArrayLike, reference: ArrayLike) -> tuple[float, float]:
    """The cosine between two arrays, and the slope through 0 of `change` on `reference`.

    >>> cosine_and_slope([6, 8], [3, 4])
    (1.0, 2.0)
    """
    check_alike(np.shape(change), np.shape(reference))
    a, b = (np.ravel(values).astype(np.float64) for values in (change, reference))
    with np.errstate(invalid="ignore"):
        return float(a @ b / np.sqrt((a @ a) * (b @ b))), float(a @ b / (b @ b))
