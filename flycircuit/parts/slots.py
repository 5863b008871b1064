"""Which part goes where: the built-in ones, unless a circuit has its own."""

from collections.abc import Mapping
from typing import NamedTuple

from flycircuit.errors import FlycircuitError, unknown
from flycircuit.parts import given
from flycircuit.parts.apl import APL
from flycircuit.parts.kc import KC
from flycircuit.parts.language import equations_of, mentioned
from flycircuit.parts.mbon import DEPRESSION, MBON
from flycircuit.parts.part import Dynamic, Neuron, Part, Population, Projection, Rule, expect
from flycircuit.parts.pn import PN
from flycircuit.parts.soft_wta import SOFT_WTA

BUILT_IN: dict[str, Part] = {"pn": PN, "kc": KC, "apl": APL, "plasticity": SOFT_WTA}
SLOTS = dict.fromkeys(("pn", "kc", "apl"), Neuron) | dict.fromkeys(
    ("plasticity", "pn_kc", "kc_apl", "apl_kc"), Rule
)
_WEIGHTS_ALONE = SOFT_WTA.replace(
    adds={}, name=SOFT_WTA.name, twin=SOFT_WTA.twin, precision="single"
)


class Placed(NamedTuple):
    """A part in a group, with the `owner` that declares its parameters in the circuit's `table`."""

    part: Dynamic
    owner: Part
    table: str
    bears_single: bool = False  # whether it, or the rule that adds it, declares single precision

    @property
    def label(self) -> str:
        name = self.part.name or self.owner.name
        return f"the {self.table} part" + (f" {name!r}" if name not in (None, self.table) else "")


class Site(NamedTuple):
    """A population or, with a source and a target as its `ends`, a projection."""

    placed: list[Placed]
    ends: tuple[str, ...] = ()


def declares(parts: Mapping[str, Part], slot: str, ability: str) -> bool:
    """Return whether the cell in this slot declares the ability."""
    part = parts.get(slot, BUILT_IN[slot])
    return isinstance(part, Neuron) and part.can(ability)


def streams(parts: Mapping[str, Part]) -> bool:
    """Return whether the circuit runs freely, with no reset between its inputs."""
    return declares(parts, "apl", "runs_freely")


def is_built_in(slot: str, part: Part) -> bool:
    """Return whether the part is the slot's default, under whatever name and layout."""
    default = BUILT_IN.get(slot)
    claims = ("twin", "precision", "declares")
    return part == default and all(getattr(part, n, 0) == getattr(default, n, 0) for n in claims)


def has_bias(parts: Mapping[str, Part]) -> bool:
    """Whether the KC's b is the Model's bias, and no parameter or variable of the same name."""
    kc = parts.get("kc", KC)
    own = "b" in kc.declared or "b" in equations_of(kc.lines)
    return "b" in mentioned(kc.lines) and not own


def place(parts: Mapping[str, Part], learning: bool, dopamine: bool) -> dict[str, Site]:
    """Each group of the network by name, with the parts that run in it."""

    def placed(part: Dynamic, owner: Part, table: str) -> Placed:
        return Placed(part, owner, table, part.precision == "single")

    def slot(table: str, default: Part) -> Placed:
        part = parts.get(table, default)
        return placed(expect(Dynamic, part, table), part, table)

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
        sites["MBON"] = Site([placed(MBON, MBON, "mbon")])
        sites["KC_MBON"] = Site([placed(DEPRESSION, DEPRESSION, "mbon")], ("KC", "MBON"))
    for name, part in parts.items():
        if isinstance(part, Projection):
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
