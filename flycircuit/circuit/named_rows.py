"""The named rows that a model was made from. A name means these before any bundled odour."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from flycircuit.circuit.calibration import MOST_KEPT
from flycircuit.data import odours
from flycircuit.data.vectors import Vectors
from flycircuit.errors import FlycircuitError


@dataclass(frozen=True, eq=False)
class NamedRows:
    """Rows in the circuit's order of columns. A name that stood for several rows has one of NaN."""

    names: tuple[str, ...] = ()
    values: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))

    def joined(self, table: Vectors) -> "NamedRows":
        """Return these rows and the table's, less those that are only numbered."""
        if isinstance(table.names, range):
            return self
        added = [(str(name).strip(), at) for at, name in enumerate(table.names)]
        added = [(name, at) for name, at in added if name and not name.isdecimal()]
        if (len(self.names) + len(added)) * table.values.shape[1] > MOST_KEPT:
            # Keep what a bundled odour could be taken for. Any other name is then refused.
            kept = {name for name in dict(added) if is_bundled(name) or name in self._places}
            added = [(name, at) for name, at in added if name in kept]
        rows = dict(zip(self.names, self.values, strict=True))
        for name, at in added:
            row = table.values[at].astype(np.float32)
            rows[name] = row if _alike(rows.get(name, row), row) else row * np.nan
        return NamedRows(tuple(rows), np.array(list(rows.values()))) if added else self

    def find(self, name: str) -> np.ndarray | None:
        """Return the row of this name or, failing that, of another name for the same substance."""
        found = self._places.get(name.strip()) or self._synonyms.get(_substance(name))
        if not found:
            return None
        if not all(_alike(self.values[found[0]], self.values[at]) for at in found):
            raise FlycircuitError(
                f"{name!r:.60} stands for several different rows that this model was made from; "
                "give the row itself, or give each row its own name"
            )
        return self.values[found[0]]

    @cached_property
    def _places(self) -> dict[str, Sequence[int]]:
        return {name: [at] for at, name in enumerate(self.names)}

    @cached_property
    def _synonyms(self) -> dict[int | str, list[int]]:
        places: dict[int | str, list[int]] = {}
        for at, name in enumerate(self.names):
            places.setdefault(_substance(name), []).append(at)
        return places


def is_bundled(name: str) -> bool:
    return isinstance(_substance(name), int)


def _substance(name: str) -> int | str:
    """Return DoOR's number for the odour, or else the name without letter case and spaces."""
    key = odours._plain(name)
    return odours._door()[1].get(key, key)


def _alike(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.allclose(a, b, rtol=1e-6, atol=0))
