import numpy as np
import pytest

from flycircuit import (
    Circuit,
    FlycircuitError,
    PnSpikes,
    Protocol,
    Stimulus,
    expected_counts,
    expected_psth,
    load_dataset,
    simulate,
    train,
)
from flycircuit.rate import accuracy, counts
from flycircuit.spiking.engine import encode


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
    spikes = simulate(model, np.repeat(unseen, 6, axis=0), pn_spikes=True).counts()
    means, expected = (
        spikes.reshape(len(unseen), 6, -1).mean(axis=1),
        expected_counts(model, unseen),
    )
    assert spikes.sum() > 5000
    assert np.corrcoef(means.ravel(), expected.ravel())[0, 1] > 0.95
    assert expected.sum() == pytest.approx(means.sum(), rel=0.1)


@pytest.mark.parametrize("changes", [{"pn.gain": "80 Hz", "apl.gain": 0}, {"pn.firing": "regular"}])
def test_the_twin_is_within_a_tenth_far_from_the_defaults_or_refuses(fly, odours, changes):
    model, rows = fly.replace(changes), odours[51::20]
    spikes = simulate(model, np.tile(rows, (10, 1))).counts().sum() / 10
    assert spikes > 300
    try:
        assert expected_counts(model, rows).sum() == pytest.approx(spikes, rel=0.1)
    except FlycircuitError as error:
        assert "use the spiking engine" in str(error)


def test_where_the_quick_twin_is_off_the_slow_one_stands_in(fly, odours):
    model, rows = fly.replace({"pn.gain": "40 Hz"}), odours[51::20]
    spikes = simulate(model, np.tile(rows, (10, 1))).counts().sum() / 10
    assert counts.unchecked_counts(model, rows, "KC").sum() < 0.9 * spikes
    assert expected_counts(model, rows).sum() == pytest.approx(spikes, rel=0.1)


@pytest.mark.parametrize("name", ["fly", "flywire", "adult", "softhash", "streaming"])
def test_the_named_circuits_need_no_spikes(name, digits, monkeypatch):
    monkeypatch.setattr(accuracy, "_spike_totals", None)
    stimuli = digits[:8] if name.startswith("s") else ["ethyl acetate", "2-heptanone"]
    circuit = Circuit.load(name)
    assert expected_counts(circuit, stimuli).sum() > 100
    assert train(circuit, stimuli, engine="rate").history[0]["trials"] >= 2
    if name.startswith("fly"):
        assert expected_counts(circuit.replace({"apl.gain": 0}), stimuli).sum() > 1000


def test_a_twin_that_is_off_is_refused_at_every_door(fly, odours):
    cold = {"temperature": 0.004, "adaptation": 0.03, "tau": "100 ms", "adaptation_tau": "400 ms"}
    model = fly.replace({"readout": cold, "learning": cold, "pn.gain": "40 Hz", "apl.gain": 0})
    brief = Protocol([Stimulus.pulses(odours[98], "50 ms", "500 ms")])
    for call in (
        lambda: expected_counts(model, brief),
        lambda: expected_psth(model, brief),
        lambda: train(model, odours[98:99], engine="rate"),
    ):
        with pytest.raises(FlycircuitError, match=r"cannot be held to 10%.*use the spiking engine"):
            call()


@pytest.mark.parametrize(
    "changes",
    [
        {"pn.per_feature": 1, "wiring.claws": 12, "kc.threshold": 1.6},
        {"kc.output_scale": [50] * 40 + [0] * 1960},
    ],
)
def test_a_twin_is_not_trusted_where_apl_is_noisy(odours, changes):
    """These were 34% high and 15% low."""
    with pytest.raises(FlycircuitError, match="cannot be held to 10%"):
        expected_counts(Circuit.load("fly").replace(changes), odours[50:56])


