"""Hashers that cut along the data's principal directions: ITQ and spectral hashing."""

import numpy as np
from sklearn.decomposition import PCA

from flycircuit.errors import FlycircuitError, whole_number
from flycircuit.hashing.base import RandomState
from flycircuit.hashing.baseline import DenseHasher, mean_row


class ITQ(DenseHasher):
    """Iterative quantisation (Gong et al. 2013): the signs of rotated principal components.

    `losses_` has the mean of |B - V R|² for each iteration, and never rises. `n_bits` can exceed
    neither the features nor the rows.

    Parameters
    ----------
    n_bits : the length of a code.
    n_iterations : of the search for the rotation.
    random_state : a seed, or None for a new one.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> ITQ(8, random_state=0).fit_transform(X).shape
    (100, 8)
    """

    _state = ("weights_", "mean_", "losses_")

    def __init__(
        self, n_bits: int = 64, *, n_iterations: int = 50, random_state: RandomState = None
    ) -> None:
        self.n_bits = n_bits
        self.n_iterations = n_iterations
        self.random_state = random_state

    def _fit(self, rows: np.ndarray, generator: np.random.Generator) -> None:
        n_bits = whole_number("n_bits", self.n_bits)
        losses = np.empty(whole_number("n_iterations", self.n_iterations, least=0))
        if n_bits > min(rows.shape):
            raise FlycircuitError(
                f"ITQ has one bit for each principal direction, so n_bits = {n_bits} is too many "
                f"for n_samples = {rows.shape[0]} and n_features = {rows.shape[1]}"
            )
        mean, directions, v = principal_components(rows, n_bits)
        rotation = np.linalg.qr(generator.standard_normal((n_bits, n_bits)))[0]
        energy = np.sum(np.square(v), dtype=np.float64) + v.size
        for iteration in range(len(losses)):
            signs = np.copysign(np.float32(1), v @ rotation.astype(np.float32))
            left, strengths, right = np.linalg.svd((v.T @ signs).astype(np.float64))
            rotation = left @ right
            losses[iteration] = (energy - 2 * strengths.sum()) / len(v)
        self.weights_ = (rotation.T @ directions).astype(np.float32)
        self.mean_, self.losses_ = mean, losses

    def _project(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean_) @ self.weights_.T


class SpectralHash(DenseHasher):
    """Weiss, Torralba & Fergus 2008: the signs of the slowest cosines along principal directions.

    Nothing is random. `random_state` is there so that every hasher takes it.

    Parameters
    ----------
    n_bits : the length of a code.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> SpectralHash(8).fit_transform(X).shape
    (100, 8)
    """

    _state = ("weights_", "phases_", "mean_")

    def __init__(self, n_bits: int = 64, *, random_state: RandomState = None) -> None:
        self.n_bits = n_bits
        self.random_state = random_state

    def _fit(self, rows: np.ndarray, generator: np.random.Generator) -> None:
        n_bits = whole_number("n_bits", self.n_bits)
        mean, directions, z = principal_components(rows, min(n_bits, *rows.shape))
        lengths = np.ptp(z, axis=0)
        with np.errstate(divide="ignore"):  # a flat direction is infinitely fast, and never chosen
            frequencies = np.pi * np.arange(1, n_bits + 1) / lengths[:, None]
        slowest = np.argsort(frequencies, axis=None, kind="stable")[:n_bits]
        axes, omegas = slowest // n_bits, frequencies.ravel()[slowest]
        self.weights_ = (omegas[:, None] * directions[axes]).astype(np.float32)
        self.phases_ = (omegas * z.min(axis=0)[axes]).astype(np.float32)
        self.mean_ = mean

    def _project(self, x: np.ndarray) -> np.ndarray:
        return np.cos((x - self.mean_) @ self.weights_.T - self.phases_)


def principal_components(rows: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, the top n directions, and the rows along those."""
    mean = mean_row(rows)
    centred = np.subtract(rows, mean, dtype=np.float32)  # first, or float32 loses the covariance
    if not centred.any():
        raise FlycircuitError(
            f"the rows (n_samples = {len(rows)}) are all alike, and have no principal directions"
        )
    solver = "covariance_eigh" if len(rows) > rows.shape[1] else "full"
    directions = PCA(n, svd_solver=solver).fit(centred).components_
    return mean, directions, centred @ directions.T
