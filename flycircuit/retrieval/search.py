"""A hasher and an index, joined: vectors in, neighbours out."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from flycircuit.circuit.inputs import as_rows, as_table, float_blocks
from flycircuit.circuit.stimuli import as_row
from flycircuit.data.vectors import row_named
from flycircuit.errors import FlycircuitError, unknown, whole_number
from flycircuit.hashing import HASHERS, Hasher
from flycircuit.retrieval.index import RANKINGS, HammingIndex
from flycircuit.retrieval.postings import BLOCK
from flycircuit.retrieval.weightings import Decoder, Learned, Weighting, weighting_for
from flycircuit.storage import StrPath, read_archive, versions, write_archive

_CHUNK = 8 * BLOCK  # rows whose codes are held at a time


class HashSearch(BaseEstimator):
    """Nearest neighbours by the Hamming distance between a hasher's codes.

    `fit` keeps a fitted hasher as it is, and fits a copy of any other. Only the codes are stored,
    never the vectors. It leaves `hasher_`, `index_` and `names_`, which is None without names.

    `weighting` gives each query's bits their own weights: "whrank" or "qrank" for dense bits,
    "sbwhd" for an SBWHD, and "decoder" for KC codes. The "full" `ranking` goes by the weighted
    distance, and "ties" only orders the items of one Hamming distance. The ranking can change
    after a fit, and the weighting can change to None.

    >>> from flycircuit import LSH
    >>> search = HashSearch(LSH(256, random_state=0)).fit([[1, 0], [0, 1], [1, 0.1]], names="abc")
    >>> [name for name, distance in search.neighbours("a", 2)]
    ['c', 'b']
    """

    def __init__(self, hasher: Any, *, weighting: str | None = None, ranking: str = "full") -> None:
        self.hasher = hasher
        self.weighting = weighting
        self.ranking = ranking

    def fit(self, X: ArrayLike, y: object = None, *, names: Sequence[str] | None = None) -> Self:
        if isinstance(self.hasher, type) or not hasattr(self.hasher, "transform"):
            raise FlycircuitError(
                f"HashSearch needs a hasher, not a {type(self.hasher).__name__}; pass SoftHash(), "
                "or SoftHash.from_fitted(model) for a Model"
            )
        kind = weighting_for(self.hasher, self.weighting)
        if self.ranking not in RANKINGS:
            raise unknown("ranking", self.ranking, RANKINGS)
        table = as_table(X)
        if names is None and not isinstance(table.names, range):
            names = table.names
        labels, n_rows = None if names is None else list(map(str, names)), len(table)
        if labels is not None and len(labels) != n_rows:
            raise FlycircuitError(f"there are {len(labels)} names for {n_rows} rows")
        try:
            check_is_fitted(self.hasher)
            hasher = copy.deepcopy(self.hasher)  # or a later fit of it would not match the codes
        except NotFittedError:
            hasher = clone(self.hasher).fit(table if isinstance(self.hasher, Hasher) else X)
        rows = _ordered(hasher, X)
        index = HammingIndex()
        for start in range(0, n_rows, _CHUNK):
            try:
                index.add(hasher.transform(_slice(rows, start)))
            except FlycircuitError as error:
                where = f", in the rows from {start} on" if start else ""
                raise FlycircuitError(f"{error}{where}") from error
        self._weights = kind.fit(hasher, as_rows(rows), index) if kind else None
        self.hasher_, self.index_, self.names_ = hasher, index, labels
        return self

    def search(
        self, queries: ArrayLike, n_neighbours: int, *, jobs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """As HammingIndex.search, for the codes of `queries`. An id is a row of the fitted X."""
        check_is_fitted(self)
        count = min(whole_number("the number of neighbours", n_neighbours), len(self.index_))
        if hasattr(queries, "__len__") and np.shape(queries)[:1] == (0,):
            return np.empty((0, count), np.int64), np.empty((0, count), np.int64)
        queries = _ordered(self.hasher_, queries)
        weights, codes = self._weighting(), self.hasher_.transform(queries)
        search = partial(self.index_.search, n_neighbours=count, ranking=self.ranking, jobs=jobs)
        if weights is None:
            return search(codes)
        found, done = [], 0
        for x in float_blocks(as_rows(queries), unit=isinstance(weights, Decoder)):
            some, done = codes[done : done + len(x)], done + len(x)
            w = weights.weights(self.hasher_, x, some)
            found.append(search(some, weights=w))
        ids, distances = map(np.concatenate, zip(*found, strict=True))
        return ids, distances

    def neighbours(
        self, name: str, n_neighbours: int, *, vector: ArrayLike | None = None
    ) -> list[tuple[str, float]]:
        """The names and distances of the items nearest to the one of this name, less itself.

        Weights come from the item's own `vector`, which the index does not keep.
        """
        check_is_fitted(self)
        if self.names_ is None:
            raise FlycircuitError("the items have no names; pass names= to fit")
        row, count = row_named(name, self.names_), whole_number("n_neighbours", n_neighbours)
        if self.weighting is None:
            ids, distances = self.index_.search(self.index_._code(row), count + 1)
        elif vector is None:
            raise FlycircuitError(
                f"weights need the vector of {name!r}, and an index keeps only codes; give it with "
                "--input (vector= in Python)"
            )
        else:
            ids, distances = self.search(as_row(vector), count + 1)
        found = zip(ids[0].tolist(), distances[0].tolist(), strict=True)
        return [(self.names_[item], distance) for item, distance in found if item != row][:count]

    def _weighting(self) -> Weighting | None:
        kind = weighting_for(self.hasher_, self.weighting)
        if kind is Learned:  # which has nothing to fit
            return Learned()
        if kind and not isinstance(self._weights, kind):
            raise FlycircuitError(
                f"this index holds no {self.weighting!r} weights; make it again with that weighting"
            )
        return self._weights if kind else None

    def save(self, path: StrPath) -> None:
        """Write the hasher, the codes, the weights and the names to one file."""
        check_is_fitted(self)
        kind = type(self.hasher_).__name__
        if HASHERS.get(kind) is not type(self.hasher_):
            raise FlycircuitError(f"only flycircuit's own hashers can be saved, not a {kind}")
        (header, arrays), (model, weights) = self.index_._pack(), self.hasher_._to_file()
        header |= {"hasher": kind, "model": model, "names": self.names_, "versions": versions()}
        header |= {"weighting": self.weighting, "ranking": self.ranking}
        arrays |= {f"model/{name}": values for name, values in weights.items()}
        if weighting := self._weighting():
            arrays |= {f"weighting/{name}": values for name, values in vars(weighting).items()}
        write_archive(path, "index", header, arrays)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        with read_archive(path, "index") as (header, arrays):
            if "hasher" not in header:
                raise FlycircuitError(f"{path} holds codes alone; open it with HammingIndex.load")
            hasher = HASHERS[header["hasher"]]._from_file(header["model"], _part(arrays, "model/"))
            search = cls(hasher, **{n: header[n] for n in ("weighting", "ranking") if n in header})
            kind = weighting_for(hasher, search.weighting)
            search._weights = kind(**_part(arrays, "weighting/")) if kind else None
            search.hasher_, search.names_ = copy.deepcopy(search.hasher), header["names"]
            search.index_ = HammingIndex._unpack(header, arrays)
            return search


def _part(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {n.removeprefix(prefix): values for n, values in arrays.items() if n.startswith(prefix)}


def _ordered(hasher: Any, X: Any) -> Any:
    """The rows as the hasher was fitted. A transformer from elsewhere checks a table itself."""
    if isinstance(hasher, Hasher):
        return hasher._rows(X, fitting=False)
    return X if hasattr(X, "iloc") else as_rows(X)


def _slice(rows: Any, start: int) -> Any:
    return getattr(rows, "iloc", rows)[start : start + _CHUNK]