def test_a_twin_is_not_trusted_where_one_claw_can_fire_a_kc():
    changes = {"wiring.weight_sd": 0.8, "kc.threshold": 0.5, "ln_pn.weight": 18}
    with pytest.raises(FlycircuitError, match="cannot be held to 10%"):
        expected_counts(Circuit.load("adult").replace(changes), ["ethyl acetate", "hexanal"])


def test_a_twin_is_not_trusted_where_a_few_kcs_have_huge_weights(fly, odours, monkeypatch):
    """A weak odour fires only those, and its total can then be 15% low."""
    checks = []
    monkeypatch.setattr(accuracy, "check_in_spikes", lambda *_: checks.append(True))
    expected_counts(fly.circuit.replace({"wiring.weight_sd": 0.45}), odours[50:56])
    assert checks


def test_silence_is_no_error(fly):
    assert expected_counts(fly, Protocol(np.zeros((1, 24)))).sum() < 0.01


def test_regular_pns_are_refused_where_a_spike_is_rounded_away(fly, odours):
    regular = fly.replace({"pn.firing": "regular"})
    with pytest.raises(FlycircuitError, match="PN spikes in a trial"):
        expected_counts(regular, odours[:1], group="PN", start=-0.2, stop=-0.1)


def test_a_psth_takes_cells_as_a_recording_does(fly, odours):
    mask = np.arange(120) >= 60
    by_mask, by_number = (
        expected_psth(fly, odours[:1], group="PN", cells=cells) for cells in (mask, range(60, 120))
    )
    assert by_mask.equals(by_number)
    with pytest.raises(FlycircuitError, match="looks like a mask"):
        expected_psth(fly, odours[:1], group="PN", cells=mask.astype(int))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"simulation.dt": "4 ms"}, 'by over 5%; set simulation.dt to "1 ms"'),
        ({"simulation.dt": "2 ms"}, "by over 5%"),
        ({"simulation.pn_dead_time": "0 ms"}, 'by over 5%; set simulation.dt to "0.1 ms"'),
        ({"pn.gain": "500 Hz", "simulation.dt": "0.1 ms"}, "a quarter of their variance"),
        ({"readout.tau": "10 ms"}, "by over 5%"),
        ({"pn.gain": "330 Hz"}, "by over 5%"),
        ({"readout.adaptation": 0}, "by over 5%"),
    ],
)
@pytest.mark.parametrize("engine", [simulate, expected_counts])
def test_a_coarse_step_is_refused(fly, odours, engine, changes, cause):
    with pytest.raises(FlycircuitError, match=cause):
        engine(fly.replace(changes), odours)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fly", "flywire", "adult"])
@pytest.mark.parametrize("raised", [1, 1.4])
def test_a_circuits_own_step_is_within_a_twentieth_of_a_fine_one(name, raised):
    circuit, names = Circuit.load(name), load_dataset("odours").names
    circuit = circuit.replace({"kc.threshold": raised * circuit.kc.threshold})
    coarse, fine = (
        simulate(circuit.replace({"simulation.dt": dt}), names * 6).counts().sum()
        for dt in ("1 ms", "0.1 ms")
    )
    assert fine > 10_000
    assert coarse == pytest.approx(fine, rel=0.05)


def test_a_sparse_response_is_the_same_at_a_finer_step(fly, odours):
    """Only the tail of the PNs' noise drives it. Without their dead time, the ratio is 0.9."""
    sparse, rows = fly.replace({"kc.threshold": 1.72}), np.tile(odours[50:], (15, 1))
    coarse, fine = (
        simulate(sparse.replace({"simulation.dt": dt}), rows, pn_spikes=True)
        for dt in ("1 ms", "0.25 ms")
    )
    assert 20 < fine.counts().sum(axis=1).mean() < 60
    assert coarse.counts().sum() == pytest.approx(fine.counts().sum(), rel=0.05)
    pns = [recording.counts(group="PN").reshape(15, 60, -1) for recording in (coarse, fine)]
    assert pns[0].sum() == pytest.approx(pns[1].sum(), rel=0.003)
    assert pns[0].var(axis=0).sum() == pytest.approx(pns[1].var(axis=0).sum(), rel=0.025)


