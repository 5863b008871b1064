"""Bennett et al.'s experiments, as protocols that any kind of fly can be put through.

A `Group` is two reciprocal groups of one model, run through the public functions. An `AverageFly`
is the same rate twin on a few pooled KCs, which is quick enough for fitting.
"""

import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from experiments.adult.recordings import read
from flycircuit import Circuit, FlycircuitWarning, Model, Protocol, choice, forget, reinforce
from flycircuit.circuit.circuit import varied
from flycircuit.conditioning import DELAY, odour_values, preference
from flycircuit.model.lobes import interventions
from flycircuit.model.regime import pulse_steps
from flycircuit.rate.output import Bins, output_run, output_twin

ODOURS = ("3-octanol", "4-methylcyclohexanol")  # those of most of the studies
FULL, BRIEF = 1.0, 0.25  # s of odour, for the papers' minute and their 10 s
REINFORCERS = {"aversive": "punishment", "appetitive": "reward", "none": None}
COMPARTMENTS = {  # as annotation.csv abbreviates them
    **{"g1": "gamma1pedc", "g2": "gamma2", "g3": "gamma3", "g4": "gamma4", "g5": "gamma5"},
    **{"a1": "alpha1", "a2": "alpha2 alpha'2", "a3": "alpha3", "ap": "alpha'1 alpha'3"},
    **{"b1": "beta1", "b2": "beta2", "bp2": "beta'2"},
}


class Cells(NamedTuple):
    block: tuple[str, ...] = ()
    activate: tuple[str, ...] = ()


INTACT = Cells()


class Experiment(NamedTuple):
    """Training with the first odour and then the second alone, a delay, and a choice."""

    reinforcer: str | None
    pairings: float = 1
    minutes: float = 0
    first: Cells = INTACT
    second: Cells = INTACT
    test: Cells = INTACT


class Fly:
    """Puts a kind of fly through experiments. Its memories are never changed in place."""

    naive: Any

    def __init__(self) -> None:
        self.score, self.trained = cache(self.score), cache(self.trained)

    def score(self, experiment: Experiment) -> float:
        memory = self.trained(experiment._replace(minutes=0, test=INTACT))
        return self.choose(self.wait(memory, experiment.minutes), experiment.test)

    def trained(self, experiment: Experiment) -> Any:
        memory, duration = self.naive, BRIEF if experiment.pairings < 1 else FULL
        for _ in range(max(round(experiment.pairings), 1)):
            memory = self.teach(memory, 0, experiment.reinforcer, experiment.first, duration)
            memory = self.teach(memory, 1, None, experiment.second, duration)
        return memory


class Group(Fly):
    """Every call has a seed of its own."""

    def __init__(self, model: Model, engine: str, seed: int = 0, odours: Any = ODOURS) -> None:
        super().__init__()
        self.naive, self._engine, self._seed = (model, model), engine, 100_000 * seed
        self._pairs = tuple(odours), tuple(odours)[::-1]

    def teach(
        self,
        memory: Any,
        odour: int,
        reinforcer: str | None = None,
        cells: Cells = INTACT,
        duration: float = FULL,
        start: float = DELAY,
    ) -> Any:
        dopamine = [reinforcer and (reinforcer, start)]
        return [
            reinforce(model, _trial(pair[odour], duration, start), dopamine, **self._options(cells))
            for model, pair in zip(memory, self._pairs, strict=True)
        ]

    def wait(self, memory: Any, minutes: float) -> Any:
        return [forget(model, 60 * minutes) for model in memory]

    def choose(self, memory: Any, cells: Cells = INTACT) -> float:
        with warnings.catch_warnings(action="ignore", category=FlycircuitWarning):  # of DANs
            return choice(memory[0], *self._pairs[0], reciprocal=memory[1], **self._options(cells))

    def _options(self, cells: Cells) -> dict[str, Any]:
        self._seed += 1
        return {"seed": self._seed, "engine": self._engine, **cells._asdict()}


