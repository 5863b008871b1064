"""The plain online step: a rule's twin after each trial, which is the mean of what spikes do."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit.dynamics import check_saturation
from flycircuit.circuit.inputs import as_rows
from flycircuit.circuit.model import Model, pack_model
from flycircuit.circuit.schedule import (
    Spell,
    check_convergence,
    check_firing,
    online_order,
    starting_rates,
)
from flycircuit.circuit.trials import Trials, trials_of
from flycircuit.network import describe
from flycircuit.progress import progress_bar
from flycircuit.rate.accuracy import check_in_spikes, is_trusted
from flycircuit.rate.twins import count_from, twins_of
from flycircuit.resuming import Checkpoint

_SAMPLE = 64  # trials at each end of training, on which the twin's error is judged


def learn_online(
    model: Model, stimuli: ArrayLike, spell: Spell, progress: bool
) -> tuple[dict[str, np.ndarray], int]:
    """All that is learned, by names such as "PN_KC.w", and the trials that took.

    A KC's y is its expected spikes in the trial, because the rates are for each spike. Without
    adaptation, that is the softmax of eq. 5 times the total that APL allows.
    """
    circuit, step = model.circuit, twins_of(model.circuit, learning=True)["plasticity"]
    trials = trials_of(model, stimuli, "learning")
    network, first_step = describe(model, trials, learning=True), trials.plastic_from
    order = online_order(circuit, trials.count, spell)
    starts, decay = starting_rates(circuit, network.tables), spell.decay(len(order))
    checkpoint = Checkpoint("online", pack_model(model), as_rows(stimuli), spell)
    learned = checkpoint.load()
    done, (spikes, busiest) = int(learned.pop("done", 0)), learned.pop("fired", (0.0, 0.0))
    totals: deque[float] = deque(maxlen=min(trials.count, len(order), _SAMPLE))
    with progress_bar("Learning in rates", len(order) - done, "trial", progress) as bar:
        for trial in range(done, len(order)):
            values = network.values | learned | {n: r * decay[trial] for n, r in starts.items()}
            before = int(spell.stream and trial > 0)  # in a stream, the last row lingers
            x = trials.frames(order[trial - before : trial + 1])
            x, y = x[-1:], count_from(first_step, trials, values, x)[-1]
            with np.errstate(over="ignore", invalid="ignore"):  # the check below reports it
                learned |= step(values, x, y)
                weights = learned.get("PN_KC.w", model.weights) * model.synapses
            learned["PN_KC.w"] = weights.clip(0) if circuit.plasticity.nonnegative else weights
            check_convergence(learned, "online", trial + 1)
            spikes, busiest = spikes + y.sum(), max(busiest, y.max())
            totals.append(y.sum())
            if trial + 1 in (totals.maxlen, len(order)):
                check_saturation(
                    busiest, trials.dynamics, "learning", trials.dynamics.steps - first_step
                )
                recent = order[trial + 1 - len(totals) : trial + 1]
                _require_accuracy(model, trials, values, recent, float(np.mean(totals)))
            checkpoint.save_if_due(learned | {"done": trial + 1, "fired": (spikes, busiest)})
            bar.update()
    for name in learned:
        if name.startswith("PN_KC."):
            learned[name] = learned[name] * model.synapses
    check_firing(len(order), spikes)
    return learned, len(order)


def _require_accuracy(
    model: Model, trials: Trials, values: Mapping[str, Any], rows: np.ndarray, total: float
) -> None:
    """Refuse a twin that is off, at the `values` learned so far, for the trials of these rows."""
    edges = np.array([trials.plastic_from, trials.dynamics.steps])
    if not is_trusted(trials, values, total, edges, steady=True):
        x = trials.frames(rows)
        sample = replace(trials, names=rows.tolist(), frames=x.__getitem__)
        totals = count_from(trials.plastic_from, sample, values, x).sum(axis=1)
        check_in_spikes(model, sample, values, totals, edges)
