"""What a fit aims at. Each target measures a model in either engine, and says how far off it is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flycircuit.analysis.geometry import stimulus_correlations
from flycircuit.circuit import Circuit, Model
from flycircuit.circuit.cells import pn_glomeruli
from flycircuit.circuit.columns import places_of
from flycircuit.circuit.dynamics import resolve
from flycircuit.circuit.protocol import Protocol
from flycircuit.data import Vectors
from flycircuit.data.headings import anatomy, words
from flycircuit.data.opening import listed
from flycircuit.errors import FlycircuitError, warn
from flycircuit.rate import expected_counts
from flycircuit.spiking import Recording, simulate

REPEATS = 6  # spiking trials of each odour
_FLOOR = 1e-5  # keeps the logarithm of a silent circuit's coding level finite


@dataclass
class Responses:
    """A model's answers to some odours in one engine, each worked out when first asked for."""

    model: Model
    odours: np.ndarray
    engine: str
    seed: int = 0
    jobs: int = 1

    @cached_property
    def kcs(self) -> np.ndarray:
        """Mean spikes, odours × KCs."""
        return self._counts("KC")

    @property
    def coding_level(self) -> float:
        if self.engine == "spiking":
            return float(np.mean(self._recording.counts() > 0))
        # The chance of a spike, for counts that adaptation makes more regular than Poisson ones.
        return float(np.mean(-np.expm1(-self.kcs * (1 + self.kcs / 2))))

    @property
    def pns(self) -> np.ndarray:
        """The change from the spontaneous rate in Hz, odours × PNs."""
        d = resolve(self.model, "readout")
        return self._counts("PN") / ((d.steps - d.onset) * d.dt) - self.model.circuit.pn.spontaneous

    @cached_property
    def _recording(self) -> Recording:
        trials = Protocol(self.odours, repeats=REPEATS)
        return simulate(self.model, trials, self.seed, pn_spikes=True, jobs=self.jobs)

    def _counts(self, group: str) -> np.ndarray:
        if self.engine == "rate":
            return expected_counts(self.model, self.odours, group=group).astype(float)
        return self._recording.counts(group=group).reshape(REPEATS, len(self.odours), -1).mean(0)


class CodingLevel:
    """The share of KCs that fire in a trial. `bias` is the twin's level over that of spikes."""

    def __init__(self, level: float) -> None:
        self.level, self.bias = level, 1.0

    def residuals(self, responses: Responses, rows: np.ndarray) -> np.ndarray:
        return np.log([(responses.coding_level + _FLOOR) / (self.level * self.bias + _FLOOR)])

    def scores(self, responses: Responses, rows: np.ndarray) -> dict[str, float]:
        return {"coding level": responses.coding_level}


class PnPatterns:
    """Odours × glomeruli. Unless they are in Hz, the model's are multiplied by `factor`."""

    def __init__(self, circuit: Circuit, table: Vectors, in_hertz: bool) -> None:
        headings, glomeruli = table.columns or [], _glomeruli(circuit)
        places = places_of(headings, (), glomeruli)
        # A glomerulus that the circuit lacks is no mistake, but any other heading may be one.
        faulty = [
            heading
            for heading, at, names in zip(headings, places, anatomy(headings), strict=True)
            if (not names if at is None else places.count(at) > 1)
        ]
        if faulty:
            raise FlycircuitError(
                f"the responses are by glomerulus, but {listed(faulty)} is unknown or repeated; "
                "correct the headings, or leave columns out with --skip (skip= of read_vectors)"
            )
        known = np.array([at is not None for at in places])
        if not known.any():
            raise FlycircuitError(f"the circuit has none of the glomeruli {listed(headings)}")
        if not known.all():
            lacking = listed(np.array(headings)[~known])
            warn(f"the circuit has no glomerulus {lacking}, so those responses are left out")
        of_pns = np.array(pn_glomeruli(circuit))
        members = np.array([of_pns == glomeruli[at] for at in places if at is not None])
        self._means = (members / members.sum(axis=1, keepdims=True)).T
        self.recorded, self._in_hertz, self.factor = table.values[:, known], in_hertz, 1.0

    def predicted(self, responses: Responses) -> np.ndarray:
        return responses.pns @ self._means

    def residuals(self, responses: Responses, rows: np.ndarray) -> np.ndarray:
        """They also set the factor, so that it comes from the fitted odours alone."""
        own, recorded = self.predicted(responses).ravel(), self.recorded[rows].ravel()
        if not self._in_hertz:
            self.factor = max(float(own @ recorded), 0) / max(float(own @ own), 1e-30)
        return _relative(self.factor * own, recorded)

    def scores(self, responses: Responses, rows: np.ndarray) -> dict[str, float]:
        return _agreement(
            "PN responses", self.factor * self.predicted(responses), self.recorded[rows]
        )

    def null_scores(self, fitted: np.ndarray, rows: np.ndarray) -> dict[str, float]:
        """Of giving every odour each glomerulus's mean over the fitted ones."""
        means = np.tile(self.recorded[fitted].mean(axis=0), (len(rows), 1))
        return _agreement("PN responses", means, self.recorded[rows])


