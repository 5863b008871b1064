"""Read a user's vectors from a file of any kind, or from a DataFrame.

`read_vectors` picks the reader. Those for tables are in `tables`. Here are those for arrays
(NumPy's, MATLAB's and HDF5), for benchmarks (IDX and the .fvecs family), and for word vectors.
"""

import codecs
import math
import re
import warnings
import zlib
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, takewhile
from os import PathLike
from pathlib import Path
from statistics import multimode
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.io.matlab import MatReadError, loadmat, matfile_version
from scipy.sparse import issparse, load_npz

from flycircuit.data.headings import anatomy, as_name, says_stimulus
from flycircuit.data.sheets import TEXT, WORKBOOKS, decoded, open_sheet
from flycircuit.data.spike_times import holds_spikes
from flycircuit.data.tables import TableOptions, is_numeric_header, read_frame, read_table
from flycircuit.data.vectors import (
    REMEDIES,
    Vectors,
    listed,
    mend_gaps,
    numbered,
    open_bytes,
    reading,
    refuse_gaps,
    short,
    suffix_of,
)
from flycircuit.support.errors import FlycircuitError, chosen, unknown
from flycircuit.support.resources import require_memory
from flycircuit.support.storage import DAMAGE

_VECS = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
_KINDS = {".npy": "npy", ".npz": "npz", ".mat": "mat", ".h5": "hdf5", ".hdf5": "hdf5"}
_KINDS |= dict.fromkeys(_VECS, "vecs") | dict.fromkeys(WORKBOOKS, "workbook")
_FOR_ALL = ("missing", "by_place")
_FOR_NAMES = (*_FOR_ALL, "skip", "keep", "id_column", "columns")
_OPTIONS = {
    "text": (*_FOR_NAMES, "header", "decimal"),
    "workbook": (*_FOR_NAMES, "header", "decimal", "key"),
    **dict.fromkeys(("npz", "mat", "hdf5"), (*_FOR_NAMES, "key")),
    **dict.fromkeys(("npy", "vecs", "idx", "word2vec"), _FOR_ALL),
}

