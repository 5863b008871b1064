"""Codes as the analyses take them in."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse
from scipy.spatial.distance import squareform
from sklearn.metrics.pairwise import cosine_similarity

from flycircuit.recording import Recording
from flycircuit.retrieval.scores import average_precision, spearman
from flycircuit.stimuli.rows import as_rows
from flycircuit.support.errors import FlycircuitError, unknown, whole_number

# -- Codes as the analyses take them in.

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


# -- How few KCs carry a code.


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


# -- How codes lie relative to one another, and to their inputs.


def stimulus_correlations(codes: Codes) -> np.ndarray:
    """How alike the codes of any two trials are: Pearson's r over KCs.

    Parameters
    ----------
    codes : trials × KCs, or a Recording.

    Returns
    -------
    Trials × trials. A trial with every KC alike, such as a silent one, has NaN.

    Examples
    --------
    >>> stimulus_correlations([[1, 0], [0, 1]]).round(6).tolist()
    [[1.0, -1.0], [-1.0, 1.0]]
    """
    rows = pairable(codes)
    rows[np.ptp(rows, axis=1) == 0] = np.nan
    return np.corrcoef(rows)


def dimensionality(codes: Codes) -> float:
    """How many independent directions the codes use.

    This is the participation ratio, (sum of l)² / sum of l², over the eigenvalues l of the KCs'
    covariance. It stays below the number of trials, so compare only samples of one size.

    Parameters
    ----------
    codes : trials × KCs, or a Recording.

    Returns
    -------
    A number of at least 1, or NaN if no KC varies.

    Examples
    --------
    >>> dimensionality([[0, 0], [0, 1], [1, 0], [1, 1]])
    2.0
    """
    matrix = sparse(codes)
    if (matrix.max(axis=0) != matrix.min(axis=0)).nnz == 0:
        return float("nan")
    mean = sums(matrix, 0) / matrix.shape[0]
    covariance = (matrix.T @ matrix).toarray() / matrix.shape[0] - np.outer(mean, mean)
    return float(np.trace(covariance) ** 2 / np.sum(covariance**2))


def similarity_preservation(codes: Codes, inputs: ArrayLike) -> float:
    """Whether similar inputs get similar codes.

    This is Spearman's correlation, over pairs of trials, of the codes' cosine with the inputs'
    cosine. A silent code has a cosine of 0 with any other.

    Parameters
    ----------
    codes : trials × KCs, or a Recording.
    inputs : trials × features: the stimulus of each trial.

    Returns
    -------
    A number from -1 to 1, or NaN if every pair is alike.

    Examples
    --------
    >>> codes, inputs = [[1, 1, 0], [0, 1, 0], [0, 0, 1]], [[1, 0, 0], [1, 1, 0], [0, 0, 1]]
    >>> round(similarity_preservation(codes, inputs), 6)
    1.0
    """
    return spearman(*(squareform(pairs, checks=False) for pairs in _cosines(codes, inputs)))


def retrieval_score(codes: Codes, inputs: ArrayLike, n_neighbours: int, seed: int = 0) -> float:
    """How well each code finds its input's nearest neighbours among the other trials.

    Trials are ranked by the codes' cosine, and the inputs' cosine gives the true ranking. For codes
    with k active KCs each, that is the ranking by Hamming distance.

    Parameters
    ----------
    codes : trials × KCs, or a Recording.
    inputs : trials × features: the stimulus of each trial.
    n_neighbours : how many to find for each trial.
    seed : of the order of ties, so that a silent code scores by chance.

    Returns
    -------
    The average precision (AP), from 0 to 1.

    Examples
    --------
    >>> inputs = [[1, 0], [1, 0.1], [0, 1], [0.1, 1]]
    >>> retrieval_score([[1, 0], [1, 0], [0, 1], [0, 1]], inputs, 1)
    1.0
    """
    by_codes, by_inputs = _cosines(codes, inputs)
    if whole_number("n_neighbours", n_neighbours) >= len(by_codes):
        raise FlycircuitError(f"n_neighbours must be below the number of rows, {len(by_codes)}")
    # An order each, or ties among the codes would follow those among the inputs.
    generator = np.random.default_rng(whole_number("seed", seed, least=0))
    found, truth = (_nearest(pairs, n_neighbours, generator) for pairs in (by_codes, by_inputs))
    return average_precision(found, truth)


def _cosines(codes: Codes, inputs: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Rounded, so that pairs which tie in mathematics tie here too."""
    a, b = pairable(codes), pairable(inputs)
    if len(a) != len(b):
        raise FlycircuitError(f"there are {len(a)} codes for {len(b)} inputs")
    return cosine_similarity(a).astype(np.float32), cosine_similarity(b).round(12)


def _nearest(cosines: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    np.fill_diagonal(cosines, -np.inf)
    order = generator.permutation(len(cosines))
    return order[np.argsort(-cosines[:, order], axis=1, kind="stable")[:, :count]]


# -- How far two accounts of the same trials agree.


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


# -- Every analysis of several sets of codes, in one table.


def compare_codes(
    codes: Mapping[str, Codes],
    inputs: ArrayLike,
    n_neighbours: int = 10,
    *,
    reference: Codes | None = None,
    repeats: Mapping[str, Codes] | None = None,
) -> pd.DataFrame:
    """Every analysis of several sets of codes, side by side.

    Parameters
    ----------
    codes : by name, each trials × KCs or a Recording.
    inputs : trials × features: the stimulus of each trial.
    n_neighbours : for `retrieval_score`.
    reference : codes to add the `overlap` with.
    repeats : a second trial of the same inputs under any of the names, to add the `reliability`.

    Returns
    -------
    A row for each name, and a column for each analysis. Means leave out what is undefined, such as
    the sparseness of a silent trial, so `silent_trials` counts those.

    Examples
    --------
    >>> inputs = [[1, 0], [1, 0.1], [0, 1], [0.1, 1]]
    >>> table = compare_codes({"pairs": [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0]]}, inputs, 1)
    >>> table.loc["pairs", ["retrieval_score", "dimensionality", "unused_kcs"]].tolist()
    [1.0, 1.0, 1.0]
    """
    for name in set(repeats or ()) - set(codes):
        raise unknown("set of codes in repeats", name, codes)
    rows = {}
    for name, given in codes.items():
        own = sparse(given)
        active = own.getnnz(axis=1)
        correlations = squareform(stimulus_correlations(own), checks=False)
        rows[name] = {
            "retrieval_score": retrieval_score(own, inputs, n_neighbours),
            "similarity_preservation": similarity_preservation(own, inputs),
            "active_kcs": active.mean(),
            "silent_trials": np.sum(active == 0),
            "unused_kcs": len(unused_kcs(own)),
            "population_sparseness": _mean(population_sparseness(own)),
            "lifetime_sparseness": _mean(lifetime_sparseness(own)),
            "stimulus_correlation": _mean(correlations),
            "dimensionality": dimensionality(own),
        }
        if reference is not None:
            rows[name]["overlap"] = _mean(overlap(own, reference))
        if repeats and name in repeats:
            rows[name]["reliability"] = _mean(reliability(own, repeats[name]))
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("code")


def _mean(values: np.ndarray) -> float:
    return float(pd.Series(values).mean())
