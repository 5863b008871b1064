"""The manual's five changes, against the same networks in plain Brian2 and through each command."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from flycircuit import Circuit, Model, Recording, simulate, train
from flycircuit.cli import main
from flycircuit.model.trials import TrainingRun, trial_keys
from flycircuit.stimuli.rows import activity

AXES = {
    "lif": "kc.v_th = [0.9, 1.2]",
    "conductance": 'kc.v_th = ["-42 mV", "-38 mV"]',
    "stdp": "plasticity.potentiation = [0.02, 0]",
    "spiking_apl": "apl.per_spike = [0.01, 0.1]",
    "downstream": "apl.gain = [0, 1]",
}


def by_hand(name, model, rows, keys, folder):
    rates = 165 * activity(model.circuit, rows)
    np.savez(
        folder / "given.npz", weights=model.weights, rates=rates, keys=keys, **model.projections
    )
    command = [sys.executable, Path(__file__).with_name("by_hand.py"), name, folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with np.load(folder / "found.npz") as found:
        return dict(found)


@pytest.mark.parametrize("name", ["built-in", "lif", "conductance", "spiking_apl", "downstream"])
def test_the_spikes_are_those_of_plain_brian2(name, example, odours, tmp_path):
    parts, rows = example(name) if name in AXES else {}, odours[[60, 98]]
    model = Model.from_circuit(Circuit.load("fly").with_parts(**parts), rows)
    recording = simulate(model, rows, seed=1)
    found = by_hand(name, model, rows, trial_keys(1, range(2)), tmp_path)
    assert 0.02 < np.mean(recording.counts() > 0) < 0.3
    assert set(recording.spikes) == found.keys() - {"weights"}
    for group in recording.spikes:
        counts = recording.counts(-0.2, 0.5, group)
        assert counts.sum() > 50
        assert np.abs(counts - found[group]).sum() <= 0.01 * counts.sum()  # float32 against float64


def test_stdp_learns_the_weights_of_plain_brian2(example, odours, tmp_path):
    rows = odours[[60, 98]]
    circuit = Circuit.load("fly").with_parts(**example("stdp")).replace({"online.epochs": 1})
    model = Model.from_circuit(circuit, rows)
    (order,) = TrainingRun(1).epochs(2, 1)
    keys = trial_keys(1, ["learning 0", "learning 1"])
    expected = by_hand("stdp", model, rows[order], keys, tmp_path)["weights"] - model.weights
    change = train(model, rows, seed=1).weights - model.weights
    assert change.max() > 0.005 and change.min() < -0.005
    # Rounding can move one spike by a step, and APL then moves some later ones.
    assert np.median(np.abs(change - expected)[np.abs(expected) > 1e-4]) < 1e-6
    assert np.corrcoef(change.ravel(), expected.ravel())[0, 1] > 0.97


@pytest.mark.commands
@pytest.mark.parametrize("name", AXES)
def test_each_runs_through_every_command(name, example, odours, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = example(name)

    def run(line):
        assert main([*line.split(), "--parts", f"{name}.py", "--quiet"]) == 0

    run("train fly --limit 8 --set online.epochs=1 --out trained")
    model = Model.load("trained/model.npz")
    assert model.circuit.parts == parts
    assert not np.array_equal(model.weights, Model.from_circuit(model.circuit, odours).weights)

    run("simulate trained --limit 3 --out frozen")
    counts = Recording.load("frozen/recording.npz").counts()
    assert counts.any() and np.array_equal(counts, simulate(model, odours[:3]).counts())

    run("scorecard trained --limit 3 --seeds 2 --jobs 2 --out card")
    card = pd.read_csv("card/scorecard.csv", index_col="quantity")["model"]
    assert card["APL is graded (1 = yes)"] == (name != "spiking_apl")
    assert card["KC membrane time constant"] == {"lif": 10, "conductance": 20}.get(name, 50)
    assert card["Sparseness, APL blocked"] < card["Sparseness, APL intact"]

    Path("s.toml").write_text(f"limit = 8\ntrain = true\n[grid]\n{AXES[name]}")
    run("sweep s.toml --out swept")
    more, fewer = pd.read_csv("swept/sweep.csv")["spikes"]
    assert more > fewer > 0
