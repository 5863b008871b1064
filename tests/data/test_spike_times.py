import gzip
from pathlib import Path

import pandas as pd
import pytest

from flycircuit import Circuit, FlycircuitError, PnSpikes, Protocol, read_pn_spikes, read_vectors
from flycircuit.data.spike_times import is_spike_table, read_spike_times
from flycircuit.model.trials import trials_of

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def read(tmp_path):
    def spikes(text, **options):
        (tmp_path / "s.csv.gz").write_bytes(gzip.compress(text.encode()))
        return as_lists(read_spike_times(tmp_path / "s.csv.gz", **options))

    return spikes


def as_lists(trials):
    return {
        name: {pn: times.tolist() for pn, times in trial.trains.items()}
        for name, trial in trials.items()
    }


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


@pytest.mark.parametrize("heading", ["time", "times", "spike_times", "timestamps"])
def test_no_unit_is_guessed(heading, read):
    with pytest.raises(FlycircuitError, match=r"no unit.*unit="):
        read(f"pn,{heading}\n1,5\n")
    assert read(f"pn,{heading}\n1,5\n", unit="ms") == {"0": {"1": [0.005]}}


def test_trials_are_never_pooled_in_silence(read):
    assert list(read("odour,trial,pn,t_s\nx,1,0,1\nx,2,0,1\ny,1,0,2\n")) == ["x 1", "x 2", "y 1"]
    assert list(read("odour,trial,pn,t_s\nx,2,0,1\nx,1,0,2\n")) == ["2", "1"]
    assert list(read("odour,dose,pn,t_s\nx,1e-3,0,1\nx,1e-2,1,2\n")) == ["1e-3", "1e-2"]
    assert list(read("odour,dose,pn,t_s\n(+)-x,1,0,1\n(-)-x,2,1,2\n")) == ["(+)-x", "(-)-x"]
    with pytest.raises(FlycircuitError, match=r"column fly differs.*head it trial"):
        read("fly,trial,pn,t_s\nf,1,0,1\ng,1,0,2\nf,2,0,3\n")
    assert list(read("trial,trial,pn,t_s\nf,1,0,1\ng,1,0,2\nf,2,0,3\n")) == ["f 1", "g 1", "f 2"]


@pytest.mark.parametrize(
    "text",
    [
        "timestamps population node_ids\n12 pn 0\n20 pn 1\n31 pn 0\n",
        "# NEST version: 3.7\n# Backend version: 2\nsender\ttime_ms\n0\t12\n1\t20\n0\t31",
        "# senders times\n0\t12\n1\t20\n0\t31\n",
        "# senders times\n1\t0\t12\n2\t1\t20\n3\t0\t31\n",
        "# i t\n0.00e+00 1.20e+01\n1.00e+00 2.00e+01\n0.00e+00 3.10e+01\n",
        "t,trial,flywire_id\n12,0,0\n20,0,1\n31,0,0\n",
        "spike_times,spike_clusters,amplitude\n12,0,5.1\n20,1,4\n31,0,4.9\n",
        ",Neuron ID,glomerulus,time\n0,0,DA4m,12\n1,1,DA4m,20\n2,0,DA4m,31\n",
        ",unit,time\n0,0,12\n0,0,31\n1,1,20\n",
        '"pn" "times"\n"1" 0 12\n"2" 1 20\n"3" 0 31\n',
        "pn,time\n#,(ms)\n0,12\n1,20\n0,31\n",
        "pn,spike_times\n0,12,31\n1,20\n",
        "pn,spike_1,spike_2\n0,12,31\n1,20,NaN\n",
        'unit_id,spike_times\n0,"[12.0, 31.0]"\n1,[20.]\n',
        "pn;spike times\n0;12,0 31,0\n1;20,0\n",
        "PN0,12,31\nPN1,20\n",
        "PN0\tPN1\n12\t20\n31\t\n",
        "neuron 1,neuron 0\n[ms],[ms]\n20,12\nNaN,31\n",
        ",trial,pn_00 (ms),pn_01 (ms)\n0,0,12,20\n1,0,31,\n",
    ],
)
def test_each_layout_gives_the_same_trains(text, tmp_path):
    (tmp_path / "s.txt").write_text(text)
    (spikes,) = read_pn_spikes(tmp_path / "s.txt", unit="ms").values()
    trains = spikes._for(Circuit.load("fly")).trains
    assert [train.tolist() for train in trains[:3]] == [[0.012, 0.031], [0.02], []]
    assert "amplitude" in text or is_spike_table(tmp_path / "s.txt")


