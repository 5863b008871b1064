"""Find which of a circuit's settings and lines have an effect, and refuse changes to the others.

A setting is idle if no result depends on it, as a time constant is when its gain is 0. `Dataflow`
finds those of the equations by constant folding: a product with a 0 reads only that 0, and a
variable that nothing moves keeps its start. What the spikes then still depend on acts, and so does
whatever is not understood here. `idle_settings` adds the rules for settings outside the equations.

This module judges a circuit whatever its task. `flycircuit.unused_settings` narrows that to a task.
"""

import ast
import copy
import dataclasses
import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from flycircuit.circuit.cells import per_cell
from flycircuit.circuit.schema import COMMON, IMAGED, WIRING_OPTIONS, Tables
from flycircuit.parts.compose import Group, lay_out
from flycircuit.parts.equations import NAME, Line, Variable
from flycircuit.parts.part import SHIPPED, Part, Projection
from flycircuit.parts.slots import has_bias, has_dans, require_parts, table_of
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.validators import ByType, Multiple

UNKNOWN = object()  # the value of whatever cannot be worked out before a run
_FUNCTIONS = {"__builtins__": {}, "exp": math.exp, "sqrt": math.sqrt, "int": int}
_FUNCTIONS["clip"] = lambda value, low, high: min(max(value, low), high)
_FORMULAS = ("constants", "parameters")
# The engines fill these tables from settings, as if by these formulas.
_TABLE_FORMULAS = {
    "etas": "online.learning_rate * plasticity.weights",
    "bias_etas": "online.bias_learning_rate * plasticity.biases",
}

_Circuit = TypeVar("_Circuit", bound=Tables)
# The equations mention these, but they act outside them too.
_ACT_ELSEWHERE = (
    "simulation.",
    "input.",
    "pn.gain",
    "apl.sites",
    "apl.window",
    "code.k",
    "mbon.period",
)
# A part is offered these, and may not take them up.
_OFFERED = {"online.learning_rate", "online.bias_learning_rate", "online.delay", "apl.matching"}
_OFFERED |= {"apl.gain", "apl.input_gain", "kc.inhibition_scale", "kc.output_scale"}
_OFFERED_TO_MBONS = {"mbon.novelty", "mbon.recovery_tau"}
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
    """What acts in a run, and what does not."""

    idle: set[str]  # the settings that the network has, and that change nothing in it
    lines: dict[str, dict[Line, str]]  # of each group, those that act, less their idle terms


def effects(circuit: Tables, run: Run, ignoring: Collection[str] = ()) -> Effects:
    """Work out what acts in this run. The settings in `ignoring` switch nothing off."""
    values, regime = _values(circuit), run.regime
    values["input.transform"] = IMAGED.get(values["input.transform"], values["input.transform"])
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
    read |= {"mbon.novelty"} if has_dans(circuit.parts) else set()  # in the DANs' wiring
    read |= {"kc.position"} if values["apl.sites"] > 1 else set()  # which site a KC feels
    return Effects({n for n in candidates - read if not n.startswith(_ACT_ELSEWHERE)}, lines)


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
    is_whole = values["input.transform"] not in ("receptors", "pn_rates", *IMAGED)
    rule(is_whole, "where a table needs all of its columns", "input.missing_glomeruli")
    takes_rates = values["input.transform"] not in IMAGED
    rule(takes_rates, 'unless input.transform is "calcium"', "input.scale", "input.solvent")
    rule(not has_bias(circuit.parts), "as this KC has no bias", "wiring.biases", "wiring.bias_sd")
    is_poisson = "pn" not in circuit.parts and values["pn.firing"] == "poisson"
    rule(not is_poisson, "except on the built-in Poisson PN", "simulation.pn_dead_time")
    rule("kc" in circuit.parts, "except on the built-in KC", "simulation.kc_refractory")
    valences = per_cell(circuit, "mbon", "valence")
    rule(
        valences.min() * valences.max() >= 0,
        "unless mbon.valence has both signs",
        "mbon.decisiveness",
    )
    is_plain = not has_dans(circuit.parts) or "mbon.decisiveness" in idle
    rule(is_plain, "without DANs, and both signs in mbon.valence", "mbon.saturation")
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


