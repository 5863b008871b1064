"""Columns go by name, and rows keep theirs."""

import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array, csr_array, csr_matrix

import flycircuit as fc
from flycircuit import Circuit, FlycircuitError, Model, Protocol, Stimulus
from flycircuit.data import Vectors
from flycircuit.data.headings import places_of
from flycircuit.fitting.targets import targets_for
from flycircuit.stimuli.rows import activity, table_for

CASES = Path(__file__).parents[1] / "cases"
FLY, ADULT = Circuit.load("fly"), Circuit.load("adult")
TRUE, REVERSED = (fc.read_vectors(CASES / f"receptors-{n}.csv") for n in ("in-order", "reversed"))


def frame(table):
    return pd.DataFrame(table.values, table.names, table.columns)


def hashed(x):
    return fc.SoftHash(circuit="fly", epochs=1, random_state=0).fit(x)


DOORS = {
    "simulate": lambda x: fc.simulate(FLY, x).counts(),
    "protocol": lambda x: fc.simulate(FLY, Protocol(x)).counts(),
    "expected_counts": lambda x: fc.expected_counts(FLY, x),
    "train": lambda x: fc.train(FLY, x, engine="rate").weights,
    "drives": lambda x: Model.from_circuit(FLY, TRUE.values).drives(x),
    "calibration": lambda x: Model.from_circuit(FLY, TRUE).replace({}, x).calibration.median,
    "fit": lambda x: hashed(x).weights_,
    "transform": lambda x: hashed(REVERSED).transform(x).toarray(),
    "from_fitted": lambda x: fc.SoftHash.from_fitted(hashed(TRUE).model_).transform(x).toarray(),
    "search": lambda x: fc.HashSearch(hashed(TRUE), weighting="decoder").fit(x).search(x, 3)[1],
}


@pytest.mark.parametrize("door", DOORS.values(), ids=DOORS)
def test_reversed_receptors_give_the_same_at_every_door(door):
    expected = door(TRUE)
    assert expected.any()
    backwards = frame(REVERSED)
    for table in (REVERSED, backwards, xr.DataArray(backwards), backwards.to_records()):
        np.testing.assert_allclose(door(table), expected, rtol=1e-5, atol=1e-7)


@given(st.permutations(range(24)), st.lists(st.booleans(), min_size=24, max_size=24))
def test_any_order_of_receptors_and_glomeruli_in_any_case(fly, order, by_glomerulus):
    own = fly.circuit.input
    names = [own.glomeruli[c].lower() if by_glomerulus[c] else own.columns[c] for c in order]
    table = pd.DataFrame(TRUE.values[:, order], columns=names)
    assert np.array_equal(fly.drives(table), fly.drives(TRUE.values))


def test_rows_and_labelled_arrays_keep_their_columns(fly):
    expected = fc.expected_counts(fly, TRUE.values)
    rows = [REVERSED.row(name) for name in REVERSED.names]
    labelled = xr.DataArray(frame(REVERSED), dims=("odour", "receptor"))
    for stimuli in (
        rows,
        pickle.loads(pickle.dumps(rows)),
        [2 * (row / 2).copy() for row in rows],
        [rows[0], frame(TRUE).iloc[1], labelled[2]],
        [rows[0], *TRUE.values[1:]],
        [row[::-1] for row in rows],  # put in order by hand
        labelled,
    ):
        assert np.array_equal(fc.expected_counts(fly, stimuli), expected)
        protocol = Protocol(stimuli)
        assert np.array_equal(fc.simulate(fly, protocol).counts(), fc.simulate(fly, TRUE).counts())
    assert Protocol(labelled).names == tuple(TRUE.names)
    assert type(rows[0].sum()) is np.float64


def test_a_masked_value_is_a_gap(fly):
    masked = np.ma.masked_less(TRUE.values, 0)
    for stimuli in (masked, list(masked)):
        with pytest.raises(FlycircuitError, match=r"row 0, column 0 .* is NaN"):
            fly.drives(stimuli)


