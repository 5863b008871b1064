import re

import numpy as np
import pytest

from flycircuit import (
    Circuit,
    FlycircuitError,
    Model,
    PnSpikes,
    Protocol,
    Stimulus,
    load_dataset,
    methods_section,
    train,
)
from flycircuit.methods import read_comments
from flycircuit.model.regime import resolve
from flycircuit.parts import Neuron


def rows(methods):
    return {name: tuple(rest) for name, *rest in methods.parameters.to_numpy()}


@pytest.mark.parametrize("name", Circuit.names())
def test_a_named_circuit_is_its_own_base(name):
    methods = methods_section(Circuit.load(name), learning=True)
    assert f"the circuit {name} of" in methods.summary
    assert not {"changed", "own part"} & set(methods.parameters["provenance"])
    assert len(methods.citations) > 0


@pytest.mark.parametrize("name", Circuit.names())
def test_the_text_is_prose_and_has_no_remark_for_readers_of_the_file(name):
    methods = methods_section(Circuit.load(name), learning=True, dopamine=name != "streaming")
    for paragraph in (*methods.summary.split("\n\n"), *methods.notes):
        assert paragraph[0].isupper() and paragraph.endswith(".")
    notes = [note for note in methods.parameters["note"] if note]
    assert all(note[0].isupper() or note[0].isdigit() for note in notes)
    text = " ".join([methods.summary, *methods.notes, *notes])
    assert not re.search(r"\.toml|\.md|\.py|[#`[\]]|->|(?i:likewise)|is off|\byou", text)


def test_the_prose_follows_the_circuit_and_the_protocol():
    circuit = Circuit.load("fly").replace({"kc.count": 500, "wiring.claws": 7})
    protocol = Protocol(np.eye(24)[:2] * 100, repeats=3, duration="1 s", after="50 ms")
    summary = methods_section(circuit, protocol).summary
    for words in (
        "120 projection neurons (PNs), 500 Kenyon cells (KCs) and the anterior",
        "from 7 randomly chosen PNs.",
        "2 stimuli in 6 trials",
        "200 ms of baseline, 1000 ms of stimulus and 50 ms of recovery",
        "we set kc.count to 500, wiring.claws to 7 and readout.duration to 1000 ms.",
    ):
        assert words in summary


def sources(model, stimuli=None):
    """The sets of odour responses that the section cites, in its text and in its table alike."""
    methods = methods_section(model, None if stimuli is None else Protocol(stimuli))
    patterns = {"DoOR": "DoOR|Münch", "Hallem": "Hallem"}
    texts = methods.summary, " ".join(methods.citations["citation"]), methods.to_markdown()
    found = [{name for name in patterns if re.search(patterns[name], text)} for text in texts]
    assert found[0] == found[1] == found[2]
    return found[0]


UNMATCHED = Circuit.load("adult")
DOOR, HALLEM = load_dataset("door"), load_dataset("odours")
ONLY_IN_DOOR = next(name for name in DOOR.names if name not in HALLEM.names)


def test_door_is_cited_when_its_responses_are_used():
    assert sources(UNMATCHED, [ONLY_IN_DOOR]) == {"DoOR"}
    assert sources(UNMATCHED, {"weak": 0.5 * DOOR.row(ONLY_IN_DOOR)}) == {"DoOR"}
    assert sources(UNMATCHED, [load_dataset("door-all").row("geosmin")]) == {"DoOR"}
    assert sources(UNMATCHED.replace({"apl.matching": 0.7}), 100 * np.eye(49)) == {"DoOR"}
    assert sources(Circuit.load("fly").replace({"wiring.compensation": 0.2})) == {"DoOR"}


def test_hallem_and_carlson_are_cited_when_their_responses_are_used(tmp_path):
    fly = Circuit.load("fly")
    assert sources(fly, {"mixture": Stimulus("ethyl acetate") + np.ones(24)}) == {"Hallem"}
    assert (
        sources(fly, HALLEM.values[:3]) == sources(Circuit.load("softhash"), HALLEM) == {"Hallem"}
    )
    assert sources(UNMATCHED, ["ethyl acetate"]) == {"DoOR", "Hallem"}  # their rates replace DoOR's
    untrained = Model.from_circuit(fly, 100 * np.eye(24))
    assert sources(train(untrained, ["ethyl acetate"], engine="rate")) == {"Hallem"}
    train(fly, HALLEM.take(slice(95, 98)), engine="rate").save(tmp_path / "model.npz")
    assert sources(Model.load(tmp_path / "model.npz"), 100 * np.eye(24)) == {"Hallem"}


def test_neither_is_cited_for_a_users_own_stimuli(fly):
    for name in ("fly", "flywire", "softhash", "streaming"):
        assert not sources(Circuit.load(name))
    assert not sources(UNMATCHED, 100 * np.eye(49))
    assert not sources(UNMATCHED, [PnSpikes({0: [0.1]})])
    assert not sources(fly, 100 * np.eye(24))  # though it was wired for their odours
    assert not sources(Circuit.load("fly"), {"a": 100 * np.eye(24)[0], "b": 0.5 * Stimulus("a")})
    mine = Protocol({"ethyl acetate": 100 * np.eye(24)[0]})
    assert not sources(train(Circuit.load("fly"), mine), ["ethyl acetate"])


