"""Compare a cohort with recordings, by which stimuli look alike.

No recorded cell is one of the model's. So each fly, real or not, gives the correlation over its
cells for every pair of stimuli, and those are compared.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flycircuit.analysis.codes import stimulus_correlations
from flycircuit.data.vectors import listed
from flycircuit.stimuli.imaging import solvent_among
from flycircuit.support.errors import FlycircuitError, warn, whole_number

DRAWS = 1000  # of the bootstrap
_SPLITS = 200  # of the flies into halves
_LEAST_PAIRS = 3

Kinds = Mapping[str, Any] | Callable[[str], Any]


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    scores : the `value` of each measure, with its 95% interval from `low` to `high`.
    pairs : a row for each recorded pair of stimuli `a` and `b`. It has their mean correlation as
        `recorded`, in the `model` and in the `null` model, with the SD over flies and the number of
        flies of the first two, as in `model_sd` and `model_flies`.
    """

    scores: pd.DataFrame
    pairs: pd.DataFrame

    def __repr__(self) -> str:
        return self.scores.round(3).to_string()


def compare(flies: Any, recorded: Any, *, within: Kinds | None = None, seed: int = 0) -> Comparison:
    """Measure how well a cohort predicts which stimuli look alike in recorded cells.

    Parameters
    ----------
    flies : what `cohort` gave, with as many repeats as were recorded.
    recorded : anything that `read_responses` takes, with a column for each cell. Each fly's trials
        are averaged, and gaps are left out. Or a table of correlations, with the columns
        `stimulus_a`, `stimulus_b`, `r` and `fly`. If that has `trial_a` too, single trials are
        compared. Stimuli go by name, and the solvent is left out.
    within : each stimulus's kind, as a dictionary or a function of its name. A match then gives no
        credit for knowing that some kinds of pair, such as two blends, are more alike than others.
    seed : of the resampling.

    Returns
    -------
    Its `scores` have the `match`, which is Pearson's r over pairs, that of the `null model`, and
    the `lead` of the one over the other. The `ceiling` is the match that a perfect model would
    have, judged by halves of the recorded flies. The `RMS error` and the mean correlations show the
    level, which a match ignores. Intervals resample the stimuli, and the flies on both sides.

    Examples
    --------
    >>> flies = cohort(Circuit.load("adult"), odours, repeats=3)  # doctest: +SKIP
    >>> compare(flies, "kcs.csv").scores.loc["match"]  # doctest: +SKIP
    """
    if "null_model" not in getattr(flies, "coords", ()) or flies.dims != ("fly", "trial", "cell"):
        raise FlycircuitError("compare needs the array that cohort gave, as fly × trial × cell")
    generator = np.random.default_rng(whole_number("seed", seed, least=0))
    real, are_single = _recorded_pairs(recorded, flies["stimulus"].values.tolist())
    a, b = (real.columns.get_level_values(side) for side in "ab")
    model, null = (_model_pairs(own, a, b, are_single) for own in (flies, flies["null_model"]))
    kinds = pd.factorize(pd.Series(_kinds_of_pairs(within, a, b)))[0]
    names, ends = np.unique([a, b], return_inverse=True)
    recordings = real.to_numpy()

    def measures(stimuli: np.ndarray, of_real: Any, of_model: Any) -> dict[str, float]:
        """Score the pairs, with each stimulus counted so many times, in these flies."""
        truth, ours, theirs = (
            _mean(recordings[of_real]),
            *map(_mean, (model[of_model], null[of_model])),
        )
        weights = stimuli[ends.reshape(2, -1)].prod(axis=0) * ~np.isnan(truth)
        truth, shares = np.nan_to_num(truth), weights / (weights.sum() or np.nan)
        matches = [_match(own, truth, weights, kinds) for own in (ours, theirs)]
        return {
            "match": matches[0],
            "null model": matches[1],
            "lead": matches[0] - matches[1],
            "RMS error": np.sqrt(shares @ (ours - truth) ** 2),
            "mean correlation, model": shares @ ours,
            "mean correlation, recorded": shares @ truth,
        }

    def draw(size: int) -> np.ndarray:
        return generator.integers(size, size=size)

    draws = pd.DataFrame(
        measures(
            np.bincount(draw(len(names)), minlength=len(names)), draw(len(real)), draw(len(model))
        )
        for _ in range(DRAWS)
    )
    values = measures(np.ones(len(names)), slice(None), slice(None))
    scores = pd.DataFrame(
        {"value": values, "low": draws.quantile(0.025), "high": draws.quantile(0.975)}
    )
    scores.loc["ceiling", "value"] = _ceiling(recordings, kinds, generator)
    pairs = {"a": a, "b": b, "null": null.mean(axis=0)}
    for name, table in {"recorded": pd.DataFrame(recordings), "model": pd.DataFrame(model)}.items():
        pairs |= {name: table.mean(), f"{name}_sd": table.std(), f"{name}_flies": table.count()}
    return Comparison(scores.loc[[*values, "ceiling"]], pd.DataFrame(pairs))