def test_cells_are_taken_as_np_where_gives_them(fly):
    mask = np.isin(np.arange(2000), [5, 8])
    assert fly.replace({"kc.silenced": np.where(mask)}).circuit.kc.silenced == (5, 8)
    with pytest.raises(FlycircuitError, match="one flat list"):
        fly.replace({"kc.silenced": np.argwhere(mask)})


def test_a_mixture_matches_each_of_its_parts(fly):
    a, b = frame(TRUE).iloc[0], frame(REVERSED).iloc[1]
    mixed = fc.simulate(fly, {"mix": Stimulus(a) + 0.5 * Stimulus(b)}).counts()
    assert np.array_equal(mixed, fc.simulate(fly, [TRUE.values[0] + TRUE.values[1] / 2]).counts())


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (fc.read_vectors(CASES / "receptors-one-unknown.csv"), "lacks Or22a.*unknown.*Or42b"),
        (frame(TRUE).drop(columns="Or2a"), "lacks Or2a;"),
        (frame(TRUE).assign(Or42b=1.5), "it has the unknown or repeated Or42b"),
        (frame(TRUE).assign(DM2=1.5), "repeated DM2"),
    ],
)
def test_missing_and_extra_columns_are_named(fly, table, cause):
    with pytest.raises(FlycircuitError, match=cause):
        fc.expected_counts(fly, table)


@pytest.mark.parametrize(
    "form",
    [
        *("{n}", "X{n}", "'{r}'", "d{r}", "{r}_rate", "{r} ({g})", "OR {n}", "{n} (spikes/s)"),
        *(
            "ORN_{g}",
            "{g}_PN",
            "{g} (Hz)",
            "{g}_lPN",
            "PN {g}",
            "glomerulus {g}",
            "{g}adPN",
            "mean{g}",
            "{r}Rate",
            "{g}_L",
        ),
    ],
)
def test_a_name_is_found_among_other_words(form):
    for circuit in (FLY, ADULT):
        pairs = zip(circuit.input.columns, circuit.input.glomeruli, strict=True)
        # Only an Or goes by its number alone.
        names = [
            form.format(r=r, g=g, n=r[2:]) if r.startswith("Or") or "{n}" not in form else r
            for r, g in pairs
        ]
        values = np.arange(2.0 * len(names)).reshape(2, -1)
        table = pd.DataFrame(values, columns=names).iloc[:, ::-1]
        assert np.array_equal(table_for(circuit, table).values, values)


@pytest.mark.parametrize(
    "heading",
    ["DM10", "VA1", "VA1_x", "DL2d/v", "DM1+DM5", "Or42b (DM2)", "Ir64a", "plate D", "ab2A", "Or2"],
)
def test_a_near_name_is_not_matched(heading):
    assert places_of([heading, "DM3"], ADULT.input.columns, ADULT.input.glomeruli) == [None, 18]


def test_two_headings_of_one_glomerulus_are_refused():
    with pytest.raises(FlycircuitError, match="repeated ORN_DM1"):
        table_for(ADULT, pd.DataFrame({"DM1": [9.5], "ORN_DM1": [1.5]}))
    with pytest.raises(FlycircuitError, match="'DM1_sem' is headed as something else"):
        table_for(ADULT, pd.DataFrame({"DM1_mean": [9.5], "DM1_sem": [1.5]}))


def lsh(x):
    return fc.LSH(random_state=0).fit(TRUE).transform(x)


@pytest.mark.parametrize("door", [DOORS["drives"], DOORS["from_fitted"], lsh])
def test_columns_of_no_known_name_go_by_place_only_if_asked(door):
    table = frame(TRUE).set_axis([f"ROI {n}" for n in range(24)], axis=1)
    with pytest.raises(FlycircuitError, match=r"--by-place \(by_place=True of read_vectors"):
        door(table)
    assert np.array_equal(door(fc.read_vectors(table, by_place=True)), door(TRUE))


@pytest.mark.parametrize("form", ["{}", "V{}", "Var{}"])
def test_placeholders_are_no_names(fly, form):
    table = frame(TRUE).set_axis([form.format(n + 1) for n in range(24)], axis=1)
    assert np.array_equal(fly.drives(table), fly.drives(TRUE))
    with pytest.raises(FlycircuitError, match="--by-place"):
        fly.drives(table.iloc[:, ::-1])


