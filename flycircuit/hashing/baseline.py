"""What the baselines share: fitted state that is a few plain arrays, and the model file."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from flycircuit.circuit.inputs import BLOCK, float_blocks
from flycircuit.errors import FlycircuitError, whole_number
from flycircuit.hashing.base import Hasher, RandomState, seed_from
from flycircuit.memory import require_memory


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
