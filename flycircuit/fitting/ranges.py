"""The parameters that a fit may move, each mapped onto 0 to 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flycircuit.circuit import Circuit
from flycircuit.circuit.description import check_names, settings_of
from flycircuit.circuit.parameters import kinds_of
from flycircuit.errors import FlycircuitError
from flycircuit.kinds import OTHER, Number, is_list

_REACH = 4  # without bounds, a value may grow or shrink by this factor

Parameters = str | Sequence[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Range:
    """Values are in SI units. A range that excludes 0 is searched on a logarithmic scale."""

    name: str
    kind: Number
    start: float
    low: float
    high: float
    guessed: tuple[bool, bool]  # whether each is neither the user's nor the parameter's own limit

    def setting(self, place: float) -> float | str:
        """The value at `place`, to six digits and with its unit."""
        value = self.low + place * (self.high - self.low)
        if self.low > 0:
            value = self.low * (self.high / self.low) ** place
        return self.kind.write(float(f"{value:.6g}"))

    @property
    def first_place(self) -> float:
        low, high, start = self.low, self.high, np.clip(self.start, self.low, self.high)
        if low > 0:
            low, high, start = np.log([low, high, start])
        return float((start - low) / (high - low))


def ranges_of(circuit: Circuit, parameters: Parameters) -> list[Range]:
    if not isinstance(parameters, Mapping):
        parameters = dict.fromkeys([parameters] if isinstance(parameters, str) else parameters)
    bounds = {str(name).strip().lower(): own for name, own in parameters.items()}
    if not bounds:
        raise FlycircuitError("name one or more parameters to fit, such as kc.threshold")
    check_names(bounds, circuit.parts)
    return [_range(circuit, name, own) for name, own in bounds.items()]


def _range(circuit: Circuit, name: str, bounds: Any) -> Range:
    table, _, rest = name.partition(".")
    key, _, cell_type = rest.partition(".")
    kinds = {own.lower(): kind for own, kind in kinds_of(circuit.parts).get(table, {}).items()}
    kind, setting = kinds.get(key), settings_of(circuit).get(f"{table}.{key}")
    if cell_type and isinstance(setting, Mapping):
        setting = setting.get(cell_type, setting.get(OTHER))
    if not isinstance(kind, Number) or not isinstance(start := kind.read(name, setting), float):
        raise FlycircuitError(f"only one real number can be fitted, but {name} is {setting!r:.40}")

    if bounds is None:
        if start <= 0:
            raise FlycircuitError(f"{name} is {setting}, so give it a lowest and a highest value")
        low, high = max(start / _REACH, kind.least), min(start * _REACH, kind.most)
    elif is_list(bounds) and len(bounds) == 2:
        low, high = (kind.read(f"a bound of {name}", own) for own in bounds)
    else:
        raise FlycircuitError(f"the bounds of {name} must be a lowest and a highest value")
    if not (isinstance(low, float) and isinstance(high, float) and low < high):
        raise FlycircuitError(f"the bounds of {name} must be two numbers, with the lower first")
    guessed = bounds is None and low > kind.least, bounds is None and high < kind.most
    return Range(name, kind, start, low, high, guessed)
