"""The tables of a circuit's equations and of its parts' citations."""

import pandas as pd

from flycircuit.circuit import Circuit
from flycircuit.circuit.inputs import OLSEN_EXPONENT, OLSEN_HALF_MAXIMUM, OLSEN_SUPPRESSION
from flycircuit.parts import given
from flycircuit.parts.language import Line
from flycircuit.parts.layout import Group, lay_out
from flycircuit.parts.slots import place

SYMBOLS = {
    "x": "the input to a PN",
    "alive": "0 for a silenced cell and otherwise 1",
    "released": "0 while the KCs are held silent and otherwise 1",
    "matched": "1 if apl.matching is 0, and otherwise a KC's sum of weight * (use + 0.3) to the "
    "power apl.matching, scaled to a mean of 1, where use is a glomerulus's mean excitation by "
    "DoOR's odours over that of all glomeruli",
    "eta": "the learning rate of the weights, which falls to 0 through training",
    "eta_b": "the learning rate of the biases",
    "least_w": "0 with plasticity.nonnegative and otherwise no bound",
    "replayed": "true only if the PNs' spikes are given",
    "keyed_uniform": "a uniform random number between 0 and 1",
    "regime": "the parameters under readout, or in training those under learning",
}
_TRANSFORMS = {
    "none": "x = r",
    "unit": "x = r / norm(r)",
    "receptors": "x = r / pn.gain",
    "pn_rates": "x = max(r, -pn.spontaneous) / pn.gain",
    "olsen": (
        f"x = r**{OLSEN_EXPONENT:g} / (r**{OLSEN_EXPONENT:g} + "
        f"({OLSEN_HALF_MAXIMUM:g} * Hz)**{OLSEN_EXPONENT:g} + "
        f"({OLSEN_SUPPRESSION:.5g} * sum(r))**{OLSEN_EXPONENT:g}), with any r below 0 taken as 0"
    ),
}
_ROLES = {
    "equations": "dynamics",
    "threshold": "{key} when",
    "reset": "after {key}",
    "refractory": "refractory",
    "on_pre": "at a presynaptic {event}",
    "on_post": "at a postsynaptic {event}",
    "each_step": "after each step",
    "start": "at the start",
    "constants": "where",
    "method": "integration",
}


def equation_table(circuit: Circuit, learning: bool, dopamine: bool) -> pd.DataFrame:
    """The lines that Brian2 runs, less those that keep the trials' time."""
    signed = "pn" not in circuit.parts and circuit.input.transform in ("unit", "none")
    frozen, whole = (
        lay_out(circuit.parts, learning=on, dopamine=dopamine, signed=signed)
        for on in (False, learning)
    )
    rows = [("PN", "from a stimulus r", _TRANSFORMS[circuit.input.transform])]
    if circuit.pn.spontaneous:
        rows.append(("PN", "added at all times", "x += pn.spontaneous / pn.gain"))
    for name, group in whole.items():
        always = _described(frozen[name]) if name in frozen else []
        for role, text in _described(group):
            when = role if (role, text) in always else f"in training, {role}"
            rows.append((" → ".join(group.ends) or name, when, text))
    return pd.DataFrame(rows, columns=["group", "role", "equation"])


def citation_table(circuit: Circuit, learning: bool, dopamine: bool) -> pd.DataFrame:
    cited: dict[str, str] = {}
    for site in place(circuit.parts, learning, dopamine).values():
        for part, owner, table, _ in site.placed:
            for own in (part, owner):
                if own.citation:
                    cited[own.name or table] = own.citation
    return pd.DataFrame(cited.items(), columns=["part", "citation"])


def _described(group: Group) -> list[tuple[str, str]]:
    keeping_time = (given.TRIALS, *given.TO_ALL_CELLS.values(), given.TO_CELLS["PN"]["x"])
    hidden = {line for part in keeping_time for line in part.lines}
    rows = []
    for section, role in _ROLES.items():
        for line in group.section(section):
            if line not in hidden and _says_something(line):
                text = line.typed or line.text
                text = f"{line.key} = {text}" if section == "constants" else text
                rows.append((role.format(key=line.key, event=group.event_of(line.key)), text))
    return rows


def _says_something(line: Line) -> bool:
    """Not a bare declaration, a start at 0, or the stand-in for a weight that a model brings."""
    if line.equation:
        return bool(line.equation.expression)
    if line.part:
        return True
    return line.section not in ("start", "threshold") and line.key != "w"