_IDX = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_OF_COLUMNS = re.compile("col(s|umn|_?name|_?label)|feature|receptor|glom|head", re.IGNORECASE)
_OF_ROWS = re.compile("^names$|row|odou?r|stim", re.IGNORECASE)
_COUNTS = re.compile(rb"(\d{1,12}) (\d{1,9}) ?\r?\n")  # of words, and of values in each
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def read_vectors(
    path: Any,
    *,
    key: str | None = None,
    skip: Sequence[str] = (),
    keep: Sequence[str] = (),
    header: bool | None = None,
    decimal: str | None = None,
    id_column: str | None = None,
    columns: Sequence[str] = (),
    missing: str | None = None,
    by_place: bool = False,
) -> Vectors:
    """Read a file or a DataFrame with one stimulus in each row, and keep its names.

    A table's separator, header, ids, labels and decimal mark are worked out from the file. Where
    it is ambiguous, the message names the argument that settles it.

    Parameters
    ----------
    path
        A table (.csv, .tsv, .txt, .xlsx), an array (.npy, .npz, .mat, .h5, IDX, .fvecs, .bvecs),
        GloVe or word2vec vectors, or a DataFrame. Text, IDX and word2vec's files may be gzipped.
    key
        The sheet or array to read, if there are several.
    skip
        Names of columns and rows to leave out.
    keep
        Names of columns that are features, though they look like ids, labels or conditions.
    header
        Whether a first row of numbers names the columns.
    decimal
        The decimal mark, "." or ",".
    id_column
        The column that names the rows. Columns with no heading are numbered from 1.
    columns
        The columns to use as features, in this order. The default is all but ids and labels.
    missing
        "zero" or "mean" (of the column) fills gaps, and "drop-rows" or "drop-columns" drops them.
        A warning counts them. "keep" leaves them as NaN, for `fit`. By default a gap is refused.
    by_place
        Whether to drop the headings, so that a circuit or a hasher takes the columns in order.

    Returns
    -------
    Vectors
        `values` of shape (stimuli, features), `names` for the rows, and `columns`, which is None
        if the file has no headings.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     file = Path(folder, "responses.csv")
    ...     _ = file.write_text("bodyid,DA1,DL5,DM2\\n4711,8,0,1\\n815,0,9,0\\n")
    ...     table = read_vectors(file, columns=["DL5", "DA1"])
    >>> table.names, table.columns, table.values.tolist()
    (['4711', '815'], ['DL5', 'DA1'], [[0.0, 8.0], [9.0, 0.0]])
    """
    if missing not in (None, *REMEDIES, "keep"):
        choices = ", ".join([*REMEDIES, "keep"])
        raise FlycircuitError(f"missing must be one of {choices}, not {short(missing)!r}")
    id_column = None if id_column is None else str(id_column)
    options = TableOptions(_as_tuple(skip), _as_tuple(keep), id_column, _as_tuple(columns))
    arguments = {"key": key, "header": header, "decimal": decimal, **vars(options)}
    used = [name for name, value in arguments.items() if value not in (None, ())]

    def finished(vectors: Vectors, source: object) -> Vectors:
        if missing in REMEDIES:
            vectors = mend_gaps(vectors, missing, source)
        if missing != "keep":
            refuse_gaps(vectors)
        return replace(vectors, columns=None) if by_place else vectors

    if not isinstance(path, str | PathLike):
        if idle := [name for name in used if name not in _FOR_NAMES]:
            raise FlycircuitError(f"{idle[0]} does not apply to a DataFrame; leave it out")
        return finished(read_frame(_as_frame(path), options), "the DataFrame")

    file = Path(path)
    with reading(file):
        if (kind := _kind(file)) is None:
            is_packed = file.suffix.lower() in (".gz", ".zip", ".bz2", ".xz")
            remedy = "unpack it first" if is_packed else "save it as .csv or .npy"
            raise FlycircuitError(f"this kind of file cannot be read; {remedy}")
        if idle := [name for name in used if name not in _OPTIONS[kind]]:
            raise FlycircuitError(f"{idle[0]} does not apply to this kind of file; leave it out")

        if kind == "text" and not (used or missing) and (layout := _word_layout(file)):
            vectors = _read_words(file, *layout)
        elif kind in ("text", "workbook"):
            sheet = open_sheet(file, decimal, key)
            if not options.columns and holds_spikes(sheet):
                raise FlycircuitError(
                    "it holds spike times, and no row for each stimulus; give it to simulate "
                    "(read_pn_spikes in Python), or name its features with --columns (columns=)"
                )
            vectors = read_table(sheet, options, header, decimal, keep_gaps=missing is not None)
        elif kind == "idx":
            vectors = numbered(read_idx(file))
        elif kind in ("vecs", "word2vec"):
            vectors = _read_vecs(file) if kind == "vecs" else _read_word2vec(file)
        else:
            readers = {"npy": _read_npy, "npz": _read_npz, "mat": _read_mat, "hdf5": _read_hdf5}
            vectors = _named_matrix(readers[kind](file, key), id_column, by_place)
            if vectors.columns or skip or keep or columns:
                vectors = read_frame(_as_frame(vectors), replace(options, id_column=None))
        return finished(vectors, file)


def options_for(file: Path) -> tuple[str, ...]:
    """Return the arguments of `read_vectors` that this kind of file takes."""
    try:
        kind = _kind(file)
    except (OSError, EOFError, zlib.error):  # reading it will say what is wrong
        kind = _kind_by_suffix(file)
    return _OPTIONS[kind] if kind else ()


def read_idx(file: Path) -> np.ndarray:
    """Read the array of an IDX file, as MNIST has, with a row for each item."""
    with open_bytes(file) as stream:
        data = stream.read()
    kind, start = np.dtype(_IDX[data[2]]), 4 + 4 * data[3]
    shape = [int.from_bytes(data[at : at + 4]) for at in range(4, start, 4)]
    if len(data) != start + math.prod(shape) * kind.itemsize:
        raise ValueError(f"it is cut short, or lacks the shape ({listed(shape)}) that it declares")
    values = np.frombuffer(data, kind, offset=start).astype(kind.newbyteorder("="))
    return values.reshape(shape[0], math.prod(shape[1:]))


def _kind(file: Path) -> str | None:
    """Tell IDX and word2vec's binary by their first bytes, and other kinds by their suffix."""
    with open_bytes(file) as stream:
        start = stream.read(4096)
    if len(start) > 3 and start[:2] == b"\0\0" and start[2] in _IDX and start[3] > 0:
        return "idx"
    # word2vec's text has the same header, and a few raw floats can look like text by chance.
    is_binary = suffix_of(file) == ".bin" or re.search(rb"[\x00-\x08]", start)
    return "word2vec" if _COUNTS.match(start) and is_binary else _kind_by_suffix(file)


