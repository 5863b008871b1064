import numpy as np
import pytest

from flycircuit import FlycircuitError, SoftHash
from flycircuit.rate.codes import counted


@pytest.fixture
def poisson(dense):
    return dense.replace({"pn.firing": "poisson", "readout.tau": "20 ms"})


def test_noise_has_the_filters_variance_and_is_independent_between_rows(poisson):
    x = np.tile(np.float32([0.2, -0.05, 0, 0]), (4000, 1))
    x[:, 3] = np.arange(4000) * 1e-9  # rows that differ at all get their own noise
    noisy = next(counted(poisson, [x], seed=0))[:, :3]
    p, kept = np.abs(x[0, :3]), 1 - 0.5 / 20
    np.testing.assert_allclose(noisy.mean(axis=0), x[0, :3], atol=0.003)
    # The trace jumps by 1 / (gain tau) with chance p at each step, and then decays.
    np.testing.assert_allclose(noisy.var(axis=0), p * (1 - p) / 40**2 / (1 - kept**2), rtol=0.08)
    assert abs(np.corrcoef(noisy[1:, 0], noisy[:-1, 0])[0, 1]) < 0.06


def test_a_rows_noise_follows_the_seed_and_not_its_place(poisson, digits, tmp_path):
    hasher = SoftHash.from_fitted(poisson, noise=True, random_state=1)
    codes = hasher.transform(digits[:9]).toarray()
    assert np.array_equal(hasher.transform(digits[8:2:-1]).toarray(), codes[8:2:-1])
    hasher.save(tmp_path / "model.npz")
    assert np.array_equal(
        SoftHash.load(tmp_path / "model.npz").transform(digits[:9]).toarray(), codes
    )
    assert (hasher.set_params(random_state=2).transform(digits[:9]).toarray() != codes).any(1).all()


def test_regular_pns_have_no_such_noise(dense, digits):
    with pytest.raises(FlycircuitError, match="that of Poisson PNs"):
        SoftHash.from_fitted(dense, noise=True).transform(digits[:2])
