"""A connectome is read as it was exported."""

import gzip
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycircuit import FlycircuitError, FlycircuitWarning, data
from flycircuit.circuit.connectome import read_connectome

CASES = Path(__file__).parents[1] / "cases"
EDGES, APL = (str(CASES / name) for name in ("edges.csv", "apl.csv"))
WEIGHTS = [[21, 9, 0, 0], [0, 14, 30, 0], [0, 0, 6, 17]]
CLEAN = read_connectome(EDGES, None, None, 1)
KCS, APL_ID = CLEAN.kc_ids, "720575940600050021"


def read(edges, apl=None, **options):
    return read_connectome(str(edges), apl and str(apl), apl and str(apl), 1, **options)


def weights(connectome):
    matrix = np.zeros((len(connectome.pn_ids), len(connectome.kc_ids)))
    matrix[connectome.pre, connectome.post] = connectome.synapses
    return matrix.tolist()


def case(name):
    return pd.read_csv(CASES / name, dtype=str)


@pytest.fixture
def saved(tmp_path):
    def save(table, name="t.csv", index=False):
        table.to_csv(tmp_path / name, index=index)
        return str(tmp_path / name)

    return save


@pytest.fixture
def cell_types():
    table = case("edges-all-partners.csv").to_numpy()
    cells = pd.DataFrame([*table[:, :2], *table[:, 2:4]], columns=["root_id", "primary_type"])
    return cells.drop_duplicates().assign(**{"additional_type(s)": ""})


@pytest.fixture
def connections():
    """As Codex has them: a row for each neuropil, and every direction."""
    rows = case("edges-all-partners.csv").drop(columns=["type_pre", "type_post"]).to_numpy()
    rows = [[pre, post, "MB_CA_R", int(n) - 1, "ACH"] for pre, post, n in rows]
    rows += [[pre, post, "SLP_R", 1, "ACH"] for pre, post, *_ in rows]
    for kc, up, down in case("apl.csv").to_numpy():
        rows += [[kc, APL_ID, "MB_ML_R", up, "ACH"], [APL_ID, kc, "MB_ML_R", down, "GABA"]]
    rows += [[KCS[0], KCS[1], "MB_ML_R", 7, "ACH"], ["720575940600099999", KCS[0], "", 5, ""]]
    return pd.DataFrame(
        rows, columns=["pre_root_id", "post_root_id", "neuropil", "syn_count", "nt_type"]
    )


def test_the_bundled_lists_keep_their_kcs_without_input_and_raise_no_warning():
    bundled, folder = read("flywire", "flywire"), Path(data.__file__).parent
    assert (len(bundled.kc_ids), len(set(bundled.post))) == (2597, 2597 - 269)
    assert read(folder / "flywire_pn_kc.csv", folder / "flywire_kc_apl.csv") == bundled


def test_a_count_is_never_taken_for_one_in_silence(saved):
    assert weights(CLEAN) == WEIGHTS
    assert read(CASES / "edges-other-count-heading.csv") == CLEAN
    file = saved(case("edges.csv").rename(columns={"syn_count": "contacts"}), index=True)
    with pytest.raises(FlycircuitError, match=r"numbers in contacts;.*wiring.synapse_column"):
        read(file)
    with pytest.raises(FlycircuitError, match=r"no column 'n'.*type_post, contacts"):
        read(file, synapse_column="n")
    assert read(file, synapse_column="Contacts") == CLEAN
    assert set(read(file, synapse_column="rows").synapses) == {1}
    assert set(read(saved(case("edges.csv").iloc[:, :4], index=True)).synapses) == {1}


@pytest.mark.parametrize("headings", [{}, {"post_root_id": "kc_id", "type_post": "kc_type"}])
def test_only_pn_to_kc_edges_are_kept(headings, saved):
    table = case("edges-all-partners.csv")
    table.loc[len(table)] = [APL_ID, "APL", KCS[0], "KCg-m", "15"]
    report = "kept 6 edges, 3 PNs and 4 KCs; dropped 4 rows.*other cells than PNs.*1 to MBON22"
    with pytest.warns(FlycircuitWarning, match=report) as caught:
        assert read(saved(table.rename(columns=headings))) == CLEAN
    assert len(caught) == 1


def test_targets_with_no_type_are_not_kcs_in_silence(saved):
    with pytest.warns(FlycircuitWarning, match="every target of a PN is taken for a KC"):
        read(saved(case("edges-all-partners.csv").drop(columns="type_post")))


