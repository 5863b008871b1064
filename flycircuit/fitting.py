"""The parameters that a fit may move, each mapped onto 0 to 1."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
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
from flycircuit.model.model import as_model, checked_table
from flycircuit.model.regime import resolve
from flycircuit.model.trials import trials_of
from flycircuit.rate import expected_counts
from flycircuit.rate.accuracy import Inaccurate
from flycircuit.rate.counts import unchecked_counts
from flycircuit.recording import Recording
from flycircuit.spiking.engine import simulate
from flycircuit.stimuli.protocol import Protocol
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

# -- The parameters that a fit may move, each mapped onto 0 to 1.

_REACH = 4  # without bounds, a value may grow or shrink by this factor

Parameters = str | Sequence[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Range:
    """Values are in SI units. A range that excludes 0 is searched on a logarithmic scale."""

    name: str
    kind: Number
    start: float
    low: float
    high: float
    guessed: tuple[bool, bool]  # whether each is neither the user's nor the parameter's own limit

    def setting(self, place: float) -> float | str:
        """The value at `place`, to six digits and with its unit."""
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
    if not isinstance(parameters, Mapping):
        parameters = dict.fromkeys([parameters] if isinstance(parameters, str) else parameters)
    bounds = {str(name).strip().lower(): own for name, own in parameters.items()}
    if not bounds:
        raise FlycircuitError("name one or more parameters to fit, such as kc.threshold")
    check_names(bounds, circuit.parts)
    return [_range(circuit, name, own) for name, own in bounds.items()]


def _range(circuit: Circuit, name: str, bounds: Any) -> Range:
    table, _, rest = name.partition(".")
    key, _, cell_type = rest.partition(".")
    kinds = {own.lower(): kind for own, kind in kinds_of(circuit.parts).get(table, {}).items()}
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
        low, high = (kind.read(f"a bound of {name}", own) for own in bounds)
    else:
        raise FlycircuitError(f"the bounds of {name} must be a lowest and a highest value")
    if not (isinstance(low, float) and isinstance(high, float) and low < high):
        raise FlycircuitError(f"the bounds of {name} must be two numbers, with the lower first")
    guessed = bounds is None and low > kind.least, bounds is None and high < kind.most
    return Range(name, kind, start, low, high, guessed)


# -- What a fit aims at. Each target measures a model in either engine, and says how far off it is.

REPEATS = 6  # spiking trials of each odour
_FLOOR = 1e-5  # keeps the logarithm of a silent circuit's coding level finite


@dataclass
class Responses:
    """A model's answers to some odours in one engine, each worked out when first asked for."""

    model: Model
    odours: np.ndarray
    engine: str
    seed: int = 0
    jobs: int = 1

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

    @property
    def pns(self) -> np.ndarray:
        """The change from the spontaneous rate in Hz, odours × PNs."""
        d = resolve(self.model, "readout")
        return self._counts("PN") / ((d.steps - d.onset) * d.dt) - self.model.circuit.pn.spontaneous

    @cached_property
    def _recording(self) -> Recording:
        trials = Protocol(self.odours, repeats=REPEATS)
        return simulate(self.model, trials, self.seed, pn_spikes=True, jobs=self.jobs)

    def _counts(self, group: str) -> np.ndarray:
        if self.engine == "rate":
            return expected_counts(self.model, self.odours, group=group).astype(float)
        return self._recording.counts(group=group).reshape(REPEATS, len(self.odours), -1).mean(0)


class CodingLevel:
    """The share of KCs that fire in a trial. `bias` is the twin's level over that of spikes."""

    def __init__(self, level: float) -> None:
        self.level, self.bias = level, 1.0

    def residuals(self, responses: Responses, rows: np.ndarray) -> np.ndarray:
        return np.log([(responses.coding_level + _FLOOR) / (self.level * self.bias + _FLOOR)])

    def scores(self, responses: Responses, rows: np.ndarray) -> dict[str, float]:
        return {"coding level": responses.coding_level}


