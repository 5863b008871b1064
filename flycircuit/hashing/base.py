"""What every hasher shares: scikit-learn's contract, with errors of one line."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from flycircuit.data.vectors import Vectors
from flycircuit.stimuli.rows import BLOCK, arranged, as_rows, float_blocks, named_table
from flycircuit.support.errors import FlycircuitError, whole_number
from flycircuit.support.resources import require_memory
from flycircuit.support.storage import StrPath, read_archive, versions, write_archive

# -- What every hasher shares: scikit-learn's contract, with errors of one line.

RandomState = int | np.random.RandomState | np.random.Generator | None


class Hasher(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    def save(self, path: StrPath) -> None:
        """Write the model file: plain arrays under a versioned header, and no pickle."""
        header, arrays = self._to_file()
        write_archive(path, "model", header | {"versions": versions()}, arrays)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read the fitted hasher that `save` wrote to `path`."""
        with read_archive(path, "model") as (header, arrays):
            return cls._from_file(header, arrays)

    def _to_file(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header, arrays = self._pack()
        return header | {"columns": list(getattr(self, "feature_names_in_", ()))}, arrays

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        hasher = cls._unpack(header, arrays)
        if header.get("columns"):
            hasher.feature_names_in_ = np.array(header["columns"], dtype=object)
        return hasher

    def _pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        raise NotImplementedError

    @classmethod
    def _unpack(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        raise NotImplementedError

    @contextmanager
    def _fitting(self, X: Any, fresh: bool = True) -> Iterator[np.ndarray]:
        """Yield X's rows. A fit that fails or is interrupted leaves the hasher as it was."""
        before = dict(vars(self))
        try:
            yield self._rows(X, fitting=fresh)
        except BaseException:
            self.__dict__ = before
            raise

    def _rows(self, X: Any, fitting: bool) -> np.ndarray:
        """X as a matrix of its own dtype, with its columns in the order of the fit.

        The engines check its values, a block at a time.
        """
        if not fitting:
            check_is_fitted(self)
        if (table := self._table(X, fitting)) is not None:
            X = (table if fitting else arranged(table, *self._column_names())).values
        try:
            rows = as_rows(X) if issparse(X) else X if hasattr(X, "shape") else np.asarray(X)
            if rows.ndim == 2:  # scikit-learn's messages for other shapes run to many lines
                with warnings.catch_warnings():  # names are ours to match, and were matched above
                    warnings.filterwarnings("ignore", "X does not have valid feature names")
                    rows = validate_data(self, rows, reset=fitting, ensure_all_finite=False)
        except ValueError as error:
            raise FlycircuitError(" ".join(str(error).split("\n[")[0].split())) from error
        if fitting and table is not None and table.columns:
            self.feature_names_in_ = np.array(table.columns, dtype=object)
        return as_rows(rows)

    def _table(self, X: Any, fitting: bool) -> Vectors | None:
        """X with its names. What was a feature in the fit is one still, whatever it now holds."""
        if fitting or not (hasattr(X, "iloc") and X.ndim == 2):
            return named_table(X)
        from flycircuit.data.tables import from_frame  # pandas is slow to import

        return from_frame(X, set(self._column_names()[0]))

    def _column_names(self) -> tuple[Sequence[str], ...]:
        return (list(getattr(self, "feature_names_in_", ())),)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def seed_from(random_state: RandomState) -> int:
    """A seed to store. None gives a fresh one, without touching NumPy's global generator."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return whole_number("random_state", random_state, least=0)


# -- What the baselines share: fitted state that is a few plain arrays, and the model file.


class Baseline(Hasher):
    """`_fit` sets the arrays that `_state` names, the first of which has a row for each bit."""

    _state: ClassVar[tuple[str, ...]]
    _free: ClassVar[tuple[str, ...]] = ("k", "random_state")  # may change after a fit
    _learns: ClassVar[bool] = True  # and so holds copies of its input
    random_state: RandomState

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn from X, which is rows × features, as an array or a table. `y` is ignored."""
        with self._fitting(X) as rows:
            self._require_memory(rows)
            for _ in float_blocks(rows):  # names any faulty row
                pass
            self._fit(rows, np.random.default_rng(seed_from(self.random_state)))
            self._fitted_with = self.get_params()
        return self

    def _require_memory(self, rows: np.ndarray) -> None:
        name = "n_kc" if hasattr(self, "n_kc") else "n_bits"
        bits, (n_rows, width) = whole_number(name, getattr(self, name)), rows.shape
        estimate = 16 * bits * width + 4 * bits * min(n_rows, BLOCK) + 8 * rows.size * self._learns
        require_memory(estimate, f"fitting {type(self).__name__} with {name} = {bits:,}")

    def _rows(self, X: Any, fitting: bool) -> np.ndarray:
        rows = super()._rows(X, fitting)
        if not fitting:
            self._check_unchanged()
        return rows

    def _check_unchanged(self) -> None:
        """Or a sweep over n_bits by `set_params` alone would come out flat."""
        check_is_fitted(self)
        for name, value in self._fitted_with.items():
            if name not in self._free and getattr(self, name) != value:
                raise FlycircuitError(f"{name} has changed since this hasher's fit; fit it again")

    def _fit(self, rows: np.ndarray, generator: np.random.Generator) -> None:
        raise NotImplementedError

    @property
    def _n_features_out(self) -> int:
        return len(getattr(self, self._state[0]))

    def _pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        self._check_unchanged()
        params = {name: _plain(value) for name, value in self.get_params().items()}
        header = {"hasher": type(self).__name__, "params": params, "features": self.n_features_in_}
        return header, {name: getattr(self, name) for name in self._state}

    @classmethod
    def _unpack(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        if header.get("hasher") != cls.__name__:
            held = header.get("hasher", "SoftHash")
            raise FlycircuitError(f"the file holds a {held} model; open it with {held}.load")
        hasher = cls(**header["params"])
        hasher.n_features_in_, hasher._fitted_with = header["features"], header["params"]
        for name in cls._state:
            setattr(hasher, name, arrays[name])
        return hasher


class DenseHasher(Baseline):
    """A bit is set where its projection is at least 0."""

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The code of each row of X, as rows × bits."""
        return self._by_block(X, lambda x: self._project(x) >= 0, bool)

    def _project(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _by_block(
        self, X: ArrayLike, rule: Callable[[np.ndarray], np.ndarray], dtype: type
    ) -> np.ndarray:
        rows = self._rows(X, fitting=False)
        size = len(rows) * self._n_features_out * np.dtype(dtype).itemsize
        require_memory(size, f"encoding {len(rows):,} rows as {self._n_features_out:,} bits")
        bits: np.ndarray = np.empty((len(rows), self._n_features_out), dtype)
        for number, block in enumerate(float_blocks(rows)):
            bits[number * BLOCK : (number + 1) * BLOCK] = rule(block)
        return bits


def some_rows(rows: np.ndarray, most: int, generator: np.random.Generator) -> np.ndarray:
    """At most so many of the rows, as float32 and in a random order."""
    return rows[generator.permutation(len(rows))[:most]].astype(np.float32)


def active_count(k: int, n_kc: int) -> int:
    if whole_number("k", k) > whole_number("n_kc", n_kc):
        raise FlycircuitError(f"k = {k} exceeds n_kc = {n_kc}, the KCs that a code chooses from")
    return int(k)


def bounded(name: str, value: Any, least: float, most: float = np.inf) -> float:
    if not (isinstance(value, Real) and least <= float(value) <= most and float(value) < np.inf):
        limit = f"from {least:g} to {most:g}" if most < np.inf else f"of at least {least:g}"
        raise FlycircuitError(f"{name} must be a number {limit}, not {value!r}")
    return float(value)


def centre_of(rows: np.ndarray, center: bool) -> np.ndarray:
    if center not in (True, False):
        raise FlycircuitError(f"center must be True or False, not {center!r}")
    return mean_row(rows) if center else np.zeros(rows.shape[1], np.float32)


def mean_row(rows: np.ndarray) -> np.ndarray:
    total = sum(block.sum(axis=0, dtype=np.float64) for block in float_blocks(rows))
    return np.asarray(total / len(rows), np.float32)


def _plain(value: Any) -> Any:
    """A parameter as JSON holds it. A random generator has done its work, and is dropped."""
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    return value.item() if isinstance(value, np.generic) else value
