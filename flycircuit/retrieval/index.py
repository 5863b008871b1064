"""Exact nearest neighbours by Hamming distance."""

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

# -- An inverted index over one block of items, and the exact search of it.
#
# Each bit of the code lists the items that set it. A long list is a bitmap, so that one machine
# word counts for 64 items at once: plane p of the counters holds bit p of each item's count.

WORDS = 128
BLOCK: int = 64 * WORDS  # items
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


# -- Rank codes by a weighted Hamming distance, which is the sum of w over the bits that differ.
#
# That is w's sum over the query's set bits, plus a cost for each of the item's: -w where the query
# has it too, and w where not. Costs are whole numbers, so that equal sums tie exactly.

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


# -- Exact nearest neighbours by Hamming distance.

MOST_BITS = 2**26  # so that a distance fits above an id in a key
RANKINGS = ("full", "ties")

_SHARE = 1024  # queries that a thread takes at a time


class HammingIndex:
    """An inverted index of binary codes, one in each row. An item's id is its row.

    Codes are a SciPy sparse matrix or a dense array of any width, with True or 1 for a set bit,
    and False, 0 or -1 for a clear one. They may set different numbers of bits.

    >>> index = HammingIndex([[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0]])
    >>> ids, distances = index.search([[1, 1, 0, 0]], 2)
    >>> ids.tolist(), distances.tolist()
    ([[0, 2]], [[0, 2]])
    """

    def __init__(self, codes: Any = None) -> None:
        self._width: int | None = None
        self._blocks: list[Postings] = []
        self._listed: tuple[np.ndarray, np.ndarray] | None = None  # once weights need them
        if codes is not None:
            self.add(codes)

    def __len__(self) -> int:
        return sum(len(block.sizes) for block in self._blocks)

    def __repr__(self) -> str:
        return f"<HammingIndex: {len(self):,} codes of {self._width or 0:,} bits>"

    def add(self, codes: Any) -> Self:
        """Append codes, items × bits, whose ids go on from the last. If any is faulty, none is.

        >>> HammingIndex([[1, 0]]).add([[0, 1], [1, 1]])
        <HammingIndex: 3 codes of 2 bits>
        """
        codes, blocks, done = self._matrix(codes), list(self._blocks), 0
        while done < codes.shape[0]:
            unfilled = [blocks.pop().codes()] if blocks and len(blocks[-1].sizes) < BLOCK else []
            room = BLOCK - sum(part.shape[0] for part in unfilled)
            new = _set_bits(codes[done : done + room])
            blocks.append(Postings.of(vstack([*unfilled, new], format="csr")))
            done += room
        self._blocks, self._width, self._listed = blocks, codes.shape[1], None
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
        given = None if weights is None else _bit_weights(weights, queries.shape)
        full = given is not None and ranking == "full"
        task = f"finding {count:,} neighbours of {queries.shape[0]:,} queries"
        require_memory(16 * count * queries.shape[0], task)
        ids = np.empty((queries.shape[0], count), np.int64)
        distances = np.empty(ids.shape, np.float64 if full else np.int64)
        share = min(_SHARE, max(1, -(-len(ids) // jobs)))
        if given is not None and self._listed is None:
            self._listed = self._lists()

        def search_from(start: int) -> None:
            own = slice(start, start + share)
            some = _set_bits(queries[own])
            if given is None:
                keys = self._nearest(some, count)[0]
            elif full:
                ids[own], distances[own] = self._weighted(Costs.of(some, given[own]), count)
                return
            else:
                keys = self._ties_ordered(some, Costs.of(some, given[own]).bits, count)
            ids[own], distances[own] = keys & (2**ID_BITS - 1), keys >> ID_BITS

        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(search_from, range(0, len(ids) if count else 0, share)))
        return ids, distances

    def _nearest(
        self, queries: csr_matrix, count: int, room: int = 0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sorted keys; up to `room` more that tie with the last; and how many such exist."""
        n = queries.shape[0]
        keys, tied = np.full((n, count), NO_KEY), np.empty((n, room), np.int64)
        n_tied = np.zeros(n, np.int64)
        for number, block in enumerate(self._blocks):
            scan(block, number * BLOCK, queries.indptr, queries.indices, keys, tied, n_tied)
        keys.sort(axis=1)
        return keys, tied, n_tied

    def _ties_ordered(
        self, queries: csr_matrix, costs: np.ndarray, count: int, room: int = 1024
    ) -> np.ndarray:
        assert self._listed is not None
        keys, tied, n_tied = self._nearest(queries, count, room)
        order_ties(*self._listed, costs, keys, tied, n_tied.clip(max=room))
        for crowded in np.flatnonzero(n_tied > room)[:, None]:  # one at a time, to bound memory
            needed = n_tied[crowded].item()
            keys[crowded] = self._ties_ordered(queries[crowded], costs[crowded], count, needed)
        return keys

    def _weighted(self, costs: Costs, count: int) -> tuple[np.ndarray, np.ndarray]:
        assert self._listed is not None
        keys = np.full((len(costs.bases), count), NO_KEY)
        scan_weighted(*self._listed, costs, keys)
        keys.sort(axis=1)
        return keys & (2**COST_SHIFT - 1), (keys >> COST_SHIFT) * costs.units[:, None]

    def _lists(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each item's set bits start, and those bits."""
        arrays = self._pack()[1]
        return np.append(0, np.cumsum(arrays["sizes"], dtype=np.int64)), arrays["bits"]

    def save(self, path: StrPath) -> None:
        """Write the codes to one .npz file, which `load` reads."""
        write_archive(path, "index", *self._pack())

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read what `save` wrote, or the codes alone of a saved HashSearch."""
        with read_archive(path, "index") as (header, arrays):
            return cls._unpack(header, arrays)

    def _codes(self) -> Iterator[csr_matrix]:
        return (block.codes() for block in self._blocks)

    def _code(self, item: int) -> csr_matrix:
        return self._blocks[item // BLOCK].codes()[item % BLOCK]

    def _pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The codes themselves, so that files outlive any change to the postings."""
        none = np.empty(0, np.min_scalar_type(self._width or 0))
        sizes = [block.sizes.astype(none.dtype) for block in self._blocks]
        bits = [block.codes().indices.astype(none.dtype) for block in self._blocks]
        arrays = {"sizes": np.concatenate([none, *sizes]), "bits": np.concatenate([none, *bits])}
        return {"width": self._width}, arrays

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


def _bit_weights(weights: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
    given = np.asarray(weights)
    if given.shape not in (shape, shape[1:]) or given.dtype.kind not in "buif":
        raise FlycircuitError(
            f"weights must be numbers of shape {shape} or {shape[1:]}, not {given.shape}"
        )
    if not np.isfinite(given).all():
        raise FlycircuitError("the weights hold NaN or inf")
    return np.broadcast_to(given if given.dtype == np.float32 else given.astype(float), shape)


def _set_bits(codes: Any) -> csr_matrix:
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
