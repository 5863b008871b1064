"""The bundled anatomy of the mushroom body: its cell types, their names and their synapses.

An MBON that the tables lack, as a larva's are, is a compartment to itself with one DAN.
"""

import csv
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

OWN_DAN = " DAN"  # follows the name of an MBON that the tables lack
# Greek letters, primes, and the other names of the first compartment.
_SPELLINGS = {"\u03b3": "gamma", "α": "alpha", "β": "beta", "[′\u2019]": "'", "[-_ ]": ""}
_SPELLINGS["gamma1$|(?<!1)pedc$"] = "gamma1pedc"


class CellType(NamedTuple):
    compartments: tuple[str, ...]  # an MBON belongs to the first, and a DAN to them all
    transmitter: str
    kcs: int  # in the hemibrain, if it is a type of KC


@cache
def cell_types() -> dict[str, CellType]:
    """Return the bundled types of MBON, DAN and KC, by name."""
    rows = _rows("mb_cell_types.csv")
    return {name: CellType(tuple(at.split(";")), by, int(n or 0)) for name, at, by, n in rows}


def types_of(*prefixes: str) -> tuple[str, ...]:
    """List the bundled types whose names begin so."""
    return tuple(name for name in cell_types() if name.startswith(prefixes))


def synapses(targets: Sequence[str], sources: Sequence[str]) -> np.ndarray:
    """Return the synapses between types, as targets × sources. A DAN's are given as shares."""
    counts = _synapses()
    return np.array([[counts.get((source, to), 0.0) for source in sources] for to in targets])


@cache
def mbon_type(name: str) -> str:
    """Return the type that stands for a name such as gamma1pedc, or else the name itself."""
    mbons = types_of("MBON")
    found = cells_named(name, mbons)
    return mbons[found[0]] if 0 < len(found) < len(mbons) else name


@cache
def dans_of(mbons: tuple[str, ...]) -> tuple[str, ...]:
    """List the DANs that teach these MBONs."""
    dans = tuple(dan for dan in types_of("PAM", "PPL") if any(teaches(dan, to) for to in mbons))
    return dans + tuple(mbon + OWN_DAN for mbon in mbons if mbon not in cell_types())


@cache
def teaches(dan: str, mbon: str) -> float:
    """Return the DAN's share of the MBON's dopamine, which acts only within a compartment."""
    if dan not in cell_types() or mbon not in cell_types():
        return float(dan == mbon + OWN_DAN)
    places = set(cell_types()[mbon].compartments)
    local = [d for d in types_of("PAM", "PPL") if places & set(cell_types()[d].compartments)]
    return synapses([mbon], [dan]).item() / synapses([mbon], local).sum() if dan in local else 0.0


def cells_named(name: str, types: Sequence[str]) -> list[int]:
    """Find the cells that go by this name, in any letter case and with Greek letters or without."""
    name = _plain(name)
    return [cell for cell, own in enumerate(types) if name in map(_plain, names_of(own))]


def all_names(types: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name for own in types for name in names_of(own)))


@cache
def names_of(cell_type: str) -> tuple[str, ...]:
    """List a type's names, such as PPL101, gamma1pedc, PPL1, DAN and PPL1-gamma1pedc."""
    is_dan = cell_type.startswith(("PAM", "PPL")) or cell_type.endswith(OWN_DAN)
    if cell_type not in cell_types():
        return cell_type, cell_type.removesuffix(OWN_DAN), "DAN" if is_dan else "MBON"
    places = cell_types()[cell_type].compartments[: None if is_dan else 1]
    kinds = (cell_type[:-2], "DAN") if is_dan else ("MBON",)
    return cell_type, *places, *kinds, *(f"{kind}-{place}" for kind in kinds for place in places)


@cache
def _plain(name: str) -> str:
    name = name.casefold()
    for pattern, spelling in _SPELLINGS.items():
        name = re.sub(pattern, spelling, name)
    return name


@cache
def _synapses() -> dict[tuple[str, str], float]:
    return {(source, target): float(n) for source, target, n in _rows("mb_synapses.csv")}


def _rows(name: str) -> list[list[str]]:
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return list(csv.reader(line for line in lines if not line.startswith("#")))[1:]
