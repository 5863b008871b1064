"""The machine's resources: its limit on memory, progress bars, and Numba's compiler."""

import functools
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from math import inf
from pathlib import Path
from typing import Any

import psutil
from tqdm import tqdm

from flycircuit.support.errors import FlycircuitError

VARIABLE = "FLYCIRCUIT_MAX_MEMORY"
_BYTES = {"m": 1e6, "g": 1e9, "t": 1e12}
_PROCESS_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit() -> float:
    """Return $FLYCIRCUIT_MAX_MEMORY in bytes, or else 80% of what this process may use."""
    text = os.environ.get(VARIABLE, "").strip()
    if not text:
        return 0.8 * _available_memory()
    size = re.fullmatch(r"(\d+(?:\.\d+)?) *([mgt])i?b?", text.lower())
    if not size:
        raise FlycircuitError(f"{VARIABLE} must be a size such as 64GB or 500MB, not {text!r}")
    return float(size[1]) * _BYTES[size[2]]


def require_memory(estimate: float, task: str) -> None:
    """Refuse a task of about `estimate` bytes that cannot fit, before time is spent on it."""
    if estimate > (limit := memory_limit()):
        raise FlycircuitError(
            f"{task} needs about {_gigabytes(estimate)} of memory, and the limit is "
            f"{_gigabytes(limit)}; make the job smaller, or raise the limit with {VARIABLE}"
        )


def out_of_memory(task: str) -> FlycircuitError:
    """Return the error for a task whose size showed only as it ran."""
    return FlycircuitError(
        f"{task} needs more memory than the limit of {_gigabytes(memory_limit())}; run fewer "
        f"trials at a time, have the cells fire less, or raise the limit with {VARIABLE}"
    )


def require_counts(trials: int, cells: int) -> None:
    """Refuse a table of spike counts that cannot fit."""
    require_memory(4 * trials * cells, f"counting {cells:,} cells' spikes in {trials:,} trials")


def progress_bar(task: str, total: int | None, unit: str, shown: bool) -> tqdm:
    """Return a bar on standard error. Runs that end within half a second draw none."""
    return _Bar(desc=task, total=total, unit=unit, disable=not shown, delay=0.5, smoothing=0.05)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Decorate a function as `numba.njit` does, but leave the import of Numba to its first call."""
    return functools.partial(_Compiled, options=options)


@dataclass(eq=False)
class _Compiled:
    """A stand-in for Numba's dispatcher. Importing Numba takes as long as a short simulation."""

    function: Callable[..., Any]
    options: dict[str, Any]

    @functools.cached_property
    def _dispatcher(self) -> Any:
        import numba

        try:
            return numba.njit(cache=True, nogil=True, **self.options)(self.function)
        except RuntimeError:  # a read-only install with no writable home
            return numba.njit(nogil=True, **self.options)(self.function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._dispatcher(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        """Pass on what Numba asks for when one compiled function calls another."""
        if name not in ("_numba_type_", "targetoptions", "py_func"):
            raise AttributeError(name)
        return getattr(self._dispatcher, name)


class _Bar(tqdm):
    """Locked between threads only: tqdm's own lock is a semaphore that a killed run would leak."""


_Bar.set_lock(threading.RLock())


@functools.cache  # a process's limits are set before it starts, and are slow to read
def _available_memory() -> float:
    return min(psutil.virtual_memory().total, *_cgroup_limits(), *_slurm_limits())


def _cgroup_limits() -> Iterator[float]:
    """Yield the limits of this process's Linux control groups, which containers and SLURM set."""
    for line in _text(_PROCESS_CGROUPS).splitlines():
        _, controllers, name = line.split(":", 2)
        if "memory" in controllers.split(",") or not controllers:
            # Version 1 has a folder for each controller, and version 2 names none.
            # Above memory.high, a process is slowed almost to a halt.
            files = ["memory.limit_in_bytes"] if controllers else ["memory.max", "memory.high"]
            group = Path(name.lstrip("/"))
            for folder, file in product((group, *group.parents), files):
                if (limit := _text(_CGROUPS / controllers / folder / file).strip()).isdecimal():
                    yield int(limit)


def _slurm_limits() -> Iterator[float]:
    """Yield the limits of a SLURM job. It gives megabytes, and 0 for the whole node."""

    def number(name: str) -> int:
        text = os.environ.get(f"SLURM_{name}", "").rpartition(":")[2]  # the 2 of a100:2
        return int(text) if text.isdecimal() else 0

    cpus = number("CPUS_ON_NODE") or number("CPUS_PER_TASK") or 1
    gpu_ids = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS", "")
    gpus = number("GPUS_ON_NODE") or number("GPUS_PER_NODE") or (gpu_ids and gpu_ids.count(",") + 1)
    for name, count in {"NODE": 1, "CPU": cpus, "GPU": gpus or number("GPUS") or 1}.items():
        yield 2**20 * number(f"MEM_PER_{name}") * count or inf


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text()
    return ""


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.0f} GB" if size >= 1e11 else f"{size / 1e9:.3g} GB"
