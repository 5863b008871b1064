"""Labels and exports of spikes that are written out here, so that every answer is known."""

import dataclasses
import subprocess
import sys
import tomllib

import numpy as np
import pynwb
import pytest
from nwbinspector import inspect_nwbfile
from quantities import Quantity

from flycircuit import Circuit, FlycircuitError, Recording, analysis
from flycircuit.circuit.circuit import from_tables
from flycircuit.model.regime import pulse_steps, resolve
from flycircuit.recording.spikes import Spikes, Trace

# trial, step, cell. Steps are 1 ms, and the stimulus runs from step 2 up to step 8 of 10.
KC = [(0, 1, 5), (0, 2, 4), (0, 3, 4), (0, 7, 2596), (2, 4, 4), (2, 9, 3)]
PN = [(0, 5, 7), (1, 2, 0)]


@pytest.fixture
def recording(fly):
    dynamics = dataclasses.replace(resolve(fly, "readout"), onset=2, steps=10, after=2)
    spikes = {"KC": Spikes(*np.array(KC).T), "PN": Spikes(*np.array(PN).T)}
    apl = np.arange(30, dtype=np.float32).reshape(3, 10)
    traces = {"KC.v": Trace(np.array([9, 4]), np.stack([-apl, 2 * apl], axis=2))}
    circuit, names = Circuit.load("flywire"), ("pear", "fig", "pear")
    return Recording(
        spikes, apl, traces, names, circuit, "readout", dynamics, 0, {"a": "1"}, {"KC.v": "volt"}
    )


def test_responses_carry_their_trials_and_cells(recording):
    measured, responses = recording.circuit.connectome, recording.to_xarray()
    assert responses.stimulus.values.tolist() == ["pear", "fig", "pear"]
    assert responses["repeat"].values.tolist() == [0, 0, 1]
    assert tuple(responses.id.values) == measured.kc_ids
    assert tuple(responses.type.values) == measured.kc_types
    cell = responses.sel(cell=4)
    assert cell.counts.values.tolist() == [2, 0, 1]
    np.testing.assert_allclose(cell.rate, [2 / 0.006, 0, 1 / 0.006])
    np.testing.assert_allclose(cell.latency, [0, np.nan, 0.002])
    assert cell.counts.groupby("stimulus").mean().sel(stimulus="pear") == 1.5


def test_a_rate_is_over_its_own_trials_window(recording):
    rate = recording.to_xarray(0, [0.002, 0, 0.004]).rate.sel(cell=4)
    np.testing.assert_allclose(rate, [1000, np.nan, 250])
    assert recording.to_xarray(group="PN").latency.sel(trial=0, cell=7) == pytest.approx(0.003)


def test_rates_in_time_allow_for_narrow_end_bins(recording):
    rates = recording.rates("5 ms")
    assert rates.time.values.tolist() == [-0.001, 0.0025, 0.0065]
    np.testing.assert_allclose(rates.sel(trial=0, cell=[5, 4]).T, [[500, 0, 0], [0, 400, 0]])
    np.testing.assert_allclose(rates.sel(trial=2, cell=3), [0, 0, 1 / 0.003])
    means = rates.mean("cell").groupby("stimulus").mean().sel(stimulus="pear")
    np.testing.assert_allclose(means, recording.psth("5 ms")["pear"])


def test_a_trace_goes_by_its_cells_numbers(recording):
    trace = recording.trace("KC.v").sel(trial=1, cell=4, time=0.003)
    assert (trace, trace.units) == (30, "volt")
    assert trace.id == recording.circuit.connectome.kc_ids[4]
    assert np.array_equal(recording.trace()[:, :, 0], recording.apl)
    with pytest.raises(FlycircuitError, match="unknown trace"):
        recording.trace("KC.u")


def test_a_table_has_a_row_for_each_spike(recording):
    glomeruli = recording.circuit.connectome.glomeruli
    rows = recording.to_pandas("PN")[["stimulus", "cell", "time_s", "type"]].to_numpy().tolist()
    assert rows == [["pear", 7, 0.003, glomeruli[7]], ["fig", 0, 0, glomeruli[0]]]


def test_any_code_can_be_labelled(recording):
    assert recording.label(recording.fired()).sel(cell=4).values.tolist() == [1, 0, 1]
    with pytest.raises(FlycircuitError, match="3 trials of 2,597 KC"):
        recording.label(np.ones((3, 114)))


def test_labelled_values_go_back_to_their_own_trials_and_cells(recording):
    counts = recording.to_xarray().counts
    shuffled = counts.sortby(counts.sum("trial")).isel(trial=[2, 0, 1])
    for values in (shuffled, shuffled.to_pandas()):
        assert np.array_equal(recording.label(values), counts)


