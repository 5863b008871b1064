"""The network as data: populations, projections and tables of input. It is all that engines see."""

from collections.abc import Collection
from types import SimpleNamespace
from typing import Any

import numpy as np

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import alive, apl_sites, cell_count, kc_positions, per_cell, varying
from flycircuit.circuit.schema import IMAGED, note
from flycircuit.model import Model
from flycircuit.model.lobes import interventions, lobe_wiring
from flycircuit.model.regime import dead_time
from flycircuit.model.trials import Trials
from flycircuit.model.wiring import given_weights, matched_inhibition
from flycircuit.parts.compose import Network, check_groups, check_time_step, lay_out
from flycircuit.parts.equations import Group, delayed
from flycircuit.parts.fly.kc import REFRACTORY_KC
from flycircuit.parts.fly.pn import WAITING_PN
from flycircuit.parts.part import Part
from flycircuit.parts.slots import OUTPUT_GROUPS, has_bias, has_dans, place
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.validators import nearest_step, times

# Single precision rounds a variable by up to 6e-8 of itself in each step. These keep that near 1%
# of what the step changes.
_MOST_STEPS = 2.1e5  # in a time constant
_LEAST_RATE = 1e-4  # of learning, for each spike


def describe(
    model: Model, trials: Trials, *, learning: bool = False, dopamine: bool = False
) -> Network:
    """Return the network for these trials: with rules if `learning`, and MBONs if `dopamine`."""
    circuit = model.circuit
    by_cell = {f"{table}.{name}" for table, name in varying(circuit)}
    options = {"learning": learning, "dopamine": dopamine, "signed": trials.signed}
    needs_carry = getattr(circuit.parts.get("plasticity"), "needs_carry", False)
    if learning and needs_carry and not trials.dynamics.carry:
        raise FlycircuitError(
            "this rule learns only from inputs that follow one another with no reset; use the "
            "circuit streaming, or a Protocol with carry=True"
        )
    parts = {**_for_a_fine_step(trials), **circuit.parts}
    groups = lay_out(parts, by_cell=by_cell, carry=trials.dynamics.carry, **options)
    if circuit.parts:
        check_groups(groups)
        groups = delayed(groups, _delays(circuit, dopamine))
    sizes = {name: cell_count(circuit, name) for name, group in groups.items() if not group.ends}
    drawn, wiring = {"PN_KC": model.synapses, **model.projections}, {}
    lobes = lobe_wiring(circuit) if dopamine and has_dans(circuit.parts) else {}
    drawn |= {name.split(".")[0]: matrix != 0 for name, matrix in lobes.items() if matrix.ndim == 2}
    if sizes["APL"] > 1:
        drawn["APL_KC"] = apl_sites(circuit)[:, None] == np.arange(sizes["APL"])
    for name, group in groups.items():
        if group.ends:
            everything = np.broadcast_to(True, [sizes[end] for end in reversed(group.ends)])
            wiring[name] = drawn.get(name, everything)
            sizes[name] = int(np.count_nonzero(wiring[name]))

    held = {f"{name}.w": matrix for name, matrix in given_weights(circuit).items()}
    held |= {"PN_KC.w": model.weights, **model.learned}
    held |= {"KC.b": model.biases} if has_bias(circuit.parts) else {}
    lobes |= interventions(circuit, (), ()) if lobes else {}
    values: dict[str, Any] = {"dt": trials.dynamics.dt}
    for name, group in groups.items():
        variables = {v: held[f"{name}.{v}"] for v in group.learned if f"{name}.{v}" in held}
        variables |= {v: lobes[f"{name}.{v}"] for v in group.equations if f"{name}.{v}" in lobes}
        if name == "KC_MBON":  # a value for each MBON holds at all of its synapses
            for line in (line for line in group.section("parameters") if line.text in by_cell):
                by_mbon = per_cell(circuit, *line.text.split("."))[:, None]
                variables.setdefault(line.key, np.broadcast_to(by_mbon, wiring[name].shape))
        if name in ("KC_APL", "APL_KC") and sizes["APL"] > 1:
            by_kc = _constants(group, sizes["KC"], model, trials, skip=variables)
            variables |= {v: _at_each_site(value, name, wiring[name]) for v, value in by_kc.items()}
        else:
            variables |= _constants(group, sizes[name], model, trials, skip=variables)
        values |= {f"{name}.{variable}": value for variable, value in variables.items()}
    network = Network(groups, sizes, wiring, values)
    for name in groups:
        check_time_step(network, name)
    network.single = _single_groups(network, circuit)
    return network


