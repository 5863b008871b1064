"""Cohorts: many model flies, each with its own wiring and gains, and a null model beside each."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import pn_features, pn_glomeruli
from flycircuit.circuit.circuit import varied
from flycircuit.circuit.schema import THROUGH_RECEPTORS
from flycircuit.model import Model
from flycircuit.model.model import presented
from flycircuit.model.trials import trials_of
from flycircuit.recording import Recording
from flycircuit.recording.export import labelled
from flycircuit.spiking.engine import simulate
from flycircuit.stimuli.protocol import Protocol, as_protocol, circuit_for
from flycircuit.stimuli.rows import olsen
from flycircuit.support.errors import FlycircuitError, whole_number
from flycircuit.support.resources import progress_bar, require_counts
from flycircuit.support.validators import Number

if TYPE_CHECKING:
    from xarray import DataArray

GAIN_SD = 0.07  # experiments/imaging/cohorts.py fits it to how real flies' KCs differ
NULL_CLAWS, NULL_LEVEL = 6, 0.06  # a KC's inputs, and the share of KCs that respond


def cohort(
    circuit: Circuit,
    stimuli: Any,
    flies: int = 8,
    seed: int = 0,
    *,
    repeats: int = 1,
    gain_sd: float = GAIN_SD,
    group: str = "KC",
    measure: Callable[[Recording], Any] | None = None,
    jobs: int = 1,
    progress: bool = False,
) -> "DataArray":
    """Present the same stimuli to many flies in Brian2, and return every cell's responses.

    Parameters
    ----------
    circuit : fly n is wired from its wiring.seed plus n.
    stimuli, jobs, progress : as for `simulate`.
    flies : their number.
    seed : of the gains and the trials' noise.
    repeats : of all the stimuli, in each fly.
    gain_sd : in each fly, each glomerulus's synapses on KCs have a log-normal gain with a mean of
        1. This is the SD of its logarithm.
    group : the cells, such as "KC" or "PN".
    measure : turns a fly's Recording into trials × cells. By default, it counts the spikes.

    Returns
    -------
    A labelled array, fly × trial × cell, for `analysis.compare`. Its coordinate `null_model` has
    the responses of the simplest rival: Olsen's transform of the same input, and a random
    projection of that.

    Examples
    --------
    >>> flies = cohort(Circuit.load("adult"), ["ethyl acetate", "hexanal"], flies=2, repeats=3)
    >>> flies.groupby("stimulus").mean().shape
    (2, 2, 2000)
    """
    if not isinstance(circuit, Circuit):
        raise FlycircuitError(
            f"a cohort wires each fly anew, so it needs a Circuit and no {type(circuit).__name__}; "
            "give model.circuit"
        )
    count, seed = whole_number("flies", flies), whole_number("seed", seed, least=0)
    gain_sd = Number(most=2).read("gain_sd", gain_sd)
    protocol = as_protocol(stimuli) or Protocol(stimuli)
    circuit = circuit_for(circuit, protocol)
    protocol = protocol._as_imaged(circuit)._repeated(whole_number("repeats", repeats))
    responses, nulls = [], []
    with progress_bar("Cohort", count, "fly", progress) as bar:
        for fly in range(count):
            wired = varied(circuit, {"wiring.seed": circuit.wiring.seed + fly})
            model, trials = presented(wired, protocol)
            require_counts(8 * count * len(trials.names), model.circuit.kc.count)
            generator = np.random.default_rng([seed, wired.wiring.seed])
            model, noise = _with_gains(model, gain_sd, generator), int(generator.integers(2**31))
            recording = simulate(model, trials, noise, pn_spikes=group == "PN", jobs=jobs)
            values = recording.counts(group=group) if measure is None else measure(recording)
            responses.append(recording.label(values, group).values)
            nulls.append(_null_model(model, trials, group, responses[-1].shape[1], generator))
            bar.update()
    axes = [pd.DataFrame(index=pd.RangeIndex(count, name="fly")), recording.trials]
    array = labelled(np.array(responses), [*axes, recording.cells(group)], "response")
    return array.assign_coords(null_model=(array.dims, np.array(nulls, np.float32)))


def _with_gains(model: Model, gain_sd: float, generator: np.random.Generator) -> Model:
    names = pn_glomeruli(model.circuit) or pn_features(model.circuit)
    glomeruli = np.unique(names, return_inverse=True)[1]
    gains = generator.lognormal(-(gain_sd**2) / 2, gain_sd, glomeruli.max() + 1)
    return dataclasses.replace(model, weights=model.weights * gains[glomeruli].astype(np.float32))


def _null_model(
    model: Model, stimuli: Any, group: str, n_cells: int, generator: np.random.Generator
) -> np.ndarray:
    """Return trials × cells with no spikes, noise or inhibition. For PNs, it is their input."""
    circuit, trials = model.circuit, trials_of(model, stimuli, "readout")
    x = trials.mean_activity(range(trials.count)) - trials.resting
    _, firsts, features = np.unique(pn_features(circuit), return_index=True, return_inverse=True)
    x = x[:, firsts]
    if circuit.input.transform in THROUGH_RECEPTORS:
        x = olsen(x * circuit.pn.gain)
    if group == "PN":
        return x[:, features]
    drives = sum(x[:, generator.integers(len(firsts), size=n_cells)] for _ in range(NULL_CLAWS))
    return (drives - np.quantile(drives, 1 - NULL_LEVEL)).clip(0)
