"""The shortcuts in the program's statements. Each applies only where it is known to be safe.

They act on Brian2's statements and variables, and never on the C++ that it has written.

- A group runs in single precision only if its parts declare that they bear it.
- A value that is equal in all cells of the largest population is read once. In most runs that is
  each KC's threshold, lesion and inhibition, and reading those would take a quarter of a step.
- A refractory period is tested without a division and, if it is fixed, only after a spike.
"""

import ast
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import brian2
import jinja2
import numpy as np
from brian2.codegen.generators.cpp_generator import CPPCodeGenerator, c_data_type
from brian2.core.variables import ArrayVariable
from brian2.devices.cpp_standalone.codeobject import CPPStandaloneCodeObject
from brian2.parsing.rendering import CPPNodeRenderer
from brian2.utils.stringtools import get_identifiers, word_substitute

from flycircuit.parts.equations import Group, Line, mentioned
from flycircuit.spiking.brian_objects import locate
from flycircuit.spiking.shape import Shape
from flycircuit.support.units import UNITS

# -- The shortcuts in the program's statements. Each applies only where it is known to be safe.
#
# They act on Brian2's statements and variables, and never on the C++ that it has written.
#
# - A group runs in single precision only if its parts declare that they bear it.
# - A value that is equal in all cells of the largest population is read once. In most runs that is
#   each KC's threshold, lesion and inhibition, and reading those would take a quarter of a step.
# - A refractory period is tested without a division and, if it is fixed, only after a spike.

_REFRACTORY = re.compile(r"not_refractory = timestep\(t - lastspike, dt\) >= (.+)")
_NEED_DOUBLES = {"key", "t", "lastspike", "lastupdate"}  # a key has 48 bits, and t grows large


class Alike(NamedTuple):
    """The arrays of which a run reads only the first entry, if it finds its cells alike."""

    constants: list[ArrayVariable]  # The cells are alike if each of these has one value throughout,
    sums: dict[ArrayVariable, str]  # and the projection that gives each of these reaches them all.


def find_alike(network: brian2.Network, shape: Shape) -> Alike:
    """Find, from the equations, the variables that stay equal in all cells if they begin so."""

    def variable(group: str, name: str) -> ArrayVariable:
        owner, alias = locate(network, f"{group}.{name}")
        return owner.variables[alias]

    largest = shape.groups[max(shape.cells, key=shape.cells.__getitem__)]
    constants, sums = [variable(largest.name, name) for name in _constants(largest)], {}
    writers = [
        group.written_by(line)
        for group in shape.groups.values()
        for line in group.lines
        if line.part or line.section != "start"  # the engine's own start sets every cell to 0
    ]
    # A lone cell, such as APL, gives each target the same sum if its synapses are alike.
    for group in shape.groups.values():
        if group.ends and shape.cells[group.ends[0]] == 1 and group.ends[1] == largest.name:
            for line in group.section("equations"):
                total = group.written_by(line)
                is_sum = total and total[0] == largest.name and writers.count(total) == 1
                if total and is_sum and _is_same_for_all(line, group) and total[1] in largest.state:
                    sums[variable(*total)] = group.name
                    constants += [variable(group.name, name) for name in _constants(group)]
    return Alike([array for array in constants if not array.scalar], sums)


def find_fixed_periods(shape: Shape) -> frozenset[str]:
    """Find the groups whose cells, once their refractory period is over, stay so until a spike."""
    groups = shape.groups.values()
    written = {group.written_by(line) for group in groups for line in group.lines if line.part}
    return frozenset(
        group.name
        for group in groups
        if (period := group.section("refractory"))
        and mentioned(period) <= {*_constants(group), *UNITS}
        and written.isdisjoint({(group.name, "lastspike"), (group.name, "not_refractory")})
    )


def _constants(group: Group) -> list[str]:
    """List the variables that a run is given and that no line may change."""
    valued = (line.key for line in group.section("constants", "parameters"))
    return [name for name in valued if not group.may_change(name)]


def _is_same_for_all(line: Line, group: Group) -> bool:
    """Whether a synapse's equation reads only its constants and its source's variables."""
    others = mentioned([line]) - set(_constants(group))
    return all(name.endswith("_pre") and name not in group.equations for name in others)


