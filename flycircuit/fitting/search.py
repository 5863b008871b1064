"""Search on the rate twin, confirm in spikes, and score on odours that the search never saw."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.stats import qmc

from flycircuit.circuit import Circuit, Model
from flycircuit.circuit.inputs import as_table
from flycircuit.circuit.model import as_model, checked_table
from flycircuit.circuit.trials import trials_of
from flycircuit.data import Vectors
from flycircuit.data.odours import hallem
from flycircuit.data.vectors import row_named
from flycircuit.errors import FlycircuitError, FlycircuitWarning, job_count, warn, whole_number
from flycircuit.fitting.ranges import Parameters, Range, ranges_of
from flycircuit.fitting.targets import CodingLevel, Responses, target_for
from flycircuit.kinds import Number
from flycircuit.progress import progress_bar
from flycircuit.rate.accuracy import Inaccurate
from flycircuit.rate.counts import unchecked_counts

_TOLERANCE, _CORRECTIONS = 0.03, 3  # of the coding level in spikes, as a share of its target
_MOST_MISSED = 0.1  # of that target
_AT_BOUND = 0.005  # of a range
_REFUSED = 1e3  # each residual of values that cannot run
_LEAST_ODOURS = 3  # on each side, so that their pairs can be correlated


@dataclass(frozen=True)
class Fit:
    """The result of `fit`.

    Attributes
    ----------
    model : with the fitted values. `model.circuit.save` writes them as a circuit file.
    values : by parameter, with their units, as `replace` takes them.
    scores : a row for each `measure`, `model` (before, after or null model), `engine` (rate or
        spiking) and `odours` (fitted or held out), with its `value`.
    held_out : the names of the odours that the search never saw.
    """

    model: Model
    values: dict[str, float | str]
    scores: pd.DataFrame
    held_out: tuple[str, ...]


class _Tried(Responses):
    """The twin's answers for values that are only tried. Those that a fit returns are checked."""

    def _counts(self, group: str) -> np.ndarray:
        return unchecked_counts(self.model, self.odours, group).astype(float)


def fit(
    model: Circuit | Model,
    parameters: Parameters,
    odours: Any = None,
    *,
    coding_level: float | None = None,
    responses: Any = None,
    in_hertz: bool = False,
    held_out: Sequence[str] | None = None,
    seed: int = 0,
    jobs: int = 1,
    progress: bool = False,
) -> Fit:
    """Tune parameters to a coding level, to recorded responses, or to both.

    Parameters
    ----------
    model : a Circuit or a Model whose parts have rate twins.
    parameters : dotted names, or names with a lowest and a highest value each, as in
        {"pn.half": ("10 Hz", "200 Hz")}. Without bounds, a value moves by up to a factor of 4.
    odours : names, or a table as for `simulate`. By default, the rows' names in `responses`, or
        else Hallem & Carlson's 110.
    coding_level : the share of KCs that should fire in a trial, from 0 to 1.
    responses : a table with a named row for each odour. Columns that are named after glomeruli
        are PNs' changes from rest. Any others are KCs, whose odours' correlations are fitted.
    in_hertz : whether the PNs' responses are in Hz. Otherwise their scale is left free.
    held_out : names of odours to score on and not to fit. By default, every second one.
    seed, jobs, progress : as for `simulate`.

    Examples
    --------
    >>> result = fit(Circuit.load("adult"), "kc.threshold", coding_level=0.05)  # doctest: +SKIP
    >>> result.values, result.scores  # doctest: +SKIP
    """
    circuit = model if isinstance(model, Circuit) else as_model(model, odours).circuit
    ranges, seed, jobs = (
        ranges_of(circuit, parameters),
        whole_number("seed", seed, 0),
        job_count(jobs),
    )
    table = None if responses is None else as_table(responses)
    stimuli = _stimuli(model, odours, table)
    parts = dict(zip(("fitted", "held out"), _split(stimuli.names, held_out), strict=True))
    fitted = parts["fitted"]
    targets: list[Any] = [] if table is None else [target_for(circuit, table, in_hertz)]
    if coding_level is not None:
        targets.append(CodingLevel(Number(above=0, most=1).read("coding_level", coding_level)))
    if not targets:
        raise FlycircuitError("a fit needs a target: a coding level, or a table of responses")
    if table is None and len(ranges) > 1:
        raise FlycircuitError(
            "many sets of these values give one coding level; fit one parameter, or add responses"
        )

    def changed(place: np.ndarray) -> Model:
        return as_model(model.replace(_settings(ranges, place)), stimuli.values[fitted])

    def answers(own: Model, rows: np.ndarray, engine: str) -> Responses:
        return Responses(own, stimuli.values[rows], engine, seed, jobs)

    def residuals(place: np.ndarray) -> np.ndarray:
        bar.update()
        with warnings.catch_warnings():  # about values that are only tried
            warnings.simplefilter("ignore", FlycircuitWarning)
            own = _Tried(changed(place), stimuli.values[fitted], "rate")
            return np.concatenate([target.residuals(own, fitted) for target in targets])

    with progress_bar("Fitting", None, "run", progress) as bar:
        place = _descend(residuals, _survey(residuals, ranges, seed))
        # The twin's coding level is a little off, so its aim is moved until the spikes' is right.
        for _ in range(_CORRECTIONS if coding_level else 0):
            rate = _Tried(changed(place), stimuli.values[fitted], "rate").coding_level
            spiking = answers(changed(place), fitted, "spiking").coding_level
            if not spiking or abs(spiking / targets[-1].level - 1) < _TOLERANCE:
                break
            targets[-1].bias = rate / spiking
            place = _descend(residuals, place)
    _require_free(
        ranges, place, lambda at: trials_of(changed(at), stimuli.values[fitted], "readout")
    )

    models = {"before": as_model(model, stimuli.values[fitted]), "after": changed(place)}
    scores = pd.DataFrame(
        _scores(models, targets, parts, answers),
        columns=["measure", "model", "engine", "odours", "value"],
    )
    _require_reached(ranges, place, scores, targets[-1].level if coding_level else None)
    names = tuple(str(stimuli.names[row]) for row in parts["held out"])
    after = (
        models["after"]
        if odours is None
        else models["after"]._knowing(odours, checked_table(model, odours))
    )
    return Fit(after, _settings(ranges, place), scores, names)


