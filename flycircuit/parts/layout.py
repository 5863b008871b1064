"""Join a circuit's parts with what they are given, into the whole text of each group."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flycircuit.errors import FlycircuitError
from flycircuit.kinds import Choice, Flag, Number
from flycircuit.parts import given
from flycircuit.parts.clock import from_onset, times_to_move
from flycircuit.parts.language import NAME, Group, Line, Variable, equations_of, mentioned
from flycircuit.parts.parameter import Parameter
from flycircuit.parts.part import Dynamic, Part, Projection
from flycircuit.parts.slots import Placed, Site, place
from flycircuit.units import brian_unit

_STREAM = 2**20  # more than the steps of a trial, so that each rand() has numbers of its own


@dataclass(frozen=True)
class Network:
    """Variables go by names such as "KC.theta", and their values are in SI units."""

    groups: dict[str, Group]
    sizes: dict[str, int]  # the cells or the synapses of each group
    wiring: dict[str, np.ndarray]  # of each projection, targets × sources
    values: dict[str, Any]  # and "dt". What synapses have learned is shaped as their wiring.
    single: frozenset[str] = frozenset()  # the groups that may run in single precision

    @property
    def tables(self) -> list[str]:
        read = {n for g in self.groups.values() for n in mentioned(g.lines) - g.equations.keys()}
        return [name for name in given.TABLES if name in read]

    @property
    def learning(self) -> list[str]:
        """The learned variables that a run changes."""
        learned = [f"{g.name}.{name}" for g in self.groups.values() for name in g.learned]
        return sorted(changed(self.groups).intersection(learned))


def lay_out(
    parts: Mapping[str, Part],
    *,
    learning: bool = False,
    dopamine: bool = False,
    signed: bool = False,
    carry: bool = False,
    by_cell: Collection[str] = (),
) -> dict[str, Group]:
    """The network's groups by name. `by_cell` has the parameters that differ from cell to cell."""
    sites, streams = place(parts, learning, dopamine), itertools.count(1)
    groups = {}
    for name, site in sites.items():
        lines = [line for placed in site.placed for line in _own_lines(placed, by_cell)]
        lines += _synapse_duties(name, site, lines) if site.ends else _cell_duties(name, lines)
        bears_single = all(placed.bears_single for placed in site.placed)
        groups[name] = Group(name, tuple(lines), site.ends, bears_single)
    moving = _moving_back(groups, times_to_move(groups, carry))
    for name, group in groups.items():
        groups[name] = replace(group, lines=(*_seeded(group, streams), *moving[name]))

    wanted = {("APL", "level")}  # is always recorded
    for group in groups.values():
        wanted |= set(map(group.reaches, mentioned(group.lines) | group.equations.keys()))
    groups = {name: _completed(group, wanted) for name, group in groups.items()}

    if not (signed and "off" in groups["PN"].events):
        if signed:
            raise FlycircuitError(
                'the input has negative values, but the pn part has no event "off"'
            )
        groups = {name: _without_off(group) for name, group in groups.items()}
    return groups


def changed(groups: Mapping[str, Group]) -> set[str]:
    """The variables, by names such as "KC.b", that a statement or an equation changes."""
    names = set()
    for group in groups.values():
        names |= {group.reaches(line.assigned) for line in group.lines if line.assigned}
        names |= {(group.name, name) for name, own in group.equations.items() if own.differential}
    return {".".join(pair) for pair in names}


def _own_lines(placed: Placed, by_cell: Collection[str]) -> Iterator[Line]:
    """The part's lines, with a value and a declaration for each parameter that they use."""
    lines, part = placed.part.lines, placed.label
    yield from (line._replace(part=part) for line in lines)
    defined, computed = equations_of(lines), placed.part.constants
    used = mentioned(lines) | defined.keys()
    for name, parameter in placed.owner.declared.items():
        if name in used and name not in computed:
            dotted = f"{placed.table}.{name}"
            yield Line("parameters", dotted, name, part, name)
            if name not in defined:
                flags = "constant" if dotted in by_cell else "shared, constant"
                flags = "" if name in placed.part.learned else f" ({flags})"
                yield Line("equations", f"{name} : {_unit(parameter)}{flags}", "", part, name)


def _unit(parameter: Parameter) -> str:
    kind = parameter.kind()
    if isinstance(kind, Choice):
        raise FlycircuitError("a parameter with options can be used only in a part's constants")
    if isinstance(kind, Number):
        return brian_unit(kind.dimension)
    return "boolean" if isinstance(kind, Flag) else "integer"


def _cell_duties(name: str, lines: list[Line]) -> list[Line]:
    """Keep the trial's time, and keep silenced cells and KCs that are not released from firing."""
    offered = [given.TRIALS, *_offered(name).values()]
    reserved = {own for part in offered for own in equations_of(part.lines)} - given.MAY_BE_DEFINED
    for line in lines:
        if line.equation and line.equation.name in reserved:
            raise FlycircuitError(line.fault(f"flycircuit uses the name {line.equation.name} here"))
    gate = "alive > 0 and released > 0" if name == "KC" else "alive > 0"
    events = {line.key for line in lines if line.section == "threshold"}
    gates = [Line("threshold", gate, event) for event in ("spike", "off") if event in events]
    return [*given.TRIALS.lines, *gates]


