"""Derive the bundled tables of cell types and synapses from the hemibrain and MaleCNS.

Run `python -c "from experiments.memory.tables import write; write()"` to write them again.
"""

from pathlib import Path

import pandas as pd

import flycircuit.data
from experiments.adult.recordings import read

CREDIT = """\
# Derived from the hemibrain v1.2.1 (Scheffer et al. 2020; Li et al. 2020) and MaleCNS v1.0 (Berg
# et al. 2026), both CC BY 4.0, by way of third parties' extracts. MaleCNS is a male, and the
# hemibrain a female. experiments/memory/README.md has the sources and their caveats.
"""
CELLS = """\
# Cell types of the mushroom body. We count an MBON to its first compartment. The count is of KCs in
# the hemibrain, and the MBONs' transmitters are MaleCNS's consensus, in part predicted.
"""
SYNAPSES = """\
# Synapses between cell types. KC to MBON: counts on the hemibrain's right side. MBON to MBON (pairs
# of cells with 3 or more) and MBON to DAN: counts on both sides of MaleCNS. DAN to MBON: the share
# of the MBON's synapses from DANs in MaleCNS.
"""
# These have dendrites in two compartments, and most of their synapses in this one.
HOMES = {"MBON01": "gamma5", "MBON02": "beta2", "MBON09": "gamma3", "MBON12": "gamma2"}


def tables() -> tuple[pd.DataFrame, pd.DataFrame]:
    places = read("hemibrain-mb/compartments.csv").replace({"gamma1": "gamma1pedc"})
    places["type"] = (places["mbons"] + ";" + places["dans"]).str.split(";")
    places = places.explode("type")
    places["is_away"] = places["type"].map(HOMES) != places["compartment"]
    places = places.sort_values("is_away", kind="stable")
    cells = places.groupby("type")["compartment"].agg(";".join).to_frame("compartments")
    cells["transmitter"] = read("malecns-mb/mbons.csv.gz").groupby("type")["transmitter"].first()
    cells["transmitter"] = cells["transmitter"].fillna("dopamine")

    kc_mbon = read("hemibrain-mb/kc_mbon.csv.gz")
    kc_mbon["kc_type"] = kc_mbon["kc_type"].str.split("-").str[0]
    kcs = kc_mbon.groupby("kc_type")["kc_id"].nunique().astype("Int64").to_frame("count")
    cells = pd.concat([cells, kcs.assign(transmitter="acetylcholine")]).rename_axis("type")

    lists = (
        kc_mbon[["kc_type", "mbon_type", "synapses"]],
        read("malecns-mb/mbon_mbon.csv.gz")[["pre_type", "post_type", "synapses"]],
        read("malecns-mb/mbon_dan.csv.gz")[["mbon_type", "dan_type", "synapses"]],
        read("malecns-mb/dan_mbon.csv.gz"),
    )
    edges = pd.concat(rows.set_axis(["source", "target", "synapses"], axis=1) for rows in lists)
    edges = edges[edges[["source", "target"]].isin(list(cells.index)).all(axis=1)]
    return cells, edges.groupby(["source", "target"]).sum()


def write() -> None:
    folder = Path(flycircuit.data.__file__).parent
    files = {"mb_cell_types.csv": CELLS, "mb_synapses.csv": SYNAPSES}
    for (name, about), table in zip(files.items(), tables(), strict=True):
        (folder / name).write_text(about + CREDIT + table.to_csv(float_format="%g"), "utf-8")
