"""The order of training trials, the fall of the learning rate, and the check on divergence."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from flycircuit.circuit.description import Circuit
from flycircuit.errors import FlycircuitError, warn
from flycircuit.kinds import times
from flycircuit.memory import require_memory

LARGEST_WEIGHT = 1e6  # eq. 6 draws norms toward 1, so weights past this have run away


@dataclass(frozen=True)
class Spell:
    """One spell of training. A `partial` one is a single pass at the starting rate.

    A `stream` takes the rows in their order, and its rate never falls.
    """

    seed: int
    partial: bool = False
    trials_before: int = 0  # so that a later spell draws a new order and new noise
    stream: bool = False

    def epochs(self, n_rows: int, epochs: int) -> Iterator[np.ndarray]:
        """The rows in a new order for each epoch."""
        generator = np.random.default_rng([self.seed, self.trials_before])
        for _ in range(1 if self.partial else epochs):
            yield np.arange(n_rows) if self.stream else generator.permutation(n_rows)

    def decay(self, steps: int) -> np.ndarray:
        """What the starting rate is multiplied by at each step: from 1 toward 0."""
        if self.partial or self.stream:
            return np.ones(steps)
        return np.linspace(1, 0, steps, endpoint=False)


def online_order(circuit: Circuit, n_rows: int, spell: Spell) -> np.ndarray:
    """The row of each online trial."""
    online = circuit.online
    epochs = min(online.epochs, -(-(online.max_trials or 2**62) // n_rows))
    require_memory(40 * n_rows * epochs, f"a schedule of {n_rows * epochs:,} trials")
    rows = np.concatenate([np.empty(0, int), *spell.epochs(n_rows, epochs)])
    return rows if spell.partial else rows[: online.max_trials]


def starting_rates(circuit: Circuit, tables: Collection[str]) -> dict[str, float]:
    """The learning rates for each spike, by the names of those `tables` that the network reads."""
    rates = {}
    if "etas" in tables:
        learns = getattr(circuit.plasticity, "weights", True)
        rates["etas"] = times(circuit.online.learning_rate, circuit.kc.count) if learns else 0.0
    if "bias_etas" in tables:
        learns = getattr(circuit.plasticity, "biases", True)
        rates["bias_etas"] = circuit.online.bias_learning_rate if learns else 0.0
    elif vars(circuit.plasticity).get("biases") is True:
        raise FlycircuitError("the kc part has no bias b to learn; set plasticity.biases to false")
    return rates


def check_convergence(learned: Mapping[str, np.ndarray], schedule: str, trials: int) -> None:
    """`learned` has variables by names such as "PN_KC.w"."""
    for name, values in learned.items():
        if not np.abs(values).max(initial=0) < LARGEST_WEIGHT:  # written so that NaN fails too
            what = {"PN_KC.w": "the weights", "KC.b": "the biases"}.get(name, name)
            own_rate = name == "KC.b" and schedule == "online"
            raise FlycircuitError(
                f"{what} diverged within {trials} trials; lower the rule's rate, which for the "
                f"built-in one is {schedule}.{'bias_' * own_rate}learning_rate, or scale the "
                "input down"
            )


def check_firing(trials: int, spikes: float) -> None:
    if trials and spikes < 1:
        warn(
            f"no KC fired in {trials} trials, so nothing was learned from their spikes; the input "
            "is probably too weak for kc.threshold, or the inhibition too strong"
        )


def check_weights_differ(weights: np.ndarray) -> None:
    spread = weights.std(axis=0).mean()
    if min(weights.shape) > 1 and spread < 1e-3 * np.abs(weights).mean():
        warn(
            "learning has made every KC's weights alike, so codes will say little of the input; "
            "train for less long, or lower learning.temperature"
        )
