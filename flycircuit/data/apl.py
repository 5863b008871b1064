"""Read the synapses between KCs and APL, and match their ids to those of the edge list."""

import pandas as pd

from flycircuit.data import exports
from flycircuit.data.cell_types import typed
from flycircuit.data.headings import plain
from flycircuit.data.opening import listed, reading
from flycircuit.data.records import find_records, has_headings, missing_headings
from flycircuit.data.rows import Sheet, open_sheet
from flycircuit.errors import FlycircuitError

_KC = ("kc_id", "kc")


def read_apl(
    source: str,
    direction: str,
    kcs: set[str],
    cells: pd.DataFrame | None = None,
    synapse_column: str | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """kc_id, kc_type, the synapses of `direction` and is_phantom, and notes on what is dropped.

    `direction` is "kc_to_apl" or "apl_to_kc", and `kcs` are the ids of the edge list.
    """
    file = exports.wiring_file(source, "kc_apl")
    with reading(file):
        table, dropped = _read(open_sheet(file), direction, cells, synapse_column)
        if not table["synapses"].any():
            raise FlycircuitError("it lists no synapse between a KC and APL")
        if "apl_id" in table and table["apl_id"][table["kc_id"].isin(kcs)].nunique() > 2:
            raise FlycircuitError(
                "its KCs have more partners than the two APLs of a brain; keep only APL's rows, "
                "or give the cells' types in wiring.cell_types"
            )
        table, notes = _matched(table, kcs, direction)
    if dropped:
        notes.insert(0, f"dropped {dropped:,} rows that are not {direction.replace('_', ' ')}")
    notes = [f"wiring.{direction}: {note}" for note in notes]
    return table[["kc_id", "kc_type", "synapses", "is_phantom"]], notes


def _read(
    sheet: Sheet, direction: str, cells: pd.DataFrame | None, synapse_column: str | None
) -> tuple[pd.DataFrame, int]:
    """The rows between a KC and APL, and the number of others."""
    ends = [(exports.PRE, exports.PRE_TYPE), (exports.POST, exports.POST_TYPE)]
    (kc_id, kc_type), (apl_id, apl_type) = ends if direction == "kc_to_apl" else ends[::-1]
    headings = {
        "kc_id": _KC + kc_id,
        "kc_type": ("kc_type", *kc_type),
        "apl_id": apl_id,
        "apl_type": apl_type,
        "synapses": (direction, *filter(None, [synapse_column]), *exports.COUNTS),
        "direction": ("direction",),
    }
    records = find_records(sheet, has_headings(headings["kc_id"], headings["synapses"]))
    if records is None:
        raise missing_headings(sheet, f"kc_id and synapses (or {direction})")
    columns = records.find_all(headings)
    vouched = records.find([*_KC, "kc_type"]) is not None
    # A file of cell types may list PNs and KCs alone.
    knows_apl = cells is not None and "apl_id" in columns and (cells["kind"] == "APL").any()
    only = None
    if cells is not None and knows_apl and "apl_type" not in columns:
        only = "apl_id", cells.index[cells["kind"] == "APL"]

    kept, dropped = [], 0
    connections = exports.Connections(records, columns, only)
    for chunk in connections:
        table = typed(chunk, "kc", cells)
        is_unknown = (table["kc_kind"] == "") & (vouched | (table["kc_type"] == ""))
        wanted = (table["kc_kind"] == "KC") | is_unknown
        if knows_apl or "apl_type" in columns:
            wanted &= typed(table, "apl", cells if knows_apl else None)["apl_kind"] == "APL"
        if "direction" in columns:
            wanted &= _in_direction(table["direction"], direction)
        kept.append(table[wanted].assign(is_kc=(table["kc_kind"] == "KC")[wanted] | vouched))
        dropped += int((~wanted).sum())
    return pd.concat(kept), dropped + connections.passed_over


def _in_direction(cells: pd.Series, direction: str) -> pd.Series:
    """Any other word would leave us summing both directions."""
    spelt = cells.map(lambda cell: plain(cell).replace("to", ""))
    if not spelt.isin(["kcapl", "aplkc"]).all() and cells.nunique() > 1:
        raise FlycircuitError(
            f"its directions are {listed(cells.unique())}; call them kc_to_apl and apl_to_kc"
        )
    return spelt != ("aplkc" if direction == "kc_to_apl" else "kcapl")


def _matched(table: pd.DataFrame, kcs: set[str], direction: str) -> tuple[pd.DataFrame, list[str]]:
    """The table, with the rows marked that may be of no further KC.

    A KC may have APL's synapses and no PN's, as a tenth of FlyWire's do. But if the table also
    lacks KCs of the edge list, its unknown ids may be those very cells in another release.
    """
    ids = set(table["kc_id"])
    unknown, lacking = ids - kcs, kcs - ids
    _refuse_rounded(unknown, lacking, len(ids))
    if lacking == kcs:
        raise FlycircuitError(
            f"wiring.{direction} has no KC of wiring.edges; give a table of the same release, or "
            'set it to "none"'
        )
    if unknown and len(lacking) > len(kcs) / 2:
        raise FlycircuitError(
            f"wiring.{direction} has only {len(ids & kcs):,} of the {len(kcs):,} KCs of "
            f"wiring.edges, and {len(unknown):,} other ids; give a table of the same release, or "
            'set it to "none"'
        )

    are_kcs = not lacking and len(unknown) <= len(kcs) / 2
    table = table.assign(is_phantom=~(table["kc_id"].isin(kcs) | (table["is_kc"] & are_kcs)))
    notes = []
    if phantoms := sorted(set(table["kc_id"][table["is_phantom"]])):
        notes.append(
            f"dropped {len(phantoms):,} of its {len(ids):,} ids, which are not KCs of the edge "
            f"list ({listed(phantoms, 40)})"
        )
    if lacking:
        notes.append(
            f"{len(lacking):,} of the {len(kcs):,} KCs have no row ({listed(sorted(lacking), 40)}),"
            " and get no such synapses; check that both files are of one release"
        )
    return table, notes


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
