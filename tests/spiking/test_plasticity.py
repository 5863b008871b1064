import numpy as np
import pytest
from scipy.special import softmax

from flycircuit import Circuit, FlycircuitError, FlycircuitWarning, Model, train
from flycircuit.analysis.circuit import energy


@pytest.mark.parametrize("shift", [0, 3], ids=["unsigned", "signed"])
def test_the_weight_change_is_eq_3(dense, digits, shift):
    rows = digits[:1500] - shift
    model = dense.replace({"online.learning_rate": 1e-5, "plasticity.biases": False})
    change = (train(model, rows).weights - model.weights).ravel()

    x = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    u = x @ model.weights.T
    y = 160 * softmax((u + model.biases) / 10, axis=1)  # 2 kHz for 80 ms
    y *= 1e-5 / 2  # the mean of a rate that falls to 0
    expected = (y.T @ x - np.sum(y * u, axis=0)[:, None] * model.weights).ravel()
    assert change.any()
    assert change @ expected / np.linalg.norm(change) / np.linalg.norm(expected) > 0.95
    assert change @ expected / (expected @ expected) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("dt", ["0.5 ms", "0.25 ms"])
def test_spikes_find_a_planted_mixture(dt):
    generator, frequencies = np.random.default_rng(0), [0.4, 0.3, 0.2, 0.1]
    patterns = np.kron(np.eye(4), np.ones(8)) / np.sqrt(8)
    x = patterns[generator.choice(4, 5000, p=frequencies)]
    x = np.abs(x + generator.normal(0, 0.03, x.shape))
    changes = {
        "simulation.dt": dt,
        "kc": {"count": 4, "bias_outside_temperature": True},
        "code.k": 1,
        "wiring.weights": "positive",
        "learning": {"temperature": 0.1, "apl_step": "1 T", "apl_rest": "-200 T"},
        "online": {"learning_rate": 0.01, "bias_learning_rate": 1e-4, "max_trials": "all"},
    }
    # Like any mixture model, this has local optima. Eq. 7 picks the best of a few starts.
    circuits = (Circuit.load("softhash").replace(changes | {"wiring.seed": s}) for s in range(3))
    starts = [Model.from_circuit(circuit, x) for circuit in circuits]
    start, end = min(((s, train(s, x)) for s in starts), key=lambda pair: energy(pair[1], x))

    owners = (patterns @ end.weights.T).argmax(axis=1)
    assert np.sum(patterns * end.weights[owners], axis=1).min() > 0.97
    np.testing.assert_allclose(np.linalg.norm(end.weights, axis=1), 1, atol=0.05)
    np.testing.assert_allclose(np.exp(end.biases[owners]), frequencies, atol=0.05)
    assert energy(end, x) < energy(start, x)


def test_the_fly_learns_only_at_its_excitatory_claws(fly, odours):
    spiking, rate = (train(fly, odours[::4], engine=e) for e in ("spiking", "rate"))
    assert spiking.weights.min() == 0
    assert not spiking.weights[~fly.synapses].any()
    assert not spiking.biases.any()
    changes = [(model.weights - fly.weights)[fly.synapses] for model in (spiking, rate)]
    assert np.corrcoef(changes)[0, 1] > 0.9


def test_learning_is_the_same_for_any_chunk_size(dense, digits, monkeypatch):
    whole = train(dense, digits[:20])
    monkeypatch.setattr("flycircuit.spiking.runner.MOST_CHUNK_STEPS", 2000)
    chunked = train(dense, digits[:20])
    assert not np.array_equal(whole.weights, dense.weights)
    assert np.array_equal(chunked.weights, whole.weights)
    assert np.array_equal(chunked.biases, whole.biases)


def test_weights_that_diverge_stop_the_run(dense, digits):
    with pytest.raises(FlycircuitError, match=r"diverged.*learning_rate"):
        train(dense.replace({"online.learning_rate": 5}), digits[:100])


def test_silence_is_reported(fly):
    with pytest.warns(FlycircuitWarning, match="nothing was learned"):
        train(fly, np.zeros((2, 24)))


def test_training_is_the_rule_applied_to_brian2s_own_spikes(fly, odours):
    """Spikes are whole numbers, so only the KCs that fired can learn, and each seed differs."""
    model = fly.replace({"online.epochs": 1, "plasticity.biases": True, "apl.gain": 0})
    learned = [train(model, odours[98:99], seed) for seed in (0, 1)]
    spikes = learned[0].biases / 5e-6  # eq. 4 at b = 0, with nothing relayed
    assert spikes.sum() > 100
    np.testing.assert_allclose(spikes, np.rint(spikes), atol=0.01)
    assert np.array_equal((learned[0].weights != fly.weights).any(axis=1), spikes > 0)
    assert not np.array_equal(learned[0].biases, learned[1].biases)


@pytest.mark.parametrize("engine", ["spiking", "rate"])
@pytest.mark.parametrize("gain", ["apl.gain", "apl.input_gain"])
def test_the_bias_rule_passes_through_apl_and_its_lesions(fly, odours, engine, gain):
    def biases(scale):
        changes = {"online.epochs": 1, "plasticity.biases": True, gain: scale}
        return train(fly.replace(changes), odours[98:99], engine=engine).biases / 5e-6

    assert biases(0).min() >= 0 < biases(0).max()
    for scale in (0.5, 1):  # each KC rises by its own spikes, and falls by those of all
        own = biases(scale)
        fall = -own.min()
        assert fall > 50 and fall == pytest.approx(scale * (own + fall).sum(), rel=0.01)


def test_with_no_drive_a_weight_moves_toward_the_signed_input(dense, signed_digits):
    """At w = 0, eq. 3 is its Hebbian term alone, which the decay otherwise dwarfs."""
    rows = signed_digits[:1]
    model = dense.replace({"online.learning_rate": 1e-5, "learning.duration": "1 s"})
    model = model.with_weights(0 * model.weights, 0 * model.biases, rows)
    moved = train(model, rows).weights.sum(axis=0)
    assert moved.any() and rows.min() < 0
    assert moved @ rows[0] / np.linalg.norm(moved) / np.linalg.norm(rows) > 0.99
