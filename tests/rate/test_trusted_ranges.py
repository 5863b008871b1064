"""Where the twin and the time step are trusted, at settings and stimuli drawn at random."""

import re
from operator import attrgetter

import numpy as np
import pytest

from flycircuit import (
    Circuit,
    FlycircuitError,
    Model,
    Protocol,
    Stimulus,
    expected_counts,
    load_dataset,
    simulate,
)
from flycircuit.rate import accuracy

SEEDS = [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 3)) for seed in range(300)]
# Each may be multiplied or divided by up to this factor.
FACTORS = {
    "kc.threshold": 1.4,
    "pn.gain": 1.5,
    "apl.gain": 4,
    "readout.tau": 2,
    "readout.temperature": 2,
    "readout.rho": 3,
    "readout.adaptation": 2,
    "readout.adaptation_tau": 2,
    "readout.apl_tau": 3,
}
OF_ADULT = {"pn.irregularity": 1.6, "pn.spontaneous": 2}
IN_HERTZ = ("pn.gain", "pn.spontaneous", "readout.rho")


class Untrusted(FlycircuitError):
    pass


def refuse(*_):
    raise Untrusted


def drawn(name, random):
    circuit = Circuit.load(name)
    changes = {"wiring.seed": int(random.integers(100))}
    for setting, factor in (FACTORS | (OF_ADULT if name == "adult" else {})).items():
        if random.random() < 0.4 and isinstance(value := attrgetter(setting)(circuit), float):
            unit = "s" if setting.endswith("tau") else "Hz" * (setting in IN_HERTZ)
            changes[setting] = f"{value * factor ** random.uniform(-1, 1)} {unit}"
    if random.random() < 0.15:
        changes["apl.gain"] = 0
    table = load_dataset("door" if name == "adult" else "odours")
    rows = table.values[random.choice(len(table.values), random.choice([1, 4]))]
    rows = rows * random.choice([0.5, 1, 1, 2])
    pulses = [Stimulus.pulses(row, "100 ms", "250 ms") for row in rows]
    timing = {"duration": random.choice([0.3, 0.5, 2.0])}
    stimuli = [rows, Protocol(rows, **timing), Protocol(pulses, **timing)][random.integers(3)]
    return Model.from_circuit(circuit.replace(changes), table), stimuli


@pytest.mark.parametrize("seed", SEEDS)
def test_a_trusted_twin_is_within_a_tenth_of_the_spikes(seed, monkeypatch, record_property):
    monkeypatch.setattr(accuracy, "check_in_spikes", refuse)
    random, expected = np.random.default_rng(1000 + seed), None
    while expected is None:
        try:
            model, stimuli = drawn(("fly", "adult", "flywire")[seed % 3], random)
            expected = expected_counts(model, stimuli).sum()
        except FlycircuitError as error:
            if not (
                isinstance(error, Untrusted)
                or re.search(r"simulation\.dt|no effect|in Hz", str(error))
            ):
                raise
    totals = [simulate(model, stimuli, seed=n).counts().sum() for n in range(24)]
    mean, error = np.mean(totals), np.std(totals, ddof=1) / np.sqrt(len(totals))
    record_property("ratio", f"{expected / mean:.3f} ± {error / mean:.3f}")
    assert mean > 20
    assert abs(expected - mean) < accuracy.MOST_ERROR * mean + 2 * error


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(90))
def test_an_accepted_step_is_within_a_twentieth_of_a_fine_one(seed, record_property):
    random, coarse = np.random.default_rng(2000 + seed), np.zeros(1)
    while coarse.mean() < 10:
        try:
            model, stimuli = drawn(("fly", "adult", "flywire")[seed % 3], random)
            stimuli = stimuli if isinstance(stimuli, Protocol) else Protocol(stimuli)
            stimuli.names *= 160 // len(stimuli)
            stimuli.duration = min(stimuli.duration or 0.5, 0.5)
            coarse = simulate(model, stimuli).counts().sum(axis=1)
        except FlycircuitError as error:
            if not re.search(r"simulation\.dt|no effect|in Hz", str(error)):
                raise
    finer = model.replace({"simulation.dt": "0.2 ms", "simulation.exact_decay": True})
    fine = simulate(finer, stimuli, seed=1).counts().sum(axis=1)
    ratio, error = coarse.mean() / fine.mean(), np.std(coarse - fine) / fine.mean() / np.sqrt(160)
    record_property("ratio", f"{ratio:.3f} ± {error:.3f}")
    assert abs(ratio - 1) < 0.05 + 2 * error


def test_a_strong_and_fast_apl_needs_a_finer_step(fly, odours):
    """At 1 ms, this gives 12% too many spikes."""
    model = fly.replace({"readout.apl_tau": "5 ms", "readout.apl_step": 0.08})
    rows = np.tile(odours[50:56], (4, 1))
    with pytest.raises(FlycircuitError, match=r'set simulation\.dt to "0\.1 ms"'):
        simulate(model, rows)
    advised, finer = (
        simulate(model.replace({"simulation.dt": dt}), rows).counts().sum()
        for dt in ("0.1 ms", "0.05 ms")
    )
    assert advised > 1000 and advised == pytest.approx(finer, rel=0.05)
