"""The parts of the circuit `streaming`, which docs/hashing.md explains."""

from flycircuit.parts.streaming.apl import APL
from flycircuit.parts.streaming.kc import KC
from flycircuit.parts.streaming.prototypes import PROTOTYPES
from flycircuit.parts.streaming.whitened import WHITENED

__all__ = ["APL", "KC", "PROTOTYPES", "WHITENED"]
