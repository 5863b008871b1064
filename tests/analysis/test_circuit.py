import numpy as np
import pytest

from flycircuit import Circuit, Model
from flycircuit.analysis.circuit import energy, kc_changes

X = np.eye(2)


def model(weights):
    changes = {"kc.count": 2, "code.k": 1, "learning.temperature": 1}
    start = Model.from_circuit(Circuit.load("softhash").replace(changes), X)
    return start.with_weights(weights, [0, 0], X)


def test_the_energy_of_two_kcs_on_their_own_patterns():
    y = np.exp(3) / (np.exp(3) + 1)
    assert energy(model(3 * X), X) == pytest.approx(-(y * np.e + (1 - y)))


def test_kc_changes_give_norms_and_angles():
    changes = kc_changes(model(X), model([[3, 3], [0, 2]]))
    np.testing.assert_allclose(changes["norm_after"], [18**0.5, 2])
    np.testing.assert_allclose(changes["turn_degrees"], [45, 0], atol=1e-6)
