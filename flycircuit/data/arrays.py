"""Vectors from binary files: NumPy's, MATLAB's, IDX, and the .fvecs family."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io.matlab import MatReadError, loadmat, matfile_version
from scipy.sparse import issparse, load_npz

from flycircuit.data.opening import listed, open_bytes, short, warn
from flycircuit.data.vectors import Vectors, numbered
from flycircuit.errors import FlycircuitError, chosen
from flycircuit.memory import require_memory
from flycircuit.storage import DAMAGE

VECS = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
_IDX = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_OF_COLUMNS = re.compile("^cols?$|col_?names|column|feature|receptor|glomerul", re.IGNORECASE)


def read_npy(file: Path) -> Vectors:
    with file.open("rb") as stream:
        try:
            values = np.lib.format.read_array(stream, allow_pickle=False)
        except DAMAGE as error:
            raise FlycircuitError("it is cut short, or is not a .npy array of numbers") from error
    return numbered(_rows(file, values))


def read_npz(file: Path, key: str | None) -> Vectors:
    arrays = {}
    try:
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            if {"format", "shape", "data"} <= set(archive):
                arrays = {"data": load_npz(file)}
                return _named(file, arrays[_choose(arrays, key)], {})
            for name in archive:
                try:
                    arrays[name] = archive[name]
                except ValueError:  # Python objects, whose unpickling could run any code
                    warn(file, [f"{name} is no plain array, and is left out; save text as str"])
    except FlycircuitError:
        raise
    except DAMAGE as error:
        raise FlycircuitError("it is cut short, or is not a .npz archive") from error
    return _named(file, arrays[_choose(arrays, key)], arrays)


def read_mat(file: Path, key: str | None) -> Vectors:
    from pymatreader import read_mat  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"):  # of variables that we would not use
            variables = dict(_fields(read_mat(file)))
    except (*DAMAGE, MatReadError) as error:
        raise FlycircuitError("it is cut short, or is not a MATLAB file") from error
    name = _choose(variables, key)
    values = variables[name]
    if values.ndim == 1 and (shape := _matlab_shape(file, name)) in (
        (len(values), 1),
        (1, len(values)),
    ):
        values = values.reshape(shape)
    return _named(file, values, variables, flatten=False)  # MATLAB often has the stimuli last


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
        if isinstance(value, Mapping):
            yield from _fields(value, f"{prefix}{name}.")
        elif not name.startswith("__"):
            yield prefix + name, value


def _choose(held: dict[str, Any], key: str | None) -> str:
    """The name of the one matrix, or that of `key`."""
    numeric = {n: v for n, v in held.items() if getattr(v, "dtype", np.dtype("O")).kind in "buifc"}
    matrices = [name for name, values in numeric.items() if values.ndim > 1]
    lists = [name for name, values in numeric.items() if values.ndim > 0]
    return chosen("array", key, matrices if matrices and key is None else lists)


def _named(file: Path, matrix: Any, held: dict[str, Any], flatten: bool = True) -> Vectors:
    """The matrix, with the lists of text in the file that name its rows and its columns."""
    values = _rows(file, matrix, flatten)
    texts = {name: _texts(value) for name, value in held.items() if _is_text(value)}
    across = [n for n in texts if _OF_COLUMNS.search(n) and len(texts[n]) == values.shape[1]]
    down = [n for n in texts if n not in across and len(texts[n]) == len(values)]
    columns = texts[across[0]] if across else None
    if not down:
        return numbered(values, columns)
    source = min(down, key=lambda n: (n.lower() != "names", "name" not in n.lower()))
    if source.lower() != "names" and (len(down) > 1 or len(values) == values.shape[1]):
        warn(file, [f"{source} is taken for the names of the rows"])
    return Vectors(values, texts[source], columns=columns)


def _texts(value: Any) -> list[str]:
    texts = (t.decode(errors="replace") if isinstance(t, bytes) else t for t in np.ravel(value))
    return [str(text).strip() for text in texts]


def _is_text(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return value.dtype.kind in "US"
    return isinstance(value, list | np.ndarray) and all(isinstance(v, str) for v in value)


def _rows(file: Path, values: Any, flatten: bool = True) -> np.ndarray:
    if issparse(values):
        require_memory(math.prod(values.shape) * values.dtype.itemsize, "making it dense")
        values = values.toarray()
    if values.dtype.kind not in "buif" or not (values.size and 0 < values.ndim <= 2 + 9 * flatten):
        raise FlycircuitError(
            f"it holds {short(values.dtype)} of shape {values.shape}, where numbers are needed, "
            "with one row for each stimulus"
        )
    rows = values.reshape(len(values) if values.ndim > 1 else 1, -1)
    if values.ndim != 2:
        warn(file, [f"its shape {values.shape} is read as {rows.shape}, stimuli × features"])
    return rows
