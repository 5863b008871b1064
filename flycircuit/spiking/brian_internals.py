"""All that leans on Brian2's internals, and so is tested on each version that we allow.

Brian2 checks a part one line at a time, so that a mistake is told by part and line. It then
generates the network's C++ as one file, in the loops of templates/, with three shortcuts. These
act on its statements and variables, and never on the C++ that it has written.

- A group runs in single precision only if its parts declare that they bear it.
- A value that is equal in all cells of the largest population is read once. In most runs that is
  each KC's threshold, lesion and inhibition, and reading those would take a quarter of a step.
- A refractory period is tested without a division and, if it is fixed, only after a spike.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import brian2
import jinja2
import numpy as np
from brian2 import DimensionMismatchError, Equations, get_unit, second
from brian2.codegen.generators.cpp_generator import CPPCodeGenerator, c_data_type
from brian2.core.namespace import DEFAULT_CONSTANTS, DEFAULT_FUNCTIONS, DEFAULT_UNITS
from brian2.core.variables import ArrayVariable
from brian2.devices.cpp_standalone.codeobject import CPPStandaloneCodeObject
from brian2.equations.unitcheck import check_units_statements
from brian2.parsing.expressions import is_boolean_expression, parse_expression_dimensions
from brian2.parsing.rendering import CPPNodeRenderer
from brian2.utils.stringtools import get_identifiers, word_substitute

from flycircuit.parts.equations import STATEMENTS, Group, Line, mentioned
from flycircuit.spiking.shape import Shape
from flycircuit.support.errors import FlycircuitError, unknown

# Brian2 takes these for itself without saying so, or passes them to the compiler as they are.
_RESERVED = """
j lastspike lastupdate delay name clock order when active source target start stop spikes events
state variables equations namespace auto bool case char const default delete do double float goto
long new short signed static switch this union unsigned void asm catch enum explicit export extern
friend inline mutable operator private protected public register sizeof struct template
throw typedef typename using virtual volatile xor true false
"""
_REFRACTORY = re.compile(r"not_refractory = timestep\(t - lastspike, dt\) >= (.+)")
_NEED_DOUBLES = {"key", "t", "lastspike", "lastupdate"}  # a key has 48 bits, and t grows large


def check_names(group: Group) -> None:
    """Refuse a variable whose name or unit Brian2 cannot take."""
    for line in group.section("equations"):
        with _blaming(line):
            if line.equation and (name := line.equation.name) in _RESERVED.split():
                raise ValueError(f"Brian2 reserves the name {name}; choose another")
            Equations(line.text)


def check_noise(group: Group) -> None:
    """Refuse what Brian2's Euler method does: noise that is not simply added to an equation."""
    lines = group.section("equations")
    noisy = [line for line in lines if re.search(r"\bxi(_\w+)?\b", line.typed)]
    for count, line in enumerate(noisy, 1):
        text = "\n".join(each.typed if each in noisy[:count] else each.text for each in lines)
        with _blaming(line):
            if Equations(text).stochastic_type == "multiplicative":
                raise ValueError("Euler's method cannot take noise that varies with t or the state")


def check_lines(group: Group, built: Any) -> None:
    """Check the names that each line uses, and its units, against the `built` Brian2 object."""
    known = {*built.variables, *built.namespace, *DEFAULT_UNITS, *DEFAULT_FUNCTIONS}
    known.update(DEFAULT_CONSTANTS)
    for at, line in enumerate(group.lines):
        if not line.code:
            continue
        so_far = _same_block(line, group.lines[: at + 1]) if line.section in STATEMENTS else [line]
        # Brian2 takes any new name that is assigned for a temporary. One never read is a slip.
        later = mentioned(_same_block(line, group.lines[at + 1 :]))
        temporary = {before.assigned for before in so_far[:-1]} | ({line.assigned} & later)
        with _blaming(line):
            if undefined := mentioned([line]) - known - temporary:
                names = [*group.equations, *sorted(built.variables)]
                raise unknown("name", min(undefined), [n for n in names if n[0] != "_"])
            variables = {**built.variables, **built.resolve_all(mentioned(so_far) & known, {})}
            if line.section in STATEMENTS:
                check_units_statements("\n".join(each.text for each in so_far), variables)
            else:
                _check_expression(line, variables)


def refusal(group: Group, error: BaseException) -> FlycircuitError:
    """Put any other of Brian2's objections to a group in one line."""
    cause = " ".join(str(_first_cause(error)).split())
    for line in group.lines:
        quoted = line.equation and re.search(rf"['\"]{line.equation.name}['\"]", cause)
        if line.part and (quoted or line.section == "method"):
            return FlycircuitError(line.fault(cause))
    parts = " or ".join(dict.fromkeys(line.part for line in group.lines if line.part))
    return FlycircuitError(f"Brian2 refuses {parts:.120}: {cause:.240}")


