"""Measured cells and synapses. A Circuit holds them whole, so it never needs their files again."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flycircuit.errors import FlycircuitError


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
    """
    import pandas as pd  # few circuits need the readers

    from flycircuit.data.apl import read_apl
    from flycircuit.data.cell_types import read_cell_types
    from flycircuit.data.edges import read_pn_kc
    from flycircuit.data.opening import short, warn

    cells = read_cell_types(Path(cell_types).expanduser()) if cell_types else None
    synapse_column = synapse_column or None
    table, notes = read_pn_kc(edges, cells, synapse_column)
    sources = {"kc_to_apl": kc_to_apl, "apl_to_kc": apl_to_kc}
    apl = {}
    for name, source in sources.items():
        if source:
            apl[name], own = read_apl(source, name, set(table["kc_id"]), cells, synapse_column)
            notes += own
    kcs = pd.concat([table, *apl.values()]).groupby("kc_id")["kc_type"].max()
    for rows in apl.values():  # a cell that either table doubts is dropped from both
        kcs = kcs[~kcs.index.isin(rows["kc_id"][rows["is_phantom"]])]
    pns = table.groupby("pn_id")["glomerulus"].first()
    kcs, pns = (c.loc[sorted(c.index, key=lambda name: (len(name), name))] for c in (kcs, pns))

    pairs = table.groupby(["pn_id", "kc_id"], as_index=False)["synapses"].sum()
    pairs = pairs[pairs["synapses"] >= min_synapses]
    if pairs.empty:
        raise FlycircuitError(
            f"no edge of {short(edges, 200)} has wiring.min_synapses = {min_synapses} or more; "
            "lower that"
        )
    if cells is not None and len(set(cells["side"].reindex(kcs.index, fill_value="")) - {""}) > 1:
        notes.append("the KCs are of both sides; for one, keep only its KCs in wiring.cell_types")
    if notes:
        warn(edges, [f"kept {len(pairs):,} edges, {len(pns):,} PNs and {len(kcs):,} KCs", *notes])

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
