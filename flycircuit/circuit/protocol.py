"""An experiment's trials: which stimuli, how often, and with what timing."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from flycircuit.circuit.columns import are_names
from flycircuit.circuit.description import Circuit
from flycircuit.circuit.inputs import (
    TAKE_HERTZ,
    as_rows,
    as_table,
    check_hertz,
    named_table,
    odour_names,
    refuse_clashes,
)
from flycircuit.circuit.named_rows import NamedRows
from flycircuit.circuit.pn_spikes import PnSpikes
from flycircuit.circuit.stimuli import Stimulus, as_stimulus, trial_time
from flycircuit.data.vectors import Vectors
from flycircuit.errors import FlycircuitError, whole_number
from flycircuit.kinds import Flag, Time
from flycircuit.memory import require_memory
from flycircuit.storage import StrPath, read_archive, write_archive


class Protocol:
    """Named stimuli, presented in order, and then again for each of `repeats`.

    `stimuli` is what `read_vectors` gives, odours' names, or names with a row, an odour, a Stimulus
    or PnSpikes for each: a dictionary, or a list of pairs if a name recurs. A trial has a
    `baseline`, the stimulus for `duration`, and then `after`. The first two are the circuit's own
    unless given. With `carry`, a trial goes on from the state that the last one left, and
    otherwise it starts from rest.

    >>> Protocol({"a": [1, 0], "both": [1, 1]}, repeats=2, baseline="1 s").names
    ('a', 'both', 'a', 'both')
    """

    def __init__(
        self,
        stimuli: Any,
        *,
        repeats: int = 1,
        baseline: Time | None = None,
        duration: Time | None = None,
        after: Time = 0,
        carry: bool = False,
    ) -> None:
        named = _named(stimuli)
        self._stimuli = tuple(s if isinstance(s, PnSpikes) else as_stimulus(s) for _, s in named)
        if len({type(stimulus) for stimulus in self._stimuli}) > 1:
            raise FlycircuitError("a protocol has either PnSpikes or other stimuli, and not both")
        trials = len(named) * whole_number("repeats", repeats)
        require_memory(4000 * trials, f"a protocol of {trials:,} trials")  # a trial's recording
        self.names = tuple(str(name) for name, _ in named) * repeats
        self.baseline = None if baseline is None else trial_time("baseline", baseline)
        self.duration = None if duration is None else trial_time("duration", duration, above=0)
        self.after, self.carry = trial_time("after", after), Flag().read("carry", carry)

    def save(self, path: StrPath) -> None:
        """Write the stimuli, their names and the timing to the .npz file `path`.

        An odour that was given by name stays a name, which the model that runs it looks up.

        >>> Protocol(["ethyl acetate"], repeats=3).save("protocol.npz")  # doctest: +SKIP
        """
        numbers: list[np.ndarray] = []
        stimuli: list[Any] = []
        for stimulus in self._stimuli:
            if isinstance(stimulus, Stimulus):
                stimuli.append(stimulus._pack(numbers))
            else:
                numbers += stimulus.trains
                stimuli.append({"trains": len(stimulus.trains), "cells": stimulus.cells})
        times = {"baseline": self.baseline, "duration": self.duration, "after": self.after}
        timing = {name: f"{time!r} s" for name, time in times.items() if time is not None}
        header: dict[str, Any] = {
            "names": self.names[: len(stimuli)],
            "stimuli": stimuli,
            "timing": timing,
        }
        header |= {"repeats": len(self) // len(stimuli), "carry": self.carry}
        arrays = {
            "numbers": np.concatenate([np.empty(0, np.float32), *numbers]),
            "sizes": list(map(len, numbers)),
        }
        write_archive(path, "protocol", header, arrays)

    @classmethod
    def load(cls, path: StrPath) -> "Protocol":
        """Read the protocol that `save` wrote to `path`.

        >>> protocol = Protocol.load("protocol.npz")  # doctest: +SKIP
        """
        with read_archive(path, "protocol") as (header, arrays):
            numbers = iter(np.split(arrays["numbers"], arrays["sizes"].astype(int).cumsum()))

            def unpack(entry: Any) -> Stimulus | PnSpikes:
                if isinstance(entry, list):
                    return Stimulus._unpack(entry, numbers)
                trains, cells = list(islice(numbers, entry["trains"])), entry["cells"]
                return PnSpikes(trains if cells is None else dict(zip(cells, trains, strict=True)))

            named = list(zip(header["names"], map(unpack, header["stimuli"]), strict=True))
            return cls(named, repeats=header["repeats"], carry=header["carry"], **header["timing"])

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<Protocol: {len(self._stimuli):,} stimuli in {len(self):,} trials>"

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise FlycircuitError("this takes rows of numbers, and no Protocol")

    def _typical_rows(self, circuit: Circuit) -> Vectors:
        """What a bare circuit is sized and calibrated on."""
        stimuli = [own for own in self._stimuli if isinstance(own, Stimulus)]
        if not stimuli:
            if circuit.input.features is None or None in vars(circuit.readout).values():
                raise FlycircuitError(
                    "this circuit takes its size and readout from rows of input, so PnSpikes need "
                    "a Model; make one with Model.from_circuit(circuit, stimuli), or train"
                )
            return as_table(np.ones((1, circuit.input.features)))
        columns = None
        if not (circuit.input.columns or circuit.input.glomeruli):
            columns = next(filter(are_names, (own._columns for own in stimuli)), None)
            circuit = circuit.replace({"input.columns": columns or ()})
        known = self._named_rows(circuit, NamedRows())
        refuse_clashes(circuit, (part.frames for own in stimuli for part in own._parts), known)
        rows = [own._for(circuit, known)._peak() for own in stimuli]
        self._check_hertz(circuit, None)
        return replace(as_table([row for row in rows if row.any()] or rows), columns=columns)

    def _named_rows(self, circuit: Circuit, known: NamedRows) -> NamedRows:
        """Return the `known` rows, and those that the protocol names."""
        pairs = zip(self.names, self._stimuli, strict=False)
        named = [p for n, s in pairs if isinstance(s, Stimulus) for p in s._named_rows(circuit, n)]
        if not named:
            return known
        return known.joined(Vectors(as_rows([row for _, row in named]), [n for n, _ in named]))

    def _check_hertz(self, circuit: Circuit, seen: np.ndarray | None) -> None:
        """A factor may bring a row to Hz, and one below 1 makes a weak odour on purpose."""
        if circuit.input.transform not in TAKE_HERTZ:
            return
        parts = [p for s in self._stimuli if isinstance(s, Stimulus) for p in s._numbers(circuit)]
        check_hertz(circuit, [p._replace(factor=max(p.factor, 1)).values for p in parts], seen)


def _named(stimuli: Any) -> list[tuple[Any, ...]]:
    named: list[tuple[Any, ...]]
    if names := odour_names(stimuli):
        named = [(name, name) for name in names]
    elif not isinstance(stimuli, list | tuple) and (table := named_table(stimuli)) is not None:
        rows = (Vectors(row[None], [""], columns=table.columns) for row in table.values)
        named = list(zip(table.names, rows, strict=True))
    elif isinstance(stimuli, Mapping):
        named = list(stimuli.items())
    elif isinstance(stimuli, list | tuple):
        paired = all(isinstance(s, tuple | list) and s and isinstance(s[0], str) for s in stimuli)
        named = [tuple(pair) for pair in stimuli] if paired else list(enumerate(stimuli))
    else:
        alone = isinstance(stimuli, Stimulus | PnSpikes)
        named = [(0, stimuli)] if alone else list(enumerate(as_rows(stimuli)))
    if not named or any(len(pair) != 2 for pair in named):
        raise FlycircuitError("a protocol needs one or more stimuli, each with one name")
    return named