def with_idle_changes(before: Tables, after: _Circuit, requested: Collection[str]) -> _Circuit:
    """Return `after` with a note of the changes that do nothing yet, or refuse them.

    A change that needs a later one, as kc_apl.length needs apl.sites, is refused only if the
    circuit runs without it. A 0 in the same call excuses what it switches off, as in a grid.
    """
    old, new = _values(before), _values(after)
    changed = [name for name in new if name in requested and new[name] != old.get(name)]
    if not (changed or before._idle):
        return after
    require_parts(after.parts)
    zeros = [name for name, value in _switches(new).items() if name in requested and value == 0]
    idle = idle_settings(after, zeros)
    for name in (name for name in changed if name in idle):
        if name not in idle_settings(before) or name in _never_read(after):
            raise no_effect(name, _why_idle(after, name))
    waiting = tuple(name for name in dict.fromkeys((*before._idle, *changed)) if name in idle)
    return dataclasses.replace(after, _idle=waiting)


def refuse_idle_changes(circuit: Tables, wired: bool = False) -> None:
    """Refuse a circuit that is about to run, if a change to it still does nothing."""
    for name in circuit._idle:
        if not (wired and name.startswith("wiring.")):
            raise no_effect(name, _why_idle(circuit, name))


def no_effect(name: str, reason: str) -> FlycircuitError:
    """Return the refusal of a setting, for a reason such as "while apl.sites is 1"."""
    return FlycircuitError(f"{name} has no effect {reason}; leave it out")


def _why_idle(circuit: Tables, name: str) -> str:
    """Return the known reason, or else look for the one value that switches the setting off."""
    if reason := idle_settings(circuit)[name]:
        return reason
    switches = _switches(_values(circuit))
    likely = ("input.", "plasticity.", name.partition(".")[0])  # each try takes some time
    for switch in sorted(switches, key=lambda switch: not switch.startswith(likely)):
        if name not in idle_settings(circuit, [switch]):
            return f"while {switch} is {switches[switch]!r}"
    if name in _never_read(circuit):
        return "as none of these parts reads it"
    return "with this circuit's other values"


def _never_read(circuit: Tables) -> set[str]:
    """Return the settings that these parts leave unread, whatever the others are."""
    return {name for name, reason in idle_settings(circuit, _values(circuit)).items() if not reason}


def _values(circuit: Tables) -> dict[str, Any]:
    """Return every value of the circuit in SI units, by dotted name in lower case."""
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
    if labels := tuple(f"the {table_of(slot)} part" for slot, p in placed if not _is_shipped(p)):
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
        mentioned | _OFFERED | (_OFFERED_TO_MBONS if run.dopamine else set()),
        {name for name in flow.reached(roots) if isinstance(name, str)},
        lines,
    )


class Folded(NamedTuple):
    """An expression after constant folding."""

    node: ast.expr  # with what is switched off left out
    value: Any
    reads: frozenset[Variable | str]  # variables, and settings by dotted name


class _Write(NamedTuple):
    """A line that gives a variable a value, at each step or at an `event`."""

    group: str
    line: Line
    operator: str  # ":" for a definition, and "+=" for a derivative or a sum
    code: str
    event: Variable | None = None


