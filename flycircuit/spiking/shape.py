"""What is compiled into a program: equations and sizes. Wiring and values arrive at run time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from flycircuit.parts.compose import unread_input
from flycircuit.parts.equations import Group
from flycircuit.support.resources import memory_limit, require_memory

if TYPE_CHECKING:  # a worker needs the Shape alone, and these are slow to import
    from flycircuit.model import Model
    from flycircuit.model.trials import Trials
    from flycircuit.parts.compose import Network

MOST_TRIALS = 512  # in one chunk, which is one run of a compiled program
ALWAYS_TRACED = {"APL.level": (0,)}  # in every frozen run
CLOCKED = ("lastspike", "lastupdate")  # Brian2's own variables, which hold a time of the run


@dataclass(frozen=True)
class Shape:
    dt: float
    groups: dict[str, Group]
    cells: dict[str, int]  # of each population
    tables: Mapping[str, tuple[int, ...]]  # the room for each table of input
    learning: list[str]  # the learned variables that a run changes
    traces: dict[str, tuple[int, ...]]  # the cells or synapses at which a variable is recorded
    single: frozenset[str]  # the groups that the compiled program runs in single precision
    unread: str  # why to refuse it, if Brian2 finds no slip that would explain an unread input

    @property
    def key(self) -> str:
        """Networks with one key share a program, whatever their parts are called."""
        code = [
            (
                group.name,
                group.ends,
                [
                    (*line[:3], bool(line.part))
                    for line in group.lines
                    if line.section != "constants"
                ],
            )
            for group in self.groups.values()
        ]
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
            own = list(group.state)
            if group.section("refractory"):
                own += ["lastspike", "not_refractory"]
            if any("event-driven" in equation.flags for equation in group.equations.values()):
                own += ["lastupdate"]
            names += [f"{group.name}.{variable}" for variable in own]
        return names


def shape_of(network: "Network", trials: "Trials", traces: Mapping[str, tuple[int, ...]]) -> Shape:
    n_pn, needed = len(trials.resting), trials.dynamics.steps // trials.frame_steps
    # Room for half a million values, so that most protocols share one program.
    frames = 1 << (max(MOST_TRIALS, 2**19 // n_pn, needed) - 1).bit_length()
    tables = {n: (frames, n_pn) if n == "stimuli" else (MOST_TRIALS,) for n in network.tables}
    cells = {name: size for name, size in network.sizes.items() if name not in network.wiring}
    dt, groups, unread = network.values["dt"], network.groups, unread_input(trials.circuit.parts)
    return Shape(dt, groups, cells, tables, network.learning, dict(traces), network.single, unread)


def as_brian_holds(network: "Network") -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Each projection's sources and targets, and the values with one entry for each synapse.

    Synapses are sorted by source, so that a spike reads one stretch of memory.
    """
    ends = {name: np.array(np.nonzero(own.T), np.int32) for name, own in network.wiring.items()}
    values = {
        name: value.T[network.wiring[name.split(".")[0]].T] if np.ndim(value) == 2 else value
        for name, value in network.values.items()
        if name != "dt"
    }
    return ends, values


def require_network(model: "Model", jobs: int, recorded: float = 0) -> float:
    """Refuse what memory cannot hold: the model, a program for each job, and `recorded` bytes.

    What it gives is the bytes that are left for spikes.
    """
    n = sum(int(np.count_nonzero(own)) for own in (model.synapses, *model.projections.values()))
    task = f"simulating {n:,} synapses" + f" in {jobs} jobs" * (jobs > 1)
    task += " and recording every trial" * (recorded > 40 * n)
    needed = 5 * model.weights.size + n * (28 + 32 * jobs) + recorded
    require_memory(needed, task)
    return memory_limit() - needed
