"""Codes and costs of spikes that are written out here, so that every answer is known."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
import quantities as pq
from hypothesis import given
from hypothesis import strategies as st

from flycircuit import Circuit, FlycircuitError, FlycircuitWarning, Model, Recording
from flycircuit.analysis import spike_costs
from flycircuit.model.regime import resolve
from flycircuit.recording.spikes import Spikes

CHANGES = {"kc.count": 6, "code.k": 2, "wiring.claws": 2, "simulation.dt": "1 ms"}
MODEL = Model.from_circuit(Circuit.load("softhash").replace(CHANGES), np.eye(3) + 0.1)
# trial, step, cell. The stimulus runs from step 2 to step 9, and trial 1 is silent.
KC = [(0, 1, 5), (0, 2, 4), (0, 3, 1), (0, 3, 2), (0, 4, 2), (0, 5, 0), (0, 6, 0), (2, 9, 3)]


def recorded(model=MODEL, **groups):
    dynamics = dataclasses.replace(resolve(MODEL, "learning"), onset=2, steps=10)
    spikes = {name: Spikes(*np.array(rows, int).reshape(-1, 3).T) for name, rows in groups.items()}
    return Recording(spikes, None, {}, tuple("abc"), model.circuit, "readout", dynamics, 0, {})


def cells(codes):
    return [row.indices.tolist() for row in codes]


def test_ties_in_time_go_by_index_and_short_trials_are_reported():
    with pytest.warns(FlycircuitWarning, match="fewer than k = 2 KCs fired in 2 of 3 trials"):
        assert cells(recorded(KC=KC).first_to_fire(2)) == [[1, 4], [], [3]]


@pytest.mark.parametrize(("k", "expected"), [(1, [2]), (2, [0, 2]), (3, [0, 2, 4])])
def test_ties_in_count_go_to_the_first_to_fire(k, expected):
    with pytest.warns(FlycircuitWarning, match="fewer than"):
        assert cells(recorded(KC=KC).top_by_count(k)) == [expected, [], [3]]


def test_latencies_count_from_the_onset_and_silence_is_nan():
    latencies = 1e3 * recorded(KC=KC).latencies()
    np.testing.assert_allclose(latencies[0], [3, 1, 1, np.nan, 0, np.nan])
    assert np.isnan(latencies[1]).all()


def test_a_window_holds_its_start_and_not_its_stop():
    recording = recorded(KC=KC)
    assert recording.counts(0.001, 0.004)[0].tolist() == [1, 1, 2, 0, 0, 0]
    assert cells(recording.fired(-0.002, 0)) == [[5], [], []]
    assert cells(recording.fired(stop=[0.001, 0.008, 0.008])) == [[4], [], [3]]


@pytest.mark.parametrize("window", [(0, 500), (-1, 0), (0.004, 0.002), (0, np.nan), (0, "5 Hz")])
def test_a_window_outside_the_trial_is_refused(window):
    with pytest.raises(FlycircuitError, match=r"seconds|unit in ms"):
        recorded(KC=KC).counts(*window)


@pytest.mark.filterwarnings("ignore:fewer than k")
@given(
    st.sets(st.tuples(st.integers(0, 2), st.integers(0, 9), st.integers(0, 5))), st.integers(1, 6)
)
def test_every_code_follows_from_counts_and_latencies(spikes, k):
    recording = recorded(KC=sorted(spikes))
    firsts, tops, fired = recording.first_to_fire(k), recording.top_by_count(k), recording.fired()
    for trial in range(3):
        steps = {
            c: [s for t, s, own in spikes if (t, own) == (trial, c) and s >= 2] for c in range(6)
        }
        in_order = sorted((c for c in steps if steps[c]), key=lambda c: (min(steps[c]), c))
        assert cells(fired)[trial] == sorted(in_order)
        assert cells(firsts)[trial] == sorted(in_order[:k])
        assert cells(tops)[trial] == sorted(sorted(in_order, key=lambda c: -len(steps[c]))[:k])


def test_an_event_is_a_spike_at_a_synapse():
    groups = {"KC": KC, "PN": [(0, 0, 0), (0, 2, 0), (0, 3, 1)], "PN_off": [(1, 4, 2)]}
    reach = MODEL.synapses.sum(axis=0)
    costs = spike_costs(recorded(**groups), MODEL)
    assert costs["pn_spikes"].tolist() == [2, 1, 0]
    assert costs["kc_spikes"].tolist() == [6, 0, 1]
    assert costs["synaptic_events"].tolist() == [reach[0] + reach[1] + 6, reach[2], 1]

    cut = MODEL.replace({"apl.input_gain": 0, "kc.silenced": [5]}, np.eye(3))
    events = spike_costs(recorded(cut, **groups), cut, stop=0.001)["synaptic_events"]
    assert events.tolist() == [MODEL.synapses[:5, 0].sum(), 0, 0]


def test_costs_need_the_pns_and_the_right_model():
    with pytest.raises(FlycircuitError, match="pn_spikes=True"):
        spike_costs(recorded(KC=KC), MODEL)
    with pytest.raises(FlycircuitError, match="another circuit"):
        spike_costs(recorded(KC=KC), MODEL.replace({"apl.gain": 0}))


@pytest.mark.parametrize("stop", ["3 ms", 3 * pq.ms, [3, 3, 3] * pq.ms, ["3 ms", 0.003, 3 * pq.ms]])
def test_a_window_takes_any_spelling_of_a_time(stop):
    assert recorded(KC=KC).counts(0, stop)[0].tolist() == [0, 1, 2, 0, 1, 0]


READOUTS = {
    "counts": lambda recording: recording.counts("1 ms"),
    "psth": lambda recording: recording.psth("2 ms", cells=[0, 2, 3]).to_numpy(),
    "rates": lambda recording: recording.rates("2 ms").to_numpy(),
    "latencies": lambda recording: recording.latencies(),
    "fired": lambda recording: recording.fired(stop="2 ms").toarray(),
    "first_to_fire": lambda recording: recording.first_to_fire(2).toarray(),
    "top_by_count": lambda recording: recording.top_by_count(2).toarray(),
}


@pytest.mark.parametrize("read", READOUTS.values(), ids=READOUTS)
def test_reading_the_spikes_takes_less_memory_than_they_do(read, monkeypatch):
    raster = np.random.default_rng(0).random((100, 1000, 6)) < 0.7
    spikes = Spikes(*np.array(np.nonzero(raster), np.int32))
    short = recorded()
    dynamics = dataclasses.replace(short.dynamics, steps=1000)
    names = ("a", "b") * 50
    recording = dataclasses.replace(short, spikes={"KC": spikes}, names=names, dynamics=dynamics)
    monkeypatch.setattr("flycircuit.recording.spikes.BLOCK", 10**9)
    at_once = read(recording)
    monkeypatch.setattr("flycircuit.recording.spikes.BLOCK", 10**4)
    tracemalloc.start()
    in_blocks, peak = read(recording), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert at_once.any() and np.array_equal(in_blocks, at_once)
    assert peak < sum(column.nbytes for column in spikes)


def test_a_window_keeps_its_trials_across_blocks(monkeypatch):
    monkeypatch.setattr("flycircuit.recording.spikes.BLOCK", 1)
    assert np.transpose(recorded(KC=KC).between()).tolist() == [list(own) for own in KC[1:]]


def test_a_mask_of_no_cell_has_no_mean_rate():
    with pytest.raises(FlycircuitError, match="one or more of 0 to 5"):
        recorded(KC=KC).psth("2 ms", cells=np.zeros(6, bool))
