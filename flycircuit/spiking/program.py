"""Have Brian2 generate a network's C++, in the loops of templates/, as one file.

This leans on the insides of Brian2's standalone device, so it is tested on each version we allow.
"""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import brian2
import jinja2
import numpy as np
from brian2.codegen.generators.cpp_generator import c_data_type
from brian2.devices.cpp_standalone.codeobject import CPPStandaloneCodeObject

from flycircuit.spiking.assembly import locate
from flycircuit.spiking.shape import Shape
from flycircuit.spiking.shortcuts import Generator


def use_own_templates() -> None:
    """Set this process's Brian2 to generate our program."""
    brian2.set_device("cpp_standalone", build_on_run=False)
    CPPStandaloneCodeObject.generator_class = Generator
    CPPStandaloneCodeObject.templater = CPPStandaloneCodeObject.templater.derive(
        "flycircuit.spiking", env_globals={"generator": Generator}
    )


def source_of(
    network: brian2.Network, shape: Shape, outputs: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """The C++ of a network that has been given a run, and a manifest of what it reads and writes.

    The manifest has each array's name and dtype, in the order of the program's files.
    """
    device = brian2.get_device()
    growing = device.dynamic_arrays | device.dynamic_arrays_2d

    def container(variable: Any) -> str:
        return device.get_array_name(variable, access_data=False)

    def array(owner: Any, name: str) -> str:
        return container(owner.variables[name])

    inputs: dict[str, tuple[str, Any]] = {n: (f"_{n}", np.int64) for n in ("trials", "trial_steps")}
    inputs |= {name: (f"_table_{name}", np.float64) for name in shape.tables}
    for name, (owner, variable) in _inputs(network, shape).items():
        inputs[name] = array(owner, variable), owner.variables[variable].dtype
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("flycircuit.spiking"), trim_blocks=True, lstrip_blocks=True
    )
    templates.filters["container"] = container
    # What synapses learn is never reset, so the check of a chunk's outputs is enough for that.
    lasting = {name for name in shape.learning if shape.groups[name.split(".")[0]].ends}
    state = [outputs[f"last/{name}"] for name in shape.carried if name not in lasting]
    source = templates.get_template("program.cpp").render(
        array=array,
        fixed=[
            (name, c_data_type(own.dtype), own.size)
            for own, name in device.arrays.items()
            if own not in growing
        ],
        growing=[(name, c_data_type(own.dtype)) for own, name in growing.items()],
        counting=[(name, own.size) for own, name, _ in device.arange_arrays],
        tables=shape.tables,
        projections=[network[name] for name, group in shape.groups.items() if group.ends],
        pieces=_pieces(network),
        alike=Generator.alike,
        floats=[variable for variable in state if np.dtype(variable.dtype).kind == "f"],
        single=bool(shape.single),
        clock=network["KC"].clock,
        dt=repr(shape.dt),
        inputs=[name for name, _ in inputs.values()],
        outputs=list(map(container, outputs.values())),
    )
    return source, {
        "inputs": {name: np.dtype(dtype).str for name, (_, dtype) in inputs.items()},
        "outputs": {name: np.dtype(own.dtype).str for name, own in outputs.items()},
    }


def _inputs(network: brian2.Network, shape: Shape) -> dict[str, tuple[Any, str]]:
    """The owner and the name of each variable that a run can set."""
    names = [*shape.carried, *(f"{name}_events.room" for name in shape.events)]
    names += [f"log_{number}._indices" for number in range(len(shape.traces))]
    for group in shape.groups.values():
        given = [line.key for line in group.section("constants", "parameters")]
        given += ["_synaptic_pre", "_synaptic_post"] if group.ends else []
        names += [f"{group.name}.{name}" for name in (*given, *group.learned)]
    return {name: locate(network, name) for name in names if "push_spikes" not in name}


def _pieces(network: brian2.Network) -> dict[str, str]:
    """Brian2's code for all that happens in a step, by name and in the order of its schedule."""
    files: dict[str, str] = {}
    brian2.get_device().generate_codeobj_source(SimpleNamespace(write=files.__setitem__))
    names = [code.name for own in network.sorted_objects for code in own._code_objects]
    return {name: files[f"code_objects/{name}.cpp"] for name in names}