def alias(name: str) -> str:
    """Return the name that a synapse's variable takes if its cells have one of the same name."""
    return f"{name}_of_synapse"


def locate(network: brian2.Network, name: str) -> tuple[Any, str]:
    """Return the object that holds a variable such as "PN_KC.w", and Brian2's name for it."""
    group, variable = name.split(".")
    owner = network[group]
    return owner, alias(variable) if alias(variable) in owner.variables else variable


def array_of(network: brian2.Network, name: str) -> ArrayVariable:
    """Return the array in which Brian2 keeps a variable such as "PN_KC.w"."""
    owner, variable = locate(network, name)
    return owner.variables[variable]


def hold_after_start(built: Any, order: int) -> None:
    """Work out what is (constant over dt) again, since Brian2 does so before a trial's start."""
    updater = built.subexpression_updater
    # Brian2 needs the shared ones first, which include the trial's clock.
    statements = updater.abstract_code.splitlines()
    statements.sort(key=lambda statement: not built.variables[statement.split()[0]].scalar)
    updater.abstract_code = "\n".join(statements)
    built.run_regularly(updater.abstract_code, when="before_start", order=order)


def add_monitors(network: brian2.Network, shape: Shape) -> dict[str, Any]:
    """Record what the shape asks for, and return the array of every output by name."""
    outputs = {"steps": network["KC"].clock.variables["timestep"]}
    for name, (cells, event) in shape.events.items():
        monitor = brian2.EventMonitor(network[cells], event, name=f"{name}_events")
        monitor.variables.add_array("capacity", 1, dtype=np.int32, scalar=True)
        network.add(monitor)
        outputs |= {f"{name}.{column}": monitor.variables[column] for column in ("i", "t", "N")}
    for name in shape.carried:
        outputs[f"last/{name}"] = array_of(network, name)
    for number, (name, indices) in enumerate(shape.traces.items()):
        owner, variable = locate(network, name)
        log = brian2.StateMonitor(owner, variable, list(indices), when="end", name=f"log_{number}")
        network.add(log)
        outputs[name] = log.variables[variable]
    return outputs


def advance(network: brian2.Network, shape: Shape, steps: float) -> None:
    """Run the network, and blame any objection on the group that it came from."""
    try:
        network.run(steps * network["KC"].clock.dt, namespace={})
    except brian2.BrianObjectException as error:
        blamed = [name for name in shape.groups if error._brian_objname.startswith(name)]
        raise refusal(shape.groups[max(blamed, key=len, default="KC")], error) from error
    except NotImplementedError as error:  # of the network as a whole
        raise FlycircuitError(f"Brian2 refuses the network: {error}") from error


def generate(network: brian2.Network, shape: Shape) -> tuple[str, dict[str, Any]]:
    """Return the C++ of a network that was assembled on the standalone device, and a manifest.

    The manifest has each array's name and dtype, in the order of the program's two files.
    """
    outputs, device = add_monitors(network, shape), brian2.get_device()
    pieces = _pieces(network, shape)
    growing = device.dynamic_arrays | device.dynamic_arrays_2d

    def container(variable: ArrayVariable) -> str:
        return device.get_array_name(variable, access_data=False)

    inputs: dict[str, tuple[str, Any]] = {n: (f"_{n}", np.int64) for n in ("trials", "trial_steps")}
    inputs |= {name: (f"_table_{name}", np.float64) for name in shape.tables}
    for name in _settable(shape):
        inputs[name] = container(array_of(network, name)), array_of(network, name).dtype
    # What synapses learn is never reset, so the check of a chunk's outputs is enough for that.
    lasting = {name for name in shape.learning if shape.groups[name.split(".")[0]].ends}
    state = [array_of(network, name) for name in shape.carried if name not in lasting]

    loader = jinja2.PackageLoader("flycircuit.spiking")
    templates = jinja2.Environment(loader=loader, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"container": container, "c_type": c_data_type}
    source = templates.get_template("program.cpp").render(
        array=lambda owner, name: container(owner.variables[name]),
        device=device,
        growing=growing,
        shape=shape,
        projections=[network[name] for name, group in shape.groups.items() if group.ends],
        pieces=pieces,
        homogeneous=_Generator.homogeneous,
        floats=[variable for variable in state if np.dtype(variable.dtype).kind == "f"],
        clock=network["KC"].clock,
        inputs=[name for name, _ in inputs.values()],
        outputs=list(map(container, outputs.values())),
    )
    return source, {
        "inputs": {name: np.dtype(dtype).str for name, (_, dtype) in inputs.items()},
        "outputs": {name: np.dtype(array.dtype).str for name, array in outputs.items()},
    }