def _kind_by_suffix(file: Path) -> str | None:
    return "text" if suffix_of(file) in TEXT else _KINDS.get(file.suffix.lower())


def _as_tuple(names: Sequence[str] | None) -> tuple[str, ...]:
    if names is None:
        return ()
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _as_frame(table: Any) -> Any:
    if isinstance(table, Vectors):
        numbers = pd.RangeIndex(1, table.values.shape[1] + 1)
        table = pd.DataFrame(table.values, table.names, table.columns or numbers)
    elif hasattr(table, "to_pandas") and hasattr(table, "coords"):  # xarray's
        table = table.to_pandas()
    is_records = getattr(getattr(table, "dtype", None), "names", None)
    if not (isinstance(table, pd.DataFrame) or hasattr(table, "schema") or is_records):
        raise FlycircuitError(
            f"expected a file's path or a DataFrame, not a {type(table).__name__}"
        )
    return table


class Archive(NamedTuple):
    """A file's matrix, and all that is stored beside it."""

    matrix: Any
    beside: Mapping[str, Any]
    unread: str = ""  # the fault, if names may lie in something that cannot be read


def _read_npy(file: Path, key: str | None) -> Archive:
    with file.open("rb") as stream:
        try:
            return Archive(np.lib.format.read_array(stream, allow_pickle=False), {})
        except DAMAGE as error:
            raise FlycircuitError("it is cut short, or is not a .npy array of numbers") from error


def _read_npz(file: Path, key: str | None) -> Archive:
    arrays, pickled = {}, {}
    try:
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            if {"format", "shape", "data"} <= set(archive):
                arrays = {"data": load_npz(file)}
                return Archive(arrays[_choose(arrays, key)], {})
            for name in archive:
                try:
                    arrays[name] = archive[name]
                except ValueError:  # Python objects, whose unpickling could run any code
                    with archive.zip.open(f"{name}.npy") as member:
                        np.lib.format.read_magic(member)
                        pickled[name] = math.prod(np.lib.format.read_array_header_1_0(member)[0])
    except FlycircuitError:
        raise
    except DAMAGE as error:
        raise FlycircuitError("it is cut short, or is not a .npz archive") from error
    matrix = arrays[_choose(arrays, key)]
    lists = [name for name, length in pickled.items() if length in matrix.shape and length > 1]
    fault = f"{listed(lists)} holds Python objects, which are not read; save it with .astype(str)"
    return Archive(matrix, arrays, fault if lists else "")


def _read_hdf5(file: Path, key: str | None) -> Archive:
    import h5py  # comes with pymatreader

    with h5py.File(file) as content:
        paths: list[str] = []
        content.visit(paths.append)
        sets = {path: content[path] for path in paths if isinstance(content[path], h5py.Dataset)}
        matrix = sets[_choose(sets, key and key.lstrip("/"))]
        texts = {path: data[()] for path, data in sets.items() if data.dtype.kind in "OS"}
        return Archive(
            matrix[()], {**content.attrs, **matrix.parent.attrs, **texts, **matrix.attrs}
        )


def _read_mat(file: Path, key: str | None) -> Archive:
    from pymatreader import read_mat  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"):  # of variables that we would not use
            content = read_mat(file)
    except (*DAMAGE, MatReadError) as error:
        raise FlycircuitError("it is cut short, or is not a MATLAB file") from error
    variables = dict(_fields(content))
    name = _choose(variables, key)
    values = variables[name]
    if values.ndim == 1 and _matlab_shape(file, name) == (len(values), 1):
        values = values[:, None]
    if values.ndim > 2:  # MATLAB often has the stimuli last
        raise FlycircuitError(f"{name} has shape {values.shape}; save one row for each stimulus")
    has_objects = content.keys() & {"__function_workspace__", "#subsystem#"}
    fault = "it holds MATLAB strings or other objects, which are not read; save names with cellstr"
    return Archive(values, variables, fault if has_objects else "")


def _matlab_shape(file: Path, name: str) -> tuple[int, ...]:
    """Return the shape as saved. pymatreader squeezes an N × 1 and a 1 × N matrix alike."""
    variable, *fields = name.split(".")
    if matfile_version(str(file))[0] == 2:  # MATLAB 7.3 writes HDF5, transposed
        import h5py  # comes with pymatreader

        with h5py.File(file) as content:
            return getattr(content.get(name.replace(".", "/")), "shape", ())[::-1]
    value = loadmat(str(file), variable_names=[variable])[variable]
    for field in fields:
        value = value[field].flat[0]
    return value.shape


