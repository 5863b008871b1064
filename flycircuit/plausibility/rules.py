"""Could a plasticity rule have wired a fly's PNs to its KCs?

Model flies learn odour mixtures in Brian2, and each KC then keeps its strongest claws. Four tests
set that wiring beside real flies'. experiments/fly/README.md has the methods and the files' layout.
"""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flycircuit.circuit import Circuit
from flycircuit.circuit.circuit import settings_of, varied
from flycircuit.data.cell_types import todays_glomeruli
from flycircuit.data.connectome import wiring_file
from flycircuit.data.datasets import data_folder
from flycircuit.data.odours import door
from flycircuit.model import Model
from flycircuit.parts import SOFT_WTA, Rule
from flycircuit.stimuli.protocol import Protocol
from flycircuit.stimuli.rows import activity
from flycircuit.support.errors import FlycircuitError, whole_number
from flycircuit.support.storage import StrPath
from flycircuit.training import train

CANDIDATES, KEPT = 12, 6  # a KC's claws before learning, and after
SHUFFLES = 500
LEAST_SYNAPSES = 5  # of a claw, as in the bundled FlyWire table
LEAST_SPREAD = 0.01  # a KC has learned if its weights differ by this share
BUNDLED, _EDGES = "FlyWire, right", ["kc_id", "pn_id", "synapses"]
CONNECTOMES = {  # in the user's folder, with the columns that each needs besides the glomerulus
    "FlyWire, left": ("fly/flywire-uncut/pn_kc.csv.gz", [*_EDGES, "kc_side"]),
    "FAFB, by hand": ("fly/zheng-2022-claws/claws.csv", ["kc_id"]),
    "hemibrain": ("hemibrain/pn_kc.csv", _EDGES),
}
MUTANTS = "fly/hayashi-2022-wiring/claws.csv", ["study", "genotype", "kc", "kc_type", "claws"]
_GENOTYPES = frozenset(["Control", "Orco-/-"])

Row = dict[str, Any]


