"""The export to NIR, against NIR's published equations and against Norse."""

import numpy as np
import pytest
from sklearn.preprocessing import normalize

import flycircuit as fc
from flycircuit.analysis import overlap
from flycircuit.circuit.precision import integer_weights
from flycircuit.exporting import to_nir

nir = pytest.importorskip("nir")
K, STEPS = 32, 800


@pytest.fixture(scope="module")
def model(digits):
    circuit = fc.Circuit.load("streaming").replace({"kc.count": 600, "code.k": K})
    return fc.Model.from_circuit(circuit.replace({"wiring.claws": 20}), digits)


@pytest.fixture(scope="module")
def graph(model, tmp_path_factory):
    file = tmp_path_factory.mktemp("nir") / "stream.nir"
    to_nir(model, file)
    return nir.read(file)


def check_codes(step, graph, model, digits):
    """Ten streams of three rows run side by side, and the last two rows of each are read."""
    rows, window = digits[:30], round(graph.metadata["window"] / graph.metadata["dt"])
    phase, codes = np.full((10, 64), 0.5), []
    for x in normalize(rows).reshape(3, 10, 64):
        fired = []
        for _ in range(STEPS):
            spikes, phase = np.divmod(phase + x, 1)
            fired.append(step(spikes.astype(np.float32)))
        codes.append(np.any(fired[-window:], axis=0))
    codes = np.vstack(codes[1:])
    assert abs(codes.sum(axis=1).mean() - K) < 0.15 * K
    assert overlap(codes, fc.SoftHash.from_fitted(model).transform(rows[10:])).mean() > 0.9


def test_nirs_equations_give_the_code(graph, model, digits):
    nodes, dt = graph.nodes, graph.metadata["dt"]
    kc, (current, v, fired) = nodes["kc"], np.zeros((3, 10, 600))

    def step(spikes):
        feedback = fired @ nodes["kc_apl"].weight.T @ nodes["apl_kc"].weight.T
        arriving = spikes @ nodes["pn_kc"].weight.T + nodes["pn_kc"].bias + feedback
        current[:] += dt / kc.tau_syn * (kc.w_in * arriving - current)
        v[:] += dt / kc.tau_mem * (kc.v_leak - v + kc.r * current)
        fired[:] = v > kc.v_threshold
        v[fired > 0] = 0
        return fired > 0

    check_codes(step, graph, model, digits)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # Norse's and PyTorch's own
def test_norse_gives_the_code(graph, model, digits):
    norse, torch = pytest.importorskip("norse.torch"), pytest.importorskip("torch")
    network, state = norse.from_nir(graph, dt=float(graph.metadata["dt"])), None

    def step(spikes):
        nonlocal state
        with torch.no_grad():
            output, state = network(torch.from_numpy(spikes), state)
        return output.numpy() > 0

    check_codes(step, graph, model, digits)


def test_every_weight_is_an_integer_and_absent_synapses_are_zero(graph, model):
    assert {graph.nodes[n].weight.dtype.kind for n in ("pn_kc", "kc_apl", "apl_kc")} == {"i"}
    weights = graph.nodes["pn_kc"].weight
    assert not weights[~model.synapses].any()
    assert np.abs(weights).max() == 127
    assert np.std(weights * graph.metadata["weight_scale"] - model.weights) < 0.01


def test_two_bits_give_the_best_three_levels_for_a_gaussian():
    """Max (1960) gives them as 0 and ±1.224."""
    levels, scale = integer_weights(np.random.default_rng(0).normal(size=(300, 300)), 2)
    assert set(np.unique(levels)) == {-1, 0, 1}
    assert scale == pytest.approx(1.224, rel=0.05)


def test_what_the_graph_cannot_honour_is_refused(model, dense):
    attempts = [
        (dense, 8, "only the cells of `streaming`"),
        (model.replace({"apl.gain": 0}), 8, "cannot honour apl.gain"),
        (model, 1, "bits"),
        (model.circuit, 8, "takes a Model"),
    ]
    for source, bits, cause in attempts:
        with pytest.raises(fc.FlycircuitError, match=cause):
            to_nir(source, bits=bits)
