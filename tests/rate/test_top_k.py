import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycircuit import Circuit, Model, SoftHash
from flycircuit.rate.codes import top_k_codes


@given(st.integers(0, 999), st.integers(1, 400), st.floats(0, 1), st.sampled_from([0, 1, 6]))
def test_top_k_is_a_stable_sort(seed, n_kc, share, decimals):
    k = max(1, int(share * n_kc))
    drives = np.random.default_rng(seed).normal(size=(5, n_kc)).round(decimals).astype(np.float32)
    identity, offsets = np.eye(n_kc, dtype=np.float32), np.zeros(n_kc, np.float32)
    codes = top_k_codes([drives[:2], drives[2:]], 5, identity, offsets, k)
    expected = np.sort(np.argsort(-drives, axis=1, kind="stable")[:, :k], axis=1)
    assert np.array_equal(codes.indices.reshape(5, k), expected)


@pytest.mark.parametrize("name", ["fly", "flywire"])
def test_a_rows_code_is_the_same_in_any_batch(name, odours):
    hasher = SoftHash.from_fitted(Model.from_circuit(Circuit.load(name), odours))
    together = hasher.transform(odours).toarray()
    for size in (1, 7):
        apart = [hasher.transform(odours[n : n + size]).toarray() for n in range(0, 110, size)]
        assert np.array_equal(np.vstack(apart), together)
