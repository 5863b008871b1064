"""A second version of a program's loops, for when the largest population's cells are all alike.

Each KC has its own threshold, lesion and inhibition, and reading those takes a quarter of a step.
In most runs they are equal. The program checks that as it starts, and then reads only the first.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

import brian2

from flycircuit.spiking.assembly import locate
from flycircuit.spiking.shape import Shape

# Brian2's code reaches the array X as _ptrX[index].
_READ = re.compile(r"= _ptr(_array_\w+)\[")
_WRITTEN = re.compile(r"^\s*_ptr(_array_\w+)\[.*\] \+?= ", re.MULTILINE)


class Shortcut(NamedTuple):
    equal: list[str]  # It holds if each of these arrays has one value throughout,
    complete: list[str]  # and each of these projections reaches every cell.
    pieces: dict[str, str]  # These are now templates, with the parameter `_alike`.


def shortcut(network: brian2.Network, shape: Shape, pieces: Mapping[str, str]) -> Shortcut:
    largest = max(shape.cells, key=shape.cells.__getitem__)
    # A trial's start sets no constant, and a sum that it sets is summed again before it is used.
    later = [code for name, code in pieces.items() if "new_trial_resetter" not in name]
    written = [name for code in later for name in set(_WRITTEN.findall(code))]
    equal = _constants(network, shape, largest, written)
    complete, first_only, pieces = [], list(equal), dict(pieces)

    # A lone cell, such as APL, gives each target the same sum if its synapses are alike.
    arrays = brian2.get_device().arrays
    scalars = {name for own, name in arrays.items() if own.size == 1 and not own.dynamic}
    for name, group in shape.groups.items():
        if not group.ends or group.ends[1] != largest or shape.cells[group.ends[0]] > 1:
            continue
        constants = _constants(network, shape, name, written)
        same_for_all = {*scalars, *constants, f"_array_{name}__synaptic_pre"}
        for summing in network[name].summed_updaters.values():
            code = pieces[summing.codeobj.name]
            (total,) = set(_WRITTEN.findall(code))
            read = set(_READ.findall(code))
            only_summed = written.count(total) == 1 and summing.target.name == largest
            if only_summed and read <= same_for_all:
                equal |= {own: constants[own] for own in sorted(read & constants.keys())}
                complete.append(name)
                pieces[summing.codeobj.name] = re.sub(
                    r"_target < (\d+)", r"_target < (_alike ? 1 : \1)", code
                )
                first_only += [total, *sorted(read & constants.keys())]

    reaching = re.compile("|".join(rf"_ptr{name}\[" for name in first_only) or "(?!)")
    templates = {
        name: reaching.sub(r"\g<0>_alike ? 0 : ", code).replace(
            "void _run_", "template <bool _alike> void _run_"
        )
        for name, code in pieces.items()
        if reaching.search(code)
    }
    return Shortcut(list(equal.values()), complete, templates)


def _constants(
    network: brian2.Network, shape: Shape, group: str, written: list[str]
) -> dict[str, str]:
    """What a run is given for each cell or synapse, from its name in loops to its container's."""
    array_name = brian2.get_device().get_array_name
    lines = shape.groups[group].section("constants", "parameters")
    located = [locate(network, f"{group}.{line.key}") for line in lines]
    variables = [owner.variables[name] for owner, name in located]
    return {
        array_name(own): array_name(own, access_data=False)
        for own in variables
        if not own.scalar and array_name(own) not in written
    }
