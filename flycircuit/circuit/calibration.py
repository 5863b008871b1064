"""Statistics of the KCs' drives, from which the readout takes its "auto" values."""

from dataclasses import dataclass, replace

import numpy as np

from flycircuit.errors import FlycircuitError

SAMPLE = 2000  # inputs that the statistics are taken over
RANKS = 32  # ranks that they are kept for, so that one fit serves every k
MOST_KEPT = 2**21  # numbers in a table of input that a model keeps, which is 8 MB


@dataclass(frozen=True, eq=False)
class Calibration:
    """One entry for each of `ranks`, where rank 1 is an input's most driven KC."""

    ranks: np.ndarray
    lowest: np.ndarray  # of the drive at that rank, over inputs
    median: np.ndarray
    highest: np.ndarray
    synaptic: np.ndarray  # the median size of u in that drive
    band: np.ndarray  # the median gap between the drives at 0.75 and 1.25 times that rank
    ripple: np.ndarray  # the SD that regular PN spikes leave in that drive, times gain * tau

    @classmethod
    def measure(cls, x: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> "Calibration":
        n_kc = len(weights)
        ranks = np.unique(np.geomspace(1, n_kc, RANKS).round().astype(int))
        drives = x @ weights.T + offsets
        order = np.argsort(-drives, axis=1)
        drives = np.take_along_axis(drives, order, axis=1)
        above = np.maximum(np.floor(0.75 * ranks).astype(int), 1)
        below = np.minimum(np.ceil(1.25 * ranks).astype(int), n_kc)
        # Each active PN's trace is a sawtooth one spike high, with a variance of 1/12.
        variances = (x != 0).astype(np.float32) @ np.square(weights).T / 12
        at_rank = drives[:, ranks - 1]
        return cls(
            ranks=ranks,
            lowest=at_rank.min(axis=0),
            median=np.median(at_rank, axis=0),
            highest=at_rank.max(axis=0),
            synaptic=np.median(np.abs(at_rank - offsets[order[:, ranks - 1]]), axis=0),
            band=np.median(drives[:, above - 1] - drives[:, below - 1], axis=0),
            ripple=np.median(np.take_along_axis(variances, order[:, ranks - 1], 1), axis=0) ** 0.5,
        )

    def outdated(self) -> "Calibration":
        """Return a calibration that refuses to be used."""
        return replace(self, median=np.full_like(self.median, np.nan))

    @property
    def is_outdated(self) -> bool:
        return bool(np.isnan(self.median).all())

    def at(self, rank: int, statistic: str) -> float:
        if self.is_outdated:
            raise FlycircuitError(
                'a change has moved the drives that the "auto" values were fitted to, and this '
                "model does not hold its input; calibrate again with model.replace(changes, "
                "stimuli), or make the change as you train it"
            )
        return float(np.interp(np.log(rank), np.log(self.ranks), getattr(self, statistic)))


def sample_rows(rows: np.ndarray) -> np.ndarray:
    """At most SAMPLE of the rows: at random, since files are often sorted or periodic."""
    if len(rows) <= SAMPLE:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), SAMPLE, replace=False))]
