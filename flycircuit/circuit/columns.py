"""Match a table's columns to a circuit's or a hasher's by their names."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from flycircuit.data.headings import anatomy, unquoted
from flycircuit.data.odours import HALLEM_GLOMERULI
from flycircuit.data.vectors import Vectors
from flycircuit.errors import FlycircuitError, warn

_NO_GLOMERULUS = [{"or33b"}]  # a receptor of Hallem & Carlson's, which shares two others' neurons
# What pandas, R, MATLAB and Polars put before the number of a column that has no name.
_PLACEHOLDERS = ("", "Unnamed: ", "V", "Var", "column_")

Names = Sequence[str]


def places_of(headings: Names, columns: Names, glomeruli: Names = ()) -> list[int | None]:
    """Return each heading's place among `columns` or `glomeruli`, or None if it has no one place.

    A heading is a name in any letter case, or holds a receptor or a glomerulus among other words.

    >>> places_of(["ORN_DM2", "7a (Hz)", "DM20", "DM2+DL5"], ["Or7a", "Or22a"], ["DL5", "DM2"])
    [1, 0, None, None]
    """
    return list(_places(tuple(headings), tuple(columns), tuple(glomeruli)))


@lru_cache(maxsize=16)  # a protocol matches each of its rows
def _places(headings: Names, columns: Names, glomeruli: Names) -> list[int | None]:
    exact: dict[str, set[int]] = {}
    named: dict[str, set[int]] = {}
    # `fly` lists Or85b as its own glomerulus.
    for names in (columns, glomeruli, [HALLEM_GLOMERULI.get(name, "") for name in glomeruli]):
        for at, (name, parts) in enumerate(zip(names, anatomy(names), strict=True)):
            for spelling in {name, _plain(name)} - {""}:
                exact.setdefault(spelling, set()).add(at)
            for part in parts:
                named.setdefault(part, set()).add(at)
    places: list[int | None] = []
    for heading, parts in zip(headings, anatomy(headings), strict=True):
        by_parts = set.intersection(*[named.get(part, set()) for part in parts] or [set()])
        found = exact.get(heading) or exact.get(_plain(heading)) or by_parts
        places.append(min(found) if len(found) == 1 else None)
    return places


def arranged(table: Vectors, columns: Names, glomeruli: Names = ()) -> Vectors:
    """Put the table in the order of `columns`, each of which also goes by its glomerulus.

    Where either side has no names, the table stays as it is.
    """
    known = [names for names in (columns, glomeruli) if any(names)]
    if not (table.columns and known):
        return table
    wanted = [next(filter(None, names), "") for names in zip(*known, strict=True)]
    if list(table.columns) == wanted:
        return table
    found = places_of(table.columns, columns, glomeruli)
    if all(at is None for at in found):
        if _only_count(table.columns) or _only_count(wanted):
            return replace(table, columns=None)
        remedy = "to take them in their order, give --by-place (by_place=True of read_vectors, "
        remedy += "which takes a DataFrame too)"
        if len(found) != len(wanted):
            remedy = f"it has {len(found)} columns, but {len(wanted)} are expected"
        raise FlycircuitError(
            f"no column of the input ({_some(table.columns)}) has a name that is known here "
            f"({_some(wanted)}); {remedy}"
        )

    sources = {at: column for column, at in reversed(list(enumerate(found))) if at is not None}
    missing = [name for at, name in enumerate(wanted) if at not in sources]
    extra = [name for c, name in enumerate(table.columns) if sources.get(found[c] or 0) != c]
    if missing or extra:
        faults = [f"lacks {_some(missing)}"] * bool(missing)
        faults += [f"has the unknown or repeated {_some(extra)}"] * bool(extra)
        raise FlycircuitError(
            f"the input's columns go by name, but it {', and '.join(faults)}; correct the "
            "headings, leave a column out with --skip, or set the circuit's input.columns"
        )
    order = [sources[at] for at in range(len(wanted))]
    return replace(table, values=table.values[:, order], columns=wanted)


def completed(table: Vectors, settings: Any) -> Vectors:
    """As `arranged`, for a recording that may lack glomeruli, by a circuit's `input` settings."""
    headings, columns, glomeruli = list(table.columns or ()), settings.columns, settings.glomeruli
    found = places_of(headings, columns, glomeruli) if headings != list(columns) else []
    if not glomeruli or all(at is None for at in found):
        return arranged(table, columns, glomeruli)
    kept = [
        at is not None or anatomy([h]) != _NO_GLOMERULUS
        for at, h in zip(found, headings, strict=True)
    ]
    resting = [name for at, name in enumerate(glomeruli) if at not in found]
    values = np.pad(table.values[:, kept], ((0, 0), (0, len(resting))))
    spelt = [*compress(headings, kept), *resting]
    whole = arranged(replace(table, values=values, columns=spelt), columns, glomeruli)
    if resting and settings.missing_glomeruli == "refuse":
        raise FlycircuitError(
            f"the input lacks {len(resting)} of {len(glomeruli)} glomeruli ({_some(resting)}); to "
            'keep them at rest, so that fewer KCs fire, set input.missing_glomeruli to "rest"'
        )
    if not all(kept):
        warn("Or33b has no glomerulus of its own, so its column is left out")
    return whole


def are_names(headings: Names | None) -> bool:
    """Whether these headings tell the columns apart, and so are worth remembering."""
    return bool(headings and len(set(map(_plain, headings))) == len(headings))


def _only_count(headings: Names) -> bool:
    """Whether they are placeholders that number the columns in order, from 0 or from 1."""
    numberings = (range(first, first + len(headings)) for first in (0, 1))
    return any([*headings] == [f"{p}{n}" for n in ns] for ns in numberings for p in _PLACEHOLDERS)


def _plain(name: str) -> str:
    return unquoted(name.strip()).casefold()


def _some(names: Names) -> str:
    more = f" and {len(names) - 4:,} more" if len(names) > 4 else ""
    return ", ".join(f"{name:.20}" for name in names[:4]) + more
