"""A name means the model's own row, and rows are on the scale that the circuit takes."""

import io

import h5py
import numpy as np
import pandas as pd
import pytest
import quantities as pq
from scipy.sparse import coo_matrix

import flycircuit as fc
from flycircuit import Circuit, FlycircuitError, Model, Protocol, Stimulus
from flycircuit.cli import main
from flycircuit.data.odours import number_of
from flycircuit.model.model import as_model
from flycircuit.model.trials import trials_of
from flycircuit.stimuli.rows import activity

FLY, ADULT = (Circuit.load(name).replace({"kc.count": 200}) for name in ("fly", "adult"))
HALLEM = fc.load_dataset("odours")
MINE = pd.DataFrame(HALLEM.values[[3, 40, 77]], ["Ethyl acetate", "pear", "isoamyl acetate"])
MINE = MINE.set_axis(HALLEM.columns, axis=1)


def presented(model, stimuli):
    """The PNs' activity in the last frame of each trial."""
    trials = trials_of(model, stimuli, "readout")
    return np.array([trials.frames(slice(n, n + 1))[-1] for n in range(trials.count)])


def means(model, stimuli, rows):
    return np.allclose(presented(model, stimuli), activity(model.circuit, rows), atol=1e-6)


@pytest.fixture(scope="module")
def mine():
    return Model.from_circuit(FLY, MINE.iloc[:, ::-1])


def test_a_name_means_the_models_own_row_first(mine):
    own, pear, banana = MINE.to_numpy()
    hexanal = HALLEM.row("hexanal")
    for spelling in ("ethyl acetate", " ETHYL ACETATE", "ethylacetate", "141-78-6"):
        assert means(mine, spelling, [own])
    assert means(mine, ["isopentyl acetate", "hexanal", "Pear"], [banana, hexanal, pear])
    assert means(mine, ["pear", hexanal], [pear, hexanal])
    mixture = 0.5 * Stimulus("ethyl acetate") + Stimulus.background("hexanal")
    assert means(mine, {"x": mixture}, [own / 2 + hexanal])
    assert np.array_equal(mine.drives("ethyl acetate"), mine.drives([own]))
    assert np.array_equal(fc.expected_counts(mine, "pear"), fc.expected_counts(mine, [pear]))
    with pytest.raises(FlycircuitError, match="did you mean 'pear'"):
        mine.drives("peer")


@pytest.mark.parametrize(
    "typed", ["1_hexanol", "X1.hexanol", "hexan-1-ol", "1 Hexanol", "1-hexanol (HEX)"]
)
def test_a_row_is_found_however_its_odour_was_typed(typed):
    model = Model.from_circuit(FLY, MINE.rename(index={"pear": typed}))
    assert means(model, "1-hexanol", MINE.to_numpy()[1:2])


def test_no_two_bundled_odours_have_one_spelling():
    names = fc.load_dataset("door-all").names
    assert len(set(map(number_of, names))) == len(names)


def test_a_command_does_not_choose_bundled_odours_over_rows_of_their_names(mine, tmp_path, capsys):
    mine.save(tmp_path / "mine.npz")
    command = f"simulate {tmp_path}/mine.npz --engine rate --limit 2 --out {tmp_path}/run".split()
    assert main(command) != 0 and "--input odours" in capsys.readouterr().err
    assert main([*command, "--input", "odours", "--seed", "3"]) != 0
    assert "leave out --seed" in capsys.readouterr().err


def test_every_model_that_is_made_from_named_rows_remembers_them(mine, tmp_path):
    mine.save(tmp_path / "mine.npz")
    own, plain = MINE.iloc[0], Model.from_circuit(FLY, "hexanal")
    for model in (
        Model.load(tmp_path / "mine.npz"),
        mine.replace({"kc.silenced": "0-9"}).with_parts(),
        fc.train(mine, ["pear"], engine="rate"),
        fc.train(FLY, MINE, engine="rate"),
        fc.train(plain, MINE, engine="rate"),
        Model.from_circuit(FLY, [own]),
        as_model(FLY, Protocol(MINE)),
        as_model(FLY, {"ethyl acetate": Stimulus.pulses(own.to_numpy(), 0.1, 0.2)}),
        as_model(FLY, {"CS+": own}),
    ):
        assert means(model, "ethyl acetate", [own])
    assert means(plain, "ethyl acetate", [HALLEM.row("ethyl acetate")])


def test_remembered_rows_follow_their_glomeruli(mine):
    turned = mine.replace({"input.glomeruli": FLY.input.glomeruli[::-1]})
    assert means(turned, "pear", MINE.loc[["pear"]])


def test_a_trial_that_is_named_after_its_odour_does_not_redefine_it():
    protocol = Protocol({"hexanal": 0.5 * Stimulus("hexanal")})
    assert means(as_model(FLY, protocol), protocol, [HALLEM.row("hexanal") / 2])


def test_a_name_beside_another_row_of_that_name_is_refused():
    own = MINE.iloc[0]
    for stimuli in ({"mine": own, "bundled": "ethyl acetate"}, [own, "ethyl acetate"]):
        with pytest.raises(FlycircuitError, match="both a bundled odour and one of these rows"):
            as_model(FLY, stimuli)
    row = HALLEM.row("hexanal")
    same = {"hexanal": row, "mine": 2 * row, "weak": 0.5 * Stimulus("hexanal") + Stimulus("mine")}
    assert means(as_model(FLY, same), same, [row, 2 * row, 2.5 * row])


