"""Which cells of a connectome are PNs, KCs and APL, and of which glomerulus and side."""

import functools
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from flycircuit.data.arrow import Sieve
from flycircuit.data.exports import refuse_all_rounded
from flycircuit.data.headings import plain
from flycircuit.data.opening import listed, reading, short
from flycircuit.data.records import (
    Records,
    as_ids,
    as_names,
    find_records,
    missing_headings,
    open_table,
)
from flycircuit.errors import FlycircuitError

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
    "other": r"(?i:MBON|MBIN|LH|DPM|DAN|PAM|PPL|OA-|ORN|(grand )?total$|sum$|all$)",
}
# The hemibrain's names, and those that Schlegel et al. (2021) gave the same glomeruli.
_RENAMED = {"vc3l": "VC3", "vc3m": "VC5", "vc5": "VM6"}
_SIDES = {
    "l": "left",
    "lhs": "left",
    "left": "left",
    "r": "right",
    "rhs": "right",
    "right": "right",
}
_SIDES |= dict.fromkeys(("m", "midline", "c", "center", "centre", "both", "unknown", "u"), "")


@functools.lru_cache(maxsize=1 << 16)
def kind_of(cell_type: str) -> str:
    """One of PN, KC, APL and other, which is surely none of them. Empty if it is unknown."""
    return next((kind for kind, pattern in _KINDS.items() if re.match(pattern, cell_type)), "")


def glomerulus_of(pn_type: str) -> str:
    """Return the DM1 of DM1_lPN, "DM1 lPN", PN_DM1 or DM1.2, and "" for a bare ALPN."""
    words = re.split(r"[_ :]+|-(?=\w*PN)|\.\d+$", pn_type)
    named = (word for word in words if re.match(r"[DV]([ACLMP]\d|$)", word, re.IGNORECASE))
    is_bare = re.match(r"(?i)(AL|u|m|ad|l|lv|il|v)?PNs?$|antennal|projection", words[0])
    return next(named, "" if is_bare else words[0])


def side_of(entry: str) -> str:
    """Return "left", "right" or "" for an entry of a column of sides, or else the entry."""
    return _SIDES.get(re.sub("side|hemisphere", "", plain(entry)), entry)


def side_in(name: str) -> str:
    """Return the side that ends a name such as KCab_R, MB_CA_L or CA(R), or ""."""
    found = re.search(r"[_ (]([LR]|(?i:left|right))\)?$", name)
    return side_of(found[1]) if found else ""


def side_columns(records: Records) -> dict[str, int]:
    """Find the columns that hold only words such as left and R, whatever their headings."""
    found = {}
    for c, heading in enumerate(records.header):
        entries = as_names(
            pd.Series([row[c] for row in records.first_rows if row[c:]], dtype=object)
        )
        if set() < set(map(side_of, entries.unique())) - {""} <= {"left", "right"}:
            found[plain(heading)] = c
    return found


def each(read: Callable[[str], str], names: pd.Series) -> pd.Series:
    """Apply `read` once for each name, since a long column has few."""
    return names.map({name: read(name) for name in names.unique()}).astype(object)


def first_of(*columns: pd.Series) -> pd.Series:
    """Take each row's first entry that is not empty."""
    return functools.reduce(lambda first, other: first.mask(first == "", other), columns)


def read_cell_types(file: Path, edge_ids: set[str]) -> pd.DataFrame:
    """The type, kind, glomerulus and side of each id, with "" for what the file does not say.

    Of several columns of ids, the one is read that has most of `edge_ids`. `is_renamed` marks a
    glomerulus that came from a hemibrain_type, and has been given today's name.
    """
    described = set(map(plain, (*_TYPES, _OLD_TYPE, *_CLASS, "instance")))

    def is_header(header: list[str]) -> bool:
        headings = set(map(plain, header))
        return bool(headings & described) and any(map(_ID.fullmatch, headings))

    with reading(file):
        sheet = open_table(file)
        records = find_records(sheet, is_header)
        if records is None:
            raise missing_headings(sheet, "root_id and primary_type (or cell_type)")
        headings = {"class": _CLASS, "instance": ["instance", "name"]}
        headings |= {name: [name] for name in (*_TYPES, _OLD_TYPE, "glomerulus")}
        id_columns, sides = _headed(records, _ID), _headed(records, _SIDE) | side_columns(records)
        table = records.table(records.find_all(headings) | id_columns | sides)
        if table.empty:
            raise FlycircuitError("it lists no cells")
        best = max(id_columns, key=lambda name: len(edge_ids.intersection(table[name])))
        if len(id_columns) > 1:  # a cell need not be in every release
            table = table[as_names(table[best]) != ""]
        ids = as_ids(table[best].rename(short(records.header[id_columns[best]])))
        refuse_all_rounded(set(ids))
        table = table.reindex(columns=list(headings | sides), fill_value="").apply(as_names)

        newer = first_of(*(table[name] for name in _TYPES))
        types = first_of(newer, table[_OLD_TYPE])  # Codex gives many PNs only a hemibrain_type
        if records.find([*_TYPES, _OLD_TYPE]) is None:
            types = table["instance"]
        renamed = each(lambda old: _RENAMED.get(glomerulus_of(old).lower(), ""), table[_OLD_TYPE])
        is_renamed = (first_of(newer, table["glomerulus"]) == "") & (renamed != "")
        told = [each(side_of, table[name]) for name in sides]
        columns = {
            "id": ids,
            "type": types,
            "kind": first_of(each(kind_of, types), each(kind_of, table["class"])),
            "glomerulus": table["glomerulus"].mask(is_renamed, renamed),
            "is_renamed": is_renamed,
            "side": first_of(*told, each(side_in, table["instance"])),
        }
        cells = pd.DataFrame(columns).drop_duplicates(["id", "type", "kind", "side"])
        ours = cells["id"][cells["kind"].isin(["PN", "KC", "APL"])]
        twice = cells["id"][cells["id"].duplicated() & cells["id"].isin(ours)]
        if len(twice):
            raise FlycircuitError(
                f"line {twice.index[0]} gives cell {short(twice.iloc[0])} a second type or side; "
                "keep one"
            )
        return cells.drop_duplicates("id").set_index("id")


