"""The rate engine: the circuit's twin in NumPy."""

from flycircuit.rate.counts import expected_counts, expected_psth

__all__ = ["expected_counts", "expected_psth"]
