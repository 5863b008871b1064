"""Put each part in its place in the network, and find the parts that a saved file names.

A slot, such as "kc" or "plasticity", has a built-in part unless the circuit gives another. A file's
copy of a part's equations is only a record by which to know the part again. It never runs.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any, NamedTuple

from flycircuit.parts import given
from flycircuit.parts.equations import equations_of, mentioned
from flycircuit.parts.fly.apl import APL
from flycircuit.parts.fly.kc import KC
from flycircuit.parts.fly.mbon import DEPRESSION, DOPAMINE, MBON
from flycircuit.parts.fly.pn import PN
from flycircuit.parts.fly.soft_wta import SOFT_WTA
from flycircuit.parts.part import (
    DEFINED,
    SHIPPED,
    Dynamic,
    Neuron,
    Parameter,
    Part,
    Population,
    Projection,
    Rule,
    expect,
)
from flycircuit.support.errors import FlycircuitError, unknown

OUTPUT: dict[str, Part] = {"mbon": MBON, "kc_mbon": DEPRESSION}  # only in a run with dopamine
OUTPUT_GROUPS = {"MBON", "KC_MBON", "DAN", *map("_".join, given.LOBE_SYNAPSES)}
BUILT_IN: dict[str, Part] = {"pn": PN, "kc": KC, "apl": APL, "plasticity": SOFT_WTA, **OUTPUT}
SLOTS = dict.fromkeys(("pn", "kc", "apl", "mbon", "dan"), Neuron) | dict.fromkeys(
    ("plasticity", "pn_kc", "kc_apl", "apl_kc", "kc_mbon"), Rule
)
_WEIGHTS_ALONE = SOFT_WTA.replace(
    adds={}, name=SOFT_WTA.name, twin=SOFT_WTA.twin, precision="single"
)
_REMEDY = "define it as it was before you load this, or pass --parts FILE.py"


class Placed(NamedTuple):
    """A part in a group, with the `owner` that declares its parameters in the circuit's `table`."""

    part: Dynamic
    owner: Part
    table: str
    bears_single: bool = False  # whether it, or the rule that adds it, declares single precision

    @property
    def label(self) -> str:
        return label_of(self.table, self.part.name or self.owner.name)


class Site(NamedTuple):
    """A population or, with a source and a target as its `ends`, a projection."""

    placed: list[Placed]
    ends: tuple[str, ...] = ()


def label_of(slot: str, name: str | None) -> str:
    """Return what messages call the part of this name in this slot."""
    return f"the {slot} part" + (f" {name!r}" if name not in (None, slot) else "")


def declares(parts: Mapping[str, Part], slot: str, ability: str) -> bool:
    """Return whether the cell in this slot declares the ability."""
    part = parts.get(slot, BUILT_IN[slot])
    return isinstance(part, Neuron) and part.can(ability)


def streams(parts: Mapping[str, Part]) -> bool:
    """Return whether the circuit runs freely, with no reset between its inputs."""
    return declares(parts, "apl", "runs_freely")


def is_top_k(parts: Mapping[str, Part]) -> bool:
    """Return whether the KCs are known to fire in the order of their drives."""
    cells = ("pn", "kc", "apl")
    is_one_loop = parts.keys() <= {*cells, "plasticity", *output_slots(parts)}
    return is_one_loop and all(declares(parts, slot, "keeps_order") for slot in cells)


def has_dans(parts: Mapping[str, Part]) -> bool:
    """Return whether DANs' spikes teach the MBONs. Otherwise a reinforcer's pulses do."""
    return "dan" in parts and parts["dan"].record["kind"] == "Neuron"  # and no added Population


def output_slots(parts: Mapping[str, Part]) -> list[str]:
    """List the slots whose parts run only with dopamine."""
    return [*OUTPUT, "dan"] if has_dans(parts) else [*OUTPUT]


def table_of(slot: str) -> str:
    """Return the circuit's table that has the parameters of the part in this slot."""
    return "mbon" if slot in OUTPUT else slot.lower()


def is_built_in(slot: str, part: Part) -> bool:
    """Return whether the part is the slot's default, under whatever name and layout."""
    default = BUILT_IN.get(slot)
    claims = ("twin", "precision", "_abilities", "auto")
    return part == default and all(getattr(part, n, 0) == getattr(default, n, 0) for n in claims)


def has_bias(parts: Mapping[str, Part]) -> bool:
    """Return whether the KC's b is the Model's bias, and no parameter or variable of that name."""
    kc = parts.get("kc", KC)
    defines_b = "b" in kc.declared or "b" in equations_of(kc.lines)
    return "b" in mentioned(kc.lines) and not defines_b


