"""Read the synapses between KCs and APL, and match their ids to those of the edge list."""

from pathlib import Path

import pandas as pd

from flycircuit.data import exports
from flycircuit.data.cell_types import first_of, sieve_for, typed
from flycircuit.data.headings import plain
from flycircuit.data.opening import listed, reading
from flycircuit.data.records import Table, find_records, has_headings, missing_headings, open_table
from flycircuit.errors import FlycircuitError


def read_apl(
    file: Path,
    direction: str,
    kcs: pd.Index,
    cells: pd.DataFrame | None,
    synapse_column: str | None,
    is_edge_list: bool,
) -> tuple[pd.DataFrame, int]:
    """Return the rows between a KC and APL, and the number of other rows.

    `direction` is "kc_to_apl" or "apl_to_kc". `kcs` are the ids of wiring.edges, and `is_edge_list`
    says that this is the same file.
    """
    with reading(file):
        table, dropped = _read(open_table(file), direction, cells, synapse_column, is_edge_list)
        if not table["synapses"].any():
            raise FlycircuitError("it lists no synapse between a KC and APL")
        if table["apl_id"][table["kc_id"].isin(kcs) & (table["apl_kind"] != "APL")].nunique() > 2:
            raise FlycircuitError(
                "its KCs have more partners than the two APLs of a brain; keep only APL's rows, "
                "or give the cells' types in wiring.cell_types"
            )
        exports.refuse_repeats(table)
    return table, dropped


def _read(
    sheet: Table, direction: str, cells: pd.DataFrame | None, named: str | None, is_edge_list: bool
) -> tuple[pd.DataFrame, int]:
    kc, apl = (
        (exports.PRE, exports.POST) if direction == "kc_to_apl" else (exports.POST, exports.PRE)
    )
    headings = exports.headings_of("kc", kc) | exports.headings_of("apl", apl)
    headings["kc_side"] += ("side", "hemisphere", "soma_side", "lr")
    headings |= {"direction": ("direction",), "region": exports.REGIONS}
    partners = (direction, *filter(None, [named]), *exports.COUNTS, *headings["apl_id"])
    records = find_records(sheet, has_headings(headings["kc_id"], partners))
    if records is None:
        raise missing_headings(sheet, f"kc_id and synapses (or {direction})")
    columns = records.find_all(headings)
    if named and not is_edge_list and records.find([named]) is None:
        named = named if records.find(exports.COUNTS) is None else None  # it is the edge list's
    if (counts := records.find([direction])) is None:
        counts = exports.count_column(records, named, columns.values())
    if counts is not None:
        columns["synapses"] = counts

    vouched = exports.vouches(records, "kc")
    has_kc_types = bool(columns.keys() & {"kc_type", "kc_instance"})
    # A file of cell types may list PNs and KCs alone.
    knows_apl = cells is not None and "apl_id" in columns and (cells["kind"] == "APL").any()
    has_apl_types = knows_apl or bool(columns.keys() & {"apl_type", "apl_instance"})
    sieves = [sieve_for("apl", columns, cells)] if has_apl_types and "apl_id" in columns else []

    kept, dropped = [], 0
    for chunk in exports.connections(records, columns, sieves):
        if "apl_id" not in chunk:
            chunk["apl_id"] = ""
        table = typed(typed(chunk, "kc", cells), "apl", cells)
        is_kc = (table["kc_kind"] == "KC") | (vouched & (table["kc_kind"] == ""))
        wanted = is_kc | (table["kc_type"] == "")
        if has_apl_types:
            wanted &= table["apl_kind"] == "APL"
        if "direction" in columns:
            wanted &= _in_direction(table["direction"], direction)
        kept.append(table.assign(is_kc=is_kc, may_be_kc=is_kc | (not has_kc_types))[wanted])
        dropped += int((~wanted).sum())
    return pd.concat(kept), dropped + sum(sieve.stopped for sieve in sieves)


def _in_direction(cells: pd.Series, direction: str) -> pd.Series:
    """Any other word would leave us summing both directions."""
    spelt = cells.map(lambda cell: plain(cell).replace("to", ""))
    if not spelt.isin(["kcapl", "aplkc"]).all() and cells.nunique() > 1:
        raise FlycircuitError(
            f"its directions are {listed(cells.unique())}; call them kc_to_apl and apl_to_kc"
        )
    return spelt != ("aplkc" if direction == "kc_to_apl" else "kcapl")


