"""As much of Brian2's language as putting parts together needs. Brian2 checks the rest."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

NAME = r"(?<![\w.])[A-Za-z_]\w*"
STATEMENTS = ("reset", "on_pre", "on_post", "each_step", "start")  # sections that assign
EXPRESSIONS = ("threshold", "refractory")
Variable = tuple[str, str]  # the name of its group, and its own

_FLAGS = r" ?\( ?((?:shared|constant|unless|summed|linked|event-|clock-)[a-z ,-]*)\)"
_EQUATION = re.compile(rf"(?:d(\w+) ?/ ?dt|(\w+)) ?(?:=([^:]+))?: ?(.+?)(?:{_FLAGS})?")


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
        match = self.section == "equations" and _EQUATION.fullmatch(self.text)
        if not match:
            return None
        flags = {flag.strip() for flag in (match[5] or "").split(",")}
        return Equation(match[1] or match[2], bool(match[1]), match[3] or "", match[4], flags)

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
    name: str
    differential: bool
    expression: str  # empty for a variable that is only declared
    unit: str
    flags: set[str]

    @property
    def stored(self) -> bool:
        """Whether the variable keeps a value, as a subexpression does not."""
        return self.differential or not self.expression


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
        return [name for name, own in self.equations.items() if own.stored and name not in kept]

    def may_change(self, name: str) -> bool:
        return name in self.state or name in self.learned

    def event_of(self, pathway: str) -> str:
        return {line.key: line.text for line in self.section("on_event")}.get(pathway, "spike")

    def reaches(self, name: str) -> Variable:
        """The group and the variable that a name in this group's text stands for."""
        is_summed = name in self.equations and "summed" in self.equations[name].flags
        if not self.ends or (name in self.equations and not is_summed):
            return self.name, name
        return self.ends[not name.endswith("_pre")], re.sub("_(pre|post)$", "", name)

    def written_by(self, line: Line) -> Variable | None:
        """The variable to which one of this group's equations or statements gives a value."""
        equation = line.equation
        name = equation.name if equation and equation.expression else line.assigned
        return self.reaches(name) if name else None


def split(section: str, text: str, key: str = "") -> list[Line]:
    """The lines of `text` without comments. An equation goes on until the colon of its unit."""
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
    names = {name for line in lines for name in re.findall(NAME, line.code)}
    return names - {"True", "False", "and", "or", "not"}


def equations_of(lines: Iterable[Line]) -> dict[str, Equation]:
    return {equation.name: equation for line in lines if (equation := line.equation)}
