"""What each plot draws, read back from its artists."""

import dataclasses
import doctest
import inspect
import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot, rc_context, rcParams
from matplotlib.figure import Figure

from flycircuit import Circuit, FlycircuitError, Recording, plotting
from flycircuit.model.regime import resolve
from flycircuit.parts import Neuron, Population, Projection, Rule
from flycircuit.plotting.style import RED
from flycircuit.recording.spikes import Spikes

ODD = r"_$\nope$"  # which Matplotlib would leave out of a legend, or fail to typeset
# trial, step, cell. Steps are 1 ms, and the stimulus runs from step 2 to the end at step 10.
KC = [(0, 2, 4), (0, 3, 4), (0, 7, 1), (1, 5, 1), (1, 6, 0), (2, 4, 4)]


@pytest.fixture
def recording(fly):
    dynamics = dataclasses.replace(resolve(fly, "readout"), onset=2, steps=10)
    spikes = {"KC": Spikes(*np.array(KC).T), "PN": Spikes(*np.array([(0, 5, 7)]).T)}
    apl = np.arange(30.0).reshape(3, 10)
    return Recording(
        spikes, apl, {}, ("pear", ODD, "pear"), fly.circuit, "readout", dynamics, 0, {}
    )


@pytest.fixture
def ax():
    figure = Figure(figsize=(3, 2), dpi=30)
    yield figure.subplots()
    figure.savefig(io.BytesIO())  # which is when text is typeset


def test_a_raster_shows_one_repeat_of_a_stimulus(recording, ax):
    assert plotting.plot_raster(recording, "pear", repeat=1, ax=ax) is ax
    assert ax.collections[0].get_offsets().tolist() == [[2, 4]]
    assert ax.get_xlim() == (-2, 8)


def test_a_spike_lies_by_the_name_of_its_cells_type(recording, ax):
    plotting.plot_raster(recording, group="PN", ax=ax)
    [(_, row)] = ax.collections[0].get_offsets()
    nearest = np.abs(ax.get_yticks() - row).argmin()
    assert ax.get_yticklabels()[nearest].get_text() == "DL5"  # PNs 5 to 9


def test_a_psth_has_a_named_line_for_each_stimulus(recording, ax):
    plotting.plot_psth(recording, width="4 ms", cells=[4], ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[-1, 0], [2, 375], [6, 0]])
    assert [text.get_text() for text in ax.get_legend().texts] == ["pear", r"_\$\nope\$"]


def test_apl_is_the_mean_of_the_repeats(recording, ax):
    plotting.plot_apl(recording, "pear", ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata().T, [range(-2, 8), range(10, 20)])


def test_tuning_averages_the_trials_of_one_name(recording, ax):
    table = pd.DataFrame(recording.counts(), list(recording.names))
    for responses in (recording, recording.to_xarray().counts, table):
        plotting.plot_tuning(responses, [4, 1], ax=ax)
        assert ax.images[-1].get_array().tolist() == [[1.5, 0.5], [0, 1]]
        assert ax.get_yticklabels()[0].get_text() == "pear"


def test_correlations_are_those_of_the_mean_responses(recording, ax):
    plotting.plot_correlations(recording, ax=ax)
    counts = recording.counts()
    np.testing.assert_allclose(ax.images[0].get_array(), np.corrcoef(counts[::2].sum(0), counts[1]))


def test_spikes_go_up_and_rates_across(recording, ax):
    expected = np.zeros((2, 2000))
    expected[0, 4] = 2
    plotting.plot_spikes_against_rates(recording, expected, ax=ax)
    assert ax.collections[0].get_offsets().tolist() == [[0, 0.5], [2, 1.5], [0, 1], [0, 1]]


def test_spikes_are_not_drawn_against_the_rates_of_other_stimuli(recording, ax):
    expected = recording.to_xarray().counts.groupby("stimulus").mean()  # which sorts the names
    with pytest.raises(FlycircuitError, match="different orders"):
        plotting.plot_spikes_against_rates(recording, expected, ax=ax)
    plotting.plot_spikes_against_rates(recording, expected.sel(stimulus=["pear", ODD]), ax=ax)
    assert ax.get_title() == "r = 1.000"


