"""experiments/recordings.py, on small made-up sources that are laid out as the real ones are."""

import runpy
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.io import savemat

from flycircuit import FlycircuitError

SCRIPT = Path(__file__).parents[1] / "experiments" / "recordings.py"
spec = spec_from_file_location("recordings_script", SCRIPT)
script = module_from_spec(spec)
spec.loader.exec_module(script)

DILUTIONS = "odour,dilution,2a,7a\nE2-hexenal,-4,1,20\napple pure,,30,-4\n"
TIDY = "odour,hallem_name,log10_dilution,2a,7a\nE2-hexenal,E2-hexenal,-4,1,20\napple,,0,30,-4\n"


@pytest.fixture
def fetch(tmp_path):
    return lambda path: tmp_path / Path(path).name


@pytest.fixture
def source(tmp_path, monkeypatch):
    """The one source of hallem-2006-extra, in tmp_path/sources, with its table expected."""
    file = tmp_path / "sources" / script.YIN / "Hallem_Carlson_2006/Hallem_Carlson_2006_S2.csv"
    file.parent.mkdir(parents=True)
    file.write_text(DILUTIONS)
    (tmp_path / "tidy.csv").write_text(TIDY)
    expected = script.summary(pd.read_csv(tmp_path / "tidy.csv"))
    monkeypatch.setitem(script.EXPECTED, "hallem-2006-extra/dilutions.csv", expected)
    monkeypatch.setenv("FLYCIRCUIT_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return file


def lines(table):
    return table.to_csv(index=False).splitlines()


def test_receptors_get_a_row_for_each_fly_and_trial(tmp_path):
    texts = {
        "kiwi_control": "date,,,,,2024-09-03 00:00:00,2024-09-03 00:00:00,2024-09-03 00:00:00\n"
        "fly_num,,,,,1,1,2\nroi,,,,,DM1,D,DM1\npanel,is_pair,odor1,odor2,repeat,,,\n"
        "kiwi,False,ea @ -4.2,solvent,0,0.12345,0.2,0.3\n"
        "kiwi,False,ea @ -4.2,eb @ -3.5,1,0.4,0.5,\n",
        "validation2": "date,,,,2023-11-19 00:00:00\nfly_num,,,,3\nroi,,,,VA2\n"
        "panel,is_pair,odor1,repeat,\nvalidation2,False,+pul @ -2,2,-0.7\n",
        "george": "fly,trial,odor,D,DA1\n0,1,mint,0.4567,\n",
    }

    def fetch(path):
        (file := tmp_path / "file.csv").write_text(next(texts[key] for key in texts if key in path))
        return file

    tables = script.hong_orn(fetch)
    assert lines(tables["kiwi-control.csv"]) == [
        "fly,panel,stimulus,odour,log10_dilution,trial,D,DM1",
        "2024-09-03/1,kiwi,ea @ -4.2,ethyl acetate,-4.2,0,0.2,0.123",
        "2024-09-03/1,kiwi,ea @ -4.2 + eb @ -3.5,air mixture,,1,0.5,0.4",
        "2024-09-03/2,kiwi,ea @ -4.2,ethyl acetate,-4.2,0,,0.3",
    ]
    assert lines(tables["validation2.csv"])[1:] == [
        "2023-11-19/3,validation2,+pul @ -2,(+)-pulegone,-2.0,2,-0.7"
    ]
    assert lines(tables["valence-panel.csv"]) == ["fly,trial,odour,D", "0,1,mint,0.457"]


def test_kc_pairs_come_once_and_without_those_held_back(fetch):
    odours, repeats = ["EB @ -3.5", "EB @ -3.5", "IAA @ -3.7", "~kiwi @ 0"], [0, 1, 0, 0]
    upper = np.array([[0, 0.61234, 0.9, 0.1], [0, 0, 0.9, 0.2], [0, 0, 0, np.nan], [0, 0, 0, 0]])
    matrix = upper + upper.T + np.eye(4)
    coords = {
        "panel": ("fly_panel", ["kiwi"] * 3),
        "date": ("fly_panel", pd.to_datetime(["2022-07-01", "2022-07-02", "2022-07-02"])),
        "fly_num": ("fly_panel", [1, 2, 9]),  # the last is not listed as of KCs
    }
    for side in ("", "_b"):
        coords |= {f"odor1{side}": (f"odor{side}", odours)}
        coords |= {f"repeat{side}": (f"odor{side}", repeats)}
    array = xr.DataArray([matrix, matrix / 2, matrix], coords, ["fly_panel", "odor", "odor_b"])
    array.to_netcdf(fetch("da_corrs.nc"), engine="scipy")
    pairs = lines(script.hong_kc_blends(fetch)["trial-correlations.csv"])
    assert len(pairs) == 7
    assert pairs[:4] == [
        "panel,fly,stimulus_a,trial_a,stimulus_b,trial_b,r",
        "kiwi,2022-07-01/1,eb @ -3.5,0,eb @ -3.5,1,0.6123",
        "kiwi,2022-07-01/1,eb @ -3.5,0,kmix @ 0,0,0.1",
        "kiwi,2022-07-01/1,eb @ -3.5,1,kmix @ 0,0,0.2",
    ]
    assert lines(script.kc_second_panel(fetch)["kc-single-trial-correlations.csv"]) == [
        "panel,hallem_name_a,log10_dilution_a,hallem_name_b,log10_dilution_b,r,sd,flies",
        "kiwi,ethyl butyrate,-3.5,ethyl butyrate,-3.5,0.4593,0.2165,2",
    ]


@pytest.mark.parametrize(
    ("build", "package"), [(script.hong_kc_blends, "h5netcdf"), (script.badel_pn, "calamine")]
)
def test_a_missing_package_is_named(fetch, monkeypatch, build, package):
    fetch("da_corrs.nc").write_bytes(b"\x89HDF\r\n")
    monkeypatch.setattr(script, "find_spec", lambda name: None)
    with pytest.raises(FlycircuitError, match=f"pip install .*{package}$"):
        build(fetch)


def test_badels_sums_become_means_of_the_trials_that_were_given(fetch, monkeypatch):
    # No package of the tests reads an .xls file.
    means = pd.DataFrame({"Dp1m": [1.234, 5.0]}, ["Methyl Salicilate", "Broth"])
    monkeypatch.setattr(script, "find_spec", lambda name: True)
    monkeypatch.setattr(pd, "read_excel", lambda *_, **__: means)
    sums = np.full((2, 4, 3, 2), np.nan)  # glomeruli, trials, flies, stimuli
    sums[:, 3, 1, 0], sums[:, 0, 2, 1] = [8, 16], [-4, 80]
    names = {"id_odor": ["BNZ", "ACV"], "id_glomerulus": ["DA4L", "D"]}
    names = {key: np.array(own, object) for key, own in names.items()}
    savemat(fetch("processed_data_badel.mat"), {"processed_data": sums, "info_data": names})
    tables = script.badel_pn(fetch)
    assert lines(tables["responses.csv"]) == [
        "odour,hallem_name,DP1m",
        "Methyl Salicilate,methyl salicylate,1.23",
        "Broth,,5.0",
    ]
    assert lines(tables["trials.csv"]) == [
        "stimulus,hallem_name,fly,trial,DA4l,D",
        "BNZ,benzaldehyde,2,4,1.0,2.0",
        "ACV,,3,1,-0.5,10.0",
    ]


def test_spikes_lose_their_padding_and_a_silent_trial_stays(fetch, monkeypatch):
    odours = {"benzaldehyde": (3, 4), "2-octanone": (1, 1)}
    monkeypatch.setattr(script, "PN_CELLS", {"7": ("VC3", odours)})
    savemat(fetch("7.mat"), {"spikeTMatrix": [[0.5, 0], [9, 9], [2.1, 2.2], [0, 0]]})
    tables = script.shimizu_pn_spikes(fetch)
    assert tables["trials.csv"][["trial", "spikes"]].values.tolist() == [[1, 2], [2, 0], [1, 1]]
    assert lines(tables["spikes.csv.gz"]) == [
        "cell,glomerulus,odour,hallem_name,trial,time_s",
        "7,VC3,benzaldehyde,benzaldehyde,1,2.1",
        "7,VC3,benzaldehyde,benzaldehyde,1,2.2",
        "7,VC3,2-octanone,,1,0.5",
    ]


def test_huangs_numbers_are_found_beside_their_headings(fetch):
    cells = np.full((19, 15), None)
    cells[0, 1], cells[2, 0] = "Pre-training", "PPL1"
    cells[2:4, 1], cells[17:19, 14] = [-4.5, 1.5], [16.0004, 2.5]
    with pd.ExcelWriter(fetch("Imaging_24hr_data.xlsx"), engine="openpyxl") as book:
        for name in ("ACVvsETA", "OCTvsBEN"):
            pd.DataFrame(cells).to_excel(book, sheet_name=name, header=False, index=False)
    assert lines(script.huang_mbon_dan(fetch)["responses.csv"])[:4] == [
        "odour_pair,neuron,stimulus,stage,rate_change_hz,sem_hz",
        "ACVvsETA,PPL1-y1pedc,CS+,Pre-training,-4.5,1.5",
        "ACVvsETA,MBON-a3,CS-,24hr,16.0,2.5",
        "OCTvsBEN,PPL1-y1pedc,CS+,Pre-training,-4.5,1.5",
    ]


def test_wiring_keeps_long_ids_and_names_single_glomeruli(fetch):
    heading = "source,target,weight,source_hemibrain_type,source_side,target_hemibrain_type"
    rows = {
        "Right": "720575940600000001,2,3.0,VC3m_lvPN,left,KCg-m,right\n",
        "Left": "4,5,1.0,VP1d+VP4_l2PN1,left,KCg-m,left\n6,5,2.0,M_vPNml68,left,KCg-m,left\n",
    }
    for side, text in rows.items():
        fetch(f"FlyWire_PNKC_{side}.csv").write_text(f"{heading},target_side\n{text}")
    assert lines(script.flywire_uncut(fetch)["pn_kc.csv.gz"]) == [
        "pn_id,pn_type,glomerulus,pn_side,kc_id,kc_type,kc_side,synapses",
        "720575940600000001,VC3m_lvPN,VC5,left,2,KCg-m,right,3",
        "4,VP1d+VP4_l2PN1,,left,5,KCg-m,left,1",
        "6,M_vPNml68,,left,5,KCg-m,left,2",
    ]
    fetch("STable_201001_bouton_claw_table.csv").write_text("pn_skid,kc_skid,pn_type\n1,2,VL1\n")
    assert lines(script.zheng_claws(fetch)["claws.csv"]) == ["kc_id,pn_id,glomerulus", "2,1,VL1"]


def test_a_value_in_the_wrong_place_is_noticed_but_not_the_order_of_rows(monkeypatch):
    table = pd.DataFrame({"odour": ["a", "b"], "D": [0.1, 0.9], "V": [0.5, 0.2]})
    monkeypatch.setitem(script.EXPECTED, "set/table.csv", script.summary(table))
    script.check("set/table.csv", table[::-1])
    for wrong in (table.assign(odour=["b", "a"]), table.assign(D=table["V"], V=table["D"])):
        with pytest.raises(FlycircuitError, match=r"table\.csv has values that sum to"):
            script.check("set/table.csv", wrong)


def test_a_set_goes_to_the_data_folder_though_another_fails(source, tmp_path, capsys):
    assert script.main(["zheng-2022-claws", "hallem-2006-extra", "--source", "sources"]) == 1
    [file] = (tmp_path / "fly").glob("*/*")
    assert file == tmp_path / "fly" / "hallem-2006-extra" / "dilutions.csv"
    assert file.read_text() == TIDY
    out, error = capsys.readouterr()
    assert out == f"{file}\n"
    assert error.startswith("error: zheng-2022-claws was not written: there is no file sources")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (DILUTIONS + "apple,-2,0,0\n", "dilutions.csv has 3 rows, and not 2"),
        (DILUTIONS.replace("20", "21"), "dilutions.csv has other names or counts"),
        (DILUTIONS.replace(" pure", ""), "expected a dilution unless pure"),
        ("<html>\n</html>", "not laid out as expected (KeyError: 'odour')"),
        ("", "not laid out as expected (EmptyDataError"),
    ],
)
def test_another_source_is_refused_in_one_line(source, tmp_path, capsys, text, problem):
    source.write_text(text)
    assert script.main(["hallem-2006-extra", "--source", "sources"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert problem in line
    assert not (tmp_path / "fly").exists()


def test_downloads(source, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "sources")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            assert script.main(["hallem-2006-extra", "--source", url, "--out", "out"]) == 0
            assert script.main(["zheng-2022-claws", "--source", url, "--out", "out"]) == 1
        finally:
            server.shutdown()
    assert (tmp_path / "out" / "hallem-2006-extra" / "dilutions.csv").read_text() == TIDY
    assert f"could not download {url}/bocklab/pn_kc/" in capsys.readouterr().err


def test_the_command_refuses_an_unknown_set(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["recordings", "hong"])
    with pytest.raises(SystemExit, match="2"):
        runpy.run_path(str(SCRIPT), run_name="__main__")
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("error: there is no set 'hong'; choose from hong-orn, ")
