"""A network's shape as Brian2 objects, and the worker process in which they usually live.

Brian2's state is global, so only `build_network` makes these objects in the caller's process. A
worker either turns them into a program's C++, or runs them itself where there is no compiler.
"""

import json
import pickle
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import brian2
import numpy as np
from numpy.typing import ArrayLike

from flycircuit.parts.equations import NAME, Group, Line
from flycircuit.spiking import brian_internals as internals
from flycircuit.spiking.brian_internals import alias
from flycircuit.spiking.shape import Shape
from flycircuit.support.errors import FlycircuitError

_BEGINNINGS = ("new_trial", "next_trial", "new_frame")  # events that come before all else in a step


@dataclass(frozen=True)
class BrianCircuit:
    """The Brian2 objects of a circuit. `network.run(trial_duration)` presents the next stimulus.

    Any further population or projection is in `network`, by its name.
    """

    PN: brian2.NeuronGroup
    KC: brian2.NeuronGroup
    APL: brian2.NeuronGroup
    PN_KC: brian2.Synapses
    KC_APL: brian2.Synapses
    APL_KC: brian2.Synapses
    network: brian2.Network
    trial_duration: brian2.Quantity
    onset: brian2.Quantity  # of the stimulus, within a trial
    trials: Any = field(repr=False)  # these two are for `Recording.from_monitors`
    seed: int = field(repr=False)

    def set(self, values: Mapping[str, Any]) -> None:
        """Set variables by names such as "KC.theta", in SI units."""
        for name, value in values.items():
            owner, variable = internals.locate(self.network, name)
            setattr(owner, f"{variable}_", value)


def assemble(
    shape: Shape,
    tables: Mapping[str, np.ndarray],
    ends: Mapping[str, np.ndarray],
    compiled: bool = False,
) -> brian2.Network:
    """Return the shape's groups as a Brian2 network. `ends` has each one's sources and targets.

    Unless it is for the `compiled` program, all is in double precision, and synapses each keep a
    delay, for users to set.
    """
    network, clock = brian2.Network(name="network"), brian2.Clock(shape.dt * brian2.second, "clock")
    # A table's row is a trial or a frame. TimedArray wants a time, so each row counts as a second.
    namespace = {"keyed_uniform": keyed_uniform} | {
        name: brian2.TimedArray(np.asarray(rows, float), dt=brian2.second, name=name)
        for name, rows in tables.items()
    }
    for group in sorted(shape.groups.values(), key=lambda group: bool(group.ends)):
        internals.check_noise(group)
        singles = shape.single_variables(group) if compiled else []
        if group.ends:
            singles += map(alias, list(singles))
            group = _without_clashes(group, shape.groups)
        internals.check_names(group)
        method = next((line.text for line in group.section("method")), "euler")
        options = {"name": group.name, "clock": clock, "namespace": namespace, "method": method}
        options["dtype"] = {name: np.float32 for name in singles if name in group.equations}
        try:
            if group.ends:
                cells = [network[end] for end in group.ends]
                built = _projection(group, cells, ends[group.name], compiled, options)
            else:
                built = _population(group, shape.cells[group.name], options)
            # Synapses read their cells' variables before the cells' own statements clear them.
            if statements := _text(group.section("each_step")):
                built.run_regularly(statements, when="after_resets", order=int(not group.ends))
            if any(map(_is_held_for_a_step, group.lines)):
                internals.hold_after_start(built, order=5 + bool(group.ends))
        except Exception as error:  # Brian2 raises many kinds
            raise internals.refusal(group, error) from error
        internals.check_lines(group, built)
        network.add(built)
    if shape.unread:
        raise FlycircuitError(shape.unread)
    return network


def work() -> None:
    """Be the worker: do the job that is pickled in the current folder, and leave any refusal."""
    tasks: dict[str, Any] = {"build": _build, "run": _run}
    task, arguments = pickle.loads(Path("job.pickle").read_bytes())
    try:
        tasks[task](*arguments)
    except FlycircuitError as fault:
        Path("refusal.txt").write_text(str(fault), encoding="utf-8")
        sys.exit(1)


def _build(shape: Shape) -> None:
    """Write main.cpp here, with a manifest of its inputs and outputs."""
    internals.use_own_templates()
    # Placeholders. Each run brings its own tables, wiring and values.
    tables = {name: np.zeros(size) for name, size in shape.tables.items()}
    ends = dict.fromkeys(shape.groups, np.zeros((2, 1), int))
    for name, indices in sorted(shape.traces.items(), key=lambda trace: max(trace[1])):
        ends[name.split(".")[0]] = np.zeros((2, max(indices) + 1), int)  # Brian2 checks the range
    source, manifest = internals.generate(assemble(shape, tables, ends, compiled=True), shape)
    Path("main.cpp").write_text(source, encoding="utf-8")
    Path("manifest.json").write_text(json.dumps(manifest))


def _run(shape: Shape, ends: Mapping[str, np.ndarray], values: dict[str, Any]) -> None:
    """Run a chunk of trials on Brian2's NumPy target, and write outputs.npz."""
    brian2.prefs.codegen.target = "numpy"
    tables = {name: values.pop(name) for name in {*shape.tables, "keys"}}
    network = assemble(shape, tables, ends)
    outputs = internals.add_monitors(network, shape)
    for name, value in values.items():
        internals.array_of(network, name).set_value(value)
    steps = int(values["KC.trial_steps"])
    state = [outputs[f"last/{name}"] for name in shape.carried]
    of_cells = [array for array in state if not array.dynamic]

    def end_step() -> None:
        """Stop as the program does: at a cell's NaN, and at a trial's end at any infinity too."""
        if (outputs["steps"].get_value().item() + 1) % steps:
            is_sound = not any(np.isnan(array.get_value()).any() for array in of_cells)
        else:
            is_sound = all(np.isfinite(array.get_value()).all() for array in state)
            print(end=".", flush=True)
        if not is_sound:
            network.stop()

    network.add(brian2.NetworkOperation(end_step, clock=network["KC"].clock, when="end"))
    internals.advance(network, shape, len(tables["keys"]) * steps)
    np.savez("outputs.npz", **{name: array.get_value().ravel() for name, array in outputs.items()})


