"""Plots of recordings, codes and circuits. None runs a simulation.

Each draws on the Matplotlib axes `ax`, or on a new figure without one, and returns the axes. Their
examples use these:

>>> from flycircuit import Circuit, Model, Protocol, expected_counts, load_dataset, simulate, train
>>> odours = load_dataset("odours")
>>> model = Model.from_circuit(Circuit.load("fly"), odours)
>>> recording = simulate(model, Protocol(odours, repeats=2), pn_spikes=True)  # doctest: +SKIP

In this comparison, two model flies stand in for recorded ones:

>>> from flycircuit import analysis, cohort
>>> flies = cohort(Circuit.load("fly"), odours.names[60:68], flies=4)  # doctest: +SKIP
>>> comparison = analysis.compare(flies[:2], flies[2:])  # doctest: +SKIP
"""

from flycircuit.plotting.activity import (
    plot_apl,
    plot_correlations,
    plot_psth,
    plot_raster,
    plot_spikes_against_rates,
    plot_tuning,
)
from flycircuit.plotting.circuit import plot_circuit, plot_weights
from flycircuit.plotting.comparison import plot_comparison, plot_pairs
from flycircuit.plotting.lobes import plot_lobes
from flycircuit.plotting.style import letter_panels, styled

__all__ = [
    "letter_panels",
    "plot_apl",
    "plot_circuit",
    "plot_comparison",
    "plot_correlations",
    "plot_lobes",
    "plot_pairs",
    "plot_psth",
    "plot_raster",
    "plot_spikes_against_rates",
    "plot_tuning",
    "plot_weights",
    "styled",
]