def test_a_name_for_different_rows_is_refused_when_it_is_asked_for():
    table = MINE.iloc[[0, 1, 2, 2, 0, 1]].set_axis(["hexanal", "hexanal", "b", "b", "Cc", "cC"])
    model = Model.from_circuit(FLY, table)
    assert means(model, ["b", "Cc"], MINE.iloc[[2, 0]])
    for name in ("hexanal", "cc"):
        with pytest.raises(FlycircuitError, match="several different rows"):
            model.drives(name)


def test_a_huge_table_leaves_a_small_file(tmp_path):
    rows = np.tile(MINE.to_numpy(), (30_000, 1))
    assert not Model.from_circuit(FLY, pd.DataFrame(rows[:9], range(9, 0, -1))).named_rows.names
    names = [f"odour {n}" for n in range(len(rows) - 1)]
    model = Model.from_circuit(FLY, pd.DataFrame(rows, ["hexanal", *names]))
    model.save(tmp_path / "big.npz")
    assert (tmp_path / "big.npz").stat().st_size < 500_000
    assert means(model, "hexanal", rows[:1])
    with pytest.raises(FlycircuitError, match="unknown odour"):
        model.drives("odour 7")


def test_a_command_calibrates_a_saved_model_again_on_its_input(dense, digits, tmp_path):
    dense.save(tmp_path / "model.npz")
    np.save(tmp_path / "rows.npy", digits[:40])
    options = ["--input", tmp_path / "rows.npy", "--set", "kc.silenced=300-599", "--engine", "rate"]
    command = ["simulate", tmp_path / "model.npz", *options, "--out", tmp_path / "run"]
    assert main(list(map(str, command))) == 0
    due = fc.expected_counts(dense.replace({"kc.silenced": "300-599"}, digits[:40]), digits[:40])
    assert due.any() and np.allclose(np.load(tmp_path / "run" / "counts.npy"), due)


def test_a_file_keeps_no_unnamed_rows_and_so_refuses_stale_values(dense, digits, tmp_path):
    dense.save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as stored:
        assert digits.shape not in [array.shape for array in stored.values()]
    lesioned = Model.load(tmp_path / "model.npz").replace({"kc.silenced": "300-599"})
    with pytest.raises(FlycircuitError, match=r"calibrate again with model\.replace"):
        fc.expected_counts(lesioned, digits[:1])
    for mended in (lesioned.replace({}, digits), fc.train(lesioned, digits[:50], engine="rate")):
        assert fc.expected_counts(mended, digits[:1]).any()


def on_another_scale(values):
    spread = np.maximum(values.std(axis=0), 1e-9)
    return (
        values.clip(0) / values.max(),
        4 * values / values.max(),
        (values - values.mean(axis=0)) / spread,
        values > 50,
        np.random.default_rng(0).lognormal(-1, 1, values.shape).clip(0, 30),  # dF/F with outliers
    )


@pytest.mark.parametrize(
    ("circuit", "name"),
    [(FLY, "odours"), (ADULT, "door"), (ADULT.replace({"input.transform": "pn_rates"}), "door")],
)
def test_responses_that_are_not_in_hertz_are_refused(circuit, name):
    values = fc.load_dataset(name).values
    model = Model.from_circuit(circuit, values)
    for table in on_another_scale(values):
        for door in (fc.simulate, fc.expected_counts, fc.train, fc.reinforce):
            for source in (circuit, model):
                with pytest.raises(FlycircuitError, match=r"in Hz.*multiplying"):
                    door(source, table)
    with pytest.raises(FlycircuitError, match="in Hz"):
        fc.simulate(circuit, {"mine": values[0] / 350, "air": 0 * values[0]})


def test_air_and_weak_odours_are_not_refused(mine):
    row = HALLEM.row("hexanal")
    weakest = HALLEM.values[[np.abs(HALLEM.values).max(axis=1).argmin()]]
    series = np.outer(np.geomspace(1e-4, 1, 5), row)
    for source in (FLY, mine):
        for stimuli, rows in (
            ([0 * row], [0 * row]),
            (weakest, weakest),
            (series, series),
            ({"weak": 0.001 * Stimulus(row)}, [row / 1000]),
            ({"scaled": 350 * Stimulus(row / 350)}, [row]),
            ([np.asarray(row) / 1000 * pq.Hz], [row / 1000]),
        ):
            assert means(as_model(source, stimuli), stimuli, rows)
    assert means(Model.from_circuit(FLY, series), series[:1], series[:1])


def test_a_dataset_on_disk_works_as_its_array(mine, tmp_path):
    rows, file = MINE.to_numpy(), h5py.File(io.BytesIO(), "w")
    file["rows"], file["row"] = rows, rows[0]
    np.save(tmp_path / "rows.npy", rows)
    hasher = fc.SoftHash(n_kc=50, k=4, random_state=0)
    for stored in (file["rows"], np.load(tmp_path / "rows.npy", mmap_mode="r"), coo_matrix(rows)):
        assert means(mine, stored, rows) and means(mine, Protocol(stored), rows)
        assert np.array_equal(Model.from_circuit(FLY, stored).drives(stored), mine.drives(rows))
        assert np.array_equal(hasher.fit(stored).weights_, hasher.fit(rows).weights_)
    assert means(mine, [file["row"]], rows[:1]) and means(mine, {"a": file["row"]}, rows[:1])
