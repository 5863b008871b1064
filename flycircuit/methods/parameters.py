"""The table of the parameters that a model's runs read."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd

from flycircuit.circuit import Circuit
from flycircuit.circuit.description import settings_of
from flycircuit.circuit.dynamics import Dynamics
from flycircuit.circuit.parameters import COMMON, kinds_of
from flycircuit.kinds import Cells, Kind, Names, Number, Source
from flycircuit.methods.provenance import UNSTATED, Entry, entries
from flycircuit.parts.slots import BUILT_IN
from flycircuit.units import NO_UNIT

_LISTED = 30  # the most entries of a list that the table spells out


def parameter_table(
    circuit: Circuit, base: str, read: Collection[str], worked_out: Mapping[str, float]
) -> pd.DataFrame:
    """The parameters in `read`. `worked_out` has the readout's values as it runs, if known."""
    settings, named, told = settings_of(circuit), settings_of(Circuit.load(base)), entries(base)
    rows = []
    for table, kinds in kinds_of(circuit.parts).items():
        for key, kind in kinds.items():
            name = f"{table}.{key}".lower()
            value, held = settings[name], vars(getattr(circuit, table))[key]
            is_unset = isinstance(kind, Cells | Names | Source) and not held
            if name not in read or (is_unset and value == named.get(name, value)):
                continue
            if name not in named or _has_own_part(circuit, base, table, key):
                basis, note = "own part", ""
            elif value != named[name]:
                basis, note = "changed", f"{base} has {shown(named[name])}"
            else:
                basis, note = _provenance(name, kind, value, told.get(name))
            if value == "auto" and table == "readout" and key in worked_out:
                value = kind.write(float(f"{worked_out[key]:.4g}"))
                note = "; ".join(filter(None, ("auto, as worked out for this model", note)))
            rows.append((f"{table}.{key}", *_value_and_unit(value, kind), basis, note))
    for key, value in worked_out.items():
        if key not in vars(circuit.readout):
            unit = "steps" if isinstance(value, int) else ""
            text = str(value) if unit else f"{value:.4g}"
            rows.append((f"regime.{key}", text, unit, "derived", "as worked out for this model"))
    return pd.DataFrame(rows, columns=["parameter", "value", "unit", "provenance", "note"])


def readout_values(d: Dynamics, equations: Iterable[str]) -> dict[str, float]:
    """The values that can be "auto", and any other of the regime's that the equations name."""
    wanted = [*COMMON["readout"], *re.findall(r"regime\.(\w+)", " ".join(equations))]
    steps = {"baseline": d.onset, "duration": d.offset - d.onset}
    steps["settle"] = max(d.release - d.onset, 0)
    return {name: steps[name] * d.dt if name in steps else getattr(d, name) for name in wanted}


def _has_own_part(circuit: Circuit, base: str, table: str, key: str) -> bool:
    """Whether the parameter is a user's, and only shares its name with one of the base's."""
    part, named = circuit.parts.get(table), Circuit.load(base).parts.get(table, BUILT_IN.get(table))
    if part is None or named is None or part == named or key not in part.declared:
        return False
    return part.declared[key] is not named.declared.get(key)


def _provenance(name: str, kind: Kind, value: Any, entry: Entry | None) -> tuple[str, str]:
    if entry is None:
        return UNSTATED, "the default"
    # A file's value can give way, as kc.count does to a connectome. A table by type only grows.
    if not isinstance(value, Mapping) and kind.write(kind.read(name, entry.value)) != value:
        return "derived", "follows from the other values"
    return entry.basis, entry.note


def _value_and_unit(value: Any, kind: Kind) -> tuple[str, str]:
    if isinstance(kind, Number) and kind.dimension != NO_UNIT and isinstance(value, str):
        number, _, unit = value.partition(" ")
        return number, unit
    return shown(value), ""


def shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{kind}: {shown(own)}" for kind, own in value.items())
    if isinstance(value, list | tuple):
        if len(value) > _LISTED:
            return f"{len(value):,} values, in the circuit's file"
        return ", ".join(map(shown, value)) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)
