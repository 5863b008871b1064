"""The circuit as live Brian2 objects in the caller's process, to step through or to extend."""

import signal
import sys
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from flycircuit.circuit import Circuit
from flycircuit.model import Model
from flycircuit.model.model import presented
from flycircuit.model.network import describe
from flycircuit.model.regime import NEVER, Dopamine, pulse_steps
from flycircuit.model.trials import starting_rates, trial_keys, trials_of
from flycircuit.spiking.shape import as_brian_holds, require_network, shape_of
from flycircuit.support.errors import whole_number

if TYPE_CHECKING:
    from flycircuit.spiking.brian_objects import BrianCircuit


def build_network(
    model: Circuit | Model,
    stimuli: Any,
    seed: int = 0,
    *,
    dopamine: Dopamine | None = None,
    learn: bool = False,
) -> "BrianCircuit":
    """Build the circuit as Brian2 objects on the current device, to step through or to extend.

    The trials follow one another, with the noise that `simulate` gives them. Past the end, the
    last input stays on and its noise replays, so for repeats, use a Protocol.

    Parameters
    ----------
    model, stimuli, seed : as for `simulate`.
    dopamine : as for `simulate`. It adds `network["MBON"]` and `network["KC_MBON"]`.
    learn : run the learning regime, with the synapses learning at their starting rates.

    Returns
    -------
    An object with PN, KC, APL, PN_KC, KC_APL, APL_KC, network, trial_duration and onset.

    Examples
    --------
    >>> from brian2 import SpikeMonitor
    >>> from flycircuit import Recording
    >>> fly = build_network(Circuit.load("fly"), ["ethyl acetate"])
    >>> fly.network.add(monitor := SpikeMonitor(fly.KC))
    >>> fly.network.run(fly.trial_duration)
    >>> Recording.from_monitors([monitor], fly).counts().shape
    (1, 2000)
    """
    model, stimuli = presented(model, stimuli)
    trials = trials_of(model, stimuli, "learning" if learn else "readout")
    network = describe(model, trials, learning=learn, dopamine=dopamine is not None)
    dynamics = trials.dynamics
    require_network(model, 1)
    keys = trial_keys(whole_number("seed", seed, least=0), range(trials.count))
    tables = {"stimuli": trials.frames(slice(None)), "keys": keys}
    if learn:
        rates = starting_rates(model.circuit, network.tables)
        tables |= {name: np.full(1, rate) for name, rate in rates.items()}
    if dopamine is not None:  # and none past the end
        pulses = pulse_steps(model.circuit, dopamine, dynamics, trials.count)
        tables["dopamine"] = np.append(pulses, NEVER)

    brian_objects, (ends, values) = _import_brian_objects(), as_brian_holds(network)
    built = brian_objects.assemble(shape_of(network, trials, {}), tables, ends)
    objects = (built[name] for name in ("PN", "KC", "APL", "PN_KC", "KC_APL", "APL_KC"))
    times = (steps * built["KC"].clock.dt for steps in (dynamics.steps, dynamics.onset))
    circuit = brian_objects.BrianCircuit(*objects, built, *times, trials, seed)
    circuit.set(values)
    return circuit


def _import_brian_objects() -> Any:
    """Import Brian2, and hand back Ctrl+C and uncaught errors, which it takes over."""
    on_interrupt, on_exception = signal.getsignal(signal.SIGINT), sys.excepthook
    from flycircuit.spiking import brian_objects

    sys.excepthook = on_exception
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, on_interrupt)
    return brian_objects
