"""Read a Feather or Parquet table a batch at a time, since a whole brain's has 10^8 rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from flycircuit.data.rows import HEAD, Row
from flycircuit.errors import FlycircuitError

SUFFIXES = (".feather", ".arrow", ".ipc", ".ftr", ".parquet", ".pq")


@dataclass
class Sieve:
    """Passes the rows that have one of `ids` in one column, or a wanted type in another."""

    id_column: int
    ids: set[str]
    type_column: int | None
    is_wanted: Callable[[str], bool]
    stopped: int = 0  # rows so far

    def passes(self, cells: list[str]) -> bool:
        cell = cells[self.id_column]
        if cell in self.ids or not cell.isdecimal():  # anything odd gets a closer look
            return True
        if self.type_column is not None and self.is_wanted(cells[self.type_column].strip()):
            return True
        self.stopped += 1
        return False


class ArrowSheet:
    """A table as a sheet of text, whose headings are line 1."""

    separator = "\t"

    def __init__(self, file: Path) -> None:
        self._file, self._is_parquet = str(file), file.suffix.lower() in (".parquet", ".pq")
        try:
            schema = (
                parquet.read_schema(file) if self._is_parquet else pa.ipc.open_file(file).schema
            )
        except pa.ArrowException as error:
            kind = "Parquet" if self._is_parquet else "Feather 2"
            raise FlycircuitError(f"it is cut short, or is no {kind} file") from error
        # pandas stores a DataFrame's index last, where a text file has it first.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self._stored = schema.names
        self._names = sorted(schema.names, key=lambda name: name not in index)

    def rows(self) -> Iterator[Row]:
        """The first rows, by which the table's layout is judged."""
        yield Row(1, ["" if name.startswith("__index_") else name.strip() for name in self._names])
        batch: Any = next((batch for batch in self._batches(self._names) if len(batch)), {})
        columns = [_texts(batch[name][:HEAD]) for name in self._names if batch]
        for line, cells in enumerate(zip(*columns, strict=True), start=2):
            yield Row(line, list(cells))

    def chunks(self, columns: Mapping[str, int], sieves: Sequence[Sieve]) -> Iterator[pd.DataFrame]:
        """These columns of the rows that pass every sieve, as text that is indexed by line."""
        names = {name: self._names[c] for name, c in columns.items()}
        tests, line = [self._test(sieve) for sieve in sieves], 2
        texts: dict[str, list[str]] = {name: [] for name in names}
        lines: list[int] = []
        for batch in self._batches(list(dict.fromkeys(names.values()))):
            kept = np.arange(line, line := line + len(batch))
            batch = batch.cast(pa.schema(map(_filterable, batch.schema)))
            for sieve, test in zip(sieves, tests, strict=True):
                passes = test(batch)
                sieve.stopped += len(batch) - int(passes.sum())
                batch, kept = batch.filter(passes), kept[passes]
            lines += kept.tolist()
            for name, stored in names.items():
                texts[name] += _texts(batch[stored])
            if len(lines) > 100_000:
                yield pd.DataFrame(texts, lines, dtype=object)
                texts, lines = {name: [] for name in names}, []
        yield pd.DataFrame(texts, lines, dtype=object)

    def _batches(self, names: list[str]) -> Iterator[Any]:
        with pa.OSFile(self._file) as source:
            if self._is_parquet:
                yield from parquet.ParquetFile(source).iter_batches(columns=names)
                return
            fields = sorted(map(self._stored.index, names))
            reader = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=fields))
            yield from map(reader.get_batch, range(reader.num_record_batches))

    def _test(self, sieve: Sieve) -> Callable[[Any], np.ndarray]:
        """The sieve as a test of a whole batch."""
        numbers = [int(cell) for cell in sieve.ids if cell.isdecimal() and int(cell) < 2**63]
        integers, strings = pa.array(numbers, pa.int64()), pa.array(sieve.ids, pa.string())

        def test(batch: Any) -> np.ndarray:
            ids = batch[self._names[sieve.id_column]]
            if pa.types.is_integer(ids.type):
                passes = compute.is_in(ids.cast(pa.int64()), integers)
            elif pa.types.is_floating(ids.type):  # those that have lost digits are refused later
                passes = pa.array(np.isin(values := np.asarray(ids), numbers) | (values > 2**53))
            else:
                passes = compute.is_in(ids.cast(pa.string()), strings)
            if sieve.type_column is not None:
                types = batch[self._names[sieve.type_column]].cast(pa.string())
                wanted = pa.array(filter(sieve.is_wanted, _texts(types.unique())), pa.string())
                passes = compute.or_(
                    passes, compute.is_in(compute.utf8_trim_whitespace(types), wanted)
                )
            return passes.to_numpy(zero_copy_only=False)

        return test


def _filterable(field: Any) -> Any:
    """Polars writes text as views, which pyarrow cannot filter."""
    if pa.types.is_dictionary(field.type) and pa.types.is_string_view(field.type.value_type):
        return field.with_type(pa.dictionary(field.type.index_type, pa.string()))
    return field.with_type(pa.string()) if pa.types.is_string_view(field.type) else field


def _texts(column: Any) -> list[str]:
    return ["" if value is None else str(value).strip() for value in column.to_pylist()]
