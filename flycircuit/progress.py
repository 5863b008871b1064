"""The one style of progress bar."""

import threading

from tqdm import tqdm


class _Bar(tqdm):
    """Locked between threads only: tqdm's own lock is a semaphore that a killed run would leak."""


_Bar.set_lock(threading.RLock())


def progress_bar(task: str, total: int | None, unit: str, shown: bool) -> tqdm:
    """A bar on standard error. Runs that end within half a second draw none."""
    return _Bar(desc=task, total=total, unit=unit, disable=not shown, delay=0.5, smoothing=0.05)
