import subprocess
import sys

import numpy as np
import pytest

from flycircuit import FlycircuitError, Model, Protocol, choice, forget, reinforce, simulate
from flycircuit.parts import Neuron, Rule
from flycircuit.plausibility.assays import condition
from flycircuit.spiking import runner
from flycircuit.spiking.engine import mbon_responses


def test_the_mbon_follows_its_rule_applied_to_the_recorded_spikes(fly, odours, monkeypatch):
    monkeypatch.setattr(runner, "MOST_TRIALS", 1)  # so that the weights cross chunks
    protocol = Protocol(odours[98:99], repeats=2, after=1.5)
    recording, mbon = simulate(fly, protocol, dopamine=[0.2, None]), fly.circuit.mbon
    kc = recording.spikes["KC"].of_trial(0)
    ages = 0.2 + mbon.period * np.arange(mbon.pulses)[:, None] - recording.times[kc.step]
    traces = np.bincount(
        kc.cell, np.sum((ages >= 0) * np.exp(-ages / mbon.eligibility_tau), 0), 2000
    )
    counts = recording.counts(0, 2)[1]
    expected = mbon.gain * counts @ np.exp(-mbon.depression * traces)
    assert 5 < expected < 0.5 * mbon.gain * counts.sum()
    assert recording.counts(0, 2, "MBON")[1, 0] == pytest.approx(expected, abs=1.1)


@pytest.mark.parametrize(("pairing", "left"), [("paired", 0.2), ("unpaired", 1), ("backward", 1)])
def test_only_dopamine_after_the_odour_depresses_it(fly, odours, pairing, left):
    before, after = condition(fly, odours[98], odours[60], 0, pairing)
    assert before.min() > 30
    assert after[0] / before[0] == pytest.approx(left, abs=0.2)
    assert after[1] / before[1] > 0.5


def test_the_tests_before_leave_nothing_for_dopamine_to_find(fly, odours):
    """Clean air is paired, at synapses that stay eligible for a minute."""
    model = fly.replace({"mbon.eligibility_tau": "60 s"})
    before, after = condition(model, 0 * odours[60], odours[60], 0)[:, 1]
    assert before > 30 and after == pytest.approx(before, rel=0.15)


def test_the_time_step_does_not_cap_a_response(fly, odours):
    protocol = Protocol(odours[98:99], repeats=2, after=0.5, carry=True)
    weak, strong = (
        mbon_responses(fly.replace({"mbon.gain": gain}), protocol, 0, 1)[:, 0] for gain in (0.2, 20)
    )
    assert strong.min() > 2000  # in 1,000 steps
    assert strong / 100 == pytest.approx(weak, abs=1.1)


def test_spikes_that_the_step_would_lose_with_apl_blocked_are_refused(fly, odours):
    blocked = fly.replace({"apl.gain": 0})
    with pytest.raises(FlycircuitError, match=r"MBON would fire at over 1000 Hz.*shorten dt"):
        simulate(blocked, odours[98:99], dopamine=[None])
    weak = blocked.replace({"mbon.gain": 0.01, "mbon.rheobase": "0 Hz"})
    recording = simulate(weak, Protocol(odours[98:99], after=1.5), dopamine=[None])
    due = 0.01 * recording.counts(0, 2).sum()
    assert recording.counts(0, 2, "MBON").sum() == pytest.approx(due, abs=1.1)


def test_the_mbon_ignores_input_up_to_its_rheobase(fly, odours):
    def late_spikes(rheobase):
        model = fly.replace({"mbon.gain": 0.1, "mbon.rheobase": rheobase})
        recording = simulate(model, Protocol(odours[98:99], duration=1), dopamine=[None])
        return recording.counts(0.5, 1, "MBON")[0, 0]

    free = late_spikes("0 Hz")
    assert 10 < free < 50
    assert late_spikes("10 Hz") == pytest.approx(free - 5, abs=1.1)
    assert late_spikes("5000 Hz") == 0


def test_the_public_network_has_it_too(fly, odours):
    script = """
import brian2
import flycircuit as fc
brian2.prefs.codegen.target = "numpy"
fly = fc.Circuit.load("fly").replace({"mbon.pulses": 1})
odours = fc.load_dataset("odours").values[[98, 98]]
network = fc.build_network(fly, odours, dopamine=[0.4, None])
mbon, synapses = network.network["MBON"], network.network["KC_MBON"]
spikes = brian2.SpikeMonitor(mbon)
network.network.add(spikes)
network.network.run(2 * network.trial_duration)
print(spikes.num_spikes, min(synapses.w[:]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    spikes, weakest = map(float, done.stdout.split())
    compiled = simulate(fly.replace({"mbon.pulses": 1}), odours[[98, 98]], dopamine=[0.4, None])
    assert "WARNING" not in done.stderr and weakest < 0.5
    assert spikes == pytest.approx(len(compiled.spikes["MBON"].cell), rel=0.1) and spikes > 50


def test_pulses_must_fit_their_trial(fly, odours):
    for dopamine, cause in (
        ([0.2], "do not fit"),
        ([None, None], "2 entries"),
        (0.2, "each trial"),
    ):
        with pytest.raises(FlycircuitError, match=cause):
            simulate(fly, odours[:1], dopamine=dopamine)


def test_the_output_neuron_and_its_synapses_are_slots(adult, tmp_path):
    lif = Neuron(
        "dv/dt = -v / tau_m : volt",
        threshold="v > 10 * mV",
        reset="v = 0 * mV",
        parameters={"tau_m": "50 ms"},
    )
    halving = Rule(
        "heard : 1\npairings : 1",
        on_pre="v_post += epsp * w; heard += 1",
        on_post="w *= 0.5 ** int(heard > 0); pairings += 1",
        on_event={"post": "pulse"},
        learned=["pairings"],
        parameters={"epsp": "2 mV"},
    )
    model = adult.with_parts(mbon=lif, kc_mbon=halving)
    with pytest.raises(FlycircuitError, match=r"set dan\.feedback to 0"):
        reinforce(model, "3-octanol")
    three = {"mbon.compartments": ["gamma1pedc", "gamma5", "alpha'3"], "mbon.novelty": 0}
    model = model.replace({"mbon.pulses": 1, "dan.feedback": 0, **three})
    assert (model.circuit.mbon.tau_m, model.circuit.mbon.epsp) == (0.05, 0.002)
    protocol = Protocol(["3-octanol"], duration=1, after=1)
    recording = simulate(model, protocol, dopamine=[1.6])
    in_lobes = (recording.cells("KC")["type"] != "KCa'b'").to_numpy()
    fired = (recording.counts(-0.2, 1.6)[0] > 0) & in_lobes
    pulses = len(set(recording.spikes["DAN"].step))
    reinforce(model, protocol, [1.6]).save(tmp_path / "taught.npz")
    taught = Model.load(tmp_path / "taught.npz")
    weights, pairings = (taught.learned[f"KC_MBON.{name}"] for name in ("w", "pairings"))
    assert fired.sum() > 50 and pulses > 5
    assert (weights[0, fired] == 0.5**pulses).all() and (weights[1:] == 1).all()
    assert pairings.max(axis=1).tolist() == [pulses, 0, 0]
    assert choice(taught, "3-octanol", "4-methylcyclohexanol") < -0.04
    with pytest.raises(FlycircuitError, match="which your kc_mbon never reads"):
        forget(taught, "1 h")
    with pytest.raises(FlycircuitError, match=r"mbon\.gain belongs to a built-in part"):
        model.replace({"mbon.gain": 1})
