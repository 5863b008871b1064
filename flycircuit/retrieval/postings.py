"""An inverted index over one block of items, and the exact search of it.

Each bit of the code lists the items that set it. A long list is a bitmap, so that one machine
word counts for 64 items at once: plane p of the counters holds bit p of each item's count.
"""

from typing import NamedTuple

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy.sparse import csr_matrix

from flycircuit.jit import compiled

WORDS = 128
BLOCK = 64 * WORDS  # items
ID_BITS = 36  # a key is a distance above an id, so keys sort by distance and then by id
NO_KEY = 2**63 - 1

_LONG = 16  # items, from which a list is a bitmap
_ONE = np.uint64(1)


class Postings(NamedTuple):
    bitmaps: np.ndarray  # row 0 is empty
    rows: np.ndarray  # of bitmaps, for each bit
    starts: np.ndarray  # of each bit's short list in items
    items: np.ndarray
    sizes: np.ndarray  # the bits that each item sets
    head_starts: np.ndarray  # planes of half the bits that each item has fewer than the largest

    @classmethod
    def of(cls, codes: csr_matrix) -> "Postings":
        lists, sizes = codes.tocsc(), np.diff(codes.indptr).astype(np.int32)
        lengths = np.diff(lists.indptr)
        long = lengths >= _LONG
        rows = (np.cumsum(long) * long).astype(np.int32)
        bitmaps = np.zeros((1 + long.sum(), WORDS), np.uint64)
        _fill(bitmaps, rows, lists.indptr, lists.indices)
        starts = np.concatenate([[0], np.cumsum(lengths * ~long)]).astype(np.int32)
        items = lists.indices[np.repeat(~long, lengths)].astype(np.uint16)

        halves = np.zeros(BLOCK, np.int64)
        halves[: len(sizes)] = (sizes.max() - sizes) // 2
        bits = halves >> np.arange(int(halves.max()).bit_length())[:, None] & 1
        head_starts = np.packbits(bits, axis=1, bitorder="little").view("<u8")
        return cls(bitmaps, rows, starts, items, sizes, head_starts)

    def codes(self) -> csr_matrix:
        shape = (len(self.rows), len(self.sizes))
        short = csr_matrix((np.ones(len(self.items), bool), self.items, self.starts), shape)
        bits = np.unpackbits(self.bitmaps.view(np.uint8), 1, shape[1], bitorder="little")
        return (short + csr_matrix(bits.view(bool))[self.rows]).T.tocsr()


@compiled()
def _fill(bitmaps: np.ndarray, rows: np.ndarray, starts: np.ndarray, items: np.ndarray) -> None:
    for bit in np.flatnonzero(rows):
        for item in items[starts[bit] : starts[bit + 1]]:
            bitmaps[rows[bit], item >> 6] |= _ONE << np.uint64(item & 63)


@compiled()
def scan(
    block: Postings,
    first_id: int,
    starts: np.ndarray,
    bits: np.ndarray,
    heaps: np.ndarray,
    tied: np.ndarray,
    n_tied: np.ndarray,
) -> None:
    """Bring the block's items into each query's max-heap of nearest keys.

    With its head start, an item's count c gives its distance: |q| + largest - 2 c, less one if
    its size and the largest differ in parity. `n_tied` counts the keys that are left out though as
    near as the heap's farthest, and `tied` takes as many of them as it has room for.
    """
    n_items, largest = len(block.sizes), block.sizes.max()
    depth = 4
    while largest >> depth:  # no count can pass the largest size
        depth += 1
    planes = np.empty((depth, WORDS), np.uint64)
    rows = np.empty(len(block.rows) + 8, np.int32)
    carry = np.empty(WORDS, np.uint64)
    nearer_by = 0 if tied.shape[1] else 1  # a later item loses a tie, unless ties are wanted
    for query in range(len(heaps)):
        own, heap = bits[starts[query] : starts[query + 1]], heaps[query]
        _count(block, own, planes, rows, carry)
        farthest = len(own) + largest
        for word in range((n_items + 63) >> 6):
            least = (farthest - (heap[0] >> ID_BITS) + nearer_by) >> 1
            if least > largest:
                break
            candidates = _at_least(planes, word, max(least, 0))
            while candidates:
                place = np.uint64(trailing_zeros(candidates))  # type: ignore[call-arg]
                candidates &= candidates - _ONE
                item, count = (word << 6) + np.int64(place), 0
                if item >= n_items:
                    break
                for p in range(depth):
                    count |= np.int64((planes[p, word] >> place) & _ONE) << p
                distance = farthest - 2 * count - ((largest - block.sizes[item]) & 1)
                key = (distance << ID_BITS) | (first_id + item)
                if key < heap[0]:
                    key, entering = heap[0], key
                    replace_top(heap, entering)
                    if key >> ID_BITS > heap[0] >> ID_BITS:
                        n_tied[query] = 0
                if key >> ID_BITS == heap[0] >> ID_BITS:
                    if n_tied[query] < tied.shape[1]:
                        tied[query, n_tied[query]] = key
                    n_tied[query] += 1


@compiled()
def _count(
    block: Postings, bits: np.ndarray, planes: np.ndarray, rows: np.ndarray, carry: np.ndarray
) -> None:
    """Set the planes to each item's head start plus the bits that it shares with the query."""
    planes[:] = 0
    for p in range(len(block.head_starts)):
        for w in range(WORDS):
            planes[p, w] = block.head_starts[p, w]
    n_rows = 0
    for bit in bits:
        rows[n_rows] = block.rows[bit]
        n_rows += block.rows[bit] > 0
        for entry in range(block.starts[bit], block.starts[bit + 1]):
            item = block.items[entry]
            word, unit, p = item >> 6, _ONE << np.uint64(item & 63), 0
            while planes[p, word] & unit:
                planes[p, word] ^= unit
                p += 1
            planes[p, word] |= unit

    # Harley and Seal's carry-save adders take eight bitmaps at a time.
    rows[n_rows : n_rows + 8] = 0
    maps = block.bitmaps
    for start in range(0, n_rows, 8):
        a, b, c, d, e, f, g, h = rows[start : start + 8]
        for w in range(WORDS):
            ones, twos_a = _add(planes[0, w], maps[a, w], maps[b, w])
            ones, twos_b = _add(ones, maps[c, w], maps[d, w])
            twos, fours_a = _add(planes[1, w], twos_a, twos_b)
            ones, twos_a = _add(ones, maps[e, w], maps[f, w])
            planes[0, w], twos_b = _add(ones, maps[g, w], maps[h, w])
            planes[1, w], fours_b = _add(twos, twos_a, twos_b)
            planes[2, w], carry[w] = _add(planes[2, w], fours_a, fours_b)
        for p in range(3, len(planes)):
            for w in range(WORDS):
                planes[p, w], carry[w] = planes[p, w] ^ carry[w], planes[p, w] & carry[w]


@numba.njit(inline="always")
def _add(a: np.uint64, b: np.uint64, c: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The sum and the carry of three bits, in each of 64 places."""
    return a ^ b ^ c, (a & b) | ((a ^ b) & c)


@numba.njit(inline="always")
def _at_least(planes: np.ndarray, word: int, least: int) -> np.uint64:
    """Which of a word's 64 counts reach `least`."""
    reached = ~np.uint64(0)
    for p in range(len(planes)):
        reached = reached & planes[p, word] if least >> p & 1 else reached | planes[p, word]
    return reached


@numba.njit(inline="always")
def replace_top(heap: np.ndarray, key: int) -> None:
    place, child = 0, 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] > heap[child]
        if heap[child] < key:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = key
