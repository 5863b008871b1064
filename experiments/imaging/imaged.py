"""The Hong lab's imaged receptors and KCs. --quick runs on random stand-ins of the same layout."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd

from experiments.adult.recordings import read
from flycircuit import Circuit, load_dataset, read_responses

CALCIUM = Circuit.load("adult").replace({"input.transform": "calcium"})
REPEATS = 3  # trials of each stimulus, as in the recordings
# Each blend at its full strength, and the components that it was mixed from.
BLENDS = {
    "kmix": ["ea @ -4.2", "eb @ -3.5", "IaA @ -3.7", "IAol @ -3.6", "EtOH @ -2"],
    "cmix": ["1o3ol @ -3", "2h @ -5", "fur @ -4", "ms @ -3", "va @ -3"],
}
# The mixtures of two were made in air, and in the vial.
MIXTURES = {
    **{f"{blend} @ 0": parts for blend, parts in BLENDS.items()},
    **dict.fromkeys(["ea @ -4.2 + eb @ -3.5", "ea+eb @ 0"], BLENDS["kmix"][:2]),
    **dict.fromkeys(["1o3ol @ -3 + 2h @ -5", "1o3ol+2h @ 0"], BLENDS["cmix"][:2]),
}
PANELS = [[*parts, *(f"{blend} @ {d}" for d in (0, -1, -2))] for blend, parts in BLENDS.items()]


def is_blend(stimulus: str) -> bool:
    return "mix" in stimulus


@cache
def receptors(quick: bool, panel: str = "kiwi-control") -> pd.DataFrame:
    """dF/F, with a row for each fly, stimulus and trial."""
    if quick:
        names = list(dict.fromkeys([*PANELS[0], *PANELS[1], *MIXTURES]))
        door = load_dataset("door")
        return read_responses(pd.DataFrame(door.values[: len(names)] / 100, names, door.columns))
    return read_responses(read(f"hong-orn/{panel}.csv"))


@cache
def kc_correlations(quick: bool) -> pd.DataFrame:
    """Between single trials of two stimuli, in each fly."""
    if quick:
        pairs = [(fly, *pair) for fly in (1, 2) for own in PANELS for pair in combinations(own, 2)]
        table = pd.DataFrame(pairs, columns=["fly", "stimulus_a", "stimulus_b"])
        return table.assign(r=np.random.default_rng(0).random(len(table)), trial_a=0)
    return read("hong-kc-blends/trial-correlations.csv")
