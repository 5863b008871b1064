"""Fit parameters to a coding level or to recorded responses.

A fit searches on the rate twin, confirms the result in spikes, and scores it on odours that the
search never saw. The search moves a `place`, which has each parameter's Range mapped onto 0 to 1.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.stats import qmc

from flycircuit.analysis.codes import stimulus_correlations
from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import pn_glomeruli
from flycircuit.circuit.circuit import check_names, settings_of
from flycircuit.circuit.schema import kinds_of
from flycircuit.data import Vectors
from flycircuit.data.headings import anatomy, words
from flycircuit.data.odours import hallem
from flycircuit.data.vectors import listed, row_named
from flycircuit.model import Model
from flycircuit.model.model import as_model, circuit_of
from flycircuit.model.regime import resolve
from flycircuit.model.trials import trials_of
from flycircuit.rate import expected_counts
from flycircuit.rate.accuracy import Inaccurate
from flycircuit.rate.counts import unchecked_counts
from flycircuit.recording import Recording
from flycircuit.spiking.engine import simulate
from flycircuit.stimuli.protocol import Protocol, as_stimuli, steady_table
from flycircuit.stimuli.rows import as_table, places_of
from flycircuit.support.errors import (
    FlycircuitError,
    FlycircuitWarning,
    job_count,
    warn,
    whole_number,
)
from flycircuit.support.resources import progress_bar
from flycircuit.support.validators import OTHER, Number, is_list

Parameters = str | Sequence[str] | Mapping[str, Any]

REPEATS = 6  # spiking trials of each odour
_LEAST_ODOURS = 3  # on each side, so that their pairs can be correlated
_REACH = 4  # without bounds, a value may grow or shrink by this factor
_AT_BOUND = 0.005  # of a range
_REFUSED = 1e3  # each residual of values that cannot run
_FLOOR = 1e-5  # keeps the logarithm of a silent circuit's coding level finite
_CORRECTIONS = 3  # of the twin's aim, to bring the coding level in spikes to its target
_TOLERANCE, _MOST_MISSED = 0.03, 0.1  # shares of that target: near enough, and refused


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
    circuit = circuit_of(model)
    ranges = ranges_of(circuit, parameters)
    seed, jobs = whole_number("seed", seed, 0), job_count(jobs)
    table = None if responses is None else as_table(responses)
    stimuli = _stimuli(model, odours, table)
    fitted, held = _split(stimuli.names, held_out)
    target = None if table is None else target_for(circuit, table, in_hertz)
    if coding_level is not None:
        coding_level = Number(above=0, most=1).read("coding_level", coding_level)
    if table is None and not coding_level:
        raise FlycircuitError("a fit needs a target: a coding level, or a table of responses")
    if table is None and len(ranges) > 1:
        raise FlycircuitError(
            "many sets of these values give one coding level; fit one parameter, or add responses"
        )

    def settings(place: np.ndarray) -> dict[str, float | str]:
        return {span.name: span.setting(at) for span, at in zip(ranges, place, strict=True)}

    def model_at(place: np.ndarray) -> Model:
        return as_model(model.replace(settings(place)), stimuli.values[fitted])

    def respond(candidate: Model, engine: str, rows: np.ndarray = fitted) -> Responses:
        return Responses(candidate, stimuli.values[rows], rows, engine, seed, jobs)

    def residuals(place: np.ndarray) -> np.ndarray:
        bar.update()
        with warnings.catch_warnings(action="ignore", category=FlycircuitWarning):
            tried = respond(model_at(place), "unchecked")
            errors = [target.residuals(tried)] if target else []
            if aim:
                errors.append(np.log([(tried.coding_level + _FLOOR) / (aim + _FLOOR)]))
        return np.concatenate(errors)

    aim = coding_level
    with progress_bar("Fitting", None, "run", progress) as bar:
        place = _descend(residuals, _survey(residuals, ranges, seed))
        # The twin's coding level is a little off, so its aim is moved until the spikes' is right.
        for _ in range(_CORRECTIONS):
            if not coding_level:
                break
            reached = respond(model_at(place), "spiking").coding_level / coding_level
            if not reached or abs(reached - 1) < _TOLERANCE:
                break
            aim = respond(model_at(place), "unchecked").coding_level / reached
            place = _descend(residuals, place)
    odours_fitted = stimuli.values[fitted]
    _require_free(ranges, place, lambda at: trials_of(model_at(at), odours_fitted, "readout"))

    models = {"before": as_model(model, odours_fitted), "after": model_at(place)}
    sides = {"fitted": fitted, "held out": held}
    scores = pd.DataFrame(
        _scores(models, sides, respond, target, bool(coding_level)),
        columns=["measure", "model", "engine", "odours", "value"],
    )
    _require_reached(ranges, place, scores, coding_level)
    after = models["after"]
    if odours is not None:
        after = after._knowing(as_stimuli(model, odours))
    return Fit(after, settings(place), scores, tuple(str(stimuli.names[row]) for row in held))


@dataclass(frozen=True)
class Range:
    """The values that a parameter may take, in SI units. Above 0, their scale is logarithmic."""

    name: str
    kind: Number
    start: float
    low: float
    high: float
    guessed: tuple[bool, bool]  # whether each is neither the user's nor the parameter's own limit

    def setting(self, place: float) -> float | str:
        """Return the value at `place`, to six digits and with its unit."""
        value = self.low + place * (self.high - self.low)
        if self.low > 0:
            value = self.low * (self.high / self.low) ** place
        return self.kind.write(float(f"{value:.6g}"))

    @property
    def first_place(self) -> float:
        low, high, start = self.low, self.high, np.clip(self.start, self.low, self.high)
        if low > 0:
            low, high, start = np.log([low, high, start])
        return float((start - low) / (high - low))


def ranges_of(circuit: Circuit, parameters: Parameters) -> list[Range]:
    """Return the Range of each parameter, which are given as for `fit`."""
    if not isinstance(parameters, Mapping):
        parameters = dict.fromkeys([parameters] if isinstance(parameters, str) else parameters)
    bounds = {str(name).strip().lower(): pair for name, pair in parameters.items()}
    if not bounds:
        raise FlycircuitError("name one or more parameters to fit, such as kc.threshold")
    check_names(bounds, circuit.parts)
    return [_range(circuit, name, pair) for name, pair in bounds.items()]


def _range(circuit: Circuit, name: str, bounds: Any) -> Range:
    table, _, rest = name.partition(".")
    key, _, cell_type = rest.partition(".")
    kinds = {n.lower(): kind for n, kind in kinds_of(circuit.parts).get(table, {}).items()}
    kind, setting = kinds.get(key), settings_of(circuit).get(f"{table}.{key}")
    if cell_type and isinstance(setting, Mapping):
        setting = setting.get(cell_type, setting.get(OTHER))
    if not isinstance(kind, Number) or not isinstance(start := kind.read(name, setting), float):
        raise FlycircuitError(f"only one real number can be fitted, but {name} is {setting!r:.40}")

    if bounds is None:
        if start <= 0:
            raise FlycircuitError(f"{name} is {setting}, so give it a lowest and a highest value")
        low, high = max(start / _REACH, kind.least), min(start * _REACH, kind.most)
    elif is_list(bounds) and len(bounds) == 2:
        low, high = (kind.read(f"a bound of {name}", bound) for bound in bounds)
    else:
        raise FlycircuitError(f"the bounds of {name} must be a lowest and a highest value")
    if not (isinstance(low, float) and isinstance(high, float) and low < high):
        raise FlycircuitError(f"the bounds of {name} must be two numbers, with the lower first")
    guessed = bounds is None and low > kind.least, bounds is None and high < kind.most
    return Range(name, kind, start, low, high, guessed)


@dataclass
class Responses:
    """A model's responses to `odours`, which are these `rows` of the fit's. Each is made once.

    `engine` is "spiking", "rate", or "unchecked" for the twin's responses to values that are only
    tried. The values that a fit returns are checked.
    """

    model: Model
    odours: np.ndarray
    rows: np.ndarray
    engine: str
    seed: int
    jobs: int

    @cached_property
    def kcs(self) -> np.ndarray:
        """Mean spikes, odours × KCs."""
        return self._counts("KC")

    @property
    def coding_level(self) -> float:
        if self.engine == "spiking":
            return float(np.mean(self._recording.counts() > 0))
        # The chance of a spike, for counts that adaptation makes more regular than Poisson ones.
        return float(np.mean(-np.expm1(-self.kcs * (1 + self.kcs / 2))))

    @cached_property
    def pns(self) -> np.ndarray:
        """The change from the spontaneous rate in Hz, odours × PNs."""
        timing = resolve(self.model, "readout")
        duration = (timing.steps - timing.onset) * timing.dt
        return self._counts("PN") / duration - self.model.circuit.pn.spontaneous

    @cached_property
    def _recording(self) -> Recording:
        trials = Protocol(self.odours, repeats=REPEATS)
        return simulate(self.model, trials, self.seed, pn_spikes=True, jobs=self.jobs)

    def _counts(self, group: str) -> np.ndarray:
        if self.engine == "spiking":
            counts = self._recording.counts(group=group)
            return counts.reshape(REPEATS, len(self.odours), -1).mean(axis=0)
        twin = expected_counts if self.engine == "rate" else unchecked_counts
        return twin(self.model, self.odours, group=group).astype(float)


class Target(ABC):
    """Recorded responses, with a row for each odour, and what a model has in their place."""

    name: str

    @abstractmethod
    def recorded(self, rows: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def predicted(self, responses: Responses) -> np.ndarray: ...

    def scale(self, fitted: Responses) -> float:
        """Return the factor from the model's units to the recording's, by the fitted odours."""
        return 1.0

    def residuals(self, fitted: Responses) -> np.ndarray:
        recorded = self.recorded(fitted.rows)
        errors = self.scale(fitted) * self.predicted(fitted) - recorded
        return errors.ravel() / np.linalg.norm(recorded)

    def scores(self, predicted: np.ndarray, rows: np.ndarray) -> dict[str, float]:
        recorded = self.recorded(rows)
        predicted = np.broadcast_to(predicted, recorded.shape)
        r = stimulus_correlations([predicted.ravel(), recorded.ravel()])[0, 1]
        error = np.sqrt(np.mean((predicted - recorded) ** 2))
        return {f"{self.name}, r": float(r), f"{self.name}, RMS error": float(error)}


class PnPatterns(Target):
    """Odours × glomeruli. Unless they are in Hz, their scale is free."""

    name = "PN responses"

    def __init__(self, circuit: Circuit, table: Vectors, in_hertz: bool) -> None:
        headings, glomeruli = table.columns or [], list(dict.fromkeys(pn_glomeruli(circuit)))
        places = places_of(headings, (), glomeruli)
        # A glomerulus that the circuit lacks is no mistake, but any other heading may be one.
        faulty = [
            heading
            for heading, at, names in zip(headings, places, anatomy(headings), strict=True)
            if (not names if at is None else places.count(at) > 1)
        ]
        if faulty:
            raise FlycircuitError(
                f"the responses are by glomerulus, but {listed(faulty)} is unknown or repeated; "
                "correct the headings, or leave columns out with --skip (skip= of read_vectors)"
            )
        known = np.array([at is not None for at in places])
        if not known.any():
            raise FlycircuitError(f"the circuit has none of the glomeruli {listed(headings)}")
        if not known.all():
            lacking = listed(np.array(headings)[~known])
            warn(f"the circuit has no glomerulus {lacking}, so those responses are left out")
        of_pns = np.array(pn_glomeruli(circuit))
        members = np.array([of_pns == glomeruli[at] for at in places if at is not None])
        self._means = (members / members.sum(axis=1, keepdims=True)).T
        self._recorded, self._in_hertz = table.values[:, known], in_hertz

    def recorded(self, rows: np.ndarray) -> np.ndarray:
        return self._recorded[rows]

    def predicted(self, responses: Responses) -> np.ndarray:
        return responses.pns @ self._means

    def scale(self, fitted: Responses) -> float:
        if self._in_hertz:
            return 1.0
        predicted, recorded = self.predicted(fitted).ravel(), self.recorded(fitted.rows).ravel()
        return max(float(predicted @ recorded), 0) / max(float(predicted @ predicted), 1e-30)


class KcCorrelations(Target):
    """Odours × KCs. No recorded KC is one of the model's, so pairs of odours are compared."""

    name = "KC correlations"

    def __init__(self, table: Vectors) -> None:
        if flat := np.flatnonzero(np.ptp(table.values, axis=1) == 0).tolist():
            raise FlycircuitError(
                f"every KC answers {table.names[flat[0]]!r} alike, so it correlates with no other "
                "odour; leave it out"
            )
        self._recorded = table.values

    def recorded(self, rows: np.ndarray) -> np.ndarray:
        return _pair_correlations(self._recorded[rows])

    def predicted(self, responses: Responses) -> np.ndarray:
        return _pair_correlations(responses.kcs)


