"""The time scales of a group's equations, in each of its cells or synapses as a trial begins."""

import ast
import functools
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np

from flycircuit.errors import FlycircuitError
from flycircuit.parts.given import TABLES
from flycircuit.parts.language import Line
from flycircuit.parts.layout import Network
from flycircuit.units import UNITS

# The fewest steps that a time constant must span. The other methods are stable at any step.
_LEAST_STEPS = {"euler": 2, "heun": 2, "milstein": 2, "rk2": 2, "rk4": 1}
_MOST_ROUNDING = 0.05  # of a refractory period, which Brian2 rounds down to whole steps
_FAULTS = ArithmeticError, SyntaxError, TypeError, ValueError, RecursionError  # Brian2 names them
_FUNCTIONS: dict[str, Any] = {
    "int": lambda x: np.trunc(1.0 * x),
    "exprel": lambda x: np.where(x == 0, 1.0, np.expm1(x) / x),
    "timestep": lambda time, dt: np.floor(time / dt + 1e-3),
    **dict.fromkeys(TABLES, lambda *_: 0.0),
}


def time_constants(network: Network, group: str) -> dict[str, np.ndarray]:
    """Return each differential equation's time constants in seconds: NaN where it does not decay.

    A time constant is one over the slope of the equation against its own variable.
    """
    lines = [line for line in network.groups[group].lines if line.equation]
    changing = {own.name: line for line in lines if (own := line.equation) and own.differential}
    start = _Start(network, group) if changing else {}
    return {name: _time_constant(start, name, line) for name, line in changing.items()}


def check_time_step(network: Network, group: str, taus: dict[str, np.ndarray]) -> None:
    """Refuse a step that is too coarse for any one cell or synapse, given its `time_constants`."""
    text, dt = network.groups[group], network.values["dt"]
    method = next((line.text for line in text.section("method")), "euler")
    least = _LEAST_STEPS.get(method, 0)
    for line in text.section("equations"):
        if (equation := line.equation) and "event-driven" not in equation.flags:
            shortest = np.fmin.reduce(taus.get(equation.name, np.nan), axis=None, initial=np.inf)
            if shortest < least * dt * (1 - 1e-4):
                cause = (
                    f"its time constant, {shortest * 1e3:.3g} ms, must span "
                    f"{'two steps' if least == 2 else 'a step'} of simulation.dt = {dt * 1e3:g} "
                    'ms; shorten dt, or set a method= such as "exponential_euler"'
                )
                raise FlycircuitError(line.fault(cause))
    for line in text.section("refractory"):
        periods = np.atleast_1d(_Start(network, group).value(line))
        if periods.dtype != bool:  # or it is a condition
            kept = np.floor(periods / dt + 1e-3) * dt
            for cell in np.flatnonzero(periods - kept > _MOST_ROUNDING * periods):
                cause = (
                    f"{periods[cell] * 1e3:.3g} ms would run as {kept[cell] * 1e3:g} ms; make it a "
                    f"multiple of simulation.dt = {dt * 1e3:g} ms, or shorten dt"
                )
                raise FlycircuitError(line.fault(cause))


class _Start(dict[str, Any]):
    """A group's variables as a trial begins, each worked out when it is asked for."""

    def __init__(self, network: Network, group: str) -> None:
        self._network, self._group = network, network.groups[group]
        size, generator = network.sizes[group], np.random.default_rng(0)
        super().__init__(_FUNCTIONS, dt=network.values["dt"], N=size)
        self["keyed_uniform"] = lambda *_: generator.random(size)  # start= may draw cells' values
        for line in self._group.section("start"):
            self[str(line.assigned)] = self.value(line)
        self["keyed_uniform"] = lambda *_: 0.5  # but noise has no slope

    def __missing__(self, name: str) -> Any:
        network, group = self._network, self._group
        if (dotted := f"{group.name}.{name}") in network.values:
            value = np.asarray(network.values[dotted], float)
            value = value[network.wiring[group.name]] if value.ndim == 2 else value
            return self.setdefault(name, value)
        if name in group.equations:
            lines = (line for line in group.lines if group.written_by(line) == (group.name, name))
            return 0.0 if group.equations[name].stored else self.value(next(lines))
        if not group.ends and name == "i":
            return np.arange(self["N"])
        if group.ends:
            (cells, variable), of_source = group.reaches(name), name.endswith("_pre") or name == "i"
            if variable in network.groups[cells].equations or name in ("i", "j"):
                cells = group.ends[not of_source]
                by_cell = _Start(network, cells)["i" if name in ("i", "j") else variable]
                ends = np.nonzero(network.wiring[group.name])[int(of_source)]
                return self.setdefault(name, by_cell[ends] if np.ndim(by_cell) else by_cell)
        return 10.0 ** UNITS[name][0] if name in UNITS else getattr(np, name, 0.0)

    def value(self, line: Line) -> Any:
        """Return what a line works out, or NaN if it has a mistake, which Brian2 will name."""
        with np.errstate(all="ignore"), suppress(*_FAULTS):
            return eval(_for_arrays(line), {"__builtins__": {}}, self)  # a part's, never a file's
        return np.nan


def _time_constant(start: Any, variable: str, line: Line) -> np.ndarray:
    value = start[variable]

    def slope(nudge: Any) -> np.ndarray:
        """NaN where rounding hides the change."""
        start[variable] = value + nudge  # past any jump at the start, such as that of int(v > 0)
        before = start.value(line)
        start[variable] = value + 2 * nudge
        change = start.value(line) - before
        start[variable] = value
        return np.where(np.abs(change) > 1e-9 * np.abs(before), change / nudge, np.nan)

    # A variable of any size, such as a concentration, must be nudged by little for that size.
    with np.errstate(all="ignore"):
        fine = slope(np.maximum(1e-6 * np.abs(value), 1e-18))
        slopes = np.where(np.isnan(fine), slope(1e-6), fine) if np.isnan(fine).any() else fine
        return np.where(slopes < 0, -1 / slopes, np.nan)


@functools.lru_cache(maxsize=1024)
def _for_arrays(line: Line) -> CodeType:
    """Compile a line's formula, with and, or and not as NumPy's functions."""

    class Logic(ast.NodeTransformer):
        def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
            name = "logical_and" if isinstance(node.op, ast.And) else "logical_or"
            return functools.reduce(lambda *pair: call(name, *pair), map(self.visit, node.values))

        def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
            is_not = isinstance(node.op, ast.Not)
            return (
                call("logical_not", self.visit(node.operand))
                if is_not
                else self.generic_visit(node)
            )

    def call(name: str, *arguments: ast.expr) -> ast.expr:
        return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])

    tree = ast.Expression(Logic().visit(line.formula or ast.Constant(np.nan)))
    return compile(ast.fix_missing_locations(tree), "<part>", "eval")
