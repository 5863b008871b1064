"""A connectome is read as it was exported."""

import gzip
import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycircuit import FlycircuitError, FlycircuitWarning, data
from flycircuit.circuit.connectome import Connectome
from flycircuit.data.connectome import read_connectome

CASES = Path(__file__).parents[1] / "cases"
EDGES, APL = (str(CASES / name) for name in ("edges.csv", "apl.csv"))
WEIGHTS = [[21, 9, 0, 0], [0, 14, 30, 0], [0, 0, 6, 17]]
CLEAN = Connectome(**read_connectome(EDGES, None, None, 1))
KCS, APL_ID = CLEAN.kc_ids, "720575940600050021"


def read(edges, apl=None, **options):
    apl = apl and str(apl)
    return Connectome(**read_connectome(str(edges), apl, apl, 1, **options))


def weights(connectome):
    matrix = np.zeros((len(connectome.pn_ids), len(connectome.kc_ids)))
    matrix[connectome.pre, connectome.post] = connectome.synapses
    return matrix.tolist()


def case(name):
    return pd.read_csv(CASES / name, dtype=str)


@pytest.fixture
def saved(tmp_path):
    def save(table, name="t.csv", index=False):
        if name.endswith((".feather", ".parquet")):
            getattr(table, f"to_{name.rpartition('.')[2]}")(tmp_path / name)
        else:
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
    with pytest.raises(FlycircuitError, match="which of the PNs' targets are KCs"):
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
    with pytest.warns(FlycircuitWarning, match="dropped 16 rows"):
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
    assert weights(matrix(by_type.replace(0, np.nan))) == WEIGHTS
    with pytest.raises(FlycircuitError, match="has no count, though others have 0"):
        matrix(by_type.replace(9, np.nan))
    names = ["DM2_lPN", "KCg-m", "KCab"]
    with pytest.warns(FlycircuitWarning, match="dropped 1 rows"):
        square = matrix(pd.DataFrame([[0, 9, 7], [1, 0, 0], [0, 0, 0]], names, names))
    assert weights(square) == [[7, 9]]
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


def test_ids_of_another_release_are_refused(saved):
    table = case("apl.csv")
    table.loc[3, "kc_id"] = "720575940611111111"
    with pytest.raises(FlycircuitError, match=r"lacks 1 KCs.*1 other ids, as another release"):
        read(EDGES, saved(table))
    with pytest.warns(FlycircuitWarning, match="1 of the 4 KCs have no such synapses"):
        assert read(EDGES, saved(table[:3])).apl_to_kc == (15, 19, 22, 0)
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


def test_a_kc_without_input_comes_from_the_apl_table(saved):
    table = case("apl.csv")
    table.loc[4] = ["720575940611111111", "3", "4"]
    assert read(EDGES, saved(table)).apl_to_kc == (15, 19, 22, 9, 4)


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


def test_a_doubt_about_the_counts_is_refused(saved):
    edges = case("edges.csv")
    with pytest.raises(FlycircuitError, match="numbers in No"):
        read(saved(edges.rename(columns={"syn_count": "No."})))
    both = saved(edges.rename(columns={"syn_count": "count"}).assign(weight=1.5))
    with pytest.raises(FlycircuitError, match="numbers in weight, count"):
        read(both)
    assert read(both, synapse_column="count") == CLEAN
    assert read(saved(edges.assign(weight=0.5))) == CLEAN
    with pytest.raises(FlycircuitError, match="numbers in weight;"):
        read(saved(edges.drop(columns="syn_count").assign(weight=1.5)))
    with pytest.raises(
        FlycircuitError, match="1 rows, such as line 8, have the cells and the count"
    ):
        read(saved(pd.concat([edges, edges[:1]])))
    regions = pd.concat([edges.assign(roi="CA(R)"), edges.assign(roi="SLP(R)")])
    assert weights(read(saved(regions)))[0][0] == 42


def test_a_pairs_total_is_not_added_to_its_regions(saved):
    edges = case("edges.csv").rename(columns={"syn_count": "weight"})
    whole = edges.assign(roi="CA(R)", ROIweight=edges["weight"])
    by_region = pd.concat([whole, edges.assign(roi="SCL(R)", ROIweight=0)])
    assert weights(read(saved(by_region))) == WEIGHTS
    with pytest.raises(FlycircuitError, match="in total, which holds other regions"):
        read(saved(pd.concat([whole, whole.assign(roi="total")])))


def test_a_column_of_glomeruli_may_hold_types(saved):
    edges = pd.DataFrame({"pn_id": [1, 2, 3, 4], "kc_id": 9, "synapses": [5, 6, 7, 8]})
    typed = saved(edges.assign(glomerulus=["DM1_lPN", "DA1_R", "VA1d", "DL2d+DL2v"]))
    assert list(read(typed).glomeruli) == ["DM1", "DA1", "VA1d", "DL2d+DL2v"]


def table_of(text):
    return pd.read_csv(io.StringIO(text.replace(" | ", "\n")))


