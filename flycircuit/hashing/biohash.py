"""BioHash (Ryali et al. 2020), learned by Krotov and Hopfield's (2019) hard winner-take-all."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix

from flycircuit.circuit.inputs import float_blocks
from flycircuit.circuit.schedule import Spell
from flycircuit.errors import FlycircuitError, unknown, whole_number
from flycircuit.hashing.base import RandomState, seed_from
from flycircuit.hashing.baseline import Baseline, active_count, bounded
from flycircuit.jit import compiled
from flycircuit.progress import progress_bar
from flycircuit.rate.top_k import top_k_codes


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