def fold(node: ast.expr, look_up: Callable[[ast.expr], Folded | None]) -> Folded:
    """Simplify an expression. `look_up` answers for names, and gives None for other nodes."""
    if isinstance(node, ast.Constant):
        return Folded(node, node.value, frozenset())
    if found := look_up(node):
        return found
    node, parts = copy.copy(node), []
    for field, contents in ast.iter_fields(node):
        children = contents if isinstance(contents, list) else [contents]
        if field != "func" and children and all(isinstance(c, ast.expr) for c in children):
            parts += (folded := [fold(child, look_up) for child in children])
            setattr(
                node, field, [f.node for f in folded] if contents is children else folded[0].node
            )

    kind = type(getattr(node, "op", node))
    reads = frozenset[Variable | str]().union(*(part.reads for part in parts))
    if kind is ast.IfExp and parts[0].value is not UNKNOWN:
        branch = parts[1 if parts[0].value else 2]
        return branch._replace(reads=branch.reads | parts[0].reads)
    decisive = {ast.Mult: 0, ast.Div: 0, ast.And: False, ast.Or: True}.get(kind)
    if deciding := [
        p for p in parts[: 1 if kind is ast.Div else None] if _equals(p.value, decisive)
    ]:
        causes = frozenset[Variable | str]().union(*(part.reads for part in deciding))
        return Folded(ast.Constant(decisive), decisive, causes)
    if parts and all(part.value is not UNKNOWN for part in parts):
        value = _evaluated(node, parts)
        return Folded(ast.Constant(value) if value in (0, 1) else node, value, reads)

    neutral = {ast.Add: 0, ast.Sub: 0, ast.Mult: 1, ast.Div: 1, ast.And: 1, ast.Or: 0}.get(kind)
    remaining = [
        p.node for p in parts if not (type(p.node) is ast.Constant and _equals(p.value, neutral))
    ]
    if kind is ast.Sub and remaining == [parts[1].node]:
        node = ast.UnaryOp(ast.USub(), remaining[0])
    elif len(remaining) == 1 < len(parts) and (
        kind is not ast.Div or remaining[0] is parts[0].node
    ):
        node = remaining[0]
    elif isinstance(node, ast.BoolOp):
        node.values = remaining
    return Folded(node, UNKNOWN, reads)


def _equals(value: Any, wanted: Any) -> bool:
    return wanted is not None and isinstance(value, int | float) and value == wanted


def _evaluated(node: ast.expr, parts: list[Folded]) -> Any:
    values = {id(part.node): ast.Constant(part.value) for part in parts}
    try:
        return eval(ast.unparse(copy.deepcopy(node, values)), dict(_FUNCTIONS))
    except (ArithmeticError, NameError, TypeError, ValueError):
        return UNKNOWN


