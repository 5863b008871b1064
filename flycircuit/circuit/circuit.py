"""The Circuit class, and how one is read from TOML, changed and written again.

Every change takes one path: the circuit is flattened to `Settings`, those are edited, and a new
circuit is validated from them.
"""

import functools
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from flycircuit.circuit.cells import cell_count, check_cells, code_size
from flycircuit.circuit.connectome import Connectome
from flycircuit.circuit.effects import with_idle_changes
from flycircuit.circuit.schema import (
    COMMON,
    DEFAULTS,
    WIRING_FILES,
    WIRING_OPTIONS,
    WIRING_SOURCES,
    Table,
    Tables,
    defaults_of,
    kinds_of,
    parameter_of,
)
from flycircuit.data import mushroom_body as anatomy
from flycircuit.parts.compose import check_groups, lay_out
from flycircuit.parts.part import Part, Population, Projection, expect
from flycircuit.parts.slots import (
    BUILT_IN,
    SLOTS,
    entry_for,
    find_part,
    has_dans,
    is_built_in,
    require_parts,
    streams,
    table_of,
)
from flycircuit.support.errors import FlycircuitError, unknown
from flycircuit.support.storage import FORMATS, StrPath, atomic, check_format
from flycircuit.support.validators import OTHER, PerCell, as_pandas, in_cell_order

Settings = dict[str, Any]  # by dotted name in lower case, each value as a TOML file has it


@dataclass(frozen=True, repr=False)
class Circuit(Tables):
    """The parts and parameters of a PN-KC-APL circuit, with an attribute for each TOML table.

    Make one with `load`, and vary it with `replace` and `with_parts`. Attributes hold SI values.

    >>> blocked = Circuit.load("fly").replace({"apl.gain": 0, "readout.tau": "20 ms"})
    >>> blocked.apl.gain, blocked.readout.tau
    (0.0, 0.02)
    """

    @staticmethod
    def names() -> list[str]:
        """List the circuits that come with the package.

        >>> "fly" in Circuit.names()
        True
        """
        entries = (entry.name for entry in files("flycircuit.models").iterdir())
        return sorted(name.removesuffix(".toml") for name in entries if name.endswith(".toml"))

    @classmethod
    def load(cls, source: StrPath) -> "Circuit":
        """Read the circuit whose name or TOML file is `source`.

        A file that begins with `extends = "fly"` need list only what it changes. Any parts of your
        own that it names must be defined first, since a file's equations never run.

        >>> Circuit.load("fly").kc.count
        2000
        """
        if str(source).lower() in cls.names():
            return _load_named(str(source).lower())
        file = Path(source)
        if not file.is_file() and not file.suffix:
            raise unknown("circuit", str(source), cls.names())
        circuit = from_tables(read_toml(file), source, file.parent)
        require_parts(circuit.parts)
        return circuit

    def replace(self, changes: Mapping[str, Any]) -> "Circuit":
        """Return a copy with `changes`, which has values with their units by dotted name.

        A neuron's parameter takes a number, a list with one for each cell, or values for some
        types of cell. A Series goes by its index. New wiring.edges bring their own cells and
        synapses. A change that can have no effect is refused, at the latest as the circuit runs.

        >>> Circuit.load("flywire").replace({"kc.threshold": {"KCab": 1.2}}).kc.threshold.values
        (('kcab', 1.2), ('other', 0.7))
        """
        if not hasattr(changes, "items"):
            raise FlycircuitError('the changes must be a dictionary, as in {"apl.gain": 0}')
        return _apply_changes(self, _flatten(changes), Path())

    def with_parts(self, **parts: Part) -> "Circuit":
        """Return a copy with your parts, whose parameters take the place of the old parts'.

        Parameters
        ----------
        pn, kc, apl : a Neuron for those cells.
        plasticity : the Rule by which PN→KC synapses learn in training.
        pn_kc, kc_apl, apl_kc : a Rule for what those synapses deliver.
        mbon, kc_mbon : a Neuron for the output cells, and the Rule of their synapses, which learn
            from the cells' event "pulse". Both keep their parameters in the table mbon.
        dan : a Neuron for the dopamine neurons, with which the output is wired as in a fly.
        any other name : a Population or a Projection to add under that name.

        Examples
        --------
        >>> from flycircuit.parts import Rule
        >>> instar = Rule(on_post="w += rate * (trace_pre - w)", parameters={"rate": 0.01})
        >>> Circuit.load("fly").with_parts(plasticity=instar).plasticity.rate
        0.01
        """
        settings, placed = settings_of(self), dict(self.parts)
        for name, part in parts.items():
            slot = _slot_for(name, part, placed)
            old = placed.get(slot, BUILT_IN.get(slot))
            # A parameter that the new part takes over from the old one keeps its value.
            before = old.declared if old else {}
            dotted = {name: f"{table_of(slot)}.{name}".lower() for name in before}
            kept = {dotted[n] for n in before if part.declared.get(n) is before[n]}
            dropped = set(dotted.values()) - kept
            settings = {n: v for n, v in settings.items() if n not in dropped}
            settings |= {n: v for n, v in defaults_of(slot, part).items() if n not in kept}
            placed[slot] = part
        placed = {slot: part for slot, part in placed.items() if not is_built_in(slot, part)}
        require_parts(placed)
        for name in sorted(_kinds_by_name(placed).keys() - settings.keys()):
            raise FlycircuitError(
                f"the new part has no default for {name}; give it one, or for a built-in part, "
                "begin again from the named circuit"
            )
        for learning in (False, True):
            check_groups(lay_out(placed, learning=learning, dopamine=True))
        return with_idle_changes(self, _from_settings(settings, self.connectome, placed), ())

    def save(self, path: StrPath) -> None:
        """Write every parameter, any connectome and a record of your parts to the TOML file `path`.

        >>> Circuit.load("fly").save("mine.toml")  # doctest: +SKIP
        """
        with atomic(path) as partial:
            partial.write_text(tomli_w.dumps(to_tables(self), indent=0), encoding="utf-8")

    def __repr__(self) -> str:
        added = [name for name, part in self.parts.items() if isinstance(part, Population)]
        sizes = {name: cell_count(self, name) for name in ("PN", "KC", "APL", *added)}
        cells = ", ".join(
            f"{f'{size:,}' if size else 'auto'} {name}" for name, size in sizes.items()
        )
        parts = f"; parts for {', '.join(self.parts)}" if self.parts else ""
        return f"<Circuit: {cells}; {self.wiring.pattern} wiring{parts}>"

    def __post_init__(self) -> None:
        check_cells(self)
        if streams(self.parts) or None in vars(self.readout).values():  # which follow from k
            code_size(self)
        for name, value in vars(self.learning).items():
            if value is None and not streams(self.parts):
                raise FlycircuitError(f'learning.{name} needs a value; "auto" is for the readout')


