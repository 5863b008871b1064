"""Weights of few bits, and lost KCs."""

import numpy as np
import pytest

from flycircuit import Circuit, FlycircuitError, Model, quantise


# The least squared error of evenly spaced levels on N(0, 1): Max 1960, "Quantizing for minimum
# distortion", IRE Trans Inf Theory 6:7.
@pytest.mark.parametrize(("bits", "error"), [(1, 0.3634), (2, 0.1188), (3, 0.03744), (4, 0.01154)])
def test_quantised_weights_have_the_least_error_that_their_levels_allow(dense, digits, bits, error):
    model = quantise(dense, bits, digits)
    levels = np.unique(model.weights)
    np.testing.assert_allclose(levels, np.linspace(-levels[-1], levels[-1], 2**bits), atol=1e-6)
    assert np.mean((model.weights - dense.weights) ** 2) == pytest.approx(error, rel=0.04)
    assert np.array_equal(model.biases, dense.biases)


def test_a_scale_for_each_kc_follows_its_norm(dense, digits):
    scales = np.geomspace(0.01, 100, 600)[:, None]
    model = quantise(
        dense.with_weights(dense.weights * scales, dense.biases, digits), 1, digits, per_kc=True
    )
    best = np.sign(dense.weights) * np.abs(dense.weights).mean(axis=1, keepdims=True)
    np.testing.assert_allclose(model.weights / scales, best, rtol=0.05)


def test_the_flys_equal_claws_need_one_bit(fly, odours):
    np.testing.assert_allclose(quantise(fly, 1, odours).weights, fly.weights, rtol=1e-6)


@pytest.mark.parametrize("cells", ["3, 5-7", "[7 6 5 3]", [3, 5, 6, 7, 7], np.array([7, 3, 5, 6])])
def test_silenced_kcs_are_read_as_typed_and_are_saved(cells, tmp_path):
    Circuit.load("fly").replace({"kc.silenced": cells}).save(tmp_path / "c.toml")
    assert Circuit.load(tmp_path / "c.toml").kc.silenced == (3, 5, 6, 7)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("7-3", "must list cells"),
        ("0-99999999999", "must list cells"),
        ([0.5], "whole number"),
        (np.ones(2000, bool), "whole number"),
        ([2000], "from 0 to 1999"),
        ("0-1999", "leaves no KC"),
    ],
)
def test_a_faulty_list_of_kcs_gets_one_line(cells, cause):
    with pytest.raises(FlycircuitError, match=cause):
        Circuit.load("fly").replace({"kc.silenced": cells})


def test_a_lesioned_model_calibrates_as_one_without_those_kcs(dense, digits):
    lesioned = dense.replace({"kc.silenced": "300-599"})
    small = Model.from_circuit(dense.circuit.replace({"kc.count": 300}), digits)
    small = small.with_weights(dense.weights[:300], dense.biases[:300], digits)
    np.testing.assert_allclose(lesioned.calibration.median, small.calibration.median, atol=1e-5)
    assert np.all(lesioned.drives(digits[:3])[:, 300:] == -np.inf)
