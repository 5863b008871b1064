"""Tell a table's ids and labels from its features. Files and DataFrames share these rules."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from flycircuit.data.headings import CONDITIONS, NAME_HEADINGS, plain, says_id, says_label
from flycircuit.data.opening import listed, short


class Column(NamedTuple):
    """What the first rows show of a column."""

    headings: list[str]
    numbers: np.ndarray  # its finite values
    is_text: bool
    is_unique: bool

    @property
    def is_whole(self) -> bool:
        return len(self.numbers) > 0 and not (self.numbers % 1).any()

    @property
    def is_long(self) -> bool:
        """Whether it holds whole numbers of five digits or more, which 64 bits can hold."""
        if not self.is_whole or self.numbers.min() < 0:
            return False
        return bool(1e4 <= np.median(self.numbers) < 2**64)


class Role(Enum):
    NAME = auto()
    LONG_ID = auto()  # a name, to judge by its digits alone
    GROUP = auto()  # names the rows if nothing better does
    LABEL = auto()  # a class as a number, which would pass for a row's number
    VALUE = auto()
    MAYBE_ID = auto()  # kept as a value, with a warning

    @property
    def is_value(self) -> bool:
        return self in (Role.VALUE, Role.MAYBE_ID)


def find_roles(columns: Mapping[int, Column]) -> dict[int, Role]:
    if len(columns) == 1:
        return dict.fromkeys(columns, Role.VALUE)
    has_x = any(plain(h) in ("x", "z") for column in columns.values() for h in column.headings)
    roles = {c: _declared_role(column, has_x) for c, column in columns.items()}
    numeric = {c: own for c, own in columns.items() if roles[c].is_value and len(own.numbers)}
    return roles | _ids_by_digits(numeric)


def _declared_role(column: Column, has_x: bool) -> Role:
    headings = {heading.casefold() for heading in column.headings}
    if headings & NAME_HEADINGS - {"label"}:
        return Role.NAME
    # A y is scikit-learn's label, unless it is a coordinate.
    is_label = any(map(says_label, column.headings)) or ("y" in headings and not has_x)
    if "label" in headings or (column.is_text and is_label):
        return Role.GROUP
    if column.is_text:
        return Role.NAME
    if "target" in headings or (column.is_whole and is_label):
        return Role.LABEL
    if column.is_whole and any(map(says_id, column.headings)):
        return Role.NAME if column.is_unique else Role.GROUP
    return Role.MAYBE_ID if CONDITIONS.intersection(map(plain, headings)) else Role.VALUE


def _ids_by_digits(numeric: Mapping[int, Column]) -> dict[int, Role]:
    """The columns that are out of all proportion to the rest, or that count the rows."""
    long = [c for c, column in numeric.items() if column.is_long]
    rest = [np.abs(column.numbers).max() for c, column in numeric.items() if c not in long]
    roles = {}
    for c in long if rest else []:
        size, is_unique = np.median(numeric[c].numbers), numeric[c].is_unique
        if size < 100 * max(rest):
            continue
        if size >= 1e15 or (size >= 1e8 and is_unique and len(long) <= len(rest)):
            roles[c] = Role.LONG_ID
        elif size >= 1e8 or is_unique:
            roles[c] = Role.MAYBE_ID

    counters = [c for c, column in numeric.items() if _counts_rows(column.numbers)]
    if len(numeric) > 1 and counters == [min(numeric)]:
        roles[counters[0]] = Role.MAYBE_ID
    return roles


def _counts_rows(numbers: np.ndarray) -> bool:
    return len(numbers) >= 5 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def naming_column(roles: Mapping[int, Role]) -> int | None:
    names = [c for c, role in roles.items() if role in (Role.NAME, Role.LONG_ID)]
    groups = [c for c, role in roles.items() if role is Role.GROUP]
    return next(iter(names + groups), None)


def role_doubts(
    roles: Mapping[int, Role], naming: int | None, heading: Callable[[int], str], remedy: str
) -> list[str]:
    """What the user must be told: each column that is left out, and each guess."""
    left_out = [heading(c) for c, role in roles.items() if not role.is_value and c != naming]
    if len(left_out) > 4:
        doubts = [f"columns {listed(left_out)} hold labels, and are left out"]
    else:
        doubts = [f"column {short(name)} holds labels, and is left out" for name in left_out]
    if naming is not None and roles.get(naming) is Role.LONG_ID:
        doubts.append(f"column {short(heading(naming))} holds long ids, and names the rows")
    if suspects := [heading(c) for c, role in roles.items() if role is Role.MAYBE_ID]:
        doubts.append(f"column {listed(suspects)} is read as a feature, but may hold ids or labels")
    return [*doubts, remedy] if doubts else []
