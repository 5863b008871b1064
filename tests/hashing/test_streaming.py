"""The circuit that runs freely. Every test shares two networks: one frozen, and one that learns."""

import numpy as np
import pytest
from sklearn.preprocessing import normalize

import flycircuit as fc
from flycircuit.analysis import overlap, retrieval_score
from flycircuit.model.regime import resolve
from flycircuit.parts.streaming import PROTOTYPES, WHITENED
from flycircuit.spiking.engine import encode

K, N_KC = 32, 600


@pytest.fixture(scope="module")
def circuit():
    return fc.Circuit.load("streaming").replace({"kc.count": N_KC, "code.k": K})


@pytest.fixture(scope="module")
def model(circuit, digits):
    return fc.train(circuit, digits[:400])


@pytest.fixture(scope="module")
def rows(digits):
    return digits[400:480]


def spikes_of(model, rows):
    return fc.SpikingSoftHash.from_fitted(model).transform(rows)


def top_k(model, rows):
    return fc.SoftHash.from_fitted(model).transform(rows)


def test_the_active_kcs_are_the_most_driven(model, rows):
    codes = spikes_of(model, rows)
    assert np.mean(np.abs(codes.getnnz(axis=1) - K) <= 0.15 * K) >= 0.95
    drives = normalize(rows) @ model.weights.T + model.biases
    best = np.argsort(-drives, axis=1)[:, :K]
    assert np.take_along_axis(codes.toarray(), best, axis=1).mean() > 0.93


def test_nothing_is_scripted(model, rows):
    recording = fc.simulate(model, fc.Protocol(rows[:6]))
    assert recording.imposed == []
    assert recording.apl.min() >= 0
    # No reset and no hold: APL goes on as it was, and so do the last row's KCs.
    assert recording.apl[1:, 0] == pytest.approx(recording.apl[:-1, -1], rel=0.1)
    assert overlap(recording.fired(0, "50 ms")[1:], recording.fired("350 ms")[:-1]).mean() > 0.7
    assert resolve(model, "learning") == resolve(model, "readout")


def test_apl_is_the_integral_of_the_spikes_less_k_a_window(model, rows):
    recording = fc.simulate(model, rows[:10])
    d, counts = recording.dynamics, recording.counts().sum(axis=1)
    assert recording.apl[1:].min() > 0
    expected = d.apl_step * (counts[1:] - K * d.steps / d.window)
    assert np.diff(recording.apl[:, -1]) == pytest.approx(expected, abs=0.05 * d.apl_step)
    assert np.array_equal(
        recording.fired("350 ms").toarray(), spikes_of(model, rows[:10]).toarray()
    )


@pytest.mark.filterwarnings("ignore::flycircuit.FlycircuitWarning")
@pytest.mark.parametrize("scale", [0.8, 1, 1.25])
def test_feedback_is_what_holds_k(model, rows, scale):
    level = model.calibration.at(K, "median") - resolve(model, "readout").threshold
    intact = model.replace({"input.transform": "none"}, normalize(model.sample))
    cut = intact.replace({"apl.input_gain": 0, "readout.apl_rest": level})
    cut = cut.replace({"readout.apl_start": level})
    held, loose = (spikes_of(m, scale * normalize(rows)).getnnz(axis=1) for m in (intact, cut))
    assert abs(held.mean() - K) < 1
    assert np.abs(loose - K).mean() > 5 * np.abs(held - K).mean()


def test_a_stream_that_misses_k_says_so(model, rows):
    with pytest.warns(fc.FlycircuitWarning, match="did not hold the code near k = 32"):
        spikes_of(model.replace({"apl.gain": 0}), rows[:2])


def test_a_stream_goes_on_across_chunks(model, rows, monkeypatch):
    whole = spikes_of(model, rows[:12])
    monkeypatch.setattr("flycircuit.spiking.runner.MOST_CHUNK_STEPS", 4000)
    assert (spikes_of(model, rows[:12]) != whole).nnz == 0


def test_an_untrained_stream_is_silent_without_input(circuit, rows):
    recording = fc.simulate(circuit, fc.Protocol(rows[:3], after="1 s"))
    assert recording.counts().sum() > 500
    assert recording.counts("0.9 s", "1.4 s").sum() == 0


