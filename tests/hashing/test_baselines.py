"""Each baseline against its own mathematics."""

import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from scipy.stats import special_ortho_group
from sklearn.preprocessing import normalize

from flycircuit import ITQ, LSH, SGH, BioHash, DenseFly, FlycircuitError, FlyHash, SpectralHash
from flycircuit.hashing.baselines import similarity_features


@pytest.mark.parametrize("angle", [0.3, 1.5, 2.8])
def test_lsh_bits_differ_with_probability_angle_over_pi(angle):
    x = [[1, 0], [np.cos(angle), np.sin(angle)]]
    a, b = LSH(20_000, center=False, random_state=0).fit_transform(x)
    assert np.mean(a != b) == pytest.approx(angle / np.pi, abs=0.012)


def test_centred_lsh_ignores_a_shift(digits):
    codes = [LSH(random_state=0).fit_transform(digits + shift) for shift in (0, 100)]
    assert np.mean(codes[0] != codes[1]) < 1e-4


@pytest.mark.parametrize(
    ("width", "sampling", "claws"), [(64, 0.1, 6), (5, 0.1, 1), (100, 0.29, 29)]
)
def test_flyhash_sums_a_share_of_the_inputs_and_keeps_the_top_k(width, sampling, claws):
    x = np.random.default_rng(0).integers(0, 255, (20, width))
    hasher = FlyHash(200, 9, sampling=sampling, random_state=0).fit(x)
    assert set(hasher.weights_.sum(axis=1)) == {claws}
    top = np.argsort(-x @ hasher.weights_.T, kind="stable")[:, :9]
    assert np.array_equal(hasher.transform(x).indices.reshape(20, 9), np.sort(top))


def test_densefly_thresholds_bernoulli_sums_of_the_centred_row(digits):
    hasher = DenseFly(random_state=0).fit(digits)
    assert hasher.weights_.mean() == pytest.approx(0.1, abs=0.004)
    sums = (digits - digits.mean(axis=1, keepdims=True)) @ hasher.weights_.T
    assert np.array_equal(hasher.transform(digits), sums >= 0)


@pytest.mark.parametrize("p", [2, 3, 4])
def test_a_biohash_step_is_krotov_and_hopfields(digits, p):
    hasher = BioHash(30, 5, p=p, epochs=0, random_state=0).fit(digits)
    w, x = hasher.weights_.astype(float), normalize(digits[:100])
    currents, change = x @ (np.sign(w) * np.abs(w) ** (p - 1)).T, np.zeros_like(w)
    ranked = np.argsort(-currents)
    assert np.array_equal(hasher.transform(x).indices.reshape(100, 5), np.sort(ranked[:, :5]))
    for row, order in enumerate(ranked):
        for kc, g in zip(order, (1, -0.4), strict=False):
            change[kc] += g * (x[row] - currents[row, kc] * w[kc])
    hasher.partial_fit(x)
    np.testing.assert_allclose(hasher.weights_, w + 0.04 * change / np.abs(change).max(), atol=1e-5)
    assert np.array_equal(hasher.wins_, np.bincount(ranked[:, 0], minlength=30))


def test_biohashs_winners_reach_unit_p_norm(digits):
    hasher = BioHash(10, 2, epochs=200, random_state=0).fit(digits)
    assert np.median(np.sum(hasher.weights_**4, axis=1)) == pytest.approx(1, abs=0.02)


def test_itqs_loss_is_the_quantisation_error_and_never_rises(digits):
    hasher = ITQ(16, n_iterations=200, random_state=0).fit(digits)
    assert np.diff(hasher.losses_).max() < 1e-3
    assert hasher.losses_[-1] < hasher.losses_[0] - 1
    v = (digits - digits.mean(axis=0)) @ hasher.weights_.T
    assert np.sum((np.sign(v) - v) ** 2) / len(v) == pytest.approx(hasher.losses_[-1], rel=1e-4)
    assert v.var(axis=0).sum() == pytest.approx(eigh(np.cov(digits.T))[0][-16:].sum(), rel=2e-3)


def test_itq_finds_the_corners_of_a_turned_square():
    generator = np.random.default_rng(0)
    corners = generator.choice([-1, 1], (400, 2))
    x = (corners + generator.normal(0, 0.1, (400, 2))) @ special_ortho_group.rvs(2, random_state=1)
    codes = ITQ(2, random_state=0).fit_transform(x)
    assert np.array_equal(cdist(codes, codes, "hamming"), cdist(corners, corners, "hamming"))
    with pytest.raises(FlycircuitError, match="n_bits = 3 is too many"):
        ITQ(3).fit(x)


def test_spectral_hashing_cuts_a_rectangles_long_side_three_times():
    x = np.random.default_rng(0).random((5000, 2)) * [3.5, 1]
    hasher = SpectralHash(4).fit(x)
    line = np.linspace(0.02, 0.98, 500)
    along, across = (np.outer(line, d) + o for d, o in (([3.5, 0], [0, 0.2]), ([0, 1], [0.2, 0])))
    assert np.diff(hasher.transform(along), axis=0).sum(axis=0).tolist() == [1, 2, 3, 0]
    assert np.diff(hasher.transform(across), axis=0).sum(axis=0).tolist() == [0, 0, 0, 1]


def test_sghs_features_give_the_similarity_at_its_ends():
    p = similarity_features(np.array([[1.0, 0], [-1, 0]]))
    np.testing.assert_allclose(p[0] @ p.T - 1, 2 * np.exp([0, -4 / 2]) - 1, atol=1e-12)


def test_sghs_one_bit_is_the_top_eigenvector_of_the_full_similarity(digits):
    hasher = SGH(1, n_anchors=20, random_state=0).fit(digits[:400])
    x = normalize(digits[:400] - digits[:400].mean(axis=0))
    distances = cdist(x, hasher.anchors_, "sqeuclidean")
    k = np.exp(-distances / (2 * distances.mean()))
    k -= k.mean(axis=0)
    similarity = 2 * (np.sinh(1) * x @ x.T + np.cosh(1)) / np.e - 1
    w = eigh(k.T @ similarity @ k, k.T @ k + 1e-6 * np.eye(20))[1][:, -1]
    assert np.mean(hasher.transform(digits[:400])[:, 0] == (k @ w >= 0)) in (0, 1)


def test_sghs_bits_approach_the_similarity(digits):
    x = normalize(digits[:400] - digits[:400].mean(axis=0))

    def error(hasher):
        signs = 2.0 * hasher.fit_transform(digits[:400]) - 1
        return np.std(signs @ signs.T / 16 - (2 * np.exp(-cdist(x, x, "sqeuclidean") / 2) - 1))

    assert error(SGH(16, random_state=0)) < 0.75 * error(LSH(16, random_state=0))


def test_uncentred_sgh_sees_only_a_rows_direction(digits):
    hashers = (SGH(16, center=center, random_state=0).fit(digits[:300]) for center in (False, True))
    same = [np.array_equal(h.transform(digits), h.transform(4 * digits)) for h in hashers]
    assert same == [True, False]