class AverageFly(Fly):
    """Every lobe has the same KCs, and both reciprocal groups are in one brain."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.circuit = varied(Circuit.load("adult"), settings)
        twin, sizes = (
            output_twin.__wrapped__(self.circuit),
            pools()[1],
        )  # a shuffle has equal settings
        values = dict(twin.values)
        for name in ("KC_MBON.strength", "KC_DAN.strength"):
            values[name] = np.outer(values[name].mean(axis=1), sizes)
        values["KC.class"] = np.full(len(sizes), -1)  # of no class, and so without noise
        self.twin = type(twin)(values)
        self.naive = np.ones((len(values["mbon.tau"]), len(sizes)), np.float32)
        self.cells = cache(lambda cells=INTACT: interventions(self.circuit, *cells))
        self.before = self.rates(self.naive)

    def teach(
        self,
        memory: Any,
        odour: int,
        reinforcer: str | None = None,
        cells: Cells = INTACT,
        duration: float = FULL,
        start: float = DELAY,
    ) -> Any:
        bins, kcs = pooled_trial(duration, max(0.2, -start), max(1.9 - duration, start + 0.5))
        first = _first_pulse(reinforcer, start, bins)
        return bins.learn(self.twin, memory, kcs[odour], self.cells(cells), first)

    def wait(self, memory: Any, minutes: float) -> Any:
        left = np.exp(-60 * minutes / self.twin.values["mbon.recovery_tau"], dtype=np.float32)
        return 1 + (memory - 1) * left[:, None]

    def choose(self, memory: Any, cells: Cells = INTACT) -> float:
        values = odour_values(self.circuit, self.rates(memory, cells) - self.before)
        return float(preference(self.circuit, *values))

    def rates(self, memory: np.ndarray, cells: Cells = INTACT) -> np.ndarray:
        bins, kcs = pooled_trial(FULL, 0.2, 0)
        return np.array([bins.rates(self.twin, memory, own, self.cells(cells)) for own in kcs])


@cache
def naive_model(seed: int = 0) -> Model:
    return Model.from_circuit(Circuit.load("adult").replace({"wiring.seed": seed}), list(ODOURS))


@cache
def pools() -> tuple[np.ndarray, np.ndarray]:
    """Sort the KCs of both groups by their answers to the two odours: pools × KCs, and sizes."""
    totals = _expected(FULL, 0.2, 0)[1].sum(axis=1)
    levels = np.digitize(totals, [0.05, 0.5, 1.5, 4, 10])
    members = np.unique(6 * levels[0] + levels[1])[:, None] == 6 * levels[0] + levels[1]
    return members / members.sum(axis=1, keepdims=True), members.sum(axis=1) / 2


@cache
def pooled_trial(duration: float, baseline: float, after: float) -> tuple[Bins, np.ndarray]:
    """Return a trial's bins, and the spikes of one KC of each pool, as odours × bins × pools."""
    bins, counts = _expected(duration, baseline, after)
    return bins, np.float32(counts @ pools()[0].T)


@cache
def bennett(quick: bool) -> pd.DataFrame:
    """Return the 92 rows with their annotation, their `experiments` and their `control`."""
    if quick:
        rows = pd.DataFrame({"code": [3111, 3111, 1323, 1323], "study": list("abab")})
        rows = rows.assign(compartments=["g1", "a3", "g5", "a1|b1"], pairings=1, test_delay_min=3)
        rows["reinforcement"] = ["aversive", "aversive", "none", "none"]
        rows["measured"] = [1, 0, 2, 1]
    else:
        rows = read("bennett-2021-behaviour/annotation.csv")
        rows["measured"] = rows["adjusted_difference_corrected"]
        details = read("bennett-2021-behaviour/interventions.csv")
        rows = rows.join(details[["reinforcement", "test_delay_min"]])
    controls = [
        Experiment(REINFORCERS[row.reinforcement], row.pairings, row.test_delay_min)
        for row in rows.itertuples()
    ]
    experiments = map(_with_drivers, controls, rows["code"].astype(str), rows["compartments"])
    return rows.assign(control=controls, experiments=list(experiments))


def scores(fly: Fly, rows: pd.DataFrame) -> np.ndarray:
    """Return each row's score with the intervention, and without."""
    treated = [np.mean([fly.score(own) for own in drivers]) for drivers in rows["experiments"]]
    return np.array([treated, [fly.score(control) for control in rows["control"]]])


def adjusted(treated: Any, control: Any) -> Any:
    """Return Bennett et al.'s statistic: the binomial z of the difference, for 50 flies."""
    mean = (treated + control + 2) / 4
    return (treated - control) / 2 / np.sqrt(2 * mean * (1 - mean) / 50)


def correlations(predicted: Any, rows: pd.DataFrame) -> tuple[float, float]:
    """Return Pearson's r over all rows, and after each condition's mean is taken from both."""
    both = pd.DataFrame({"predicted": np.asarray(predicted), "measured": rows["measured"].values})
    within = both - both.groupby(rows["code"].to_numpy()).transform("mean")
    return both.corr().iloc[0, 1], within.corr().iloc[0, 1]


def _with_drivers(control: Experiment, code: str, compartments: str) -> list[Experiment]:
    """The code's digits say when, which cells, and whether they are blocked or activated."""
    when, kind, experiments = code[0], "MBON" if code[1] in "12" else "DAN", []
    for driver in compartments.split("|"):
        places = " ".join(COMPARTMENTS[short] for short in driver.split()).split()
        names = tuple(f"{kind}-{place}" for place in places)
        cells = Cells(block=names) if code[2] == "1" else Cells(activate=names)
        phases = {"first": "124", "second": "24", "test": "34"}
        experiments.append(control._replace(**{p: cells for p in phases if when in phases[p]}))
    return experiments


@cache
def _trial(odour: str, duration: float, start: float) -> Protocol | str:
    if (duration, start) == (FULL, DELAY):
        return odour  # which has the timing of `reinforce`
    return Protocol([odour], baseline=max(0.2, -start), duration=duration, after=1.9 - duration)


@cache
def _expected(duration: float, baseline: float, after: float) -> tuple[Bins, np.ndarray]:
    model = naive_model()
    protocol = Protocol(list(ODOURS), baseline=baseline, duration=duration, after=after)
    run = output_run(model, protocol)
    counts = np.array([kcs.counts for kcs in run.kcs])
    return run.bins, np.concatenate([counts, counts[::-1]], axis=2)


@cache
def _first_pulse(reinforcer: str | None, start: float, bins: Bins) -> float:
    dopamine = [reinforcer and (reinforcer, start)]
    return pulse_steps(Circuit.load("adult"), dopamine, bins.dynamics, 1)[0]