def target_for(circuit: Circuit, table: Vectors, in_hertz: bool) -> Target:
    """Take columns that are named after glomeruli for PNs, and any others for KCs."""
    if not np.isfinite(table.values).all() or not table.values.any():
        raise FlycircuitError("the responses must be finite numbers, and not all 0")
    headings = table.columns or []
    names = anatomy(headings)
    of_receptors = [{name[:2] for name in found} in ({"or"}, {"ir"}, {"gr"}) for found in names]
    is_input = pd.notna(places_of(headings, circuit.input.columns))
    is_pn = pd.notna(places_of(headings, (), list(dict.fromkeys(pn_glomeruli(circuit)))))
    says_input = any({"orn", "osn"}.intersection(words(heading)) for heading in headings)
    if says_input or any(of_receptors) or is_input[~is_pn].any():
        raise FlycircuitError(
            "the responses' columns are receptors, which are the circuit's input; to fit, give "
            "those of PNs by glomerulus, or of KCs"
        )
    if is_pn.any() or any(names):
        return PnPatterns(circuit, table, in_hertz)
    if in_hertz:
        raise FlycircuitError(
            "in_hertz is for PNs, but no column of the responses is named after a glomerulus"
        )
    return KcCorrelations(table)


def _pair_correlations(responses: np.ndarray) -> np.ndarray:
    """Correlate each pair of odours. One that no KC answers counts as uncorrelated."""
    return np.nan_to_num(stimulus_correlations(responses)[np.triu_indices(len(responses), 1)])


