"""An id or a label is not a feature, and a gap is mended only when the user says how."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycircuit import FlycircuitError, FlycircuitWarning, load_dataset, read_vectors
from flycircuit.data.read import options_for
from flycircuit.data.tables import from_frame

CASES = Path(__file__).parents[1] / "cases"
GLOMERULI = ["DA1", "DL5", "DM2", "VA6"]
VALUES = [[8, 0, 1, 0], [0, 9, 0, 2], [1, 0, 7, 0], [0, 3, 0, 6], [5, 5, 0, 0]]
BODIES = [300910001, 331200417, 415880023, 487100950, 5812340077]


def frame(heading=None, cells=None, at=0):
    table = pd.DataFrame(VALUES, columns=GLOMERULI)
    if heading:
        table.insert(at, heading, cells)
    return table


@pytest.fixture(params=["file", "frame"])
def read(request, tmp_path):
    def through_a_file(table, **options):
        table.to_csv(tmp_path / "t.csv", index=False)
        return read_vectors(tmp_path / "t.csv", **options)

    def as_it_is(table, **options):
        return read_vectors(table, **options) if options else from_frame(table)

    return through_a_file if request.param == "file" else as_it_is


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return tmp_path / "t.csv"

    return write


def test_vectors_go_wherever_arrays_go():
    odours = load_dataset("odours")
    assert (len(odours), odours.columns[0], len(odours.columns)) == (110, "Or2a", 24)
    assert np.asarray(odours) is odours.values
    assert np.array(odours) is not odours.values
    assert np.asarray(odours, np.float32).dtype == np.float32


def test_the_cases():
    ids = read_vectors(CASES / "id-column.csv")
    assert (ids.values.tolist(), ids.columns, ids.names[-1]) == (VALUES, GLOMERULI, "5812340077")
    classes = read_vectors(CASES / "class-column.csv")
    assert (classes.values.tolist(), classes.names) == (VALUES, list("abcde"))
    with pytest.raises(FlycircuitError, match=r"first row .* could be a header.*--header"):
        read_vectors(CASES / "integer-header.csv")
    headed = read_vectors(CASES / "integer-header.csv", header=True)
    assert (headed.values.tolist(), headed.columns) == (VALUES, ["101", "102", "205", "206"])
    assert len(read_vectors(CASES / "integer-header.csv", header=False)) == 6


@pytest.mark.parametrize(
    "heading",
    ["bodyId", "root_id", "Cell ID", "pt_root_id", "NEURON", "skid", "cell.no", "ids", "specimen"],
)
@pytest.mark.parametrize("at", [0, 4])
def test_an_id_names_the_rows(read, heading, at):
    table = read(frame(heading, [7, 3, 12, 40, 5], at))
    assert (table.values.tolist(), table.columns) == (VALUES, GLOMERULI)
    assert table.names == ["7", "3", "12", "40", "5"]


@pytest.mark.parametrize(
    "heading", ["class", "Cluster", "target", "cell_type", "classLabel", "seurat_clusters", "Fly #"]
)
def test_a_label_is_left_out(read, heading):
    table = read(frame(heading, [1, 1, 2, 2, 3], 4))
    assert (table.values.tolist(), table.names) == (VALUES, list("01234"))


@pytest.mark.parametrize("heading", ["acid", "attraction_index", "cluster_1", "target_size", "x"])
def test_a_lookalike_stays_a_feature(read, heading):
    table = frame(heading, [1, 1, 2, 2, 3]).rename(
        columns=dict(zip(GLOMERULI, "abce", strict=True))
    )
    assert read(table).columns == [heading, *"abce"]


def responses(columns):
    values = np.random.default_rng(0).integers(0, 300, (60, len(columns)))
    return pd.DataFrame(values, columns=columns)


FEATURES = {"glomeruli": GLOMERULI, "series": ["ROI 1", "ROI 2", "ROI 3"], "words": ["red", "blue"]}
SHUFFLED = np.random.default_rng(0).permutation(60)


@pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)
def test_specimens_name_the_rows(read, features):
    table = read(responses(features).assign(specimen=range(1000, 1060)))
    assert (table.columns, table.names[-1]) == (features, "1059")


@pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)
@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("Tier", 1000 + 37 * SHUFFLED),
        ("which", 720575940600009984 + SHUFFLED),
        ("n", SHUFFLED),
        ("Fliege", np.arange(60) // 6),
        ("Zeit", np.arange(60) / 4),
        ("concentration", 10.0 ** -(SHUFFLED % 4)),
        ("log10_dilution", -(SHUFFLED % 4)),
        ("Time (s)", SHUFFLED**0.5),
        ("dose2", SHUFFLED % 3),
        ("y", SHUFFLED % 3),
        ("target", SHUFFLED**0.5),
    ],
)
def test_a_doubtful_column_gets_one_question(read, features, heading, cells):
    table = responses(features).assign(**{heading: cells})
    with pytest.raises(FlycircuitError, match=re.escape(f'--skip "{heading}" or --keep')):
        read(table)
    assert read(table, skip=heading).columns == read(table, id_column=heading).columns == features
    assert read(table, keep=heading).columns == [*features, heading]


def test_a_stranger_among_glomeruli_or_fractions_is_doubted(read):
    with pytest.raises(FlycircuitError, match='--skip "flow,Konz"'):
        read(responses([f"DM{n}" for n in range(1, 7)] + ["flow", "Konz"]) / 7)
    with pytest.raises(FlycircuitError, match='--skip "Sorte"'):
        read((responses(list("abce")) / 7).assign(Sorte=SHUFFLED % 3))


def test_skipping_a_column_by_its_number_keeps_every_row():
    table = responses(range(4))
    table[0] = range(1000, 1060)
    with pytest.raises(FlycircuitError, match='--skip "0"'):
        from_frame(table)
    assert read_vectors(table, skip=[0]).values.shape == (60, 3)


def test_a_series_of_times_is_no_condition(read):
    assert read(responses(["t0", "t1", "t2"])).columns == ["t0", "t1", "t2"]


def test_the_odour_names_a_row_before_its_trial_does(read):
    table = read(frame("trial", range(5)).assign(fly=3, odour=[f"'{name}'" for name in "abcde"]))
    assert (table.names, table.values.tolist()) == (list("abcde"), VALUES)


@pytest.mark.parametrize("cell", ["5%", "12 Hz"])
def test_measurements_as_text_are_not_left_out(read, cell):
    with pytest.raises(FlycircuitError, match=cell):
        read(responses(["red", "blue"]).assign(green=cell))


@pytest.mark.parametrize("corner", ["compound", "receptor", "neuron"])
def test_whole_numbers_beside_the_heading_of_names_may_be_a_header(written, corner):
    file = written(f"{corner},11,12,5,6\na,8,0,1,0\nb,0,9,0,20\n")
    with pytest.raises(FlycircuitError, match="could be a header"):
        read_vectors(file)
    assert read_vectors(file, header=True).names == ["a", "b"]


def test_large_measurements_are_no_ids(read):
    sizes = pd.DataFrame({"area": BODIES, "volume": BODIES[::-1]})
    assert read(sizes).values.tolist() == sizes.to_numpy().tolist()


def test_the_user_has_the_last_word(written):
    file = written('n,class,"2,3-b",c\n16510,1,8,0\n73937,2,0,9\n')
    table = read_vectors(file, id_column="N", columns=["c, class", "2,3-b"])
    assert (table.names, table.columns) == (["16510", "73937"], ["c", "class", "2,3-b"])
    assert table.values.tolist() == [[0, 1, 8], [9, 2, 0]]
    assert read_vectors(file, id_column="n", skip="class").columns == ["2,3-b", "c"]
    with pytest.raises(FlycircuitError, match="no column 'd'; its columns are n, class, 2,3-b, c"):
        read_vectors(file, columns="d")
    with pytest.raises(FlycircuitError, match="named twice"):
        read_vectors(file, columns="n,c", id_column="n")
    headless = read_vectors(written("7,1,2\n4,3,0\n"), id_column="1", columns=["3"])
    assert (headless.names, headless.values.tolist()) == (["7", "4"], [[2], [0]])


@pytest.mark.parametrize(
    ("top", "columns"),
    [
        ("", None),
        (",0,1\n", None),
        ("odour,a,b\n", ["a", "b"]),
        ("odour,DM1,\nodour,Or42b,Or33b\n", ["Or42b", "Or33b"]),
        ("odour,Or42b,Or33b\nodour,DM1,\n", ["Or42b", "Or33b"]),
        ("odour,a,b\n,Hz,Hz\n", ["a", "b"]),
    ],
)
def test_headings(top, columns, written):
    assert read_vectors(written(top + "x,1.5,2\ny,3,4\n")).columns == columns


@pytest.mark.parametrize("top", ["1,2,3,4", "2019,2021,2020,2024", "12,11,15,14", "2,4,6,8"])
@pytest.mark.parametrize("names", [False, True])
@pytest.mark.parametrize("separator", ", ")
def test_a_header_of_integers_is_never_data_in_silence(top, names, separator, written):
    lines = [top, *(",".join(map(str, row)) for row in VALUES)]
    text = "".join(f"{f'r{n},' * names}{line}\n" for n, line in enumerate(lines))
    file = written(text.replace(",", separator))
    with pytest.raises(FlycircuitError, match="header or data"):
        read_vectors(file)
    assert read_vectors(file, header=True).values.tolist() == VALUES


@pytest.mark.parametrize("text", ["bodyid,5,3\n71,8,0\n94,0,9\n", ",5,3\na,8,0\nb,0,9\n"])
def test_a_header_of_ids_is_clear(text, written):
    assert read_vectors(written(text)).values.tolist() == [[8, 0], [0, 9]]


@given(st.integers(0, 9999), st.sampled_from([2, 17, 256]), st.sampled_from([3, 5, 8, 64]))
def test_rows_of_pixels_need_no_option(tmp_path_factory, seed, levels, width):
    pixels = np.random.default_rng(seed).integers(levels, size=(20, width))
    file = tmp_path_factory.mktemp("pixels") / "t.csv"
    np.savetxt(file, pixels, "%d", ",")
    assert np.array_equal(read_vectors(file).values, pixels)


GAPS = "odour,a,b,c\nx,1,NA,2\ny,3,4,5\nz,6,8,\n"
MENDED = {
    "zero": ([[1, 0, 2], [3, 4, 5], [6, 8, 0]], "xyz", "abc"),
    "mean": ([[1, 6, 2], [3, 4, 5], [6, 8, 3.5]], "xyz", "abc"),
    "drop-rows": ([[3, 4, 5]], "y", "abc"),
    "drop-columns": ([[1], [3], [6]], "xyz", "a"),
}


@pytest.mark.parametrize("missing", MENDED)
def test_gaps_are_mended_and_counted(missing, written, tmp_path):
    values, names, columns = MENDED[missing]
    np.save(tmp_path / "t.npy", [[1, np.nan, 2], [3, 4, 5], [6, 8, np.nan]])
    for file in (tmp_path / "t.npy", written(GAPS)):
        assert "missing" in options_for(file)
        with pytest.raises(FlycircuitError, match=f"no finite value.*--missing .*{missing}"):
            read_vectors(file)
        with pytest.warns(FlycircuitWarning, match="2 missing values"):
            table = read_vectors(file, missing=missing)
        assert table.values.tolist() == values
    assert (table.names, table.columns) == (list(names), list(columns))


def test_the_case_of_gaps():
    with pytest.raises(FlycircuitError, match=r"line 2, column Or10a .*--missing"):
        read_vectors(CASES / "receptors-with-gaps.csv")
    with pytest.warns(FlycircuitWarning, match=r"2 of 24 columns \(Or10a, Or33b\)"):
        table = read_vectors(CASES / "receptors-with-gaps.csv", missing="drop-columns")
    assert table.values.shape == (3, 22)


@pytest.mark.parametrize(
    ("text", "missing", "cause"),
    [
        ("n,a,b\nx,1,2\ny,1O,2\n", "zero", "'1O', which is not a number"),
        ("n,a,b\nx,1,NA\ny,2,NA\n", "mean", "column b has no value"),
        ("n,a,b\nx,1,NA\ny,NA,2\n", "drop-rows", "leaves nothing"),
        (GAPS, "drop", "one of zero, mean"),
    ],
)
def test_what_cannot_be_mended_is_refused(text, missing, cause, written):
    with pytest.raises(FlycircuitError, match=cause):
        read_vectors(written(text), missing=missing)


def test_a_frame_keeps_its_index_its_values_and_their_type():
    values = np.random.default_rng(0).random((5, 4), np.float32)
    plain = from_frame(pd.DataFrame(values))
    assert (plain.columns, plain.names, plain.values.dtype) == (None, list("01234"), np.float32)
    named = from_frame(pd.DataFrame(values, list("abcde"), ["cell", "type", "unit", "y"]))
    assert named.names == list("abcde") and np.array_equal(named.values, values)
    assert from_frame(frame().astype("Int64")).values.tolist() == VALUES
    assert from_frame(frame("bodyid", BODIES).set_axis(list("abcde"))).names == list("abcde")
    assert from_frame(frame("remarks", "", at=4)).values.tolist() == VALUES
    for gap in (np.nan, pd.NA, None):
        with pytest.raises(FlycircuitError, match=r"row 1, column DC1 has no finite.*fillna"):
            from_frame(frame("DC1", [1, gap, 2, 2, 3]))
    with pytest.raises(FlycircuitError, match="text among its numbers"):
        from_frame(frame("DC1", [1, "x", 2, 2, 3]))


PIECES = ["a", "1", "2.5", "1,000", "NA", "id", "class", "", "x" * 900, "9" * 900, '"', "# "]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=6), max_size=6), st.sampled_from(",; "))
def test_any_table_is_read_or_refused_in_few_words(tmp_path_factory, rows, separator):
    file = tmp_path_factory.mktemp("any") / f"{'long' * 50}.csv"
    file.write_text("\n".join(map(separator.join, rows)))
    try:
        with warnings.catch_warnings(action="ignore", category=FlycircuitWarning):
            assert np.isfinite(read_vectors(file).values).all()
    except FlycircuitError as error:
        assert len(str(error)) <= 400 and "\n" not in str(error)


@pytest.mark.parametrize("first", [{"No.": [1, 2, 3, 4, 5]}, {"Family": list("aabbc")}])
def test_the_column_with_odours_names_the_rows(read, first):
    names = ["hexanal", "ethyl acetate", "linalool", "my blend", "other"]
    table = pd.concat([pd.DataFrame(first), frame("Compound", names)], axis=1)
    assert read(table).names == names
    assert from_frame(table.set_index(np.arange(5)).rename_axis("row")).names == names


@pytest.mark.parametrize("other", [{"solvent": "water"}, {"word": ["water", *"wxyz"]}])
def test_a_stray_odour_does_not_make_a_column_name_the_rows(read, other):
    assert read(frame("name", list("abcde")).assign(**other)).names == list("abcde")


def test_text_names_the_rows_before_the_numbers_that_pandas_saves(tmp_path):
    frame("name", list("abcde")).to_csv(tmp_path / "t.csv")
    assert read_vectors(tmp_path / "t.csv").names == list("abcde")


@pytest.mark.parametrize("last", [["Grand Total"], ["Avg"], ["S.E.M."], ["Mean", "SD", "n"]])
def test_summaries_below_a_table_are_refused_with_a_remedy_that_works(last, tmp_path):
    frame("odour", [*"abcde"[len(last) :], *last]).to_csv(file := tmp_path / "t.csv", index=False)
    with pytest.raises(FlycircuitError, match=re.escape(f'--skip "{",".join(last)}"')):
        read_vectors(file)
    assert len(read_vectors(file, skip=",".join(last))) == 5 - len(last)


def test_a_total_under_the_rows_numbers_is_no_stimulus(tmp_path):
    (file := tmp_path / "t.csv").write_text("No.,Name,DM1,DM2\n1,hexanal,1,2\n2,b,3,4\nTotal,,4,6")
    with pytest.raises(FlycircuitError, match='--skip "Total"'):
        read_vectors(file)
    assert read_vectors(file, skip="Total").names == ["hexanal", "b"]


def test_footnotes_and_a_title_over_each_column_change_nothing(tmp_path):
    clean = frame().set_axis(pd.Index(list("abcde"), name="odour"))
    notes = "\nValues are in spikes/s\nAll flies were female, and fed\n"
    for text in (clean.to_csv() + notes, pd.concat({"Glomerulus": clean}, axis=1).to_csv()):
        (tmp_path / "t.csv").write_text(text)
        table = read_vectors(tmp_path / "t.csv")
        assert (table.names, table.columns) == (list("abcde"), GLOMERULI)
        assert table.values.tolist() == VALUES


@pytest.mark.parametrize("row", ["hexanal,,,,", "ethyl acetate", "mine,NA,,,", "mine,12 Hz,,,"])
def test_a_last_stimulus_with_gaps_is_no_footnote(row, tmp_path):
    (tmp_path / "t.csv").write_text(f"odour,DM1,DM2,DM3,DM4\na,1,2,3,4\nb,2,3,4,1\n\n{row}\n")
    with pytest.raises(FlycircuitError, match="line 5, column DM1"):
        read_vectors(tmp_path / "t.csv")


def test_a_frames_total_is_refused_as_a_files_is():
    frame = pd.DataFrame([[1.5, 2], [2, 3.5], [3.5, 5.5]], ["a", "b", "Total"], ["DM1", "DM2"])
    with pytest.raises(FlycircuitError, match="looks like a summary"):
        read_vectors(frame)
    assert read_vectors(frame, skip="Total").names == ["a", "b"]
