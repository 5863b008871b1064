import gzip
from pathlib import Path

import pytest

from flycircuit import FlycircuitError, FlycircuitWarning, read_vectors
from flycircuit.data.spike_times import is_spike_table, read_spike_times

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def read(tmp_path):
    def spikes(text, **options):
        (tmp_path / "s.csv.gz").write_bytes(gzip.compress(text.encode()))
        return as_lists(read_spike_times(tmp_path / "s.csv.gz", **options))

    return spikes


def as_lists(trials):
    return {name: {pn: times.tolist() for pn, times in own.items()} for name, own in trials.items()}


def test_the_case():
    assert as_lists(read_spike_times(CASES / "pn-spikes.csv")) == {
        "a": {"0": [0.012, 0.0195], "3": [0.04]},
        "b": {"1": [0.008], "3": [0.101]},
    }
    assert [file.name for file in CASES.iterdir() if is_spike_table(file)] == ["pn-spikes.csv"]
    with pytest.raises(FlycircuitError, match=r"holds spike times.*read_pn_spikes"):
        read_vectors(CASES / "pn-spikes.csv")


@pytest.mark.parametrize(
    ("heading", "per_second"),
    [("time (s)", 1), ("t_sec", 1), ("Spike time [ms]", 1e3), ("timeMs", 1e3), ("time_µs", 1e6)],
)
def test_the_heading_gives_the_unit(heading, per_second, read):
    times = [-2 / per_second, 5 / per_second]
    assert read(f"neuron,{heading}\nDM2,5\nDM2,-2\n") == {"0": {"DM2": times}}


@pytest.mark.parametrize("heading", ["time", "times", "spike_times", "timestamps", "time (0.1 ms)"])
def test_no_unit_is_guessed(heading, read):
    with pytest.raises(FlycircuitError, match=r"no unit.*unit="):
        read(f"pn,{heading}\n1,5\n")
    assert read(f"pn,{heading}\n1,5\n", unit="ms") == {"0": {"1": [0.005]}}


def test_trials_are_never_pooled_in_silence(read):
    assert list(read("odour,trial,pn,t_s\nx,1,0,1\nx,2,0,1\ny,1,0,2\n")) == ["x 1", "x 2", "y 1"]
    assert list(read("odour,trial,pn,t_s\nx,2,0,1\nx,1,0,2\n")) == ["2", "1"]
    with pytest.warns(FlycircuitWarning, match="column fly is ignored"):
        read("fly,glomerulus,pn,t_s\n1,D,0,1\n2,D,0,2\n")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("pn,time_ms\n1,5\n", {"unit": "s"}, "contradicts"),
        ("pn,time\n1,5\n", {"unit": "h"}, "unit must be"),
        ("pn,time_ms\n1,5\n2,NA\n", {}, "line 3, column time_ms"),
        ("trial,pn,time_ms\na,1,5\n,2,6\n", {}, "line 3, column trial"),
        ("pn,time_ms,time_s\n1,5,1\n", {}, "several columns"),
        ("pn;time_ms\n1;1,500\n", {}, "decimals or thousands"),
        ("who,when\n1,5\n", {}, "line 1 has who, when"),
        ("trial,pn,time_ms\na,1,5\nTotal,1,5\n", {}, "summary"),
        ("pn,time_ms\n", {}, "no spikes"),
    ],
)
def test_a_faulty_table_is_named(text, options, cause, read):
    with pytest.raises(FlycircuitError, match=cause):
        read(text, **options)


def test_a_table_of_features_may_have_cells_and_times(tmp_path):
    (tmp_path / "t.csv").write_text("cell,time,DA1\nx,1,2\ny,3,4\n")
    assert not is_spike_table(tmp_path / "t.csv")
    assert read_vectors(tmp_path / "t.csv", keep="time").columns == ["time", "DA1"]
