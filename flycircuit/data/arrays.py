"""Vectors from binary files: NumPy's, MATLAB's, HDF5, IDX, and the .fvecs family."""

import codecs
import math
import re
import warnings
from array import array
from collections.abc import Iterator, Mapping
from itertools import chain, islice, takewhile
from pathlib import Path
from statistics import multimode
from typing import Any, NamedTuple

import numpy as np
from scipy.io.matlab import MatReadError, loadmat, matfile_version
from scipy.sparse import issparse, load_npz

from flycircuit.data.headings import anatomy, says_stimulus, unquoted
from flycircuit.data.tables import is_numeric_header
from flycircuit.data.text import decoded
from flycircuit.data.vectors import Vectors, listed, numbered, open_bytes, short, suffix_of
from flycircuit.support.errors import FlycircuitError, chosen, unknown
from flycircuit.support.resources import require_memory
from flycircuit.support.storage import DAMAGE

# -- Vectors from binary files: NumPy's, MATLAB's, HDF5, IDX, and the .fvecs family.

VECS: dict[str, str] = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
_IDX = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_OF_COLUMNS = re.compile("col(s|umn|_?name|_?label)|feature|receptor|glom|head", re.IGNORECASE)
_OF_ROWS = re.compile("^names$|row|odou?r|stim", re.IGNORECASE)


class Archive(NamedTuple):
    """A file's matrix, and all that is stored beside it."""

    matrix: Any
    beside: Mapping[str, Any]
    unread: str = ""  # the fault, if names may lie in something that cannot be read


def read_npy(file: Path) -> Archive:
    with file.open("rb") as stream:
        try:
            return Archive(np.lib.format.read_array(stream, allow_pickle=False), {})
        except DAMAGE as error:
            raise FlycircuitError("it is cut short, or is not a .npy array of numbers") from error


def read_npz(file: Path, key: str | None) -> Archive:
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


def read_hdf5(file: Path, key: str | None) -> Archive:
    import h5py  # comes with pymatreader

    with h5py.File(file) as content:
        paths: list[str] = []
        content.visit(paths.append)
        sets = {path: content[path] for path in paths if isinstance(content[path], h5py.Dataset)}
        matrix = sets[_choose(sets, key and key.lstrip("/"))]
        texts = {path: own[()] for path, own in sets.items() if own.dtype.kind in "OS"}
        return Archive(
            matrix[()], {**content.attrs, **matrix.parent.attrs, **texts, **matrix.attrs}
        )


def read_mat(file: Path, key: str | None) -> Archive:
    from pymatreader import read_mat  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"):  # of variables that we would not use
            content = read_mat(file)
    except (*DAMAGE, MatReadError) as error:
        raise FlycircuitError("it is cut short, or is not a MATLAB file") from error
    variables = dict(_fields(content))
    name = _choose(variables, key)
    values = variables[name]
    if values.ndim == 1 and (shape := _matlab_shape(file, name)) in (
        (len(values), 1),
        (1, len(values)),
    ):
        values = values.reshape(shape)
    if values.ndim > 2:  # MATLAB often has the stimuli last
        raise FlycircuitError(f"{name} has shape {values.shape}; save one row for each stimulus")
    has_objects = content.keys() & {"__function_workspace__", "#subsystem#"}
    fault = "it holds MATLAB strings or other objects, which are not read; save names with cellstr"
    return Archive(values, variables, fault if has_objects else "")


def _matlab_shape(file: Path, name: str) -> tuple[int, ...]:
    """The shape as saved. pymatreader squeezes an N × 1 and a 1 × N matrix alike."""
    variable, *fields = name.split(".")
    if matfile_version(str(file))[0] == 2:  # MATLAB 7.3 writes HDF5, transposed
        import h5py  # comes with pymatreader

        with h5py.File(file) as content:
            return getattr(content.get(name.replace(".", "/")), "shape", ())[::-1]
    value = loadmat(str(file), variable_names=[variable])[variable]
    for field in fields:
        value = value[field].flat[0]
    return value.shape


def read_vecs(file: Path) -> Vectors:
    """Each row is its length, and then its values."""
    kind, data = np.dtype(VECS[file.suffix.lower()]), np.fromfile(file, np.uint8)
    width = int.from_bytes(data[:4].tobytes(), "little")
    size = 4 + width * kind.itemsize
    if not width or len(data) % size:
        raise FlycircuitError(f"it is cut short in row {len(data) // size + 1}, or is damaged")
    rows = data.reshape(-1, size)
    uneven = np.flatnonzero((rows[:, :4] != rows[0, :4]).any(axis=1))
    if len(uneven):
        raise FlycircuitError(f"row {uneven[0] + 1} does not have the {width} values of the first")
    return numbered(rows[:, 4:].copy().view(kind))


