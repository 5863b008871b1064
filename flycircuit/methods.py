"""A methods section, and its text in Markdown and LaTeX."""

import dataclasses
import itertools
import re
import tomllib
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from flycircuit import unused_settings
from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import cell_count
from flycircuit.circuit.circuit import settings_of
from flycircuit.circuit.effects import Run, effects
from flycircuit.circuit.schema import COMMON, WIRING_SOURCES, kinds_of
from flycircuit.model import Model
from flycircuit.model.model import as_model
from flycircuit.model.regime import Dynamics, resolve
from flycircuit.model.trials import model_for
from flycircuit.model.wiring import draw_wiring
from flycircuit.parts import given
from flycircuit.parts.adult import DYNAMIC_PN, LOCAL_APL
from flycircuit.parts.compose import lay_out
from flycircuit.parts.equations import Line
from flycircuit.parts.slots import BUILT_IN, place, require_parts, streams
from flycircuit.stimuli.protocol import PnSpikes, Protocol
from flycircuit.stimuli.rows import (
    OLSEN_EXPONENT,
    OLSEN_HALF_MAXIMUM,
    OLSEN_SUPPRESSION,
    TAKE_HERTZ,
)
from flycircuit.support.errors import FlycircuitError, FlycircuitWarning, unknown
from flycircuit.support.storage import versions
from flycircuit.support.units import NO_UNIT
from flycircuit.support.validators import Cells, Kind, Names, Number, Source

# -- A methods section, and its text in Markdown and LaTeX.

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # which would be an argument of the line break before it
    "*": "{*}",
    "→": r"$\rightarrow$",
    "×": r"$\times$",
}
_WIDTHS = {  # of each table's columns, as shares of the line
    "Equations": (0.14, 0.22, 0.54),
    "Parameters": (0.25, 0.15, 0.05, 0.12, 0.28),
    "Citations": (0.3, 0.62),
}


@dataclass(frozen=True, eq=False, repr=False)
class Methods:
    """What `methods_section` gives. A notebook shows it as text and tables.

    Attributes
    ----------
    summary : a paragraph on the cells, the engine and any training.
    equations : a table with a `group`, a `role` and an `equation` in Brian2's language.
    parameters : a table with a `parameter`, its `value`, `unit` and `provenance`, and a `note`.
    citations : a table with a `part` and its `citation`.
    notes : what the symbols mean, and the caveats of the named circuit's file.
    """

    summary: str
    equations: pd.DataFrame
    parameters: pd.DataFrame
    citations: pd.DataFrame
    notes: tuple[str, ...]

    def to_markdown(self) -> str:
        """The whole section as Markdown, which Pandoc turns into a Word file."""
        blocks = [_markdown(self.summary)]
        for title, table in self._tables().items():
            head, *body = ("|".join(map(_markdown, row)) for row in _rows(table))
            lines = [head, "|".join(["---"] * table.shape[1]), *body]
            blocks += [f"**{title}**", "\n".join(f"|{line}|" for line in lines)]
        return "\n\n".join([*blocks, *map(_markdown, self.notes)]) + "\n"

    def to_latex(self) -> str:
        """The whole section as LaTeX, which needs the packages booktabs and longtable."""
        blocks = [_latex(self.summary)]
        for title, table in self._tables().items():
            head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in _rows(table))
            columns = "".join(rf"p{{{width}\linewidth}}" for width in _WIDTHS[title])
            begin = [rf"\begin{{longtable}}{{{columns}}}", rf"\caption{{{title}}} \\", r"\toprule"]
            lines = [*begin, head, r"\midrule", *body, r"\bottomrule", r"\end{longtable}"]
            blocks.append("\n".join(lines))
        return "\n\n".join([*blocks, *map(_latex, self.notes)]) + "\n"

    def __repr__(self) -> str:
        sizes = (f"{len(table)} {title.lower()}" for title, table in self._tables().items())
        return f"<Methods: {', '.join(sizes)}>"

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def _tables(self) -> dict[str, pd.DataFrame]:
        return dict(zip(_WIDTHS, (self.equations, self.parameters, self.citations), strict=True))


def _rows(table: pd.DataFrame) -> list[list[str]]:
    return [list(table.columns), *table.to_numpy().tolist()]


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~^@#])", r"\\\1", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in " ".join(text.split()))


# -- Where each value comes from, as the comments of the named circuits' files tell it.

UNSTATED = "not stated"

_WORD = "(?:measured|fitted|chosen|paper|imposed)"
_BASIS = re.compile(rf"({_WORD}(?:, {_WORD})*)\b[:;,.]? ?(.*)")
_COMMENT = re.compile(r"""(?:[^#"']|"[^"]*"|'[^']*')*#(.*)""")  # the first # outside quotes


@dataclass(frozen=True)
class Entry:
    """One line of a file: its value as written, and its comment."""

    value: Any
    basis: str
    note: str


def nearest_named(circuit: Circuit, based_on: str | None) -> str:
    """`based_on`, or else the named circuit that differs from this one in the fewest values."""
    if based_on is not None:
        if str(based_on).lower() not in Circuit.names():
            raise unknown("circuit", based_on, Circuit.names())
        return based_on.lower()
    own = settings_of(circuit)

    def differences(name: str) -> int:
        named = settings_of(Circuit.load(name))
        return sum(own.get(key) != named.get(key) for key in own.keys() | named.keys())

    return min(Circuit.names(), key=differences)


