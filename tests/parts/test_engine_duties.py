"""What the engine does for a part that does not mention it. One network shows most of it."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from flycircuit import (
    Circuit,
    FlycircuitError,
    Model,
    Protocol,
    Recording,
    expected_counts,
    simulate,
    train,
    unused_settings,
)
from flycircuit.analysis import spike_costs
from flycircuit.model.network import describe
from flycircuit.model.trials import trials_of
from flycircuit.parts import KC, Neuron, Population, Projection, Rule
from flycircuit.parts.compose import time_constants
from flycircuit.spiking import cache, runner

# Its w clashes with the synapses' own, and its tau with the rule's.
NOISY = Neuron(
    """
    dv/dt = (u - inhibition - w - v) / tau : 1 (unless refractory)
    dw/dt = -w / (100 * ms) : 1
    """,
    threshold="v > v_th + 0.1 * rand()",
    reset="v = 0; w += 0.1",
    refractory="30 ms",
    parameters={"tau": "10 ms", "v_th": 1.0},
    learned=["v_th"],
)
PROBE = Neuron(
    """
    dy/dt = -y / tau + sqrt(2 / tau) * xi : 1
    now = t : second
    dv/dt = -v / tau : volt
    """,
    threshold="v > 5 * mV",
    reset="v = 0 * mV",
    parameters={"tau": "20 ms"},
)
RULE = Rule(
    "dA_pre/dt = -A_pre / tau : 1 (event-driven)",
    on_pre="A_pre += 1",
    on_post="w -= 0.05 * A_pre",
    adds={"KC": Neuron(reset="v_th += rise")},
    parameters={"tau": "20 ms", "rise": 0.01},
)
CIRCUIT = Circuit.load("fly").with_parts(
    kc=NOISY,
    plasticity=RULE,
    Probe=Population(PROBE, 50),
    drive=Projection(
        "kc",
        "probe",
        "v_post += w",
        probability=0.5,
        weight="1 mV",
        plasticity=Rule(on_pre="w *= 0.9"),
    ),
)
TRACES = {"Probe.y": range(50), "Probe.now": [0], "Probe.v": [3], "PN_KC.w": [0, 11999]}


@pytest.fixture(scope="module")
def model(odours):
    return Model.from_circuit(CIRCUIT.replace({"online.epochs": 1}), odours)


def run(model, stimuli, seed=0, **more):
    return simulate(model, stimuli, seed, traces=TRACES, **more)


def same(a, b):
    return all(
        len(spikes.cell) and np.array_equal(spikes, b.spikes[g]) for g, spikes in a.spikes.items()
    )


def test_noise_and_resets_follow_the_trial_for_any_jobs(model, odours):
    rows = odours[95:101]
    whole = run(model, rows)
    assert same(whole, run(model, rows, jobs=3)) and not same(whole, run(model, rows, seed=1))
    y = whole.traces["Probe.y"].values[:, 200:]
    assert y.var() == pytest.approx(1 / (1 - 1 / 40), rel=0.05)  # Euler's, for dt / tau = 1 / 20
    assert abs(np.corrcoef(y[0].ravel(), y[1].ravel())[0, 1]) < 0.1


def test_carried_state_and_refractoriness_cross_chunks(model, odours, monkeypatch):
    protocol = Protocol(odours[98:99], repeats=4, baseline=0, carry=True)
    whole = run(model, protocol)
    assert (whole.spikes["KC"].step > 480).any()
    monkeypatch.setattr(runner, "MOST_TRIALS", 1)
    assert same(whole, run(model, protocol))


def test_any_variable_is_recorded_in_its_unit_and_t_counts_from_the_onset(model, odours, tmp_path):
    run(model, odours[98:100]).save(tmp_path / "r.npz")
    recording = Recording.load(tmp_path / "r.npz")
    np.testing.assert_allclose(
        recording.traces["Probe.now"].values[1, :, 0], recording.times, 0, 1e-6
    )
    np.testing.assert_allclose(recording.traces["PN_KC.w"].values, 6**-0.5, rtol=1e-6)
    signals = {signal.name: signal for signal in recording.to_neo().segments[0].analogsignals}
    assert 1 <= signals["Probe.v"].rescale("mV").max() < 50
    assert signals["Probe.now"].t_start.item() == pytest.approx(signals["Probe.now"][0].item())


def test_lesions_and_values_by_cell_reach_a_users_cells(model, odours):
    thresholds = np.repeat([1, 9], 1000)
    changes = {"kc.v_th": thresholds, "kc.silenced": "0-499", "probe.silenced": [0]}
    recording = run(model.replace(changes), odours[98:99])
    assert np.array_equal(np.unique(recording.spikes["KC"].cell // 500), [1])
    assert np.flatnonzero(recording.counts(group="Probe")[0] == 0).tolist() == [0]


def test_added_synapses_count_in_the_costs(model, odours):
    recording = run(model, odours[98:99], pn_spikes=True)
    expected = recording.counts(group="PN")[0] @ model.synapses.sum(axis=0)
    expected += recording.counts()[0] @ (1 + model.projections["drive"].sum(axis=0))
    assert spike_costs(recording, model)["synaptic_events"].item() == expected


def test_all_that_is_learned_is_saved_and_used(model, odours, tmp_path, monkeypatch):
    trained = train(model, odours[96:100])
    spikes = np.rint((trained.learned["KC.v_th"] - 1) / 0.01)
    assert spikes.sum() > 100
    expected = 1e-3 * 0.9**spikes * model.projections["drive"]
    np.testing.assert_allclose(trained.learned["drive.w"], expected, rtol=1e-4)
    assert trained.weights.min() == 0 and (trained.weights[model.synapses] == 0).any()

    monkeypatch.setattr(runner, "MOST_TRIALS", 1)
    np.testing.assert_allclose(train(model, odours[96:100]).weights, trained.weights, atol=1e-6)
    trained.save(tmp_path / "m.npz")
    raised = dataclasses.replace(Model.load(tmp_path / "m.npz"), weights=model.weights)
    assert run(raised, odours[98:99]).counts().sum() < run(model, odours[98:99]).counts().sum()
    with pytest.raises(FlycircuitError, match=r"kc\.v_th cannot change"):
        trained.replace({"kc.v_th": 2})


def test_idle_parameters_follow_from_the_parts(model, fly, odours):
    names = ["kc.tau", "drive.weight", "plasticity.rise", "readout.rho", "online.learning_rate"]
    assert unused_settings.unread(names, unused_settings.by_trials(model, odours)) == names[2:]
    assert (
        unused_settings.unread(names, unused_settings.by_training(model, odours, "spiking"))
        == names[3:]
    )
    assert unused_settings.unread(names[3:], unused_settings.by_trials(fly, odours)) == names[4:]


def test_a_new_parameter_of_a_built_in_part_needs_only_its_own_file(fly, odours):
    equations = KC.equations.replace("- inhibition", "- inhibition - leak")
    leaky = fly.with_parts(
        kc=KC.replace(equations=equations, parameters={**KC.parameters, "leak": 0})
    )
    raised = fly.replace({"kc.threshold": 1.25})
    counts = [
        simulate(m, odours[98:99]).counts() for m in (leaky.replace({"kc.leak": 0.1}), raised)
    ]
    assert np.abs(counts[0] - counts[1]).sum() <= 0.01 * counts[0].sum() > 1


def test_a_users_function_twin_runs_while_it_agrees_with_spikes(fly, odours):
    rise = fly.circuit.readout.tau

    def twin(values, drive, apl, timing):
        seconds = (timing[3] - timing[2]) * values["dt"] - rise  # u takes this long to come up
        return drive[0][1:] * values["KC.slope"] * seconds

    rule = "rand() < slope * (u - inhibition) * dt"
    model = fly.with_parts(kc=Neuron(threshold=rule, parameters={"slope": "10 Hz"}, twin=twin))
    counts = expected_counts(model.replace({"apl.gain": 0}), odours[:2])
    np.testing.assert_allclose(counts, 10 * (0.5 - rise) * fly.drives(odours[:2]), 1e-5)
    with pytest.raises(FlycircuitError, match="cannot be held to 10%"):  # it leaves APL out
        expected_counts(model, odours[:2])


def test_other_wiring_at_equal_cell_counts_compiles_nothing(fly, odours, monkeypatch, tmp_path):
    rows, counts = odours[98:99], simulate(fly, odours[98:99]).counts()
    monkeypatch.setattr(cache, "_compile", None)
    busiest, synapses = counts.argmax(), fly.synapses.copy()
    synapses[busiest, synapses[busiest].argmax()] = False
    cut = dataclasses.replace(fly, synapses=synapses, weights=fly.weights * synapses)
    assert simulate(cut, rows).counts()[0, busiest] < counts.max()

    glomeruli = np.repeat(fly.circuit.input.glomeruli, 5)
    edges = [f"{pn},{glomeruli[pn]},{kc},1" for kc, pn in np.argwhere(fly.synapses)]
    (tmp_path / "edges.csv").write_text("\n".join(["pn_id,glomerulus,kc_id,synapses", *edges]))
    measured = fly.circuit.replace({"wiring.edges": tmp_path / "edges.csv"})
    assert np.array_equal(simulate(measured, rows).counts(), counts)
    for claws, threshold in ((9, 1.5), ("all", 4)):
        other = fly.circuit.replace({"wiring.claws": claws, "kc.threshold": threshold})
        assert 0 < simulate(other, rows).counts().sum() != counts.sum()


def test_a_recording_is_made_from_a_users_monitors(fly, odours, tmp_path):
    script = """
