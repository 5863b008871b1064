import numpy as np
import pandas as pd
import pytest

from flycircuit import (
    Circuit,
    FlycircuitError,
    Model,
    Protocol,
    Stimulus,
    load_dataset,
)
from flycircuit.analysis import coverage
from flycircuit.data.odours import door, fill_gaps, without_background
from flycircuit.model.trials import trials_of
from flycircuit.stimuli.rows import activity, table_for


def test_every_spelling_finds_the_same_odour(adult):
    spellings = ["alpha-terpineol", "a -terpineol", " α-Terpineol", "10482-56-1"]
    rows = table_for(adult.circuit, spellings).values
    assert (rows == load_dataset("door").row("alpha-terpineol")).all()
    keys = ["ethyl acetate", "141-78-6", "XEKOWRVHYACXOJ-UHFFFAOYSA-N"]
    rows = table_for(Circuit.load("fly"), keys).values
    assert (rows == load_dataset("odours").row("ethyl acetate")).all()
    old, new = (load_dataset("odours").row(n) for n in ("g-octalactone", "gamma-octalactone"))
    assert (old == new).all()


@pytest.mark.parametrize(
    ("circuit", "name", "words"),
    [
        ("adult", "ethyl acetat", "did you mean 'ethyl acetate'"),
        ("adult", "141-78-7", "unknown odour '141-78-7'; see"),
        ("fly", "3-octanol", "never tested with '3-octanol'"),
        ("softhash", "ethanol", "does not take"),
    ],
)
def test_a_name_that_cannot_be_used(circuit, name, words):
    with pytest.raises(FlycircuitError, match=words):
        table_for(Circuit.load(circuit), [name])


def test_a_barely_measured_odour_is_predicted_only_if_asked(adult):
    with pytest.raises(FlycircuitError, match=r"only 3 of 49.*door-all"):
        table_for(adult.circuit, "geosmin")
    table = table_for(adult.circuit, [load_dataset("door-all").row("geosmin")])
    assert table.columns[table.values.argmax()] == "Or56a"


def test_door_in_hertz_agrees_with_hallem(adult):
    hallem = load_dataset("odours")
    shared = [name for name in hallem.columns if name != "Or33b"]
    a, b = (
        pd.DataFrame(t.values, t.names, columns).loc[hallem.names, shared].to_numpy().ravel()
        for t, columns in ((door(raw=True), adult.circuit.input.columns), (hallem, hallem.columns))
    )
    assert np.corrcoef(a, b)[0, 1] > 0.93
    assert a @ b / (a @ a) == pytest.approx(1, abs=0.05)


def test_hallems_odours_keep_the_rates_that_they_measured(adult):
    hallem = load_dataset("odours")
    table = table_for(adult.circuit, hallem.names)
    ours, theirs = (pd.DataFrame(t.values, t.names, t.columns) for t in (table, hallem))
    assert (ours[theirs.columns.drop("Or33b")] == theirs.drop(columns="Or33b")).all(axis=None)


def test_the_background_goes_and_inhibition_stays():
    responses = np.array([[80, -20], [90, -10], [70, 30], [200, np.nan], [-5, -10]])
    expected = [[0, -20], [10, -10], [0, 30], [120, np.nan], [-5, -10]]
    np.testing.assert_array_equal(without_background(responses), expected)
    or56a = door().values[:, door().columns.index("DA2")]
    assert np.quantile(or56a, 0.95) < 20


def test_filling_keeps_measurements_and_beats_both_simple_guesses():
    truth = door().values.astype(float)
    known = ~np.isnan(door(raw=True).values)
    truth[~known] = np.nan
    hidden = known & (np.random.default_rng(1).random(truth.shape) < 0.1)
    shown = np.where(hidden, np.nan, truth)
    means = np.nansum(shown, axis=0) / (~np.isnan(shown)).sum(axis=0).clip(1)
    guesses = fill_gaps(shown, np.ones(len(shown), bool)), means, 0
    assert guesses[0][known & ~hidden] == pytest.approx(truth[known & ~hidden])
    filled, mean, zero = (np.mean((guess - truth)[hidden] ** 2) for guess in guesses)
    assert filled < 0.85 * mean < zero


def test_names_mix_in_protocols(adult):
    a, b = table_for(adult.circuit, ["ethanol", "hexanal"]).values
    by_name = Protocol({"mix": 0.5 * Stimulus("ethanol") + "hexanal", "one": "ethanol"})
    by_row = Protocol({"mix": 0.5 * a + b, "one": a})
    ours, theirs = (trials_of(adult, p, "readout").frames(slice(None)) for p in (by_name, by_row))
    assert ours == pytest.approx(theirs, abs=1e-6) and ours.std() > 0


@pytest.mark.parametrize(
    "suffix", [" (dF/F %)", " ΔF/F0", "_dff", "_sem", " (spikes/500 ms)", " z-score", " (mV)"]
)
def test_a_heading_that_names_another_measure_than_a_rate_is_refused(adult, suffix):
    table = pd.DataFrame(50.0, ["mine"], adult.circuit.input.glomeruli)
    with pytest.raises(FlycircuitError, match="headed as something else"):
        table_for(adult.circuit, table.add_suffix(suffix))
    for rate in (" (spikes/s)", " (spikes per second)", " ΔHz", "_mean"):
        assert (table_for(adult.circuit, table.add_suffix(rate)).values == 50).all()


def test_a_recording_of_some_glomeruli(adult):
    table = pd.DataFrame({"dm2": [100.0], "Or7a": [-50.0]})
    with pytest.raises(FlycircuitError, match=r"lacks 47 of 49.*set input\.missing_glomeruli"):
        table_for(adult.circuit, table)
    row = table_for(adult.circuit.replace({"input.missing_glomeruli": "rest"}), table).values
    found = dict(zip(adult.circuit.input.glomeruli, row[0], strict=True))
    assert {name: value for name, value in found.items() if value} == {"DL5": -50, "DM2": 100}
    rates = activity(adult.circuit.replace({"input.transform": "pn_rates"}), row)
    rest = adult.circuit.pn.spontaneous
    assert np.unique(rates) * adult.circuit.pn.gain == pytest.approx(
        [0, rest, rest + 100], rel=1e-5
    )
    with pytest.raises(FlycircuitError, match="unknown or repeated DM22"):
        table_for(adult.circuit, table.assign(DM22=1.0))


def test_or85b_reaches_vm5d_in_flywire(odours):
    model = Model.from_circuit(Circuit.load("flywire"), odours)
    only = 100.0 * (np.array(model.circuit.input.columns) == "Or85b")
    x = activity(model.circuit, [only])[0]
    assert set(np.array(model.circuit.connectome.glomeruli)[x > x.min()]) == {"VM5d"}
    assert coverage(model).loc["glomeruli", "reached"] == 23
