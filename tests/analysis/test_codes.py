import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr, spearmanr

from flycircuit import FlycircuitError, analysis


def k_of_m(rows, k, m, seed=0):
    return np.random.default_rng(seed).permuted(np.tile(np.arange(m) < k, (rows, 1)), axis=1)


def test_random_codes_have_the_values_of_chance():
    codes, other, inputs = k_of_m(600, 10, 50), k_of_m(600, 10, 50, 1), k_of_m(600, 9, 30, 2)
    row = analysis.compare_codes({"a": codes}, inputs, 60, reference=other, repeats={"a": other})
    row = row.loc["a"]
    assert row["overlap"] == pytest.approx(10 / 50, abs=0.02)
    assert row["reliability"] == pytest.approx(0, abs=0.025)
    assert row["similarity_preservation"] == pytest.approx(0, abs=0.01)
    assert row["stimulus_correlation"] == pytest.approx(0, abs=0.002)
    assert row["population_sparseness"] == pytest.approx((1 - 10 / 50) / (1 - 1 / 50))
    assert row["lifetime_sparseness"] == pytest.approx((1 - 10 / 50) / (1 - 1 / 600))
    assert row["dimensionality"] == pytest.approx(1 / (1 / 49 + 1 / 600), rel=0.03)
    p, harmonic = 60 / 599, np.sum(1 / np.arange(1, 61))
    assert row["retrieval_score"] == pytest.approx(p**2 + p * (1 - p) * harmonic / 60, rel=0.15)
    assert row[["active_kcs", "silent_trials", "unused_kcs"]].tolist() == [10, 0, 0]


def test_the_inputs_themselves_are_a_perfect_code():
    inputs = np.random.default_rng(0).random((50, 8))
    assert analysis.retrieval_score(3 * inputs, inputs, 5) == 1
    assert analysis.similarity_preservation(3 * inputs, inputs) == pytest.approx(1)


def test_ties_gain_nothing_from_sorted_or_tied_inputs():
    inputs = np.repeat(np.eye(20), 20, axis=0)
    assert analysis.retrieval_score(np.ones((400, 3)), inputs, 19) < 0.03
    assert analysis.retrieval_score(np.ones((400, 3)), np.ones((400, 3)), 19) < 0.03


@given(st.integers(0, 999))
def test_analyses_match_their_definitions_on_dense_and_sparse_counts(seed):
    generator = np.random.default_rng(seed)
    a, b, c = generator.poisson(2, (3, 12, 30)).astype(np.uint8) * 20
    inputs = generator.normal(size=(12, 5))
    values = np.linalg.eigvalsh(np.cov(a.T))
    pairs = (a, b), (a, c), (b, c)
    r = np.mean([[pearsonr(*rows)[0] for rows in zip(p, q, strict=True)] for p, q in pairs], axis=0)
    sparseness = (1 - a.mean(axis=1) ** 2 / np.mean((a / 1) ** 2, axis=1)) / (1 - 1 / 30)
    rho = spearmanr(pdist(a, "cosine"), pdist(inputs, "cosine")).statistic
    for codes in (a, csr_matrix(a)):
        assert analysis.dimensionality(codes) == pytest.approx(
            values.sum() ** 2 / (values @ values)
        )
        np.testing.assert_allclose(analysis.reliability(codes, b, c), r, atol=1e-12)
        np.testing.assert_allclose(analysis.population_sparseness(codes), sparseness)
        np.testing.assert_allclose(analysis.lifetime_sparseness(codes.T), sparseness)
        np.testing.assert_allclose(analysis.stimulus_correlations(codes), np.corrcoef(a))
        assert analysis.similarity_preservation(codes, inputs) == pytest.approx(rho, abs=0.002)


def test_silence_is_undefined_and_counted_and_never_a_zero():
    codes, inputs = np.array([[1, 0, 0], [0, 0, 0], [1, 0, 0]]), np.eye(3) + 0.1
    table = analysis.compare_codes({"a": codes, "none": 0 * codes}, inputs, 1, repeats={"a": codes})
    defined = ["population_sparseness", "stimulus_correlation", "reliability", "dimensionality"]
    assert table.loc["a", defined].tolist() == pytest.approx([1, 1, 1, 1])
    assert table.loc["none", defined].isna().all()
    assert table["silent_trials"].tolist() == [1, 3]
    assert table["unused_kcs"].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("analyse", "cause"),
    [
        (lambda: analysis.dimensionality([[np.nan, 1], [1, 2]]), "For latencies"),
        (lambda: analysis.population_sparseness([[-1, 1]]), "never negative"),
        (lambda: analysis.population_sparseness([1, 0]), "one row for each"),
        (lambda: analysis.reliability([[1, 0]]), "two or more"),
        (lambda: analysis.reliability([[1, 0]], [[1, 0, 0]]), "cannot be compared"),
        (lambda: analysis.retrieval_score(np.eye(3), np.eye(4), 1), "3 codes for 4 inputs"),
        (lambda: analysis.retrieval_score(np.eye(3), np.eye(3), 3), "below the number of rows"),
        (lambda: analysis.stimulus_correlations(csr_matrix((70_000, 2000))), "2 to 10,000"),
    ],
)
def test_faulty_codes_get_one_line(analyse, cause):
    with pytest.raises(FlycircuitError, match=cause):
        analyse()


def test_labels_in_another_order_are_never_paired_by_position():
    names = ["pear", "fig", "apple", "lime"]
    inputs = pd.DataFrame(np.random.default_rng(0).random((4, 6)), names)
    codes = xr.DataArray(inputs * (inputs > 0.3), dims=("stimulus", "cell"))
    grouped = codes.groupby("stimulus").mean()  # which sorts the names
    attempts = [
        lambda: analysis.similarity_preservation(grouped, inputs),
        lambda: analysis.retrieval_score(grouped, inputs, 1),
        lambda: analysis.compare_codes({"a": grouped}, inputs, 1),
        lambda: analysis.overlap(grouped.T, codes),
        lambda: analysis.reliability(codes, codes, grouped),
        lambda: analysis.overlap(codes[:, ::-1], codes),
        lambda: analysis.reliability(inputs.iloc[:, ::-1], inputs),
    ]
    for attempt in attempts:
        with pytest.raises(FlycircuitError, match="labels are in different orders"):
            attempt()
    assert analysis.overlap(grouped.sel(stimulus=names), codes).tolist() == [1, 1, 1, 1]
    assert analysis.overlap(grouped.to_numpy(), codes).min() < 1
