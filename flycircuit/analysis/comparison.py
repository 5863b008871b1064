"""Every analysis of several sets of codes, in one table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import squareform

from flycircuit.analysis import agreement, geometry, sparseness
from flycircuit.analysis.matrices import Codes, sparse
from flycircuit.errors import unknown


def compare_codes(
    codes: Mapping[str, Codes],
    inputs: ArrayLike,
    n_neighbours: int = 10,
    *,
    reference: Codes | None = None,
    repeats: Mapping[str, Codes] | None = None,
) -> pd.DataFrame:
    """Every analysis of several sets of codes, side by side.

    Parameters
    ----------
    codes : by name, each trials × KCs or a Recording.
    inputs : trials × features: the stimulus of each trial.
    n_neighbours : for `retrieval_score`.
    reference : codes to add the `overlap` with.
    repeats : a second trial of the same inputs under any of the names, to add the `reliability`.

    Returns
    -------
    A row for each name, and a column for each analysis. Means leave out what is undefined, such as
    the sparseness of a silent trial, so `silent_trials` counts those.

    Examples
    --------
    >>> inputs = [[1, 0], [1, 0.1], [0, 1], [0.1, 1]]
    >>> table = compare_codes({"pairs": [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0]]}, inputs, 1)
    >>> table.loc["pairs", ["retrieval_score", "dimensionality", "unused_kcs"]].tolist()
    [1.0, 1.0, 1.0]
    """
    for name in set(repeats or ()) - set(codes):
        raise unknown("set of codes in repeats", name, codes)
    rows = {}
    for name, given in codes.items():
        own = sparse(given)
        active = own.getnnz(axis=1)
        correlations = squareform(geometry.stimulus_correlations(own), checks=False)
        rows[name] = {
            "retrieval_score": geometry.retrieval_score(own, inputs, n_neighbours),
            "similarity_preservation": geometry.similarity_preservation(own, inputs),
            "active_kcs": active.mean(),
            "silent_trials": np.sum(active == 0),
            "unused_kcs": len(sparseness.unused_kcs(own)),
            "population_sparseness": _mean(sparseness.population_sparseness(own)),
            "lifetime_sparseness": _mean(sparseness.lifetime_sparseness(own)),
            "stimulus_correlation": _mean(correlations),
            "dimensionality": geometry.dimensionality(own),
        }
        if reference is not None:
            rows[name]["overlap"] = _mean(agreement.overlap(own, reference))
        if repeats and name in repeats:
            rows[name]["reliability"] = _mean(agreement.reliability(own, repeats[name]))
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("code")


def _mean(values: np.ndarray) -> float:
    return float(pd.Series(values).mean())
