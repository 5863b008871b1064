"""Exact nearest neighbours by Hamming distance, plain or with weights on the bits.

Items are held in blocks, in which each bit of the code lists the items that set it. A search keeps
a max-heap of keys for each query. A key is one integer, with a distance above an item's id, so that
keys sort by distance and then by id.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse, vstack

from flycircuit.support.errors import FlycircuitError, job_count, unknown, whole_number
from flycircuit.support.resources import compiled, require_memory
from flycircuit.support.storage import StrPath, read_archive, write_archive

RANKINGS = ("full", "ties")
MOST_BITS = 2**26  # in a code
WORDS = 128  # in a bitmap
BLOCK: int = 64 * WORDS  # items

_ID_BITS, _ID_MASK, _NO_KEY = 32, 2**32 - 1, 2**63 - 1
_LONG = 16  # items, from which a list is a bitmap
_BATCH = 1024  # queries that a thread takes at a time
_LANES = 64  # queries whose weighted sums are taken side by side
_ONE = np.uint64(1)

SetBits = tuple[np.ndarray, np.ndarray]  # where each code's set bits start, and those bits


class HammingIndex:
    """An inverted index of binary codes, one in each row. An item's id is its row.

    Codes are a SciPy sparse matrix or a dense array of any width, with True or 1 for a set bit,
    and False, 0 or -1 for a clear one. They may set different numbers of bits.

    >>> index = HammingIndex([[1, 1, 0, 0], [0, 0, 1, 1]]).add([[1, 0, 1, 0]])
    >>> ids, distances = index.search([[1, 1, 0, 0]], 2)
    >>> ids.tolist(), distances.tolist()
    ([[0, 2]], [[0, 2]])
    """

    def __init__(self, codes: Any = None) -> None:
        self._width: int | None = None
        self._blocks: list[Postings] = []
        self._items: SetBits | None = None  # kept once a weighted search needs them
        if codes is not None:
            self.add(codes)

    def __len__(self) -> int:
        return sum(len(block.sizes) for block in self._blocks)

    def __repr__(self) -> str:
        return f"<HammingIndex: {len(self):,} codes of {self._width or 0:,} bits>"

    def add(self, codes: Any) -> Self:
        """Append codes, items × bits, whose ids go on from the last. If any is faulty, none is."""
        codes, blocks, done = self._matrix(codes), list(self._blocks), 0
        if len(self) + codes.shape[0] > _ID_MASK:
            raise FlycircuitError(f"an index holds at most {_ID_MASK:,} codes; make several")
        while done < codes.shape[0]:
            unfilled = [blocks.pop().codes()] if blocks and len(blocks[-1].sizes) < BLOCK else []
            free = BLOCK - sum(part.shape[0] for part in unfilled)
            new = _binary(codes[done : done + free])
            blocks.append(Postings.of(vstack([*unfilled, new], format="csr")))
            done += free
        self._blocks, self._width, self._items = blocks, codes.shape[1], None
        return self

    def search(
        self,
        queries: Any,
        n_neighbours: int,
        *,
        weights: ArrayLike | None = None,
        ranking: str = "full",
        jobs: int = 1,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find each query's nearest items. Ties go by id, so shuffle sorted data before scoring.

        Parameters
        ----------
        queries : codes, queries × bits.
        n_neighbours : how many to find. With fewer items than that, each query gets all of them.
        weights : for each bit, or queries × bits. The weighted distance is their sum over the bits
            that differ.
        ranking : with weights, "full" sorts by the weighted distance and returns it. "ties" sorts
            by Hamming distance and returns that, and the weights only order its ties.
        jobs : threads that share the queries, or -1 for every core.

        Returns
        -------
        The ids and the distances, each queries × neighbours, nearest first.

        Examples
        --------
        >>> ids, _ = HammingIndex([[1, 0], [0, 1]]).search([[1, 1]], 2, weights=[1, 3])
        >>> ids.tolist()
        [[1, 0]]
        """
        queries, jobs = self._matrix(queries), job_count(jobs)
        count = min(whole_number("the number of neighbours", n_neighbours), len(self))
        if ranking not in RANKINGS:
            raise unknown("ranking", ranking, RANKINGS)
        if weights is not None:
            weights = _checked_weights(weights, queries.shape)
            self._items = self._items or self._set_bits()
        task = f"finding {count:,} neighbours of {queries.shape[0]:,} queries"
        require_memory(16 * count * queries.shape[0], task)
        keys, units = np.full((queries.shape[0], count), _NO_KEY), np.ones((queries.shape[0], 1))
        size = min(_BATCH, max(1, -(-len(keys) // jobs)))

        def search_batch(start: int) -> None:
            batch = slice(start, start + size)
            codes = _binary(queries[batch])
            if weights is None:
                keys[batch] = self._nearest(codes, count).keys
                return
            totals = np.abs(weights[batch]).sum(axis=1, dtype=np.float64)
            units[batch, 0] = np.where(totals > 0, totals, 1) / 2**30  # so that any sum fits a key
            costs = _costs((codes.indptr, codes.indices), weights[batch], units[batch, 0])
            if ranking == "ties":
                keys[batch] = self._nearest_with_ties(codes, costs, count)
            else:
                _scan_weighted(self._items, costs, keys[batch])
                keys[batch].sort(axis=1)

        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(search_batch, range(0, len(keys) if count else 0, size)))
        is_weighted = weights is not None and ranking == "full"
        distances: np.ndarray = np.empty(keys.shape, np.float64 if is_weighted else np.int64)
        np.right_shift(keys, _ID_BITS, out=distances)
        if is_weighted:
            distances *= units
        keys &= _ID_MASK
        return keys, distances

    def save(self, path: StrPath) -> None:
        """Write the codes to one .npz file, which `load` reads."""
        write_archive(path, "index", *self._pack())

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read what `save` wrote, or the codes alone of a saved HashSearch."""
        with read_archive(path, "index") as (header, arrays):
            return cls._unpack(header, arrays)

    def _nearest(self, queries: csr_matrix, count: int, most_tied: int = 0) -> "Nearest":
        n = queries.shape[0]
        keys, tied = np.full((n, count), _NO_KEY), np.empty((n, most_tied), np.int64)
        nearest = Nearest(keys, tied, np.zeros(n, np.int64))
        for number, block in enumerate(self._blocks):
            _scan(block, number * BLOCK, (queries.indptr, queries.indices), nearest)
        keys.sort(axis=1)
        return nearest

    def _nearest_with_ties(
        self, queries: csr_matrix, costs: np.ndarray, count: int, most_tied: int = 1024
    ) -> np.ndarray:
        """Return the nearest keys, where costs decide among the items of one distance."""
        keys, _, n_tied = nearest = self._nearest(queries, count, most_tied)
        _order_ties(self._items, costs, nearest)
        # Queries whose ties did not all fit go again, one at a time, to bound the memory.
        for row in np.flatnonzero(n_tied > most_tied):
            keys[row] = self._nearest_with_ties(queries[row], costs[[row]], count, n_tied[row])
        return keys

    def _codes(self, size: int) -> Iterator[csr_matrix]:
        """Yield the items' codes, `size` at a time, which must divide BLOCK."""
        for codes in map(Postings.codes, self._blocks):
            yield from (codes[start : start + size] for start in range(0, codes.shape[0], size))

    def _code(self, item: int) -> csr_matrix:
        return self._blocks[item // BLOCK].codes()[item % BLOCK]

    def _set_bits(self) -> SetBits:
        none = np.empty(0, np.min_scalar_type(self._width or 0))
        sizes = np.concatenate([[0], *(block.sizes for block in self._blocks)])
        bits = [block.codes().indices.astype(none.dtype) for block in self._blocks]
        return np.cumsum(sizes, dtype=np.int64), np.concatenate([none, *bits])

    def _pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Store the codes themselves, so that files outlive any change to the postings."""
        starts, bits = self._set_bits()
        return {"width": self._width}, {"sizes": np.diff(starts).astype(bits.dtype), "bits": bits}

    @classmethod
    def _unpack(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        if header["width"] is None:
            return cls()
        bits, starts = arrays["bits"], np.append(0, np.cumsum(arrays["sizes"], dtype=np.int64))
        shape = (len(starts) - 1, header["width"])
        codes = csr_matrix((np.ones(len(bits), bool), bits, starts), shape)
        codes.check_format()
        return cls(codes)

    def _matrix(self, codes: Any) -> Any:
        codes = csr_matrix(codes) if issparse(codes) else np.asarray(codes)
        if codes.shape == (0,) and self._width:
            codes = codes.reshape(0, self._width)
        if codes.ndim != 2 or not 0 < codes.shape[1] <= MOST_BITS:
            raise FlycircuitError(
                f"codes need one row each, of 1 to {MOST_BITS:,} bits, but have shape {codes.shape}"
            )
        if self._width not in (None, codes.shape[1]):
            raise FlycircuitError(
                f"the codes have {codes.shape[1]} bits, but those of the index have {self._width}"
            )
        return codes


def _checked_weights(weights: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
    values = np.asarray(weights)
    if values.shape not in (shape, shape[1:]) or values.dtype.kind not in "buif":
        raise FlycircuitError(
            f"weights must be numbers of shape {shape} or {shape[1:]}, not {values.shape}"
        )
    if not np.isfinite(values).all():
        raise FlycircuitError("the weights hold NaN or inf")
    return np.broadcast_to(values if values.dtype == np.float32 else values.astype(float), shape)


def _binary(codes: Any) -> csr_matrix:
    if issparse(codes):
        codes = codes.copy()
        codes.sum_duplicates()
    values = codes.data if issparse(codes) else codes
    odd = values[(values != 1) & (values != 0) & (values != -1)]
    if odd.size:
        raise FlycircuitError(
            f"codes must be binary, but one holds {odd[0]}; hash vectors first, and unpack "
            "packed bytes with numpy.unpackbits"
        )
    return csr_matrix(codes == 1)


class Nearest(NamedTuple):
    """What a search has found so far, with a row for each query."""

    keys: np.ndarray
    tied: np.ndarray  # keys that are left out, though as near as the farthest, as far as they fit
    n_tied: np.ndarray  # how many such keys there are


class Postings(NamedTuple):
    """One block's lists of items, with a list for each bit.

    A long list is a bitmap, so that one machine word counts for 64 items at once. Counts are held
    in planes, of which plane p has bit p of each item's count.
    """

    bitmaps: np.ndarray  # row 0 is empty
    rows: np.ndarray  # of bitmaps, for each bit
    starts: np.ndarray  # of each bit's short list in items
    items: np.ndarray
    sizes: np.ndarray  # the bits that each item sets
    head_starts: np.ndarray  # planes of half the bits that each item has fewer than the largest

    @classmethod
    def of(cls, codes: csr_matrix) -> Self:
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
def _scan(block: Postings, first_id: int, queries: SetBits, nearest: Nearest) -> None:
    """Bring the block's items into each query's heap.

    With its head start, an item's count c gives its distance: |q| + largest - 2 c, less one if
    its size and the largest differ in parity.
    """
    (starts, bits), (heaps, tied, n_tied) = queries, nearest
    n_items, largest = len(block.sizes), block.sizes.max()
    depth = 4
    while largest >> depth:  # no count can pass the largest size
        depth += 1
    planes = np.empty((depth, WORDS), np.uint64)
    rows = np.empty(len(block.rows) + 8, np.int32)
    carry = np.empty(WORDS, np.uint64)
    nearer_by = 0 if tied.shape[1] else 1  # a later item loses a tie, unless ties are wanted
    for query in range(len(heaps)):
        query_bits, heap = bits[starts[query] : starts[query + 1]], heaps[query]
        _count(block, query_bits, planes, rows, carry)
        farthest = len(query_bits) + largest
        for word in range((n_items + 63) >> 6):
            least = (farthest - (heap[0] >> _ID_BITS) + nearer_by) >> 1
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
                key = (distance << _ID_BITS) | (first_id + item)
                if key < heap[0]:
                    key, entering = heap[0], key
                    _replace_top(heap, entering)
                    if key >> _ID_BITS > heap[0] >> _ID_BITS:
                        n_tied[query] = 0
                if key >> _ID_BITS == heap[0] >> _ID_BITS:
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
    """Return the sum and the carry of three bits, in each of 64 places."""
    return a ^ b ^ c, (a & b) | ((a ^ b) & c)


@numba.njit(inline="always")
def _at_least(planes: np.ndarray, word: int, least: int) -> np.uint64:
    """Mark those of a word's 64 counts that reach `least`."""
    reached = ~np.uint64(0)
    for p in range(len(planes)):
        reached = reached & planes[p, word] if least >> p & 1 else reached | planes[p, word]
    return reached


@numba.njit(inline="always")
def _replace_top(heap: np.ndarray, key: int) -> None:
    """Put `key` in place of the largest in a max-heap."""
    place, child = 0, 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] > heap[child]
        if heap[child] < key:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = key


@compiled()
def _costs(queries: SetBits, weights: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Round each query's weights to whole `units`, so that equal sums tie exactly.

    A weighted distance is the sum of w over the query's set bits, which is the last column here,
    plus a cost for each of the item's: -w where the query has it too, and w where not.
    """
    (starts, bits), costs = queries, np.zeros((len(weights), weights.shape[1] + 1), np.int32)
    for query in range(len(weights)):
        cost, weight, scale = costs[query], weights[query], 1 / units[query]
        for bit in range(len(weight)):
            cost[bit] = np.int32(np.rint(weight[bit] * scale))
        for bit in bits[starts[query] : starts[query + 1]]:
            cost[-1] += cost[bit]
            cost[bit] = -cost[bit]
    return costs


@compiled()
def _scan_weighted(items: SetBits, costs: np.ndarray, heaps: np.ndarray) -> None:
    """Bring every item into each query's heap, by its weighted distance."""
    starts, bits = items
    table, sums = np.zeros((costs.shape[1], _LANES), np.int32), np.empty(_LANES, np.int32)
    for first in range(0, len(heaps), _LANES):
        n = min(_LANES, len(heaps) - first)
        table[:, :n] = costs[first : first + n].T
        for item in range(len(starts) - 1):
            sums[:] = 0
            entry, end = starts[item], starts[item + 1]
            while entry + 4 <= end:
                a, b, c, d = bits[entry], bits[entry + 1], bits[entry + 2], bits[entry + 3]
                for lane in range(_LANES):
                    sums[lane] += table[a, lane] + table[b, lane] + table[c, lane] + table[d, lane]
                entry += 4
            for a in bits[entry:end]:
                for lane in range(_LANES):
                    sums[lane] += table[a, lane]
            for lane in range(n):
                key = ((np.int64(table[-1, lane]) + sums[lane]) << _ID_BITS) | item
                if key < heaps[first + lane, 0]:
                    _replace_top(heaps[first + lane], key)


@compiled()
def _order_ties(items: SetBits, costs: np.ndarray, nearest: Nearest) -> None:
    """Sort each run of one distance in the keys by cost. The tied compete for the last run."""
    (starts, bits), (keys, tied, n_tied) = items, nearest
    for query in range(len(keys)):
        found, cost, first = keys[query], costs[query], 0
        by_cost = np.append(found, tied[query, : n_tied[query]]) & _ID_MASK
        for place, item in enumerate(by_cost):
            total = 0
            for entry in range(starts[item], starts[item + 1]):
                total += cost[bits[entry]]
            by_cost[place] |= total << _ID_BITS
        while first < len(found):
            end = np.searchsorted(found, found[first] | _ID_MASK)
            _sort_least(by_cost[first : end if end < len(found) else len(by_cost)], end - first)
            first = end
        found[:] = (found & ~_ID_MASK) | (by_cost[: len(found)] & _ID_MASK)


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
