"""The parts that a circuit is made of: your own, and the built-in ones to start from.

A part is text in Brian2's language, with its parameters. docs/parts.md says what each is given.
"""

from flycircuit.parts import slots  # noqa: F401 (makes the rest of our own parts)
from flycircuit.parts.apl import APL
from flycircuit.parts.kc import KC
from flycircuit.parts.parameter import Parameter
from flycircuit.parts.part import DEFINED, Neuron, Population, Projection, Rule
from flycircuit.parts.pn import PN
from flycircuit.parts.soft_wta import SOFT_WTA

__all__ = ["APL", "KC", "PN", "SOFT_WTA", "Neuron", "Parameter", "Population", "Projection", "Rule"]

DEFINED.clear()  # files name only users' parts
