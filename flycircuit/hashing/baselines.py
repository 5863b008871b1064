"""Hashers that learn nothing: LSH, FlyHash and DenseFly."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, eigh, solve_triangular
from scipy.sparse import csr_matrix
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize

from flycircuit.hashing.base import (
    Baseline,
    DenseHasher,
    RandomState,
    active_count,
    bounded,
    centre_of,
    mean_row,
    seed_from,
)
from flycircuit.model.trials import Spell
from flycircuit.rate.codes import top_k_codes
from flycircuit.stimuli.rows import BLOCK, float_blocks
from flycircuit.support.errors import FlycircuitError, unknown, whole_number
from flycircuit.support.resources import compiled, progress_bar

# -- Hashers that learn nothing: LSH, FlyHash and DenseFly.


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


# -- Hashers that cut along the data's principal directions: ITQ and spectral hashing.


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


# -- BioHash (Ryali et al. 2020), learned by Krotov and Hopfield's (2019) hard winner-take-all.


class BioHash(Baseline):
    """The top k of the currents I_j = sum_i sgn(W_ji) |W_ji|^(p-1) x_i, for x of unit norm.

    In learning, the KC with the largest current moves toward x, and the next moves away by `delta`.
    Each batch's largest change is `learning_rate`, which falls to 0. `init` is "normal" for the
    SoftHash paper's BioHash-2, or "uniform" (0 to 1) for BioHash-1. One fit serves every k.

    `wins_` counts the training trials that each KC won, so `wins_ == 0` marks those that never did.

    Parameters
    ----------
    n_kc, k : the number of KCs, and of those in each code.
    epochs, batch_size : the passes over the rows, and the rows in each step.
    random_state : a seed, or None for a new one.
    verbose : whether to draw a progress bar.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> BioHash(n_kc=50, k=5, epochs=2, random_state=0).fit_transform(X).shape
    (100, 50)
    """

    _state = ("weights_", "wins_")
    _free = (*Baseline._free, "batch_size", "delta", "epochs", "learning_rate", "verbose")

    def __init__(
        self,
        n_kc: int = 2000,
        k: int = 64,
        *,
        init: str = "normal",
        p: float = 4,
        delta: float = 0.4,
        epochs: int = 100,
        learning_rate: float = 0.04,
        batch_size: int = 100,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_kc = n_kc
        self.k = k
        self.init = init
        self.p = p
        self.delta = delta
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.random_state = random_state
        self.verbose = verbose

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn from each row once, at the starting rate, going on from any earlier fit."""
        fresh, seed = not hasattr(self, "weights_"), seed_from(self.random_state)
        with self._fitting(X, fresh) as rows:
            self._require_memory(rows)
            if fresh:
                self.weights_, self.wins_ = self._draw(rows.shape[1], np.random.default_rng(seed))
            spell = Spell(seed, partial=True, trials_before=int(self.wins_.sum()))
            self._learn(rows, self.weights_.copy(), self.wins_.copy(), spell)
            self._fitted_with = self.get_params()
        return self

    def transform(self, X: ArrayLike) -> csr_matrix:
        """The code of each row of X, as a sparse matrix of rows × KCs with k ones in each row."""
        rows, n_kc = self._rows(X, fitting=False), len(self.weights_)
        k, offsets = active_count(self.k, n_kc), np.zeros(n_kc, np.float32)
        x = float_blocks(rows, unit=True)
        return top_k_codes(x, len(rows), self._powers(self.weights_), offsets, k)

    def _fit(self, rows: np.ndarray, generator: np.random.Generator) -> None:
        self._learn(rows, *self._draw(rows.shape[1], generator), Spell(seed_from(generator)))

    def _draw(self, width: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        active_count(self.k, whole_number("n_kc", self.n_kc, least=2))
        if self.init not in ("normal", "uniform"):
            raise unknown("init", self.init, ("normal", "uniform"))
        draw = generator.standard_normal if self.init == "normal" else generator.random
        return draw((self.n_kc, width), dtype=np.float32), np.zeros(self.n_kc, np.int64)

    def _learn(self, rows: np.ndarray, weights: np.ndarray, wins: np.ndarray, spell: Spell) -> None:
        size, delta = whole_number("batch_size", self.batch_size), bounded("delta", self.delta, 0)
        epochs = 1 if spell.partial else whole_number("epochs", self.epochs, least=0)
        x, starts = np.concatenate(list(float_blocks(rows, unit=True))), range(0, len(rows), size)
        rate, p = bounded("learning_rate", self.learning_rate, 0), bounded("p", self.p, 2, 20)
        rates, powers = iter(rate * spell.decay(epochs * len(starts))), self._powers(weights)
        with (
            progress_bar("Learning BioHash", epochs, "epoch", self.verbose) as bar,
            np.errstate(over="ignore", invalid="ignore"),  # the check below reports an overflow
        ):
            for order in spell.epochs(len(x), epochs):
                for start in starts:
                    batch = x[order[start : start + size]]
                    currents = batch @ powers.T
                    leaders = _first_and_second(currents)
                    _hebbian_step(batch, currents, leaders, weights, powers, delta, p, next(rates))
                    np.add.at(wins, leaders[0], 1)
                if not np.isfinite(powers).all():
                    raise FlycircuitError("the weights diverged; lower learning_rate, delta or p")
                bar.update()
        self.weights_, self.wins_ = weights, wins

    def _powers(self, weights: np.ndarray) -> np.ndarray:
        powers = np.empty(weights.shape, np.float32)
        _signed_powers(weights.ravel(), bounded("p", self.p, 2, 20), powers.ravel())
        return powers


def _first_and_second(currents: np.ndarray) -> np.ndarray:
    rows, first = np.arange(len(currents)), currents.argmax(axis=1)
    largest, currents[rows, first] = currents[rows, first], -np.inf
    second = currents.argmax(axis=1)
    currents[rows, first] = largest
    return np.array([first, second])


@compiled()
def _hebbian_step(
    x: np.ndarray,
    currents: np.ndarray,
    leaders: np.ndarray,
    weights: np.ndarray,
    powers: np.ndarray,
    delta: float,
    p: float,
    rate: float,
) -> None:
    """Add the sum of g (x - I W), scaled to a largest entry of `rate`. Only `leaders` change."""
    kcs, width = np.unique(leaders), x.shape[1]
    changes, sizes = np.zeros((len(kcs), width), np.float32), np.zeros(width, np.float32)
    for rank, g in enumerate((np.float32(1), np.float32(-delta))):
        for row, j in enumerate(leaders[rank]):
            change, w, current = changes[np.searchsorted(kcs, j)], weights[j], currents[row, j]
            for i in range(width):
                change[i] += g * (x[row, i] - current * w[i])
    for change in changes:
        for i in range(width):
            sizes[i] = max(sizes[i], abs(change[i]))
    scale = np.float32(rate / sizes.max() if sizes.max() else 0)
    for place, j in enumerate(kcs):
        for i in range(width):
            weights[j, i] += scale * changes[place, i]
        _signed_powers(weights[j], p, powers[j])


@compiled()
def _signed_powers(weights: np.ndarray, p: float, out: np.ndarray) -> None:
    # The floor keeps out denormal numbers, which slow BLAS a hundredfold.
    floor, exponent = np.float32(1e-25 ** (1 / (p - 1))), np.float32(p - 1)
    for i in range(len(weights)):
        size = np.maximum(abs(weights[i]), floor)
        out[i] = np.copysign(size * size * size if p == 4 else size**exponent, weights[i])


# -- Scalable graph hashing (Jiang & Li 2015).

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