class KcCorrelations:
    """Odours × KCs. No recorded KC is one of the model's, so pairs of odours are compared."""

    def __init__(self, table: Vectors) -> None:
        if flat := np.flatnonzero(np.ptp(table.values, axis=1) == 0).tolist():
            raise FlycircuitError(
                f"every KC answers {table.names[flat[0]]!r} alike, so it correlates with no other "
                "odour; leave it out"
            )
        self._recorded = table.values

    def residuals(self, responses: Responses, rows: np.ndarray) -> np.ndarray:
        return _relative(_pairs(responses.kcs), _pairs(self._recorded[rows]))

    def scores(self, responses: Responses, rows: np.ndarray) -> dict[str, float]:
        return _agreement("KC correlations", _pairs(responses.kcs), _pairs(self._recorded[rows]))

    def null_scores(self, fitted: np.ndarray, rows: np.ndarray) -> dict[str, float]:
        """Of giving every pair the mean correlation of the fitted ones."""
        recorded = _pairs(self._recorded[rows])
        mean = np.full_like(recorded, _pairs(self._recorded[fitted]).mean())
        return _agreement("KC correlations", mean, recorded)


def target_for(circuit: Circuit, table: Vectors, in_hertz: bool) -> PnPatterns | KcCorrelations:
    """Columns that are named after glomeruli are PNs, and any others KCs."""
    if not np.isfinite(table.values).all() or not table.values.any():
        raise FlycircuitError("the responses must be finite numbers, and not all 0")
    headings = table.columns or []
    names = anatomy(headings)
    of_receptors = [{name[:2] for name in own} in ({"or"}, {"ir"}, {"gr"}) for own in names]
    places = (
        places_of(headings, circuit.input.columns),
        places_of(headings, (), _glomeruli(circuit)),
    )
    is_input, is_pn = (np.array([at is not None for at in own], bool) for own in places)
    says_input = any({"orn", "osn"}.intersection(words(heading)) for heading in headings)
    if says_input or any(of_receptors) or is_input[~is_pn].any():
        raise FlycircuitError(
            "the responses' columns are receptors, which are the circuit's input; to fit, give "
            "those of PNs by glomerulus, or of KCs"
        )
    if is_pn.any() or any(names):
        return PnPatterns(circuit, table, in_hertz)
    if in_hertz:
        raise FlycircuitError(
            "in_hertz is for PNs, but no column of the responses is named after a glomerulus"
        )
    return KcCorrelations(table)


def _glomeruli(circuit: Circuit) -> list[str]:
    return list(dict.fromkeys(pn_glomeruli(circuit)))


def _pairs(responses: np.ndarray) -> np.ndarray:
    """An odour that no KC answers counts as uncorrelated."""
    return np.nan_to_num(stimulus_correlations(responses)[np.triu_indices(len(responses), 1)])


def _relative(own: np.ndarray, recorded: np.ndarray) -> np.ndarray:
    return (own - recorded) / np.linalg.norm(recorded)


def _agreement(name: str, own: np.ndarray, recorded: np.ndarray) -> dict[str, float]:
    r = stimulus_correlations([own.ravel(), recorded.ravel()])[0, 1]
    return {
        f"{name}, r": float(r),
        f"{name}, RMS error": float(np.sqrt(np.mean((own - recorded) ** 2))),
    }
