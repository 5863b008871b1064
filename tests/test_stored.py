"""Files as each format version wrote them. These are never written again."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from flycircuit import (
    Circuit,
    FlycircuitError,
    HammingIndex,
    HashSearch,
    Model,
    Protocol,
    Recording,
    Stimulus,
    expected_counts,
)
from flycircuit.cli import main
from flycircuit.hashing import HASHERS
from flycircuit.parts import Neuron, Population, Projection, Rule
from flycircuit.parts.streaming import PROTOTYPES
from flycircuit.support.storage import FORMATS, read_archive, read_header
from flycircuit.sweeps import read_sweep, run_points

STORED = Path(__file__).with_name("stored")
X = np.random.default_rng(0).random((30, 6))
EXPECTED = json.loads((STORED / "expected-1.json").read_text())
TABLE = pd.DataFrame(100 * X).add_prefix("receptor ").add_prefix("odour ", axis=0)


def own_parts():
    """Those of the files model-2-parts.npz, circuit-2-parts.toml and recording-2-parts.npz."""
    kc = Neuron(
        "dv/dt = (u - inhibition - v) / tau_m : 1",
        threshold="v > v_th",
        reset="v = 0",
        parameters={"tau_m": "10 ms", "v_th": 1.0},
        learned=["v_th"],
    )
    rule = Rule(on_post="w += 0.01 * (trace_pre - w)", adds={"KC": Neuron(reset="v_th += 0.001")})
    listener = Neuron("dv/dt = -v / (50 * ms) : volt", threshold="v > 5 * mV", reset="v = 0 * mV")
    return {
        "kc": kc,
        "plasticity": rule,
        "OUT": Population(listener, count=3),
        "KC_OUT": Projection("KC", "OUT", "v_post += w", probability=0.5, weight="3 mV"),
    }


@pytest.fixture
def expected():
    return json.loads((STORED / "expected-2.json").read_text())


def test_every_version_of_every_format_has_a_file():
    found = {(h["kind"], h["format"]) for h in map(read_header, STORED.rglob("*.npz"))}
    for file in STORED.rglob("*.toml"):
        kind = "sweep" if file.stem == "sweep" else "circuit"
        found.add((kind, tomllib.loads(file.read_text(encoding="utf-8")).get("format", 1)))
    for kind, pattern in (("run", "run.json"), ("point", "points/*.json")):
        found |= {(kind, json.loads(file.read_text())["format"]) for file in STORED.rglob(pattern)}
    assert found == {(kind, n + 1) for kind, last in FORMATS.items() for n in range(last)}


def test_a_model_and_a_circuit_with_own_parts(expected):
    parts = own_parts()
    model = Model.load(STORED / "model-2-parts.npz")
    assert model.circuit == Circuit.load(STORED / "circuit-2-parts.toml")
    assert (dict(model.circuit.parts), model.circuit.kc.v_th) == (parts, 0.4)
    assert model.circuit.input.columns == tuple(TABLE.columns)
    assert model.weights.sum() == pytest.approx(expected["weights"])
    assert {n: v.sum() for n, v in model.learned.items()} == pytest.approx(expected["learned"])
    assert model.projections["KC_OUT"].sum() == expected["projection"]


def test_a_recording_of_own_parts(expected):
    recording = Recording.load(STORED / "recording-2-parts.npz")
    totals = {group: recording.counts(group=group).sum(1).tolist() for group in recording.spikes}
    assert (totals, recording.names) == (expected["spikes"], ("odour 0", "odour 1"))
    assert float(recording.trace("OUT.v").max()) == expected["trace"]
    assert recording.units["OUT.v"] == "volt"


def test_models_that_name_our_parts(expected):
    stream, adult = (Model.load(STORED / f"model-2-{name}.npz") for name in ("streaming", "adult"))
    assert stream.circuit.parts == {**Circuit.load("streaming").parts, "plasticity": PROTOTYPES}
    assert adult.circuit.parts.items() < Circuit.load("adult").parts.items()
    assert adult.circuit.mbon.compartments == ("gamma1pedc", "gamma5", "alpha'3")
    assert stream.drives(X).sum() == pytest.approx(expected["streaming"], rel=1e-5)
    assert adult.weights.sum() == pytest.approx(expected["adult"])


def test_a_model_keeps_its_named_rows_and_its_side():
    model = Model.load(STORED / "model-3-named.npz")
    assert model.circuit == Circuit.load(STORED / "circuit-3-side.toml")
    assert (model.circuit.wiring.side, model.circuit.connectome.kc_ids) == ("right", ("21", "22"))
    assert model.circuit.connectome.glomeruli == ("DM1", "DL5", "VM6")
    assert model.drives("ethyl acetate")[0] == pytest.approx([0.153604, 0.685948], abs=1e-5)


def test_a_recording_keeps_its_dopamine():
    recording = Recording.load(STORED / "recording-3-dopamine.npz")
    assert recording.trials["reinforcer"].tolist() == ["punishment", "none"]
    assert recording.pulses["time_s"].iloc[0] == 0.2
    assert recording.counts().tolist() == [[0, 13], [0, 1]]


def test_a_protocol():
    protocol = Protocol.load(STORED / "protocol-1.npz")
    assert (protocol.names, protocol.after, protocol.carry) == (("mixed", "row") * 2, 0.1, True)
    pulses = Stimulus.pulses("ethyl acetate", "50 ms", "200 ms")
    stimuli = {"mixed": pulses + 0.5 * Stimulus.background("hexanal"), "row": np.arange(24) * 10}
    fly, again = Circuit.load("fly"), Protocol(stimuli, repeats=2, after=0.1, carry=True)
    assert np.array_equal(*(expected_counts(fly, own, group="PN") for own in (protocol, again)))


def test_a_hasher_remembers_its_columns(expected):
    codes = HASHERS["LSH"].load(STORED / "model-2-LSH.npz").transform(TABLE.iloc[:4, ::-1])
    assert np.transpose(codes.nonzero()).tolist() == expected["codes"]["LSH"]


@pytest.mark.parametrize("name", EXPECTED["codes"])
def test_a_model_gives_the_codes_it_gave(name):
    codes = HASHERS[name].load(STORED / f"model-1-{name}.npz").transform(X[:4])
    assert np.transpose(codes.nonzero()).tolist() == EXPECTED["codes"][name]


def test_a_circuit():
    circuit = Circuit.load(STORED / "run-1" / "circuit.toml")
    assert (circuit.kc.count, circuit.pn.gain, circuit.readout.tau) == (40, 165, 0.05)


def test_a_recording():
    recording = Recording.load(STORED / "run-1" / "recording.npz")
    assert recording.counts().sum() > 0
    assert np.array_equal(recording.counts(), np.load(STORED / "run-1" / "counts.npy"))
    assert recording.names == ("ammonium hydroxide", "putrescine")


def test_a_run(tmp_path):
    assert main(["plot", str(STORED / "run-1"), "--out", str(tmp_path / "f.svg")]) == 0
    assert "putrescine" in (tmp_path / "f.svg").read_text()


def test_an_index_with_and_without_a_hasher():
    assert HammingIndex.load(STORED / "index-1.npz").search([[0, 1, 0]], 3)[0].tolist() == [
        [1, 0, 2]
    ]
    neighbours = HashSearch.load(STORED / "index-1-search.npz").neighbours("row 0", 3)
    assert [list(pair) for pair in neighbours] == EXPECTED["neighbours"]


@pytest.mark.parametrize("weighting", EXPECTED["weighted"])
def test_an_index_keeps_its_weights(weighting):
    distances = HashSearch.load(STORED / f"index-1-{weighting}.npz").search(X[:1], 5)[1]
    assert np.allclose(distances, EXPECTED["weighted"][weighting], atol=1e-3)


def test_a_connectome_and_a_protocol_with_dopamine():
    circuit = Model.load(STORED / "model-1-connectome.npz").circuit
    assert circuit.connectome.kc_ids == ("720575940602564320", "720575940602564321")
    recording = Recording.load(STORED / "recording-1-protocol.npz")
    assert (recording.circuit, recording.names) == (circuit, ("a", "a"))
    assert recording.counts().tolist() == [[8, 5], [4, 7]]
    assert recording.counts(group="MBON").tolist() == [[1], [0]]


def test_a_sweep_and_its_points(tmp_path):
    folder = STORED / "sweep-1"
    assert read_sweep(folder / "sweep.toml").grid == {"apl.gain": [0, 1]}
    points = dict.fromkeys(file.stem for file in folder.glob("run/points/*.json"))
    outcomes, _ = run_points(points, folder / "run" / "points", 1, None, False)
    assert sorted(round(outcome["spikes"], 1) for outcome in outcomes.values()) == [34.2, 40.6]
    assert main(["plot", str(folder / "run"), "--out", str(tmp_path / "f.svg")]) == 0
    assert "apl.gain" in (tmp_path / "f.svg").read_text()


def test_a_checkpoint():
    with read_archive(STORED / "checkpoint-1.npz", "checkpoint") as (_, arrays):
        assert arrays["done"] == 7


def test_a_newer_or_damaged_file_gets_one_line(tmp_path):
    file = tmp_path / "model.npz"
    np.savez(file, header=json.dumps({"kind": "model", "format": 99}))
    with pytest.raises(FlycircuitError, match=r"format 99.*upgrade"):
        Model.load(file)
    file.write_bytes((STORED / "model-1-SoftHash.npz").read_bytes()[:-200])
    with pytest.raises(FlycircuitError, match="damaged"):
        Model.load(file)
    with pytest.raises(FlycircuitError, match="is a flycircuit recording file"):
        Model.load(STORED / "run-1" / "recording.npz")
