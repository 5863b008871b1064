"""Read a matrix of synapse counts, with PNs down and KCs across or the other way round."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from flycircuit.data.cell_types import (
    COUNTS,
    POST,
    PRE,
    REGIONS,
    as_double,
    connections,
    count_column,
    each,
    first_of,
    glomerulus_of,
    headings_of,
    may_be_rounded,
    refuse_all_rounded,
    refuse_repeats,
    side_columns,
    side_in,
    sieve_for,
    typed,
    vouches,
)
from flycircuit.data.headings import plain
from flycircuit.data.text import (
    HEAD,
    Records,
    Table,
    as_counts,
    as_ids,
    as_names,
    find_records,
    has_headings,
    is_number,
    missing_headings,
    open_table,
)
from flycircuit.data.vectors import listed, reading, short
from flycircuit.support.errors import FlycircuitError

# -- Read a matrix of synapse counts, with PNs down and KCs across or the other way round.


def read_matrix(
    sheet: Table, cells: pd.DataFrame | None, headings: Mapping[str, Sequence[str]]
) -> pd.DataFrame | None:
    """Return an edge list's rows, with zeros enough to list every cell. None if it is no matrix.

    `headings` are those of an edge list's columns.
    """
    width = max((len(row.cells) for row in islice(sheet.rows(), HEAD)), default=0)
    records = find_records(sheet, lambda header: len(header) >= max(width - 1, 2))
    if records is None or not records.first_rows or records.find(COUNTS) is not None:
        return None
    header = records.header
    described = records.find_all(headings)
    margin = next(c for c, cell in enumerate(records.first_rows[0]) if cell)
    first = max([margin, *described.values()]) + 1
    values = [cell for row in records.first_rows for cell in row[first:] if cell]
    if not all(header[first:]) or sum(map(is_number, values)) <= len(values) / 2:
        return None

    table = records.table({str(c): c for c in range(len(header))})
    labels = {name.split("_")[-1]: table[str(c)] for name, c in described.items()}
    if margin not in described.values() and (header[margin] or not described):
        labels.setdefault("id", table[str(margin)])
    rows = _axis(labels, cells)
    columns = _axis({"id": pd.Series(header[first:], dtype=object)}, cells, records.header_line)

    own = {name for name, c in described.items() if name[2:] != "_id" or _says_cell(header[c])}
    pns_down = bool(own & {"pn_id", "pn_type", "glomerulus"}) or _has(rows, "PN")
    pns_across = not own & {"pn_id", "pn_type", "glomerulus"} and _has(columns, "PN")
    if pns_down and pns_across:
        pns_down = _has(columns, "KC") or not _has(rows, "KC")
    pns, kcs = (rows, columns) if pns_down else (columns, rows)
    # Words such as "partner" and "n" head an edge list that is not understood, and no KCs.
    is_named = (kcs["cell_kind"] == "KC") | kcs["label"].str.contains(r"\d")
    if not (pns_down or pns_across) or not (_has(kcs, "KC") or is_named.mean() > 0.5):
        return None

    counts = _counts(table.iloc[:, first:].set_axis(header[first:], axis=1), sheet.separator)
    if all(_has(axis, kind) for axis in (rows, columns) for kind in ("PN", "KC")):
        pns_down = _are_rows_presynaptic(counts, rows["cell_kind"], columns["cell_kind"])
        pns, kcs = (rows, columns) if pns_down else (columns, rows)
    return _edges(
        counts if pns_down else counts.T, pns, kcs, bool(own & {"pn_id", "pn_type"}), cells
    )


def _counts(texts: pd.DataFrame, separator: str) -> np.ndarray:
    """A pivot table has gaps in the place of zeros. Beside zeros, a gap is a missing count."""
    columns, gaps = [], []
    for heading, column in texts.items():
        gaps.append(column.str.casefold().isin(["", "na", "nan"]).to_numpy())
        columns.append(as_counts(column.mask(gaps[-1], "0").rename(short(heading)), separator))
    counts, is_gap = np.transpose(columns), np.transpose(gaps)
    is_zero = (counts == 0) & ~is_gap
    is_gap[is_gap.all(axis=1)] = False  # a footnote
    if is_gap.any() and is_zero.any():
        row, column = np.argwhere(is_gap)[0]
        raise FlycircuitError(
            f"line {texts.index[row]}, column {short(texts.columns[column])} has no count, though "
            "others have 0; fill in the gaps"
        )
    return counts


def _are_rows_presynaptic(counts: np.ndarray, rows: pd.Series, columns: pd.Series) -> bool:
    """Tell by the kinds of cell on each axis, since KCs return few synapses to PNs."""
    down = counts[np.ix_(rows == "PN", columns == "KC")].sum()
    across = counts[np.ix_(rows == "KC", columns == "PN")].sum()
    if down != across and 2 * min(down, across) > max(down, across):  # equal if it is symmetric
        raise FlycircuitError(
            "its counts do not show which axis is presynaptic; keep only the PNs on that axis"
        )
    return bool(down >= across)


def _says_cell(heading: str) -> bool:
    return bool(re.search("^(pn|kc)|(pn|kc)$", plain(heading)))


def _axis(
    labels: dict[str, pd.Series], cells: pd.DataFrame | None, line: int | None = None
) -> pd.DataFrame:
    """The cells along one axis. A label is an id if it is a number, and otherwise a type too."""
    label = next(
        labels[name] for name in ("id", "type", "instance", "glomerulus", *labels) if name in labels
    )
    if line is not None:
        label = label.set_axis([line] * len(label))
    label = as_ids(label.rename("of labels")).reset_index(drop=True)
    is_id = label.str.isdecimal()
    twice = label[is_id & label.duplicated()]
    if len(twice):
        raise FlycircuitError(f"the matrix has cell {short(twice.iloc[0])} twice; keep one")

    sister = label.groupby(label).cumcount() + 1  # cells of one type share their label
    axis = pd.DataFrame({"label": label, "is_id": is_id})
    axis["cell_id"] = label.mask(sister > 1, label + "#" + sister.astype(str).astype(object))
    axis["cell_type"] = labels["type"].to_numpy() if "type" in labels else label.mask(is_id, "")
    for name in labels.keys() & {"side", "instance"}:
        axis[f"cell_{name}"] = labels[name].to_numpy()
    if "glomerulus" in labels:
        axis["glomerulus"] = as_names(labels["glomerulus"]).to_numpy()
    return typed(axis, "cell", cells)


def _has(axis: pd.DataFrame, kind: str) -> bool:
    return bool((axis["cell_kind"] == kind).any())


def _edges(
    counts: np.ndarray,
    pns: pd.DataFrame,
    kcs: pd.DataFrame,
    pn_vouched: bool,
    cells: pd.DataFrame | None,
) -> pd.DataFrame:
    # Where no label says KC, all do but those that are known to be something else.
    kc_vouched = kcs["is_id"] & (cells is None) & (kcs["cell_type"] == "")
    if not (_has(kcs, "KC") or kc_vouched.any()):
        kc_vouched[:] = cells is None

    # A cell with no synapses is still a cell, so it gets an edge of 0 with a sure partner.
    is_listed = counts > 0
    is_listed[(pns["cell_kind"] == "PN").argmax(), :] = True
    is_listed[:, ((kcs["cell_kind"] == "KC") | kc_vouched).argmax()] = True
    is_pn = pn_vouched & (counts.any(axis=1) | pns["is_id"].to_numpy())  # and no footnote
    pre, post = np.nonzero(is_listed)
    edges = {
        "pn_id": pns["cell_id"].to_numpy()[pre],
        "pn_type": pns["cell_type"].to_numpy()[pre],
        "pn_side": pns["cell_side"].to_numpy()[pre],
        "kc_side": kcs["cell_side"].to_numpy()[post],
        "kc_id": kcs["cell_id"].to_numpy()[post],
        "kc_type": kcs["cell_type"].to_numpy()[post],
    }
    if "glomerulus" in pns:
        edges["glomerulus"] = pns["glomerulus"].to_numpy()[pre]
    return pd.DataFrame(edges, dtype=object).assign(
        synapses=counts[pre, post], pn_vouched=is_pn[pre], kc_vouched=kc_vouched.to_numpy()[post]
    )


# -- Read a connectome's PN to KC synapses, and leave out whatever else was exported with them.

_HEADINGS = headings_of("pn", PRE) | headings_of("kc", POST)
_HEADINGS["kc_side"] += ("side", "hemisphere", "soma_side", "lr")
_HEADINGS |= {"glomerulus": ("glomerulus", "glom"), "region": REGIONS}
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
    if (counts := count_column(records, synapse_column, columns.values())) is not None:
        columns["synapses"] = counts

    # A heading such as kc_id vouches for its cells, as does a list that has no types to go by.
    pn_vouched, kc_vouched = vouches(records, "pn"), vouches(records, "kc")
    is_untyped = not (kc_vouched or columns.keys() & {"kc_type", "kc_instance"}) and cells is None
    kc_vouched |= is_untyped

    sieves = {}
    if not (pn_vouched or "glomerulus" in columns):
        sieves["from other cells than PNs"] = sieve_for("pn", columns, cells)
        if not kc_vouched:
            sieves["to other cells than KCs"] = sieve_for("kc", columns, cells)
    rows = connections(records, columns, list(sieves.values()))
    chunks = (chunk.assign(pn_vouched=pn_vouched, kc_vouched=kc_vouched) for chunk in rows)
    table, dropped = _pn_to_kc(chunks, cells)
    dropped.update({sort: sieve.stopped for sort, sieve in sieves.items()})
    refuse_repeats(table)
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

    refuse_all_rounded(targets)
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


# -- Read the synapses between KCs and APL, and match their ids to those of the edge list.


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
        refuse_repeats(table)
    return table, dropped


def _read(
    sheet: Table, direction: str, cells: pd.DataFrame | None, named: str | None, is_edge_list: bool
) -> tuple[pd.DataFrame, int]:
    kc, apl = (PRE, POST) if direction == "kc_to_apl" else (POST, PRE)
    headings = headings_of("kc", kc) | headings_of("apl", apl)
    headings["kc_side"] += ("side", "hemisphere", "soma_side", "lr")
    headings |= {"direction": ("direction",), "region": REGIONS}
    partners = (direction, *filter(None, [named]), *COUNTS, *headings["apl_id"])
    records = find_records(sheet, has_headings(headings["kc_id"], partners))
    if records is None:
        raise missing_headings(sheet, f"kc_id and synapses (or {direction})")
    columns = records.find_all(headings)
    if named and not is_edge_list and records.find([named]) is None:
        named = named if records.find(COUNTS) is None else None  # it is the edge list's
    if (counts := records.find([direction])) is None:
        counts = count_column(records, named, columns.values())
    if counts is not None:
        columns["synapses"] = counts

    vouched = vouches(records, "kc")
    has_kc_types = bool(columns.keys() & {"kc_type", "kc_instance"})
    # A file of cell types may list PNs and KCs alone.
    knows_apl = cells is not None and "apl_id" in columns and (cells["kind"] == "APL").any()
    has_apl_types = knows_apl or bool(columns.keys() & {"apl_type", "apl_instance"})
    sieves = [sieve_for("apl", columns, cells)] if has_apl_types and "apl_id" in columns else []

    kept, dropped = [], 0
    for chunk in connections(records, columns, sieves):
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
    by_double = {as_double(kc): kc for kc in lacking}
    by_double.pop(None, None)
    pairs = [(own, by_double.get(as_double(own))) for own in sorted(unknown)]
    rounded = [(own, kc) for own, kc in pairs if kc and (may_be_rounded(own) or may_be_rounded(kc))]
    if rounded:
        own, kc = rounded[0]
        whose = "its" if may_be_rounded(own) else "the edge list's ids for its"
        raise FlycircuitError(
            f"{len(rounded):,} of {whose} {total:,} ids are rounded, as by a double: it has {own} "
            f"where the edge list has {kc}; export the ids again, as text"
        )
