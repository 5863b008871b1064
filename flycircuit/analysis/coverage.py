"""How much of a circuit's wiring the input can reach."""

import numpy as np
import pandas as pd

from flycircuit.circuit import Model
from flycircuit.circuit.cells import pn_features, pn_glomeruli


def reachable_kcs(model: Model) -> np.ndarray:
    """Which KCs have a synapse from a PN that the input drives.

    A connectome has more glomeruli than most tables of odours, so some KCs can never respond.

    Parameters
    ----------
    model : whose wiring to look at.

    Returns
    -------
    True or False for each KC.

    Examples
    --------
    >>> from flycircuit import Circuit, load_dataset
    >>> model = Model.from_circuit(Circuit.load("flywire"), load_dataset("odours"))
    >>> reachable_kcs(model).shape
    (2597,)
    """
    return np.asarray(model.synapses[:, pn_features(model.circuit) >= 0].any(axis=1))


def coverage(model: Model) -> pd.DataFrame:
    """How much of the wiring the input can reach.

    Parameters
    ----------
    model : whose wiring to look at.

    Returns
    -------
    A row each for glomeruli, PNs, edges and KCs, with how many are `reached` and their `total`.

    Examples
    --------
    >>> from flycircuit import Circuit, load_dataset
    >>> model = Model.from_circuit(Circuit.load("flywire"), load_dataset("odours"))
    >>> coverage(model).loc["glomeruli"].tolist()
    [23, 54]
    """
    driven = pn_features(model.circuit) >= 0
    glomeruli = np.array(pn_glomeruli(model.circuit) or pn_features(model.circuit).astype(str))
    counts = {
        "glomeruli": (len(set(glomeruli[driven])), len(set(glomeruli) - {""})),
        "PNs": (driven.sum(), len(driven)),
        "edges": (model.synapses[:, driven].sum(), model.synapses.sum()),
        "KCs": (reachable_kcs(model).sum(), len(model.synapses)),
    }
    return pd.DataFrame.from_dict(counts, "index", columns=["reached", "total"])
