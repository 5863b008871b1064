import numpy as np
import pytest
from sklearn.preprocessing import normalize

from flycircuit import HashSearch, Model, SoftHash, SpikingSoftHash
from flycircuit.retrieval.scores import average_precision, true_neighbours


def test_the_defaults_are_the_papers_softhash_2(digits):
    circuit = SoftHash(random_state=0).fit(digits[:10]).model_.circuit
    assert (circuit.kc.count, circuit.learning.temperature) == (2000, 10)
    assert (circuit.batch.size, circuit.batch.epochs, circuit.batch.learning_rate) == (
        1024,
        20,
        0.04,
    )
    assert circuit.wiring.weights == "normal"


def test_one_fit_gives_the_top_k_for_every_k(digits):
    hasher = SoftHash(300, random_state=0).fit(digits)
    drives = normalize(digits[:50]) @ hasher.weights_.T + hasher.biases_
    for k in (1, 17, 300):
        codes = hasher.set_params(k=k).transform(digits[:50])
        assert np.array_equal(codes.indices.reshape(50, k), np.sort(np.argsort(-drives)[:, :k]))


def test_weights_learned_from_spikes_retrieve_better(digits):
    queries, database = np.split(digits, [200])
    truth = true_neighbours(database, queries, 50)

    def score(hasher):
        search = HashSearch(SoftHash.from_fitted(hasher.fit(database))).fit(database)
        return average_precision(search.search(queries, 50)[0], truth)

    untrained = score(SoftHash(600, 32, epochs=0, random_state=0))
    assert score(SpikingSoftHash(600, 32, random_state=0)) > untrained + 0.02


@pytest.mark.parametrize("kind", [SoftHash, SpikingSoftHash])
def test_partial_fit_goes_on_from_a_file_of_either_engine(kind, dense, digits, tmp_path):
    dense.save(tmp_path / "start.npz")
    direct, resumed = (kind.load(tmp_path / "start.npz").partial_fit(digits[:20]) for _ in range(2))
    resumed.save(tmp_path / "half.npz")
    resumed = kind.load(tmp_path / "half.npz").partial_fit(digits[20:40])
    assert np.array_equal(direct.partial_fit(digits[20:40]).weights_, resumed.weights_)
    assert not np.array_equal(resumed.weights_, Model.load(tmp_path / "half.npz").weights)
    assert [spell["trials"] for spell in resumed.model_.history] == [20, 20]


def test_arguments_set_after_a_fit_reach_the_model(dense, digits):
    blocked = dense.circuit.replace({"apl.gain": 0})
    assert SpikingSoftHash.from_fitted(dense, circuit=blocked).model_.circuit == blocked
    hasher = SoftHash(600, 32, random_state=1).fit(digits[:50]).set_params(circuit=blocked, k=8)
    assert (hasher.model_.circuit.apl.gain, hasher.model_.circuit.code.k) == (0, 8)
