import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.linear_model import Ridge
from sklearn.metrics import mutual_info_score
from sklearn.preprocessing import normalize

import flycircuit as fc
from flycircuit import FlycircuitError, HammingIndex, HashSearch
from flycircuit.cli import main
from flycircuit.retrieval.scores import average_precision, true_neighbours
from flycircuit.retrieval.weightings import WhRank, mutual_information

CASES = [
    (fc.LSH(32, random_state=0), "whrank"),
    (fc.SpectralHash(32), "whrank"),
    (fc.LSH(32, random_state=0), "qrank"),
    (fc.SBWHD(24, n_steps=200, random_state=0), "sbwhd"),
    (fc.SoftHash(600, 16, random_state=0), "decoder"),
    (fc.FlyHash(600, 16, random_state=0), "decoder"),
]


@st.composite
def searches(draw):
    """Few bits make long runs of ties, and many items make several blocks."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_items, width = draw(st.sampled_from([1, 7, 300, 9000])), draw(st.integers(1, 70))
    density, n_queries = draw(st.floats(0, 1)), draw(st.sampled_from([1, 3, 66]))
    items, queries = (generator.random((n, width)) < density for n in (n_items, n_queries))
    return items, queries, generator.normal(size=queries.shape), draw(st.integers(1, 400))


def brute_force(items, queries, weights):
    return np.array([(items != query) @ w for query, w in zip(queries, weights, strict=True)])


@given(searches())
def test_the_full_ranking_is_that_of_brute_force(search):
    items, queries, weights, count = search
    ids, distances = HammingIndex(items).search(queries, count, weights=weights, jobs=2)
    every = brute_force(items, queries, weights)
    assert np.allclose(distances, np.sort(every)[:, :count], atol=1e-5)
    assert np.allclose(distances, np.take_along_axis(every, ids, 1), atol=1e-5)
    assert np.diff(np.sort(ids)).all()


def test_a_late_tie_is_found_among_codes_of_odd_and_even_sizes():
    items = [[1, 1, 1, 1]] + [[1, 0, 0, 0]] * 100 + [[0, 1, 0, 0]]
    ids, _ = HammingIndex(items).search([[0, 0, 0, 0]], 1, weights=[2, 1, 1, 1], ranking="ties")
    assert ids.tolist() == [[101]]


@given(searches())
def test_the_tie_ranking_never_passes_a_nearer_item_and_orders_all_ties(search):
    items, queries, weights, count = search
    ids, distances = HammingIndex(items).search(queries, count, weights=weights, ranking="ties")
    plain, weighted = (brute_force(items, queries, w) for w in (np.ones_like(weights), weights))
    assert np.array_equal(distances, np.sort(plain)[:, :count])
    assert np.array_equal(distances, np.take_along_axis(plain, ids, 1))
    best = np.lexsort((weighted, plain))[:, :count]
    assert np.allclose(*(np.take_along_axis(weighted, own, 1) for own in (ids, best)), atol=1e-5)
    assert np.diff(np.sort(ids)).all()


@given(searches(), st.floats(1e-6, 1e6), st.sampled_from(["full", "ties"]))
def test_uniform_weights_give_the_plain_ranking(search, weight, ranking):
    items, queries, _, count = search
    index, weights = HammingIndex(items), np.full(items.shape[1], weight)
    found = index.search(queries, count, weights=weights, ranking=ranking)
    assert np.array_equal(found[0], index.search(queries, count)[0])


def test_items_added_later_are_weighted_too():
    index = HammingIndex([[1, 0]])
    assert index.search([[1, 1]], 5, weights=[1, 3])[0].tolist() == [[0]]
    assert index.add([[0, 1]]).search([[1, 1]], 5, weights=[1, 3])[0].tolist() == [[1, 0]]


@pytest.mark.parametrize(("hasher", "weighting"), CASES)
def test_weights_help_and_are_saved_without_the_vectors(hasher, weighting, digits, tmp_path):
    queries, database = digits[:200], digits[200:]
    truth = true_neighbours(database, queries, 20, "unit" if weighting == "decoder" else "raw")
    HashSearch(hasher, weighting=weighting).fit(database).save(tmp_path / "index.npz")
    search, scores = HashSearch.load(tmp_path / "index.npz"), []
    for change in ({"ranking": "full"}, {"ranking": "ties"}, {"weighting": None}):
        scores.append(average_precision(search.set_params(**change).search(queries, 20)[0], truth))
    assert min(scores[:2]) > scores[2]
    with np.load(tmp_path / "index.npz") as stored:
        assert database.shape not in [values.shape for values in stored.values()]


def test_the_decoder_ranks_as_one_linear_output_neuron(digits):
    rows = np.tile(digits, (5, 1))  # more than a block
    search = HashSearch(fc.SoftHash(200, 8, random_state=0).fit(digits), weighting="decoder")
    codes = search.fit(rows).hasher_.transform(rows).toarray().astype(float)
    scores = normalize(digits[:9]) @ Ridge(1.0).fit(codes, normalize(rows)).predict(codes).T
    ids, distances = search.search(digits[:9], 30)
    assert np.allclose(np.take_along_axis(scores, ids, 1), -np.sort(-scores)[:, :30], atol=1e-4)
    assert np.ptp(distances + np.take_along_axis(scores, ids, 1), axis=1).max() < 1e-4


def test_the_decoder_reads_codes_from_spikes(dense, digits):
    rows, hasher = digits[:150], fc.SpikingSoftHash.from_fitted(dense, k=16)
    search, truth = (
        HashSearch(hasher, weighting="decoder").fit(rows),
        true_neighbours(rows, rows, 9),
    )
    weighted = average_precision(search.search(rows, 9)[0], truth)
    assert weighted > average_precision(search.set_params(weighting=None).search(rows, 9)[0], truth)


def test_whrank_is_the_log_odds_of_keeping_a_bit(digits):
    hasher = fc.LSH(4, random_state=0).fit(digits)
    f, codes = (digits[:5] - hasher.mean_) @ hasher.weights_.T, hasher.transform(digits[:5])
    positive = norm.sf(0, f + 2, 30)
    kept = np.where(codes, positive, 1 - positive)
    weights = WhRank(np.full(4, 2), np.full(4, 30)).weights(hasher, digits[:5], codes)
    assert np.allclose(weights, np.log(kept / (1 - kept)), atol=1e-4)


def test_mutual_information_is_scikit_learns(digits):
    bits = digits[:, :6] > 3
    expected = [[mutual_info_score(a, b) for a in bits.T] for b in bits.T]
    assert np.allclose(mutual_information(bits), expected)


@pytest.mark.parametrize("weighting", ["whrank", "qrank", "decoder"])
@pytest.mark.filterwarnings("error")
def test_identical_rows_can_be_weighted(weighting):
    search = HashSearch(fc.LSH(8, random_state=0), weighting=weighting).fit(np.ones((30, 3)))
    assert search.search([[1, 2, 3]], 3)[0].tolist() == [[0, 1, 2]]


def test_each_misuse_is_named(digits):
    plain = HashSearch(fc.LSH()).fit(digits[:9], names="abcdefghi")
    attempts = {
        "needs dense bits": lambda: HashSearch(fc.FlyHash(), weighting="qrank").fit(digits),
        "needs an SBWHD": lambda: HashSearch(fc.ITQ(), weighting="sbwhd").fit(digits),
        "did you mean 'whrank'": lambda: HashSearch(fc.ITQ(), weighting="wrank").fit(digits),
        "unknown ranking": lambda: HashSearch(fc.ITQ(), ranking="tie").fit(digits),
        "no 'qrank' weights": lambda: plain.set_params(weighting="qrank").search(digits, 1),
        "need the vector of 'a'": lambda: plain.neighbours("a", 1),
        "NaN": lambda: HammingIndex([[1]]).search([[1]], 1, weights=[np.nan]),
        "of shape": lambda: HammingIndex([[1]]).search([[1]], 1, weights=[1, 2]),
    }
    for cause, attempt in attempts.items():
        with pytest.raises(FlycircuitError, match=cause):
            attempt()


def test_the_command_uses_the_saved_weights(tmp_path, capsys):
    def found(*arguments):
        assert main(["search", *arguments, "--query", "7"]) == 0
        return next(line for line in capsys.readouterr().out.splitlines() if line.startswith("7:"))

    given, folder = ("--input", "digits", "--limit", "200"), str(tmp_path)
    first = found(*given, "--set", "kc.count=200", "--weighting", "decoder", "--out", folder)
    assert found(folder, *given) == first != found(folder, "--weighting", "none")
    assert main(["search", folder, "--query", "7"]) == 1
    assert "give it with --input" in capsys.readouterr().err
