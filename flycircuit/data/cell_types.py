"""Which cells of a connectome are PNs, KCs and APL, and of which glomerulus and side."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path

import pandas as pd

from flycircuit.data.headings import plain, says_id, says_label
from flycircuit.data.text import (
    HEAD,
    Records,
    Sieve,
    as_counts,
    as_ids,
    as_names,
    find_records,
    missing_headings,
    open_table,
    rough_numbers,
)
from flycircuit.data.vectors import listed, reading, short
from flycircuit.support.errors import FlycircuitError

# -- What the edge lists of FlyWire, Codex, neuPrint, MaleCNS and BANC have in common.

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


# -- Which cells of a connectome are PNs, KCs and APL, and of which glomerulus and side.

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