def use_own_templates() -> None:
    """Set this process's Brian2 to generate our program, before any of its objects are made."""
    brian2.set_device("cpp_standalone", build_on_run=False)
    CPPStandaloneCodeObject.generator_class = _Generator
    CPPStandaloneCodeObject.templater = CPPStandaloneCodeObject.templater.derive(
        "flycircuit.spiking", env_globals={"generator": _Generator}
    )


def _settable(shape: Shape) -> list[str]:
    """List the variables that a run can set."""
    names = [*shape.carried, *(f"{name}_events.capacity" for name in shape.events)]
    names += [f"log_{number}._indices" for number in range(len(shape.traces))]
    for group in shape.groups.values():
        variables = [line.key for line in group.section("constants", "parameters")]
        variables += ["_synaptic_pre", "_synaptic_post"] if group.ends else []
        names += [f"{group.name}.{name}" for name in (*variables, *group.learned)]
    return names


def _pieces(network: brian2.Network, shape: Shape) -> dict[str, str]:
    """Return the C++ of all that happens in a step, by name and in the order of the schedule."""
    names, sums = shape.homogeneous()
    constants = [array_of(network, name) for name in names]
    _Generator.single, _Generator.fixed_periods = shape.single, shape.fixed_periods()
    _Generator.homogeneous = _Homogeneous(
        [array for array in constants if not array.scalar],
        {array_of(network, name): projection for name, projection in sums.items()},
    )
    advance(network, shape, 1)  # on this device, that only generates the code
    files: dict[str, str] = {}
    brian2.get_device().generate_codeobj_source(SimpleNamespace(write=files.__setitem__))
    names = [code.name for member in network.sorted_objects for code in member._code_objects]
    return {name: files[f"code_objects/{name}.cpp"] for name in names}


class _Homogeneous(NamedTuple):
    """The arrays of `Shape.homogeneous`, of which a run with equal cells reads one entry."""

    constants: list[ArrayVariable]
    sums: dict[ArrayVariable, str]


class _Generator(CPPCodeGenerator):
    """Brian2's writer of C++, with the shortcuts. `generate` sets the attributes."""

    single: ClassVar[frozenset[str]] = frozenset()  # the groups that run in single precision
    homogeneous: ClassVar[_Homogeneous] = _Homogeneous([], {})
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
        if any(self.variables[name] in self.homogeneous.constants for name in write):
            raise RuntimeError(f"{self.name} changes a variable that was taken for a constant")
        equal = {*self.homogeneous.constants, *self.homogeneous.sums}
        once = {name for name in read - write if self.variables[name] in equal}
        lines = super().translate_to_read_arrays(read - once, write, indices)
        for name in sorted(once):
            array, index = self.variables[name], self.variable_indices[name]
            entry = f"{self.get_array_name(array)}[_homogeneous ? 0 : {index}]"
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
        """Tell whether the statement is for each cell of such a group, and changes no double."""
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
    """Keeps doubles out. One makes a whole expression double, and a vector holds half as many."""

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


def _same_block(line: Line, lines: Iterable[Line]) -> list[Line]:
    return [other for other in lines if (other.section, other.key) == (line.section, line.key)]


def _check_expression(line: Line, variables: dict[str, Any]) -> None:
    code = line.code.strip()
    found = parse_expression_dimensions(code, variables)
    if equation := line.equation:
        needed = Equations(line.text)[equation.name].dim
        needed = needed / second.dim if equation.differential else needed
    elif is_boolean_expression(code, variables):
        return
    elif line.section == "threshold":
        raise ValueError('it must be a condition, such as "v > 1"')
    else:
        needed = second.dim
    if found != needed:
        raise ValueError(f"the units do not fit: it has {_unit(found)}, and needs {_unit(needed)}")


@contextmanager
def _blaming(line: Line) -> Iterator[None]:
    """Turn an error within the block into a refusal that quotes the line."""
    try:
        yield
    except Exception as error:  # Brian2 raises many kinds
        first = _first_cause(error)
        cause = " ".join(str(getattr(first, "msg", first)).split())
        if isinstance(first, DimensionMismatchError):
            cause = f"the units do not fit: {' against '.join(map(_unit, first.dims))}"
        raise FlycircuitError(line.fault(cause)) from error


def _first_cause(error: BaseException) -> BaseException:
    """Unwrap an error, since Brian2 wraps it in others, which may leave its reason out."""
    while error.__cause__:
        error = error.__cause__
    return error


def _unit(dimension: Any) -> str:
    return "no unit" if dimension.is_dimensionless else repr(get_unit(dimension))
