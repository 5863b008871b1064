"""Tables of recorded responses, in the layouts that people keep them in."""

import numpy as np
import pandas as pd
import polars
import pytest
import xarray as xr

from flycircuit import FlycircuitError, read_responses
from flycircuit.data.responses import read_correlations

CLEAN = """fly,odour,trial,DM1,VA7m,D
1,pfo,1,0.1,,0.2
1,hexanal,1,1.5,,0.25
1,hexanal,2,1.25,,0.5
2,pfo,1,0.2,0.3,0.1
2,hexanal,1,2.5,0.75,-0.5
"""
WIDE = pd.DataFrame(
    [[0.1, None, 0.2], [1.5, None, 0.25], [1.25, None, 0.5], [0.2, 0.3, 0.1], [2.5, 0.75, -0.5]],
    pd.MultiIndex.from_arrays(
        [list("11122"), ["pfo", "hexanal", "hexanal", "pfo", "hexanal"]], names=["fly", "stimulus"]
    ),
    ["DM1", "VA7m", "D"],
)
TIDY = WIDE.reset_index().assign(trial=[1, 1, 2, 1, 1])
LONG = TIDY.melt(["fly", "stimulus", "trial"], var_name="Glomerulus", value_name="dF/F")


def same(table):
    ours, wanted = (own.sort_values(["fly", "stimulus", "DM1"]) for own in (table, WIDE))
    assert ours.index.tolist() == wanted.index.tolist()
    np.testing.assert_array_equal(ours[list(WIDE)], wanted)
    assert table.shape == WIDE.shape


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        "Imaging, first series\n\n" + CLEAN.replace(",", "\t").replace("\n", "\r\n\r\n"),
        CLEAN.replace("fly,odour,trial", "Fly ID,Odorant,Repeat").replace(",,", ",NA,"),
        CLEAN.replace("2,hexanal", "2, Hexanal "),
        TIDY.to_csv(),
        LONG.to_csv(index=False),
    ],
)
def test_files(text, tmp_path):
    (file := tmp_path / "imaged.csv").write_text(text)
    same(read_responses(file))


@pytest.mark.parametrize(
    "table",
    [
        WIDE,
        TIDY,
        TIDY.set_index(["stimulus", "fly", "trial"]),
        TIDY.assign(panel=list("aabbb"), cas=["0", "66-25-1", "66-25-1", "0", "66-25-1"]),
        TIDY.to_records(index=False),
        polars.from_pandas(TIDY),
        LONG,
        LONG.dropna(),
        LONG.assign(unit="dF/F", stim="2 s pulse").iloc[:, ::-1],
        pd.concat({"dF/F": WIDE}, axis=1),
        xr.DataArray(
            WIDE.to_numpy(),
            {"fly": ("row", TIDY["fly"]), "odour": ("row", TIDY["stimulus"]), "roi": list(WIDE)},
            ["row", "roi"],
        ).rename(row="trial"),
        LONG.set_index(["fly", "stimulus", "trial", "Glomerulus"])["dF/F"].to_xarray(),
    ],
)
def test_frames(table):
    same(read_responses(table))


def test_a_workbook_and_a_table_on_its_side(tmp_path):
    TIDY.to_excel(file := tmp_path / "imaged.xlsx", index=False)
    same(read_responses(file))
    upright = WIDE.loc["2"]
    for turned in (upright.T, upright.T.rename_axis("glomerulus").reset_index()):
        pd.testing.assert_frame_equal(read_responses(turned).loc["0"], upright)


def test_dilutions_are_stimuli_of_their_own_and_dates_tell_flies_apart():
    labels = {"date": ["3.9.", "4.9."], "fly_num": [1, 1], "odor": "a", "log10_dilution": [-2, -4]}
    table = read_responses(pd.DataFrame(labels | {"DM1": [2.0, 1.0]}))
    assert table["DM1"].to_dict() == {("3.9. 1", "a @ -2"): 2, ("4.9. 1", "a @ -4"): 1}


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (TIDY.assign(genotype=list("aaabb")), "column genotype differs"),
        (TIDY.assign(time=[0, 0, 0.5, 0, 0]), "column time differs"),
        (TIDY.assign(DM1=[1, 2, "lost", 4, 5]), "line 3, column DM1 holds lost"),
        (TIDY.assign(stimulus=["a", None, "b", "a", "b"]), "line 2, column stimulus has no name"),
        (TIDY.assign(stimulus=["a", "b", "b", "a", "Mean"]), "summary"),
        (TIDY.assign(treatment=[None, None, None, "TNT", "TNT"]), "treatment differs"),
        (TIDY.assign(depth=40), "depth is named unlike the cells"),
        (TIDY.drop(columns="stimulus"), "no column names the stimuli"),
        (xr.Dataset(), "not a Dataset"),
        (LONG.assign(sem=0.1), "only one of"),
        (TIDY[["fly", "stimulus"]], "no responses"),
        (np.eye(2), "expected a file's path or a DataFrame"),
        ("absent.csv", "there is no file"),
    ],
)
def test_what_is_ambiguous_is_refused(table, words):
    with pytest.raises(FlycircuitError, match=words):
        read_responses(table)


