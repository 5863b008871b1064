"""The whole output of adult: its anatomy, its rule, interventions, and its rate twin."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from flycircuit import (
    Circuit,
    FlycircuitError,
    FlycircuitWarning,
    Model,
    Protocol,
    choice,
    forget,
    methods_section,
    output_rates,
    reinforce,
    simulate,
)
from flycircuit.circuit.cells import kc_types, output_types, per_cell
from flycircuit.data.mushroom_body import cell_types
from flycircuit.model.lobes import lobe_wiring, named_cells
from flycircuit.parts.adult import TIMING_RULE
from flycircuit.plotting import plot_lobes
from flycircuit.rate import output

A, B = "3-octanol", "4-methylcyclohexanol"
WEIGHTS = "KC_MBON.w"
ADULT = Circuit.load("adult")
MBONS, DANS = (output_types(ADULT, group) for group in ("MBON", "DAN"))


@pytest.fixture(scope="module")
def punished(adult):
    return reinforce(adult, A, "punishment")


def test_the_anatomy_has_the_known_motifs():
    wiring, lobes = lobe_wiring(ADULT), np.array(kc_types(ADULT))

    def strength(projection, source, target):
        sources, targets = ({"MBON": MBONS, "DAN": DANS}[end] for end in projection.split("_"))
        return wiring[f"{projection}.strength"][targets.index(target), sources.index(source)]

    assert len({cell_types()[name].compartments[0] for name in MBONS}) == 15
    heard = {name: set(lobes[row > 0]) for name, row in zip(MBONS, wiring["KC_MBON.strength"])}  # noqa: B905
    assert (heard["MBON05"], heard["MBON14"]) == ({"KCg"}, {"KCab"})
    assert (heard["MBON16"], heard["MBON11"]) == ({"KCa'b'"}, {"KCg", "KCab"})
    assert strength("MBON_MBON", "MBON11", "MBON03") / strength(
        "MBON_MBON", "MBON11", "MBON01"
    ) == pytest.approx((153 / 660) / (54 / 1114))  # of all their synapses from other MBONs
    assert strength("MBON_DAN", "MBON11", "PPL101") < 0 < strength("MBON_DAN", "MBON01", "PAM01")
    assert strength("DAN_MBON", "PPL101", "MBON11") > 0.9
    assert strength("DAN_MBON", "PPL103", "MBON11") == 0


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("mbon11", ["MBON11"]),
        ("\u03b31pedc", ["MBON11", "PPL101", "PPL102"]),
        ("PAM-gamma5", ["PAM01", "PAM15"]),
        ("MBON-α′3", ["MBON16", "MBON17"]),
        ("PPL1", [f"PPL10{n}" for n in range(1, 7)]),
    ],
)
def test_cells_go_by_the_fields_names(name, cells):
    masks = named_cells(ADULT, name)
    assert list(np.array(MBONS + DANS)[np.r_[masks["MBON"], masks["DAN"]]]) == cells


def test_a_value_by_type_takes_the_place_of_its_compartments():
    changed = ADULT.replace({"mbon.depression.MBON11": 0.5, "dan.reward": {"PAM": 3}})
    assert per_cell(changed, "mbon", "depression")[MBONS.index("MBON11")] == 0.5
    assert set(per_cell(changed, "dan", "reward")) == {0, 3}
    assert per_cell(changed, "dan", "reward")[DANS.index("PAM12")] == 3
    few = ADULT.replace({"mbon.compartments": ["gamma1pedc", "alpha1"]})
    assert output_types(few, "DAN") == ("PAM11", "PPL101", "PPL102")
    with pytest.raises(FlycircuitError, match="has no MBON14; add its MBON"):
        named_cells(few, "MBON14")
    with pytest.raises(FlycircuitError, match="unknown MBON or compartment 'mbon14'"):
        few.replace({"mbon.valence.MBON14": 1})


@pytest.mark.parametrize("start", [0.2, -2.0])
def test_the_weights_follow_from_the_spikes_of_kcs_and_dans(adult, start):
    """The rule's equations, solved for each pair of spikes."""
    protocol, dopamine = Protocol([A], baseline=2, duration=1, after=0.9), [("reward", start)]
    recording, mbon, cell = simulate(adult, protocol, dopamine=dopamine), ADULT.mbon, "MBON07"
    kcs, dans = recording.spikes["KC"], recording.spikes["DAN"]
    times = dans.step[dans.cell == DANS.index("PAM11")]
    lags = (kcs.step[:, None] - times - 1) * 1e-3  # dopamine takes a step to arrive
    after, fast, slow = lags.clip(0), mbon.dopamine_tau, mbon.priming_tau
    met = np.where(lags > 0, np.exp(-after / fast), np.exp(lags.clip(max=0) / mbon.eligibility_tau))
    primed = fast / (slow - fast) * (np.exp(-after / slow) - np.exp(-after / fast))
    rate = per_cell(ADULT, "mbon", "depression")[MBONS.index(cell)]
    loss, gain = (rate * np.bincount(kcs.cell, x.sum(axis=1), 2000) for x in (met, primed))
    gain *= 0.6 * (1 + mbon.eligibility_tau / fast) / (mbon.ceiling - 1)
    expected = (mbon.ceiling - (mbon.ceiling - 1) * np.exp(-gain)) * np.exp(-loss)
    expected[np.array(kc_types(ADULT)) != "KCab"] = 1
    weights = reinforce(adult, protocol, dopamine).learned[WEIGHTS][MBONS.index(cell)]
    evoked = (recording.counts()[0] > 0) & (recording.counts(-2, 0)[0] == 0)
    assert len(times) > 20 and np.sign(np.mean(weights[evoked] - 1)) == -np.sign(start)
    assert np.abs(weights - 1).max() > 0.05 and weights == pytest.approx(expected, abs=2e-3)


