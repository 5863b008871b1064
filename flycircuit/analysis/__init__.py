"""Analyses: functions from arrays to numbers and tables. None runs a simulation.

Codes are trials × KCs: dense, sparse or labelled, and binary or graded. A Recording stands for its
KCs' spike counts during the stimulus.
"""

from flycircuit.analysis.agreement import overlap, reliability
from flycircuit.analysis.comparison import compare_codes
from flycircuit.analysis.costs import spike_costs
from flycircuit.analysis.coverage import coverage, reachable_kcs
from flycircuit.analysis.geometry import (
    dimensionality,
    retrieval_score,
    similarity_preservation,
    stimulus_correlations,
)
from flycircuit.analysis.responses import responded, responders
from flycircuit.analysis.sparseness import lifetime_sparseness, population_sparseness, unused_kcs

__all__ = [
    "compare_codes",
    "coverage",
    "dimensionality",
    "lifetime_sparseness",
    "overlap",
    "population_sparseness",
    "reachable_kcs",
    "reliability",
    "responded",
    "responders",
    "retrieval_score",
    "similarity_preservation",
    "spike_costs",
    "stimulus_correlations",
    "unused_kcs",
]
