"""Find the parts that a file names. Its copy of their equations is a record, and never runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

from flycircuit.errors import FlycircuitError
from flycircuit.parts.parameter import Parameter
from flycircuit.parts.part import DEFINED, SHIPPED, Part

_REMEDY = "define it as it was before you load this, or pass --parts FILE.py"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Absent(Part):
    """A part that only a file's record describes. It has parameters, but no lines to run."""

    kept: dict[str, Any]

    def __post_init__(self) -> None:
        self._identity(), self.declared

    @cached_property
    def record(self) -> dict[str, Any]:
        return self.kept

    @cached_property
    def declared(self) -> dict[str, Parameter]:
        return {
            name: Parameter(unit=unit) if isinstance(unit, str) else Parameter(options=tuple(unit))
            for name, unit in self.kept["units"].items()
        }


def entry_for(part: Part) -> Mapping[str, Any] | str:
    """What a file keeps of a part: the record of a user's, and the name of one of ours."""
    return str(part.name) if SHIPPED.get(str(part.name)) == part else part.record


def find_part(slot: str, entry: Mapping[str, Any] | str) -> Part:
    """The part that Python has defined for a file's entry, which is a record or a bare name."""
    if isinstance(entry, str):
        named = [part for part in (*DEFINED, *SHIPPED.values()) if part.name == entry]
        if not named:
            raise FlycircuitError(f"the part {entry!r:.40} for {slot} is missing; {_REMEDY}")
        return named[-1]
    try:
        absent = Absent(kept=dict(entry), name=entry.get("name"))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise FlycircuitError(f"the record of the part for {slot} is damaged") from error
    return next((part for part in reversed(DEFINED) if part == absent), absent)


def require_parts(parts: Mapping[str, Part]) -> None:
    """Say which part is missing, or has changed since it was saved."""
    for slot, part in parts.items():
        if isinstance(part, Absent):
            name = f"{part.name!r:.40} " if part.name else ""
            raise FlycircuitError(f"the part {name}for {slot} {_fate(part)}; {_REMEDY}")


def _fate(absent: Absent) -> str:
    def described(part: Part) -> list[str]:
        return part.record["lines"] + [f"{n} in {unit}" for n, unit in part.record["units"].items()]

    def likeness(part: Part) -> float:
        if part.name and absent.name:
            return float(part.name == absent.name)
        ours, theirs = (" ".join(described(own)).split() for own in (part, absent))
        return SequenceMatcher(None, ours, theirs).ratio()

    kin = [part for part in reversed(DEFINED) if part.record["kind"] == absent.record["kind"]]
    nearest = max(kin, key=likeness, default=None)
    if nearest is None or likeness(nearest) < 0.7:
        return "is missing"
    then, now = described(absent), described(nearest)
    changes = [f'it had "{line:.100}"' for line in then if line not in now][:1]
    changes += [f'it now has "{line:.100}"' for line in now if line not in then][:1]
    return f"has changed since it was saved: {', and '.join(changes) or 'its lines have moved'}"
