"""What a fit aims at: recorded responses, and what a model has in their place.

A gap in the recordings is NaN throughout, and counts in no error or score.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from flycircuit.analysis.codes import stimulus_correlations
from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import pn_glomeruli
from flycircuit.data import Vectors
from flycircuit.data.headings import anatomy, places_of, words
from flycircuit.data.responses import as_vectors, read_responses
from flycircuit.data.vectors import listed
from flycircuit.model import Model
from flycircuit.model.regime import resolve
from flycircuit.rate import expected_counts
from flycircuit.rate.counts import unchecked_counts
from flycircuit.recording import Recording
from flycircuit.spiking.engine import simulate
from flycircuit.stimuli.protocol import Protocol
from flycircuit.stimuli.rows import as_table, is_frame
from flycircuit.support.errors import FlycircuitError, warn

REPEATS = 6  # spiking trials of each odour


@dataclass
class Responses:
    """A model's responses to `odours`, which are these `rows` of the fit's. Each is made once.

    `engine` is "spiking", "rate", or "unchecked" for the twin's responses to values that are only
    tried. The values that a fit returns are checked.
    """

    model: Model
    odours: np.ndarray
    rows: np.ndarray
    engine: str
    seed: int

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

    @cached_property
    def pns(self) -> np.ndarray:
        """The change from the spontaneous rate in Hz, odours × PNs."""
        return self._counts("PN") / self.duration - self.model.circuit.pn.spontaneous

    @property
    def duration(self) -> float:
        timing = resolve(self.model, "readout")
        return (timing.steps - timing.onset) * timing.dt

    @cached_property
    def _recording(self) -> Recording:
        trials = Protocol(self.odours, repeats=REPEATS)
        return simulate(self.model, trials, self.seed, pn_spikes=True)

    def _counts(self, group: str) -> np.ndarray:
        if self.engine == "spiking":
            counts = self._recording.counts(group=group)
            return counts.reshape(REPEATS, len(self.odours), -1).mean(axis=0)
        twin = expected_counts if self.engine == "rate" else unchecked_counts
        return twin(self.model, self.odours, group=group).astype(float)


class Target(ABC):
    """Recorded responses, with a row for each odour, and what a model has in their place."""

    name: str
    is_fitted = True  # or else it is only scored

    @abstractmethod
    def recorded(self, rows: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def predicted(self, responses: Responses) -> np.ndarray: ...

    def scale(self, fitted: Responses) -> float:
        """Return the factor from the model's units to the recording's, by the fitted odours."""
        return 1.0

    def residuals(self, fitted: Responses) -> np.ndarray:
        recorded = self.recorded(fitted.rows)
        errors = self.scale(fitted) * self.predicted(fitted) - recorded
        known = ~np.isnan(recorded)
        return errors[known] / np.linalg.norm(recorded[known])

    def scores(self, predicted: np.ndarray, rows: np.ndarray) -> dict[str, float]:
        recorded = self.recorded(rows)
        predicted = np.broadcast_to(predicted, recorded.shape)
        known = ~np.isnan(recorded + predicted)
        predicted, recorded = predicted[known], recorded[known]
        r = stimulus_correlations([predicted, recorded])[0, 1]
        error = np.sqrt(np.mean((predicted - recorded) ** 2))
        return {f"{self.name}, r": float(r), f"{self.name}, RMS error": float(error)}


class PnPatterns(Target):
    """Odours × glomeruli. Unless they are in Hz, their scale is free."""

    name = "PN responses"

    def __init__(self, circuit: Circuit, table: Vectors, in_hertz: bool) -> None:
        headings, glomeruli = table.columns or [], list(dict.fromkeys(pn_glomeruli(circuit)))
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
        self._recorded, self._in_hertz = table.values[:, known], in_hertz

    def recorded(self, rows: np.ndarray) -> np.ndarray:
        return self._recorded[rows]

    def predicted(self, responses: Responses) -> np.ndarray:
        return responses.pns @ self._means

    def scale(self, fitted: Responses) -> float:
        if self._in_hertz:
            return 1.0
        known = ~np.isnan(recorded := self.recorded(fitted.rows))
        predicted, recorded = self.predicted(fitted)[known], recorded[known]
        return max(float(predicted @ recorded), 0) / max(float(predicted @ predicted), 1e-30)


class KcCorrelations(Target):
    """Odours × KCs. No recorded KC is one of the model's, so pairs of odours are compared."""

    name = "KC correlations"

    def __init__(self, table: Vectors) -> None:
        self._correlations = pd.DataFrame(table.values.T).corr().to_numpy()  # over shared KCs

    def recorded(self, rows: np.ndarray) -> np.ndarray:
        return self._correlations[np.ix_(rows, rows)][np.triu_indices(len(rows), 1)]

    def predicted(self, responses: Responses) -> np.ndarray:
        """An odour that none of the model's KCs answers counts as uncorrelated."""
        matrix = np.nan_to_num(stimulus_correlations(responses.kcs))
        return matrix[np.triu_indices(len(matrix), 1)]


