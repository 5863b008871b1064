import json

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from flycircuit import (
    Circuit,
    FlycircuitError,
    FlycircuitWarning,
    Protocol,
    checkpoints,
    expected_counts,
    fit,
    load_dataset,
    simulate,
)
from flycircuit.cli import main
from flycircuit.fitting.targets import recorded_table
from flycircuit.parts import Neuron

LIF = Neuron(
    "dv/dt = (u - inhibition - v) / tau_m : 1 (unless refractory)",
    threshold="v > v_th",
    reset="v = 0",
    refractory="2 ms",
    parameters={"tau_m": "10 ms", "v_th": 1.0},
)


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


def test_a_coding_level_is_reached_in_spikes_where_the_twin_is_too_far_off():
    circuit = Circuit.load("adult").replace({"ln_pn.weight": 17, "wiring.weight_sd": 0.8})
    odours = ["ethyl acetate", "ethyl butyrate", "E2-hexenal", "1-hexanol", "hexanal", "linalool"]
    scores = fit(circuit, {"kc.threshold": (0.2, 2)}, odours, coding_level=0.06).scores
    after = scores.query("model == 'after' and odours == 'fitted'").set_index("engine")["value"]
    assert list(after.index) == ["spiking"]
    assert after["spiking"] == pytest.approx(0.06, rel=0.1)


def test_gaps_are_left_out_and_not_taken_for_zeros(adult, names, tmp_path):
    table = pn_table(adult.replace({"pn.half": "30 Hz"}), names)
    table = table.mask(np.random.default_rng(0).random(table.shape) < 1 / 3)
    table.iloc[2] = np.nan
    result = fit(adult, "pn.half", responses=table, in_hertz=True)
    assert result.model.circuit.pn.half == pytest.approx(30, rel=0.01)
    assert score(result, "PN responses, RMS error", "after", "rate", "held out") < 0.2
    assert score(result, "PN responses, RMS error", "null model", "none", "held out") > 10

    flies = pd.concat({1: table + 5, 2: table - 5}, names=["fly"])
    flies.to_csv(file := tmp_path / "pns.csv")
    command = f"fit adult --parameter pn.half --in-hertz --responses {file} --out {tmp_path}/run"
    assert main([*command.split(), "--missing", "zero"]) == 1
    assert main(command.split()) == 0
    assert Circuit.load(tmp_path / "run/circuit.toml").pn.half == pytest.approx(30, rel=0.01)
    assert json.loads((tmp_path / "run/run.json").read_text())["held_out"] == names[1::2]


def test_flies_give_one_mean_for_pns_and_pool_their_kcs():
    labels = {"fly": [1, 1, 2, 2], "odour": list("abab")}
    pns = recorded_table(pd.DataFrame(labels | {"DM1": [1, 2, 3, None]}))
    kcs = recorded_table(pd.DataFrame(labels | {"ROI 1": [1, 2, 3, 4]}))
    assert (pns.names, pns.values.tolist()) == (["a", "b"], [[2], [2]])
    assert (kcs.names, kcs.values.tolist()) == (["a", "b"], [[1, 3], [2, 4]])
    trials = recorded_table(pd.DataFrame(labels | {"fly": 1, "ROI 1": [1, 2, 3, 4]}))
    assert trials.values.tolist() == [[2], [3]]


def test_a_users_cell_with_no_twin_reaches_a_coding_level(names):
    result = fit(Circuit.load("fly").with_parts(kc=LIF), "kc.v_th", names, coding_level=0.05)
    assert set(result.scores["engine"]) == {"spiking"}
    fresh = simulate(result.model, names[::2] * 8, seed=5).counts()
    assert np.mean(fresh > 0) == pytest.approx(0.05, rel=0.06)


