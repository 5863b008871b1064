"""The sentences that several commands print."""

from collections.abc import Mapping

import numpy as np

from flycircuit.analysis.coverage import coverage
from flycircuit.circuit import Model
from flycircuit.circuit.dynamics import imposed, resolve
from flycircuit.cli.arguments import stored_file
from flycircuit.parts.part import SHIPPED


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
