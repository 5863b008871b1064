"""Read as much of Brian2's language as joining parts needs, and rewrite time and delays in it.

A `Line` is one equation or statement, and a `Group` has all those of a population or a projection.
Brian2 checks the names and the units, when the network is built.

In a part, `t` counts from the stimulus's onset, so it runs back as each trial begins. A time that a
part has stored, as in `previous = t`, must move back with it if it outlasts its trial. Otherwise
`t - previous` would be wrong. `times_to_move` finds such times.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import nan
from typing import NamedTuple

from flycircuit.support.errors import FlycircuitError

NAME = r"(?<![\w.])[A-Za-z_]\w*"
STATEMENTS = ("reset", "on_pre", "on_post", "each_step", "start")  # sections that assign
EXPRESSIONS = ("threshold", "refractory")
Variable = tuple[str, str]  # a group, and one of its variables or, after a "!", of its events

_FLAGS = r" ?\( ?((?:shared|constant|unless|summed|linked|event-|clock-)[a-z ,-]*)\)"
_EQUATION = re.compile(rf"(?:d(\w+) ?/ ?dt|(\w+)) ?(?:=([^:]+))?: ?(.+?)(?:{_FLAGS})?")

_TIMES = re.compile("(t|t_in_timesteps|lastspike)(?:_pre|_post)?|(lastupdate)")  # Brian2's own
_SIGNALS = ("sin", "cos", "exp")  # what these make of t is no time
_ROUNDS = 8  # the longest chain of copies of a time that is followed

MOST_STEPS = 3000  # of a synaptic delay
_BITS = 30  # in each integer of a delay line


class Line(NamedTuple):
    """One equation, condition or statement, and the argument of its part that it came from."""

    section: str
    text: str
    key: str = ""  # the event of a threshold or reset, or the pathway of a synapse's statement
    part: str = ""  # for messages
    typed: str = ""  # for messages, if `text` was rewritten

    def __str__(self) -> str:
        key = "" if self.key in ("", "spike", "pre", "post") else f"[{self.key}]"
        return f"{self.section}{key}: {self.typed or self.text}"

    def fault(self, cause: str) -> str:
        """Return a message that names the part, quotes this line and gives the cause."""
        part = self.part or "what a part is given"
        return f'in {part}, "{self!s:.150}": {cause:.170}'

    @property
    def code(self) -> str:
        """The text that Brian2 evaluates, which leaves out an equation's unit and flags."""
        if self.section == "equations":
            return equation.expression if (equation := self.equation) else ""
        return self.text if self.section in STATEMENTS + EXPRESSIONS else ""

    @property
    def equation(self) -> "Equation | None":
        return _read_equation(self.text) if self.section == "equations" else None

    @property
    def assigned(self) -> str | None:
        match = self.section in STATEMENTS and re.match(r"(\w+) ?[-+*/%]*=", self.text)
        return match[1] if match else None

    @property
    def formula(self) -> ast.expr | None:
        """The value that the line works out. None if it has none, or if it cannot be read."""
        try:
            (tree,) = ast.parse(self.code.strip()).body
        except (SyntaxError, ValueError):
            return None
        if isinstance(tree, ast.AugAssign) and self.assigned:
            return ast.BinOp(ast.Name(self.assigned, ast.Load()), tree.op, tree.value)
        return getattr(tree, "value", None)


class Equation(NamedTuple):
    """The pieces of a line such as "dv/dt = -v / tau : volt (unless refractory)"."""

    name: str
    differential: bool
    expression: str  # empty for a variable that is only declared
    unit: str
    flags: frozenset[str]

    @property
    def stored(self) -> bool:
        """Whether the variable keeps a value, as a subexpression does not."""
        return self.differential or not self.expression


@lru_cache(maxsize=4096)
def _read_equation(text: str) -> Equation | None:
    if not (match := _EQUATION.fullmatch(text)):
        return None
    flags = frozenset(flag.strip() for flag in (match[5] or "").split(","))
    return Equation(match[1] or match[2], bool(match[1]), match[3] or "", match[4], flags)


