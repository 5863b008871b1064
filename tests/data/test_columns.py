"""An id or a label is not a feature, and a gap is mended only when the user says how."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycircuit import FlycircuitError, FlycircuitWarning, load_dataset, read_vectors
from flycircuit.data.files import options_for
from flycircuit.data.frames import from_frame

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
    def through_a_file(table):
        table.to_csv(tmp_path / "t.csv", index=False)
        return read_vectors(tmp_path / "t.csv")

    return through_a_file if request.param == "file" else from_frame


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
    with pytest.warns(FlycircuitWarning, match="column class holds labels"):
        classes = read_vectors(CASES / "class-column.csv")
    assert (classes.values.tolist(), classes.names) == (VALUES, list("abcde"))
    with pytest.raises(FlycircuitError, match=r"first row .* could be a header.*--header"):
        read_vectors(CASES / "integer-header.csv")
    headed = read_vectors(CASES / "integer-header.csv", header=True)
    assert (headed.values.tolist(), headed.columns) == (VALUES, ["101", "102", "205", "206"])
    assert len(read_vectors(CASES / "integer-header.csv", header=False)) == 6


@pytest.mark.parametrize(
    "heading",
    ["bodyId", "root_id", "Cell ID", "pt_root_id", "NEURON", "skid", "cell.no", "ids", "PubChem"],
)
@pytest.mark.parametrize("at", [0, 4])
def test_an_id_names_the_rows(read, heading, at):
    table = read(frame(heading, [7, 3, 12, 40, 5], at))
    assert (table.values.tolist(), table.columns) == (VALUES, GLOMERULI)
    assert table.names == ["7", "3", "12", "40", "5"]


@pytest.mark.parametrize(
    "heading", ["class", "Cluster", "target", "cell_type", "classLabel", "seurat_clusters", "y"]
)
def test_a_label_is_left_out(read, heading):
    with pytest.warns(FlycircuitWarning, match=f"column {heading} holds labels"):
        table = read(frame(heading, [1, 1, 2, 2, 3], 4))
    assert (table.values.tolist(), table.names) == (VALUES, list("01234"))


@pytest.mark.parametrize("heading", ["acid", "attraction_index", "cluster_1", "target_size", "x"])
def test_a_lookalike_stays_a_feature(read, heading):
    assert read(frame(heading, [1, 1, 2, 2, 3])).columns == [heading, *GLOMERULI]


@pytest.mark.parametrize("ids", [BODIES, [720575940600009984 + n for n in range(5)]])
def test_long_numbers_are_ids_under_any_heading(read, ids):
    with pytest.warns(FlycircuitWarning, match="column which holds long ids"):
        table = read(frame("which", ids, 2))
    assert (table.values.tolist(), table.names) == (VALUES, list(map(str, ids)))


@pytest.mark.parametrize("cells", [[16510, 73937, 22277, 40001, 58213], [1, 2, 3, 4, 5]])
def test_a_column_that_may_be_ids_is_kept_and_named(read, cells):
    with pytest.warns(FlycircuitWarning, match="column n is read as a feature, but may hold ids"):
        assert read(frame("n", cells)).values.shape == (5, 5)


@pytest.mark.parametrize("heading", ["Time (s)", "concentration"])
def test_a_condition_of_the_experiment_is_kept_and_named(read, heading):
    with pytest.warns(FlycircuitWarning, match="is read as a feature, but may hold ids or labels"):
        assert read(frame(heading, [0.1, 0.2, 0.3, 0.4, 0.5])).values.shape == (5, 5)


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


@pytest.mark.parametrize(
    "text", ["bodyid,5,3\n71,8,0\n94,0,9\n", "300910001,331200417\n8,0\n0,9\n"]
)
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
    named = from_frame(pd.DataFrame(values, list("abcde"), ["index", "type", "sample", "y"]))
    assert named.names == list("abcde") and np.array_equal(named.values, values)
    assert from_frame(frame().astype("Int64")).values.tolist() == VALUES
    with pytest.warns(FlycircuitWarning, match="column bodyid holds labels"):
        assert from_frame(frame("bodyid", BODIES).set_axis(list("abcde"))).names == list("abcde")
    for gap in (np.nan, pd.NA, None):
        with pytest.raises(FlycircuitError, match=r"row 1, column a has no finite.*fillna"):
            from_frame(frame("a", [1, gap, 2, 2, 3]))
    with pytest.raises(FlycircuitError, match="text among its numbers"):
        from_frame(frame("a", [1, "x", 2, 2, 3]))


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