def test_analyses_take_a_recording_or_an_array_alike(recording):
    counts, labelled = recording.counts(), recording.to_xarray().counts
    for same in (recording, labelled, labelled.T):
        for analyse in (analysis.population_sparseness, analysis.stimulus_correlations):
            np.testing.assert_array_equal(analyse(same), analyse(counts))
        np.testing.assert_array_equal(analysis.overlap(same, counts), [1, np.nan, 1])
    with pytest.raises(FlycircuitError, match="choose one variable"):
        analysis.dimensionality(recording.to_xarray())


def test_the_repr_says_what_was_recorded(recording):
    assert repr(recording) == (
        "<Recording: 3 trials of 2 stimuli, -2 to 8 ms; 6 KC spikes, 2 PN spikes, traces of KC.v; "
        "seed 0>"
    )


@pytest.mark.filterwarnings("ignore:The 'paths' argument")  # from older inspectors
def test_an_nwb_file_holds_the_recording_and_passes_the_inspector(recording, tmp_path):
    recording.to_nwb(tmp_path / "a.nwb")
    advice = {m.check_function_name for m in inspect_nwbfile(nwbfile_path=tmp_path / "a.nwb")}
    advice.discard("check_column_binary_capability")  # which takes repeats 0 and 1 for a flag
    assert advice == {"check_experimenter_exists", "check_institution"}  # the user's to give
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb") as io:
        file = io.read()
        assert len(file.units) == 2597 + 114
        np.testing.assert_allclose(file.units["spike_times"][4], [0.002, 0.003, 0.024])
        np.testing.assert_allclose(file.units["spike_times"][2597], [0.012])
        assert len(file.units["spike_times"][0]) == 0
        assert file.units["cell_id"][4] == recording.circuit.connectome.kc_ids[4]
        last = file.trials.to_dataframe().iloc[2]
        assert (last["stimulus"], last["repeat"]) == ("pear", 1)
        np.testing.assert_allclose(last.filter(like="time").tolist(), [0.02, 0.03, 0.022, 0.028])
        assert file.acquisition["APL.level"].data[:, 0].tolist() == list(range(30))
        trace = file.acquisition["KC.v"]
        assert (trace.data[15].tolist(), trace.unit, trace.rate) == ([-15, 30], "volt", 1000)
        assert from_tables(tomllib.loads(file.protocol), "it") == recording.circuit


def faults(file):
    """What the inspector holds to be worse than a suggestion."""
    found = inspect_nwbfile(nwbfile_path=file)
    return [fault.message for fault in found if "SUGGESTION" not in fault.importance.name]


@pytest.mark.filterwarnings("ignore:The 'paths' argument")
def test_dopamine_is_in_every_form_of_the_recording(recording, tmp_path):
    circuit = recording.circuit.replace({"mbon.pulses": 2, "mbon.period": "3 ms"})
    steps = pulse_steps(circuit, ["1 ms", None, "-1 ms"], recording.dynamics, 3)
    steps[2] += 0.5  # a reward
    changes = {"spikes": {"PN": recording.spikes["PN"]}, "circuit": circuit, "dopamine": steps}
    dataclasses.replace(recording, **changes).save(tmp_path / "a.npz")
    taught = Recording.load(tmp_path / "a.npz")
    assert taught.trials["reinforcer"].tolist() == ["punishment", "none", "reward"]
    assert taught.to_xarray(group="PN").sel(trial=[2, 0]).dopamine_s.values.tolist() == [
        -0.001,
        0.001,
    ]
    assert taught.pulses["time_s"].tolist() == [0.001, 0.004, -0.001, 0.002]
    events = [segment.events[0] for segment in taught.to_neo().segments]
    assert [event.magnitude.tolist() for event in events] == [[0.001, 0.004], [], [-0.001, 0.002]]
    assert events[2].labels.tolist() == ["reward"] * 2

    taught.to_nwb(tmp_path / "a.nwb")
    assert not faults(tmp_path / "a.nwb")
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb") as io:
        file = io.read()
        pulses = file.intervals["dopamine"].to_dataframe()
        np.testing.assert_allclose(pulses["start_time"], [0.003, 0.006, 0.021, 0.024])
        assert pulses["reinforcer"].tolist() == ["punishment"] * 2 + ["reward"] * 2
        np.testing.assert_allclose(file.trials["dopamine_time"][:], [0.003, np.nan, 0.021])


