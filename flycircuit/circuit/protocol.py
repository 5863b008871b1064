"""An experiment's trials: which stimuli, how often, and with what timing."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from flycircuit.circuit.columns import are_names
from flycircuit.circuit.description import Circuit
from flycircuit.circuit.inputs import as_rows, as_table, named_table, odour_names
from flycircuit.circuit.pn_spikes import PnSpikes
from flycircuit.circuit.stimuli import Stimulus, as_stimulus
from flycircuit.data.vectors import Vectors
from flycircuit.errors import FlycircuitError, warn, whole_number
from flycircuit.kinds import Flag, Time, seconds
from flycircuit.memory import require_memory

_SUSPICIOUS = 20  # a bare time as long as this was probably meant in ms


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
        self.baseline = None if baseline is None else _time("baseline", baseline)
        self.duration = None if duration is None else _time("duration", duration, above=0)
        self.after, self.carry = _time("after", after), Flag().read("carry", carry)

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
        rows = [own._for(circuit)._peak() for own in stimuli]
        return replace(as_table([row for row in rows if row.any()] or rows), columns=columns)


def _time(name: str, time: Time, **bounds: float) -> float:
    length = seconds(name, time, **bounds)
    if isinstance(time, Real) and length >= _SUSPICIOUS:
        warn(f'{name} = {time} is read as seconds; write "{time} ms" or "{time} s" to be sure')
    return length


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
