"""Experiments on a fly, run on a model in Brian2, and the scorecard that compares the two."""

from flycircuit.plausibility.card import scorecard
from flycircuit.plausibility.rules import score_rule

__all__ = ["score_rule", "scorecard"]