def _recorded_pairs(recorded: Any, presented: list[str]) -> tuple[pd.DataFrame, bool]:
    """Return flies × pairs, under the cohort's names, and whether those are of single trials."""
    from flycircuit.data.responses import read_correlations  # its readers are slow to import

    rows = read_correlations(recorded).dropna(subset="r")
    spellings = {name.strip().casefold(): name for name in presented}
    spellings |= {name: name for name in presented}
    named = pd.unique(rows[["a", "b"]].to_numpy().ravel()).tolist()
    stimuli = [name for name in named if name not in solvent_among(named)]
    known = {name: spellings.get(name, spellings.get(name.casefold(), "")) for name in stimuli}
    order = {name: at for at, name in enumerate(dict.fromkeys(presented))}
    places = rows[["a", "b"]].map(lambda name: order.get(known.get(name, ""), -1)).to_numpy(int)
    is_shared = (places >= 0).all(axis=1) & (places[:, 0] != places[:, 1])
    rows = rows.assign(a=places.min(axis=1), b=places.max(axis=1))[is_shared]
    table = rows.pivot_table("r", "fly", ["a", "b"]).rename(columns=dict(enumerate(order)))
    absent = listed(name for name in stimuli if not known[name])
    if table.shape[1] < _LEAST_PAIRS:
        raise FlycircuitError(
            f"the recordings and the cohort share {table.shape[1]} pairs of stimuli, and need "
            f"{_LEAST_PAIRS}{f'; the cohort was not given {absent}' * bool(absent)}"
        )
    if absent:
        warn(f"the cohort was not given {absent}, so those recordings are left out")
    return table, bool(rows["single"].any())


def _model_pairs(flies: Any, a: pd.Index, b: pd.Index, are_single: bool) -> np.ndarray:
    """Return flies × pairs. A response in which no cell takes part counts as uncorrelated."""
    of_trial, names = pd.factorize(flies["stimulus"].values)
    means = np.equal.outer(range(len(names)), of_trial) / np.bincount(of_trial)[:, None]
    rows = []
    for trials in np.asarray(flies, float):
        matrix = np.nan_to_num(stimulus_correlations(trials if are_single else means @ trials))
        matrix = means @ matrix @ means.T if are_single else matrix
        rows.append(matrix[pd.Index(names).get_indexer(a), pd.Index(names).get_indexer(b)])
    return np.array(rows)


def _kinds_of_pairs(within: Kinds | None, a: pd.Index, b: pd.Index) -> list[frozenset]:
    if within is None:
        return [frozenset()] * len(a)
    if not (callable(within) or hasattr(within, "keys")):
        raise FlycircuitError("within needs a dictionary of each stimulus's kind, or a function")
    if not callable(within) and (lacking := sorted({*a, *b} - set(within.keys()))):
        raise FlycircuitError(f"within has no kind for {listed(lacking)}")
    kind = within if callable(within) else within.__getitem__
    return [frozenset(map(kind, pair)) for pair in zip(a, b, strict=True)]


def _mean(flies: np.ndarray) -> np.ndarray:
    """Average over the flies that have each pair. It is NaN where none has."""
    counts = np.count_nonzero(~np.isnan(flies), axis=0)
    return np.nansum(flies, axis=0) / np.where(counts, counts, np.nan)


def _match(x: np.ndarray, y: np.ndarray, weights: np.ndarray, kinds: np.ndarray) -> float:
    """Return Pearson's r with these weights, once each kind's mean is taken from both."""
    totals = np.bincount(kinds, weights).clip(1e-30)
    x, y = (v - (np.bincount(kinds, weights * v) / totals)[kinds] for v in (x, y))
    scale = np.sqrt((weights @ x**2) * (weights @ y**2))
    return float(weights @ (x * y) / scale) if scale > 1e-12 else np.nan


def _ceiling(flies: np.ndarray, kinds: np.ndarray, generator: np.random.Generator) -> float:
    """Return the root of the reliability of all the flies' mean, by Spearman and Brown."""
    matches = []
    for _ in range(_SPLITS):
        halves = [_mean(half) for half in np.array_split(generator.permutation(flies), 2)]
        in_both = ~np.isnan(halves).any(axis=0)
        first, second = np.nan_to_num(halves)
        matches.append(_match(first, second, np.where(in_both, 1.0, 0.0), kinds))
    r = np.clip(pd.Series(matches).mean(), 0, 1)
    return float(np.sqrt(2 * r / (1 + r)))
