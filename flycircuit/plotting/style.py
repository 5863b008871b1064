"""What every plot shares: its colours and style, its axes and labels, and how it is saved."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import Locator
from numpy.typing import ArrayLike

from flycircuit.support.errors import FlycircuitError, unknown
from flycircuit.support.storage import StrPath, atomic
from flycircuit.support.validators import cell_numbers

# Okabe and Ito's colours, which the colour-blind can tell apart.
BLUE, RED, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
SKY, PINK, GREY = "#56B4E9", "#CC79A7", "#7F7F7F"
COLOURS = (BLUE, RED, GREEN, ORANGE, SKY, PINK, "black", GREY)
DIVERGING = mpl.colormaps["RdBu_r"].with_extremes(bad="0.82")  # grey where there is no value
_NAME_SIZE = 7  # points
_SUFFIXES = (".png", ".pdf", ".svg")

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "image.cmap": "cividis",
    "legend.frameon": False,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # text stays editable
    "savefig.dpi": 130,
    "svg.fonttype": "none",
    "text.usetex": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save within this, for editable text and colours that suit the colour-blind.

    Your own Matplotlib settings return afterwards.

    >>> with styled():
    ...     mpl.rcParams["svg.fonttype"]
    'none'
    """
    # Not rc_context, which would also undo what a notebook sets as it shows its first figure.
    before = {name: mpl.rcParams[name] for name in _STYLE}
    mpl.rcParams.update(_STYLE)
    try:
        yield
    finally:
        mpl.rcParams.update(before)


def letter_panels(figure: Figure) -> None:
    """Put a, b, c, ... at the top left of a figure's panels, in reading order.

    Colour bars and twin axes get none. A figure with one panel, or with letters, stays as it is.

    >>> figure = Figure()
    >>> left, right = figure.subplots(1, 2)
    >>> letter_panels(figure)
    >>> right.texts[0].get_text()
    'b'
    """
    panels: dict[tuple[float, float], Axes] = {}
    for ax in figure.axes:
        if any(text.get_gid() == "panel letter" for text in ax.texts):
            return
        is_used = ax.get_visible() and (ax.has_data() or ax.axison or ax.texts)
        if (slot := ax.get_subplotspec()) and ax.get_label() != "<colorbar>" and is_used:
            corner = ax.figure.transSubfigure.transform(slot.get_position(figure).corners()[1])
            panels.setdefault((-round(corner[1]), round(corner[0])), ax)
    if len(panels) < 2:
        return
    for n, place in enumerate(sorted(panels)):
        letter = ascii_lowercase[n % 26] * (1 + n // 26)
        label = panels[place].annotate(
            letter, (0, 1), (-9, 7), xycoords="axes fraction", textcoords="offset points"
        )
        label.set(ha="right", weight="bold", size=11, gid="panel letter")


def axes_or_new(ax: Axes | None) -> Axes:
    """Return the axes that were given, or those of a new figure."""
    if isinstance(ax, Axes):
        return ax
    if ax is not None:
        raise FlycircuitError(f"ax must be one of Matplotlib's Axes, not a {type(ax).__name__}")
    from matplotlib import pyplot  # here, since it picks a display, which commands never need

    with styled():
        return pyplot.subplots(figsize=(6, 4))[1]


def cells_to_draw(cells: ArrayLike, n_cells: int) -> list[int]:
    """Check the numbers of the cells that a user chose, and keep their order."""
    numbers = cell_numbers("cells", np.ravel(cells).tolist())
    if not numbers or max(numbers) >= n_cells:
        raise FlycircuitError(f"cells must be one or more of 0 to {n_cells - 1}")
    return numbers


def colour_bar(image: AxesImage, label: str) -> None:
    """Add the bar as an inset, so that it keeps to its panel's side and height in any layout."""
    image.axes.figure.colorbar(image, image.axes.inset_axes((1.03, 0, 0.04, 1)), label=label)


def label_rows(names: Sequence[object], ax: Axes, columns: bool = False) -> None:
    """Name the rows of a map, and perhaps its columns. If not all fit, evenly spaced ones do."""
    labels = [literal(name, 24) for name in names]
    for axis in (ax.yaxis, ax.xaxis)[: 1 + columns]:
        axis.set_major_locator(_AsManyAsFit(len(labels)))
        axis.set_major_formatter(lambda at, _: labels[round(at) % len(labels)])
        axis.set_tick_params(labelsize=_NAME_SIZE, labelrotation=90 * (axis is ax.xaxis))


class _AsManyAsFit(Locator):
    """Ticks at every nth of some rows. It is asked as the figure is drawn, when sizes are known."""

    def __init__(self, rows: int) -> None:
        self._rows = rows

    def __call__(self) -> Sequence[float]:
        axis: Any = self.axis
        pixels = axis.axes.bbox.size[int(axis.axis_name == "y")]
        room = max(1, int(pixels * 72 / axis.axes.figure.dpi / (1.1 * _NAME_SIZE)))
        return list(range(0, self._rows, -(-self._rows // room) or 1))


def literal(name: object, width: int = 32) -> str:
    """Turn a name into a label: on one line, cut to `width`, and never read as mathematics."""
    text = " ".join(str(name).split())
    return (text if len(text) <= width else text[: width - 1] + "…").replace("$", r"\$")


def save_figure(figure: Figure, path: StrPath) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise unknown("kind of figure", Path(path).suffix, _SUFFIXES)
    with atomic(path) as partial:
        # In a vector file, only dense clouds of dots are pixels, and print needs finer ones.
        figure.savefig(partial, dpi=None if partial.suffix.lower() == ".png" else 400)