def _fields(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, Mapping) and name != "#subsystem#":
            yield from _fields(value, f"{prefix}{name}.")
        elif not name.startswith("__"):
            yield prefix + name, value


def _choose(held: dict[str, Any], key: str | None) -> str:
    """Return the name of the one matrix, or that of `key`."""
    numeric = {n: v for n, v in held.items() if getattr(v, "dtype", np.dtype("O")).kind in "buifc"}
    matrices = [name for name, values in numeric.items() if values.ndim > 1]
    lists = [name for name, values in numeric.items() if values.ndim > 0]
    return chosen("array", key, matrices if matrices and key is None else lists)


def _named_matrix(archive: Archive, id_list: str | None, by_place: bool) -> Vectors:
    """Return the matrix, with the lists of text beside it that name its rows and its columns."""
    values = _as_rows(archive.matrix, by_place)
    texts = {n: [*map(as_name, np.ravel(v))] for n, v in archive.beside.items() if _is_text(v)}
    down = [name for name in texts if len(texts[name]) == len(values)]
    across = [name for name in texts if len(texts[name]) == values.shape[1] and name != id_list]

    known = {n: sum(map(bool, anatomy(texts[n]))) / max(len(texts[n]), 1) for n in texts}
    likely = [name for name in texts if known[name] > 0.5 or _OF_COLUMNS.search(name)]
    fault = archive.unread
    if len(values) == values.shape[1]:  # then a list's length does not tell
        unsure = [name for name in across if name not in likely and not _OF_ROWS.search(name)]
        across = [name for name in across if name in likely]
        down = [name for name in down if name not in across]
        if unsure and not (across or id_list):
            fault = f"{unsure[0]} could name the rows or the columns; save it as names or columns"
    if not across and (unfit := [n for n in texts if known[n] > 0.5 and n not in down]):
        fault = (
            f"{unfit[0]} does not have a name for each of the {values.shape[1]} columns; mend it"
        )
    if fault and not (by_place or (across and down)):
        raise FlycircuitError(f"{fault}, or go without headings with --by-place (by_place=True)")
    across.sort(key=lambda name: (name in likely, known[name], len({*texts[name]})), reverse=True)
    columns = texts[across[0]] if across else None
    if id_list is not None and id_list not in down:
        raise unknown("list of the rows' names", id_list, down or ["none"])
    if not down:
        return numbered(values, columns)
    likeliest = max(down, key=lambda n: (n == "names", says_stimulus(n), "name" in n.lower()))
    return Vectors(values, texts[id_list or likeliest], columns=columns)


