"""What Poisson PNs do to x, as the KCs' input filter sees it."""

from collections.abc import Iterable, Iterator

import numpy as np

from flycircuit.circuit.dynamics import check_pn_rates, resolve
from flycircuit.circuit.keys import row_keys
from flycircuit.circuit.model import Model
from flycircuit.circuit.table import note
from flycircuit.errors import FlycircuitError


def counted(model: Model, blocks: Iterable[np.ndarray], seed: int) -> Iterator[np.ndarray]:
    """Each block of PN activity, as estimated from the spikes that each PN fires in a window.

    A window of 2 tau has the variance of an exponential filter of tau, and one of 4 tau that of a
    stream's two filters. A PN fires at most once in a step, so its count is binomial. Each row
    draws its noise from its own values.
    """
    circuit, readout = model.circuit, resolve(model, "readout")
    note("readout.tau")
    if circuit.pn.firing != "poisson":
        raise FlycircuitError(
            'spike-count noise is that of Poisson PNs; set pn.firing to "poisson"'
        )
    window = (4 if readout.window else 2) * readout.tau
    steps, per_step = round(window / readout.dt) - 1, circuit.pn.gain * readout.dt
    for x in blocks:
        check_pn_rates(circuit, x)
        chances, counts = np.minimum(np.abs(x) * per_step, 1), np.empty_like(x)
        for row, key in enumerate(row_keys(seed, x)):
            counts[row] = np.random.default_rng(int(key)).binomial(steps, chances[row])
        yield np.copysign(counts, x) / np.float32(steps * per_step)
