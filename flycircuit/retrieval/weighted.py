"""Rank codes by a weighted Hamming distance, which is the sum of w over the bits that differ.

That is w's sum over the query's set bits, plus a cost for each of the item's: -w where the query
has it too, and w where not. Costs are whole numbers, so that equal sums tie exactly.
"""

from typing import NamedTuple

import numba
import numpy as np
from scipy.sparse import csr_matrix

from flycircuit.jit import compiled
from flycircuit.retrieval.postings import ID_BITS, replace_top

LANES = 64  # queries whose sums are taken side by side
COST_SHIFT = 32  # a key is a weighted distance above an id


class Costs(NamedTuple):
    bits: np.ndarray  # queries × bits
    bases: np.ndarray  # the distance of each query from a code with no set bit
    units: np.ndarray  # what 1 stands for, for each query

    @classmethod
    def of(cls, queries: csr_matrix, weights: np.ndarray) -> "Costs":
        bits, bases = np.empty(weights.shape, np.int32), np.empty(len(weights), np.int32)
        totals = np.abs(weights).sum(axis=1, dtype=np.float64)
        units = np.where(totals > 0, totals, 1) / 2**30
        _round_costs(weights, units, queries.indptr, queries.indices, bits, bases)
        return cls(bits, bases, units)


@compiled()
def _round_costs(
    weights: np.ndarray,
    units: np.ndarray,
    starts: np.ndarray,
    set_bits: np.ndarray,
    costs: np.ndarray,
    bases: np.ndarray,
) -> None:
    for query in range(len(weights)):
        own, given, scale, base = costs[query], weights[query], 1 / units[query], 0
        for bit in range(len(own)):
            own[bit] = np.int32(np.rint(given[bit] * scale))
        for bit in set_bits[starts[query] : starts[query + 1]]:
            base += own[bit]
            own[bit] = -own[bit]
        bases[query] = base


@compiled()
def scan_weighted(starts: np.ndarray, bits: np.ndarray, costs: Costs, heaps: np.ndarray) -> None:
    """Bring the items into each query's max-heap of least keys."""
    table, sums = np.zeros((costs.bits.shape[1], LANES), np.int32), np.empty(LANES, np.int32)
    for first in range(0, len(heaps), LANES):
        n = min(LANES, len(heaps) - first)
        table[:, :n] = costs.bits[first : first + n].T
        for item in range(len(starts) - 1):
            sums[:] = 0
            entry, end = starts[item], starts[item + 1]
            while entry + 4 <= end:
                a, b, c, d = bits[entry], bits[entry + 1], bits[entry + 2], bits[entry + 3]
                for lane in range(LANES):
                    sums[lane] += table[a, lane] + table[b, lane] + table[c, lane] + table[d, lane]
                entry += 4
            for a in bits[entry:end]:
                for lane in range(LANES):
                    sums[lane] += table[a, lane]
            for lane in range(n):
                distance = np.int64(costs.bases[first + lane]) + sums[lane]
                key = (distance << COST_SHIFT) | item
                if key < heaps[first + lane, 0]:
                    replace_top(heaps[first + lane], key)


@compiled()
def order_ties(
    starts: np.ndarray,
    bits: np.ndarray,
    costs: np.ndarray,
    keys: np.ndarray,
    tied: np.ndarray,
    n_tied: np.ndarray,
) -> None:
    """Sort each run of one Hamming distance in `keys` by cost. The last run also has `tied`."""
    count, id_mask = keys.shape[1], (1 << ID_BITS) - 1
    run = np.empty(count + tied.shape[1], np.int64)
    for query in range(len(keys)):
        own, cost, first = keys[query], costs[query], 0
        while first < count:
            distance, n = own[first] >> ID_BITS, 0
            while first + n < count and own[first + n] >> ID_BITS == distance:
                run[n] = own[first + n]
                n += 1
            more = n_tied[query] if first + n == count else 0
            if n + more > 1:
                run[n : n + more] = tied[query, :more]
                for place in range(n + more):
                    item, total = run[place] & id_mask, 0
                    for entry in range(starts[item], starts[item + 1]):
                        total += cost[bits[entry]]
                    run[place] = (total << COST_SHIFT) | item
                _sort_least(run[: n + more], n)
                for place in range(n):
                    own[first + place] = distance << ID_BITS | run[place] & (1 << COST_SHIFT) - 1
            first += n


@numba.njit(inline="always")
def _sort_least(values: np.ndarray, n: int) -> None:
    """Put the n least first, in order. Most runs are short, where insertion is fastest."""
    if n > 64:
        values.sort()
        return
    for done in range(1, len(values)):
        value, place = values[done], min(done, n)
        while place > 0 and values[place - 1] > value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value
