"""What the edge lists of FlyWire, Codex, neuPrint, MaleCNS and BANC have in common."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path

import pandas as pd

from flycircuit.data.arrow import Sieve
from flycircuit.data.headings import plain, says_id, says_label
from flycircuit.data.numbers import rough_numbers
from flycircuit.data.opening import listed, reading, short
from flycircuit.data.records import Records, as_counts, as_ids, open_table
from flycircuit.data.rows import HEAD
from flycircuit.errors import FlycircuitError

PRE = ("pre", "presynaptic", "source", "from", "upstream")
POST = ("post", "postsynaptic", "target", "to", "downstream")
REGIONS = ("neuropil", "roi", "region", "primary_post")
# Those of neuPrint that hold others, where PNs, KCs and APL meet.
_OUTER_REGIONS = r"(?:MB|MB\(\+ACA\)|SNP|INP|VLNP)(?:\([LR]\))?|CentralBrain|hemibrain"
_SURE_COUNTS = ("synapses", "syn_count", "n_synapses", "n_syn", "synapse_count", "num_synapses")
COUNTS = (*_SURE_COUNTS, "weight", "count", "connectivity")
_NOUNS = {
    "id": ("id", "root_id", "pt_root_id", "body_id", "body", "root", "neuron", "neuron_id", ""),
    "type": ("type", "cell_type", "primary_type"),
    "instance": ("instance",),
    "side": ("side", "soma_side", "hemisphere", "soma_hemisphere", "lr"),
}


def headings_of(cell: str, words: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Spell the headings of one end of an edge, such as kc_id, post_root_id and type_post."""
    return {
        f"{cell}_{column}": tuple(
            heading
            for ends in ([cell], words)
            for noun in nouns
            for end in ends
            for heading in (f"{end}_{noun}", f"{noun}_{end}")
        )
        for column, nouns in _NOUNS.items()
    }


def wiring_file(source: str, bundled: str) -> Path:
    """The user's file, or for "flywire" the bundled table of this name."""
    if source.lower() == "flywire":
        return Path(__file__).with_name(f"flywire_{bundled}.csv")
    return Path(source).expanduser()


def vouches(records: Records, cell: str) -> bool:
    """Whether a heading such as kc_id or pn_type says what kind all the cells at one end are."""
    headings = headings_of(cell, ())
    return records.find(headings[f"{cell}_id"] + headings[f"{cell}_type"]) is not None


def first_cells(file: Path) -> set[str]:
    """Collect the cells of a table's first rows, which show the release that its ids are of."""
    with reading(file):
        return {cell for row in islice(open_table(file).rows(), HEAD) for cell in row.cells}


def count_column(records: Records, named: str | None, used: Iterable[int]) -> int | None:
    """Find the column of synapse counts, or None if each row is one synapse."""
    if named is not None:
        if (column := records.find([named])) is None and named.casefold() != "rows":
            raise FlycircuitError(
                f"there is no column {short(named)!r} for wiring.synapse_column; its headings are "
                f"{listed(records.header)}"
            )
        return column

    def is_whole(c: int) -> bool:  # a "weight" may be a share of the KC's input
        return not (rough_numbers([row[c] for row in records.first_rows if row[c:]]) % 1).any()

    sure, known = (
        list(records.find_all({name: [name] for name in names}).values())
        for names in (_SURE_COUNTS, COUNTS)
    )
    if len(sure) == 1 or (len(known) == 1 and is_whole(known[0])):
        return (sure or known)[0]
    candidates = [records.header[c] for c in known] or [
        heading or f"column {c + 1}"
        for c, heading in enumerate(records.header)
        if c not in used and records.has_numbers(c)
        if plain(heading) in ("no", "nr") or not (says_id(heading) or says_label(heading))
        if c > 0 or plain(heading) not in ("", "index", "unnamed0", "no", "nr")  # numbers the rows
    ]
    if candidates:
        raise FlycircuitError(
            f"no one column is surely the count of synapses, but there are numbers in "
            f"{listed(candidates)}; name the count in wiring.synapse_column, or set that to "
            '"rows" if each row is one synapse'
        )
    return None


def connections(
    records: Records, columns: Mapping[str, int], sieves: Sequence[Sieve] = ()
) -> Iterator[pd.DataFrame]:
    """Yield the rows of an edge list in chunks, with their ids and counts checked."""
    if not records.first_rows:
        raise FlycircuitError("it lists no edges")
    headings = {name: short(records.header[c]) for name, c in columns.items()}  # for messages
    for table in records.chunks(columns, sieves):
        for name in table.columns.intersection(["pn_id", "kc_id", "apl_id"]):
            table[name] = as_ids(table[name].rename(headings[name]))
        if "synapses" in table:
            counts = table["synapses"].rename(headings["synapses"])
            yield table.assign(synapses=as_counts(counts, records.sheet.separator))
        else:
            yield table.assign(synapses=1.0)


def refuse_repeats(edges: pd.DataFrame) -> None:
    """Refuse exports that overlap. A pair's counts in two claws are seldom equal unless small."""
    strong = edges[edges["synapses"] > 2]
    cells = list(edges.columns.intersection(["pn_id", "kc_id", "apl_id"]))
    pair = [*cells, "region"] if "region" in edges else cells
    if "region" in edges:
        is_outer = edges["region"].str.fullmatch(_OUTER_REGIONS)
        parts = is_outer.groupby([edges[cell] for cell in cells]).transform("size")
        if len(outer := edges["region"][is_outer & (parts > 1)]):
            raise FlycircuitError(
                f"line {outer.index[0]} counts the synapses in {outer.iloc[0]}, which holds other "
                "regions of the list; export only the primary regions, so that none counts twice"
            )
    is_repeat = strong.duplicated([*pair, "synapses"])
    if is_repeat.sum() > strong.duplicated(pair).sum() / 2:
        raise FlycircuitError(
            f"{is_repeat.sum():,} rows, such as line {is_repeat.idxmax()}, have the cells and the "
            "count of an earlier one; delete them if they are repeats, or else add up each pair's "
            "counts in one row"
        )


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
