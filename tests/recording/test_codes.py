import numpy as np
import pytest

from flycircuit import (
    FlycircuitWarning,
    SoftHash,
    SpikingSoftHash,
    expected_counts,
    simulate,
    train,
)
from flycircuit.analysis import overlap, spike_costs


@pytest.mark.parametrize("data", ["digits", "signed_digits"])
@pytest.mark.parametrize("k", [16, 128])
def test_spike_codes_share_nine_tenths_of_rate_codes(data, k, request):
    unseen, seen = np.split(request.getfixturevalue(data), [60])
    rate = SoftHash(600, k, random_state=0).fit(seen)
    codes = SpikingSoftHash.from_fitted(rate).transform(unseen)
    assert set(codes.getnnz(axis=1)) == {k}
    assert codes.multiply(rate.transform(unseen)).sum() / (60 * k) > 0.9


def test_a_trial_with_too_few_spikes_is_reported_and_not_filled_in(dense, digits):
    hasher = SpikingSoftHash.from_fitted(dense.replace({"readout.apl_rest": 1.8}))
    with pytest.warns(FlycircuitWarning, match="fewer than k = 64 KCs fired in 5 of 5 trials"):
        assert 0 < hasher.transform(digits[:5]).getnnz(axis=1).max() < 64


def test_a_rows_code_does_not_depend_on_the_other_rows(dense, digits):
    hasher = SpikingSoftHash.from_fitted(dense)
    codes = hasher.transform(digits[:12]).toarray()
    assert np.array_equal(
        hasher.set_params(n_jobs=2).transform(digits[8:2:-1]).toarray(), codes[8:2:-1]
    )


def test_one_recording_serves_every_k(dense, digits):
    recording = simulate(dense, digits[:20])
    for k in (16, 64):
        by_rates = SoftHash.from_fitted(dense, k=k).transform(digits[:20])
        assert overlap(recording.first_to_fire(k), by_rates).mean() > 0.9


def test_silenced_kcs_never_fire_and_others_take_their_place(dense, digits):
    rows = digits[:20]
    assert simulate(dense, rows).counts()[:, :300].any()
    model = dense.replace({"kc.silenced": "0-299"}, digits)
    recording = simulate(model, rows)
    assert not recording.counts()[:, :300].any()
    assert not expected_counts(model, rows)[:, :300].any()
    by_rates = SoftHash.from_fitted(model).transform(rows)
    assert by_rates.indices.min() >= 300
    assert overlap(recording.first_to_fire(64), by_rates).mean() > 0.9


@pytest.mark.parametrize("how", ["spiking", "batch", "online"])
def test_silenced_kcs_learn_no_weights(dense, digits, how):
    changes = {"kc.silenced": range(300)} | ({"batch.epochs": 2} if how == "batch" else {})
    changes["plasticity.rate_schedule"] = "batch" if how == "batch" else "online"
    engine = "spiking" if how == "spiking" else "rate"
    trained = train(dense.replace(changes, digits), digits[:20], engine=engine)
    changed = np.abs(trained.weights - dense.weights).max(axis=1) > 1e-12
    assert changed[300:].mean() > 0.5
    assert not changed[:300].any()


def test_noisy_rates_predict_the_overlap_and_costs_of_poisson_pns(dense, digits):
    model, rows = dense.replace({"pn.firing": "poisson"}), digits[:100]
    recording = simulate(model, rows, pn_spikes=True)
    exact = SoftHash.from_fitted(model).transform(rows)
    in_spikes = overlap(recording.first_to_fire(64), exact).mean()
    predicted = overlap(SoftHash.from_fitted(model, noise=True).transform(rows), exact).mean()
    assert 0.5 < in_spikes < 0.9
    assert predicted == pytest.approx(in_spikes, abs=0.05)

    costs = spike_costs(recording, model, stop=0.05)
    expected = 2000 * 0.05 * np.sum(rows.sum(axis=1) / np.linalg.norm(rows, axis=1))
    assert costs["pn_spikes"].sum() == pytest.approx(expected, abs=4 * expected**0.5)
