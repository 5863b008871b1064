import numpy as np
import pytest
import quantities as pq
from elephant.statistics import mean_firing_rate, time_histogram
from hypothesis import given
from hypothesis import strategies as st

import flycircuit as fc
from flycircuit import FlycircuitError, PnSpikes, Protocol, Stimulus, simulate
from flycircuit.spiking import runner
from flycircuit.stimuli.protocol import Clock
from flycircuit.stimuli.rows import activity


def same(a, b, group="KC"):
    return len(a.spikes[group].cell) > 0 and np.array_equal(a.spikes[group], b.spikes[group])


def test_a_plain_protocol_is_its_rows_repeated(fly, odours):
    protocol = Protocol({"a": odours[95], "b": odours[98]}, repeats=2)
    recording = simulate(fly, protocol, 3)
    assert same(recording, simulate(fly, odours[[95, 98, 95, 98]], 3))
    assert recording.names == ("a", "b", "a", "b")
    assert not np.array_equal(recording.counts()[0], recording.counts()[2])


def test_pns_follow_pulses_on_a_background(fly, odours):
    a, b = odours[98], odours[20]
    stimulus = Stimulus.pulses(a, "100 ms", 0.3) + 0.5 * Stimulus.background(b)
    protocol = Protocol({"x": stimulus}, repeats=20, baseline=0.1, duration=0.5, after=0.2)
    rates = simulate(fly, protocol, pn_spikes=True).psth(0.1, "PN")["x"]
    on, off = 165 * activity(fly.circuit, [a + b / 2, b / 2]).mean(axis=1)
    assert np.allclose(rates.index, np.arange(-0.05, 0.7, 0.1))
    assert np.allclose(rates, [off, on, off, off, on, off, off, off], rtol=0.05)


@given(st.integers(0, 99), st.integers(5, 50), st.integers(5, 50))
def test_a_plume_is_on_for_its_share_of_the_time(seed, whiff, blank):
    clock = Clock(np.arange(-10, 50_010), 50_000, 1e-3)
    on = Stimulus.plume([1], whiff / 1e3, blank / 1e3, seed)._rows(clock, 1)[:, 0]
    assert not on[~clock.during].any()
    assert on.mean() == pytest.approx(whiff / (whiff + blank), abs=0.05)


def test_sampled_frames_keep_time_between_steps():
    rows = Stimulus.sampled([[1], [2], [3]], 0.0025)._rows(Clock(np.arange(-1, 9), 9, 1e-3), 1)
    assert rows[:, 0].tolist() == [0, 1, 1, 2, 2, 2, 3, 3, 0, 0]


def test_given_spikes_come_out_as_given_and_drive_the_kcs_alike(fly, odours):
    original = simulate(fly, odours[98:99], 1, pn_spikes=True)
    pn = original.spikes["PN"]
    trains = [1e3 * original.times[pn.step[pn.cell == cell]] * pq.ms for cell in range(120)]
    replayed = simulate(fly, Protocol({"mine": PnSpikes(trains)}), 1, pn_spikes=True)
    assert same(original, replayed, "PN") and same(original, replayed)


def test_carried_state_adapts_the_next_trial_across_chunks(fly, odours, monkeypatch):
    def run(carry):
        return simulate(fly, Protocol(odours[98:99], repeats=6, baseline=0, carry=carry), jobs=2)

    fresh, carried = run(False), run(True)
    assert np.array_equal(fresh.counts()[0], carried.counts()[0])
    assert np.abs(carried.apl[1:, 0] - carried.apl[:-1, -1]).max() < 0.05 < carried.apl[1, 0]
    assert fresh.apl[:, 0].max() == 0 and fresh.imposed and not carried.imposed
    monkeypatch.setattr(runner, "MOST_TRIALS", 2)
    assert same(carried, run(True))


@pytest.mark.filterwarnings("ignore::quantities.QuantitiesDeprecationWarning")
def test_elephant_reads_the_same_rates_from_neo(fly, odours, tmp_path):
    simulate(fly, Protocol({"a": odours[98]}, after=0.1)).save(tmp_path / "r.npz")
    recording = fc.Recording.load(tmp_path / "r.npz")
    segment = recording.to_neo().segments[0]
    trains, counts = list(segment.spiketrains), recording.counts(-0.2, 0.6)[0]
    assert segment.name == "a" and [len(t) for t in trains] == counts.tolist() and 0 in counts
    busiest = trains[counts.argmax()]
    assert mean_firing_rate(busiest).item() == pytest.approx(counts.max() / 0.8)
    binned = time_histogram(trains, 0.1 * pq.s, output="rate").rescale("Hz").magnitude.ravel()
    assert binned.max() > 0 and np.allclose(binned, recording.psth(0.1)["a"])
    assert recording.counts().sum() == recording.counts(0, 0.5).sum()


@pytest.mark.parametrize(
    ("stimuli", "cause"),
    [
        ({"a": [1, 2]}, "'a', the input has 2 columns"),
        ({"a": PnSpikes([[0.1]])}, "1 spike trains for 120 PNs"),
        ({"a": PnSpikes([[250]] * 120)}, "spike at 250 s, outside"),
        ({"a": PnSpikes([[0.1, 0.1002]] * 120)}, "two spikes in one step"),
        ({"a": Stimulus.sampled(np.ones((9, 24)), 0.1)}, "frames last 0.9 s"),
        ({"a": Stimulus.pulses(np.ones(24), "0.1 ms", 1)}, "shorter than simulation.dt"),
    ],
)
def test_a_stimulus_that_cannot_be_presented_is_named(fly, stimuli, cause):
    with pytest.raises(FlycircuitError, match=cause):
        simulate(fly, Protocol(stimuli))


def test_the_rate_engine_does_not_learn_from_a_time_course(fly, odours):
    with pytest.raises(FlycircuitError, match="the rate engine takes steady"):
        fc.train(fly, Protocol(odours, duration=1), engine="rate")
