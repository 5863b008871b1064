from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from flycircuit import (
    FlycircuitError,
    Model,
    Protocol,
    choice,
    forget,
    load_dataset,
    reinforce,
    simulate,
)
from flycircuit.plausibility.assays import condition, familiarise

A, B = "3-octanol", "4-methylcyclohexanol"
WEIGHTS = "KC_MBON.w"


@pytest.fixture(scope="module")
def punished(adult):
    return reinforce(adult, A, "punishment")


@pytest.fixture(scope="module")
def stored():
    """An adult of an earlier release, with three compartments and no DANs."""
    return Model.load(Path(__file__).parent / "stored" / "model-2-adult.npz")


def test_each_reinforcer_teaches_its_own_compartment(stored):
    adult, punished, rewarded = (
        stored,
        *(reinforce(stored, A, by) for by in ("punishment", "reward")),
    )
    (approach, avoid, novel), mirrored = punished.learned[WEIGHTS], rewarded.learned[WEIGHTS]
    assert approach.min() < 0.2 and (avoid == 1).all() and WEIGHTS not in adult.learned
    assert mirrored == pytest.approx(np.array([avoid, approach, novel]))
    assert choice(adult, A, B) == 0
    assert choice(punished, A, B) < -0.2 < 0.2 < choice(rewarded, A, B)


def test_a_choice_by_name_tests_the_row_that_was_punished(adult):
    door = load_dataset("door")
    table = pd.DataFrame([door.row(A), door.row(B)], ["ethyl acetate", "other"], door.columns)
    for start in (Model.from_circuit(adult.circuit, table), adult.circuit, adult):
        taught = reinforce(start, table.iloc[:1], "punishment")
        by_name = choice(taught, "Ethyl Acetate", B)
        assert by_name == choice(taught, door.row(A), B) < -0.2


def test_each_spike_depresses_the_novelty_synapse_by_one_factor(stored):
    model, protocol = stored.replace({"mbon.recovery_tau": "never"}), Protocol([A], repeats=3)
    spikes = simulate(model, protocol, dopamine=[None] * 3).counts(-0.2, 0.5).sum(axis=0)
    novelty = dict(model.circuit.mbon.novelty.values)["alpha'3"]
    assert spikes.sum() > 10
    weights = reinforce(model, protocol).learned[WEIGHTS][2]
    assert weights == pytest.approx(np.exp(-novelty * spikes), rel=1e-4, abs=1e-12)


def test_memory_is_saved_and_grows(punished, tmp_path):
    punished.save(tmp_path / "fly.npz")
    loaded = Model.load(tmp_path / "fly.npz")
    assert choice(loaded, A, B) == choice(punished, A, B)
    twice = reinforce(loaded, A, "punishment", seed=1)
    assert twice.learned[WEIGHTS][0].sum() < punished.learned[WEIGHTS][0].sum()
    with pytest.raises(FlycircuitError, match=r"mbon\.compartments cannot change"):
        loaded.replace({"mbon.compartments": ["gamma1pedc", "gamma5"]})


def test_recovery_is_the_same_in_brian2_and_between_runs(punished):
    quick = punished.replace({"mbon.recovery_tau": "1.4 s"})
    air = Protocol(np.zeros((2, 49)))  # two trials of 0.7 s
    rested = reinforce(quick, air, block="DAN")
    expected = 1 - (1 - punished.learned[WEIGHTS][0]) / np.e
    for model in (rested, forget(quick, "1.4 s")):
        assert model.learned[WEIGHTS][0] == pytest.approx(expected, abs=1e-5)


def test_mistakes(adult, fly):
    with pytest.raises(FlycircuitError, match="did you mean 'reward'"):
        reinforce(adult, A, "rewrd")
    with pytest.raises(FlycircuitError, match=r"negative mbon\.valence"):
        reinforce(fly, "ethanol", "reward")
    with pytest.raises(FlycircuitError, match="both signs"):
        choice(fly, "ethanol", "hexanal")
    with pytest.raises(FlycircuitError, match="nothing to forget"):
        forget(adult, "1 s")


def test_a_lone_row_teaches_what_its_name_does(adult, punished):
    by_row = reinforce(adult, load_dataset("door").row(A), "punishment")
    assert by_row.learned[WEIGHTS] == pytest.approx(punished.learned[WEIGHTS])


def test_every_test_of_conditioning_finds_the_pns_rested(adult):
    """One odour in both roles answers as it does in a run of its own."""
    row = load_dataset("door").row(A)
    alone = Protocol([row], repeats=6, duration=1, after=0.4)
    rested = simulate(adult, alone, 1, dopamine=[None] * 6).counts(0, 1.4, "MBON")[:, 0].mean()
    rested -= 1.4 * adult.circuit.mbon.spontaneous
    assert rested > 100
    assert condition(adult, row, row, 0)[0] == pytest.approx([rested] * 2, rel=0.15)


def test_each_odour_meets_a_naive_fly_with_noise_of_its_own(adult):
    first, second = (familiarise(adult, [A], seed, 2) for seed in (0, 1))
    assert first[0] > 1.5 * first[1] > 0 and (first != second).any()
    assert (familiarise(adult, [A, A], 0, 2) == first + second).all()
