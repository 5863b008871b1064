"""The memory twin against the mean of spiking runs, on protocols drawn at random."""

import numpy as np
import pytest

from flycircuit import (
    Circuit,
    Model,
    Protocol,
    Stimulus,
    choice,
    conditioning,
    forget,
    load_dataset,
    reinforce,
)
from flycircuit.circuit.cells import output_types
from flycircuit.data.mushroom_body import all_names
from flycircuit.rate.accuracy import Inaccurate

ADULT = Circuit.load("adult")
USUAL = "3-octanol", "4-methylcyclohexanol"
MBONS, DANS = (list(output_types(ADULT, group)) for group in ("MBON", "DAN"))
MOST_ERROR = 0.05


def refuse(*_):
    raise Inaccurate("it would be checked in spikes")


def naive(wiring):
    return Model.from_circuit(ADULT.replace({"wiring.seed": wiring}), list(USUAL))


def scores(model, odours, lessons, engine, seed=0, **test):
    """The preference after each lesson, which is a list of calls to `reinforce`."""
    found, seeds = [], iter(range(100 * seed, 100 * seed + 100))
    for lesson in lessons:
        for stimuli, dopamine, cells in lesson:
            model = reinforce(model, stimuli, dopamine, next(seeds), engine=engine, **cells)
        found.append(choice(model, *odours, next(seeds), engine=engine, **test))
    return np.array(found)


def in_spikes(*experiment, runs, **test):
    found = np.array([scores(*experiment, "spiking", seed, **test) for seed in range(runs)])
    assert found.std(axis=0).all()  # as it would not be if nothing fired
    return found.mean(axis=0), found.std(axis=0, ddof=1) / np.sqrt(runs)


def drawn(random):
    """Differential training, and then two lessons of extinction, reversal or more training."""

    def pick(*options):
        return options[random.integers(len(options))]

    def cells(names):
        chosen = random.choice(names, pick(1, 1, 3), replace=False).tolist()
        return pick({}, {}, {}, {}, {"block": chosen}, {"activate": chosen})

    def trials(odour, reinforcer, repeats=1):
        shown = pick(odour, odour, odour, Stimulus.pulses(odour, "100 ms", "250 ms"))
        start, duration = pick(0.2, 0.2, 0.2, 0.8, -2.5), pick(1, 1, 1, 0.3)
        protocol = Protocol([shown] * repeats, baseline=pick(2.5, 5), duration=duration, after=2.1)
        dopamine = [reinforcer and (reinforcer, start)] * repeats
        timed = (protocol, dopamine) if random.random() < 0.3 else ([odour] * repeats, reinforcer)
        return *timed, cells(all_names(MBONS + DANS))

    names = pick(USUAL, load_dataset("odours").names)
    a, b = odours = [
        pick(0.5, 1, 1, 1, 1.5) * Stimulus(name)
        for name in random.choice(names, 2, replace=False).tolist()
    ]
    lessons = [[trials(a, pick("reward", "punishment"), pick(1, 1, 3)), trials(b, None)]]
    for repeats in (2, 4):
        reinforcer = pick(None, None, None, "reward", "punishment")
        lessons.append([trials(pick(a, a, b), reinforcer, repeats)])
    return (naive(int(random.integers(1000))), odours, lessons), cells(MBONS)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(80))
def test_a_trusted_twin_is_near_the_mean_score_in_spikes(seed, monkeypatch, record_property):
    monkeypatch.setattr(conditioning, "_check", refuse)
    random, expected, draws = np.random.default_rng(4000 + seed), None, 0
    while expected is None:
        (experiment, test), draws = drawn(random), draws + 1
        try:
            expected = scores(*experiment, "rate", **test)
        except Inaccurate:
            continue
    mean, error = in_spikes(*experiment, runs=16, **test)
    record_property("errors", [draws, (expected - mean).tolist(), error.tolist()])
    assert np.all(np.abs(expected - mean) < MOST_ERROR + 2 * error)


def test_mere_exposure_teaches_the_twin_what_noise_teaches_in_spikes():
    """The DANs lie near their threshold, so a twin without noise learns a quarter too little."""
    odours = "acetic acid", "propyl acetate"
    experiment = naive(3), odours, [[(odours * 4, None, {})]]
    mean, error = in_spikes(*experiment, runs=48)
    assert mean > 0.15 and error < 0.01
    assert scores(*experiment, "rate") == pytest.approx(mean, abs=0.04)


def test_an_odour_that_drives_the_dans_hard_is_checked_in_spikes(monkeypatch):
    """In this fly, octanol drives MBONs to their highest rate, and the twin is 0.05 off."""
    monkeypatch.setattr(conditioning, "_check", refuse)
    reinforce(naive(0), USUAL[0], engine="rate")
    with pytest.raises(Inaccurate, match="checked in spikes"):
        reinforce(naive(3), USUAL[0], engine="rate")


def test_small_errors_that_add_up_over_calls_are_refused(tmp_path):
    """Each call is within 0.025 of spikes, but 30 of them leave the twin 0.056 from their mean."""
    model = Model.from_circuit(ADULT.replace({"pn.irregularity": 0.6}), USUAL)
    model = reinforce(model, USUAL[0], engine="rate")
    with pytest.raises(Inaccurate, match="cannot be held"):
        for _ in range(29):
            reinforce(model, USUAL[0], engine="rate").save(tmp_path / "fly.npz")
            model = Model.load(tmp_path / "fly.npz")


def test_training_that_sends_flies_two_ways_is_refused_even_trial_by_trial(tmp_path):
    """In spikes, such flies end near -0.1 or near -0.4, and their mean is 0.13 from the twin."""
    a, b = 1.5 * Stimulus("propyl acetate"), "3-methylthio-1-propanol"
    model = reinforce(naive(346), [a], "punishment", engine="rate")
    model = reinforce(model, b, engine="rate")
    with pytest.raises(Inaccurate, match="magnifies small differences"):
        for _ in range(6):
            forget(reinforce(model, b, engine="rate"), "1 s").save(tmp_path / "fly.npz")
            model = Model.load(tmp_path / "fly.npz")
