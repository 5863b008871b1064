"""Counter-based random numbers for Brian2: SplitMix64's mixer on a trial's key, a cell and a step.

With no generator to keep, a trial's spikes cannot depend on chunks, jobs or the caller's seeds.
Each cell has a stream to itself, so a lesion downstream leaves the PNs' spikes as they were.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import brian2
import numpy as np
from brian2 import DimensionMismatchError, Equations, Function, get_unit, second
from brian2.core.namespace import DEFAULT_CONSTANTS, DEFAULT_FUNCTIONS, DEFAULT_UNITS
from brian2.equations.unitcheck import check_units_statements
from brian2.parsing.expressions import is_boolean_expression, parse_expression_dimensions
from numpy.typing import ArrayLike

from flycircuit.parts.equations import NAME, STATEMENTS, Group, Line, mentioned
from flycircuit.spiking.shape import Shape
from flycircuit.support.errors import FlycircuitError, unknown

# Counter-based random numbers for Brian2: SplitMix64's mixer on a trial's key, a cell and a step.
#
# With no generator to keep, a trial's spikes cannot depend on chunks, jobs or the caller's seeds.
# Each cell has a stream to itself, so a lesion downstream leaves the PNs' spikes as they were.

_CPP = """
static inline double keyed_uniform(double key, int cell, int step) {
    uint64_t z = ((uint64_t)(uint32_t)cell << 32) | (uint32_t)step;
    z = z * 0x9E3779B97F4A7C15ULL + (int64_t)key;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
    z = (z ^ (z >> 31)) >> 12 | 0x3FF0000000000000ULL;
    union { uint64_t bits; double from_1_to_2; } number = {z};  // a conversion would not vectorise
    return number.from_1_to_2 - (1 - 0.5 / 4503599627370496.0);
}
"""
_CYTHON = """
cdef double keyed_uniform(double key, int cell, int step):
    cdef unsigned long long z = (<unsigned long long><unsigned int>cell << 32) | <unsigned int>step
    z = z * 0x9E3779B97F4A7C15ULL + <unsigned long long>key
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return (((z ^ (z >> 31)) >> 12) + 0.5) / 4503599627370496.0
"""


def uniform(key: ArrayLike, cell: ArrayLike, step: ArrayLike) -> np.ndarray:
    """A number strictly between 0 and 1 for each cell."""
    cells, steps = (np.atleast_1d(n).astype(np.uint32).astype(np.uint64) for n in (cell, step))
    z = ((cells << 32) | steps) * 0x9E3779B97F4A7C15 + np.asarray(key).astype(np.uint64)
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return (((z ^ (z >> 31)) >> 12) + 0.5) / 2.0**52


keyed_uniform = Function(
    uniform, arg_units=[1, 1, 1], return_unit=1, arg_types=["float", "integer", "integer"]
)
keyed_uniform.implementations.add_implementation("numpy", uniform)
keyed_uniform.implementations.add_implementation("cpp", _CPP, name="keyed_uniform")
keyed_uniform.implementations.add_implementation("cython", _CYTHON, name="keyed_uniform")


# -- A network's text, assembled into Brian2 objects.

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
        check_noise(group)
        singles = _singles(group, shape) if compiled else []
        if group.ends:
            singles += map(_alias, list(singles))
            group = _without_clashes(group, shape.groups)
        check_names(group)
        method = next((line.text for line in group.section("method")), "euler")
        shared = {"name": group.name, "clock": clock, "namespace": namespace, "method": method}
        shared["dtype"] = {name: np.float32 for name in singles if name in group.equations}
        with blaming(group):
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
        check_lines(group, built)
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


# -- Have Brian2 check a group one line at a time, so that a mistake is told by part and line.

# Brian2 takes these for itself without saying so, or passes them to the compiler as they are.
_RESERVED = """
j lastspike lastupdate delay name clock order when active source target start stop spikes events
state variables equations namespace auto bool case char const default delete do double float goto
long new short signed static switch this union unsigned void asm catch enum explicit export extern
friend inline mutable operator private protected public register sizeof struct template
throw typedef typename using virtual volatile xor true false
"""


def check_names(group: Group) -> None:
    for line in group.section("equations"):
        with _at(line):
            if line.equation and (name := line.equation.name) in _RESERVED.split():
                raise ValueError(f"Brian2 reserves the name {name}; choose another")
            Equations(line.text)


def check_noise(group: Group) -> None:
    """Refuse what Brian2's Euler method does: noise that is not simply added to an equation."""
    lines = group.section("equations")
    noisy = [line for line in lines if re.search(r"\bxi(_\w+)?\b", line.typed)]
    for count, line in enumerate(noisy, 1):
        text = "\n".join(own.typed if own in noisy[:count] else own.text for own in lines)
        with _at(line):
            if Equations(text).stochastic_type == "multiplicative":
                raise ValueError("Euler's method cannot take noise that varies with t or the state")


