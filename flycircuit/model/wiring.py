"""Draw a circuit's synapses, and their weights and biases before any learning.

Some glomeruli are excited by many odours, so that their KCs would answer them all. Two settings
make up for it: `wiring.compensation` weakens their synapses, and `apl.matching` inhibits their KCs.
"""

import numpy as np

from flycircuit.circuit.cells import cell_count, cell_ids, pn_count, pn_glomeruli
from flycircuit.circuit.circuit import Circuit
from flycircuit.circuit.connectome import shuffled_pns
from flycircuit.circuit.schema import WIRING_FILES, WIRING_SOURCES, Tables, note
from flycircuit.data.odours import door
from flycircuit.parts.part import Projection
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.resources import require_memory
from flycircuit.support.validators import in_cell_order

_BASE_EXCITATION = 0.3  # of the mean, since a glomerulus that no odour excites has active PNs


def draw_wiring(circuit: Circuit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return which synapses exist and their weights, both KCs × PNs, and the KCs' biases."""
    wiring, shape = circuit.wiring, (circuit.kc.count, pn_count(circuit))
    # A stream each, so that a change to the claws leaves the weights and biases as they were.
    for_claws, for_weights, for_biases = np.random.default_rng(vars(wiring)["seed"]).spawn(3)
    is_random = wiring.pattern == "random"
    sizes = _random_claws(circuit, for_claws) if is_random else _synapse_counts(circuit)
    synapses = sizes > 0
    note(*(WIRING_SOURCES if circuit.connectome else WIRING_FILES))  # read as the circuit loaded

    if wiring.weights == "normal":
        weights = for_weights.standard_normal(shape, dtype=np.float32)
    elif wiring.weights == "uniform":
        weights = 2 * for_weights.random(shape, dtype=np.float32) - 1
    elif wiring.weights == "positive":
        weights = for_weights.random(shape, dtype=np.float32)
    elif wiring.weights == "equal":  # unit norm, which eq. 6 preserves
        claws = synapses.sum(axis=1, keepdims=True).clip(1)
        weights = (claws**-0.5).astype(np.float32) * synapses
    elif wiring.weights == "balanced":
        weights = sizes.astype(np.float32)
    else:  # one scale for all, at which the mean squared norm of a KC with input is 1
        weights = sizes / np.float32(np.sqrt(np.square(sizes).sum() / synapses.any(axis=1).sum()))
    if wiring.weights != "synapses" and wiring.weight_sd:  # measured weights have their own spread
        spread = wiring.weight_sd * for_weights.standard_normal(shape, dtype=np.float32)
        weights *= np.exp(spread - wiring.weight_sd**2 / 2)
    if wiring.weights == "balanced":
        weights = _balanced(weights)
    if wiring.compensation:
        weights *= compensated_weights(circuit)
    if weights.min() < 0 and circuit.plasticity.nonnegative:
        weights = np.abs(weights)
    weights[~synapses] = 0

    biases = np.zeros(circuit.kc.count, dtype=np.float32)
    if wiring.biases == "uniform":
        biases -= for_biases.random(circuit.kc.count, dtype=np.float32)
    if wiring.bias_sd:  # cut off, or a few KCs would have no threshold left
        biases += wiring.bias_sd * for_biases.standard_normal(len(biases), np.float32).clip(-2, 2)
    is_drawn = wiring.weights not in ("equal", "synapses", "balanced") or wiring.biases != "zero"
    is_spread = wiring.bias_sd or (wiring.weights != "synapses" and wiring.weight_sd)
    if is_drawn or is_spread or (is_random and not synapses.all()):
        note("wiring.seed")
    return synapses, weights, biases


def draw_projections(circuit: Circuit) -> dict[str, np.ndarray]:
    """Draw the synapses of each added projection, targets × sources, from a stream of its own."""
    wiring = {name: matrix != 0 for name, matrix in given_weights(circuit).items()}
    for name, part in circuit.parts.items():
        if isinstance(part, Projection) and name not in wiring:
            shape = cell_count(circuit, part.target), cell_count(circuit, part.source)
            require_memory(9 * shape[0] * shape[1], f"wiring {name}")
            probability = getattr(circuit, name.lower()).probability
            seed = circuit.wiring.seed if 0 < probability < 1 else 0
            generator = np.random.default_rng([seed, *name.lower().encode()])
            wiring[name] = generator.random(shape) < probability
    return wiring


def given_weights(circuit: Circuit) -> dict[str, np.ndarray]:
    """Return the weights of each projection that was given a matrix, as targets × sources."""
    weights = {}
    for name, part in circuit.parts.items():
        if isinstance(part, Projection) and part.matrix is not None:
            ends = part.target, part.source
            targets, sources = (cell_count(circuit, end) for end in ends)
            if part.matrix.shape != (targets, sources):
                raise FlycircuitError(
                    f"the matrix of {name} has shape {part.matrix.shape}, but it needs a row for "
                    f"each of {targets:,} {part.target} cells, and a column for each of "
                    f"{sources:,} {part.source} cells"
                )
            ids = (cell_ids(circuit, end) for end in ends)
            weights[name] = in_cell_order(f"the matrix of {name}", part.matrix, *ids)
    return weights


def compensated_weights(circuit: Tables) -> np.ndarray:
    """Return a factor for each PN's weights."""
    return _usual_excitation(circuit, "wiring.compensation") ** -circuit.wiring.compensation


def matched_inhibition(circuit: Tables, weights: np.ndarray) -> np.ndarray | float:
    """Return a factor for each KC's inhibition: a power of its usual excitation, with mean 1."""
    if not circuit.apl.matching:
        return 1.0
    usual = weights.clip(0).astype(float) @ _usual_excitation(circuit, "apl.matching")
    powers = usual**circuit.apl.matching
    return powers / powers.mean() if powers.any() else 1.0


def _usual_excitation(circuit: Tables, setting: str) -> np.ndarray:
    """Return how much DoOR's odours excite each PN, where 1 is average or unknown."""
    odours = door()
    means = odours.values.clip(0).mean(axis=0)
    known = dict(zip(map(str.casefold, odours.columns or ()), means / means.mean(), strict=True))
    glomeruli = [name.casefold() for name in pn_glomeruli(circuit)]
    if known.keys().isdisjoint(glomeruli):
        raise FlycircuitError(
            f"{setting} needs DoOR's glomeruli in input.glomeruli; or set it to 0"
        )
    excitation = np.array([known.get(name, 1.0) for name in glomeruli], np.float32)
    return (excitation + _BASE_EXCITATION) / (1 + _BASE_EXCITATION)


def _random_claws(circuit: Circuit, generator: np.random.Generator) -> np.ndarray:
    n_pn = pn_count(circuit)
    claws = circuit.wiring.claws or n_pn
    if claws > n_pn:
        raise FlycircuitError(f"wiring.claws is {claws}, but there are only {n_pn} PNs")
    counts = np.full((circuit.kc.count, 1), claws)
    if deviation := circuit.wiring.claws_sd:
        counts = generator.normal(counts, deviation).round().clip(min(2, claws), n_pn)
    ordered = np.arange(n_pn) < counts
    return ordered if ordered.all() else generator.permuted(ordered, axis=1)


def _balanced(weights: np.ndarray) -> np.ndarray:
    """Scale each KC so that its sum times its norm is that of six equal claws at unit norm.

    With equal sums, KCs with few claws would answer most odours, and even single PN spikes. With
    equal norms, those with many would. Halfway, the number of claws matters little.
    """
    products = weights.sum(axis=1, keepdims=True) * np.linalg.norm(weights, axis=1, keepdims=True)
    return weights / np.sqrt(products / np.float32(6**0.5)).clip(1e-30)


def _synapse_counts(circuit: Circuit) -> np.ndarray:
    """Return the connectome's synapses as KCs × PNs. In a shuffle they stay with the KC."""
    connectome, wiring = circuit.connectome, circuit.wiring
    assert connectome is not None
    pre = shuffled_pns(connectome, wiring.seed) if wiring.pattern == "shuffled" else connectome.pre
    sizes = np.zeros((circuit.kc.count, pn_count(circuit)), np.float32)
    sizes[connectome.post, pre] = connectome.synapses
    return sizes
