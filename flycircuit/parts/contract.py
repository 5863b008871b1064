"""Refuse parts that do not fit their slots. Names and units are Brian2's to check, at a build."""

import functools
import re
from collections import defaultdict
from collections.abc import Mapping

from flycircuit.errors import FlycircuitError
from flycircuit.parts.language import Group, Line, Variable, mentioned
from flycircuit.parts.layout import lay_out
from flycircuit.parts.part import Part

# A lesion acts through these, so a synapse that left one out could not be cut.
_GAINS = {"KC_APL": ("charge", "apl.input_gain"), "APL_KC": ("strength", "apl.gain")}
_LOOP = ("PN_KC", "APL_KC", "KC_APL")  # the projections that every circuit has
_XI = r"\bxi(?:_\w+)?\b"


def check_groups(groups: Mapping[str, Group]) -> None:
    for name in ("PN", "KC"):
        if "spike" not in groups[name].events:
            raise FlycircuitError(f"the {name.lower()} part needs a threshold, or it cannot fire")
    for name, (gain, lesion) in _GAINS.items():
        if gain not in mentioned(groups[name].lines):
            raise FlycircuitError(
                f"the {name.lower()} part must use {gain}, through which {lesion} acts"
            )
    for group in groups.values():
        for line in group.lines:
            if cause := _fault(line, group, groups):
                raise FlycircuitError(line.fault(cause))


def unread_input(parts: Mapping[str, Part]) -> str:
    """Say which cell never reads its input, so that a stimulus or a lesion could not move it."""
    return _unread_input(tuple(parts.items()))


@functools.lru_cache(maxsize=32)
def _unread_input(parts: tuple[tuple[str, Part], ...]) -> str:
    frozen, learning = (lay_out(dict(parts), learning=on) for on in (False, True))
    if ("PN", "event spike") not in _moved_by([("PN", "x")], frozen):
        return _unread(frozen, [("PN", "x")], "the stimulus")
    for name in _LOOP:
        if ("KC", "event spike") not in _moved_by(inputs := _delivered(frozen[name]), frozen):
            return _unread(frozen, inputs, name)
    # An added projection may serve a rule alone, and a cell that never fires may only record.
    for name, group in learning.items():
        if group.ends and name not in _LOOP and "spike" in learning[group.ends[1]].events:
            moved = _moved_by(inputs := _delivered(group), learning)
            if inputs and not any(effect.startswith("event ") for _, effect in moved):
                return _unread(learning, inputs, name)
    return ""


def _unread(groups: Mapping[str, Group], inputs: list[Variable], source: str) -> str:
    if not inputs:
        return (
            f"the {source.lower()} part delivers nothing; have it change a variable of its target"
        )
    cells, name = inputs[0]
    return (
        f"in {next((line.part for line in groups[cells].lines if line.part), cells)}, nothing that "
        f"leads to a spike reads {name}, so {source} would have no effect; use {name} in its "
        "equations"
        + ("" if cells == "PN" else f", or have {source} change a variable that they use")
    )


def _delivered(projection: Group) -> list[Variable]:
    """List the variables of cells that a projection changes."""
    written = (projection.written_by(line) for line in projection.lines if line.part)
    return [variable for variable in written if variable and variable[0] in projection.ends]


def _moved_by(inputs: list[Variable], groups: Mapping[str, Group]) -> set[Variable]:
    """Find each variable, and each event such as "event spike", that depends on the inputs."""
    effects = defaultdict(set)
    for group in groups.values():
        for line in group.lines:
            causes, effect = set(map(group.reaches, mentioned([line]))), group.written_by(line)
            if line.section in ("threshold", "refractory"):
                effect = group.name, f"event {line.key or 'spike'}"
            elif line.section == "reset":
                causes.add((group.name, f"event {line.key}"))
            elif line.section in ("on_pre", "on_post"):
                cells = group.ends[line.section == "on_post"]
                causes.add((cells, f"event {group.event_of(line.key)}"))
            if effect:
                for cause in causes:
                    effects[cause].add(effect)
    moved, fresh = set(inputs), set(inputs)
    while fresh := {effect for cause in fresh for effect in effects[cause]} - moved:
        moved |= fresh
    return moved


