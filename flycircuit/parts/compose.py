"""Join a circuit's parts into the whole text of each group, and check and analyse the result.

- `lay_out` adds to the parts' lines all that they are given: time, seeds, lesions and resets.
- `check_groups`, `unread_input` and `check_time_step` find parts that would not run as they read.
  Names and units are left for Brian2 to check.
- `time_constants` and `mean_effects` evaluate the equations as a trial begins, without Brian2.
"""

import ast
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any

import numpy as np

from flycircuit.parts import given
from flycircuit.parts.equations import (
    NAME,
    Group,
    Line,
    Variable,
    equations_of,
    from_onset,
    mentioned,
    times_to_move,
)
from flycircuit.parts.part import Dynamic, Parameter, Part, Projection
from flycircuit.parts.slots import Placed, Site, place
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.units import UNITS, brian_unit
from flycircuit.support.validators import Choice, Flag, Number

_STREAM = 2**20  # more than the steps of a trial, so that each rand() has numbers of its own

# A lesion acts through these, so a synapse that left one out could not be cut.
_GAINS = {"KC_APL": ("charge", "apl.input_gain"), "APL_KC": ("strength", "apl.gain")}
_LOOP = ("PN_KC", "APL_KC", "KC_APL")  # the projections that every circuit has
_XI = r"\bxi(?:_\w+)?\b"

# The fewest steps that a time constant must span. The other methods are stable at any step.
_LEAST_STEPS = {"euler": 2, "heun": 2, "milstein": 2, "rk2": 2, "rk4": 1}
_MOST_ROUNDING = 0.05  # of a refractory period, which Brian2 rounds down to whole steps
_MISTAKES = ArithmeticError, SyntaxError, TypeError, ValueError, RecursionError  # Brian2 names them
_FUNCTIONS: dict[str, Any] = {
    "int": lambda x: np.trunc(1.0 * x),
    "exprel": lambda x: np.where(x == 0, 1.0, np.expm1(x) / x),
    "timestep": lambda time, dt: np.floor(time / dt + 1e-3),
    **dict.fromkeys(given.TABLES, lambda *_: 0.0),
}


@dataclass
class Network:
    """The groups with their sizes, wiring and values. Values go by names such as "KC.b", in SI."""

    groups: dict[str, Group]
    sizes: dict[str, int]  # the cells or the synapses of each group
    wiring: dict[str, np.ndarray]  # of each projection, targets × sources
    values: dict[str, Any]  # and "dt". What synapses have learned is shaped as their wiring.
    single: frozenset[str] = frozenset()  # the groups that may run in single precision

    @functools.cached_property
    def taus(self) -> dict[str, dict[str, np.ndarray]]:
        """Each group's `time_constants`."""
        return {name: time_constants(self, name) for name in self.groups}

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
    """Return the groups by name. `by_cell` has the parameters that differ from cell to cell."""
    sites, streams = place(parts, learning, dopamine), itertools.count(1)
    groups = {}
    for name, site in sites.items():
        lines = [line for placed in site.placed for line in _lines_of_part(placed, by_cell)]
        lines += (
            _lines_for_synapses(name, site, lines) if site.ends else _lines_for_cells(name, lines)
        )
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
    """Return the variables, by names such as "KC.b", that a statement or an equation changes."""
    names = set()
    for group in groups.values():
        names |= {group.reaches(line.assigned) for line in group.lines if line.assigned}
        equations = group.equations.values()
        names |= {(group.name, equation.name) for equation in equations if equation.differential}
    return {".".join(pair) for pair in names}


def check_groups(groups: Mapping[str, Group]) -> None:
    """Refuse parts that do not fit their slots, and name the line at fault."""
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


def time_constants(network: Network, group: str) -> dict[str, np.ndarray]:
    """Return each differential equation's time constants in seconds: NaN where it does not decay.

    A time constant is one over the slope of the equation against its own variable.
    """
    equations = [(line.equation, line) for line in network.groups[group].lines]
    changing = {
        equation.name: line for equation, line in equations if equation and equation.differential
    }
    start = _InitialState(network, group) if changing else {}
    return {name: _time_constant(start, name, line) for name, line in changing.items()}