def _for_a_fine_step(trials: Trials) -> dict[str, Part]:
    """Return the forms of the built-in cells that keep their timing at a step shorter than it."""
    circuit, step = trials.circuit, trials.dynamics.dt * (1 + 1e-6)
    parts: dict[str, Part] = {}
    if 2 * dead_time(circuit) > step and not trials.replayed:
        parts["pn"] = WAITING_PN
    if "kc" not in circuit.parts and circuit.simulation.kc_refractory > step:
        parts["kc"] = REFRACTORY_KC
    return parts


def _delays(circuit: Circuit, dopamine: bool) -> dict[str, int]:
    """Return the steps by which each projection is delayed, if its rule has a delay."""
    dt, delays = circuit.simulation.dt, {}
    for name, site in place(circuit.parts, learning=False, dopamine=dopamine).items():
        delivering = site.placed[0]
        if getattr(delivering.part, "delay", None) is not None:
            delay = getattr(circuit, delivering.table).delay
            delays[name] = nearest_step(f"{delivering.table}.delay", delay, dt)
    return delays


def _single_groups(network: Network, circuit: Circuit) -> frozenset[str]:
    """Return the groups whose parts declare single precision, if these values keep it safe.

    One part that declares nothing has the whole network run in double precision, as in Brian2.
    """
    names = network.groups.keys() - (
        OUTPUT_GROUPS if has_dans(circuit.parts) else {"MBON", "KC_MBON"}
    )  # these are small, and always double
    if not all(network.groups[name].bears_single for name in names):
        return frozenset()
    single = frozenset(name for name in names if network.sizes[name] > 1)  # a lone cell hears many
    slowest = _MOST_STEPS * network.values["dt"]
    too_slow = any(
        np.any(tau > slowest)
        for name in single
        for variable, tau in network.taus[name].items()
        if variable not in network.groups[name].learned or network.groups[name].ends
    )
    rate = times(vars(circuit.online)["learning_rate"], vars(circuit.kc)["count"])
    too_gentle = "etas" in network.tables and 0 < rate < _LEAST_RATE
    return frozenset() if too_slow or too_gentle else single


def _at_each_site(value: Any, name: str, wiring: np.ndarray) -> Any:
    """Return a value for each KC, repeated for its synapses with every site of APL."""
    if not np.ndim(value):
        return value
    return np.broadcast_to(value if name == "KC_APL" else value[:, None], wiring.shape)


def _constants(
    group: Group, size: int, model: Model, trials: Any, skip: Collection[str] = ()
) -> dict[str, Any]:
    """Return the value of each variable of the group that has a parameter or a formula."""
    circuit = model.circuit
    scope: dict[str, Any] = {
        name: _TableValues(circuit, name) for name in (*vars(circuit), *circuit.added)
    }
    scope |= {
        "regime": _RegimeValues(trials),
        "trials": trials,
        "round": round,
        "min": min,
        "max": max,
    }
    if "alive" in group.equations and not group.ends:
        scope["cells"] = SimpleNamespace(alive=alive(circuit, group.name))
    if group.name == "APL_KC":
        scope["matched"] = matched_inhibition(circuit, model.weights)
    values = {}
    for line in (line for line in group.section("constants", "parameters") if line.key not in skip):
        try:
            if line.section == "parameters":
                table, name = line.text.split(".")
                value = getattr(scope[table], name)
            else:
                value = eval(line.text, {"__builtins__": {}}, scope)  # a part's, never a file's
            shape = () if "shared" in group.equations[line.key].flags else (size,)
            if np.shape(value) not in ((), shape):
                raise TypeError(f"{line.key} cannot hold its {np.size(value)} values")
        except (ArithmeticError, AttributeError, NameError, SyntaxError, TypeError) as error:
            raise FlycircuitError(line.fault(str(error))) from error
        values[line.key] = np.broadcast_to(value, shape) if shape else value
    return values


class _TableValues:
    """One table of the circuit, in which a value that differs by cell is an array."""

    def __init__(self, circuit: Circuit, table: str) -> None:
        self._circuit, self._table = circuit, table

    def __getattr__(self, name: str) -> Any:
        if (self._table, name) == ("kc", "position"):
            return kc_positions(self._circuit)
        if (self._table, name) == ("input", "transform"):
            return IMAGED.get(transform := self._circuit.input.transform, transform)
        measured = self._table == "kc" and name in ("inhibition_scale", "output_scale")
        if measured or (self._table, name) in varying(self._circuit):
            return per_cell(self._circuit, self._table, name)
        return getattr(getattr(self._circuit, self._table), name)


class _RegimeValues:
    """The values of the regime that runs, with "auto" values and multiples worked out."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials

    def __getattr__(self, name: str) -> Any:
        note(f"{self._trials.regime}.{name}")
        if name in ("tau", "rho"):
            return self._trials.filter_tau if name == "tau" else self._trials.step_rho
        return getattr(self._trials.dynamics, name)
