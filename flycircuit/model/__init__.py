"""A circuit with its wiring and weights, and the network that it makes for some trials."""

from flycircuit.model.model import Model

__all__ = ["Model"]
