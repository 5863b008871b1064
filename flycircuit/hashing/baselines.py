"""The published hashers that SoftHash is compared with.

LSH, FlyHash and DenseFly learn nothing. BioHash learns its KCs' weights. ITQ and SpectralHash cut
along the data's principal directions, and SGH fits a graph of similarities.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, eigh, solve_triangular
from scipy.sparse import csr_matrix
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize

from flycircuit.hashing.base import Baseline, DenseHasher, RandomState, bounded, seed_from
from flycircuit.model.trials import TrainingRun
from flycircuit.rate.codes import top_k_codes
from flycircuit.stimuli.rows import BLOCK, float_blocks
from flycircuit.support.errors import FlycircuitError, unknown, whole_number
from flycircuit.support.resources import compiled, progress_bar

RHO = 2.0  # the width of SGH's similarity, between rows of unit norm


@dataclass(eq=False, repr=False)
class LSH(DenseHasher):
    """Random hyperplanes (Charikar 2002): a bit is set where W (x - mean) >= 0, for Gaussian W.

    Two rows differ in each of the `n_bits` with probability angle / pi. The SoftHash paper, which
    also calls this ConvHash, writes it without the mean: `center=False`. As in every hasher,
    `random_state` is a seed, or None for a new one.

    >>> LSH(n_bits=8, random_state=0).fit_transform(np.eye(20)).shape
    (20, 8)
    """

    n_bits: int = 64
    _: KW_ONLY
    center: bool = True
    random_state: RandomState = None

    _state = ("weights_", "mean_")
    _copies_input = False

    def _fit(self, rows: np.ndarray, generator: Generator) -> None:
        self.weights_ = generator.standard_normal((self.n_bits, rows.shape[1]), dtype=np.float32)
        self.mean_ = _centre(rows, self.center)


@dataclass(eq=False, repr=False)
class FlyHash(Baseline):
    """Dasgupta, Stevens & Navlakha 2017: each of `n_kc` KCs sums some inputs, and the top k fire.

    With "fixed" `wiring`, a KC has max(1, floor(sampling × n_features)) inputs. With "bernoulli",
    it has each with probability `sampling`. Ties go by index. One fit serves every k.

    >>> FlyHash(n_kc=50, k=5, random_state=0).fit_transform(np.eye(20)).shape
    (20, 50)
    """

    n_kc: int = 2000
    k: int = 64
    _: KW_ONLY
    sampling: float = 0.1
    wiring: str = "fixed"
    random_state: RandomState = None

    _state = ("weights_",)
    _copies_input = False

    def transform(self, X: ArrayLike) -> csr_matrix:
        """Return the code of each row of X: a sparse matrix of rows × KCs, with k ones in a row."""
        return _top_k(self._rows(X, fitting=False), self.weights_, self.k, unit=False)

    def _fit(self, rows: np.ndarray, generator: Generator) -> None:
        _checked_k(self.k, self.n_kc)
        self.weights_ = _wire((self.n_kc, rows.shape[1]), self.sampling, self.wiring, generator)


@dataclass(eq=False, repr=False)
class DenseFly(DenseHasher):
    """Sharma & Navlakha 2018: a bit for each of `n_kc` KCs, set where its inputs sum to at least 0.

    The wiring is Bernoulli(`sampling`), and each row first loses its own mean.

    >>> DenseFly(n_kc=50, random_state=0).fit_transform(np.eye(20)).shape
    (20, 50)
    """

    n_kc: int = 2000
    _: KW_ONLY
    sampling: float = 0.1
    random_state: RandomState = None

    _state = ("weights_",)
    _copies_input = False

    def _fit(self, rows: np.ndarray, generator: Generator) -> None:
        self.weights_ = _wire((self.n_kc, rows.shape[1]), self.sampling, "bernoulli", generator)

    def _project(self, x: np.ndarray) -> np.ndarray:
        return (x - x.mean(axis=1, keepdims=True)) @ self.weights_.T


@dataclass(eq=False, repr=False)
class BioHash(Baseline):
    """Ryali et al. 2020: the top k of the currents I_j = sum_i sgn(W_ji) |W_ji|^(p-1) x_i.

    Each x has unit norm. The `n_kc` KCs learn by Krotov and Hopfield's (2019) rule: the one with
    the largest current moves toward x, and the next moves away by `delta`. One fit serves every k.

    `wins_` counts the training trials that each KC won, so `wins_ == 0` marks those that never did.

    Parameters
    ----------
    init : "normal" for the SoftHash paper's BioHash-2, or "uniform" (0 to 1) for BioHash-1.
    epochs, batch_size : the passes over the rows, and the rows in each step.
    learning_rate : the largest change in a step. It falls to 0 through the fit.
    verbose : whether to draw a progress bar.

    Examples
    --------
    >>> BioHash(n_kc=50, k=5, epochs=2, random_state=0).fit_transform(np.eye(20)).shape
    (20, 50)
    """

    n_kc: int = 2000
    k: int = 64
    _: KW_ONLY
    init: str = "normal"
    p: float = 4
    delta: float = 0.4
    epochs: int = 100
    learning_rate: float = 0.04
    batch_size: int = 100
    random_state: RandomState = None
    verbose: bool = False

    _state = ("weights_", "wins_")
    _may_change = ("k", "random_state", "batch_size", "delta", "epochs", "learning_rate", "verbose")

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn from each row once, at the starting rate, going on from any earlier fit."""
        fresh, seed = not hasattr(self, "weights_"), seed_from(self.random_state)
        with self._fitting(X, fresh) as rows:
            self._require_memory(rows)
            if fresh:
                self._initialise(rows.shape[1], np.random.default_rng(seed))
            self._learn(rows, TrainingRun(seed, partial=True, trials_before=int(self.wins_.sum())))
            self._fitted_with = self.get_params()
        return self

    def transform(self, X: ArrayLike) -> csr_matrix:
        """Return the code of each row of X: a sparse matrix of rows × KCs, with k ones in a row."""
        return _top_k(self._rows(X, fitting=False), self._powers(), self.k, unit=True)

    def _fit(self, rows: np.ndarray, generator: Generator) -> None:
        self._initialise(rows.shape[1], generator)
        self._learn(rows, TrainingRun(seed_from(generator)))

    def _initialise(self, n_features: int, generator: Generator) -> None:
        _checked_k(self.k, whole_number("n_kc", self.n_kc, least=2))
        if self.init not in ("normal", "uniform"):
            raise unknown("init", self.init, ("normal", "uniform"))
        draw = generator.standard_normal if self.init == "normal" else generator.random
        self.weights_ = draw((self.n_kc, n_features), dtype=np.float32)
        self.wins_ = np.zeros(self.n_kc, np.int64)

    def _learn(self, rows: np.ndarray, run: TrainingRun) -> None:
        size, delta = whole_number("batch_size", self.batch_size), bounded("delta", self.delta, 0)
        epochs = 1 if run.partial else whole_number("epochs", self.epochs, least=0)
        x, starts = np.concatenate(list(float_blocks(rows, unit=True))), range(0, len(rows), size)
        rate, p = bounded("learning_rate", self.learning_rate, 0), bounded("p", self.p, 2, 20)
        rates = iter(rate * run.decay(epochs * len(starts)))
        weights, wins, powers = self.weights_.copy(), self.wins_.copy(), self._powers()
        with (
            progress_bar("Learning BioHash", epochs, "epoch", self.verbose) as bar,
            np.errstate(over="ignore", invalid="ignore"),  # the check below reports an overflow
        ):
            for order in run.epochs(len(x), epochs):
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

    def _powers(self) -> np.ndarray:
        powers = np.empty(self.weights_.shape, np.float32)
        _signed_powers(self.weights_.ravel(), bounded("p", self.p, 2, 20), powers.ravel())
        return powers


