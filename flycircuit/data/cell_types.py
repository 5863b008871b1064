"""Which cells of a connectome are PNs, KCs and APL."""

import re
from pathlib import Path

import pandas as pd

from flycircuit.data.exports import refuse_all_rounded
from flycircuit.data.opening import reading, short
from flycircuit.data.records import as_ids, as_names, find_records, has_headings, missing_headings
from flycircuit.data.rows import open_sheet
from flycircuit.errors import FlycircuitError

# The headings of Codex's two files, of FlyWire's annotations and of neuPrint's neurons.
_ID = ("root_id", "pt_root_id", "bodyid", "cell_id", "neuron_id", "id")
_TYPES = ("primary_type", "cell_type", "primary_cell_type", "type", "hemibrain_type")
_CLASS = ("class", "cell_class")

_KINDS = {
    "KC": r"(?i:KC|Kenyon|gamma|alpha|α|\u03b3|(g|a'?/?b'?)(-\w+)?$)",
    "APL": r"(?i:APL(?![a-z]))",
    # DM1_lPN, M_l2PNm14 or a glomerulus alone, but neither WEDPN1 nor the optic lobe's Dm1.
    "PN": r"(?i:.*[_ ][a-z\d]{0,4}PN|(AL|u|m)?PN|(?!(?-i:Dm))(D|V|[DV][ACLMP]\d[a-z]?)([._]\d+)?$)",
    "other": r"(?i:MBON|MBIN|LH|DPM|DAN|PAM|PPL|OA-|ORN|(grand )?total$|sum$|all$)",
}


def kind_of(cell_type: str) -> str:
    """One of PN, KC, APL and other, which is surely none of them. Empty if it is unknown."""
    return next((kind for kind, pattern in _KINDS.items() if re.match(pattern, cell_type)), "")


def kinds_of(types: pd.Series) -> pd.Series:
    return types.map({name: kind_of(name) for name in types.unique()}).astype(object)


def read_cell_types(file: Path) -> pd.DataFrame:
    """The type, kind, glomerulus and side of each id, with "" for what the file does not say."""
    with reading(file):
        sheet = open_sheet(file)
        records = find_records(sheet, has_headings(_ID, _TYPES + _CLASS))
        if records is None:
            raise missing_headings(sheet, "root_id and primary_type (or cell_type)")
        headings = {"id": _ID, "class": _CLASS, "glomerulus": ["glomerulus"], "side": ["side"]}
        headings |= {name: [name] for name in _TYPES}
        table = records.table(records.find_all(headings))
        if table.empty:
            raise FlycircuitError("it lists no cells")
        ids = as_ids(table.pop("id"))
        refuse_all_rounded(set(ids))
        table = table.apply(as_names).reindex(columns=list(headings), fill_value="")

        types = table[_TYPES[0]]
        for name in _TYPES[1:]:  # Codex gives many PNs only a hemibrain_type
            types = types.mask(types == "", table[name])
        kinds = kinds_of(types)
        kinds = kinds.mask(kinds == "", kinds_of(table["class"]))
        cells = table[["glomerulus", "side"]].assign(id=ids, type=types, kind=kinds)
        cells = cells.drop_duplicates(["id", "type", "kind"])
        twice = cells["id"][cells["id"].duplicated()]
        if len(twice):
            raise FlycircuitError(
                f"line {twice.index[0]} gives cell {short(twice.iloc[0])} a second type; keep one"
            )
        return cells.set_index("id")


def typed(table: pd.DataFrame, end: str, cells: pd.DataFrame | None) -> pd.DataFrame:
    """The table with the type and kind of the cells at one `end`. Its own types come first."""
    own = table.get(f"{end}_type", pd.Series("", table.index, dtype=object))
    types = as_names(own)
    kinds = kinds_of(types)
    if cells is not None:
        listed = cells.reindex(table[f"{end}_id"], fill_value="").set_axis(table.index)
        types = types.mask(types == "", listed["type"])
        kinds = kinds.mask(kinds == "", listed["kind"])
    return table.assign(**{f"{end}_type": types, f"{end}_kind": kinds})
