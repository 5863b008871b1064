"""From imaged dF/F to changes in firing rate, for the transforms "calcium" and "pn_calcium".

1. `stimulus_means` averages a table's flies and trials, and subtracts its solvent.
2. `with_glomeruli` gives a bare circuit the table's solvent and glomeruli, and `with_scale` its Hz
   for each unit of dF/F. A model keeps these, so they hold for whatever it is shown later.
3. `in_hertz` converts rows as they are presented.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from flycircuit.circuit.circuit import Circuit, varied
from flycircuit.circuit.schema import IMAGED
from flycircuit.data.headings import anatomy, places_of
from flycircuit.data.vectors import Vectors, listed, short
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.validators import OTHER, ByType

HALF_A_LOBE = 26  # of a fly's 51 glomeruli. So many are a fair sample of them all.
# What a table's 99th percentile stands for, in Hz. That of the receptors in DoOR is 199 Hz.
STRONG = {"calcium": 200.0, "pn_calcium": 300.0}
# The first of these that a table has is its solvent. Its dilution may follow, as in "pfo @ 0".
_SOLVENTS = [
    r"(?!.* in ).*\b(solvent|vehicle)\b.*",  # but not "hexanal in solvent"
    "pfo|po|mol?|(paraffin|mineral|silicone?)? ?oil|paraffin",
    "blank|air|no ?odou?r",
    "water|d*h2o",
    "control|ctrl",
]
# These may stand on either side of it, as in "light mineral oil (control)".
_QUALIFIERS = (
    "(light|heavy|pure|clean|distilled|negative|control|ctrl|blank|alone|only|pfo|po|mol?)"
)


def solvent_among(names: Iterable[object], setting: str | None = None) -> list[str]:
    """Return the names that stand for the solvent. `setting` is input.solvent."""
    if setting and setting.casefold() == "none":
        return []
    texts = list(dict.fromkeys(map(str, names)))
    for pattern in _SOLVENTS if setting is None else [re.escape(_spaced(setting))]:
        whole = re.compile(rf"({_QUALIFIERS} )*({pattern})( {_QUALIFIERS})*( ?@.*)?", re.IGNORECASE)
        if found := [text for text in texts if whole.fullmatch(_spaced(text))]:
            return found
    return []


def stimulus_means(circuit: Circuit, table: Vectors) -> Vectors:
    """Average the rows of each name over their gaps, and subtract the solvent's mean.

    A glomerulus that no row has is dropped, and a stimulus's few other gaps stand for no response.
    Rows that only repeat one another stay, as repeated trials.
    """
    solvent = circuit.input.solvent
    values, names = np.asarray(table.values, float), np.array(list(map(str, table.names)))
    is_known = ~np.isnan(values)
    if table.columns and is_known.any():
        kept = is_known.any(axis=0)
        table = replace(table, columns=np.array(table.columns)[kept].tolist())
        values, is_known = values[:, kept], is_known[:, kept]
    distinct = {name: at for at, name in enumerate(dict.fromkeys(names.tolist()))}
    of_row = [distinct[name] for name in names.tolist()]
    sums, counts = np.zeros((2, len(distinct), values.shape[1]))
    np.add.at(sums, of_row, np.where(is_known, values, 0))
    np.add.at(counts, of_row, is_known)
    for name, measured in zip(distinct, np.count_nonzero(counts, axis=1), strict=True):
        _require_measured(circuit, name, measured, values.shape[1])
    means = sums / np.where(counts, counts, np.nan)
    are_repeats = np.allclose(means[of_row], values, rtol=1e-6, atol=0, equal_nan=True)
    blanks = [distinct[name] for name in solvent_among(names, solvent)]
    if table.columns and solvent and solvent.casefold() != "none" and not blanks:
        raise FlycircuitError(
            f"these rows lack the solvent, {short(solvent)!r}, which is subtracted from them; "
            "add its rows, give a model its stimuli by name, or, if it is subtracted already, "
            'set input.solvent to "none"'
        )
    if blanks and (solvent or len(distinct) > 1):
        means -= sums[blanks].sum(axis=0) / counts[blanks].sum(axis=0).clip(1)
    means[np.isnan(means)] = 0
    if are_repeats:
        return replace(table, values=means[of_row])
    return Vectors(means, list(distinct), columns=table.columns)


def with_glomeruli(circuit: Circuit, table: Vectors) -> Circuit:
    """Return the circuit with the solvent of an imaged table, and PNs for all of its glomeruli.

    If the table is a fair sample of the lobe, random wiring draws on its glomeruli alone. Were the
    others there at rest, the KCs that happen to miss them would answer every odour.
    """
    settings, headings = circuit.input, table.columns or []
    if settings.solvent is None and len(table) > 1 and (found := solvent_among(table.names)):
        circuit = varied(circuit, {"input.solvent": found[0].partition("@")[0]})
    places = places_of(headings, settings.columns, settings.glomeruli)
    unplaced = (names for names, at in zip(anatomy(headings), places, strict=True) if at is None)
    added = sorted({_spelt(*names) for names in unplaced if len(names) == 1})
    kept: Sequence[int] = range(len(settings.glomeruli))
    if circuit.connectome:
        added = [name for name in added if name in circuit.connectome.glomeruli]
    elif len(headings) >= HALF_A_LOBE and vars(settings)["missing_glomeruli"] != "rest":
        kept = [at for at in kept if at in places]
    glomeruli = [*(settings.glomeruli[at] for at in kept), *added]
    if all(at is None for at in places) or glomeruli == list(settings.glomeruli):
        return circuit
    columns = [settings.columns[at] for at in kept] + [""] * len(added) if settings.columns else []
    changes = {"features": len(glomeruli), "glomeruli": glomeruli, "columns": columns}
    return varied(circuit, {"input": changes})


def lacks_scale(circuit: Circuit) -> bool:
    return circuit.input.transform in IMAGED and circuit.input.scale is None


def with_scale(circuit: Circuit, rows: np.ndarray) -> Circuit:
    """Return the circuit with any "auto" input.scale set from these rows, for all stimuli alike.

    Glomeruli differ in how brightly they report a rate, so the brightest receptors' are turned
    down: each is divided by its largest response plus that of the median glomerulus.
    """
    if not lacks_scale(circuit):
        return circuit
    is_imaged, responses = np.asarray(rows.any(axis=0)), _without_haze(circuit, rows).astype(float)
    largest = responses.max(axis=0).clip(0)
    if not largest.any():
        raise FlycircuitError("no stimulus excites any glomerulus, so set input.scale yourself")
    brightness = np.ones_like(largest)
    if circuit.input.transform == "calcium" and len(rows) > 1:
        brightness = largest + np.median(largest[largest > 0])
    relative = (responses / brightness)[rows.any(axis=1)][:, is_imaged]
    # A table with few responses has them all above its 99th percentile.
    strong = max(np.quantile(relative, 0.99), relative.max() / 2)
    scales = [float(f"{s:.6g}") for s in STRONG[circuit.input.transform] / strong / brightness]
    if len(set(scales)) == 1:
        return varied(circuit, {"input.scale": scales[0]})
    by_name = {name: scales[at] for at, name in enumerate(circuit.input.glomeruli) if is_imaged[at]}
    return varied(circuit, {"input.scale": by_name | {OTHER: np.median(list(by_name.values()))}})


def in_hertz(circuit: Circuit, rows: np.ndarray) -> np.ndarray:
    """Return rows of dF/F, in the circuit's order of columns, as changes in firing rate."""
    scale, glomeruli = circuit.input.scale, circuit.input.glomeruli
    if scale is None:
        raise FlycircuitError(
            "this model has no scale for dF/F yet; give it your whole table, as in "
            "model.replace(changes, table), or set input.scale"
        )
    if isinstance(scale, ByType):
        by_name = dict(scale.values)
        known = {OTHER, *map(str.lower, glomeruli)}
        if unknown := [name for name in by_name if name not in known and not anatomy([name])[0]]:
            raise FlycircuitError(f"input.scale has the unknown glomerulus {listed(unknown)}")
        lacking = np.where(rows.any(axis=0), by_name.get(OTHER, np.nan), 0)
        scale = [by_name.get(name.lower(), lacking[at]) for at, name in enumerate(glomeruli)]
    if np.shape(scale) not in ((), (len(glomeruli),)) or np.isnan(scale).any():
        raise FlycircuitError("input.scale needs one number, or one for each glomerulus")
    return _without_haze(circuit, rows) * np.array(scale, np.float32)


