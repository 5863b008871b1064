"""Refuse a job that memory could not hold, before any time is spent on it."""

import functools
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from math import inf
from pathlib import Path
from typing import Any

import psutil
from tqdm import tqdm

from flycircuit.support.errors import FlycircuitError

# -- Refuse a job that memory could not hold, before any time is spent on it.

VARIABLE = "FLYCIRCUIT_MAX_MEMORY"
_UNITS = {"m": 1e6, "g": 1e9, "t": 1e12}
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit() -> float:
    """In bytes: $FLYCIRCUIT_MAX_MEMORY, or else 80% of what this process may use."""
    text = os.environ.get(VARIABLE, "").strip()
    if not text:
        return 0.8 * min(psutil.virtual_memory().total, *_group_limits(), *_slurm_limits())
    size = re.fullmatch(r"(\d+(?:\.\d+)?) *([mgt])i?b?", text.lower())
    if not size:
        raise FlycircuitError(f"{VARIABLE} must be a size such as 64GB or 500MB, not {text!r}")
    return float(size[1]) * _UNITS[size[2]]


def _group_limits() -> Iterator[float]:
    """Of the Linux control groups that hold this process, as containers and SLURM set them."""
    for line in _text(_OWN_GROUPS).splitlines():
        _, controllers, name = line.split(":", 2)
        if "memory" in controllers.split(",") or not controllers:
            # Version 1 has a folder for each controller, and version 2 names none.
            # Above memory.high, a process is slowed almost to a halt.
            files = ["memory.limit_in_bytes"] if controllers else ["memory.max", "memory.high"]
            group = Path(name.lstrip("/"))
            for folder, file in product((group, *group.parents), files):
                if (limit := _text(_GROUPS / controllers / folder / file).strip()).isdecimal():
                    yield int(limit)


def _slurm_limits() -> Iterator[float]:
    """SLURM gives megabytes, and 0 for the whole node."""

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


def require_memory(estimate: float, task: str) -> None:
    if estimate > (limit := memory_limit()):
        raise FlycircuitError(
            f"{task} needs about {_gigabytes(estimate)} of memory, and the limit is "
            f"{_gigabytes(limit)}; make the job smaller, or raise the limit with {VARIABLE}"
        )


def out_of_memory(task: str) -> FlycircuitError:
    """For a job whose size showed only as it ran."""
    return FlycircuitError(
        f"{task} needs more memory than the limit of {_gigabytes(memory_limit())}; run fewer "
        f"trials at a time, have the cells fire less, or raise the limit with {VARIABLE}"
    )


def require_counts(trials: int, cells: int) -> None:
    require_memory(4 * trials * cells, f"counting {cells:,} cells' spikes in {trials:,} trials")


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.0f} GB" if size >= 1e11 else f"{size / 1e9:.3g} GB"


# -- The one style of progress bar.


class _Bar(tqdm):
    """Locked between threads only: tqdm's own lock is a semaphore that a killed run would leak."""


_Bar.set_lock(threading.RLock())


def progress_bar(task: str, total: int | None, unit: str, shown: bool) -> tqdm:
    """A bar on standard error. Runs that end within half a second draw none."""
    return _Bar(desc=task, total=total, unit=unit, disable=not shown, delay=0.5, smoothing=0.05)


# -- Numba's compiler, imported at first use, and with its cache wherever there is a place for one.


class _Compiled:
    """Stands for Numba's dispatcher. Importing Numba takes as long as a short simulation."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function = function
        self._options: dict[str, Any] = options | {"nogil": True}

    @functools.cached_property
    def _dispatcher(self) -> Any:
        import numba

        try:
            return numba.njit(cache=True, **self._options)(self._function)
        except RuntimeError:  # a read-only install with no writable home
            return numba.njit(**self._options)(self._function)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._dispatcher(*arguments, **named)

    def __getattr__(self, name: str) -> Any:
        """Numba asks for these when one compiled function calls another."""
        if name not in ("_numba_type_", "targetoptions", "py_func"):
            raise AttributeError(name)
        return getattr(self._dispatcher, name)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    return functools.partial(_Compiled, **options)
