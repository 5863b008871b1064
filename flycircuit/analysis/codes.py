"""Measures of KC codes: how sparse they are, how they lie to one another, and how two sets agree.

`Codes` are trials × KCs: dense, sparse or labelled, and binary or graded. A Recording stands for
its KCs' spike counts during the stimulus. Every measure is a pure number, with no unit.
"""

from collections.abc import Iterable, Mapping, Sequence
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
from flycircuit.stimuli.rows import as_rows, named_table
from flycircuit.support.errors import FlycircuitError, unknown, whole_number

Codes: TypeAlias = ArrayLike | csr_matrix | Recording

MOST_PAIRED = 10_000  # rows, in an analysis that holds a number for each pair of them


def population_sparseness(codes: Codes) -> np.ndarray:
    """Measure how few KCs answer each trial of `codes`, which is trials × KCs or a Recording.

    Over the N KCs' responses r, none of which may be negative, this is
    (1 - mean(r)² / mean(r²)) / (1 - 1 / N): 1 if one fires alone, 0 if all alike, and NaN if none.

    >>> population_sparseness([[5, 0, 0], [2, 2, 2], [0, 0, 0]]).tolist()
    [1.0, 0.0, nan]
    """
    return _sparseness(codes, axis=1)


def lifetime_sparseness(codes: Codes) -> np.ndarray:
    """Measure how few trials each KC answers, in `codes` of trials × KCs or a Recording.

    This is the formula of `population_sparseness` over the N trials: 1 for a KC that fires in one
    alone, 0 if alike in all, and NaN if never. Each counts as a stimulus, so average repeats first.

    >>> lifetime_sparseness([[5, 2, 0], [0, 2, 0]]).tolist()
    [1.0, 0.0, nan]
    """
    return _sparseness(codes, axis=0)


def unused_kcs(codes: Codes) -> np.ndarray:
    """List by number the KCs that are silent in all `codes`, of trials × KCs or a Recording.

    >>> unused_kcs([[1, 0, 0], [1, 0, 3]]).tolist()
    [1]
    """
    return np.flatnonzero(as_matrix(codes).getnnz(axis=0) == 0)


def stimulus_correlations(codes: Codes) -> np.ndarray:
    """Return Pearson's r over KCs for each two trials of `codes`, of trials × KCs or a Recording.

    The result is trials × trials. A trial with every KC alike, such as a silent one, has NaN.

    >>> stimulus_correlations([[1, 0], [0, 1]]).round(6).tolist()
    [[1.0, -1.0], [-1.0, 1.0]]
    """
    rows = _rows_to_pair(codes)
    rows[np.ptp(rows, axis=1) == 0] = np.nan
    return np.corrcoef(rows)


def dimensionality(codes: Codes) -> float:
    """Count the independent directions in `codes`, which is trials × KCs or a Recording.

    This is the participation ratio, (sum of l)² / sum of l², over the eigenvalues l of the KCs'
    covariance. It is at least 1, or NaN if no KC varies. It stays below the number of trials, so
    compare only samples of one size.

    >>> dimensionality([[0, 0], [0, 1], [1, 0], [1, 1]])
    2.0
    """
    matrix = as_matrix(codes)
    if not _varies(matrix, axis=0).any():
        return float("nan")
    mean = _sums(matrix, 0) / matrix.shape[0]
    covariance = (matrix.T @ matrix).toarray() / matrix.shape[0] - np.outer(mean, mean)
    return float(np.trace(covariance) ** 2 / np.sum(covariance**2))


def similarity_preservation(codes: Codes, inputs: ArrayLike) -> float:
    """Measure whether similar `inputs` (trials × features) get similar `codes` (trials × KCs).

    This is Spearman's correlation, over pairs of trials, of the codes' cosine with the inputs'
    cosine: from -1 to 1, or NaN if every pair is alike. A silent code has a cosine of 0 with any.

    >>> codes, inputs = [[1, 1, 0], [0, 1, 0], [0, 0, 1]], [[1, 0, 0], [1, 1, 0], [0, 0, 1]]
    >>> round(similarity_preservation(codes, inputs), 6)
    1.0
    """
    return spearman(*(squareform(pairs, checks=False) for pairs in _cosines(codes, inputs)))


