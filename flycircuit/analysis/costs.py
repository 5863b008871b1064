"""What a code would cost a neuromorphic chip."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from flycircuit.circuit import Model
from flycircuit.circuit.cells import alive
from flycircuit.errors import FlycircuitError
from flycircuit.parts import Projection
from flycircuit.spiking import Recording


def spike_costs(
    recording: Recording, model: Model, start: ArrayLike = 0, stop: ArrayLike | None = None
) -> pd.DataFrame:
    """For each trial, `pn_spikes`, `kc_spikes` and `synaptic_events` in a window of the recording.

    An event is one spike at one synapse: a PN's at each KC that it reaches and that is not
    silenced, a KC's at APL unless that is cut, and any spike at a projection that you added. OFF
    events count as PN spikes. A graded APL sends no events, though every KC reads it at every step.

    Parameters
    ----------
    recording : made with `pn_spikes=True`.
    model : the one that was recorded.
    start, stop : the window, as for `Recording.counts`.

    Examples
    --------
    >>> from flycircuit import Circuit, simulate
    >>> model = Model.from_circuit(Circuit.load("fly"), ["ethyl acetate"])
    >>> list(spike_costs(simulate(model, ["ethyl acetate"], pn_spikes=True), model))
    ['stimulus', 'pn_spikes', 'kc_spikes', 'synaptic_events']
    """
    if recording.circuit != model.circuit:
        raise FlycircuitError("the recording was made with another circuit than this model's")
    circuit, n_trials = model.circuit, len(recording.names)
    living, claws = alive(circuit), model.synapses[alive(circuit)].sum(axis=0)
    fan_out = {"pn": claws, "kc": np.full(len(living), int(circuit.apl.input_gain > 0))}
    fan_out |= {"pn_off": claws, "apl": np.array([living.sum() * (circuit.apl.gain > 0)])}
    for name, part in circuit.parts.items():
        if isinstance(part, Projection):
            source = part.source.lower()
            fan_out[source] = fan_out.get(source, 0) + model.projections[name].sum(axis=0)

    costs = {
        name: np.zeros(n_trials, int) for name in ("pn_spikes", "kc_spikes", "synaptic_events")
    }
    for group in {"PN", *recording.spikes}:
        spikes = recording.between(start, stop, group)
        if group in ("PN", "PN_off", "KC"):
            costs[f"{group[:2].lower()}_spikes"] += np.bincount(spikes.trial, minlength=n_trials)
        if group.lower() in fan_out:
            reached = fan_out[group.lower()][spikes.cell]
            costs["synaptic_events"] += np.bincount(spikes.trial, reached, n_trials).astype(int)
    return pd.DataFrame({"stimulus": recording.names, **costs}).rename_axis("trial")
