"""Codes read from KC spikes alone. Each is trials × KCs, and holds no KC that was silent."""

import numpy as np
from scipy.sparse import csr_matrix

from flycircuit.errors import warn
from flycircuit.spiking.spikes import Spikes


def first_spikes(spikes: Spikes, shape: tuple[int, int]) -> tuple[Spikes, np.ndarray]:
    """Each KC's first spike in each trial, still in order of firing, and how many it fired."""
    pairs = spikes.trial.astype(np.int64) * shape[1] + spikes.cell
    _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
    order = np.argsort(firsts)
    return spikes.where(firsts[order]), counts[order]


def first_to_fire(spikes: Spikes, shape: tuple[int, int], k: int) -> csr_matrix:
    """Eq. 8 from spikes. Ties within a step go by index."""
    return _leading(first_spikes(spikes, shape)[0], shape, k)


def last_to_fire(spikes: Spikes, shape: tuple[int, int], k: int) -> csr_matrix:
    """The k KCs that fired most lately in each trial: a stream's code, at exactly k cells."""
    backwards = spikes.where(np.lexsort((spikes.cell, -spikes.step, spikes.trial)))
    return first_to_fire(backwards, shape, k)


def top_by_count(spikes: Spikes, shape: tuple[int, int], k: int) -> csr_matrix:
    """The sort is stable, so ties stay in order of firing."""
    first, counts = first_spikes(spikes, shape)
    return _leading(first.where(np.lexsort((-counts, first.trial))), shape, k)


def warn_if_short(codes: csr_matrix, k: int) -> None:
    short = np.flatnonzero(codes.getnnz(axis=1) < k)
    if len(short):
        warn(
            f"fewer than k = {k} KCs fired in {len(short)} of {codes.shape[0]} trials (the first "
            f"is row {short[0]}, counting from 0); those codes hold only the KCs that fired"
        )


def warn_if_uneven(codes: csr_matrix, k: int) -> None:
    """A stream's codes have about k KCs, unless APL cannot hold them there."""
    sizes = codes.getnnz(axis=1)
    uneven = np.flatnonzero(np.abs(sizes - k) > max(k / 2, 2))
    if len(uneven):
        warn(
            f"APL did not hold the code near k = {k} KCs in {len(uneven)} of {len(sizes)} trials "
            f"(the first is row {uneven[0]}, counting from 0, with {sizes[uneven[0]]}); the input "
            "may be too weak or brief, or unlike what the circuit was calibrated on"
        )


def _leading(ranked: Spikes, shape: tuple[int, int], k: int) -> csr_matrix:
    """Ones at the cells of each trial's first k entries."""
    place = np.arange(len(ranked.trial)) - np.searchsorted(ranked.trial, ranked.trial)
    kept = ranked.where(place < k)
    ones = np.ones(len(kept.cell), np.float32)
    return csr_matrix((ones, (kept.trial, kept.cell)), shape).sorted_indices()  # for SciPy 1.13
