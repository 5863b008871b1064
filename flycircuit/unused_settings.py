"""Find which parameters a task reads. Setting any other is a mistake that a figure would hide.

Nothing here lists them. The engines' preparations run, and the circuit notes what they read. Of
those, `flycircuit.circuit.effects` tells which are switched off by other values.
"""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from flycircuit.circuit.effects import Run, effects, idle_settings, no_effect
from flycircuit.circuit.schema import noting, parameter_of
from flycircuit.model import Model
from flycircuit.model.calibration import offsets
from flycircuit.model.network import describe
from flycircuit.model.trials import TrainingRun, online_order, starting_rates, trials_of
from flycircuit.model.wiring import draw_projections, draw_wiring
from flycircuit.parts.slots import is_top_k
from flycircuit.rate.codes import counted
from flycircuit.rate.learning import BatchLearner
from flycircuit.rate.twins import twins_of
from flycircuit.stimuli.protocol import Protocol
from flycircuit.stimuli.rows import activity, table_for
from flycircuit.support.errors import FlycircuitError
from flycircuit.training import schedule_of


def refuse_idle(settings: Iterable[str], read: Collection[str], task: str) -> None:
    """Refuse the first of the settings that the task does not read."""
    if idle := unread(settings, read):
        raise no_effect(idle[0], f"on {task}")


def unread(settings: Iterable[str], read: Collection[str]) -> list[str]:
    """List the settings whose parameters are not among those read."""
    return [name for name in settings if parameter_of(name) not in read]


def by_trials(
    model: Model, stimuli: Any, dopamine: bool = False, records_apl: bool = True
) -> set[str]:
    """Return the parameters that act in trials of these stimuli, without learning."""
    run = run_of(model, stimuli, "readout")._replace(dopamine=dopamine, records_apl=records_apl)
    with noting() as read:
        describe(model, trials_of(model, _sample(model, stimuli), "readout"), dopamine=dopamine)
    return _acting(model, stimuli, read, run)


def run_of(model: Model, stimuli: Any, regime: str) -> Run:
    """Return what a run of these stimuli switches off."""
    replayed = isinstance(stimuli, Protocol) and stimuli._replayed
    learning, has_biases = regime == "learning", bool(model.biases.any())
    return Run(regime, learning, replayed=replayed, has_biases=has_biases, records_apl=not learning)


def by_codes(model: Model, stimuli: Any, engine: str, noise: bool = False) -> set[str]:
    """Return the parameters that act on the hash codes of these stimuli."""
    if engine == "rate" and not is_top_k(model.circuit.parts):
        raise FlycircuitError(
            "a rate code is the k most driven KCs, which does not stand for this circuit's parts; "
            "use --engine spiking"
        )
    with noting() as read:
        if noise:
            next(counted(model, [activity(model.circuit, _sample(model, stimuli))], 0))
    if engine == "rate":
        return read | {"code.k"} | _by_drives(model, stimuli)
    return read | {"code.k"} | by_trials(model, stimuli, records_apl=False)


def by_training(model: Model, stimuli: Any, engine: str) -> set[str]:
    """Return the parameters that act in training on these stimuli."""
    circuit = model.circuit
    if engine == "rate":
        twins_of(circuit, learning=True)
    with noting() as read:
        if schedule_of(circuit, engine) == "batch":
            BatchLearner(model).step(activity(circuit, _sample(model, stimuli)), 0)
            read.update(f"batch.{name}" for name in vars(circuit.batch))
            read.update(["kc.bias_outside_temperature"] if circuit.plasticity.biases else [])
            return read | _by_drives(model, stimuli)
        trials = trials_of(model, _sample(model, stimuli), "learning")
        network = describe(model, trials, learning=True)
        online_order(circuit, 1, TrainingRun(0))
        starting_rates(circuit, network.tables)
    # A stream's "auto" values in learning are the readout's.
    auto = {name for name, value in vars(circuit.learning).items() if value is None}
    read |= {f"readout.{name}" for name in auto if f"learning.{name}" in read}
    return _acting(model, stimuli, read, run_of(model, stimuli, "learning"))


def _acting(model: Model, stimuli: Any, read: set[str], run: Run) -> set[str]:
    """Return what was read, and what the wiring reads, less what is idle in this run."""
    wiring = _by_drives(model, stimuli)
    idle = effects(model.circuit, run).idle - (wiring & {"plasticity.nonnegative"})
    if run.replayed:  # the PNs fire the given spikes and no others
        idle = idle | {"input.transform", "pn.spontaneous"}
    return (read | wiring) - idle - idle_settings(model.circuit).keys()


def _by_drives(model: Model, stimuli: Any) -> set[str]:
    """Return the parameters that are read to draw the wiring and work out the KCs' drives."""
    with noting() as read:
        draw_wiring(model.circuit)
        draw_projections(model.circuit)
        if not isinstance(stimuli, Protocol):
            activity(model.circuit, _sample(model, stimuli))
        offsets(model.circuit, model.biases)
    return read


def _sample(model: Model, stimuli: Any) -> Any:
    """Return a Protocol whole, and of rows the one with the largest value."""
    if isinstance(stimuli, Protocol):
        return stimuli
    rows = table_for(model.circuit, stimuli, model.named_rows).values
    return rows[[np.maximum(rows.max(axis=1), -rows.min(axis=1).astype(float)).argmax()]]
