"""The KCs' drives: what is added to each, and their statistics over a set of inputs.

A drive is the synaptic input u, plus the KC's bias and less its threshold. The readout takes its
"auto" values from the statistics, which a `Calibration` holds.
"""

from dataclasses import dataclass, replace

import numpy as np

from flycircuit.circuit.cells import alive, per_kc, pn_count
from flycircuit.circuit.circuit import Circuit
from flycircuit.parts.slots import declares, has_bias
from flycircuit.support.errors import FlycircuitError

_OUT_OF_REACH = -1e20  # finite, because the compiled loops assume that no value is infinite

RANKS = 32  # ranks that statistics are kept for, so that one fit serves every k


@dataclass(frozen=True, eq=False)
class Calibration:
    """Statistics of the drive at each of `ranks`, where rank 1 is an input's most driven KC."""

    ranks: np.ndarray
    lowest: np.ndarray  # of the drive at that rank, over inputs
    median: np.ndarray
    highest: np.ndarray
    synaptic: np.ndarray  # the median size of u in that drive
    band: np.ndarray  # the median gap between the drives at 0.75 and 1.25 times that rank
    ripple: np.ndarray  # the SD that regular PN spikes leave in that drive, times gain * tau

    @classmethod
    def measure(
        cls, circuit: Circuit, x: np.ndarray, weights: np.ndarray, biases: np.ndarray
    ) -> "Calibration":
        """Take the statistics of the living KCs' drives, over rows of PN activity x."""
        living = alive(circuit)
        weights, added, n_kc = weights[living], offsets(circuit, biases)[living], int(living.sum())
        ranks = np.unique(np.geomspace(1, n_kc, RANKS).round().astype(int))
        drives = x @ weights.T + added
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
            synaptic=np.median(np.abs(at_rank - added[order[:, ranks - 1]]), axis=0),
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
        """Return a statistic at any rank, by interpolation in the log of the rank."""
        if self.is_outdated:
            raise FlycircuitError(
                'a change has moved the drives that the "auto" values were fitted to, and this '
                "model does not hold its input; calibrate again with model.replace(changes, "
                "stimuli), or make the change as you train it"
            )
        return float(np.interp(np.log(rank), np.log(self.ranks), getattr(self, statistic)))


@dataclass(frozen=True)
class Drives:
    """What a part's `auto` function is told of the KCs' drives."""

    circuit: Circuit
    calibration: Calibration
    biases: np.ndarray

    def at(self, rank: int, statistic: str) -> float:
        """Return one of the Calibration's statistics for the KC of this rank."""
        return self.calibration.at(rank, statistic)

    @property
    def offsets(self) -> np.ndarray:
        return offsets(self.circuit, self.biases)

    @property
    def threshold(self) -> float:
        return common_threshold(self.circuit)

    @property
    def pn_count(self) -> int:
        return pn_count(self.circuit)


def offsets(circuit: Circuit, biases: np.ndarray) -> np.ndarray:
    """Return the bias, less the threshold, that each KC adds to its drive.

    A silenced KC is put out of reach.
    """
    added = biases * np.float32(has_bias(circuit.parts))
    is_known = _subtracts_threshold(circuit)
    if is_known and added.any() and getattr(circuit.kc, "bias_outside_temperature", False):
        added *= np.float32(circuit.learning.temperature)  # u / T + b is (u + T b) / T
    if is_known and not isinstance(vars(circuit.kc)["threshold"], float):
        added -= per_kc(circuit, "threshold") - common_threshold(circuit)
    added[~alive(circuit)] = _OUT_OF_REACH
    return added


def common_threshold(circuit: Circuit) -> float:
    """Return the median threshold. A KC's difference from it is part of its drive, as a bias is."""
    if not _subtracts_threshold(circuit):
        return 0.0
    return float(np.median(per_kc(circuit, "threshold")))


def _subtracts_threshold(circuit: Circuit) -> bool:
    """Return whether the KC part has a threshold in its drive. Of any other, only u is known."""
    return declares(circuit.parts, "kc", "subtracts_threshold") and "threshold" in vars(circuit.kc)