IDS = "pre,post,count | 10001,20001,12 | 10002,20002,9"
TYPED = "10001,20001,12,DM1_lPN,KCg-m | 10002,20002,9,DL5_adPN,KCab"
CELLS = "10001,right,DM1_lPN | 10002,right,DL5_adPN | 20001,right,KCg-m | 20002,right,KCab"


@pytest.mark.parametrize("suffix", [".csv", ".feather", ".parquet"])
@pytest.mark.parametrize(
    ("edges", "cells"),
    [
        (f"body_pre,body_post,weight,type_pre,type_post | {TYPED}", None),
        (f"pre,post,count,type_pre,type_post | {TYPED.replace('_', ' ')}", None),
        (f"pre,post,count,type_pre,type_post | {TYPED.replace('_', '-')}", None),
        (f"bodyId_pre,bodyId_post,weight,instance_pre,instance_post | {TYPED}", None),
        (IDS, f"banc_746_id,side,cell_type | {CELLS}"),
        (IDS, f"root_626,root_888,side,cell_type | 7,{CELLS.replace('| ', '| ,')}"),
    ],
)
def test_other_connectomes_headings(edges, cells, suffix, saved):
    types = cells and saved(table_of(cells), f"cells{suffix}")
    found = read(saved(table_of(edges), f"edges{suffix}"), cell_types=types)
    assert (found.glomeruli, found.kc_ids) == (("DM1", "DL5"), ("20001", "20002"))
    assert weights(found) == [[12, 0], [0, 9]]


@pytest.fixture
def brain():
    """Two hemispheres, as MaleCNS has them. PN 3 is bilateral, KC 13 has no PN, and 99 no type."""
    cells = table_of(
        "bodyId,type,somaSide | 1,DM1_lPN,L | 2,DL5_adPN,R | 3,V_ilPN,L | 11,KCg-m,L | 12,KCab,R | "
        "13,KCg-d,R | 21,APL,L | 22,APL,R | 31,MBON01,R | 99,,"
    )
    edges = table_of(
        "body_pre,body_post,weight | 1,11,12 | 2,12,9 | 3,11,4 | 3,12,5 | 2,99,1 | 99,12,2 | "
        "12,31,8 | 11,21,20 | 12,22,30 | 13,22,6 | 12,21,1 | 99,22,3 | 21,11,15 | 22,12,25 | 22,9,7"
    )
    return cells, edges


@pytest.mark.filterwarnings("ignore:.*dropped")
@pytest.mark.parametrize("suffix", [".csv", ".feather", ".parquet"])
def test_a_side_has_its_kcs_their_pns_and_its_apl(suffix, brain, saved):
    types, edges = saved(brain[0], f"cells{suffix}"), saved(brain[1], f"edges{suffix}")
    left, right, both = (
        read(edges, edges, cell_types=types, side=side) for side in ("left", "right", "both")
    )
    assert (left.pn_ids, left.kc_ids, weights(left)) == (("1", "3"), ("11",), [[12], [4]])
    assert (right.pn_ids, right.kc_ids) == (("2", "3"), ("12", "13"))
    assert (right.kc_to_apl, right.apl_to_kc, left.kc_to_apl) == ((30, 6), (25, 0), (20,))
    assert (both.kc_to_apl, sum(both.synapses)) == ((20, 31, 6), 30)


@pytest.mark.filterwarnings("ignore:.*dropped")
@pytest.mark.parametrize(
    ("heading", "left", "right"),
    [
        ("Soma side", "left", "right"),
        ("L/R", "L", "R"),
        ("Side (L/R)", "L", "R"),
        ("half_of_target", "left", "right"),
        ("hemisphere", "LHS", "Right"),
        ("instance", "x_L", "x_R"),
        ("kc_side", "left", "right"),
        ("somaSide_post", "L", "R"),
        ("instance_post", "x_L", "x_R"),
        ("neuropil", "MB_CA_L", "MB_CA_R"),
        ("roi", "CA(L)", "CA(R)"),
    ],
)
def test_two_hemispheres_are_refused_however_they_are_told(heading, left, right, brain, saved):
    cells, edges = brain
    sides = cells.pop("somaSide").map({"L": left, "R": right})
    if heading in ("Soma side", "L/R", "Side (L/R)", "hemisphere", "instance"):
        cells[heading] = sides
    else:
        edges[heading] = edges["body_post"].map(sides.set_axis(cells["bodyId"]))
    types, file = saved(cells, "cells.csv"), saved(edges)
    with pytest.raises(FlycircuitError, match=r"both hemispheres.*wiring\.side"):
        read(file, cell_types=types)
    found = read(file, file, cell_types=types, side="right")
    assert (found.pn_ids, found.kc_ids, found.kc_to_apl) == (("2", "3"), ("12", "13"), (30, 6))


