"""The parts of the circuit `adult`."""

from flycircuit.parts.adult.homeostasis import HOMEOSTASIS
from flycircuit.parts.adult.local_apl import LOCAL_APL
from flycircuit.parts.adult.output import DOPAMINE_NEURON, OUTPUT_NEURON, TIMING_RULE
from flycircuit.parts.adult.pn import DYNAMIC_PN, LN, LN_PN, PN_LN

__all__ = [
    "DOPAMINE_NEURON",
    "DYNAMIC_PN",
    "HOMEOSTASIS",
    "LN",
    "LN_PN",
    "LOCAL_APL",
    "OUTPUT_NEURON",
    "PN_LN",
    "TIMING_RULE",
]
