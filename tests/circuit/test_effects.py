"""A setting exists only where it has an effect, and values by cell go by their labels."""

import numpy as np
import pandas as pd
import pytest

from flycircuit import Circuit, FlycircuitError, Model, expected_counts, unused_settings
from flycircuit.circuit.cells import per_kc
from flycircuit.circuit.circuit import settings_of, varied
from flycircuit.circuit.effects import idle_settings
from flycircuit.parts import Neuron, Population, Projection
from flycircuit.support.validators import chosen_cells

ADULT, FLY = (Circuit.load(name).replace({"kc.count": 200}) for name in ("adult", "fly"))
FLYWIRE, PN_RATES = Circuit.load("flywire"), ADULT.replace({"input.transform": "pn_rates"})


def rows_for(circuit):
    return 150 * np.random.default_rng(0).random((2, circuit.input.features or 8))


@pytest.mark.parametrize(
    ("circuit", "changes", "cause"),
    [
        (PN_RATES, {"ln_pn.weight": 0}, "while input.transform is 'pn_rates'"),
        (PN_RATES, {"ln.silenced": [0]}, "while input.transform is 'pn_rates'"),
        (ADULT, {"input.transform": "olsen", "pn.depression": 0}, "input.transform is 'olsen'"),
        (ADULT, {"kc_apl.length": "200 um"}, "while apl.sites is 1"),
        (ADULT, {"online.learning_rate": 0.5}, "while plasticity.weights is False"),
        (ADULT.replace({"pn.drift": 0}), {"pn.drift_tau": "1 s"}, "while pn.drift is 0"),
        (FLY, {"apl.sites": 8}, "charges all of APL alike"),
        (FLY, {"batch.epochs": 1}, "unless plasticity.rate_schedule"),
        (FLY, {"wiring.min_synapses": 3}, "without a connectome"),
        (FLYWIRE, {"wiring.claws": 3}, "unless wiring.pattern"),
        (FLYWIRE, {"wiring.weight_sd": 0.3}, "which are measured"),
        (Circuit.load("softhash"), {"learning.adaptation_tau": "2 s"}, "learning.adaptation is 0"),
    ],
)
def test_a_change_that_no_task_can_read_is_refused(circuit, changes, cause):
    with pytest.raises(FlycircuitError, match=f"has no effect .*{cause}"):
        Model.from_circuit(circuit.replace(changes), rows_for(circuit))


def test_a_model_refuses_such_a_change_as_it_runs():
    model = Model.from_circuit(PN_RATES, rows_for(ADULT))
    with pytest.raises(FlycircuitError, match=r"ln_pn\.weight has no effect"):
        expected_counts(model.replace({"ln_pn.weight": 0}), rows_for(ADULT))


@pytest.mark.parametrize(
    "chain",
    [
        [{"kc_apl.length": "200 um"}, {"apl.sites": 8}],
        [{"online.learning_rate": 0.5}, {"plasticity.weights": True}],
        [{"wiring.min_synapses": 9}, {"wiring.edges": "flywire"}],
        [{"pn.half": "20 Hz"}, {"input.transform": "pn_rates"}],
        [{"input.transform": "pn_rates"}, {"ln_pn.weight": 0}, {"input.transform": "receptors"}],
        [{"pn.adaptation": 0, "pn.adaptation_tau": "1 s"}],
    ],
)
def test_changes_that_end_in_a_meaningful_circuit_run(chain):
    circuit = ADULT
    for changes in chain:
        circuit = circuit.replace(changes)
    assert Model.from_circuit(circuit, rows_for(ADULT)).weights.any()


def test_a_part_that_is_only_recorded_keeps_its_parameters():
    meter = Population(Neuron("dc/dt = -c / tau : 1", parameters={"tau": "1 s"}))
    circuit = FLY.with_parts(CA=meter, KC_CA=Projection("KC", "CA", "c_post += w"))
    assert not {"ca.tau", "ca.count", "kc_ca.weight"} & idle_settings(circuit).keys()


@pytest.mark.parametrize(
    "changes",
    [{"input.transform": "pn_rates"}, {"pn.depression": 0, "ln_pn.weight": 0, "ln_pn.spread": 0}],
)
def test_what_a_run_does_not_read_changes_nothing(changes):
    rows = rows_for(ADULT)
    model = Model.from_circuit(ADULT.replace(changes), rows)
    counts, read = expected_counts(model, rows), unused_settings.by_trials(model, rows)
    times = [n for n in settings_of(ADULT) if n.endswith("tau") and n.startswith(("pn.", "ln."))]
    unread = {name: "77 ms" for name in times if name not in read}
    assert counts.any() and {"ln.tau", "pn.depression_tau"} <= unread.keys()
    assert np.array_equal(expected_counts(model._with(varied(model.circuit, unread)), rows), counts)


def test_measured_weights_are_those_of_the_connectome():
    measured = ADULT.replace({"wiring.edges": "flywire", "wiring.weights": "synapses"})
    edges = measured.connectome
    for seed in (0, 1):
        model = Model.from_circuit(measured.replace({"wiring.seed": seed}), "hexanal")
        per_synapse = model.weights[edges.post, edges.pre] / edges.synapses
        np.testing.assert_allclose(per_synapse, per_synapse[0], rtol=1e-5)
    assert not {"wiring.seed", "wiring.weight_sd"} & unused_settings.by_trials(model, "hexanal")


def test_a_series_goes_by_its_index():
    values, ids = np.random.default_rng(0).random(2597), FLYWIRE.connectome.kc_ids
    for index in (None, list(ids), list(map(int, ids))):
        series = pd.Series(values, index).sort_values()
        for labelled in (series, series.to_xarray()):
            circuit = FLYWIRE.replace({"kc.threshold": labelled})
            assert np.array_equal(per_kc(circuit, "threshold"), values)
    by_type = FLYWIRE.replace({"kc.threshold": pd.Series({"KCab": 0.8})})
    assert by_type == FLYWIRE.replace({"kc.threshold": {"KCab": 0.8}})
    for index in (range(1, 2598), FLYWIRE.connectome.kc_types):
        with pytest.raises(FlycircuitError, match=r"goes by its index.*to_numpy"):
            FLYWIRE.replace({"kc.threshold": pd.Series(values, index)})


def test_weights_biases_and_masks_go_by_their_index(fly, odours):
    biases = pd.Series(np.linspace(-1, 0, 2000))
    model = fly.with_weights(pd.DataFrame(fly.weights).iloc[::-1, ::-1], biases[::-1], odours)
    assert np.array_equal(model.weights, fly.weights)
    np.testing.assert_allclose(model.biases, biases, atol=1e-6)
    assert chosen_cells(biases[::-1] == -1, 2000).tolist() == [0]
