"""The ways to weight a query's bits. The manual has their formulas and sources.

Each is a few arrays, fitted on the database, that hold none of its vectors.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_matrix
from scipy.special import log_ndtr, xlogy
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import NearestNeighbors

from flycircuit.hashing.base import DenseHasher, random_rows
from flycircuit.hashing.sbwhd import SBWHD
from flycircuit.retrieval.index import HammingIndex
from flycircuit.stimuli.rows import BLOCK, float_blocks
from flycircuit.support.errors import FlycircuitError, unknown
from flycircuit.support.resources import require_memory


class Weighting:
    """A rule for the weights of a query's bits. `needs` says which hashers it suits."""

    needs: ClassVar[tuple[type, str]] = (
        DenseHasher,
        "dense bits (LSH, ITQ, SpectralHash, SGH, DenseFly or SBWHD); KC codes take 'decoder'",
    )

    @classmethod
    def fit(cls, hasher: Any, rows: np.ndarray, index: HammingIndex) -> Self:
        """Learn from the database's rows, whose codes are in `index`."""
        return cls()

    def weights(self, hasher: Any, x: np.ndarray, codes: Any) -> np.ndarray:
        """Return queries × bits, for float32 rows x and their codes. A decoder's x has norm 1."""
        raise NotImplementedError


@dataclass(frozen=True)
class Learned(Weighting):
    """SBWHD's own weights, which its hasher holds."""

    needs = (SBWHD, "an SBWHD hasher")

    def weights(self, hasher: Any, x: np.ndarray, codes: Any) -> np.ndarray:
        return hasher._bit_weights(x)


@dataclass(frozen=True)
class WhRank(Weighting):
    """The log odds that a true neighbour has the query's bit (after Zhang et al. 2013)."""

    shifts: np.ndarray  # the mean and the SD of a neighbour's projection less the query's
    spreads: np.ndarray

    @classmethod
    def fit(cls, hasher: Any, rows: np.ndarray, index: HammingIndex, share: float = 0.01) -> Self:
        x = _sample(rows)
        count = min(max(1, round(share * len(x))), len(x) - 1)
        near = NearestNeighbors().fit(x).kneighbors(x[:1000], count + 1, return_distance=False)
        f = hasher._project(x).astype(np.float64)
        moments = [np.mean([(f[ids[1:]] - f[ids[0]]) ** p for ids in near], (0, 1)) for p in (1, 2)]
        least = 1e-6 * f.std() or 1  # for a bit in which neighbours never differ
        return cls(moments[0], np.sqrt(np.maximum(moments[1] - moments[0] ** 2, least**2)))

    def weights(self, hasher: Any, x: np.ndarray, codes: Any) -> np.ndarray:
        z = np.where(codes, 1, -1) * (hasher._project(x) + self.shifts) / self.spreads
        return log_ndtr(z) - log_ndtr(-z)


