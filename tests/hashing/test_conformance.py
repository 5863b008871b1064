"""One contract for every hasher."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

import flycircuit as fc
from flycircuit.hashing import HASHERS

FOR_DIGITS = [
    fc.SoftHash(600, 32),
    fc.SpikingSoftHash(600, 32),
    fc.FlyHash(600, 32),
    fc.BioHash(600, 32, epochs=3),
    fc.DenseFly(200),
    fc.LSH(100),
    fc.ITQ(32),
    fc.SpectralHash(32),
    fc.SGH(32, n_anchors=100),
    fc.SBWHD(32, n_steps=40),
]
TINY = [
    fc.SoftHash(20, 3),
    # Each width and sign of scikit-learn's data is another network to compile.
    pytest.param(fc.SpikingSoftHash(20, 3), marks=pytest.mark.slow),
    pytest.param(fc.SpikingSoftHash(20, 3, circuit="streaming"), marks=pytest.mark.slow),
    fc.FlyHash(20, 3),
    fc.BioHash(20, 3, epochs=2),
    fc.DenseFly(20),
    fc.LSH(8),
    fc.ITQ(2),
    fc.SpectralHash(8),
    fc.SGH(8),
    fc.SBWHD(2, n_steps=4),
]
NEED_A_NORM = (fc.SoftHash, fc.SpikingSoftHash, fc.BioHash)
CANNOT_APPLY = dict.fromkeys(
    [
        "check_estimators_dtypes",
        *(f"check_estimator_sparse_{kind}" for kind in ("array", "matrix", "tag")),
    ],
    "its data have an all-zero row, with no norm",
)
IN_ORDER = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "in a stream, a row's code depends a little on the row before",
)


def name(hasher):
    return type(hasher).__name__


def bits(codes):
    return csr_matrix(codes, dtype=bool).toarray()


@pytest.fixture(scope="module", params=FOR_DIGITS, ids=name)
def fitted(request, digits):
    return clone(request.param).set_params(random_state=0).fit(digits[:300])


def test_every_hasher_is_here():
    assert {name(hasher) for hasher in FOR_DIGITS} == set(HASHERS)


@pytest.mark.filterwarnings("ignore::flycircuit.FlycircuitWarning")
@pytest.mark.parametrize("hasher", TINY, ids=name)
def test_scikit_learns_own_checks(hasher):
    excused = CANNOT_APPLY if isinstance(hasher, NEED_A_NORM) else {}
    if getattr(hasher, "circuit", None) == "streaming":
        excused = excused | IN_ORDER
    results = check_estimator(hasher, expected_failed_checks=excused, on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 35


def test_near_rows_get_near_codes(fitted, digits):
    rows = digits[300:400]
    near = np.abs(rows + np.random.default_rng(0).normal(0, 0.5, rows.shape))
    codes, moved = bits(fitted.transform(rows)), bits(fitted.transform(near))
    assert np.mean(codes != moved) < 0.3 * np.mean(codes != np.roll(codes, 1, axis=0))


def test_a_seed_fixes_the_codes(fitted, digits):
    again = clone(fitted).fit(digits[:300])
    assert np.array_equal(bits(again.transform(digits[:9])), bits(fitted.transform(digits[:9])))


def test_dtype_and_layout_do_not_matter(fitted, digits):
    rows = digits[:9]
    codes = bits(fitted.transform(rows.astype(np.float32)))
    strided = np.repeat(rows, 2, axis=1)[:, ::2]
    for form in (rows.astype(np.uint8), rows, np.asfortranarray(rows), strided, rows.tolist()):
        assert np.array_equal(bits(fitted.transform(form)), codes)
    assert np.array_equal(bits(fitted.transform(pd.DataFrame(rows))), codes)


def test_a_saved_hasher_gives_the_same_codes(fitted, digits, tmp_path):
    fitted.save(tmp_path / "modèle 1.npz")
    for copy in (type(fitted).load(tmp_path / "modèle 1.npz"), pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(bits(copy.transform(digits[:9])), bits(fitted.transform(digits[:9])))
    other = fc.ITQ if name(fitted) == "LSH" else fc.LSH
    with pytest.raises(fc.FlycircuitError, match="holds a"):
        other.load(tmp_path / "modèle 1.npz")


def test_bad_input_gets_one_line(fitted, digits):
    faulty = digits[:40].copy()
    faulty[3, 7] = np.nan
    attempts = [
        (fitted.transform, faulty, "row 3, column 7"),
        (clone(fitted).fit, faulty, "row 3, column 7"),
        (fitted.transform, digits[:4, :10], "10 features"),
        (fitted.transform, digits[0], "Reshape your data"),
    ]
    for method, rows, cause in attempts:
        with pytest.raises(fc.FlycircuitError, match=cause) as raised:
            method(rows)
        assert "\n" not in str(raised.value)
    with pytest.raises(NotFittedError):
        clone(fitted).transform(digits[:4])


@pytest.mark.parametrize("kind", [fc.SoftHash, fc.SpikingSoftHash, fc.FlyHash, fc.BioHash])
def test_k_cannot_exceed_n_kc(kind, digits):
    with pytest.raises(fc.FlycircuitError, match="k = 11 exceeds n_kc = 10"):
        kind(10, 11).fit(digits)


def test_a_failed_fit_changes_nothing(fitted, digits):
    codes, fresh = bits(fitted.transform(digits[:3])), clone(fitted)
    for hasher in (fitted, fresh):
        with pytest.raises(fc.FlycircuitError):
            hasher.fit(np.full((40, 40), np.nan))
    assert np.array_equal(bits(fitted.transform(digits[:3])), codes)
    assert not hasattr(fresh, "n_features_in_")


def test_an_hdf5_dataset_goes_wherever_an_array_does(fitted, digits, tmp_path):
    rows = digits[:100]
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        stored = file.create_dataset("rows", data=rows)
        assert np.array_equal(bits(fitted.transform(stored)), bits(fitted.transform(rows)))
        search = fc.HashSearch(fitted).fit(stored).add(stored)
        assert np.array_equal(search.search(stored, 3), search.search(rows, 3))


def test_a_new_size_needs_a_new_fit(fitted, digits):
    size = "n_bits" if hasattr(fitted, "n_bits") else "n_kc"
    with pytest.raises(fc.FlycircuitError, match="change"):
        pickle.loads(pickle.dumps(fitted)).set_params(**{size: 50}).transform(digits[:3])


@pytest.mark.parametrize("hasher", [fc.SoftHash(50, 5), fc.LSH()], ids=name)
def test_a_file_keeps_the_names_of_the_columns(hasher, digits, tmp_path):
    table = pd.DataFrame(digits[:50]).add_prefix("pixel ")
    hasher.fit(table).save(tmp_path / "m.npz")
    loaded = type(hasher).load(tmp_path / "m.npz")
    turned = table.iloc[:, ::-1].rename(columns=str.upper)
    assert np.array_equal(bits(loaded.transform(turned)), bits(hasher.transform(digits[:50])))
    with pytest.raises(fc.FlycircuitError, match=r"lacks pixel 3.*unknown.*pixel 99"):
        loaded.transform(table.rename(columns={"pixel 3": "pixel 99"}))
