"""Cohorts, and their comparison with recordings."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

from flycircuit import Circuit, FlycircuitError, FlycircuitWarning, cohort, load_dataset, plotting
from flycircuit.analysis import compare
from flycircuit.stimuli.rows import olsen, table_for

ADULT = Circuit.load("adult")


def drawn(names, flies, seed, noise=0.0, mixing=0):
    """A cohort with known correlations, which each fly's own cells sample."""
    mixing = np.random.default_rng(mixing).normal(size=(len(names), 6))
    generator = np.random.default_rng(seed)
    values = (mixing + noise * generator.normal(size=(flies, *mixing.shape))) @ generator.normal(
        size=(flies, 6, 300)
    )
    dims = "fly", "trial", "cell"
    coords = {"fly": range(flies), "trial": range(len(names)), "stimulus": ("trial", names)}
    coords["null_model"] = dims, generator.normal(size=values.shape)
    return xr.DataArray(values, coords, dims)


NAMES = [f"odour {n}" for n in range(12)]


def test_flies_differ_and_each_is_repeatable(names):
    flies = cohort(ADULT, names[:3], 3, repeats=2)
    assert flies.shape == (3, 6, 2000) and (flies.sum("cell") > 30).all()
    assert flies["stimulus"].values.tolist() == names[:3] * 2
    assert np.corrcoef(flies[0, 0], flies[0, 3])[0, 1] > 0.7
    assert abs(np.corrcoef(flies[0, 0], flies[1, 0])[0, 1]) < 0.1
    assert flies[:2].equals(cohort(ADULT, names[:3], 2, repeats=2, jobs=2))
    assert (flies["null_model"] > 0).mean() == pytest.approx(0.06, abs=0.002)


def test_gains_make_flies_differ_more(names):
    even, varied = (cohort(ADULT, names, 5, gain_sd=sd) for sd in (0, 0.2))
    spreads = [compare(own, even).pairs["model_sd"].mean() for own in (even, varied)]
    assert spreads[1] > 1.5 * spreads[0]


def test_pns_have_olsens_transform_for_their_null_and_a_measure_of_their_own(names):
    def peak(recording):
        return recording.fluorescence(group="PN").max("time")

    flies = cohort(ADULT, names, 1, group="PN", measure=peak)
    wanted = olsen(table_for(ADULT, names).values)
    np.testing.assert_allclose(flies["null_model"][0, :, ::3], wanted, atol=1e-4)
    assert np.corrcoef(flies[0, :, ::3].values.ravel(), wanted.ravel())[0, 1] > 0.6


def test_the_scores_are_those_of_plain_numpy():
    model, real = drawn(NAMES, 4, 1, 0.5), drawn(NAMES[::-1], 5, 2, 0.5)[:, :10]
    result = compare(model, real)
    pairs = list(combinations(NAMES[2:], 2))

    def correlations(flies):
        rows = flies.swap_dims(trial="stimulus")
        return np.array(
            [xr.corr(*rows.sel(stimulus=list(p)).transpose("stimulus", ...), "cell") for p in pairs]
        )

    ours, theirs = correlations(model), correlations(real)
    values = result.scores["value"]
    assert values["match"] == pytest.approx(np.corrcoef(ours.mean(1), theirs.mean(1))[0, 1])
    assert values["RMS error"] == pytest.approx(
        np.mean((ours.mean(1) - theirs.mean(1)) ** 2) ** 0.5
    )
    assert list(zip(result.pairs["a"], result.pairs["b"], strict=True)) == pairs
    np.testing.assert_allclose(result.pairs["recorded_sd"], theirs.std(axis=1, ddof=1))


def test_a_perfect_model_reaches_the_ceiling_and_an_unrelated_one_has_no_lead():
    real = drawn(NAMES, 6, 2, noise=0.9)
    perfect, unrelated = (
        compare(drawn(NAMES, 30, 1, mixing=mixing), real).scores for mixing in (0, 1)
    )
    assert perfect.loc["match", "value"] == pytest.approx(perfect.loc["ceiling", "value"], abs=0.12)
    assert perfect.loc["ceiling", "value"] < 0.85 and perfect.loc["match", "low"] > 0
    assert unrelated.loc["lead", "low"] < 0 < unrelated.loc["lead", "high"]


def test_single_trials_are_compared_with_single_trials_and_kinds_get_no_credit():
    flies = xr.concat([drawn(NAMES, 1, seed) for seed in (1, 1, 2)], "trial")
    single = np.corrcoef(flies[0]).reshape(3, 12, 3, 12).mean(axis=(0, 2))
    rows = [(NAMES[b], NAMES[a], single[a, b], a < 4, b < 4) for a, b in combinations(range(12), 2)]
    table = pd.DataFrame(rows, columns=["Odor A", "Odor B", "r", "x", "y"]).assign(trial_a=0)
    assert compare(flies, table).scores.loc["RMS error", "value"] < 1e-9
    assert compare(flies, table.drop(columns="trial_a")).scores.loc["RMS error", "value"] > 0.05

    table["r"] = table["r"] / 2 + 0.25 * table["x"] + 0.25 * table["y"]
    kinds = {name: n < 4 for n, name in enumerate(NAMES)}
    assert compare(flies, table).scores.loc["match", "value"] < 0.9
    assert compare(flies, table, within=kinds).scores.loc["match", "value"] == pytest.approx(1)
    assert np.isnan(compare(flies, table).scores.loc["ceiling", "value"])


def test_what_cannot_be_compared_is_named():
    flies = drawn(NAMES, 2, 0)
    with pytest.warns(FlycircuitWarning, match="not given hexanal, so"):
        result = compare(flies, drawn(["pfo", "hexanal", *map(str.upper, NAMES[:4])], 2, 1))
    assert len(result.pairs) == 6
    with pytest.raises(FlycircuitError, match=r"share 0 pairs.*not given a, b"):
        compare(flies, drawn(list("ab"), 2, 1))
    with pytest.raises(FlycircuitError, match="array that cohort gave"):
        compare(flies.mean("fly"), flies)
    with pytest.raises(FlycircuitError, match="no kind for odour 0"):
        compare(flies, flies, within={})


def test_a_cohort_needs_a_circuit(adult, names):
    with pytest.raises(FlycircuitError, match=r"give model\.circuit"):
        cohort(adult, names)


@pytest.mark.parametrize(("size", "shown"), [((11, 5), 25), ((6, 3), 7)])
def test_the_names_of_25_odours_never_overlap(size, shown):
    names = load_dataset("odours").names[30:55]
    result = compare(drawn(names, 3, 1), drawn(names, 3, 2))
    with plotting.styled():
        figure = Figure(figsize=size)
        left, right = figure.subplots(1, 2)
        plotting.plot_pairs(result, ax=left)
        plotting.plot_comparison(result, ax=right)
        figure.draw_without_rendering()
    for labels in (left.get_xticklabels(), left.get_yticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert len(boxes) >= shown and not any(a.overlaps(b) for a, b in pairwise(boxes))
    assert labels[0].get_text() == names[0]
    matrix, first = left.images[0].get_array(), result.pairs.iloc[0]
    assert (matrix[1, 0], matrix[0, 1]) == (first["recorded"], first["model"])
    assert right.containers[0].has_xerr and right.containers[0].has_yerr
