"""A network's text, assembled into Brian2 objects."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import brian2
import numpy as np

from flycircuit.errors import FlycircuitError
from flycircuit.parts.language import NAME, Group, Line
from flycircuit.spiking import checks
from flycircuit.spiking.noise import keyed_uniform
from flycircuit.spiking.shape import Shape

_BEGINNINGS = ("new_trial", "next_trial", "new_frame")  # events that come before all else in a step


@dataclass(frozen=True)
class BrianCircuit:
    """The Brian2 objects of a circuit. `network.run(trial_duration)` presents the next stimulus.

    Any further population or projection is in `network`, by its name.
    """

    PN: brian2.NeuronGroup
    KC: brian2.NeuronGroup
    APL: brian2.NeuronGroup
    PN_KC: brian2.Synapses
    KC_APL: brian2.Synapses
    APL_KC: brian2.Synapses
    network: brian2.Network
    trial_duration: brian2.Quantity
    onset: brian2.Quantity  # of the stimulus, within a trial
    source: Any = field(default=None, repr=False)  # its model, trials and seed

    def set(self, values: Mapping[str, Any]) -> None:
        """Set variables by names such as "KC.theta", in SI units."""
        for name, value in values.items():
            owner, variable = locate(self.network, name)
            setattr(owner, f"{variable}_", value)


def locate(network: brian2.Network, name: str) -> tuple[Any, str]:
    """The object that holds a variable such as "PN_KC.w", and Brian2's name for the variable."""
    group, variable = name.split(".")
    owner = network[group]
    return owner, _alias(variable) if _alias(variable) in owner.variables else variable


def assemble(
    shape: Shape,
    tables: Mapping[str, np.ndarray],
    ends: Mapping[str, np.ndarray],
    compiled: bool = False,
) -> brian2.Network:
    """Return the shape's groups as a Brian2 network. `ends` has each one's sources and targets.

    Unless it is for the `compiled` program, all is in double precision, and synapses each keep a
    delay, for users to set.
    """
    network, clock = brian2.Network(name="network"), brian2.Clock(shape.dt * brian2.second, "clock")
    # A table's row is a trial or a frame. TimedArray wants a time, so each row counts as a second.
    namespace = {"keyed_uniform": keyed_uniform} | {
        name: brian2.TimedArray(np.asarray(rows, float), dt=brian2.second, name=name)
        for name, rows in tables.items()
    }
    for group in sorted(shape.groups.values(), key=lambda group: bool(group.ends)):
        checks.check_noise(group)
        singles = _singles(group, shape) if compiled else []
        if group.ends:
            singles += map(_alias, list(singles))
            group = _without_clashes(group, shape.groups)
        checks.check_names(group)
        method = next((line.text for line in group.section("method")), "euler")
        shared = {"name": group.name, "clock": clock, "namespace": namespace, "method": method}
        shared["dtype"] = {name: np.float32 for name in singles if name in group.equations}
        with checks.blaming(group):
            if group.ends:
                cells = [network[end] for end in group.ends]
                built = _projection(group, cells, ends[group.name], compiled, shared)
            else:
                built = _population(group, shape, shared)
            # Synapses read their cells' variables before the cells' own statements clear them.
            if statements := _text(group.section("each_step")):
                built.run_regularly(statements, when="after_resets", order=int(not group.ends))
            if any(map(_is_held_for_a_step, group.lines)):
                _hold_after_start(built, order=5 + bool(group.ends))
        checks.check_lines(group, built)
        network.add(built)
    if shape.unread:
        raise FlycircuitError(shape.unread)
    return network


def _singles(group: Group, shape: Shape) -> list[str]:
    """List a group's variables of single precision.

    What cells learn stays double, since it grows by tiny steps.
    """
    if group.name not in shape.single:
        return []
    learning = [] if group.ends else shape.learning
    return [
        name
        for name, equation in group.equations.items()
        if equation.unit not in ("integer", "boolean")
        and not equation.flags & {"shared", "summed"}
        and f"{group.name}.{name}" not in learning
    ]


