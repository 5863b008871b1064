"""SBWHD (Wang & Shao 2020). The manual lists where this departs from the paper."""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances

from flycircuit.hashing.base import DenseHasher, RandomState, bounded, random_rows
from flycircuit.hashing.baselines import ITQ, principal_components, require_directions
from flycircuit.support.errors import whole_number

MOST_ROWS = 8000  # whose distances are all held
ANCHORS, BATCH = 64, 3000  # a step pairs the first rows of a batch with all of it
SHARPNESS = 2.0  # the SD of the projections that go into tanh, at the start
FLOOR = 0.3  # keeps some weight on a bit whose projection is 0


@dataclass(eq=False, repr=False)
class SBWHD(DenseHasher):
    """Linear hash functions, learned in turn with bit weights that depend on the query.

    The loss draws a row's nearest `near_share` of the rows inside a sphere of `radius` bits, and
    pushes the rest out, `balance` times as hard. Those two default to 3/16 and 12 times `n_bits`.
    It starts from ITQ, so `n_bits` can exceed neither the features nor the rows. It learns from at
    most 8,000 rows, drawn at random.

    `bit_weights` gives a query's weights, which `HashSearch(weighting="sbwhd")` ranks by. Adam
    takes `n_steps` at `learning_rate`, and `losses_` has the loss of each.

    >>> SBWHD(n_bits=8, n_steps=10, random_state=0).fit_transform(np.eye(20)).shape
    (20, 8)
    """

    n_bits: int = 64
    _: KW_ONLY
    radius: float | None = None
    balance: float | None = None
    near_share: float = 0.01
    n_steps: int = 800
    learning_rate: float = 0.01
    random_state: RandomState = None

    _state = ("weights_", "mean_", "offsets_", "slopes_", "losses_")

    def bit_weights(self, X: ArrayLike) -> np.ndarray:
        """Return eq. 3's weights, rows × bits. Each row of them has a mean of 1."""
        return self._by_block(X, self._bit_weights, float)

    def _bit_weights(self, x: np.ndarray) -> np.ndarray:
        return weights_of(self._project(x), self.offsets_, self.slopes_)

    def _fit(self, rows: np.ndarray, generator: np.random.Generator) -> None:
        rows, n_bits = random_rows(rows, MOST_ROWS, generator), int(self.n_bits)
        radius = bounded("radius", n_bits * 3 / 16 if self.radius is None else self.radius, 0.01)
        balance = bounded("balance", 12 * n_bits if self.balance is None else self.balance, 0)
        share = bounded("near_share", self.near_share, 0, 1)
        rate = bounded("learning_rate", self.learning_rate, 0, 1)
        losses = np.empty(whole_number("n_steps", self.n_steps, least=0))
        require_directions("SBWHD starts from a bit", n_bits, rows)

        # Along the leading principal directions and at a set scale, one rate suits any data.
        mean, directions, z = principal_components(rows, min(*rows.shape, max(128, 2 * n_bits)))
        scale = np.float32(SHARPNESS / z[:, :n_bits].std(dtype=np.float64))
        z *= scale
        distances = euclidean_distances((rows - mean) * scale)
        rank = min(max(2, round(share * len(z))), len(z) - 1)
        thresholds = np.array([np.partition(row, rank)[rank] for row in distances])

        start = ITQ(n_bits, random_state=generator).fit(z).weights_
        learned = Parameters(start, *np.zeros((2, n_bits), np.float32))
        projections, offsets, slopes = map(Adam, learned)
        for step in range(len(losses)):
            batch = generator.permutation(len(z))[:BATCH]
            anchors = batch[:ANCHORS]
            near, far = pair_weights(distances[anchors][:, batch], thresholds[anchors])
            losses[step], gradient = spherical_loss(learned, z[batch], near, balance * far, radius)
            step_size = rate * (1 - step / len(losses))
            if step % 2 == 0:  # the hash functions and the bit weights learn in turn
                projections.step(gradient.projections, step_size)
            else:
                offsets.step(gradient.offsets, 5 * step_size)
                slopes.step(gradient.slopes, 5 * step_size)
            # Steeper slopes put most weight on one bit, which suits the relaxed loss and no search.
            learned.slopes.clip(0, 1, out=learned.slopes)
        self.weights_, self.mean_ = scale * learned.projections @ directions, mean
        self.offsets_, self.slopes_, self.losses_ = learned.offsets, learned.slopes, losses


class Parameters(NamedTuple):
    projections: np.ndarray  # U, bits × dimensions
    offsets: np.ndarray  # c
    slopes: np.ndarray  # alpha


def weights_of(f: np.ndarray, offsets: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return M softmax(c + alpha ln(FLOOR + |f|)), in which a sure bit can count for more."""
    return len(offsets) * softmax(offsets + slopes * np.log(FLOOR + np.abs(f)), axis=1)


def pair_weights(distances: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weight near pairs by d_T - d and far ones by d (eq. 6), each to a sum of 1."""
    near = np.maximum(thresholds[:, None] - distances, 0)
    far = distances * (distances > thresholds[:, None])
    np.fill_diagonal(near, 0)  # anchor i is row i
    return near / (near.sum() or 1), far / (far.sum() or 1)


def spherical_loss(
    parameters: Parameters, z: np.ndarray, near: np.ndarray, far: np.ndarray, radius: float
) -> tuple[float, Parameters]:
    """Return eq. 10 and its gradient, for the pairs of the first rows of z with all of them."""
    f = z @ parameters.projections.T
    t = np.tanh(f)  # eq. 11
    anchors, sizes = t[: len(near)], FLOOR + np.abs(f[: len(near)])
    w = weights_of(f[: len(near)], parameters.offsets, parameters.slopes)
    distance = (t.shape[1] - (w * anchors) @ t.T) / 2  # eq. 12
    outside = np.maximum(distance, radius)
    loss = np.vdot(near, np.log1p(outside - radius)) + np.vdot(far, np.log1p(1 / outside))

    # The chain rule, backwards: by_a is the derivative of the loss by a.
    by_outside = near / (1 + outside - radius) - far / (outside * (outside + 1))
    by_product = by_outside * (distance > radius) / -2
    by_weighted, by_t = by_product @ t, by_product.T @ (w * anchors)
    by_t[: len(anchors)] += by_weighted * w
    by_w, by_f = by_weighted * anchors, by_t * (1 - t * t)
    by_logits = w * (by_w - np.mean(w * by_w, axis=1, keepdims=True))
    by_f[: len(anchors)] += by_logits * parameters.slopes * np.sign(anchors) / sizes
    return float(loss), Parameters(
        by_f.T @ z, by_logits.sum(axis=0), np.sum(by_logits * np.log(sizes), axis=0)
    )


class Adam:
    """Kingma and Ba's (2015) descent, on `values` in place."""

    def __init__(self, values: np.ndarray) -> None:
        self._values, self._steps = values, 0
        self._mean, self._square = np.zeros_like(values), np.zeros_like(values)

    def step(self, gradient: np.ndarray, rate: float) -> None:
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.001 * (gradient**2 - self._square)
        size = np.sqrt(self._square / (1 - 0.999**self._steps)) + 1e-8
        self._values -= rate * self._mean / (1 - 0.9**self._steps) / size