def is_idx(file: Path) -> bool:
    with open_bytes(file) as stream:
        magic = stream.read(4)
    return len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _IDX and magic[3] > 0


def read_idx(file: Path) -> np.ndarray:
    """The array of an IDX file, as MNIST has, with a row for each item."""
    with open_bytes(file) as stream:
        data = stream.read()
    kind, start = np.dtype(_IDX[data[2]]), 4 + 4 * data[3]
    shape = [int.from_bytes(data[at : at + 4]) for at in range(4, start, 4)]
    if len(data) != start + math.prod(shape) * kind.itemsize:
        raise ValueError(f"it is cut short, or lacks the shape ({listed(shape)}) that it declares")
    values = np.frombuffer(data, kind, offset=start).astype(kind.newbyteorder("="))
    return values.reshape(shape[0], math.prod(shape[1:]))


def _fields(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, Mapping) and name != "#subsystem#":
            yield from _fields(value, f"{prefix}{name}.")
        elif not name.startswith("__"):
            yield prefix + name, value


def _choose(held: dict[str, Any], key: str | None) -> str:
    """The name of the one matrix, or that of `key`."""
    numeric = {n: v for n, v in held.items() if getattr(v, "dtype", np.dtype("O")).kind in "buifc"}
    matrices = [name for name, values in numeric.items() if values.ndim > 1]
    lists = [name for name, values in numeric.items() if values.ndim > 0]
    return chosen("array", key, matrices if matrices and key is None else lists)


def named_rows(archive: Archive, id_list: str | None, by_place: bool) -> Vectors:
    """Return the matrix, with the lists of text beside it that name its rows and its columns."""
    values = _rows(archive.matrix, by_place)
    texts = {name: _texts(value) for name, value in archive.beside.items() if _is_text(value)}
    down = [name for name in texts if len(texts[name]) == len(values)]
    across = [name for name in texts if len(texts[name]) == values.shape[1] and name != id_list]

    known = {name: sum(map(bool, anatomy(own))) / max(len(own), 1) for name, own in texts.items()}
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


def _texts(value: Any) -> list[str]:
    texts = (t.decode(errors="replace") if isinstance(t, bytes) else t for t in np.ravel(value))
    return [unquoted(str(text).strip()) for text in texts]


def _is_text(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return value.dtype.kind in "US" and value.ndim > 0
    items = value.ravel() if isinstance(value, np.ndarray) else value
    if not isinstance(items, list | np.ndarray):
        return False
    return all(isinstance(item, str | bytes) or _is_text(item) for item in items)


def _rows(values: Any, flatten: bool) -> np.ndarray:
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


# -- GloVe's and word2vec's files: each token and then its values, as unquoted text or binary.

_COUNTS = re.compile(rb"(\d{1,12}) (\d{1,9}) ?\r?\n")  # of words, and of values in each
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def word_layout(file: Path) -> tuple[int | None, int] | None:
    """The count of words that a header declares, and their width. None for any other table."""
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


def read_words(file: Path, count: int | None, width: int) -> Vectors:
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
    return Vectors(np.frombuffer(values).reshape(-1, width), _names(tokens))


def is_binary(file: Path) -> bool:
    """Whether word2vec's header is followed by raw floats. Its text has the same header."""
    with open_bytes(file) as stream:
        counts, start = _COUNTS.fullmatch(stream.readline(30)), stream.read(4096)
    # A few floats can look like text by chance, so the usual suffix counts too.
    return bool(counts and (suffix_of(file) == ".bin" or re.search(rb"[\x00-\x08]", start)))


def read_binary(file: Path) -> Vectors:
    """Each word is followed by a space and its float32 values, and by a newline or not."""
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
    return Vectors(values, _names(tokens))


def _names(tokens: list[bytes]) -> list[str]:
    return decoded(b"\n".join(tokens)).split("\n")


def _lines(file: Path) -> Iterator[tuple[int, bytes]]:
    """As bytes, which split only at ASCII's spaces. Tokens hold the others."""
    with open_bytes(file) as stream:
        lines = chain.from_iterable(map(bytes.splitlines, stream))  # at a lone \r too
        for number, line in enumerate(lines, start=1):
            if text := line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, text
