"""What is compiled into a program: equations and sizes. Wiring and values arrive at run time.

From the equations, a shape also works out where each of the program's shortcuts is safe.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from flycircuit.parts.compose import unread_input
from flycircuit.parts.equations import Group, Line, mentioned
from flycircuit.support.resources import memory_limit, require_memory
from flycircuit.support.units import UNITS

if TYPE_CHECKING:  # a worker needs the Shape alone, and these are slow to import
    from flycircuit.model import Model
    from flycircuit.model.trials import Trials
    from flycircuit.parts.compose import Network

MOST_TRIALS = 512  # in one chunk, which is one run of a compiled program
ALWAYS_TRACED = {"APL.level": (0,)}  # in every frozen run


@dataclass(frozen=True)
class Shape:
    """A network without its values. Variables go by names such as "KC.theta"."""

    dt: float
    groups: dict[str, Group]
    cells: dict[str, int]  # of each population
    tables: Mapping[str, tuple[int, ...]]  # the greatest size of each table of input
    learning: list[str]  # the learned variables that a run changes
    traces: dict[str, tuple[int, ...]]  # the cells or synapses at which a variable is recorded
    single: frozenset[str]  # the groups that the compiled program runs in single precision
    unread: str  # why to refuse it, if Brian2 finds no slip that would explain an unread input

    @property
    def key(self) -> str:
        """Text that networks with one program share, whatever their parts are called."""
        code = [(group.name, group.ends, _compiled_lines(group)) for group in self.groups.values()]
        traces = {name: len(cells) for name, cells in self.traces.items()}
        return repr(
            (self.dt, code, self.cells, self.tables, traces, sorted(self.single), self.unread)
        )

    @property
    def events(self) -> dict[str, tuple[str, str]]:
        """The population and the event behind each name in a Recording's spikes."""
        events = {}
        for name in sorted(self.cells, key=lambda name: name == "PN"):
            for event, label in (("spike", name), ("off", f"{name}_off")):
                if event in self.groups[name].events:
                    events[label] = name, event
        return events

    @property
    def carried(self) -> list[str]:
        """All that one chunk of trials hands to the next."""
        names = list(self.learning)
        for group in self.groups.values():
            variables = list(group.state)
            if group.section("refractory"):
                variables += ["lastspike", "not_refractory"]
            if any("event-driven" in equation.flags for equation in group.equations.values()):
                variables += ["lastupdate"]
            names += [f"{group.name}.{variable}" for variable in variables]
        return names

    def single_variables(self, group: Group) -> list[str]:
        """List a group's variables of single precision. What cells learn has too fine steps."""
        if group.name not in self.single:
            return []
        return [
            name
            for name, equation in group.equations.items()
            if equation.unit not in ("integer", "boolean")
            and not equation.flags & {"shared", "summed"}
            and (group.ends or f"{group.name}.{name}" not in self.learning)
        ]

    def fixed_periods(self) -> frozenset[str]:
        """Find the groups whose cells, once no longer refractory, stay so until they spike."""
        groups = self.groups.values()
        written = {group.written_by(line) for group in groups for line in group.lines if line.part}
        return frozenset(
            group.name
            for group in groups
            if (period := group.section("refractory"))
            and mentioned(period) <= {*_constants(group), *UNITS}
            and written.isdisjoint({(group.name, "lastspike"), (group.name, "not_refractory")})
        )

    def homogeneous(self) -> tuple[list[str], dict[str, str]]:
        """Find the largest population's variables that stay equal in all cells, if they begin so.

        Returns the constants that must each have one value throughout, and the sums over synapses,
        each with the projection that must reach every cell.
        """
        largest = self.groups[max(self.cells, key=self.cells.__getitem__)]
        constants, sums = [f"{largest.name}.{name}" for name in _constants(largest)], {}
        written = [
            group.written_by(line)
            for group in self.groups.values()
            for line in group.lines
            if line.part or line.section != "start"  # the engine's own start sets every cell to 0
        ]
        written_once = {(largest.name, name) for name in largest.state}
        written_once = {variable for variable in written_once if written.count(variable) == 1}
        # A lone cell, such as APL, gives each target the same sum if its synapses are equal.
        for group in self.groups.values():
            if group.ends and self.cells[group.ends[0]] == 1 and group.ends[1] == largest.name:
                for line in group.section("equations"):
                    total = group.written_by(line)
                    if total in written_once and _is_same_for_all(line, group):
                        sums[".".join(total)] = group.name
                        constants += [f"{group.name}.{name}" for name in _constants(group)]
        return constants, sums


def shape_of(network: "Network", trials: "Trials", traces: Mapping[str, tuple[int, ...]]) -> Shape:
    """Return the shape of a network that runs these trials and records these traces."""
    n_pn, needed = len(trials.resting), trials.dynamics.steps // trials.frame_steps
    # Room for half a million values, so that most protocols share one program.
    frames = 1 << (max(MOST_TRIALS, 2**19 // n_pn, needed) - 1).bit_length()
    tables = {n: (frames, n_pn) if n == "stimuli" else (MOST_TRIALS,) for n in network.tables}
    cells = {name: size for name, size in network.sizes.items() if name not in network.wiring}
    dt, groups, unread = network.values["dt"], network.groups, unread_input(trials.circuit.parts)
    return Shape(dt, groups, cells, tables, network.learning, dict(traces), network.single, unread)


def as_brian_holds(network: "Network") -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return each projection's sources and targets, and the values with an entry per synapse.

    Synapses are sorted by source, so that a spike reads one stretch of memory.
    """
    ends = {name: np.array(np.nonzero(m.T), np.int32) for name, m in network.wiring.items()}
    values = {
        name: value.T[network.wiring[name.split(".")[0]].T] if np.ndim(value) == 2 else value
        for name, value in network.values.items()
        if name != "dt"
    }
    return ends, values


def require_network(model: "Model", jobs: int, recorded: float = 0) -> float:
    """Refuse what memory cannot hold: the model, a program for each job, and `recorded` bytes.

    Returns the bytes that are left for spikes.
    """
    n = int(sum(map(np.count_nonzero, (model.synapses, *model.projections.values()))))
    task = f"simulating {n:,} synapses" + f" in {jobs} jobs" * (jobs > 1)
    task += " and recording every trial" * (recorded > 40 * n)
    needed = 5 * model.weights.size + n * (28 + 32 * jobs) + recorded
    require_memory(needed, task)
    return memory_limit() - needed


def _compiled_lines(group: Group) -> list[tuple[str, str, str, bool]]:
    """List what the program depends on in each line. A constant's formula only gives a value."""
    lines = (line for line in group.lines if line.section != "constants")
    return [(line.section, line.text, line.key, bool(line.part)) for line in lines]


def _constants(group: Group) -> list[str]:
    """List the variables that a run is given and that no line may change."""
    valued = (line.key for line in group.section("constants", "parameters"))
    return [name for name in valued if not group.may_change(name)]


def _is_same_for_all(line: Line, group: Group) -> bool:
    """Tell whether a synapse's equation reads only its constants and its source's variables."""
    others = mentioned([line]) - set(_constants(group))
    return all(name.endswith("_pre") and name not in group.equations for name in others)
