"""Read a connectome's PN to KC synapses and APL's, and leave out whatever else was exported.

Edge lists have the headings of FlyWire, Codex, neuPrint, MaleCNS or BANC. A matrix is turned into
an edge list. `cells` is the table of cell types, if the user gave one. A heading such as kc_id
"vouches" for its cells: they are of that kind unless their types say otherwise.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flycircuit.data.cell_types import (
    as_double,
    describe,
    first_of,
    glomerulus_of,
    kind_of,
    may_be_rounded,
    open_only_sheet,
    read_cell_types,
    refuse_all_rounded,
    side_columns,
    side_in,
    todays_glomeruli,
    without_cell_type,
)
from flycircuit.data.headings import has_heading, plain, says_id, says_label
from flycircuit.data.sheets import (
    Sheet,
    Sieve,
    Table,
    as_ids,
    as_names,
    each,
    find_decimal_mark,
    find_table,
    is_number,
    missing_headings,
    refuse_cells,
    rough_numbers,
    to_numbers,
)
from flycircuit.data.vectors import listed, reading, short, warn_of_doubts
from flycircuit.support.errors import FlycircuitError

_PRE = ("pre", "presynaptic", "source", "from", "upstream")
_POST = ("post", "postsynaptic", "target", "to", "downstream")
_NOUNS = {
    "id": ("id", "root_id", "pt_root_id", "body_id", "body", "root", "neuron", "neuron_id", ""),
    "type": ("type", "cell_type", "primary_type"),
    "instance": ("instance",),
    "side": ("side", "soma_side", "hemisphere", "soma_hemisphere", "lr"),
}
_SURE_COUNTS = ["synapses", "syn_count", "n_synapses", "n_syn", "synapse_count", "num_synapses"]
_SURE_COUNTS += ["roi_weight"]  # beside which neuPrint's weight is the sum over all regions
_COUNTS = (*_SURE_COUNTS, "weight", "count", "connectivity")
# neuPrint's regions that hold others, where PNs, KCs and APL meet.
_OUTER_REGIONS = r"(?:MB|MB\(\+ACA\)|SNP|INP|VLNP)(?:\([LR]\))?|CentralBrain|hemibrain"
_OUTER_REGIONS += "|(?i:total|all)"
_MOST_KCS = 3000  # of one hemisphere. FlyWire's has 2,597.
_NOT_FROM_PN = "from other cells than PNs"
_NEEDS_TYPES = (
    "it needs a glomerulus column, a pn_type such as DM1_lPN, or a file of such types in "
    "wiring.cell_types, as Codex's consolidated_cell_types.csv.gz is"
)


def read_connectome(
    edges: str,
    kc_to_apl: str | None,
    apl_to_kc: str | None,
    min_synapses: int,
    cell_types: str | None = None,
    synapse_column: str | None = None,
    side: str | None = None,
    glomerulus_names: str | None = None,
    kc_to_mbon: str | None = None,
) -> dict[str, tuple[Any, ...]]:
    """Return a Connectome's columns, from an edge list or a matrix. Warn once of what was dropped.

    Rows of one pair of cells, such as those of several regions, are summed. `cell_types` is a file
    with each id's type. `synapse_column` heads the counts, or is "rows" if each row is a synapse.
    `side` picks a hemisphere's KCs, and `glomerulus_names` says whose names the PNs have.
    """
    file, cells, synapse_column = wiring_file(edges, "pn_kc"), None, synapse_column or None
    if cell_types:
        cells = read_cell_types(Path(cell_types).expanduser(), sample_ids(file))
    table, notes = read_pn_kc(file, cells, synapse_column)
    sides = majority_by_kc(table, "side").reindex(table["kc_id"].unique(), fill_value="")
    sources = {"kc_to_apl": kc_to_apl, "apl_to_kc": apl_to_kc}
    files = {name: wiring_file(source, "kc_apl") for name, source in sources.items() if source}
    apl = {}
    for name, apl_file in files.items():
        is_edge_list = apl_file == file
        apl[name], dropped = read_apl(
            apl_file, name, sides.index, cells, synapse_column, is_edge_list
        )
        if dropped and not is_edge_list:
            direction = name.replace("_", " ")
            notes.append(f"wiring.{name}: dropped {dropped:,} rows that are not {direction}")

    with reading(file):
        table["glomerulus"] = todays_glomeruli(table, cells, glomerulus_names)
        two_apls = any(has_two_apls(rows, sides.index) for rows in apl.values())
        side = _chosen_side(list(sides), side, two_apls)
    if side != "both":
        apl = {name: apl_rows_of_side(rows, sides, side) for name, rows in apl.items()}
        table = table[table["kc_id"].isin(sides.index[sides.isin([side, ""])])]
    kc_ids, not_kcs = set(table["kc_id"]), set()
    for name, apl_file in files.items():
        with reading(apl_file):
            doubted, differences = compare_apl_ids(apl[name], kc_ids, cells, apl_file == file)
        not_kcs |= doubted  # a cell that either table doubts is dropped from both
        notes += [f"wiring.{name}: {note}" for note in differences]
    kcs = pd.concat([table, *apl.values()]).groupby("kc_id")["kc_type"].max().drop(list(not_kcs))
    if len(kc_ids) < len(sides):  # a matrix lists the other side's PNs too, with zeros
        table = table[table["synapses"] > 0]
    pns = table.groupby("pn_id")["glomerulus"].first()

    pairs = table.groupby(["pn_id", "kc_id"], as_index=False)["synapses"].sum()
    pairs = pairs[pairs["synapses"] >= min_synapses]
    if pairs.empty:
        raise FlycircuitError(
            f"no edge of {short(edges, 200)} has wiring.min_synapses = {min_synapses} or more; "
            "lower that"
        )
    if notes:
        kept = f"kept {len(pairs):,} edges, {len(pns):,} PNs and {len(kcs):,} KCs"
        warn_of_doubts(edges, [kept, *notes])
    columns = _as_columns(pns, kcs, pairs, apl)
    if kc_to_mbon:
        mbon_file = Path(kc_to_mbon).expanduser()
        columns |= read_kc_mbon(mbon_file, columns["kc_ids"], cells, synapse_column, min_synapses)
    return columns


def wiring_file(source: str, bundled: str) -> Path:
    """Return the user's file, or for "flywire" the bundled table of this name."""
    if source.lower() == "flywire":
        return Path(__file__).with_name(f"flywire_{bundled}.csv")
    return Path(source).expanduser()


