"""Read a connectome's PN to KC synapses, and leave out whatever else was exported with them."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from flycircuit.data import exports
from flycircuit.data.cell_types import (
    each,
    first_of,
    glomerulus_of,
    side_columns,
    side_in,
    sieve_for,
    typed,
)
from flycircuit.data.edge_matrix import read_matrix
from flycircuit.data.opening import listed, reading, short
from flycircuit.data.records import (
    Records,
    as_names,
    find_records,
    has_headings,
    missing_headings,
    open_table,
)
from flycircuit.errors import FlycircuitError

_HEADINGS = exports.headings_of("pn", exports.PRE) | exports.headings_of("kc", exports.POST)
_HEADINGS["kc_side"] += ("side", "hemisphere", "soma_side", "lr")
_HEADINGS |= {"glomerulus": ("glomerulus", "glom"), "region": exports.REGIONS}
_COLUMNS = ["pn_id", "kc_id", "synapses", "glomerulus", "is_renamed", "pn_type", "kc_type"]
_COLUMNS += ["region", "side"]
_NEEDS_TYPES = (
    "it needs a glomerulus column, a pn_type such as DM1_lPN, or a file of such types in "
    "wiring.cell_types, as Codex's consolidated_cell_types.csv.gz is"
)


def read_pn_kc(
    file: Path, cells: pd.DataFrame | None = None, synapse_column: str | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each PN to KC line, and notes on what was dropped.

    `side` is the KC's, as far as the line shows it. `cells` are the cell types.
    """
    with reading(file):
        sheet = open_table(file)
        records = find_records(sheet, has_headings(_HEADINGS["pn_id"], _HEADINGS["kc_id"]))
        if records is not None:
            table, notes = _read_list(records, cells, synapse_column)
        elif (matrix := read_matrix(sheet, cells, _HEADINGS)) is not None:
            if synapse_column is not None:
                raise FlycircuitError("it is a matrix, so leave wiring.synapse_column out")
            table, dropped = _pn_to_kc([matrix], cells)
            notes = _report(dropped)
        else:
            raise missing_headings(
                sheet,
                "pn_id and kc_id (or pre and post), nor is it a matrix of KCs and of PNs with "
                "types, in its labels or in wiring.cell_types",
            )
        _check(table)
        return table, notes


def _read_list(
    records: Records, cells: pd.DataFrame | None, synapse_column: str | None
) -> tuple[pd.DataFrame, list[str]]:
    columns = records.find_all(_HEADINGS)
    for heading, c in side_columns(records).items():
        is_of_pn = re.search("pn|pre(?!d)|source|from|upstream", heading)
        columns.setdefault("pn_side" if is_of_pn else "kc_side", c)
    if not columns.keys() & {"glomerulus", "pn_type", "pn_instance"} and cells is None:
        raise FlycircuitError(f"{_NEEDS_TYPES}; its headings are {listed(records.header)}")
    if (counts := exports.count_column(records, synapse_column, columns.values())) is not None:
        columns["synapses"] = counts

    # A heading such as kc_id vouches for its cells, as does a list that has no types to go by.
    pn_vouched, kc_vouched = exports.vouches(records, "pn"), exports.vouches(records, "kc")
    is_untyped = not (kc_vouched or columns.keys() & {"kc_type", "kc_instance"}) and cells is None
    kc_vouched |= is_untyped

    sieves = {}
    if not (pn_vouched or "glomerulus" in columns):
        sieves["from other cells than PNs"] = sieve_for("pn", columns, cells)
        if not kc_vouched:
            sieves["to other cells than KCs"] = sieve_for("kc", columns, cells)
    rows = exports.connections(records, columns, list(sieves.values()))
    chunks = (chunk.assign(pn_vouched=pn_vouched, kc_vouched=kc_vouched) for chunk in rows)
    table, dropped = _pn_to_kc(chunks, cells)
    dropped.update({sort: sieve.stopped for sort, sieve in sieves.items()})
    exports.refuse_repeats(table)
    if is_untyped and (dropped.total() or "glomerulus" not in columns):  # as a raw export is
        raise FlycircuitError(
            "nothing tells which of the PNs' targets are KCs; give their types in a column "
            "type_post or in wiring.cell_types, or head their ids kc_id if all are KCs"
        )
    return table, _report(dropped)


