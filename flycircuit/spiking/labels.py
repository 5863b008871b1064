"""The names of a recording's trials and cells, and arrays that carry them."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import pn_glomeruli

if TYPE_CHECKING:
    from xarray import DataArray

# Brian2's names for units that Neo and other tools know by another.
_UNITS = {"mmolar": "mM", "candle": "candela", "katal": "(mole/second)"}
_UNITS |= dict.fromkeys(("klitre", "kliter"), "(metre**3)")
_UNITS |= dict.fromkeys(("kilogramme", "kgram", "kgramme"), "kilogram")


def plain_unit(unit: str) -> str:
    """Spell the unit of a Brian2 variable for other tools. It is "" if there is none."""
    if unit in ("1", "integer", "boolean"):
        return ""
    return re.sub(r"[a-z]+", lambda word: _UNITS.get(word[0], word[0]), unit)


def trial_labels(names: Sequence[str]) -> pd.DataFrame:
    trials = pd.DataFrame({"stimulus": list(names)}).rename_axis("trial")
    return trials.assign(repeat=trials.groupby("stimulus").cumcount())


def known_labels(circuit: Circuit | None, group: str) -> tuple[Sequence[str], Sequence[str]]:
    """The ids and the types of a group's cells. Either is empty if the circuit does not say."""
    measured = circuit.connectome if circuit else None
    if circuit and group in ("PN", "PN_off"):
        return measured.pn_ids if measured else (), pn_glomeruli(circuit)
    if circuit and group == "MBON":
        return (), getattr(circuit.mbon, "compartments", ())
    return (measured.kc_ids, measured.kc_types) if measured and group == "KC" else ((), ())


def cell_labels(circuit: Circuit | None, group: str, cells: Sequence[int]) -> pd.DataFrame:
    """A cell with no id goes by its number, and one with no type by its group."""
    ids, types = known_labels(circuit, group)
    columns = {
        "id": [ids[cell] if ids else str(cell) for cell in cells],
        "type": [(types[cell] if types else "") or group for cell in cells],
    }
    return pd.DataFrame(columns, pd.Index(cells, name="cell"))


def labelled(values: Any, axes: Sequence[pd.DataFrame], name: str, unit: str = "") -> "DataArray":
    """Each of `axes` names a dimension by its index, and labels it with its columns."""
    from xarray import DataArray  # here, since it is slow to import and workers never need it

    dims = [str(axis.index.name) for axis in axes]
    coords: dict[str, Any] = {}
    for dim, axis in zip(dims, axes, strict=True):
        coords[dim] = (dim, axis.index.to_numpy(), {"units": "s"} if dim == "time" else {})
        coords |= {str(label): (dim, np.array(axis[label].tolist())) for label in axis}
    return DataArray(values, coords, dims, name, {"units": unit} if unit else {})


def time_labels(seconds: np.ndarray) -> pd.DataFrame:
    """Rounded, so that a time can be selected as it is typed."""
    return pd.DataFrame(index=pd.Index(seconds.round(12), name="time"))
