import numpy as np
import pytest

from flycircuit import FlycircuitError, FlycircuitWarning, read_vectors

NAMES, VALUES = ["éther", "NA", "=A1"], [[1.5, -2], [0.25, 1000], [3, 4]]
CLEAN = "odour,a,b\néther,1.5,-2\nNA,0.25,1000\n=A1,3,4\n"
SAVED_AS = {
    "clean": CLEAN.encode(),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "title and empty rows": ("Responses, 2024\n\n" + CLEAN.replace("\n", "\n,,\n")).encode(),
    "stray spaces": CLEAN.replace(",", " , ").encode(),
    "R": CLEAN.removeprefix("odour,").encode(),
    "pandas": CLEAN.replace("odour,a,b", ",0,1").encode(),
    "pandas, named": CLEAN.replace("odour,a,b", "compound,0,1")
    .replace("compound", "word")
    .encode(),
    "no header": CLEAN.split("\n", 1)[1].encode(),
    "thousands": CLEAN.replace("1000", '"1,000"').encode(),
    "names last": "".join(
        f"{rest},{name}\n" for name, rest in (line.split(",", 1) for line in CLEAN.splitlines())
    ).encode(),
    "MATLAB": b"'odour','a','b'\n'\xc3\xa9ther',1.5,-2\n'NA',0.25,1000\n'=A1',3,4\n",
    "two headers": ("glomerulus,x,y\n" + CLEAN).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(form, tmp_path):
    (tmp_path / "t.CSV").write_bytes(SAVED_AS[form])
    table = read_vectors(tmp_path / "t.CSV")
    assert (table.names, table.values.tolist()) == (NAMES, VALUES)


@pytest.mark.parametrize("name", ["β-citronellol", "Вале", "犯贾"])
def test_utf_8_is_never_taken_for_anything_else(name, tmp_path):
    (tmp_path / "t.csv").write_text(f"odour,Or2a\nethyl acetate,−21\n{name},1\n", encoding="utf-8")
    table = read_vectors(tmp_path / "t.csv")
    assert (table.names[1], table.values.tolist()) == (name, [[-21], [1]])


def test_columns_of_labels_are_left_out(tmp_path):
    (tmp_path / "t.csv").write_text("n,a,remark,label\nx,1,checked,7\ny,2,,8\n")
    table = read_vectors(tmp_path / "t.csv")
    assert (table.names, table.values.tolist()) == (["x", "y"], [[1], [2]])


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("1,5 2,25\n3,5 4,75\n", {}, [[1.5, 2.25], [3.5, 4.75]]),
        ("1,5\n2,5\n", {"decimal": ","}, [[1.5], [2.5]]),
        ("compound,0,1,2\nx,.5,1,2\n", {}, [[0.5, 1, 2]]),
        ("1,2,3\n4,5,6\n", {}, [[1, 2, 3], [4, 5, 6]]),
        ("id,a\n,Hz\n101,2\n102,4\n", {}, [[2], [4]]),
    ],
)
def test_lookalikes_are_told_apart(text, options, values, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    assert read_vectors(tmp_path / "t.csv", **options).values.tolist() == values


def test_a_name_to_skip_means_its_column_and_its_row(tmp_path):
    (tmp_path / "t.csv").write_text("n,a,b\na,1,2\nb,3,4\n")
    with pytest.warns(FlycircuitWarning, match="both the column and the row"):
        assert read_vectors(tmp_path / "t.csv", skip="a").values.tolist() == [[4]]
    with pytest.raises(FlycircuitError, match="no column or row 'c'"):
        read_vectors(tmp_path / "t.csv", skip="c")


def test_what_numpy_saves_reads_back(tmp_path):
    np.save(tmp_path / "t.npy", VALUES)
    np.savetxt(tmp_path / "t.txt", VALUES, header="a b")
    np.savetxt(tmp_path / "t.csv", VALUES, delimiter=",")
    for file in tmp_path.iterdir():
        table = read_vectors(file)
        assert (table.names, table.values.tolist()) == (["0", "1", "2"], VALUES)


@pytest.mark.parametrize(
    ("text", "cause", "remedy", "values"),
    [
        ("a;b\n1,000;2\n", "decimals or thousands", {"decimal": ","}, [[1, 2]]),
        ("nm,400,410,420\nx,.5,1,2\n", "header or data", {"header": True}, [[0.5, 1, 2]]),
        ("n,a\nx,1\nMean,1\nSD,0\n", "looks like a summary", {"skip": ["mean", "sd"]}, [[1]]),
        (
            "0.1,0.2,0.3\n1,0,2\n3,1,1\n2,0,0\n",
            "header or data",
            {"header": True},
            [[1, 0, 2], [3, 1, 1], [2, 0, 0]],
        ),
        ("0,1\n5,6\n", "header or data", {"header": True}, [[5, 6]]),
        ("n,a,b\nx,1,5%\n", "line 2, column b", {"skip": ["B"]}, [[1]]),
        ("n,a,b\nx,lost,lost\ny,1,2\n", "line 2, column a holds 'lost'", {"skip": "x"}, [[1, 2]]),
        ("n,a\nx,1\nTotal,1\n", "looks like a summary", {"skip": "total"}, [[1]]),
    ],
)
def test_doubt_gets_a_message_whose_remedy_works(text, cause, remedy, values, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(FlycircuitError, match=cause):
        read_vectors(tmp_path / "t.csv")
    assert read_vectors(tmp_path / "t.csv", **remedy).values.tolist() == values


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "n,a,b\nx,1,2\ny,,3\n", "line 3, column a has no finite value"),
        ("t.csv", "n,a,b\nx,1,2\ny,1\nz,1,2\n", "line 3, column b has no finite value"),
        ("t.csv", "1,2\n3,4\n5,6,7\n", "line 3 has 3 cells, not 2"),
        ("t.csv", "n,a,b\nx,#DIV/0!,#DIV/0!\ny,1,2\n", "line 2, column a has no finite value"),
        ("t.csv", "", "holds no numbers"),
        ("t.npy", "1,2", "not a .npy array"),
        ("t.doc", "1,2", "save it as .csv or .npy"),
    ],
)
def test_a_faulty_file_is_named_with_its_place(name, content, cause, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(FlycircuitError, match=cause):
        read_vectors(tmp_path / name)


def test_joined_files_may_repeat_their_header_but_numbers_are_never_dropped(tmp_path):
    (tmp_path / "t.csv").write_text("odour,a,b\nx,1,2\nodour,a,b\ny,3,4\n")
    assert read_vectors(tmp_path / "t.csv").values.tolist() == [[1, 2], [3, 4]]
    (tmp_path / "t.csv").write_text("1,2\n1,2\n3,4\n")
    assert read_vectors(tmp_path / "t.csv", header=True).values.tolist() == [[1, 2], [3, 4]]
