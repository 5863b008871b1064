"""The parts of `adult` in Brian2, against their mathematics and their twins."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from flycircuit import (
    Circuit,
    FlycircuitError,
    Model,
    PnSpikes,
    Protocol,
    Stimulus,
    expected_counts,
    expected_psth,
    load_dataset,
    simulate,
    train,
)
from flycircuit.circuit.cells import apl_sites, kcs_of_type
from flycircuit.model.network import describe
from flycircuit.model.trials import trials_of
from flycircuit.parts.compose import mean_effects


def usual_activity():
    """Of each PN, over DoOR's odours."""
    means = load_dataset("door").values.clip(0).mean(axis=0)
    return np.repeat(means / means.mean() + 0.3, 3) / 1.3


def test_odours_by_name_give_an_early_sparse_code(adult, names):
    recording = simulate(adult, names)
    assert recording.names == tuple(names)
    assert 0.03 < np.mean(recording.counts() > 0) < 0.2
    assert np.nanmedian(recording.latencies()) < 0.188
    assert recording.counts(-0.2, 0).mean() / 0.2 < 0.5


@pytest.mark.parametrize("spills", [True, False])
def test_pn_rates_follow_their_equations(adult, spills):
    """One glomerulus each is excited, inhibited and only reached laterally."""
    adult = adult if spills else adult.replace({"ln_pn.spread": 0})
    changes = np.r_[150, -60, 0, np.full(46, 20.0)]
    pn, ln = adult.circuit.pn, adult.circuit.ln

    def terms(state):
        receptor, adapted, depleted, (level,) = np.split(state, [3, 6, 9])
        drive = receptor - pn.adaptation * adapted + adult.circuit.ln_pn.spread * level
        up = (drive.clip(0) / pn.half) ** 1.5
        lateral = (adult.circuit.ln_pn.weight * max(level, 0) / pn.half) ** 1.5
        total = 1 + up + (-drive).clip(0) / pn.silencing + lateral
        rate = (pn.gain * up / (1 + pn.depression * depleted) + pn.spontaneous) / total
        return receptor, adapted, depleted, level, up / total, rate

    def slopes(time, state):
        receptor, adapted, depleted, level, evoked, _ = terms(state)
        on = changes * (time < 1)
        return np.r_[
            (on[:3] - receptor) / pn.receptor_tau,
            (receptor - adapted) / pn.adaptation_tau,
            (evoked - depleted) / pn.depression_tau,
            (on.clip(0).mean() - level) / ln.tau,
        ]

    times = np.arange(0.005, 2, 0.01)
    states = solve_ivp(slopes, (0, 2), np.zeros(10), t_eval=times, max_step=0.005).y.T
    exact = np.array([terms(state)[-1] for state in states]).reshape(10, 20, 3).mean(axis=1)
    timing = {"baseline": 0, "duration": 1, "after": 1}
    recording = simulate(adult, Protocol([changes], repeats=60, **timing), pn_spikes=True)
    for glomerulus, rates in enumerate(exact.T):
        cells = 3 * glomerulus + np.arange(3)
        twin = expected_psth(adult, Protocol([changes], **timing), 0.2, "PN", cells)
        assert twin["0"].to_numpy() == pytest.approx(rates, rel=0.03, abs=0.1)
        spikes = recording.psth(0.2, "PN", cells)["0"].to_numpy()
        assert spikes == pytest.approx(rates, rel=0.03, abs=2)
    rest = pn.spontaneous
    assert exact[4, 0] < 0.7 * exact[:, 0].max()  # adaptation
    if spills:
        assert exact[4, 1] < 0.7 * rest < 2 * rest < exact[4, 2]  # below baseline, and spillover
    else:
        assert exact[4, 1] < exact[4, 2] < 0.7 * rest  # both ways below baseline
    assert exact[8, 1] > 1.3 * rest > rest > exact[9, 0]  # an OFF response, and an undershoot


@pytest.mark.parametrize("cv", [0.3, 1])
def test_intervals_have_the_asked_irregularity(adult, cv):
    model = adult.replace({"input.transform": "pn_rates", "pn.irregularity": cv})
    rate = 40 + adult.circuit.pn.spontaneous
    trials = Protocol([np.full(49, 40)], repeats=10, duration=1)
    counts = simulate(model, trials, pn_spikes=True).counts(group="PN")
    assert counts.mean() == pytest.approx(rate, rel=0.015)
    assert counts.var() / counts.mean() == pytest.approx(cv**2, rel=0.15)  # a renewal process's