def check_time_step(network: Network, group: str) -> None:
    """Refuse a step that is too coarse for any one cell or synapse."""
    text, dt, taus = network.groups[group], network.values["dt"], network.taus[group]
    method = next((line.text for line in text.section("method")), "euler")
    least = _LEAST_STEPS.get(method, 0)
    for line in text.section("equations"):
        if (equation := line.equation) and "event-driven" not in equation.flags:
            shortest = np.fmin.reduce(taus.get(equation.name, np.nan), axis=None, initial=np.inf)
            if shortest < least * dt * (1 - 1e-4):
                cause = (
                    f"its time constant, {shortest * 1e3:.3g} ms, must span "
                    f"{'two steps' if least == 2 else 'a step'} of simulation.dt = {dt * 1e3:g} "
                    'ms; shorten dt, or set a method= such as "exponential_euler"'
                )
                raise FlycircuitError(line.fault(cause))
    for line in text.section("refractory"):
        periods = np.atleast_1d(_InitialState(network, group).value(line))
        if periods.dtype != bool:  # or it is a condition
            kept = np.floor(periods / dt + 1e-3) * dt
            for cell in np.flatnonzero(periods - kept > _MOST_ROUNDING * periods):
                cause = (
                    f"{periods[cell] * 1e3:.3g} ms would run as {kept[cell] * 1e3:g} ms; make it a "
                    f"multiple of simulation.dt = {dt * 1e3:g} ms, or shorten dt"
                )
                raise FlycircuitError(line.fault(cause))


def mean_effects(network: Network, name: str) -> list[tuple[str, str | None, np.ndarray]] | None:
    """Return what a projection does on average, or None unless that is linear and at once.

    Each effect is an input of the target's twin, the source's variable (None for its spikes), and
    the matrix of targets × sources that turns the one into the other.
    """
    group, start = network.groups[name], _InitialState(network, name)
    changing = changed(network.groups)
    effects: dict[tuple[str, str | None], Any] = defaultdict(float)

    def varies(word: str) -> bool:
        owner, variable = group.reaches(word)
        equation = network.groups[owner].equations.get(variable)
        if not equation or (owner == name and not equation.stored):
            return False  # no variable, or a subexpression whose own line is judged
        return f"{owner}.{variable}" in changing or f"{owner}.{variable}" not in network.values

    def as_matrix(by_synapse: Any) -> np.ndarray:
        matrix = np.zeros(network.wiring[name].shape)
        matrix[network.wiring[name]] = by_synapse
        return matrix

    for line in group.lines:
        if not line.code or (line.section == "on_pre" and group.event_of(line.key) == "off"):
            continue
        owner, variable = group.written_by(line) or (name, "")
        read = set(filter(varies, mentioned([line])))
        increment = re.match(r"\w+ ?([-+])=(.*)", line.text)
        on_spike = line.section == "on_pre" and group.event_of(line.key) == "spike"
        if line.equation and "summed" in line.equation.flags:
            if len(read) != 1 or not (word := read.pop()).endswith("_pre"):
                return None
            sums = []
            for start[word] in (1.0, 0.0, -2.0):
                sums.append(start.value(line))
            if np.any(sums[1]) or not np.allclose(sums[2], -2 * sums[0]):
                return None
            effects[variable, word.removesuffix("_pre")] += as_matrix(sums[0])
        elif (
            on_spike and increment and variable in network.groups[owner].equations and owner != name
        ):
            added = Line("on_pre", f"added = {increment[1]}({increment[2]})")
            if str(line.assigned).endswith("_pre") or any(map(varies, mentioned([added]))):
                return None
            effects[f"{variable}_input", None] += as_matrix(start.value(added))
        elif read or not (on_spike or line.equation):
            return None
        elif on_spike:  # a temporary value
            start[str(line.assigned)] = start.value(line)
    return [(*key, matrix) for key, matrix in effects.items()]


def _lines_of_part(placed: Placed, by_cell: Collection[str]) -> Iterator[Line]:
    """Yield the part's lines, with a value and a declaration for each parameter that they use."""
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


def _lines_for_cells(name: str, lines: list[Line]) -> list[Line]:
    """Keep the trial's time, and keep silenced cells and KCs that are not released from firing."""
    offered = [given.TRIALS, *_offered(name).values()]
    reserved = {
        variable for part in offered for variable in equations_of(part.lines)
    } - given.MAY_BE_DEFINED
    for line in lines:
        if line.equation and line.equation.name in reserved:
            raise FlycircuitError(line.fault(f"flycircuit uses the name {line.equation.name} here"))
    gate = "alive > 0 and released > 0" if name == "KC" else "alive > 0"
    events = {line.key for line in lines if line.section == "threshold"}
    gates = [Line("threshold", gate, event) for event in ("spike", "off") if event in events]
    return [*given.TRIALS.lines, *gates]


