"""Spikes as three columns, and what is read from them: the bins of a PSTH, and the KCs' codes.

It also reads spikes and traces out of a user's own Brian2 monitors.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from flycircuit.model.regime import Dynamics
from flycircuit.support.errors import FlycircuitError, warn
from flycircuit.support.storage import versions
from flycircuit.support.validators import Time, whole_steps

BLOCK = 2**18  # spikes that are worked on at a time, since that takes five times their memory


class Trace(NamedTuple):
    cells: np.ndarray
    values: np.ndarray  # trials × steps × cells


class Spikes(NamedTuple):
    """One entry for each spike, sorted by trial, then step, then cell."""

    trial: np.ndarray
    step: np.ndarray  # from the start of the trial
    cell: np.ndarray

    @classmethod
    def at(cls, steps: np.ndarray, cells: np.ndarray, trial_steps: int, first: int = 0) -> "Spikes":
        """Make spikes from the steps of a run that begins with trial `first`."""
        trial, step = np.divmod(steps, trial_steps)
        trial += first
        return cls(*(column.astype(np.int32, copy=False) for column in (trial, step, cells)))

    @classmethod
    def join(cls, parts: Iterable["Spikes"]) -> "Spikes":
        buffer = SpikeBuffer()
        for part in parts:
            buffer.add(part)
        return buffer.spikes()

    def where(self, kept: np.ndarray | slice) -> "Spikes":
        return Spikes(*(column[kept] for column in self))

    def of_trial(self, trial: int) -> "Spikes":
        return self.where(slice(*np.searchsorted(self.trial, [trial, trial + 1])))

    def blocks(self, n_trials: int) -> Iterator[tuple[slice, "Spikes"]]:
        """Yield runs of whole trials, each with its spikes, whose trials count from 0 again."""
        edges = np.union1d(self.trial[::BLOCK], [0, n_trials]).astype(self.trial.dtype)
        for first, end in pairwise(edges):
            spikes = self.where(slice(*np.searchsorted(self.trial, [first, end])))
            yield slice(first, end), spikes._replace(trial=spikes.trial - first)


class SpikeBuffer:
    """Spikes as they arrive. A bytearray grows in place, so they are never held twice."""

    def __init__(self) -> None:
        self._columns = [bytearray() for _ in Spikes._fields]

    def add(self, spikes: Spikes) -> None:
        for column, values in zip(self._columns, spikes, strict=True):
            column.extend(np.ascontiguousarray(values, np.int32).data)

    def spikes(self) -> Spikes:
        return Spikes(*(np.frombuffer(column, np.int32) for column in self._columns))


class Bins:
    """The time bins of a PSTH. An edge lies at the onset, so the outermost may be narrower."""

    def __init__(self, width: Time, dynamics: Dynamics) -> None:
        dt, onset, end = dynamics.dt, dynamics.onset, dynamics.steps
        steps = whole_steps("width", width, dt, above=0)
        if steps > end:
            raise FlycircuitError(
                f"a bin of {steps * dt:g} s outlasts the trial of {end * dt:g} s; give a "
                'shorter width, such as "50 ms", since a bare number is in seconds'
            )
        self.edges = np.union1d(np.arange(onset % steps, end, steps), [0, end])  # in steps
        self.widths = np.diff(self.edges) * dt
        self.middles = ((self.edges[1:] + self.edges[:-1]) / 2 - onset) * dt  # from the onset

    def of(self, spikes: Spikes) -> np.ndarray:
        """Return the bin that each spike falls in."""
        return np.searchsorted(self.edges, spikes.step, side="right") - 1

    def psth(self, counts: np.ndarray, names: Sequence[str]) -> pd.DataFrame:
        """Turn the mean cell's counts, trials × bins, into rates in Hz, bins × stimuli."""
        rates = pd.DataFrame(counts / self.widths, list(map(str, names)), self.middles)
        return rates.groupby(level=0, sort=False).mean().T.rename_axis("time_s")


def take_spikes(
    outputs: dict[str, np.ndarray], group: str, dynamics: Dynamics, first_trial: int = 0
) -> Spikes:
    """Take a group's spikes out of the outputs of a chunk of trials."""
    times = outputs.pop(f"{group}.t")
    steps = np.rint(np.divide(times, dynamics.dt, out=times), out=times).astype(np.int32)
    del times  # the largest of a chunk's arrays
    return Spikes.at(steps, outputs[f"{group}.i"], dynamics.steps, first_trial)


def first_spikes(spikes: Spikes, shape: tuple[int, int]) -> tuple[Spikes, np.ndarray]:
    """Return each KC's first spike in each trial, in order of firing, and how many it fired."""
    pairs = spikes.trial.astype(np.int64) * shape[1] + spikes.cell
    _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
    order = np.argsort(firsts)
    return spikes.where(firsts[order]), counts[order]


def first_to_fire(spikes: Spikes, shape: tuple[int, int], k: int) -> csr_matrix:
    """Return ones at each trial's first k KCs to fire (Eq. 8). Ties within a step go by index."""
    return _leading(first_spikes(spikes, shape)[0], shape, k)


def last_to_fire(spikes: Spikes, shape: tuple[int, int], k: int) -> csr_matrix:
    """Return ones at each trial's last k KCs to fire: a stream's code, at exactly k cells."""
    backwards = spikes.where(np.lexsort((spikes.cell, -spikes.step, spikes.trial)))
    return first_to_fire(backwards, shape, k)


def top_by_count(spikes: Spikes, shape: tuple[int, int], k: int) -> csr_matrix:
    """Return ones at each trial's k busiest KCs. The sort is stable, so ties go by first spike."""
    first, counts = first_spikes(spikes, shape)
    return _leading(first.where(np.lexsort((-counts, first.trial))), shape, k)