def test_a_hasher_knows_its_circuits_other_names():
    table = frame(TRUE).set_axis([f"ORN_{name}" for name in FLY.input.glomeruli], axis=1)
    assert np.array_equal(DOORS["transform"](table), DOORS["transform"](TRUE))
    assert (hashed(table).transform(REVERSED) != hashed(TRUE).transform(TRUE)).nnz == 0


def test_a_feature_of_the_fit_is_not_doubted_again():
    table = frame(TRUE).assign(time=[1.5, 2.5, 0.5])
    search = fc.HashSearch(fc.LSH(random_state=0)).fit(fc.read_vectors(table, keep="time"))
    assert search.add(table).search(table, 2)[1].tolist() == [[0, 0]] * 3


def recorded(*headings):
    values = np.random.default_rng(0).random((6, len(headings)))
    return Vectors(values, list("abcdef"), columns=list(headings))


@pytest.mark.parametrize("form", ["'{}'", "{}_PN", "{} (Hz)"])
def test_a_fits_responses_find_their_glomeruli(form):
    (target,) = targets_for(ADULT, recorded(*map(form.format, ("DM1", "D", "DL5"))), False)
    numbered = SimpleNamespace(pns=np.repeat(np.arange(49.0), ADULT.pn.per_feature))
    assert target.predicted(numbered) == pytest.approx([16, 0, 15])


@pytest.mark.parametrize(
    ("headings", "cause"),
    [
        (["22a", "7a"], "are receptors"),
        (["Or85b", "Or33b"], "are receptors"),
        (["ORN_DM2", "ORN_DL5"], "are receptors"),
        (["DM1_PN", "DA1_PN"], "none of the glomeruli"),
        (["DM2", "DM2_sem"], "DM2_sem is unknown or repeated"),
        (["DM2", "DM22"], "DM22 is unknown"),
    ],
)
def test_responses_are_not_mistaken_for_other_cells(headings, cause):
    with pytest.raises(FlycircuitError, match=cause):
        targets_for(FLY, recorded(*headings), True)


def test_receptors_follow_their_glomeruli_when_those_are_changed(fly):
    turned = FLY.replace({"input.glomeruli": FLY.input.glomeruli[::-1]})
    assert turned.input.columns == FLY.input.columns[::-1]
    renamed = fly.replace({"input.glomeruli": [*FLY.input.glomeruli[:-1], "VM5x"]})
    with pytest.raises(FlycircuitError, match=r"lacks VM5x.*Or98a.*input\.columns"):
        renamed.drives(TRUE)
    renamed = renamed.replace({"input.columns": TRUE.columns})
    assert np.array_equal(renamed.drives(TRUE), fly.drives(TRUE))


def test_a_model_remembers_its_columns_and_an_older_fly_knows_its_receptors(tmp_path):
    small = Circuit.load("softhash").replace({"kc.count": 100})
    fc.train(small, frame(TRUE), engine="rate").save(tmp_path / "m.npz")
    for file in (tmp_path / "m.npz", CASES.parent / "stored" / "model-1-fly.npz"):
        model = Model.load(file)
        assert np.array_equal(model.drives(REVERSED), model.drives(TRUE.values))


def test_the_names_of_rows_reach_the_recording_and_the_search():
    for table in (TRUE, frame(TRUE)):
        assert fc.simulate(FLY, table).names == ("ethyl acetate", "1-hexanol", "benzaldehyde")
        assert fc.HashSearch(fc.LSH(random_state=0)).fit(table).names_ == TRUE.names


@pytest.mark.parametrize("sparse", [csr_matrix, csr_array, coo_array])
def test_a_sparse_matrix_goes_wherever_an_array_does(fly, sparse):
    x = TRUE.values.clip(0)
    for door in ("simulate", "protocol", "expected_counts", "train", "fit", "search"):
        assert np.array_equal(DOORS[door](sparse(x)), DOORS[door](x))
    assert np.array_equal(fly.with_weights(sparse(fly.weights), fly.biases, x).weights, fly.weights)