def _is_text(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return value.dtype.kind in "US" and value.ndim > 0
    items = value.ravel() if isinstance(value, np.ndarray) else value
    if not isinstance(items, list | np.ndarray):
        return False
    return all(isinstance(item, str | bytes) or _is_text(item) for item in items)


def _as_rows(values: Any, flatten: bool) -> np.ndarray:
    if issparse(values):
        require_memory(math.prod(values.shape) * values.dtype.itemsize, "making it dense")
        values = values.toarray()
    if values.dtype.kind not in "buif" or not (values.size and values.ndim):
        raise FlycircuitError(
            f"it holds {short(values.dtype)} of shape {values.shape}, where numbers are needed, "
            "with one row for each stimulus"
        )
    if values.ndim > 2 and not flatten:
        raise FlycircuitError(
            f"it has shape {values.shape}; save one row for each stimulus, or flatten it to "
            f"{len(values):,} stimuli with --by-place (by_place=True)"
        )
    return values.reshape(len(values) if values.ndim > 1 else 1, -1)


def _read_vecs(file: Path) -> Vectors:
    """Read a .fvecs file or its like, in which each row is its length and then its values."""
    kind, data = np.dtype(_VECS[file.suffix.lower()]), np.fromfile(file, np.uint8)
    width = int.from_bytes(data[:4].tobytes(), "little")
    size = 4 + width * kind.itemsize
    if not width or len(data) % size:
        raise FlycircuitError(f"it is cut short in row {len(data) // size + 1}, or is damaged")
    rows = data.reshape(-1, size)
    uneven = np.flatnonzero((rows[:, :4] != rows[0, :4]).any(axis=1))
    if len(uneven):
        raise FlycircuitError(f"row {uneven[0] + 1} does not have the {width} values of the first")
    return numbered(rows[:, 4:].copy().view(kind))


def _word_layout(file: Path) -> tuple[int | None, int] | None:
    """Return the count of words that a header declares, and their width. None for other tables."""
    head = [line for _, line in islice(_lines(file), 50)]
    if not head or any(b"\t" in line.split(None, 1)[-1] for line in head):
        return None
    rows = [line.split() for line in head]
    widths = [len(list(takewhile(_NUMBER.fullmatch, reversed(row[1:])))) for row in rows]
    if len(rows[0]) == 2 and all(map(bytes.isdigit, rows[0])) and max(widths) > 1:
        return int(rows[0][0]), int(rows[0][1])

    width = max(multimode(widths))
    fractional = [b"." in b"".join(row[1:]) for row in rows]
    headed = not widths[0] or (any(fractional) and not fractional[0])
    if not any(fractional):  # whole numbers, whose first row may be a header
        cells = [[cell.decode("latin-1") for cell in row] for row in rows]
        headed |= is_numeric_header(cells) is not False
    named = sum(not _NUMBER.fullmatch(row[0]) for row in rows) > len(rows) / 2
    quoted = all(line.startswith(b'"') for line in head)
    separated = all(re.search(rb"[,;|]", line) for line in head)
    titled = widths[0] < width and len(rows[0]) != width + 1 and not fractional[0]
    return (
        (None, width)
        if width > 1 and named and not (headed or quoted or separated or titled)
        else None
    )


def _read_words(file: Path, count: int | None, width: int) -> Vectors:
    """Read the text of GloVe or word2vec, in which a word may be a quotation mark or a comma."""
    tokens, values = [], array("d")
    for number, line in islice(_lines(file), count is not None, None):
        token, *cells = line.rsplit(None, width)  # a token can hold spaces
        try:
            row = [float(cell) for cell in cells]
        except ValueError:
            row = []
        spilt = re.search(rb"\s[-+]?\d*\.\d+(e[-+]?\d+)?$", token)  # a value too many
        if len(row) != width or spilt or not np.isfinite(sum(row)):
            raise FlycircuitError(
                f"line {number} ({line.split()[0].decode(errors='replace'):.30}) does not have "
                f"{width} finite numbers after its word; the file may be cut short or damaged"
            )
        tokens.append(token)
        values.extend(row)
    if count not in (None, len(tokens)):
        fault = "it is cut short: " * (len(tokens) < (count or 0))
        raise FlycircuitError(
            f"{fault}its header counts {count:,} words, but it has {len(tokens):,}"
        )
    return Vectors(np.frombuffer(values).reshape(-1, width), _decoded_words(tokens))


def _read_word2vec(file: Path) -> Vectors:
    """Read word2vec's binary: each word, a space, its float32 values, and perhaps a newline."""
    with open_bytes(file) as stream:
        count, width = map(int, stream.readline().split())
        if not count * width:
            raise FlycircuitError("it holds no numbers")
        require_memory(4 * count * width, f"reading {count:,} words of {width:,} values")
        tokens, values = [], np.empty((count, width), np.float32)
        for row in range(count):
            token = b"".join(takewhile(bool, iter(lambda: stream.read(1), b" ")))
            data = stream.read(4 * width)
            if len(data) < 4 * width:
                raise FlycircuitError(
                    f"it is cut short: its header counts {count:,} words, but it has {row:,}"
                )
            tokens.append(token.removeprefix(b"\n"))
            values[row] = np.frombuffer(data, "<f4")
        if stream.read(64).strip() or any(b"\n" in token for token in tokens):
            raise FlycircuitError(
                f"it is not the {count:,} words of {width:,} binary values that its header counts; "
                "if it is text, name it .txt"
            )
    return Vectors(values, _decoded_words(tokens))


def _decoded_words(tokens: list[bytes]) -> list[str]:
    return decoded(b"\n".join(tokens)).split("\n")


def _lines(file: Path) -> Iterator[tuple[int, bytes]]:
    """Yield lines as bytes, which split only at ASCII's spaces. Words may hold the others."""
    with open_bytes(file) as stream:
        lines = chain.from_iterable(map(bytes.splitlines, stream))  # at a lone \r too
        for number, line in enumerate(lines, start=1):
            if text := line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, text