def _headed(records: Records, pattern: re.Pattern[str]) -> dict[str, int]:
    """The columns whose headings match. A release's ids come first, and a bare id or root last."""
    found = {plain(heading): c for c, heading in enumerate(records.header)}
    names = [name for name in found if pattern.fullmatch(name)]
    names.sort(key=lambda name: (not re.search(r"\d", name), name in ("id", "rootside")))
    return {name: found[name] for name in names}


def typed(table: pd.DataFrame, end: str, cells: pd.DataFrame | None) -> pd.DataFrame:
    """Add the type, kind and side of the cells at one `end`. The table's columns come first."""
    blank = pd.Series("", table.index, dtype=object)
    instances = as_names(table.get(f"{end}_instance", blank))
    types = as_names(table.get(f"{end}_type", blank))
    kinds, sides = each(kind_of, types), each(side_of, as_names(table.get(f"{end}_side", blank)))
    if cells is not None:
        known = cells[["type", "kind", "side"]].reindex(table[f"{end}_id"], fill_value="")
        known = known.set_axis(table.index)
        types, kinds = first_of(types, known["type"]), first_of(kinds, known["kind"])
        sides = first_of(sides, known["side"])
    if f"{end}_type" not in table:
        types, kinds = first_of(types, instances), first_of(kinds, each(kind_of, instances))
    sides = first_of(sides, each(side_in, instances), each(side_in, types))
    return table.assign(**{f"{end}_type": types, f"{end}_kind": kinds, f"{end}_side": sides})


def sieve_for(end: str, columns: Mapping[str, int], cells: pd.DataFrame | None) -> Sieve:
    """Pass the rows whose cell at `end`, which is "pn", "kc" or "apl", may be of that kind."""
    kind, ids = end.upper(), set()
    if cells is not None:
        has_glomerulus = (cells["glomerulus"] != "") & (kind == "PN")
        ids = set(cells.index[(cells["kind"] == kind) | has_glomerulus])
    types = columns.get(f"{end}_type", columns.get(f"{end}_instance"))
    return Sieve(columns[f"{end}_id"], ids, types, lambda name: kind_of(name) == kind)


def todays_glomeruli(
    edges: pd.DataFrame, cells: pd.DataFrame | None, whose: str | None
) -> pd.Series:
    """Return each edge's glomerulus by today's name. `whose` is wiring.glomerulus_names."""
    glomeruli, pns = edges["glomerulus"], edges[~edges["is_renamed"]]
    renamed = each(lambda name: _RENAMED.get(name.lower(), ""), glomeruli)
    renamed = renamed.mask(edges["is_renamed"], "")
    doubtful = sorted(set(glomeruli[renamed != ""]))
    if whose and not doubtful:
        raise FlycircuitError(
            "wiring.glomerulus_names has no effect, as no PN is of VC3l, VC3m or VC5; set it to "
            '"auto"'
        )
    if doubtful and not whose:
        names = _names_in(pns["glomerulus"], pns["pn_type"])
        if not names and cells is not None:
            others = cells[(cells["kind"] == "PN") & ~cells["is_renamed"]]
            names = _names_in(others["glomerulus"], others["type"])
        is_old = bool(names & {"vc3l", "vc3m"})
        if is_old == bool(names & {"vc3", "vm6"}):
            raise FlycircuitError(
                f"nothing shows whose names it uses for {listed(doubtful)}. The hemibrain's VC3l, "
                "VC3m and VC5 are today's VC3, VC5 and VM6; set wiring.glomerulus_names to "
                '"hemibrain" or "current"'
            )
        whose = "hemibrain" if is_old else "current"
    return first_of(renamed, glomeruli) if whose == "hemibrain" else glomeruli


def _names_in(glomeruli: pd.Series, types: pd.Series) -> set[str]:
    """Collect the names that only one naming has. An old type beside its new name shows none."""
    names = set()
    for glomerulus, pn_type in set(zip(glomeruli, types, strict=True)):
        by_type = glomerulus_of(pn_type).lower()
        names |= {glomerulus.lower(), by_type * (_RENAMED.get(by_type) != glomerulus)}
    return names & {"vc3l", "vc3m", "vc3", "vm6"}
