"""Build the tidy copies of public recordings that the experiments read, from their sources.

The recordings belong to their authors, and some are unpublished: ask before passing them on.
A set is written only if each of its tables agrees with the copy that the results came from.
"""

import argparse
import math
import sys
from collections.abc import Callable
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

import numpy as np
import pandas as pd
import pooch
import xarray as xr
from pymatreader import read_mat

from flycircuit import FlycircuitError, load_dataset
from flycircuit.data.datasets import data_folder
from flycircuit.data.vectors import spelled_out

Fetch = Callable[[str], Path]
Tables = dict[str, pd.DataFrame]

GITHUB = "https://raw.githubusercontent.com"
# Each is owner/repository/commit, and perhaps a folder.
HONG = "ejhonglab/al_analysis/6cbc9ab8251efe7a26ae63cadcaa00dc569903b7/al_analysis/data"
YIN = "YijieYin/connectome_interpreter/695c7769756010c20bbf02cf2a9d048afaf989e0"
YIN += "/connectome_interpreter/data"
BADEL = "neuralsystems/PRED_analysis/4fb9df5f96920ee046090bd70f2b5868daae4216/data"
SHIMIZU = "neuralsystems/magnitude_stereotypy/17ff123b6fbae168ab2d609e9700c31411de0939/data"
HUANG = "schnitzer-lab/Luo_Huang_2024_MB_model/5d7c08a9a88f923169a0c3008aca68af421e9a7f"
ZHENG = "bocklab/pn_kc/2f7414ae7ea5f18f1000398ef40b791b6a452d97"

# The `summary` of each table that the results came from.
EXPECTED = {
    "hong-orn/kiwi-control.csv": (1242, 13173133, 9783.5458),
    "hong-orn/validation2.csv": (693, 61531629, 5175.3407),
    "hong-orn/valence-panel.csv": (720, 81257882, 640.5359),
    "hong-kc-blends/trial-correlations.csv": (3690, 69392538, 608.3478),
    "hallem-2006-extra/dilutions.csv": (76, 74347553, 0.0),
    "badel-2016-pn/responses.csv": (84, 63840504, 102651.7394),
    "badel-2016-pn/trials.csv": (1996, 80940743, 2419356.3211),
    "shimizu-2017-pn-spikes/trials.csv": (385, 84440823, 0.0),
    "shimizu-2017-pn-spikes/spikes.csv.gz": (95302, 56607036, 725525.4474),
    "kc-second-panel/kc-single-trial-correlations.csv": (26, 37309488, -178.1969),
    "huang-2024-mbon-dan/responses.csv": (86, 70198973, 545.8595),
    "flywire-uncut/pn_kc.csv.gz": (27848, 8324105, 0.0),
    "zheng-2022-claws/claws.csv": (6468, 45152772, 0.0),
}

