"""Exact nearest neighbours by Hamming distance."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse, vstack

from flycircuit.errors import FlycircuitError, job_count, unknown, whole_number
from flycircuit.memory import require_memory
from flycircuit.retrieval.postings import BLOCK, ID_BITS, NO_KEY, Postings, scan
from flycircuit.retrieval.weighted import COST_SHIFT, Costs, order_ties, scan_weighted
from flycircuit.storage import StrPath, read_archive, write_archive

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