def test_responses_vary_from_trial_to_trial_as_asked(adult):
    """With regular spikes and no drift, nothing else moves a count by more than one."""
    steady = {"pn.irregularity": 0, "pn.spontaneous": "0 Hz", "pn.variability": 0.2}
    trials = Protocol([np.r_[np.full(10, 200), np.zeros(39)]], repeats=40, duration=1, carry=True)
    counts = simulate(adult.replace(steady), trials, pn_spikes=True).counts(group="PN")[10:, :30]
    assert counts.mean() > 30
    assert counts.var(axis=0, ddof=1).mean() ** 0.5 / counts.mean() == pytest.approx(0.2, rel=0.08)


def test_given_spikes_are_replayed(adult):
    trains = [[0.01 * (pn % 7 + 1), 0.3] for pn in range(147)]
    recording = simulate(adult, Protocol(PnSpikes(trains)), pn_spikes=True)
    spikes = recording.spikes["PN"]
    assert recording.times[spikes.step[spikes.cell == 9]] == pytest.approx(trains[9])
    assert len(spikes.cell) == 2 * 147 and recording.counts().any()


def test_the_twin_follows_pulses_from_trial_to_trial(adult, names):
    pulses = {name: Stimulus.pulses(name, 0.15, 0.3) for name in names}
    timing = {"duration": 0.9, "after": 0.1, "carry": True}
    recording = simulate(adult, Protocol(pulses, repeats=8, **timing))
    protocol = Protocol(pulses, repeats=2, **timing)
    spikes = recording.counts().reshape(8, len(names), -1)[1:].mean(axis=0)
    twin = expected_counts(adult, protocol)[len(names) :]
    assert spikes.sum() > 500
    assert np.corrcoef(spikes.ravel(), twin.ravel())[0, 1] > 0.93
    assert twin.sum() == pytest.approx(spikes.sum(), rel=0.1)
    courses = recording.psth(0.05).mean(axis=1), expected_psth(adult, protocol).mean(axis=1)
    assert np.corrcoef(*courses)[0, 1] > 0.97