def entries(name: str) -> dict[str, Entry]:
    """By dotted name in lower case, with those of any circuit that this one extends."""
    text = _text(name)
    tables = tomllib.loads(text)
    found = entries(tables["extends"]) if "extends" in tables else {}
    comments = read_comments(text)
    for table, values in tables.items():
        for key, value in values.items() if isinstance(values, dict) else ():
            comment = comments.get(f"{table}.{key}") or comments.get(table, "")
            marked = _BASIS.fullmatch(comment)
            basis, note = marked.groups() if marked else (UNSTATED, comment)
            found[f"{table}.{key}".lower()] = Entry(value, basis, note)
    return found


def prefaces(name: str) -> dict[str, str]:
    """The comment that opens the circuit's file, and that of any file which it extends."""
    text = _text(name)
    lines = itertools.takewhile(lambda line: line.startswith("#"), text.splitlines())
    own = {name: " ".join(" ".join(line[1:] for line in lines).split())}
    parent = tomllib.loads(text).get("extends")
    return own | (prefaces(parent) if parent else {})


def read_comments(text: str) -> dict[str, str]:
    """The comment after each table's heading and each value. Indented comments continue it."""
    comments: dict[str, str] = {}
    table = name = ""
    for line in text.splitlines():
        if heading := re.match(r"\[([\w.]+)\]", line):
            table = name = heading[1]
        elif key := re.match(r"([\w.]+) *=", line):
            name = f"{table}.{key[1]}"
        elif not line.startswith(" "):
            name = ""
        if name and (comment := _COMMENT.fullmatch(line)):
            comments[name] = f"{comments.get(name, '')} {comment[1].strip()}".strip()
    return comments


def _text(name: str) -> str:
    return (files("flycircuit.models") / f"{name}.toml").read_text(encoding="utf-8")


# -- The tables of a circuit's equations and of its parts' citations.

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


# -- The table of the parameters that a model's runs read.

_LISTED = 30  # the most entries of a list that the table spells out


def parameter_table(
    circuit: Circuit, base: str, read: Collection[str], worked_out: Mapping[str, float]
) -> pd.DataFrame:
    """The parameters in `read`. `worked_out` has the readout's values as it runs, if known."""
    settings, named, told = settings_of(circuit), settings_of(Circuit.load(base)), entries(base)
    rows = []
    for table, kinds in kinds_of(circuit.parts).items():
        for key, kind in kinds.items():
            name = f"{table}.{key}".lower()
            value, held = settings[name], vars(getattr(circuit, table))[key]
            is_unset = isinstance(kind, Cells | Names | Source) and not held
            if name not in read or (is_unset and value == named.get(name, value)):
                continue
            if name not in named or _has_own_part(circuit, base, table, key):
                basis, note = "own part", ""
            elif value != named[name]:
                basis, note = "changed", f"{base} has {shown(named[name])}"
            else:
                basis, note = _provenance(name, kind, value, told.get(name))
            if value == "auto" and table == "readout" and key in worked_out:
                value = kind.write(float(f"{worked_out[key]:.4g}"))
                note = "; ".join(filter(None, ("auto, as worked out for this model", note)))
            rows.append((f"{table}.{key}", *_value_and_unit(value, kind), basis, note))
    for key, value in worked_out.items():
        if key not in vars(circuit.readout):
            unit = "steps" if isinstance(value, int) else ""
            text = str(value) if unit else f"{value:.4g}"
            rows.append((f"regime.{key}", text, unit, "derived", "as worked out for this model"))
    return pd.DataFrame(rows, columns=["parameter", "value", "unit", "provenance", "note"])


def readout_values(d: Dynamics, equations: Iterable[str]) -> dict[str, float]:
    """The values that can be "auto", and any other of the regime's that the equations name."""
    wanted = [*COMMON["readout"], *re.findall(r"regime\.(\w+)", " ".join(equations))]
    steps = {"baseline": d.onset, "duration": d.offset - d.onset}
    steps["settle"] = max(d.release - d.onset, 0)
    return {name: steps[name] * d.dt if name in steps else getattr(d, name) for name in wanted}


def _has_own_part(circuit: Circuit, base: str, table: str, key: str) -> bool:
    """Whether the parameter is a user's, and only shares its name with one of the base's."""
    part, named = circuit.parts.get(table), Circuit.load(base).parts.get(table, BUILT_IN.get(table))
    if part is None or named is None or part == named or key not in part.declared:
        return False
    return part.declared[key] is not named.declared.get(key)


def _provenance(name: str, kind: Kind, value: Any, entry: Entry | None) -> tuple[str, str]:
    if entry is None:
        return UNSTATED, "the default"
    # A file's value can give way, as kc.count does to a connectome. A table by type only grows.
    if not isinstance(value, Mapping) and kind.write(kind.read(name, entry.value)) != value:
        return "derived", "follows from the other values"
    return entry.basis, entry.note


def _value_and_unit(value: Any, kind: Kind) -> tuple[str, str]:
    if isinstance(kind, Number) and kind.dimension != NO_UNIT and isinstance(value, str):
        number, _, unit = value.partition(" ")
        return number, unit
    return shown(value), ""


def shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{kind}: {shown(own)}" for kind, own in value.items())
    if isinstance(value, list | tuple):
        if len(value) > _LISTED:
            return f"{len(value):,} values, in the circuit's file"
        return ", ".join(map(shown, value)) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


# -- Put a methods section together.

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
        read = unused_settings.by_trials(model, stimuli, dopamine)
        read |= {"readout.baseline", "readout.duration"}  # or the protocol's, in their place
        for engine in engines:
            read |= unused_settings.by_training(model, rows, engine)
        timing = (protocol.baseline, protocol.duration, protocol.after) if protocol else ()
        dynamics = resolve(model, "readout", *timing)
    if protocol and protocol.carry:
        dynamics = dataclasses.replace(dynamics, carry=True)
    runs = [unused_settings.run_of(model, stimuli, regime) for regime in ("readout", "learning")]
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