def has_two_apls(table: pd.DataFrame, kcs: pd.Index) -> bool:
    """Whether some of these KCs have most synapses with one APL, and some with another."""
    return bool(strongest(table[table["kc_id"].isin(kcs)], "apl_id").nunique() > 1)


def strongest(rows: pd.DataFrame, column: str) -> pd.Series:
    """Return for each KC the entry of `column` that most of its synapses have, if any has one."""
    totals = rows[rows[column] != ""].groupby(["kc_id", column], as_index=False)["synapses"].sum()
    return totals.sort_values("synapses", kind="stable").groupby("kc_id")[column].last()


def of_one_side(table: pd.DataFrame, sides: pd.Series, side: str) -> pd.DataFrame:
    """Keep the rows of one hemisphere's KCs and APL. `sides` are of the edge list's KCs."""
    listed_as = sides.reindex(table["kc_id"], fill_value="").set_axis(table.index)
    table = table.assign(kc_side=first_of(listed_as, table["kc_side"]))
    is_one_sided = not side or table["kc_side"].isin([side, ""]).all()
    if side:
        table = table[table["kc_side"].isin([side, ""]) & table["apl_side"].isin([side, ""])]
    ours = table[table["kc_id"].isin(sides.index)]
    # An APL with no side is known by its synapses with these KCs.
    if len(ours) and not (side and (ours["apl_side"] == side).all()):
        table = table[table["apl_id"] == ours.groupby("apl_id")["synapses"].sum().idxmax()]
    has_side = first_of(table["kc_side"], table["apl_id"]) != ""
    return table.assign(is_kc=table["is_kc"] & (has_side | is_one_sided))


def matched(
    table: pd.DataFrame, kcs: set[str], cells: pd.DataFrame | None, is_edge_list: bool
) -> tuple[set[str], list[str]]:
    """Find the ids that are of no KC of the circuit, and note how the table differs from `kcs`.

    A KC may have APL's synapses and no PN's, as a tenth of FlyWire's do. But if the table also
    lacks KCs of the edge list, its unknown ids may be those very cells in another release.
    """
    ids = set(table["kc_id"])
    unknown, lacking = set(table["kc_id"][table["may_be_kc"]]) - kcs, kcs - ids
    _refuse_rounded(ids - kcs, lacking, len(ids))
    is_one_release = is_edge_list or (cells is not None and unknown | lacking <= set(cells.index))
    if lacking == kcs or (len(lacking) > len(kcs) / 2 and not is_one_release):
        raise FlycircuitError(
            f"it has only {len(ids & kcs):,} of the {len(kcs):,} KCs of wiring.edges; give a table "
            "of the same release, with a 0 for each KC that has no such synapses"
        )
    if unknown and lacking and not is_one_release:
        raise FlycircuitError(
            f"it lacks {len(lacking):,} KCs of wiring.edges ({listed(sorted(lacking), 40)}) and "
            f"has {len(unknown):,} other ids, as another release would. If it is the same one, "
            "give those KCs rows with 0, or list all cells in wiring.cell_types"
        )

    further = set(table["kc_id"][table["is_kc"]]) - kcs
    if len(further) > len(kcs) / 2 and not is_edge_list:  # the table is of a larger circuit
        further = set()
    notes = []
    if (phantoms := sorted(ids - kcs - further)) and not is_edge_list:
        notes.append(
            f"dropped {len(phantoms):,} of its {len(ids):,} ids, which are not KCs of the edge "
            f"list ({listed(phantoms, 40)})"
        )
    if lacking:
        notes.append(f"{len(lacking):,} of the {len(kcs):,} KCs have no such synapses")
    return set(phantoms), notes


def _refuse_rounded(unknown: set[str], lacking: set[str], total: int) -> None:
    """Refuse ids that miss a KC only by the digits that a double loses."""
    by_double = {exports.as_double(kc): kc for kc in lacking}
    by_double.pop(None, None)
    pairs = [(own, by_double.get(exports.as_double(own))) for own in sorted(unknown)]
    rounded = [
        (own, kc)
        for own, kc in pairs
        if kc and (exports.may_be_rounded(own) or exports.may_be_rounded(kc))
    ]
    if rounded:
        own, kc = rounded[0]
        whose = "its" if exports.may_be_rounded(own) else "the edge list's ids for its"
        raise FlycircuitError(
            f"{len(rounded):,} of {whose} {total:,} ids are rounded, as by a double: it has {own} "
            f"where the edge list has {kc}; export the ids again, as text"
        )
