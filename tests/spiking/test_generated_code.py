"""The shortcuts that the compiled program takes must not change what it computes."""

import re
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest

from flycircuit import Circuit, Model, simulate, train
from flycircuit.model import network
from flycircuit.model.trials import trials_of
from flycircuit.parts import KC
from flycircuit.spiking import cache

LAST = 1999


def but_the_last(value, usual):
    return [usual] * LAST + [value]


def test_cells_that_are_alike_run_as_they_would_one_by_one(fly, odours):
    alike = simulate(fly, odours[::10])
    unlike = fly.replace({"kc.adaptation_scale": but_the_last(1.000001, 1.0)})
    counts = simulate(unlike, odours[::10]).counts()
    assert counts.sum() > 1000
    assert np.abs(counts - alike.counts()).sum() < 0.01 * counts.sum()


@pytest.mark.parametrize(
    ("name", "usual", "own"), [("threshold", 1.15, 0.2), ("inhibition_scale", 1.0, 0.0)]
)
def test_one_cell_that_differs_keeps_its_own_value(fly, odours, name, usual, own):
    before = simulate(fly, odours).counts().sum(axis=0)
    changed = fly.replace({f"kc.{name}": but_the_last(own, usual)})
    after = simulate(changed, odours).counts().sum(axis=0)
    assert after[LAST] > 2 * before[LAST] + 10
    assert after[:LAST].sum() == pytest.approx(before[:LAST].sum(), rel=0.1)


def test_every_cell_records_the_inhibition_that_they_share(fly, odours):
    recording = simulate(fly, odours[50:51], traces={"KC.inhibition": [0, 7, LAST]})
    inhibition = recording.traces["KC.inhibition"].values[0]
    assert inhibition.max() > 0.05
    assert np.array_equal(inhibition, np.tile(inhibition[:, :1], 3))


def columns_printed(main, flags, folder):
    prelude = (files("flycircuit.spiking") / "templates" / "prelude.cpp").read_text()
    (folder / "main.cpp").write_text(f"{prelude} int main() {{ {main} }}")
    subprocess.run(["g++", *flags.split(), "main.cpp"], cwd=folder, check=True)
    return np.loadtxt(subprocess.check_output(folder / "a.out").splitlines()).T


def test_the_exponential_in_single_precision_is_as_exact_as_it_says(tmp_path):
    main = """for (float x = -80; x < 80; x += 0.01f)
        printf("%.9g %.9g %.9g\\n", x, _float_exp(x), _float_exp(x, -60, 20));"""
    x, plain, clipped = columns_printed(main, cache._FAST, tmp_path)
    allowed = 3e-7 + 1e-7 * np.abs(x)
    assert np.all(np.abs(plain / np.exp(x) - 1) < allowed)
    assert np.all(np.abs(clipped / np.exp(x.clip(-60, 20)) - 1) < allowed)


def test_the_exponential_in_double_precision_is_within_two_units_of_the_last_place(tmp_path):
    main = """for (double x = -708; x < 800; x += 0.0137) printf("%.17g %.17g\\n", x, _own_exp(x));
        for (double x : {-INFINITY, INFINITY, NAN}) printf("%g %g\\n", x, _own_exp(x));"""
    x, found = columns_printed(main, f"{cache._FAST} {cache._EXACT}", tmp_path)
    with np.errstate(over="ignore"):
        np.testing.assert_array_max_ulp(found[:-1], np.exp(x[:-1]), 2)
    assert np.isnan(found[-1])


def test_a_rewrite_that_does_not_match_stops_the_build():
    script = "from flycircuit.spiking import brian_internals as b; b._undivided('x = 1', True)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "is not the one that we know" in done.stderr


def test_one_file_imports_from_inside_brian2():
    sources = files("flycircuit").rglob("*.py")
    inside = re.compile(r"^\s*(from|import) brian2\.", re.M)
    found = [file.name for file in sources if inside.search(file.read_text(encoding="utf-8"))]
    assert found == ["brian_internals.py"]


@pytest.mark.slow
def test_cython_draws_the_random_numbers_that_numpy_does():
    script = """
import brian2
from flycircuit.spiking.brian_objects import keyed_uniform
for target in ("numpy", "cython"):
    brian2.prefs.codegen.target = target
    cells = brian2.NeuronGroup(50, "x : 1")
    cells.x = "keyed_uniform(281474976710655.0, i, 7)"
    print(cells.x[:].tolist())
"""
    numpy, cython = subprocess.check_output([sys.executable, "-c", script]).splitlines()
    assert numpy == cython


def single_groups(circuit, stimuli, regime="readout"):
    model = Model.from_circuit(circuit, stimuli)
    trials = trials_of(model, stimuli, regime)
    return network.describe(model, trials, learning=regime == "learning").single


def test_single_precision_needs_a_declaration_and_values_that_bear_it(fly, odours):
    assert "KC" in single_groups(fly.circuit, odours)
    assert "KC" in single_groups(fly.circuit, odours, "learning")
    assert not single_groups(fly.circuit.with_parts(kc=KC.replace(threshold="wait <= 0")), odours)
    assert not single_groups(fly.circuit.replace({"readout.adaptation_tau": "1 h"}), odours)
    assert not single_groups(
        fly.circuit.replace({"online.learning_rate": 1e-6}), odours, "learning"
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fly", "flywire", "adult", "softhash", "streaming"])
def test_the_built_in_parts_bear_the_single_precision_that_they_declare(name, digits, monkeypatch):
    circuit = Circuit.load(name).replace({"online.epochs": 1})
    stimuli = digits[:20] if name.startswith("s") else ["ethyl acetate", "2-heptanone"] * 5
    model = Model.from_circuit(circuit, stimuli)

    def run():
        trained = train(model, stimuli)
        changes = (trained.weights - model.weights).ravel(), trained.biases - model.biases
        return simulate(model, stimuli).counts(), np.concatenate(changes)

    assert "KC" in single_groups(circuit, stimuli)
    counts, learned = run()
    monkeypatch.setattr(network, "_single_groups", lambda *_: frozenset())
    exact_counts, exactly_learned = run()
    assert counts.sum() > 1000 and exactly_learned.any()
    # One spike that comes a step later moves others, so the two need not be the same.
    assert counts.sum() == pytest.approx(exact_counts.sum(), rel=0.005)
    assert np.corrcoef(counts.ravel(), exact_counts.ravel())[0, 1] > 0.99
    assert learned @ exactly_learned == pytest.approx(exactly_learned @ exactly_learned, rel=0.02)
    assert np.linalg.norm(learned - exactly_learned) < 0.2 * np.linalg.norm(exactly_learned)