@pytest.mark.parametrize("changes", [{"kc.threshold": 1.1}, {"apl.gain": 0}])
def test_adults_sharp_threshold_gives_the_same_at_a_finer_step(adult, names, changes):
    coarse, fine = (
        simulate(adult.replace(changes | {"simulation.dt": dt}), names * 40).counts().sum()
        for dt in ("1 ms", "0.25 ms")
    )
    assert fine > 10_000 and coarse == pytest.approx(fine, rel=0.035)


def test_a_kc_keeps_its_refractory_period_at_a_finer_step(adult, names):
    bursting = adult.replace({"simulation.dt": "0.25 ms", "apl.gain": 0})
    spikes = simulate(bursting, names).spikes["KC"]
    times = np.sort((spikes.trial * 2000 + spikes.cell).astype(np.int64) * 10_000 + spikes.step)
    assert np.diff(times).min() == 4


def test_one_kc_at_its_ceiling_does_not_stop_a_run_but_many_do(adult):
    def with_tireless(count):
        scales = {"kc.adaptation_scale": [0] * count + [1] * (2000 - count)}
        return adult.replace(scales | {"kc.threshold": [-9] * count + [0] * (2000 - count)})

    adult = adult.replace({"apl.input_gain": 0.2, "readout.apl_step": 1e-6})
    counts = simulate(with_tireless(1), ["2-heptanone"]).counts()
    assert 250 < counts.max() < 0.05 * counts.sum()
    with pytest.raises(FlycircuitError, match="of the steps"):
        simulate(with_tireless(100), ["2-heptanone"])


@pytest.mark.parametrize(
    "run",
    [simulate, train, expected_counts, lambda model, names: encode(model, names, 0, 1, False)],
)
def test_every_kind_of_run_refuses_bursts_that_the_step_cuts_short(adult, names, run):
    changes = {"apl.gain": 0, "pn.irregularity": 0.6}
    for regime in ("readout", "learning"):
        changes |= {f"{regime}.adaptation": 0.03, f"{regime}.adaptation_tau": "11.5 ms"}
    with pytest.raises(FlycircuitError, match=r'fire in bursts.*set it to "0\.5 ms"'):
        run(adult.replace(changes), names)


def test_an_exact_decay_is_the_exponential_at_any_step(adult):
    """One PN spike leaves the area 1 / gain in u, and fades by exp(-t / tau)."""
    kc = int(adult.weights[:, 0].argmax())
    recording = simulate(adult, Protocol(PnSpikes({0: [0.01]})), traces={"KC.u": [kc]})
    u = recording.traces["KC.u"].values.ravel()
    peak = u.argmax()
    assert u[peak + 22] / u[peak] == pytest.approx(np.exp(-2), rel=1e-4)
    assert u.sum() * 1e-3 == pytest.approx(adult.weights[kc, 0] / adult.circuit.pn.gain, rel=1e-4)


def test_the_twin_gives_adults_busy_kcs_their_spikes(adult):
    """They carry a memory, and a right total can hide their loss to the many weak KCs."""
    odours = Protocol(["3-octanol", "ethyl acetate", "hexanal"], duration="1 s")
    expected = np.asarray(expected_counts(adult, odours))
    counts = np.mean([simulate(adult, odours, seed=seed).counts() for seed in range(40)], axis=0)
    is_busy, is_weak = expected + counts > 4, expected + counts < 0.6
    assert is_busy.sum() > 50
    assert expected[is_busy].sum() == pytest.approx(counts[is_busy].sum(), rel=0.03)
    assert expected[is_weak].sum() == pytest.approx(counts[is_weak].sum(), rel=0.2)
