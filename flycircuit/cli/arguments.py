"""From the commands' arguments to stimuli and models."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from flycircuit.circuit import Circuit
from flycircuit.circuit.circuit import settings_of
from flycircuit.data import DATASETS, Vectors, load_dataset, read_vectors
from flycircuit.data.datasets import dataset_name
from flycircuit.data.headings import anatomy
from flycircuit.data.read import options_for
from flycircuit.model import Model
from flycircuit.stimuli.protocol import Protocol, read_pn_spikes
from flycircuit.stimuli.rows import places_of
from flycircuit.support.errors import FlycircuitError


def with_defaults(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("odours"):  # which are looked up, unless they are rows of an input
        return options
    return options | {"source": options["source"] or default_input(options["model"])}


def default_input(model: str | None) -> str:
    """A circuit with receptor neurons of its own goes with DoOR, and any other with the odours."""
    with suppress(FlycircuitError, OSError):  # which the command reports when it loads MODEL
        file = stored_file(model)
        circuit = Model.load(file).circuit if file else Circuit.load(model or "fly")
        if circuit.input.transform == "receptors":
            return "door"
    return "odours"


def default_model(source: str, table: Vectors | None = None) -> str:
    """Choose the circuit for an input. One that may hold receptors never goes to softhash."""
    if named := {"odours": "fly", "door": "adult", "door-all": "adult"}.get(dataset_name(source)):
        return named
    if table is None or not is_file(source):
        return "softhash"
    fly, headings = Circuit.load("fly").input, table.columns or []
    places = places_of(headings, fly.columns, fly.glomeruli)
    if set(places) == set(range(fly.features)):
        return "fly"
    widths = (fly.features, Circuit.load("adult").input.features)
    # Receptors may also name the rows, if the table lies on its side.
    sides = (anatomy(names) for names in (headings, table.names[:100]))
    if table.values.shape[1] in widths or any(2 * sum(map(bool, s)) > len(s) for s in sides):
        raise FlycircuitError(
            "the input may hold receptors' responses, so name a circuit after the command: fly for "
            "Hallem & Carlson's 24 receptors, adult for glomeruli, or softhash for any vectors"
        )
    return "softhash"


def open_input(source: str, limit: int | None = None, **reading: Any) -> Vectors:
    if is_file(source):
        vectors = read_vectors(source, **reading)
    else:
        refuse_options(reading, "applies to files, and not to a named data set")
        vectors = load_dataset(source)
    return vectors.take(slice(limit))


def open_spikes(source: str, limit: int | None, unit: str | None, **reading: Any) -> Protocol:
    own = {name: reading.pop(name) for name in ("key", "decimal")}
    refuse_options(reading, "does not apply to a table of spike times")
    return Protocol(list(read_pn_spikes(source, unit=unit, **own).items())[:limit])


def refuse_options(options: dict[str, Any], reason: str) -> None:
    if given := [name for name, value in options.items() if value not in (None, ())]:
        raise FlycircuitError(f"--{given[0].replace('_', '-')} {reason}")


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


def edits_in(name: str | None) -> dict[str, Any]:
    """If MODEL is a run's folder, the values of its circuit.toml that its model does not have."""
    file = stored_file(name)
    if not (name and file and Path(name).is_dir() and (Path(name) / "circuit.toml").exists()):
        return {}
    stored, edited = Model.load(file).circuit, Circuit.load(Path(name) / "circuit.toml")
    if (stored.parts, stored.connectome) != (edited.parts, edited.connectome):
        raise FlycircuitError(
            f"{name}/circuit.toml has other parts or another connectome than the run's model; give "
            "that file as MODEL to wire it anew"
        )
    before = settings_of(stored)
    return {key: value for key, value in settings_of(edited).items() if value != before[key]}