class KcRates(Target):
    """Odours × KCs in Hz, as each odour's mean over the KCs, or with a `power` of 2 their RMS.

    Together, the two tell how many KCs fire, and how much.
    """

    def __init__(self, table: Vectors, power: int) -> None:
        self.name, self._power = "mean KC rates" if power == 1 else "RMS KC rates", power
        self._rates = table.values

    def recorded(self, rows: np.ndarray) -> np.ndarray:
        return self._over_kcs(self._rates[rows])

    def predicted(self, responses: Responses) -> np.ndarray:
        return self._over_kcs(responses.kcs / responses.duration)

    def _over_kcs(self, rates: np.ndarray) -> np.ndarray:
        return np.nanmean(rates**self._power, axis=1) ** (1 / self._power)


def recorded_table(responses: Any) -> Vectors:
    """Return a row for each odour, with its gaps. Flies give one mean for PNs, and pool KCs."""
    if is_frame(responses) or isinstance(responses, str | PathLike):
        table = read_responses(responses).groupby(["fly", "stimulus"], sort=False).mean()
        if len(table.index.unique("fly")) == 1 or any(anatomy(list(table))):
            table = table.groupby("stimulus", sort=False).mean()
        else:
            table = table.unstack("fly", sort=False)
            table.columns = [f"cell {n}" for n in range(table.shape[1])]
        responses = as_vectors(table)
    responses = as_table(responses)
    if np.isinf(responses.values).any() or not np.nan_to_num(responses.values).any():
        raise FlycircuitError("the responses must be finite numbers or gaps, and not all 0")
    return responses


def targets_for(circuit: Circuit, table: Vectors, in_hertz: bool) -> list[Target]:
    """Take columns that are named after glomeruli for PNs, and any others for KCs."""
    headings = table.columns or []
    names = anatomy(headings)
    of_receptors = [{name[:2] for name in found} in ({"or"}, {"ir"}, {"gr"}) for found in names]
    is_input = pd.notna(places_of(headings, circuit.input.columns))
    is_pn = pd.notna(places_of(headings, (), list(dict.fromkeys(pn_glomeruli(circuit)))))
    says_input = any({"orn", "osn"}.intersection(words(heading)) for heading in headings)
    if says_input or any(of_receptors) or is_input[~is_pn].any():
        raise FlycircuitError(
            "the responses' columns are receptors, which are the circuit's input; to fit, give "
            "those of PNs by glomerulus, or of KCs"
        )
    if is_pn.any() or any(names):
        return [PnPatterns(circuit, table, in_hertz)]
    correlations = KcCorrelations(table)
    if not in_hertz:
        return [correlations]
    correlations.is_fitted = False  # they depend more on a fly's wiring than on most parameters
    return [KcRates(table, 1), KcRates(table, 2), correlations]