def check_lines(group: Group, built: Any) -> None:
    """Check the names that each line uses, and its units, against the `built` Brian2 object."""
    known = {*built.variables, *built.namespace, *DEFAULT_UNITS, *DEFAULT_FUNCTIONS}
    known.update(DEFAULT_CONSTANTS)
    for at, line in enumerate(group.lines):
        if not line.code:
            continue
        so_far = _beside(line, group.lines[: at + 1]) if line.section in STATEMENTS else [line]
        # Brian2 takes any new name that is assigned for a temporary. One never read is a slip.
        later = mentioned(_beside(line, group.lines[at + 1 :]))
        temporary = {own.assigned for own in so_far[:-1]} | ({line.assigned} & later)
        with _at(line):
            if strangers := mentioned([line]) - known - temporary:
                names = [*group.equations, *sorted(built.variables)]
                raise unknown("name", min(strangers), [n for n in names if n[0] != "_"])
            variables = {**built.variables, **built.resolve_all(mentioned(so_far) & known, {})}
            if line.section in STATEMENTS:
                check_units_statements("\n".join(own.text for own in so_far), variables)
            else:
                _check_expression(line, variables)


@contextmanager
def blaming(group: Group) -> Iterator[None]:
    """Put any other of Brian2's objections to a group in one line."""
    try:
        yield
    except Exception as error:
        raise refusal(group, error) from error


def refusal(group: Group, error: BaseException) -> FlycircuitError:
    cause = " ".join(str(_first_cause(error)).split())
    for line in group.lines:
        quoted = line.equation and re.search(rf"['\"]{line.equation.name}['\"]", cause)
        if line.part and (quoted or line.section == "method"):
            return FlycircuitError(line.fault(cause))
    parts = " or ".join(dict.fromkeys(line.part for line in group.lines if line.part))
    return FlycircuitError(f"Brian2 refuses {parts:.120}: {cause:.240}")


def _beside(line: Line, lines: Iterable[Line]) -> list[Line]:
    return [own for own in lines if (own.section, own.key) == (line.section, line.key)]


def _check_expression(line: Line, variables: dict[str, Any]) -> None:
    code = line.code.strip()
    found = parse_expression_dimensions(code, variables)
    if equation := line.equation:
        needed = Equations(line.text)[equation.name].dim
        needed = needed / second.dim if equation.differential else needed
    elif is_boolean_expression(code, variables):
        return
    elif line.section == "threshold":
        raise ValueError('it must be a condition, such as "v > 1"')
    else:
        needed = second.dim
    if found != needed:
        raise ValueError(f"the units do not fit: it has {_unit(found)}, and needs {_unit(needed)}")


@contextmanager
def _at(line: Line) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Brian2 raises many kinds
        first = _first_cause(error)
        cause = " ".join(str(getattr(first, "msg", first)).split())
        if isinstance(first, DimensionMismatchError):
            cause = f"the units do not fit: {' against '.join(map(_unit, first.dims))}"
        raise FlycircuitError(line.fault(cause)) from error


def _first_cause(error: BaseException) -> BaseException:
    """Brian2 wraps an error in others, which may leave its reason out."""
    while error.__cause__:
        error = error.__cause__
    return error


def _unit(dimension: Any) -> str:
    return "no unit" if dimension.is_dimensionless else repr(get_unit(dimension))
