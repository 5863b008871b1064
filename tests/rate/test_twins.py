"""A user's Twin, for any slot and any stimulus, beside Brian2's spikes."""

import numpy as np
import pytest
from scipy.special import ndtr

from flycircuit import FlycircuitError, Protocol, Stimulus, expected_counts, expected_psth, simulate
from flycircuit.parts import KC, Neuron, Population, Projection, Rule, Twin
from flycircuit.rate import accuracy


class Rectifier(Twin):
    def step(self, dt):
        mean, sd = self.u - self.inhibition - self.theta, np.sqrt(self.u_variance) + 1e-9
        density = np.exp(-0.5 * np.square((mean / sd).clip(-9, 9))) / np.sqrt(2 * np.pi)
        return self.slope * (mean * ndtr(mean / sd) + sd * density)


class Counter(Twin):
    def start(self):
        self.current = 0

    def step(self, dt):
        before = self.current
        self.current = self.current + (self.current_input * self.tau - before) * dt / self.tau
        return (before + self.current) / 2 / self.tau


RECTIFIER = Neuron(
    threshold="rand() < slope * (u - inhibition - theta) * dt",
    parameters={"slope": "5 Hz", "theta": 0.0},
    twin=Rectifier,
)
COUNTER = Neuron(
    "dcurrent/dt = -current / tau : 1",
    threshold="rand() < current * dt / tau",
    parameters={"tau": "30 ms"},
    twin=Counter,
)


@pytest.mark.parametrize("carry", [False, True])
def test_an_error_that_grows_from_trial_to_trial_is_refused(fly, odours, carry, monkeypatch):
    monkeypatch.setattr(accuracy, "_MOST_TRIALS", 4)
    tiring = RECTIFIER.replace(reset="theta += 0.03", learned=["theta"], twin=Rectifier)
    if carry:
        tiring = RECTIFIER.replace(
            equations="tired : 1",
            threshold=RECTIFIER.threshold.replace("theta", "theta - tired"),
            reset="tired += 0.03",
            twin=Rectifier,
        )
    model = fly.with_parts(kc=tiring)
    assert expected_counts(model, Protocol(odours[50:52], carry=carry)).sum() > 100
    with pytest.raises(FlycircuitError, match="cannot be held to 10%"):
        expected_counts(model, Protocol(odours[50:52], repeats=50, carry=carry))


@pytest.mark.parametrize("name", ["fly", "adult"])
def test_a_kcs_twin_follows_a_protocol(name, request):
    model = request.getfixturevalue(name).with_parts(kc=RECTIFIER)
    if name == "adult":  # whose few large EPSPs at rest are not the normal noise of this twin
        model = model.replace({"kc.theta": -0.5})
    pulses = [Stimulus.pulses("ethyl acetate", "150 ms", "300 ms")]
    spikes = simulate(model, Protocol(pulses, repeats=150, duration=0.6))
    protocol = Protocol(pulses, duration=0.6)
    counts = spikes.counts().mean(axis=0), expected_counts(model, protocol)[0]
    assert counts[0].sum() > 100
    assert counts[1].sum() == pytest.approx(counts[0].sum(), rel=0.1)
    assert np.corrcoef(*counts)[0, 1] > 0.95
    assert (
        np.corrcoef(spikes.psth().iloc[:, 0], expected_psth(model, protocol).iloc[:, 0])[0, 1]
        > 0.97
    )


def test_an_added_population_has_a_twin(fly, odours):
    parts = {
        "OUT": Population(COUNTER, 5),
        "KC_OUT": Projection("KC", "OUT", "current_post += w", probability=0.3, weight=0.2),
    }
    model = fly.with_parts(**parts).replace({"out.silenced": [4]})
    spikes = simulate(model, np.tile(odours[50:53], (40, 1))).counts(group="OUT")
    means, expected = (
        spikes.reshape(40, 3, 5).mean(axis=0),
        expected_counts(model, odours[50:53], group="OUT"),
    )
    assert means[:, :4].min() > 10 and not expected[:, 4].any()
    assert expected == pytest.approx(means, rel=0.2)
    assert expected.sum() == pytest.approx(means.sum(), rel=0.1)


