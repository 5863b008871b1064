import numpy as np
import pytest

from flycircuit import FlycircuitWarning, expected_counts, simulate, train


def test_without_apl_the_count_is_the_hazard_times_the_time(dense, digits):
    model = dense.replace({"apl.gain": 0, "learning.duration": "10 s"})
    expected = 10 * np.exp(model.drives(digits[:2]) / 10)
    np.testing.assert_allclose(
        expected_counts(model, digits[:2], regime="learning"), expected, 0.01
    )


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("gain", [1, 0])
def test_expected_counts_follow_the_flys_spikes(fly, odours, learned, gain):
    model = (train(fly, odours[::4]) if learned else fly).replace({"apl.gain": gain})
    unseen = odours[1::10]
    counts = simulate(model, np.repeat(unseen, 6, axis=0), pn_spikes=True).counts()
    means, expected = (
        counts.reshape(len(unseen), 6, -1).mean(axis=1),
        expected_counts(model, unseen),
    )
    assert counts.sum() > 5000
    assert np.corrcoef(means.ravel(), expected.ravel())[0, 1] > 0.95
    assert expected.sum() == pytest.approx(means.sum(), rel=0.1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"readout.tau": "10 ms"}, "noise"),
        ({"pn.gain": "40 Hz"}, "noise"),
        ({"pn.firing": "regular"}, "ripple"),
        ({"readout.adaptation_tau": "10 ms"}, "adaptation"),
    ],
)
def test_the_twin_says_where_it_is_off(fly, odours, changes, cause):
    model, rows = fly.replace(changes), odours[1::4]
    with pytest.warns(FlycircuitWarning, match=f"rate twin may be off.*{cause}"):
        expected = expected_counts(model, rows).sum()
    assert 0.7 < expected / simulate(model, rows).counts().sum() < 0.95
