"""A hasher and an index, joined: vectors in, neighbours out."""

import copy
import zlib
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from flycircuit.data.vectors import row_named
from flycircuit.hashing import HASHERS, Hasher
from flycircuit.hashing.base import check_values
from flycircuit.retrieval.index import RANKINGS, HammingIndex
from flycircuit.retrieval.scores import average_precision, true_neighbours
from flycircuit.retrieval.weightings import Decoder, Learned, Weighting, weighting_for
from flycircuit.stimuli.protocol import as_row
from flycircuit.stimuli.rows import BLOCK, as_rows, as_table, float_blocks
from flycircuit.support.errors import FlycircuitError, unknown, whole_number
from flycircuit.support.storage import StrPath, read_archive, versions, write_archive

_CHUNK = 2**16  # rows whose codes are held at a time


class HashSearch(BaseEstimator):
    """Nearest neighbours by the Hamming distance between a hasher's codes.

    Only the codes are stored, never the vectors. Every method takes vectors as rows × features, in
    an array or a table. Any `y` is ignored, as scikit-learn has it.

    Parameters
    ----------
    hasher : such as `SoftHash()`. `fit` keeps a fitted one as it is, and fits a copy of any other.
    weighting : gives each query's bits their own weights: "whrank" or "qrank" for dense bits,
        "sbwhd" for an SBWHD, and "decoder" for KC codes. After a fit it can change to None.
    ranking : "full" goes by the weighted distance, and "ties" only orders the items of one Hamming
        distance. It can change after a fit.

    Attributes
    ----------
    hasher_, index_ : the fitted hasher, and the HammingIndex of the items' codes.
    names_ : of the items, or None if they have none.

    Examples
    --------
    >>> from flycircuit import LSH
    >>> X = [[1, 0], [0, 1], [1, 0.1], [0.1, 1]]
    >>> search = HashSearch(LSH(256, random_state=0)).fit(X[:2], names="ab").add(X[2:], names="cd")
    >>> [name for name, distance in search.neighbours("a", 2)]
    ['c', 'd']
    >>> ids, distances = search.search([[0, 1]], 2)
    >>> ids.tolist()
    [[1, 3]]
    >>> search.score(X, n_neighbours=1)
    1.0
    """

    def __init__(self, hasher: Any, *, weighting: str | None = None, ranking: str = "full") -> None:
        self.hasher = hasher
        self.weighting = weighting
        self.ranking = ranking

    def fit(self, X: ArrayLike, y: object = None, *, names: Sequence[str] | None = None) -> Self:
        """Fit the hasher unless it is fitted, and index the codes of X in place of any others.

        An item's id is its row. `names` are those of the items, if X has none. Returns this search.
        """
        if isinstance(self.hasher, type) or not hasattr(self.hasher, "transform"):
            raise FlycircuitError(
                f"HashSearch needs a hasher, not a {type(self.hasher).__name__}; pass SoftHash(), "
                "or SoftHash.from_fitted(model) for a Model"
            )
        kind = weighting_for(self.hasher, self.weighting)
        if self.ranking not in RANKINGS:
            raise unknown("ranking", self.ranking, RANKINGS)
        labels = _item_names(self.hasher, X, names)
        try:
            check_is_fitted(self.hasher)
            hasher = copy.deepcopy(self.hasher)  # or a later fit of it would not match the codes
        except NotFittedError:
            hasher = clone(self.hasher).fit(as_table(X) if isinstance(self.hasher, Hasher) else X)
        rows = _ordered(hasher, X)
        index = _extended(HammingIndex(), hasher, rows)
        self._weights = kind.fit(hasher, as_rows(rows), index) if kind else None
        self.hasher_, self.index_, self.names_ = hasher, index, labels
        self._indexed_by = _fingerprint(hasher)
        return self

    def add(self, X: ArrayLike, *, names: Sequence[str] | None = None) -> Self:
        """Index more items, whose ids go on from the last. If any is faulty, none is added.

        The hasher and any weights stay as they were fitted. `names` are those of the items, if X
        has none. Among named items, one with no name goes by its id.
        """
        self._require_same_hasher()
        labels, known = _item_names(self.hasher_, X, names), len(self.index_)
        if names is None and labels and labels == _numbers(0, len(labels)):
            labels = None  # a file's rows with no names are numbered from 0, as the first were
        index = _extended(self.index_, self.hasher_, _ordered(self.hasher_, X))
        if labels or self.names_:
            self.names_ = self._names() + (labels or _numbers(known, len(index)))
        self.index_ = index
        return self

    def score(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        n_neighbours: int = 10,
        n_queries: int = 1000,
        truth: str = "unit",
        seed: int = 0,
    ) -> float:
        """Measure how well this search finds the true nearest neighbours among the vectors X.

        Rows of X are drawn as queries, and each searches all the other rows, with the hasher and
        the weighting as they were fitted. The items in the index play no part, since their vectors
        are not kept. X can be those vectors, or others that the hasher has never seen.

        Parameters
        ----------
        n_neighbours : how many each query must find.
        n_queries : the most rows to use as queries.
        truth : true neighbours are the nearest by Euclidean distance, between rows scaled to
            length 1 ("unit"), or as they are ("raw").
        seed : of the choice of queries, and of the order in which ties go.

        Returns
        -------
        The average precision (AP), which is 1 if every query finds just its true neighbours.
        """
        check_is_fitted(self)
        rows, count = _ordered(self.hasher_, X), whole_number("n_neighbours", n_neighbours)
        if count >= len(rows):
            raise FlycircuitError(f"n_neighbours must be below the number of rows, {len(rows)}")
        check_values(as_rows(rows), unit=truth == "unit")  # before the shuffle moves a faulty row
        order = np.random.default_rng(whole_number("seed", seed, least=0)).permutation(len(rows))
        rows = _take(rows, order)  # ties go by id, which would favour sorted data
        queries = _take(rows, slice(whole_number("n_queries", n_queries)))
        true_ids = true_neighbours(as_rows(rows), as_rows(queries), count + 1, truth)
        trial = copy.copy(self)
        trial.index_ = _extended(HammingIndex(), self.hasher_, rows)
        found = trial.search(queries, count + 1)[0]
        return average_precision(_without_query(found), _without_query(true_ids))

    def search(
        self, queries: ArrayLike, n_neighbours: int, *, jobs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Hash the queries, and find their nearest items. Ties go by id.

        Parameters
        ----------
        n_neighbours : how many to find. With fewer items than that, each query gets all of them.
        jobs : threads that share the queries, or -1 for every core.

        Returns
        -------
        The ids and the distances, each queries × neighbours, nearest first. A distance counts the
        bits that differ, or sums their weights under the "full" ranking.
        """
        self._require_same_hasher()
        count = min(whole_number("the number of neighbours", n_neighbours), len(self.index_))
        if hasattr(queries, "__len__") and np.shape(queries)[:1] == (0,):
            return np.empty((0, count), np.int64), np.empty((0, count), np.int64)
        queries = _ordered(self.hasher_, queries)
        weighting, codes = self._weighting(), self.hasher_.transform(queries)
        if weighting is None:
            return self.index_.search(codes, count, ranking=self.ranking, jobs=jobs)
        found = []
        for n, x in enumerate(float_blocks(as_rows(queries), unit=isinstance(weighting, Decoder))):
            block = codes[n * BLOCK : (n + 1) * BLOCK]
            w = weighting.weights(self.hasher_, x, block)
            found += [self.index_.search(block, count, weights=w, ranking=self.ranking, jobs=jobs)]
        ids, distances = map(np.concatenate, zip(*found, strict=True))
        return ids, distances

    def neighbours(
        self, name: str, n_neighbours: int, *, vector: ArrayLike | None = None
    ) -> list[tuple[str, float]]:
        """Find the items nearest to an item of the index.

        Parameters
        ----------
        name : of the item, in any letter case.
        n_neighbours : how many to find, besides the item itself.
        vector : the item's own, which only a weighting needs.

        Returns
        -------
        A name and a distance for each, nearest first.
        """
        check_is_fitted(self)
        if self.names_ is None:
            raise FlycircuitError("the items have no names; pass names= to fit")
        names = self._names()
        row, count = row_named(name, names), whole_number("n_neighbours", n_neighbours)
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
        return [(names[item], distance) for item, distance in found if item != row][:count]

    def _require_same_hasher(self) -> None:
        """Refuse to set new codes beside stored ones that another state of the hasher made."""
        check_is_fitted(self)
        if _fingerprint(self.hasher_) != self._indexed_by:
            raise FlycircuitError(
                "hasher_ has learned or changed since the items were indexed, so their codes are "
                "stale; index them again with HashSearch(search.hasher_).fit(items)"
            )

    def _names(self) -> list[str]:
        """Return a name for every item, also for codes that were added to `index_` itself."""
        named = self.names_ or []
        return named + _numbers(len(named), len(self.index_))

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
        self._require_same_hasher()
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
        """Read what `save` wrote, ready to search or to add to."""
        with read_archive(path, "index") as (header, arrays):
            if "hasher" not in header:
                raise FlycircuitError(f"{path} holds codes alone; open it with HammingIndex.load")
            hasher_type = HASHERS[header["hasher"]]
            hasher = hasher_type._from_file(header["model"], _under(arrays, "model/"))
            search = cls(hasher, **{n: header[n] for n in ("weighting", "ranking") if n in header})
            kind = weighting_for(hasher, search.weighting)
            search._weights = kind(**_under(arrays, "weighting/")) if kind else None
            search.hasher_, search.names_ = copy.deepcopy(search.hasher), header["names"]
            search.index_ = HammingIndex._unpack(header, arrays)
            search._indexed_by = _fingerprint(search.hasher_)
            return search


def _fingerprint(hasher: Any) -> tuple[Any, ...]:
    """Sum up what a hasher's codes depend on, quickly enough to check at every search."""
    fitted = (getattr(hasher, name, None) for name in ("weights_", "biases_"))
    sums = [zlib.adler32(a.ravel().data) for a in fitted if isinstance(a, np.ndarray)]
    return *sums, getattr(hasher, "k", None), getattr(hasher, "circuit", None)


def _under(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {n.removeprefix(prefix): values for n, values in arrays.items() if n.startswith(prefix)}


def _item_names(hasher: Any, X: Any, names: Sequence[str] | None) -> list[str] | None:
    """Return `names`, or else those of X's rows as a fitted hasher reads them, or else None."""
    is_fitted = isinstance(hasher, Hasher) and hasattr(hasher, "n_features_in_")
    table = as_table(X, hasher._known_features(X) if is_fitted else ())
    if names is None and isinstance(table.names, range):
        return None
    labels = list(map(str, table.names if names is None else names))
    if len(labels) != len(table):
        raise FlycircuitError(f"there are {len(labels)} names for {len(table)} rows")
    return labels


def _ordered(hasher: Any, X: Any) -> Any:
    """Order X's columns as in the fit. A transformer from elsewhere checks a table itself."""
    if isinstance(hasher, Hasher):
        return hasher._rows(X, fitting=False)
    return X if hasattr(X, "iloc") else as_rows(X)


def _numbers(first: int, end: int) -> list[str]:
    return list(map(str, range(first, end)))


def _extended(index: HammingIndex, hasher: Any, rows: Any) -> HammingIndex:
    """Return a copy of the index with the codes of `rows` too."""
    index = copy.copy(index)  # enough, since `add` never alters a block
    for start in range(0, len(rows), _CHUNK):
        try:
            index.add(hasher.transform(_take(rows, slice(start, start + _CHUNK))))
        except FlycircuitError as error:
            where = f", in the rows from {start} on" if start else ""
            raise FlycircuitError(f"{error}{where}") from error
    return index


def _take(rows: Any, which: slice | np.ndarray) -> Any:
    return getattr(rows, "iloc", rows)[which]


def _without_query(ids: np.ndarray) -> np.ndarray:
    """Drop the id n from row n, or its last id if ties have crowded n out."""
    is_query = ids == np.arange(len(ids))[:, None]
    return np.take_along_axis(ids, np.argsort(is_query, axis=1, kind="stable")[:, :-1], axis=1)
