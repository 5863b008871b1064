"""An experiment's trials: which stimuli, how often, and with what timing."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from flycircuit.circuit.inputs import as_rows
from flycircuit.circuit.stimuli import PnSpikes, Stimulus, as_stimulus
from flycircuit.data.vectors import Vectors
from flycircuit.errors import FlycircuitError, whole_number
from flycircuit.kinds import Flag, Time, seconds
from flycircuit.memory import require_memory


class Protocol:
    """Named stimuli, presented in order, and then again for each of `repeats`.

    `stimuli` is what `read_vectors` gives, or names with a row, a Stimulus or PnSpikes for each: a
    dictionary, or a list of pairs if a name recurs. A trial has a `baseline`, the stimulus for
    `duration`, and then `after`. The first two are the circuit's own unless given. With `carry`, a
    trial goes on from the state that the last one left, and otherwise it starts from rest.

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
        self.baseline = None if baseline is None else seconds("baseline", baseline)
        self.duration = None if duration is None else seconds("duration", duration, above=0)
        self.after, self.carry = seconds("after", after), Flag().read("carry", carry)

    def __len__(self) -> int:
        return len(self.names)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise FlycircuitError("only simulate and build_network take a Protocol")

    def _typical_rows(self) -> np.ndarray:
        """What a bare circuit is sized and calibrated on."""
        rows = [s._peak() for s in self._stimuli if isinstance(s, Stimulus)]
        if not rows:
            raise FlycircuitError(
                "PnSpikes need a Model; make one with Model.from_circuit(circuit, stimuli)"
            )
        return as_rows([row for row in rows if row.any()] or rows)


def _named(stimuli: Any) -> list[tuple[Any, ...]]:
    named: list[tuple[Any, ...]]
    if isinstance(stimuli, Vectors):
        named = list(zip(stimuli.names, stimuli.values, strict=True))
    elif hasattr(stimuli, "iterrows"):
        named = list(stimuli.iterrows())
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
