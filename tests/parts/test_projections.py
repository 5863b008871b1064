"""Projections with a delay, or with a matrix of the user's own."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from flycircuit import Circuit, FlycircuitError, Model, Protocol, methods_section, simulate, train
from flycircuit.parts import DEFINED, Neuron, Population, Projection, Rule
from flycircuit.spiking import cache, runner

SMALL = Circuit.load("fly").replace({"kc.count": 50, "kc.threshold": 0.8})
ODOURS = ["ethyl acetate", "2-heptanone", "pentyl acetate"]
MATRIX = np.random.default_rng(0).integers(-2, 3, (3, 50)) / 4
STEPS = 700


def summing(**arguments):
    """The circuit with three cells that add up all that they hear from the KCs."""
    projection = Projection("KC", "OUT", "v_post += w", **arguments)
    return SMALL.with_parts(OUT=Population(Neuron("v : 1"), 3), KC_OUT=projection)


def heard(circuit, carry=False):
    """What the cells hear at each step, and the KCs' spikes as steps × KCs."""
    recording = simulate(circuit, Protocol(ODOURS, carry=carry), traces={"OUT.v": range(3)})
    spikes, raster = recording.spikes["KC"], np.zeros((3, STEPS, 50))
    raster[spikes.trial, spikes.step, spikes.cell] = 1
    assert raster[:2, -61:].any()
    shape = (1 if carry else 3, -1)
    totals = recording.traces["OUT.v"].values.reshape(*shape, 3)
    return np.diff(totals, axis=1, prepend=0), raster.reshape(*shape, 50)


@pytest.mark.parametrize("carry", [False, True])
@pytest.mark.parametrize("chunk", [1, 512])
def test_each_spike_arrives_after_the_delay_with_its_own_weight(carry, chunk, monkeypatch):
    monkeypatch.setattr(runner, "MOST_TRIALS", chunk)
    arrivals, raster = heard(summing(weight=MATRIX, delay="61 ms"), carry)
    assert not arrivals[:, :61].any()
    assert np.array_equal(arrivals[:, 61:], raster[:, :-61] @ MATRIX.T)


def test_the_delay_is_a_parameter_and_works_without_a_compiler(monkeypatch):
    monkeypatch.setattr(cache, "toolchain", lambda: None)
    monkeypatch.setattr(runner, "_say_no_compiler", lambda: None)
    circuit = summing(weight=MATRIX, delay="61 ms").replace({"kc_out.delay": "2 ms"})
    arrivals, raster = heard(circuit, carry=True)
    assert np.array_equal(arrivals[:, 2:], raster[:, :-2] @ MATRIX.T)


