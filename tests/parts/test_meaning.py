"""Equations mean what they mean in Brian2, or they are refused with the part and the line."""

import numpy as np
import pytest

from flycircuit import Circuit, FlycircuitError, Model, Protocol, simulate
from flycircuit.parts import Neuron, Population, Projection, Rule
from flycircuit.spiking import runner

SMALL = Circuit.load("fly").replace({"kc.count": 100})
LEAKY = Neuron("dv/dt = -v / (20 * ms) : 1")
LIF = Neuron(
    "dv/dt = (u - inhibition - v) / tau_m : 1",
    threshold="v > v_th",
    reset="v = 0",
    parameters={"tau_m": "10 ms", "v_th": 1.0},
)


def listening(rule):
    return SMALL.with_parts(OUT=Population(LEAKY, 1), PN_OUT=Projection("PN", "OUT", rule))


def with_cell(*arguments, **more):
    return SMALL.with_parts(OUT=Population(Neuron(*arguments, **more), 2))


def test_a_threshold_that_is_learned_once_a_trial_changes_in_each_cell(odours):
    kc = LIF.replace(
        equations=f"{LIF.equations}\nn : 1",
        reset="v = 0; n += 1",
        start="v_th += 0.001 * (n - 1); n = 0",
        learned=["v_th", "n"],
    )
    model = Model.from_circuit(Circuit.load("fly").with_parts(kc=kc), odours[50:54])
    recording = simulate(model, odours[50:54], traces={"KC.v_th": range(0, 2000, 10)})
    spikes = recording.spikes["KC"]
    assert np.bincount(spikes.trial) == pytest.approx([475, 645, 625, 502], rel=0.02)  # Brian2's
    earlier = np.bincount(spikes.cell[spikes.trial < 3], minlength=2000)[::10]
    last = recording.traces["KC.v_th"].values[-1, -1]
    assert last == pytest.approx(1 + 0.001 * (earlier - 4), rel=1e-12)


@pytest.mark.parametrize("hours", [3, 12])
def test_a_weight_that_fades_over_hours_fades(hours):
    fading = Rule(
        "dw/dt = -w / fade : 1 (clock-driven)", on_pre="v_post += w", parameters={"fade": "1 h"}
    )
    circuit = listening(fading).replace({"pn_out.fade": f"{hours} h"})
    recording = simulate(circuit, Protocol(["ethyl acetate"], after=9.3), traces={"PN_OUT.w": [0]})
    lost = 1 - recording.traces["PN_OUT.w"].values[0, -1, 0]
    assert lost == pytest.approx(-np.expm1(-10 / 3600 / hours), rel=1e-6)


def test_molar_numbers_do_not_underflow_and_t_can_be_tested_for_equality():
    cell = Neuron(
        """
        dv/dt = (2 - opened - v) / (10 * ms) : 1
        dca/dt = (5e-8 - ca) / (50 * ms)     : 1
        opened = ca**6 / (ca**6 + kd**6)     : 1
        """,
        threshold="v > 1",
        reset="v = 0; ca += 2e-8",
        start="ca = 5e-8",
        parameters={"kd": 1e-7},
    )
    timer = Neuron("v : 1", threshold="t == 100 * ms", reset="v = 0")
    circuit = SMALL.with_parts(OUT=Population(cell, 20), TIMER=Population(timer, 2))
    recording = simulate(circuit, ["ethyl acetate"] * 3)

    v, ca, due = 0, 5e-8, []
    for step in range(700):
        v, ca = v + (2 - ca**6 / (ca**6 + 1e-42) - v) / 10, ca + (5e-8 - ca) / 50
        if v > 1:
            v, ca, due = 0, ca + 2e-8, [*due, step]
    spikes = recording.spikes["OUT"].of_trial(2)
    assert len(due) > 30 and spikes.step[spikes.cell == 19].tolist() == due
    assert recording.times[recording.spikes["TIMER"].step] == pytest.approx([0.1] * 6)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_nan_is_refused_whichever_trial_it_is_in(odours, order):
    kc = LIF.replace(equations=f"{LIF.equations}\ndz/dt = sqrt(1 - 2 * u) / second : 1")
    rows = np.array([odours[98], np.zeros(24)])[order]
    with pytest.raises(FlycircuitError, match=r"kc part.*dz/dt = sqrt.*KC\.z became .*NaN"):
        simulate(SMALL.with_parts(kc=kc), rows)


def test_a_nan_that_is_later_overwritten_is_refused_too():
    circuit = with_cell("z : 1", each_step="z = sqrt(abs(t / ms - 50) - 1)")
    with pytest.raises(FlycircuitError, match=r"OUT\.z became .*NaN"):
        simulate(circuit, ["ethyl acetate"])


