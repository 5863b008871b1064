"""Find the lines of a network that act, by folding the values that switch others off.

A product with a 0 reads only that 0, and a variable that nothing moves keeps its start. What the
spikes then still depend on acts. Whatever is not understood here counts as acting.
"""

import ast
import copy
import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from flycircuit.parts.language import EXPRESSIONS, NAME, Line
from flycircuit.parts.layout import Group

Variable = tuple[str, str]  # a group, and one of its variables or, after a "!", of its events
UNKNOWN = object()
_FUNCTIONS = {"__builtins__": {}, "exp": math.exp, "sqrt": math.sqrt, "int": int}
_FUNCTIONS["clip"] = lambda value, low, high: min(max(value, low), high)
_FORMULAS = ("constants", "parameters")
# The engines fill these tables from settings, as if by these formulas.
_TABLES = {
    "etas": "online.learning_rate * plasticity.weights",
    "bias_etas": "online.bias_learning_rate * plasticity.biases",
}


class Folded(NamedTuple):
    node: ast.expr  # with what is switched off left out
    value: Any
    reads: frozenset[Variable | str]  # variables, and settings by dotted name


class _Write(NamedTuple):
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
    for field, held in ast.iter_fields(node):
        children = held if isinstance(held, list) else [held]
        if field != "func" and children and all(isinstance(c, ast.expr) for c in children):
            parts += (folded := [fold(child, look_up) for child in children])
            setattr(node, field, [f.node for f in folded] if held is children else folded[0].node)

    kind = type(getattr(node, "op", node))
    reads = frozenset[Variable | str]().union(*(part.reads for part in parts))
    if kind is ast.IfExp and parts[0].value is not UNKNOWN:
        branch = parts[1 if parts[0].value else 2]
        return branch._replace(reads=branch.reads | parts[0].reads)
    decisive = {ast.Mult: 0, ast.Div: 0, ast.And: False, ast.Or: True}.get(kind)
    if deciding := [p for p in parts[: 1 if kind is ast.Div else None] if _is(p.value, decisive)]:
        causes = frozenset[Variable | str]().union(*(part.reads for part in deciding))
        return Folded(ast.Constant(decisive), decisive, causes)
    if parts and all(part.value is not UNKNOWN for part in parts):
        value = _evaluated(node, parts)
        return Folded(ast.Constant(value) if value in (0, 1) else node, value, reads)

    neutral = {ast.Add: 0, ast.Sub: 0, ast.Mult: 1, ast.Div: 1, ast.And: 1, ast.Or: 0}.get(kind)
    left = [p.node for p in parts if not (type(p.node) is ast.Constant and _is(p.value, neutral))]
    if kind is ast.Sub and left == [parts[1].node]:
        node = ast.UnaryOp(ast.USub(), left[0])
    elif len(left) == 1 < len(parts) and (kind is not ast.Div or left[0] is parts[0].node):
        node = left[0]
    elif isinstance(node, ast.BoolOp):
        node.values = left
    return Folded(node, UNKNOWN, reads)


def _is(value: Any, wanted: Any) -> bool:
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
                self._enter(group, line)
        learned = {(name, own) for name, group in groups.items() for own in group.learned}
        state = {(name, own) for name, group in groups.items() for own in group.state}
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
            is_off = write.event and _is(self._value(write.event), False)
            if not (is_off or _is(self._fold(write).value, unmoved)):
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
                folded = self._fold(write)
                is_off = write.event and _is(self._value(write.event), False)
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

    def _enter(self, group: Group, line: Line) -> None:
        typed = line._replace(text=line.typed or line.text)
        name, operator, code, event = line.key, ":", typed.code.strip(), None
        if equation := line.equation:
            name, operator = equation.name, "+=" if equation.differential else ":"
        elif line.section in _FORMULAS:
            code = line.text
        elif line.section in EXPRESSIONS:
            name = f"!{line.key or 'spike'}"
        elif match := line.assigned and re.fullmatch(r"(\w+) ?([-+*/%]*=)(.*)", typed.text):
            name, operator, code = match[1], match[2], match[3].strip()
        if line.section == "reset":
            event = group.name, f"!{line.key}"
        elif line.section in ("on_pre", "on_post") and group.ends:
            event = group.ends[line.section == "on_post"], f"!{group.event_of(line.key)}"
        variable = group.reaches(name)
        if equation and "summed" in equation.flags and group.ends:
            end, operator = group.ends[not name.endswith("_pre")], "+="
            variable = end, name.rpartition("_")[0]
        if code:
            self.writes[variable].append(_Write(group.name, line, operator, code, event))

    def _value(self, variable: Variable) -> Any:
        writes = self._writes(variable)
        if variable[1].startswith("!"):
            conditions = (write for write in writes if write.line.section == "threshold")
            return False if any(_is(self._fold(w).value, False) for w in conditions) else UNKNOWN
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
            if isinstance(node, ast.Call) and (table := _TABLES.get(ast.unparse(node.func))):
                rate = fold(_parsed(table), in_formula)
                return rate if _is(rate.value, 0) else Folded(node, UNKNOWN, rate.reads)
            if not isinstance(node, ast.Name):
                return None
            if node.id == "inf":
                return Folded(node, math.inf, frozenset())
            value = self._value(variable := self._groups[write.group].reaches(node.id))
            is_switch = _is(value, 0) or value is True or variable in self._steady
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
