"""A copy of a built-in part, under another name and in another layout, is as good as the part."""

import dataclasses
import re

import numpy as np
import pytest

from flycircuit import Circuit, FlycircuitError, Model, SoftHash, expected_counts, simulate, train
from flycircuit.parts import KC, Neuron, streaming
from flycircuit.parts.slots import BUILT_IN, streams


def squeezed(value):
    """Without the spaces around operators, in any text that the value holds."""
    if isinstance(value, str):
        return re.sub(r" *([-+*/=<>]) *", r"\1", value)
    if isinstance(value, dict):
        return {key: squeezed(inner) for key, inner in value.items()}
    if isinstance(value, tuple):
        return tuple(map(squeezed, value))
    return copied(value) if dataclasses.is_dataclass(value) else value


def copied(part):
    texts = ("equations", "start", "each_step", "constants", "threshold", "reset", "events")
    texts += ("on_pre", "on_post", "adds", "neuron", "synapse")
    changes = {name: squeezed(getattr(part, name)) for name in texts if hasattr(part, name)}
    return part.replace(**changes, name=f"my {part.name}")


@pytest.mark.parametrize("name", ["fly", "adult", "softhash", "streaming"])
def test_a_circuit_of_copies_gives_the_same_in_both_engines(name, digits):
    circuit = Circuit.load(name).replace({"kc.count": 600})
    parts = {slot: copied(part) for slot, part in (BUILT_IN | dict(circuit.parts)).items()}
    assert all(parts[slot].twin for slot in ("pn", "kc", "apl", "plasticity"))
    stimuli = digits[:8] if name.startswith("s") else ["ethyl acetate", "2-heptanone"]

    def results(circuit):
        model = Model.from_circuit(circuit, stimuli)
        learned = train(model, stimuli, engine="rate")
        counts = (engine(model, stimuli) for engine in (expected_counts, simulate))
        return next(counts), next(counts).counts(), learned.weights, learned.biases

    shipped, mine = results(circuit), results(circuit.with_parts(**parts))
    assert shipped[1].sum() > 100
    assert all(map(np.array_equal, shipped, mine))


def test_a_hasher_takes_copies(digits):
    circuits = Circuit.load("softhash"), Circuit.load("softhash").with_parts(kc=copied(KC))
    codes = [SoftHash(200, 8, circuit=c, epochs=1).fit_transform(digits[:50]) for c in circuits]
    assert codes[0].nnz == 400 and not (codes[0] != codes[1]).nnz


def test_a_changed_line_loses_the_twin_but_not_what_is_declared():
    slower = {**streaming.APL.constants, "clearance": "0.5 * regime.apl_step * code.k / apl.window"}
    apl = streaming.APL.replace(constants=slower)
    assert (apl.twin, apl.precision) == (None, "double")
    assert streams(Circuit.load("streaming").with_parts(apl=apl).parts)


def test_a_declaration_is_checked():
    with pytest.raises(FlycircuitError, match="did you mean 'runs_freely'"):
        Neuron("level : 1", declares="run_freely")
    with pytest.raises(FlycircuitError, match="needs the parameter window"):
        Neuron("level : 1", declares="runs_freely")


def test_only_a_code_needs_k_kcs(odours):
    small = Circuit.load("fly").replace({"kc.count": 50})
    assert Model.from_circuit(small, odours).drives(odours).shape == (110, 50)
    for hasher in (
        SoftHash(circuit=small).fit,
        SoftHash.from_fitted(train(small, odours)).transform,
    ):
        with pytest.raises(FlycircuitError, match="k = 100 exceeds n_kc = 50"):
            hasher(odours)