def _is_held_for_a_step(line: Line) -> bool:
    return bool(line.part and line.equation and "constant over dt" in line.equation.flags)


def _hold_after_start(built: Any, order: int) -> None:
    """Work out what is (constant over dt) again, since Brian2 does so before a trial's start."""
    updater = built.subexpression_updater
    # Brian2 needs the shared ones first, which include the trial's clock.
    statements = updater.abstract_code.splitlines()
    statements.sort(key=lambda statement: not built.variables[statement.split()[0]].scalar)
    updater.abstract_code = "\n".join(statements)
    built.run_regularly(updater.abstract_code, when="before_start", order=order)


def _population(group: Group, shape: Shape, shared: dict[str, Any]) -> brian2.NeuronGroup:
    size = shape.cells[group.name]
    conditions = {event: _text(group.section("threshold"), event) for event in group.events}
    actions = {event: _text(group.section("reset"), event) for event in group.events}
    actions["new_trial"] = _text(group.section("start"))
    cells = brian2.NeuronGroup(
        size,
        _text(group.section("equations")),
        threshold=conditions.pop("spike", None),
        reset=actions.pop("spike", None) or None,
        refractory=_text(group.section("refractory")) or False,
        events=conditions,
        **shared,
    )
    for event, statements in actions.items():
        if statements:
            cells.run_on_event(event, statements)
    for event, resetter in cells.resetter.items():
        if event in _BEGINNINGS:
            resetter.when, resetter.order = "before_start", 2 + (event == "new_frame")
        elif "stimulus" in group.equations and "new_frame" in conditions:
            # An input's trace takes a spike in before the synapses read it, as their target does.
            resetter.when = "before_synapses"
    for event in conditions.keys() & _BEGINNINGS:
        cells.set_event_schedule(event, when="before_start", order=1)
    return cells


def _projection(
    group: Group, cells: list[Any], ends: np.ndarray, undelayed: bool, shared: dict[str, Any]
) -> brian2.Synapses:
    on_pre, on_post = (
        {line.key: _text(group.section(side), line.key) for line in group.section(side)}
        for side in ("on_pre", "on_post")
    )
    on_event = {pathway: group.event_of(pathway) for pathway in on_pre | on_post}
    if start := _text(group.section("start")):
        on_pre["rest"], on_event["rest"] = start, "new_trial"
    synapses = brian2.Synapses(
        *cells,
        _text(group.section("equations")) or None,
        on_pre=on_pre,
        on_post=on_post,
        on_event=on_event,
        delay=dict.fromkeys(on_pre, 0 * brian2.ms) if undelayed else None,
        **shared,
    )
    for name in (name for name, event in on_event.items() if event in _BEGINNINGS):
        pathway = getattr(synapses, name)
        pathway.when, pathway.order = "before_start", 4
    synapses.connect(i=ends[0], j=ends[1])
    return synapses


def _text(lines: Iterable[Line], key: str | None = None) -> str:
    """The lines as one text. Conditions must all hold."""
    own = [line for line in lines if key in (None, line.key)]
    if own and own[0].section == "threshold":
        return " and ".join(f"({line.text})" for line in own)
    return "\n".join(line.text for line in own)


def _without_clashes(group: Group, groups: Mapping[str, Group]) -> Group:
    """Brian2 lets no synapse share a name with its cells, but parts are written apart."""
    theirs = {name for end in group.ends for name in groups[end].equations}
    clashing = {
        name
        for name, own in group.equations.items()
        if (name in theirs or name.endswith(("_pre", "_post"))) and "summed" not in own.flags
    }

    def rename(match: re.Match[str]) -> str:
        derivative, name = match[1] or "", match[0].removeprefix(match[1] or "")
        return derivative + (_alias(name) if name in clashing else name)

    words = re.compile(rf"^(d)\w+(?= ?/ ?dt ?=)|{NAME}")
    lines = (
        line._replace(text=words.sub(rename, line.text), typed=line.typed or line.text)
        if line.code or line.equation
        else line
        for line in group.lines
    )
    return replace(group, lines=tuple(lines))


def _alias(name: str) -> str:
    return f"{name}_of_synapse"
