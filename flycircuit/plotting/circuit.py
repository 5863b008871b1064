"""Plots of a circuit: the diagram of its parts, and a map of its weights."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import OffsetFrom, Text
from numpy.typing import ArrayLike

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import cell_count
from flycircuit.model import Model
from flycircuit.parts.compose import changed, lay_out
from flycircuit.parts.slots import require_parts
from flycircuit.plotting import style
from flycircuit.plotting.style import RED, axes_or_new, literal
from flycircuit.support.errors import FlycircuitError, unknown

_MOST_TARGETS = 50  # in a map of weights, unless others are chosen


def plot_circuit(
    circuit: Circuit | Model, *, dopamine: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw a box for each population with its size, and an arrow for each projection.

    A red arrow's weights can learn. The path from APL to the KCs ends in a bar, since it inhibits.
    Any other arrow may excite or inhibit. The diagram shows the wiring, with any parts of your own,
    and no lesion of it. `dopamine` includes the output neuron that `simulate` adds with dopamine.

    >>> ax = plot_circuit(Circuit.load("fly"), dopamine=True)  # doctest: +SKIP
    """
    circuit = circuit.circuit if isinstance(circuit, Model) else circuit
    if not isinstance(circuit, Circuit):
        raise FlycircuitError(f"expected a Circuit or a Model, not a {type(circuit).__name__}")
    require_parts(circuit.parts)
    groups = lay_out(circuit.parts, learning=True, dopamine=dopamine)
    ends = {name: group.ends for name, group in groups.items() if group.ends}
    places = _places([name for name in groups if name not in ends], ends)
    is_frozen = getattr(circuit.plasticity, "weights", True) is False
    learns = changed(groups) - ({"PN_KC.w"} if is_frozen else set())

    ax, boxes = axes_or_new(ax), {}
    for name, place in places.items():
        size = cell_count(circuit, name)
        label = literal(name, 16) + (f"\n{size:,}" if size else "")
        label += " sites" if name == "APL" and size > 1 else ""
        frame = {"boxstyle": "round,pad=0.5", "facecolor": "0.95", "edgecolor": "0.3"}
        boxes[name] = ax.text(*place, label, ha="center", va="center", bbox=frame)
    for name, (source, target) in ends.items():
        across, up = (abs(a - b) for a, b in zip(places[source], places[target], strict=True))
        skips_a_box = across > 1 or (across == 0 and up > 1 and "APL" not in (source, target))
        bend = 0.6 if skips_a_box else 0.3 if (target, source) in ends.values() else 0
        look = {
            "color": RED if f"{name}.w" in learns else "0.2",
            "arrowstyle": "-[,widthB=0.5,lengthB=0" if name == "APL_KC" else "-|>",
            "connectionstyle": f"arc3,rad={bend}",
        }
        _arrow(boxes[source], boxes[target], look, ax)
    if any(f"{name}.w" in learns for name in ends):
        ax.plot([], [], color=RED, label="can learn")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), frameon=False)
    xs, ys = zip(*places.values(), strict=True)
    ax.set(xlim=(-0.5, max(xs) + 0.5), ylim=(min(ys) - 0.5, max(ys) + 0.5))
    ax.set_axis_off()
    return ax


def plot_weights(
    model: Model,
    before: Model | None = None,
    *,
    projection: str = "PN_KC",
    cells: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Map a projection's weights, targets × sources. It is grey where there is no synapse.

    Parameters
    ----------
    model : whose weights to draw.
    before : an earlier model with the same wiring, to draw the change since then.
    projection : "PN_KC", or the name of another whose weights were learned.
    cells : the numbers of the target cells. By default they are the first 50, or with `before` the
        50 that changed most.

    Examples
    --------
    >>> ax = plot_weights(train(model, odours, engine="rate"), before=model)  # doctest: +SKIP
    """
    weights, label = _weights(model, projection), "weight"
    rows = list(range(len(weights)))[:_MOST_TARGETS]
    if before is not None:
        earlier = _weights(before, projection)
        if not np.array_equal(np.isnan(weights), np.isnan(earlier)):
            raise FlycircuitError("the two models are wired differently, so no change can be drawn")
        weights, label = weights - earlier, "change in weight"
        by_change = np.argsort(-np.nansum(weights**2, axis=1), kind="stable")
        rows = sorted(by_change[:_MOST_TARGETS].tolist())
    if cells is not None:
        rows = style.cells_to_draw(cells, len(weights))
    shown = weights[rows]
    reach = np.nanmax(np.abs(shown), initial=0) or 1

    ax = axes_or_new(ax)
    image = ax.imshow(shown, style.DIVERGING, aspect="auto", interpolation="none")
    image.set_clim(-reach, reach)
    style.label_rows(rows, ax)
    part = model.circuit.parts.get(projection)
    source, target = getattr(part, "source", "PN"), getattr(part, "target", "KC")
    ax.set(xlabel=f"{literal(source)} (index)", ylabel=f"{literal(target)} (index)")
    style.colour_bar(image, label if projection == "PN_KC" else f"{label} (SI)")
    return ax


def _places(names: list[str], ends: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[int, float]]:
    """Place each population in the column after its first source, and APL above the KCs.

    Those that the PNs feed stand below them, clear of the path to the KCs.
    """
    columns = {"PN": 0, "KC": 1, "APL": 1}
    for _ in names:
        for source, target in ends.values():
            if source in columns:
                columns.setdefault(target, columns[source] + 1 if columns[source] else 0)
    stacks = defaultdict(list)
    for name in names:
        if name not in ("PN", "KC", "APL"):
            stacks[columns.get(name, 2)].append(name)
    places: dict[str, tuple[int, float]] = {"PN": (0, 0), "KC": (1, 0)}
    for x, stack in stacks.items():
        top = (len(stack) - 1) / 2 if x else -1
        places |= {name: (x, top - row) for row, name in enumerate(stack)}
    return places | {"APL": (1, max(1, *(y for _, y in places.values())))}


def _arrow(source: Text, target: Text, look: dict, ax: Axes) -> None:
    if source is target:  # a loop over the box
        loop = look | {"connectionstyle": "arc3,rad=1.8", "shrinkA": 0, "shrinkB": 0}
        top = OffsetFrom(source, (0.5, 1))
        ax.annotate("", (-6, 5), (6, 5), xycoords=top, textcoords=top, arrowprops=loop)
        return
    look = look | {"patchA": source.get_bbox_patch(), "patchB": target.get_bbox_patch()}
    ax.annotate("", target.get_position(), source.get_position(), arrowprops=look | {"shrinkB": 4})


def _weights(model: Model, projection: str) -> np.ndarray:
    """Return targets × sources, with NaN where there is no synapse."""
    if not isinstance(model, Model):
        raise FlycircuitError(f"weights are a Model's, and this is a {type(model).__name__}")
    if projection == "PN_KC":
        return np.where(model.synapses, model.weights, np.nan)
    learned = [name for name in model.projections if f"{name}.w" in model.learned]
    if projection not in learned:
        raise unknown("projection with learned weights", projection, ["PN_KC", *learned])
    return np.where(model.projections[projection], model.learned[f"{projection}.w"], np.nan)
