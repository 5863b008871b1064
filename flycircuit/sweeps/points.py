"""One point of a sweep: all that a worker needs, and what it measures."""

import threading
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from flycircuit.analysis import compare_codes
from flycircuit.circuit import Circuit, Model
from flycircuit.circuit.calibration import sample_rows
from flycircuit.circuit.description import varied
from flycircuit.circuit.inputs import table_for
from flycircuit.circuit.model import up_to_date
from flycircuit.data import Vectors
from flycircuit.errors import FlycircuitError, FlycircuitWarning
from flycircuit.rate import expected_counts
from flycircuit.spiking import simulate
from flycircuit.training import train

# A process has one list of warnings and one count of threads, so its points take turns.
_ONE_AT_A_TIME = threading.Lock()

Outcome = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Point:
    base: Circuit | Model = field(repr=False)
    changes: dict[str, Any]
    stimuli: Vectors = field(repr=False)
    engine: str
    train: bool
    seed: int

    def run(self) -> Outcome:
        """The measures and any "warning", or else the "error" that stopped them."""
        # With one thread, sums come out the same wherever the point runs.
        with _ONE_AT_A_TIME, threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FlycircuitWarning)
            try:
                measures = self._measure()
            except Exception as error:  # of any kind, so that the other points go on
                kind = "" if isinstance(error, FlycircuitError) else f"{type(error).__name__}: "
                return {"error": " ".join(f"{kind}{error}".split())}
        said = dict.fromkeys(str(w.message) for w in caught if w.category is FlycircuitWarning)
        return measures | {"warning": "; ".join(said)}

    def _measure(self) -> dict[str, float]:
        model = model_at(self.base, self.changes, self.stimuli)
        if self.train:
            model = train(model, self.stimuli, self.seed, engine=self.engine)
        # A sample, since the measures compare every two rows.
        rows = sample_rows(table_for(model.circuit, self.stimuli).values)
        if self.engine == "rate":
            return measures_of(expected_counts(model, rows), rows, spiking=False)
        return measures_of(simulate(model, rows, self.seed).counts(), rows, spiking=True)


def model_at(base: Circuit | Model, changes: dict[str, Any], stimuli: Vectors) -> Model:
    """Return the model of one point. A setting may be idle there, if other points read it."""
    if isinstance(base, Model):
        return up_to_date(base._with(varied(base.circuit, changes)), stimuli)
    return Model.from_circuit(varied(base, changes), stimuli)


def measures_of(counts: np.ndarray, rows: np.ndarray, spiking: bool) -> dict[str, float]:
    """What expected counts cannot tell, such as which KCs respond, is left out for them."""
    measures = {"spikes": counts.sum(axis=1, dtype=np.float64).mean()}
    if spiking:
        measures["responding_percent"] = 100 * np.mean(counts > 0)
    if len(rows) > 2:
        table = compare_codes({"": counts}, rows, n_neighbours=min(10, len(rows) // 3))
        measures |= (
            table.drop(columns=["active_kcs", "silent_trials", "unused_kcs"]).iloc[0].to_dict()
        )
    return {name: float(value) for name, value in measures.items() if np.isfinite(value)}