import sys, brian2
from brian2 import ms
from flycircuit import Circuit, Recording, build_network, load_dataset
brian2.prefs.codegen.target = "numpy"
built = build_network(Circuit.load("fly"), load_dataset("odours").values[98:100])
monitors = brian2.SpikeMonitor(built.KC), brian2.StateMonitor(built.APL, "level", 0)
built.network.add(monitors)
built.network.run(2 * built.trial_duration)
Recording.from_monitors(monitors, built).save("built.npz")

cells = brian2.SpikeGeneratorGroup(3, [0, 2, 2], [5, 12, 35] * ms)
monitor = brian2.SpikeMonitor(cells)
brian2.Network(cells, monitor).run(40 * ms)
timing = {"trial_duration": 20 * ms, "onset": "10 ms"}
Recording.from_monitors({"KC": monitor}, **timing, names="ab").save("own.npz")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    built, compiled = Recording.load(tmp_path / "built.npz"), simulate(fly, odours[98:100])
    assert np.abs(built.counts() - compiled.counts()).sum() < 0.01 * compiled.counts().sum()
    np.testing.assert_allclose(built.apl[:, :-1], compiled.apl[:, :-1], atol=0.005)
    loaded = Recording.load(tmp_path / "own.npz")
    assert loaded.counts().tolist() == [[0, 0, 1]] * 2 and loaded.names == ("a", "b")
    np.testing.assert_allclose(loaded.latencies()[:, 2], [0.002, 0.005])


def test_the_built_in_kc_has_the_time_constant_of_its_circuit(fly, odours):
    network = describe(fly, trials_of(fly, odours[:1], "readout"))
    assert time_constants(network, "KC")["u"] == pytest.approx(0.05)
