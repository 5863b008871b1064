import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from flycircuit import Circuit, FlycircuitError, FlycircuitWarning, Model, SoftHash, train
from flycircuit.rate.learning import BatchLearner


@given(st.integers(0, 999), st.sampled_from([0.05, 1.0, 10.0]), st.booleans())
def test_a_batch_step_is_eqs_3_to_5(seed, temperature, outside):
    x = np.random.default_rng(seed).normal(size=(9, 5))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    changes = {"kc.count": 7, "code.k": 1, "wiring.seed": seed}
    changes |= {"learning.temperature": temperature, "kc.bias_outside_temperature": outside}
    model = Model.from_circuit(Circuit.load("softhash").replace(changes), x)
    w, b = model.weights.astype(float), model.biases.astype(float)
    u = x @ w.T
    y = softmax(u / temperature + b if outside else (u + b) / temperature, axis=1)
    change = sum(y[n, :, None] * (x[n] - u[n, :, None] * w) for n in range(len(x)))

    learner = BatchLearner(model)
    learner.step(x.astype(np.float32), 0.04)
    np.testing.assert_allclose(learner.weights, w + 0.04 * change / np.abs(change).max(), atol=1e-5)
    bias_step = np.clip(y.mean(axis=0) * np.exp(-b) - 1, -1, 1)
    np.testing.assert_allclose(learner.biases, b + 0.04 * bias_step, atol=1e-5)


def test_an_online_step_is_eq_3_for_160_spikes(dense, digits):
    model = dense.replace({"plasticity.rate_schedule": "online", "learning.rho": "3.5 Hz"})
    x = digits[0] / np.linalg.norm(digits[0])
    u = model.weights @ x
    y = 160 * softmax((u + model.biases) / 10)
    expected = 600 * 5e-6 * y[:, None] * (x - u[:, None] * model.weights)
    change = train(model, digits[:1], engine="rate").weights - model.weights
    assert np.linalg.norm(change - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("schedule", ["batch", "online"])
def test_the_fly_learns_only_at_its_excitatory_claws(fly, odours, schedule):
    changes = {"plasticity.rate_schedule": schedule, "online.epochs": 1}
    if schedule == "batch":
        changes["learning.adaptation"] = 0
    trained = train(fly.replace(changes), odours[::4], engine="rate")
    assert np.abs(trained.weights - fly.weights).max() > 0.01
    assert trained.weights.min() == 0
    assert not trained.weights[~fly.synapses].any()
    assert not trained.biases.any()


def test_weights_that_diverge_stop_the_run(digits):
    with pytest.raises(FlycircuitError, match=r"weights diverged.*learning_rate"):
        SoftHash(50, 5, schedule="online", learning_rate=5, random_state=0).fit(digits)


def test_kcs_that_grow_alike_are_reported(digits):
    with pytest.warns(FlycircuitWarning, match="weights alike"):
        SoftHash(50, 5, init="positive", epochs=30, batch_size=64, random_state=0).fit(digits)


@pytest.mark.parametrize("change", [{"apl.gain": 0}, {"learning.adaptation": 1}])
def test_the_batch_schedule_refuses_what_it_cannot_honour(dense, digits, change):
    with pytest.raises(FlycircuitError, match="cannot honour"):
        train(dense.replace(change), digits, engine="rate")


def test_an_online_step_is_eq_4(dense, digits):
    model = dense.replace({"plasticity.rate_schedule": "online", "learning.rho": "3.5 Hz"})
    model = model.with_weights(model.weights, np.linspace(-4, 0, 600), digits[:1])
    y = 160 * softmax(model.drives(digits[:1])[0] / 10)
    expected = model.circuit.online.bias_learning_rate * (y * np.exp(-model.biases) - y.sum())
    change = train(model, digits[:1], engine="rate").biases - model.biases
    assert np.ptp(change) == pytest.approx(np.ptp(expected), rel=0.1)
    assert np.corrcoef(change, expected)[0, 1] > 0.99
    assert change.mean() == pytest.approx(expected.mean(), rel=0.1)
