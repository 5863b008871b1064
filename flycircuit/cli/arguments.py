"""From the commands' arguments to stimuli and models."""

from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from flycircuit.circuit import Circuit
from flycircuit.data import DATASETS, Vectors, load_dataset, read_vectors
from flycircuit.data.datasets import dataset_name
from flycircuit.data.files import options_for
from flycircuit.errors import FlycircuitError


def open_input(source: str, limit: int | None = None, **reading: Any) -> Vectors:
    if is_file(source):
        vectors = read_vectors(source, **reading)
    else:
        for name in (name for name, value in reading.items() if value not in (None, ())):
            raise FlycircuitError(f"--{name} applies to files, and not to a named data set")
        vectors = load_dataset(source)
    return Vectors(vectors.values[:limit], vectors.names[:limit])


def is_file(source: str) -> bool:
    path = Path(source)
    return dataset_name(source) not in DATASETS and bool(path.suffix or path.exists())


def options_of(source: str | None) -> tuple[str, ...]:
    """The options for reading that this input takes."""
    return options_for(Path(source)) if source and is_file(source) else ()


def stored_file(name: str | None, preferred: str = "model.npz") -> Path | None:
    """The archive that MODEL names, or None if it names a circuit. ./fly is a folder."""
    if name is None or name.lower() in Circuit.names():
        return None
    path = Path(name)
    if path.is_dir():
        return path / (preferred if (path / preferred).exists() else "model.npz")
    return path if path.suffix.lower() == ".npz" or is_zipfile(path) else None
