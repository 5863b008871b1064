"""`fit`: search on some odours, in rates or in spikes, and score the result on the others."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from flycircuit.circuit import Circuit
from flycircuit.circuit.circuit import to_tables
from flycircuit.data import Vectors
from flycircuit.data.odours import hallem
from flycircuit.data.vectors import row_named
from flycircuit.fitting.search import Parameters, Range, descend, evolve, ranges_of, survey
from flycircuit.fitting.targets import Responses, Target, recorded_table, targets_for
from flycircuit.model import Model
from flycircuit.model.model import as_model, circuit_of, pack_model
from flycircuit.model.trials import trials_of
from flycircuit.rate.accuracy import Inaccurate
from flycircuit.rate.twins import twins_of
from flycircuit.stimuli.imaging import lacks_scale, with_scale
from flycircuit.stimuli.protocol import as_stimuli, circuit_for, steady_table
from flycircuit.stimuli.rows import Rows
from flycircuit.support.errors import (
    FlycircuitError,
    FlycircuitWarning,
    job_count,
    unknown,
    warn,
    whole_number,
)
from flycircuit.support.resources import progress_bar
from flycircuit.support.storage import Checkpoint
from flycircuit.support.validators import Count, Number
from flycircuit.support.workers import one_point, workers
from flycircuit.training import ENGINES

Loss = Callable[[Model, Vectors], float]

_LEAST_ODOURS = 3  # on each side, so that their pairs can be correlated
_AT_BOUND = 0.005  # of a range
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
    loss: Loss | None = None,
    held_out: Sequence[str] | None = None,
    engine: str | None = None,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Fit:
    """Tune parameters to a coding level, to recorded responses, to your own loss, or to their sum.

    Within `checkpoints`, a search in spikes that was stopped goes on from where it was.

    Parameters
    ----------
    model : a Circuit or a Model, with any parts.
    parameters : dotted names, or names with a lowest and a highest value each, as in
        {"pn.half": ("10 Hz", "200 Hz")}. Without bounds, a value moves by up to a factor of 4.
    odours : names, or a table as for `simulate`. By default, the rows' names in `responses`, or
        else Hallem & Carlson's 110.
    coding_level : the share of KCs that should fire in a trial, from 0 to 1.
    responses : a table or a file with a named row for each odour or trial, which may have gaps.
        Columns that are named after glomeruli are PNs' changes from rest. Any others are KCs, whose
        odours' correlations are fitted.
    in_hertz : whether the responses are in Hz. PNs then keep their scale, and KCs are fitted by
        each odour's mean and RMS rate.
    loss : `loss(model, odours)` runs a candidate Model on a table of odours in any way, and returns
        a number to be made small.
    held_out : names of odours to score on and not to fit. By default, every second one.
    engine : "rate" searches on the twin, and "spiking" in Brian2. By default it is "rate", unless
        there is a loss, a whole number to fit, or a part with no twin.
    seed, progress : as for `simulate`.
    jobs, scheduler : the cores, or the address of a Dask cluster, that run the points in spikes.

    Examples
    --------
    >>> result = fit(Circuit.load("adult"), "kc.threshold", coding_level=0.05)  # doctest: +SKIP
    >>> result.values, result.scores  # doctest: +SKIP
    """
    ranges = ranges_of(circuit_of(model), parameters)
    seed, jobs = whole_number("seed", seed, 0), job_count(jobs)
    engine = _engine(engine, circuit_of(model), ranges, loss)
    if odours is not None and isinstance(model, Circuit):
        model = circuit_for(model, odours)
        model = with_scale(model, steady_table(model, odours, "a fit").values)
    elif odours is not None and isinstance(model, Model) and lacks_scale(model.circuit):
        model = model.replace({}, odours)
    table = None if responses is None else recorded_table(responses)
    stimuli = _stimuli(model, odours, table)
    sides = dict(zip(("fitted", "held out"), _split(stimuli.names, held_out, table), strict=True))
    targets = [] if table is None else targets_for(circuit_of(model), table, in_hertz)
    if coding_level is not None:
        coding_level = Number(above=0, most=1).read("coding_level", coding_level)
    _require_targets(targets, sides, coding_level, loss, len(ranges))

    problem = Problem(model, ranges, stimuli, sides["fitted"], targets, coding_level, loss, seed)
    with progress_bar("Fitting", None, "run", progress) as bar:
        if engine == "spiking":
            with workers(jobs, scheduler):
                place = _search_in_spikes(problem, bar)
        elif scheduler:
            raise FlycircuitError('a scheduler runs points in spikes, so it needs engine="spiking"')
        else:
            place = _search_in_rates(problem, bar)
    _require_free(problem, place)

    models = {
        "before": as_model(model, problem.fitted_rows),
        "after": problem.model_at(place),
    }
    # A search in spikes has adapted to its own noise, so it is scored with other noise.
    scoring = replace(problem, seed=seed + 1) if engine == "spiking" else problem
    scores = pd.DataFrame(
        _scores(scoring, models, sides, engine),
        columns=["measure", "model", "engine", "odours", "value"],
    )
    _require_reached(ranges, place, scores, coding_level)
    after = models["after"]
    if odours is not None:
        after = after._knowing(as_stimuli(after, odours))
    held = tuple(str(stimuli.names[row]) for row in sides["held out"])
    return Fit(after, problem.settings(place), scores, held)


@dataclass(frozen=True, repr=False)
class Problem:
    """All that is needed to judge a place, in this process or on a worker."""

    base: Circuit | Model
    ranges: list[Range]
    stimuli: Vectors
    fitted: np.ndarray  # rows of the stimuli
    targets: list[Target]
    coding_level: float | None
    loss: Loss | None
    seed: int

    def settings(self, place: np.ndarray) -> dict[str, float | str]:
        return {span.name: span.setting(at) for span, at in zip(self.ranges, place, strict=True)}

    @property
    def fitted_rows(self) -> Rows:
        return Rows.checked(self.stimuli.values[self.fitted])

    def model_at(self, place: np.ndarray) -> Model:
        return as_model(self.base.replace(self.settings(place)), self.fitted_rows)

    def respond(self, model: Model, engine: str, rows: np.ndarray | None = None) -> Responses:
        rows = self.fitted if rows is None else rows
        return Responses(model, self.stimuli.values[rows], rows, engine, self.seed)

    def residuals(self, model: Model, engine: str, aim: float | None) -> np.ndarray:
        """Return the relative errors from the recordings, and from a coding level of `aim`."""
        tried = self.respond(model, engine)
        errors = [target.residuals(tried) for target in self.targets if target.is_fitted]
        if aim:
            errors.append(np.log([(tried.coding_level + _FLOOR) / (aim + _FLOOR)]))
        return np.concatenate([[], *errors])

    def own_loss(self, model: Model, rows: np.ndarray) -> float:
        odours = Vectors(self.stimuli.values[rows], [self.stimuli.names[row] for row in rows])
        value = self.loss(model, odours) if self.loss else 0.0
        if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf" or np.isnan(value):
            raise FlycircuitError(f"the loss must return one number, not {value!r:.60}")
        return float(value)

    def cost(self, place: np.ndarray) -> float:
        """Return all the errors in spikes as one number."""
        model = self.model_at(place)
        squares = np.square(self.residuals(model, "spiking", self.coding_level)).sum()
        return squares + self.own_loss(model, self.fitted)


def _engine(engine: str | None, circuit: Circuit, ranges: list[Range], loss: Loss | None) -> str:
    """Return the engine of the search, which is by default the twin wherever that can do it."""
    if engine not in (None, *ENGINES):
        raise unknown("engine", engine, ENGINES)
    try:
        if loss is not None:
            inspect.signature(loss).bind("model", "odours")
    except TypeError as error:
        raise FlycircuitError("loss must be a function of a model and odours") from error
    with suppress(*[FlycircuitError] if engine != "rate" else []):
        if loss or any(isinstance(span.kind, Count) for span in ranges):
            raise FlycircuitError('a loss of your own, or a whole number, needs engine="spiking"')
        twins_of(circuit)
        return engine or "rate"
    return "spiking"


def _search_in_rates(problem: Problem, bar: Any) -> np.ndarray:
    def residuals(place: np.ndarray) -> np.ndarray:
        bar.update()
        with warnings.catch_warnings(action="ignore", category=FlycircuitWarning):
            return problem.residuals(problem.model_at(place), "unchecked", aim)

    aim = problem.coding_level
    place = descend(residuals, survey(residuals, problem.ranges, problem.seed))
    # The twin's coding level is a little off, so its aim is moved until the spikes' is right.
    for _ in range(_CORRECTIONS):
        if not problem.coding_level:
            break
        model = problem.model_at(place)
        reached = problem.respond(model, "spiking").coding_level / problem.coding_level
        if not reached or abs(reached - 1) < _TOLERANCE:
            break
        aim = problem.respond(model, "unchecked").coding_level / reached
        place = descend(residuals, place)
    return place


def _search_in_spikes(problem: Problem, bar: Any) -> np.ndarray:
    """Give every point the same noise, so that only its values set it apart from the others."""
    base = pack_model(problem.base) if isinstance(problem.base, Model) else to_tables(problem.base)
    start = np.array([span.first_place for span in problem.ranges])
    # A function cannot be saved, so its first values stand for it. A changed loss starts afresh.
    probes = [_cost_or_inf(problem, place) for place in (start, 0.4 + 0.2 * start) if problem.loss]
    checkpoint = Checkpoint("fit", base, replace(problem, base=None, loss=None), probes)  # type: ignore[arg-type]

    def costs(places: list[np.ndarray]) -> np.ndarray:
        found = [checkpoint.load(place).get("cost") for place in places]
        lacking = [at for at, cost in enumerate(found) if cost is None]
        bar.update(len(places) - len(lacking))
        parallel = Parallel(batch_size=1, return_as="generator", max_nbytes=None)
        results = parallel(delayed(_cost_or_inf)(problem, places[at]) for at in lacking)
        for at, cost in zip(lacking, results, strict=True):
            found[at] = cost
            checkpoint.save({"cost": cost}, places[at])
            bar.update()
        bar.set_postfix(cost=f"{np.min(found):.3g}", refresh=False)  # type: ignore[arg-type]
        return np.array(found, float)

    enough = -np.inf if problem.targets or problem.loss else (_TOLERANCE / 3) ** 2
    place = evolve(costs, problem.ranges, problem.seed, enough)
    if np.isinf(costs([place])[0]):
        problem.cost(place)  # which says why it cannot run
    return place


def _cost_or_inf(problem: Problem, place: np.ndarray) -> float:
    with one_point(), suppress(FlycircuitError):
        return Context().run(problem.cost, place)  # so that its trials leave no checkpoints
    return np.inf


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


def _split(
    names: Sequence[str], held_out: Sequence[str] | None, responses: Vectors | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to fit and those to hold out, less any that were not recorded at all.

    Repeats of an odour stay together.
    """
    odours = [str(name).strip().casefold() for name in names]
    distinct = list(dict.fromkeys(odours))
    held = distinct[1::2]
    if held_out is not None:
        asked = [held_out] if isinstance(held_out, str) else held_out
        held = [distinct[row_named(name, distinct)] for name in asked]
    is_recorded = responses is None or ~np.isnan(responses.values).all(axis=1)
    is_held = np.isin(odours, held)
    sides = np.flatnonzero(~is_held & is_recorded), np.flatnonzero(is_held & is_recorded)
    counts = [len({odours[row] for row in rows}) for rows in sides]
    if min(counts) < _LEAST_ODOURS:
        raise FlycircuitError(
            f"a fit needs {_LEAST_ODOURS} odours to fit and {_LEAST_ODOURS} to hold out, but has "
            f"{counts[0]} and {counts[1]}"
        )
    return sides


