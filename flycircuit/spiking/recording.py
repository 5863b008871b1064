"""What a simulation leaves: plain arrays, which save, load and pickle without Brian2."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix

from flycircuit.circuit.cells import cell_count
from flycircuit.circuit.description import Circuit, from_tables, to_tables
from flycircuit.circuit.dynamics import Dynamics, imposed
from flycircuit.errors import FlycircuitError, unknown, warn, whole_number
from flycircuit.kinds import Time, cell_numbers, in_seconds, whole_steps
from flycircuit.memory import require_counts
from flycircuit.spiking import codes
from flycircuit.spiking.export import to_neo
from flycircuit.spiking.monitors import read_monitors
from flycircuit.spiking.spikes import Spikes, Trace
from flycircuit.storage import StrPath, read_archive, write_archive


@dataclass(frozen=True, eq=False)
class Recording:
    """Brian2's spikes and traces from a run of trials.

    Times are from the stimulus's onset, and all that happens in a step has the time at which the
    step begins. A method's window runs from `start` up to but not at `stop`, and is by default the
    whole stimulus. Either end is a time, such as 0.1 or "100 ms", or has one for each trial. Codes
    are trials × KCs, and a KC that is silent in the window is in none.

    Attributes
    ----------
    spikes : by group. "KC" and every other population that spikes, such as "MBON", and if they
        were asked for "PN" and, with signed input, "PN_off".
    apl : APL's level after each step, trials × steps. KCs feel apl.gain times that.
    traces : by variable, its `cells` and their `values` after each step, trials × steps × cells.
    units : the SI unit of each trace.
    names : of the trials.

    Examples
    --------
    >>> recording = simulate(Circuit.load("fly"), load_dataset("odours"))
    >>> recording.counts(0, "100 ms").shape
    (110, 2000)
    """

    spikes: dict[str, Spikes] = field(repr=False)
    apl: np.ndarray = field(repr=False)
    traces: dict[str, Trace] = field(repr=False)
    names: tuple[str, ...] = field(repr=False)
    circuit: Circuit = field(repr=False)
    regime: str
    dynamics: Dynamics
    seed: int
    versions: dict[str, str] = field(repr=False)
    units: dict[str, str] = field(default_factory=dict, repr=False)
    sizes: dict[str, int] = field(default_factory=dict, repr=False)  # that the circuit cannot tell

    @classmethod
    def from_monitors(
        cls,
        monitors: Mapping[str, Any] | Sequence[Any],
        built: Any = None,
        *,
        trial_duration: Time | None = None,
        onset: Time = 0,
        names: Sequence[str] | None = None,
    ) -> "Recording":
        """Make a Recording from your own Brian2 monitors, after their run of whole trials.

        Parameters
        ----------
        monitors : SpikeMonitors and StateMonitors. Each goes by the name of its group, or by its
            key in a dictionary. Codes are read from the one called "KC".
        built : what `build_network` gave, if the monitors are on its network. It supplies the
            circuit, the timing and the names. Otherwise the recording's circuit is None.
        trial_duration, onset : of the trials of any other network. By default the run is one.
        names : of the trials.

        Examples
        --------
        >>> recording = Recording.from_monitors({"KC": spike_monitor}, trial_duration="700 ms")
        """
        return cls(**read_monitors(monitors, built, trial_duration, onset, names))

    @property
    def times(self) -> np.ndarray:
        """The time of each step in seconds, from the stimulus's onset."""
        return (np.arange(self.dynamics.steps) - self.dynamics.onset) * self.dynamics.dt

    @property
    def imposed(self) -> list[str]:
        """What was done to the cells that a fly's circuit would not do of itself."""
        return imposed(self.circuit, self.dynamics) if self.circuit else []

    def counts(
        self, start: ArrayLike = 0, stop: ArrayLike | None = None, group: str = "KC"
    ) -> np.ndarray:
        """The spikes of each cell of a group, trials × cells."""
        spikes = self.between(start, stop, group)
        require_counts(len(self.names), self._size(group))
        counts = np.zeros((len(self.names), self._size(group)), np.int32)
        np.add.at(counts, (spikes.trial, spikes.cell), 1)
        return counts

    def psth(
        self, width: Time = 0.05, group: str = "KC", cells: ArrayLike | None = None
    ) -> pd.DataFrame:
        """The mean rate in Hz over a group's cells, or some of them, and a stimulus's trials.

        There is a column for each stimulus, and a row for each bin, by its middle in seconds. An
        edge lies at the onset, and the bins at the trial's ends may be narrower.
        """
        d, size = self.dynamics, self._size(group)
        steps = whole_steps("width", width, d.dt, above=0)
        edges = np.union1d(np.arange(d.onset % steps, d.steps, steps), [0, d.steps])
        if steps > d.steps:
            warn(f"a bin of {steps * d.dt:g} s outlasts the trial; a bare width is in seconds")
        if cells is not None and np.asarray(cells).dtype != bool:
            cell_numbers("cells", np.abs(np.ravel(cells)).tolist())
        try:
            kept = np.unique(np.arange(size)[slice(None) if cells is None else np.asarray(cells)])
        except IndexError as error:
            raise FlycircuitError(f"cells must be one or more of 0 to {size - 1}") from error
        spikes = self.between(self.times[0], self.times[-1] + d.dt, group)
        spikes = spikes.where(np.isin(spikes.cell, kept))
        trials = np.arange(len(self.names) + 1)
        counts = np.histogram2d(spikes.trial, spikes.step, (trials, edges))[0]
        middles = pd.Index(((edges[1:] + edges[:-1]) / 2 - d.onset) * d.dt, name="time_s")
        rates = pd.DataFrame(counts / (np.diff(edges) * d.dt * len(kept)), self.names, middles)
        return rates.groupby(level=0, sort=False).mean().T

    def to_neo(self) -> Any:
        """A neo.Block with a Segment for each trial, timed from the onset. It needs Neo.

        Every cell has a spike train, even a silent one, annotated with its group and its number.
        APL and any traces are analog signals.
        """
        return to_neo(self)

    def latencies(self, start: ArrayLike = 0, stop: ArrayLike | None = None) -> np.ndarray:
        """Seconds from the stimulus's onset to each KC's first spike, and NaN without one."""
        first, _ = codes.first_spikes(self.between(start, stop), self._shape)
        latencies = np.full(self._shape, np.nan)
        latencies[first.trial, first.cell] = self.times[first.step]
        return latencies

    def fired(self, start: ArrayLike = 0, stop: ArrayLike | None = None) -> csr_matrix:
        """Ones at every KC that fired."""
        return codes.first_to_fire(self.between(start, stop), self._shape, self._shape[1])

    def first_to_fire(
        self, k: int, start: ArrayLike = 0, stop: ArrayLike | None = None
    ) -> csr_matrix:
        """Ones at the first k KCs to fire. Ties within a step go by index.

        A trial in which fewer fire has only those, and a FlycircuitWarning counts such trials.
        """
        code = codes.first_to_fire(self.between(start, stop), self._shape, self._length(k))
        codes.warn_if_short(code, k)
        return code

    def top_by_count(
        self, k: int, start: ArrayLike = 0, stop: ArrayLike | None = None
    ) -> csr_matrix:
        """Ones at the k KCs with most spikes. Ties go to the first to fire, and then by index.

        A trial in which fewer fire has only those, and a FlycircuitWarning counts such trials.
        """
        code = codes.top_by_count(self.between(start, stop), self._shape, self._length(k))
        codes.warn_if_short(code, k)
        return code

    def between(
        self, start: ArrayLike = 0, stop: ArrayLike | None = None, group: str = "KC"
    ) -> Spikes:
        """A group's spikes in a window."""
        self._size(group)  # refuses a group that was not recorded
        spikes, (first, end) = self.spikes[group], self._steps(start, stop)
        return spikes.where(
            (spikes.step >= first[spikes.trial]) & (spikes.step < end[spikes.trial])
        )

    def save(self, path: StrPath) -> None:
        """Write one .npz file of plain arrays."""
        header = {name: getattr(self, name) for name in ("names", "regime", "seed", "versions")}
        header |= {"units": self.units, "sizes": self.sizes}
        header |= {
            "circuit": self.circuit and to_tables(self.circuit),
            "dynamics": vars(self.dynamics),
        }
        header |= {"spikes": list(self.spikes), "traces": list(self.traces)}
        records: dict[str, Any] = {**self.spikes, **self.traces}
        arrays = {
            f"{name}/{column}": values
            for name, record in records.items()
            for column, values in record._asdict().items()
        }
        write_archive(path, "recording", header, arrays | {"apl": self.apl})

    @classmethod
    def load(cls, path: StrPath) -> "Recording":
        """Read what `save` wrote. It needs neither Brian2 nor the parts that it was made with."""
        with read_archive(path, "recording") as (header, arrays):

            def records(kind: Any, names: list[str]) -> dict[str, Any]:
                return {n: kind(*(arrays[f"{n}/{c}"] for c in kind._fields)) for n in names}

            return cls(
                spikes=records(Spikes, header["spikes"]),
                apl=arrays["apl"],
                traces=records(Trace, header["traces"]),
                names=tuple(header["names"]),
                circuit=header["circuit"] and from_tables(header["circuit"], path),
                regime=header["regime"],
                dynamics=Dynamics(**header["dynamics"]),
                seed=header["seed"],
                versions=header["versions"],
                units=header.get("units", {}),
                sizes=header.get("sizes", {}),
            )

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.names), self._size("KC")

    def _size(self, group: str) -> int:
        if group not in self.spikes:
            if group == "PN":
                raise FlycircuitError("the PNs were not recorded; simulate with pn_spikes=True")
            raise unknown("group", group, self.spikes)
        return self.sizes.get(group) or cell_count(self.circuit, group.removesuffix("_off"))

    def _length(self, k: int) -> int:
        if whole_number("k", k) > self._size("KC"):
            raise FlycircuitError(f"k = {k} exceeds n_kc = {self._shape[1]}")
        return k

    def _steps(self, start: ArrayLike, stop: ArrayLike | None) -> np.ndarray:
        """For each trial, the window's first step and the one after its last."""
        d = self.dynamics
        earliest, latest = -d.onset * d.dt, (d.steps - d.onset) * d.dt
        stop = (d.offset - d.onset) * d.dt if stop is None else stop
        ends = in_seconds("start", start), in_seconds("stop", stop)
        try:
            times = np.array([np.broadcast_to(end, len(self.names)) for end in ends], float)
        except (TypeError, ValueError) as error:
            raise FlycircuitError(
                "start and stop must each be a time, or one for each trial"
            ) from error
        steps = np.ceil(times / d.dt - 1e-3) + d.onset  # a time on a step may be rounded up
        if not np.all((steps[0] >= 0) & (steps[0] <= steps[1]) & (steps[1] <= d.steps)):
            raise FlycircuitError(
                f"start and stop must be in that order, and within the trial: {earliest:g} to "
                f"{latest:g} seconds from the stimulus's onset"
            )
        return steps.astype(np.int64)