class Generator(CPPCodeGenerator):
    """Brian2's writer of C++, with the shortcuts. A worker sets the three attributes once."""

    single: ClassVar[frozenset[str]] = frozenset()  # the groups that run in single precision
    alike: ClassVar[Alike] = Alike([], {})
    fixed_periods: ClassVar[frozenset[str]] = frozenset()
    _statement: Any = None  # that is being written

    def translate(self, code: dict[Any, str], dtype: Any) -> Any:
        is_fixed = False
        if "_stateupdater" in self.name and getattr(self.owner, "_refractory", False):
            is_fixed = self.owner.name in self.fixed_periods
            code = {block: _undivided(text, is_fixed) for block, text in code.items()}
        scalar_code, vector_code, for_template = super().translate(code, dtype)
        return scalar_code, vector_code, for_template | {"has_fixed_period": is_fixed}

    def translate_to_read_arrays(self, read: set[str], write: set[str], indices: Any) -> list[str]:
        if any(self.variables[name] in self.alike.constants for name in write):
            raise RuntimeError(f"{self.name} changes a variable that was taken for a constant")
        equal = {*self.alike.constants, *self.alike.sums}
        once = {name for name in read - write if self.variables[name] in equal}
        lines = super().translate_to_read_arrays(read - once, write, indices)
        for name in sorted(once):
            array, index = self.variables[name], self.variable_indices[name]
            entry = f"{self.get_array_name(array)}[_alike ? 0 : {index}]"
            lines.append(f"const {c_data_type(array.dtype)} {name} = {entry};")
        return lines

    def translate_to_statements(self, statements: list[Any], conditional: Any) -> list[str]:
        lines = []
        for statement in statements:
            self._statement = statement
            if statement.var == "_cond":  # as wide as the variables, so a vector needs no packing
                statement.dtype = np.int32 if self.owner.name in self.single else np.int64
            elif self._is_single() and statement.dtype == np.float64:
                statement.dtype = np.float32
            lines += super().translate_to_statements([statement], conditional)
        return lines

    def translate_expression(self, expr: str) -> str:
        renderer = _InFloats() if self._is_single() else _InDoubles()
        # A test of all parts of a condition vectorises. But one part may guard another's division.
        if self.template_name == "threshold" and not re.search("%|//", expr):
            renderer.expression_ops = renderer.expression_ops | {"And": "&", "Or": "|"}
        return renderer.render_expr(word_substitute(expr, self.func_name_replacements)).strip()

    def _is_single(self) -> bool:
        """Whether the statement is one for each cell of such a group, and changes no double."""
        statement = self._statement
        # Brian2 integrates v by way of _v.
        changed = self.variables.get(statement.var.removeprefix("_"))
        return (
            self.owner.name in self.single
            and not statement.scalar
            and not (isinstance(changed, ArrayVariable) and changed.dtype == np.float64)
            and _NEED_DOUBLES.isdisjoint(get_identifiers(statement.expr))
        )


def _undivided(code: str, is_fixed: bool) -> str:
    """Rearrange Brian2's test of a refractory period. Its margin of 1e-3 steps covers rounding."""
    is_condition = "not_refractory = not_refractory or" in code
    test = "not_refractory or " * is_fixed + r"lastspike <= t - (\1 - 1e-3) * dt"
    code, found = _REFRACTORY.subn(f"not_refractory = {test}", code)
    if found + is_condition != 1:
        raise RuntimeError("Brian2's test of refractoriness is not the one that we know")
    return code


class _InDoubles(CPPNodeRenderer):
    def render_BinOp(self, node: ast.BinOp) -> str:
        if isinstance(node.op, ast.Div):  # Brian2's C++ would divide two integers as floats
            left, right = map(self.render_element_parentheses, (node.left, node.right))
            return f"1.0*{left}/{right}"
        return super().render_BinOp(node)

    def render_func(self, node: ast.Name) -> str:
        return "_own_exp" if node.id == "exp" else super().render_func(node)


class _InFloats(CPPNodeRenderer):
    """One double in an expression makes all of it double, and a vector then holds half as many."""

    def render_Constant(self, node: ast.Constant) -> str:
        return super().render_Constant(node) + "f" * isinstance(node.value, float)

    def render_Name(self, node: ast.Name) -> str:
        return f"_as_float({super().render_Name(node)})"

    def render_Call(self, node: ast.Call) -> str:
        match node:
            case ast.Call(ast.Name("exp"), [ast.Call(ast.Name("_clip"), bounded)]):
                return f"_float_exp({', '.join(map(self.render_node, bounded))})"
        return super().render_Call(node)

    def render_func(self, node: ast.Name) -> str:
        return {"exp": "_float_exp", "_clip": "_float_clip"}.get(node.id, node.id)


# -- Have Brian2 generate a network's C++, in the loops of templates/, as one file.
#
# This leans on the insides of Brian2's standalone device, so it is tested on each version we allow.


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
