import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from flycircuit import ITQ, SBWHD, FlycircuitError, HashSearch
from flycircuit.hashing.sbwhd import Parameters, pair_weights, spherical_loss, weights_of
from flycircuit.retrieval.scores import recall_curve, true_neighbours


def problem(seed):
    generator = np.random.default_rng(seed)
    z = generator.normal(size=(30, 5))
    distances = cdist(z[:6], z)
    near, far = pair_weights(distances, np.sort(distances)[:, 8])
    parameters = Parameters(generator.normal(size=(7, 5)), *generator.normal(size=(2, 7)))
    return parameters, (z, near, 20 * far, 2.0)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("part", Parameters._fields)
def test_gradients_match_finite_differences(seed, part):
    parameters, rest = problem(seed)
    start = getattr(parameters, part)

    def loss(values):
        return spherical_loss(parameters._replace(**{part: values.reshape(start.shape)}), *rest)[0]

    gradient = getattr(spherical_loss(parameters, *rest)[1], part).ravel()
    assert np.abs(gradient).max() > 1e-3
    assert gradient == pytest.approx(approx_fprime(start.ravel(), loss, 1e-7), abs=1e-5)


def test_the_loss_is_its_formula_pair_by_pair():
    parameters, (z, near, far, radius) = problem(0)
    f, total = z @ parameters.projections.T, 0
    w = weights_of(f, parameters.offsets, parameters.slopes)
    for i, j in np.ndindex(near.shape):
        d = np.sum(w[i] * (1 - np.tanh(f[i]) * np.tanh(f[j]))) / 2
        total += near[i, j] * np.log(1 + max(0, d - radius))
        total += far[i, j] * np.log(1 + 1 / max(radius, d))
    assert spherical_loss(parameters, z, near, far, radius)[0] == pytest.approx(total)
    assert (near.sum(), np.trace(near), np.vdot(near, far)) == pytest.approx((1, 0, 0))


def test_learning_beats_its_start_and_the_weights_help(digits):
    queries, database = digits[:200], digits[200:]
    truth = true_neighbours(database, queries, 16, "raw")

    def recall(hasher, weighting):
        ids = HashSearch(hasher, weighting=weighting).fit(database).search(queries, 16)[0]
        return recall_curve(ids, truth)[-1]

    hasher = SBWHD(24, n_steps=400, random_state=0).fit(database)
    assert hasher.losses_[-20:].mean() < hasher.losses_[:20].mean()
    assert hasher.bit_weights(queries).mean(axis=1) == pytest.approx(1, abs=1e-5)
    assert recall(hasher, "sbwhd") > recall(hasher, None) > recall(ITQ(24, random_state=0), None)


def test_no_bit_takes_most_of_the_weight(digits):
    hasher = SBWHD(48, radius=16, n_steps=200, learning_rate=0.05, random_state=0)
    assert np.median(hasher.fit(digits[:400]).bit_weights(digits[:400]).max(axis=1)) < 48 / 4


def test_the_units_of_the_data_do_not_matter(digits):
    codes = [SBWHD(16, n_steps=20, random_state=0).fit_transform(s * digits[:200]) for s in (1, 64)]
    assert np.mean(codes[0] == codes[1]) > 0.99


def test_too_many_bits_are_refused(digits):
    with pytest.raises(FlycircuitError, match="n_bits = 65 is too many"):
        SBWHD(65).fit(digits)
