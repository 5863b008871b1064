import numpy as np
import pytest
from scipy.special import softmax

from flycircuit import FlycircuitError, Model, expected_counts, simulate


@pytest.mark.parametrize("temperature", [0.5, 2, 10])
def test_shares_of_spikes_are_the_softmax(dense, digits, temperature):
    changes = {"learning.temperature": temperature, "learning.duration": "12 s"}
    spikes = simulate(dense.replace(changes), digits[:1], regime="learning").spikes["KC"]
    cells = spikes.cell[spikes.step > 400][:20_000]
    assert len(cells) == 20_000

    x = digits[0] / np.linalg.norm(digits[0])
    y = softmax((dense.weights @ x + dense.biases) / temperature)
    samples = np.random.default_rng(0).multinomial(20_000, y, 100) / 20_000
    shares = np.bincount(cells, minlength=600) / 20_000
    assert np.abs(shares - y).sum() < 1.2 * np.abs(samples - y).sum(axis=1).mean()


def test_apl_holds_the_total_only_through_its_feedback(dense, digits):
    x = np.outer([0.1, 1.3], digits[0] / np.linalg.norm(digits[0]))
    weights = np.full_like(dense.weights, 26 / x[1].sum())
    circuit = dense.circuit.replace({"input.transform": "none", "learning.duration": "4 s"})
    model = Model.from_circuit(circuit, x).with_weights(weights, np.zeros(600), x)

    def totals(changes):
        spikes = simulate(model.replace(changes), x, regime="learning").spikes["KC"]
        return np.bincount(spikes.trial[spikes.step >= 2000]) / 3

    uninhibited = 600 * np.exp([0.2, 2.6])
    np.testing.assert_allclose(
        totals({"apl.input_gain": 0, "learning.apl_rest": 0}), uninhibited, 0.06
    )
    np.testing.assert_allclose(totals({}), 2000, rtol=0.03)


@pytest.mark.parametrize("engine", [simulate, expected_counts])
def test_a_rate_that_dt_cannot_carry_is_refused(engine, dense, digits):
    with pytest.raises(FlycircuitError, match=r"too high for simulation\.dt"):
        engine(dense.replace({"learning.temperature": 0.001}), digits[:3], regime="learning")
