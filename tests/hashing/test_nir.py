"""The export to NIR, against NIR's published equations and in Norse and snnTorch."""

import numpy as np
import pytest
from sklearn.preprocessing import normalize

import flycircuit as fc
from flycircuit.hashing.nir import to_nir
from flycircuit.model.model import integer_weights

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
    top = fc.SoftHash.from_fitted(model).transform(rows[10:]).toarray() > 0
    assert codes[top].mean() >= 0.95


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


def test_the_graph_has_the_scale_that_snntorch_requires(graph, model):
    kc = graph.nodes["kc"]
    assert (graph.metadata["dt"], graph.metadata["model_dt"]) == (1e-4, model.circuit.simulation.dt)
    np.testing.assert_allclose([kc.r, kc.w_in], [kc.tau_mem / 1e-4, kc.tau_syn / 1e-4], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # the simulators' and PyTorch's own
@pytest.mark.parametrize("saved", [False, True])  # a file changes the order of the nodes
@pytest.mark.parametrize("simulator", ["norse.torch", "snntorch.import_nir"])
def test_other_simulators_give_the_code(simulator, saved, graph, model, digits):
    module, torch = pytest.importorskip(simulator), pytest.importorskip("torch")
    graph, state = graph if saved else to_nir(model), None
    if simulator == "norse.torch":
        network = module.from_nir(graph, dt=float(graph.metadata["dt"]))
    else:
        network = module.import_from_nir(graph)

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