@dataclass(frozen=True)
class Group:
    """The whole text of a population or, with a source and a target as `ends`, a projection.

    Lines of the sections "constants" and "parameters" say where a variable's value comes from.
    """

    name: str
    lines: tuple[Line, ...]
    ends: tuple[str, ...] = ()
    bears_single: bool = False  # whether all of its parts declare single precision

    @cached_property
    def equations(self) -> dict[str, Equation]:
        return equations_of(self.lines)

    def section(self, *names: str) -> list[Line]:
        return [line for line in self.lines if line.section in names]

    @property
    def events(self) -> list[str]:
        return list(dict.fromkeys(line.key for line in self.section("threshold")))

    @property
    def learned(self) -> list[str]:
        return list(dict.fromkeys(line.text for line in self.section("learned")))

    @property
    def state(self) -> list[str]:
        """The variables that start afresh with each trial."""
        kept = {*self.learned, *(line.key for line in self.section("constants", "parameters"))}
        return [name for name in self.equations if self.stores(name) and name not in kept]

    def stores(self, name: str) -> bool:
        """Return whether the equations declare this variable, and not as a subexpression."""
        return name in self.equations and self.equations[name].stored

    def may_change(self, name: str) -> bool:
        return name in self.state or name in self.learned

    def event_of(self, pathway: str) -> str:
        return {line.key: line.text for line in self.section("on_event")}.get(pathway, "spike")

    def reaches(self, name: str) -> Variable:
        """Return the group and the variable that a name in this group's text stands for."""
        is_summed = name in self.equations and "summed" in self.equations[name].flags
        if not self.ends or (name in self.equations and not is_summed):
            return self.name, name
        return self.ends[not name.endswith("_pre")], re.sub("_(pre|post)$", "", name)

    def written_by(self, line: Line) -> Variable | None:
        """Return the variable to which an equation or a statement of this group gives a value."""
        equation = line.equation
        name = equation.name if equation and equation.expression else line.assigned
        return self.reaches(name) if name else None

    def event_decided_by(self, line: Line) -> Variable | None:
        """Return the event of which a threshold or a refractory period is a condition."""
        return (self.name, f"!{line.key or 'spike'}") if line.section in EXPRESSIONS else None

    def trigger_of(self, line: Line) -> Variable | None:
        """Return the event at which a statement runs, if it waits for one."""
        if line.section in ("on_pre", "on_post"):
            return self.ends[line.section == "on_post"], f"!{self.event_of(line.key)}"
        return (self.name, f"!{line.key}") if line.section == "reset" else None


def split(section: str, text: str, key: str = "") -> list[Line]:
    """Split `text` into lines without comments. An equation goes on until its unit's colon."""
    rows = [row.partition("#")[0] for row in text.splitlines()]
    if section == "equations":
        rows = "".join(row + ("\n" if ":" in row else " ") for row in rows).splitlines()
    elif section in STATEMENTS:
        rows = ";".join(rows).split(";")
    else:
        rows = [" ".join(rows)]
    tidy = (" ".join(row.split()) for row in rows)
    return [Line(section, row, key) for row in tidy if row]


def mentioned(lines: Iterable[Line]) -> set[str]:
    """Return every name in the lines' code."""
    names = {name for line in lines for name in re.findall(NAME, line.code)}
    return names - {"True", "False", "and", "or", "not"}


def equations_of(lines: Iterable[Line]) -> dict[str, Equation]:
    return {equation.name: equation for line in lines if (equation := line.equation)}


def from_onset(word: str, suffix: str, within_step: bool) -> str:
    """Return one of Brian2's own times as it counts from the onset, and any other word as it is.

    Each is a whole number of steps times dt, so its rounding is the same in any trial or job. A
    synapse finds the step in its target, by `suffix`. Methods such as rk4 look `within_step` too.
    """
    if not (match := _TIMES.fullmatch(word)):
        return word
    steps = f"step{suffix} - onset_step{suffix}"
    if match[1] == "t_in_timesteps":
        return f"({steps})"
    if match[1] != "t":  # a past time, which must stay put while rk4 moves t within the step
        return f"(({steps} - timestep(t_in_timesteps * dt - {word}, dt)) * dt)"
    if within_step:
        return f"(trial_time{suffix} + dt / 2 * (timestep(2 * t, dt) - 2 * t_in_timesteps))"
    return f"trial_time{suffix}"


def times_to_move(groups: Mapping[str, Group], carry: bool) -> list[Variable]:
    """Return the stored times to move back, and refuse any that must move but is no plain time."""
    times, movable = _Times(groups), []
    # The shortest lines first, so that a refusal names a stored time and not what follows from it.
    for variable, line in sorted(times.changed_by.items(), key=lambda pair: len(pair[1].code)):
        group, name = groups[variable[0]], variable[1]
        if not (group.stores(name) and variable in times.read):
            continue
        pace = times.paces.get(variable, 0)
        if pace and name in group.learned:
            cause = f"{name} keeps a time, but t begins anew in each trial; take it out of learned="
            raise FlycircuitError(line.fault(cause))
        against_t = variable in times.absolute and group.equations[name].unit == "second"
        if pace == 1 and not against_t:
            movable.append(variable)
        elif carry and (pace or (against_t and line.section != "start")):
            raise FlycircuitError(
                line.fault(
                    f"t runs back at each trial, and {name} cannot follow it while trials carry "
                    f'on; store "{name} = t", and use it only as "t - {name}"'
                )
            )
    return movable


