"""Join a circuit's parts with what they are given, into the whole text of each group."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from flycircuit.errors import FlycircuitError
from flycircuit.kinds import Choice, Flag, Number
from flycircuit.parts import given
from flycircuit.parts.language import NAME, Equation, Line, equations_of, mentioned
from flycircuit.parts.parameter import Parameter
from flycircuit.parts.part import Dynamic, Part, Projection
from flycircuit.parts.slots import Placed, Site, place
from flycircuit.units import brian_unit

_STREAM = 2**20  # more than the steps of a trial, so that each rand() has numbers of its own


@dataclass(frozen=True)
class Group:
    """The whole text of a population or, with a source and a target as `ends`, a projection.

    Lines of the sections "constants" and "parameters" say where a variable's value comes from.
    """

    name: str
    lines: tuple[Line, ...]
    ends: tuple[str, ...] = ()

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
        return [name for name, own in self.equations.items() if own.stored and name not in kept]

    def may_change(self, name: str) -> bool:
        return name in self.state or name in self.learned

    def event_of(self, pathway: str) -> str:
        return {line.key: line.text for line in self.section("on_event")}.get(pathway, "spike")

    def reaches(self, name: str) -> tuple[str, str]:
        """The group and the variable that a name in this group's text stands for."""
        if name in self.equations or not self.ends:
            return self.name, name
        return self.ends[not name.endswith("_pre")], re.sub("_(pre|post)$", "", name)


def lay_out(
    parts: Mapping[str, Part],
    *,
    learning: bool = False,
    dopamine: bool = False,
    signed: bool = False,
    by_cell: Collection[str] = (),
) -> dict[str, Group]:
    """The network's groups by name. `by_cell` has the parameters that differ from cell to cell."""
    sites, streams = place(parts, learning, dopamine), itertools.count(1)
    groups = {}
    for name, site in sites.items():
        lines = [line for placed in site.placed for line in _own_lines(placed, by_cell)]
        lines += _synapse_duties(name, site, lines) if site.ends else _cell_duties(name, lines)
        groups[name] = Group(name, tuple(_seeded(lines, bool(site.ends), streams)), site.ends)

    wanted = {("APL", "level")}  # is always recorded
    for group in groups.values():
        summed = (name for name, own in group.equations.items() if "summed" in own.flags)
        wanted |= {(group.ends[name.endswith("_post")], name.rsplit("_")[0]) for name in summed}
        wanted |= set(map(group.reaches, mentioned(group.lines)))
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
    owner, table = site.placed[0][1:]
    duties, unit = [Line("learned", "w"), Line("constants", "1.0", "w")], "1"
    if isinstance(owner, Projection):
        duties[1] = Line("parameters", f"{table}.weight", "w")
        unit = _unit(owner.declared["weight"])
    if "w" not in equations_of(lines):
        duties.append(Line("equations", f"w : {unit}"))
    if name == "PN_KC":
        writers = dict.fromkeys((line.section, line.key) for line in lines if line.assigned == "w")
        duties += [Line(at, "w = clip(w, least_w_post, inf)", key) for at, key in writers]
    return duties


def _seeded(lines: Iterable[Line], synaptic: bool, streams: Iterator[int]) -> Iterator[Line]:
    """Have random numbers and `t` follow the trial, so that no split of a run can change them."""
    noises: dict[str, str] = {}

    def uniform() -> str:
        return f"keyed_uniform(key, {cell}, step + {next(streams) * _STREAM})"

    def normal() -> str:
        return f"(sqrt(-2 * log({uniform()})) * cos(2 * pi * {uniform()}))"

    def rewrite(match: re.Match[str]) -> str:
        word = re.sub(r"\W", "", match[0])
        if word in ("rand", "randn"):
            return uniform() if word == "rand" else normal()
        if re.fullmatch(r"xi(_\w+)?", word):
            return noises.setdefault(word, f"({normal()} / sqrt(dt))")
        if re.fullmatch("lastspike(_pre|_post)?|lastupdate", word):
            return f"({word} - t + trial_time)"
        return "trial_time" if word == "t" else match[0]

    for line in lines:
        cell = "i * N_post + j" if synaptic else "i"
        if line.equation and "shared" in line.equation.flags:
            cell = "0"
        code = re.sub(rf"\brandn? ?\( ?\)|{NAME}", rewrite, line.code)
        if code != line.code:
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
    group = Group(group.name, tuple(lines), group.ends)
    zeros = {"boolean": "False", "integer": "0", "1": "0"}
    units = {name: group.equations[name].unit for name in group.state}
    resets = [f"{name} = {zeros.get(unit, f'0 * ({unit})')}" for name, unit in units.items()]
    if group.section("refractory"):
        resets += ["lastspike = -1e4 * second", "not_refractory = True"]
    return Group(group.name, (*(Line("start", text) for text in resets), *lines), group.ends)


def _without_off(group: Group) -> Group:
    def is_off(line: Line) -> bool:
        if group.name == "PN":
            return line.key == "off" and line.section in ("threshold", "reset")
        from_pns = group.ends[:1] == ("PN",) and line.section in ("on_pre", "on_event")
        return from_pns and group.event_of(line.key) == "off"

    return Group(group.name, tuple(line for line in group.lines if not is_off(line)), group.ends)
