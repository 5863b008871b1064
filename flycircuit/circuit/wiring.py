"""Draw a circuit's synapses, and their weights and biases before any learning."""

import numpy as np

from flycircuit.circuit.cells import cell_count, pn_count
from flycircuit.circuit.connectome import shuffled_pns
from flycircuit.circuit.description import Circuit
from flycircuit.circuit.parameters import WIRING_FILES, WIRING_SOURCES
from flycircuit.circuit.table import note
from flycircuit.errors import FlycircuitError
from flycircuit.memory import require_memory
from flycircuit.parts.part import Projection


def draw_wiring(circuit: Circuit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which synapses exist and their weights, both KCs × PNs, and the KCs' biases."""
    wiring, shape = circuit.wiring, (circuit.kc.count, pn_count(circuit))
    # A stream each, so that a change to the claws leaves the weights and biases as they were.
    for_claws, for_weights, for_biases = np.random.default_rng(wiring.seed).spawn(3)
    sizes = _random(circuit, for_claws) if wiring.pattern == "random" else _measured(circuit)
    synapses = sizes > 0
    note(*(WIRING_SOURCES if circuit.connectome else WIRING_FILES))  # read as the circuit loaded

    if wiring.weights == "normal":
        weights = for_weights.standard_normal(shape, dtype=np.float32)
    elif wiring.weights == "uniform":
        weights = 2 * for_weights.random(shape, dtype=np.float32) - 1
    elif wiring.weights == "positive":
        weights = for_weights.random(shape, dtype=np.float32)
    elif wiring.weights == "equal":  # unit norm, which eq. 6 preserves
        weights = (synapses.sum(axis=1, keepdims=True).clip(1) ** -0.5).astype(
            np.float32
        ) * synapses
    else:  # one scale for all, at which the mean squared norm of a KC with input is 1
        weights = sizes / np.float32(np.sqrt(np.square(sizes).sum() / synapses.any(axis=1).sum()))
    if circuit.plasticity.nonnegative:
        weights = np.abs(weights)
    weights[~synapses] = 0

    biases = np.zeros(circuit.kc.count, dtype=np.float32)
    if wiring.biases == "uniform":
        biases -= for_biases.random(circuit.kc.count, dtype=np.float32)
    return synapses, weights, biases


def draw_projections(circuit: Circuit) -> dict[str, np.ndarray]:
    """Which synapses each added projection has, targets × sources. Each has a stream to itself."""
    wiring = {}
    for name, part in circuit.parts.items():
        if isinstance(part, Projection):
            shape = cell_count(circuit, part.target), cell_count(circuit, part.source)
            require_memory(9 * shape[0] * shape[1], f"wiring {name}")
            generator = np.random.default_rng([circuit.wiring.seed, *name.lower().encode()])
            wiring[name] = generator.random(shape) < getattr(circuit, name.lower()).probability
    return wiring


def _random(circuit: Circuit, generator: np.random.Generator) -> np.ndarray:
    n_pn = pn_count(circuit)
    claws = circuit.wiring.claws or n_pn
    if claws > n_pn:
        raise FlycircuitError(f"wiring.claws is {claws}, but there are only {n_pn} PNs")
    ordered = np.broadcast_to(np.arange(n_pn) < claws, (circuit.kc.count, n_pn))
    return np.ascontiguousarray(generator.permuted(ordered, axis=1) if claws < n_pn else ordered)


def _measured(circuit: Circuit) -> np.ndarray:
    """The synapses of each edge. In a shuffle they stay with the KC."""
    connectome, wiring = circuit.connectome, circuit.wiring
    assert connectome is not None
    pre = shuffled_pns(connectome, wiring.seed) if wiring.pattern == "shuffled" else connectome.pre
    sizes = np.zeros((circuit.kc.count, pn_count(circuit)), np.float32)
    sizes[connectome.post, pre] = connectome.synapses
    return sizes