@dataclass(eq=False, repr=False)
class ITQ(DenseHasher):
    """Iterative quantisation (Gong et al. 2013): the signs of rotated principal components.

    `n_bits` can exceed neither the features nor the rows. The search for the rotation R takes
    `n_iterations`. `losses_` has the mean of |B - V R|² for each, and never rises.

    >>> ITQ(n_bits=8, random_state=0).fit_transform(np.eye(20)).shape
    (20, 8)
    """

    n_bits: int = 64
    _: KW_ONLY
    n_iterations: int = 50
    random_state: RandomState = None

    _state = ("weights_", "mean_", "losses_")

    def _fit(self, rows: np.ndarray, generator: Generator) -> None:
        self.losses_ = np.empty(whole_number("n_iterations", self.n_iterations, least=0))
        require_directions("ITQ has one bit", self.n_bits, rows)
        self.mean_, directions, v = principal_components(rows, self.n_bits)
        rotation = np.linalg.qr(generator.standard_normal((self.n_bits, self.n_bits)))[0]
        energy = np.sum(np.square(v), dtype=np.float64) + v.size
        for iteration in range(self.n_iterations):
            signs = np.copysign(np.float32(1), v @ rotation.astype(np.float32))
            left, strengths, right = np.linalg.svd((v.T @ signs).astype(np.float64))
            rotation = left @ right
            self.losses_[iteration] = (energy - 2 * strengths.sum()) / len(v)
        self.weights_ = (rotation.T @ directions).astype(np.float32)


