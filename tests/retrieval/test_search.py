import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from flycircuit import (
    ITQ,
    LSH,
    BioHash,
    FlycircuitError,
    FlyHash,
    HammingIndex,
    HashSearch,
    SoftHash,
    load_dataset,
)


@pytest.mark.parametrize("hasher", [SoftHash(200, 16, random_state=0), ITQ(16, random_state=0)])
def test_a_search_is_its_hasher_and_an_index_and_saves_whole(hasher, digits, tmp_path):
    search = HashSearch(hasher).fit(digits, names=[f"d{n}" for n in range(len(digits))])
    assert not hasattr(hasher, "n_features_in_")
    codes = search.hasher_.transform(digits)
    search.save(tmp_path / "index.npz")
    loaded = HashSearch.load(tmp_path / "index.npz")
    assert np.array_equal(loaded.search(digits[:5], 7), HammingIndex(codes).search(codes[:5], 7))
    assert loaded.neighbours("d3", 5) == search.neighbours("d3", 5)


def test_a_fitted_hasher_is_kept_as_it_is(digits):
    hasher = SoftHash(200, 16, random_state=0).fit(digits[:50])
    search = HashSearch(hasher).fit(digits)
    assert np.array_equal(search.hasher_.weights_, hasher.weights_)
    hasher.partial_fit(digits)
    assert not search.search(digits[:5], 1)[1].any()


def test_edge_cases_never_give_a_false_id(digits):
    search = HashSearch(FlyHash(random_state=0)).fit(digits[[0, 0, 0]], names=["a", "b", "apple"])
    assert search.search(digits[:1], 10)[0].tolist() == [[0, 1, 2]]
    assert search.search(digits[:0], 10)[0].shape == (0, 3)
    assert search.neighbours("Apple", 1) == [("a", 0)]
    assert search.neighbours("b", 10) == [("a", 0), ("apple", 0)]
    with pytest.raises(FlycircuitError, match="unknown name 'aple'; did you mean 'apple'"):
        search.neighbours("aple", 1)


def test_no_dense_matrix_of_items_is_held():
    x = np.random.default_rng(0).random((60_000, 8), np.float32)
    search = HashSearch(SoftHash(2000, 8, random_state=0).fit(x[:100])).fit(x[:100])
    search.search(x[:2], 2)  # compiles
    tracemalloc.start()
    search.fit(x).search(x[:2000], 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60_000 * 2000 / 2


def test_adding_is_as_if_all_had_been_fitted_at_once(digits, tmp_path):
    hasher, names = ITQ(16, random_state=0).fit(digits), [f"d{n}" for n in range(300)]
    whole = HashSearch(hasher).fit(digits[:300], names=names)
    HashSearch(hasher).fit(digits[:100], names=names[:100]).save(tmp_path / "index.npz")
    grown = HashSearch.load(tmp_path / "index.npz").add(digits[100:300], names=names[100:])
    assert np.array_equal(grown.search(digits[:9], 20), whole.search(digits[:9], 20))
    assert grown.neighbours("d250", 5) == whole.neighbours("d250", 5)


def test_items_with_no_name_go_by_their_ids(digits):
    search = HashSearch(FlyHash(random_state=0).fit(digits)).fit(digits[:2])
    assert search.add(digits[2:3]).names_ is None
    search.add(digits[3:4], names=["named"])
    search.index_.add(search.hasher_.transform(digits[3:4]))
    assert search.neighbours("named", 1) == [("4", 0)]
    assert search.add(load_dataset("digits").take(slice(2))).names_ == [*"012", "named", *"456"]


def test_a_faulty_item_adds_none(digits, monkeypatch):
    monkeypatch.setattr("flycircuit.retrieval.search._CHUNK", 2)
    search = HashSearch(FlyHash(random_state=0)).fit(digits[:2], names="ab")
    with pytest.raises(FlycircuitError, match="NaN"):
        search.add([*digits[:2], np.full(64, np.nan)], names="cde")
    assert (len(search.index_), search.names_) == (2, ["a", "b"])


@pytest.mark.parametrize("truth", ["unit", "raw"])
def test_the_score_is_that_of_a_search_by_brute_force(truth):
    x = np.random.default_rng(0).normal(size=(80, 12)) * np.linspace(1, 3, 80)[:, None]
    search = HashSearch(LSH(24, random_state=0)).fit(x[:10])
    shuffled = x[np.random.default_rng(3).permutation(80)]
    codes, own = search.hasher_.transform(shuffled), np.diag(np.full(80, np.inf))
    by_bits = cdist(codes, codes, "hamming") + own
    by_vectors = cdist(shuffled, shuffled, "cosine" if truth == "unit" else "euclidean") + own
    total = 0
    for query in range(30):
        found, true = (np.argsort(d[query], kind="stable")[:5] for d in (by_bits, by_vectors))
        hits = np.flatnonzero(np.isin(found, true))
        total += sum((n + 1) / (place + 1) for n, place in enumerate(hits)) / 5
    score = search.score(x, n_neighbours=5, n_queries=30, truth=truth, seed=3)
    assert score == pytest.approx(total / 30)
    assert len(search.index_) == 10
    with pytest.raises(FlycircuitError, match="below the number of rows"):
        search.score(x[:10])


def test_the_score_uses_the_weights(digits):
    search = HashSearch(ITQ(16, random_state=0), weighting="whrank").fit(digits[:400])
    assert search.score(digits[:400]) > search.set_params(weighting=None).score(digits[:400])


@pytest.mark.parametrize("kind", [SoftHash, BioHash])
def test_stale_codes_are_never_compared_with_new_ones(kind, digits, tmp_path):
    options = {"circuit": "streaming"} if kind is SoftHash else {"epochs": 1}
    hasher = kind(200, 8, random_state=0, **options).fit(digits[:100])
    search = HashSearch(hasher).fit(digits[:100])
    hasher.partial_fit(digits[100:300])  # the search has its own copy
    assert not search.search(digits[:100], 1)[1].any()
    search.hasher_.partial_fit(digits[100:300])
    for call in (lambda: search.search(digits[:1], 1), lambda: search.add(digits[:1])):
        with pytest.raises(FlycircuitError, match="their codes are stale"):
            call()
    with pytest.raises(FlycircuitError, match="their codes are stale"):
        search.save(tmp_path / "stale.npz")
    assert not HashSearch(search.hasher_).fit(digits[:100]).search(digits[:100], 1)[1].any()