def test_a_row_of_units_gives_the_unit(read):
    assert read("trial,pn,time\n,,ms\na,1,5\n") == {"a": {"1": [0.005]}}


def test_a_silent_pn_and_a_long_train_are_read(read):
    trains = read("PN0\tPN1\tPN2\n1\t5\t\n2\n3\n4\n", unit="s")["0"]
    assert trains == {"PN0": [1, 2, 3, 4], "PN1": [5], "PN2": []}
    assert read("trial,pn,times_s\na,0,1.5,2\nb,0,\n") == {"a": {"0": [1.5, 2]}, "b": {"0": []}}


def test_a_parquet_file_keeps_long_ids(tmp_path):
    cell = 720575940600000001
    pd.DataFrame({"t": [[0.5, 0.25]], "flywire_id": cell}).to_parquet(tmp_path / "s.parquet")
    assert is_spike_table(tmp_path / "s.parquet")
    spikes = read_spike_times(tmp_path / "s.parquet", unit="s")
    assert as_lists(spikes) == {"0": {str(cell): [0.25, 0.5]}}


def test_a_pn_has_one_name():
    with pytest.raises(FlycircuitError, match="two trains"):
        PnSpikes({3: [0.1], "PN3": [0.2]})._for(Circuit.load("fly"))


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
        (
            "odour,pn,time_ms\nApple,0,12.5\napple,3,40\n",
            {},
            "both 'Apple' and, in line 3, 'apple'",
        ),
        ("odour,pn,time_ms\nred fig,0,1\nred_fig,3,4\n", {}, "spell them alike"),
        ("trial,pn,time_ms\n1,0,1\n01,3,4\n", {}, "spell them alike"),
        ("pn,time (0.1 ms)\n1,5\n", {"unit": "ms"}, "convert them"),
        ("pn,time\n,samples\n1,5\n", {"unit": "ms"}, "convert them"),
        ("pn,time_ms\n,s\n1,5\n", {}, "the unit s below it"),
        ("genotype,pn,time_ms\nwt,0,1\nko,3,4\n", {}, "column genotype differs"),
        (",pn,time_ms\n0,0,1\n1,0,4\n0,0,2\n", {}, "no heading differs"),
        ("channel,unit,time_ms\n1,0,1\n2,0,4\n", {}, "column channel differs"),
        ("timestamps population node_ids\n1 pn 0\n2 kc 1\n", {"unit": "s"}, "other cells than PNs"),
        ("pn,cell_type,time_ms\n0,PN,1\n1,LN,4\n", {}, "other cells than PNs"),
        ("pn,times_ms\n0,12,50\n0,13,70\n", {}, "a PN's second row"),
        ("pn,times_ms\n1,12,31\n2,20,40\n", {}, "one cell more than its header"),
        ("PN0,PN1\n12,20\n31,0\n", {"unit": "ms"}, "column PN1 is no train"),
        ("PN0 PN1\n12 20\n   31\n", {"unit": "ms"}, "separate them by tabs"),
        ("PN0,PN1\n#REF!,2\n", {"unit": "ms"}, "holds '#REF!'"),
        ("PN0,,PN2\n1,2,3\n", {"unit": "ms"}, "column 2 has no heading"),
        ("pn,time_ms\n5.81298E+09,1\n", {}, "lost its last digits"),
        ("odour,pn,time_ms\nanis\u00e9,0,1\nanise\u0301,3,4\n", {}, "spell them alike"),
        ("PN0_s,PN1_ms\n1,2\n", {}, "differ in their units"),
    ],
)
def test_a_faulty_table_is_named(text, options, cause, read):
    with pytest.raises(FlycircuitError, match=cause):
        read(text, **options)


