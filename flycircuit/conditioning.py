"""Memory at the output: reinforce an odour, let time pass, record, and offer a choice."""

import copy
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import cell_count, output_types, per_cell
from flycircuit.circuit.effects import idle_settings
from flycircuit.model import Model
from flycircuit.model.lobes import GROUPS, interventions, kc_synapses, named_cells
from flycircuit.model.model import as_model
from flycircuit.model.regime import Dopamine, pulse_steps
from flycircuit.parts.slots import has_dans
from flycircuit.rate.accuracy import Inaccurate
from flycircuit.rate.output import MEMORY, WEIGHTS, OutputRun, output_run, recovery_taus
from flycircuit.spiking.engine import mbon_responses, run_trials
from flycircuit.stimuli.protocol import Protocol
from flycircuit.stimuli.rows import odour_names
from flycircuit.support.errors import FlycircuitError, unknown, warn, whole_number
from flycircuit.support.validators import Time, seconds

if TYPE_CHECKING:
    import pandas as pd

ENGINES = ("spiking", "rate")
ODOUR, DELAY = 1.0, 0.2  # s that an odour lasts, and before its first pulse (Hige et al. 2015)
_UNIT = 100.0  # Hz of the largest MBON that make a value of 1
_MOST_ERROR = 0.025  # of a twin's score, in training and again in the test
_MOST_RATE_ERROR = 0.1  # of a twin's rates
_MOST_SEEDS = 64  # of a check in spikes
# The twin also teaches a fly whose KCs fire 5% more. That moves a score by under 0.02, unless
# feedback makes the difference grow from trial to trial.
_BUSIER_KCS, _MOST_DIVERGENCE = 1.05, 0.07

Cells = str | Sequence[str]
Values = Mapping[str, np.ndarray]


def reinforce(
    model: Circuit | Model,
    stimuli: Any,
    dopamine: str | Dopamine | None = None,
    seed: int = 0,
    *,
    block: Cells = (),
    activate: Cells = (),
    engine: str = "spiking",
) -> Model:
    """Return a new Model whose KC→MBON synapses have learned from these trials.

    Their weights are in `model.learned["KC_MBON.w"]`, as MBONs × KCs, with 1 for naive.

    Parameters
    ----------
    model : a Circuit, or a Model, which goes on from what it remembers.
    stimuli : odours' names or rows, each shown once for 1 s. Or a Protocol with its own timing.
        The new model remembers the rows that have names.
    dopamine : "punishment" or "reward", which begins 0.2 s into each odour. With None the odours
        come alone. Or an entry for each trial, as for `simulate`.
    seed : of the trials' noise.
    block : cells that are silent in these trials: types such as "MBON11" and "PPL101", the
        clusters "PAM" and "PPL1", or compartments such as "gamma5", with their MBONs and DANs.
    activate : cells that are driven during each stimulus, by mbon.activation or dan.activation.
    engine : "spiking" for Brian2, or "rate" for the mean over seeds, without spikes.

    Examples
    --------
    >>> punished = reinforce(Circuit.load("adult"), "3-octanol", "punishment")  # doctest: +SKIP
    """
    model, stimuli = _presented(model, stimuli, engine, seed)
    circuit, names = model.circuit, odour_names(stimuli)
    if not isinstance(stimuli, Protocol):
        train = (circuit.mbon.pulses - 1) * circuit.mbon.period
        after = max(0.5, 2 * DELAY + train - ODOUR)
        stimuli = Protocol(stimuli, duration=ODOUR, after=f"{after} s")
    stimuli = stimuli._as_imaged(circuit)
    if dopamine is None or isinstance(dopamine, str):
        dopamine = [None if dopamine is None else (dopamine, DELAY)] * len(stimuli)
    cells = interventions(circuit, block, activate)

    def in_spikes(model: Model, seed: int) -> dict[str, np.ndarray]:
        learned = run_trials(model, stimuli, seed, dopamine=dopamine, values=cells)[1]
        return {n: v for n, v in learned.items() if n.startswith(MEMORY)}

    if engine == "spiking":
        if not (memory := in_spikes(model, seed)):
            raise FlycircuitError(
                "the kc_mbon part changes neither w nor a variable in its learned="
            )
        return _remembering(model, memory, stimuli)

    run = output_run(model, stimuli, names)
    firsts = pulse_steps(circuit, dopamine, run.bins.dynamics, len(stimuli))
    weights = run.learn(_weights(model), cells, firsts)
    others = {"busier": run.learn(_deviated(model, "busier"), cells, firsts, _BUSIER_KCS)}
    _require_alike(circuit, run, weights, others["busier"])
    weights[run.twin.values["KC_MBON.strength"] == 0] = 1
    if not run.is_trusted:
        others["spiking"] = _check_lesson(model, run, weights, in_spikes)
    deviations = {**model._memory_deviations, **{name: w - weights for name, w in others.items()}}
    return _remembering(_with(model, _memory_deviations=deviations), {WEIGHTS: weights}, stimuli)


