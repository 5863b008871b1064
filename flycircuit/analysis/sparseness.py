"""How few KCs carry a code."""

import numpy as np

from flycircuit.analysis.matrices import Codes, sparse, sums
from flycircuit.errors import FlycircuitError


def population_sparseness(codes: Codes) -> np.ndarray:
    """How few KCs answer each stimulus: (1 - mean(r)² / mean(r²)) / (1 - 1 / N) over N responses r.

    Parameters
    ----------
    codes : trials × KCs, or a Recording. No response may be negative.

    Returns
    -------
    One number for each trial: 1 if one KC fires alone, 0 if all fire alike, and NaN if none fires.

    Examples
    --------
    >>> population_sparseness([[5, 0, 0], [2, 2, 2], [0, 0, 0]]).tolist()
    [1.0, 0.0, nan]
    """
    return _sparseness(codes, axis=1)


def lifetime_sparseness(codes: Codes) -> np.ndarray:
    """How few stimuli each KC answers: the formula of `population_sparseness`, over the trials.

    Parameters
    ----------
    codes : trials × KCs, or a Recording. Every trial counts as a stimulus, so average any repeats
        first.

    Returns
    -------
    One number for each KC: 1 if it fires in one trial alone, 0 if alike in all, and NaN if never.

    Examples
    --------
    >>> lifetime_sparseness([[5, 2, 0], [0, 2, 0]]).tolist()
    [1.0, 0.0, nan]
    """
    return _sparseness(codes, axis=0)


def unused_kcs(codes: Codes) -> np.ndarray:
    """The KCs that are in no code.

    Parameters
    ----------
    codes : trials × KCs, or a Recording.

    Returns
    -------
    Their numbers, in order.

    Examples
    --------
    >>> unused_kcs([[1, 0, 0], [1, 0, 3]]).tolist()
    [1]
    """
    return np.flatnonzero(sparse(codes).getnnz(axis=0) == 0)


def _sparseness(codes: Codes, axis: int) -> np.ndarray:
    responses = sparse(codes)
    if responses.min() < 0:
        raise FlycircuitError("sparseness is defined for responses that are never negative")
    n = responses.shape[axis]
    with np.errstate(invalid="ignore"):
        active = sums(responses, axis) ** 2 / sums(responses.power(2), axis)
        return (n - active.clip(1, n)) / (n - 1)