def test_punishment_needs_ppl1_and_is_expressed_through_mbon11(adult, punished):
    score = choice(punished, A, B)
    assert score < -0.2 and choice(adult, A, B) == 0
    assert abs(choice(reinforce(adult, A, "punishment", block="PPL1"), A, B)) < 0.04
    assert choice(reinforce(adult, A, activate=["PPL101"]), A, B) < -0.2
    assert choice(punished, A, B, block=["MBON11"]) > score / 2


def test_a_compartment_learns_only_through_its_lobe(adult):
    def taught(model):
        weights = reinforce(model, A, activate="PAM-gamma4").learned[WEIGHTS]
        return 1 - weights[MBONS.index("MBON05")].min()

    assert taught(adult) > 0.05 and taught(adult.replace({"kc.silenced_types": ["KCg"]})) == 0


def test_extinction_reversal_relief_and_a_lasting_reward(adult):
    def teach(model, *arguments, **options):
        return reinforce(model, *arguments, engine="rate", **options)

    def score(model):
        return choice(model, A, B, engine="rate")

    punished, rewarded = teach(adult, A, "punishment"), teach(adult, A, "reward")
    assert score(teach(punished, [A] * 4)) > 0.75 * score(punished)
    assert score(teach(punished, [A] * 4, block="DAN")) == pytest.approx(score(punished), abs=1e-3)
    assert score(teach(punished, [A, B], [None, ("punishment", 0.2)])) > 0.2
    assert score(teach(adult, Protocol([A], baseline=2.5, duration=1), [-2.5])) > 0.03
    assert score(forget(rewarded, "86400 s")) > 0.6 * score(rewarded) > 0.1
    assert abs(score(forget(punished, "86400 s"))) < 0.05


def test_the_twin_agrees_with_spikes_under_interventions(adult, punished):
    cells = {"block": ["MBON09", "PAM06"], "activate": ["MBON12", "PPL106"]}
    spikes, rates = (
        output_rates(punished, [A, B], repeats=8, engine=engine, **cells)
        for engine in ("spiking", "rate")
    )
    assert list(spikes.index) == [A, B] and list(spikes) == sorted(MBONS + DANS)
    assert not spikes[cells["block"]].to_numpy().any() and spikes["PPL106"].min() > 25
    assert np.abs(rates - spikes).to_numpy().mean() < 0.06 * spikes.to_numpy().mean()
    expected = reinforce(adult, A, "punishment", engine="rate")
    assert choice(expected, A, B, engine="rate") == pytest.approx(choice(punished, A, B), abs=0.06)


def test_a_twin_that_is_wrong_for_changed_values_is_refused(punished, monkeypatch):
    changed = punished.replace({"mbon.decisiveness": 0.3})
    monkeypatch.setattr(output.OutputRun, "rates", lambda *_: np.zeros((2, len(MBONS + DANS))))
    with pytest.raises(FlycircuitError, match="twin cannot be held"):
        choice(changed, A, B, engine="rate", repeats=1)


