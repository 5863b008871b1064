import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from flycircuit.retrieval import scores
from flycircuit.retrieval.scores import split_queries, true_neighbours


@given(st.permutations(range(12)), st.permutations(range(12)), st.integers(1, 12))
def test_each_score_is_its_definition(found, ranking, r):
    truth = ranking[:r]
    hits = [i for i in range(1, r + 1) if found[i - 1] in truth]
    total = sum(len(set(found[:i]) & set(truth)) / i for i in hits)
    prefix = np.mean([len(set(found[:i]) & set(truth[:i])) / i for i in range(1, r + 1)])
    recall = [len(set(found[:i]) & set(truth)) / r for i in range(1, 13)]
    both = [found, found], [truth, truth]
    assert scores.average_precision(*both) == pytest.approx(total / r)
    assert scores.average_precision_of_hits(*both) == pytest.approx(total / max(len(hits), 1))
    assert scores.prefix_score(*both) == pytest.approx(prefix)
    assert scores.recall_curve(*both) == pytest.approx(recall)


def test_rel_score_gives_the_papers_worked_example():
    true_ranks = [1, 2, 3, 7, 4, 6, 5, None, 10, 8]  # of the words that its Fig. 9 finds
    assert scores.rel_score(true_ranks, range(1, 11)) == pytest.approx(0.970, abs=0.001)


def test_spearman_gives_ties_their_mean_rank():
    expected = np.corrcoef([1.5, 1.5, 3, 4], [1, 3, 2, 4])[0, 1]
    assert scores.spearman([0, 0, 5, 70], [1, 3, 2, 9]) == pytest.approx(expected)
    assert np.isnan(scores.spearman([1, 1], [1, 2]))


@pytest.mark.parametrize(("truth", "metric"), [("raw", "euclidean"), ("unit", "cosine")])
def test_the_truths_are_exact(truth, metric):
    queries, database = np.split(np.random.default_rng(0).integers(256, size=(5005, 20)), [5])
    distances = cdist(queries, database, metric)
    found = np.take_along_axis(distances, true_neighbours(database, queries, 30, truth), 1)
    np.testing.assert_allclose(found, np.sort(distances)[:, :30], rtol=1e-5)


def test_queries_come_evenly_from_the_classes_and_the_rest_is_shuffled():
    labels = np.repeat(np.arange(10), 100)
    queries, database = split_queries(labels, 50)
    assert set(np.bincount(labels[queries])) == {5}
    assert sorted([*queries, *database]) == list(range(1000))
    assert abs(np.corrcoef(labels[database], range(950))[0, 1]) < 0.1


def test_a_repeated_id_is_no_new_hit():
    with pytest.raises(ValueError, match="occurs twice"):
        scores.average_precision([[1, 1, 1]], [[1, 2, 3]])
    with pytest.raises(ValueError, match="occurs twice"):
        scores.rel_score("aaa", "abc")