def score_rule(
    rule: Rule,
    changes: Mapping[str, Any] | None = None,
    seed: int = 0,
    *,
    mixtures: int = 4000,
    folder: StrPath | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Train five model flies by a PN→KC rule in Brian2, and test their wiring against real flies'.

    Parameters
    ----------
    rule : a part for the slot `plasticity`. It runs in `fly`, on DoOR's 49 glomeruli.
    changes : to that circuit, as for `Circuit.replace`, such as {"online.learning_rate": 0.02}.
    seed : of the wiring, the mixtures, the spikes and the shuffles.
    mixtures : how many each fly learns from.
    folder : has the data that are not bundled. The default is that of `load_dataset`.
    progress : draw a progress bar for each fly.

    Returns
    -------
    A row for each test and data set. The test's statistic is given for the real `fly`, for
    `shuffled` data with its SD, for a `planted` fly that the rule did wire, and for a prediction
    from the `inputs_alone`. The `verdict` is "passes", "partly", "fails" or "undecided", and is
    missing where the `file` is. `learners` is the share of KCs whose weights came to differ, and
    `spread` is their mean SD over the starting weight. A rule that learns too little is refused.

    Examples
    --------
    >>> score_rule(SOFT_WTA)[["test", "data", "verdict"]]  # doctest: +SKIP
    """
    circuit = _circuit(rule, changes or {})
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    if folder is not None and not Path(folder).is_dir():
        raise FlycircuitError(f"there is no folder {folder}; leave it out to use the bundled data")
    files = {BUNDLED: wiring_file("flywire", "pn_kc")}
    flies = {BUNDLED: _connectome(files[BUNDLED], _EDGES)}
    for name, (path, columns) in CONNECTOMES.items():
        files[name] = data_folder(folder) / path
        if files[name].exists():
            flies[name] = _connectome(files[name], columns)
    mutants_file = data_folder(folder) / MUTANTS[0]
    mutants = _mutants(mutants_file) if mutants_file.exists() else None

    odours, others = (_mixtures(whole_number("mixtures", mixtures, least=10), rng) for _ in "ab")
    wirings = [_candidates(circuit.kc.count, rng) for _ in "ab"]
    counts = flies[BUNDLED]
    counts = rng.permutation(counts[np.count_nonzero(counts, axis=1) > 1])[: circuit.kc.count]
    weights = _learn(circuit, wirings[0], odours, rng, progress)
    learning = _require_learning(weights)
    planted = _learn(circuit, wirings[1], others, rng, progress)
    blind = _learn(circuit, wirings[0], odours * _works_without_orco(), rng, progress)
    measured, second = (_learn(circuit, counts > 0, x, rng, progress) for x in (odours, others))
    _require_learning(measured)

    model, x = _strongest(weights, KEPT, rng), activity(circuit, odours)
    likeness = np.array([[_correlation(a, b) for a in x.T] for b in x.T]) * (1 - np.eye(len(x.T)))
    rows: list[Row] = []
    for test, describe, alone in (
        ("shared KCs", _sharing, likeness),
        ("sampling", lambda claws: claws.sum(axis=0), x.mean(axis=0)),
    ):
        for name, file in files.items():
            row: Row = {"test": test, "data": name, "file": str(file)}
            if name in flies:  # the planted fly has no more KCs or claws than this one
                real = flies[name] > 0
                claws = rng.permutation(real.sum(axis=1))[: len(planted)]
                fake = _strongest(planted[: len(claws)], claws[:, None], rng)
                row |= _match(describe(model), describe(real), describe(fake), alone, rng)
            rows.append(row)
    row = {"test": "synapse counts", "data": BUNDLED, "file": str(files[BUNDLED])}
    rows.append(row | _synapse_counts(counts, measured, second, likeness, rng))
    row = {"test": "smell-blind flies", "data": "Orco mutants", "file": str(mutants_file)}
    row["planted"] = _working_share(blind, rng) - _working_share(weights, rng)
    rows.append(row if mutants is None else row | _genotypes(mutants, rng))

    numbers = ["fly", "shuffled", "shuffled_sd", "planted"]
    table = pd.DataFrame(rows, columns=["test", "data", *numbers, "inputs_alone", "file"])
    table.insert(2, "verdict", [verdict(*values) for values in table[numbers].to_numpy()])
    return table.assign(**learning)


def verdict(fly: float, shuffled: float, sd: float, planted: float) -> str | None:
    """Say whether the fly lies with the planted control or with the shuffles.

    A fly that is 1.5 to 3 SDs from the shuffles is undecided, so that a seed cannot turn a pass
    into a failure.
    """
    if np.isnan(fly):
        return None
    effect, seen = abs(planted - shuffled), (fly - shuffled) * np.sign(planted - shuffled)
    if not effect > 2 * sd:  # the test would miss the rule even in a fly that used it
        return "undecided"
    falls_short = effect - seen > 2 * np.sqrt(2) * sd  # the planted fly is a noisy sample too
    if seen > 3 * sd:
        return "partly" if falls_short else "passes"
    return "fails" if falls_short and seen < 1.5 * sd else "undecided"


def orco_shift(source: Circuit, seed: int, mixtures: int = 200) -> float:
    """Predict the share of claws that working glomeruli gain in Orco mutants, by a circuit's rule.

    It is exactly 0 if the rule leaves the weights alone, and NaN if the rule cannot run in the
    tests' circuit or learns too little there.
    """
    if not getattr(source.plasticity, "weights", True):
        return 0.0
    rng, settings = np.random.default_rng(seed), settings_of(source)
    try:
        circuit = _circuit(source.parts.get("plasticity", SOFT_WTA), {})
        circuit = varied(circuit, {name: settings[name] for name in rule_settings(source)})
        odours, wiring = _mixtures(mixtures, rng), _candidates(circuit.kc.count, rng)
        weights = _learn(circuit, wiring, odours, rng)
        if np.nanmax(weights) == np.nanmin(weights):
            return 0.0
        _require_learning(weights, least=0.4)  # no planted control guards this one
        blind = _learn(circuit, wiring, odours * _works_without_orco(), rng)
    except FlycircuitError:
        return np.nan
    return _working_share(blind, rng) - _working_share(weights, rng)


def rule_settings(circuit: Circuit) -> set[str]:
    """Return the settings that go with a circuit's rule into the tests' own circuit."""
    prefixes = ("plasticity.", "online.learning_rate", "online.bias_learning_rate")
    names = {name for name in settings_of(circuit) if name.startswith(prefixes)}
    return names - {"plasticity.nonnegative"}


def _circuit(rule: Any, changes: Mapping[str, Any]) -> Circuit:
    """Return `fly` with the rule, a PN for each of DoOR's glomeruli, and 7% of KCs active."""
    if not isinstance(rule, Rule):
        raise FlycircuitError(f"expected a Rule, such as SOFT_WTA, not a {type(rule).__name__}")
    adult = settings_of(Circuit.load("adult"))
    base = {name: adult[name] for name in ("input.features", "input.columns", "input.glomeruli")}
    base |= {"pn.per_feature": 1, "kc.threshold": 0.9, "online.epochs": 1}
    base |= {"learning.baseline": "0 ms"}
    circuit = varied(Circuit.load("fly"), base).with_parts(plasticity=rule)
    before, circuit = settings_of(circuit), circuit.replace(changes)
    for name, value in settings_of(circuit).items():
        if name.startswith(("input.", "wiring.", "pn.per_feature")) and value != before.get(name):
            raise FlycircuitError(f"the tests set the input and the wiring; leave {name} out")
    return circuit


def _works_without_orco() -> np.ndarray:
    """Mark the glomeruli of Ir and Gr receptors, which need no Orco."""
    return ~np.char.startswith(Circuit.load("adult").input.columns, "Or")


def _mixtures(count: int, rng: np.random.Generator) -> np.ndarray:
    """Mix three of DoOR's odours at a time, in random shares."""
    shares = rng.dirichlet(np.ones(3), count)
    return np.einsum("mo,mog->mg", shares, rng.choice(door().values, shares.shape))


def _candidates(kcs: int, rng: np.random.Generator) -> np.ndarray:
    claws = np.arange(door().values.shape[1]) < CANDIDATES
    return rng.permuted(np.tile(claws, (kcs, 1)), axis=1)


def _learn(
    circuit: Circuit,
    claws: np.ndarray,
    odours: np.ndarray,
    rng: np.random.Generator,
    progress: bool = False,
) -> np.ndarray:
    """Train equal claws, and return each weight over its start. It is NaN where there is none."""
    synapses = np.pad(claws, ((0, circuit.kc.count - len(claws)), (0, 0)))
    start = (synapses / np.sqrt(synapses.sum(axis=1, keepdims=True).clip(1))).astype(np.float32)
    model = Model.from_circuit(circuit, odours)
    model = dataclasses.replace(model, synapses=synapses, weights=start)
    model = model.with_weights(start, model.biases, odours)
    stream = Protocol(odours, carry=True)  # a reset would upset a rule that has state of its own
    learned = train(model, stream, int(rng.integers(2**31)), progress=progress).weights
    return (learned / np.where(synapses, start, np.nan))[: len(claws)]


def _require_learning(weights: np.ndarray, least: float = 0.1) -> dict[str, float]:
    """Refuse weights that hardly differ within a KC, since they would pass for random wiring."""
    spreads = np.nanstd(weights, axis=1)
    learners = float(np.mean(spreads > LEAST_SPREAD))
    if learners < least:
        raise FlycircuitError(
            f"the rule made the weights of only {learners:.0%} of KCs differ, so there is nothing "
            "to test; see that it changes w, and raise its learning rate or the mixtures"
        )
    return {"learners": learners, "spread": float(spreads.mean())}


def _strongest(weights: np.ndarray, count: Any, rng: np.random.Generator) -> np.ndarray:
    """Mark each KC's `count` strongest claws. Ties fall at random."""
    order = np.lexsort((rng.random(weights.shape), -weights))  # NaN comes last
    return (order.argsort(axis=1) < count) & ~np.isnan(weights)


def _working_share(weights: np.ndarray, rng: np.random.Generator) -> float:
    return float(_strongest(weights, KEPT, rng)[:, _works_without_orco()].sum(axis=1).mean() / KEPT)


def _sharing(claws: np.ndarray) -> np.ndarray:
    """Return how many more KCs two glomeruli share than their totals explain, in Poisson SDs."""
    others = 1 - np.eye(claws.shape[1])
    shared = claws.T.astype(float) @ claws * others
    expected = others
    for _ in range(20):  # iterative proportional fitting, without the diagonal
        expected = (expected * shared.sum(axis=0) / expected.sum(axis=0).clip(1e-12)).T
    return (shared - expected) / np.sqrt(expected.clip(1e-12))


def _match(
    model: np.ndarray,
    fly: np.ndarray,
    planted: np.ndarray,
    alone: np.ndarray,
    rng: np.random.Generator,
) -> Row:
    """Correlate values for each glomerulus, or each pair. A shuffle renames the glomeruli."""
    size = len(model)
    entries = np.triu_indices(size, 1) if model.ndim == 2 else slice(None)

    def r(a: np.ndarray, b: np.ndarray) -> float:
        return _correlation(a[entries], b[entries])

    row = {"fly": r(model, fly), "planted": r(model, planted), "inputs_alone": r(alone, fly)}
    return row | _shuffled(lambda: r(model, fly[np.ix_(*[rng.permutation(size)] * fly.ndim)]))


def _synapse_counts(
    counts: np.ndarray,
    weights: np.ndarray,
    planted: np.ndarray,
    likeness: np.ndarray,
    rng: np.random.Generator,
) -> Row:
    """Correlate each claw's synapses with its learned weight, on the measured wiring.

    A shuffle deals each KC's counts to its claws anew. The planted fly has shuffled counts times
    its own weights, so it keeps all the real scatter, and it loses claws that grow too small.
    """
    kcs, glomeruli = np.nonzero(counts)
    real, learned = counts[kcs, glomeruli], weights[kcs, glomeruli]

    def dealt() -> np.ndarray:
        return real[np.argsort(kcs + rng.random(len(kcs)))]

    def r(predicted: np.ndarray, synapses: np.ndarray) -> float:
        seen = synapses >= LEAST_SYNAPSES
        groups = kcs[seen], glomeruli[seen]
        return _correlation(*(_within(v[seen], groups) for v in (predicted, np.log1p(synapses))))

    gains = (planted / np.nanmean(planted, axis=1, keepdims=True).clip(1e-12))[kcs, glomeruli]
    fellows = ((counts > 0) @ likeness)[kcs, glomeruli] / (np.bincount(kcs)[kcs] - 1)
    row = {"fly": r(learned, real), "planted": r(learned, dealt() * gains.clip(0))}
    return row | {"inputs_alone": r(fellows, real)} | _shuffled(lambda: r(learned, dealt()))


def _within(values: np.ndarray, groups: tuple[np.ndarray, ...]) -> np.ndarray:
    """Take out an additive effect of each grouping, by subtracting their means in turn."""
    for group in groups * 10:
        values = values - (np.bincount(group, values) / np.bincount(group).clip(1))[group]
    return values


def _genotypes(kcs: pd.DataFrame, rng: np.random.Generator) -> Row:
    """Return the mutants' share of claws from working glomeruli, less the controls'.

    The two samples have different types of KC, so both the difference and the shuffles of genotype
    are within types.
    """
    types = [
        own[["mutant", "working", "claws"]].to_numpy(float).T for _, own in kcs.groupby("type")
    ]

    def shift(order: Callable[[np.ndarray], np.ndarray]) -> float:
        differences, precisions = [], []
        for is_mutant, working, claws in types:
            sides = np.array([mutant := order(is_mutant), 1 - mutant])
            differences.append(np.subtract(*(sides @ working / (sides @ claws))))
            precisions.append(1 / np.sum(1 / (sides @ claws)))
        return float(np.average(differences, weights=precisions))

    return {"fly": shift(np.array), **_shuffled(lambda: shift(rng.permutation))}


def _shuffled(statistic: Callable[[], float]) -> Row:
    values = [statistic() for _ in range(SHUFFLES)]
    return {"shuffled": np.mean(values), "shuffled_sd": np.std(values, ddof=1)}


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Return Pearson's r, or 0 if either does not vary and so predicts nothing."""
    return 0.0 if np.minimum(np.ptp(a), np.ptp(b)) < 1e-9 else float(np.corrcoef(a, b)[0, 1])


def _read(file: Path, columns: list[str]) -> pd.DataFrame:
    """Read the rows of DoOR's glomeruli, by today's names."""
    columns = ["glomerulus", *columns]
    try:
        table = pd.read_csv(file, comment="#", usecols=columns, dtype=str, keep_default_na=False)
        table = table.astype({name: int for name in ("synapses", "claws") if name in columns})
        names = table.assign(is_renamed=False, pn_type="")
        table["glomerulus"] = todays_glomeruli(names, None, None)
    except (FlycircuitError, ValueError, OSError, EOFError) as error:
        raise FlycircuitError(
            f"{file} must be a CSV table with the columns {', '.join(columns)}: {error}"
        ) from error
    return table[table["glomerulus"].isin(door().columns or ())]


def _connectome(file: Path, columns: list[str]) -> np.ndarray:
    """Return KCs × DoOR's glomeruli: the synapses, or 1 for each claw that was traced by hand."""
    edges = _read(file, columns)
    if "kc_side" in edges:
        edges = edges[edges["kc_side"] == "left"]  # the right side is bundled
    if "synapses" in edges:
        edges = edges.groupby(["kc_id", "pn_id", "glomerulus"], as_index=False)["synapses"].sum()
        edges = edges[edges["synapses"] >= LEAST_SYNAPSES]
    else:
        edges = edges.assign(synapses=1)
    if lacking := sorted(set(door().columns or ()) - set(edges["glomerulus"])):
        raise FlycircuitError(f"{file} has no claw of {lacking[0]}; the tests need all of DoOR's")
    table = edges.pivot_table("synapses", "kc_id", "glomerulus", "sum", 0)
    return table[list(door().columns or ())].to_numpy(float)


def _mutants(file: Path) -> pd.DataFrame:
    """Return each KC of Hayashi et al., with its claws and those from working glomeruli."""
    claws = _read(file, MUTANTS[1]).query("study == 'Hayashi 2022'")
    works = claws["glomerulus"].isin(np.array(door().columns)[_works_without_orco()])
    claws = claws.assign(working=claws["claws"] * works, type=claws["kc_type"])
    kcs = claws.groupby(["type", "genotype", "kc"], as_index=False)[["working", "claws"]].sum()
    if {frozenset(own) for _, own in kcs.groupby("type")["genotype"]} != {_GENOTYPES}:
        raise FlycircuitError(
            f'{file} needs "Control" and "Orco-/-" KCs of each type, from the study "Hayashi 2022"'
        )
    return kcs.assign(mutant=kcs["genotype"] != "Control")