def _stimuli(model: Circuit | Model, odours: Any, responses: Vectors | None) -> Vectors:
    """Return the input, with a row for each row of any responses."""
    if odours is None:
        if responses is not None and not _has_names(responses):
            raise FlycircuitError("the responses need a column with the odours' names")
        return steady_table(model, list((responses or hallem()).names), "a fit")
    stimuli = steady_table(model, odours, "a fit")
    if responses is None:
        return stimuli
    if _has_names(responses) and _has_names(stimuli):
        rows = [row_named(name, stimuli.names) for name in responses.names]
        return Vectors(stimuli.values[rows], responses.names)
    if len(stimuli) != len(responses):
        raise FlycircuitError(f"there are {len(responses)} responses to {len(stimuli)} odours")
    return Vectors(stimuli.values, (responses if _has_names(responses) else stimuli).names)


def _has_names(table: Vectors) -> bool:
    return any(str(name) != str(number) for number, name in enumerate(table.names))


def _split(names: Sequence[str], held_out: Sequence[str] | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to fit and those to hold out. Repeats of an odour stay together."""
    odours = [str(name).strip().casefold() for name in names]
    distinct = list(dict.fromkeys(odours))
    held = distinct[1::2]
    if held_out is not None:
        asked = [held_out] if isinstance(held_out, str) else held_out
        held = [distinct[row_named(name, distinct)] for name in asked]
    if min(len(set(held)), len(distinct) - len(set(held))) < _LEAST_ODOURS:
        raise FlycircuitError(
            f"a fit needs {_LEAST_ODOURS} odours to fit and {_LEAST_ODOURS} to hold out, but has "
            f"{len(distinct) - len(set(held))} and {len(set(held))}"
        )
    return np.flatnonzero(~np.isin(odours, held)), np.flatnonzero(np.isin(odours, held))


def _survey(residuals: Callable, ranges: list[Range], seed: int) -> np.ndarray:
    """Choose a start from the present values and many others, as a silent circuit has no slope."""
    start = np.array([span.first_place for span in ranges])
    places = [start, *qmc.Halton(len(ranges), seed=seed).random(4 * len(ranges))]
    found = {}
    for n, place in enumerate(places):
        with suppress(FlycircuitError):
            found[n] = residuals(place)
    found = found or {0: residuals(start)}  # which says why none can run
    best = min(found, key=lambda n: np.square(found[n]).sum())
    for axis, span in enumerate(ranges):
        ends = (np.where(np.arange(len(ranges)) == axis, end, places[best]) for end in (0, 1))
        tried = (_or_refused(residuals, end, len(found[best])) for end in ends)
        if all(np.array_equal(at_end, found[best]) for at_end in tried):
            raise FlycircuitError(f"{span.name} has no effect on what is fitted; leave it out")
    return places[best]


def _or_refused(residuals: Callable, place: np.ndarray, size: int) -> np.ndarray:
    """Return the residuals, or large ones if the circuit refuses, as it may for its time step."""
    with suppress(FlycircuitError):
        return residuals(place)
    return np.full(size, _REFUSED)


def _descend(residuals: Callable, start: np.ndarray) -> np.ndarray:
    """Run least squares from `start`. SciPy's steps are relative, so it searches from 1 to 2."""
    limits = {"xtol": 1e-3, "ftol": 1e-4, "gtol": 1e-6, "max_nfev": 30, "diff_step": 5e-3}
    size = len(residuals(start))
    found = least_squares(
        lambda at: _or_refused(residuals, at - 1, size), start + 1, bounds=(1, 2), **limits
    )
    return found.x - 1


def _scores(
    models: dict[str, Model],
    sides: dict[str, np.ndarray],
    respond: Callable[..., Responses],
    target: Target | None,
    with_level: bool,
) -> Iterator[tuple[str, str, str, str, float]]:
    """Yield the rows of `Fit.scores`. `sides` has the fitted and the held-out odours' rows."""
    for stage, engine in product(models, ("rate", "spiking")):
        answers = {side: respond(models[stage], engine, rows) for side, rows in sides.items()}
        for side, responses in answers.items():
            # Where the twin does not hold for the start, the start is scored in spikes alone.
            with suppress(*[Inaccurate] if stage == "before" else []):
                if target:
                    predicted = target.scale(answers["fitted"]) * target.predicted(responses)
                    for measure, value in target.scores(predicted, responses.rows).items():
                        yield measure, stage, engine, side, value
                if with_level:
                    yield "coding level", stage, engine, side, responses.coding_level
    if target:  # the null model gives every odour, or pair, the mean of the fitted ones
        mean = target.recorded(sides["fitted"]).mean(axis=0)
        for side, rows in sides.items():
            for measure, value in target.scores(mean, rows).items():
                yield measure, "null model", "none", side, value


def _require_free(ranges: list[Range], place: np.ndarray, runs: Callable) -> None:
    """Refuse a search that was stopped by values that cannot run, or by a bound that nobody set."""
    for axis, span in enumerate(ranges):
        end = round(place[axis])
        if abs(place[axis] - end) < _AT_BOUND and span.guessed[end]:
            raise FlycircuitError(
                f"{span.name} stopped at {span.setting(end)}, the most that it may move "
                "without bounds; give it a lowest and a highest value (--parameter NAME=LOW:HIGH)"
            )
        for nudge in (-0.02, 0.02):
            beside = (place + nudge * (np.arange(len(place)) == axis)).clip(0, 1)
            try:
                runs(beside)
            except FlycircuitError as error:
                stop = f"{span.name} stopped at {span.setting(place[axis])}"
                raise FlycircuitError(f"{stop}, since then {error}") from error


def _require_reached(
    ranges: list[Range], place: np.ndarray, scores: pd.DataFrame, level: float | None
) -> None:
    """Refuse a coding level that the spikes miss, and report the bounds that hold a value."""
    at_bounds = [
        f"{span.name} stopped at its bound, {span.setting(round(at))}"
        for span, at in zip(ranges, place, strict=True)
        if abs(at - round(at)) < _AT_BOUND
    ]
    if level:
        values = scores.set_index(["measure", "model", "engine", "odours"])["value"]
        reached = values["coding level", "after", "spiking", "fitted"]
        if abs(reached / level - 1) > _MOST_MISSED:
            remedy = (
                f"{at_bounds[0]}, so widen that"
                if at_bounds
                else "fit other parameters, or to it alone"
            )
            raise FlycircuitError(
                f"in spikes the coding level is {reached:.3g}, and misses its target of "
                f"{level:g}; {remedy}"
            )
    for message in at_bounds:
        warn(f"{message}, so the fit is the best within the bounds")