class Dataflow:
    """What each variable of a network reads, given the `known` values of some settings.

    `fixed` has the learned variables whose value is known at the start, or is their parameter's.
    """

    def __init__(
        self, groups: Mapping[str, Group], known: Mapping[str, Any], fixed: Mapping[Variable, Any]
    ) -> None:
        self.writes: dict[Variable, list[_Write]] = defaultdict(list)
        self._groups, self._known, self._folded = groups, known, dict[_Write, Folded]()
        for group in groups.values():
            for line in group.lines:
                self._add_line(group, line)
        learned = {(group.name, name) for group in groups.values() for name in group.learned}
        state = {(group.name, name) for group in groups.values() for name in group.state}
        self._stored, self._steady = learned | state, dict[Variable, Any]()
        self.learning = {v for v in learned if any(w.operator != ":" for w in self._writes(v))}

        # Take each variable to keep its start, and give up those that a line then moves.
        steady = {v: value for v, value in fixed.items() if value is not UNKNOWN}
        for variable in state | (fixed.keys() - steady.keys() - self.learning):
            starts = [w for w in self._writes(variable) if w.line.section in ("start", *_FORMULAS)]
            if starts and starts[-1].operator in "=:":
                steady[variable] = self._fold(starts[-1]).value
        while steady != self._steady:
            self._steady, self._folded = steady, {}
            steady = {
                variable: value
                for variable, value in steady.items()
                if value is not UNKNOWN and not any(self.moves(variable))
            }

    def moves(self, variable: Variable) -> list[_Write]:
        """Return the lines that give the variable a value which it would not have anyway."""
        held, moves = self._steady.get(variable, UNKNOWN), []
        for write in self._writes(variable):
            unmoved = {"+=": 0, "-=": 0, "*=": 1, "/=": 1}.get(write.operator, held)
            if not (self._never_runs(write) or _equals(self._fold(write).value, unmoved)):
                moves.append(write)
        # A bound on a weight that nothing else changes has nothing to do.
        others = [write for write in moves if "least_w" not in write.code]
        return others if all(write.operator == ":" for write in others) else moves

    def reached(self, roots: Iterable[Variable], shown: bool = False) -> set[Any]:
        """Return the variables, settings and groups that the roots depend on.

        If `shown`, leave out the switches, which the simplified lines do not mention.
        """
        found, waiting = set[Any](), list[Any](roots)
        while waiting:
            if (variable := waiting.pop()) in found:
                continue
            found.add(variable)
            moves = self.moves(variable) if isinstance(variable, tuple) else []
            for write in moves if shown else self._writes(variable):
                folded, is_off = self._fold(write), self._never_runs(write)
                waiting += [write.event] if write.event and (is_off or write in moves) else []
                if shown:
                    names = re.findall(NAME, ast.unparse(folded.node))
                    waiting += map(self._groups[write.group].reaches, names)
                elif not is_off and (write in moves or "least_w" not in write.code):
                    waiting += folded.reads
                found.add(write.group)
        return found

    def simplified(self, write: _Write) -> str:
        """Return the line as it was typed, less the terms that are switched off."""
        text, node = write.line.typed or write.line.text, self._fold(write).node
        if write.line.section in _FORMULAS or ast.dump(node) == ast.dump(_parsed(write.code)):
            return text
        start, _, end = text.rpartition(write.code)
        return start + ast.unparse(node) + end

    def _writes(self, variable: Any) -> list[_Write]:
        writes = self.writes.get(variable, [])
        starts = [write for write in writes if write.line.section == "start"]
        return [w for w in writes if w is not starts[0]] if len(starts) > 1 else writes  # the 0

    def _add_line(self, group: Group, line: Line) -> None:
        typed = line._replace(text=line.typed or line.text)
        name, operator, code = line.key, ":", typed.code.strip()
        if equation := line.equation:
            is_sum = "summed" in equation.flags and group.ends
            name, operator = equation.name, "+=" if equation.differential or is_sum else ":"
        elif line.section in _FORMULAS:
            code = line.text
        elif match := line.assigned and re.fullmatch(r"(\w+) ?([-+*/%]*=)(.*)", typed.text):
            name, operator, code = match[1], match[2], match[3].strip()
        if code:
            write = _Write(group.name, line, operator, code, group.trigger_of(line))
            self.writes[group.event_decided_by(line) or group.reaches(name)].append(write)

    def _never_runs(self, write: _Write) -> bool:
        return write.event is not None and _equals(self._value(write.event), False)

    def _value(self, variable: Variable) -> Any:
        writes = self._writes(variable)
        if variable[1].startswith("!"):
            conditions = (write for write in writes if write.line.section == "threshold")
            return (
                False if any(_equals(self._fold(w).value, False) for w in conditions) else UNKNOWN
            )
        if variable in self._stored or len(writes) != 1 or writes[0].operator not in "=:":
            return self._steady.get(variable, UNKNOWN)
        return self._fold(writes[0]).value

    def _fold(self, write: _Write) -> Folded:
        def in_formula(node: ast.expr) -> Folded | None:
            if isinstance(node, ast.Attribute | ast.Name):
                name = ast.unparse(node).lower()
                return Folded(node, self._known.get(name, UNKNOWN), frozenset([name]))
            return None

        def in_code(node: ast.expr) -> Folded | None:
            if isinstance(node, ast.Call) and (
                table := _TABLE_FORMULAS.get(ast.unparse(node.func))
            ):
                rate = fold(_parsed(table), in_formula)
                return rate if _equals(rate.value, 0) else Folded(node, UNKNOWN, rate.reads)
            if not isinstance(node, ast.Name):
                return None
            if node.id == "inf":
                return Folded(node, math.inf, frozenset())
            value = self._value(variable := self._groups[write.group].reaches(node.id))
            is_switch = _equals(value, 0) or value is True or variable in self._steady
            shown = ast.Constant(value) if is_switch and value is not UNKNOWN else node
            return Folded(shown, value, frozenset([variable]))

        if write not in self._folded:
            node = _parsed(write.code)
            self._folded[write] = Folded(node, UNKNOWN, frozenset())  # if it mentions itself
            look_up = in_formula if write.line.section in _FORMULAS else in_code
            self._folded[write] = fold(node, look_up)
        return self._folded[write]


@functools.lru_cache(4096)
def _parsed(code: str) -> ast.expr:
    try:
        return ast.parse(code, mode="eval").body
    except SyntaxError:  # which is reported when the part runs
        return ast.Tuple([ast.Name(name) for name in re.findall(NAME, code)])
