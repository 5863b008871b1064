"""Hashers that learn nothing: LSH, FlyHash and DenseFly."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix

from flycircuit.circuit.inputs import float_blocks
from flycircuit.errors import unknown, whole_number
from flycircuit.hashing.base import RandomState
from flycircuit.hashing.baseline import (
    Baseline,
    DenseHasher,
    active_count,
    bounded,
    centre_of,
)
from flycircuit.rate.top_k import top_k_codes


class LSH(DenseHasher):
    """Random hyperplanes (Charikar 2002): a bit is set where W (x - mean) >= 0, for Gaussian W.

    Two rows differ in a bit with probability angle / pi. The SoftHash paper, which also calls this
    ConvHash, writes it without the mean: `center=False`.

    Parameters
    ----------
    n_bits : the length of a code.
    random_state : a seed, or None for a new one.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> LSH(8, random_state=0).fit_transform(X).shape
    (100, 8)
    """

    _state = ("weights_", "mean_")
    _learns = False

    def __init__(
        self, n_bits: int = 64, *, center: bool = True, random_state: RandomState = None
    ) -> None:
        self.n_bits = n_bits
        self.center = center
        self.random_state = random_state

    def _fit(self, rows: np.ndarray, generator: np.random.Generator) -> None:
        shape = (whole_number("n_bits", self.n_bits), rows.shape[1])
        self.weights_ = generator.standard_normal(shape, dtype=np.float32)
        self.mean_ = centre_of(rows, self.center)

    def _project(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean_) @ self.weights_.T


class FlyHash(Baseline):
    """Dasgupta, Stevens & Navlakha 2017: each KC sums some inputs, and the top k are set.

    With "fixed" `wiring`, a KC has max(1, floor(sampling × n_features)) inputs. With "bernoulli",
    it has each with probability `sampling`. Ties go by index. One fit serves every k.

    Parameters
    ----------
    n_kc, k : the number of KCs, and of those in each code.
    random_state : a seed, or None for a new one.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> FlyHash(n_kc=50, k=5, random_state=0).fit_transform(X).shape
    (100, 50)
    """

    _state = ("weights_",)
    _learns = False

    def __init__(
        self,
        n_kc: int = 2000,
        k: int = 64,
        *,
        sampling: float = 0.1,
        wiring: str = "fixed",
        random_state: RandomState = None,
    ) -> None:
        self.n_kc = n_kc
        self.k = k
        self.sampling = sampling
        self.wiring = wiring
        self.random_state = random_state

    def _fit(self, rows: np.ndarray, generator: np.random.Generator) -> None:
        active_count(self.k, self.n_kc)
        self.weights_ = _wire(self.n_kc, rows.shape[1], self.sampling, self.wiring, generator)

    def transform(self, X: ArrayLike) -> csr_matrix:
        """The code of each row of X, as a sparse matrix of rows × KCs with k ones in each row."""
        rows, n_kc = self._rows(X, fitting=False), len(self.weights_)
        k, offsets = active_count(self.k, n_kc), np.zeros(n_kc, np.float32)
        return top_k_codes(float_blocks(rows), len(rows), self.weights_, offsets, k)


class DenseFly(DenseHasher):
    """Sharma & Navlakha 2018: a bit for each KC, set where its inputs sum to at least 0.

    The wiring is Bernoulli(`sampling`), and each row first loses its own mean.

    Parameters
    ----------
    n_kc : the number of KCs, and so of bits.
    random_state : a seed, or None for a new one.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> DenseFly(50, random_state=0).fit_transform(X).shape
    (100, 50)
    """

    _state = ("weights_",)
    _learns = False

    def __init__(
        self, n_kc: int = 2000, *, sampling: float = 0.1, random_state: RandomState = None
    ) -> None:
        self.n_kc = n_kc
        self.sampling = sampling
        self.random_state = random_state

    def _fit(self, rows: np.ndarray, generator: np.random.Generator) -> None:
        self.weights_ = _wire(self.n_kc, rows.shape[1], self.sampling, "bernoulli", generator)

    def _project(self, x: np.ndarray) -> np.ndarray:
        return (x - x.mean(axis=1, keepdims=True)) @ self.weights_.T


def _wire(
    n_kc: int, n_features: int, sampling: float, wiring: str, generator: np.random.Generator
) -> np.ndarray:
    shape, sampling = (
        (whole_number("n_kc", n_kc), n_features),
        bounded("sampling", sampling, 1e-9, 1),
    )
    if wiring == "bernoulli":
        return (generator.random(shape) < sampling).astype(np.float32)
    if wiring != "fixed":
        raise unknown("wiring", wiring, ("fixed", "bernoulli"))
    claws = max(1, int(sampling * n_features + 1e-9))  # 0.29 * 100 falls just short of 29
    ordered = np.broadcast_to(np.arange(n_features) < claws, shape)
    return generator.permuted(ordered, axis=1).astype(np.float32, order="C")
