"""Codes from rates: the k most driven KCs of each input, which is eq. 8 of SoftHash.

`top_k_codes` ranks the drives in compiled loops, and `counted` adds the noise of Poisson PNs.
"""

from collections.abc import Iterable, Iterator

import numba
import numpy as np
from scipy.sparse import csr_matrix

from flycircuit.circuit.schema import note
from flycircuit.model.model import Model
from flycircuit.model.regime import check_pn_rates, dead_time, resolve
from flycircuit.model.trials import row_keys
from flycircuit.stimuli.rows import BLOCK
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.resources import compiled, require_memory

_LEAST = -(2**31)  # of an int32
_ROUNDING = np.float32(2e-6)  # well over what float32 loses in a product, for each |x| |w|


def top_k_codes(
    blocks: Iterable[np.ndarray], n_rows: int, weights: np.ndarray, offsets: np.ndarray, k: int
) -> csr_matrix:
    """Return the top k of `x @ weights.T + offsets` for the rows in `blocks`. Ties go by index.

    A row's code is the same whatever rows come with it.
    """
    estimate = 8 * n_rows * k + 4 * min(n_rows, BLOCK) * len(weights)
    require_memory(estimate, f"encoding {n_rows:,} rows as {k:,} of {len(weights):,} KCs")
    winners = np.empty((n_rows, k), np.int32)
    drives = np.empty((0, len(weights)), np.float32)
    done, largest = 0, np.sqrt(np.einsum("ij,ij->i", weights, weights).max())
    for x in blocks:
        if len(x) > len(drives):
            drives = np.empty((len(x), len(weights)), np.float32)
        np.matmul(x, weights.T, out=drives[: len(x)])
        _rank(x, weights, drives, offsets, _ROUNDING * largest, winners[done : done + len(x)])
        done += len(x)
    ones = np.ones(winners.size, np.float32)
    return csr_matrix((ones, winners.ravel(), np.arange(n_rows + 1) * k), (n_rows, len(weights)))


def counted(model: Model, blocks: Iterable[np.ndarray], seed: int) -> Iterator[np.ndarray]:
    """Yield each block of PN activity, as estimated from each PN's spikes in a window.

    A window of 2 tau has the variance of an exponential filter of tau, and one of 4 tau that of a
    stream's two filters. A PN fires at most once in twice its dead time, so its count is binomial.
    Each row draws its noise from its own values.
    """
    circuit, readout = model.circuit, resolve(model, "readout")
    note("readout.tau")
    if circuit.pn.firing != "poisson":
        raise FlycircuitError(
            'spike-count noise is that of Poisson PNs; set pn.firing to "poisson"'
        )
    window = (4 if readout.window else 2) * readout.tau
    step = 2 * dead_time(circuit)
    steps, per_step = round(window / step) - 1, circuit.pn.gain * step
    for x in blocks:
        check_pn_rates(circuit, x)
        chances, counts = np.minimum(np.abs(x) * per_step, 1), np.empty_like(x)
        for row, key in enumerate(row_keys(seed, x)):
            counts[row] = np.random.default_rng(int(key)).binomial(steps, chances[row])
        yield np.copysign(counts, x) / np.float32(steps * per_step)


@compiled()
def _rank(
    x: np.ndarray,
    weights: np.ndarray,
    drives: np.ndarray,
    offsets: np.ndarray,
    rounding: float,
    winners: np.ndarray,
) -> None:
    """Fill `winners` a few rows at a time, so that their drives are read from memory once."""
    for start in range(0, len(x), 16):
        rows = slice(start, min(start + 16, len(x)))
        _select(drives[rows], offsets, winners[rows])
        _settle(x[rows], weights, drives[rows], offsets, rounding, winners[rows])


@compiled()
def _select(drives: np.ndarray, offsets: np.ndarray, winners: np.ndarray) -> None:
    """Fill `winners` by passes that vectorise, which partitioning a row does not."""
    n_kc, k = drives.shape[1], winners.shape[1]
    lanes = min(n_kc, max(4 * k, 64))
    values = np.empty(n_kc, np.float32)
    keys = values.view(np.int32)
    tops = np.empty(lanes, np.int32)
    candidates, candidate_keys = np.empty(n_kc, np.int32), np.empty(n_kc, np.int32)
    for row in range(len(drives)):
        for j in range(n_kc):
            values[j] = drives[row, j] + offsets[j] + np.float32(0)  # the 0 turns -0.0 into 0.0
        for j in range(n_kc):
            keys[j] ^= (keys[j] >> 31) & 0x7FFFFFFF  # integers that sort as the floats do

        # Deal the keys into lanes. What k of the lanes' maxima reach, few other keys do.
        tops[:] = _LEAST
        for start in range(0, n_kc, lanes):
            dealt = keys[start : start + lanes]
            for j in range(len(dealt)):
                tops[j] = max(tops[j], dealt[j])
        bar, n = np.int32(_cut(tops, k)), np.uint64(0)
        for j in range(n_kc):
            candidates[n] = j
            n += np.uint64(keys[j] >= bar)
        for c in range(n):
            candidate_keys[c] = keys[candidates[c]]

        bar = np.int32(_cut(candidate_keys[:n], k))
        ties, found = k - _count_above(candidate_keys[:n], bar), 0
        for c in range(n):
            if candidate_keys[c] > bar or (ties > 0 and candidate_keys[c] == bar):
                ties -= candidate_keys[c] == bar
                winners[row, found] = candidates[c]
                found += 1


@compiled(locals={"contenders": numba.int32})
def _settle(
    x: np.ndarray,
    weights: np.ndarray,
    drives: np.ndarray,
    offsets: np.ndarray,
    rounding: float,
    winners: np.ndarray,
) -> None:
    """Work near ties at rank k out again, since BLAS rounds a row by its place in the batch."""
    k = winners.shape[1]
    for row in range(len(drives)):
        u, bar = drives[row], np.float32(np.inf)
        for j in winners[row]:
            bar = min(bar, u[j] + offsets[j])
        doubt, contenders = rounding * np.sqrt(np.dot(x[row], x[row])) + _ROUNDING * abs(bar), 0
        for j in range(len(u)):
            contenders += u[j] + offsets[j] >= bar - doubt
        if contenders == k:
            continue
        cells = np.flatnonzero(u + offsets >= bar - doubt)
        exact = np.full(len(cells), np.inf, np.float32)  # those well above the bar are safe
        for c, j in enumerate(cells):
            if u[j] + offsets[j] <= bar + doubt:
                total = 0.0
                for i in range(x.shape[1]):
                    total += np.float64(x[row, i]) * weights[j, i]
                exact[c] = total + offsets[j]
        winners[row] = np.sort(cells[np.argsort(-exact, kind="mergesort")[:k]])


@compiled()
def _cut(keys: np.ndarray, k: int) -> int:
    """Return a value that at least k keys reach and at most k exceed, by bisection."""
    low, high = _LEAST, -_LEAST - 1
    while low < high:
        middle = (low + high) // 2
        count = _count_above(keys, np.int32(middle))
        if count == k:
            return middle
        low, high = (middle + 1, high) if count > k else (low, middle)
    return low


@compiled(locals={"count": numba.int32})
def _count_above(keys: np.ndarray, bar: np.int32) -> int:
    count = 0
    for j in range(len(keys)):
        count += keys[j] > bar
    return count