def _require_targets(
    targets: list[Target], sides: dict, level: float | None, loss: Loss | None, parameters: int
) -> None:
    if not (targets or level or loss):
        raise FlycircuitError("a fit needs a target: a coding level, responses, or a loss")
    if not (targets or loss) and parameters > 1:
        raise FlycircuitError(
            "many sets of these values give one coding level; fit one parameter, or add responses"
        )
    for target, (side, rows) in product(targets, sides.items()):
        if target.is_fitted and np.count_nonzero(np.nan_to_num(target.recorded(rows))) < 2:
            raise FlycircuitError(
                f"the {side} odours have too few {target.name} that are not gaps or 0"
            )


def _scores(
    problem: Problem, models: dict[str, Model], sides: dict[str, np.ndarray], searched: str
) -> Iterator[tuple[str, str, str, str, float]]:
    """Yield the rows of `Fit.scores`. `sides` has the fitted and the held-out odours' rows."""
    for stage, engine in product(models, dict.fromkeys([searched, "spiking"])):
        answers = {
            side: problem.respond(models[stage], engine, rows) for side, rows in sides.items()
        }
        # A start that the twin cannot follow is scored in spikes alone, and one that cannot run in
        # spikes is not scored.
        excused = Inaccurate if searched == "rate" else FlycircuitError
        for side, responses in answers.items():
            with suppress(*[excused] if stage == "before" else []):
                for target in problem.targets:
                    predicted = target.scale(answers["fitted"]) * target.predicted(responses)
                    for measure, value in target.scores(predicted, responses.rows).items():
                        yield measure, stage, engine, side, value
                if problem.coding_level:
                    with suppress(Inaccurate):  # the search corrects the twin's level in spikes
                        yield "coding level", stage, engine, side, responses.coding_level
        with suppress(*[excused] if stage == "before" else []):
            losses = {
                s: problem.own_loss(models[stage], r) for s, r in sides.items() if problem.loss
            }
            # A loss that ignores its odours has no held-out score.
            for side in list(losses)[: len(set(losses.values()))]:
                yield "loss", stage, engine, side, losses[side]
    for target in problem.targets:  # the null model gives every odour, or pair, the fitted mean
        mean = np.ma.masked_invalid(target.recorded(sides["fitted"])).mean(axis=0)
        for side, rows in sides.items():
            for measure, value in target.scores(np.ma.filled(mean, np.nan), rows).items():
                yield measure, "null model", "none", side, value


def _require_free(problem: Problem, place: np.ndarray) -> None:
    """Refuse a search that was stopped by values that cannot run, or by a bound that nobody set."""
    for axis, span in enumerate(problem.ranges):
        end = round(place[axis])
        if abs(place[axis] - end) < _AT_BOUND and span.guessed[end]:
            raise FlycircuitError(
                f"{span.name} stopped at {span.setting(end)}, the most that it may move "
                "without bounds; give it a lowest and a highest value (--parameter NAME=LOW:HIGH)"
            )
        for nudge in (-0.02, 0.02):
            beside = (place + nudge * (np.arange(len(place)) == axis)).clip(0, 1)
            try:
                trials_of(problem.model_at(beside), problem.fitted_rows, "readout")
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