def _population(group: Group, size: int, options: dict[str, Any]) -> brian2.NeuronGroup:
    conditions = {event: _text(group.section("threshold"), event) for event in group.events}
    actions = {event: _text(group.section("reset"), event) for event in group.events}
    actions["new_trial"] = _text(group.section("start"))
    cells = brian2.NeuronGroup(
        size,
        _text(group.section("equations")),
        threshold=conditions.pop("spike", None),
        reset=actions.pop("spike", None) or None,
        refractory=_text(group.section("refractory")) or False,
        events=conditions,
        **options,
    )
    for event, statements in actions.items():
        if statements:
            cells.run_on_event(event, statements)
    for event, resetter in cells.resetter.items():
        if event in _BEGINNINGS:
            resetter.when, resetter.order = "before_start", 2 + (event == "new_frame")
        elif "stimulus" in group.equations and "new_frame" in conditions:
            # An input's trace takes a spike in before the synapses read it, as their target does.
            resetter.when = "before_synapses"
    for event in conditions.keys() & _BEGINNINGS:
        cells.set_event_schedule(event, when="before_start", order=1)
    return cells


def _projection(
    group: Group, cells: list[Any], ends: np.ndarray, undelayed: bool, options: dict[str, Any]
) -> brian2.Synapses:
    on_pre, on_post = (
        {line.key: _text(group.section(side), line.key) for line in group.section(side)}
        for side in ("on_pre", "on_post")
    )
    on_event = {pathway: group.event_of(pathway) for pathway in on_pre | on_post}
    if start := _text(group.section("start")):
        on_pre["rest"], on_event["rest"] = start, "new_trial"
    synapses = brian2.Synapses(
        *cells,
        _text(group.section("equations")) or None,
        on_pre=on_pre,
        on_post=on_post,
        on_event=on_event,
        delay=dict.fromkeys(on_pre, 0 * brian2.ms) if undelayed else None,
        **options,
    )
    for name in (name for name, event in on_event.items() if event in _BEGINNINGS):
        pathway = getattr(synapses, name)
        pathway.when, pathway.order = "before_start", 4
    synapses.connect(i=ends[0], j=ends[1])
    return synapses


def _text(lines: Iterable[Line], key: str | None = None) -> str:
    """Join the lines, or those of one event or pathway. Conditions must all hold."""
    lines = [line for line in lines if key in (None, line.key)]
    if lines and lines[0].section == "threshold":
        return " and ".join(f"({line.text})" for line in lines)
    return "\n".join(line.text for line in lines)


def _is_held_for_a_step(line: Line) -> bool:
    return bool(line.part and line.equation and "constant over dt" in line.equation.flags)


def _without_clashes(group: Group, groups: Mapping[str, Group]) -> Group:
    """Rename what clashes with the cells' names, since a rule cannot know what those will be."""
    taken = {name for end in group.ends for name in groups[end].equations}
    clashing = {
        name
        for name, equation in group.equations.items()
        if (name in taken or name.endswith(("_pre", "_post"))) and "summed" not in equation.flags
    }

    def rename(match: re.Match[str]) -> str:
        derivative, name = match[1] or "", match[0].removeprefix(match[1] or "")
        return derivative + (alias(name) if name in clashing else name)

    words = re.compile(rf"^(d)\w+(?= ?/ ?dt ?=)|{NAME}")
    lines = (
        line._replace(text=words.sub(rename, line.text), typed=line.typed or line.text)
        if line.code or line.equation
        else line
        for line in group.lines
    )
    return replace(group, lines=tuple(lines))


def _uniform(key: ArrayLike, cell: ArrayLike, step: ArrayLike) -> np.ndarray:
    """Return a random number strictly between 0 and 1 for each cell, by SplitMix64's mixer.

    With no generator to keep, a trial's spikes cannot depend on chunks, jobs or the caller's seeds.
    Each cell has a stream to itself, so a lesion downstream leaves the PNs' spikes as they were.
    """
    cells, steps = (np.atleast_1d(n).astype(np.uint32).astype(np.uint64) for n in (cell, step))
    z = ((cells << 32) | steps) * 0x9E3779B97F4A7C15 + np.asarray(key).astype(np.uint64)
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return (((z ^ (z >> 31)) >> 12) + 0.5) / 2.0**52


_CPP = (Path(__file__).parent / "templates" / "keyed_uniform.cpp").read_text(encoding="utf-8")
_CYTHON = f"cdef extern from *:\n    {_CPP!r}\n    double keyed_uniform(double, int, int)"
keyed_uniform = brian2.Function(
    _uniform, arg_units=[1, 1, 1], return_unit=1, arg_types=["float", "integer", "integer"]
)
keyed_uniform.implementations.add_implementation("numpy", _uniform)
keyed_uniform.implementations.add_implementation("cpp", _CPP, name="keyed_uniform")
keyed_uniform.implementations.add_implementation("cython", _CYTHON, name="keyed_uniform")
