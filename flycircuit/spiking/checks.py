"""Have Brian2 check a group one line at a time, so that a mistake is told by part and line."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from brian2 import DimensionMismatchError, Equations, get_unit, second
from brian2.core.namespace import DEFAULT_CONSTANTS, DEFAULT_FUNCTIONS, DEFAULT_UNITS
from brian2.equations.unitcheck import check_units_statements
from brian2.parsing.expressions import is_boolean_expression, parse_expression_dimensions

from flycircuit.errors import FlycircuitError, unknown
from flycircuit.parts.language import STATEMENTS, Group, Line, mentioned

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