def forget(model: Model, time: Time) -> Model:
    """Return a new Model after `time` in clean air, as weights go to 1 with mbon.recovery_tau.

    >>> later = forget(punished, "600 s")  # doctest: +SKIP
    """
    if WEIGHTS not in getattr(model, "learned", ()):
        raise FlycircuitError("there is nothing to forget; give a Model that reinforce returned")
    left = np.exp(-seconds("time", time) / _recovery(model.circuit))[:, None]
    weights = 1 - (1 - model.learned[WEIGHTS]) * left
    deviations = {name: np.float32(w * left) for name, w in model._memory_deviations.items()}
    return _remembering(_with(model, _memory_deviations=deviations), {WEIGHTS: weights})


def choice(
    model: Circuit | Model,
    a: Any,
    b: Any,
    seed: int = 0,
    *,
    repeats: int = 4,
    block: Cells = (),
    activate: Cells = (),
    engine: str = "spiking",
    reciprocal: Model | None = None,
) -> float:
    """Return the preference for odour `a` over `b`, from -1 to 1, as in a T-maze.

    It follows from how far the MBONs' rates lie from those of the naive fly, which so scores 0.
    docs/memory.md has the formula. The model stays as it is.

    Parameters
    ----------
    a, b : each a name, a row or a Stimulus. A name means the model's own row, if it has one.
    seed, repeats : of the trials, which last 1 s for each odour.
    block, activate, engine : as for `reinforce`, but during the test.
    reciprocal : a model that was trained with the odours' roles swapped. Its preference for `b`
        is averaged in, as experimenters average two groups of flies.

    Examples
    --------
    >>> choice(punished, "3-octanol", "4-methylcyclohexanol") < 0  # doctest: +SKIP
    True
    """
    if reciprocal is not None:
        options: Any = {"repeats": repeats, "block": block, "activate": activate, "engine": engine}
        groups = (model, a, b, seed), (reciprocal, b, a, seed)
        return float(np.mean([choice(*group, **options) for group in groups]))
    model, trials = _presented(model, Protocol({"a": a, "b": b}, duration=ODOUR), engine, seed)
    circuit, repeats = model.circuit, whole_number("repeats", repeats)
    valences, cells = per_cell(circuit, "mbon", "valence"), interventions(circuit, block, activate)
    if not valences.min() < 0 < valences.max():
        raise FlycircuitError(
            "a choice needs compartments of both signs in mbon.valence, as the circuit adult has"
        )
    if not has_dans(circuit.parts) and engine == "spiking":
        spikes = mbon_responses(model, trials._repeated(repeats), seed, ODOUR)
        spikes = spikes.reshape(repeats, 2, -1).sum(axis=0)
        # An odour that no MBON answers is neutral.
        values = spikes @ valences / np.maximum(spikes @ (valences != 0), 1)
        return float(np.tanh(circuit.mbon.decisiveness * (values[0] - values[1])))
    _question_dans(circuit, block, activate)

    def score(changes: np.ndarray) -> np.ndarray:
        return preference(circuit, *odour_values(circuit, changes))

    def in_spikes(seed: int) -> np.ndarray:
        untaught = {name: v for name, v in model.learned.items() if not name.startswith(MEMORY)}
        naive = _spiking_rates(_with(model, learned=untaught), trials, seed, repeats, {})
        return score(_spiking_rates(model, trials, seed, repeats, cells) - naive)

    if engine == "spiking":
        return float(in_spikes(seed))
    run = output_run(model, trials, (a, b))
    expected = score(run.rates(_weights(model), cells) - run.naive)
    if not run.is_trusted:
        _check(expected, in_spikes, _MOST_ERROR)
    return float(expected)


