"""Scores of how well a ranking matches the true one. Papers call each of the first three mAP@R.

`found` and `truth` hold ids, queries × R, nearest first. R is the width of `truth`, and `found` may
be wider. Each score of them is a mean over the queries, from 0 to 1. A hit is a found item that is
among the true R, and the precision there is the share of hits so far.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import spearmanr

from flycircuit.stimuli.rows import float_blocks
from flycircuit.support.errors import FlycircuitError, unknown

TRUTHS = ("unit", "raw")


def average_precision(found: ArrayLike, truth: ArrayLike) -> float:
    """Return AP: the sum of the precisions at the hits, over R.

    >>> average_precision([[7, 1]], [[1, 2]])
    0.25
    """
    precisions = _precisions_at_hits(found, truth)
    return float(np.mean(precisions.sum(axis=1) / precisions.shape[1]))


def average_precision_of_hits(found: ArrayLike, truth: ArrayLike) -> float:
    """Return AP-hits: the sum of the precisions at the hits, over their number.

    It rewards finding fewer. A query with no hit scores 0.

    >>> average_precision_of_hits([[7, 1]], [[1, 2]])
    0.5
    """
    precisions = _precisions_at_hits(found, truth)
    n_hits = np.count_nonzero(precisions, axis=1)
    return float(np.mean(precisions.sum(axis=1) / np.maximum(n_hits, 1)))


def prefix_score(found: ArrayLike, truth: ArrayLike) -> float:
    """Return the mean over i of the share of the true first i that are among the first i found.

    >>> prefix_score([[2, 1]], [[1, 2]])
    0.5
    """
    ranks = _top_ranks(found, truth)
    r = ranks.shape[1]
    shared_from = np.maximum(ranks, np.arange(r))  # an item counts once both prefixes hold it
    shared = np.cumsum(np.bincount(shared_from.ravel(), minlength=r)[:r]) / len(ranks)
    return float(np.mean(shared / np.arange(1, r + 1)))


SCORES = {"AP": average_precision, "AP-hits": average_precision_of_hits, "prefix": prefix_score}


def recall_curve(found: ArrayLike, truth: ArrayLike) -> np.ndarray:
    """Return the share of the true R among the first 1, 2, ... found, for each column of `found`.

    >>> recall_curve([[7, 1, 2]], [[1, 2]]).tolist()
    [0.0, 0.5, 1.0]
    """
    ranks, r = _true_ranks(found, truth)
    return np.cumsum(np.mean(ranks < r, axis=0)) / r


def rel_score(found: Sequence[Hashable], truth: Sequence[Hashable]) -> float:
    """Return SoftHash's eqs. 12 and 13: NDCG, with relevance 1, 1 - 1/R, ... down the true list.

    Here `found` and `truth` are the ids or names for one query, nearest first. The score runs from
    0 to 1, and is 1 if the true R come first and in order.

    >>> rel_score(["pear", "fig"], ["pear", "fig"])
    1.0
    """
    if len(truth) == 0:
        raise FlycircuitError("Rel_score needs at least one true neighbour")
    _refuse_repeats(any(len(set(items)) < len(items) for items in (found, truth)))
    relevance = {item: 1 - rank / len(truth) for rank, item in enumerate(truth)}

    def value(items: Sequence[Hashable]) -> float:
        ranked = enumerate(items[: len(truth)], start=1)
        return sum(relevance.get(item, 0) / np.log2(index + 1) for index, item in ranked)

    return float(value(found) / value(truth))


def spearman(similarities: ArrayLike, ratings: ArrayLike) -> float:
    """Return Spearman's rank correlation, from -1 to 1, with tied values at their mean rank.

    Each argument has one number for every pair of items. If either never varies, the result is NaN.

    >>> round(spearman([1, 5, 9], [0.3, 0.2, 0.1]), 6)
    -1.0
    """
    if np.shape(similarities) != np.shape(ratings) or np.ndim(ratings) != 1:
        raise FlycircuitError("the similarities and the ratings must be lists of one length")
    if min(len(np.unique(np.asarray(values))) for values in (similarities, ratings)) < 2:
        return float("nan")
    return float(spearmanr(similarities, ratings).statistic)


def split_queries(
    labels: np.ndarray, n_queries: int = 1000, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the queries, equally many of each class, and those of the database.

    This is the SoftHash paper's split. The database is shuffled, so that ties which go by position
    are broken at random.
    """
    order = np.random.default_rng(seed).permutation(len(labels))
    classes = np.unique(labels)
    queries = np.concatenate(
        [order[labels[order] == c][: n_queries // len(classes)] for c in classes]
    )
    return queries, order[~np.isin(order, queries)]


def true_neighbours(
    database: np.ndarray, queries: np.ndarray, count: int, truth: str = "unit"
) -> np.ndarray:
    """Find each query's nearest rows, by Euclidean distance between "unit" or "raw" rows."""
    if truth not in TRUTHS:
        raise unknown("truth", truth, TRUTHS)
    unit = truth == "unit"
    # float64, since float32 would misorder near ties among long vectors.
    q = np.concatenate(list(float_blocks(queries, unit)), dtype=np.float64)
    ids: np.ndarray = np.empty((len(q), 0), np.int64)
    distances: np.ndarray = np.empty((len(q), 0))
    done = 0
    for block in float_blocks(database, unit):
        x = block.astype(np.float64)
        new_ids = np.broadcast_to(np.arange(done, done + len(x)), (len(q), len(x)))
        ids = np.hstack([ids, new_ids])
        distances = np.hstack([distances, np.einsum("ij,ij->i", x, x) - 2 * q @ x.T])
        done += len(x)
        if done > count:
            nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
            ids, distances = (np.take_along_axis(a, nearest, 1) for a in (ids, distances))
    return np.take_along_axis(ids, np.lexsort((ids, distances)), 1)


def _true_ranks(found: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, int]:
    """Return each found item's place in its query's truth, or R if it has none; and R."""
    found, truth = np.asarray(found), np.asarray(truth)
    if found.ndim != 2 or truth.ndim != 2 or len(found) != len(truth) or not truth.size:
        raise FlycircuitError(
            "a score needs found and true ids with a row for each of one or more queries, but "
            f"their shapes are {found.shape} and {truth.shape}"
        )
    _refuse_repeats(any((np.diff(np.sort(ids), axis=1) == 0).any() for ids in (found, truth)))
    r, ranks = truth.shape[1], np.empty(found.shape, np.int64)
    for query, (ids, true_ids) in enumerate(zip(found, truth, strict=True)):
        order = np.argsort(true_ids)
        nearest = order[np.searchsorted(true_ids, ids, sorter=order).clip(max=r - 1)]
        ranks[query] = np.where(true_ids[nearest] == ids, nearest, r)
    return ranks, r


def _refuse_repeats(repeated: bool) -> None:
    if repeated:
        raise FlycircuitError(
            "an item occurs twice for one query; pass ids, not labels or distances"
        )


def _top_ranks(found: ArrayLike, truth: ArrayLike) -> np.ndarray:
    ranks, r = _true_ranks(found, truth)
    if ranks.shape[1] < r:
        raise FlycircuitError(
            f"the truth has {r} ids a query, but only {ranks.shape[1]} were found"
        )
    return ranks[:, :r]


def _precisions_at_hits(found: ArrayLike, truth: ArrayLike) -> np.ndarray:
    """Return queries × R, with the precision at each hit and 0 at each miss."""
    ranks = _top_ranks(found, truth)
    hits = ranks < ranks.shape[1]
    return hits * np.cumsum(hits, axis=1) / np.arange(1, hits.shape[1] + 1)
