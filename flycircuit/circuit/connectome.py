"""Measured cells and synapses. A Circuit holds them whole, so it never needs their files again."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flycircuit.support.errors import FlycircuitError

_MOST_KCS = 3000  # of one hemisphere. FlyWire's has 2,597.


@dataclass(frozen=True, repr=False)
class Connectome:
    """Cell n of a circuit is entry n here. Cells are in the order of their ids."""

    pn_ids: tuple[str, ...]
    glomeruli: tuple[str, ...]  # of each PN
    kc_ids: tuple[str, ...]
    kc_types: tuple[str, ...]
    kc_to_apl: tuple[float, ...]  # each KC's synapses
    apl_to_kc: tuple[float, ...]
    pre: tuple[int, ...]  # the PN, the KC and the synapses of each edge
    post: tuple[int, ...]
    synapses: tuple[float, ...]

    def __repr__(self) -> str:
        return f"Connectome({len(self.pn_ids)} PNs, {len(self.kc_ids)} KCs, {len(self.pre)} edges)"

    def __post_init__(self) -> None:
        pns, kcs = (self.pn_ids, self.glomeruli), (self.kc_ids, self.kc_types)
        edges = self.pre, self.post, self.synapses
        apl = self.kc_to_apl, self.apl_to_kc
        if not (
            all(len({*map(len, columns)}) == 1 for columns in (pns, kcs + apl, edges))
            and all(isinstance(name, str) for names in pns + kcs for name in names)
            and set(self.pre) <= set(range(len(self.pn_ids)))
            and set(self.post) <= set(range(len(self.kc_ids)))
            and all(min(counts) >= 0 < sum(counts) < np.inf for counts in (*apl, self.synapses))
        ):
            raise ValueError("the columns of the connectome do not fit together")


def read_connectome(
    edges: str,
    kc_to_apl: str | None,
    apl_to_kc: str | None,
    min_synapses: int,
    cell_types: str | None = None,
    synapse_column: str | None = None,
    side: str | None = None,
    glomerulus_names: str | None = None,
) -> Connectome:
    """The PNs and KCs of an edge list or a matrix. One warning reports what was dropped.

    Rows of one pair of cells, such as those of several regions, are summed. `cell_types` is a file
    with each id's type. `synapse_column` heads the counts, or is "rows" if each row is a synapse.
    `side` picks a hemisphere's KCs, and `glomerulus_names` says whose names the PNs have.
    """
    import pandas as pd  # few circuits need the readers

    from flycircuit.data.cell_types import (
        first_cells,
        read_cell_types,
        todays_glomeruli,
        wiring_file,
    )
    from flycircuit.data.connectome import (
        has_two_apls,
        matched,
        of_one_side,
        read_apl,
        read_pn_kc,
        strongest,
    )
    from flycircuit.data.vectors import reading, short, warn_of_doubts

    file, cells, synapse_column = wiring_file(edges, "pn_kc"), None, synapse_column or None
    if cell_types:
        cells = read_cell_types(Path(cell_types).expanduser(), first_cells(file))
    table, notes = read_pn_kc(file, cells, synapse_column)
    sides = strongest(table, "side").reindex(table["kc_id"].unique(), fill_value="")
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
        apl = {name: of_one_side(rows, sides, side) for name, rows in apl.items()}
        table = table[table["kc_id"].isin(sides.index[sides.isin([side, ""])])]
    kc_ids, phantoms = set(table["kc_id"]), set()
    for name, apl_file in files.items():
        with reading(apl_file):
            doubted, differences = matched(apl[name], kc_ids, cells, apl_file == file)
        phantoms |= doubted  # a cell that either table doubts is dropped from both
        notes += [f"wiring.{name}: {note}" for note in differences]
    kcs = pd.concat([table, *apl.values()]).groupby("kc_id")["kc_type"].max().drop(list(phantoms))
    if len(kc_ids) < len(sides):  # a matrix lists the other side's PNs too, with zeros
        table = table[table["synapses"] > 0]
    pns = table.groupby("pn_id")["glomerulus"].first()
    kcs, pns = (c.loc[sorted(c.index, key=lambda name: (len(name), name))] for c in (kcs, pns))

    pairs = table.groupby(["pn_id", "kc_id"], as_index=False)["synapses"].sum()
    pairs = pairs[pairs["synapses"] >= min_synapses]
    if pairs.empty:
        raise FlycircuitError(
            f"no edge of {short(edges, 200)} has wiring.min_synapses = {min_synapses} or more; "
            "lower that"
        )
    if notes:
        warn_of_doubts(
            edges, [f"kept {len(pairs):,} edges, {len(pns):,} PNs and {len(kcs):,} KCs", *notes]
        )

    def apl_synapses(name: str) -> list[float]:
        if name not in apl:
            return [1.0] * len(kcs)
        return (
            apl[name].groupby("kc_id")["synapses"].sum().reindex(kcs.index, fill_value=0).tolist()
        )

    columns: tuple[Any, ...] = (
        *(pns.index, pns, kcs.index, kcs, *map(apl_synapses, sources)),
        pns.index.get_indexer(pairs["pn_id"]).tolist(),
        kcs.index.get_indexer(pairs["kc_id"]).tolist(),
        pairs["synapses"].tolist(),
    )
    return Connectome(*map(tuple, columns))


def _chosen_side(sides: list[str], side: str | None, has_two_apls: bool) -> str:
    """Check wiring.side against the KCs' sides. Return the side to keep, or "" if none is told."""
    told = sorted(set(sides) - {""})
    are_two = len(told) > 1 or ("" in sides and (has_two_apls or len(sides) > _MOST_KCS))
    if side is None and len(told) > 1:
        raise FlycircuitError(
            f"its KCs are of both hemispheres ({', '.join(told[:4])}); set wiring.side to "
            '"left" or "right", or to "both" for one circuit with one APL'
        )
    if side is None and are_two:
        sign = "have two APLs" if has_two_apls else "are too many for one mushroom body"
        raise FlycircuitError(
            f"its {len(sides):,} KCs {sign}; give their sides in wiring.cell_types and set "
            'wiring.side to "left" or "right", or set it to "both" for one circuit with one APL'
        )
    unsided = len(sides) - sides.count("left") - sides.count("right")
    if side in ("left", "right") and told and unsided:
        raise FlycircuitError(
            f"{unsided:,} of its KCs are neither left nor right; for wiring.side, give them a side "
            "in a column kc_side or in wiring.cell_types"
        )
    if side is not None and not (are_two if side == "both" else side in told):
        found = f"all its KCs are {told[0]}" if told else "no file tells the KCs' sides"
        raise FlycircuitError(
            f'wiring.side is "{side}", but {found}; set it to "auto", or give files with the sides'
        )
    return side or "".join(told)


@functools.lru_cache(maxsize=4)
def shuffled_pns(connectome: Connectome, seed: int) -> list[int]:
    """A new PN for each edge, such that every PN and every KC keeps its number of partners.

    Random pairs of edges swap their PNs, unless that would double an edge. Twenty tries for each
    edge leave no trace of the original.
    """
    pre, post = list(connectome.pre), connectome.post
    present = set(zip(pre, post, strict=True))
    for a, b in np.random.default_rng(seed).integers(len(pre), size=(20 * len(pre), 2)).tolist():
        swapped = {(pre[b], post[a]), (pre[a], post[b])}
        if present.isdisjoint(swapped):
            present ^= swapped | {(pre[a], post[a]), (pre[b], post[b])}
            pre[a], pre[b] = pre[b], pre[a]
    return pre
