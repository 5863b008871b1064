"""One run of a command: from its options to stimuli and a model, and on to its results' folder."""

import runpy
import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from flycircuit.analysis.circuit import coverage
from flycircuit.circuit import Circuit
from flycircuit.circuit.circuit import settings_of, varied
from flycircuit.circuit.schema import IMAGED
from flycircuit.cli.folder import RunFolder
from flycircuit.data import DATASETS, Vectors, load_dataset, read_responses, read_vectors
from flycircuit.data.datasets import dataset_name
from flycircuit.data.headings import anatomy, places_of
from flycircuit.model import Model
from flycircuit.model.model import circuit_of, presented
from flycircuit.parts.part import SHIPPED, Part, Population, Projection
from flycircuit.parts.slots import BUILT_IN, SLOTS
from flycircuit.stimuli.protocol import Protocol
from flycircuit.stimuli.rows import clashes, imaged_table, table_for
from flycircuit.support.errors import FlycircuitError, job_count
from flycircuit.sweeps import READING_OPTIONS
from flycircuit.unused_settings import refuse_idle


class Job:
    """The options that commands share. It takes them out of `options`, and leaves the rest.

    `name` is MODEL and `source` is --input. Each is None until a default has been chosen for it.
    """

    def __init__(self, command: str, options: dict[str, Any]) -> None:
        self.folder = RunFolder(options.pop("out"), options.pop("overwrite"))
        self.seed, self.jobs = options.pop("seed"), job_count(options.pop("jobs"))
        self.progress = not options.pop("quiet")
        self.name, self.source = options.pop("model", None), options.pop("source", None)
        self.reading = {name: options.pop(name) for name in READING_OPTIONS if name in options}
        self.parts_file = options.pop("parts")
        self.parts = _run_parts_file(self.parts_file) if self.parts_file else {}
        # Edits to a run's circuit.toml count as settings, and so are checked and recorded.
        self.changes = edits_in(self.name) | dict(map(_setting, options.pop("set")))
        self._excused: set[str] = set()
        self.imaged: Vectors | None = None
        self._facts = {"command": command, "seed": self.seed, "parts": self.parts_file, **options}
        self.folder.inputs = [self.source, options.get("queries"), options.get("responses")]

    @cached_property
    def _loaded(self) -> Circuit | Model:
        return Model.load(file) if (file := stored_file(self.name)) else Circuit.load(self.name)

    def stimuli(self) -> Vectors:
        """Read the input. Without --input or MODEL, choose the one that goes with the other."""
        self.source = self.source or self.default_input()
        table = self.read(**self.reading)
        self.name = self.name or default_model(self.source, table)
        return table

    def default_input(self) -> str:
        """Choose the bundled odours in which the model would look a name up."""
        if not self.name:
            return "odours"
        source, model = "odours", self._loaded
        with suppress(FlycircuitError):  # a circuit with no receptors can look none up
            receptors = table_for(circuit_of(model), "ethyl acetate").columns
            if set(receptors or ()) != set(load_dataset("odours").columns or ()):
                source = "door"
        if isinstance(model, Model):
            own = model.named_rows
            if any(clashes(model.circuit, name, own) for name in own.names):
                raise FlycircuitError(
                    "this model was made from rows of your own, which have the names of bundled "
                    f"odours; give your file as --input, or --input {source} for the bundled ones"
                )
        return source

    def read(self, limit: int | None = None, **reading: Any) -> Vectors:
        """Read --input. An imaged table gives a row for each stimulus."""
        circuit = None
        with suppress(FlycircuitError, OSError):  # `base` reports a faulty MODEL
            if self.name and is_file(self.source):
                changes = {name: v for name, v in self.changes.items() if name.startswith("input.")}
                circuit = varied(circuit_of(self._loaded), changes)
        if circuit is None or circuit.input.transform not in IMAGED:
            return open_input(self.source, limit, **reading)
        table = read_responses(self.source, **{n: reading.pop(n, None) for n in ("key", "decimal")})
        refuse_options(reading, "does not apply to imaged input")
        self.imaged = imaged_table(circuit, table)
        return self.imaged.take(slice(limit))

    def base(self) -> Circuit | Model:
        """Load MODEL and give it the job's parts. A part that it has already keeps its values."""
        base = self._loaded
        present = circuit_of(base).parts.values()
        new = {
            slot: part
            for slot, part in self.parts.items()
            if (slot.lower() in SLOTS or isinstance(part, Population | Projection))
            and part not in present
        }
        if self.parts_file and not new and set(self.parts.values()).isdisjoint(present):
            raise FlycircuitError(
                f"nothing in {self.parts_file} is used; name each part after its slot, as in "
                f"kc = Neuron(...). The slots are {', '.join(SLOTS)}"
            )
        return base.with_parts(**new) if new else base

    def model(self, stimuli: Vectors | Protocol) -> Model:
        """Return MODEL with the job's parts and settings, wired for the stimuli if need be."""
        base = self.base()
        changed = base.replace(self.changes)
        if self.imaged:  # the whole table sets the scale, whichever of its rows are presented
            changed, rows = presented(changed, self.imaged)
            changed = changed._knowing(rows)
        model, bound = presented(changed, stimuli)
        if circuit_of(base).code.k > model.circuit.kc.count:
            self._excused.add("code.k")  # the saved model needs a smaller k to serve as a hasher
        return model._up_to_date(bound) if None in vars(model.circuit.readout).values() else model

    def refuse_unused(self, read: Collection[str], task: str) -> None:
        """Refuse any --set of a parameter that the task does not read."""
        refuse_idle(self.changes, {*read, *self._excused}, task)

    def heading(self) -> str:
        """Return the sentence that says which circuit ran."""
        which = f"that of {self.name}" if stored_file(self.name) else self.name
        settings = ", ".join(f"{name}={value!s:.40}" for name, value in self.changes.items())
        return f"The circuit is {which}{', with ' * bool(settings)}{settings}."

    def description(self, model: Model) -> Iterator[str]:
        """Yield the heading, and sentences on the model's training, parts and connectome."""
        yield self.heading()
        circuit = model.circuit
        runs = [f"{run['trials']:,} trials on the {run['engine']} engine" for run in model.history]
        yield (
            f"The model has learned from {', then '.join(runs)}."
            if runs
            else "The model is untrained."
        )
        if slots := [slot for slot, part in circuit.parts.items() if part not in SHIPPED.values()]:
            yield f"It has your parts {', '.join(slots)}."
        if circuit.connectome:
            shares = [
                f"{r.reached:,} of {r.total:,} {r.Index}" for r in coverage(model).itertuples()
            ]
            yield f"The input reaches {', '.join(shares)}. Other PNs fire at rest."
            present = {name.casefold() for name in circuit.connectome.glomeruli}
            if lost := [name for name in circuit.input.glomeruli if name.casefold() not in present]:
                yield f"No PN has the input's glomeruli {', '.join(lost)}."

    def finish(
        self, model: Model | None, report: Sequence[str], files: Mapping[str, Any], **facts: Any
    ) -> None:
        """Save the run with a record of its options and any further `facts`, and print `report`."""
        chosen = {"model": self.name, "input": self.source, "set": self.changes, **self.reading}
        self.folder.write(model, report, files, self._facts | chosen | facts)


