"""Counter-based random numbers for Brian2: SplitMix64's mixer on a trial's key, a cell and a step.

With no generator to keep, a trial's spikes cannot depend on chunks, jobs or the caller's seeds.
Each cell has a stream to itself, so a lesion downstream leaves the PNs' spikes as they were.
"""

import numpy as np
from brian2 import Function
from numpy.typing import ArrayLike

_CPP = """
static inline double keyed_uniform(double key, int cell, int step) {
    uint64_t z = ((uint64_t)(uint32_t)cell << 32) | (uint32_t)step;
    z = z * 0x9E3779B97F4A7C15ULL + (int64_t)key;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
    z = (z ^ (z >> 31)) >> 12 | 0x3FF0000000000000ULL;
    union { uint64_t bits; double from_1_to_2; } number = {z};  // a conversion would not vectorise
    return number.from_1_to_2 - (1 - 0.5 / 4503599627370496.0);
}
"""
_CYTHON = """
cdef double keyed_uniform(double key, int cell, int step):
    cdef unsigned long long z = (<unsigned long long><unsigned int>cell << 32) | <unsigned int>step
    z = z * 0x9E3779B97F4A7C15ULL + <unsigned long long>key
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return (((z ^ (z >> 31)) >> 12) + 0.5) / 4503599627370496.0
"""


def uniform(key: ArrayLike, cell: ArrayLike, step: ArrayLike) -> np.ndarray:
    """A number strictly between 0 and 1 for each cell."""
    cells, steps = (np.atleast_1d(n).astype(np.uint32).astype(np.uint64) for n in (cell, step))
    z = ((cells << 32) | steps) * 0x9E3779B97F4A7C15 + np.asarray(key).astype(np.uint64)
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return (((z ^ (z >> 31)) >> 12) + 0.5) / 2.0**52


keyed_uniform = Function(
    uniform, arg_units=[1, 1, 1], return_unit=1, arg_types=["float", "integer", "integer"]
)
keyed_uniform.implementations.add_implementation("numpy", uniform)
keyed_uniform.implementations.add_implementation("cpp", _CPP, name="keyed_uniform")
keyed_uniform.implementations.add_implementation("cython", _CYTHON, name="keyed_uniform")