def test_each_flys_correlations_are_over_the_cells_that_it_has():
    values = np.random.default_rng(0).random((8, 6))
    values[4:, 4:] = np.nan
    table = pd.DataFrame(values).assign(fly=np.repeat([1, 2], 4), odour=list("abab") * 2)
    r = read_correlations(table).set_index(["fly", "a", "b"])["r"]
    means = values[4:6, :4] + values[6:, :4]
    assert r["2", "a", "b"] == pytest.approx(np.corrcoef(means)[0, 1])


def test_a_matrix_of_correlations_is_taken_as_it_is_and_pairs_are_not_pooled():
    matrix = pd.DataFrame(np.random.default_rng(0).random((9, 3)), columns=list("abc")).corr()
    pairs = read_correlations(matrix)
    assert pairs["r"].tolist() == matrix.to_numpy().ravel().tolist()
    pairs = pairs.drop(columns="single").rename(columns={"a": "odour_a", "b": "odour_b"})
    with pytest.raises(FlycircuitError, match="genotype differs"):
        read_correlations(pd.concat([pairs.assign(genotype=kind) for kind in ("WT", "TNT")]))


@pytest.mark.parametrize(
    "table",
    [
        TIDY.assign(stim_id=[1, 2, 2, 1, 2]).rename(columns={"stimulus": "odour"}),
        LONG.rename(columns={"Glomerulus": "glomeruli"}),
        LONG.assign(roi=LONG.groupby(["fly", "Glomerulus"]).ngroup()),
        LONG.pivot(index=["fly", "trial", "Glomerulus"], columns="stimulus", values="dF/F"),
    ],
)
def test_ids_beside_the_names_and_a_column_for_each_odour(table):
    found, wanted = (t.groupby(["fly", "stimulus"]).mean() for t in (read_responses(table), WIDE))
    pd.testing.assert_frame_equal(found[list(wanted)], wanted, check_index_type=False)


@pytest.mark.parametrize("flies", [[1, 1, 1, 1], [1, 1, 2, 2]])
@pytest.mark.parametrize("label", [{"genotype": ["wt", "wt", "ko", "ko"]}, {"age": [3, 3, 30, 30]}])
def test_a_column_for_each_odour_pools_no_more_than_the_long_form(flies, label):
    labels = {"fly": flies, **label, "glomerulus": ["DM1", "DM2"] * 2}
    table = pd.DataFrame(labels | {"hexanal": [1.0, 0.8, 0.1, 0.1], "linalool": 0.5})
    for layout in (table, table.melt(list(labels), var_name="odour")):
        with pytest.raises(FlycircuitError, match=f"column {min(label)} differs"):
            read_responses(layout)


def test_columns_that_describe_a_glomerulus_change_nothing():
    labels = {"glomerulus": ["DM1", "DM2"], "receptor": ["Or42b", "Or22a"], "sensillum": ["x", "y"]}
    table = pd.DataFrame(labels | {"hexanal": [1.0, 0.8], "linalool": [0.5, 0.4]})
    for layout in (table, table.melt(list(labels), var_name="odour")):
        found = read_responses(layout).loc["0"].to_dict("index")
        assert found == {"hexanal": {"DM1": 1.0, "DM2": 0.8}, "linalool": {"DM1": 0.5, "DM2": 0.4}}


def test_an_odours_column_of_text_is_not_taken_to_describe_the_glomeruli():
    table = pd.DataFrame({"glomerulus": ["DM1", "DM2"], "hexanal": ["5%", "8%"], "linalool": 0.5})
    with pytest.raises(FlycircuitError, match="column hexanal holds 5%"):
        read_responses(table)


@pytest.mark.parametrize("labels", [["odour"], ["odour", "fly"], ["fly", "odour"]])
def test_footnotes_are_no_stimuli(labels, tmp_path):
    table = pd.DataFrame({"odour": ["a", "b"], "fly": 1, "DM1": [0.5, 1], "DM2": [0.1, 0.2]})
    table = table[[*labels, "DM1", "DM2"]]
    notes = "\nValues are dF/F\nAll flies were female, and fed\n"
    (tmp_path / "r.csv").write_text(table.to_csv(index=False) + notes)
    pd.testing.assert_frame_equal(read_responses(tmp_path / "r.csv"), read_responses(table))


@pytest.mark.parametrize("heading", ["F0", "log10(c)", "Depth (z1)"])
def test_a_digit_does_not_make_a_column_one_of_the_cells(heading):
    cells = pd.DataFrame(np.eye(3, 10), pd.Index(list("abc"), name="odour")).add_prefix("ROI ")
    with pytest.raises(FlycircuitError, match="named unlike the cells"):
        read_responses(cells.assign(**{heading: 300.0}))
