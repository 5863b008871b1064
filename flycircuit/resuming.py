"""Keep the finished parts of long work, so that a stopped run goes on from them."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from flycircuit.errors import FlycircuitError
from flycircuit.storage import StrPath, read_archive, versions, write_archive

INTERVAL = 5.0  # seconds between two saves of a state that keeps changing

_FOLDER: ContextVar[Path | None] = ContextVar("checkpoints", default=None)


@contextmanager
def checkpoints(folder: StrPath) -> Iterator[None]:
    """Within this, a circuit's training and its spiking trials keep their progress in `folder`.

    Run the same code again after an interruption, and it goes on from there to the same result.
    The checkpoints are deleted when the block ends well.

    Parameters
    ----------
    folder : is made when it is first needed.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from flycircuit import Circuit, load_dataset, train
    >>> with TemporaryDirectory() as folder, checkpoints(f"{folder}/progress"):
    ...     model = train(Circuit.load("fly"), load_dataset("odours").values[50:54], engine="rate")
    """
    path = Path(folder).absolute()
    token = _FOLDER.set(path)
    try:
        yield
    finally:
        _FOLDER.reset(token)
    for file in (*path.glob("checkpoint-*.npz"), *path.glob(".partial-checkpoint-*.npz")):
        file.unlink(missing_ok=True)
    with suppress(OSError):  # it was never needed, or it holds other files
        path.rmdir()


class Checkpoint:
    """The saved parts of one job, which is named by all that its result depends on.

    Outside `checkpoints`, it saves and finds nothing.
    """

    def __init__(self, *job: object) -> None:
        self._folder = _FOLDER.get()
        self._job = joblib.hash((job, versions())) if self._folder else None
        self._saved_at = time.monotonic() if self._folder else math.inf

    def load(self, part: object = None) -> dict[str, np.ndarray]:
        """What was saved, or nothing if that is missing or damaged, so that it is done again."""
        if self._folder:
            with (
                suppress(FileNotFoundError, FlycircuitError),
                read_archive(self._file(self._folder, part), "checkpoint") as (_, arrays),
            ):
                return arrays
        return {}

    def save(self, arrays: dict[str, Any], part: object = None) -> None:
        if self._folder:
            write_archive(self._file(self._folder, part), "checkpoint", {}, arrays)
            self._saved_at = time.monotonic()

    def save_if_due(self, arrays: dict[str, Any]) -> None:
        if time.monotonic() - self._saved_at >= INTERVAL:
            self.save(arrays)

    def _file(self, folder: Path, part: object) -> Path:
        return folder / f"checkpoint-{joblib.hash((self._job, part))}.npz"