def test_a_change_of_weights_is_blank_without_a_synapse(fly, ax):
    weights = fly.weights.copy()
    weights[1500] *= 3
    plotting.plot_weights(dataclasses.replace(fly, weights=weights), fly, ax=ax)
    last = ax.images[0].get_array()[-1]
    assert np.array_equal(~last.mask, fly.synapses[1500])
    np.testing.assert_allclose(last.compressed(), 2 / np.sqrt(6), rtol=1e-6)


def test_the_diagram_follows_the_parts(ax):
    cell = Neuron("dv/dt = -v / second : 1", threshold="v > 1", reset="v = 0")
    circuit = Circuit.load("fly").replace({"plasticity.weights": False})
    circuit = circuit.with_parts(
        OUT=Population(cell, 7),
        KC_OUT=Projection("KC", "OUT", "v_post += w", plasticity=Rule(on_post="w += 1")),
        LOOP=Projection("OUT", "OUT", "v_post += w"),
    )
    plotting.plot_circuit(circuit, ax=ax)
    boxes = {text.get_position(): text.get_text() for text in ax.texts if text.get_text()}
    assert sorted(boxes.values()) == ["APL\n1", "KC\n2,000", "OUT\n7", "PN\n120"]
    arrows = [text for text in ax.texts if not text.get_text()]
    plastic = [(boxes[a.xyann], boxes[a.xy]) for a in arrows if a.arrowprops["color"] == RED]
    assert (len(arrows), plastic) == (5, [("KC\n2,000", "OUT\n7")])


def test_letters_go_in_reading_order_and_skip_bars_and_twins():
    figure = Figure()
    (a, b), (c, d) = (half.subplots(1, 2) for half in figure.subfigures(2, 1))
    figure.colorbar(a.imshow([[1]]), ax=a)
    c.twinx()
    plotting.letter_panels(figure)
    plotting.letter_panels(figure)
    assert [ax.texts[0].get_text() for ax in (a, b, c, d)] == list("abcd")
    assert sum(len(ax.texts) for ax in figure.axes) == 4


def test_the_style_undoes_only_its_own_settings():
    with rc_context({"font.size": 20}):
        with plotting.styled():
            rcParams["interactive"] = True  # as a notebook does, to show any later figure
        assert (rcParams["font.size"], rcParams["interactive"]) == (20, True)


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        ("raster", {"stimulus": "peer"}, "did you mean 'pear'"),
        ("raster", {"stimulus": 2}, "from 0 to 1"),
        ("raster", {"repeat": 2}, "from 0 to 1"),
        ("raster", {"ax": [1]}, "Axes"),
        ("psth", {"stimuli": [], "width": "2 ms"}, "from 1 to 8"),
        ("tuning", {"cells": [2000]}, "0 to 1999"),
        ("spikes_against_rates", {"expected": np.ones((5, 2000))}, "cannot be compared"),
        ("weights", {}, "Model"),
        ("circuit", {}, "Circuit"),
    ],
)
def test_a_mistake_gets_one_line(recording, plot, options, message):
    with pytest.raises(FlycircuitError, match=message):
        getattr(plotting, f"plot_{plot}")(recording, **options)


@pytest.mark.parametrize("plot", [plotting.plot_raster, plotting.plot_psth, plotting.plot_apl])
def test_counts_have_no_times_to_plot(plot):
    with pytest.raises(FlycircuitError, match="needs a Recording"):
        plot(np.ones((2, 2)))


@pytest.mark.manual
def test_the_docstrings_examples_run():
    plots = [getattr(plotting, name) for name in plotting.__all__ if name.startswith("plot_")]
    scope = {plot.__name__: plot for plot in plots}
    exec(doctest.script_from_examples(plotting.__doc__), scope)
    for plot in plots:
        exec(doctest.script_from_examples(inspect.getdoc(plot)), scope)
        ax = scope.pop("ax")
        assert ax.has_data()
        pyplot.close(ax.figure)