def default_model(source: str, table: Vectors) -> str:
    """Choose the circuit for an input. One that may hold receptors never goes to softhash."""
    if named := {"odours": "fly", "door": "adult", "door-all": "adult"}.get(dataset_name(source)):
        return named
    if not is_file(source):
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
    """Read the first `limit` rows of a file or a named data set."""
    if is_file(source):
        vectors = read_vectors(source, **reading)
    else:
        refuse_options(reading, "applies to files, and not to a named data set")
        vectors = load_dataset(source)
    return vectors.take(slice(limit))


def refuse_options(options: dict[str, Any], reason: str) -> None:
    if given := [name for name, value in options.items() if value not in (None, ())]:
        raise FlycircuitError(f"--{given[0].replace('_', '-')} {reason}")


def is_file(source: str) -> bool:
    path = Path(source)
    return dataset_name(source) not in DATASETS and bool(path.suffix or path.exists())


def stored_file(name: str | None, preferred: str = "model.npz") -> Path | None:
    """Return the archive that MODEL names, or None for a circuit. ./fly is a folder."""
    if name is None or name.lower() in Circuit.names():
        return None
    path = Path(name)
    if path.is_dir():
        return path / (preferred if (path / preferred).exists() else "model.npz")
    return path if path.suffix.lower() == ".npz" or is_zipfile(path) else None


def edits_in(name: str | None) -> dict[str, Any]:
    """Return the values that were edited in circuit.toml, if MODEL is a run's folder."""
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


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise FlycircuitError(f"--set needs NAME=VALUE, as in apl.gain=0, not {text!r}")
    return name.strip().lower(), value.strip().strip("\"'")


def _run_parts_file(file: Path) -> dict[str, Part]:
    """Return the parts that the user's Python file defines, each named after its variable."""
    if not file.is_file():
        raise FlycircuitError(f"there is no file {file}")
    try:
        variables = runpy.run_path(str(file))
    except Exception as error:  # of any kind, since it is the user's own code
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(file)]
        kind = "" if isinstance(error, FlycircuitError) else f"{type(error).__name__}: "
        raise FlycircuitError(f"{file}{''.join(lines[-1:])}: {kind}{error}") from error
    return {
        name: part if part.name else replace(part, name=name)
        for name, part in variables.items()
        if isinstance(part, Part) and part is not BUILT_IN.get(name.lower()) and name != "SOFT_WTA"
    }
