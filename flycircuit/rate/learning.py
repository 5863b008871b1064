"""Learning without spikes, by either of two schedules.

The batch schedule is the SoftHash paper's: eqs. 3 to 5 on batches, with each step scaled to a set
largest change. The online schedule runs a rule's twin, which is the mean of what its spikes do.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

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
from flycircuit.parts.slots import is_top_k, streams
from flycircuit.parts.twin import Twin
from flycircuit.rate.accuracy import check_in_spikes, is_trusted
from flycircuit.rate.twins import TwinNetwork, require_built_in, twins_of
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
    """Return all that is learned, by names such as "PN_KC.w", and the number of trials.

    A KC's y is its expected spikes in the trial, because the rates are for each spike. Without
    adaptation, that is the softmax of eq. 5 times the total that APL allows.
    """
    circuit, step = model.circuit, twins_of(model.circuit, learning=True)["plasticity"]
    trials = trials_of(model, stimuli, "learning")
    network, first_step = describe(model, trials, learning=True), trials.plastic_from
    twins, order = TwinNetwork(model, trials), online_order(circuit, trials.count, run)
    starts, decay = starting_rates(circuit, network.tables), run.decay(len(order))
    checkpoint = Checkpoint("online", pack_model(model), stimuli.table.values, run)
    if isinstance(step, type):
        values = network.values | starts | {"PN_KC.synapses": model.synapses}
        return _learn_stream(step, values, trials, order, checkpoint, progress), len(order)
    learned = checkpoint.load()
    done, (spikes, busiest) = int(learned.pop("done", 0)), learned.pop("fired", (0.0, 0.0))
    others = network.wiring.keys() - {"PN_KC"}  # whose mean effect is worked out only once
    totals: deque[float] = deque(maxlen=min(trials.count, len(order), _SAMPLE))
    with progress_bar("Learning in rates", len(order) - done, "trial", progress) as bar:
        for trial in range(done, len(order)):
            values = network.values | learned | {n: r * decay[trial] for n, r in starts.items()}
            before = int(run.stream and trial > 0)  # in a stream, the last row lingers
            y = twins.counts(values, order[trial - before : trial + 1], first_step)[-1]
            x = trials.frames(order[trial : trial + 1])
            with np.errstate(over="ignore", invalid="ignore"):  # the check below reports it
                learned |= step(values, x, y)
                weights = learned.get("PN_KC.w", model.weights) * model.synapses
            if not twins.has_steady_form and others & {name.split(".")[0] for name in learned}:
                raise FlycircuitError("here a rule's twin may change no synapses but PN_KC's")
            learned["PN_KC.w"] = weights.clip(0) if circuit.plasticity.nonnegative else weights
            check_convergence(learned, "online", trial + 1)
            spikes, busiest = spikes + y.sum(), max(busiest, y.max())
            totals.append(y.sum())
            if trial + 1 in (totals.maxlen, len(order)):
                check_saturation(
                    busiest, trials.dynamics, "learning", trials.dynamics.steps - first_step
                )
                recent = order[trial + 1 - len(totals) : trial + 1]
                _require_accuracy(twins, values, recent, float(np.mean(totals)))
            checkpoint.save_if_due(learned | {"done": trial + 1, "fired": (spikes, busiest)})
            bar.update()
    for name in learned:
        if name.startswith("PN_KC."):
            learned[name] = learned[name] * model.synapses
    check_firing(len(order), spikes)
    return learned, len(order)


def _learn_stream(
    twin_type: type[Twin],
    values: dict[str, Any],
    trials: Trials,
    order: np.ndarray,
    checkpoint: Checkpoint,
    progress: bool,
) -> dict[str, np.ndarray]:
    """Run a rule's Twin, which goes by the KCs' drives and so needs no expected spikes."""
    parts = trials.circuit.parts
    if not (streams(parts) and is_top_k(parts)) or trials.plastic_from:
        raise FlycircuitError(
            "this rule's twin stands for the cells of streaming, with no online.delay or baseline; "
            "use the spiking engine"
        )
    learned = checkpoint.load()
    done = int(learned.pop("done", 0))
    twin = twin_type(values | learned, "PN_KC")
    twin.start()
    with progress_bar("Learning in rates", len(order) - done, "trial", progress) as bar:
        for first in range(done, len(order), BLOCK):
            rows = order[first : first + BLOCK]
            learned = twin.learn(trials.frames(rows))
            check_convergence(learned, "online", first + len(rows))
            checkpoint.save_if_due(learned | {"done": first + len(rows)})
            bar.update(len(rows))
    synapses = values["PN_KC.synapses"]
    return {n: v * synapses if n.startswith("PN_KC.") else v for n, v in learned.items()}


def _require_accuracy(
    twins: TwinNetwork, values: Mapping[str, Any], rows: np.ndarray, total: float
) -> None:
    """Refuse a twin that is off, at the `values` learned so far, for the trials of these rows."""
    trials = twins.trials
    edges = np.array([trials.plastic_from, trials.dynamics.steps])
    if not is_trusted(trials, values, total, edges, steady=twins.has_steady_form):
        sample = replace(trials, names=rows.tolist(), frames=lambda n: trials.frames(rows[n]))
        totals = twins.counts(values, rows, trials.plastic_from).sum(axis=1)
        check_in_spikes(twins.model, sample, values, totals, edges)
