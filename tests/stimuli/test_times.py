"""A time has a unit, and what the time step cannot carry is reported."""

import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest
import quantities as pq
from hypothesis import given
from hypothesis import strategies as st

from flycircuit import Circuit, FlycircuitError, PnSpikes, Protocol, Stimulus
from flycircuit.model.trials import trials_of
from flycircuit.stimuli.protocol import Clock
from flycircuit.support.validators import in_seconds, seconds

ROW = np.full(24, 50)


def shown(stimulus, steps=500):
    return stimulus._rows(Clock(np.arange(steps), steps, 1e-3), 1)[:, 0] > 0


@given(st.integers(1, 10**5))
def test_every_spelling_of_a_time_gives_one_value(ms):
    spellings = [
        ms / 1000,
        f"{ms} ms",
        f"{ms}ms",
        f"{ms / 1000} sec",
        ms * pq.ms,
        ms * 1000 * pq.us,
        timedelta(milliseconds=ms),
        np.timedelta64(ms, "ms"),
    ]
    assert {seconds("t", own) for own in spellings} == {ms / 1000}
    np.testing.assert_allclose(in_seconds("t", spellings), ms / 1000)
    np.testing.assert_allclose(in_seconds("t", [ms, 0] * pq.ms), [ms / 1000, 0])


def test_minutes_and_hours():
    assert {seconds("t", own) for own in ("90 min", "1.5 h", 90 * pq.min, 1.5 * pq.hour)} == {5400}
    assert Circuit.load("fly").replace({"pn.spontaneous": "120 / min"}).pn.spontaneous == 2


def test_brian2s_quantities_keep_their_units():
    script = """
from brian2 import kHz, mV, ms, nS
from flycircuit import Circuit, PnSpikes
from flycircuit.parts import Parameter
circuit = Circuit.load("fly").replace({"readout.tau": 12.3456789012 * ms, "pn.gain": 0.2 * kHz})
assert (circuit.readout.tau, circuit.pn.gain) == (0.0123456789012, 200)
assert PnSpikes([[5, 250] * ms, [5 * ms]]).trains[0].tolist() == [0.005, 0.25]
assert Parameter(2 * nS / mV).kind().read("g", "2 uS/V") == 2e-6
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_quantities_keep_their_units_at_every_door(fly):
    expected = np.arange(500) % 100 < 20
    assert np.array_equal(shown(Stimulus.pulses(ROW, 20 * pq.ms, 100 * pq.ms)), expected)
    assert Protocol([ROW], baseline=50 * pq.ms).baseline == 0.05
    assert PnSpikes([[5 * pq.ms, "7 ms"]]).trains[0].tolist() == [0.005, 0.007]
    assert Circuit.load("fly").replace({"pn.gain": 0.2 * pq.kHz}).pn.gain == 200
    np.testing.assert_allclose(fly.drives([ROW / 1000] * pq.kHz), fly.drives([ROW]), rtol=1e-6)
    np.testing.assert_allclose(fly.drives([ROW / 1000 * pq.kHz]), fly.drives([ROW]), rtol=1e-6)
    with pytest.raises(FlycircuitError, match="width must be a number with a unit in ms"):
        Stimulus.pulses(ROW, 20 * pq.Hz, 1)


@given(st.integers(40, 400))
def test_a_period_between_steps_is_kept_on_average(tenths):
    on = shown(Stimulus.pulses(ROW, "2 ms", f"{tenths / 10} ms"), 4000)
    starts = np.flatnonzero(np.diff(on, prepend=False) & on)
    assert np.abs(starts - np.arange(len(starts)) * tenths / 10).max() <= 0.5 + 1e-6
    assert on[: starts[-1]].sum() == 2 * (len(starts) - 1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: {"a": Stimulus.pulses(ROW, 20, 100)}, 'width = 20 needs its unit; write "20 ms"'),
        (lambda: {"a": Stimulus.pulses(ROW, 5, 10)}, "a pulse lasts 5 s"),
        (lambda: {"a": Stimulus.pulses(ROW, 0.02, 10)}, "period = 10 needs its unit"),
        (lambda: {"a": Stimulus.plume(ROW, 5, 0.1)}, "whiff = 5 needs its unit"),
        (lambda: {"a": Stimulus.pulses(ROW, "2.5 ms", 0.1)}, r"width is 2\.5 ms, which is no mul"),
        (lambda: Protocol([ROW], duration=np.int64(500)), "duration = 500 needs its unit"),
        (lambda: Protocol([ROW], duration="12.5 ms"), r"duration is 12\.5 ms, which is no mul"),
        (lambda: Protocol([ROW], after="0.3 ms"), r"after is 0\.3 ms, which is no multiple"),
    ],
)
def test_a_time_that_would_not_run_as_meant_is_refused(fly, make, cause):
    with pytest.raises(FlycircuitError, match=cause):
        trials_of(fly, make(), "readout")


@pytest.mark.parametrize("dt", [0.1, 0.25, 0.3, 0.5])
def test_ordinary_steps_and_long_times_with_units_run(fly, dense, digits, dt):
    changes = {"simulation.dt": f"{dt} ms"}
    stimuli = {"one": Stimulus.pulses(ROW, "0.3 s", "30 s"), "few": Stimulus.plume(ROW, 0.1, "5 s")}
    d = trials_of(fly.replace(changes), stimuli, "readout").dynamics
    assert d.steps * dt == pytest.approx(700, rel=1 / 400)
    assert trials_of(dense.replace(changes), digits[:1], "readout").dynamics.release > 0