def sample_ids(file: Path) -> set[str]:
    """Collect the entries of a table's first rows, which show the release that its ids are of."""
    with reading(file):
        return set().union(*open_only_sheet(file).head.values())


def read_pn_kc(
    file: Path, cells: pd.DataFrame | None = None, synapse_column: str | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """Return a row for each PN to KC line, and notes on what was dropped.

    The column `side` is the KC's, as far as the line shows it.
    """
    headings = _headings(pn=_PRE, kc=_POST) | {"glomerulus": ["glomerulus", "glom"]}
    with reading(file):
        sheet = open_only_sheet(file)
        table = find_table(sheet, lambda h: has_heading(h, headings["pn_id"], headings["kc_id"]))
        if table is not None:
            edges, dropped = _read_edge_list(table, headings, cells, synapse_column)
        elif (matrix := _read_matrix(sheet, headings, cells)) is not None:
            if synapse_column is not None:
                raise FlycircuitError("it is a matrix, so leave wiring.synapse_column out")
            edges, dropped = _from_pn_to_kc(matrix, cells)
        else:
            raise missing_headings(
                sheet,
                "pn_id and kc_id (or pre and post), nor is it a matrix of KCs and of PNs with "
                "types, in its labels or in wiring.cell_types",
            )
        if (edges["glomerulus"] == "").all():
            raise FlycircuitError(f"none of its PNs has a glomerulus; {_NEEDS_TYPES}")
        for pn, glomeruli in edges.groupby("pn_id", sort=False)["glomerulus"].unique().items():
            if len(glomeruli) > 1:
                raise FlycircuitError(
                    f"PN {short(pn)} is listed with more than one glomerulus: "
                    f"{short(glomeruli[0])!r}, {short(glomeruli[1])!r}"
                )
    sorts = listed((f"{count:,} {sort}" for sort, count in (+dropped).most_common()), 150, 50)
    note = f"dropped {dropped.total():,} rows that are not from a PN to a KC ({sorts})"
    return edges, [note] if dropped.total() else []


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
    kc, apl = (_PRE, _POST) if direction == "kc_to_apl" else (_POST, _PRE)
    headings = _headings(kc=kc, apl=apl) | {"direction": ["direction"]}
    beside_kc = [direction, *filter(None, [synapse_column]), *_COUNTS, *headings["apl_id"]]
    with reading(file):
        sheet = open_only_sheet(file)
        table = find_table(sheet, lambda header: has_heading(header, headings["kc_id"], beside_kc))
        if table is None:
            raise missing_headings(sheet, f"kc_id and synapses (or {direction})")
        if table.find([direction]) is not None:
            synapse_column = direction
        elif synapse_column and not is_edge_list and table.find([synapse_column]) is None:
            # The setting may be meant for the edge list alone.
            synapse_column = None if has_heading(table.header, _COUNTS) else synapse_column
        columns = table.find_all(headings)
        # A file of cell types may list PNs and KCs alone.
        knows_apl = cells is not None and "apl_id" in columns and (cells["kind"] == "APL").any()
        has_apl_types = knows_apl or _has_types(columns, "apl")
        sieves = [_sieve(columns, "apl", cells)] if has_apl_types and "apl_id" in columns else []
        rows = _read_edges(table, columns, synapse_column, sieves)
        rows = describe(
            describe(rows.assign(apl_id=rows.get("apl_id", "")), "kc", cells), "apl", cells
        )

        rows["is_kc"] = _is_kind(rows, "kc", _vouches(table, "kc"))
        rows["may_be_kc"] = rows["is_kc"] | (not _has_types(columns, "kc"))
        is_wanted = rows["is_kc"] | (rows["kc_type"] == "")
        if has_apl_types:
            is_wanted &= rows["apl_kind"] == "APL"
        if "direction" in columns:
            is_wanted &= _in_direction(rows["direction"], direction)
        rows = rows[is_wanted]
        if not rows["synapses"].any():
            raise FlycircuitError("it lists no synapse between a KC and APL")
        if rows["apl_id"][rows["kc_id"].isin(kcs) & (rows["apl_kind"] != "APL")].nunique() > 2:
            raise FlycircuitError(
                "its KCs have more partners than the two APLs of a brain; keep only APL's rows, "
                "or give the cells' types in wiring.cell_types"
            )
        _refuse_repeats(rows)
    return rows, int((~is_wanted).sum()) + sum(sieve.stopped for sieve in sieves)


def read_kc_mbon(
    file: Path,
    kcs: Sequence[str],
    cells: pd.DataFrame | None,
    synapse_column: str | None,
    min_synapses: int,
) -> dict[str, tuple[Any, ...]]:
    """Return a Connectome's columns for the synapses from these KCs to each type of MBON."""
    headings = _headings(kc=_PRE, mbon=_POST)
    with reading(file):
        sheet = open_only_sheet(file)
        table = find_table(sheet, lambda h: has_heading(h, headings["kc_id"], headings["mbon_id"]))
        if table is None:
            raise missing_headings(sheet, "kc_id and mbon_id (or pre and post)")
        if synapse_column and table.find([synapse_column]) is None:  # it is the edge list's
            synapse_column = None if has_heading(table.header, _COUNTS) else synapse_column
        columns = table.find_all(headings)
        sieve = Sieve(columns["kc_id"], set(kcs), None, bool)
        rows = describe(_read_edges(table, columns, synapse_column, [sieve]), "mbon", cells)
        rows["mbon_type"] = each(lambda name: re.sub(r"\(.*|_[LR]$", "", name), rows["mbon_type"])
        is_mbon = rows["mbon_type"].str.match("MBON" if not _vouches(table, "mbon") else ".")
        rows = rows[is_mbon & rows["kc_id"].isin(kcs)]
        if (reached := rows["kc_id"].nunique()) < len(kcs) / 2:
            raise FlycircuitError(
                f"only {reached:,} of the {len(kcs):,} KCs of wiring.edges reach an MBON in it; "
                "give the same release, with types such as MBON11 in mbon_type or wiring.cell_types"
            )
        _refuse_repeats(rows)
    pairs = rows.groupby(["mbon_type", "kc_id", "mbon_id"])["synapses"].sum()
    edges = pairs[pairs >= min_synapses].groupby(["mbon_type", "kc_id"]).sum().reset_index()
    return {
        "mbon_types": tuple(edges["mbon_type"]),
        "mbon_kcs": tuple(pd.Index(kcs).get_indexer(edges["kc_id"]).tolist()),
        "mbon_synapses": tuple(edges["synapses"].tolist()),
    }


def has_two_apls(table: pd.DataFrame, kcs: pd.Index) -> bool:
    """Tell whether some of these KCs have most synapses with one APL, and some with another."""
    return bool(majority_by_kc(table[table["kc_id"].isin(kcs)], "apl_id").nunique() > 1)


def majority_by_kc(rows: pd.DataFrame, column: str) -> pd.Series:
    """Return for each KC the entry of `column` that most of its synapses have, if any has one."""
    totals = rows[rows[column] != ""].groupby(["kc_id", column], as_index=False)["synapses"].sum()
    return totals.sort_values("synapses", kind="stable").groupby("kc_id")[column].last()


def apl_rows_of_side(table: pd.DataFrame, sides: pd.Series, side: str) -> pd.DataFrame:
    """Keep the rows of one hemisphere's KCs and APL. `sides` are of the edge list's KCs."""
    listed_as = sides.reindex(table["kc_id"], fill_value="").set_axis(table.index)
    table = table.assign(kc_side=first_of(listed_as, table["kc_side"]))
    is_one_sided = not side or table["kc_side"].isin([side, ""]).all()
    if side:
        table = table[table["kc_side"].isin([side, ""]) & table["apl_side"].isin([side, ""])]
    wired = table[table["kc_id"].isin(sides.index)]
    # An APL with no side is known by its synapses with these KCs.
    if len(wired) and not (side and (wired["apl_side"] == side).all()):
        table = table[table["apl_id"] == wired.groupby("apl_id")["synapses"].sum().idxmax()]
    has_side = first_of(table["kc_side"], table["apl_id"]) != ""
    return table.assign(is_kc=table["is_kc"] & (has_side | is_one_sided))


def compare_apl_ids(
    table: pd.DataFrame, kcs: set[str], cells: pd.DataFrame | None, is_edge_list: bool
) -> tuple[set[str], list[str]]:
    """Find an APL table's ids that are of no KC of the circuit, and note how it differs from `kcs`.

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
    if (strangers := sorted(ids - kcs - further)) and not is_edge_list:
        notes.append(
            f"dropped {len(strangers):,} of its {len(ids):,} ids, which are not KCs of the edge "
            f"list ({listed(strangers, 40)})"
        )
    if lacking:
        notes.append(f"{len(lacking):,} of the {len(kcs):,} KCs have no such synapses")
    return set(strangers), notes


def _chosen_side(sides: list[str], side: str | None, two_apls: bool) -> str:
    """Check wiring.side against the KCs' sides. Return the side to keep, or "" if none is known."""
    stated = sorted(set(sides) - {""})
    are_two = len(stated) > 1 or ("" in sides and (two_apls or len(sides) > _MOST_KCS))
    if side is None and len(stated) > 1:
        raise FlycircuitError(
            f"its KCs are of both hemispheres ({', '.join(stated[:4])}); set wiring.side to "
            '"left" or "right", or to "both" for one circuit with one APL'
        )
    if side is None and are_two:
        sign = "have two APLs" if two_apls else "are too many for one mushroom body"
        raise FlycircuitError(
            f"its {len(sides):,} KCs {sign}; give their sides in wiring.cell_types and set "
            'wiring.side to "left" or "right", or set it to "both" for one circuit with one APL'
        )
    unsided = len(sides) - sides.count("left") - sides.count("right")
    if side in ("left", "right") and stated and unsided:
        raise FlycircuitError(
            f"{unsided:,} of its KCs are neither left nor right; for wiring.side, give them a side "
            "in a column kc_side or in wiring.cell_types"
        )
    if side is not None and not (are_two if side == "both" else side in stated):
        found = f"all its KCs are {stated[0]}" if stated else "no file tells the KCs' sides"
        raise FlycircuitError(
            f'wiring.side is "{side}", but {found}; set it to "auto", or give files with the sides'
        )
    return side or "".join(stated)


def _as_columns(
    pns: pd.Series, kcs: pd.Series, pairs: pd.DataFrame, apl: Mapping[str, pd.DataFrame]
) -> dict[str, tuple[Any, ...]]:
    """Number the cells in the order of their ids. `pns` has their glomeruli, and `kcs` types."""
    kcs, pns = (c.loc[sorted(c.index, key=lambda name: (len(name), name))] for c in (kcs, pns))
    columns = {
        "pn_ids": pns.index,
        "glomeruli": pns,
        "kc_ids": kcs.index,
        "kc_types": kcs,
        "kc_to_apl": np.ones(len(kcs)),  # unless a table gives them
        "apl_to_kc": np.ones(len(kcs)),
        "pre": pns.index.get_indexer(pairs["pn_id"]),
        "post": kcs.index.get_indexer(pairs["kc_id"]),
        "synapses": pairs["synapses"],
    }
    for name, rows in apl.items():
        columns[name] = rows.groupby("kc_id")["synapses"].sum().reindex(kcs.index, fill_value=0)
    return {name: tuple(column.tolist()) for name, column in columns.items()}


def _headings(**ends: Sequence[str]) -> dict[str, list[str]]:
    """Spell the headings of an edge's two ends, such as kc_id, post_root_id and type_post."""
    headings = {
        f"{end}_{column}": [*_spelt([end], nouns), *_spelt(words, nouns)]
        for end, words in ends.items()
        for column, nouns in _NOUNS.items()
    }
    headings["kc_side"] += ["side", "hemisphere", "soma_side", "lr"]
    return headings | {"region": ["neuropil", "roi", "region", "primary_post"]}


def _spelt(words: Sequence[str], nouns: Sequence[str]) -> list[str]:
    return [name for noun in nouns for word in words for name in (word + noun, noun + word)]


def _vouches(table: Table, end: str) -> bool:
    return has_heading(table.header, _spelt([end], _NOUNS["id"] + _NOUNS["type"]))


def _has_types(columns: Mapping[str, int], end: str) -> bool:
    return f"{end}_type" in columns or f"{end}_instance" in columns


def _is_kind(rows: pd.DataFrame, end: str, is_vouched: bool | pd.Series) -> pd.Series:
    kinds = rows[f"{end}_kind"]
    return (kinds == end.upper()) | (is_vouched & (kinds == ""))


def _read_edge_list(
    table: Table,
    headings: Mapping[str, Sequence[str]],
    cells: pd.DataFrame | None,
    synapse_column: str | None,
) -> tuple[pd.DataFrame, Counter[str]]:
    columns = table.find_all(headings)
    for heading, c in side_columns(table).items():
        is_of_pn = re.search("pn|pre(?!d)|source|from|upstream", heading)
        columns.setdefault("pn_side" if is_of_pn else "kc_side", c)
    if not ("glomerulus" in columns or _has_types(columns, "pn")) and cells is None:
        raise FlycircuitError(f"{_NEEDS_TYPES}; its headings are {listed(table.header)}")

    pn_vouched, kc_vouched = _vouches(table, "pn"), _vouches(table, "kc")
    is_untyped = not (kc_vouched or _has_types(columns, "kc")) and cells is None
    kc_vouched |= is_untyped
    sieves = {}
    if not (pn_vouched or "glomerulus" in columns):
        sieves[_NOT_FROM_PN] = _sieve(columns, "pn", cells)
        if not kc_vouched:
            sieves["to other cells than KCs"] = _sieve(columns, "kc", cells)
    rows = _read_edges(table, columns, synapse_column, list(sieves.values()))
    rows = rows.assign(pn_vouched=pn_vouched, kc_vouched=kc_vouched)
    edges, dropped = _from_pn_to_kc(rows, cells)
    dropped.update({sort: sieve.stopped for sort, sieve in sieves.items()})
    _refuse_repeats(edges)
    if is_untyped and (dropped.total() or "glomerulus" not in columns):  # as a raw export is
        raise FlycircuitError(
            "nothing tells which of the PNs' targets are KCs; give their types in a column "
            "type_post or in wiring.cell_types, or head their ids kc_id if all are KCs"
        )
    return edges, dropped


def _read_edges(
    table: Table, columns: dict[str, int], synapse_column: str | None, sieves: Sequence[Sieve]
) -> pd.DataFrame:
    """Read the rows that pass the sieves, with their ids and counts checked."""
    if (counts := _count_column(table, synapse_column, columns.values())) is not None:
        columns = columns | {"synapses": counts}
    if not table.first_rows:
        raise FlycircuitError("it lists no edges")
    rows = table.read(columns, sieves)
    for name in rows.columns.intersection(["pn_id", "kc_id", "apl_id", "mbon_id"]):
        rows[name] = as_ids(rows[name].rename(table.header[columns[name]]))
    if counts is None:
        return rows.assign(synapses=1.0)
    synapses = _as_counts(rows["synapses"].rename(table.header[counts]), table.sheet.separator)
    return rows.assign(synapses=synapses)


def _sieve(columns: Mapping[str, int], end: str, cells: pd.DataFrame | None) -> Sieve:
    """Pass the rows whose cell at `end`, which is "pn", "kc" or "apl", may be of that kind."""
    kind, ids = end.upper(), set()
    if cells is not None:
        has_glomerulus = (cells["glomerulus"] != "") & (kind == "PN")
        ids = set(cells.index[(cells["kind"] == kind) | has_glomerulus])
    types = columns.get(f"{end}_type", columns.get(f"{end}_instance"))
    return Sieve(columns[f"{end}_id"], ids, types, lambda name: kind_of(name) == kind)


def _count_column(table: Table, named: str | None, used: Iterable[int]) -> int | None:
    """Find the column of synapse counts, or None if each row is one synapse."""
    if named is not None:
        if (column := table.find([named])) is None and named.casefold() != "rows":
            raise FlycircuitError(
                f"there is no column {short(named)!r} for wiring.synapse_column; its headings are "
                f"{listed(table.header)}"
            )
        return column

    known = table.find_all({name: [name] for name in _COUNTS})
    sure = [c for name, c in known.items() if name in _SURE_COUNTS]
    # A "weight" may be a share of the KC's input.
    whole = [c for c in known.values() if not (rough_numbers(table.first_cells(c)) % 1).any()]
    if len(sure) == 1 or len(known) == len(whole) == 1:
        return (sure or whole)[0]
    candidates = [table.header[c] for c in known.values()] or [
        heading or f"column {c + 1}"
        for c, heading in enumerate(table.header)
        if c not in used and table.has_numbers(c)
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


def _as_counts(cells: pd.Series, separator: str) -> np.ndarray:
    decimal = find_decimal_mark(cells.unique(), separator, "write the counts with digits alone")
    counts = to_numbers(cells, decimal)
    faulty = cells[~((counts >= 0) & (counts <= 1e9))]
    refuse_cells(faulty, "holds {!r}, and no count of synapses; correct it, or delete the line")
    return counts


def _from_pn_to_kc(
    rows: pd.DataFrame, cells: pd.DataFrame | None
) -> tuple[pd.DataFrame, Counter[str]]:
    """Return the edges from a PN to a KC, and how many others there were of each sort."""
    rows = describe(describe(rows, "pn", cells), "kc", cells)
    rows["is_renamed"], stated = False, pd.Series("", rows.index, dtype=object)
    rows["region"] = rows.get("region", stated)
    if "glomerulus" in rows:
        stated = as_names(rows["glomerulus"])
        rows["glomerulus"] = each(without_cell_type, stated)
    else:
        if cells is not None:
            stated = cells["glomerulus"].reindex(rows["pn_id"], fill_value="").set_axis(rows.index)
            rows["is_renamed"] = rows["pn_id"].isin(cells.index[cells["is_renamed"]])
        rows["glomerulus"] = first_of(stated, each(glomerulus_of, rows["pn_type"]))

    # A KC is on the side of its synapses and of its PNs, except those that cross the midline.
    by_region = each(side_in, rows["region"])
    by_region = by_region.mask(rows["region"].str.contains("[bg]'?L|_ML|CRE"), "")
    by_pn = rows["pn_side"].mask(rows["pn_type"].str.contains("(?:i[lv]|sm)2?PN"), "")
    rows["side"] = first_of(rows["kc_side"], by_region, by_pn)

    from_pn = _is_kind(rows, "pn", rows["pn_vouched"] | (stated != ""))
    to_kc = _is_kind(rows, "kc", rows["kc_vouched"])
    refuse_all_rounded(set(rows["kc_id"][from_pn]))
    if not (from_pn & to_kc).any():
        raise FlycircuitError(
            "no edge is from a PN to a KC. A PN has a type such as DM1_lPN, and a KC one such as "
            "KCg-m; if all your cells are such, head their ids pn_id and kc_id. Any "
            "wiring.cell_types must have the same ids, of one release and not rounded"
        )
    is_edge = rows["synapses"] > 0
    dropped = Counter({_NOT_FROM_PN: int((is_edge & ~from_pn).sum())})
    dropped.update(
        f"to {t or 'cells of no type'}" for t in rows["kc_type"][is_edge & from_pn & ~to_kc]
    )
    return rows[from_pn & to_kc], dropped


def _in_direction(entries: pd.Series, direction: str) -> pd.Series:
    """Find the rows of one direction. Any unknown word would leave us summing both."""
    spelt = entries.map(lambda entry: plain(entry).replace("to", ""))
    if not spelt.isin(["kcapl", "aplkc"]).all() and entries.nunique() > 1:
        raise FlycircuitError(
            f"its directions are {listed(entries.unique())}; call them kc_to_apl and apl_to_kc"
        )
    return spelt != ("aplkc" if direction == "kc_to_apl" else "kcapl")


def _refuse_repeats(edges: pd.DataFrame) -> None:
    """Refuse exports that overlap. A pair's counts in two claws are seldom equal unless small."""
    pair = list(edges.columns.intersection(["pn_id", "kc_id", "apl_id", "mbon_id"]))
    if "region" in edges:
        is_nested = edges["region"].str.fullmatch(_OUTER_REGIONS) & edges.duplicated(pair, False)
        for line, region in edges["region"][is_nested].items():
            raise FlycircuitError(
                f"line {line} counts the synapses in {region}, which holds other regions of the "
                "list; export only the primary regions, so that none counts twice"
            )
        pair.append("region")
    strong = edges[edges["synapses"] > 2]
    is_repeat = strong.duplicated([*pair, "synapses"])
    if is_repeat.sum() > strong.duplicated(pair).sum() / 2:
        raise FlycircuitError(
            f"{is_repeat.sum():,} rows, such as line {is_repeat.idxmax()}, have the cells and the "
            "count of an earlier one; delete them if they are repeats, or else add up each pair's "
            "counts in one row"
        )


def _refuse_rounded(unknown: set[str], lacking: set[str], total: int) -> None:
    """Refuse ids that miss a KC only by the digits that a double loses."""
    by_double = {as_double(kc): kc for kc in lacking if as_double(kc)}
    pairs = [(cell, by_double.get(as_double(cell))) for cell in sorted(unknown)]
    rounded = [(cell, kc) for cell, kc in pairs if kc and any(map(may_be_rounded, (cell, kc)))]
    for cell, kc in rounded:
        whose = "its" if may_be_rounded(cell) else "the edge list's ids for its"
        raise FlycircuitError(
            f"{len(rounded):,} of {whose} {total:,} ids are rounded, as by a double: it has {cell} "
            f"where the edge list has {kc}; export the ids again, as text"
        )


def _read_matrix(
    sheet: Sheet, headings: Mapping[str, Sequence[str]], cells: pd.DataFrame | None
) -> pd.DataFrame | None:
    """Turn a matrix with the PNs down or across into edges. Return None if it is no matrix."""
    width = max(map(len, sheet.head.values()), default=0)
    table = find_table(sheet, lambda header: len(header) >= max(width - 1, 2))
    if table is None or not table.first_rows or has_heading(table.header, _COUNTS):
        return None
    header, described = table.header, table.find_all(headings)
    margin = next(c for c, cell in enumerate(table.first_rows[0]) if cell)
    first = max([margin, *described.values()]) + 1  # column of counts
    values = [cell for row in table.first_rows for cell in row[first:] if cell]
    if not all(header[first:]) or sum(map(is_number, values)) <= len(values) / 2:
        return None

    body = table.read()
    labels = {name.split("_")[-1]: body[c] for name, c in described.items()}
    if margin not in described.values() and (header[margin] or not described):
        labels.setdefault("id", body[margin])
    across = pd.Series(header[first:], [table.header_line] * len(header[first:]), dtype=object)
    rows, columns = _axis(labels, cells), _axis({"id": across}, cells)

    says_pn = "pn_id" in described and re.search("^pn|pn$", plain(header[described["pn_id"]]))
    pn_vouched = bool(says_pn) or "pn_type" in described
    is_headed = pn_vouched or "glomerulus" in described
    pns_down, pns_across = is_headed or _has(rows, "PN"), not is_headed and _has(columns, "PN")
    if pns_down and pns_across:
        pns_down = _has(columns, "KC") or not _has(rows, "KC")
    kcs = columns if pns_down else rows
    # Words such as "partner" and "n" head an edge list that is not understood, and no KCs.
    has_kcs = _has(kcs, "KC") or kcs["label"].str.contains(r"\d").mean() > 0.5
    if not ((pns_down or pns_across) and has_kcs):
        return None

    counts = _matrix_counts(body.iloc[:, first:].set_axis(header[first:], axis=1), sheet.separator)
    if all(_has(axis, kind) for axis in (rows, columns) for kind in ("PN", "KC")):
        pns_down = _are_rows_presynaptic(counts, rows["kind"], columns["kind"])
    counts, pns, kcs = (counts, rows, columns) if pns_down else (counts.T, columns, rows)
    pns["vouched"] = pn_vouched & (counts.any(axis=1) | pns["is_id"])  # but not for a footnote
    kcs["vouched"] = kcs["is_id"] & (cells is None) & (kcs["type"] == "")
    if not (_has(kcs, "KC") or kcs["vouched"].any()):  # then all are KCs that are nothing else
        kcs["vouched"] = cells is None

    # A cell with no synapses is still a cell, so it gets an edge of 0 with a sure partner.
    is_listed = counts > 0
    is_listed[(pns["kind"] == "PN").argmax(), :] = True
    is_listed[:, ((kcs["kind"] == "KC") | kcs["vouched"]).argmax()] = True
    pre, post = np.nonzero(is_listed)
    ends = pns.iloc[pre].add_prefix("pn_"), kcs.iloc[post].add_prefix("kc_")
    edges = pd.concat([end.reset_index(drop=True) for end in ends], axis=1)
    return edges.assign(synapses=counts[pre, post]).rename(columns={"pn_glomerulus": "glomerulus"})


def _axis(labels: dict[str, pd.Series], cells: pd.DataFrame | None) -> pd.DataFrame:
    """Describe the cells along one axis. A label is an id, and a type too if it is no number."""
    best = next(n for n in ("id", "type", "instance", "glomerulus", *labels) if n in labels)
    label = as_ids(labels[best].rename("of labels"))
    axis = pd.DataFrame(labels | {"label": label}).reset_index(drop=True)
    label = axis["label"]
    axis["is_id"] = label.str.isdecimal()
    for cell in label[axis["is_id"] & label.duplicated()]:
        raise FlycircuitError(f"the matrix has cell {short(cell)} twice; keep one")
    sister = label.groupby(label).cumcount() + 1  # cells of one type share their label
    axis["id"] = label.mask(sister > 1, label + "#" + sister.astype(str).astype(object))
    axis["type"] = axis.get("type", label.mask(axis["is_id"], ""))
    axis = describe(axis.add_prefix("cell_"), "cell", cells)
    return axis.rename(columns=lambda name: name.removeprefix("cell_"))


def _has(axis: pd.DataFrame, kind: str) -> bool:
    return bool((axis["kind"] == kind).any())


def _matrix_counts(texts: pd.DataFrame, separator: str) -> np.ndarray:
    """Read the counts. A pivot table has gaps for zeros, but beside zeros a gap is a lost count."""
    is_gap = texts.map(lambda cell: cell.casefold() in ("", "na", "nan")).to_numpy(copy=True)
    filled = pd.DataFrame(np.where(is_gap, "0", texts), texts.index, texts.columns, dtype=object)
    counts = np.transpose([_as_counts(column, separator) for _, column in filled.items()])
    if (counts[~is_gap] == 0).any():
        is_gap[is_gap.all(axis=1)] = False  # a footnote
        for c in np.flatnonzero(is_gap.any(axis=0)):
            gaps = texts.iloc[is_gap[:, c], c]
            refuse_cells(gaps, "has no count, though others have 0; fill in the gaps")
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
