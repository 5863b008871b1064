"""Read a user's file of vectors."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from flycircuit.data import arrays
from flycircuit.data.arrays import is_binary, read_binary, read_words, word_layout
from flycircuit.data.spike_times import holds_spikes
from flycircuit.data.tables import TableOptions, read_table
from flycircuit.data.text import TEXT, WORKBOOKS, open_sheet
from flycircuit.data.vectors import (
    REMEDIES,
    Vectors,
    mend_gaps,
    numbered,
    reading,
    refuse_gaps,
    short,
    suffix_of,
)
from flycircuit.support.errors import FlycircuitError

_FOR_ALL = ("missing", "by_place")
_FOR_NAMES = (*_FOR_ALL, "skip", "keep", "id_column", "columns")
_OPTIONS = {
    "text": (*_FOR_NAMES, "header", "decimal"),
    "workbook": (*_FOR_NAMES, "header", "decimal", "key"),
    **dict.fromkeys(("npz", "mat", "hdf5"), (*_FOR_NAMES, "key")),
    **dict.fromkeys(("npy", "vecs", "idx", "word2vec"), _FOR_ALL),
}
_BY_SUFFIX = {".npy": "npy", ".npz": "npz", ".mat": "mat", ".h5": "hdf5", ".hdf5": "hdf5"}
_BY_SUFFIX |= dict.fromkeys(arrays.VECS, "vecs") | dict.fromkeys(WORKBOOKS, "workbook")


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
        A warning counts them. By default a gap is refused.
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
    if missing not in (None, *REMEDIES):
        choices = ", ".join(REMEDIES)
        raise FlycircuitError(f"missing must be one of {choices}, not {short(missing)!r}")
    id_column = None if id_column is None else str(id_column)
    options = TableOptions(_names(skip), _names(keep), id_column, _names(columns))
    arguments = {"key": key, "header": header, "decimal": decimal, **vars(options)}
    used = [name for name, value in arguments.items() if value not in (None, ())]

    def finished(vectors: Vectors, source: object) -> Vectors:
        if missing is not None:
            vectors = mend_gaps(vectors, missing, source)
        refuse_gaps(vectors)
        return replace(vectors, columns=None) if by_place else vectors

    if not isinstance(path, str | PathLike):
        if idle := [name for name in used if name not in _FOR_NAMES]:
            raise FlycircuitError(f"{idle[0]} does not apply to a DataFrame; leave it out")
        return finished(_chosen(path, options), "the DataFrame")

    file = Path(path)
    with reading(file):
        kind = _kind(file)
        if kind is None:
            is_packed = file.suffix.lower() in (".gz", ".zip", ".bz2", ".xz")
            remedy = "unpack it first" if is_packed else "save it as .csv or .npy"
            raise FlycircuitError(f"this kind of file cannot be read; {remedy}")
        if idle := [name for name in used if name not in _OPTIONS[kind]]:
            raise FlycircuitError(f"{idle[0]} does not apply to this kind of file; leave it out")

        if kind == "text" and not (used or missing) and (layout := word_layout(file)):
            vectors = read_words(file, *layout)
        elif kind in ("text", "workbook"):
            sheet = open_sheet(file, decimal, key)
            if not options.columns and holds_spikes(sheet):
                raise FlycircuitError(
                    "it holds spike times, and no row for each stimulus; give it to simulate "
                    "(read_pn_spikes in Python), or name its features with --columns (columns=)"
                )
            vectors = read_table(sheet, options, header, decimal, keep_gaps=missing is not None)
        else:
            vectors = _read_binary(file, kind, key, id_column, by_place)
            if vectors.columns or skip or keep or columns:
                vectors = _chosen(vectors, replace(options, id_column=None))
        return finished(vectors, file)


def options_for(file: Path) -> tuple[str, ...]:
    """The arguments of `read_vectors` that this kind of file takes."""
    try:
        kind = _kind(file)
    except (OSError, EOFError, zlib.error):  # reading it will say what is wrong
        kind = _kind_by_suffix(file)
    return _OPTIONS[kind] if kind else ()


def _names(names: Sequence[str] | None) -> tuple[str, ...]:
    if names is None:
        return ()
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _kind(file: Path) -> str | None:
    if arrays.is_idx(file):
        return "idx"
    return "word2vec" if is_binary(file) else _kind_by_suffix(file)


def _kind_by_suffix(file: Path) -> str | None:
    return "text" if suffix_of(file) in TEXT else _BY_SUFFIX.get(file.suffix.lower())


def _chosen(table: Any, options: TableOptions) -> Vectors:
    """Choose the features and the rows of a DataFrame, or of an array that has names."""
    import pandas as pd  # slow to import

    from flycircuit.data.tables import read_frame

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
    return read_frame(table, options)


def _read_binary(
    file: Path, kind: str, key: str | None, id_column: str | None, by_place: bool
) -> Vectors:
    match kind:
        case "idx":
            return numbered(arrays.read_idx(file))
        case "word2vec":
            return read_binary(file)
        case "vecs":
            return arrays.read_vecs(file)
    readers = {"npz": arrays.read_npz, "mat": arrays.read_mat, "hdf5": arrays.read_hdf5}
    archive = readers[kind](file, key) if kind in readers else arrays.read_npy(file)
    return arrays.named_rows(archive, id_column, by_place)