@pytest.mark.commands
def test_a_planted_pair_is_recovered_in_spikes_from_another_fly_with_a_third_missing():
    circuit, odours = Circuit.load("fly").with_parts(kc=LIF), load_dataset("odours").names[::2]
    planted = circuit.replace({"kc.v_th": 0.8, "kc.tau_m": "16 ms", "wiring.seed": 3})
    rates = simulate(planted, Protocol(odours, repeats=6), seed=9).to_xarray().rate
    table = rates.groupby("stimulus").mean().to_pandas()
    table = table.mask(np.random.default_rng(0).random(table.shape) < 1 / 3)
    result = fit(circuit, ["kc.v_th", "kc.tau_m"], responses=table, in_hertz=True)
    assert result.model.circuit.kc.v_th == pytest.approx(0.8, rel=0.1)
    assert result.model.circuit.kc.tau_m == pytest.approx(0.016, rel=0.1)


def bowl(noise):
    """A loss with a known least value, which needs no simulation."""
    generator = np.random.default_rng(0)

    def loss(model, odours):
        kc, wiring = model.circuit.kc, model.circuit.wiring
        return (kc.threshold + 0.6) ** 2 + (wiring.claws - 9) ** 2 + noise * generator.normal()

    return loss


SMALL = Circuit.load("fly").replace({"kc.count": 20, "kc.threshold": -1})


def test_a_noisy_loss_settles_a_negative_value_and_a_whole_number(names):
    result = fit(SMALL, ["kc.threshold", "wiring.claws"], names, loss=bowl(0.002))
    assert result.values["kc.threshold"] == pytest.approx(-0.6, abs=0.04)
    assert result.values["wiring.claws"] == 9


def test_a_loss_is_scored_on_held_out_odours_only_if_it_reads_them(names):
    seen = []

    def loss(model, odours):
        seen.append(odours.names)
        return (model.circuit.kc.threshold + 0.6) ** 2

    result = fit(SMALL, "kc.threshold", names, loss=loss)
    assert result.scores["odours"].tolist() == ["fitted", "fitted"]
    assert seen[:-4] == [names[::2]] * (len(seen) - 4) and seen[-1] == names[1::2]


def test_a_stopped_search_goes_on_to_the_same_values(names, tmp_path):
    calls = []

    def loss(model, odours):
        calls.append(None)
        if len(calls) == 40:
            raise KeyboardInterrupt
        return (model.circuit.kc.threshold + 0.6) ** 2

    with pytest.raises(KeyboardInterrupt), checkpoints(tmp_path):
        fit(SMALL, "kc.threshold", names, loss=loss)
    with checkpoints(tmp_path):
        resumed = fit(SMALL, "kc.threshold", names, loss=loss)
    both = len(calls)
    assert fit(SMALL, "kc.threshold", names, loss=loss).values == resumed.values
    assert both - (len(calls) - both) < 10  # points that ran twice


@pytest.mark.commands
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::UserWarning")
def test_cores_and_a_cluster_find_the_same_value(names):
    def found(**options):
        circuit = Circuit.load("fly").with_parts(kc=LIF)

        def loss(model, odours):
            return (simulate(model, odours).counts().mean() - 0.2) ** 2

        return fit(circuit, "kc.v_th", names[:6], loss=loss, **options).values

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        assert found() == found(jobs=2) == found(scheduler=cluster.scheduler_address)


@pytest.mark.parametrize(
    ("parameters", "options", "words"),
    [
        ("kc.treshold", {}, "did you mean 'kc.threshold'"),
        (["kc.threshold", "apl.gain"], {}, "fit one parameter"),
        ("input.transform", {}, "only one number"),
        ("wiring.claws", {"engine": "rate"}, 'whole number, needs engine="spiking"'),
        ("kc.threshold", {"engine": "spikes"}, "did you mean 'spiking'"),
        ("kc.threshold", {"loss": lambda model: 0}, "must be a function"),
        ("kc.threshold", {"loss": lambda *_: [1, 2]}, "must return one number"),
        ("mbon.gain", {"engine": "spiking"}, "no effect"),
        ("kc.threshold", {"scheduler": "tcp://127.0.0.1:1"}, 'needs engine="spiking"'),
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