def _lines_for_synapses(name: str, site: Site, lines: list[Line]) -> list[Line]:
    """Give the synapses a weight, and keep that of PN→KC from going below its least."""
    if name in ("KC_APL", "APL_KC"):
        return []
    owner, table = site.placed[0].owner, site.placed[0].table
    added, unit = [Line("learned", "w"), Line("constants", "1.0", "w")], "1"
    if isinstance(owner, Projection):
        if owner.matrix is None:
            added[1] = Line("parameters", f"{table}.weight", "w")
        unit = _unit(owner.one_weight)
    if "w" not in equations_of(lines):
        added.append(Line("equations", f"w : {unit}"))
    if name == "PN_KC":
        writers = dict.fromkeys((line.section, line.key) for line in lines if line.assigned == "w")
        added += [Line(at, "w = clip(w, least_w_post, inf)", key) for at, key in writers]
    return added


def _moving_back(groups: Mapping[str, Group], times: list[Variable]) -> dict[str, list[Line]]:
    """Return each group's lines that move stored times back, as a trial follows the last one."""
    lines: dict[str, list[Line]] = {name: [] for name in groups}
    event = Line("threshold", "step == 0 and trial >= resets", "next_trial")
    for name, variable in times:
        if ends := groups[name].ends:
            lines[name].append(Line("on_pre", f"{variable} -= trial_steps_pre * dt", "move_back"))
            lines[name].append(Line("on_event", "next_trial", "move_back"))
        else:
            lines[name].append(Line("reset", f"{variable} -= trial_steps * dt", "next_trial"))
        lines[ends[0] if ends else name].append(event)
    return {name: list(dict.fromkeys(lines[name])) for name in groups}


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
    """Return the group with all that it is given, and with the statements that begin a trial."""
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
    """Drop the PNs' event "off" and its pathways, which only negative inputs need."""

    def is_off(line: Line) -> bool:
        if group.name == "PN":
            return line.key == "off" and line.section in ("threshold", "reset")
        from_pns = group.ends[:1] == ("PN",) and line.section in ("on_pre", "on_event")
        return from_pns and group.event_of(line.key) == "off"

    return replace(group, lines=tuple(line for line in group.lines if not is_off(line)))


@functools.lru_cache(maxsize=32)
def _unread_input(parts: tuple[tuple[str, Part], ...]) -> str:
    frozen, learning = (lay_out(dict(parts), learning=on, dopamine=on) for on in (False, True))
    if ("PN", "!spike") not in _downstream_of([("PN", "x")], frozen):
        return _unread_message(frozen, [("PN", "x")], "the stimulus")
    for name in _LOOP:
        if ("KC", "!spike") not in _downstream_of(inputs := _delivered(frozen[name]), frozen):
            return _unread_message(frozen, inputs, name)
    # An added projection may serve a rule alone, and a cell that never fires may only record.
    for name, group in learning.items():
        if group.ends and name not in _LOOP and "spike" in learning[group.ends[1]].events:
            moved = _downstream_of(inputs := _delivered(group), learning)
            if inputs and not any(effect.startswith("!") for _, effect in moved):
                return _unread_message(learning, inputs, name)
    return ""


def _unread_message(groups: Mapping[str, Group], inputs: list[Variable], source: str) -> str:
    """Return the message for inputs that lead to no spike."""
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


def _downstream_of(inputs: list[Variable], groups: Mapping[str, Group]) -> set[Variable]:
    """Find each variable, and each event such as "!spike", that depends on the inputs."""
    effects = defaultdict(set)
    for group in groups.values():
        for line in group.lines:
            causes = {*map(group.reaches, mentioned([line])), group.trigger_of(line)}
            if effect := group.event_decided_by(line) or group.written_by(line):
                for cause in causes:
                    effects[cause].add(effect)
    moved, fresh = set(inputs), set(inputs)
    while fresh := {effect for cause in fresh for effect in effects[cause]} - moved:
        moved |= fresh
    return moved


def _fault(line: Line, group: Group, groups: Mapping[str, Group]) -> str | None:
    """Return what is wrong with a line, if anything is."""
    if re.search(r"\bpoisson ?\(", line.code):
        return "poisson() cannot follow the trial's seed; use rand() or randn()"
    if cause := _noise_fault(line, group):
        return cause
    if line.section == "equations":
        return _equation_fault(line, group) or _sum_fault(line, group, groups)
    if line.section in ("learned", "constants"):
        name = line.key or line.text
        if not group.stores(name):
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
    if line.section == "method" and len({method.text for method in group.section("method")}) > 1:
        return "another part of this group has another method"
    return None


