"""Every kind of file but text tables, each written by a library or byte by byte."""

import gzip
import struct
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from scipy.sparse import csc_matrix, save_npz

from flycircuit import FlycircuitError, read_vectors

X = np.array([[1, 2, 250, 0], [4, 5, 6, 7], [7, 0, 9, 1]])
NAMES = ["éthanol", "ethyl acetate", "007"]
IDX = struct.pack(">4B3I", 0, 0, 8, 3, 3, 2, 2) + bytes(X.ravel().tolist())


def vecs(kind):
    return b"".join(struct.pack(f"<i4{kind}", 4, *row) for row in X.tolist())


def workbook(file):
    with pd.ExcelWriter(file) as book:
        pd.DataFrame().to_excel(book, sheet_name="empty")
        pd.DataFrame(X, NAMES, list("abcd")).to_excel(book, startrow=2, startcol=1)


def hdf5(file, **content):
    with h5py.File(file, "w") as stored:
        stored.update(content)


def word2vec(ending=b"\n"):
    rows = zip([b"a", "é".encode(), b"2010"], X.astype("<f4"), strict=True)
    return b"3 4\n" + b"".join(word + b" " + row.tobytes() + ending for word, row in rows)


NAMED = {
    "t.csv.gz": lambda file: pd.DataFrame(X, NAMES, list("abcd")).to_csv(file),
    "t.xlsx": workbook,
    "t.npz": lambda file: np.savez_compressed(file, x=X, names=NAMES, labels=[0, 1, 1]),
    "cells.mat": lambda file: savemat(file, {"x": X, "odours": np.array(NAMES, object), "n": 3}),
    "struct.mat": lambda file: savemat(file, {"s": {"x": csc_matrix(1.0 * X), "names": NAMES}}),
    "t.h5": lambda file: hdf5(file, **{"run/x": X, "run/odours": NAMES}),
    "hdf5.mat": lambda file: hdf5storage.savemat(str(file), {"x": X, "names": NAMES}),
}
NUMBERED = {
    "t.npy": lambda file: np.save(file, X),
    "sparse.npz": lambda file: save_npz(file, csc_matrix(X)),
    "t.fvecs": lambda file: file.write_bytes(vecs("f")),
    "T.BVECS": lambda file: file.write_bytes(vecs("B")),
    "t-idx3-ubyte": lambda file: file.write_bytes(IDX),
    "t.idx3-ubyte.gz": lambda file: file.write_bytes(gzip.compress(IDX)),
    "idx.bin": lambda file: file.write_bytes(gzip.compress(IDX)),
    "idx.csv": lambda file: file.write_bytes(gzip.compress(IDX)),
}
WRITERS = NAMED | NUMBERED


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_rows(name, tmp_path):
    WRITERS[name](tmp_path / name)
    table = read_vectors(tmp_path / name)
    assert table.values.tolist() == X.tolist()
    assert table.names == (NAMES if name in NAMED else ["0", "1", "2"])


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_a_truncated_file_is_named(name, share, tmp_path):
    file = tmp_path / name
    WRITERS[name](file)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(FlycircuitError, match=name):
        read_vectors(file)


def test_several_arrays_need_a_key(tmp_path):
    np.savez(tmp_path / "t.npz", base=X, query=X[:2])
    with pytest.raises(FlycircuitError, match=r"more than one array \(base, query\).*--key"):
        read_vectors(tmp_path / "t.npz")
    assert len(read_vectors(tmp_path / "t.npz", key="Query").values) == 2
    with pytest.raises(FlycircuitError, match="header does not apply"):
        read_vectors(tmp_path / "t.npz", key="base", header=True)


def test_a_pickle_is_never_opened_and_its_names_are_not_lost_in_silence(tmp_path):
    np.savez(tmp_path / "t.npz", x=X, settings={"fly": 1})
    assert read_vectors(tmp_path / "t.npz").values.tolist() == X.tolist()
    np.savez(tmp_path / "t.npz", x=X, orns=np.array(list("abcd"), object))
    with pytest.raises(FlycircuitError, match=r"orns holds Python objects.*--by-place"):
        read_vectors(tmp_path / "t.npz")
    assert read_vectors(tmp_path / "t.npz", by_place=True).values.tolist() == X.tolist()


