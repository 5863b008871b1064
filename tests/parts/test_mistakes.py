"""A mistake in a part gets one short message with the part and the line, and compiles nothing."""

import pickle
import subprocess
import sys

import pytest

from flycircuit import Circuit, FlycircuitError, Model, SoftHash, expected_counts, simulate, train
from flycircuit.model.network import describe
from flycircuit.model.trials import trials_of
from flycircuit.parts import KC, Neuron, Parameter, Population, Projection, Rule
from flycircuit.parts.compose import time_constants
from flycircuit.spiking import cache

FLY = Circuit.load("fly")
LEAK = "dv/dt = (u - v) / tau : 1"


def cell(equations=LEAK, **changes):
    given = {"threshold": "v > 1", "reset": "v = 0", "parameters": {"tau": "10 ms"}, "name": "mine"}
    return Neuron(equations, **given | changes)


def rule(**arguments):
    return Rule(name="mine", **arguments)


BY_BRIAN2 = [
    ("kc", cell("dv/dt = u - v : 1"), "dv/dt = u - v : 1", "units do not fit"),
    ("kc", cell("dv/dt = (u - v) / tua : 1"), "/ tua", "unknown name 'tua'"),
    ("kc", cell(f"{LEAK}\ndN/dt = -N / tau : 1"), "dN/dt", "special meaning"),
    ("kc", cell(f"{LEAK} \n ms = v : 1"), "ms = v", "name of a unit"),
    ("kc", cell(f"{LEAK} \n order = v : 1"), "order = v", "reserves the name order"),
    ("kc", cell("dv/dt = -v / tau : mV"), ": mV", "base unit"),
    ("kc", cell(threshold="v > 1 * mV"), "threshold: v > 1 * mV", "units do not fit"),
    ("kc", cell(threshold="v - 1"), "threshold: v - 1", "must be a condition"),
    ("kc", cell(reset="V = 0"), "reset: V = 0", "did you mean 'v'"),
    ("plasticity", rule(on_post="w += trace_pre * ms"), "on_post: w +=", "units do not fit"),
    ("plasticity", rule(on_post="w += trase_pre"), "trase_pre", "did you mean 'trace_pre'"),
    ("plasticity", rule(on_post="w += (1 +"), "w += (1 +", ""),
]


def test_brian2s_objections_name_the_part_and_the_line(odours, tmp_path):
    """In one process, which is not the tests' own because it imports Brian2."""
    script = """
import pickle, sys
from flycircuit import FlycircuitError, build_network
for circuit, odours in pickle.load(sys.stdin.buffer):
    try:
        print(build_network(circuit, odours, learn=True) and "accepted")
    except FlycircuitError as error:
        print(error)
"""

    jobs = [(FLY.with_parts(**{slot: part}), odours[:1]) for slot, part, *_ in BY_BRIAN2]
    said = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(jobs))
    for message, (slot, _, line, cause) in zip(said.decode().splitlines(), BY_BRIAN2, strict=True):
        assert f"the {slot} part 'mine'" in message and line in message and cause in message
        assert len(message) < 300


