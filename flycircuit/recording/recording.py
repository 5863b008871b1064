"""What a simulation leaves: plain arrays, which save, load and pickle without Brian2."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse, vstack

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import cell_count
from flycircuit.circuit.circuit import from_tables, to_tables
from flycircuit.model.regime import NEVER, Dynamics, imposed
from flycircuit.parts.slots import has_dans
from flycircuit.recording import export
from flycircuit.recording.export import labelled, time_labels
from flycircuit.recording.fluorescence import fluorescence
from flycircuit.recording.spikes import (
    Bins,
    Spikes,
    Trace,
    first_spikes,
    first_to_fire,
    read_monitors,
    top_by_count,
    warn_if_short,
)
from flycircuit.support.errors import FlycircuitError, unknown, whole_number
from flycircuit.support.resources import require_counts, require_memory
from flycircuit.support.storage import StrPath, read_archive, write_archive
from flycircuit.support.validators import Time, chosen_cells, in_cell_order, nearest_step

if TYPE_CHECKING:
    from xarray import DataArray, Dataset

_IN_HEADER = ("regime", "seed", "versions", "units", "sizes")  # of a file, as they are


@dataclass(frozen=True, eq=False, repr=False)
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
    apl : APL's level after each step, trials × steps, as a mean if it has several sites. KCs feel
        apl.gain times their site's level.
    traces : by variable, its `cells` and their `values` after each step, trials × steps × cells.
    units : the SI unit of each trace.
    names : of the trials.
    dopamine : the engine's record of it, which `trials` and `pulses` give as tables.

    Examples
    --------
    >>> from flycircuit import Circuit, Protocol, load_dataset, simulate
    >>> odours = Protocol(load_dataset("odours").take(slice(3)), repeats=2)
    >>> recording = simulate(Circuit.load("fly"), odours)
    >>> recording.counts(0, "100 ms").shape, recording.latencies().shape  # trials × KCs
    ((6, 2000), (6, 2000))
    >>> recording.psth("100 ms").shape  # bins × stimuli
    (7, 3)
    >>> recording.first_to_fire(5).getnnz(axis=1).tolist()
    [5, 5, 5, 5, 5, 5]

    Labelled arrays are grouped and selected by name.

    >>> recording.to_xarray().rate.groupby("stimulus").mean().shape
    (3, 2000)
    >>> recording.label(recording.fired(stop="200 ms")).groupby("stimulus").mean().shape
    (3, 2000)
    >>> recording.rates("100 ms").groupby("stimulus").mean().shape
    (3, 7, 2000)
    >>> recording.trace("APL.level").sel(cell=0, time=0.1).shape
    (6,)
    >>> list(recording.to_pandas())
    ['trial', 'cell', 'time_s', 'stimulus', 'repeat', 'id', 'type']
    """

    spikes: dict[str, Spikes]
    apl: np.ndarray
    traces: dict[str, Trace]
    names: tuple[str, ...]
    circuit: Circuit
    regime: str
    dynamics: Dynamics
    seed: int
    versions: dict[str, str]
    units: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)  # that the circuit cannot tell
    dopamine: np.ndarray | None = None  # for each trial, as `pulse_steps` gives it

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

        `build_network` has an example.

        Parameters
        ----------
        monitors : SpikeMonitors and StateMonitors. Each goes by the name of its group, or by its
            key in a dictionary. Codes are read from the one called "KC".
        built : what `build_network` gave, if the monitors are on its network. It supplies the
            circuit, the timing and the names. Otherwise the recording's circuit is None.
        trial_duration, onset : of the trials of any other network. By default the run is one.
        names : of the trials.
        """
        return cls(**read_monitors(monitors, built, trial_duration, onset, names))

    def __repr__(self) -> str:
        first, end = 1e3 * self.times[0], 1e3 * (self.times[-1] + self.dynamics.dt)
        held = [f"{len(spikes.cell):,} {group} spikes" for group, spikes in self.spikes.items()]
        held += [f"traces of {name}" for name in self.traces]
        return (
            f"<Recording: {len(self.names):,} trials of {len(set(self.names)):,} stimuli, "
            f"{first:g} to {end:g} ms; {', '.join(held)}; seed {self.seed}>"
        )

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial, with its `stimulus` and its `repeat` of that, counted from 0.

        After a run with dopamine, it also has the `reinforcer`, which is "punishment", "reward" or
        "none", and `dopamine_s`, the time of the first pulse from the onset.
        """
        trials = pd.DataFrame({"stimulus": list(self.names)}).rename_axis("trial")
        trials["repeat"] = trials.groupby("stimulus").cumcount()
        if self.dopamine is None:
            return trials
        is_none, (steps, halves) = self.dopamine >= NEVER, np.divmod(self.dopamine, 1)
        seconds = ((steps - self.dynamics.onset) * self.dynamics.dt).round(12)
        return trials.assign(
            reinforcer=np.select([is_none, halves > 0], ["none", "reward"], "punishment"),
            dopamine_s=np.where(is_none, np.nan, seconds),
        )

    @property
    def pulses(self) -> pd.DataFrame:
        """A row for each pulse of dopamine, with its `trial`, `time_s` and `reinforcer`."""
        if self.dopamine is None:
            return pd.DataFrame({"trial": [], "time_s": [], "reinforcer": []})
        mbon, dt = self.circuit.mbon, self.dynamics.dt
        delays = np.arange(mbon.pulses) * nearest_step("mbon.period", mbon.period, dt) * dt
        firsts = self.trials.dropna().reset_index()
        pulses = firsts.merge(pd.Series(delays, name="delay"), how="cross")
        pulses["time_s"] = (pulses["dopamine_s"] + pulses["delay"]).round(12)
        return pulses[["trial", "time_s", "reinforcer"]]

    def cells(self, group: str = "KC") -> pd.DataFrame:
        """Return a row for each cell of a group, with its `id` and its `type`.

        Ids and KC types come from the circuit's connectome, and a PN's type is its glomerulus.
        Without those, a cell's id is its number and its type is its group.
        """
        return self._cells(group, range(self._size(group)))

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
        """Count the spikes that each cell fired in each trial.

        Parameters
        ----------
        start, stop : the window, in seconds from the onset or as text such as "100 ms".
        group : a key of `spikes`.

        Returns
        -------
        Integers, trials × cells. `to_xarray` gives them with their labels.
        """
        require_counts(len(self.names), self._size(group))
        counts = np.zeros((len(self.names), self._size(group)), np.int32)
        for trials, spikes in self._window(start, stop, group):
            np.add.at(counts[trials], (spikes.trial, spikes.cell), 1)
        return counts

    def psth(
        self, width: Time = 0.05, group: str = "KC", cells: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Return the peristimulus time histogram: the mean rate in Hz over cells and repeats.

        Parameters
        ----------
        width : of a bin, in seconds or as text. An edge lies at the onset, so the bins at the
            trial's ends may be narrower.
        group : a key of `spikes`.
        cells : their numbers, or True for each that counts. By default all do.

        Returns
        -------
        A column for each stimulus, and a row for each bin, by its middle in seconds.
        """
        kept, bins = chosen_cells(cells, self._size(group)), Bins(width, self.dynamics)
        counts = np.zeros((len(self.names), len(bins.middles)))
        for trials, block in self.spikes[group].blocks(len(self.names)):
            spikes = block.where(np.isin(block.cell, kept))
            np.add.at(counts[trials], (spikes.trial, bins.of(spikes)), 1)
        return bins.psth(counts / len(kept), self.names)

    def rates(self, width: Time = 0.05, group: str = "KC") -> "DataArray":
        """Return each cell's rate in Hz through each trial, in the bins of `psth`.

        Returns
        -------
        A labelled array, trial × time × cell. Its times are the bins' middles, in seconds.
        """
        cells, bins = self.cells(group), Bins(width, self.dynamics)
        require_counts(2 * len(self.names) * len(bins.middles), len(cells))  # floats take 2 counts
        rates = np.zeros((len(self.names), len(bins.middles), len(cells)))
        for trials, spikes in self.spikes[group].blocks(len(self.names)):
            np.add.at(rates[trials], (spikes.trial, bins.of(spikes), spikes.cell), 1)
        rates /= bins.widths[:, None]
        return labelled(rates, [self.trials, time_labels(bins.middles), cells], "rate", "Hz")

    def trace(self, variable: str = "APL.level") -> "DataArray":
        """Return APL's level, or a variable that `simulate` was asked to trace, after each step.

        Returns
        -------
        A labelled array in SI units, trial × time × cell. A projection's cells are its synapses.
        Unless APL's level was traced, it has one column: the mean over its sites.
        """
        if variable in self.traces:
            numbers, values = self.traces[variable]
        elif variable == "APL.level":
            numbers, values = np.zeros(1, int), self.apl[:, :, None]
        else:
            raise unknown("trace", variable, dict.fromkeys(["APL.level", *self.traces]))
        cells = self._cells(variable.split(".")[0], numbers.tolist())
        unit = export.plain_unit(self.units.get(variable, "1"))
        return labelled(values, [self.trials, time_labels(self.times), cells], variable, unit)

    def label(self, values: Any, group: str = "KC") -> "DataArray":
        """Put the labels of these trials and cells on any array, such as a code.

        Parameters
        ----------
        values : trials × cells, dense or sparse. A DataFrame or an xarray goes by its own labels.
        group : whose cells the columns are.
        """
        shape = len(self.names), self._size(group)
        if np.shape(values) != shape:
            raise FlycircuitError(
                f"the values have shape {np.shape(values)}, but there are {shape[0]:,} trials of "
                f"{shape[1]:,} {group} cells"
            )
        if issparse(values):
            require_counts(*shape)
            values = values.toarray()
        cells, names = self.cells(group), self.names if len(set(self.names)) == shape[0] else ()
        values = in_cell_order("the array", values, names, cells["id"].tolist())
        return labelled(np.asarray(values), [self.trials, cells], group)

    def latencies(
        self, start: ArrayLike = 0, stop: ArrayLike | None = None, group: str = "KC"
    ) -> np.ndarray:
        """Return the seconds from the stimulus's onset to each cell's first spike in the window.

        The result is trials × cells, and NaN where a cell is silent.
        """
        shape = len(self.names), self._size(group)
        require_counts(2 * shape[0], shape[1])
        latencies = np.full(shape, np.nan)
        for trials, spikes in self._window(start, stop, group):
            first, _ = first_spikes(spikes, shape)
            latencies[trials][first.trial, first.cell] = self.times[first.step]
        return latencies

    def fired(self, start: ArrayLike = 0, stop: ArrayLike | None = None) -> csr_matrix:
        """Return ones at every KC that fired in the window, as a sparse matrix of trials × KCs."""
        return self._code(first_to_fire, self._size("KC"), start, stop)

    def first_to_fire(
        self, k: int, start: ArrayLike = 0, stop: ArrayLike | None = None
    ) -> csr_matrix:
        """Return ones at the first k KCs to fire. Ties within a step go by index.

        A trial in which fewer fire has only those, and a FlycircuitWarning counts such trials.
        """
        code = self._code(first_to_fire, k, start, stop)
        warn_if_short(code, k)
        return code

    def top_by_count(
        self, k: int, start: ArrayLike = 0, stop: ArrayLike | None = None
    ) -> csr_matrix:
        """Return ones at the k KCs with most spikes. Ties go by first spike, and then by index.

        A trial in which fewer fire has only those, and a FlycircuitWarning counts such trials.
        """
        code = self._code(top_by_count, k, start, stop)
        warn_if_short(code, k)
        return code

    def between(
        self, start: ArrayLike = 0, stop: ArrayLike | None = None, group: str = "KC"
    ) -> Spikes:
        """Return a group's spikes in a window, as the arrays `trial`, `step` and `cell`."""
        blocks = self._window(start, stop, group)
        return Spikes.join(part._replace(trial=part.trial + rows.start) for rows, part in blocks)

    def to_xarray(
        self, start: ArrayLike = 0, stop: ArrayLike | None = None, group: str = "KC"
    ) -> "Dataset":
        """Return each cell's response in a window, with labels. See `counts` for the arguments.

        Returns
        -------
        An xarray Dataset of `counts`, `rate` in Hz, and the `latency` of the first spike in seconds
        from the onset, which is NaN without one. Each is trial × cell. Trials have a `stimulus` and
        a `repeat`, and cells an `id` and a `type`.
        """
        counts, axes = self.counts(start, stop, group), [self.trials, self.cells(group)]
        first, end = self.dynamics.steps_between(start, stop, len(self.names))
        seconds = np.where(end > first, end - first, np.nan) * self.dynamics.dt
        responses = labelled(counts, axes, "counts").to_dataset()
        return responses.assign(
            rate=labelled(counts / seconds[:, None], axes, "rate", "Hz"),
            latency=labelled(self.latencies(start, stop, group), axes, "latency", "s"),
        )

    def to_pandas(self, group: str = "KC") -> pd.DataFrame:
        """Return a row for each spike of a group, from the whole of every trial.

        `time_s` counts from the onset. A silent cell or trial has no row.
        """
        cells, spikes = self.cells(group), self.spikes[group]
        require_memory(100 * len(spikes.cell), f"a table of {len(spikes.cell):,} spikes")
        columns = {"trial": spikes.trial, "cell": spikes.cell, "time_s": self.times[spikes.step]}
        return pd.DataFrame(columns).join(self.trials, on="trial").join(cells, on="cell")

    fluorescence = fluorescence
    to_neo = export.to_neo
    to_nwb = export.to_nwb

    def save(self, path: StrPath) -> None:
        """Write one .npz file of plain arrays."""
        header = {name: getattr(self, name) for name in ("names", *_IN_HEADER)}
        header["circuit"] = self.circuit and to_tables(self.circuit)
        header["dynamics"] = vars(self.dynamics)
        header |= {"spikes": list(self.spikes), "traces": list(self.traces)}
        records: dict[str, Any] = {**self.spikes, **self.traces}
        arrays = {
            f"{name}/{column}": values
            for name, record in records.items()
            for column, values in record._asdict().items()
        }
        if self.dopamine is not None:
            arrays["dopamine"] = self.dopamine
        write_archive(path, "recording", header, arrays | {"apl": self.apl})

    @classmethod
    def load(cls, path: StrPath) -> "Recording":
        """Read what `save` wrote. It needs neither Brian2 nor the parts that it was made with."""
        with read_archive(path, "recording") as (header, arrays):

            def records(kind: Any, names: list[str]) -> dict[str, Any]:
                return {n: kind(*(arrays[f"{n}/{c}"] for c in kind._fields)) for n in names}

            return cls(
                **{name: header[name] for name in _IN_HEADER if name in header},
                names=tuple(header["names"]),
                spikes=records(Spikes, header["spikes"]),
                traces=records(Trace, header["traces"]),
                apl=arrays["apl"],
                dopamine=arrays.get("dopamine"),
                circuit=header["circuit"] and from_tables(header["circuit"], path),
                dynamics=Dynamics(**header["dynamics"]),
            )

    def _size(self, group: str) -> int:
        if group not in self.spikes:
            if group == "PN":
                raise FlycircuitError("the PNs were not recorded; simulate with pn_spikes=True")
            raise unknown("group", group, self.spikes)
        return self.sizes.get(group) or cell_count(self.circuit, group.removesuffix("_off"))

    def _cells(self, group: str, numbers: Sequence[int]) -> pd.DataFrame:
        circuit: Circuit | None = self.circuit
        typed = ("PN", "PN_off", "KC", "MBON", *["DAN"] * bool(circuit and has_dans(circuit.parts)))
        if circuit and group in typed and group in self.sizes:
            # A user's monitor of some of the cells numbers them in its own way.
            is_whole = self.sizes[group] == cell_count(circuit, group.removesuffix("_off"))
            circuit = circuit if is_whole else None
        return export.cell_labels(circuit, group, numbers)

    def _code(
        self, read: Callable[..., csr_matrix], k: int, start: ArrayLike, stop: ArrayLike | None
    ) -> csr_matrix:
        if whole_number("k", k) > (n_kc := self._size("KC")):
            raise FlycircuitError(f"k = {k} exceeds n_kc = {n_kc}")
        blocks = self._window(start, stop, "KC")
        codes = [read(spikes, (rows.stop - rows.start, n_kc), k) for rows, spikes in blocks]
        return vstack(codes, "csr")

    def _window(
        self, start: ArrayLike, stop: ArrayLike | None, group: str
    ) -> Iterator[tuple[slice, Spikes]]:
        """Yield a group's spikes in a window, as `Spikes.blocks` gives them."""
        self._size(group)  # refuses a group that was not recorded
        window = self.dynamics.steps_between(start, stop, len(self.names))
        for trials, spikes in self.spikes[group].blocks(len(self.names)):
            first, end = window[:, trials][:, spikes.trial]
            yield trials, spikes.where((spikes.step >= first) & (spikes.step < end))
