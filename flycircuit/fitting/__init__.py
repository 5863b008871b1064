"""Fit parameters to a coding level, to recorded responses, or to a user's own loss."""

from flycircuit.fitting.tuning import Fit, fit

__all__ = ["Fit", "fit"]