@pytest.mark.parametrize(
    ("changes", "duration"),
    [
        ({}, "5 s"),
        ({"pn.irregularity": 1}, "0.5 s"),
        ({"apl.gain": 0}, "0.5 s"),
        pytest.param(
            {"readout.temperature": 0.012, "simulation.dt": "0.5 ms"},
            "0.5 s",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_twin_is_within_a_tenth_of_the_spikes(adult, names, changes, duration):
    model, odours = adult.replace(changes), names[:2]
    spikes = simulate(model, Protocol(odours, repeats=8, duration=duration)).counts().sum() / 8
    assert spikes > 400
    twin = expected_counts(model, Protocol(odours, duration=duration))
    assert twin.sum() == pytest.approx(spikes, rel=0.1)


def test_a_sharp_threshold_needs_a_shorter_step(adult, names):
    with pytest.raises(FlycircuitError, match=r'set simulation\.dt to "0\.5 ms"'):
        expected_counts(adult.replace({"readout.temperature": 0.012}), names)


def test_the_twin_refuses_clean_air(adult):
    with pytest.raises(FlycircuitError, match=r"cannot be held to 10%.*use the spiking engine"):
        expected_counts(adult, Protocol(np.zeros((1, 49))))


def test_the_twin_in_time_agrees_with_the_steady_one(fly, odours):
    steady, stepped = (expected_counts(fly, s) for s in (odours[50:56], Protocol(odours[50:56])))
    assert np.corrcoef(steady.ravel(), stepped.ravel())[0, 1] > 0.98
    assert stepped.sum() == pytest.approx(steady.sum(), rel=0.1)


def test_kcs_differ_as_asked(names):
    changes = {"wiring.bias_sd": 0.1}
    model = Model.from_circuit(Circuit.load("adult").replace(changes), names)
    claws = model.synapses.sum(axis=1)
    assert (claws.mean(), claws.std()) == pytest.approx((6, 1.7), abs=0.12)
    products = model.weights.sum(axis=1) * np.linalg.norm(model.weights, axis=1)
    assert products == pytest.approx(6**0.5, rel=1e-5)
    logs = np.log(model.weights[claws == 6][model.synapses[claws == 6]]).reshape(-1, 6)
    assert logs.var(axis=1, ddof=1).mean() ** 0.5 == pytest.approx(0.35, rel=0.06)
    assert model.biases.std() == pytest.approx(0.096, rel=0.06)  # a normal, cut at 2 SD


def test_compensation_weakens_the_glomeruli_that_odours_use_most(adult, names):
    model = Model.from_circuit(adult.circuit.replace({"wiring.compensation": 0.5}), names)
    factors = model.weights.sum(axis=0) / adult.weights.sum(axis=0)
    assert factors == pytest.approx(usual_activity() ** -0.5, rel=1e-4)


@pytest.mark.parametrize("sites", [1, 4])
def test_inhibition_is_a_power_of_each_kcs_usual_input(adult, names, sites):
    model = adult.replace({"apl.matching": 2, "apl.gain": 3, "apl.sites": sites})
    values = describe(model, trials_of(model, names, "readout")).values
    squares = np.square(adult.weights @ usual_activity())
    strengths = np.reshape(values["APL_KC.strength"], (2000, -1))[:, 0]
    assert strengths == pytest.approx(3 * squares / squares.mean(), rel=1e-4)


def test_matching_takes_spikes_from_the_kcs_that_odours_excite_most(adult, names):
    usual = adult.weights @ usual_activity()
    busy = usual > np.quantile(usual, 0.9)
    even, matched = (adult.replace({"apl.matching": power}) for power in (0, 2))
    before, after = (simulate(model, names).counts() for model in (even, matched))
    assert 100 < after[:, busy].sum() < 0.7 * before[:, busy].sum()
    assert after[:, ~busy].sum() > before[:, ~busy].sum()
    twin = expected_counts(matched, names)
    assert twin[:, busy].sum() == pytest.approx(after[:, busy].sum(), rel=0.2)


def test_matching_needs_glomeruli(names):
    with pytest.raises(FlycircuitError, match=r"apl\.matching needs DoOR's glomeruli"):
        simulate(Circuit.load("softhash").replace({"apl.matching": 1}), np.eye(5))


def test_on_a_connectome_the_prime_kcs_respond_most(names):
    model = Model.from_circuit(Circuit.load("adult").replace({"wiring.edges": "flywire"}), names)
    counts = expected_counts(model, names)
    prime, *others = (
        counts[:, kcs_of_type(model.circuit, t)].mean() for t in ("KCa'b'", "KCab", "KCg")
    )
    assert prime > max(others) > 0


def test_local_apl_has_amins_excess_and_a_global_limit(adult, names):
    local = adult.replace({"apl.sites": 20})
    network = describe(local, trials_of(local, names, "readout"))
    ((_, _, charges),) = mean_effects(network, "KC_APL")
    felt = charges[apl_sites(local.circuit)]  # by each KC, from each
    assert felt.mean(axis=1) == pytest.approx(adult.circuit.readout.apl_step, rel=1e-3)
    assert np.median(np.diag(felt) / felt.mean(axis=0)) == pytest.approx(1.4, abs=0.06)
    far = local.replace({"kc_apl.space_constant": "1e9 um"})
    whole = adult.replace({"apl.sites": 1})
    assert expected_counts(far, names[:2]) == pytest.approx(
        expected_counts(whole, names[:2]), abs=1e-3
    )


def test_a_distant_kc_escapes_local_inhibition_in_spikes(adult, names):
    """The second half of the KCs charge no APL, so only those near the first half are inhibited."""
    changes = {
        "apl.sites": 8,
        "kc_apl.length": "500 um",
        "kc.output_scale": [8.0] * 1000 + [0.0] * 1000,
    }
    model = adult.replace(changes)
    local, free = (simulate(m, names).counts() for m in (model, model.replace({"apl.gain": 0})))
    assert local[:, :750].sum() < 0.3 * free[:, :750].sum()
    assert local[:, 1750:].sum() == pytest.approx(free[:, 1750:].sum(), rel=0.15)
    assert expected_counts(model, names).sum() == pytest.approx(local.sum(), rel=0.1)


@pytest.mark.parametrize("engine", ["rate", "spiking"])
def test_homeostasis_draws_each_kc_toward_its_target(adult, names, engine):
    start = adult.replace({"online.epochs": 8, "online.bias_learning_rate": 0.03})
    trained = train(start, names, engine=engine)
    before, after = (simulate(m, names * 4).counts().mean(axis=0) for m in (start, trained))
    target = adult.circuit.plasticity.target
    assert np.abs(after - target).mean() < 0.5 * np.abs(before - target).mean()
    assert (trained.weights == adult.weights).all()


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"ln.count": 2}, "one local neuron"), ({"plasticity.weights": True}, "rate twin lacks")],
)
def test_the_twin_refuses_what_it_cannot_follow(names, changes, words):
    with pytest.raises(FlycircuitError, match=words):
        train(Circuit.load("adult").replace(changes), names, engine="rate")


@pytest.mark.parametrize("seed", range(2))
def test_kcs_fire_a_few_spikes_and_early(seed):
    circuit = Circuit.load("adult").replace({"wiring.seed": seed})
    recording = simulate(circuit, load_dataset("odours").names, seed)
    counts = recording.counts()
    assert counts.max() <= 25 and 1.5 < counts[counts > 0].mean() < 5
    assert np.nanmean(recording.latencies()) < 0.11