def warn_if_short(codes: csr_matrix, k: int) -> None:
    short = np.flatnonzero(codes.getnnz(axis=1) < k)
    if len(short):
        warn(
            f"fewer than k = {k} KCs fired in {len(short)} of {codes.shape[0]} trials (the first "
            f"is row {short[0]}, counting from 0); those codes hold only the KCs that fired"
        )


def warn_if_uneven(codes: csr_matrix, k: int) -> None:
    """Warn where APL could not hold a stream's code at about k KCs."""
    sizes = codes.getnnz(axis=1)
    uneven = np.flatnonzero(np.abs(sizes - k) > max(k / 2, 2))
    if len(uneven):
        warn(
            f"APL did not hold the code near k = {k} KCs in {len(uneven)} of {len(sizes)} trials "
            f"(the first is row {uneven[0]}, counting from 0, with {sizes[uneven[0]]}); the input "
            "may be too weak or brief, or unlike what the circuit was calibrated on"
        )


def _leading(ranked: Spikes, shape: tuple[int, int], k: int) -> csr_matrix:
    """Return ones at the cells of each trial's first k entries."""
    place = np.arange(len(ranked.trial)) - np.searchsorted(ranked.trial, ranked.trial)
    kept = ranked.where(place < k)
    ones = np.ones(len(kept.cell), np.float32)
    return csr_matrix((ones, (kept.trial, kept.cell)), shape).sorted_indices()  # for SciPy 1.13


def read_monitors(
    monitors: Any, built: Any, trial_duration: Time | None, onset: Time, names: Sequence[str] | None
) -> dict[str, Any]:
    """Return the fields of a Recording. `Recording.from_monitors` explains the arguments."""
    from brian2 import get_unit  # here, since a recording needs no Brian2 once it is made

    named = monitors.items() if isinstance(monitors, Mapping) else [(None, m) for m in monitors]
    if not named or not all(hasattr(monitor, "record_variables") for _, monitor in named):
        raise FlycircuitError("give one or more of Brian2's SpikeMonitors and StateMonitors")
    monitors = [(name or monitor.source.name, monitor) for name, monitor in named]
    clock = monitors[0][1].source.clock
    dt, steps_run = float(clock.dt_), int(clock.timestep[:])
    if built:
        trials, seed, labels = built.trials, built.seed, built.trials.names
        circuit, regime, dynamics = trials.circuit, trials.regime, trials.dynamics
    else:
        circuit, regime, seed, labels = None, "readout", 0, ()
        dynamics = _timing(dt, steps_run * dt if trial_duration is None else trial_duration, onset)
    count, left = divmod(steps_run, dynamics.steps or 1)
    if left or not count or dynamics.onset >= dynamics.steps:
        raise FlycircuitError(f"the run of {steps_run * dt:g} s is not made of whole trials")
    labels = [*labels, *range(len(labels), count)][:count] if names is None else names
    if len(labels) != count:
        raise FlycircuitError(f"there are {len(labels)} names for {count} trials")

    spikes, sizes, traces, units = {}, {}, {}, {}
    sources: dict[str, Any] = {}
    apl = np.full((count, dynamics.steps), np.nan, np.float32)  # unless all its sites were watched
    for name, monitor in monitors:
        steps = np.rint(np.asarray(monitor.t_[:]) / dt).astype(np.int64)
        cells = getattr(monitor.source, "start", 0), len(monitor.source)
        if sources.setdefault(name.split(".")[0], cells) != cells:
            raise FlycircuitError(
                f"the monitors of {name} watch different cells; give each a name of its own"
            )
        if hasattr(monitor, "num_events"):
            name += "" if monitor.event == "spike" or name != "PN" else f"_{monitor.event}"
            spikes[name] = Spikes.at(steps, np.array(monitor.i[:]), dynamics.steps)
            sizes[name] = len(monitor.source)
            continue
        if not np.array_equal(steps, np.arange(steps_run)):
            raise FlycircuitError(f"the monitor of {name} must record every step of the whole run")
        sizes.setdefault(group := name.split(".")[0], len(monitor.source))
        for variable in monitor.record_variables:
            dotted, dimension = f"{group}.{variable}", monitor.variables[variable].dim
            traces[dotted] = _trace(monitor, variable, count)
            units[dotted] = "1" if dimension.is_dimensionless else repr(get_unit(dimension))
            if dotted == "APL.level" and len(set(monitor.record)) == len(monitor.source):
                apl = traces[dotted].values.mean(axis=2)
    about = {"circuit": circuit, "regime": regime, "dynamics": dynamics, "seed": seed}
    about |= {"names": tuple(map(str, labels)), "versions": versions()}
    return about | {"spikes": spikes, "sizes": sizes, "apl": apl, "traces": traces, "units": units}


def _timing(dt: float, trial_duration: Time, onset: Time) -> Dynamics:
    """Return the Dynamics of a user's own network, of which only the timing is known."""
    values: dict[str, Any] = {field.name: np.nan for field in fields(Dynamics)}
    values["steps"] = whole_steps("trial_duration", trial_duration, dt)
    values["onset"] = whole_steps("onset", onset, dt)
    values |= {"dt": dt, "release": 0, "after": 0, "carry": True}
    return Dynamics(**values)


def _trace(monitor: Any, variable: str, trials: int) -> Trace:
    cells = np.array(monitor.record)
    values = np.asarray(getattr(monitor, f"{variable}_")).T.reshape(trials, -1, len(cells))
    values = values.astype(np.result_type(values, np.float32))  # a copy, which can hold NaN
    if monitor.when in ("start", "before_start"):  # which sees what the step before left
        values = np.roll(values, -1, axis=1)
        values[:, -1] = np.nan
    return Trace(cells, values)
