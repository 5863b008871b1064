"""Refuse parts that do not fit their slots. Names and units are Brian2's to check, at a build."""

import re
from collections.abc import Mapping

from flycircuit.errors import FlycircuitError
from flycircuit.parts.language import Line, mentioned
from flycircuit.parts.layout import Group

# A lesion acts through these, so a synapse that left one out could not be cut.
_GAINS = {"KC_APL": ("charge", "apl.input_gain"), "APL_KC": ("strength", "apl.gain")}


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


def _fault(line: Line, group: Group, groups: Mapping[str, Group]) -> str | None:
    if re.search(r"\bpoisson ?\(", line.code):
        return "poisson() cannot follow the trial's seed; use rand() or randn()"
    if line.section == "equations":
        return _equation_fault(line, group)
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
    methods = {own.text for own in group.section("method")} - {"euler"}
    if methods and re.search(r"\bxi(_\w+)?\b", line.typed):
        return 'xi needs method="euler"'
    return None