def test_reciprocal_groups_are_averaged(adult):
    first, second = (reinforce(adult, odour, "reward", engine="rate") for odour in (A, B))
    halves = choice(first, A, B, engine="rate"), choice(second, B, A, engine="rate")
    both = choice(first, A, B, engine="rate", reciprocal=second)
    assert both == pytest.approx(np.mean(halves)) == pytest.approx(0.29, abs=0.05)


def test_no_intervention_is_ignored(adult, fly):
    with pytest.raises(FlycircuitError, match=r"unknown cell 'PPL11'; did you mean 'PPL1"):
        reinforce(adult, A, block="PPL11")
    with pytest.raises(FlycircuitError, match="PPL101 is in both"):
        reinforce(adult, A, block="PPL1", activate="PPL101")
    with pytest.raises(FlycircuitError, match="activate it in reinforce"):
        choice(adult, A, B, activate="PAM", engine="rate")
    with pytest.warns(FlycircuitWarning, match="DANs only teach"):
        choice(adult, A, B, block="PAM", engine="rate")
    with pytest.raises(FlycircuitError, match="need MBONs and DANs with types"):
        reinforce(fly, "ethanol", "punishment", block="MBON11")
    edited = TIMING_RULE.replace(on_pre=TIMING_RULE.on_pre + "eligibility += 1")
    for model in (fly, adult.with_parts(kc_mbon=edited)):
        with pytest.raises(FlycircuitError, match="no rate twin"):
            reinforce(model, "ethanol", "punishment", engine="rate")
    with pytest.raises(FlycircuitError, match="carry on"):
        reinforce(adult, Protocol([A], carry=True), engine="rate")


def test_an_edge_list_gives_the_synapses_of_any_mbons(tmp_path):
    pn_kc, kc_mbon = tmp_path / "pn_kc.csv", tmp_path / "kc_mbon.csv"
    edges = {"pn_id": 1, "glomerulus": "DM1", "kc_id": [11, 12, 13], "synapses": [4, 5, 6]}
    pd.DataFrame(edges).to_csv(pn_kc, index=False)
    kc_mbon.write_text(
        "kc_id,mbon_id,mbon_type,roi,synapses\n"
        "11,1,MBON-g1,a,1\n11,1,MBON-g1,b,2\n12,2,MBON-g1,a,6\n13,3,MBON-i1,a,5\n99,3,MBON-i1,a,7\n"
    )
    circuit = ADULT.replace({"wiring.edges": pn_kc, "wiring.kc_to_mbon": kc_mbon})
    circuit.save(tmp_path / "larva.toml")
    kc_mbon.unlink()
    circuit = Circuit.load(tmp_path / "larva.toml")
    assert output_types(circuit, "DAN") == ("MBON-g1 DAN", "MBON-i1 DAN")
    assert lobe_wiring(circuit)["KC_MBON.strength"] == pytest.approx(
        np.array([[1, 2, 0], [0, 0, 3]])
    )
    finer = circuit.replace({"simulation.dt": "0.5 ms"})  # as KCs with a single claw need
    with pytest.raises(FlycircuitError, match=r"set dan\.punishment"):
        reinforce(Model.from_circuit(finer, [A]), A, "punishment")
    with pytest.raises(FlycircuitError, match="no KC has a type"):
        lobe_wiring(ADULT.replace({"wiring.edges": pn_kc}))


def test_the_map_of_the_lobes_shows_each_compartments_change(adult, punished):
    recording = simulate(adult, [A], dopamine=[None])
    ax = plot_lobes(punished, recording, ax=Figure().subplots())
    shown = dict(text.get_text().rstrip("%").split("\n") for text in ax.texts)
    row = MBONS.index("MBON14")
    heard = recording.counts()[0] * (np.array(kc_types(ADULT)) == "KCab")
    change = 100 * np.average(punished.learned[WEIGHTS][row] - 1, weights=heard)
    assert len(shown) == 15 and float(shown["\u03b31pedc"]) < -30
    assert float(shown["α3"]) == pytest.approx(change, abs=0.06)


def test_the_methods_describe_the_output_only_where_it_runs():
    methods = methods_section(ADULT, dopamine=True)
    listed = set(methods.parameters["parameter"])
    assert {"mbon.lateral", "mbon.novelty", "dan.feedback", "dan.reward"} <= listed
    assert "21 dopamine neurons" in methods.summary and "MaleCNS" in methods.summary
    assert not methods_section(ADULT).parameters["parameter"].str.match("mbon|dan").any()
