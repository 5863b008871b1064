"""Write a paper's methods section from a circuit: prose, equations, parameters and citations.

The prose and the equations come from the circuit as it runs, so they include a user's changes.
Each value's provenance comes from its comment in the named circuit's file, models/*.toml.
"""

import dataclasses
import re
import tomllib
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from flycircuit import unused_settings
from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import cell_count
from flycircuit.circuit.circuit import nearest_named, settings_of
from flycircuit.circuit.effects import Run, effects
from flycircuit.circuit.schema import COMMON, THROUGH_RECEPTORS, WIRING_SOURCES, kinds_of
from flycircuit.data.odours import door, hallem
from flycircuit.model import Model
from flycircuit.model.model import as_model, circuit_of
from flycircuit.model.regime import Dynamics, resolve
from flycircuit.model.wiring import draw_wiring
from flycircuit.parts import given
from flycircuit.parts.adult import DYNAMIC_PN, LOCAL_APL
from flycircuit.parts.compose import lay_out
from flycircuit.parts.equations import Line
from flycircuit.parts.slots import BUILT_IN, has_dans, place, require_parts, streams
from flycircuit.stimuli import doses
from flycircuit.stimuli import rows as inputs
from flycircuit.stimuli.protocol import Protocol, Stimulus, circuit_for
from flycircuit.support.errors import FlycircuitError, FlycircuitWarning, unknown
from flycircuit.support.storage import versions
from flycircuit.support.units import NO_UNIT
from flycircuit.support.validators import Cells, Names, Number, Source