def _equation_fault(line: Line, group: Group) -> str | None:
    if not (equation := line.equation):
        return 'it is no equation; one ends in its unit, as in "dv/dt = -v / tau : 1"'
    name, flags = equation.name, equation.flags
    if sum(bool(other.equation and other.equation.name == name) for other in group.lines) > 1:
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
        summed = (each.name for each in other.equations.values() if "summed" in each.flags)
        if other is not group and total in map(other.reaches, summed):
            return (
                f"{other.name} sums into {name} too, and Brian2 allows one sum for a variable; "
                "give each a variable of its own, and add those"
            )
    return None


def _noise_fault(line: Line, group: Group) -> str | None:
    """Apply Brian2's rules for noise, which it cannot do for numbers that follow our seed."""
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
    if "xi" in noises and sum("xi" in re.findall(_XI, other.typed) for other in group.lines) > 1:
        return "only one equation may use xi; write xi_1 and xi_2 for separate noises"
    return None


class _InitialState(dict[str, Any]):
    """A group's variables as a trial begins, each worked out when it is asked for."""

    def __init__(self, network: Network, group: str) -> None:
        self._network, self._group = network, network.groups[group]
        size, generator = network.sizes[group], np.random.default_rng(0)
        super().__init__(_FUNCTIONS, dt=network.values["dt"], N=size)
        for side, cells in zip(("N_pre", "N_post"), self._group.ends, strict=False):
            self[side] = network.sizes[cells]
        self["keyed_uniform"] = lambda *_: generator.random(size)  # start= may draw cells' values
        for line in self._group.section("start"):
            self[str(line.assigned)] = self.value(line)
        self["keyed_uniform"] = lambda *_: 0.5  # but noise has no slope

    def __missing__(self, name: str) -> Any:
        network, group = self._network, self._group
        if (dotted := f"{group.name}.{name}") in network.values:
            value = np.asarray(network.values[dotted], float)
            value = value[network.wiring[group.name]] if value.ndim == 2 else value
            return self.setdefault(name, value)
        if name in group.equations:
            lines = (line for line in group.lines if group.written_by(line) == (group.name, name))
            return 0.0 if group.stores(name) else self.value(next(lines))
        if not group.ends and name == "i":
            return np.arange(self["N"])
        if group.ends:
            (cells, variable), of_source = group.reaches(name), name.endswith("_pre") or name == "i"
            if variable in network.groups[cells].equations or name in ("i", "j"):
                cells = group.ends[not of_source]
                by_cell = _InitialState(network, cells)["i" if name in ("i", "j") else variable]
                ends = np.nonzero(network.wiring[group.name])[int(of_source)]
                return self.setdefault(name, by_cell[ends] if np.ndim(by_cell) else by_cell)
        return 10.0 ** UNITS[name][0] if name in UNITS else getattr(np, name, 0.0)

    def value(self, line: Line) -> Any:
        """Return what a line works out, or NaN if it has a mistake, which Brian2 will name."""
        with np.errstate(all="ignore"), suppress(*_MISTAKES):
            return eval(_for_arrays(line), {"__builtins__": {}}, self)  # a part's, never a file's
        return np.nan


def _time_constant(start: Any, variable: str, line: Line) -> np.ndarray:
    value = start[variable]

    def slope(nudge: Any) -> np.ndarray:
        """Return the slope over this nudge, or NaN where rounding hides the change."""
        start[variable] = value + nudge  # past any jump at the start, such as that of int(v > 0)
        before = start.value(line)
        start[variable] = value + 2 * nudge
        change = start.value(line) - before
        start[variable] = value
        return np.where(np.abs(change) > 1e-9 * np.abs(before), change / nudge, np.nan)

    # A variable of any size, such as a concentration, must be nudged by little for that size.
    with np.errstate(all="ignore"):
        fine = slope(np.maximum(1e-6 * np.abs(value), 1e-18))
        slopes = np.where(np.isnan(fine), slope(1e-6), fine) if np.isnan(fine).any() else fine
        return np.where(slopes < 0, -1 / slopes, np.nan)


@functools.lru_cache(maxsize=1024)
def _for_arrays(line: Line) -> CodeType:
    """Compile a line's formula, with and, or and not as NumPy's functions."""

    class Logic(ast.NodeTransformer):
        def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
            name = "logical_and" if isinstance(node.op, ast.And) else "logical_or"
            return functools.reduce(lambda *pair: call(name, *pair), map(self.visit, node.values))

        def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
            is_not = isinstance(node.op, ast.Not)
            return (
                call("logical_not", self.visit(node.operand))
                if is_not
                else self.generic_visit(node)
            )

    def call(name: str, *arguments: ast.expr) -> ast.expr:
        return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])

    tree = ast.Expression(Logic().visit(line.formula or ast.Constant(np.nan)))
    return compile(ast.fix_missing_locations(tree), "<part>", "eval")