def test_a_twin_that_is_off_is_refused(fly, odours):
    class Doubled(Rectifier):
        def step(self, dt):
            return 4 * super().step(dt)

    with pytest.raises(FlycircuitError, match="cannot be held to 10%"):
        expected_counts(fly.with_parts(kc=RECTIFIER.replace(twin=Doubled)), odours[50:52])


def test_a_slip_in_a_twin_is_named(fly, odours):
    class Misspelt(Twin):
        def step(self, dt):
            return self.slop

    with pytest.raises(FlycircuitError, match="twin of KC 'slop'; did you mean 'slope'"):
        expected_counts(fly.with_parts(kc=RECTIFIER.replace(twin=Misspelt)), odours[:1])


@pytest.mark.parametrize(
    "projection",
    [
        Projection("KC", "OUT", "current_post += w * (1 - current_post)"),
        Projection("KC", "OUT", "current_post += w", delay="5 ms"),
        Projection("KC", "OUT", "current_post += w * rand()"),
        Projection("KC", "OUT", Rule(on_pre="current_post += w; w *= 0.9")),
        Projection("OUT", "KC", "u_post += w"),
    ],
)
def test_synapses_whose_mean_is_not_known_are_refused(fly, odours, projection):
    model = fly.with_parts(OUT=Population(COUNTER), LINK=projection)
    with pytest.raises(FlycircuitError, match="cannot stand for what LINK delivers"):
        expected_counts(model, odours[:1])


def test_a_changed_part_is_checked_though_it_has_the_built_in_twin(fly, odours):
    equations = KC.equations.replace("- inhibition", "- 5 * inhibition")
    with pytest.raises(FlycircuitError, match="cannot be held to 10%"):
        expected_counts(
            fly.with_parts(kc=KC.replace(equations=equations, twin=KC.twin)), odours[50:54]
        )


@pytest.mark.parametrize(("rate", "cause"), [(np.ones(3), "one for each cell"), (np.nan, "NaN")])
def test_a_rate_that_cannot_be_is_refused(fly, odours, rate, cause):
    class Faulty(KC.twin):
        def step(self, dt):
            return rate

    with pytest.raises(FlycircuitError, match=cause):
        expected_counts(fly.with_parts(kc=KC.replace(twin=Faulty)), odours[:1])


def test_a_twin_is_a_class_whose_names_hide_no_parameter():
    with pytest.raises(FlycircuitError, match="no instance"):
        RECTIFIER.replace(twin=Rectifier({}, "KC"))
    with pytest.raises(FlycircuitError, match="uses the name start"):
        Neuron(parameters={"start": 1.0}, twin=Rectifier)


def linear(values, u, apl, steps):
    return 4.65 * np.maximum(u[0][1:], 0) * (steps[3] - steps[2]) * values["dt"]


UNINHIBITED = Neuron(threshold="rand() < 5 * Hz * (u - 0.001 * inhibition) * dt", twin=linear)


def test_a_function_twin_leaves_silenced_kcs_silent(fly, odours):
    model = fly.with_parts(kc=UNINHIBITED).replace({"kc.silenced": list(range(50))})
    counts = expected_counts(model, odours[50:56])
    assert counts[:, 50:].sum() > 1000 and not counts[:, :50].any()


@pytest.mark.parametrize(
    "twin", [lambda *_: None, lambda _, u, *__: u[0], lambda *a: linear(*a) - 1, Twin]
)
def test_a_slip_in_a_kcs_twin_gets_one_line(fly, odours, twin):
    with pytest.raises(FlycircuitError, match=r"the twin of KC (must|needs)"):
        expected_counts(fly.with_parts(kc=UNINHIBITED.replace(twin=twin)), odours[50:52])