def test_the_last_k_to_fire_are_exactly_k(model, rows):
    codes = encode(model, rows, 0, 1, False, exactly_k=True)
    assert set(codes.getnnz(axis=1)) == {K}
    assert overlap(codes, top_k(model, rows)).mean() > 0.9


@pytest.mark.parametrize("firing", ["regular", "poisson"])
def test_the_twin_predicts_the_counts(model, digits, firing):
    own, rows = model.replace({"pn.firing": firing}), digits[400:540]  # more than one block
    counts, expected = fc.simulate(own, rows).counts(), fc.expected_counts(own, rows)
    assert counts.sum() == pytest.approx(expected.sum(), rel=0.03)
    each = [np.corrcoef(pair)[0, 1] for pair in zip(counts[1:], expected[1:], strict=True)]
    assert np.mean(each) > 0.93
    assert min(each) > 0.85


def test_the_twin_counts_the_spikes_that_first_charge_apl(model, rows):
    weak = model.replace({"apl.gain": 0.4})
    spikes = fc.simulate(weak, rows[:1]).counts().sum()
    assert spikes > 1.1 * 8 * K
    assert fc.expected_counts(weak, rows[:1]).sum() == pytest.approx(spikes, rel=0.05)


def test_poisson_pns_get_the_time_that_their_noise_needs(model, rows):
    slow, fast = (
        model.replace({"pn.firing": "poisson", "pn.gain": gain}) for gain in ("250 Hz", "500 Hz")
    )
    assert resolve(slow, "readout").tau == pytest.approx(2 * resolve(fast, "readout").tau)
    shares = [overlap(spikes_of(m, rows), top_k(model, rows)).mean() for m in (slow, fast)]
    assert min(shares) > 0.78
    assert shares[0] == pytest.approx(shares[1], abs=0.03)


def test_weights_from_the_rate_engine_go_into_a_stream(digits, rows, tmp_path):
    rate = fc.SoftHash(N_KC, 40, random_state=0).fit(digits[:400])
    hasher = fc.SpikingSoftHash.from_fitted(rate, circuit="streaming")
    assert np.array_equal(hasher.weights_, rate.weights_)
    codes = hasher.transform(rows)
    assert abs(codes.getnnz(axis=1).mean() - 40) < 2
    assert overlap(codes, rate.transform(rows)).mean() > 0.9
    hasher.save(tmp_path / "stream.npz")
    assert (fc.SpikingSoftHash.load(tmp_path / "stream.npz").transform(rows) != codes).nnz == 0


def test_learning_beats_no_learning(circuit, model, digits):
    unseen, untrained = digits[800:], fc.Model.from_circuit(circuit, digits[:400])
    before, after = (retrieval_score(top_k(m, unseen), unseen, 15) for m in (untrained, model))
    assert after > before + 0.05


@pytest.mark.parametrize("engine", ["spiking", "rate"])
def test_the_rule_rests_where_its_equations_say(circuit, digits, engine):
    x = normalize(digits[:1500])
    start = fc.Model.from_circuit(circuit, x)
    end = fc.train(start, x, engine=engine)
    plastic, prototype = (end.learned[f"PN_KC.{name}"] for name in ("plastic", "prototype"))
    assert end.weights - start.weights == pytest.approx(plastic, abs=1e-4)
    assert end.learned["KC.wins"].sum() / len(x) == pytest.approx(4, rel=0.15)
    assert end.learned["PN.mean"] == pytest.approx(x.mean(axis=0), abs=0.03)
    variance = x.var(axis=0).sum()
    assert end.learned["APL.variance"] == pytest.approx(variance, rel=0.2)

    whitening = np.linalg.inv(np.eye(64) + 25 * np.cov(x.T) / variance)
    resting = 110 * K**-0.56 * prototype @ whitening
    assert np.corrcoef(plastic.ravel(), resting.ravel())[0, 1] > 0.96
    assert np.linalg.norm(plastic) == pytest.approx(np.linalg.norm(resting), rel=0.12)
    busy, scaled = end.learned["KC.wins"] > 30, (x - x.mean(axis=0)) / variance**0.5
    winners = np.argsort(-end.drives(x), axis=1)[:, :4]
    means = [scaled[(winners == kc).any(axis=1)].mean(axis=0) for kc in np.flatnonzero(busy)]
    assert np.corrcoef(np.ravel(means), prototype[busy].ravel())[0, 1] > 0.9