@pytest.mark.filterwarnings("ignore:The 'paths' argument")
def test_a_trace_of_more_cells_than_steps_passes_the_inspector(recording, tmp_path):
    values = np.random.default_rng(0).random((3, 10, 70))
    wide = dataclasses.replace(recording, spikes={}, traces={"KC.v": Trace(np.arange(70), values)})
    wide.to_nwb(tmp_path / "a.nwb")
    assert not faults(tmp_path / "a.nwb")
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb") as io:
        series = io.read().acquisition
        blocks = [series[f"KC.v.{number}"].data[:] for number in range(3)]
    assert np.array_equal(np.hstack(blocks), values.reshape(30, 70))  # in double precision


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("mmolar", "mM"),
        ("1/mmolar/second", "1/(mM*s)"),
        ("siemens / meter ** 2", "S/m**2"),
        ("second**-0.5", "s**-0.5"),
        ("kgram/katal", "kg*s/mol"),
        ("klitre**2", "m**6"),
        ("candle", "cd"),
        ("boolean", "dimensionless"),
    ],
)
def test_a_trace_keeps_its_unit_and_precision(unit, expected, recording):
    traces = {"KC.v": Trace(np.array([4]), np.full((3, 10, 1), 0.1))}
    changed = dataclasses.replace(recording, spikes={}, traces=traces, units={"KC.v": unit})
    signal = changed.to_neo().segments[0].analogsignals[1]
    assert signal.dimensionality == Quantity(1, expected).dimensionality
    assert signal.magnitude[0].tolist() == [0.1] == changed.trace("KC.v")[0, 0].values.tolist()
    assert Quantity(1, changed.trace("KC.v").attrs.get("units", "")).units == signal.units


def test_a_bin_that_outlasts_the_trial_is_refused(recording):
    with pytest.raises(FlycircuitError, match=r"50 s outlasts the trial of 0\.01 s"):
        recording.psth(50)


def test_a_users_monitors_keep_doubles_and_average_apls_sites(tmp_path):
    script = """
from brian2 import Network, NeuronGroup, StateMonitor, ms, prefs
from flycircuit import Recording
prefs.codegen.target = "numpy"
cells = NeuronGroup(2, "level : 1\\nca : mmolar")
cells.level, cells.ca_ = [0.1, 0.3], 1e-50
monitor = StateMonitor(cells, True, True, when="end")
Network(cells, monitor).run(1 * ms)
Recording.from_monitors({"APL": monitor}).save("a.npz")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    recording = Recording.load(tmp_path / "a.npz")
    calcium = recording.to_neo().segments[0].analogsignals[1]
    assert (calcium.name, calcium.dimensionality.string) == ("APL.ca", "mM")
    assert (calcium.magnitude == 1e-50).all() and (recording.apl == 0.2).all()


def test_monitors_of_some_cells_do_not_take_the_labels_of_the_first(tmp_path):
    script = """
import brian2
from flycircuit import Circuit, Recording, build_network
brian2.prefs.codegen.target = "numpy"
fly = build_network(Circuit.load("adult"), ["ethyl acetate"], dopamine=[None])
monitors = {"MBON": brian2.SpikeMonitor(fly.network["MBON"][1:])}
monitors["PN"] = brian2.StateMonitor(fly.PN[100:], "i", True)
fly.network.add(monitors)
fly.network.run(fly.trial_duration)
Recording.from_monitors(monitors, fly).save("a.npz")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    recording = Recording.load(tmp_path / "a.npz")
    assert set(recording.cells("MBON")["type"]) == {"MBON"}
    assert set(recording.trace("PN.i").type.values) == {"PN"}


def test_nwb_refuses_what_it_cannot_write(recording, tmp_path):
    with pytest.raises(FlycircuitError, match="colour"):
        recording.to_nwb(tmp_path / "a.nwb", colour="red")
    with pytest.raises(FlycircuitError, match=r"ends in \.nwb"):
        recording.to_nwb(tmp_path / "a.h5")
    assert not list(tmp_path.iterdir())


def test_subpackages_load_on_first_use():
    code = (
        "import sys, flycircuit; assert 'numpy' not in sys.modules; "
        "flycircuit.analysis.overlap, flycircuit.plotting.plot_raster; "
        "assert not {'brian2', 'xarray', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_neo_labels_cells_as_the_other_forms_do(recording, adult):
    silent = Spikes(*np.zeros((3, 0), int))
    few = dataclasses.replace(recording, spikes={"KC": silent, "PN": silent}, sizes={"KC": 2})
    trains = few.to_neo().segments[0].spiketrains
    assert trains[1].annotations == {"group": "KC", "cell": 1, "id": "1", "type": "KC"}
    assert trains[9].annotations["glomerulus"] == recording.circuit.connectome.glomeruli[7]

    output = dataclasses.replace(recording, spikes={"MBON": silent}, circuit=adult.circuit)
    notes = output.to_neo().segments[0].spiketrains[0].annotations
    assert notes["type"] == adult.circuit.mbon.compartments[0] and "glomerulus" not in notes
