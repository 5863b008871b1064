"""Amounts with units, as text or as Brian2's and `quantities`' values, read without either."""

import re
from datetime import timedelta
from decimal import Decimal
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

Dimension = tuple[int, ...]  # the power of each of _BASE

_BASE = {"m": "metre", "kg": "kilogram", "s": "second", "A": "amp", "mol": "mole"}
NO_UNIT, TIME, RATE = (0, 0, 0, 0, 0), (0, 0, 1, 0, 0), (0, 0, -1, 0, 0)

# The spellings of each unit. Amounts are written in the first, and the second is Brian2's.
_SPELLINGS = {
    TIME: "ms second s sec seconds",
    RATE: "Hz hertz Hz hz",
    (2, 1, -3, -1, 0): "mV volt V",
    (0, 0, 0, 1, 0): "pA amp A ampere",
    (-2, -1, 3, 2, 0): "nS siemens S",
    (-2, -1, 4, 2, 0): "pF farad F",
    (2, 1, -3, -2, 0): "Mohm ohm Ohm Ω",
    (1, 0, 0, 0, 0): "um metre m meter",
    (0, 0, 0, 0, 1): "mol mole mol",
}
# Prefixes, and their powers of ten.
_SMALL = {"": 0, "c": -2, "m": -3, "milli": -3, "micro": -6, "n": -9, "p": -12}
_SMALL |= dict.fromkeys("u\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}", -6)
_LARGE = {"k": 3, "M": 6, "G": 9}  # never for a time, where "Ms" is a slip for "ms"
UNITS = {  # each unit's power of ten, and its dimension
    prefix + name: (power, dimension)
    for dimension, names in _SPELLINGS.items()
    for name in names.split()[1:]
    for prefix, power in (_SMALL if dimension == TIME else _SMALL | _LARGE).items()
}
UNITS |= {"kg": (0, (0, 1, 0, 0, 0)), "mM": (0, (-3, 0, 0, 0, 1)), "uM": (-3, (-3, 0, 0, 0, 1))}
_SECONDS_IN = {"min": 60, "minute": 60, "minutes": 60, "h": 3600, "hour": 3600, "hours": 3600}

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?"
_FACTOR = r"\s*([*/]?)\s*([^\W\d]+)(?:\s*(?:\*\*|\^)\s*(-?\d))?"


class Amount(NamedTuple):
    value: float  # in SI units
    dimension: Dimension


def read_amount(value: Any) -> Amount | None:
    """Read a number, a quantity, or text such as "20 ms" or "0.5 nS/mV". Else return None.

    >>> read_amount("20 ms") == Amount(0.02, TIME)
    True
    """
    if isinstance(value, float) and isfinite(value):  # quickly, as a list has one for each cell
        return Amount(float(value), NO_UNIT)
    match = re.fullmatch(rf"\s*({NUMBER})(?!\s*\*)((?:{_FACTOR}\b){{0,6}})\s*", _as_text(value))
    if not match:
        return None
    # In decimal, so that every spelling of one amount gives the same float.
    number, dimension = Decimal(match[1]), np.array(NO_UNIT)
    for operator, unit, power in re.findall(_FACTOR, match[2]):
        exponent = int(power or 1) * (-1 if operator == "/" else 1)
        if unit in _SECONDS_IN:
            number, unit = number * Decimal(_SECONDS_IN[unit]) ** exponent, "s"
        if unit not in UNITS:
            return None
        number = number.scaleb(exponent * UNITS[unit][0])
        dimension += exponent * np.array(UNITS[unit][1])
    return Amount(float(number), tuple(dimension.tolist()))


def write_amount(value: float, dimension: Dimension) -> float | str:
    """Return an SI value as text with its usual unit, or as it is if it has none."""
    if dimension == NO_UNIT:
        return value
    unit = unit_text(dimension)
    power = UNITS[unit][0] if unit in UNITS else 0
    return f"{Decimal(repr(value)).scaleb(-power).normalize():f} {unit}"


def unit_text(dimension: Dimension) -> str:
    """Return the unit that we write such amounts in."""
    if dimension in _SPELLINGS:
        return _SPELLINGS[dimension].split()[0]
    return "*".join(f"{unit}**{n}" for unit, n in zip(_BASE, dimension, strict=True) if n)


def brian_unit(dimension: Dimension) -> str:
    """Return the unit as it follows the colon of a Brian2 equation."""
    powers = zip(_BASE.values(), dimension, strict=True)
    # With NumPy 2.0, Brian2 does not take second**1 for a unit.
    return "*".join(unit if n == 1 else f"{unit}**{n}" for unit, n in powers if n) or "1"


def has_unit(value: Any) -> bool:
    """Tell whether this is a quantity of Brian2's or of `quantities`, which Neo uses."""
    return isinstance(value, np.ndarray) and (hasattr(value, "dim") or hasattr(value, "simplified"))


def unit_of(quantity: Any) -> str:
    """Return the unit of a quantity's bare numbers, as text. Brian2 keeps them in SI."""
    if hasattr(quantity, "dim"):
        powers = {unit: quantity.dim.get_dimension(unit) for unit in (*_BASE, "K")}
        return "*".join(f"{unit}**{power:g}" for unit, power in powers.items() if power)
    return quantity.dimensionality.string.replace("dimensionless", "").removeprefix("1")


def _as_text(value: Any) -> str:
    if isinstance(value, timedelta | np.timedelta64):
        return f"{np.timedelta64(value) / np.timedelta64(1, 's'):.15g} s"
    if has_unit(value) and value.size == 1:
        # 15 digits, so that 20 * ms is the very float that "20 ms" is.
        return f"{np.asarray(value).item():.15g} {unit_of(value)}"
    plain = isinstance(value, Real) and not isinstance(value, bool)
    return repr(float(value)) if plain else str(value)
