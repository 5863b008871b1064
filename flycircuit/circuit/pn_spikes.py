"""A user's own PN spike times, in the place of a stimulus."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit.cells import pn_count
from flycircuit.circuit.description import Circuit
from flycircuit.circuit.stimuli import Clock
from flycircuit.errors import FlycircuitError
from flycircuit.kinds import in_seconds
from flycircuit.storage import StrPath

_NAMED_NUMBER = re.compile(r"(?i)^(?:pn|neuron|cell|unit|cluster)?[ _#]*(?:(?<=.)-)?0*(\d+)$")


@dataclass(frozen=True, init=False, eq=False)
class PnSpikes:
    """Your own spike times for one trial. The PNs fire these, each in its step, and no others.

    `trains` has a list of times for every PN or, as a dictionary, for some: by their number from 0,
    as in 3 or "PN3", or by their id in a connectome. Times count from the onset, and those before
    it are negative. They are seconds, unless they have a unit as Neo's trains do.

    >>> PnSpikes({3: ["12 ms", 0.04]}).trains
    (array([0.012, 0.04 ]),)
    """

    trains: tuple[np.ndarray, ...]
    cells: tuple[str, ...] | None  # of each train, unless there is one for every PN

    def __init__(self, trains: Iterable[ArrayLike] | Mapping[Any, ArrayLike]) -> None:
        named = isinstance(trains, Mapping)
        try:
            lists = trains.values() if isinstance(trains, Mapping) else trains
            own = tuple(in_seconds("a spike time", t).reshape(len(t)) for t in lists)  # type: ignore[arg-type]
        except (TypeError, ValueError) as error:
            raise FlycircuitError(f"PnSpikes needs a list of times for each PN: {error}") from error
        object.__setattr__(self, "trains", own)
        object.__setattr__(self, "cells", tuple(map(str, trains)) if named else None)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise FlycircuitError('PnSpikes run in a Protocol, as in Protocol({"name": spikes})')

    def _for(self, circuit: Circuit) -> "PnSpikes":
        """With a train for each of the circuit's PNs."""
        n_pn = pn_count(circuit)
        if self.cells is None:
            if len(self.trains) != n_pn:
                raise FlycircuitError(f"there are {len(self.trains)} spike trains for {n_pn} PNs")
            return self
        ids, cells = circuit.connectome.pn_ids if circuit.connectome else (), self.cells
        if set(ids).isdisjoint(cells):
            cells = tuple(_NAMED_NUMBER.sub(r"\1", cell) for cell in cells)
        trains = dict(zip(cells, self.trains, strict=True))
        if len(trains) < len(cells):
            raise FlycircuitError("a PN has two trains, under names such as 3 and PN3; keep one")
        names = ids if trains.keys() & set(ids) else [str(pn) for pn in range(n_pn)]
        if strangers := trains.keys() - set(names):
            raise FlycircuitError(
                f"there is no PN {min(strangers)!r}; number the PNs from 0 to {n_pn - 1}, or give "
                "each its id in the circuit's connectome"
            )
        return PnSpikes([trains.get(name, np.empty(0)) for name in names])

    def _raster(self, clock: Clock) -> np.ndarray:
        """Steps × PNs, True at each spike."""
        raster = np.zeros((len(clock.steps), len(self.trains)), bool)
        first, last = clock.steps[[0, -1]]
        for pn, times in enumerate(self.trains):
            steps = np.floor(times / clock.dt + 1e-3)  # a time on a step may be rounded down
            if len(outside := times[~((steps >= first) & (steps <= last))]):
                raise FlycircuitError(
                    f"PN {pn} has a spike at {outside[0]:g} s, outside the trial's "
                    f"{first * clock.dt:g} to {(last + 1) * clock.dt:g} s from the onset"
                )
            if len(np.unique(steps)) < len(steps):
                raise FlycircuitError(f"PN {pn} has two spikes in one step; shorten simulation.dt")
            raster[steps.astype(int) - first, pn] = True
        return raster


def read_pn_spikes(
    path: StrPath, *, unit: str | None = None, key: str | None = None, decimal: str | None = None
) -> dict[str, PnSpikes]:
    """Read a table of spike times, and give each trial's spikes by the trial's name.

    Parameters
    ----------
    path : a table with the columns pn, time_ms (or time_s) and, for several trials, trial. It may
        also have a row or a column for each PN.
    unit : "s", "ms" or "us", if the heading of the times has none.
    key, decimal : as for `read_vectors`.

    Examples
    --------
    >>> simulate(Circuit.load("fly"), read_pn_spikes("spikes.csv")).names  # doctest: +SKIP
    ('a', 'b')
    """
    from flycircuit.data.spike_times import read_spike_times  # pandas is slow to import

    trials = read_spike_times(path, unit=unit, key=key, decimal=decimal)
    return {name: PnSpikes(trains) for name, trains in trials.items()}