def _pn_to_kc(
    chunks: Iterable[pd.DataFrame], cells: pd.DataFrame | None
) -> tuple[pd.DataFrame, Counter[str]]:
    """The edges from a PN to a KC, and how many others there were of each sort."""
    kept, dropped, targets = [], Counter[str](), set()
    for chunk in chunks:
        table = typed(typed(chunk, "pn", cells), "kc", cells).assign(is_renamed=False)
        if "glomerulus" in table:
            glomeruli = as_names(table["glomerulus"])
            table["pn_vouched"] |= glomeruli != ""
        else:
            glomeruli = each(glomerulus_of, table["pn_type"])
            if cells is not None:
                listed_as = cells["glomerulus"].reindex(table["pn_id"], fill_value="").to_numpy()
                glomeruli = glomeruli.mask(listed_as != "", listed_as)
                table["pn_vouched"] |= listed_as != ""
                table["is_renamed"] = table["pn_id"].isin(cells.index[cells["is_renamed"]])
        table["glomerulus"] = glomeruli
        table["region"] = table.get("region", pd.Series("", table.index, dtype=object))
        table["side"] = _side_of_kc(table)

        from_pn = (table["pn_kind"] == "PN") | (table["pn_vouched"] & (table["pn_kind"] == ""))
        to_kc = (table["kc_kind"] == "KC") | (table["kc_vouched"] & (table["kc_kind"] == ""))
        is_edge = table["synapses"] > 0
        dropped["from other cells than PNs"] += int((is_edge & ~from_pn).sum())
        dropped.update(table["kc_type"][is_edge & from_pn & ~to_kc].map("to {}".format))
        kept.append(table.loc[from_pn & to_kc, _COLUMNS])
        targets.update(table["kc_id"][from_pn])

    exports.refuse_all_rounded(targets)
    edges = pd.concat(kept)
    if edges.empty:
        raise FlycircuitError(
            "no edge is from a PN to a KC. A PN has a type such as DM1_lPN, and a KC one such as "
            "KCg-m; if all your cells are such, head their ids pn_id and kc_id. Any "
            "wiring.cell_types must have the same ids, of one release and not rounded"
        )
    return edges, dropped


def _side_of_kc(edges: pd.DataFrame) -> pd.Series:
    """A KC is on the side of its synapses and of its PNs, except those that cross the midline."""
    regions, types = edges["region"], edges["pn_type"]
    by_region = each(side_in, regions).mask(regions.str.contains("[bg]'?L|_ML|CRE"), "")
    by_pn = edges["pn_side"].mask(types.str.contains("(?:i[lv]|sm)2?PN"), "")
    return first_of(edges["kc_side"], by_region, by_pn)


def _report(dropped: Counter[str]) -> list[str]:
    sorts = [
        f"{count:,} {'to cells of no type' if sort == 'to ' else sort}"
        for sort, count in dropped.most_common()
        if count
    ]
    if not sorts:
        return []
    more = f" and {len(sorts) - 6:,} more sorts" if len(sorts) > 6 else ""
    shown = ", ".join(map(short, sorts[:6])) + more
    return [f"dropped {dropped.total():,} rows that are not from a PN to a KC ({shown})"]


def _check(table: pd.DataFrame) -> None:
    if (table["glomerulus"] == "").all():
        raise FlycircuitError(f"none of its PNs has a glomerulus; {_NEEDS_TYPES}")
    pns = table.drop_duplicates(["pn_id", "glomerulus"])
    twice = pns["pn_id"][pns["pn_id"].duplicated()]
    if len(twice):
        first, second, *_ = pns["glomerulus"][pns["pn_id"] == twice.iloc[0]]
        raise FlycircuitError(
            f"PN {short(twice.iloc[0])} is listed with more than one glomerulus: "
            f"{short(first)!r}, {short(second)!r}"
        )
