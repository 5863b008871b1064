"""Spikes as a microscope would see them."""

import dataclasses

import numpy as np
import pytest

from flycircuit import FlycircuitError, PnSpikes, Protocol, simulate
from flycircuit.analysis import responded, responders

# The peak of one spike in dF/F, its time, and the time from there to half of it, in ms.
PUBLISHED = {
    "GCaMP6f": (0.19, 45, 142),
    "gcamp6m": (0.13, 80, 270),
    "GCaMP6s": (0.23, 179, 550),
    "jGCaMP7f": (0.21, 99.5, 181.9),
    "GCaMP8f": (0.41, 24.8, 67.4),
    "jGCaMP8m": (0.76, 29, 118.3),
    "jGCaMP8s": (1.11, 57, 306.7),
}
OWN = {"per_spike": 0.01, "rise_tau": "10 ms", "decay_tau": 0.3, "highest": 1e6}


@pytest.fixture(scope="module")
def replayed(adult):
    """PN 0 fires once, PN 1 at 50 Hz throughout, and PN 2 at 500 Hz in the stimulus."""
    trains = {0: [0.0], 1: np.arange(-0.2, 0.99, 0.02), 2: np.arange(0, 0.999, 0.002)}
    return simulate(adult, Protocol(PnSpikes(trains), repeats=2, duration=1), pn_spikes=True)


@pytest.fixture(scope="module")
def recording(adult, names):
    return simulate(adult, Protocol(names[:4], repeats=6, baseline="1.2 s"))


@pytest.mark.parametrize("name", PUBLISHED)
def test_one_spike_has_the_published_shape(replayed, name):
    (size, to_peak, to_half), light = PUBLISHED[name], replayed.fluorescence(name, "1 kHz", 0, "PN")
    trace = light.values[0, 200:, 0]
    assert trace.max() == pytest.approx(10 * -np.expm1(-size / 10), rel=1e-3)
    assert trace.argmax() == pytest.approx(to_peak, abs=1.5)
    unsaturated = -np.log1p(-trace / 10)
    last = np.flatnonzero(unsaturated > unsaturated.max() / 2)[-1]
    assert last - trace.argmax() == pytest.approx(to_half, abs=2)


def test_steady_firing_is_no_change_and_fast_firing_saturates(replayed):
    light = replayed.fluorescence("GCaMP6s", 5, group="PN")
    assert light["time"].values.tolist() == [-0.1, 0.1, 0.3, 0.5, 0.7, 0.9]
    assert abs(light.sel(cell=1)).max() < 0.01
    assert light.sel(cell=2, time=0.9).values == pytest.approx(10, abs=0.01)


def test_frames_are_means_of_the_sum_over_spikes(recording):
    light = recording.fluorescence(OWN, frame_rate=30)
    at_rest = recording.counts(-1.2, 0).sum(axis=0)
    cell = np.where(at_rest, 0, recording.counts()[1]).argmax()
    spikes = recording.to_pandas().query(f"trial == 1 and cell == {cell}")["time_s"].to_numpy()
    assert len(spikes) > 3

    def kernel(t):
        return np.exp(-t.clip(0) / 0.3) - np.exp(-t.clip(0) / 0.01)

    times = light["time"].values[:, None, None] + np.linspace(-1, 1, 99)[:, None] / 60 - 5e-4
    wanted = kernel(times - spikes).sum(axis=2).mean(axis=1) / kernel(np.linspace(0, 1, 999)).max()
    np.testing.assert_allclose(light[1, :, cell], 0.01 * wanted, atol=1e-3)


def test_calcium_outlasts_a_trial_only_if_trials_carry_on(replayed):
    dynamics = dataclasses.replace(replayed.dynamics, carry=True)
    apart, carried = (
        own.fluorescence(OWN, group="PN").sel(cell=2, time=-0.15).diff("trial").item()
        for own in (replayed, dataclasses.replace(replayed, dynamics=dynamics))
    )
    assert apart == 0 and carried > 0.5


def test_noise_has_its_size_and_its_seed(recording):
    clean, noisy = recording.fluorescence(), recording.fluorescence(noise=0.05)
    assert (noisy - clean).std() == pytest.approx(0.05, rel=0.01)
    assert noisy.equals(recording.fluorescence(noise=0.05))
    assert not noisy.equals(recording.fluorescence(noise=0.05, seed=1))


def test_responded_finds_the_cells_that_fired_unless_noise_hides_them(recording):
    counts = recording.counts()
    assert (counts > 3).sum() > 100
    clean, noisy = (responded(recording.fluorescence(noise=noise)) for noise in (0, 0.1))
    assert np.mean(clean != responded(recording)) < 0.002
    assert noisy[counts > 3].mean() > 0.9 and noisy[counts == 1].mean() < 0.3
    assert noisy[counts == 0].mean() < 0.002  # Student's t for 48 baselines gives 0.0006
    assert responders(recording.fluorescence()).index.tolist() == list(recording.names[:4])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"indicator": "GCaMP5f"}, "did you mean"),
        ({"indicator": {"per_spike": 1}}, "an indicator has"),
        ({"indicator": OWN | {"rise_tau": "1 s"}}, "must be shorter"),
        ({"frame_rate": "100 ms"}, "frame_rate must be"),
        ({"frame_rate": 0.5}, "outlasts the trial"),
        ({"noise": -1}, "negative"),
        ({}, r"baseline of at least 1\.2 s"),
    ],
)
def test_mistakes(replayed, options, words):
    with pytest.raises(FlycircuitError, match=words):
        responded(replayed.fluorescence(**options))
