import pickle
import subprocess
import sys

import numpy as np
import pytest

from flycircuit import FlycircuitWarning, Recording, simulate
from flycircuit.spiking import runner
from flycircuit.stimuli.rows import activity


def same(a, b):
    return all(np.array_equal(a.spikes[group], b.spikes[group]) for group in a.spikes)


@pytest.fixture(scope="module")
def recording(fly, odours):
    return simulate(fly, odours[1::4], seed=3, pn_spikes=True)


def test_odours_give_sparse_codes_and_clean_air_none(recording):
    counts = recording.counts()
    assert 0.03 < np.mean(counts > 0) < 0.10
    assert 1 < counts[counts > 0].mean() < 5
    assert recording.times[recording.spikes["KC"].step].min() >= 0
    assert recording.apl.min() >= 0


def test_poisson_pns_fire_at_their_rates(recording, fly, odours):
    spikes = recording.spikes["PN"]
    counts = np.zeros((len(recording.names), 120))
    np.add.at(counts, (spikes.trial, spikes.cell), recording.times[spikes.step] >= 0)
    p = activity(fly.circuit, odours[1::4]) * 165 * 0.001
    z = (counts - 500 * p) / np.sqrt(500 * p * (1 - p))
    assert z.mean() == pytest.approx(0, abs=0.06)
    assert z.std() == pytest.approx(1, abs=0.06)


def test_a_seed_fixes_the_spikes_for_any_jobs_and_order_of_runs(recording, fly, odours):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    assert not same(recording, simulate(fly, odours[1::4], seed=4, pn_spikes=True))
    assert same(recording, simulate(fly, odours[1::4], seed=3, pn_spikes=True, jobs=3))
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002


def test_a_lesion_leaves_the_pns_spikes_as_they_were(recording, fly, odours):
    blocked = simulate(fly.replace({"apl.gain": 0}), odours[1::4], seed=3, pn_spikes=True)
    assert np.array_equal(blocked.spikes["PN"], recording.spikes["PN"])
    assert np.mean(blocked.counts() > 0) > 2 * np.mean(recording.counts() > 0)


def test_a_recording_saves_and_pickles(recording, tmp_path):
    recording.save(tmp_path / "é t" / "r.npz")
    for copy in (Recording.load(tmp_path / "é t" / "r.npz"), pickle.loads(pickle.dumps(recording))):
        assert same(copy, recording)
        assert np.array_equal(copy.apl, recording.apl)
        assert (copy.circuit, copy.names, copy.seed) == (recording.circuit, recording.names, 3)


def test_with_no_compiler_numpy_gives_the_same_and_says_so_once(
    recording, fly, odours, monkeypatch
):
    monkeypatch.setenv("CXX", "no-such-compiler")
    runner._say_no_compiler.cache_clear()
    with pytest.warns(FlycircuitWarning, match="no C.. compiler"):
        slow = simulate(fly, odours[1::4][:2], seed=3, pn_spikes=True)
    compiled = recording.counts()[:2]
    assert compiled.sum() > 20
    assert np.abs(slow.counts() - compiled).sum() < 0.05 * compiled.sum()

    traced = simulate(fly, odours[50:51], traces={"KC.u": range(200)})  # a warning would fail here
    late = traced.traces["KC.u"].values[0, 400:].mean(axis=0)
    np.testing.assert_allclose(late, fly.drives(odours[50:51])[0, :200], atol=0.25)


def test_a_damaged_build_is_noticed(recording, tmp_path):
    from shutil import copytree

    from flycircuit.spiking import cache

    built = next(filter(cache._is_whole, cache.cache_folder().glob("builds/*/")))
    program = copytree(built, tmp_path / "program")
    assert cache._is_whole(program)
    (program / "main").write_bytes(b"")
    assert not cache._is_whole(program)


def test_the_example_of_build_network_runs():
    """In a process of its own, since it imports Brian2."""
    script = """
import brian2, doctest
from flycircuit.spiking import live
brian2.prefs.codegen.target = "numpy"
print(*doctest.testmod(live))
"""
    failed, tried = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert int(failed) == 0 < int(tried)


def test_runtime_mode_steps_the_same_network(recording, tmp_path):
    """In a process of its own, because importing Brian2 changes the one that does it."""
    script = """
import signal, sys
import numpy as np
from flycircuit import Circuit, build_network, load_dataset, simulate

fly, odours = Circuit.load("fly"), load_dataset("odours").values[1::4][:2]
simulate(fly, odours, pn_spikes=True)
assert "brian2" not in sys.modules
handlers = signal.getsignal(signal.SIGINT), sys.excepthook
circuit = build_network(fly, odours, seed=3)
assert handlers == (signal.getsignal(signal.SIGINT), sys.excepthook)

import brian2
brian2.prefs.codegen.target = "numpy"
monitor = brian2.SpikeMonitor(circuit.KC)
circuit.network.add(monitor)
for _ in odours:
    circuit.network.run(circuit.trial_duration, namespace={})
np.save(sys.argv[1], monitor.count[:])
"""
    command = [sys.executable, "-c", script, tmp_path / "counts.npy"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    compiled = recording.counts()[:2].sum(axis=0)
    assert np.abs(np.load(tmp_path / "counts.npy") - compiled).sum() < 0.05 * compiled.sum()


def test_joining_spikes_leaves_the_parts_whole(recording):
    spikes = recording.spikes["KC"]
    parts = [spikes.of_trial(trial) for trial in range(len(recording.names))]
    parts.insert(1, spikes.where(spikes.cell < 0))
    assert np.array_equal(type(spikes).join(parts), spikes)
    assert len(parts) == len(recording.names) + 1
