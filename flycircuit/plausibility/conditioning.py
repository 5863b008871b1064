"""Pair an odour with dopamine, as Hige et al. (2015) and Lin et al. (2014) did."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from flycircuit.circuit import Model
from flycircuit.circuit.cells import per_cell
from flycircuit.circuit.protocol import Protocol
from flycircuit.errors import unknown
from flycircuit.spiking.output import mbon_responses

PAIRINGS = ("paired", "unpaired", "backward")
TESTS = 3  # trials of each odour, before and after
ODOUR, WINDOW = 1.0, 1.4  # s that an odour lasts, and in which the MBON's spikes count


def condition(
    model: Model, trained: np.ndarray, other: np.ndarray, seed: int, pairing: str = "paired"
) -> np.ndarray:
    """The MBON's mean spikes, before and after one pairing (rows), to the two odours (columns).

    Paired pulses begin 0.2 s into the odour, and backward ones end 0.5 s before it. Unpaired ones
    begin 4.8 s into it, long after its end. The fly's trials were far apart, so each begins at
    rest: only the MBON's weights carry over, and not the PNs' depression or any eligibility.
    """
    if pairing not in PAIRINGS:
        raise unknown("pairing", pairing, PAIRINGS)
    train = (model.circuit.mbon.pulses - 1) * model.circuit.mbon.period
    first = {"paired": 0.2, "unpaired": 4.8, "backward": -0.5 - train}[pairing]
    tests = [("trained", trained), ("other", other)] * TESTS
    protocol = Protocol(
        [*tests, ("training", trained), *tests],
        baseline=f"{max(0.3, -first)} s",
        duration=ODOUR,
        after=f"{max(WINDOW, first + train + 0.3) - ODOUR} s",
    )
    dopamine = [None] * len(tests) + [first] + [None] * len(tests)
    taught = per_cell(model.circuit, "mbon", "valence").argmax()  # by punishment
    spikes = mbon_responses(model, protocol, seed, WINDOW, dopamine)[:, taught]
    return np.delete(spikes, len(tests)).reshape(2, TESTS, 2).mean(axis=1)


def familiarise(model: Model, odours: Sequence[Any], seed: int, times: int = 10) -> np.ndarray:
    """The spikes of the MBON that tells novelty at each meeting, summed over odours.

    Each odour meets a naive MBON, with noise of its own.
    """
    compartment, spikes = per_cell(model.circuit, "mbon", "novelty").argmax(), np.zeros(times)
    for own, odour in enumerate(odours, start=seed * len(odours)):
        protocol = Protocol([odour], repeats=times, duration=ODOUR, after=WINDOW - ODOUR)
        spikes += mbon_responses(model, protocol, own, WINDOW)[:, compartment]
    return spikes


def falls(responses: np.ndarray) -> np.ndarray:
    """By how many percent the responses to each odour fell, over several results of `condition`."""
    before, after = np.mean(responses, axis=0)
    return 100 * (1 - after / np.where(before > 0, before, np.nan))


def draw_tasks(odours: np.ndarray, count: int, seed: int) -> dict[str, list[np.ndarray]]:
    """Pairs of a trained odour and another, from `count` random triples (a, b, c).

    As in Lin et al., the similar pair is a 4:1 mixture of a and b against the 1:4 mixture, and the
    dissimilar pair is that 4:1 mixture against c.
    """
    generator = np.random.default_rng(seed)
    triples = [odours[generator.choice(len(odours), 3, replace=False)] for _ in range(count)]
    shares = {
        "pure": [[1, 0, 0], [0, 1, 0]],
        "similar": [[0.8, 0.2, 0], [0.2, 0.8, 0]],
        "dissimilar": [[0.8, 0.2, 0], [0, 0, 1]],
    }
    return {task: [own @ triple for triple in triples] for task, own in shares.items()}


def condition_all(
    model: Model, pairs: list[np.ndarray], seed: int, pairing: str = "paired", jobs: int = 1
) -> np.ndarray:
    """`condition` on a naive MBON for each pair, with noise of its own."""
    runs = enumerate(pairs, start=seed * len(pairs))
    work = (delayed(condition)(model, *pair, own, pairing) for own, pair in runs)
    return np.array(Parallel(jobs, backend="threading")(work))  # each waits for a process
