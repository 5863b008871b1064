"""The parts that a circuit is made of: your own, and the built-in ones to start from.

A part is text in Brian2's language, with its parameters. docs/parts.md says what each is given.
"""

from flycircuit.parts import adult, slots, streaming  # noqa: F401 (make the rest of our parts)
from flycircuit.parts.fly.apl import APL
from flycircuit.parts.fly.kc import KC
from flycircuit.parts.fly.mbon import DEPRESSION, MBON
from flycircuit.parts.fly.pn import PN
from flycircuit.parts.fly.soft_wta import SOFT_WTA
from flycircuit.parts.part import DEFINED, SHIPPED, Neuron, Parameter, Population, Projection, Rule
from flycircuit.parts.twin import Twin

__all__ = [
    "APL",
    "DEPRESSION",
    "KC",
    "MBON",
    "PN",
    "SOFT_WTA",
    "Neuron",
    "Parameter",
    "Population",
    "Projection",
    "Rule",
    "Twin",
]

SHIPPED.update((part.name, part) for part in DEFINED if part.name)
DEFINED.clear()  # from here on, it has only users' parts