@dataclass(eq=False, repr=False)
class SpectralHash(DenseHasher):
    """Weiss, Torralba & Fergus 2008: the signs of the slowest cosines along principal directions.

    Nothing is random. `random_state` is there so that every hasher takes it.

    >>> SpectralHash(n_bits=8).fit_transform(np.eye(20)).shape
    (20, 8)
    """

    n_bits: int = 64
    _: KW_ONLY
    random_state: RandomState = None

    _state = ("weights_", "phases_", "mean_")

    def _fit(self, rows: np.ndarray, generator: Generator) -> None:
        n_bits = int(self.n_bits)
        self.mean_, directions, z = principal_components(rows, min(n_bits, *rows.shape))
        with np.errstate(divide="ignore"):  # a flat direction is infinitely fast, and never chosen
            frequencies = np.pi * np.arange(1, n_bits + 1) / np.ptp(z, axis=0)[:, None]
        slowest = np.argsort(frequencies, axis=None, kind="stable")[:n_bits]
        axes, omegas = slowest // n_bits, frequencies.ravel()[slowest]
        self.weights_ = (omegas[:, None] * directions[axes]).astype(np.float32)
        self.phases_ = (omegas * z.min(axis=0)[axes]).astype(np.float32)

    def _project(self, x: np.ndarray) -> np.ndarray:
        return np.cos(super()._project(x) - self.phases_)


@dataclass(eq=False, repr=False)
class SGH(DenseHasher):
    """Scalable graph hashing (Jiang & Li 2015): bits whose products approach a Gaussian similarity.

    Rows are centred, unless `center` is False, and scaled to unit norm. Each of the `n_bits` is the
    sign of a weighted sum of kernels to `n_anchors` random rows. It is fitted to the similarity,
    between all pairs of rows, that the other bits leave unexplained.

    >>> SGH(n_bits=8, n_anchors=10, random_state=0).fit_transform(np.eye(20)).shape
    (20, 8)
    """

    n_bits: int = 64
    _: KW_ONLY
    n_anchors: int = 300
    center: bool = True
    random_state: RandomState = None

    _state = ("weights_", "mean_", "anchors_", "width_", "kernel_means_")

    def _fit(self, rows: np.ndarray, generator: Generator) -> None:
        n_anchors = min(whole_number("n_anchors", self.n_anchors), len(rows))
        self.mean_ = _centre(rows, self.center)
        chosen = generator.choice(len(rows), n_anchors, replace=False)
        self.anchors_ = self._on_sphere(rows[chosen].astype(np.float32))
        kernels = np.concatenate([self._squared_distances(x) for x in float_blocks(rows)])
        self.width_ = np.array(kernels.mean())
        if self.width_ == 0:
            raise FlycircuitError(f"the rows (n_samples = {len(rows)}) are all alike")
        np.exp(kernels / (-2 * self.width_), out=kernels)
        self.kernel_means_ = kernels.mean(axis=0)
        kernels -= self.kernel_means_

        # The paper's P and Q differ only in a constant column, which centred kernels do not see.
        kp = np.zeros((n_anchors, rows.shape[1] + 1))
        for number, x in enumerate(float_blocks(rows)):
            kp += kernels[number * BLOCK :][: len(x)].T @ similarity_features(self._on_sphere(x))
        self.weights_ = _fit_bits(kernels, self.n_bits * kp @ kp.T, self.n_bits, generator)

    def _project(self, x: np.ndarray) -> np.ndarray:
        kernels = np.exp(self._squared_distances(x) / (-2 * self.width_))
        return (kernels - self.kernel_means_) @ self.weights_.T

    def _on_sphere(self, x: np.ndarray) -> np.ndarray:
        return normalize(np.subtract(x, self.mean_, dtype=np.float64))

    def _squared_distances(self, x: np.ndarray) -> np.ndarray:
        return euclidean_distances(self._on_sphere(x), self.anchors_, squared=True)


