"""Tell which cells of a connectome are PNs, KCs and APL, and of which glomerulus and side.

A cell's type is its name in the connectome, such as DM1_lPN. Its kind is "PN", "KC", "APL", "other"
or, if that is unknown, "". Throughout, `cells` is the table that `read_cell_types` returns.
"""

import functools
import re
from decimal import Decimal
from pathlib import Path

import pandas as pd

from flycircuit.data.headings import HEMIBRAIN_ONLY, HEMIBRAIN_RENAMED, plain
from flycircuit.data.sheets import (
    Sheet,
    Table,
    as_ids,
    as_names,
    each,
    find_table,
    missing_headings,
    open_sheet,
)
from flycircuit.data.vectors import listed, reading, short
from flycircuit.support.errors import FlycircuitError

# The headings of Codex's two files, of neuPrint's neurons, and of the annotations of FlyWire,
# MaleCNS and BANC. BANC numbers its releases, as in banc_746_id and root_888.
_ID = re.compile(r"([a-z]+\d+id|root\d+)|((pt)?root|body|cell|neuron|segment|flywire|banc)?id|body")
_TYPES = ("primary_type", "cell_type", "primary_cell_type", "type", "flywire_type")
_OLD_TYPE, _CLASS = "hemibrain_type", ("class", "cell_class")
_SIDE = re.compile("(soma|cell|brain|root)?(side|hemisphere|lr|leftright|laterality)(soma)?")

_KINDS = {
    "KC": r"(?i:KC|Kenyon|gamma|alpha|α|\u03b3|(g|a'?/?b'?)(-\w+)?$)",
    "APL": r"(?i:APL(?![a-z]))",
    # DM1_lPN, M_l2PNm14 or a glomerulus alone, but neither WEDPN1 nor the optic lobe's Dm1.
    "PN": r"(?i:.*[_ ][a-z\d]{0,4}PN|(AL|u|m|ad|l|lv|il|v)?PN|(antennal.lobe.)?projection.neuron"
    r"|(?!(?-i:Dm))(D|V|[DV][ACLMP]\d[a-z]?)([._]\d+|_[LR]|-[a-z\d]{0,4}PN.*)?$)",
    "other": r"(?i:MBON|MBIN|LH|DPM|DAN|PAM|PPL|OA-|O[RS]N|[a-z\d]{0,3}LNs?(?![a-z])|local"
    r"|(grand )?total$|sum$|all$)",
}
_SIDES = dict.fromkeys(("l", "lhs", "left"), "left") | dict.fromkeys(("r", "rhs", "right"), "right")
_SIDES |= dict.fromkeys(("m", "midline", "c", "center", "centre", "both", "unknown", "u"), "")


def read_cell_types(file: Path, edge_ids: set[str]) -> pd.DataFrame:
    """Read the type, kind, glomerulus and side of each id, with "" for what the file does not say.

    Of several columns of ids, the one is read that has most of `edge_ids`. `is_renamed` marks a
    glomerulus that came from a hemibrain_type, and has been given today's name.
    """
    descriptions = set(map(plain, (*_TYPES, _OLD_TYPE, *_CLASS, "instance")))

    def is_header(header: list[str]) -> bool:
        headings = set(map(plain, header))
        return bool(headings & descriptions) and any(map(_ID.fullmatch, headings))

    with reading(file):
        sheet = open_only_sheet(file)
        if (table := find_table(sheet, is_header)) is None:
            raise missing_headings(sheet, "root_id and primary_type (or cell_type)")
        headings = {"class": _CLASS, "instance": ["instance", "name"]}
        headings |= {name: [name] for name in (*_TYPES, _OLD_TYPE, "glomerulus")}
        id_columns, sides = _headed(table, _ID), _headed(table, _SIDE) | side_columns(table)
        rows = table.read(table.find_all(headings) | id_columns | sides)
        if rows.empty:
            raise FlycircuitError("it lists no cells")
        best = max(id_columns, key=lambda name: len(edge_ids.intersection(rows[name])))
        if len(id_columns) > 1:  # a cell need not be in every release
            rows = rows[as_names(rows[best]) != ""]
        ids = as_ids(rows[best].rename(table.header[id_columns[best]]))
        refuse_all_rounded(set(ids))
        rows = rows.reindex(columns=list(headings | sides), fill_value="").apply(as_names)

        newer = first_of(*(rows[name] for name in _TYPES))
        types = first_of(newer, rows[_OLD_TYPE])  # Codex gives many PNs only a hemibrain_type
        if table.find([*_TYPES, _OLD_TYPE]) is None:
            types = rows["instance"]
        renamed = each(
            lambda old: HEMIBRAIN_RENAMED.get(glomerulus_of(old).lower(), ""), rows[_OLD_TYPE]
        )
        is_renamed = (first_of(newer, rows["glomerulus"]) == "") & (renamed != "")
        stated_sides = [each(side_of, rows[name]) for name in sides]
        columns = {
            "id": ids,
            "type": types,
            "kind": first_of(each(kind_of, types), each(kind_of, rows["class"])),
            "glomerulus": each(without_cell_type, rows["glomerulus"]).mask(is_renamed, renamed),
            "is_renamed": is_renamed,
            "side": first_of(*stated_sides, each(side_in, rows["instance"])),
        }
        cells = pd.DataFrame(columns).drop_duplicates(["id", "type", "kind", "side"])
        in_circuit = cells["id"].isin(cells["id"][cells["kind"].isin(["PN", "KC", "APL"])])
        for line, cell in cells["id"][cells["id"].duplicated() & in_circuit].items():
            raise FlycircuitError(
                f"line {line} gives cell {short(cell)} a second type or side; keep one"
            )
        return cells.drop_duplicates("id").set_index("id")


