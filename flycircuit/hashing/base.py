"""What hashers share: scikit-learn's contract, errors of one line, and the model file."""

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

from flycircuit.stimuli.rows import BLOCK, arranged, as_rows, float_blocks, named_table
from flycircuit.support.errors import FlycircuitError, whole_number
from flycircuit.support.resources import require_memory
from flycircuit.support.storage import StrPath, read_archive, versions, write_archive

RandomState = int | np.random.RandomState | np.random.Generator | None


class Hasher(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The base of every hasher. A subclass stores its fit through `_pack` and `_unpack`."""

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
        """Return X as a matrix of its own dtype, with its columns in the order of the fit.

        Its values are checked later, a block at a time.
        """
        if not fitting:
            check_is_fitted(self)
        table = named_table(X, () if fitting else self._known_features(X))
        if table is not None:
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

    def _known_features(self, X: Any) -> Sequence[str]:
        """Name the columns of a DataFrame that stay features of the fit, whatever they now hold."""
        return self._column_names()[0] if hasattr(X, "iloc") else ()

    def _column_names(self) -> tuple[Sequence[str], ...]:
        return (list(getattr(self, "feature_names_in_", ())),)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        return tags


class Baseline(Hasher):
    """A hasher with no circuit. Its `_fit(rows, generator)` sets the arrays that `_state` names.

    Each is a dataclass of its parameters, which gives it the `__init__` that scikit-learn asks for.
    """

    _state: ClassVar[tuple[str, ...]]  # starts with "weights_", which has a row for each bit
    _may_change: ClassVar[tuple[str, ...]] = ("k", "random_state")  # with no new fit
    _copies_input: ClassVar[bool] = True

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn from X, which is rows × features, as an array or a table. `y` is ignored."""
        with self._fitting(X) as rows:
            self._require_memory(rows)
            check_values(rows)
            self._fit(rows, np.random.default_rng(seed_from(self.random_state)))
            self._fitted_with = self.get_params()
        return self

    def _require_memory(self, rows: np.ndarray) -> None:
        name = "n_kc" if hasattr(self, "n_kc") else "n_bits"
        bits, (n_rows, width) = whole_number(name, getattr(self, name)), rows.shape
        copies = 8 * rows.size if self._copies_input else 0
        estimate = 16 * bits * width + 4 * bits * min(n_rows, BLOCK) + copies
        require_memory(estimate, f"fitting {type(self).__name__} with {name} = {bits:,}")

    def _rows(self, X: Any, fitting: bool) -> np.ndarray:
        if not fitting:
            self._check_unchanged()
        return super()._rows(X, fitting)

    def _check_unchanged(self) -> None:
        """Refuse a stale fit, with which a sweep over n_bits by `set_params` would be flat."""
        check_is_fitted(self)
        for name, value in self._fitted_with.items():
            if name not in self._may_change and getattr(self, name) != value:
                raise FlycircuitError(f"{name} has changed since this hasher's fit; fit it again")

    @property
    def _n_features_out(self) -> int:
        return len(self.weights_)

    def _pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        self._check_unchanged()
        params = {name: _for_json(value) for name, value in self.get_params().items()}
        header = {"hasher": type(self).__name__, "params": params, "features": self.n_features_in_}
        return header, {name: getattr(self, name) for name in self._state}

    @classmethod
    def _unpack(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        stored = header.get("hasher", "SoftHash")
        if stored != cls.__name__:
            raise FlycircuitError(f"the file holds a {stored} model; open it with {stored}.load")
        hasher = cls(**header["params"])
        hasher.n_features_in_, hasher._fitted_with = header["features"], header["params"]
        for name in cls._state:
            setattr(hasher, name, arrays[name])
        return hasher


class DenseHasher(Baseline):
    """A hasher that sets each bit whose projection is at least 0. By default that is linear."""

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the code of each row of X, as rows × bits."""
        return self._by_block(X, lambda x: self._project(x) >= 0, bool)

    def _project(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean_) @ self.weights_.T

    def _by_block(self, X: ArrayLike, function: Callable, dtype: type) -> np.ndarray:
        rows = self._rows(X, fitting=False)
        size = len(rows) * self._n_features_out * np.dtype(dtype).itemsize
        require_memory(size, f"encoding {len(rows):,} rows as {self._n_features_out:,} bits")
        bits: np.ndarray = np.empty((len(rows), self._n_features_out), dtype)
        for number, block in enumerate(float_blocks(rows)):
            bits[number * BLOCK : (number + 1) * BLOCK] = function(block)
        return bits


def seed_from(random_state: RandomState) -> int:
    """Return a seed to store. None gives a fresh one, without touching NumPy's global generator."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return whole_number("random_state", random_state, least=0)


def check_values(rows: np.ndarray, unit: bool = False) -> None:
    """Refuse, by its number, a row that is not finite, or with `unit` one that has no norm."""
    for _ in float_blocks(rows, unit):
        pass


def random_rows(rows: np.ndarray, most: int, generator: np.random.Generator) -> np.ndarray:
    """Draw at most so many of the rows, as float32 and in a random order."""
    return rows[generator.permutation(len(rows))[:most]].astype(np.float32)


def bounded(name: str, value: Any, least: float, most: float = np.inf) -> float:
    """Return a parameter as a float, if it is a finite number within the bounds."""
    if not (isinstance(value, Real) and least <= float(value) <= most and float(value) < np.inf):
        limit = f"from {least:g} to {most:g}" if most < np.inf else f"of at least {least:g}"
        raise FlycircuitError(f"{name} must be a number {limit}, not {value!r}")
    return float(value)


def _for_json(value: Any) -> Any:
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # it has done its work
    return value.item() if isinstance(value, np.generic) else value
