import dataclasses
import re
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycircuit import Circuit, FlycircuitError


@pytest.mark.parametrize("name", Circuit.names())
def test_a_saved_circuit_loads_equal(name, tmp_path):
    Circuit.load(name).save(tmp_path / "mine.toml")
    assert Circuit.load(tmp_path / "mine.toml") == Circuit.load(name)


@pytest.mark.parametrize("name", Circuit.names())
def test_every_parameter_has_a_comment(name):
    text = (files("flycircuit.models") / f"{name}.toml").read_text(encoding="utf-8")
    for table in re.split(r"\n(?=\[)", text)[1:]:
        heading, *lines = table.splitlines()
        if heading != "[parts]":
            assert "#" in heading or all("#" in line for line in lines if "=" in line)


@given(st.integers(1, 10**6))
def test_units_of_one_kind_agree(microseconds):
    spellings = (f"{microseconds} us", f"{microseconds}e-3ms", f"{microseconds}E-6 s")
    assert {Circuit.load("fly").replace({"readout.tau": s}).readout.tau for s in spellings} == {
        microseconds / 1e6
    }


def test_a_file_can_extend_a_named_circuit(tmp_path):
    file = tmp_path / "blocked.toml"
    file.write_text('extends = "fly"\r\n[APL]\r\ngain = 0\r\n', encoding="utf-8-sig")
    assert Circuit.load(file) == Circuit.load("fly").replace({"apl.gain": 0})


def test_a_circuit_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Circuit.load("fly").apl.gain = 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"apl.gian": 0}, "did you mean 'apl.gain'"),
        ({"readout.tau": "20 Hz"}, "readout.tau must be a number with a unit in ms"),
        ({"readout.tau": 20}, "readout.tau must be a number with a unit"),
        ({"apl.gain": "1 ms"}, "apl.gain must be a number with no unit"),
        ({"apl.gain": -1}, "apl.gain cannot be negative"),
        ({"apl.gain": float("nan")}, "apl.gain must be a number"),
        ({"apl.gain": "__import__('os')"}, "apl.gain must be a number"),
        ({"kc.count": 2.5}, "kc.count must be a whole number"),
        ({"code.k": 2001, "readout.tau": "auto"}, "k = 2001 exceeds n_kc = 2000"),
        ({"pn.firing": "poison"}, "did you mean 'poisson'"),
        ({"learning.tau": "auto"}, "learning.tau needs a value"),
    ],
)
def test_a_bad_parameter_is_named_in_one_line(change, cause):
    with pytest.raises(FlycircuitError, match=cause) as raised:
        Circuit.load("fly").replace(change)
    assert "\n" not in str(raised.value)
