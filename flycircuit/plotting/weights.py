"""A model's weights, and what training did to them."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from flycircuit.circuit import Model
from flycircuit.errors import FlycircuitError, unknown
from flycircuit.kinds import cell_numbers
from flycircuit.plotting.style import DIVERGING, axes_or_new, colour_bar, label_rows, literal

_TARGETS = 50  # that are shown unless others are chosen


def plot_weights(
    model: Model,
    before: Model | None = None,
    *,
    projection: str = "PN_KC",
    cells: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A map of a projection's weights, targets × sources. It is grey where there is no synapse.

    Parameters
    ----------
    model : whose weights to draw.
    before : an earlier model with the same wiring, to draw the change since then.
    projection : "PN_KC", or the name of another whose weights were learned.
    cells : the numbers of the target cells. By default they are the first 50, or with `before` the
        50 that changed most.
    ax : the axes to draw on.

    Examples
    --------
    >>> ax = plot_weights(train(model, odours, engine="rate"), before=model)  # doctest: +SKIP
    """
    weights, label = _weights(model, projection), "weight"
    rows = list(range(len(weights)))[:_TARGETS]
    if before is not None:
        earlier = _weights(before, projection)
        if not np.array_equal(np.isnan(weights), np.isnan(earlier)):
            raise FlycircuitError("the two models are wired differently, so no change can be drawn")
        weights, label = weights - earlier, "change in weight"
        rows = sorted(np.argsort(-np.nansum(weights**2, axis=1), kind="stable")[:_TARGETS].tolist())
    if cells is not None:
        rows = cell_numbers("cells", np.ravel(cells).tolist())
        if not rows or max(rows) >= len(weights):
            raise FlycircuitError(f"cells must be one or more of 0 to {len(weights) - 1}")
    shown = weights[rows]
    reach = np.nanmax(np.abs(shown), initial=0) or 1

    ax = axes_or_new(ax)
    image = ax.imshow(
        shown, DIVERGING, aspect="auto", interpolation="none", vmin=-reach, vmax=reach
    )
    label_rows(rows, ax, most=12)
    part = model.circuit.parts.get(projection)
    source, target = getattr(part, "source", "PN"), getattr(part, "target", "KC")
    ax.set(xlabel=f"{literal(source)} (index)", ylabel=f"{literal(target)} (index)")
    colour_bar(image, label if projection == "PN_KC" else f"{label} (SI)")
    return ax


def _weights(model: Model, projection: str) -> np.ndarray:
    """With NaN where there is no synapse."""
    if not isinstance(model, Model):
        raise FlycircuitError(f"weights are a Model's, and this is a {type(model).__name__}")
    if projection == "PN_KC":
        return np.where(model.synapses, model.weights, np.nan)
    learned = [name for name in model.projections if f"{name}.w" in model.learned]
    if projection not in learned:
        raise unknown("projection with learned weights", projection, ["PN_KC", *learned])
    return np.where(model.projections[projection], model.learned[f"{projection}.w"], np.nan)