def test_the_sparse_settings_rule_rests_where_its_equations_say(circuit, digits):
    """With one input, x is its own mean. So prototypes fade, and a drive is its own mean too."""
    sparse = circuit.with_parts(plasticity=PROTOTYPES)
    quick = sparse.replace({"plasticity.memory": "0.5 s", "online.learning_rate": 0.05})
    start = fc.Model.from_circuit(quick, digits[:100])
    end = fc.train(start, np.repeat(digits[:1], 120, axis=0))
    fired = fc.simulate(start, digits[:1]).counts()[0] > 0
    u = end.weights @ normalize(digits[:1])[0]
    assert end.learned["KC.usual"] == pytest.approx(u, abs=0.05)
    assert end.weights - start.weights == pytest.approx(end.learned["PN_KC.prototype"], abs=1e-4)
    busiest = np.argsort(-u)[:10]
    assert fired[busiest].all()
    assert np.abs(end.learned["PN_KC.prototype"][busiest]).max() < 0.05
    assert end.biases[busiest] == pytest.approx(-(0.6 + 0.5 * 0.4) * u[busiest], rel=0.03)


def test_spikes_and_their_twin_learn_codes_that_beat_random_weights(circuit, digits):
    short, unseen = circuit.replace({"code.k": 8}), digits[1000:]
    start = fc.Model.from_circuit(short, digits[:1000])
    mean = normalize(digits[:1000]).mean(axis=0)
    centred = start.with_weights(start.weights, -start.weights @ mean, unseen)
    models = centred, *(fc.train(start, digits[:1000], engine=e) for e in ("spiking", "rate"))
    null, spikes, rates = (retrieval_score(top_k(m, unseen), unseen, 16) for m in models)
    assert spikes > null + 0.05
    assert rates == pytest.approx(spikes, abs=0.04)


@pytest.mark.parametrize("engine", ["spiking", "rate"])
def test_a_sorted_stream_and_an_outlier_leave_the_rule_stable(circuit, digits, engine):
    rows = np.vstack([np.repeat(digits[:3], 150, axis=0), np.eye(64)[:4], digits[:100]])
    assert np.abs(fc.train(circuit, rows, engine=engine).learned["PN_KC.plastic"]).max() < 20


@pytest.mark.parametrize("engine", ["spiking", "rate"])
def test_silenced_kcs_learn_no_weights_and_no_rate_overshoots(model, digits, engine):
    changes = {"kc.silenced": list(range(300)), "online.learning_rate": 5}
    moved = fc.train(model.replace(changes), digits[400:700], engine=engine).weights - model.weights
    assert not moved[:300].any()
    assert 0.1 < np.abs(moved).max() < 50


def test_the_twin_is_stable_with_few_claws(circuit, digits):
    rows = digits[:1500] * np.geomspace(1, 30, 64) ** 2  # a few PNs have most of the variance
    learned = fc.train(circuit.replace({"wiring.claws": 6}), rows, engine="rate").learned
    assert 0.1 < np.abs(learned["PN_KC.plastic"]).max() < 50


def test_the_twin_finds_the_variance_within_its_first_block(circuit, digits):
    x = normalize(digits[:64] + 100.0)
    learned = fc.train(circuit, x, engine="rate").learned
    assert learned["APL.variance"] < 0.02 and x.var(axis=0).sum() < 0.005


def test_a_stream_learns_one_row_at_a_time(circuit, digits):
    hasher = fc.SpikingSoftHash(circuit=circuit).fit(digits[:20])
    before = hasher.model_.learned["PN.samples"][0]
    for row in range(20, 25):
        hasher.partial_fit(digits[row : row + 1])
    assert hasher.model_.learned["PN.samples"][0] == before + 3


