import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycircuit import Circuit, FlycircuitError, Model, expected_counts, simulate
from flycircuit.analysis import coverage
from flycircuit.circuit.cells import alive, per_kc
from flycircuit.circuit.connectome import Connectome, shuffled_pns
from flycircuit.stimuli.rows import activity, olsen

A, B, K1, K2 = (f"72057594060346467{n}" for n in range(4))  # one float64, all four
CLEAN = f"""pn_id,glomerulus,kc_id,kc_type,synapses
{A},DM2,{K1},KCab,3
{A},DM2,{K1},KCab,1
{B},VP9,{K1},KCab,2
{B},VP9,{K2},KCg-é,6
"""


def wired(file):
    return Circuit.load("fly").replace({"wiring.edges": file, "code.k": 1})


@pytest.fixture(scope="module")
def flywire(odours):
    return Model.from_circuit(Circuit.load("flywire"), odours)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace(";3\n", ";3,0\n").replace("\n", "\r\n"),
        "My connectome, 2024\n\n" + CLEAN.replace(",", " , ").replace("\n", "\n\n"),
        CLEAN.replace(",", "\t").replace("pn_id", "bodyId_pre").replace("synapses", "Weight"),
        CLEAN.replace("glomerulus", "PN type").replace("DM2", "DM2_lPN"),
        CLEAN.replace("\n7", "\nrow,7"),
    ],
)
def test_an_edge_list_as_people_save_it(text, tmp_path):
    (tmp_path / "edges.csv").write_text(text, encoding="utf-8", newline="")
    cells = (A, B), ("DM2", "VP9"), (K1, K2), ("KCab", "KCg-é"), (1, 1), (1, 1)
    assert wired(tmp_path / "edges.csv").connectome == Connectome(
        *cells, (0, 1, 1), (0, 0, 1), (4, 2, 6)
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (K2, "7.20576E+17", "line 5, column kc_id.*lost its last digits"),
        (K2, "", "line 5, column kc_id has no id"),
        (",6", ",many", "line 5, column synapses"),
        (",6", ',"1,200"', "decimals or thousands; write the counts with digits alone"),
        ("kc_id", "cell", "headings pn_id and kc_id"),
        ("DM2", "DM99", "no PN .* has a glomerulus"),
    ],
)
def test_a_faulty_edge_list_is_named(old, new, cause, tmp_path):
    (tmp_path / "edges.csv").write_text(CLEAN.replace(old, new), encoding="utf-8")
    with pytest.raises(FlycircuitError, match=cause):
        wired(tmp_path / "edges.csv")


def test_a_workbook_must_hold_long_ids_as_text(tmp_path):
    book = openpyxl.Workbook()
    for line in CLEAN.splitlines():
        book.active.append(line.split(","))
    book.save(tmp_path / "edges.xlsx")
    assert wired(tmp_path / "edges.xlsx").connectome.kc_ids == (K1, K2)
    book.active["A2"] = float(A)
    book.save(tmp_path / "edges.xlsx")
    with pytest.raises(FlycircuitError, match="lost its last digits"):
        wired(tmp_path / "edges.xlsx")


