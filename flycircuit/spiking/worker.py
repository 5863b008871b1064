"""The process in which Brian2 works, so that its global state is never the caller's.

`worker build` compiles the shape in the current folder into a standalone program. `worker run`
stands in for that program where there is no compiler.
"""

import json
import pickle
import sys
from pathlib import Path
from typing import Any

import brian2
import numpy as np
from brian2.devices.cpp_standalone.codeobject import CPPStandaloneCodeObject

from flycircuit.errors import FlycircuitError
from flycircuit.spiking.assembly import assemble, locate
from flycircuit.spiking.checks import refusal
from flycircuit.spiking.shape import Shape

# Brian2 compiles in the length of a run. Ours is endless, and this ends it after any number of
# trials. The dots are for the progress bar; they also end the program if its parent is gone.
_END_STEP = """
#include <cstdio>
int end_step(double steps_done, int trial_steps, int trials) {
    const long long done = (long long)steps_done;
    if (done % trial_steps == 0) {
        std::putchar('.');
        std::fflush(stdout);
        if (done / trial_steps >= trials) Network::_globally_stopped = true;
    }
    return 0;
}
"""


class OwnCode(CPPStandaloneCodeObject):
    """Brian2's code for synapses and spike monitors, in the loops of templates/."""

    templater = CPPStandaloneCodeObject.templater.derive("flycircuit.spiking")


def add_monitors(network: brian2.Network, shape: Shape, code: type | None) -> dict[str, Any]:
    """Record what the shape asks for, and return the variable of every output by name."""
    outputs = {"steps": network["KC"].clock.variables["timestep"]}
    for name, (cells, event) in shape.events.items():
        monitor = brian2.EventMonitor(
            network[cells], event, name=f"{name}_events", codeobj_class=code
        )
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


def build(shape: Shape) -> None:
    """Generate the C++ project here, with a manifest of its inputs and outputs."""
    brian2.set_device("cpp_standalone", build_on_run=False)
    brian2.prefs.core.stop_on_keyboard_interrupt = False  # or a cut run would exit with 0
    brian2.prefs.devices.cpp_standalone.openmp_threads = 0
    device = brian2.get_device()

    # Placeholders. Each run brings its own tables, wiring and values.
    tables = {name: np.zeros(size) for name, size in shape.tables.items()}
    ends = dict.fromkeys(shape.groups, np.zeros((2, 1), int))
    for name, indices in sorted(shape.traces.items(), key=lambda trace: max(trace[1])):
        ends[name.split(".")[0]] = np.zeros((2, max(indices) + 1), int)  # Brian2 checks the range
    network = assemble(shape, tables, ends, synaptic_code=OwnCode)
    outputs = add_monitors(network, shape, OwnCode)

    end_step = brian2.Function(None, arg_units=[1, 1, 1], return_unit=1)
    end_step.implementations.add_implementation("cpp", _END_STEP, name="end_step")
    run = brian2.NeuronGroup(
        1,
        "trial_steps : integer (constant)\ntrials : integer (constant)",
        clock=network["KC"].clock,
        namespace={"end_step": end_step},
        name="run",
    )
    run.run_regularly("ended = end_step(t_in_timesteps + 1, trial_steps, trials)", when="after_end")
    network.add(run)
    advance(network, shape, 1e9)
    device.build(directory=".", compile=False, run=False)

    inputs = [*shape.carried, *(f"{name}_events.room" for name in shape.events)]
    for group in shape.groups.values():
        given = [line.key for line in group.section("constants", "parameters")]
        inputs += [f"{group.name}.{name}" for name in (*given, *group.learned)]
    located = {name: locate(network, name) for name in inputs}
    manifest = {
        "static": [file.name for file in Path("static_arrays").iterdir()],
        "inputs": {
            name: [f"{owner.name}.{variable}", np.dtype(owner.variables[variable].dtype).str]
            for name, (owner, variable) in located.items()
        },
        "outputs": {
            name: [device.get_array_filename(variable), np.dtype(variable.dtype).str]
            for name, variable in outputs.items()
        },
    }
    Path("manifest.json").write_text(json.dumps(manifest))


def run(shape: Shape) -> None:
    """Run the trials of inputs.npz on Brian2's NumPy target, and write outputs.npz."""
    brian2.prefs.codegen.target = "numpy"
    values = dict(np.load("inputs.npz"))
    tables = {name: values.pop(name) for name in {*shape.tables, "keys"}}
    network = assemble(shape, tables, dict(np.load("ends.npz")))
    outputs = add_monitors(network, shape, None)
    for name, value in values.items():
        owner, variable = locate(network, name)
        owner.variables[variable].set_value(value)
    steps = int(values["KC.trial_steps"])
    trial = steps * network["KC"].clock.dt
    network.add(brian2.NetworkOperation(lambda: print(end=".", flush=True), dt=trial))
    advance(network, shape, len(tables["keys"]) * steps)
    arrays: dict = {name: variable.get_value().ravel() for name, variable in outputs.items()}
    np.savez("outputs.npz", **arrays)


if __name__ == "__main__":
    brian2.prefs.core.default_float_dtype = np.float32  # halves the memory that spikes run through
    try:
        {"build": build, "run": run}[sys.argv[1]](pickle.loads(Path("shape.pickle").read_bytes()))
    except FlycircuitError as fault:
        Path("refusal.txt").write_text(str(fault), encoding="utf-8")
        sys.exit(1)
