"""Timing for the benchmarks."""

import resource
import time
from collections.abc import Callable, Sequence

import numpy as np


def processor_time() -> float:
    """The seconds that this process and its ended children have used."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def interleaved(
    tasks: Sequence[Callable], rounds: int, clock: Callable[[], float] = time.perf_counter
) -> np.ndarray:
    """Each task's median seconds. They take turns, so that a busy machine slows all alike.

    A first round warms caches and compilers, and is not counted.
    """
    seconds = np.empty((1 + rounds, len(tasks)))
    for row in seconds:
        for column, task in enumerate(tasks):
            start = clock()
            task()
            row[column] = clock() - start
    return np.median(seconds[1:], axis=0)
