"""Every function takes the same kinds of stimuli, and gives the same for the same odours."""

import numpy as np
import pandas as pd
import pytest

from flycircuit import (
    Circuit,
    FlycircuitError,
    Model,
    Protocol,
    SoftHash,
    Stimulus,
    expected_counts,
    load_dataset,
    quantise,
    simulate,
    train,
)
from flycircuit.model.trials import trials_of
from flycircuit.rate.twins import TwinNetwork

NAMES = ["ethyl acetate", "2-heptanone"]
HALLEM = load_dataset("odours")
ROWS = np.array([HALLEM.row(name) for name in NAMES])
KINDS = {
    "names": NAMES,
    "frame": pd.DataFrame(ROWS, ["a", "b"], HALLEM.columns).iloc[:, ::-1],
    "stimuli": [Stimulus(name) for name in NAMES],
    "mixed": [NAMES[0], Stimulus(ROWS[1])],
    "dictionary": {"a": NAMES[0], "b": ROWS[1]},
    "protocol": Protocol(NAMES),
}
FUNCTIONS = {
    "simulate": lambda model, stimuli: simulate(model, stimuli).counts(),
    "PNs' twin": lambda model, stimuli: expected_counts(model, stimuli, group="PN"),
    "drives": lambda model, stimuli: model.drives(stimuli),
    "from_circuit": lambda m, stimuli: Model.from_circuit(m.circuit, stimuli).calibration.median,
    "replace": lambda model, stimuli: model.replace({}, stimuli).calibration.median,
    "quantise": lambda model, stimuli: quantise(model, 4, stimuli).calibration.median,
    "train": lambda model, stimuli: train(model, stimuli, engine="rate").weights,
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
@pytest.mark.parametrize("stimuli", KINDS.values(), ids=KINDS)
def test_each_kind_gives_what_its_rows_give(fly, function, stimuli):
    expected = function(fly, ROWS)
    assert expected.any()
    np.testing.assert_allclose(function(fly, stimuli), expected, rtol=1e-5)


def test_a_lone_row_is_one_trial_and_a_hasher_takes_names(fly):
    for row in (ROWS[0], list(ROWS[0]), Protocol(list(ROWS[0]))):
        assert np.array_equal(fly.drives(row), fly.drives(ROWS[:1]))
    hasher = SoftHash.from_fitted(fly)
    assert (hasher.transform(NAMES) != hasher.transform(ROWS)).nnz == 0


def test_a_time_course_has_its_mean_drive(fly):
    half = Stimulus.pulses(ROWS[0], "50 ms", "100 ms")
    ends = fly.drives([ROWS[0], 0 * ROWS[0]])
    assert fly.drives(half)[0] == pytest.approx(ends.mean(axis=0), rel=1e-4)


def test_what_cannot_follow_time_says_so(fly):
    pulses = Stimulus.pulses(ROWS[0], "50 ms", "100 ms")
    for call in (lambda s: train(fly, s, engine="rate"), SoftHash.from_fitted(fly).transform):
        with pytest.raises(FlycircuitError, match="time courses need the spiking engine"):
            call(pulses)


def test_a_stream_has_a_twin_for_a_protocol_of_rows(digits):
    model = Model.from_circuit(Circuit.load("streaming"), digits)
    by_rows = expected_counts(model, digits[:4])
    assert by_rows.sum() > 1000
    assert np.array_equal(expected_counts(model, Protocol(digits[:4])), by_rows)


def test_a_mean_drive_is_over_the_stimulus_wherever_that_ends(fly):
    pulses = Stimulus.pulses(ROWS[0], "50 ms", "100 ms")
    on, off = fly.drives([ROWS[0], 0 * ROWS[0]])
    drives = fly.drives(Protocol([pulses], duration="170 ms", after="30 ms"))
    assert drives[0] == pytest.approx((100 * on + 70 * off) / 170, rel=1e-4)


def test_named_features_line_up_for_a_model_that_has_no_names():
    model = Model.from_circuit(Circuit.load("softhash"), np.eye(3))
    row = pd.Series([1.0, 2.0, 4.0], ["x", "y", "z"])
    expected = model.drives([row.to_numpy()] * 2)
    for stimuli in ([row, row[::-1]], {"a": row, "b": row[::-1]}, [row, row + Stimulus(row[::-1])]):
        np.testing.assert_allclose(model.drives(stimuli), expected, atol=1e-5)
    beside_bare = model.drives([row.to_numpy(), row, row[::-1]])
    np.testing.assert_allclose(beside_bare[1:], expected, atol=1e-5)


def test_held_kcs_are_silent_after_a_trial_that_carries_on(fly):
    model = fly.replace({"readout.settle": "50 ms"})
    trials = trials_of(model, Protocol(ROWS, carry=True), "readout")
    twins, edges = TwinNetwork(model, trials), [0, trials.dynamics.release, trials.dynamics.steps]
    for held, released in twins.follow(twins.network.values, [0, 1], np.array(edges), "KC"):
        assert released.any()
        assert not held.any()
