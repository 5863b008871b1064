"""Put a methods section together."""

import dataclasses
import re
import warnings

import numpy as np

from flycircuit import reads
from flycircuit.circuit import Circuit, Model
from flycircuit.circuit.cells import cell_count
from flycircuit.circuit.description import settings_of
from flycircuit.circuit.dynamics import Dynamics, resolve
from flycircuit.circuit.effects import Run
from flycircuit.circuit.inputs import TAKE_HERTZ
from flycircuit.circuit.model import as_model
from flycircuit.circuit.parameters import WIRING_SOURCES
from flycircuit.circuit.pn_spikes import PnSpikes
from flycircuit.circuit.presented import model_for
from flycircuit.circuit.protocol import Protocol
from flycircuit.circuit.wiring import draw_wiring
from flycircuit.errors import FlycircuitError, FlycircuitWarning
from flycircuit.methods.equations import SYMBOLS, acting_lines, citation_table, equation_table
from flycircuit.methods.parameters import parameter_table, readout_values, shown
from flycircuit.methods.provenance import nearest_named, prefaces
from flycircuit.methods.report import Methods
from flycircuit.parts.records import require_parts
from flycircuit.parts.slots import place, streams
from flycircuit.storage import versions

_DRAWN_BY = {
    "weights": ("wiring.weights", "wiring.weight_sd", "wiring.compensation"),
    "biases": ("wiring.biases", "wiring.bias_sd"),
}


def methods_section(
    model: Circuit | Model,
    protocol: Protocol | None = None,
    *,
    learning: bool = False,
    dopamine: bool = False,
    based_on: str | None = None,
) -> Methods:
    """The equations, parameters, provenance and citations of what `simulate` runs.

    Only lines and parameters that have an effect are listed. Each parameter has the provenance that
    the named circuit's file gives it, such as "measured", "fitted" or "chosen". One that you set is
    marked "changed", and one that your own part brings "own part".

    Parameters
    ----------
    model : a Circuit, or a Model, which adds its training and the numbers behind "auto" values.
    protocol : the one that you ran, since its times take the place of the circuit's.
    learning : include learning from spikes, even if the model has not been trained.
    dopamine : include the output neuron that `simulate(..., dopamine=...)` adds.
    based_on : the named circuit that you began from. By default it is the most alike.

    Examples
    --------
    >>> methods = methods_section(Circuit.load("fly").replace({"apl.gain": 0}))
    >>> methods.parameters.set_index("parameter").loc["apl.gain"].tolist()
    ['0.0', '', 'changed', 'fly has 1.0']
    >>> latex = methods.to_latex()
    """
    if not isinstance(model, Circuit | Model):
        raise FlycircuitError(f"expected a Circuit or a Model, not a {type(model).__name__}")
    if not isinstance(protocol, Protocol | None):
        raise FlycircuitError(f"protocol must be a Protocol, not a {type(protocol).__name__}")
    circuit, history = (model.circuit, model.history) if isinstance(model, Model) else (model, ())
    require_parts(circuit.parts)
    base = nearest_named(circuit, based_on)
    history = tuple(spell for spell in history if spell["trials"])
    engines = {spell["engine"] for spell in history} | ({"spiking"} if learning else set())

    read, dynamics, runs = _rehearse(model, protocol, engines, dopamine)
    schedules = {spell["schedule"] for spell in history} | ({"online"} if learning else set())
    runs, in_batches = runs if "online" in schedules else runs[:1], "batch" in schedules
    sentences = [_network(circuit, base, runs[0])]
    sentences += [_training(spell, circuit) for spell in history]
    if isinstance(model, Model) and not model.history and (replaced := _set_apart(model)):
        sentences.append(f"Its {' and '.join(replaced)} were set after it was wired.")
        read -= {name for kind in replaced for name in _DRAWN_BY[kind]}
    sentences += [_trials(protocol)] if protocol else []
    if dynamics.carry:
        sentences.append("Each trial goes on from the state that the last one left.")
    else:
        sentences.append("Each trial begins afresh, but for what has been learned.")
    equations = equation_table(circuit, runs, in_batches)
    # A bare circuit's "auto" values depend on stimuli that we have not seen.
    worked_out = readout_values(dynamics, equations["equation"]) if model is not circuit else {}
    words = set(re.findall(r"\w+", re.sub(r"_(pre|post)\b", "", " ".join(equations["equation"]))))
    symbols = "; ".join(f"{name} is {text}" for name, text in SYMBOLS.items() if name in words)
    notes = [
        f"Equations are in Brian2's language, with each variable's unit after a colon. {symbols}. "
        "Variables begin at 0 unless they are learned or have a start of their own.",
        *(
            f"On {name} as it comes with flycircuit: {text}"
            for name, text in prefaces(base).items()
        ),
    ]
    return Methods(
        summary=" ".join(sentences),
        equations=equations,
        parameters=parameter_table(_timed(circuit, protocol), base, read, worked_out),
        citations=citation_table(circuit, runs, in_batches),
        notes=tuple(notes),
    )