# The Hong lab's short names. Those of the mixtures, and paa, 1-3ol, 1o3ol, fur, EtOH and IAol, are
# model-labelled. The rest are from its odor_metadata.csv.
HONG_ODOURS = {
    "+pul": "(+)-pulegone",
    "-aPine": "(-)-alpha-pinene",
    "-bCar": "(-)-beta-caryophyllene",
    "1-3ol": "1-propanol",
    "1-6ol": "1-hexanol",
    "1o3ol": "1-octen-3-ol",
    "1o3ol+2h": "1-octen-3-ol + 2-heptanone",
    "1o3one": "1-octen-3-one",
    "1p3one": "1-penten-3-one",
    "2,3-b": "2,3-butanedione",
    "2-but": "2-butanone",
    "2-mba": "2-methylbutyl acetate",
    "2-mib": "2-methylisoborneol",
    "2h": "2-heptanone",
    "3mtp": "3-methylthiopropanol",
    "4h-ol": "4-heptanol",
    "a-terp": "alpha-terpineol",
    "aphe": "acetophenone",
    "B-myr": "beta-myrcene",
    "bbenz": "benzyl benzoate",
    "carene": "(1S)-(+)-carene",
    "cmix": "control mix",
    "e3hb": "ethyl 3-hydroxybutyrate",
    "ea": "ethyl acetate",
    "ea+eb": "ethyl acetate + ethyl butyrate",
    "eb": "ethyl butyrate",
    "elac": "ethyl lactate",
    "EtOct": "ethyl octanoate",
    "EtOH": "ethanol",
    "euc": "eucalyptol",
    "farn": "farnesol",
    "fench": "fenchone",
    "fur": "furfural",
    "ga": "geranyl acetate",
    "geos": "geosmin",
    "ger": "geraniol",
    "guai": "guaiacol",
    "HCl": "HCl",
    "IaA": "isopentyl acetate",
    "IAol": "3-methylbutanol",
    "kmix": "kiwi mix",
    "long": "longifolene",
    "ma": "methyl acetate",
    "mchav": "methyl chavicol",
    "menth": "menthone",
    "mhex": "methyl hexanoate",
    "ms": "methyl salicylate",
    "p-cre": "p-cresol",
    "paa": "phenylacetaldehyde",
    "PEA": "phenethylamine",
    "pfo": "solvent",
    "sab": "sabinene",
    "t2h": "trans-2-hexenal",
    "va": "pentanoic acid",
    "Z4-7al": "cis-4-heptenal",
}
# The flies that the Hong lab lists as recordings of KCs. Its file of correlations has four more.
KC_FLIES = {
    "control": ["2022-03-29/2", "2022-04-04/1", "2022-07-20/2", "2022-07-25/2"],
    "kiwi": [f"2022-07-{fly}" for fly in ("01/1", "02/1", "02/2", "11/1", "11/2", "12/3", "12/5")],
}
# The KCs' file has older short names than the receptors' files.
KC_NAMES = {"2H": "2h", "EA": "ea", "EB": "eb", "FUR": "fur", "IAA": "IaA", "MS": "ms", "VA": "va"}
KC_NAMES |= {"OCT": "1o3ol", "control mix": "cmix", "~kiwi": "kmix"}
# These are also in the lab's main panel, which is held back as a test, and so are their pairs.
HELD_BACK = ["2h", "eb", "IaA", "ms", "va"]

# Shimizu & Stopfer's odours, and the rows of each in a cell's matrix, counted from 1 as in the
# source's preparealldatasets.m. Three more pairs of a cell and an odour have no spike times there.
_BA, _OC, _EA = "benzaldehyde", "2-octanone", "ethyl acetate"
_PA, _EB = "pentyl acetate", "ethyl butyrate"
_VM5V = "VM5v", {_OC: (1, 7), _PA: (8, 14), _EB: (15, 21)}
PN_CELLS = {
    "130211": ("VC4", {_BA: (1, 7), _OC: (8, 14), _EA: (15, 21), _PA: (22, 28), _EB: (29, 35)}),
    "130214": ("VC4", {_BA: (1, 6), _OC: (7, 12), _EA: (13, 18), _PA: (19, 25), _EB: (26, 32)}),
    "151225": ("DL2v", {_BA: (1, 7), _EB: (8, 17)}),
    "160101": ("DL2v", {_BA: (1, 7), _EB: (15, 21)}),
    "160105-1": ("DL2v", {_BA: (1, 7), _EB: (15, 21)}),
    **dict.fromkeys(["151226-1", "151229", "160104-2", "160105-2"], _VM5V),
    "160329": ("VC3", {_BA: (22, 28), _PA: (1, 7), _EB: (8, 14)}),
    "160506-2": ("VC3", {_BA: (1, 7), _PA: (8, 14), _EB: (15, 21)}),
    **dict.fromkeys(["160331", "160404"], _VM5V),
    "160420-2": ("VC3", {_BA: (8, 14), _PA: (1, 7), _EB: (15, 21)}),
    "160430": ("VC3", {_BA: (8, 14), _PA: (1, 7), _EB: (15, 21)}),
    "151101": ("DL2v", {_BA: (1, 7), _EB: (8, 14)}),
    "160116-2": ("DL2v", {_BA: (1, 7), _EB: (22, 28)}),
    "160118": ("DL2v", {_BA: (1, 7)}),
    "160116-1": ("VC3", {_BA: (1, 7)}),
    "160119-1": ("VC3", {_BA: (1, 7), _PA: (8, 14), _EB: (15, 21)}),
}


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"expected {what}")


