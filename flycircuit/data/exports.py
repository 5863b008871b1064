"""What the edge lists of FlyWire, Codex and neuPrint have in common."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path

import pandas as pd

from flycircuit.data.opening import short
from flycircuit.data.records import Records, as_counts, as_ids
from flycircuit.errors import FlycircuitError

PRE = ("pre", "pre_id", "pre_root_id", "pre_pt_root_id", "bodyid_pre", "source", "from")
POST = ("post", "post_id", "post_root_id", "post_pt_root_id", "bodyid_post", "target", "to")
PRE_TYPE = ("type_pre", "pre_type", "pre_cell_type", "cell_type_pre", "source_type", "from_type")
POST_TYPE = ("type_post", "post_type", "post_cell_type", "cell_type_post", "target_type", "to_type")
COUNTS = ("synapses", "syn_count", "n_synapses", "weight", "count", "n_syn", "synapse_count")


def wiring_file(source: str, bundled: str) -> Path:
    """The user's file, or for "flywire" the bundled table of this name."""
    if source.lower() == "flywire":
        return Path(__file__).with_name(f"flywire_{bundled}.csv")
    return Path(source).expanduser()


class Connections:
    """The rows of an edge list in chunks, with their ids and counts checked.

    A whole brain has millions of rows. Given `only`, a column and its ids, rows with another
    id there are passed over before any work is spent on them, and counted in `passed_over`.
    """

    def __init__(
        self,
        records: Records,
        columns: Mapping[str, int],
        only: tuple[str, Iterable[str]] | None = None,
    ) -> None:
        self.records, self.columns, self.passed_over = records, columns, 0
        self._column = columns[only[0]] if only else None
        self._wanted = set(only[1]) if only else set()

    def __iter__(self) -> Iterator[pd.DataFrame]:
        if not self.records.first_rows:
            raise FlycircuitError("it lists no edges")
        keep = None if self._column is None else self._keep
        for table in self.records.chunks(self.columns, keep):
            for name in table.columns.intersection(["pn_id", "kc_id", "apl_id"]):
                table[name] = as_ids(self._as_headed(table, name))
            if "synapses" not in table:
                yield table.assign(synapses=1.0)
            else:
                counts = self._as_headed(table, "synapses")
                yield table.assign(synapses=as_counts(counts, self.records.sheet.separator))

    def _as_headed(self, table: pd.DataFrame, name: str) -> pd.Series:
        """The column under the file's own heading, for messages."""
        return table[name].rename(short(self.records.header[self.columns[name]]))

    def _keep(self, cells: list[str]) -> bool:
        assert self._column is not None
        cell = cells[self._column] if len(cells) == len(self.records.header) else ""
        if cell in self._wanted or not cell.isdecimal():  # anything odd gets a closer look
            return True
        self.passed_over += 1
        return False


def as_double(cell_id: str) -> float | None:
    """The double that an id rounds to. None if it is text, or is short enough to survive one."""
    return float(cell_id) if cell_id.isdecimal() and 16 <= len(cell_id) <= 20 else None


def refuse_all_rounded(ids: set[str]) -> None:
    """A few true ids in a hundred look rounded, so four or more do not all do so by chance."""
    if len(ids) >= 4 and all(map(may_be_rounded, ids)):
        raise FlycircuitError(
            f"its ids, such as {min(ids)}, are all rounded as a double rounds them, which merges "
            "cells; export the ids again, as text"
        )


def may_be_rounded(cell_id: str) -> bool:
    """Whether a double prints so: in full, by its shortest digits, or by a spreadsheet's 15."""
    double = as_double(cell_id)
    if double is None or double <= 2**57:  # below that, too many true ids are doubles
        return False
    return int(cell_id) in (int(double), int(Decimal(repr(double))), int(Decimal(f"{double:.15g}")))