def _rehearse(
    source: Circuit | Model, protocol: Protocol | None, engines: set[str], dopamine: bool
) -> tuple[set[str], Dynamics, list[Run]]:
    """The parameters that have an effect, the trials' dynamics, and runs to read out and train."""
    circuit = source.circuit if isinstance(source, Model) else source
    rows = np.random.default_rng(0).uniform(0.001, 0.01, (8, circuit.input.features or 128))
    rows *= 2000 if circuit.input.transform in TAKE_HERTZ else 1
    replays = protocol and isinstance(protocol._stimuli[0], PnSpikes)
    if protocol and replays and circuit is source:
        source = model_for(circuit, protocol)
        rows = np.resize(rows, (8, source.circuit.input.features))
    with warnings.catch_warnings(action="ignore", category=FlycircuitWarning):
        model = as_model(source, rows)
        stimuli = protocol if replays else rows
        read = reads.by_trials(model, stimuli, dopamine)
        read |= {"readout.baseline", "readout.duration"}  # or the protocol's, in their place
        for engine in engines:
            read |= reads.by_training(model, rows, engine)
        timing = (protocol.baseline, protocol.duration, protocol.after) if protocol else ()
        dynamics = resolve(model, "readout", *timing)
    if protocol and protocol.carry:
        dynamics = dataclasses.replace(dynamics, carry=True)
    runs = [reads.run_of(model, stimuli, regime) for regime in ("readout", "learning")]
    runs[0] = runs[0]._replace(dopamine=dopamine)
    return read | set(WIRING_SOURCES if circuit.connectome else ()), dynamics, runs


def _timed(circuit: Circuit, protocol: Protocol | None) -> Circuit:
    """The circuit with the protocol's times in place of its own."""
    times = {name: getattr(protocol, name, None) for name in ("baseline", "duration")}
    return circuit.replace({f"readout.{n}": f"{t!r} s" for n, t in times.items() if t is not None})


def _network(circuit: Circuit, base: str, run: Run) -> str:
    groups, acting = place(circuit.parts, False, run.dopamine), acting_lines(circuit, run)
    names = [name for name, site in groups.items() if name in acting and not site.ends]
    cells = []
    for name in names:
        size = cell_count(circuit, name)
        sites = " sites" if name == "APL" and size > 1 else ""
        cells.append(f"{name} ({size:,}{sites})" if size else f"{name} (sized by the input)")
    used = versions()
    return (
        f"The model is based on the circuit {base} of flycircuit {used['flycircuit']}, and runs in "
        f"Brian2 {used['brian2']} with a time step of {1e3 * circuit.simulation.dt:g} ms, by "
        f"Euler's method unless stated. Its populations, with their sizes, are {', '.join(cells)}."
    )


def _set_apart(model: Model) -> list[str]:
    """Which of an untrained model's weights and biases are not those that its circuit draws."""
    drawn = zip(_DRAWN_BY, draw_wiring(model.circuit)[1:], strict=True)
    return [kind for kind, own in drawn if not np.allclose(own, getattr(model, kind), atol=1e-6)]


def _training(spell: dict, circuit: Circuit) -> str:
    how = "in Brian2"
    if spell["engine"] == "rate":
        how = f"without spikes, by the rate engine's {spell['schedule']} form of the rule"
    now = settings_of(circuit)
    unread = ("mbon.",) if streams(circuit.parts) else ("mbon.", "readout.", "code.")
    before = [
        f"{name} was {shown(value)}"
        for name, value in spell.get("replaced", {}).items()
        if value != now.get(name) and not name.startswith(unread)
    ]
    then = f" At that time, {'; '.join(before)}." if before else ""
    return f"It was trained on {spell['trials']:,} trials {how}, with seed {spell['seed']}.{then}"


def _trials(protocol: Protocol) -> str:
    after = f", with {1e3 * protocol.after:g} ms after each stimulus" if protocol.after else ""
    return f"It was given {len(set(protocol.names)):,} stimuli in {len(protocol):,} trials{after}."
