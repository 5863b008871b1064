"""How codes lie relative to one another, and to their inputs."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import squareform
from sklearn.metrics.pairwise import cosine_similarity

from flycircuit.analysis.matrices import Codes, pairable, sparse, sums
from flycircuit.errors import FlycircuitError, whole_number
from flycircuit.retrieval.scores import average_precision, spearman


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
