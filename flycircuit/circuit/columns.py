"""Match a table's columns to a circuit's or a hasher's by their names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flycircuit.data.vectors import Vectors
from flycircuit.errors import FlycircuitError, warn

_NO_GLOMERULUS = "or33b"  # one of Hallem & Carlson's receptors, which shares two others' neurons


def arranged(table: Vectors, columns: Sequence[str], glomeruli: Sequence[str] = ()) -> Vectors:
    """The table in the order of `columns`, each of which also goes by its entry in `glomeruli`.

    Letter case does not count. Where either side has no names, the table stays as it is.
    """
    known = [names for names in (columns, glomeruli) if any(names)]
    if not (table.columns and known):
        return table
    wanted = [next(filter(None, names), "") for names in zip(*known, strict=True)]
    if list(table.columns) == wanted:
        return table
    places = {_plain(name): at for names in known for at, name in enumerate(names) if name}
    found = [places.get(_plain(heading)) for heading in table.columns]
    if all(at is None for at in found):
        if len(found) == len(wanted):
            warn(
                f"no column of the input ({_some(table.columns)}) has a name that is known here "
                f"({_some(wanted)}), so the columns are taken in their order"
            )
        return Vectors(table.values, table.names, table.labels)

    # A glomerulus whose receptor is not known can only go by its place.
    for at in range(min(len(found), len(columns))):
        if found[at] is None and not columns[at] and at not in found:
            warn(f"the column {table.columns[at]} is taken for {wanted[at]}, by its place")
            found[at] = at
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


def completed(table: Vectors, columns: Sequence[str], glomeruli: Sequence[str]) -> Vectors:
    """As `arranged`, for a recording of only some glomeruli. The rest stay at 0, with a warning."""
    places = {_plain(n): at for names in (columns, glomeruli) for at, n in enumerate(names) if n}
    headings = [name for name in table.columns or () if _plain(name) != _NO_GLOMERULUS]
    if not (headings and glomeruli) or places.keys().isdisjoint(map(_plain, headings)):
        return arranged(table, columns, glomeruli)
    given = {places.get(_plain(name)) for name in headings}
    resting = [name for at, name in enumerate(glomeruli) if at not in given]
    kept = [_plain(name) != _NO_GLOMERULUS for name in table.columns or ()]
    values = np.pad(table.values[:, kept], ((0, 0), (0, len(resting))))
    whole = arranged(replace(table, values=values, columns=headings + resting), columns, glomeruli)
    if resting:
        warn(
            f"the input lacks {len(resting)} of {len(glomeruli)} glomeruli ({_some(resting)}), "
            "which stay at rest; odours that are given by name reach them all"
        )
    if not all(kept):
        warn("Or33b has no glomerulus of its own, so its column is left out")
    return whole


def are_names(headings: Sequence[str] | None) -> bool:
    """Whether these headings tell the columns apart, and so are worth remembering."""
    return bool(headings and len(set(map(_plain, headings))) == len(headings))


def _plain(name: str) -> str:
    return name.strip().casefold()


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 4:,} more" if len(names) > 4 else ""
    return ", ".join(f"{name:.20}" for name in names[:4]) + more
