"""Measured cells and synapses. A Circuit holds them whole, so it never needs their files again."""

import functools
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, repr=False)
class Connectome:
    """PNs, KCs and their synapses. Cell n of a circuit is entry n here, in the order of the ids."""

    pn_ids: tuple[str, ...]
    glomeruli: tuple[str, ...]  # of each PN
    kc_ids: tuple[str, ...]
    kc_types: tuple[str, ...]
    kc_to_apl: tuple[float, ...]  # each KC's synapses
    apl_to_kc: tuple[float, ...]
    pre: tuple[int, ...]  # the PN, the KC and the synapses of each edge
    post: tuple[int, ...]
    synapses: tuple[float, ...]
    mbon_types: tuple[
        str, ...
    ] = ()  # the MBON's type, the KC and the synapses of each KC→MBON edge
    mbon_kcs: tuple[int, ...] = ()
    mbon_synapses: tuple[float, ...] = ()

    def __repr__(self) -> str:
        return f"Connectome({len(self.pn_ids)} PNs, {len(self.kc_ids)} KCs, {len(self.pre)} edges)"

    def __post_init__(self) -> None:
        pns, kcs = (self.pn_ids, self.glomeruli), (self.kc_ids, self.kc_types)
        edges = self.pre, self.post, self.synapses
        apl = self.kc_to_apl, self.apl_to_kc
        output = self.mbon_types, self.mbon_kcs, self.mbon_synapses
        if not (
            all(len({*map(len, columns)}) == 1 for columns in (pns, kcs + apl, edges, output))
            and all(isinstance(name, str) for names in pns + kcs for name in names)
            and set(self.pre) <= set(range(len(self.pn_ids)))
            and {*self.post, *self.mbon_kcs} <= set(range(len(self.kc_ids)))
            and all(min(counts) >= 0 < sum(counts) < np.inf for counts in (*apl, self.synapses))
        ):
            raise ValueError("the columns of the connectome do not fit together")


@functools.lru_cache(maxsize=4)
def shuffled_pns(connectome: Connectome, seed: int) -> list[int]:
    """Draw a new PN for each edge, such that every PN and KC keeps its number of partners.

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
