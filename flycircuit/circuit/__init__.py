"""A Circuit: the parts, cells and parameters that both engines run."""

from flycircuit.circuit.circuit import Circuit

__all__ = ["Circuit"]