def _need(package: str, file: Path) -> None:
    if not find_spec(package.replace("-", "_")):
        raise FlycircuitError(f"reading {file.name} needs another package: pip install {package}")


def _in_hallem(names: pd.Series) -> pd.Series:
    """The names that are in Hallem and Carlson's table. Others become blank."""
    return names.where(names.map(spelled_out).isin(load_dataset("odours").names))


def _odour_and_dilution(stimuli: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Of "ea @ -4.2", that is ethyl acetate and -4.2."""
    parts = stimuli.str.split(" @ ", expand=True)
    return parts[0].map(HONG_ODOURS.__getitem__), parts[1].astype(float)


def _receptor_trials(file: Path) -> pd.DataFrame:
    """From trials × (date, fly, glomerulus), make a row for each fly and trial."""
    keys = pd.read_csv(file, skiprows=3, nrows=1, header=None).iloc[0].dropna()
    wide = pd.read_csv(file, header=[0, 1, 2], index_col=list(range(len(keys))))
    _require(wide.columns.names == ["date", "fly_num", "roi"], "columns by date, fly_num and roi")
    trials = wide.index.to_frame(index=False)
    # Only a panel that mixes two odours in the air has a second odour.
    second = trials.get("odor2", pd.Series("solvent", trials.index))
    alone = second == "solvent"
    odour, dilution = _odour_and_dilution(trials["odor1"])
    about = trials[["panel"]].assign(
        stimulus=trials["odor1"].where(alone, trials["odor1"] + " + " + second),
        odour=odour.where(alone, "air mixture"),
        log10_dilution=dilution.where(alone),
        trial=trials["repeat"],
    )
    flies = {}
    for (date, number), own in wide.reset_index(drop=True).T.groupby(level=[0, 1]):
        given = own.droplevel([0, 1]).T.dropna(how="all")
        flies[f"{date[:10]}/{number}"] = about.join(given.round(3), how="inner")
    table = pd.concat(flies, names=["fly"]).reset_index("fly")
    return table[["fly", *about, *sorted(wide.columns.unique("roi"))]]


def hong_orn(fetch: Fetch) -> Tables:
    """The Hong lab's imaging of receptor neurons, in dF/F by glomerulus."""
    path = HONG + "/sent_to_remy/2025-09-30_tom_orn_data_signed-max/{}_signed-max"
    path += "/ij_certain-roi_stats.csv"
    valence = pd.read_csv(fetch(f"{HONG}/from_george/AL_panel_george_fly_trial.csv"))
    valence = valence.rename(columns={"odor": "odour"}).dropna(axis="columns", how="all")
    return {
        "kiwi-control.csv": _receptor_trials(fetch(path.format("kiwi_control"))),
        "validation2.csv": _receptor_trials(fetch(path.format("validation2"))),
        "valence-panel.csv": valence.round(3),
    }


def _kc_trial_pairs(fetch: Fetch) -> pd.DataFrame:
    """Each pair of a fly's trials once, with their correlation `r` across KCs."""
    file = fetch(f"{HONG}/from_remy/natmix/da_corrs.nc")
    if file.read_bytes().startswith(b"\x89HDF") and not find_spec("netCDF4"):
        _need("h5netcdf", file)  # SciPy reads only the older kind of netCDF
    matrices = xr.load_dataarray(file)
    _require(np.array_equal(matrices["odor1"], matrices["odor1_b"]), "the same trials on each axis")
    rows = matrices.transpose("fly_panel", "odor", "odor_b").to_dataframe("r").reset_index()
    table = rows[["panel"]].assign(
        fly=pd.to_datetime(rows["date"]).dt.strftime("%Y-%m-%d/") + rows["fly_num"].astype(str)
    )
    held_back = rows["odor1"] != rows["odor1_b"]
    for side, suffix in (("a", ""), ("b", "_b")):
        parts = rows[f"odor1{suffix}"].str.split(" @ ", expand=True)
        name = parts[0].replace(KC_NAMES)
        table[f"stimulus_{side}"] = name + " @ " + parts[1]
        table[f"trial_{side}"] = rows[f"repeat{suffix}"]
        held_back &= name.isin(HELD_BACK)
    listed = [(panel, fly) for panel, flies in KC_FLIES.items() for fly in flies]
    of_kcs = pd.MultiIndex.from_frame(table[["panel", "fly"]]).isin(listed)
    once = rows["odor"] < rows["odor_b"]
    return table.assign(r=rows["r"])[of_kcs & once & ~held_back].dropna(subset="r")


def hong_kc_blends(fetch: Fetch) -> Tables:
    """The Hong lab's correlations between single trials of two blends and their components."""
    pairs = _kc_trial_pairs(fetch)
    return {"trial-correlations.csv": pairs.assign(r=[float(f"{r:.4g}") for r in pairs["r"]])}


def kc_second_panel(fetch: Fetch) -> Tables:
    """The same, averaged for each pair of components. The two tables of 2019 are not built."""
    pairs, keys = _kc_trial_pairs(fetch), ["panel"]
    for side in "ab":
        odour, dilution = _odour_and_dilution(pairs[f"stimulus_{side}"])
        keys += [f"hallem_name_{side}", f"log10_dilution_{side}"]
        pairs[keys[-2]], pairs[keys[-1]] = _in_hallem(odour), dilution
    # Blends and the solvent have no name there, so grouping drops them.
    flies = pairs.groupby([*keys, "fly"])["r"].mean()
    table = flies.groupby(keys).agg(r="mean", sd="std", flies="size")
    return {"kc-single-trial-correlations.csv": table.round(4).reset_index()}


def hallem_extra(fetch: Fetch) -> Tables:
    """Hallem & Carlson 2006, table S2: receptors' changes in rate, by dilution."""
    table = pd.read_csv(fetch(f"{YIN}/Hallem_Carlson_2006/Hallem_Carlson_2006_S2.csv"))
    names, dilutions = table.pop("odour"), table.pop("dilution")
    _require(dilutions.isna().equals(names.str.endswith(" pure")), "a dilution unless pure")
    about = pd.DataFrame({"odour": names.str.removesuffix(" pure")})
    about["hallem_name"] = _in_hallem(about["odour"])
    about["log10_dilution"] = dilutions.fillna(0).astype(int)
    return {"dilutions.csv": about.join(table)}


def _badel_table(values: pd.DataFrame, column: str) -> pd.DataFrame:
    """Respell the glomeruli, and add Hallem's name for the odour, which is the index `column`."""
    table = values.rename(columns={"DA4L": "DA4l", "VA7L": "VA7l", "Dp1m": "DP1m"}).reset_index()
    names = {"bnz": "benzaldehyde", "2mp": "2-methylphenol", "but": "butanal"}
    names["methyl salicilate"] = "methyl salicylate"
    table[column] = table[column].str.strip()
    table.insert(1, "hallem_name", _in_hallem(table[column].str.lower().replace(names)))
    return table


def badel_pn(fetch: Fetch) -> Tables:
    """Badel et al. 2016: PNs' responses in % dF/F, as means and as single trials."""
    file = fetch(f"{YIN}/Badel2016/Badel_et_al_2016_raw.xls")
    _need("python-calamine", file)
    means = pd.read_excel(file, index_col=0, engine="calamine").rename_axis("odour").round(2)
    source = read_mat(fetch(f"{BADEL}/badel_2016/processed_data_badel.mat"))
    sums, names = source["processed_data"], source["info_data"]
    glomeruli, trials, flies, stimuli = sums.shape
    index = pd.MultiIndex.from_product(
        [names["id_odor"], range(1, flies + 1), range(1, trials + 1)],
        names=["stimulus", "fly", "trial"],
    )
    rows = sums.T.reshape(stimuli * flies * trials, glomeruli) / 8  # sums of eight frames
    given = pd.DataFrame(rows, index, names["id_glomerulus"]).dropna(how="all").round(1)
    return {
        "responses.csv": _badel_table(means, "odour"),
        "trials.csv": _badel_table(given, "stimulus"),
    }


def shimizu_pn_spikes(fetch: Fetch) -> Tables:
    """Shimizu & Stopfer 2017: PNs' spike times, in seconds from the start of a trial."""
    rows = []
    for cell, (glomerulus, odours) in PN_CELLS.items():
        file = fetch(f"{SHIMIZU}/shimizu_2017/raw/{cell}.mat")
        matrix = read_mat(file, ["spikeTMatrix"])["spikeTMatrix"]
        for odour, (first, last) in odours.items():
            _require(len(matrix) >= last, f"{last} trials in {file.name}")
            for trial, padded in enumerate(matrix[first - 1 : last], 1):
                rows.append((cell, glomerulus, odour, trial, padded[padded > 0].round(5)))
    trials = pd.DataFrame(rows, columns=["cell", "glomerulus", "odour", "trial", "time_s"])
    trials.insert(3, "hallem_name", _in_hallem(trials["odour"]))
    spikes = trials.explode("time_s").dropna(subset="time_s")
    counts = trials.pop("time_s").map(len)
    return {"trials.csv": trials.assign(spikes=counts), "spikes.csv.gz": spikes}


def huang_mbon_dan(fetch: Fetch) -> Tables:
    """Huang, Luo et al. 2024: DANs' and MBONs' changes in rate, through aversive training."""
    neurons = ["PPL1-y1pedc", "PPL1-a'2a2", "PPL1-a3", "MBON-y1pedc", "MBON-a2sc", "MBON-a3"]
    stages = ["Pre-training", "after 3x training", "after 6x training", "1hr memory", "3hr", "24hr"]
    index = pd.MultiIndex.from_product(
        [neurons, ["CS+", "CS-"], stages], names=["neuron", "stimulus", "stage"]
    )
    file, pairs = fetch(f"{HUANG}/data_and_parameters/Imaging_24hr_data.xlsx"), {}
    sheets = pd.read_excel(file, ["ACVvsETA", "OCTvsBEN"], header=None, engine="openpyxl")
    for pair, sheet in sheets.items():
        numbers = sheet.apply(pd.to_numeric, errors="coerce").to_numpy(float)
        # From the first number on, a neuron has three rows: its means, their SEMs, and one more.
        # The stages of the CS+ and of the CS- are two columns apart.
        top, left = np.argwhere(~np.isnan(numbers)).min(axis=0)
        block = numbers[top : top + 17, left + np.r_[0:6, 8:14]]
        columns = {"rate_change_hz": block[0::3].ravel(), "sem_hz": block[1::3].ravel()}
        pairs[pair] = pd.DataFrame(columns, index).dropna(subset="rate_change_hz")
    return {"responses.csv": pd.concat(pairs, names=["odour_pair"]).round(3).reset_index()}


def flywire_uncut(fetch: Fetch) -> Tables:
    """Dorkenwald et al. 2024: FlyWire's edges from PNs to KCs, on both sides, however weak."""
    names = {"source": "pn_id", "source_hemibrain_type": "pn_type", "source_side": "pn_side"}
    names |= {"target": "kc_id", "target_hemibrain_type": "kc_type", "target_side": "kc_side"}
    path = HONG + "/from_pratyush/2024-09-13/FlyWire_PNKC_{}.csv"
    edges = pd.concat([pd.read_csv(fetch(path.format(side))) for side in ("Right", "Left")])
    table = edges[list(names)].rename(columns=names).assign(synapses=edges["weight"].astype(int))
    # A type starts with its glomerulus, by the hemibrain's name. With M or a +, it has several.
    start = table["pn_type"].str.extract(r"^([DV]\w*?)_", expand=False)
    table.insert(2, "glomerulus", start.replace({"VC3l": "VC3", "VC3m": "VC5", "VC5": "VM6"}))
    return {"pn_kc.csv.gz": table}


def zheng_claws(fetch: Fetch) -> Tables:
    """Zheng et al. 2022: KCs' claws that were traced by hand, and the PN of each."""
    claws = pd.read_csv(fetch(f"{ZHENG}/STable_201001_bouton_claw_table.csv"))
    names = {"kc_skid": "kc_id", "pn_skid": "pn_id", "pn_type": "glomerulus"}
    return {"claws.csv": claws[list(names)].rename(columns=names)}


SETS = {
    "hong-orn": hong_orn,
    "hong-kc-blends": hong_kc_blends,
    "hallem-2006-extra": hallem_extra,
    "badel-2016-pn": badel_pn,
    "shimizu-2017-pn-spikes": shimizu_pn_spikes,
    "kc-second-panel": kc_second_panel,
    "huang-2024-mbon-dan": huang_mbon_dan,
    "flywire-uncut": flywire_uncut,
    "zheng-2022-claws": zheng_claws,
}


def summary(table: pd.DataFrame) -> tuple[int, int, float]:
    """The number of rows, a checksum of all but the fractions, and a weighted sum of those.

    The order of the rows does not matter. A fraction's weight comes from its row's labels and its
    column's name, so one in the wrong place changes the sum.
    """
    table = pd.read_csv(StringIO(table.to_csv(index=False)), low_memory=False)  # as it will be read
    fractions = table.select_dtypes(float)
    labels = table.drop(columns=fractions.columns).fillna("").astype(str).to_numpy()
    rows = np.array([crc32(",".join(row).encode()) for row in labels], np.int64)
    columns = np.array([crc32(name.encode()) for name in fractions], np.int64)
    weights = 0.5 + (rows[:, None] ^ columns) % 1000 / 1000
    checksum = (int(rows.sum()) + crc32(",".join(table).encode())) % 10**8
    return len(table), checksum, round(float(np.nansum(fractions.to_numpy() * weights)), 4)


def check(name: str, table: pd.DataFrame) -> None:
    (rows, labels, total), expected = summary(table), EXPECTED[name]
    if rows != expected[0]:
        problem = f"has {rows} rows, and not {expected[0]}"
    elif labels != expected[1]:
        problem = "has other names or counts than expected"
    # The leeway is for a few last digits that round the other way.
    elif not math.isclose(total, expected[2], rel_tol=1e-5, abs_tol=1e-3):
        problem = f"has values that sum to {total}, and not {expected[2]}"
    else:
        return
    raise FlycircuitError(f"{Path(name).name} {problem}")


def fetcher(source: str, downloads: Path) -> Fetch:
    """Find each path under `source`, which is a URL or a folder."""

    def fetch(path: str) -> Path:
        if "://" not in source:
            if not (file := Path(source, path)).is_file():
                raise FlycircuitError(f"there is no file {file}")
            return file
        url, file = f"{source.rstrip('/')}/{path}", downloads / path
        try:
            # The commit pins the content, and `check` tests what is made of it.
            return Path(pooch.retrieve(url, None, file.name, file.parent))
        except (OSError, ValueError) as error:
            raise FlycircuitError(f"could not download {url} ({type(error).__name__})") from error

    return fetch


def build(name: str, fetch: Fetch, out: Path) -> list[Path]:
    """Write a set's tables into its folder in `out`, once all of them have passed."""
    try:
        tables = SETS[name](fetch)
    except FlycircuitError:
        raise
    except Exception as error:  # each reader fails in its own way on a file that it cannot parse
        reason = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise FlycircuitError(f"a source is not laid out as expected ({reason})") from error
    for file, table in tables.items():
        check(f"{name}/{file}", table)
    (out / name).mkdir(parents=True, exist_ok=True)
    # So that an interruption or a full disk leaves no half of a table.
    with TemporaryDirectory(dir=out / name) as drafts:
        for file, table in tables.items():
            table.to_csv(Path(drafts, file), index=False)
        return [Path(drafts, file).replace(out / name / file) for file in tables]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m experiments.recordings", description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"by default all: {', '.join(SETS)}")
    parser.add_argument("--out", type=Path, metavar="DIR", help="by default $FLYCIRCUIT_DATA/fly")
    parser.add_argument(
        "--source",
        default=GITHUB,
        metavar="URL",
        help="a URL or a folder that holds OWNER/REPOSITORY/COMMIT/PATH; by default %(default)s",
    )
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.sets if name not in SETS]:
        parser.exit(2, f"error: there is no set {unknown[0]!r}; choose from {', '.join(SETS)}\n")
    pooch.get_logger().setLevel("WARNING")
    failed = False
    # The sources are not kept, since one of them has pairs that are held back.
    with TemporaryDirectory() as downloads:
        fetch = fetcher(options.source, Path(downloads))
        for name in dict.fromkeys(options.sets or SETS):
            try:
                print(*build(name, fetch, options.out or data_folder() / "fly"), sep="\n")
            except (FlycircuitError, OSError) as error:
                print(f"error: {name} was not written: {error}", file=sys.stderr)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
