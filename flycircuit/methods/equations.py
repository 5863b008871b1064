"""The tables of a circuit's equations and of its parts' citations."""

import dataclasses
import re
from collections.abc import Sequence

import pandas as pd

from flycircuit.circuit import Circuit
from flycircuit.circuit.effects import Run, effects
from flycircuit.circuit.inputs import OLSEN_EXPONENT, OLSEN_HALF_MAXIMUM, OLSEN_SUPPRESSION
from flycircuit.parts import given
from flycircuit.parts.adult import DYNAMIC_PN, LOCAL_APL
from flycircuit.parts.language import Line
from flycircuit.parts.layout import lay_out
from flycircuit.parts.slots import place

SYMBOLS = {
    "x": "the input to a PN",
    "alive": "0 for a silenced cell and otherwise 1",
    "released": "0 while the KCs are held silent and otherwise 1",
    "matched": "1 if apl.matching is 0, and otherwise a KC's sum of weight * (use + 0.3) to the "
    "power apl.matching, scaled to a mean of 1, where use is a glomerulus's mean excitation by "
    "DoOR's odours over that of all glomeruli",
    "eta": "the weights' learning rate, which falls to 0 through training, but not in a stream",
    "eta_b": "the learning rate of the biases",
    "least_w": "0 with plasticity.nonnegative and otherwise no bound",
    "replayed": "true only if the PNs' spikes are given",
    "keyed_uniform": "a uniform random number between 0 and 1",
    "regime": "the parameters under readout, or in training those under learning",
}
_TRANSFORMS = {
    "none": "x = r",
    "unit": "x = r / norm(r)",
    "receptors": "x = r / pn.gain",
    "pn_rates": "x = max(r, -pn.spontaneous) / pn.gain",
    "olsen": (
        f"x = r**{OLSEN_EXPONENT:g} / (r**{OLSEN_EXPONENT:g} + "
        f"({OLSEN_HALF_MAXIMUM:g} * Hz)**{OLSEN_EXPONENT:g} + "
        f"({OLSEN_SUPPRESSION:.5g} * sum(r))**{OLSEN_EXPONENT:g}), with any r below 0 taken as 0"
    ),
}
_BATCH = {  # what the rate engine's batch schedule does in place of the rule's lines
    "weights": (
        "PN → KC",
        "in training, after each batch",
        "w += sum(y * (x - u * w)), scaled to a largest change of the rate, where y = "
        "softmax((u + b) / T) and the rate falls from batch.learning_rate to 0",
    ),
    "biases": (
        "KC",
        "in training, after each batch",
        "b += rate * min(mean(y) * exp(-b) - 1, 1), where y = softmax((u + b) / T)",
    ),
}
_ROLES = {
    "equations": "dynamics",
    "threshold": "{key} when",
    "reset": "after {key}",
    "refractory": "refractory",
    "on_pre": "at a presynaptic {event}",
    "on_post": "at a postsynaptic {event}",
    "each_step": "after each step",
    "start": "at the start",
    "constants": "where",
    "method": "integration",
}


def acting_lines(circuit: Circuit, run: Run) -> dict[str, list[tuple[Line, str]]]:
    """Return the lines of each group that act in this run, each less its idle terms."""
    parts = dict(circuit.parts)
    if circuit.apl.sites == 1 and parts.get("kc_apl") == LOCAL_APL:  # which is then global
        del parts["kc_apl"]
    circuit = dataclasses.replace(circuit, parts=parts)
    signed = "pn" not in parts and circuit.input.transform in ("unit", "none") and not run.replayed
    acting = effects(circuit, run._replace(signed=signed)).lines
    groups = lay_out(parts, learning=run.learning, dopamine=run.dopamine, signed=signed)
    return {
        name: [
            (line, acting[name].get(line, line.text))
            for line in group.lines
            if line in acting[name] or line.section in ("method", "on_event")
        ]
        for name, group in groups.items()
        if acting[name]
    }


def equation_table(circuit: Circuit, runs: Sequence[Run], in_batches: bool) -> pd.DataFrame:
    """The lines that act in the first run or in training, less those that keep the trials' time."""
    rows = [("PN", "from a stimulus r", _TRANSFORMS[circuit.input.transform])]
    if circuit.pn.spontaneous:
        rows.append(("PN", "added at all times", "x += pn.spontaneous / pn.gain"))
    if runs[0].replayed:
        rows = [("PN", "from the given spikes", "x = 1 / (pn.gain * dt) at a spike, and else 0")]
    frozen, *training = (acting_lines(circuit, run) for run in runs)
    for name, site in place(circuit.parts, bool(training), runs[0].dopamine).items():
        always, title = _described(frozen.get(name, [])), " → ".join(site.ends) or name
        rows += [(title, role, text) for role, text in always]
        if always and getattr(circuit.parts.get(name), "matrix", None) is not None:
            rows.append((title, "where", "w = the given matrix, before any learning"))
        for role, text in (row for lines in training for row in _described(lines.get(name, []))):
            rows += [] if (role, text) in always else [(title, f"in training, {role}", text)]
    for switch, row in _BATCH.items() if in_batches else ():
        rows += [row] if getattr(circuit.plasticity, switch, False) else []
    return pd.DataFrame(rows, columns=["group", "role", "equation"])


def citation_table(circuit: Circuit, runs: Sequence[Run], in_batches: bool) -> pd.DataFrame:
    """The parts that have a line which acts."""
    groups = (lines for run in runs for lines in acting_lines(circuit, run).values())
    acting = {line.part for lines in groups for line, _ in lines}
    cited: dict[str, str] = {}
    for site in place(circuit.parts, in_batches or len(runs) > 1, runs[0].dopamine).values():
        for placed in site.placed:
            part, owner, table, _ = placed
            # The papers are about its receptors' dynamics, and not about how it draws spikes.
            only_spikes = part == DYNAMIC_PN and (
                runs[0].replayed or circuit.input.transform != "receptors"
            )
            acts = placed.label in acting or (in_batches and table == "plasticity")
            for own in (part, owner) if acts and not only_spikes else ():
                if own.citation:
                    cited[own.name or table] = own.citation
    return pd.DataFrame(cited.items(), columns=["part", "citation"])


def _described(lines: list[tuple[Line, str]]) -> list[tuple[str, str]]:
    keeping_time = (given.TRIALS, *given.TO_ALL_CELLS.values(), given.TO_CELLS["PN"]["x"])
    hidden = {line for part in keeping_time for line in part.lines}
    events = {line.key: line.text for line, _ in lines if line.section == "on_event"}
    rows = []
    for section, role in _ROLES.items():
        for line, text in lines:
            if line.section == section and line not in hidden and _says_something(line):
                text = f"{line.key} = {text}" if section == "constants" else text
                rows.append((role.format(key=line.key, event=events.get(line.key, "spike")), text))
    return [row for row in rows if not re.fullmatch(r"at the start \w+ = 0(\.0)?", " ".join(row))]


def _says_something(line: Line) -> bool:
    """Not a bare declaration, a start at 0, or the stand-in for a weight that a model brings."""
    if line.equation:
        return bool(line.equation.expression)
    if line.part:
        return True
    return line.section not in ("start", "threshold") and line.key != "w"