def _stimuli(model: Circuit | Model, odours: Any, responses: Vectors | None) -> Vectors:
    """The input, with a row for each row of the responses."""
    named = responses is not None and list(map(str, responses.names)) != _numbers(responses)
    if odours is None:
        if responses is not None and not named:
            raise FlycircuitError("the responses need a column with the odours' names")
        odours = list((responses or hallem()).names)
        return checked_table(model, odours)
    stimuli = checked_table(model, odours)
    if responses is None:
        return stimuli
    if named and list(map(str, stimuli.names)) != _numbers(stimuli):
        rows = [row_named(name, stimuli.names) for name in responses.names]
        return Vectors(stimuli.values[rows], responses.names)
    if len(stimuli) != len(responses):
        raise FlycircuitError(f"there are {len(responses)} responses to {len(stimuli)} odours")
    return Vectors(stimuli.values, (responses if named else stimuli).names)


def _numbers(table: Vectors) -> list[str]:
    return list(map(str, range(len(table))))


def _split(names: Sequence[str], held_out: Sequence[str] | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows to fit and those to hold out. Repeats of an odour stay together."""
    own = [str(name).strip().casefold() for name in names]
    distinct = list(dict.fromkeys(own))
    held = distinct[1::2]
    if held_out is not None:
        asked = [held_out] if isinstance(held_out, str) else held_out
        held = [distinct[row_named(name, distinct)] for name in asked]
    if min(len(set(held)), len(distinct) - len(set(held))) < _LEAST_ODOURS:
        raise FlycircuitError(
            f"a fit needs {_LEAST_ODOURS} odours to fit and {_LEAST_ODOURS} to hold out, but has "
            f"{len(distinct) - len(set(held))} and {len(set(held))}"
        )
    return np.flatnonzero(~np.isin(own, held)), np.flatnonzero(np.isin(own, held))


def _settings(ranges: list[Range], place: np.ndarray) -> dict[str, float | str]:
    return {own.name: own.setting(at) for own, at in zip(ranges, place, strict=True)}


def _survey(residuals: Callable, ranges: list[Range], seed: int) -> np.ndarray:
    """The best of the present values and a spread of others, as a silent circuit has no slope."""
    start = np.array([own.first_place for own in ranges])
    places = [start, *qmc.Halton(len(ranges), seed=seed).random(4 * len(ranges))]
    found = {}
    for n, place in enumerate(places):
        with suppress(FlycircuitError):
            found[n] = residuals(place)
    found = found or {0: residuals(start)}  # which says why none can run
    best = min(found, key=lambda n: np.square(found[n]).sum())
    for axis, own in enumerate(ranges):
        ends = (np.where(np.arange(len(ranges)) == axis, end, places[best]) for end in (0, 1))
        tried = (_or_refused(residuals, end, len(found[best])) for end in ends)
        if all(np.array_equal(at_end, found[best]) for at_end in tried):
            raise FlycircuitError(f"{own.name} has no effect on what is fitted; leave it out")
    return places[best]


def _or_refused(residuals: Callable, place: np.ndarray, size: int) -> np.ndarray:
    """The residuals, or large ones where the circuit refuses the values, as for its time step."""
    with suppress(FlycircuitError):
        return residuals(place)
    return np.full(size, _REFUSED)


def _descend(residuals: Callable, start: np.ndarray) -> np.ndarray:
    """SciPy's steps are relative, so it searches from 1 to 2."""
    limits = {"xtol": 1e-3, "ftol": 1e-4, "gtol": 1e-6, "max_nfev": 30, "diff_step": 5e-3}
    size = len(residuals(start))
    found = least_squares(
        lambda at: _or_refused(residuals, at - 1, size), start + 1, bounds=(1, 2), **limits
    )
    return found.x - 1


def _scores(
    models: dict[str, Model], targets: list[Any], parts: dict[str, np.ndarray], answers: Callable
) -> Iterator[tuple[str, str, str, str, float]]:
    for stage, model in models.items():
        for engine in ("rate", "spiking"):
            for part, rows in parts.items():
                own = answers(model, rows, engine)
                # Where the twin does not hold for the start, the start is scored in spikes alone.
                with suppress(*[Inaccurate] * (stage == "before")):
                    for target in targets:
                        if part == "fitted":
                            target.residuals(own, rows)  # which sets any free scale
                        for measure, value in target.scores(own, rows).items():
                            yield measure, stage, engine, part, value
    for target in (own for own in targets if not isinstance(own, CodingLevel)):
        for part, rows in parts.items():
            for measure, value in target.null_scores(parts["fitted"], rows).items():
                yield measure, "null model", "none", part, value


def _require_free(ranges: list[Range], place: np.ndarray, runs: Callable) -> None:
    """Refuse a search that was stopped by values that cannot run, or by a bound that nobody set."""
    for axis, own in enumerate(ranges):
        end = round(place[axis])
        if abs(place[axis] - end) < _AT_BOUND and own.guessed[end]:
            raise FlycircuitError(
                f"{own.name} stopped at {own.setting(end)}, the most that it may move without "
                "bounds; give it a lowest and a highest value (--parameter NAME=LOW:HIGH)"
            )
        for nudge in (-0.02, 0.02):
            beside = (place + nudge * (np.arange(len(place)) == axis)).clip(0, 1)
            try:
                runs(beside)
            except FlycircuitError as error:
                at = own.setting(place[axis])
                raise FlycircuitError(f"{own.name} stopped at {at}, since then {error}") from error


def _require_reached(
    ranges: list[Range], place: np.ndarray, scores: pd.DataFrame, level: float | None
) -> None:
    """Refuse a coding level that the spikes miss, and report the bounds that hold a value."""
    held = [
        f"{own.name} stopped at its bound, {own.setting(round(at))}"
        for own, at in zip(ranges, place, strict=True)
        if abs(at - round(at)) < _AT_BOUND
    ]
    if level:
        values = scores.set_index(["measure", "model", "engine", "odours"])["value"]
        reached = values["coding level", "after", "spiking", "fitted"]
        if abs(reached / level - 1) > _MOST_MISSED:
            remedy = f"{held[0]}, so widen that" if held else "fit other parameters, or to it alone"
            raise FlycircuitError(
                f"in spikes the coding level is {reached:.3g}, and misses its target of "
                f"{level:g}; {remedy}"
            )
    for said in held:
        warn(f"{said}, so the fit is the best within the bounds")