def test_a_stack_is_flattened_only_if_asked(tmp_path):
    np.save(tmp_path / "t.npy", X.reshape(3, 2, 2))
    with pytest.raises(FlycircuitError, match="3 stimuli with --by-place"):
        read_vectors(tmp_path / "t.npy")
    assert read_vectors(tmp_path / "t.npy", by_place=True).values.tolist() == X.tolist()


TOKENS = [",", '"', "#", ";", ". . .", "at a@b.c", "route 66", "2010", "nan", "total", "a\xa0b"]


@given(st.permutations(TOKENS), st.booleans(), st.sampled_from(["\n", " \n", "\r\n", "\r"]))
def test_word_vectors_keep_any_token(tmp_path_factory, tokens, counted, ending):
    values = np.random.default_rng(0).normal(size=(len(tokens), 3))
    lines = [f"{len(tokens)} 3"] * counted
    lines += [" ".join([t, *map(repr, v)]) for t, v in zip(tokens, values.tolist(), strict=True)]
    file = tmp_path_factory.mktemp("words") / "words.txt"
    file.write_bytes((ending.join(lines) + ending).encode("utf-8-sig"))
    table = read_vectors(file)
    assert (table.names, table.values.tolist()) == (tokens, values.tolist())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a 0.1 0.2\nb 0.3\nc 0.5 0.6\n", r"line 2 \(b\) does not have 2"),
        ("a 0.1\nb 0.3 0.4\nc 0.5 0.6\n", r"line 1 \(a\) does not have 2"),
        ("a 0.1 0.2\nb 0.3 0.4 0.5\nc 0.5 0.6\n", r"line 2 \(b\)"),
        ("a 0.1 0.2\nb 0.3 0.4\nc 0.5 -", r"line 3 \(c\)"),
        ("3 2\na 0.1 0.2\nb 0.3 0.4\n", "cut short: its header counts 3 words, but it has 2"),
    ],
)
def test_faulty_word_vectors_are_named(text, cause, tmp_path):
    (tmp_path / "w.txt").write_text(text)
    with pytest.raises(FlycircuitError, match=cause):
        read_vectors(tmp_path / "w.txt")


@pytest.mark.parametrize("top", ["name x y\n", "word 0 1\n", "Run 2\nname x y\n", '"x" "y"\n'])
def test_a_spaced_table_is_not_taken_for_words(top, tmp_path):
    (tmp_path / "t.txt").write_text(f"{top}a 0.5 1.5\nb 2.5 3.5\n")
    assert read_vectors(tmp_path / "t.txt").names == ["a", "b"]