def place(parts: Mapping[str, Part], learning: bool, dopamine: bool) -> dict[str, Site]:
    """Return each group of the network by name, with the parts that run in it."""

    def placed(part: Dynamic, owner: Part, table: str) -> Placed:
        return Placed(part, owner, table, part.precision == "single")

    def slot(name: str, default: Part) -> Placed:
        part = parts.get(name, default)
        return placed(expect(Dynamic, part, name), part, table_of(name))

    pn, kc, apl = slot("pn", PN), slot("kc", KC), slot("apl", APL)
    charge = given.CHARGE_INPUT if "u" in mentioned(apl.part.lines) else given.CHARGE_LEVEL
    inhibition = equations_of(kc.part.lines).get("inhibition")
    filters = inhibition and inhibition.differential
    inhibit = given.INHIBIT_BY_SPIKES if filters else given.INHIBIT_BY_LEVEL
    sites = {"PN": Site([pn]), "KC": Site([kc]), "APL": Site([apl])}
    for name, part in parts.items():
        if isinstance(part, Population):
            sites[name] = Site([placed(part.neuron, part, name.lower())])
    populations = {name.casefold(): name for name in sites}

    sites["PN_KC"] = Site([slot("pn_kc", given.DRIVE)], ("PN", "KC"))
    sites["KC_APL"] = Site([slot("kc_apl", charge)], ("KC", "APL"))
    sites["APL_KC"] = Site([slot("apl_kc", inhibit)], ("APL", "KC"))
    if learning:
        default = SOFT_WTA if has_bias(parts) else _WEIGHTS_ALONE
        sites["PN_KC"].placed.append(slot("plasticity", default))
    if dopamine:
        sites["MBON"] = Site([slot("mbon", MBON), placed(DOPAMINE, DOPAMINE, "mbon")])
        sites["KC_MBON"] = Site([slot("kc_mbon", DEPRESSION)], ("KC", "MBON"))
    if dopamine and has_dans(parts):

        def joined(table: str, *offered: Dynamic) -> list[Placed]:
            return [placed(part, part, table) for part in offered]

        mbon = sites["MBON"].placed[0].part
        # A user's MBON with no use for a current hears only the KCs.
        hears = {"current", "lateral", "activation"} & {*equations_of(mbon.lines), *mbon.declared}
        sites["MBON"].placed[1:] = joined("mbon", *[given.TONIC_INPUT] * bool(hears), given.RELEASE)
        sites["KC_MBON"].placed.extend(joined("mbon", given.WIRED))
        sites["DAN"] = Site(
            [slot("dan", MBON), *joined("mbon", given.TONIC_INPUT, given.REINFORCER)]
        )
        for pair, synapse in given.LOBE_SYNAPSES.items():
            if hears or pair != ("MBON", "MBON"):
                sites["_".join(pair)] = Site(joined("dan", synapse), pair)
    for name, part in parts.items():
        if isinstance(part, Projection):
            if name in sites:
                raise FlycircuitError(f"this circuit has a {name} already; choose another name")
            for end in (part.source, part.target):
                if end.casefold() not in populations:
                    raise unknown(f"population of {name}", end, populations.values())
            rules = [part.rule, part.plasticity if learning else None]
            ends = populations[part.source.casefold()], populations[part.target.casefold()]
            sites[name] = Site([placed(rule, part, name.lower()) for rule in rules if rule], ends)

    for rule in [each for site in sites.values() for each in site.placed]:
        for name, added in getattr(rule.part, "adds", {}).items():
            if name not in sites:
                raise unknown(f"group for the {rule.table} part to add to", name, sites)
            expect(Rule if sites[name].ends else Neuron, added, f"what is added to {name}")
            sites[name].placed.append(rule._replace(part=added))
    for site in sites.values():
        for other in site.placed[1:]:
            if getattr(other.part, "delay", None) is not None:
                raise FlycircuitError(
                    f"{other.label} cannot have a delay of its own; give it to the rule that "
                    "delivers the spikes, such as pn_kc, and learning then has it too"
                )
    return sites


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Absent(Part):
    """A part that only a file's record describes. It has parameters, but no lines to run."""

    saved: dict[str, Any]

    def __post_init__(self) -> None:
        self._identity(), self.declared  # reads the record, so that any damage shows at once

    @cached_property
    def record(self) -> dict[str, Any]:
        return self.saved

    @cached_property
    def declared(self) -> dict[str, Parameter]:
        return {
            name: Parameter(unit=unit) if isinstance(unit, str) else Parameter(options=tuple(unit))
            for name, unit in self.saved["units"].items()
        }


def entry_for(part: Part) -> Mapping[str, Any] | str:
    """Return what a file keeps of a part: the record of a user's, or the name of a shipped one."""
    return str(part.name) if SHIPPED.get(str(part.name)) == part else part.record


def find_part(slot: str, entry: Mapping[str, Any] | str) -> Part:
    """Return the part that Python has defined for a file's entry: a record or a bare name."""
    if isinstance(entry, str):
        named = [part for part in (*DEFINED, *SHIPPED.values()) if part.name == entry]
        if not named:
            raise FlycircuitError(f"the part {entry!r:.40} for {slot} is missing; {_REMEDY}")
        return named[-1]
    try:
        absent = Absent(saved=dict(entry), name=entry.get("name"))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise FlycircuitError(f"the record of the part for {slot} is damaged") from error
    return next((part for part in reversed(DEFINED) if part == absent), absent)


def require_parts(parts: Mapping[str, Part]) -> None:
    """Refuse a part that is missing, or has changed since it was saved."""
    for slot, part in parts.items():
        if isinstance(part, Absent):
            name = f"{part.name!r:.40} " if part.name else ""
            raise FlycircuitError(f"the part {name}for {slot} {_what_became_of(part)}; {_REMEDY}")


def _what_became_of(absent: Absent) -> str:
    def described(part: Part) -> list[str]:
        return part.record["lines"] + [f"{n} in {unit}" for n, unit in part.record["units"].items()]

    def likeness(part: Part) -> float:
        if part.name and absent.name:
            return float(part.name == absent.name)
        ours, theirs = (" ".join(described(each)).split() for each in (part, absent))
        return SequenceMatcher(None, ours, theirs).ratio()

    same_kind = [part for part in reversed(DEFINED) if part.record["kind"] == absent.record["kind"]]
    nearest = max(same_kind, key=likeness, default=None)
    if nearest is None or likeness(nearest) < 0.7:
        return "is missing"
    then, now = described(absent), described(nearest)
    changes = [f'it had "{line:.100}"' for line in then if line not in now][:1]
    changes += [f'it now has "{line:.100}"' for line in now if line not in then][:1]
    return f"has changed since it was saved: {', and '.join(changes) or 'its lines have moved'}"
