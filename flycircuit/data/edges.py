"""Read a connectome's PN to KC synapses, and leave out whatever else was exported with them."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

from flycircuit.data import exports
from flycircuit.data.cell_types import typed
from flycircuit.data.edge_matrix import read_matrix
from flycircuit.data.headings import plain, says_id, says_label
from flycircuit.data.opening import listed, reading, short
from flycircuit.data.records import Records, as_names, find_records, has_headings, missing_headings
from flycircuit.data.rows import open_sheet
from flycircuit.errors import FlycircuitError

_PN, _KC = ("pn_id", "pn"), ("kc_id", "kc")
_HEADINGS = {
    "pn_id": _PN + exports.PRE,
    "kc_id": _KC + exports.POST,
    "glomerulus": ("glomerulus", "glom"),
    "pn_type": ("pn_type", *exports.PRE_TYPE),
    "kc_type": ("kc_type", *exports.POST_TYPE),
}
_COLUMNS = ["pn_id", "kc_id", "synapses", "glomerulus", "kc_type"]
_NEEDS_TYPES = (
    "it needs a glomerulus column, a pn_type such as DM1_lPN, or a file of such types in "
    "wiring.cell_types, as Codex's consolidated_cell_types.csv.gz is"
)


def read_pn_kc(
    source: str, cells: pd.DataFrame | None = None, synapse_column: str | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each PN to KC line, and notes on what was dropped.

    The columns are pn_id, kc_id, synapses, glomerulus and kc_type. `cells` are the cell types.
    """
    file = exports.wiring_file(source, "pn_kc")
    with reading(file):
        sheet = open_sheet(file)
        records = find_records(sheet, has_headings(_HEADINGS["pn_id"], _HEADINGS["kc_id"]))
        if records is not None:
            table, notes = _read_list(records, cells, synapse_column)
        elif matrix := read_matrix(sheet, cells, _HEADINGS):
            if synapse_column is not None:
                raise FlycircuitError("it is a matrix, so leave wiring.synapse_column out")
            table, dropped = _pn_to_kc([matrix.edges], cells)
            notes = matrix.notes + _report(dropped)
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
    has_pn_types = bool(columns.keys() & {"glomerulus", "pn_type"})
    if not has_pn_types and cells is None:
        raise FlycircuitError(f"{_NEEDS_TYPES}; its headings are {listed(records.header)}")
    if (counts := _count_column(records, synapse_column, columns.values())) is not None:
        columns["synapses"] = counts

    # A heading such as kc_id vouches for its cells, as does a list that has no types to go by.
    pn_vouched = records.find([*_PN, "pn_type"]) is not None
    kc_vouched = records.find([*_KC, "kc_type"]) is not None
    is_untyped = not kc_vouched and "kc_type" not in columns and cells is None
    kc_vouched |= is_untyped

    only = None
    if cells is not None and not (has_pn_types or pn_vouched):
        only = "pn_id", cells.index[(cells["kind"] == "PN") | (cells["glomerulus"] != "")]
    connections = exports.Connections(records, columns, only)
    chunks = (chunk.assign(pn_vouched=pn_vouched, kc_vouched=kc_vouched) for chunk in connections)
    table, dropped = _pn_to_kc(chunks, cells)
    dropped["from other cells than PNs"] += connections.passed_over
    notes = _report(dropped)
    if counts is not None and synapse_column is None:
        notes += _rival_counts(records, counts)
    if counts is not None and _is_repeated(table):
        notes.append("most of its rows are listed more than once, and their counts are added up")
    if is_untyped and (notes or "glomerulus" not in columns):  # a raw export, by the look of it
        notes.append(
            "every target of a PN is taken for a KC; give their types in wiring.cell_types, or "
            "head their ids kc_id if that is right"
        )
    return table, notes


def _count_column(records: Records, named: str | None, used: Iterable[int]) -> int | None:
    """The column of synapse counts, or None if each row is one synapse."""
    column = records.find(exports.COUNTS if named is None else [named])
    if column is not None or (named or "").casefold() == "rows":
        return column
    if named is not None:
        raise FlycircuitError(
            f"there is no column {short(named)!r} for wiring.synapse_column; its headings are "
            f"{listed(records.header)}"
        )
    candidates = [
        heading or f"column {c + 1}"
        for c, heading in enumerate(records.header)
        if c not in used and records.has_numbers(c)
        if plain(heading) in ("no", "nr") or not (says_id(heading) or says_label(heading))
        if c > 0 or plain(heading) not in ("", "index", "unnamed0", "no", "nr")  # numbers the rows
    ]
    if candidates:
        raise FlycircuitError(
            f"no heading is known as a count of synapses, but there are numbers in "
            f"{listed(candidates)}; name the count in wiring.synapse_column, or set that to "
            '"rows" if each row is one synapse'
        )
    return None


def _rival_counts(records: Records, used: int) -> list[str]:
    """A "weight" beside a "count" may be a share of the KC's input, and no count at all."""
    known = records.find_all({name: [name] for name in exports.COUNTS}).values()
    if rivals := [records.header[c] for c in known if c != used]:
        return [
            f"the counts are those of {records.header[used]}, and not of {listed(rivals)}; choose "
            "with wiring.synapse_column"
        ]
    return []


def _is_repeated(edges: pd.DataFrame) -> bool:
    """As when two exports overlap. A pair's counts in two regions are equal only if small."""
    strong = edges[edges["synapses"] > 2]
    return bool(strong.duplicated(["pn_id", "kc_id", "synapses"], keep=False).mean() > 0.5)


def _pn_to_kc(
    chunks: Iterable[pd.DataFrame], cells: pd.DataFrame | None
) -> tuple[pd.DataFrame, Counter[str]]:
    """The edges from a PN to a KC, and how many others there were of each sort."""
    kept, dropped, targets = [], Counter[str](), set()
    for chunk in chunks:
        table = typed(typed(chunk, "pn", cells), "kc", cells)
        if "glomerulus" in table:
            glomeruli = as_names(table["glomerulus"])
            table["pn_vouched"] |= glomeruli != ""
        else:
            glomeruli = table["pn_type"].str.replace(r"_.*|\.\d+$", "", regex=True)
            glomeruli = glomeruli.mask(glomeruli.str.fullmatch("(?i)(AL|u|m)?PNs?"), "")
            if cells is not None:
                listed_as = cells["glomerulus"].reindex(table["pn_id"], fill_value="").to_numpy()
                glomeruli = glomeruli.mask(listed_as != "", listed_as)
                table["pn_vouched"] |= listed_as != ""
        table["glomerulus"] = glomeruli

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