class PnPatterns:
    """Odours × glomeruli. Unless they are in Hz, the model's are multiplied by `factor`."""

    def __init__(self, circuit: Circuit, table: Vectors, in_hertz: bool) -> None:
        headings, glomeruli = table.columns or [], _glomeruli(circuit)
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
        self.recorded, self._in_hertz, self.factor = table.values[:, known], in_hertz, 1.0

    def predicted(self, responses: Responses) -> np.ndarray:
        return responses.pns @ self._means

    def residuals(self, responses: Responses, rows: np.ndarray) -> np.ndarray:
        """They also set the factor, so that it comes from the fitted odours alone."""
        own, recorded = self.predicted(responses).ravel(), self.recorded[rows].ravel()
        if not self._in_hertz:
            self.factor = max(float(own @ recorded), 0) / max(float(own @ own), 1e-30)
        return _relative(self.factor * own, recorded)

    def scores(self, responses: Responses, rows: np.ndarray) -> dict[str, float]:
        return _agreement(
            "PN responses", self.factor * self.predicted(responses), self.recorded[rows]
        )

    def null_scores(self, fitted: np.ndarray, rows: np.ndarray) -> dict[str, float]:
        """Of giving every odour each glomerulus's mean over the fitted ones."""
        means = np.tile(self.recorded[fitted].mean(axis=0), (len(rows), 1))
        return _agreement("PN responses", means, self.recorded[rows])


class KcCorrelations:
    """Odours × KCs. No recorded KC is one of the model's, so pairs of odours are compared."""

    def __init__(self, table: Vectors) -> None:
        if flat := np.flatnonzero(np.ptp(table.values, axis=1) == 0).tolist():
            raise FlycircuitError(
                f"every KC answers {table.names[flat[0]]!r} alike, so it correlates with no other "
                "odour; leave it out"
            )
        self._recorded = table.values

    def residuals(self, responses: Responses, rows: np.ndarray) -> np.ndarray:
        return _relative(_pairs(responses.kcs), _pairs(self._recorded[rows]))

    def scores(self, responses: Responses, rows: np.ndarray) -> dict[str, float]:
        return _agreement("KC correlations", _pairs(responses.kcs), _pairs(self._recorded[rows]))

    def null_scores(self, fitted: np.ndarray, rows: np.ndarray) -> dict[str, float]:
        """Of giving every pair the mean correlation of the fitted ones."""
        recorded = _pairs(self._recorded[rows])
        mean = np.full_like(recorded, _pairs(self._recorded[fitted]).mean())
        return _agreement("KC correlations", mean, recorded)


def target_for(circuit: Circuit, table: Vectors, in_hertz: bool) -> PnPatterns | KcCorrelations:
    """Columns that are named after glomeruli are PNs, and any others KCs."""
    if not np.isfinite(table.values).all() or not table.values.any():
        raise FlycircuitError("the responses must be finite numbers, and not all 0")
    headings = table.columns or []
    names = anatomy(headings)
    of_receptors = [{name[:2] for name in own} in ({"or"}, {"ir"}, {"gr"}) for own in names]
    places = (
        places_of(headings, circuit.input.columns),
        places_of(headings, (), _glomeruli(circuit)),
    )
    is_input, is_pn = (np.array([at is not None for at in own], bool) for own in places)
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


def _glomeruli(circuit: Circuit) -> list[str]:
    return list(dict.fromkeys(pn_glomeruli(circuit)))


def _pairs(responses: np.ndarray) -> np.ndarray:
    """An odour that no KC answers counts as uncorrelated."""
    return np.nan_to_num(stimulus_correlations(responses)[np.triu_indices(len(responses), 1)])


def _relative(own: np.ndarray, recorded: np.ndarray) -> np.ndarray:
    return (own - recorded) / np.linalg.norm(recorded)


def _agreement(name: str, own: np.ndarray, recorded: np.ndarray) -> dict[str, float]:
    r = stimulus_correlations([own.ravel(), recorded.ravel()])[0, 1]
    return {
        f"{name}, r": float(r),
        f"{name}, RMS error": float(np.sqrt(np.mean((own - recorded) ** 2))),
    }


# -- Search on the rate twin, confirm in spikes, and score on odours that the search never saw.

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
