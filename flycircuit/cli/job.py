"""The options that every command shares, and the model that they lead to."""

import runpy
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from flycircuit.analysis.circuit import coverage
from flycircuit.circuit import Circuit
from flycircuit.cli.arguments import default_model, edits_in, stored_file
from flycircuit.cli.folder import RunFolder
from flycircuit.data import Vectors
from flycircuit.model import Model
from flycircuit.model.model import up_to_date
from flycircuit.model.regime import imposed, resolve
from flycircuit.model.trials import wired
from flycircuit.parts.part import SHIPPED, Part, Population, Projection
from flycircuit.parts.slots import BUILT_IN, SLOTS
from flycircuit.stimuli.protocol import Protocol
from flycircuit.support.errors import FlycircuitError, job_count

# -- The options that every command shares, and the model that they lead to.


class Job:
    def __init__(
        self,
        command: str,
        out: Path,
        seed: int,
        settings: Sequence[str],
        parts: Path | None,
        jobs: int,
        overwrite: bool,
        quiet: bool,
    ) -> None:
        self.out, self.seed, self.overwrite, self.progress = out, seed, overwrite, not quiet
        self.changes, self.jobs = _parse_settings(settings), job_count(jobs)
        self.parts = _run_parts_file(parts) if parts else {}
        self._facts = {"command": command, "seed": seed, "set": self.changes}
        self._facts |= {"parts": str(parts)} if parts else {}

    def folder(self, **facts: Any) -> RunFolder:
        return RunFolder(self.out, self.overwrite, **self._facts | facts)

    def model(self, name: str | None, source: str, stimuli: Vectors | Protocol) -> Model:
        """MODEL with the job's parts and settings, wired for the stimuli if it is a circuit."""
        base = self.base(name, source)
        model = up_to_date(wired(base.replace(self.changes), stimuli), stimuli)
        if (base.circuit if isinstance(base, Model) else base).code.k > model.circuit.kc.count:
            # A hasher with so few KCs needs a smaller k, which no command may then refuse as idle.
            self.changes = {n: value for n, value in self.changes.items() if n != "code.k"}
        return model

    def base(self, name: str | None, source: str) -> Circuit | Model:
        """MODEL with the job's parts. One that it has already keeps its values.

        Edits to a run's circuit.toml join the job's settings, and so are checked and recorded.
        """
        self.changes.update(edits_in(name) | self.changes)
        name = name or default_model(source)
        base = Model.load(file) if (file := stored_file(name)) else Circuit.load(name)
        held = (base.circuit if isinstance(base, Model) else base).parts
        placed = {
            slot: part
            for slot, part in self.parts.items()
            if (slot.lower() in SLOTS or isinstance(part, Population | Projection))
            and part not in held.values()
        }
        if (
            "parts" in self._facts
            and not placed
            and set(self.parts.values()).isdisjoint(held.values())
        ):
            raise FlycircuitError(
                f"nothing in {self._facts['parts']} is used; name each part after its slot, as in "
                f"kc = Neuron(...). The slots are {', '.join(SLOTS)}"
            )
        return base.with_parts(**placed) if placed else base


def _parse_settings(texts: Sequence[str]) -> dict[str, Any]:
    settings = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise FlycircuitError(f"--set needs NAME=VALUE, as in apl.gain=0, not {text!r}")
        settings[name.strip().lower()] = value.strip().strip("\"'")
    return settings


def _run_parts_file(file: Path) -> dict[str, Part]:
    """The parts that the user's Python file defines, each named after its variable."""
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


# -- The sentences that several commands print.


def responses(counts: np.ndarray) -> str:
    """Of Brian2's counts, trials × KCs. A KC responds if it fires at all during the stimulus."""
    if not counts.any():
        return "no KC fires"
    return (
        f"{np.mean(counts > 0):.1%} of KCs respond in a trial (one spike or more), "
        f"with {counts[counts > 0].mean():.1f} spikes each"
    )


def impositions(model: Model, regime: str) -> list[str]:
    return [f"Imposed: {text}." for text in imposed(model.circuit, resolve(model, regime))]


def circuit(name: str, changes: Mapping[str, object]) -> str:
    """Name the circuit that ran, by the command's MODEL and its settings."""
    which = f"that of {name}" if stored_file(name) else name
    settings = ", ".join(f"{key}={value!s:.40}" for key, value in changes.items())
    return f"The circuit is {which}{', with ' * bool(changes)}{settings}."


def provenance(model: Model) -> list[str]:
    spells = [f"{s['trials']:,} trials on the {s['engine']} engine" for s in model.history]
    lines = [
        f"The model has learned from {', then '.join(spells)}."
        if spells
        else "The model is untrained."
    ]
    if own := [slot for slot, part in model.circuit.parts.items() if part not in SHIPPED.values()]:
        lines.append(f"It has your parts {', '.join(own)}.")
    if model.circuit.connectome:
        shares = [f"{r.reached:,} of {r.total:,} {r.Index}" for r in coverage(model).itertuples()]
        lines.append(f"The input reaches {', '.join(shares)}. Other PNs fire at rest.")
        present = {name.casefold() for name in model.circuit.connectome.glomeruli}
        if lost := [g for g in model.circuit.input.glomeruli if g.casefold() not in present]:
            lines.append(f"No PN has the input's glomeruli {', '.join(lost)}.")
    return lines
