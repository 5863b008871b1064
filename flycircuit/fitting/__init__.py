"""Tune a circuit's parameters to a coding level or to recorded responses."""

from flycircuit.fitting.search import Fit, fit

__all__ = ["Fit", "fit"]
