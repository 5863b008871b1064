"""Train a model in spikes."""

import zlib
from typing import Any

import numpy as np

from flycircuit.circuit import Model
from flycircuit.circuit.dynamics import check_saturation
from flycircuit.circuit.keys import trial_keys
from flycircuit.circuit.model import pack_model
from flycircuit.circuit.protocol import Protocol
from flycircuit.circuit.schedule import (
    Spell,
    check_convergence,
    check_firing,
    online_order,
    starting_rates,
)
from flycircuit.circuit.trials import trials_of
from flycircuit.errors import FlycircuitError
from flycircuit.network import describe
from flycircuit.parts.layout import Network
from flycircuit.progress import progress_bar
from flycircuit.resuming import Checkpoint
from flycircuit.spiking.runner import Runner
from flycircuit.spiking.shape import require_network
from flycircuit.spiking.spikes import most_spikes, take_spikes


def learn_from_spikes(
    model: Model, stimuli: Any, spell: Spell, progress: bool
) -> tuple[dict[str, np.ndarray], int]:
    """All that Brian2's parts learn, by names such as "PN_KC.w", and the trials that took."""
    trials = trials_of(model, stimuli, "learning")
    room = require_network(model, 1)
    network, dynamics = describe(model, trials, learning=True), trials.dynamics
    if not network.learning:
        raise FlycircuitError("no part changes w or a variable in its learned=, so none can learn")
    order = online_order(model.circuit, trials.count, spell)
    starts, decay = starting_rates(model.circuit, network.tables), spell.decay(len(order))
    with progress_bar("Learning in spikes", len(order), "trial", progress) as bar:
        runner, done, busiest = Runner(network, trials, bar, room, {}), 0, 0
        # A Protocol holds functions, which cannot name a checkpoint. Its frames can.
        inputs = stimuli
        if isinstance(stimuli, Protocol):
            inputs = dynamics, [zlib.crc32(trials.frames(n).tobytes()) for n in order[:, None]]
        checkpoint = Checkpoint("spikes", pack_model(model), inputs, spell)
        if saved := checkpoint.load():
            done, busiest, runner.carried = int(saved.pop("done")), int(saved.pop("busiest")), saved
            bar.update(done)
        for chunk in (chunk for chunk in runner.chunks(len(order)) if chunk.start >= done):
            numbers = range(spell.trials_before + chunk.start, spell.trials_before + chunk.stop)
            keys = trial_keys(spell.seed, (f"learning {n}" for n in numbers))
            tables = {name: rate * decay[chunk] for name, rate in starts.items()}
            outputs = runner.run(tables | {"stimuli": trials.frames(order[chunk]), "keys": keys})
            of_the_model = [name for name in ("PN_KC.w", "KC.b") if name in network.learning]
            check_convergence({n: outputs[f"last/{n}"] for n in of_the_model}, "online", chunk.stop)
            runner.hand_on(outputs, len(keys))
            busiest = max(busiest, most_spikes(take_spikes(outputs, "KC", dynamics)))
            checkpoint.save_if_due(runner.carried | {"done": chunk.stop, "busiest": busiest})
    check_saturation(busiest, dynamics, "learning")
    check_firing(len(order), busiest)
    learned = {name: runner.carried[name] for name in network.learning if name in runner.carried}
    return {name: _as_wired(network, name, values) for name, values in learned.items()}, len(order)


def _as_wired(network: Network, name: str, values: np.ndarray) -> np.ndarray:
    """A projection's variable as targets × sources, and a population's as it is."""
    wiring = network.wiring.get(name.split(".")[0])
    if wiring is None:
        return values
    matrix = np.zeros(wiring.shape, values.dtype)
    matrix.T[wiring.T] = values
    return matrix