@pytest.mark.filterwarnings("ignore:.*dropped")
def test_hemispheres_that_no_file_tells_are_refused(brain, saved):
    cells, edges = brain
    types, file = saved(cells.drop(columns="somaSide"), "cells.csv"), saved(edges)
    with pytest.raises(FlycircuitError, match=r"have two APLs.*wiring\.side"):
        read(file, file, cell_types=types)
    assert len(read(file, file, cell_types=types, side="both").kc_ids) == 3
    many = saved(pd.DataFrame({"pn_id": 1, "glomerulus": "D", "kc_id": range(4000)}))
    with pytest.raises(FlycircuitError, match=r"too many for one mushroom body.*wiring\.side"):
        read(many)
    assert len(read(many, side="both").kc_ids) == 4000


def test_regions_that_hold_one_another_are_refused(saved):
    rows = "pre,post,weight,type_pre,type_post,roi | 1,2,12,DM1_lPN,KCg-m,CA(R)"
    apart = table_of(f"{rows} | 1,2,3,DM1_lPN,KCg-m,SLP(R)")
    assert weights(read(saved(apart))) == [[15]]
    with pytest.raises(FlycircuitError, match=r"line 3 counts the synapses in MB\(R\)"):
        read(saved(table_of(f"{rows} | 1,2,12,DM1_lPN,KCg-m,MB(R)")))


def test_a_side_that_picks_nothing_is_refused(saved):
    for side in ("left", "both"):
        with pytest.raises(FlycircuitError, match="no file tells the KCs' sides"):
            read(EDGES, side=side)
        with pytest.raises(FlycircuitError, match="all its KCs are right"):
            read(saved(case("edges.csv").assign(side="R")), side=side)
    with pytest.raises(FlycircuitError, match="3 of its KCs are neither left nor right"):
        read(saved(case("edges.csv").assign(side=["L", *[""] * 5])), side="left")


def test_the_hemibrains_glomeruli_get_todays_names(saved):
    def glomeruli(*types, whose=None):
        table = pd.DataFrame({"pn_id": range(len(types)), "pn_type": types, "kc_id": 9})
        return read(saved(table), glomerulus_names=whose).glomeruli

    assert glomeruli("VC5_lvPN", "VC3m_lvPN", "VC3l_adPN") == ("VM6", "VC5", "VC3")
    assert glomeruli("VC5_lvPN", "VC3_adPN") == ("VC5", "VC3")
    for doubtful in (["VC5_lvPN"], ["VC5_lvPN", "VC3_adPN", "VC3m_lvPN"]):
        with pytest.raises(FlycircuitError, match=r"whose names.*wiring\.glomerulus_names"):
            glomeruli(*doubtful)
    assert glomeruli("VC5_lvPN", whose="hemibrain") == ("VM6",)
    assert glomeruli("VC5_lvPN", whose="current") == ("VC5",)
    with pytest.raises(FlycircuitError, match="glomerulus_names has no effect"):
        glomeruli("DM1_lPN", whose="hemibrain")
    both = "pn_id,pn_type,glomerulus,kc_id | 1,VC3l_adPN,VC3,9 | 2,VC3m_lvPN,VC5,9"
    assert read(saved(table_of(both))).glomeruli == ("VC3", "VC5")
    with pytest.raises(FlycircuitError, match="whose names"):  # VC3l and VC3m were merged
        read(saved(table_of(both.replace(",VC5,", ",VC3,") + " | 3,VC5_adPN,VC5,9")))
    cells = "root_id,cell_type,hemibrain_type | 10001,,VC3m_lvPN | 10002,VM6_adPN,VC5_adPN"
    types = saved(table_of(f"{cells} | 20001,KCab, | 20002,KCab,"), "cells.csv")
    assert read(saved(table_of(IDS)), cell_types=types).glomeruli == ("VC5", "VM6")


def test_a_feather_file_from_polars(tmp_path):
    table = polars.read_csv(EDGES)
    table.write_ipc(tmp_path / "a.arrow")
    table.cast({"type_post": polars.Categorical}).write_ipc(tmp_path / "b.arrow")
    assert read(tmp_path / "a.arrow") == read(tmp_path / "b.arrow") == CLEAN


def test_a_faulty_feather_file_is_refused(saved, tmp_path):
    edges = case("edges.csv").astype({"post_root_id": float})
    with pytest.raises(FlycircuitError, match="lost its last digits"):
        read(saved(edges, "t.feather"))
    with pytest.raises(FlycircuitError, match="lists no edges"):
        read(saved(edges[:0], "t.feather"))
    (tmp_path / "t.feather").write_bytes((tmp_path / "t.feather").read_bytes()[:-20])
    with pytest.raises(FlycircuitError, match="cut short"):
        read(tmp_path / "t.feather")


@pytest.mark.parametrize("setting", ["edges", "apl", "cell_types"])
def test_a_workbook_of_two_tables_is_refused_with_a_remedy_that_exists(setting, tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for sheet in ("left", "right"):
            case("edges.csv").to_excel(book, sheet_name=sheet, index=False)
    with pytest.raises(FlycircuitError, match=r"sheet \(left, right\); save .* separate file$"):
        read(**{"edges": EDGES, setting: str(tmp_path / "two.xlsx")})
