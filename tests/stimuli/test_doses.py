"""Dilutions, and odours that compete at a receptor."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycircuit import (
    Circuit,
    FlycircuitError,
    Model,
    Protocol,
    Stimulus,
    load_dataset,
    methods_section,
    simulate,
)
from flycircuit.model.trials import trials_of
from flycircuit.stimuli.protocol import steady_table

ADULT, FLY = Circuit.load("adult"), Circuit.load("fly")
ODOURS = st.sampled_from(load_dataset("odours").names)
DILUTIONS = st.floats(1e-9, 0.4)


def rates(stimulus, circuit=ADULT):
    row = steady_table(circuit, [stimulus], "a test").values[0]
    return pd.Series(row, circuit.input.glomeruli)


@given(ODOURS, st.sampled_from([ADULT, FLY]))
def test_the_tables_row_is_the_response_at_a_hundredth(odour, circuit):
    dosed, plain = (rates(Stimulus(odour, dilution), circuit) for dilution in (1e-2, None))
    np.testing.assert_allclose(dosed, plain, rtol=1e-5, atol=1e-6)


@given(ODOURS, DILUTIONS)
def test_an_odour_with_itself_is_twice_the_dose_and_more_never_excites_less(odour, dilution):
    one, double = Stimulus(odour, dilution), rates(Stimulus(odour, 2 * dilution))
    np.testing.assert_allclose(rates(2 * one), double, atol=1e-6)
    excited = double > 0
    np.testing.assert_allclose(rates(one + one)[excited], double[excited], atol=1e-6)
    assert (double >= rates(one))[excited].all()
    assert (double >= rates(Stimulus(odour)) - 1e-4)[~excited].all()


@given(ODOURS, ODOURS, DILUTIONS, DILUTIONS)
def test_a_mixture_excites_less_than_the_sum(a, b, of_a, of_b):
    a, b = Stimulus(a, of_a), Stimulus(b, of_b)
    assert (rates(a + b) <= rates(a).clip(lower=0) + rates(b).clip(lower=0) + 1e-6).all()


def test_dilution_narrows_the_pattern_and_is_no_common_factor():
    strong, weak = (rates(Stimulus("ethyl butyrate", dilution)) for dilution in (1e-2, 1e-4))
    left = (weak / strong)[strong > 20]
    assert left[strong.idxmax()] > 2 * left.min()


def test_given_ec50s_follow_the_hill_equation_and_competitive_binding():
    a = Stimulus(dilution=1e-5, ec50={"Or22a": 1e-5, "dl5": 1e-4, "DM1": np.nan}, hill=2)
    b = Stimulus(dilution=3e-5, ec50=pd.Series({"DM2": 1e-5}), hill=2)
    assert rates(a)[lambda r: r != 0].to_dict() == pytest.approx({"DL5": 240 / 101, "DM2": 120})
    assert rates(a + b)["DM2"] == pytest.approx(240 * 16 / 17)
    own, plain = (Stimulus("hexanal", 1e-4, ec50=ec50) for ec50 in ({"DM1": 1e-4}, None))
    assert rates(own).to_dict() == pytest.approx(rates(plain).to_dict() | {"DM1": 120})


def test_an_odour_that_inhibits_a_receptor_takes_it_from_one_that_excites_it():
    exciting, inhibiting = (Stimulus(np.full(49, rate), 1e-2) for rate in (40, -30))
    assert 0 < rates(exciting + inhibiting).iloc[0] < 20


def test_odours_compete_only_while_both_are_on_and_a_file_keeps_the_doses(adult, tmp_path):
    a, b = Stimulus("hexanal", 1e-3, ec50={"DM1": 1e-3}), Stimulus("1-hexanol", 1e-4)
    stimulus = Stimulus.pulses(a, "100 ms", "200 ms") + 0.5 * Stimulus.background(b)
    Protocol({"both": stimulus}).save(tmp_path / "protocol.npz")
    trials = trials_of(adult, Protocol.load(tmp_path / "protocol.npz"), "readout")
    frames = (trials.frames(slice(1)) - trials.resting)[:, ::3] * ADULT.pn.gain
    wanted = [rates(0.5 * b)] * 2 + [rates(a + 0.5 * b), rates(0.5 * b)]
    np.testing.assert_allclose(frames[:4], wanted, atol=1e-3)


def test_fewer_kcs_answer_a_dilute_odour_and_the_methods_say_how(adult):
    protocol = Protocol({str(d): Stimulus("ethyl acetate", dilution=d) for d in (1e-2, 1e-8)})
    strong, weak = np.count_nonzero(simulate(adult, protocol).counts(), axis=1)
    assert strong > 50 and weak < strong / 5
    summary = methods_section(ADULT, protocol).summary
    assert "Hill curve" in summary and "DoOR" in summary


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Stimulus("hexanal", dilution=-4), "not its logarithm"),
        (lambda: Stimulus("hexanal", dilution=100), "at most 1"),
        (lambda: Stimulus("hexanal", dilution=1e-4, ec50={"DM1": -5}), "not its logarithm"),
        (lambda: Stimulus("hexanal", dilution=1e-4, ec50=1e-5), "for some receptors"),
        (lambda: Stimulus("hexanal", ec50={"DM1": 1e-5}), "need a dilution"),
        (lambda: Stimulus("hexanal", 1e-4, ec50={"DM9": 1e-5}), "unknown or repeated"),
        (lambda: Stimulus("hexanal", 1e-4, ec50={"DM2": 1, "Or22a": 1}), "unknown or repeated"),
        (lambda: Stimulus("hexanal", 0.1) + Stimulus("hexanal", 0.1, hill=1), "same hill"),
        (lambda: 20 * Stimulus("hexanal", 0.1), "above 1"),
        (lambda: Stimulus.background(Stimulus.background("hexanal")), "needs a steady"),
        (lambda: Stimulus(dilution=1e-4), "unknown odour"),
    ],
)
def test_mistakes(make, words):
    with pytest.raises(FlycircuitError, match=words):
        rates(make())


def test_a_dilution_needs_receptors_in_hertz():
    with pytest.raises(FlycircuitError, match="a row for each dilution"):
        Model.from_circuit(Circuit.load("softhash"), [Stimulus(np.ones(5), 1e-3)])
