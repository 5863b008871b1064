"""Imaged dF/F as input."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flycircuit import (
    Circuit,
    FlycircuitError,
    FlycircuitWarning,
    Model,
    Protocol,
    Stimulus,
    expected_counts,
    fit,
    load_dataset,
    methods_section,
    output_rates,
    reinforce,
    simulate,
)
from flycircuit.cli import main
from flycircuit.model.model import presented
from flycircuit.model.trials import trials_of
from flycircuit.stimuli.imaging import solvent_among

ADULT = Circuit.load("adult")
CALCIUM = ADULT.replace({"input.transform": "calcium"})
DOOR = load_dataset("door")
# 49 glomeruli, as in adult, so that the network is one that other tests have compiled.
MEANS = pd.DataFrame(DOOR.values / 100, DOOR.names, DOOR.columns).rename(columns={"DA1": "VA7m"})
MEANS = MEANS.loc[load_dataset("odours").names[51::6]].astype(float) + 0.003


def tidy(means=MEANS):
    """Two flies of two trials with a solvent, whose noise cancels. The second lacks DM2."""
    generator = np.random.default_rng(0)
    solvent = generator.random(means.shape[1])
    clean = pd.concat([means, 0 * means[:1].set_axis(["pfo @ 0"])]) + solvent
    flies = []
    for fly in (1, 2):
        noise = generator.normal(0, 0.1, clean.shape)
        flies += [(clean + sign * noise).assign(fly=fly, trial=sign + 2) for sign in (-1, 1)]
    table = pd.concat(flies).rename_axis("odour").reset_index()
    table.loc[table["fly"] == 2, "DM2"] = np.nan
    return table


def hertz(source, stimuli):
    """What each glomerulus is given in each trial."""
    model, stimuli = presented(source, stimuli)
    trials = trials_of(model, stimuli, "readout")
    x = (trials.mean_activity(range(trials.count)) - trials.resting) * model.circuit.pn.gain
    return pd.DataFrame(x[:, ::3], list(trials.names), model.circuit.input.glomeruli)


def close(a, b):
    np.testing.assert_allclose(a, b.loc[a.index, a.columns], atol=0.02)


def test_flies_trials_solvent_and_gaps_come_to_the_means():
    rates = hertz(CALCIUM, tidy())
    assert rates.index.tolist() == [*MEANS.index, "pfo @ 0"]
    assert set(rates) == set(MEANS) and not rates.loc["pfo @ 0"].any()
    close(hertz(CALCIUM, MEANS), rates)
    assert np.quantile(rates[:-1], 0.99) == pytest.approx(200, rel=1e-3)


def test_every_door_gives_the_same_input(tmp_path):
    table, wanted = tidy(), hertz(CALCIUM, tidy())
    whole = table.fillna({"DM2": table["DM2"].groupby(table["odour"]).transform("mean")})
    Protocol(table).save(tmp_path / "protocol.npz")
    Protocol(whole.set_index(["fly", "trial", "odour"])).save(tmp_path / "whole.npz")
    doors = [
        Protocol.load(tmp_path / "whole.npz"),
        Protocol(table.melt(["fly", "odour", "trial"]).dropna()),
        table[table.columns[::-1]],
        table.set_index(["fly", "odour", "trial"]),
        table.melt(["fly", "odour", "trial"], var_name="glomerulus"),
        Protocol(table, duration="1 s"),
        Protocol(whole.set_index(["fly", "odour", "trial"])),
        Protocol.load(tmp_path / "protocol.npz"),
    ]
    for stimuli in doors:
        close(wanted, hertz(CALCIUM, stimuli))
    assert hertz(CALCIUM, Protocol(table, repeats=2)).index.tolist() == 2 * wanted.index.tolist()
    assert len(hertz(CALCIUM, pd.concat([MEANS] * 3))) == 3 * len(MEANS)


@settings(max_examples=10)
@given(st.floats(1e-3, 1e3), st.floats(0.01, 1))
def test_any_scale_gives_the_same_rates_and_a_weak_stimulus_stays_weak(scale, share):
    table = pd.concat([MEANS, share * MEANS[:1].set_axis(["weak"])])
    small = CALCIUM.replace({"kc.count": 10})
    rates = hertz(small, scale * table)
    close(hertz(small, table), rates)
    np.testing.assert_allclose(rates.loc["weak"], share * rates.iloc[0], atol=0.02)


def test_a_model_keeps_its_scale_for_later_stimuli_and_in_its_file(tmp_path):
    Model.from_circuit(CALCIUM, tidy()).save(tmp_path / "fly.npz")
    model, wanted, name = Model.load(tmp_path / "fly.npz"), hertz(CALCIUM, MEANS), MEANS.index[1]
    later = tidy(MEANS[:2] / 10)
    close(hertz(model, later)[:2], wanted / 10)
    for rows in (later[:2], {"a": later.iloc[0, 1:50].astype(float)}):
        with pytest.raises(FlycircuitError, match="lack the solvent, 'pfo'"):
            hertz(model, rows)
    close(hertz(model.replace({"input.solvent": "none"}), MEANS[:2]), wanted)
    close(hertz(model, [name]), wanted)
    close(hertz(model, {name: 0.5 * Stimulus(name)}), wanted / 2)


def test_a_given_scale_is_in_hertz_and_the_haze_is_each_rows_median():
    haze = np.arange(len(MEANS))[:, None]
    rates = hertz(CALCIUM.replace({"input.scale": 100}), MEANS + haze)
    close(rates, 100 * MEANS.sub(MEANS.median(axis=1), axis=0))


def test_a_few_glomeruli_leave_the_others_at_rest_and_many_stand_for_all():
    few = MEANS[["DM1", "DM2", "VA7m"]]
    rates = hertz(CALCIUM.replace({"input.scale": 100}), few)
    assert rates.shape[1] == 50 and not rates.drop(columns=list(few)).any(axis=None)
    close(100 * few, rates)
    assert hertz(CALCIUM, MEANS.iloc[:, :30]).shape[1] == 30
    at_rest = CALCIUM.replace({"input.missing_glomeruli": "rest"})
    assert hertz(at_rest, MEANS.iloc[:, :30]).shape[1] == 50


def test_a_wired_model_takes_a_table_and_says_what_it_has_no_pns_for(adult):
    model = adult.replace({"input.transform": "calcium"})
    with pytest.warns(FlycircuitWarning, match="no PNs for VA7m"):
        rates = hertz(model, MEANS)
    assert np.corrcoef(rates["DM2"], MEANS["DM2"])[0, 1] > 0.95 and not rates["DA1"].any()
    with pytest.raises(FlycircuitError, match="bundled odours are in Hz"):
        simulate(model, ["hexanal"])


def test_a_wired_model_keeps_the_solvent_of_its_first_table(adult):
    table = tidy().drop(columns="VA7m")
    model = adult.replace({"input.transform": "calcium"}, table)
    close(hertz(model, table)[:1], hertz(model, [MEANS.index[0]]))
    with pytest.raises(FlycircuitError, match="lack the solvent, 'pfo'"):
        hertz(model, table[table["odour"] != "pfo @ 0"])


def test_the_solvent_can_be_named_or_left_in():
    table = MEANS[["DM1", "DM2"]].set_axis(["water", "DMSO", *MEANS.index[2:]])
    for solvent, row in (("auto", table.loc["water"]), ("dmso", table.loc["DMSO"]), ("none", 0)):
        circuit = CALCIUM.replace({"input.scale": 1, "input.solvent": solvent})
        close(table - row, hertz(circuit, table))
    with pytest.raises(FlycircuitError, match="lack the solvent, 'DMSOO'"):
        hertz(CALCIUM.replace({"input.solvent": "DMSOO"}), table)


@pytest.mark.parametrize("name", ["MO", "mineral-oil", "Paraffin oil (solvent)", "Control"])
def test_the_model_says_which_solvent_it_found(name):
    table = tidy().replace({"odour": {"pfo @ 0": name}})
    model = Model.from_circuit(CALCIUM.replace({"kc.count": 10}), table)
    assert model.circuit.input.solvent == name and not hertz(model, [name]).any(axis=None)


def test_a_scale_by_glomerulus_must_name_those_that_were_imaged():
    few, scales = MEANS[["DM1", "VA7m"]], {"DM1": 10, "VA7m": 20}
    close(few * pd.Series(scales), hertz(CALCIUM.replace({"input.scale": scales}), few))
    for faulty, words in (({"DM1": 1}, "one for each"), (scales | {"DM11": 1}, "unknown glom")):
        with pytest.raises(FlycircuitError, match=words):
            hertz(CALCIUM.replace({"input.scale": faulty}), few)


def test_a_fit_and_conditioning_take_the_table_as_simulate_does():
    table = tidy()
    model = Model.from_circuit(CALCIUM, table)
    some = table[table["odour"].isin([MEANS.index[3], "pfo @ 0"])]
    rates = output_rates(reinforce(model, some, "punishment"), some, repeats=1)
    assert rates.index.tolist() == some["odour"].unique().tolist() and rates["MBON01"].max() > 20
    fitted = fit(CALCIUM, "kc.threshold", table, coding_level=0.04).model
    assert fitted.circuit.input == model.circuit.input


def test_imaged_receptors_fire_kcs_as_their_rates_do():
    recording = simulate(CALCIUM, Protocol(tidy(), repeats=2))
    counts = recording.counts()
    assert 0.03 < np.mean(counts > 0) < 0.1 and counts[len(MEANS)].sum() < 0.1 * counts[0].sum()
    in_hertz = recording.circuit.replace({"input.transform": "receptors"})
    again = simulate(in_hertz, Protocol(hertz(CALCIUM, tidy()), repeats=2)).counts()
    assert np.corrcoef(counts.ravel(), again.ravel())[0, 1] > 0.99


def test_imaged_pns_fire_at_their_scaled_rates():
    circuit = ADULT.replace({"input.transform": "pn_calcium", "input.scale": 80})
    rates = 2 * expected_counts(circuit, MEANS, group="PN")[:, ::3]
    glomeruli = list(Model.from_circuit(circuit, MEANS).circuit.input.glomeruli)
    np.testing.assert_allclose(rates, (80 * MEANS[glomeruli] + 7.6).clip(lower=0), atol=0.01)


@pytest.mark.parametrize(
    "name", ["Paraffin oil (PO)", "light mineral oil", "paraffin.oil blank", "MOL", "Ctrl", "ddH2O"]
)
def test_a_solvent_is_found_as_people_name_it(name):
    close(hertz(CALCIUM, MEANS), hertz(CALCIUM, tidy().replace("pfo @ 0", name)))


def test_an_odour_in_its_solvent_is_no_solvent():
    names = ["hexanal in solvent", "hexanal in mineral oil", "control mix", "lemon oil", "vehicle"]
    assert solvent_among(names) == ["vehicle"] and not solvent_among(names[:-1])


def test_the_hemibrains_names_are_refused_by_a_model_that_has_todays():
    older = MEANS.rename(columns={"VC3": "VC3l", "VC5": "VC3m"}).assign(VC5=0.05)
    with pytest.raises(FlycircuitError, match="call them VC3, VC5 and VM6"):
        hertz(Model.from_circuit(CALCIUM, MEANS), older)


def test_a_stimulus_that_is_mostly_gaps_must_be_confirmed():
    table = tidy()
    table.loc[table["odour"] == MEANS.index[2], MEANS.columns[10:]] = np.nan
    with pytest.raises(FlycircuitError, match=r"only 10 of 49 glomeruli.*missing_glomeruli"):
        hertz(CALCIUM, table)
    rates = hertz(CALCIUM.replace({"input.missing_glomeruli": "rest"}), table).iloc[2]
    assert rates[MEANS.columns[:10]].any() and not rates[MEANS.columns[10:]].any()


def test_a_circuit_in_hertz_still_refuses_gaps():
    table = 100 * tidy().set_index(["fly", "odour", "trial"]).rename(columns={"VA7m": "DA1"})
    with pytest.raises(FlycircuitError, match="NaN"):
        simulate(ADULT, Protocol(table))
    with pytest.raises(FlycircuitError, match='"calcium"'):
        simulate(ADULT, MEANS.rename(columns={"VA7m": "DA1"}))


def test_the_command_and_the_methods(tmp_path):
    tidy().to_csv(file := tmp_path / "imaged.csv", index=False)
    command = f"simulate adult --set input.transform=calcium --input {file} --out {tmp_path}/run"
    assert main([*command.split(), "--odour", MEANS.index[3]]) == 0
    wired = Model.from_circuit(CALCIUM, tidy())
    assert Circuit.load(tmp_path / "run/circuit.toml").input == wired.circuit.input
    text = methods_section(CALCIUM, Protocol(tidy().iloc[:, :31])).summary
    assert "dF/F" in text and "90 projection" in text and "11 stimuli in 11 trials" in text
    assert "DoOR" not in methods_section(wired, Protocol(tidy())).summary
