"""The recordings that `adult` is held against, and the measures that its experiments share.

They are read from the folder fly/ in $FLYCIRCUIT_DATA; README.md here says where to get them.
--quick runs on random stand-ins of the same layout.
"""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd

from flycircuit import FlycircuitError, Model, Protocol, load_dataset, simulate
from flycircuit.analysis import stimulus_correlations
from flycircuit.circuit.cells import pn_glomeruli
from flycircuit.data.datasets import data_folder
from flycircuit.data.vectors import spelled_out

REPEATS = 6
# Shimizu & Stopfer's valve opens at 2 s, and their PNs begin to answer 0.18 s later. The pulse's
# length is not given, so only the first second is compared.
ARRIVAL, PULSE, BIN = 2.18, 1.0, 0.05
WINDOWS = {
    "in a response": (0, 0.5),
    "in a response, 1 s": (0, 1),
    "at rest, 0.5 s": (-0.7, -0.2),
    "at rest, 2 s": (-2.18, -0.18),
}
_STAND_INS = ["ethyl acetate", "1-hexanol", "2-heptanone", "benzaldehyde", "linalool", "hexanal"]


def read(name: str) -> pd.DataFrame:
    file = data_folder() / "fly" / name
    if not file.is_file():
        raise FlycircuitError(f"there is no file {file}; see experiments/adult/README.md")
    return pd.read_csv(file, dtype={"cell": str})


def _odours(table: pd.DataFrame, column: str) -> pd.Series:
    """Each row's odour by its name here. It is NaN for blends, dilutions and rare odours."""
    others = {"2-oxopentanoic acid": "2-oxovaleric acid", "phenylethylamine": "2-phenylethylamine"}
    names = table["hallem_name"].fillna(table[column].str.lower()).replace(others).map(spelled_out)
    return names.where(names.isin(load_dataset("door").names))


def effective(odours: list[str]) -> list[str]:
    """Physiologists choose odours that do something: here, those that add 100 Hz to a receptor."""
    return [name for name in odours if load_dataset("odours").row(name).max() >= 100]


