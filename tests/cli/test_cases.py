"""The files of tests/cases through the command, and runs whose record must be what ran."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from flycircuit import Model, Recording
from flycircuit.cli import main
from flycircuit.cli.folder import claimed

pytestmark = [
    pytest.mark.commands,
    pytest.mark.filterwarnings("always::flycircuit.FlycircuitWarning"),
]

RATES = "simulate --engine rate"
SMALL = "train softhash --engine rate --set kc.count=8 --set code.k=1 --set batch.epochs=0"
WIRED = f"{RATES} flywire --limit 2 --set wiring.min_synapses=1 --set code.k=1"


@pytest.fixture
def said(run, printed):
    """Runs a command beside the cases, and gives its status and its warnings or error."""
    shutil.copytree(Path(__file__).parents[1] / "cases", ".", dirs_exist_ok=True)

    def command(line, out="out"):
        status = main([*line.split(), "--out", out, "--overwrite"])
        return status, printed()[1]

    return command


def test_receptors_go_by_name(said):
    for name in ("in-order", "reversed"):
        assert said(f"{RATES} fly --input receptors-{name}.csv", name) == (0, "")
    assert np.array_equal(np.load("in-order/counts.npy"), np.load("reversed/counts.npy"))


def test_receptors_with_no_circuit_go_to_fly_or_are_refused(said, run):
    run(f"{RATES} fly --input receptors-in-order.csv --out named")
    assert "The circuit is fly." in run(f"{RATES} --input receptors-reversed.csv --out a")
    table = pd.read_csv("receptors-in-order.csv", index_col=0)
    table.set_axis([f"ROI {n}" for n in range(24)], axis=1).to_csv("rois.csv")
    for source in ("rois.csv", "id-column.csv"):
        assert "name a circuit" in said(f"{RATES} --input {source}")[1]
    assert "--by-place" in said(f"{RATES} fly --input rois.csv")[1]
    run(f"{RATES} fly --input rois.csv --by-place --out b")
    assert all(
        np.array_equal(np.load(f"{f}/counts.npy"), np.load("named/counts.npy")) for f in "ab"
    )
    report = run("encode --engine rate --input mine.csv --set code.k=4 --out c")
    assert "The circuit is softhash, with code.k=4." in report


def test_a_barely_measured_odour_runs_only_if_asked(run):
    assert "--input door-all" in run(f"{RATES} --odour geosmin --out a", status=1)
    assert "is adult" in run(f"{RATES} --odour geosmin --input door-all --out a")
    assert pd.read_csv("a/trials.csv")["stimulus"].tolist() == ["geosmin"]


def test_a_name_to_skip_may_be_in_the_items_alone(run):
    pd.read_csv("mine.csv").iloc[:2].to_csv("asked.csv", index=False)
    line = "search --input mine.csv --queries asked.csv --skip"
    assert "Nearest of 4 items" in run(f"{line} 007")
    assert "no column or row '008'" in run(f"{line} 008", status=1)


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        (f"{RATES} fly --input receptors-one-unknown.csv", 1, ["Or22a", "Or42b"]),
        (f"{RATES} fly --input receptors-with-gaps.csv", 1, ["--missing"]),
        (f"{RATES} fly --input receptors-with-gaps.csv --missing zero", 0, ["2"]),
        (f"{SMALL} --input integer-header.csv", 1, ["--header"]),
        (
            f"{WIRED} --set wiring.edges=edges.csv "
            "--set wiring.kc_to_apl=apl-ids-through-a-double.csv",
            1,
            ["3 of its 4"],
        ),
        (f"{WIRED} --set wiring.edges=edges-all-partners.csv", 0, ["4 KCs", "dropped"]),
        (f"{RATES} --input pn-spikes.csv", 1, ["--engine spiking"]),
        ("encode adult --engine rate --noise --limit 2", 1, ["--engine spiking"]),
        ("search adult --query hexanal", 1, ["--engine spiking"]),
    ],
)
def test_a_doubtful_file_is_reported(said, line, status, words):
    found, text = said(line)
    assert found == status and all(word in text for word in words)


@pytest.mark.parametrize(
    "source",
    [
        *("id-column.csv", "class-column.csv", "table.csv.gz", "images-idx3-ubyte", "words.bin"),
        *(
            "integer-header.csv --header",
            "class-column.csv --id-column odour --columns DA1,DL5,DM2,VA6",
        ),
    ],
)
def test_each_table_has_the_same_four_features(said, source):
    assert said(f"{SMALL} --input {source}")[0] == 0
    rows = [[8, 0, 1, 0], [0, 9, 0, 2], [1, 0, 7, 0], [0, 3, 0, 6], [5, 5, 0, 0]]
    model = Model.load("out/model.npz")
    assert np.array_equal(model.calibration.median, model.replace({}, rows).calibration.median)


@pytest.mark.parametrize("name", ["other-count-heading", "all-partners", "as-matrix"])
def test_each_export_gives_the_drives_of_the_edge_list(said, name, odours):
    for file in ("edges", f"edges-{name}"):
        assert said(f"{WIRED} --set wiring.edges={file}.csv", file)[0] == 0
    drives = [Model.load(f"{file}/model.npz").drives(odours) for file in ("edges", f"edges-{name}")]
    np.testing.assert_allclose(*drives, rtol=1e-6)


def test_pn_spike_times_are_simulated(said):
    assert said("simulate --input pn-spikes.csv --pn-spikes") == (0, "")
    recording = Recording.load("out/recording.npz")
    assert recording.names == ("a", "b")
    assert recording.counts(0, "15 ms", "PN").sum(axis=1).tolist() == [1, 1]


def test_an_edit_to_a_runs_circuit_is_applied_or_refused(said):
    def edit(old, new):
        file = Path("run/circuit.toml")
        file.write_text(file.read_text().replace(old, new))

    said(f"{RATES} --limit 3", "run"), said(f"{RATES} --limit 3 --set apl.gain=0", "blocked")
    edit("[apl]\ngain = 1.0", "[apl]\ngain = 0")
    assert said(f"{RATES} run --limit 3") == (0, "")
    assert np.array_equal(np.load("out/counts.npy"), np.load("blocked/counts.npy"))
    assert json.loads(Path("out/run.json").read_text())["set"] == {"apl.gain": 0}
    edit("count = 2000", "count = 200")
    assert said("plot run", "again.png") == (0, "")  # of the circuit that ran
    assert Path("again.png").read_bytes() == Path("run/figure.png").read_bytes()
    edit("count = 200", "count = 2000")
    edit("claws = 6", "claws = 7")
    assert "wiring.claws cannot change" in said(f"{RATES} run --limit 3")[1]


def test_a_sweep_says_which_axes_changed_nothing(said):
    said(f"{RATES} --limit 3 --set apl.gain=0", "run")
    plan = 'model = "run"\nengine = "rate"\nlimit = 4\n[grid]\nkc.threshold = [1.1, 1.2]\n'
    Path("s.toml").write_text(plan + "readout.apl_step = [0.1, 0.2]")
    assert "readout.apl_step has no effect" in said("sweep s.toml --quiet")[1]
    Path("s.toml").write_text(plan + "kc.silenced = ['0', '0, 0']")
    status, text = said("sweep s.toml --quiet")
    assert status == 0 and "kc.silenced give identical" in text
    assert "kc.threshold" not in text and len(pd.read_csv("out/sweep.csv")) == 4

    for point in Path("out/points").iterdir():
        point.write_text("[1]")
    assert said("sweep s.toml --quiet") == (status, text)  # damaged points run again
    Path("s.toml").write_text('engine = "rate"\nlimit = 4\n[grid]\napl.gain = [1, "1.0"]')
    assert "the seeds" not in said("sweep s.toml --quiet")[1]


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_a_table_that_was_cut_is_not_plotted(said, end):
    said(f"{RATES} --limit 3")
    Path("out/counts.csv").write_bytes(Path("out/counts.csv").read_bytes()[:500] + end)
    status, text = said("plot out", "figure.png")
    assert status == 1 and "counts.csv" in text


def test_a_second_run_into_a_busy_folder_is_refused_at_once(said):
    with claimed(Path("out")):
        assert "another run is writing to out" in said(f"{RATES} --limit 3")[1]
    assert said(f"{RATES} --limit 3") == (0, "")


@pytest.mark.parametrize("text", ['{"form', '{"format": "x", "files": []}'])
def test_a_damaged_record_does_not_block_overwrite(said, run, text):
    said(f"{RATES} --limit 3")
    Path("out/run.json").write_text(text)
    assert "--overwrite" in run(f"{RATES} --limit 3 --out out", status=1)
    assert said(f"{RATES} --limit 3") == (0, "")


def test_a_killed_sweep_leaves_no_worker(start, wait_until):
    Path("s.toml").write_text('engine = "rate"\nseeds = 500')
    process = start("sweep s.toml --out out --jobs 2")
    wait_until(lambda: any(Path("out/points").glob("[!.]*.json")))
    children = process.children(recursive=True)
    process.send_signal(signal.SIGKILL)
    assert len(children) >= 2
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))