def _fault(line: Line, group: Group, groups: Mapping[str, Group]) -> str | None:
    if re.search(r"\bpoisson ?\(", line.code):
        return "poisson() cannot follow the trial's seed; use rand() or randn()"
    if cause := _noise_fault(line, group):
        return cause
    if line.section == "equations":
        return _equation_fault(line, group) or _sum_fault(line, group, groups)
    if line.section in ("learned", "constants"):
        name = line.key or line.text
        if not (name in group.equations and group.equations[name].stored):
            return f"the equations must declare {name}, with its unit"
    if line.assigned:
        owner, name = group.reaches(line.assigned)
        if name in groups[owner].equations and not groups[owner].may_change(name):
            return f"{name} is a parameter or a subexpression; to change it, list it in learned="
    if line.section == "reset" and line.key not in group.events:
        return "it has no threshold to follow"
    if line.section in ("on_pre", "on_post"):
        cells, event = group.ends[line.section == "on_post"], group.event_of(line.key)
        if event not in groups[cells].events:
            return f"{cells} has no " + ("threshold" if event == "spike" else f"event {event}")
    if line.section == "method" and len({own.text for own in group.section("method")}) > 1:
        return "another part of this group has another method"
    return None


def _equation_fault(line: Line, group: Group) -> str | None:
    if not (equation := line.equation):
        return 'it is no equation; one ends in its unit, as in "dv/dt = -v / tau : 1"'
    name, flags = equation.name, equation.flags
    if sum(bool(own.equation and own.equation.name == name) for own in group.lines) > 1:
        return f"{name} is defined twice in {group.name}; give one of them another name"
    if "constant" in flags and name in group.state:
        return f"{name} has no value; give it one in parameters"
    if "shared" in flags and name in group.state:
        return f"a shared variable cannot start afresh with each trial; let each cell have {name}"
    if equation.differential and not group.may_change(name):
        return f"{name} is a parameter too; set its first value with start=, or list it in learned="
    return None


def _sum_fault(line: Line, group: Group, groups: Mapping[str, Group]) -> str | None:
    if not (line.equation and "summed" in line.equation.flags and group.ends):
        return None
    total = cells, name = group.reaches(line.equation.name)
    if name in groups[cells].equations and not groups[cells].may_change(name):
        return f"{name} is a parameter or a subexpression of {cells}, and cannot be a sum"
    for other in groups.values():
        summed = (own for own, equation in other.equations.items() if "summed" in equation.flags)
        if other is not group and total in map(other.reaches, summed):
            return (
                f"{other.name} sums into {name} too, and Brian2 allows one sum for a variable; "
                "give each a variable of its own, and add those"
            )
    return None


def _noise_fault(line: Line, group: Group) -> str | None:
    """Brian2's own rules for noise. It cannot apply them to the numbers that follow our seed."""
    equation, draws = line.equation, re.findall(r"\b(randn?) ?\(", line.typed)
    differential = bool(equation and equation.differential)
    euler = all(method.text == "euler" for method in group.section("method"))
    if len(set(draws)) < len(draws) and line.section != "threshold":
        return "Brian2 allows one rand() and one randn() in a line; draw the next in another line"
    if draws and differential and not euler:
        return "this method needs the random number in a subexpression that is (constant over dt)"
    if draws and equation and not (differential or equation.flags & {"constant over dt", "summed"}):
        return "a subexpression with a random number must be flagged (constant over dt)"
    if not (noises := re.findall(_XI, line.typed)):
        return None
    if not (equation and differential) or "event-driven" in equation.flags:
        return f"{noises[0]} belongs in a differential equation that runs at every step"
    if not euler:
        return 'xi works only with method="euler", and only where no variable multiplies it'
    if "xi" in noises and sum("xi" in re.findall(_XI, own.typed) for own in group.lines) > 1:
        return "only one equation may use xi; write xi_1 and xi_2 for separate noises"
    return None
