"""Files name their parts and keep a record of them, which never runs."""

import json

import numpy as np
import pytest

from flycircuit import Circuit, FlycircuitError, Model
from flycircuit.cli import main
from flycircuit.parts import Neuron, part, slots


@pytest.fixture
def forget(monkeypatch):
    """Leaves no part defined, as in a new process."""

    def fresh():
        defined = []
        monkeypatch.setattr(part, "DEFINED", defined)
        monkeypatch.setattr(slots, "DEFINED", defined)

    return fresh


@pytest.mark.parametrize("name", ["lif", "conductance", "stdp", "spiking_apl", "downstream"])
def test_a_circuit_and_a_model_load_equal(name, example, odours, tmp_path):
    model = Model.from_circuit(Circuit.load("fly").with_parts(**example(name)), odours)
    model.save(tmp_path / "m.npz")
    model.circuit.save(tmp_path / "c.toml")
    loaded = Model.load(tmp_path / "m.npz")
    assert loaded.circuit == Circuit.load(tmp_path / "c.toml") == model.circuit
    np.testing.assert_equal(dict(loaded.projections), dict(model.projections))


def test_a_model_says_whether_its_part_is_missing_or_has_changed(example, fly, forget, tmp_path):
    lif = example("lif")["kc"]
    fly.with_parts(kc=lif).replace({"kc.v_th": 1.5}).save(tmp_path / "m.npz")
    forget()
    with pytest.raises(FlycircuitError, match="part for kc is missing"):
        Model.load(tmp_path / "m.npz")
    lif.replace(reset="v = 0.5")
    with pytest.raises(FlycircuitError, match=r'changed.*had "reset: v = 0".*"reset: v = 0.5"'):
        Model.load(tmp_path / "m.npz")
    lif.replace(reset="v=0  # as it was", parameters={"tau_m": "1 s", "v_th": 7})
    assert Model.load(tmp_path / "m.npz").circuit.kc.v_th == 1.5


def test_equations_that_were_edited_in_a_file_never_run(example, fly, tmp_path):
    fly.with_parts(**example("lif")).save(tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].item())
    header["circuit"]["parts"]["kc"]["lines"].append("constants[v_th]: 1 / 0")
    np.savez(tmp_path / "edited.npz", **arrays | {"header": json.dumps(header)})
    with pytest.raises(FlycircuitError, match="has changed since it was saved"):
        Model.load(tmp_path / "edited.npz")


def test_a_circuit_file_chooses_a_part_by_name(tmp_path, forget):
    (tmp_path / "c.toml").write_text('extends = "fly"\nparts.kc = "plain"\nkc.E_th = "2 mV"')
    forget()
    with pytest.raises(FlycircuitError, match="'plain' for kc is missing"):
        Circuit.load(tmp_path / "c.toml")
    Neuron(threshold="u * mV > E_th", parameters={"E_th": "1 mV"}, name="plain")
    assert Circuit.load(tmp_path / "c.toml").kc.E_th == 0.002


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("import flycircuit\nkc = Neuron()", "mine.py, line 2: NameError"),
        ("kc = (", "SyntaxError"),
        (
            "from flycircuit.parts import KC, Neuron\ncell = Neuron()",
            "name each part after its slot",
        ),
    ],
)
def test_a_faulty_file_of_parts_gets_one_line(text, cause, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(text)
    assert (
        main(["simulate", "--parts", str(tmp_path / "mine.py"), "--out", str(tmp_path / "o")]) == 1
    )
    said = capsys.readouterr().err
    assert cause in said and said.count("\n") == 1
