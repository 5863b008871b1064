"""Which of a circuit's settings and lines have an effect, and the refusal of changes to others."""

import dataclasses
import functools
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from flycircuit.circuit.cells import per_cell
from flycircuit.circuit.folding import UNKNOWN, Dataflow
from flycircuit.circuit.parameters import COMMON, WIRING_OPTIONS
from flycircuit.circuit.table import Tables
from flycircuit.errors import FlycircuitError
from flycircuit.kinds import ByType, Multiple
from flycircuit.parts.language import Line
from flycircuit.parts.layout import lay_out
from flycircuit.parts.part import SHIPPED, Part, Projection
from flycircuit.parts.records import require_parts
from flycircuit.parts.slots import has_bias

_Circuit = TypeVar("_Circuit", bound=Tables)
# The equations mention these, but they act outside them too.
_OUTSIDE = ("simulation.", "input.", "pn.gain", "apl.sites", "apl.window", "code.k", "mbon.period")
# A part is offered these, and may not take them up.
_OFFERED = {"online.learning_rate", "online.bias_learning_rate", "online.delay", "apl.matching"}
_OFFERED |= {"apl.gain", "apl.input_gain", "kc.inhibition_scale", "kc.output_scale"}
_TIMING = ("baseline", "duration", "settle")
_STANDS_FOR = {"matched": "apl.matching", "trials.plastic_from": "online.delay"}


class Run(NamedTuple):
    """What a task does with a circuit. None leaves it open."""

    regime: str = "readout"
    learning: bool = False
    dopamine: bool = False
    signed: bool = False
    replayed: bool | None = None
    has_biases: bool = True
    records_apl: bool = True


class Effects(NamedTuple):
    idle: set[str]  # the settings that the network has, and that change nothing in it
    lines: dict[str, dict[Line, str]]  # of each group, those that act, less their idle terms


def effects(circuit: Tables, run: Run, ignoring: Collection[str] = ()) -> Effects:
    """Work out what acts in this run. The settings in `ignoring` switch nothing off."""
    values, regime = _values(circuit), run.regime
    known = {n: v for n, v in _switches(values).items() if n not in ignoring}
    known |= {n.replace(regime, "regime"): v for n, v in known.items() if n.startswith(regime)}
    mentioned, reached, lines = _traced(tuple(circuit.parts.items()), tuple(known.items()), run)

    def settings(names: Iterable[str]) -> set[str]:
        return {_STANDS_FOR.get(name, name).replace("regime.", f"{regime}.") for name in names}

    read = settings(reached) | {f"{regime}.{name}" for name in _TIMING}
    if any(isinstance(values.get(n), Multiple) for n in read if n.startswith(f"{regime}.")):
        read.add(f"{regime}.temperature")
    unreached = [f"{table}." for table in circuit.added if table not in map(str.lower, reached)]
    unreached = [table for table in unreached if table[:-1] in map(str.lower, lines)]
    candidates = {n for n in values if n.startswith((f"{regime}.", *unreached))}
    candidates |= settings(mentioned) & values.keys()
    read |= {"kc.position"} if values["apl.sites"] > 1 else set()  # which site a KC feels
    return Effects({n for n in candidates - read if not n.startswith(_OUTSIDE)}, lines)


def idle_settings(circuit: Tables, ignoring: Collection[str] = ()) -> dict[str, str]:
    """Return the settings that no task reads in this circuit, with any reason that is known."""
    runs = [Run(regime, True, True) for regime in ("readout", "learning")]
    readout, learning = (effects(circuit, run, ignoring).idle for run in runs)
    names = readout & learning | {n for n in readout if n.startswith("readout.")}
    names |= {name for name in learning if name.startswith("learning.")}
    idle, values = dict.fromkeys(names - {"plasticity.nonnegative"}, ""), _values(circuit)

    def rule(is_idle: bool, reason: str, *settings: str) -> None:
        idle.update(dict.fromkeys(settings if is_idle else (), reason))

    options = (f"wiring.{name}" for name in WIRING_OPTIONS)
    rule(not circuit.connectome, "without a connectome in wiring.edges", *options)
    is_measured, claws = values["wiring.pattern"] != "random", ("wiring.claws", "wiring.claws_sd")
    rule(is_measured, 'unless wiring.pattern is "random"', *claws)
    is_counted = values["wiring.weights"] == "synapses"
    rule(is_counted, 'on wiring.weights = "synapses", which are measured', "wiring.weight_sd")
    is_whole = values["input.transform"] not in ("receptors", "pn_rates")
    rule(is_whole, "where a table needs all of its columns", "input.missing_glomeruli")
    rule(not has_bias(circuit.parts), "as this KC has no bias", "wiring.biases", "wiring.bias_sd")
    valences = per_cell(circuit, "mbon", "valence")
    rule(
        valences.min() * valences.max() >= 0,
        "unless mbon.valence has both signs",
        "mbon.decisiveness",
    )
    is_online = values.get("plasticity.rate_schedule") != "batch"
    batch = (f"batch.{name}" for name in COMMON["batch"])
    rule(is_online, 'unless plasticity.rate_schedule is "batch"', *batch)
    is_global = {"kc_apl", "apl_kc"}.isdisjoint(circuit.parts) and _is_shipped(
        circuit.parts.get("apl")
    )
    rule(is_global, "where every KC charges all of APL alike; adult's APL is local", "apl.sites")
    is_one_site = values["apl.sites"] == 1 and all(map(_is_shipped, circuit.parts.values()))
    rule(is_one_site, "while apl.sites is 1", "kc.position")
    return idle


