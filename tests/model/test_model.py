import numpy as np
import pytest

from flycircuit import (
    Circuit,
    FlycircuitError,
    Model,
    SoftHash,
    expected_counts,
    simulate,
)
from flycircuit.model.regime import imposed, resolve
from flycircuit.parts import Neuron
from flycircuit.stimuli.rows import activity


def test_the_fly_has_six_excitatory_claws_of_unit_norm(fly):
    assert fly.weights.shape == (2000, 120)
    assert set(np.count_nonzero(fly.weights > 0, axis=1)) == {6}
    np.testing.assert_allclose(np.linalg.norm(fly.weights, axis=1), 1, rtol=1e-6)


def test_pn_rates_follow_olsens_formula(fly):
    responses = np.zeros((1, 24))
    responses[0, :3] = 100, 90, -20
    rates = activity(fly.circuit, responses)[0, ::5] * 165
    expected = 165 * 100**1.5 / (100**1.5 + 12**1.5 + 10.63**1.5)  # the excited sum to 190 Hz
    np.testing.assert_allclose(rates[[0, 2, 3]], [expected + 4.6, 4.6, 4.6], rtol=1e-5)


@pytest.mark.parametrize(("init", "low", "high"), [("uniform", -1, 1), ("positive", 0, 1)])
def test_uniform_weights_fill_their_range(dense, digits, init, low, high):
    weights = Model.from_circuit(dense.circuit.replace({"wiring.weights": init}), digits).weights
    np.testing.assert_allclose([weights.min(), weights.max()], [low, high], atol=1e-3)


def test_a_lesion_refits_nothing(dense):
    lesioned = dense.replace({"apl.gain": 0})
    assert np.array_equal(lesioned.weights, dense.weights)
    assert resolve(lesioned, "readout") == resolve(dense, "readout")
    with pytest.raises(FlycircuitError, match=r"kc\.count cannot change"):
        dense.replace({"kc.count": 700})


def test_only_softhash_imposes_anything(dense, fly):
    assert len(imposed(dense.circuit, resolve(dense, "readout"))) >= 4
    assert imposed(fly.circuit, resolve(fly, "readout")) == []


@pytest.mark.parametrize("engine", [simulate, expected_counts])
def test_bad_stimuli_are_named_before_anything_runs(engine, dense, digits):
    faulty = digits[:3].copy()
    faulty[2, 5] = np.nan
    causes = {
        "row 2, column 5 .* is NaN": faulty,
        "row 0 .* is all zeros": np.zeros((1, 64)),
        "has 63 columns, but 64 are expected": digits[:3, 1:],
        "one row for each stimulus": digits[0, 1:],
        "is empty": digits[:0],
    }
    for cause, stimuli in causes.items():
        with pytest.raises(FlycircuitError, match=cause):
            engine(dense, stimuli)
    with pytest.raises(FlycircuitError, match="carries at most 2000 Hz"):
        engine(dense.replace({"pn.gain": "20 kHz"}), digits[:3])


def test_wiring_has_its_own_seed(odours, fly):
    other = Model.from_circuit(Circuit.load("fly").replace({"wiring.seed": 1}), odours)
    assert np.array_equal(Model.from_circuit(Circuit.load("fly"), odours[:5]).weights, fly.weights)
    assert not np.array_equal(other.weights, fly.weights)


@pytest.mark.parametrize(
    "changes",
    [
        {"input.transform": "none"},
        {"pn.spontaneous": "50 Hz"},
        {"kc.threshold": np.linspace(0, 1, 600)},
        {"kc.bias_outside_temperature": True},
    ],
)
def test_a_change_that_moves_the_drives_calibrates_again(dense, digits, changes, tmp_path):
    fresh = resolve(Model.from_circuit(dense.circuit.replace(changes), digits), "readout")
    assert resolve(dense.replace(changes), "readout") == fresh != resolve(dense, "readout")

    dense.save(tmp_path / "dense.npz")
    loaded = Model.load(tmp_path / "dense.npz")  # a file holds no unnamed rows
    assert resolve(loaded.replace(changes, digits), "readout") == fresh
    with pytest.raises(FlycircuitError, match=r"model.replace\(changes, stimuli\)"):
        resolve(loaded.replace(changes), "readout")


def test_other_parts_and_a_hashers_arguments_calibrate_again(dense, digits):
    kc = Neuron("v = u - inhibition : 1", threshold="v > 0")  # which has no bias
    fresh = Model.from_circuit(dense.circuit.with_parts(kc=kc), digits)
    assert np.array_equal(dense.with_parts(kc=kc).calibration.median, fresh.calibration.median)
    outside = dense.replace({"kc.bias_outside_temperature": True})
    cooled = SoftHash.from_fitted(outside, temperature=2).model_
    assert np.array_equal(cooled.calibration.median, cooled.replace({}, digits).calibration.median)


def test_a_copy_of_a_model_shares_no_array(dense, digits):
    copies = [dense.replace({}), dense.with_weights(dense.weights, dense.biases, digits)]
    for copy in (*copies, dense.with_parts(), SoftHash.from_fitted(dense).model_):
        for name in ("weights", "biases", "synapses"):
            assert not np.shares_memory(getattr(copy, name), getattr(dense, name))


@pytest.mark.parametrize("kind", [int, bool, float, list, str])
def test_a_mask_is_never_taken_for_cells_0_and_1(fly, odours, kind):
    mask = np.arange(2000) % 2
    mask = {list: (mask > 0).tolist(), str: ",".join(map(str, mask))}.get(kind) or mask.astype(kind)
    with pytest.raises(FlycircuitError, match=r"looks like a mask.*flatnonzero"):
        fly.replace({"kc.silenced": mask})
    if kind is not str:
        with pytest.raises(FlycircuitError, match="looks like a mask"):
            simulate(fly, odours[:1], traces={"KC.u": mask})


def test_no_error_is_longer_than_400_characters(fly):
    for name, value in (("x" * 9000, 1), ("pn.firing", "x" * 9000), ("kc.count", [0.5] * 9000)):
        with pytest.raises(FlycircuitError) as raised:
            fly.replace({name: value})
        assert len(f"error: {raised.value}") <= 400