def open_only_sheet(file: Path) -> Sheet:
    """Open one of a connectome's files. No setting can choose among a workbook's sheets."""
    try:
        return open_sheet(file)
    except FlycircuitError as error:
        cause, advises_key, _ = str(error).partition("; choose with --key")
        if advises_key:
            raise FlycircuitError(f"{cause}; save the one you want as a separate file") from error
        raise


def describe(rows: pd.DataFrame, end: str, cells: pd.DataFrame | None) -> pd.DataFrame:
    """Add the type, kind and side of the cells at one `end` of some edges, such as "pn".

    What the rows' own columns say comes before what `cells` says.
    """
    blank = pd.Series("", rows.index, dtype=object)
    instances, types, sides = (
        as_names(rows.get(f"{end}_{column}", blank)) for column in ("instance", "type", "side")
    )
    kinds, sides = each(kind_of, types), each(side_of, sides)
    if cells is not None:
        known = cells[["type", "kind", "side"]].reindex(rows[f"{end}_id"], fill_value="")
        known = known.set_axis(rows.index)
        types, kinds = first_of(types, known["type"]), first_of(kinds, known["kind"])
        sides = first_of(sides, known["side"])
    if f"{end}_type" not in rows:
        types, kinds = first_of(types, instances), first_of(kinds, each(kind_of, instances))
    sides = first_of(sides, each(side_in, instances), each(side_in, types))
    return rows.assign(**{f"{end}_type": types, f"{end}_kind": kinds, f"{end}_side": sides})


def todays_glomeruli(
    edges: pd.DataFrame, cells: pd.DataFrame | None, whose: str | None
) -> pd.Series:
    """Return each edge's glomerulus by today's name. `whose` is wiring.glomerulus_names."""
    glomeruli, pns = edges["glomerulus"], edges[~edges["is_renamed"]]
    renamed = each(lambda name: HEMIBRAIN_RENAMED.get(name.lower(), ""), glomeruli)
    renamed = renamed.mask(edges["is_renamed"], "")
    doubtful = sorted(set(glomeruli[renamed != ""]))
    if whose and not doubtful:
        raise FlycircuitError(
            "wiring.glomerulus_names has no effect, as no PN is of VC3l, VC3m or VC5; set it to "
            '"auto"'
        )
    if doubtful and not whose:
        names = _telling_names(pns["glomerulus"], pns["pn_type"])
        if not names and cells is not None:
            others = cells[(cells["kind"] == "PN") & ~cells["is_renamed"]]
            names = _telling_names(others["glomerulus"], others["type"])
        is_old = bool(names & HEMIBRAIN_ONLY)
        if is_old == bool(names & {"vc3", "vm6"}):
            raise FlycircuitError(
                f"nothing shows whose names it uses for {listed(doubtful)}. The hemibrain's VC3l, "
                "VC3m and VC5 are today's VC3, VC5 and VM6; set wiring.glomerulus_names to "
                '"hemibrain" or "current"'
            )
        whose = "hemibrain" if is_old else "current"
    return first_of(renamed, glomeruli) if whose == "hemibrain" else glomeruli