def varied(circuit: Circuit, changes: Mapping[str, Any]) -> Circuit:
    """Return `circuit.replace(changes)` for one point of a grid, at which some may be idle."""
    return _apply_changes(circuit, _flatten(changes), Path(), check=False)


def nearest_named(circuit: Circuit) -> str:
    """Return the named circuit that differs from this one in the fewest values."""
    settings = settings_of(circuit)

    def differences(name: str) -> int:
        named = settings_of(Circuit.load(name))
        return sum(settings.get(key) != named.get(key) for key in settings | named)

    return min(Circuit.names(), key=differences)


def read_toml(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise FlycircuitError(f"there is no file {file}")
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FlycircuitError(f"{file} is not a TOML file in UTF-8: {error}") from error


def check_names(names: Iterable[str], parts: Mapping[str, Part]) -> None:
    """Refuse a dotted name that is no parameter of a circuit with these parts."""
    known, by_type = _kinds_by_name(parts), tuple(f"{name}." for name in _per_cell_names(parts))
    for name in names:
        if name not in ("format", *known) and not name.startswith(by_type):
            if name in _kinds_by_name({}):
                raise FlycircuitError(f"{name} belongs to a built-in part that was replaced")
            raise unknown("parameter", name, known)


def settings_of(circuit: Circuit) -> Settings:
    """Return every value of the circuit as a file has it, by dotted name in lower case."""
    return _flatten(_as_toml(circuit))


def to_tables(circuit: Circuit) -> dict[str, Any]:
    """Return the circuit as the data of a TOML file."""
    tables = {"format": FORMATS["circuit"], **_as_toml(circuit)}
    if circuit.parts:
        tables["parts"] = {slot: entry_for(part) for slot, part in circuit.parts.items()}
    if circuit.connectome:
        sources = {name: tables["wiring"][name.split(".")[1]] for name in WIRING_SOURCES}
        tables["connectome"] = {"read_with": sources, **vars(circuit.connectome)}
    return tables


def from_tables(tables: Mapping[str, Any], source: object, folder: Path | None = None) -> Circuit:
    """Make a circuit from the data of a TOML file. The files that it names lie in `folder`.

    A part that Python has not defined is left as its record, which `require_parts` refuses.
    """
    settings = _flatten({n: v for n, v in tables.items() if n not in ("connectome", "parts")})
    check_format("circuit", settings.get("format", 1), source)
    parts: dict[str, Part] = {}
    for name, entry in expect(dict, tables.get("parts", {}), f"parts in {source}").items():
        part = find_part(name, entry)
        parts[_slot_for(name, part, parts)] = part
    if "extends" in settings:
        base = str(settings.pop("extends"))
        if base.lower() not in Circuit.names():
            raise unknown("circuit to extend", base, Circuit.names())
        extended, is_users = Circuit.load(base).with_parts(**parts), folder is not None
        return _apply_changes(extended, settings, folder or Path(), check=is_users)
    settings = _with_defaults(settings, parts, has_mbon_table="mbon" in tables)
    if "connectome" not in tables:
        return _from_settings(settings, _read_wiring(settings, folder or Path()), parts)
    try:
        columns = dict(tables["connectome"])
        sources = dict(columns.pop("read_with", {}))
        connectome = Connectome(**{name: tuple(values) for name, values in columns.items()})
    except (AttributeError, TypeError, ValueError) as error:
        raise FlycircuitError(f"the connectome in {source} is damaged") from error
    # The stored connectome is that of the settings it was read with, so an edit reads it again.
    edits = {name: settings[name] for name in sources if settings.get(name) != sources[name]}
    circuit = _from_settings(settings | sources, connectome, parts)
    return _apply_changes(circuit, edits, folder or Path()) if edits else circuit


@functools.cache
def _load_named(name: str) -> Circuit:
    text = (files("flycircuit.models") / f"{name}.toml").read_text(encoding="utf-8")
    return from_tables(tomllib.loads(text), name)


def _with_defaults(settings: Settings, parts: Mapping[str, Part], has_mbon_table: bool) -> Settings:
    """Fill in what a file may leave out, and what files from earlier versions lack."""
    for slot, part in (BUILT_IN | dict(parts)).items():
        settings = defaults_of(slot, part) | settings
    if settings.get("pn.firing") != "regular" and "simulation.dt" in settings:
        # A fly that does not state its cells' limits has those that its step imposes.
        dt = COMMON["simulation"]["dt"].read("simulation.dt", settings["simulation.dt"])
        limits = {"simulation.pn_dead_time": f"{dt / 2} s", "simulation.kc_refractory": f"{dt} s"}
        settings = limits | settings
    settings = DEFAULTS | settings
    is_first_format = settings.get("format", 1) == 1
    if is_first_format and settings["input.glomeruli"] and not settings["input.columns"]:
        settings["input.columns"] = _columns_of(settings["input.glomeruli"], _load_named("fly"))
    if not has_mbon_table:
        of_fly = {n: v for n, v in settings_of(_load_named("fly")).items() if n.startswith("mbon.")}
        settings = {n: v for n, v in of_fly.items() if n in _kinds_by_name(parts)} | settings
    return settings


def _slot_for(name: str, part: Part, present: Mapping[str, Part]) -> str:
    """Return the slot that `name` means, or else the name of an added part."""
    kind = getattr(part, "record", {}).get("kind")
    is_added_dan = (name.lower(), kind) == ("dan", "Population") and not has_dans(present)
    if name.lower() in SLOTS and not is_added_dan:
        if kind != (needed := SLOTS[name.lower()].__name__):
            raise FlycircuitError(f"{name} must be a {needed}, not {part!r:.60}")
        if name.lower() == "dan" and "dan" in map(str.lower, present) and not has_dans(present):
            raise FlycircuitError("this circuit has a Population named DAN; give that another name")
        return name.lower()
    if kind not in (Population.__name__, Projection.__name__):
        hint = unknown("slot", name, SLOTS)
        raise FlycircuitError(f"{hint} (only a Population or a Projection takes a new name)")
    taken = {*dir(Circuit), *(field.name for field in fields(Circuit)), "format", "extends"}
    taken |= {"regime", "trials", "cells", "run", "clock", "network"}  # the engine's
    if name.lower() in taken or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise FlycircuitError(f"{name!r:.40} cannot name a part; choose one such as MBON1 or LHN")
    return next((slot for slot in present if slot.lower() == name.lower()), name)


def _kinds_by_name(parts: Mapping[str, Part]) -> dict[str, Any]:
    return _flatten(kinds_of(parts))


def _per_cell_names(parts: Mapping[str, Part]) -> list[str]:
    return [name for name, kind in _kinds_by_name(parts).items() if isinstance(kind, PerCell)]


def _as_toml(circuit: Circuit) -> dict[str, Any]:
    return {
        table: {key: kind.write(vars(getattr(circuit, table))[key]) for key, kind in kinds.items()}
        for table, kinds in kinds_of(circuit.parts).items()
    }


def _apply_changes(
    circuit: Circuit, changes: Settings, folder: Path, check: bool = True
) -> Circuit:
    """Apply the changes and what they imply. With `check`, refuse any that has no effect."""
    old, connectome = settings_of(circuit), circuit.connectome
    settings = old | changes

    def differs(name: str) -> bool:
        return str(settings[name]) != str(old[name])

    implied: Settings = {}
    if old["input.features"] != "auto" and differs("input.features"):
        implied |= {"input.columns": (), "input.glomeruli": ()}  # other columns
    elif differs("input.glomeruli"):
        implied["input.columns"] = _columns_of(settings["input.glomeruli"], circuit)
    if differs("input.transform"):
        implied |= {"input.scale": "auto", "input.solvent": "auto"}
    if differs("wiring.edges"):
        implied |= dict.fromkeys(WIRING_FILES[1:], "none") | {"wiring.pattern": "measured"}
        implied |= {"wiring.side": "auto", "wiring.glomerulus_names": "auto"}
    settings |= {name: value for name, value in implied.items() if name not in changes}
    # A file that is named again may have changed on disk.
    names_a_file = any(
        name in changes and Path(str(settings[name])).is_file() for name in WIRING_FILES
    )
    if names_a_file or any(map(differs, WIRING_SOURCES)):
        implied = {"wiring.pattern": "random"}
        if connectome := _read_wiring(settings, folder):
            implied = {"kc.count": len(connectome.kc_ids), "pn.per_feature": 1}
            measured = sorted(set(connectome.mbon_types))
            if measured and set(measured).isdisjoint(
                map(anatomy.mbon_type, circuit.mbon.compartments)
            ):
                implied["mbon.compartments"] = measured  # another animal's
        settings |= {name: value for name, value in implied.items() if name not in changes}
    for name in _per_cell_names(circuit.parts):  # a change by type leaves the other types be
        by_type = {n[len(name) + 1 :]: settings.pop(n) for n in changes if n.startswith(f"{name}.")}
        ids = getattr(connectome, f"{name.partition('.')[0]}_ids", ())
        value = settings[name] = _by_index(name, settings[name], ids)
        if name in changes and isinstance(value, Mapping):
            by_type = {str(kind).lower(): v for kind, v in value.items()} | by_type
            settings[name] = old[name]
        if has_dans(circuit.parts) and name.startswith(("mbon.", "dan.")):
            settings[name] = _still_named(name, settings, by_type)
        if by_type:
            rest = settings[name]
            if isinstance(rest, list | np.ndarray) and OTHER not in by_type:
                raise FlycircuitError(f"{name} has a value for each cell, so none for a type")
            others = {} if name == "input.scale" and rest == "auto" else {OTHER: rest}
            settings[name] = (dict(rest) if isinstance(rest, Mapping) else others) | by_type
    changed = _from_settings(settings, connectome, circuit.parts)
    requested = set(map(parameter_of, changes)) if check else set()
    return with_idle_changes(circuit, changed, requested)


def _still_named(name: str, settings: Settings, changed: Iterable[str]) -> Any:
    """Return an MBON's or a DAN's parameter, less the types that are gone or are named anew."""
    if not isinstance(table := settings[name], Mapping):
        return table
    labels = COMMON["mbon"]["compartments"].read("mbon.compartments", settings["mbon.compartments"])
    types = tuple(map(anatomy.mbon_type, labels)) or anatomy.types_of("MBON")
    types = anatomy.dans_of(types) if name.startswith("dan.") else types
    covered = {cell for key in changed for cell in anatomy.cells_named(key, types)}
    return {
        key: value
        for key, value in table.items()
        if key == OTHER or not covered.issuperset(anatomy.cells_named(key, types))
    }


def _by_index(name: str, value: Any, ids: Sequence[str]) -> Any:
    """Return a Series as a table by type, or else as a value for each cell."""
    series = as_pandas(value)
    if series is not None and series.ndim == 1 and series.index.is_unique:
        known = set(ids)
        labels = (label for label in series.index if label not in known)
        if any(isinstance(label, str) and not label.strip().isdecimal() for label in labels):
            return series.to_dict()
    return in_cell_order(name, value, ids)


def _columns_of(glomeruli: Any, circuit: Circuit) -> list[str]:
    """Return the circuit's column names, each moved with its glomerulus. A new one has none."""
    names = COMMON["input"]["glomeruli"].read("input.glomeruli", glomeruli)
    known = zip(circuit.input.glomeruli, circuit.input.columns, strict=False)
    receptors = {glomerulus.casefold(): column for glomerulus, column in known}
    if not (names and receptors):
        return list(circuit.input.columns)
    return [receptors.get(name.casefold(), "") for name in names]


def _read_wiring(settings: Settings, folder: Path) -> Connectome | None:
    """Read the connectome that the settings name, and make their paths start from `folder`."""
    kinds, sources = COMMON["wiring"], []
    for name in WIRING_FILES:
        source = kinds["edges"].read(name, settings[name])
        if source and source.lower() != "flywire":
            source = settings[name] = str(folder / Path(source).expanduser())
        sources.append(source)
    edges, kc_to_apl, apl_to_kc, cell_types, kc_to_mbon = sources
    if not edges and any(sources):
        raise FlycircuitError(
            "wiring.kc_to_apl, apl_to_kc, kc_to_mbon and cell_types need wiring.edges"
        )
    options = {n: kinds[n].read(f"wiring.{n}", settings[f"wiring.{n}"]) for n in WIRING_OPTIONS}
    if not edges:
        if options["side"] or options["glomerulus_names"]:
            raise FlycircuitError("wiring.side and glomerulus_names need wiring.edges")
        return None
    from flycircuit.data.connectome import read_connectome  # pandas is slow to import

    columns = read_connectome(
        edges, kc_to_apl, apl_to_kc, cell_types=cell_types, kc_to_mbon=kc_to_mbon, **options
    )
    return Connectome(**columns)


def _flatten(tables: Mapping[str, Any]) -> Settings:
    flat: Settings = {}
    for name, value in tables.items():
        if isinstance(value, Mapping) and "." not in str(name):
            flat |= {f"{name}.{key}".lower(): inner for key, inner in value.items()}
        else:
            flat[str(name).strip().lower()] = value
    return flat


def _from_settings(
    settings: Settings, connectome: Connectome | None, parts: Mapping[str, Part]
) -> Circuit:
    check_names(settings, parts)
    known = _kinds_by_name(parts)
    if stray := settings.keys() - {"format", *known}:  # a type, where the table must be whole
        raise unknown("parameter", min(stray), known)
    if lacking := [name for name in known if name not in settings]:
        raise FlycircuitError(
            f'the circuit lacks {lacking[0]}; give it, or begin the file with extends = "fly" or '
            'extends = "softhash"'
        )
    tables = {}
    for table, kinds in kinds_of(parts).items():
        names = {key: f"{table}.{key}" for key in kinds}
        values = {key: kinds[key].read(name, settings[name.lower()]) for key, name in names.items()}
        tables[table] = Table(table, values)
    common = {table: tables.pop(table) for table in COMMON}
    return Circuit(**common, connectome=connectome, parts=parts, added=tables, _idle=())