def test_the_rule_refuses_trials_that_are_reset(fly, odours):
    with pytest.raises(fc.FlycircuitError, match="with no reset"):
        fc.train(fly.with_parts(plasticity=WHITENED), odours)


def test_the_rules_twin_refuses_a_lesion_of_apl(circuit, digits):
    with pytest.raises(fc.FlycircuitError, match="an intact, even APL"):
        fc.train(circuit.replace({"apl.gain": 0.5}), digits[:10], engine="rate")


def test_the_sparse_settings_twin_learns_what_the_spikes_do(circuit, digits):
    sparse = circuit.with_parts(plasticity=PROTOTYPES).replace({"online.learning_rate": 0.01})
    start = fc.Model.from_circuit(sparse, digits[:60])
    spikes, rates = (fc.train(start, digits[:60], engine=e) for e in ("spiking", "rate"))
    changes = [(own.weights - start.weights).ravel() for own in (spikes, rates)]
    assert np.corrcoef(changes)[0, 1] > 0.9
    assert np.linalg.norm(changes[0]) == pytest.approx(np.linalg.norm(changes[1]), rel=0.2)
    assert np.corrcoef(spikes.biases, rates.biases)[0, 1] > 0.97


def test_partial_fit_learns_and_transform_does_not(model, digits, rows):
    hasher = fc.SpikingSoftHash.from_fitted(model)
    hasher.transform(rows[:5])
    assert np.array_equal(hasher.weights_, model.weights)
    hasher.partial_fit(digits[500:520])
    moved = hasher.model_.learned["PN_KC.plastic"] - model.learned["PN_KC.plastic"]
    assert np.abs(moved).max() > 0.02
    assert hasher.weights_ - model.weights == pytest.approx(moved, abs=1e-4)


def test_spike_times_do_what_their_rows_do(circuit, model, rows):
    recording = fc.simulate(model, rows[:8], pn_spikes=True)
    trials = [recording.spikes["PN"].of_trial(trial) for trial in range(8)]
    given = [
        fc.PnSpikes([recording.times[own.step[own.cell == pn]] for pn in range(64)])
        for own in trials
    ]
    assert overlap(spikes_of(model, given), spikes_of(model, rows[:8])).mean() > 0.99
    start = fc.Model.from_circuit(circuit, rows[:8])
    changes = [
        fc.train(*both).weights - start.weights for both in ((circuit, given), (start, rows[:8]))
    ]
    assert np.corrcoef(*(change.ravel() for change in changes))[0, 1] > 0.98
    hasher = fc.SpikingSoftHash(circuit=circuit).fit(dict(zip("abcdefgh", given, strict=True)))
    assert hasher.weights_ - start.weights == pytest.approx(changes[0], abs=1e-6)
    with pytest.raises(fc.FlycircuitError, match="rate engine takes steady"):
        fc.train(model, given, engine="rate")


def test_spike_times_that_stop_long_before_the_reading_are_refused(model):
    brief = fc.PnSpikes({pn: np.arange(pn % 5, 100, 5) / 1000 for pn in range(0, 64, 2)})
    with pytest.raises(fc.FlycircuitError, match=r"set readout\.duration"):
        spikes_of(model, [brief, brief])
    assert spikes_of(model.replace({"readout.duration": "100 ms"}), [brief, brief]).nnz > K


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"readout.duration": "60 ms"}, "twice as long"),
        ({"readout.tau": "0.5 ms"}, "too short"),
        ({"learning.apl_tau": "1 s"}, "no effect"),
        ({"readout.temperature": 1}, "no effect"),
    ],
)
def test_settings_that_cannot_hold_are_refused(model, rows, changes, cause):
    with pytest.raises(fc.FlycircuitError, match=cause):
        spikes_of(model.replace(changes), rows)


def test_a_kcs_bias_adds_to_its_drive(model, rows):
    biases = model.biases + np.ptp(model.drives(rows)) * (np.arange(N_KC) < 8)
    before, after = (
        spikes_of(own, rows[:10])[:, :8].mean()
        for own in (model, model.with_weights(model.weights, biases, rows))
    )
    assert before < 0.3 and after > 0.9