@functools.lru_cache(maxsize=1 << 16)
def kind_of(cell_type: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.match(pattern, cell_type)), "")


def glomerulus_of(pn_type: str) -> str:
    """Return the DM1 of DM1_lPN, "DM1 lPN", PN_DM1 or DM1.2, and "" for a bare ALPN."""
    words = re.split(r"[_ :]+|-(?=\w*PN)|\.\d+$", pn_type)
    named = (word for word in words if re.match(r"[DV]([ACLMP]\d|$)", word, re.IGNORECASE))
    is_bare = re.match(r"(?i)(AL|u|m|ad|l|lv|il|v)?PNs?$|antennal|projection", words[0])
    return next(named, "" if is_bare else words[0])


def without_cell_type(glomerulus: str) -> str:
    """Return the DM1 of DM1_lPN or DM1_R in a column of glomeruli, and any other name as it is."""
    is_type = kind_of(glomerulus) == "PN"
    return (is_type and glomerulus_of(glomerulus)) or glomerulus


def side_of(entry: str) -> str:
    """Return "left", "right" or "" for an entry of a column of sides, or else the entry."""
    return _SIDES.get(re.sub("side|hemisphere", "", plain(entry)), entry)


def side_in(name: str) -> str:
    """Return the side that ends a name such as KCab_R, MB_CA_L or CA(R), or ""."""
    found = re.search(r"[_ (]([LR]|(?i:left|right))\)?$", name)
    return side_of(found[1]) if found else ""


def side_columns(table: Table) -> dict[str, int]:
    """Find the columns that hold only words such as left and R, whatever their headings."""
    found = {}
    for c, heading in enumerate(table.header):
        sides = set(map(side_of, as_names(pd.Series(table.first_cells(c))))) - {""}
        if sides and sides <= {"left", "right"}:
            found[plain(heading)] = c
    return found


def first_of(*columns: pd.Series) -> pd.Series:
    """Take each row's first entry that is not empty."""
    return functools.reduce(lambda first, other: first.mask(first == "", other), columns)


def as_double(cell_id: str) -> float | None:
    """Return the double that an id rounds to. None if it is text, or is too short to suffer."""
    return float(cell_id) if cell_id.isdecimal() and 16 <= len(cell_id) <= 20 else None


def may_be_rounded(cell_id: str) -> bool:
    """Tell whether a double prints so: in full, at its shortest, or in a spreadsheet's digits."""
    double = as_double(cell_id)
    if double is None or double <= 2**57:  # below that, too many true ids are doubles
        return False
    return int(cell_id) in (int(double), int(Decimal(repr(double))), int(Decimal(f"{double:.15g}")))


def refuse_all_rounded(ids: set[str]) -> None:
    """Refuse four or more ids that all look rounded. Only a few true ids in a hundred do."""
    if len(ids) >= 4 and all(map(may_be_rounded, ids)):
        raise FlycircuitError(
            f"its ids, such as {min(ids)}, are all rounded as a double rounds them, which merges "
            "cells; export the ids again, as text"
        )


def _headed(table: Table, pattern: re.Pattern[str]) -> dict[str, int]:
    """Find the columns whose headings match: a release's ids first, and a bare id or root last."""
    found = {plain(heading): c for c, heading in enumerate(table.header)}
    names = [name for name in found if pattern.fullmatch(name)]
    names.sort(key=lambda name: (not re.search(r"\d", name), name in ("id", "rootside")))
    return {name: found[name] for name in names}


def _telling_names(glomeruli: pd.Series, types: pd.Series) -> set[str]:
    """Collect the names that only one naming has. An old type beside its new name shows none."""
    names = set()
    for glomerulus, pn_type in set(zip(glomeruli, types, strict=True)):
        by_type = glomerulus_of(pn_type).lower()
        names |= {glomerulus.lower(), by_type * (HEMIBRAIN_RENAMED.get(by_type) != glomerulus)}
    return names & {*HEMIBRAIN_ONLY, "vc3", "vm6"}
