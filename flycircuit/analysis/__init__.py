"""Analyses: functions from arrays to numbers and tables. None runs a simulation.

Codes are trials × KCs: dense, sparse or labelled, and binary or graded. A Recording stands for its
KCs' spike counts during the stimulus. Two arguments are paired trial by trial, by position.
"""

from flycircuit.analysis.circuit import coverage, reachable_kcs, spike_costs
from flycircuit.analysis.codes import (
    compare_codes,
    dimensionality,
    lifetime_sparseness,
    overlap,
    population_sparseness,
    reliability,
    retrieval_score,
    similarity_preservation,
    stimulus_correlations,
    unused_kcs,
)
from flycircuit.analysis.comparison import compare
from flycircuit.analysis.responses import responded, responders

__all__ = [
    "compare",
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