@pytest.mark.parametrize("name", ["table.csv.gz", "images-idx3-ubyte", "words.bin"])
def test_the_cases(name):
    values = read_vectors(Path(__file__).parents[1] / "cases" / name).values
    assert values.tolist() == [[8, 0, 1, 0], [0, 9, 0, 2], [1, 0, 7, 0], [0, 3, 0, 6], [5, 5, 0, 0]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("w.bin", word2vec()),
        ("w.w2v", word2vec(ending=b"")),
        ("w.bin.gz", gzip.compress(word2vec())),
        ("w.vec.gz", gzip.compress("3 4\na 1.0 2 250 0\né 4 5 6 7\n2010 7 0 9 1\n".encode())),
    ],
    ids=["binary", "no newlines", "gzipped binary", "gzipped text"],
)
def test_word_vectors_binary_or_gzipped(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    table = read_vectors(tmp_path / name)
    assert (table.names, table.values.tolist()) == (["a", "é", "2010"], X.tolist())
    (tmp_path / name).write_bytes(content[:-9])
    with pytest.raises(FlycircuitError, match="cut short"):
        read_vectors(tmp_path / name)


@pytest.mark.parametrize("save", [savemat, hdf5storage.savemat])
@pytest.mark.parametrize("shape", [(3, 1), (1, 3)])
@pytest.mark.parametrize("in_struct", [False, True])
def test_a_matlab_vector_keeps_its_shape(save, shape, in_struct, tmp_path):
    values = np.arange(3.0).reshape(shape)
    save(str(tmp_path / "t.mat"), {"s": {"x": values}} if in_struct else {"x": values})
    assert read_vectors(tmp_path / "t.mat").values.tolist() == values.tolist()


ARCHIVES = {
    "t.npz": np.savez,
    "t.h5": hdf5,
    "char.mat": lambda file, **content: savemat(file, content),
    "cells.mat": lambda file, x, **lists: savemat(
        file, {"x": x} | {name: np.array([texts], object) for name, texts in lists.items()}
    ),
    "hdf5.mat": lambda file, **content: hdf5storage.savemat(str(file), content),
}


@pytest.mark.parametrize("name", ARCHIVES)
@pytest.mark.parametrize("width", [3, 4])
def test_lists_beside_a_matrix_name_its_rows_and_columns(name, width, tmp_path):
    receptors, file = ["Or2a", "Or7a", "Or10a", "Or22a"][:width], tmp_path / name
    ARCHIVES[name](file, x=X[:, :width], cas=list("123"), ORNList=receptors, odorList=list("abc"))
    table = read_vectors(file)
    assert (table.names, table.columns) == (list("abc"), receptors)
    table = read_vectors(file, skip="or2a", id_column="cas")
    assert (table.names, table.values.tolist()) == (list("123"), X[:, 1:width].tolist())


def test_receptors_that_do_not_fit_the_matrix_are_not_ignored(tmp_path):
    np.savez(tmp_path / "t.npz", x=X, header=["odour", "Or2a", "Or7a", "Or9a", "Or10a"])
    with pytest.raises(FlycircuitError, match="header does not have a name for each of the 4"):
        read_vectors(tmp_path / "t.npz")


def test_matlabs_objects_may_hide_the_headings(tmp_path):
    hdf5storage.savemat(str(tmp_path / "t.mat"), {"x": X})
    with h5py.File(tmp_path / "t.mat", "a") as file:
        file["#subsystem#/MCOS"] = np.zeros((2, 2))  # where MATLAB 7.3 keeps its strings
    with pytest.raises(FlycircuitError, match="cellstr"):
        read_vectors(tmp_path / "t.mat")
    assert read_vectors(tmp_path / "t.mat", by_place=True).values.tolist() == X.tolist()


def test_a_list_beside_a_square_matrix_gets_a_question(tmp_path):
    np.savez(tmp_path / "t.npz", x=X[:, :3], which=list("abc"))
    with pytest.raises(FlycircuitError, match=r"rows or the columns; save it as names"):
        read_vectors(tmp_path / "t.npz")
    assert read_vectors(tmp_path / "t.npz", id_column="which").names == list("abc")


@pytest.mark.parametrize("header", [["odour", "a", "b", "twice"], None])
def test_uncomputed_formulas_are_not_dropped(header, tmp_path):
    book = openpyxl.Workbook()
    for row in filter(None, [header, ["x", 1, 2, "=2*B2"], ["y", 3, 4, "=2*B3"]]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    for missing in (None, "zero"):
        with pytest.raises(FlycircuitError, match="formula that was never computed"):
            read_vectors(tmp_path / "t.xlsx", missing=missing)
    table = read_vectors(tmp_path / "t.xlsx", skip="twice" if header else "4")
    assert table.values.tolist() == [[1, 2], [3, 4]]


def test_a_sheet_of_notes_needs_no_key_but_a_second_table_does(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Recorded in May"])
    for title in ("first", "second"):
        book.create_sheet(title).append(["x", 1.5, 2])
        book.save(tmp_path / f"{title}.xlsx")
    assert read_vectors(tmp_path / "first.xlsx").values.tolist() == [[1.5, 2]]
    with pytest.raises(FlycircuitError, match=r"more than one sheet \(first, second\)"):
        read_vectors(tmp_path / "second.xlsx")