def _require_measured(circuit: Circuit, stimulus: str, measured: int, glomeruli: int) -> None:
    """Refuse a stimulus that is mostly gaps, since it would pass for a weak one."""
    if not measured:
        raise FlycircuitError(f"the stimulus {short(stimulus)!r} has no value at all; leave it out")
    if 2 * measured < glomeruli and circuit.input.missing_glomeruli == "refuse":
        raise FlycircuitError(
            f"the stimulus {short(stimulus)!r} was measured in only {measured} of {glomeruli} "
            "glomeruli; leave it out or, if the others do not respond to it, set "
            'input.missing_glomeruli to "rest"'
        )


def _without_haze(circuit: Circuit, rows: np.ndarray) -> np.ndarray:
    """Subtract each row's median from the glomeruli that were imaged.

    Few odours excite half of the receptors, so the median is mostly light from other glomeruli. PNs
    do respond that broadly.
    """
    if circuit.input.transform != "calcium" or rows.shape[1] < HALF_A_LOBE:
        return rows
    return np.where(rows != 0, rows - np.median(rows, axis=1, keepdims=True), 0)


def _spaced(name: str) -> str:
    return re.sub(r"[-_.,()\s]+", " ", name).strip()


def _spelt(name: str) -> str:
    """Return "VA7m" for "va7m", and "Or33b" for "or33b"."""
    return name.capitalize() if name[1:2] == "r" else name[:2].upper() + name[2:]