@pytest.mark.parametrize(
    "text",
    [
        "cell,time,DA1\nx,1,2\ny,3,4\n",
        "PN0,PN1\n5,1\n2,3\n",
        "odour,PN0,PN1\na,1,2\nb,3,4\n",
        "cell1,1,2\ncell2,3,4\n",
    ],
)
def test_a_table_of_features_may_have_cells_and_times(text, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    assert not is_spike_table(tmp_path / "t.csv")


def replayed(model, folder, heading, *rows):
    """Return the PNs that fire, for a table that has been through a protocol's file."""
    lines = [f"trial,pn,{heading},time_ms", *(f"{row},10" for row in rows)]
    (folder / "s.csv").write_text("\n".join(lines))
    Protocol(read_pn_spikes(folder / "s.csv")).save(folder / "p.npz")
    frames = trials_of(model, Protocol.load(folder / "p.npz"), "readout").frames(slice(None))
    return frames.any(axis=0).nonzero()[0].tolist()


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("glomerulus", "DA4m", "dl5"),
        ("Receptor", "Or2a", "7a"),
        ("cell_type", "DA4m_adPN", "DL5_adPN"),
    ],
)
def test_a_pns_glomerulus_must_be_that_of_its_number(fly, tmp_path, heading, first, second):
    assert replayed(fly, tmp_path, heading, f"a,4,{first}", f"a,PN5,{second}") == [4, 5]
    for rows in ([f"a,4,{first}", f"a,PN3,{second}"], [f"a,3,{first}", f"b,3,{second}"]):
        with pytest.raises(FlycircuitError, match=rf"PN 3 is given as '{second}'.* of DA4m"):
            replayed(fly, tmp_path, heading, *rows)


def test_only_a_glomerulus_can_contradict_a_number(fly, tmp_path):
    assert replayed(fly, tmp_path, "glomerulus", "a,0,unknown", "a,9,") == [0, 9]
    assert replayed(fly, tmp_path, "genotype", "a,0,Or22a-Gal4") == [0]
    with pytest.raises(FlycircuitError, match="given as 'DM1'"):  # which `fly` lacks
        replayed(fly, tmp_path, "glomerulus", "a,0,DM1")


def test_a_connectomes_pns_are_checked_unless_they_go_by_id():
    circuit = Circuit.load("flywire")
    ids, glomeruli = circuit.connectome.pn_ids, circuit.connectome.glomeruli
    for pn, names in ((ids[7], ["VP5"] * len(ids)), (7, glomeruli)):
        spikes = PnSpikes({pn: [0.1]}, {pn: names[7]})._for(circuit)
        assert [n for n, train in enumerate(spikes.trains) if len(train)] == [7]
    PnSpikes({7: [0.1]}, dict(enumerate(glomeruli)))._for(circuit)
    with pytest.raises(FlycircuitError, match=f"of {glomeruli[7]}"):
        PnSpikes({7: [0.1]}, {7: "VP5"})._for(circuit)


def test_a_name_of_the_users_own_contradicts_a_number_in_any_letter_case():
    circuit = Circuit.load("softhash").replace({"input.features": 2, "input.glomeruli": ["A", "B"]})
    assert len(PnSpikes({0: [0.1]}, {0: "a"})._for(circuit).trains[0]) == 1
    with pytest.raises(FlycircuitError, match="given as 'b'"):
        PnSpikes({0: [0.1]}, {0: "b"})._for(circuit)