def retrieval_score(codes: Codes, inputs: ArrayLike, n_neighbours: int, seed: int = 0) -> float:
    """Measure how well each code finds its input's `n_neighbours` nearest among the other trials.

    The cosine of the `codes` (trials × KCs) ranks the trials, and that of the `inputs` (trials ×
    features) gives the true ranking. For codes with k active KCs each, the first is the ranking by
    Hamming distance. The score is the average precision (AP), from 0 to 1. Ties go in an order
    drawn from `seed`, so that a silent code scores by chance.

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


def overlap(codes: Codes, reference: Codes) -> np.ndarray:
    """Return for each trial the share of the reference's active KCs that are active in `codes` too.

    Both are trials × KCs, or Recordings, of the same shape. The share is |A and B| / |B|, from 0 to
    1, and is NaN where the reference B is silent.

    >>> overlap([[1, 1, 0, 0]], [[0, 1, 1, 0]]).tolist()
    [0.5]
    """
    a, b = (matrix != 0 for matrix in paired(codes, reference))
    with np.errstate(invalid="ignore"):
        return a.multiply(b).getnnz(axis=1) / b.getnnz(axis=1)


def reliability(*repeats: Codes) -> np.ndarray:
    """Return for each trial Pearson's r over KCs between two repeats, as a mean over their pairs.

    Give two or more arrays of trials × KCs, or Recordings, with their trials in one order. The
    result is NaN where a repeat has every KC alike, as when none fires.

    >>> reliability([[1, 1, 0, 0], [1, 1, 0, 0]], [[1, 1, 0, 0], [0, 1, 1, 0]]).tolist()
    [1.0, 0.0]
    """
    if len(repeats) < 2:
        raise FlycircuitError("reliability needs two or more repeats, each as an argument")
    return np.mean([_row_correlations(a, b) for a, b in combinations(paired(*repeats), 2)], axis=0)


def compare_codes(
    codes: Mapping[str, Codes],
    inputs: ArrayLike,
    n_neighbours: int = 10,
    *,
    reference: Codes | None = None,
    repeats: Mapping[str, Codes] | None = None,
) -> pd.DataFrame:
    """Tabulate every analysis of several sets of codes, side by side.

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
    for name, code in codes.items():
        matrix = as_matrix(code)
        active = matrix.getnnz(axis=1)
        rows[name] = {
            "retrieval_score": retrieval_score(code, inputs, n_neighbours),
            "similarity_preservation": similarity_preservation(code, inputs),
            "active_kcs": active.mean(),
            "silent_trials": np.sum(active == 0),
            "unused_kcs": len(unused_kcs(matrix)),
            "population_sparseness": _mean(population_sparseness(matrix)),
            "lifetime_sparseness": _mean(lifetime_sparseness(matrix)),
            "stimulus_correlation": _mean(squareform(stimulus_correlations(matrix), checks=False)),
            "dimensionality": dimensionality(matrix),
        }
        if reference is not None:
            rows[name]["overlap"] = _mean(overlap(code, reference))
        if repeats and name in repeats:
            rows[name]["reliability"] = _mean(reliability(code, repeats[name]))
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("code")


def correlation(counts: Codes, reference: Codes) -> float:
    """Return Pearson's r over every pair of a stimulus and a KC, or NaN if either never varies.

    >>> round(correlation([[0, 1], [2, 3]], [[0, 2], [4, 6]]), 6)
    1.0
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.corrcoef(_flat(_values(counts), _values(reference)))[0, 1])


def total_variation(shares: ArrayLike, reference: ArrayLike) -> float:
    """Return half the summed difference between two distributions: 0 if equal, and 1 if disjoint.

    >>> total_variation([0.5, 0.5], [0.75, 0.25])
    0.25
    """
    return float(np.abs(np.subtract(*_flat(shares, reference))).sum() / 2)


def cosine_and_slope(change: ArrayLike, reference: ArrayLike) -> tuple[float, float]:
    """Return the cosine between two arrays, and the slope through 0 of `change` on `reference`.

    >>> cosine_and_slope([6, 8], [3, 4])
    (1.0, 2.0)
    """
    a, b = _flat(change, reference)
    with np.errstate(invalid="ignore"):
        return float(a @ b / np.sqrt((a @ a) * (b @ b))), float(a @ b / (b @ b))


def as_matrix(codes: Codes) -> csr_matrix:
    """Return a checked copy of any codes, as a sparse matrix that stores only the active KCs."""
    values = _values(codes)
    matrix = csr_matrix(values if issparse(values) else as_rows(values), dtype=float, copy=True)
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


def trial_names(codes: Any) -> Sequence[str]:
    """Return the stimulus of each trial, or nothing if the codes do not name them."""
    if isinstance(codes, Recording):
        return codes.names
    values = _values(codes)
    if hasattr(values, "dims") and "stimulus" in values.coords:
        return np.broadcast_to(values["stimulus"].astype(str), len(values)).tolist()
    table = named_table(values)
    return () if table is None or isinstance(table.names, range) else table.names


def paired(*codes: Codes) -> list[csr_matrix]:
    """Return sets of codes as matrices, if they can be compared trial by trial and KC by KC."""
    matrices = [as_matrix(code) for code in codes]
    _require_same_shape(*matrices)
    _require_same_order("stimulus", map(trial_names, codes))
    _require_same_order("cell", [_cell_labels(code, matrices[0].shape[1]) for code in codes])
    return matrices


def _values(codes: Any) -> Any:
    """Return a Recording's KC counts, a labelled array with its cells last, or `codes` itself."""
    if isinstance(codes, Recording):
        return codes.counts()
    if hasattr(codes, "data_vars"):
        raise FlycircuitError(f"choose one variable of the Dataset: {', '.join(codes.data_vars)}")
    return codes.transpose(..., "cell") if "cell" in getattr(codes, "dims", ()) else codes


