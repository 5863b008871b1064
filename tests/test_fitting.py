import json

import numpy as np
import pandas as pd
import pytest

from flycircuit import Circuit, FlycircuitError, FlycircuitWarning, expected_counts, fit, simulate
from flycircuit.cli import main


def score(result, *key):
    return result.scores.set_index(["measure", "model", "engine", "odours"])["value"][key]


def pn_table(model, names):
    rates = expected_counts(model, names, group="PN")[:, ::3] / 0.5 - model.circuit.pn.spontaneous
    return pd.DataFrame(rates, pd.Index(names, name="odour"), model.circuit.input.glomeruli)


def test_a_silent_circuit_reaches_its_coding_level_in_spikes(adult, names):
    silent = adult.replace({"kc.threshold": 3})
    result = fit(silent, {"kc.threshold": (0.2, 3)}, names, coding_level=0.04)
    assert score(result, "coding level", "before", "spiking", "fitted") == 0
    fresh = simulate(result.model, names[::2] * 4, seed=5).counts()
    assert np.mean(fresh > 0) == pytest.approx(0.04, rel=0.08)
    assert result.held_out == tuple(names[1::2])


def test_the_command_recovers_a_planted_value_without_the_held_out_odours(adult, names, tmp_path):
    table = 3 * pn_table(adult.replace({"pn.half": "50 Hz"}), names).iloc[:, ::2]
    table.iloc[1::2] = np.random.default_rng(0).permutation(table.iloc[1::2].T.to_numpy()).T
    table.to_csv(tmp_path / "pns.csv")
    out = tmp_path / "run"
    arguments = ["--parameter", "pn.half=10Hz:200Hz", "--responses", str(tmp_path / "pns.csv")]
    assert main(["fit", "adult", *arguments, "--out", str(out)]) == 0
    assert Circuit.load(out / "circuit.toml").pn.half == pytest.approx(50, rel=0.02)
    assert json.loads((out / "run.json").read_text())["held_out"] == names[1::2]
    scores = pd.read_csv(out / "fit.csv").query("model == 'after' and engine == 'spiking'")
    fitted, held = scores[scores["measure"] == "PN responses, r"]["value"]
    assert fitted > 0.97 and held < 0.5


@pytest.mark.slow
def test_kc_responses_are_fitted_by_their_correlations(adult, names):
    planted = adult.replace({"kc.threshold": 0.7 * adult.circuit.kc.threshold})
    result = fit(adult, "kc.threshold", names, responses=expected_counts(planted, names))
    assert result.values["kc.threshold"] == pytest.approx(planted.circuit.kc.threshold, rel=0.03)


@pytest.mark.slow
def test_a_target_out_of_reach_is_refused(adult, names):
    with pytest.raises(FlycircuitError, match=r"misses its target.*stopped at its bound"):
        fit(adult, {"kc.threshold": (0.6, 0.7)}, names, coding_level=0.5)


def test_only_the_users_own_bound_may_hold_a_value(adult, names):
    table = pn_table(adult.replace({"pn.half": "100 Hz"}), names[:6])
    with pytest.raises(FlycircuitError, match=r"pn\.half stopped at 48 Hz.*give it a lowest"):
        fit(adult, "pn.half", responses=table, in_hertz=True)
    with pytest.warns(FlycircuitWarning, match="best within the bounds"):
        fit(adult, {"pn.half": ("10 Hz", "20 Hz")}, responses=table, in_hertz=True)


def test_a_fit_passes_over_values_that_are_refused_but_does_not_end_at_them(fly, odours):
    bounds = {"readout.tau": ("1 ms", "200 ms")}
    result = fit(fly, bounds, odours[50:62], coding_level=0.055)
    assert result.model.circuit.readout.tau > 0.04
    with pytest.raises(FlycircuitError, match=r"readout\.tau stopped at.*too coarse"):
        fit(fly, bounds, odours[50:62], coding_level=0.25)


@pytest.mark.parametrize(
    ("parameters", "options", "words"),
    [
        ("kc.treshold", {}, "did you mean 'kc.threshold'"),
        (["kc.threshold", "apl.gain"], {}, "fit one parameter"),
        ("kc.count", {}, "only one real number"),
        ("mbon.gain", {}, "no effect"),
        ({"pn.half": (1, 2)}, {}, "a number with a unit"),
        ({"kc.threshold": (2, 1)}, {}, "lower first"),
        ("readout.apl_rest", {}, "give it a lowest"),
        ("kc.threshold", {"coding_level": 5}, "at most 1"),
        ("kc.threshold", {"coding_level": None}, "needs a target"),
        ("kc.threshold", {"held_out": ["2-pentanone"]}, "3 to hold out"),
    ],
)
def test_mistakes(adult, names, parameters, options, words):
    with pytest.raises(FlycircuitError, match=words):
        fit(adult, parameters, names, **{"coding_level": 0.05} | options)
