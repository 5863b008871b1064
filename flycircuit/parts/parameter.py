"""A part's parameter: its default, its unit and its bounds."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from math import inf
from typing import Any

import numpy as np

from flycircuit.errors import FlycircuitError
from flycircuit.kinds import Choice, Count, Flag, Kind, Number, PerCell, is_list
from flycircuit.units import read_amount, unit_text


@dataclass(frozen=True, eq=False)
class Parameter:
    """A parameter with bounds. Without any, a part can give the bare default in its place.

    Parameters
    ----------
    default : a number, text such as "10 ms", a Brian2 quantity, True or False. It sets the unit.
        A neuron's can also be a list with a value for each cell, or a table by type. With None,
        the circuit must give the value.
    unit : needed only with no default: "ms" or the like, "1", "integer" or "boolean".
    least, above, most : bounds, with the unit.
    options : the words that it can be, if it is no number.

    Examples
    --------
    >>> Parameter("10 ms", above=0).kind().read("tau_m", "0.02 s")
    0.02
    """

    default: Any = None
    _: KW_ONLY
    unit: str | None = None
    least: Any = None
    above: Any = None
    most: Any = None
    options: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.default, str):  # "10 * ms", as an equation would have it
            object.__setattr__(
                self, "default", re.sub(r"(?<=[\d.]) ?\* ?(?=[^\W\d])", " ", self.default)
            )

    def kind(self, by_cell: bool = False) -> Kind:
        if self.options:
            return Choice(tuple(option.lower() for option in self.options))
        if self.unit == "boolean" or isinstance(self.default, bool | np.bool_):
            return Flag()
        if self.unit == "integer":
            return Count(self.least or 0, Count.most if self.most is None else self.most)
        sample = self.default if self.unit is None else f"1 {self.unit.removeprefix('1')}"
        if is_list(sample):
            sample = next(iter(sample.values() if isinstance(sample, Mapping) else sample), None)
        if not (amount := read_amount(sample)):
            raise FlycircuitError(f'{sample!r:.40} is no number or amount such as "10 ms"')
        free = Number(amount.dimension, least=-inf)
        bounds = {"least": -inf, "above": -inf, "most": inf}
        for name in bounds:
            if (bound := getattr(self, name)) is not None:
                bounds[name] = free.read(name, bound) if bound else 0
        return (PerCell if by_cell else Number)(amount.dimension, **bounds)  # type: ignore[arg-type]

    @property
    def record(self) -> str | list[str]:
        """Its unit or its options, which is all that a file needs to read the value."""
        kind = self.kind()
        if isinstance(kind, Number):
            return unit_text(kind.dimension) or "1"
        return list(self.options) or ("boolean" if isinstance(kind, Flag) else "integer")
