"""A rule's twin must learn what the rule learns in spikes, or training in rates is refused."""

import numpy as np
import pytest

from flycircuit import Circuit, FlycircuitError, Model, load_dataset, train
from flycircuit.parts import KC, Neuron, Rule, Twin, streaming
from flycircuit.parts.fly import soft_wta
from flycircuit.parts.fly.pn import trace_statistics
from flycircuit.rate import learning, rule_accuracy

HEBB = "w = clip(w + eta_post * trace_pre, 0, top)"


def hebbian(fly, gain=1.0, has_top=True, rate=None):
    def twin(values, x, spikes):
        w = values["PN_KC.w"]
        w += gain * (rate or values["etas"]) * spikes[:, None] * x  # in place, as users write it
        return {"PN_KC.w": np.minimum(w, values["PN_KC.top"]) if has_top else w}

    rule = Rule(on_post=HEBB, parameters={"top": 0.45}, twin=twin)
    return fly.with_parts(plasticity=rule).replace({"online.learning_rate": 0.0005})


def test_a_true_twin_runs_and_leaves_the_model_as_it_was(fly, odours):
    model, rows = hebbian(fly), odours[50:62]
    by_rates, by_spikes = (
        train(model, rows, engine=engine).weights - fly.weights for engine in ("rate", "spiking")
    )
    assert np.array_equal(model.weights, fly.weights)
    assert by_spikes.sum() > 1
    assert by_rates.sum() == pytest.approx(by_spikes.sum(), rel=0.2)


@pytest.mark.parametrize("gain", [0, -1, 0.5, 2])
def test_a_twin_of_the_wrong_size_or_sign_is_refused(fly, odours, gain):
    with pytest.raises(FlycircuitError, match=r"rule's twin cannot be held to 30%.*PN_KC\.w"):
        train(hebbian(fly, gain), odours[50:62], engine="rate")


def test_a_twin_whose_rate_never_falls_is_refused(fly, odours):
    with pytest.raises(FlycircuitError, match="rule's twin"):
        train(hebbian(fly, rate=0.0005), odours[50:62], engine="rate")


def test_a_twin_that_goes_wrong_only_late_is_refused(fly, odours):
    model = hebbian(fly, has_top=False)
    train(model.replace({"online.epochs": 1}), odours[50:54], engine="rate")
    with pytest.raises(FlycircuitError, match="rule's twin"):
        train(model.replace({"online.epochs": 20}), odours[50:54], engine="rate")


def test_a_twin_that_lacks_a_slow_term_is_refused(fly, odours):
    """A fast term hides it in any short check."""

    def creeping(gain):
        def twin(values, x, spikes):
            fast = -0.2 + (values["KC.b"] + 0.2) * np.exp(-0.05 * spikes)
            return {"KC.b": fast + gain * values["KC.creep"] * 0.7}

        kc = Neuron(reset="b -= 0.05 * (b + 0.2)", each_step="b += creep * dt")
        rule = Rule(adds={"KC": kc}, parameters={"creep": "0.0006 Hz"}, twin=twin)
        return fly.with_parts(plasticity=rule).replace({"online.epochs": 30})

    assert train(creeping(1), odours[50:62], engine="rate").biases.max() > 0.1
    with pytest.raises(FlycircuitError, match="rule's twin"):
        train(creeping(0), odours[50:62], engine="rate")


def test_our_own_twin_is_refused_at_a_rate_that_changes_a_trials_own_spikes(fly, odours):
    with pytest.raises(FlycircuitError, match="rule's twin"):
        train(fly.replace({"online.learning_rate": 0.2}), odours[50:62], engine="rate")


@pytest.mark.parametrize(
    "result", [None, np.zeros(3), {"KC.b": np.zeros(3)}, {"PN_KC.n": np.zeros(2000)}, {"a": {}}]
)
def test_a_slip_in_what_a_twin_returns_gets_one_line(fly, odours, result):
    model = fly.with_parts(plasticity=Rule(on_post="w += eta_post", twin=lambda *_: result))
    with pytest.raises(FlycircuitError, match="a rule's twin must"):
        train(model, odours[50:52], engine="rate")


def test_what_a_cell_learns_by_itself_is_not_silently_dropped(fly, odours):
    kc = KC.replace(
        equations=f"{KC.equations}\ntally : 1",
        reset=f"{KC.reset}\ntally += 1",
        learned=[*KC.learned, "tally"],
        twin=KC.twin,
    )
    with pytest.raises(FlycircuitError, match=r"rule's twin.*KC\.tally"):
        train(fly.with_parts(kc=kc), odours[50:54], engine="rate")


