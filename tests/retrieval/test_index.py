import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_matrix, csr_matrix

from flycircuit import FlycircuitError, HammingIndex
from flycircuit.retrieval.index import BLOCK


def brute_force(items, queries, n):
    distances = np.array([np.sum(items != query, axis=1) for query in queries])
    ids = np.argsort(distances, kind="stable")[:, :n]
    return ids, np.take_along_axis(distances, ids, 1)


def draw_codes(generator, n, width, kind):
    """Bits that are used very unevenly, as KCs are, so that both kinds of list occur."""
    keys = generator.random((n, width)) ** generator.choice([1, 0.01], width)
    if kind == "k of m":
        return keys.argsort().argsort() >= width - max(1, width // 9)
    return keys > {"dense": 0.5, "rare": 0.9999, "any size": generator.random((n, 1))}[kind]


@given(
    seed=st.integers(0, 999),
    n_items=st.sampled_from([1, 2, 63, 64, 65, 700, BLOCK, BLOCK + 1, 2 * BLOCK + 70]),
    width=st.sampled_from([1, 7, 15, 16, 17, 64, 129, 300]),
    kind=st.sampled_from(["k of m", "dense", "rare", "any size"]),
    query_kind=st.sampled_from([None, "any size"]),
    n=st.sampled_from([1, 2, 10, 100, 10**6]),
    form=st.sampled_from([np.asarray, csr_matrix, coo_matrix, lambda codes: 2 * codes - 1]),
    split=st.floats(0, 1),
)
@pytest.mark.parametrize("jobs", [1, 2, 3])
def test_search_is_brute_force(jobs, seed, n_items, width, kind, query_kind, n, form, split):
    generator = np.random.default_rng([seed, jobs])
    items = draw_codes(generator, n_items, width, kind)
    queries = np.vstack([draw_codes(generator, 3, width, query_kind or kind), items[-1]])
    first, second = np.split(items, [int(split * n_items)])
    found = HammingIndex(form(first)).add(form(second)).search(form(queries), n, jobs=jobs)
    assert np.array_equal(found, brute_force(items, queries, n))


def test_identical_codes_come_in_order_of_id():
    ids, distances = HammingIndex(np.ones((BLOCK + 5, 8))).search(np.ones((1, 8)), 4)
    assert (ids.tolist(), distances.tolist()) == ([[0, 1, 2, 3]], [[0, 0, 0, 0]])


def test_nothing_to_find_or_to_ask_gives_empty_results():
    index = HammingIndex(np.eye(3))
    assert index.search(np.empty((0, 3)), 2)[0].shape == index.search([], 2)[1].shape == (0, 2)
    assert HammingIndex().search(np.eye(3), 2)[0].shape == (3, 0)


@pytest.mark.parametrize("width", [5, 255, 256, 70_000])
def test_a_saved_index_finds_the_same_and_can_grow(width, tmp_path):
    items = np.random.default_rng(0).random((40, width)) < 0.3
    items[0] = True
    HammingIndex(items[:30]).save(tmp_path / "index")
    found = HammingIndex.load(tmp_path / "index").add(items[30:]).search(items[:3], 40)
    assert np.array_equal(found, brute_force(items, items[:3], 40))


def test_bad_codes_are_named_and_leave_the_index_as_it_was():
    index = HammingIndex(np.eye(3))
    with pytest.raises(FlycircuitError, match=r"must be binary, but one holds 0\.5"):
        index.add(np.vstack([np.ones((BLOCK, 3)), [0, 0.5, 1]]))
    with pytest.raises(FlycircuitError, match="have 4 bits, but those of the index have 3"):
        index.search(np.eye(4), 1)
    with pytest.raises(FlycircuitError, match="number of neighbours"):
        index.search(np.eye(3), 0)
    assert len(index) == 3
