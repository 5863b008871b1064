"""Files that are written whole or not at all: versioned archives, and checkpoints of long work.

An archive is a NumPy .npz of plain arrays with a JSON header, and never a pickle.
"""

import errno
import json
import os
import platform
import time
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.metadata import version
from pathlib import Path
from tokenize import TokenError
from typing import Any

import joblib
import numpy as np

from flycircuit import __version__
from flycircuit.support.errors import FlycircuitError

StrPath = str | os.PathLike[str]

# The newest format of each kind of file. Every earlier one can be read too.
FORMATS = {"circuit": 3, "model": 3, "recording": 3, "run": 1, "index": 1}
FORMATS |= {"sweep": 1, "point": 1, "checkpoint": 1, "protocol": 1}

# A flipped bit in a zip's directory can look like encryption, or like an offset before its start.
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
DAMAGE = (*_BAD_ZIP, LookupError, TypeError, ValueError, SyntaxError, TokenError)

INTERVAL = 5.0  # seconds between two checkpoints of a state that keeps changing
_CHECKPOINT_FOLDER: ContextVar[Path | None] = ContextVar("checkpoints", default=None)


def versions() -> dict[str, str]:
    """Return the versions of everything that a result depends on."""
    libraries = {name: version(name) for name in ("brian2", "numba", "numpy", "scipy")}
    return {"flycircuit": __version__, "python": platform.python_version(), **libraries}


def check_format(kind: str, found: object, source: object) -> None:
    """Refuse a format version that this release does not know."""
    if found not in range(1, FORMATS[kind] + 1):
        raise FlycircuitError(
            f"{source} has {kind} format {found!r}, but flycircuit {__version__} reads up to "
            f"{FORMATS[kind]}; upgrade flycircuit"
        )


@contextmanager
def writing(place: StrPath) -> Iterator[None]:
    """Have a failed write name the `place` that the user knows, and no scratch file."""
    try:
        yield
    except OSError as error:  # NumPy reports a short write with no errno
        code = error.errno or errno.ENOSPC
        raise OSError(code, os.strerror(code), str(place)) from error


@contextmanager
def atomic(path: StrPath) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only once it is whole."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{target.stem:.20}-{uuid.uuid4().hex}{target.suffix}")
    try:
        with writing(target):
            yield partial
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_archive(
    path: StrPath, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Write an archive in the newest format of its kind."""
    text = json.dumps({"kind": kind, "format": FORMATS[kind], **header})
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez(file, header=np.array(text), **arrays)


def read_header(path: StrPath) -> dict[str, Any]:
    """Read the header alone, whose "kind" says what the archive holds."""
    with _opened(path, "file") as (header, _):
        return header


@contextmanager
def read_archive(path: StrPath, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield the header and the arrays. An entry that the caller misses counts as damage."""
    with _opened(path, kind) as (header, archive):
        if header["kind"] != kind:
            raise FlycircuitError(f"{path} is a flycircuit {header['kind']} file, and no {kind}")
        yield header, {name: archive[name] for name in archive if name != "header"}


@contextmanager
def _opened(path: StrPath, expected: str) -> Iterator[tuple[dict[str, Any], Mapping[str, Any]]]:
    with Path(path).open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(archive["header"].item())
            check_format(header["kind"], header["format"], path)
            yield header, archive
        except FlycircuitError:
            raise
        except DAMAGE as error:
            raise FlycircuitError(f"{path} is damaged, or is no flycircuit {expected}") from error


@contextmanager
def checkpoints(folder: StrPath) -> Iterator[None]:
    """Keep the progress of training and of spiking trials in `folder`, within a `with` block.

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
    token = _CHECKPOINT_FOLDER.set(path)
    try:
        yield
    finally:
        _CHECKPOINT_FOLDER.reset(token)
    for file in (*path.glob("checkpoint-*.npz"), *path.glob(".partial-checkpoint-*.npz")):
        file.unlink(missing_ok=True)
    with suppress(OSError):  # it was never needed, or it holds other files
        path.rmdir()


class Checkpoint:
    """The saved parts of one job, which is named by all that its result depends on.

    Outside `checkpoints`, it saves and finds nothing.
    """

    def __init__(self, *job: object) -> None:
        self._folder = _CHECKPOINT_FOLDER.get()
        self._job = joblib.hash((job, versions())) if self._folder else None
        self._saved_at = time.monotonic()

    def load(self, part: object = None) -> dict[str, np.ndarray]:
        """Return what was saved. A missing or damaged part is empty, so it is done again."""
        if self._folder:
            with (
                suppress(FileNotFoundError, FlycircuitError),
                read_archive(self._file(self._folder, part), "checkpoint") as (_, arrays),
            ):
                return arrays
        return {}

    def save(self, arrays: dict[str, Any], part: object = None) -> None:
        """Save the arrays. `part` tells one part of the job from another."""
        if self._folder:
            write_archive(self._file(self._folder, part), "checkpoint", {}, arrays)
            self._saved_at = time.monotonic()

    def save_if_due(self, arrays: dict[str, Any]) -> None:
        """Save the arrays, unless that was done within the last INTERVAL."""
        if self._folder and time.monotonic() - self._saved_at >= INTERVAL:
            self.save(arrays)

    def _file(self, folder: Path, part: object) -> Path:
        return folder / f"checkpoint-{joblib.hash((self._job, part))}.npz"