def test_a_twin_may_teach_the_pns_and_keep_notes(fly, odours):
    def twin(values, x, spikes):
        gathered = x * values["PN.gain"] * 0.5  # spikes in the odour, less the few before it
        return {"PN.tally": values.get("PN.tally", 0) + gathered, "notes": np.eye(2)}

    counting = Rule(adds={"PN": Neuron("tally : 1", reset="tally += 1", learned=["tally"])})
    model = fly.with_parts(plasticity=counting.replace(twin=twin))
    rates, spikes = (train(model, odours[50:54], engine=e) for e in ("rate", "spiking"))
    assert rates.learned["PN.tally"].shape == spikes.learned["PN.tally"].shape
    assert rates.learned["PN.tally"].sum() == pytest.approx(
        spikes.learned["PN.tally"].sum(), rel=0.2
    )


def test_a_streams_twin_is_checked_too(digits):
    class Idle(Twin):
        def learn(self, x):
            return {"PN_KC.w": self.w}

    circuit = Circuit.load("streaming").with_parts(plasticity=streaming.WHITENED.replace(twin=Idle))
    with pytest.raises(FlycircuitError, match="rule's twin"):
        train(circuit.replace({"kc.count": 600}), digits[:16], engine="rate")


def test_the_error_of_a_change_leaves_out_the_runs_noise():
    generator, truth = np.random.default_rng(0), np.linspace(-1, 1, 20_000)
    change = rule_accuracy._Change(5.0, 5 + 1.25 * truth)
    for _ in range(4):
        change.add(5 + truth + generator.normal(0, 0.5, truth.shape))
    assert change.noise == pytest.approx(0.5 / np.sqrt(4), rel=0.02)
    assert change.error == pytest.approx(0.25 * truth.std(), rel=0.05)


@pytest.mark.parametrize(
    ("name", "stated"), [("fly", 0.03), ("flywire", 0.09), ("adult", 0.06), ("softhash", 0.02)]
)
def test_the_named_circuits_twins_have_their_stated_error(name, stated, digits, monkeypatch):
    rows = digits[:64] if name == "softhash" else load_dataset("odours").names[::4]
    circuit = Circuit.load(name)
    if name == "softhash":
        circuit = circuit.replace({"plasticity.rate_schedule": "online"})
    changes = {}
    monkeypatch.setattr(learning, "is_measured_rule", lambda *_: False)
    monkeypatch.setattr(
        learning, "check_rule_in_spikes", lambda *a: changes.update(rule_accuracy._changes(*a))
    )
    train(circuit, rows, engine="rate")
    change = changes["KC.b" if name == "adult" else "PN_KC.w"]
    assert change.error / change.size == pytest.approx(stated, abs=0.025)


def test_a_kcs_spikes_find_its_pns_as_high_as_the_twin_expects():
    """With no noise of its own, a KC that fires in a tenth of the swings takes the top tenth."""
    values = {"PN.gain": 100.0, "PN.tau": 0.05, "PN.irregular": True, "dt": 0.001}
    values |= {"KC.trial_steps": 900, "KC.plastic_from": 0, "etas": 1e-3}
    w, x = np.array([[0.8, 0.6, 0]]), np.array([[1.0, 0.2, 0.5]])
    learned = soft_wta.mean_step(values | {"PN_KC.w": w}, x, np.array([2.0]))["PN_KC.w"]
    spreads = np.sqrt(trace_statistics(values, x)[1])
    traces = np.random.default_rng(0).normal(x, spreads, (400_000, 3))
    u = traces @ w.T
    changes = (traces - u * w)[u[:, 0] > np.quantile(u, 0.9)]
    assert (learned - w)[0] / 2e-3 == pytest.approx(changes.mean(axis=0), abs=0.004)


def test_a_long_training_of_a_fly_is_checked_in_spikes(fly, odours, monkeypatch):
    checked = []
    monkeypatch.setattr(learning, "check_rule_in_spikes", lambda *a: checked.append(a[0]))
    trained = train(fly.replace({"online.epochs": 7}), odours, engine="rate")
    assert not checked
    train(trained, odours[50:60], engine="rate")
    train(fly.replace({"online.epochs": 1}), np.tile(odours[55], (30, 1)), engine="rate")
    assert len(checked) == 2


@pytest.mark.parametrize("name", ["adult", "flywire"])
def test_a_twin_that_would_pull_a_trained_model_from_its_rest_is_refused(name):
    odour = load_dataset("odours").names[55:56]
    rested = train(Circuit.load(name).replace({"online.epochs": 700}), odour)
    with pytest.raises(FlycircuitError, match="rule's twin cannot be held to 30%"):
        train(rested.replace({"online.epochs": 10}), odour, engine="rate")


def test_the_streams_twin_learns_weights_like_those_of_spikes(digits):
    circuit = Circuit.load("streaming").replace({"kc.count": 600, "code.k": 16})
    model, rows = Model.from_circuit(circuit, digits), digits[:400]
    a, b = (train(model, rows, engine=e).weights - model.weights for e in ("rate", "spiking"))
    assert np.linalg.norm(a) == pytest.approx(np.linalg.norm(b), rel=0.15)
    assert np.sum(a * b) / np.linalg.norm(a) / np.linalg.norm(b) == pytest.approx(0.77, abs=0.05)
