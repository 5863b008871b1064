"""Read a matrix of synapse counts, with PNs down and KCs across or the other way round."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from flycircuit.data.cell_types import typed
from flycircuit.data.exports import COUNTS
from flycircuit.data.headings import plain
from flycircuit.data.numbers import is_number
from flycircuit.data.opening import short
from flycircuit.data.records import Table, as_counts, as_ids, as_names, find_records
from flycircuit.data.rows import HEAD
from flycircuit.errors import FlycircuitError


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