@cache
def pn_patterns(quick: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Badel et al.'s odours × glomeruli in % dF/F: the mean, and that of each odour and fly."""
    if quick:
        index = pd.MultiIndex.from_product([_STAND_INS, [1, 2]], names=["odour", "fly"])
        values = np.random.default_rng(0).random((12, 3))
        flies = pd.DataFrame(values, index, ["DM2", "DL5", "VM2"])
        return flies.groupby("odour").mean(), flies
    means, trials = read("badel-2016-pn/responses.csv"), read("badel-2016-pn/trials.csv")
    glomeruli = [name for name in means if name in load_dataset("door").columns]
    means = means[glomeruli].groupby(_odours(means, "odour"), sort=False).mean()
    return means, trials[glomeruli].groupby(
        [_odours(trials, "stimulus").rename("odour"), trials["fly"]]
    ).mean()


@cache
def pn_trains(quick: bool) -> pd.DataFrame:
    """Shimizu & Stopfer's trials, with spike `times` from the odour's arrival.

    Every second cell of each glomerulus is `fitted`.
    """
    if quick:
        keys = [(cell, "VC4", "ethyl acetate", n) for cell in "ab" for n in range(3)]
        trials = pd.DataFrame(keys, columns=["cell", "glomerulus", "odour", "trial"])
        trials["times"] = list(np.random.default_rng(0).uniform(-2, 1, (6, 60)))
    else:
        trials = read("shimizu-2017-pn-spikes/trials.csv")
        spikes = read("shimizu-2017-pn-spikes/spikes.csv.gz")
        keys = ["cell", "odour", "trial"]
        times = {key: own.to_numpy() - ARRIVAL for key, own in spikes.groupby(keys)["time_s"]}
        trials["times"] = [times.get(tuple(key), np.empty(0)) for key in trials[keys].to_numpy()]
    ranks = trials.groupby("glomerulus")["cell"].rank(method="dense")
    return trials.assign(fitted=ranks % 2 == 1)


def model_trains(model: Model, trials: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The same trials in Brian2, each from one PN of its glomerulus."""
    protocol = Protocol(trials["odour"].tolist(), baseline=ARRIVAL + 0.2, duration=PULSE)
    recording = simulate(model, protocol, seed, pn_spikes=True)
    spikes, glomeruli = recording.spikes["PN"], list(pn_glomeruli(model.circuit))
    cells = trials["glomerulus"].map(glomeruli.index).to_numpy()
    spikes = spikes.where(spikes.cell == cells[spikes.trial])
    times = recording.times[spikes.step] + recording.dynamics.dt / 2
    return trials.assign(times=[times[spikes.trial == n] for n in range(len(trials))])


def psth(trials: pd.DataFrame) -> pd.Series:
    """In Hz by the bins' middles: the mean over pairs of a cell and an odour."""
    edges = np.arange(-4, round(PULSE / BIN) + 1) * BIN
    rates = pd.DataFrame(
        [np.histogram(own, edges)[0] / BIN for own in trials["times"]], trials.index
    )
    rates.columns = (edges[:-1] + BIN / 2).round(3)
    return rates.groupby([trials["cell"], trials["odour"]]).mean().mean()


def fano_factors(trials: pd.DataFrame) -> dict[str, float]:
    """The median over pairs of a cell and an odour."""
    factors = {}
    for name, window in WINDOWS.items():
        counts = trials["times"].map(lambda times, ends=window: np.histogram(times, ends)[0][0])
        pairs = counts.groupby([trials["cell"], trials["odour"]])
        factors[name] = (pairs.var() / pairs.mean()).median()
    return factors


def irregularity(trials: pd.DataFrame) -> float:
    """CV2 in the odour: by how much neighbouring intervals differ, as a share of their mean.

    It is 1 for Poisson spikes, whatever their rate does. This is the median over pairs of a cell
    and an odour, in trials with ten spikes or more.
    """

    def of_train(times: np.ndarray) -> float:
        gaps = np.diff(np.sort(times[(times > 0) & (times < PULSE)]))
        if len(gaps) < 9:
            return np.nan
        return np.mean(2 * np.abs(np.diff(gaps)) / (gaps[1:] + gaps[:-1]))

    return trials["times"].map(of_train).groupby([trials["cell"], trials["odour"]]).mean().median()


@cache
def kc_pairs(quick: bool, table: str = "odour") -> pd.DataFrame:
    """The Hong lab's correlation `r` between odours `a` and `b`, over all KCs.

    The table "odour" is of means over trials, and "single-trial" is of other odours and flies.
    """
    if quick:
        pairs = pd.DataFrame(combinations(_STAND_INS, 2), columns=["a", "b"])
        return pairs.assign(r=np.random.default_rng(0).random(len(pairs)), sd=0.1, flies=2)
    rows = read(f"kc-second-panel/kc-{table}-correlations.csv")
    a, b = (rows[f"hallem_name_{side}"].map(spelled_out) for side in "ab")
    return rows.assign(a=a, b=b, r=rows.get("r_all_cells", rows["r"]))[a != b]


@cache
def kc_shares(quick: bool) -> pd.Series:
    """The share of KCs that answer each odour in most trials."""
    if quick:
        return pd.Series(np.random.default_rng(0).random(6), _STAND_INS)
    rows = read("kc-second-panel/kc-share-by-odour.csv").dropna(subset="hallem_name")
    return rows["share"].set_axis(rows["hallem_name"].map(spelled_out))


def kc_means(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From repeats of some odours: each KC's mean spikes, and if it fired in half or more."""
    trials = counts.reshape(REPEATS, -1, counts.shape[1])
    return trials.mean(axis=0), (trials > 0).mean(axis=0) >= 0.5


def kc_odours(quick: bool) -> list[str]:
    tables = [kc_pairs(quick), kc_pairs(quick, "single-trial")]
    return sorted({name for table in tables for name in (*table["a"], *table["b"])})


def pair_correlations(codes: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """Of odours × cells. An odour that no cell answers counts as uncorrelated."""
    matrix = np.nan_to_num(stimulus_correlations(codes.to_numpy()))
    return matrix[codes.index.get_indexer(pairs["a"]), codes.index.get_indexer(pairs["b"])]


def by_glomerulus(model: Model, counts: np.ndarray, odours: list[str]) -> pd.DataFrame:
    """Odours × glomeruli, from the PNs' counts in repeats of `odours`."""
    means = counts.reshape(-1, len(odours), counts.shape[1]).mean(axis=0)
    return pd.DataFrame(means.T, pn_glomeruli(model.circuit), odours).groupby(level=0).mean().T


def agreement(a: object, b: object) -> float:
    """Pearson's r over all entries."""
    return float(stimulus_correlations([np.ravel(a), np.ravel(b)])[0, 1])
