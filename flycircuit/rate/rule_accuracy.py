"""Hold a learning rule's twin to the rule: both do the same training, and must agree.

The whole of it runs in spikes, since a slow term that a twin lacks shows only in the long run.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from flycircuit.model import Model
from flycircuit.model.trials import TrainingRun
from flycircuit.parts import KC, PN, SOFT_WTA, adult, streaming
from flycircuit.parts.compose import Network
from flycircuit.rate.accuracy import Inaccurate, with_twin
from flycircuit.rate.twins import Values, running_parts
from flycircuit.stimuli.rows import Rows

# Of the change in a variable. A twin that goes by the PNs' mean alone is 14% off, since KCs fire
# when the PNs' noise is high.
MOST_ERROR = 0.3
_LEAST_RUNS, _MOST_RUNS = 3, 32
_CLEAR = 0.1  # the standard error of a mean change, over its size, at which the runs stop
_ROUNDING = 1e-6  # of a variable in single precision
# The PN and the KC with which each rule's twin was measured, and the highest learning rates. A twin
# learns only as a trial ends, so it fails if one trial's lesson would change that trial's spikes.
_MEASURED = [
    ((PN, KC, SOFT_WTA), {"etas": 0.04, "bias_etas": 2e-5}),
    ((adult.DYNAMIC_PN, KC, adult.HOMEOSTASIS), {"bias_etas": 0.03}),
    ((PN, streaming.KC, streaming.PROTOTYPES), {"etas": 0.02}),
    ((PN, streaming.KC, streaming.WHITENED), {}),
]
# Where KCs adapt, as in the flies, rare spikes recruit more of them as the weights learn, and the
# twin drifts away. These limit the weights' learning rate times a count.
_MOST_RATE_TIMES_TRIALS, _MOST_RATE_TIMES_SHOWINGS = 8, 0.2


def is_measured_rule(
    model: Model, rates: Mapping[str, float], stimuli: Rows, run: TrainingRun, trials: int
) -> bool:
    """Return whether the rule's twin was measured for these cells, `rates` and length of run."""
    if model.circuit.learning.adaptation and not run.stream:
        # A twin comes to rest a little apart from spikes. In a model that has learned before, that
        # gap can be most of the change that is left.
        if run.trials_before:
            return False
        rate = rates.get("etas", 0)
        showings = trials / len(np.unique(stimuli.table.values, axis=0))  # of each row
        if rate * trials > _MOST_RATE_TIMES_TRIALS or rate * showings > _MOST_RATE_TIMES_SHOWINGS:
            return False
    parts = running_parts(model.circuit, learning=True)
    ours = [with_twin(parts[slot]) for slot in ("pn", "kc", "plasticity")]
    return any(
        ours == list(map(with_twin, measured))
        and all(rates.get(name, 0) <= most for name, most in highest.items())
        for measured, highest in _MEASURED
    )


def check_rule_in_spikes(
    model: Model, network: Network, stimuli: Rows, run: TrainingRun, learned: Values, progress: bool
) -> None:
    """Refuse what a rule's twin has `learned`, unless Brian2 learns much the same."""
    for name, change in _changes(model, network, stimuli, run, learned, progress).items():
        if change.error > MOST_ERROR * change.size:
            raise Inaccurate(
                f"the rule's twin cannot be held to {MOST_ERROR:.0%} here: Brian2 changes {name} "
                f"by {change.size:.3g} (RMS), and the twin ends {change.error:.3g} from that; use "
                "the spiking engine, or mend a twin of your own"
            )


class _Change:
    """One variable's mean change over runs in Brian2. Each measure is an RMS over its entries."""

    def __init__(self, before: Any, expected: Any) -> None:
        self._before = np.asarray(before, float)
        self._expected = expected - self._before
        self._runs, self._mean, self._squares = 0, np.zeros(()), 0.0

    def add(self, after: Any) -> None:
        """Take in a run, by Welford's method, so that no run need be kept."""
        self._runs += 1
        surprise = after - self._before - self._mean
        self._mean = self._mean + surprise / self._runs
        self._squares += _rms(surprise) ** 2 * (1 - 1 / self._runs)

    @property
    def size(self) -> float:
        return _rms(self._mean)

    @property
    def noise(self) -> float:
        """The standard error of the mean."""
        return float(np.sqrt(self._squares / (self._runs - 1) / self._runs))

    @property
    def error(self) -> float:
        """How far the twin is from the mean, less what noise and rounding account for."""
        excused = np.hypot(self.noise, _ROUNDING * _rms(self._before))
        return float(np.sqrt(max(_rms(self._expected - self._mean) ** 2 - excused**2, 0)))


def _changes(
    model: Model, network: Network, stimuli: Rows, run: TrainingRun, learned: Values, progress: bool
) -> dict[str, _Change]:
    """Repeat the training in Brian2, until the mean change of each variable is clear."""
    # These are slow to import, and a trusted twin does not need them.
    from flycircuit.spiking.engine import learn_from_spikes
    from flycircuit.spiking.shape import as_brian_holds

    # A twin may also return notes of its own, which are no variables of the network.
    names = {*network.learning, *(learned.keys() & network.values.keys())}

    def by_synapse(changed: Values) -> dict[str, Any]:
        values = {name: changed.get(name, network.values.get(name, 0)) for name in sorted(names)}
        return as_brian_holds(replace(network, values=values))[1]

    before = by_synapse({})
    changes = {name: _Change(before[name], value) for name, value in by_synapse(learned).items()}
    for repeat in range(1, _MOST_RUNS + 1):
        in_spikes = learn_from_spikes(model, stimuli, replace(run, repeat=repeat), progress)[0]
        for name, value in by_synapse(in_spikes).items():
            changes[name].add(value)
        if repeat >= _LEAST_RUNS and all(c.noise <= _CLEAR * c.size for c in changes.values()):
            break
    return changes


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