def _require_same_shape(*arrays: Any) -> None:
    for first, second in combinations(map(np.shape, arrays), 2):
        if first != second:
            raise FlycircuitError(f"arrays of shapes {first} and {second} cannot be compared")


def _require_same_order(dimension: str, labels: Iterable[Sequence]) -> None:
    """Refuse labels which show that pairing by position would mix up the stimuli or the cells."""
    for first, second in combinations([list(map(str, names)) for names in labels], 2):
        if first != second and sorted(first) == sorted(second):
            raise FlycircuitError(
                f"the {dimension} labels are in different orders, as after xarray's groupby; "
                f"reorder with .sel({dimension}=...), or give bare arrays to pair by position"
            )


def _cell_labels(codes: Any, n_cells: int) -> Sequence:
    if isinstance(codes, Recording):
        return range(n_cells)
    by_cell = getattr(codes, "indexes", {}).get("cell", ())
    return codes.columns if hasattr(codes, "iloc") else by_cell


def _flat(*arrays: Any) -> list[np.ndarray]:
    _require_same_shape(*arrays)
    return [np.asarray(values, np.float64).ravel() for values in arrays]


def _rows_to_pair(codes: Codes) -> np.ndarray:
    matrix = as_matrix(codes)
    if not 2 <= matrix.shape[0] <= MOST_PAIRED:
        raise FlycircuitError(
            f"this analysis compares every pair of rows, and takes from 2 to {MOST_PAIRED:,} of "
            f"them, not {matrix.shape[0]:,}"
        )
    return matrix.toarray()


def _sparseness(codes: Codes, axis: int) -> np.ndarray:
    responses = as_matrix(codes)
    if responses.min() < 0:
        raise FlycircuitError("sparseness is defined for responses that are never negative")
    n = responses.shape[axis]
    with np.errstate(invalid="ignore"):
        active = _sums(responses, axis) ** 2 / _sums(responses.power(2), axis)
        return (n - active.clip(1, n)) / (n - 1)


def _cosines(codes: Codes, inputs: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the cosines among each, rounded so that pairs which tie in mathematics tie here."""
    a, b = _rows_to_pair(codes), _rows_to_pair(inputs)
    if len(a) != len(b):
        raise FlycircuitError(f"there are {len(a)} codes for {len(b)} inputs")
    _require_same_order("stimulus", [trial_names(codes), trial_names(inputs)])
    return cosine_similarity(a).astype(np.float32), cosine_similarity(b).round(12)


def _nearest(cosines: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    np.fill_diagonal(cosines, -np.inf)
    order = generator.permutation(len(cosines))
    return order[np.argsort(-cosines[:, order], axis=1, kind="stable")[:, :count]]


def _row_correlations(a: csr_matrix, b: csr_matrix) -> np.ndarray:
    def covariance(p: csr_matrix, q: csr_matrix) -> np.ndarray:
        return _sums(p.multiply(q), 1) - _sums(p, 1) * _sums(q, 1) / p.shape[1]

    varied = _varies(a, axis=1) & _varies(b, axis=1)
    return covariance(a, b) / np.sqrt(np.where(varied, covariance(a, a) * covariance(b, b), np.nan))


def _sums(matrix: csr_matrix, axis: int) -> np.ndarray:
    return np.asarray(matrix.sum(axis=axis)).ravel()


def _varies(matrix: csr_matrix, axis: int) -> np.ndarray:
    return (matrix.max(axis=axis) > matrix.min(axis=axis)).toarray().ravel()


def _mean(values: np.ndarray) -> float:
    """Average what is not NaN, with no warning if that is nothing."""
    return float(pd.Series(values).mean())
