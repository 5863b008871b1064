"""Learning without spikes, by either of two schedules.

The batch schedule is the SoftHash paper's: eqs. 3 to 5 on batches, with each step scaled to a set
largest change. The online schedule runs a rule's twin, which applies the rule to expected spikes.
"""

from collections import deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import per_kc
from flycircuit.model.calibration import offsets
from flycircuit.model.model import Model, pack_model
from flycircuit.model.network import describe
from flycircuit.model.regime import check_saturation
from flycircuit.model.trials import (
    TrainingRun,
    Trials,
    check_convergence,
    check_firing,
    online_order,
    starting_rates,
    trials_of,
)
from flycircuit.parts.compose import Network
from flycircuit.parts.slots import is_top_k, streams
from flycircuit.rate.accuracy import check_in_spikes, is_trusted
from flycircuit.rate.rule_accuracy import check_rule_in_spikes, is_measured_rule
from flycircuit.rate.twins import TwinNetwork, Values, require_built_in, twins_of
from flycircuit.stimuli.rows import BLOCK, Rows, activity
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.resources import compiled, progress_bar, require_memory
from flycircuit.support.storage import Checkpoint

# Shares below exp(-60) change nothing in float32, but denormal ones slow BLAS a hundredfold.
_LEAST_EXPONENT = np.float32(-60)
_SAMPLE = 64  # trials at each end of training, on which the twin's error is judged


class BatchLearner:
    """A model's weights and biases as they learn, with the buffers that every step reuses."""

    def __init__(self, model: Model) -> None:
        self.circuit = model.circuit
        self.weights, self.biases = model.weights.copy(), model.biases.copy()
        self._absent = None if model.synapses.all() else ~model.synapses
        self._y = np.empty((0, len(self.weights)), np.float32)
        self._change = np.empty_like(self.weights)

    @property
    def learned(self) -> dict[str, np.ndarray]:
        return {"PN_KC.w": self.weights, "KC.b": self.biases}

    def step(self, x: np.ndarray, rate: float) -> None:
        circuit, plasticity = self.circuit, self.circuit.plasticity
        if len(x) > len(self._y):
            self._y = np.empty((len(x), len(self.weights)), np.float32)

        # Eq. 5. The softmax's denominator divides x, which is smaller than y.
        y = np.matmul(x, self.weights.T, out=self._y[: len(x)])
        _exponentiate(y, offsets(circuit, self.biases), circuit.learning.temperature)
        normaliser = 1 / (y @ np.ones(y.shape[1], np.float32))

        if plasticity.weights:  # eq. 3
            change = np.matmul(y.T, x * normaliser[:, None], out=self._change)
            if self._absent is not None:
                change[self._absent] = 0
            largest = _subtract_decay(change, self.weights)
            if largest != 0:
                _add_scaled(self.weights, change, np.float32(rate / largest))
            if plasticity.nonnegative:
                np.maximum(self.weights, 0, out=self.weights)
        if plasticity.biases:  # eq. 4, in logarithms so that exp(-b) cannot overflow
            log_ratio = np.log(normaliser @ y / len(x)) - self.biases
            self.biases += np.float32(rate) * np.expm1(np.minimum(log_ratio, np.float32(np.log(2))))


def learn_in_batches(
    model: Model, stimuli: Rows, run: TrainingRun, progress: bool
) -> tuple[dict[str, np.ndarray], int]:
    """Return the weights and biases after learning, and the number of trials that took."""
    batch = model.circuit.batch
    _require_softmax(model.circuit)
    (n_kc, n_pn), n_rows = model.weights.shape, len(stimuli.names)
    floats = n_rows * n_pn + min(batch.size, n_rows) * (n_kc + 2 * n_pn) + 7 * n_kc * n_pn
    require_memory(4 * floats, f"teaching {n_kc:,} KCs from {n_rows:,} rows in batches")
    x = activity(model.circuit, stimuli.table.values)
    starts = range(0, len(x), batch.size)
    epochs = 1 if run.partial else batch.epochs
    rates = batch.learning_rate * run.decay(epochs * len(starts))
    learner, done = BatchLearner(model), 0
    checkpoint = Checkpoint("batch", pack_model(model), x, run)
    if saved := checkpoint.load():
        learner.weights, learner.biases, done = saved["w"], saved["b"], int(saved["done"])
    with progress_bar("Learning in rates", epochs * len(x), "trial", progress) as bar:
        for epoch, order in enumerate(run.epochs(len(x), epochs)):
            for step, start in enumerate(starts, epoch * len(starts)):
                rows = order[start : start + batch.size]
                if step >= done:
                    with np.errstate(all="ignore"):  # the check below reports an overflow
                        learner.step(x[rows], rates[step])
                    state = {"w": learner.weights, "b": learner.biases, "done": step + 1}
                    checkpoint.save_if_due(state)
                bar.update(len(rows))
            check_convergence(learner.learned, "batch", (epoch + 1) * len(x))
    return learner.learned, epochs * len(x)