def delayed(groups: Mapping[str, Group], delays: Mapping[str, int]) -> dict[str, Group]:
    """Return the groups with each projection's on_pre put off by its number of steps.

    Brian2's queue of spikes cannot be handed from one chunk of trials to the next, nor emptied as a
    trial begins. So each source cell gets a delay line of ordinary variables, which is carried and
    reset as they are. Each of its bits stands for a time step. An event sets the bit that lies the
    delay ahead, every step shifts the bits down by one, and the synapses hear the event when its
    bit comes to the end.
    """
    groups = dict(groups)
    for name, steps in delays.items():
        projection, source = groups[name], groups[groups[name].ends[0]]
        # The engine's own pathways, which begin a trial, come at once.
        pathways = {line.key: None for line in projection.section("on_pre") if line.part}
        if not pathways:
            raise FlycircuitError(f"{name} has no on_pre, so its delay would have no effect")
        if steps > MOST_STEPS:
            raise FlycircuitError(f"the delay of {name} may span {MOST_STEPS:,} steps at the most")
        if not steps:
            continue
        events = {pathway: projection.event_of(pathway) for pathway in pathways}
        lines = [line for e in dict.fromkeys(events.values()) for line in _delay_line(e, steps)]
        lines = [line for line in lines if line not in source.lines]  # equal delays share a line
        groups[source.name] = replace(source, lines=(*source.lines, *lines))
        arrivals = (
            Line("on_event", _arrival_event(e, steps), pathway) for pathway, e in events.items()
        )
        groups[name] = replace(projection, lines=(*projection.lines, *arrivals))
    return groups


class _Times:
    """How the parts' variables depend on the clock.

    A value's pace is how much it would grow if the clock were put on by 1. That is 1 for a point
    in time, 0 for a length of time or any other value, and NaN for something like t / ms.
    """

    def __init__(self, groups: Mapping[str, Group]) -> None:
        self.paces: dict[Variable, float] = {}
        self.changed_by: dict[Variable, Line] = {}
        self.read: set[Variable] = set()
        self.absolute: set[Variable] = set()  # used beside a time that no difference cancels
        lines = [(group, line) for group in groups.values() for line in group.lines if line.part]
        for _ in range(_ROUNDS):
            before, self.absolute = self.paces, set()
            self.paces = self._next_paces(lines)
            if repr(self.paces) == repr(before):  # as text, since NaN equals nothing
                return
        self.paces = dict.fromkeys(before | self.paces, nan)

    def _next_paces(self, lines: list[tuple[Group, Line]]) -> dict[Variable, float]:
        paces: dict[Variable, float] = {}
        for group, line in lines:
            if not (formula := line.formula):
                continue
            target = group.written_by(line)
            pace = self._pace(formula, group, target)
            if target is None:
                continue
            if pace and not (line.equation and line.equation.differential):
                paces[target] = pace if paces.get(target, pace) == pace else nan
                self.changed_by[target] = line
            elif line.section != "start":
                self.changed_by.setdefault(target, line)
        return paces

    def _pace(self, node: ast.AST, group: Group, target: Variable | None) -> float:
        match node:
            case ast.Name(id=name):
                self.read.add(variable := group.reaches(name))
                if _TIMES.fullmatch(name):
                    return nan if name.startswith("t_in") else 1
                return 0 if variable == target else self.paces.get(variable, 0)
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                first, second = (self._pace(side, group, target) for side in (left, right))
                return first + second if isinstance(sign, ast.Add) else first - second
            case ast.UnaryOp(ast.USub(), operand):
                return -self._pace(operand, group, target)
        paces = [self._pace(child, group, target) for child in ast.iter_child_nodes(node)]
        is_test = isinstance(node, ast.Compare)
        if not (paces[0] != paces[-1] if is_test else any(paces)):
            return 0
        self.absolute |= {group.reaches(n.id) for n in ast.walk(node) if isinstance(n, ast.Name)}
        is_signal = isinstance(node, ast.Call) and getattr(node.func, "id", "") in _SIGNALS
        return 0 if is_test or is_signal else nan


def _arrival_event(event: str, steps: int) -> str:
    return f"{event}_after_{steps}_steps"


def _delay_line(event: str, steps: int) -> Iterator[Line]:
    """Yield what a source cell needs, so that it has a second event `steps` after each `event`."""
    arrival = _arrival_event(event, steps)
    words = [f"{arrival}_{n}" for n in range(steps // _BITS + 1)]
    for word, following in zip(words, [*words[1:], None], strict=True):
        handed_down = f" + {following} % 2 * {2 ** (_BITS - 1)}" if following else ""
        yield Line("equations", f"{word} : integer")
        yield Line("start", f"{word} = 0")
        yield Line("each_step", f"{word} = {word} // 2{handed_down}")
    yield Line("reset", f"{words[-1]} += {2 ** (steps % _BITS)}", event)
    yield Line("threshold", f"{words[0]} % 2 == 1", arrival)
