"""The parts of the circuit `adult`."""

from flycircuit.parts.adult.homeostasis import HOMEOSTASIS
from flycircuit.parts.adult.local_apl import LOCAL_APL
from flycircuit.parts.adult.pn import DYNAMIC_PN, LN, LN_PN, PN_LN

__all__ = ["DYNAMIC_PN", "HOMEOSTASIS", "LN", "LN_PN", "LOCAL_APL", "PN_LN"]