def output_rates(
    model: Circuit | Model,
    stimuli: Any,
    seed: int = 0,
    *,
    repeats: int = 4,
    block: Cells = (),
    activate: Cells = (),
    engine: str = "spiking",
) -> "pd.DataFrame":
    """Return each MBON's and DAN's mean rate during each stimulus, in Hz, as stimuli × cell types.

    The rates include spontaneous firing. No trial teaches anything, so each meets the same fly.

    Parameters
    ----------
    model, stimuli, seed, block, activate, engine : as for `reinforce`.
    repeats : of each trial, which are averaged.

    Examples
    --------
    >>> output_rates(punished, ["3-octanol"])["MBON11"]  # doctest: +SKIP
    """
    import pandas as pd

    model, stimuli = _presented(model, stimuli, engine, seed)
    circuit, repeats = model.circuit, whole_number("repeats", repeats)
    if not has_dans(circuit.parts):
        raise FlycircuitError(
            "output_rates needs MBONs and DANs with types, as a new model of adult has; use "
            "simulate with dopamine=, and count the group MBON"
        )
    trials = stimuli if isinstance(stimuli, Protocol) else Protocol(stimuli, duration=ODOUR)
    trials = trials._as_imaged(model.circuit)
    weights, cells = _weights(model), interventions(circuit, block, activate)

    def in_spikes(seed: int) -> np.ndarray:
        return _spiking_rates(model, trials, seed, repeats, cells)

    if engine == "spiking":
        rates = in_spikes(seed)
    else:
        run = output_run(model, trials)
        rates = run.rates(weights, cells)
        if not run.is_trusted:
            total = rates.sum(axis=1) + 1
            _check(0, lambda n: (in_spikes(n) - rates).sum(axis=1) / total, _MOST_RATE_ERROR)
    types = [name for group in GROUPS for name in output_types(circuit, group)]
    table = pd.DataFrame(rates, pd.Index(trials.names, name="stimulus"), types)
    return table.groupby("stimulus", sort=False).mean().sort_index(axis=1)


def odour_values(circuit: Circuit, changes: np.ndarray) -> np.ndarray:
    """Weigh the changes in the MBONs' rates, which are the first columns, by valence and size."""
    votes = _votes(circuit)
    return changes[..., : len(votes)] @ votes * circuit.mbon.decisiveness / _UNIT


def preference(circuit: Circuit, a: Any, b: Any) -> np.ndarray:
    """Return the score from two odours' values. What they have in common blunts the choice."""
    return np.tanh((a - b) / np.hypot(1, circuit.mbon.saturation * (a + b)))


@lru_cache(maxsize=8)
def _votes(circuit: Circuit) -> np.ndarray:
    return per_cell(circuit, "mbon", "valence") * kc_synapses(circuit).sum(axis=1)


@lru_cache(maxsize=8)
def _recovery(circuit: Circuit) -> np.ndarray:
    if "kc_mbon" in circuit.parts and "mbon.recovery_tau" in idle_settings(circuit):
        raise FlycircuitError("forget stands for mbon.recovery_tau, which your kc_mbon never reads")
    if circuit.mbon.recovery_tau is None:
        raise FlycircuitError('mbon.recovery_tau is "never", so this model cannot forget')
    return recovery_taus(circuit)


def _presented(model: Circuit | Model, stimuli: Any, engine: str, seed: int) -> tuple[Model, Any]:
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    whole_number("seed", seed, least=0)
    if getattr(stimuli, "ndim", None) == 1 and not odour_names(stimuli):
        stimuli = [stimuli]  # a lone row, as `choice` takes
    return as_model(model, stimuli), stimuli


def _question_dans(circuit: Circuit, block: Cells, activate: Cells) -> None:
    """DANs act only by teaching, and nothing is learned in a test."""
    for names, is_block in ((activate, False), (block, True)):
        for name in [names] if isinstance(names, str) else names:
            if not named_cells(circuit, name)["MBON"].any():
                fact = (
                    f"DANs only teach, and nothing is learned in a choice, so {name} has no effect"
                )
                if not is_block:
                    raise FlycircuitError(f"{fact}; activate it in reinforce")
                warn(f"{fact} when it is blocked there")