def test_a_stored_time_stays_right_while_trials_carry_on(monkeypatch):
    recovery = "pool = 1 - (1 - pool) * exp((previous - t) / (80 * ms))"
    depressing = Rule(
        "pool : 1\nprevious : second",
        on_pre=f"{recovery}; v_post += w * pool; pool *= 0.6; previous = t",
        start="pool = 1",
    )
    monkeypatch.setattr(runner, "MOST_TRIALS", 2)  # so that it crosses a chunk too
    trials = Protocol(["ethyl acetate", "2-heptanone", "pentyl acetate"], carry=True)
    recording = simulate(
        listening(depressing), trials, pn_spikes=True, traces={"PN_OUT.pool": range(120)}
    )
    pool, spikes = recording.traces["PN_OUT.pool"].values, recording.spikes["PN"]
    assert 0 < pool.min() < 0.2 and pool.max() <= 1

    busiest = np.bincount(spikes.cell).argmax()
    steps = (spikes.trial * 700 + spikes.step)[spikes.cell == busiest]
    due = [0.6]
    for gap in np.diff(steps):
        due.append(0.6 * (1 - (1 - due[-1]) * np.exp(-gap / 80)))
    assert pool.reshape(2100, 120)[steps, busiest] == pytest.approx(due, rel=1e-9)


@pytest.mark.parametrize(
    ("equations", "reset", "learned", "cause"),
    [
        ("last : 1", "z = t / ms - last; last = t / ms", [], 'store "last = t"'),
        ("last : second", "z = t / last; last = t", [], 'store "last = t"'),
        ("last : second", "z = (t - last) / ms; last = t", ["last"], "take it out of learned"),
    ],
)
def test_a_stored_time_that_cannot_follow_the_clock_is_refused(equations, reset, learned, cause):
    with pytest.raises(FlycircuitError, match=cause):
        circuit = with_cell(f"z : 1\n{equations}", threshold="z < 1", reset=reset, learned=learned)
        simulate(circuit, Protocol(["ethyl acetate"], repeats=2, carry=True))


def test_a_kc_must_read_its_input_and_its_inhibition():
    kc = Neuron(
        "dv/dt = (exc - v) / (10 * ms) : 1\ndexc/dt = -exc / (5 * ms) : 1",
        threshold="v > 1",
        reset="v = 0",
    )
    with pytest.raises(FlycircuitError, match="nothing that leads to a spike reads u,"):
        simulate(SMALL.with_parts(kc=kc), ["ethyl acetate"])
    with pytest.raises(FlycircuitError, match="nothing that leads to a spike reads inhibition,"):
        simulate(SMALL.with_parts(kc=kc, pn_kc=Rule(on_pre="exc_post += w")), ["ethyl acetate"])
    only_recorded = kc.replace(equations=f"{kc.equations}\nseen = u - inhibition : 1")
    with pytest.raises(FlycircuitError, match="reads u,"):
        simulate(SMALL.with_parts(kc=only_recorded), ["ethyl acetate"])


def noisy(name, noise="xi"):
    return f"d{name}/dt = -{name} / (10 * ms) + {noise} / sqrt(10 * ms) : 1"


@pytest.mark.parametrize(
    ("equations", "more", "cause"),
    [
        (f"{noisy('p')}\n{noisy('q')}", {}, "dp/dt.*only one equation may use xi"),
        (noisy("p"), {"method": "rk4"}, 'xi works only with method="euler"'),
        (noisy("p", "p * xi"), {}, "dp/dt"),
        ("p = xi * sqrt(ms) : 1", {}, "xi belongs in a differential equation"),
        ("p = rand() : 1", {}, r"must be flagged \(constant over dt\)"),
        ("p : 1", {"each_step": "p = rand() - rand()"}, r"one rand\(\) and one randn\(\)"),
    ],
)
def test_noise_that_brian2_refuses_is_refused(equations, more, cause):
    with pytest.raises(FlycircuitError, match=cause):
        simulate(with_cell(equations, **more), ["ethyl acetate"])


def test_two_sums_into_one_variable_are_refused():
    into = Rule("total_post = w : 1 (summed)")
    sums = {"A": Projection("PN", "OUT", into), "B": Projection("KC", "OUT", into)}
    with pytest.raises(FlycircuitError, match="sums into total too"):
        with_cell("total : 1").with_parts(**sums)


@pytest.mark.parametrize("fast", [1, 80, 200])
def test_a_step_that_is_too_coarse_for_any_one_cell_is_refused(fast):
    taus = ["10 ms"] * (200 - fast) + ["0.4 ms"] * fast
    circuit = SMALL.with_parts(kc=LIF).replace({"kc.count": 200, "kc.tau_m": taus})
    with pytest.raises(FlycircuitError, match=r"time constant, 0\.4 ms, must span two steps"):
        simulate(circuit, ["ethyl acetate"])


def test_a_refractory_period_that_the_step_would_cut_short_is_refused():
    with pytest.raises(FlycircuitError, match=r"2\.5 ms would run as 2 ms"):
        simulate(SMALL.with_parts(kc=LIF.replace(refractory="2.5 * ms")), ["ethyl acetate"])