def test_a_table_of_pn_spikes_is_replayed_in_its_unit():
    recording = fc.simulate(FLY, fc.read_pn_spikes(CASES / "pn-spikes.csv"), pn_spikes=True)
    pn = recording.spikes["PN"]
    assert recording.names == ("a", "b") and pn.cell.tolist() == [0, 0, 3, 1, 3]
    np.testing.assert_allclose(recording.times[pn.step], [0.012, 0.019, 0.04, 0.008, 0.101])
    with pytest.raises(FlycircuitError, match="no PN '120'"):
        fc.simulate(FLY, {"a": fc.PnSpikes({120: [0.1]})})


def test_a_connectome_is_read_again_when_its_file_or_its_settings_change(tmp_path):
    file = Path(shutil.copy(CASES / "edges.csv", tmp_path))
    changes = {"wiring.edges": file, "wiring.min_synapses": 1, "code.k": 1}
    first = Circuit.load("flywire").replace(changes)
    file.write_text(file.read_text().replace(",21\n", ",2\n"))
    again = first.replace({"wiring.edges": file})
    assert (first.connectome.synapses[0], again.connectome.synapses[0]) == (21, 2)

    again.save(tmp_path / "c.toml")
    text = (tmp_path / "c.toml").read_text().replace("\nmin_synapses = 1", "\nmin_synapses = 10")
    (tmp_path / "c.toml").write_text(text)
    assert Circuit.load(tmp_path / "c.toml").connectome.synapses == (14, 30, 17)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_libraries_tables_go_by_name(fly, library):
    module, columns = pytest.importorskip(library), frame(REVERSED).reset_index().to_dict("list")
    table = module.DataFrame(columns) if library == "polars" else module.table(columns)
    assert np.array_equal(fly.drives(table), fly.drives(TRUE))
    assert Protocol(table).names == tuple(TRUE.names)


def test_the_labels_of_a_series_of_values_are_not_dropped_in_silence():
    thresholds = pd.Series(np.linspace(1, 2, 2000))
    assert FLY.replace({"kc.threshold": thresholds}).kc.threshold[-1] == 2
    assert FLY.replace({"kc.threshold": thresholds[::-1]}).kc.threshold[-1] == 2
    with pytest.raises(FlycircuitError, match="one flat list"):
        FLY.replace({"kc.silenced": {3: True, 4: False}})


@pytest.mark.parametrize("name", ["fly", "flywire"])
def test_a_glomerulus_is_silenced_by_its_receptors_name_too(name, odours):
    by_glomerulus, by_receptor = (
        activity(Circuit.load(name).replace({"pn.silenced_glomeruli": [own]}), odours)
        for own in ("DM2", "or22a")
    )
    assert not by_receptor.any(axis=0).all()
    assert np.array_equal(by_glomerulus, by_receptor)


def test_a_users_own_column_is_silenced_by_its_heading():
    own = {"input.features": 3, "input.columns": ["a", "b", "c"], "pn.silenced_glomeruli": ["B"]}
    x = activity(Circuit.load("fly").replace(own), np.full((1, 3), 50))
    assert np.flatnonzero(x == 0).tolist() == [5, 6, 7, 8, 9]


def test_names_that_hdf5_keeps_as_bytes_are_names(fly):
    table = fc.load_dataset("odours").take(slice(50, 53))
    labels = {"odour": np.array(table.names, "S"), "receptor": np.array(table.columns, "S")}
    found = table_for(fly.circuit, xr.DataArray(table.values, labels).sortby("receptor"))
    assert np.array_equal(found.values, table.values) and found.names == list(table.names)


def test_a_column_that_the_model_knows_is_a_feature_whatever_its_heading():
    frame = pd.DataFrame({"concentration": [0.1, 0.5, 0.9], "width": [2.5, 1.5, 3.5]})
    table = fc.read_vectors(frame, keep="concentration")
    model = Model.from_circuit(Circuit.load("softhash"), table)
    assert np.array_equal(model.drives(frame), model.drives(table))
