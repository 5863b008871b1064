"""Hold a learning rule's twin to the rule: both learn from the same trials, and must agree."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from flycircuit.circuit import Circuit
from flycircuit.model.trials import trial_keys
from flycircuit.parts import KC, PN, SOFT_WTA, adult, streaming
from flycircuit.parts.compose import Network
from flycircuit.rate.accuracy import Inaccurate, with_twin
from flycircuit.rate.twins import Values, running_parts
from flycircuit.support.resources import progress_bar

if TYPE_CHECKING:
    from flycircuit.rate.learning import OnlineLearner

# Of the change in a variable. A twin cannot come much nearer, since it knows the PNs' mean alone,
# and KCs fire when the PNs' noise is high.
MOST_ERROR = 0.3
_LEAST_RUNS, _MOST_RUNS = 4, 32
_CLEAR = 0.1  # the standard error of a mean change, over its size, at which the runs stop
_ROUNDING = 1e-6  # of a variable in single precision
# The PN and the KC with which each rule's twin was measured.
_MEASURED = [
    (PN, KC, SOFT_WTA),
    (adult.DYNAMIC_PN, KC, adult.HOMEOSTASIS),
    (PN, streaming.KC, streaming.PROTOTYPES),
    (PN, streaming.KC, streaming.WHITENED),
]


def is_measured_rule(circuit: Circuit) -> bool:
    """Return whether the twin of this circuit's rule has been measured with its cells."""
    parts = running_parts(circuit, learning=True)
    ours = [with_twin(parts[slot]) for slot in ("pn", "kc", "plasticity")]
    return any(ours == list(map(with_twin, measured)) for measured in _MEASURED)


def check_rule_in_spikes(
    learner: "OnlineLearner", rows: np.ndarray, decay: np.ndarray, trained: Values
) -> None:
    """Refuse a rule's twin that learns otherwise than Brian2 from these rows, as the rates decay.

    Both learn once from the start, and once from the `trained` values. By then little may change,
    so that error is judged against the larger of the two changes.
    """
    sizes: dict[str, float] = {}
    for learned in ({}, trained):
        changes = _changes(learner, {**learner.network.values, **learned}, rows, decay)
        for name, change in changes.items():
            sizes[name] = max(change.size, sizes.get(name, 0))
            if change.error > MOST_ERROR * sizes[name]:
                raise Inaccurate(
                    f"the rule's twin cannot be held to {MOST_ERROR:.0%} here: in {len(rows)} "
                    f"trials Brian2 changes {name} by {change.size:.3g} (RMS), and the twin ends "
                    f"{change.error:.3g} from that; use the spiking engine, or mend the twin"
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
    learner: "OnlineLearner", values: dict[str, Any], rows: np.ndarray, decay: np.ndarray
) -> dict[str, _Change]:
    """Have the twin learn from these `values` on, and Brian2 too, until its mean is clear."""
    # These are slow to import, and a trusted twin does not need them.
    from flycircuit.spiking.runner import Runner
    from flycircuit.spiking.shape import as_brian_holds, require_network

    def network_with(learned: Values) -> Network:
        variables = {name: learned[name] for name in names if name in learned}
        return replace(network, values=network.values | variables)

    network, trials, taught = learner.network, learner.trials, learner.teach(values, rows, decay)
    # A twin may also return notes of its own, which are no variables of the network.
    names = [*network.learning, *(name for name in taught if name in network.values)]
    start, end = network_with(values), network_with(values | taught)
    before, expected = as_brian_holds(start)[1], as_brian_holds(end)[1]
    changes = {name: _Change(before.get(name, 0), expected.get(name, 0)) for name in names}
    with progress_bar("Checking in spikes", None, "trial", shown=False) as bar:
        runner = Runner(start, trials, bar, require_network(learner.model, 1), {})
        for run in range(1, _MOST_RUNS + 1):
            runner.carried = {}
            for chunk in runner.chunks(len(rows)):
                keys = trial_keys(run, range(chunk.start, chunk.stop))
                tables = {name: rate * decay[chunk] for name, rate in learner.rates.items()}
                outputs = runner.run(tables | {"stimuli": trials.frames(rows[chunk]), "keys": keys})
                runner.hand_on(outputs, len(keys))
            for name, change in changes.items():
                change.add(runner.carried.get(name, before.get(name, 0)))
            if run >= _LEAST_RUNS and all(c.noise <= _CLEAR * c.size for c in changes.values()):
                break
    return changes


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
