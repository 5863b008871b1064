"""Scalable graph hashing (Jiang & Li 2015)."""

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize

from flycircuit.circuit.inputs import BLOCK, float_blocks
from flycircuit.errors import FlycircuitError, whole_number
from flycircuit.hashing.base import RandomState
from flycircuit.hashing.baseline import DenseHasher, centre_of

RHO = 2.0  # the width of the similarity, between rows of unit norm


class SGH(DenseHasher):
    """Bits whose products approach a Gaussian similarity between all pairs of rows.

    Rows are centred, unless `center` is False, and scaled to unit norm. Each bit is the sign of a
    weighted sum of kernels to `n_anchors` random rows, fitted to the similarity that the other bits
    leave unexplained.

    Parameters
    ----------
    n_bits : the length of a code.
    random_state : a seed, or None for a new one.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> SGH(8, n_anchors=30, random_state=0).fit_transform(X).shape
    (100, 8)
    """

    _state = ("weights_", "mean_", "anchors_", "width_", "kernel_means_")

    def __init__(
        self,
        n_bits: int = 64,
        *,
        n_anchors: int = 300,
        center: bool = True,
        random_state: RandomState = None,
    ) -> None:
        self.n_bits = n_bits
        self.n_anchors = n_anchors
        self.center = center
        self.random_state = random_state

    def _fit(self, rows: np.ndarray, generator: np.random.Generator) -> None:
        n_bits = whole_number("n_bits", self.n_bits)
        n_anchors = min(whole_number("n_anchors", self.n_anchors), len(rows))
        mean = centre_of(rows, self.center)
        chosen = generator.choice(len(rows), n_anchors, replace=False)
        anchors = _on_sphere(rows[chosen].astype(np.float32), mean)
        distances = [_distances(_on_sphere(x, mean), anchors) for x in float_blocks(rows)]
        kernels = np.concatenate(distances)
        width = kernels.mean()
        if width == 0:
            raise FlycircuitError(f"the rows (n_samples = {len(rows)}) are all alike")
        np.exp(kernels / (-2 * width), out=kernels)
        kernel_means = kernels.mean(axis=0)
        kernels -= kernel_means

        # P and Q differ only in a constant column, which the centred kernels do not see.
        kp = np.zeros((n_anchors, rows.shape[1] + 1))
        for number, x in enumerate(float_blocks(rows)):
            kp += kernels[number * BLOCK :][: len(x)].T @ similarity_features(_on_sphere(x, mean))
        self.weights_ = _fit_bits(kernels, n_bits * kp @ kp.T, n_bits, generator)
        self.mean_, self.anchors_ = mean, anchors
        self.width_, self.kernel_means_ = np.array(width), kernel_means

    def _project(self, x: np.ndarray) -> np.ndarray:
        distances = _distances(_on_sphere(x, self.mean_), self.anchors_)
        return (np.exp(distances / (-2 * self.width_)) - self.kernel_means_) @ self.weights_.T


def similarity_features(x: np.ndarray) -> np.ndarray:
    """P, less its constant: P(x) P(y) - 1 approaches 2 exp(-|x - y|² / rho) - 1."""
    g = np.exp(-np.sum(x**2, axis=1, keepdims=True) / RHO)
    return np.hstack([np.sqrt(4 * np.sinh(1) / RHO) * g * x, np.sqrt(2 * np.cosh(1)) * g])


def _fit_bits(
    kernels: np.ndarray, target: np.ndarray, n_bits: int, generator: np.random.Generator
) -> np.ndarray:
    """Each bit in turn is the top eigenvector of (A, K'K), and then each again in random order."""
    n = len(target)
    root = cholesky(kernels.T @ kernels + 1e-6 * np.eye(n), lower=True)
    whiten = solve_triangular(root, np.eye(n), lower=True)  # makes the eigenproblem a plain one
    residual = whiten @ target @ whiten.T
    weights, explained = np.zeros((n_bits, n)), np.zeros((n_bits, n))
    for bit in (*range(n_bits), *generator.permutation(n_bits)):
        residual += np.outer(explained[bit], explained[bit])
        weights[bit] = eigh(residual, subset_by_index=(n - 1, n - 1))[1][:, 0] @ whiten
        explained[bit] = whiten @ (np.where(kernels @ weights[bit] >= 0, 1.0, -1.0) @ kernels)
        residual -= np.outer(explained[bit], explained[bit])
    return weights


def _on_sphere(x: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return normalize(np.subtract(x, mean, dtype=np.float64))


def _distances(x: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    return euclidean_distances(x, anchors, squared=True)