def _spiking_rates(
    model: Model, trials: Protocol, seed: int, repeats: int, cells: Values
) -> np.ndarray:
    """Return trials × the MBONs and then the DANs, with no dopamine released and none forgotten."""
    frozen, repeated = {"DAN_MBON.strength": 0.0, "MBON.lapse": 0.0}, trials._repeated(repeats)
    # A test that had its training's seed would repeat the very spikes that were taught.
    quiet, seed = [None] * len(repeated), seed + 2**32
    recording = run_trials(model, repeated, seed, dopamine=quiet, values={**cells, **frozen})[0]
    duration = (recording.dynamics.offset - recording.dynamics.onset) * recording.dynamics.dt
    counts = np.hstack([recording.counts(0, duration, group) for group in GROUPS])
    return counts.reshape(repeats, len(trials), -1).mean(axis=0) / duration


def _check(expected: Any, in_spikes: Callable[[int], np.ndarray], most_error: float) -> None:
    """Run seeds in Brian2 until it is clear whether their mean agrees with the twin."""
    errors = []
    for seed in range(_MOST_SEEDS):
        errors.append(in_spikes(seed) - expected)
        if seed >= 5:
            error = np.abs(np.mean(errors, axis=0))
            margin = 2 * np.std(errors, axis=0, ddof=1) / np.sqrt(len(errors))
            if np.all(error + margin <= most_error):
                return
            if np.any(error - margin > most_error):
                break
    raise Inaccurate(
        f"the rate twin cannot be held to {most_error:g} here, as it is {np.max(error):.2g} ± "
        f'{np.max(margin):.1g} from the mean of {len(errors)} runs in Brian2; use engine="spiking"'
    )


def _check_lesson(
    model: Model, run: OutputRun, weights: np.ndarray, in_spikes: Callable[[Model, int], Values]
) -> np.ndarray:
    """Return the mean weights that spikes learn, once they score as the twin's `weights` do.

    The spikes go on from their own mean in earlier checks, so that small errors cannot pile up.
    """
    circuit, start, runs = model.circuit, _deviated(model, "spiking"), []
    fly, intact = _remembering(model, {WEIGHTS: start}), interventions(circuit, (), ())
    first_seed = zlib.crc32(start.tobytes())  # or each lesson would repeat the same noise

    def scores(w: np.ndarray) -> np.ndarray:
        return preference(circuit, odour_values(circuit, run.rates(w, intact) - run.naive), 0)

    def spiking_scores(seed: int) -> np.ndarray:
        runs.append(in_spikes(fly, first_seed + seed)[WEIGHTS])
        return scores(runs[-1])

    _check(scores(weights), spiking_scores, _MOST_ERROR)
    return np.asarray(np.mean(runs, axis=0), np.float32)


def _require_alike(circuit: Circuit, run: OutputRun, *weights: np.ndarray) -> None:
    """Refuse the twin if two flies that were nearly alike now score any taught odour apart.

    This runs in every lesson, so it takes the MBONs to be linear, and a trial's spikes to come
    within the time of a choice.
    """
    changes = (run.extra_spikes(w) / ODOUR for w in weights)
    scores = [preference(circuit, odour_values(circuit, change), 0) for change in changes]
    if np.ptp(scores, axis=0).max() > _MOST_DIVERGENCE:
        raise Inaccurate(
            "this training magnifies small differences, so flies may end far apart, and the rate "
            'twin cannot give their mean; use engine="spiking"'
        )


def _weights(model: Model) -> np.ndarray:
    shape = cell_count(model.circuit, "MBON"), model.circuit.kc.count
    return model.learned[WEIGHTS] if WEIGHTS in model.learned else np.ones(shape, np.float32)


def _deviated(model: Model, name: str) -> np.ndarray:
    """Return the weights of the "busier" or the "spiking" fly that had the twin's lessons too."""
    return np.maximum(_weights(model) + model._memory_deviations.get(name, 0), 0)


def _remembering(model: Model, memory: Values, taught: Protocol | None = None) -> Model:
    learned = {**model.learned, **{name: v.astype(np.float32) for name, v in memory.items()}}
    rows = taught._named_rows(model.circuit, model.named_rows) if taught else model.named_rows
    return _with(model, learned=learned, named_rows=rows)._unshared()


def _with(model: Model, **fields: Any) -> Model:
    """Copy a model without checking its PN→KC weights again, which would slow the twin."""
    changed = copy.copy(model)
    vars(changed).update(fields)
    return changed