def _require_softmax(circuit: Circuit) -> None:
    """Refuse what the batch schedule cannot honour, since it takes a plain softmax for granted."""
    require_built_in(circuit, "the batch schedule", learning=True)
    scales = {"apl.gain": circuit.apl.gain, "apl.input_gain": circuit.apl.input_gain}
    scales["kc.inhibition_scale"] = per_kc(circuit, "inhibition_scale")
    if circuit.plasticity.biases:  # APL relays the spikes of eq. 4
        scales["kc.output_scale"] = per_kc(circuit, "output_scale")
    faults = [name for name, scale in scales.items() if np.any(scale != 1)]
    faults += ["apl.matching"] * bool(circuit.apl.matching)
    faults += ["learning.adaptation"] * bool(circuit.learning.adaptation)
    if faults:
        raise FlycircuitError(
            f"the batch schedule takes a plain softmax and cannot honour {faults[0]}; set "
            'plasticity.rate_schedule to "online"'
        )


def _exponentiate(u: np.ndarray, offsets: np.ndarray, temperature: float) -> None:
    """Turn u into exp((u + b - max(u + b)) / T), a few rows at a time so as to stay in cache."""
    for start in range(0, len(u), 64):
        rows = u[start : start + 64]
        rows += offsets
        _exponents(rows, rows.max(axis=1), np.float32(1 / temperature))
        np.exp(rows, out=rows)


@compiled()
def _exponents(drives: np.ndarray, tops: np.ndarray, coldness: np.float32) -> None:
    for row in range(len(drives)):
        values, top = drives[row], tops[row]
        for j in range(len(values)):
            exponent = (values[j] - top) * coldness
            values[j] = _LEAST_EXPONENT if exponent < _LEAST_EXPONENT else exponent


@compiled(fastmath={"reassoc", "contract"})
def _subtract_decay(hebbian: np.ndarray, weights: np.ndarray) -> np.float32:
    """Turn sum(y x) into sum(y (x - u w)), and return the size of its largest entry.

    sum(y u) is <sum(y x), w>, so u itself is not needed again.
    """
    sizes = np.zeros(weights.shape[1], np.float32)
    for j in range(len(weights)):
        change, w = hebbian[j], weights[j]
        decay = np.float32(0)
        for i in range(len(w)):
            decay += change[i] * w[i]
        for i in range(len(w)):
            change[i] -= decay * w[i]
            sizes[i] = max(sizes[i], abs(change[i]))
    return sizes.max()


@compiled()
def _add_scaled(weights: np.ndarray, change: np.ndarray, scale: np.float32) -> None:
    for j in range(len(weights)):
        for i in range(weights.shape[1]):
            weights[j, i] += scale * change[j, i]


def learn_online(
    model: Model, stimuli: Rows, run: TrainingRun, progress: bool
) -> tuple[dict[str, np.ndarray], int]:
    """Return all that is learned, by names such as "PN_KC.w", and the number of trials."""
    rule = twins_of(model.circuit, learning=True)["plasticity"]
    trials = trials_of(model, stimuli, "learning")
    network = describe(model, trials, learning=True)
    order = online_order(model.circuit, trials.count, run)
    rates = starting_rates(model.circuit, network.tables)
    is_measured = is_measured_rule(model, rates, stimuli, run, len(order))
    checkpoint = Checkpoint("online", pack_model(model), stimuli.table.values, run)
    with progress_bar("Learning in rates", len(order), "trial", progress) as bar:
        if isinstance(rule, type):
            learned = _learn_stream(rule, model, trials, network, order, checkpoint, bar)
        else:
            learner = _TrialLearner(rule, model, trials, network)
            learned = learner.train(order, run.decay(len(order)), checkpoint, bar)
            is_measured &= learner.trusts_cells  # a rule's twin was measured only with such cells
    learned = {n: v * model.synapses if n.startswith("PN_KC.") else v for n, v in learned.items()}
    if len(order) and not is_measured:
        check_rule_in_spikes(model, network, stimuli, run, learned, progress)
    return learned, len(order)


