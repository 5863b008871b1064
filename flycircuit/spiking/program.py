"""Have Brian2 generate a network's C++, in the loops of templates/, as one file.

This leans on the insides of Brian2's standalone device, so it is tested on each version we allow.
"""

import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import brian2
import jinja2
import numpy as np
from brian2.codegen.generators.cpp_generator import CPPCodeGenerator, c_data_type
from brian2.devices.cpp_standalone.codeobject import CPPStandaloneCodeObject

from flycircuit.spiking.alike import shortcut
from flycircuit.spiking.assembly import locate
from flycircuit.spiking.shape import Shape

_REFRACTORY = re.compile(r"_own_timestep\(t - lastspike, dt\) >= (_lio_\d+);")


def use_own_templates() -> None:
    """Set this process's Brian2 to generate our program."""
    brian2.set_device("cpp_standalone", build_on_run=False)
    CPPStandaloneCodeObject.templater = CPPStandaloneCodeObject.templater.derive(
        "flycircuit.spiking",
        env_globals={"in_floats": in_floats, "without_branches": without_branches},
    )
    for name in ("clip", "exp", "timestep"):  # templates/prelude.cpp has these
        brian2.DEFAULT_FUNCTIONS[name].implementations.add_implementation(
            CPPCodeGenerator, code=None, name=f"_own_{name}"
        )


def in_floats(lines: list[str]) -> str:
    """One double in an expression makes all of it double, and a vector then holds half as many.

    So plain decimals become floats, as does any variable that is only read, but for times.
    """
    code = re.sub(r"(?<![\w.])\d+\.\d{1,9}(?![\w.])", r"\g<0>f", "\n".join(lines))
    code = code.replace("_own_exp(_own_clip(", "_own_exp(_bounded(")
    # Brian2's test of refractoriness, rearranged so that no cell's time need be divided or rounded.
    code = _REFRACTORY.sub(r"lastspike <= t - (\1 - 1e-3) * dt;", code)
    return re.sub(r"const double (?!key|last|d?t\b)(\w+ = _ptr)", r"const float \1", code)


def without_branches(code: str) -> str:
    """Evaluate all of a condition, unless one part may guard another's division of integers."""
    code = code.replace("char _cond", "int32_t _cond")  # as wide as a float, so it needs no packing
    guarded = re.search("_brian_(mod|floordiv)", code)
    return code if guarded else code.replace("&&", "&").replace("||", "|")


def source_of(
    network: brian2.Network, shape: Shape, outputs: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """The C++ of a network that has been given a run, and a manifest of what it reads and writes.

    The manifest has each array's name and dtype, in the order of the program's files.
    """
    device = brian2.get_device()
    growing = device.dynamic_arrays | device.dynamic_arrays_2d

    def array(owner: Any, name: str) -> str:
        return device.get_array_name(owner.variables[name], access_data=False)

    inputs: dict[str, tuple[str, Any]] = {n: (f"_{n}", np.int64) for n in ("trials", "trial_steps")}
    inputs |= {name: (f"_table_{name}", np.float64) for name in shape.tables}
    for name, (owner, variable) in _inputs(network, shape).items():
        inputs[name] = array(owner, variable), owner.variables[variable].dtype
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("flycircuit.spiking"), trim_blocks=True, lstrip_blocks=True
    )
    pieces = _pieces(network)
    alike = shortcut(network, shape, pieces)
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
        pieces=pieces | alike.pieces,
        alike=alike,
        clock=network["KC"].clock,
        dt=repr(shape.dt),
        inputs=[name for name, _ in inputs.values()],
        outputs=[device.get_array_name(own, access_data=False) for own in outputs.values()],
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
    return {name: locate(network, name) for name in names}


def _pieces(network: brian2.Network) -> dict[str, str]:
    """Brian2's code for all that happens in a step, by name and in the order of its schedule."""
    files: dict[str, str] = {}
    brian2.get_device().generate_codeobj_source(SimpleNamespace(write=files.__setitem__))
    names = [code.name for own in network.sorted_objects for code in own._code_objects]
    return {
        name: re.sub(r"#include.*", "", files[f"code_objects/{name}.cpp"])
        for name in names
        if not name.endswith("push_spikes")
    }
