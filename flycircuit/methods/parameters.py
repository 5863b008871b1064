"""The table of the parameters that a model's runs read."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from flycircuit import reads
from flycircuit.circuit import Circuit, Model
from flycircuit.circuit.description import settings_of
from flycircuit.circuit.dynamics import resolve
from flycircuit.circuit.parameters import WIRING_SOURCES, kinds_of
from flycircuit.circuit.protocol import Protocol
from flycircuit.errors import FlycircuitWarning
from flycircuit.kinds import Cells, Kind, Names, Number, Source
from flycircuit.methods.provenance import UNSTATED, Entry, entries
from flycircuit.parts.slots import BUILT_IN
from flycircuit.units import NO_UNIT

_LISTED = 30  # the most entries of a list that the table spells out


def parameter_table(
    source: Circuit | Model,
    base: str,
    engines: Collection[str],
    dopamine: bool,
    protocol: Protocol | None,
) -> pd.DataFrame:
    circuit = source.circuit if isinstance(source, Model) else source
    if protocol:
        times = {"readout.baseline": protocol.baseline, "readout.duration": protocol.duration}
        circuit = circuit.replace({n: f"{t!r} s" for n, t in times.items() if t is not None})
    settings, named, told = settings_of(circuit), settings_of(Circuit.load(base)), entries(base)
    read = _read(source, engines, dopamine)
    fitted = _fitted(source, protocol) if isinstance(source, Model) else {}
    rows = []
    for table, kinds in kinds_of(circuit.parts).items():
        for key, kind in kinds.items():
            name = f"{table}.{key}".lower()
            value = settings[name]
            is_unset = (
                isinstance(kind, Cells | Names | Source) and not vars(getattr(circuit, table))[key]
            )
            if name not in read or (is_unset and value == named.get(name, value)):
                continue
            if name not in named or _has_own_part(circuit, base, table, key):
                basis, note = "own part", ""
            elif value != named[name]:
                basis, note = "changed", f"{base} has {_shown(named[name])}"
            else:
                basis, note = _provenance(name, kind, value, told.get(name))
            if value == "auto" and name in fitted:
                value = kind.write(float(f"{fitted[name]:.4g}"))
                note = "; ".join(filter(None, ("auto, from this model's drives", note)))
            rows.append((f"{table}.{key}", *_value_and_unit(value, kind), basis, note))
    return pd.DataFrame(rows, columns=["parameter", "value", "unit", "provenance", "note"])


def _read(source: Circuit | Model, engines: Collection[str], dopamine: bool) -> set[str]:
    """The parameters that have any effect. That does not depend on the stimuli, so any will do."""
    circuit = source.circuit if isinstance(source, Model) else source
    rows = np.random.default_rng(0).uniform(0.001, 0.01, (8, circuit.input.features or 8))
    with warnings.catch_warnings(action="ignore", category=FlycircuitWarning):
        model = source if isinstance(source, Model) else Model.from_circuit(source, rows)
        read = reads.by_trials(model, rows, dopamine)
        for engine in engines:
            read |= reads.by_training(model, rows, engine)
    return read | set(WIRING_SOURCES if circuit.connectome else ())


def _fitted(model: Model, protocol: Protocol | None) -> dict[str, float]:
    """The readout's values as it runs, which are all that can be "auto"."""
    d = resolve(model, "readout", *((protocol.baseline, protocol.duration) if protocol else ()))
    steps = {"duration": d.offset - d.onset, "settle": max(d.release - d.onset, 0)}
    values = vars(d) | {name: count * d.dt for name, count in steps.items()}
    return {f"readout.{name}": value for name, value in values.items()}


def _has_own_part(circuit: Circuit, base: str, table: str, key: str) -> bool:
    """Whether the parameter is a user's, and only shares its name with one of the base's."""
    part, named = circuit.parts.get(table), Circuit.load(base).parts.get(table, BUILT_IN.get(table))
    if part is None or named is None or part == named or key not in part.declared:
        return False
    return part.declared[key] is not named.declared.get(key)


def _provenance(name: str, kind: Kind, value: Any, entry: Entry | None) -> tuple[str, str]:
    if entry is None:
        return UNSTATED, "the default"
    if kind.write(kind.read(name, entry.value)) != value:  # as kc.count is, by a connectome
        return "derived", "follows from the other values"
    return entry.basis, entry.note


def _value_and_unit(value: Any, kind: Kind) -> tuple[str, str]:
    if isinstance(kind, Number) and kind.dimension != NO_UNIT and isinstance(value, str):
        number, _, unit = value.partition(" ")
        return number, unit
    return _shown(value), ""


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{kind}: {_shown(own)}" for kind, own in value.items())
    if isinstance(value, list | tuple):
        if len(value) > _LISTED:
            return f"{len(value):,} values, in the circuit's file"
        return ", ".join(map(_shown, value)) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)
