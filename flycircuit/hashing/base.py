"""What every hasher shares: scikit-learn's contract, with errors of one line."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from flycircuit.circuit.columns import arranged
from flycircuit.circuit.inputs import as_rows, named_table
from flycircuit.data.vectors import Vectors
from flycircuit.errors import FlycircuitError, whole_number
from flycircuit.storage import StrPath, read_archive, versions, write_archive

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
        from flycircuit.data.frames import from_frame  # pandas is slow to import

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
