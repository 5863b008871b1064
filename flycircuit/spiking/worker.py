"""The process in which Brian2 works, so that its global state is never the caller's.

The task `build` turns the shape in the current folder into a program's C++. `run`
stands in for that program where there is no compiler.
"""

import json
import pickle
import sys
from pathlib import Path
from typing import Any

import brian2
import numpy as np

from flycircuit.spiking.brian_objects import assemble, locate, refusal
from flycircuit.spiking.codegen import (
    Generator,
    find_alike,
    find_fixed_periods,
    source_of,
    use_own_templates,
)
from flycircuit.spiking.shape import Shape
from flycircuit.support.errors import FlycircuitError


def add_monitors(network: brian2.Network, shape: Shape) -> dict[str, Any]:
    """Record what the shape asks for, and return the variable of every output by name."""
    outputs = {"steps": network["KC"].clock.variables["timestep"]}
    for name, (cells, event) in shape.events.items():
        monitor = brian2.EventMonitor(network[cells], event, name=f"{name}_events")
        monitor.variables.add_array("room", 1, dtype=np.int32, scalar=True)
        network.add(monitor)
        outputs |= {f"{name}.{column}": monitor.variables[column] for column in ("i", "t", "N")}
    for name in shape.carried:
        owner, variable = locate(network, name)
        outputs[f"last/{name}"] = owner.variables[variable]
    for number, (name, indices) in enumerate(shape.traces.items()):
        owner, variable = locate(network, name)
        log = brian2.StateMonitor(owner, variable, list(indices), when="end", name=f"log_{number}")
        network.add(log)
        outputs[name] = log.variables[variable]
    return outputs


def advance(network: brian2.Network, shape: Shape, steps: float) -> None:
    try:
        network.run(steps * network["KC"].clock.dt, namespace={})
    except brian2.BrianObjectException as error:
        blamed = [name for name in shape.groups if error._brian_objname.startswith(name)]
        raise refusal(shape.groups[max(blamed, key=len, default="KC")], error) from error
    except NotImplementedError as error:  # of the network as a whole
        raise FlycircuitError(f"Brian2 refuses the network: {error}") from error


def build(shape: Shape) -> None:
    """Write main.cpp here, with a manifest of its inputs and outputs."""
    use_own_templates()
    # Placeholders. Each run brings its own tables, wiring and values.
    tables = {name: np.zeros(size) for name, size in shape.tables.items()}
    ends = dict.fromkeys(shape.groups, np.zeros((2, 1), int))
    for name, indices in sorted(shape.traces.items(), key=lambda trace: max(trace[1])):
        ends[name.split(".")[0]] = np.zeros((2, max(indices) + 1), int)  # Brian2 checks the range
    network = assemble(shape, tables, ends, compiled=True)
    Generator.single, Generator.alike = shape.single, find_alike(network, shape)
    Generator.fixed_periods = find_fixed_periods(shape)
    outputs = add_monitors(network, shape)
    advance(network, shape, 1)  # on this device, that only generates the code
    source, manifest = source_of(network, shape, outputs)
    Path("main.cpp").write_text(source, encoding="utf-8")
    Path("manifest.json").write_text(json.dumps(manifest))


def run(shape: Shape) -> None:
    """Run the trials of inputs.npz on Brian2's NumPy target, and write outputs.npz."""
    brian2.prefs.codegen.target = "numpy"
    values = dict(np.load("inputs.npz"))
    tables = {name: values.pop(name) for name in {*shape.tables, "keys"}}
    network = assemble(shape, tables, dict(np.load("ends.npz")))
    outputs = add_monitors(network, shape)
    for name, value in values.items():
        owner, variable = locate(network, name)
        owner.variables[variable].set_value(value)
    steps = int(values["KC.trial_steps"])
    state = [outputs[f"last/{name}"] for name in shape.carried]

    def end_step() -> None:
        """As the program does, stop at a cell's NaN, and at a trial's end at any infinity too."""
        if (outputs["steps"].get_value().item() + 1) % steps:
            sound = not any(np.isnan(own.get_value()).any() for own in state if not own.dynamic)
        else:
            sound = all(np.isfinite(own.get_value()).all() for own in state)
            print(end=".", flush=True)
        if not sound:
            network.stop()

    network.add(brian2.NetworkOperation(end_step, clock=network["KC"].clock, when="end"))
    advance(network, shape, len(tables["keys"]) * steps)
    arrays: dict = {name: variable.get_value().ravel() for name, variable in outputs.items()}
    np.savez("outputs.npz", **arrays)


def main() -> None:
    try:
        {"build": build, "run": run}[sys.argv[1]](pickle.loads(Path("shape.pickle").read_bytes()))
    except FlycircuitError as fault:
        Path("refusal.txt").write_text(str(fault), encoding="utf-8")
        sys.exit(1)