DOOR = "Münch & Galizia 2016, Sci Rep 6:21841"
HALLEM = "Hallem & Carlson 2006, Cell 125:143"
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
SYMBOLS = {
    "x": "the input to a PN",
    "alive": "0 for a silenced cell and otherwise 1",
    "released": "0 while the KCs are held silent and otherwise 1",
    "matched": "a KC's sum of weight * (use + 0.3), raised to the power apl.matching and scaled to "
    "a mean of 1, where use is a glomerulus's mean excitation by odours, relative to all glomeruli",
    "eta": "the weights' learning rate, which falls to 0 through training, but not in a stream",
    "eta_b": "the learning rate of the biases",
    "least_w": "0 with plasticity.nonnegative and otherwise no bound",
    "anatomy": "a value from the connectomes, as the text describes",
    "intervention": "the parameter activation for an activated cell and otherwise 0",
    "replayed": "true only if the PNs' spikes are given",
    "keyed_uniform": "a uniform random number between 0 and 1",
    "regime": "the set of readout parameters, or in training the set of learning parameters",
}
_POWER = f"**{inputs.OLSEN_EXPONENT:g}"
_TRANSFORMS = {  # what a stimulus is, and the equation of the PNs' input
    "none": ("a vector that drove the PNs directly", "x = r"),
    "unit": ("a vector that was scaled to unit norm and drove the PNs", "x = r / norm(r)"),
    "receptors": ("a pattern of changes in the receptor neurons' firing rates", "x = r / pn.gain"),
    "pn_rates": ("a pattern of changes in the PNs' rates", "x = max(r, -pn.spontaneous) / pn.gain"),
    "calcium": (
        "a pattern of the receptor neurons' dF/F, as a mean over flies and trials less that of any "
        "solvent. If there were 26 or more glomeruli, their median was subtracted too",
        "x = input.scale * r / pn.gain",
    ),
    "pn_calcium": (
        "a pattern of the PNs' dF/F, as a mean over flies and trials less that of any solvent",
        "x = max(input.scale * r, -pn.spontaneous) / pn.gain",
    ),
    "olsen": (
        "a pattern of changes in the receptor neurons' firing rates, which drove the PNs through "
        "divisive normalisation (Olsen, Bhandawat & Wilson 2010)",
        f"x = r{_POWER} / (r{_POWER} + ({inputs.OLSEN_HALF_MAXIMUM:g} * Hz){_POWER} + "
        f"({inputs.OLSEN_SUPPRESSION:.5g} * sum(r)){_POWER}), with any r below 0 taken as 0",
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
_CELLS = {"PN": "projection neuron", "KC": "Kenyon cell", "MBON": "output neuron"}
_LOBES = (
    "Synapses from MBONs were their shares of a target's input from MBONs in MaleCNS (Berg et al. "
    "2026), times mbon.lateral or dan.feedback. Acetylcholine excited, and GABA and glutamate "
    "inhibited, except that glutamate excited the DANs of the MBON's own compartment. In the naive "
    "network, input from KCs made up for these synapses in each MBON, and cancelled them in each "
    "DAN, to which mbon.novelty then added. A DAN taught the MBONs of its compartments, by its "
    "share of their synapses from DANs."
)
_DRAWN_BY = {
    "weights": {"wiring.weights", "wiring.weight_sd", "wiring.compensation"},
    "biases": {"wiring.biases", "wiring.bias_sd"},
}
# A comment is "measured: A note for the table [a remark for readers of the file]".
_MARK = "(?:measured|fitted|chosen|paper|imposed)"
_COMMENT = re.compile(rf"(?:({_MARK}(?:, {_MARK})*)\b:? ?)?([^[]*)")
_LONGEST_LIST = 30  # entries that the table of parameters spells out


@dataclass(frozen=True, eq=False, repr=False)
class Methods:
    """A methods section. A notebook shows it as text and tables.

    Attributes
    ----------
    summary : paragraphs on the network, its stimuli and training, and the origin of its values.
    equations : a table with a `group`, a `role` and an `equation` in Brian2's language.
    parameters : a table with a `parameter`, its `value`, `unit` and `provenance`, and a `note`.
    citations : a table with a `part`, or a set of data, and its `citation`.
    notes : what the symbols in the equations mean.
    """

    summary: str
    equations: pd.DataFrame
    parameters: pd.DataFrame
    citations: pd.DataFrame
    notes: tuple[str, ...]

    def to_markdown(self) -> str:
        """Return the whole section as Markdown, which Pandoc turns into a Word file."""
        blocks = list(map(_markdown, self.summary.split("\n\n")))
        for title, table in self._tables().items():
            head, *body = ("|".join(map(_markdown, row)) for row in _rows(table))
            lines = [head, "|".join(["---"] * table.shape[1]), *body]
            blocks += [f"**{title}**", "\n".join(f"|{line}|" for line in lines)]
        return "\n\n".join([*blocks, *map(_markdown, self.notes)]) + "\n"

    def to_latex(self) -> str:
        """Return the whole section as LaTeX, which needs the packages booktabs and longtable."""
        blocks = list(map(_latex, self.summary.split("\n\n")))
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


def methods_section(
    model: Circuit | Model,
    protocol: Protocol | None = None,
    *,
    learning: bool = False,
    dopamine: bool = False,
    based_on: str | None = None,
) -> Methods:
    """Describe what `simulate` runs, in prose and in tables of equations, values and citations.

    Only lines and parameters that have an effect are listed. Each parameter has the provenance that
    the named circuit's file gives it, such as "measured", "fitted" or "chosen". One that you set is
    marked "changed", and one that your own part brings "own part".

    Parameters
    ----------
    model : a Circuit, or a Model, which adds its training and the numbers behind "auto" values.
    protocol : the one that you ran, which adds its times and the source of any bundled odours.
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
    if protocol:
        model = circuit_for(model, protocol) if isinstance(model, Circuit) else model
        protocol = protocol._as_imaged(circuit_of(model))
    circuit, history = (model.circuit, model.history) if isinstance(model, Model) else (model, ())
    require_parts(circuit.parts)
    base = nearest_named(circuit) if based_on is None else str(based_on).lower()
    if base not in Circuit.names():
        raise unknown("circuit", based_on, Circuit.names())
    trainings = [training for training in history if training["trials"]]
    engines = {training["engine"] for training in trainings} | ({"spiking"} if learning else set())
    schedules = {training["schedule"] for training in trainings}
    read, dynamics, runs = _rehearse(model, protocol, engines, dopamine)
    runs = runs if learning or "online" in schedules else runs[:1]
    overwritten = _overwritten(model) if isinstance(model, Model) and not history else []
    read = read.difference(*(_DRAWN_BY[name] for name in overwritten))

    equations, cited = _equations_and_citations(circuit, runs, "batch" in schedules)
    code = " ".join(equations["equation"])
    # A bare circuit's "auto" values depend on stimuli that we have not seen.
    worked_out = _regime_values(dynamics, code) if isinstance(model, Model) else {}
    circuit = _with_times_of(protocol, circuit)
    parameters = _parameter_table(circuit, base, read, worked_out)
    odour_sentences, odour_citations = _odour_sources(model, protocol, read)

    network = [*_network_sentences(circuit, base, runs[0])]
    if overwritten:
        network.append(f"Its {_listed(overwritten)} were set after the network was wired.")
    experiment = [*_stimulus_sentences(circuit, protocol, runs[0]), *odour_sentences]
    experiment += [_training_sentences(training, circuit) for training in trainings]
    experiment += _trial_sentences(dynamics, bool(worked_out or circuit.readout.duration))
    paragraphs = network, experiment, _value_sentences(parameters, base)
    return Methods(
        summary="\n\n".join(map(" ".join, paragraphs)),
        equations=equations,
        parameters=parameters,
        citations=pd.DataFrame((cited | odour_citations).items(), columns=["part", "citation"]),
        notes=(_symbol_note(circuit, code),),
    )


def _rehearse(
    source: Circuit | Model, protocol: Protocol | None, engines: set[str], dopamine: bool
) -> tuple[set[str], Dynamics, list[Run]]:
    """Return the parameters that act, the trials' dynamics, and runs to read out and to train."""
    circuit = source.circuit if isinstance(source, Model) else source
    rows = np.random.default_rng(0).uniform(0.001, 0.01, (8, circuit.input.features or 128))
    rows *= 2000 if circuit.input.transform in inputs.TAKE_HERTZ else 1
    replays = protocol and protocol._replayed
    if protocol and replays and circuit is source:
        source = as_model(circuit, protocol)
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


def _with_times_of(protocol: Protocol | None, circuit: Circuit) -> Circuit:
    times = {name: getattr(protocol, name, None) for name in ("baseline", "duration")}
    return circuit.replace({f"readout.{n}": f"{t!r} s" for n, t in times.items() if t is not None})


def _overwritten(model: Model) -> list[str]:
    """Return which of an untrained model's weights and biases its circuit did not draw."""
    drawn = zip(_DRAWN_BY, draw_wiring(model.circuit)[1:], strict=True)
    return [name for name, array in drawn if not np.allclose(array, vars(model)[name], atol=1e-6)]


def _network_sentences(circuit: Circuit, base: str, run: Run) -> Iterator[str]:
    cells, acting = [], _acting_lines(circuit, run)
    for name, site in place(circuit.parts, False, run.dopamine).items():
        if name in acting and not site.ends:
            size = cell_count(circuit, name)
            noun, plural = (
                _CELLS.get(name) or site.placed[0].owner.name or "cell",
                "s" * (size != 1),
            )
            if name == "APL":
                cells.append("the anterior paired lateral neuron (APL)")
                cells[-1] += f" with {size:,} sites" * (size > 1)
            else:  # until it meets its input, a circuit may not know how many PNs it has
                cells.append(f"{f'{size:,} ' * bool(size)}{noun}{plural} ({name}{plural})")
    version, wiring = versions(), circuit.wiring
    yield (
        f"We simulated a spiking network of {_listed(cells)}, based on the circuit {base} of "
        f"flycircuit {version['flycircuit']}. Its equations were integrated by code that Brian2 "
        f"{version['brian2']} generated, with a time step of {1e3 * circuit.simulation.dt:g} ms "
        "and, unless the table of equations names another, Euler's method."
    )
    if wiring.pattern != "random":
        shuffled = ", and were then shuffled" * (wiring.pattern == "shuffled")
        yield f"The connections from PNs to KCs were taken from a connectome{shuffled}."
    else:
        claws = f"{wiring.claws} randomly chosen" if wiring.claws else "all"
        spread = f" on average (SD {wiring.claws_sd:g})" * bool(wiring.claws_sd)
        yield f"Each KC received input from {claws} PNs{spread}."
    if run.dopamine and has_dans(circuit.parts):
        is_own = circuit.connectome and circuit.connectome.mbon_types
        by_type = "the KCs of its lobes, in the proportions of the hemibrain (Li et al. 2020)"
        yield f"Each MBON heard {'the KCs that a connectome gave it' if is_own else by_type}."
        yield _LOBES


def _stimulus_sentences(circuit: Circuit, protocol: Protocol | None, run: Run) -> Iterator[str]:
    if run.replayed:
        yield "A stimulus was a set of spike times, which the PNs replayed."
    else:
        yield f"A stimulus was {_TRANSFORMS[circuit.input.transform][0]}."
    if protocol:
        stimuli, trials = len(set(protocol.names)), len(protocol)
        yield (
            f"We presented {stimuli:,} {'stimuli' if stimuli > 1 else 'stimulus'} in "
            f"{trials:,} trial{'s' * (trials > 1)}."
        )
        dosed = [part.dose for odour in protocol._odours for part in odour._parts if part.dose]
        if hills := sorted({f"{dose.hill:g}" for dose in dosed}):
            given = "was given or " * any(dose.ec50 for dose in dosed)
            yield (
                f"Each receptor's response followed a Hill curve of the dilution (coefficient "
                f"{_listed(hills)}, maximum {doses.HIGHEST:g} Hz), whose EC50 {given}followed from "
                f"its response at {doses.REFERENCE:g}. Odours of a mixture competed for it."
            )


def _odour_sources(
    model: Circuit | Model, protocol: Protocol | None, read: Collection[str]
) -> tuple[list[str], dict[str, str]]:
    """Return the sentences and the citations for the bundled responses that were used."""
    circuit, used = model.circuit if isinstance(model, Model) else model, []
    if isinstance(model, Model) and (model.history or not protocol):
        used += [rows for rows in (model.sample, model.named_rows.values) if rows is not None]
    with warnings.catch_warnings(action="ignore", category=FlycircuitWarning):
        if protocol:
            wired = as_model(model, protocol)
            stimuli = (s for s in protocol._stimuli if isinstance(s, Stimulus))
            looked_up = (stimulus._for(wired.circuit, wired.named_rows) for stimulus in stimuli)
            used += [part.values for stimulus in looked_up for part in stimulus._parts]
        from_hallem = _odours_among(used, hallem(), circuit)
        # A circuit with only some of DoOR's glomeruli takes its odours by name alone.
        from_door = _odours_among(used, door(least=1), circuit)
        from_door |= _odours_among(used, door().names, circuit)

    sentences = []
    if from_hallem:
        sentences.append("Responses to odours were those recorded by Hallem & Carlson (2006).")
    if from_door:
        sentences.append(
            "Responses to odours were taken from DoOR 2.0 (Münch & Galizia 2016) and scaled to Hz, "
            "with background responses removed and gaps filled by kernel ridge regression."
        )
    if in_both := from_door & set(hallem().names):
        sentences.append("Where Hallem & Carlson (2006) recorded a response, we used their rate.")
    settings = settings_of(circuit)
    if averaged := [
        n for n in ("apl.matching", "wiring.compensation") if n in read and settings[n]
    ]:
        sentences.append(
            f"For {_listed(averaged)}, the usual excitation of each glomerulus was its mean over "
            "the odours of DoOR 2.0 (Münch & Galizia 2016)."
        )
    cited = {"DoOR 2.0": DOOR} if from_door or averaged else {}
    cited |= {"receptor responses": HALLEM} if from_hallem or in_both else {}
    return sentences, cited


def _odours_among(used: list[np.ndarray], odours: Any, circuit: Circuit) -> set[str]:
    """Return the odours whose responses are among the `used` rows, at any strength."""
    with suppress(FlycircuitError):  # the circuit cannot take these odours
        table = inputs.table_for(circuit, odours)
        if same_width := [rows for rows in used if rows.shape[1] == table.values.shape[1]]:
            distances = cdist(table.values, np.concatenate(same_width), "cosine")
            return set(np.array(table.names)[(distances < 1e-9).any(axis=1)])
    return set()


def _training_sentences(training: dict[str, Any], circuit: Circuit) -> str:
    how = "in Brian2"
    if training["engine"] == "rate":
        how = f"without spikes, by the rate engine's {training['schedule']} form of the rule"
    now = settings_of(circuit)
    unread = ("mbon.",) if streams(circuit.parts) else ("mbon.", "readout.", "code.")
    before = [
        f"{name} was {_shown(value)}"
        for name, value in training.get("replaced", {}).items()
        if value != now.get(name) and not name.startswith(unread)
    ]
    text = f"The network was trained on {training['trials']:,} trials {how}"
    then = f" At that time, {_listed(before)}." if before else ""
    return f"{text}, with seed {training['seed']}.{then}"


def _trial_sentences(dynamics: Dynamics, times_are_known: bool) -> Iterator[str]:
    if times_are_known:
        steps = np.diff([0, dynamics.onset, dynamics.offset, dynamics.steps])
        phases = zip(1e3 * dynamics.dt * steps, ("baseline", "stimulus", "recovery"), strict=True)
        yield f"A trial consisted of {_listed([f'{ms:g} ms of {n}' for ms, n in phases if ms])}."
    if dynamics.carry:
        yield "Each trial continued from the state in which the previous one ended."
    else:
        yield "All variables but those that are learned were reset before each trial."


def _value_sentences(parameters: pd.DataFrame, base: str) -> list[str]:
    """Return the first paragraph of the named circuit's file, and the user's changes to it."""
    opening = re.split(r"\n(?!# )", _file_text(base))[0]
    sentences = [" ".join(re.sub("(?m)^#", "", opening).split())]
    changed = parameters.query("provenance == 'changed'").itertuples()
    if values := [f"{row.parameter} to {row.value} {row.unit}".strip() for row in changed]:
        sentences.append(f"Departing from that circuit, we set {_listed(values)}.")
    return [*sentences, "The tables give the equations, and each parameter with its provenance."]


def _symbol_note(circuit: Circuit, code: str) -> str:
    words = set(re.findall(r"\w+", re.sub(r"_(pre|post)\b", "", code)))
    meanings = SYMBOLS if circuit.apl.matching else SYMBOLS | {"matched": "1"}
    symbols = "; ".join(f"{name} is {text}" for name, text in meanings.items() if name in words)
    return (
        "Equations are in Brian2's language, with each variable's unit after a colon. Variables "
        f"begin at 0 unless they are learned or have a stated start. In the equations, {symbols}."
    )


def _acting_lines(circuit: Circuit, run: Run) -> dict[str, list[tuple[Line, str]]]:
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


def _equations_and_citations(
    circuit: Circuit, runs: Sequence[Run], in_batches: bool
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the lines that act in the readout or in training, and their parts' citations."""
    rows = [("PN", "from a stimulus r", _TRANSFORMS[circuit.input.transform][1])]
    if circuit.pn.spontaneous:
        rows.append(("PN", "added at all times", "x += pn.spontaneous / pn.gain"))
    if runs[0].replayed:
        rows = [("PN", "from the given spikes", "x = 1 / (pn.gain * dt) at a spike, and else 0")]
    # The dynamic PN's papers are about its receptors, and not about how it draws spikes.
    has_receptors = circuit.input.transform in THROUGH_RECEPTORS and not runs[0].replayed
    cited: dict[str, str] = {}
    by_run = [_acting_lines(circuit, run) for run in runs]
    acting = {line.part for groups in by_run for lines in groups.values() for line, _ in lines}
    for name, site in place(circuit.parts, in_batches or len(runs) > 1, runs[0].dopamine).items():
        always, *training = (_described(groups.get(name, [])) for groups in by_run)
        if always and getattr(circuit.parts.get(name), "matrix", None) is not None:
            always.append(("where", "w = the given matrix, before any learning"))
        added = [row for lines in training for row in lines if row not in always]
        group = " → ".join(site.ends) or name
        rows += [(group, role, text) for role, text in always]
        rows += [(group, f"in training, {role}", text) for role, text in added]
        for placed in site.placed:
            acts = placed.label in acting or (in_batches and placed.table == "plasticity")
            if acts and (has_receptors or placed.part != DYNAMIC_PN):
                parts = (part for part in (placed.part, placed.owner) if part.citation)
                cited |= {part.name or placed.table: part.citation for part in parts}
    if in_batches:
        rows += [row for name, row in _BATCH.items() if getattr(circuit.plasticity, name, False)]
    return pd.DataFrame(rows, columns=["group", "role", "equation"]), cited


def _described(lines: list[tuple[Line, str]]) -> list[tuple[str, str]]:
    """Return the role and the text of each line, less those that only keep the trials' time."""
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
    """Tell a line from a bare declaration, a start at 0, or a stand-in for a model's weight."""
    if line.equation:
        return bool(line.equation.expression)
    if line.part:
        return True
    return line.section not in ("start", "threshold") and line.key != "w"


def _parameter_table(
    circuit: Circuit, base: str, read: Collection[str], worked_out: Mapping[str, float]
) -> pd.DataFrame:
    """Tabulate the parameters in `read`. `worked_out` has the readout's values as it runs."""
    settings, named, entries = settings_of(circuit), settings_of(Circuit.load(base)), _entries(base)
    rows = []
    for table, kinds in kinds_of(circuit.parts).items():
        for key, kind in kinds.items():
            name = f"{table}.{key}".lower()
            value, held = settings[name], vars(getattr(circuit, table))[key]
            is_unset = isinstance(kind, Cells | Names | Source) and not held
            if name not in read or (is_unset and value == named.get(name, value)):
                continue
            written, basis, note = entries.get(name, (value, "not stated", "The default"))
            if name not in named or _is_users_parameter(circuit, base, table, key):
                basis, note = "own part", ""
            elif value != named[name]:
                basis, note = "changed", f"{base} has {_shown(named[name])}"
            # A file's value can give way, as kc.count does to a connectome.
            elif not isinstance(value, Mapping) and kind.write(kind.read(name, written)) != value:
                basis, note = "derived", "Follows from the other values"
            if value == "auto" and table == "readout" and key in worked_out:
                value = kind.write(float(f"{worked_out[key]:.4g}"))
                note = "; ".join(filter(None, (note, "set automatically for this model")))
            number, unit = _shown(value), ""
            if isinstance(kind, Number) and kind.dimension != NO_UNIT and isinstance(value, str):
                number, _, unit = value.partition(" ")
            rows.append((f"{table}.{key}", number, unit, basis, note))
    for key, value in worked_out.items():
        if key not in vars(circuit.readout):
            number, unit = (str(value), "steps") if isinstance(value, int) else (f"{value:.4g}", "")
            rows.append((f"regime.{key}", number, unit, "derived", "Set automatically"))
    return pd.DataFrame(rows, columns=["parameter", "value", "unit", "provenance", "note"])


def _regime_values(dynamics: Dynamics, code: str) -> dict[str, float]:
    """Return the values that can be "auto", and any others of the regime that `code` names."""
    steps = {"baseline": dynamics.onset, "duration": dynamics.offset - dynamics.onset}
    steps["settle"] = max(dynamics.release - dynamics.onset, 0)
    names = [*COMMON["readout"], *re.findall(r"regime\.(\w+)", code)]
    return {n: steps[n] * dynamics.dt if n in steps else getattr(dynamics, n) for n in names}


def _is_users_parameter(circuit: Circuit, base: str, table: str, key: str) -> bool:
    """Return whether a user's part brings the parameter, under a name that the base has too."""
    part, named = circuit.parts.get(table), Circuit.load(base).parts.get(table, BUILT_IN.get(table))
    if part is None or named is None or part == named or key not in part.declared:
        return False
    return part.declared[key] is not named.declared.get(key)


def _entries(name: str) -> dict[str, tuple[Any, str, str]]:
    """Return each value of a named circuit as it is written, with its provenance and its note."""
    text = _file_text(name)
    tables, comments = tomllib.loads(text), read_comments(text)
    entries = _entries(tables["extends"]) if "extends" in tables else {}
    for table, values in tables.items():
        for key, value in values.items() if isinstance(values, dict) else ():
            comment = comments.get(f"{table}.{key}") or comments.get(table, "")
            basis, note = _COMMENT.findall(comment)[0]
            entries[f"{table}.{key}".lower()] = value, basis or "not stated", note.strip()
    return entries


def read_comments(text: str) -> dict[str, str]:
    """Return the comment after each heading and each value. Indented comments continue it."""
    comments: dict[str, str] = {}
    table = name = ""
    for line in text.splitlines():
        if heading := re.match(r"\[([\w.]+)\]", line):
            table = name = heading[1]
        elif key := re.match(r"([\w.]+) *=", line):
            name = f"{table}.{key[1]}"
        elif not line.startswith(" "):
            name = ""
        comment = re.fullmatch(r"""(?:[^#"']|"[^"]*"|'[^']*')*#(.*)""", line)  # outside quotes
        if name and comment:
            comments[name] = f"{comments.get(name, '')} {comment[1].strip()}".strip()
    return comments


def _file_text(name: str) -> str:
    return (files("flycircuit.models") / f"{name}.toml").read_text(encoding="utf-8")


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{kind}: {_shown(entry)}" for kind, entry in value.items())
    if isinstance(value, list | tuple):
        if len(value) > _LONGEST_LIST:
            return f"{len(value):,} values"
        return ", ".join(map(_shown, value)) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def _rows(table: pd.DataFrame) -> list[list[str]]:
    return [list(table.columns), *table.to_numpy().tolist()]


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~^@#])", r"\\\1", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in " ".join(text.split()))
