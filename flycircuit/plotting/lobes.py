"""A map of the mushroom body's lobes, and what each compartment has learned."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from flycircuit.circuit.cells import output_types
from flycircuit.data.mushroom_body import cell_types
from flycircuit.model import Model
from flycircuit.model.lobes import kc_synapses
from flycircuit.parts.slots import has_dans
from flycircuit.plotting.style import DIVERGING, axes_or_new
from flycircuit.support.errors import FlycircuitError

# Each compartment's column and row. The vertical lobes stand on the left of the medial ones.
_PLACES = {
    "gamma1pedc": (0, 0),
    **{f"gamma{n}": (n - 1, 0) for n in (2, 3, 4, 5)},
    **{f"alpha{n}": (0, n + 1) for n in (1, 2, 3)},
    **{f"alpha'{n}": (1, n + 1) for n in (1, 2, 3)},
    **{f"beta{n}": (n + 2, 2) for n in (1, 2)},
    **{f"beta'{n}": (n + 2, 1) for n in (1, 2)},
}
_LETTERS = {"gamma": "\u03b3", "alpha": "α", "beta": "β", "'": "′"}


def plot_lobes(model: Model, recording: Any = None, *, ax: Axes | None = None) -> Axes:
    """Colour each compartment by the change in its KC→MBON weights, in % of their naive value.

    A compartment that the circuit lacks is grey.

    Parameters
    ----------
    model : one that `reinforce` returned.
    recording : of an odour, from `simulate`. Each KC then counts by its spikes, so the map shows
        what was learned of that odour. Without one, all KCs count alike.

    Examples
    --------
    >>> from flycircuit import Circuit, Model, reinforce, simulate
    >>> naive = Model.from_circuit(Circuit.load("adult"), ["3-octanol"])  # doctest: +SKIP
    >>> punished = reinforce(naive, "3-octanol", "punishment")  # doctest: +SKIP
    >>> ax = plot_lobes(punished, simulate(punished, ["3-octanol"]))  # doctest: +SKIP
    """
    if "KC_MBON.w" not in getattr(model, "learned", ()) or not has_dans(model.circuit.parts):
        raise FlycircuitError("plot_lobes needs a model of adult that reinforce has returned")
    weights, synapses = model.learned["KC_MBON.w"], kc_synapses(model.circuit)
    if recording is not None:
        if not hasattr(recording, "counts") or recording.counts().shape[1] != weights.shape[1]:
            raise FlycircuitError("the recording must be of this model's KCs, from simulate")
        synapses = synapses * recording.counts().sum(axis=0)
    types = output_types(model.circuit, "MBON")
    for name in set(types) - set(cell_types()):
        raise FlycircuitError(f"{name} is in none of the 15 compartments that plot_lobes draws")
    homes = np.array([cell_types()[name].compartments[0] for name in types])
    changes = {
        place: 100 * np.average(weights[own] - 1, weights=synapses[own])
        for place in _PLACES
        if synapses[own := homes == place].any()
    }
    reach = max([*map(abs, changes.values()), 1.0])
    ax, scale = axes_or_new(ax), ScalarMappable(Normalize(-reach, reach), DIVERGING)
    for place, (x, y) in _PLACES.items():
        change, label = changes.get(place, np.nan), place
        for word, letter in _LETTERS.items():
            label = label.replace(word, letter)
        label += "" if np.isnan(change) else f"\n{round(change, 1) + 0:+.1f}%"
        ax.add_patch(Rectangle((x, y), 0.94, 0.94, fc=scale.to_rgba(np.array(change)), ec="0.4"))
        ink = "white" if abs(change) > 0.6 * reach else "black"
        ax.text(x + 0.47, y + 0.47, label, ha="center", va="center", color=ink)
    ax.set(xlim=(-0.05, 5), ylim=(-0.05, 5), aspect="equal")
    ax.set_axis_off()
    ax.figure.colorbar(scale, ax=ax, label="change in weight (%)")
    return ax