def test_odours_go_by_glomerulus_and_a_saved_circuit_needs_no_edge_list(odours, tmp_path):
    (tmp_path / "edges.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "c.toml").write_text('extends = "fly"\ncode.k = 1\nwiring.edges = "edges.csv"')
    circuit = Circuit.load(tmp_path / "c.toml")
    circuit.save(tmp_path / "whole.toml")
    Model.from_circuit(circuit, odours).save(tmp_path / "m.npz")
    (tmp_path / "edges.csv").unlink()
    assert (
        Circuit.load(tmp_path / "whole.toml") == circuit == Model.load(tmp_path / "m.npz").circuit
    )
    x = activity(circuit, odours) - np.float32(4.6 / 165)
    assert np.allclose(x[:, 0], olsen(odours)[:, 5], atol=1e-6) and not x[:, 1].any()


def test_a_side_and_older_names_belong_to_their_files(tmp_path):
    (tmp_path / "a.csv").write_text("pn_id,glomerulus,kc_id,side\n1,VC3l,5,L\n2,VC3m,6,R\n")
    fly, changes = Circuit.load("fly"), {"wiring.edges": tmp_path / "a.csv", "code.k": 1}
    left = fly.replace(changes | {"wiring.side": "left"})
    assert left.connectome.glomeruli == ("VC3",)
    assert left.replace({"wiring.edges": "flywire"}).kc.count == 2328
    with pytest.raises(FlycircuitError, match=r"need wiring\.edges"):
        fly.replace({"wiring.side": "left"})
    with pytest.raises(FlycircuitError, match="call them VC3, VC5 and VM6"):
        left.replace({"input.glomeruli": ["VC3m", *fly.input.glomeruli[1:]]})


def test_flywires_coverage(flywire):
    assert coverage(flywire).to_numpy().tolist() == [
        [23, 54],
        [52, 114],
        [4385, 9841],
        [2018, 2597],
    ]


@given(st.integers(0, 999))
def test_a_shuffle_keeps_every_cells_degree(seed):
    present = np.random.default_rng(seed).random((20, 8)) < 0.3
    post, pre = (tuple(ends.tolist()) for ends in np.nonzero(present))
    cells = ("",) * 8, ("",) * 8, ("",) * 20, ("",) * 20, (1,) * 20, (1,) * 20
    new = np.zeros_like(present)
    new[post, shuffled_pns(Connectome(*cells, pre, post, (1,) * len(pre)), seed)] = True
    assert all(np.array_equal(new.sum(axis), present.sum(axis)) for axis in (0, 1))
    assert (new & present).sum() < 0.75 * present.sum()


def test_values_and_lesions_by_type(flywire):
    changes = {"kc.threshold": {"KCg": 2, "kcg-D": 3}, "kc.silenced_types": "KCa'b'"}
    circuit = flywire.circuit.replace(changes).replace({"kc.threshold.KCab": "1"})
    values = dict(zip(circuit.connectome.kc_types, per_kc(circuit, "threshold"), strict=True))
    assert [values[t] for t in ("KCg-m", "KCg-d", "KCab-p", "KCapbp-m")] == [2, 3, 1, 0.7]
    assert (~alive(circuit)).sum() == 1 + 132 + 160 + 174
    with pytest.raises(FlycircuitError, match="did you mean 'KCab'"):
        circuit.replace({"kc.silenced_types": ["KCabb"]})


def test_both_engines_honour_values_by_cell(fly, odours):
    quarter = np.arange(2000) // 500
    changes = {
        "kc.threshold": np.where(quarter == 1, 0.95, 1.15),
        "kc.adaptation_scale": np.where(quarter == 2, 4, 1),
        "kc.inhibition_scale": np.where(quarter == 3, 0, 1),
        "kc.output_scale": np.where(quarter == 3, 0.2, 1),
    }
    model = fly.replace(changes)
    spikes, rates = (
        counts.sum(axis=0).reshape(4, 500).sum(axis=1)
        for counts in (simulate(model, odours).counts(), expected_counts(model, odours))
    )
    assert 0 < spikes[2] < 0.8 * spikes[0] and min(spikes[1], spikes[3]) > 2 * spikes[0]
    assert np.allclose(rates, spikes, rtol=0.2)


def test_a_silenced_glomerulus_leaves_the_other_pns_spikes_alone(fly, odours):
    models = fly, fly.replace({"pn.silenced_glomeruli": "dm2"})
    whole, cut = (simulate(m, odours[98:99], pn_spikes=True).spikes["PN"] for m in models)
    assert (whole.cell // 5 == 5).any()
    assert np.array_equal(whole.where(whole.cell // 5 != 5), cut)