@pytest.mark.parametrize(
    "headings", [None, ["From", "To", "Neuropil", "Synapses", "Neuro Transmitter"]]
)
def test_codex(headings, connections, cell_types, saved):
    file = saved(connections.set_axis(headings or connections.columns, axis=1), "c.csv.gz")
    types = saved(cell_types, "consolidated_cell_types.csv.gz")
    with pytest.raises(FlycircuitError, match=r"wiring\.cell_types"):
        read(file)
    with pytest.warns(FlycircuitWarning, match="dropped 16 rows that are not from a PN") as caught:
        assert read(file, file, cell_types=types) == read(EDGES, APL)
    assert len(caught) == 1


def test_codexs_classification(connections, cell_types, saved):
    types = cell_types["primary_type"]
    classes = np.select(
        [types.str.contains("PN"), types.str.match("KC")], ["ALPN", "Kenyon_Cell"], ""
    )
    table = pd.DataFrame({"root_id": cell_types["root_id"], "class": classes, "side": "right"})
    file = saved(connections)
    with pytest.raises(FlycircuitError, match=r"none of its PNs has a glomerulus.*consolidated"):
        read(file, cell_types=saved(table, "classification.csv.gz"))
    table = table.assign(cell_type="", hemibrain_type=types)
    table.loc[table["root_id"] == KCS[0], "side"] = "left"
    with pytest.warns(FlycircuitWarning, match="both sides"):
        assert read(file, cell_types=saved(table, "classification.csv.gz")) == CLEAN


@pytest.mark.parametrize("transposed", [False, True])
def test_a_matrix(transposed, cell_types, saved):
    def matrix(table, **options):
        return read(saved(table.T if transposed else table, index=True), **options)

    assert weights(read(CASES / "edges-as-matrix.csv")) == WEIGHTS
    by_type = pd.DataFrame(WEIGHTS, ["DM2_lPN", "DL5_adPN", "VA6_adPN"], KCS)
    assert (weights(matrix(by_type)), matrix(by_type).glomeruli) == (WEIGHTS, CLEAN.glomeruli)
    sisters = matrix(pd.DataFrame([[1, 0, 0], [2, 3, 0]], ["DM2", "DM2"], ["KC1", "KC2", "KC3"]))
    assert (weights(sisters), sisters.glomeruli) == ([[1, 0, 0], [2, 3, 0]], ("DM2", "DM2"))

    by_id = pd.DataFrame(WEIGHTS, CLEAN.pn_ids, KCS)
    assert matrix(by_id, cell_types=saved(cell_types, "types.csv")) == CLEAN
    with pytest.raises(FlycircuitError, match=r"wiring\.cell_types"):
        matrix(by_id)
    with pytest.warns(FlycircuitWarning, match="6 empty cells"):
        assert weights(matrix(by_type.replace(0, np.nan))) == WEIGHTS
    with pytest.warns(FlycircuitWarning, match="3 to APL, 3 to All"):
        assert weights(matrix(by_type.assign(APL=9, All=99))) == WEIGHTS


def test_a_matrix_with_its_pns_described(saved):
    table = pd.DataFrame(WEIGHTS, columns=KCS)
    table.insert(0, "glomerulus", CLEAN.glomeruli)
    table.insert(0, "pn_id", CLEAN.pn_ids)
    found = read(saved(table))
    assert (found.pn_ids, found.glomeruli, weights(found)) == (
        CLEAN.pn_ids,
        CLEAN.glomeruli,
        WEIGHTS,
    )


def test_a_missing_heading_lists_those_found(saved):
    table = case("edges.csv")[["type_pre", "post_root_id", "syn_count"]]
    with pytest.raises(FlycircuitError, match="line 1 has pn_type, partner, n"):
        read(saved(table.set_axis(["pn_type", "partner", "n"], axis=1)))


@pytest.mark.parametrize("digits", ["{:.0f}", "{:.16g}"])
def test_rounded_ids_are_refused(digits, saved):
    assert read(EDGES, APL).kc_to_apl == (20, 25, 31, 12)
    with pytest.raises(FlycircuitError, match="3 of its 4 ids are rounded"):
        read(EDGES, CASES / "apl-ids-through-a-double.csv")
    table = case("edges.csv")
    table["post_root_id"] = [digits.format(float(cell)) for cell in table["post_root_id"]]
    with pytest.raises(FlycircuitError, match="export the ids again"):
        read(saved(table))


