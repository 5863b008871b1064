"""What `t` means in a part: the time from the stimulus's onset.

So `t` runs back as each trial begins. A time that a part has stored, as in `previous = t`, must
move back with it if it outlasts its trial. Otherwise `t - previous` would be wrong.
"""

import ast
import re
from collections.abc import Mapping
from math import nan

from flycircuit.errors import FlycircuitError
from flycircuit.parts.language import Group, Line, Variable

_TIMES = re.compile("(t|t_in_timesteps|lastspike)(?:_pre|_post)?|(lastupdate)")  # Brian2's own
_SIGNALS = ("sin", "cos", "exp")  # what these make of t is no time
_ROUNDS = 8  # the longest chain of copies of a time that is followed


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
        equation, pace = group.equations.get(name), times.paces.get(variable, 0)
        if not (equation and equation.stored and variable in times.read):
            continue
        if pace and name in group.learned:
            cause = f"{name} keeps a time, but t begins anew in each trial; take it out of learned="
            raise FlycircuitError(line.fault(cause))
        against_t = variable in times.absolute and equation.unit == "second"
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