def principal_components(rows: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the top n directions, and the rows along those."""
    mean = _centre(rows)
    centred = np.subtract(rows, mean, dtype=np.float32)  # first, or float32 loses the covariance
    if not centred.any():
        raise FlycircuitError(
            f"the rows (n_samples = {len(rows)}) are all alike, and have no principal directions"
        )
    solver = "covariance_eigh" if len(rows) > rows.shape[1] else "full"
    directions = PCA(n, svd_solver=solver).fit(centred).components_
    return mean, directions, centred @ directions.T


def require_directions(reason: str, n_bits: int, rows: np.ndarray) -> None:
    """Refuse more bits than the rows have principal directions."""
    if n_bits > min(rows.shape):
        raise FlycircuitError(
            f"{reason} for each principal direction, so n_bits = {n_bits} is too many for "
            f"n_samples = {rows.shape[0]} and n_features = {rows.shape[1]}"
        )


def similarity_features(x: np.ndarray) -> np.ndarray:
    """Return SGH's P, less its constant: P(x) P(y) - 1 approaches 2 exp(-|x - y|² / rho) - 1."""
    g = np.exp(-np.sum(x**2, axis=1, keepdims=True) / RHO)
    return np.hstack([np.sqrt(4 * np.sinh(1) / RHO) * g * x, np.sqrt(2 * np.cosh(1)) * g])


def _fit_bits(kernels: np.ndarray, target: np.ndarray, n_bits: int, rng: Generator) -> np.ndarray:
    """Fit SGH's bits in turn, each as the top eigenvector of (A, K'K), and then in random order."""
    n = len(target)
    root = cholesky(kernels.T @ kernels + 1e-6 * np.eye(n), lower=True)
    whiten = solve_triangular(root, np.eye(n), lower=True)  # makes the eigenproblem a plain one
    residual = whiten @ target @ whiten.T
    weights, explained = np.zeros((n_bits, n)), np.zeros((n_bits, n))
    for bit in (*range(n_bits), *rng.permutation(n_bits)):
        residual += np.outer(explained[bit], explained[bit])
        weights[bit] = eigh(residual, subset_by_index=(n - 1, n - 1))[1][:, 0] @ whiten
        explained[bit] = whiten @ (np.where(kernels @ weights[bit] >= 0, 1.0, -1.0) @ kernels)
        residual -= np.outer(explained[bit], explained[bit])
    return weights


def _centre(rows: np.ndarray, center: bool = True) -> np.ndarray:
    """Return the mean row, or zeros if the rows are not to be centred."""
    if center not in (True, False):
        raise FlycircuitError(f"center must be True or False, not {center!r}")
    if not center:
        return np.zeros(rows.shape[1], np.float32)
    total = sum(block.sum(axis=0, dtype=np.float64) for block in float_blocks(rows))
    return np.asarray(total / len(rows), np.float32)


def _wire(shape: tuple[int, int], sampling: float, wiring: str, generator: Generator) -> np.ndarray:
    """Draw KCs × features, with 1 where a KC has a claw."""
    sampling, n_features = bounded("sampling", sampling, 1e-9, 1), shape[1]
    if wiring == "bernoulli":
        return (generator.random(shape) < sampling).astype(np.float32)
    if wiring != "fixed":
        raise unknown("wiring", wiring, ("fixed", "bernoulli"))
    claws = max(1, int(sampling * n_features + 1e-9))  # 0.29 * 100 falls just short of 29
    ordered = np.broadcast_to(np.arange(n_features) < claws, shape)
    return generator.permuted(ordered, axis=1).astype(np.float32, order="C")


def _checked_k(k: int, n_kc: int) -> int:
    if whole_number("k", k) > n_kc:
        raise FlycircuitError(f"k = {k} exceeds n_kc = {n_kc}, the KCs that a code chooses from")
    return int(k)


def _top_k(rows: np.ndarray, weights: np.ndarray, k: int, unit: bool) -> csr_matrix:
    k, offsets = _checked_k(k, len(weights)), np.zeros(len(weights), np.float32)
    return top_k_codes(float_blocks(rows, unit), len(rows), weights, offsets, k)


def _first_and_second(currents: np.ndarray) -> np.ndarray:
    """Return the two KCs with the largest currents, as 2 × rows."""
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
    """Add BioHash's sum of g (x - I W) to the `leaders`, scaled to a largest entry of `rate`."""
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
    """Write sgn(w) |w|^(p-1) to `out`."""
    # The floor keeps out denormal numbers, which slow BLAS a hundredfold.
    floor, exponent = np.float32(1e-25 ** (1 / (p - 1))), np.float32(p - 1)
    for i in range(len(weights)):
        size = np.maximum(abs(weights[i]), floor)
        out[i] = np.copysign(size * size * size if p == 4 else size**exponent, weights[i])