def test_ids_of_another_release_add_no_kcs(saved):
    table = case("apl.csv")
    table.loc[3, "kc_id"] = "720575940611111111"
    with pytest.warns(FlycircuitWarning, match="dropped 1 of its 4 ids.*1 of the 4 KCs have no"):
        found = read(EDGES, saved(table))
    assert (found.kc_ids, found.apl_to_kc) == (KCS, (15, 19, 22, 0))
    table.loc[1:2, "kc_id"] = ["720575940622222221", "720575940633333331"]
    with pytest.raises(FlycircuitError, match="only 1 of the 4 KCs"):
        read(EDGES, saved(table))


def test_an_apl_table_of_a_larger_circuit_adds_no_kcs(saved):
    others = pd.DataFrame({"kc_id": range(101, 111), "kc_to_apl": 1, "apl_to_kc": 2})
    with pytest.warns(FlycircuitWarning, match="dropped 10 of its 14 ids"):
        assert read(EDGES, saved(pd.concat([case("apl.csv"), others]))) == read(EDGES, APL)


def test_an_apl_table_from_a_spreadsheet(saved):
    table = case("apl.csv")
    table["kc_id"] = [f"{int(kc):,}" for kc in KCS]
    assert read(EDGES, saved(table)) == read(EDGES, APL)
    table.loc[4] = ["Total", "88", "65"]
    with pytest.raises(FlycircuitError, match="'Total' in line 6 looks like a summary"):
        read(EDGES, saved(table))


def test_a_kc_without_input_needs_both_apl_tables_to_match(saved):
    table = case("apl.csv")
    table.loc[4] = ["720575940611111111", "3", "4"]
    assert read(EDGES, saved(table)).apl_to_kc == (15, 19, 22, 9, 4)
    with pytest.warns(FlycircuitWarning, match="apl_to_kc: dropped 1 of its 4 ids"):
        assert read_connectome(EDGES, saved(table), saved(table[1:], "u.csv"), 1).kc_ids == KCS


def test_rounded_cell_types_are_refused(connections, cell_types, saved):
    cell_types["root_id"] = [f"{float(cell):.0f}" for cell in cell_types["root_id"]]
    with pytest.raises(FlycircuitError, match=r"types\.csv: its ids.* are all rounded"):
        read(saved(connections), cell_types=saved(cell_types, "types.csv"))


def test_the_directions_of_an_apl_table_are_not_summed(saved):
    table = case("apl.csv").melt("kc_id", var_name="direction", value_name="synapses")
    with pytest.warns(FlycircuitWarning, match="dropped 4 rows that are not kc to apl"):
        assert read(EDGES, saved(table)) == read(EDGES, APL)


def test_other_partners_of_kcs_are_not_apl(connections, saved):
    with pytest.raises(FlycircuitError, match="more partners than the two APLs"):
        read(EDGES, saved(connections))


PIECES = ["pre", "post", "kc_id", "pn_type", "weight", "DM2_lPN", "KCab", "1", "7", "", "9" * 900]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=5), max_size=4), st.booleans())
def test_any_file_is_read_or_refused_in_few_words(tmp_path_factory, rows, headed):
    file = tmp_path_factory.mktemp("any") / f"{'long' * 50}.csv"
    lines = ["pre,pn_type,kc_id,weight"] * headed + list(map(",".join, rows))
    file.write_bytes(gzip.compress("\n".join(lines).encode()))
    for sources in ((file, None, None), (EDGES, file, None), (EDGES, None, str(file))):
        try:
            with warnings.catch_warnings(action="ignore", category=FlycircuitWarning):
                read(*sources[:2], cell_types=sources[2])
        except FlycircuitError as error:
            assert len(str(error)) <= 400


def test_a_doubt_about_the_counts_is_told(saved):
    edges = case("edges.csv")
    with pytest.raises(FlycircuitError, match="numbers in No"):
        read(saved(edges.rename(columns={"syn_count": "No."})))
    both = saved(edges.rename(columns={"syn_count": "count"}).assign(weight=1.5))
    with pytest.warns(FlycircuitWarning, match="those of weight, and not of count"):
        read(both)
    assert read(both, synapse_column="count") == CLEAN
    with pytest.warns(FlycircuitWarning, match="listed more than once"):
        assert weights(read(saved(pd.concat([edges, edges]))))[0][0] == 42
