"""Where each value comes from, as the comments of the named circuits' files tell it."""

import itertools
import re
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from flycircuit.circuit import Circuit
from flycircuit.circuit.description import settings_of
from flycircuit.errors import unknown

UNSTATED = "not stated"

_WORD = "(?:measured|fitted|chosen|paper|imposed)"
_BASIS = re.compile(rf"({_WORD}(?:, {_WORD})*)\b[:;,.]? ?(.*)")
_COMMENT = re.compile(r"""(?:[^#"']|"[^"]*"|'[^']*')*#(.*)""")  # the first # outside quotes


@dataclass(frozen=True)
class Entry:
    """One line of a file: its value as written, and its comment."""

    value: Any
    basis: str
    note: str


def nearest_named(circuit: Circuit, based_on: str | None) -> str:
    """`based_on`, or else the named circuit that differs from this one in the fewest values."""
    if based_on is not None:
        if str(based_on).lower() not in Circuit.names():
            raise unknown("circuit", based_on, Circuit.names())
        return based_on.lower()
    own = settings_of(circuit)

    def differences(name: str) -> int:
        named = settings_of(Circuit.load(name))
        return sum(own.get(key) != named.get(key) for key in own.keys() | named.keys())

    return min(Circuit.names(), key=differences)


def entries(name: str) -> dict[str, Entry]:
    """By dotted name in lower case, with those of any circuit that this one extends."""
    text = _text(name)
    tables = tomllib.loads(text)
    found = entries(tables["extends"]) if "extends" in tables else {}
    comments = read_comments(text)
    for table, values in tables.items():
        for key, value in values.items() if isinstance(values, dict) else ():
            comment = comments.get(f"{table}.{key}") or comments.get(table, "")
            marked = _BASIS.fullmatch(comment)
            basis, note = marked.groups() if marked else (UNSTATED, comment)
            found[f"{table}.{key}".lower()] = Entry(value, basis, note)
    return found


def prefaces(name: str) -> dict[str, str]:
    """The comment that opens the circuit's file, and that of any file which it extends."""
    text = _text(name)
    lines = itertools.takewhile(lambda line: line.startswith("#"), text.splitlines())
    own = {name: " ".join(" ".join(line[1:] for line in lines).split())}
    parent = tomllib.loads(text).get("extends")
    return own | (prefaces(parent) if parent else {})


def read_comments(text: str) -> dict[str, str]:
    """The comment after each table's heading and each value. Indented comments continue it."""
    comments: dict[str, str] = {}
    table = name = ""
    for line in text.splitlines():
        if heading := re.match(r"\[([\w.]+)\]", line):
            table = name = heading[1]
        elif key := re.match(r"([\w.]+) *=", line):
            name = f"{table}.{key[1]}"
        elif not line.startswith(" "):
            name = ""
        if name and (comment := _COMMENT.fullmatch(line)):
            comments[name] = f"{comments.get(name, '')} {comment[1].strip()}".strip()
    return comments


def _text(name: str) -> str:
    return (files("flycircuit.models") / f"{name}.toml").read_text(encoding="utf-8")