def test_the_compiled_engine_refuses_before_it_compiles(odours, monkeypatch):
    steps, step = [], cache._step
    monkeypatch.setattr(cache, "_step", lambda *args: (steps.append(args[0][0]), step(*args)))
    with pytest.raises(FlycircuitError, match=r"the kc part 'mine'.*dv/dt = u - v.*units"):
        simulate(FLY.with_parts(kc=cell("dv/dt = u - v : 1")), odours[:1])
    assert steps == [sys.executable]


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"kc": cell("dv/dt = -v / tau")}, "'mine'.*dv/dt = -v / tau.*ends in its unit"),
        ({"kc": cell(f"{LEAK}\nstep : 1")}, "step : 1.*flycircuit uses the name step"),
        ({"kc": cell(f"{LEAK}\nv : 1")}, "v is defined twice"),
        ({"kc": cell(f"{LEAK}\ng : 1 (constant)")}, "g has no value"),
        ({"kc": cell(reset="tau += ms")}, r"tau \+= ms.*list it in learned"),
        ({"kc": cell(reset="v = poisson(1)")}, "cannot follow the trial's seed"),
        ({"kc": cell(threshold=None, reset=None)}, "needs a threshold"),
        ({"kc": cell(learned=["theta"])}, "must declare theta"),
        ({"apl": cell(parameters={"tau": "9 ms", "gain": 2})}, "every circuit has apl.gain"),
        ({"apl_kc": rule(equations="inhibition_post = level_pre : 1 (summed)")}, "use strength"),
        ({"apl_kc": rule(on_pre="inhibition_post += strength")}, "APL has no threshold"),
        ({"kc": rule()}, "kc must be a Neuron"),
        ({"kcs": cell()}, "did you mean 'kc'"),
        ({"readout": Population(cell())}, "cannot name a part"),
        ({"out": Projection("KC", "LHN", "v_post += w")}, "unknown population of out 'LHN'"),
        ({"kc": cell(parameters={"tau": Parameter("1 ms", least="2 ms")})}, "cannot be below 2 ms"),
    ],
)
def test_a_part_that_does_not_fit_its_slot_is_refused_at_once(parts, cause):
    with pytest.raises(FlycircuitError, match=cause):
        FLY.with_parts(**parts)


def test_a_default_that_is_no_amount_is_named():
    with pytest.raises(FlycircuitError, match=r"parameter tau.*'10 parsecs' is no number"):
        cell(parameters={"tau": "10 parsecs"})


def test_a_time_constant_that_the_step_cannot_carry_is_refused(odours):
    with pytest.raises(FlycircuitError, match=r"time constant, 0\.5 ms, must span two steps"):
        simulate(FLY.with_parts(kc=cell()).replace({"kc.tau": "0.5 ms"}), odours[:1])


@pytest.mark.parametrize("side", [">", ">="])
def test_a_jump_at_rest_is_not_taken_for_a_short_time_constant(odours, side):
    kc = Neuron(
        f"dv/dt = (u - v - 0.1 * int(v {side} 0)) / tau : 1",
        threshold="v > 1",
        reset="v = 0",
        parameters={"tau": "10 ms"},
    )
    model = Model.from_circuit(FLY.with_parts(kc=kc), odours)
    network = describe(model, trials_of(model, odours[:1], "readout"))
    assert time_constants(network, "KC")["v"] == pytest.approx(0.01)


@pytest.mark.parametrize("name", ["kc.threshold", "readout.rho", "learning.adaptation"])
def test_a_setting_of_a_part_that_was_replaced_is_refused(name):
    with pytest.raises(FlycircuitError, match=f"{name} (belongs to a built-in|has no effect)"):
        FLY.with_parts(kc=cell()).replace({name: "5 Hz" if "rho" in name else 5})


def test_the_rate_engine_names_a_part_that_has_no_twin(odours):
    edited = KC.replace(equations=KC.equations.replace("- inhibition", "- 2 * inhibition"))
    hebb = FLY.with_parts(plasticity=rule(on_post="w += 0.1"))
    for job, name in (
        (lambda: expected_counts(FLY.with_parts(kc=cell()), odours), "kc part 'mine'"),
        (lambda: expected_counts(FLY.with_parts(kc=edited), odours), "kc part"),
        (lambda: SoftHash(circuit=FLY.with_parts(apl=cell())).fit(odours), "apl part 'mine'"),
        (lambda: train(hebb, odours, engine="rate"), "plasticity part 'mine'"),
    ):
        with pytest.raises(FlycircuitError, match=f"{name} has no rate twin"):
            job()
    assert expected_counts(hebb, odours[98:99]).sum() > 100  # the rule does not run here