def with_idle_changes(before: Tables, after: _Circuit, asked: Collection[str]) -> _Circuit:
    """Return `after` with a note of the changes that do nothing yet, or refuse them.

    A change that needs a later one, as kc_apl.length needs apl.sites, is refused only if the
    circuit runs without it. A 0 in the same call excuses what it switches off, as in a grid.
    """
    old, new = _values(before), _values(after)
    changed = [name for name in new if name in asked and new[name] != old.get(name)]
    if not (changed or before._idle):
        return after
    require_parts(after.parts)
    zeros = [name for name, value in _switches(new).items() if name in asked and value == 0]
    idle = idle_settings(after, zeros)
    for name in (name for name in changed if name in idle):
        if name not in idle_settings(before) or name in _never_read(after):
            raise _no_effect(after, name)
    waiting = tuple(name for name in dict.fromkeys((*before._idle, *changed)) if name in idle)
    return dataclasses.replace(after, _idle=waiting)


def refuse_idle_changes(circuit: Tables, wired: bool = False) -> None:
    """Refuse a circuit that is about to run, if a change to it still does nothing."""
    for name in circuit._idle:
        if not (wired and name.startswith("wiring.")):
            raise _no_effect(circuit, name)


def _no_effect(circuit: Tables, name: str) -> FlycircuitError:
    if not (reason := idle_settings(circuit)[name]):
        likely = ("input.", "plasticity.", name.partition(".")[0])  # each try takes some time
        switches = sorted(
            _switches(_values(circuit)).items(), key=lambda s: not s[0].startswith(likely)
        )
        causes = (f"{n} is {v!r}" for n, v in switches if name not in idle_settings(circuit, [n]))
        unread = name in _never_read(circuit)
        other = "as none of these parts reads it" if unread else "with this circuit's other values"
        reason = f"while {cause}" if (cause := next(causes, "")) else other
    return FlycircuitError(f"{name} has no effect {reason}; leave it out")


def _never_read(circuit: Tables) -> set[str]:
    """Return the settings that these parts leave unread, whatever the others are."""
    return {name for name, reason in idle_settings(circuit, _values(circuit)).items() if not reason}


def _values(circuit: Tables) -> dict[str, Any]:
    tables = {name: getattr(circuit, name) for name in COMMON} | dict(circuit.added)
    return {f"{t}.{n}".lower(): v for t, table in tables.items() for n, v in vars(table).items()}


def _switches(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values that can switch something off. Other numbers all count alike."""
    switches = {"apl.sites": min(values["apl.sites"], 2)}
    for name, value in values.items():
        value = value.factor if isinstance(value, Multiple) else value
        value = tuple(dict(value.values).values()) if isinstance(value, ByType) else value
        if isinstance(value, tuple) and value and isinstance(value[0], float) and not any(value):
            value = 0.0
        is_never = value is None and name == "mbon.recovery_tau"
        if is_never or isinstance(value, bool | str) or value == 0:
            switches[name] = value
    return switches


def _is_shipped(part: Part | None) -> bool:
    return part is None or part in SHIPPED.values()


@functools.lru_cache(256)
def _traced(
    placed: tuple[tuple[str, Part], ...], switches: tuple[tuple[str, Any], ...], run: Run
) -> tuple[set[str], set[str], dict[str, dict[Line, str]]]:
    """Return the settings that the network mentions, those that act, and the lines that do."""
    parts = dict(placed)
    groups = lay_out(parts, learning=run.learning, dopamine=run.dopamine, signed=run.signed)
    known = dict(switches) | ({} if run.replayed is None else {"trials.replayed": run.replayed})
    # A weight that never learns keeps its parameter's value. A matrix has no such single value.
    fixed = {
        (name, "w"): UNKNOWN
        for name, part in parts.items()
        if isinstance(part, Projection) and not part.plasticity and part.matrix is None
    }
    fixed |= {} if run.has_biases or "b" not in groups["KC"].learned else {("KC", "b"): 0}
    flow = Dataflow(groups, known, fixed)

    roots = {(name, event) for name in groups for event in ("!spike", "!off")} & flow.writes.keys()
    roots |= flow.learning
    # A user's variable that nothing reads is there to be recorded.
    if labels := tuple(f"the {slot.lower()} part" for slot, p in placed if not _is_shipped(p)):
        needed = Dataflow(groups, {}, {}).reached(roots | {("APL", "level")})
        for variable, writes in flow.writes.items():
            if variable not in needed and any(w.line.part.startswith(labels) for w in writes):
                roots.add(variable)
    roots |= {("APL", "level")} if run.records_apl else set()

    lines: dict[str, dict[Line, str]] = {name: {} for name in groups}
    for variable in flow.reached(roots, shown=True) & flow.writes.keys():
        for write in flow.moves(variable):
            lines[write.group][write.line] = flow.simplified(write)
    formulas = [line.text for g in groups.values() for line in g.section("constants", "parameters")]
    mentioned = set(re.findall(r"[a-z_][\w.]*", " ".join(formulas).lower()))
    return (
        mentioned | _OFFERED,
        {name for name in flow.reached(roots) if isinstance(name, str)},
        lines,
    )