@dataclass(frozen=True)
class QRank(Weighting):
    """A bit counts more if nearby landmarks share it, and less if it repeats other bits.

    After Ji et al. 2014. The anchors are k-means centres of ten or more rows on average.
    """

    anchors: np.ndarray
    width: np.ndarray  # of the kernels to the anchors, squared
    landmarks: np.ndarray  # each as its kernels to the anchors
    signs: np.ndarray  # the landmarks' bits, as ±1
    independence: np.ndarray  # exp(-lambda MI), bits × bits
    gamma: np.ndarray

    @classmethod
    def fit(
        cls,
        hasher: Any,
        rows: np.ndarray,
        index: HammingIndex,
        gamma: float = 0.25,
        redundancy: float = 1.0,
    ) -> Self:
        x = _sample(rows)
        centres = MiniBatchKMeans(min(300, -(-len(x) // 10)), n_init=1, random_state=0).fit(x)
        anchors, bits = centres.cluster_centers_, hasher._project(x) >= 0
        width = np.array(centres.inertia_ / len(x) or 1, np.float32)
        return cls(
            anchors,
            width,
            landmarks=_kernels(x[:3000], anchors, width).toarray(),
            signs=np.where(bits[:3000], np.int8(1), np.int8(-1)),
            independence=np.exp(-redundancy * mutual_information(bits)),
            gamma=np.array(gamma),
        )

    def weights(self, hasher: Any, x: np.ndarray, codes: Any) -> np.ndarray:
        squares = (-2 * _kernels(x, self.anchors, self.width)) @ self.landmarks.T
        squares += np.square(self.landmarks).sum(axis=1)  # the query's own square cancels
        agreement = _nearest_kernels(squares, 30, 1) @ self.signs
        w = np.exp(self.gamma * agreement * np.where(codes, 1, -1))
        shares = np.full(w.shape, 1 / w.shape[1])
        for _ in range(3):  # replicator dynamics
            shares *= w * ((w * shares) @ self.independence)
            shares /= shares.sum(axis=1, keepdims=True)
        return w * shares * w.shape[1]


@dataclass(frozen=True)
class Decoder(Weighting):
    """A ridge regression from codes to unit vectors. An item scores A q over its active KCs."""

    needs = (object, "any hasher")

    decoder: np.ndarray  # A, bits × features

    @classmethod
    def fit(cls, hasher: Any, rows: np.ndarray, index: HammingIndex, ridge: float = 1.0) -> Self:
        bits = index._width or 0
        require_memory(32 * bits * (bits + rows.shape[1]), f"a decoder of {bits:,} bits")
        gram, products = np.zeros((bits, bits)), np.zeros((bits, rows.shape[1]))
        uses, total = np.zeros(bits), np.zeros(rows.shape[1])
        for codes, x in zip(index._codes(BLOCK), float_blocks(rows, unit=True), strict=True):
            h = codes.astype(np.float32).toarray()
            gram, products = gram + h.T @ h, products + h.T @ x
            uses, total = uses + h.sum(axis=0), total + x.sum(axis=0)
        gram -= np.outer(uses, uses / len(rows)) - ridge * np.eye(bits)
        products -= np.outer(uses, total / len(rows))
        return cls(solve(gram, products, assume_a="pos").astype(np.float32))

    def weights(self, hasher: Any, x: np.ndarray, codes: Any) -> np.ndarray:
        w = -x @ self.decoder.T
        w[codes.nonzero()] *= -1
        return w


WEIGHTINGS: dict[str, type[Weighting]] = {
    "whrank": WhRank,
    "qrank": QRank,
    "sbwhd": Learned,
    "decoder": Decoder,
}


def weighting_for(hasher: Any, name: str | None) -> type[Weighting] | None:
    """Return the weighting of this name, if it suits the hasher."""
    if name is None:
        return None
    if not isinstance(name, str) or name.lower() not in WEIGHTINGS:
        raise unknown("weighting", name, WEIGHTINGS)
    kind, described = WEIGHTINGS[name.lower()].needs
    if not isinstance(hasher, kind):
        raise FlycircuitError(
            f"weighting {name!r} cannot apply to {type(hasher).__name__}: it needs {described}"
        )
    return WEIGHTINGS[name.lower()]


def mutual_information(bits: np.ndarray) -> np.ndarray:
    """Return the mutual information between each two columns of True and False, in nats."""
    states = (bits.astype(np.float32), (~bits).astype(np.float32))
    joints = [(a.T @ b).astype(np.float64) / len(bits) for a in states for b in states]
    together = -sum(xlogy(p, p) for p in joints)
    return np.add.outer(np.diag(together), np.diag(together)) - together


def _sample(rows: np.ndarray) -> np.ndarray:
    if len(rows) < 2:
        raise FlycircuitError("these weights are learned from neighbours, so they need two rows")
    return random_rows(rows, 10_000, np.random.default_rng(0))


def _kernels(x: np.ndarray, anchors: np.ndarray, width: np.ndarray) -> csr_matrix:
    centre = anchors.mean(axis=0)  # or float32 loses the distances between rows far from 0
    squares = euclidean_distances(x - centre, anchors - centre, squared=True)
    return _nearest_kernels(squares, 5, width)


def _nearest_kernels(squares: np.ndarray, count: int, width: np.ndarray | float) -> csr_matrix:
    """Return Gaussian kernels of each row's least `count` squared distances, summing to 1."""
    kept = np.argpartition(squares, min(count, squares.shape[1]) - 1, axis=1)[:, :count]
    near = np.take_along_axis(squares, kept, axis=1)
    values = np.exp((near.min(axis=1, keepdims=True) - near) / width)
    values /= values.sum(axis=1, keepdims=True)
    starts = np.arange(len(kept) + 1) * kept.shape[1]
    return csr_matrix((values.ravel(), kept.ravel(), starts), squares.shape)
