"""The door for stimuli. Rows, tables and Protocols all become named trials of PN activity."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flycircuit.circuit.cells import silenced_pns
from flycircuit.circuit.description import Circuit
from flycircuit.circuit.dynamics import Dynamics, check_pn_rates, check_time_step, resolve
from flycircuit.circuit.effects import refuse_idle_changes
from flycircuit.circuit.inputs import (
    activity,
    activity_blocks,
    resting_activity,
    table_for,
)
from flycircuit.circuit.model import Model, as_model, checked_table
from flycircuit.circuit.pn_spikes import PnSpikes
from flycircuit.circuit.protocol import Protocol
from flycircuit.circuit.stimuli import Clock, Stimulus
from flycircuit.errors import FlycircuitError
from flycircuit.kinds import nearest_step
from flycircuit.parts.slots import declares


@dataclass(frozen=True)
class Trials:
    """A trial's activity is a series of frames, each `frame_steps` long, from the trial's start."""

    circuit: Circuit
    regime: str
    dynamics: Dynamics
    names: Sequence[object]
    frames: Callable[[slice | np.ndarray], np.ndarray]  # of those trials, a row each
    frame_steps: int
    first_step: int  # before it, the PNs rest whatever the frame
    signed: bool  # whether any activity is negative
    replayed: bool = False  # whether the frames hold given spikes

    @property
    def count(self) -> int:
        return len(self.names)

    @property
    def resting(self) -> np.ndarray:
        return resting_activity(self.circuit)

    @property
    def plastic_from(self) -> int:
        """The step from which KC spikes change weights and biases."""
        step = self.dynamics.onset + nearest_step(
            "online.delay", self.circuit.online.delay, self.dynamics.dt
        )
        if step >= self.dynamics.steps:
            raise FlycircuitError(f"online.delay must be shorter than {self.regime}.duration")
        return step


def wired(model: Circuit | Model, stimuli: Any) -> Model:
    """A Model as it is, and a Circuit wired for these stimuli."""
    if isinstance(stimuli, Protocol | Mapping) and isinstance(model, Circuit):
        protocol = _as_protocol(stimuli)
        table = table_for(model, protocol._typical_rows(model))
        return knowing(Model._wired(model, table), protocol)
    return as_model(model, stimuli)


def knowing(model: Model, protocol: Protocol) -> Model:
    """Return the model with the rows that the protocol names among its own."""
    named_rows = protocol._named_rows(model.circuit, model.named_rows)
    return dataclasses.replace(model, named_rows=named_rows)


def trials_of(model: Model, stimuli: Any, regime: str) -> Trials:
    """Every stimulus is checked here, before the first trial runs."""
    refuse_idle_changes(model.circuit, wired=True)
    if isinstance(stimuli, Protocol | Mapping):
        return _of_protocol(model, _as_protocol(stimuli), regime)
    circuit, table, signed = model.circuit, checked_table(model, stimuli), False
    rows, d = table.values, resolve(model, regime)
    for x in activity_blocks(circuit, rows):
        signed |= _check_activity(model, d, x)

    def frames(trials: slice | np.ndarray) -> np.ndarray:
        return activity(circuit, rows[trials])

    return Trials(circuit, regime, d, table.names, frames, d.steps, d.onset, signed)


def _as_protocol(stimuli: Protocol | Mapping) -> Protocol:
    return stimuli if isinstance(stimuli, Protocol) else Protocol(stimuli)


def _of_protocol(model: Model, protocol: Protocol, regime: str) -> Trials:
    circuit, stimuli = model.circuit, list(protocol._stimuli)
    d = resolve(model, regime, protocol.baseline, protocol.duration, protocol.after)
    d = dataclasses.replace(d, carry=protocol.carry or d.carry)
    clock = Clock(np.arange(d.steps) - d.onset, d.offset - d.onset, d.dt)
    given, signed, every = isinstance(stimuli[0], PnSpikes), False, d.steps
    if given and not declares(circuit.parts, "pn", "replays_spikes"):
        raise FlycircuitError("given spikes take the place of the PNs, so leave out your pn part")
    for n, name in enumerate(protocol.names[: len(stimuli)]):
        try:
            stimulus = stimuli[n]
            stimulus = stimuli[n] = (
                stimulus._for(circuit, model.named_rows)
                if isinstance(stimulus, Stimulus)
                else stimulus._for(circuit)
            )
            changes = [1] if isinstance(stimulus, PnSpikes) else stimulus._changes(clock).tolist()
            own = math.gcd(d.steps, *changes)
            x = _activity(circuit, stimulus, clock, own)
            signed |= _check_activity(model, d, x, given)
        except FlycircuitError as error:
            raise FlycircuitError(f"in stimulus {name!r}, {error}") from error
        every = math.gcd(every, own)
    protocol._check_hertz(circuit, model.sample)

    def frames(trials: slice | np.ndarray) -> np.ndarray:
        chosen = np.arange(len(protocol))[trials] % len(stimuli)
        own = {n: _activity(circuit, stimuli[n], clock, every) for n in set(chosen.tolist())}
        return np.concatenate([own[n] for n in chosen])

    return Trials(circuit, regime, d, protocol.names, frames, every, 0, signed, given)


def _check_activity(model: Model, d: Dynamics, x: np.ndarray, given: bool = False) -> bool:
    """Refuse rates that a step cannot carry, and say whether PNs must give OFF events."""
    circuit = model.circuit
    if circuit.input.transform == "receptors" and not given:
        x = np.ones(1)  # the receptors' rates are never drawn as spikes, and the PNs saturate
    check_pn_rates(circuit, x)
    check_time_step(model, d, x, given)
    return bool(x.min() < 0)


def _activity(
    circuit: Circuit, stimulus: Stimulus | PnSpikes, clock: Clock, every: int
) -> np.ndarray:
    if isinstance(stimulus, PnSpikes):
        raster = stimulus._raster(clock)
        raster[:, silenced_pns(circuit)] = False
        return raster / (circuit.pn.gain * clock.dt)  # a regular PN's phase then wraps in one step
    rows = stimulus._rows(clock, every)
    x, present = np.tile(resting_activity(circuit), (len(rows), 1)), rows.any(axis=1)
    if present.any():  # clean air has no norm to scale by
        x[present] = activity(circuit, rows[present])
    return x