def _synapse_duties(name: str, site: Site, lines: list[Line]) -> list[Line]:
    """Give the synapses a weight, and keep that of PN→KC from going below its least."""
    if name in ("KC_APL", "APL_KC"):
        return []
    owner, table = site.placed[0].owner, site.placed[0].table
    duties, unit = [Line("learned", "w"), Line("constants", "1.0", "w")], "1"
    if isinstance(owner, Projection):
        if owner.matrix is None:
            duties[1] = Line("parameters", f"{table}.weight", "w")
        unit = _unit(owner.one_weight)
    if "w" not in equations_of(lines):
        duties.append(Line("equations", f"w : {unit}"))
    if name == "PN_KC":
        writers = dict.fromkeys((line.section, line.key) for line in lines if line.assigned == "w")
        duties += [Line(at, "w = clip(w, least_w_post, inf)", key) for at, key in writers]
    return duties


def _moving_back(groups: Mapping[str, Group], times: list[Variable]) -> dict[str, list[Line]]:
    """Each group's lines that move stored times back, as a trial goes on from the last one."""
    lines: dict[str, list[Line]] = {name: [] for name in groups}
    event = Line("threshold", "step == 0 and trial >= resets", "next_trial")
    for name, variable in times:
        if ends := groups[name].ends:
            lines[name].append(Line("on_pre", f"{variable} -= trial_steps_pre * dt", "move_back"))
            lines[name].append(Line("on_event", "next_trial", "move_back"))
        else:
            lines[name].append(Line("reset", f"{variable} -= trial_steps * dt", "next_trial"))
        lines[ends[0] if ends else name].append(event)
    return {name: list(dict.fromkeys(own)) for name, own in lines.items()}


def _seeded(group: Group, streams: Iterator[int]) -> Iterator[Line]:
    """Have random numbers and `t` follow the trial, so that no split of a run can change them."""
    noises: dict[str, str] = {}
    suffix = "_post" if group.ends else ""  # a synapse may have a `step` or a `key` of its own
    flags = {flag for equation in group.equations.values() for flag in equation.flags}
    stages = "event-driven" in flags or any(m.text != "euler" for m in group.section("method"))

    def uniform() -> str:
        return f"keyed_uniform(key{suffix}, {cell}, step{suffix} + {next(streams) * _STREAM})"

    def normal() -> str:
        return f"(sqrt(-2 * log({uniform()})) * cos(2 * pi * {uniform()}))"

    def rewrite(match: re.Match[str]) -> str:
        word = re.sub(r"\W", "", match[0])
        if word in ("rand", "randn"):
            return uniform() if word == "rand" else normal()
        if re.fullmatch(r"xi(_\w+)?", word):
            return noises.setdefault(word, f"({normal()} / sqrt(dt))")
        return from_onset(word, suffix, within_step=stages and bool(line.equation))

    for line in group.lines:
        cell = "i * N_post + j" if group.ends else "i"
        if line.equation and "shared" in line.equation.flags:
            cell = "0"
        code = re.sub(rf"\brandn? ?\( ?\)|{NAME}", rewrite, line.code)
        if code != line.code and line.part:  # the engine's own lines go by the run's clock
            start, _, end = line.text.rpartition(line.code)
            line = line._replace(text=start + code + end, typed=line.text)
        yield line


def _offered(name: str) -> Mapping[str, Dynamic]:
    return given.TO_ALL_CELLS | given.TO_CELLS.get(name, {})


def _completed(group: Group, wanted: set[tuple[str, str]]) -> Group:
    """The group with all that it is given, and with the statements that begin a trial."""
    offered = given.TO_SYNAPSES.get(group.name, {}) if group.ends else _offered(group.name)
    lines, names = list(group.lines), {name for at, name in wanted if at == group.name}
    while lacking := (names | mentioned(lines)) & offered.keys() - equations_of(lines).keys():
        lines += offered[min(lacking)].lines
    group = replace(group, lines=tuple(lines))
    zeros = {"boolean": "False", "integer": "0", "1": "0"}
    units = {name: group.equations[name].unit for name in group.state}
    resets = [f"{name} = {zeros.get(unit, f'0 * ({unit})')}" for name, unit in units.items()]
    if group.section("refractory"):
        resets += ["lastspike = -1e4 * second", "not_refractory = True"]
    return replace(group, lines=(*(Line("start", text) for text in resets), *lines))


def _without_off(group: Group) -> Group:
    def is_off(line: Line) -> bool:
        if group.name == "PN":
            return line.key == "off" and line.section in ("threshold", "reset")
        from_pns = group.ends[:1] == ("PN",) and line.section in ("on_pre", "on_event")
        return from_pns and group.event_of(line.key) == "off"

    return replace(group, lines=tuple(line for line in group.lines if not is_off(line)))