class _TrialLearner:
    """Runs a rule's twin that is a function of each trial's expected spikes.

    Those are a KC's y, because the rates are for each spike. Without adaptation, y is the softmax
    of eq. 5 times the total that APL allows.
    """

    def __init__(
        self, rule: Callable[..., Any], model: Model, trials: Trials, network: Network
    ) -> None:
        self.rule, self.model, self.trials, self.network = rule, model, trials, network
        self.rates = starting_rates(model.circuit, network.tables)
        self.trusts_cells = True  # until their twins need a check in spikes
        self._twins = TwinNetwork(model, trials)

    def train(
        self, order: np.ndarray, decay: np.ndarray, checkpoint: Checkpoint, bar: tqdm
    ) -> dict[str, Any]:
        dynamics, learned = self.trials.dynamics, checkpoint.load()
        done, (spikes, busiest) = int(learned.pop("done", 0)), learned.pop("fired", (0.0, 0.0))
        bar.update(done)
        start = deepcopy(self.network.values)  # which a user's twin may change in place
        totals: deque[float] = deque(maxlen=min(self.trials.count, len(order), _SAMPLE))
        for trial in range(done, len(order)):
            values = start | learned
            changed, y = self._step(values, order[: trial + 1], decay[trial])
            learned |= changed
            spikes, busiest = spikes + y.sum(), max(busiest, y.max())
            totals.append(y.sum())
            if trial + 1 in (totals.maxlen, len(order)):
                plastic_steps = dynamics.steps - self.trials.plastic_from
                check_saturation(busiest, dynamics, "learning", plastic_steps)
                recent = order[trial + 1 - len(totals) : trial + 1]
                self._require_accuracy(values, recent, float(np.mean(totals)))
            checkpoint.save_if_due(learned | {"done": trial + 1, "fired": (spikes, busiest)})
            bar.update()
        check_firing(len(order), spikes)
        return learned

    def _step(
        self, values: dict[str, Any], rows: np.ndarray, decay: float
    ) -> tuple[dict[str, Any], np.ndarray]:
        """Return what the last of the rows so far changes, and the KCs' spikes in its trial."""
        circuit, twins = self.model.circuit, self._twins
        values = values | {name: rate * decay for name, rate in self.rates.items()}
        heard = rows[-2:] if streams(circuit.parts) else rows[-1:]  # in a stream, a row lingers
        y = twins.counts(values, heard, self.trials.plastic_from)[-1]
        with np.errstate(over="ignore", invalid="ignore"):  # the check below reports it
            changed = _checked(self.rule(values, self.trials.frames(rows[-1:]), y), self.network)
            weights = changed.get("PN_KC.w", values["PN_KC.w"]) * self.model.synapses
        others = self.network.wiring.keys() - {"PN_KC"}  # whose mean effect is worked out only once
        if not twins.has_steady_form and others & {name.split(".")[0] for name in changed}:
            raise FlycircuitError("here a rule's twin may change no synapses but PN_KC's")
        changed["PN_KC.w"] = weights.clip(0) if circuit.plasticity.nonnegative else weights
        check_convergence(changed, "online", len(rows))
        return changed, y

    def _require_accuracy(self, values: Values, rows: np.ndarray, total: float) -> None:
        """Refuse cells' twins that are off, at the `values` learned so far, for these rows."""
        trials, twins = self.trials, self._twins
        edges = np.array([trials.plastic_from, trials.dynamics.steps])
        if not is_trusted(trials, values, total, edges, steady=twins.has_steady_form):
            self.trusts_cells = False
            sample = replace(trials, names=rows.tolist(), frames=lambda n: trials.frames(rows[n]))
            totals = twins.counts(values, rows, trials.plastic_from).sum(axis=1)
            check_in_spikes(self.model, sample, values, totals, edges)


def _learn_stream(
    rule: type,
    model: Model,
    trials: Trials,
    network: Network,
    order: np.ndarray,
    checkpoint: Checkpoint,
    bar: tqdm,
) -> dict[str, Any]:
    """Run a rule's Twin, which goes by the KCs' drives and so needs no expected spikes.

    A stream's rates never decay.
    """
    circuit = model.circuit
    if not (streams(circuit.parts) and is_top_k(circuit.parts)) or trials.plastic_from:
        raise FlycircuitError(
            "this rule's twin stands for the cells of streaming, with no online.delay or "
            "baseline; use the spiking engine"
        )
    learned = checkpoint.load()
    done = int(learned.pop("done", 0))
    bar.update(done)
    given = starting_rates(circuit, network.tables) | {"PN_KC.synapses": model.synapses}
    twin = rule(deepcopy(network.values) | learned | given, "PN_KC")
    twin.start()
    for first in range(done, len(order), BLOCK):
        rows = order[first : first + BLOCK]
        learned = _checked(twin.learn(trials.frames(rows)), network)
        check_convergence(learned, "online", first + len(rows))
        checkpoint.save_if_due(learned | {"done": first + len(rows)})
        bar.update(len(rows))
    return learned


def _checked(learned: Any, network: Network) -> dict[str, np.ndarray]:
    """Return what a rule's twin gave, once each variable has the shape of its group."""
    if not isinstance(learned, Mapping):
        raise FlycircuitError('a rule\'s twin must return its variables by name, as in {"KC.b": b}')
    checked = {}
    for name, value in learned.items():
        group, array = name.split(".")[0], np.asarray(value)
        if group in network.wiring:
            fits = array.shape in ((), network.wiring[group].shape)
        elif group in network.sizes:  # x is a row, and so may be what is worked out from it
            array = array.ravel() if array.ndim else array
            fits = array.size in (1, network.sizes[group])
        else:
            fits = True  # a note of the twin's own
        if not fits or array.dtype.kind not in "biuf":
            raise FlycircuitError(
                f"a rule's twin must give {name} as numbers: one for each cell of a population, "
                "or targets × sources for synapses"
            )
        checked[name] = array
    return checked
