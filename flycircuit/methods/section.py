"""Put a methods section together."""

import re

from flycircuit.circuit import Circuit, Model
from flycircuit.circuit.cells import cell_count
from flycircuit.circuit.protocol import Protocol
from flycircuit.errors import FlycircuitError
from flycircuit.methods.equations import SYMBOLS, citation_table, equation_table
from flycircuit.methods.parameters import parameter_table
from flycircuit.methods.provenance import nearest_named, prefaces
from flycircuit.methods.report import Methods
from flycircuit.parts.records import require_parts
from flycircuit.parts.slots import place
from flycircuit.storage import versions


def methods_section(
    model: Circuit | Model,
    protocol: Protocol | None = None,
    *,
    learning: bool = False,
    dopamine: bool = False,
    based_on: str | None = None,
) -> Methods:
    """The equations, parameters, provenance and citations of what `simulate` runs.

    Only parameters that have an effect are listed. Each has the provenance that the named circuit's
    file gives it, such as "measured", "fitted" or "chosen". One that you set is marked "changed",
    and one that your own part brings "own part".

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
    engines = {spell["engine"] for spell in history} | ({"spiking"} if learning else set())

    sentences = [_network(circuit, base, dopamine), *map(_training, history)]
    sentences += [_trials(protocol)] if protocol else []
    equations = equation_table(circuit, bool(engines), dopamine)
    words = set(re.findall(r"\w+", re.sub(r"_(pre|post)\b", "", " ".join(equations["equation"]))))
    symbols = "; ".join(f"{name} is {text}" for name, text in SYMBOLS.items() if name in words)
    notes = [
        f"Equations are in Brian2's language, with each variable's unit after a colon. {symbols}. "
        "Variables begin each trial at 0 unless they are learned or have a start of their own.",
        *(
            f"On {name} as it comes with flycircuit: {text}"
            for name, text in prefaces(base).items()
        ),
    ]
    if history:
        notes.append(
            "These are the model's values now. Any that were replaced after training had "
            "other values during it."
        )
    return Methods(
        summary=" ".join(sentences),
        equations=equations,
        parameters=parameter_table(model, base, engines, dopamine, protocol),
        citations=citation_table(circuit, bool(engines), dopamine),
        notes=tuple(notes),
    )


def _network(circuit: Circuit, base: str, dopamine: bool) -> str:
    names = [name for name, site in place(circuit.parts, False, dopamine).items() if not site.ends]
    sizes = {name: cell_count(circuit, name) for name in names}
    cells = [f"{name} ({f'{n:,}' if n else 'sized by the input'})" for name, n in sizes.items()]
    used = versions()
    return (
        f"The model is based on the circuit {base} of flycircuit {used['flycircuit']}, and runs in "
        f"Brian2 {used['brian2']} with a time step of {1e3 * circuit.simulation.dt:g} ms, by "
        f"Euler's method unless stated. Its populations, with their sizes, are {', '.join(cells)}."
    )


def _training(spell: dict) -> str:
    how = "in Brian2"
    if spell["engine"] == "rate":
        how = f"without spikes, by the rate engine's {spell['schedule']} form of the rule"
    return f"It was trained on {spell['trials']:,} trials {how}, with seed {spell['seed']}."


def _trials(protocol: Protocol) -> str:
    after = f", with {1e3 * protocol.after:g} ms after each stimulus" if protocol.after else ""
    start = "went on from the state that the last one left" if protocol.carry else "began at rest"
    return (
        f"It was given {len(set(protocol.names)):,} stimuli in {len(protocol):,} trials{after}. "
        f"Each trial {start}."
    )