@pytest.mark.slow
def test_kcs_that_excite_one_another_fire_as_with_brian2s_own_delay():
    script = """
import brian2, numpy as np, flycircuit as fc
from flycircuit.parts import Neuron, Projection
brian2.prefs.codegen.target = "numpy"
lif = Neuron("dv/dt = (u - inhibition - v) / (10 * ms) : 1", threshold="v > 1", reset="v = 0")
circuit = fc.Circuit.load("fly").replace({"kc.count": 200}).with_parts(kc=lif)
w = np.random.default_rng(0).choice([0, 0.05, -0.02], (200, 200), p=[0.8, 0.1, 0.1])
lateral = Projection("KC", "KC", "v_post += w", weight=w, delay="3 ms")
ours, alone = (
    fc.simulate(variant, ["pentyl acetate"]).spikes["KC"]
    for variant in (circuit.with_parts(KC_KC=lateral), circuit)
)
fly = fc.build_network(circuit, ["pentyl acetate"])
synapses = brian2.Synapses(fly.KC, fly.KC, "w : 1", on_pre="v_post += w", delay=3 * brian2.ms,
                           clock=fly.KC.clock)
targets, sources = w.nonzero()
synapses.connect(i=sources, j=targets)
synapses.w = w[targets, sources]
spikes = brian2.SpikeMonitor(fly.KC)
fly.network.add(synapses, spikes)
fly.network.run(fly.trial_duration)
assert len(ours.cell) > 100 and len(ours.cell) != len(alone.cell)
assert np.array_equal([ours.cell, ours.step], [spikes.i[:], (spikes.t_[:] * 1000).round()])
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_delay_at_pn_kc_puts_off_the_whole_response():
    late = Rule(on_pre="u_post += jump * w", delay="5 ms")
    first, second = (
        simulate(variant, ODOURS[:1], traces={"KC.u": [0]}).traces["KC.u"].values.ravel()
        for variant in (SMALL, SMALL.with_parts(pn_kc=late))
    )
    assert first.max() > 0.1
    assert second[5:] == pytest.approx(first[:-5], abs=1e-5)


def test_a_matrix_may_be_sparse_or_labelled():
    expected = Model.from_circuit(summing(weight=MATRIX), ODOURS).projections["KC_OUT"]
    assert np.array_equal(expected, MATRIX != 0)
    for weight in (MATRIX.tolist(), csr_array(MATRIX), pd.DataFrame(MATRIX).iloc[::-1, ::-1]):
        model = Model.from_circuit(summing(weight=weight), ODOURS)
        assert np.array_equal(model.projections["KC_OUT"], expected)


def test_the_methods_take_no_number_for_a_matrix():
    rule = Rule(on_pre="u_post += boost * (1 - w)", parameters={"boost": 0.1})
    chain = Projection("KC", "KC", rule, weight=0.3 * np.eye(50, k=-1))
    methods = methods_section(SMALL.with_parts(KC_KC=chain).replace({"kc_kc.boost": 0.2}))
    assert methods.equations.query("group == 'KC → KC'")["equation"].tolist() == [
        "u_post += boost * (1 - w)",
        "w = the given matrix, before any learning",
    ]
    assert methods.parameters.set_index("parameter").loc["kc_kc.boost", "value"] == "0.2"


def test_a_matrix_is_learned_from_and_a_file_knows_it_again(tmp_path):
    weight = 2 * MATRIX
    circuit = summing(weight=weight, plasticity=Rule(on_pre="w *= 0.99"), name="mine")
    train(circuit.replace({"online.epochs": 1}), ODOURS).save(tmp_path / "model.npz")
    kept = Model.load(tmp_path / "model.npz").learned["KC_OUT.w"][weight != 0] / weight[weight != 0]
    assert 0.3 < kept.min() < 0.99 and kept.max() <= 1

    DEFINED.remove(circuit.parts["KC_OUT"])
    circuit.parts["KC_OUT"].replace(weight=3 * MATRIX, name="mine")
    with pytest.raises(FlycircuitError, match=r"has changed since it was saved.*weight"):
        Model.load(tmp_path / "model.npz")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"weight": MATRIX.T}, r"shape \(50, 3\).*row for each of 3 OUT cells"),
        ({"weight": MATRIX[0]}, "matrix of targets × sources"),
        ({"weight": MATRIX * np.nan}, "with no gaps"),
        ({"weight": MATRIX, "probability": 0.5}, "leave probability out"),
        ({"delay": "2.5 ms"}, r"kc_out\.delay is 2\.5 ms, which is no multiple"),
        ({"delay": "-1 ms"}, r"kc_out\.delay"),
        ({"delay": 3}, r"kc_out\.delay.*unit"),
        ({"delay": "10 s"}, "3,000 steps at the most"),
        ({"plasticity": Rule(on_pre="w *= 0.9", delay="1 ms")}, "cannot have a delay of its own"),
    ],
)
def test_a_fault_is_named(arguments, cause):
    with pytest.raises(FlycircuitError, match=cause):
        simulate(summing(**arguments), ODOURS)


def test_a_delay_with_nothing_to_put_off_is_refused():
    total = Projection("KC", "OUT", Rule("v_post = w : 1 (summed)"), delay="1 ms")
    with pytest.raises(FlycircuitError, match="no on_pre"):
        simulate(SMALL.with_parts(OUT=Population(Neuron("v : 1")), KC_OUT=total), ODOURS)