def test_values_have_their_units_and_their_files_provenance():
    methods = methods_section(Circuit.load("flywire"))
    table = rows(methods)
    note = "Highest evoked rate of a PN (Olsen et al. 2010)"
    assert table["pn.gain"] == ("165", "Hz", "measured", note)
    assert table["kc.threshold"][:3] == ("0.7", "", "fitted")
    assert table["kc.count"][:3] == ("2597", "", "derived")  # and not fly.toml's "measured"
    assert not {"wiring.claws", "mbon.gain", "learning.tau", "batch.size"} & table.keys()
    assert "second-hand" in methods.to_markdown()


def test_a_changed_value_loses_its_source(odours):
    circuit = Circuit.load("fly").replace({"pn.gain": "0.1 kHz"})
    table = rows(methods_section(circuit, Protocol(odours[:2], duration="2 s")))
    assert table["pn.gain"] == ("100", "Hz", "changed", "fly has 165 Hz")
    assert table["readout.duration"] == ("2000", "ms", "changed", "fly has 500 ms")


def test_an_own_part_takes_the_place_of_ours_and_its_text_stays_text():
    lif = Neuron(
        "dv/dt = (u - inhibition - v) / tau_m : 1",
        threshold="v > threshold",
        reset="v = 0",
        parameters={"tau_m": "10 ms", "threshold": 1.15},
        citation=r"50% of $x$ & \input{y} | <b>",
    )
    methods = methods_section(Circuit.load("fly").with_parts(kc=lif))
    table, equations = rows(methods), set(methods.equations.query("group == 'KC'")["equation"])
    assert table["kc.tau_m"] == ("10", "ms", "own part", "")
    assert table["kc.threshold"][2] == "own part"  # though fly fitted one of this name and value
    assert "readout.temperature" not in table
    assert {lif.equations, "du/dt = -u / u_tau : 1", "u_tau = regime.tau"} <= equations
    assert "hazard" not in " ".join(equations)
    assert "Nessler" not in methods.to_markdown()
    escaped = r"50\% of \$x\$ \& \textbackslash{}input\{y\} \textbar{} \textless{}b\textgreater{}"
    assert escaped in methods.to_latex()
    assert r"50% of \$x\$ \& \\input{y} \| \<b\>" in methods.to_markdown()


def test_a_model_gives_its_training_and_its_auto_values(dense, digits):
    model = train(dense.replace({"batch.epochs": 1}), digits[:100], engine="rate")
    methods, dynamics = methods_section(model), resolve(model, "readout")
    table = rows(methods)
    assert "100 trials without spikes" in methods.summary
    assert "batch.size" in table
    assert "postsynaptic" not in " ".join(methods.equations["role"])  # no spike taught it
    assert "online.epochs" not in table
    assert float(table["readout.duration"][0]) == pytest.approx(dynamics.steps * 0.5, rel=1e-3)
    assert float(table["readout.apl_step"][0]) == pytest.approx(dynamics.apl_step, rel=1e-3)


def test_mechanisms_that_do_not_act_are_not_listed():
    adult = Circuit.load("adult")
    whole, rates = (
        methods_section(c) for c in (adult, adult.replace({"input.transform": "pn_rates"}))
    )
    for word in ("LN", "ln\\_pn.weight", "depleted", "pn.depression", "spillover", "Nagel"):
        assert word in whole.to_markdown() and word not in rates.to_markdown()
    assert "dwait/dt = -gain * x : 1" in set(rates.equations["equation"])
    assert "pn.irregularity" in rows(rates)
    assert not {"kc_apl.length", "kc.position"} & rows(whole).keys()
    assert "local APL" not in set(whole.citations["part"])
    assert "local APL" in set(methods_section(adult.replace({"apl.sites": 8})).citations["part"])


def test_a_switch_is_listed_without_what_it_switches_off():
    methods = methods_section(Circuit.load("adult").replace({"pn.adaptation": 0}), learning=True)
    text = " ".join(methods.equations["equation"])
    assert "pn.adaptation" in rows(methods) and "pn.adaptation_tau" not in rows(methods)
    assert "adapted" not in text and "drive = receptor + spillover" in text
    assert "b -= eta_b" in text and "w +=" not in text  # its weights do not learn


def test_given_spikes_leave_out_what_makes_spikes():
    methods = methods_section(Circuit.load("adult"), Protocol([PnSpikes({0: [0.1]})]))
    assert not {"input.transform", "pn.irregularity", "ln.tau"} & rows(methods).keys()
    assert "receptor" not in " ".join(methods.equations["equation"])


def test_what_was_changed_after_wiring_or_training_is_told(fly, odours):
    trained = train(fly, odours[95:98], engine="rate")
    lesioned = trained.replace({"apl.gain": 0.5}).replace({"apl.gain": 0, "readout.tau": "30 ms"})
    assert "At that time, apl.gain was 1.0. " in methods_section(lesioned).summary
    halved = methods_section(fly.with_weights(fly.weights / 2, fly.biases, odours))
    assert "Its weights were set after" in halved.summary
    assert "wiring.weights" in rows(methods_section(fly)).keys() - rows(halved).keys()


def test_comments_go_with_their_own_values():
    text = '[a]  # table\nx = "#1"  # one\n    # two\n# apart\ny = 2\nz = [  # list\n  "#",\n]\n'
    assert read_comments(text) == {"a": "table", "a.x": "one two", "a.z": "list"}


def test_mistakes_get_one_line():
    with pytest.raises(FlycircuitError, match="expected a Circuit or a Model"):
        methods_section("fly")
    with pytest.raises(FlycircuitError, match="did you mean 'fly'"):
        methods_section(Circuit.load("fly"), based_on="fli")
