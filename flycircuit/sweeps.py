"""The TOML file of a sweep. docs/sweeps.md describes it."""

import hashlib
import json
import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from flycircuit import __version__
from flycircuit.analysis import compare_codes
from flycircuit.circuit import Circuit
from flycircuit.circuit.circuit import read_toml, to_tables, varied
from flycircuit.circuit.schema import WIRING_FILES
from flycircuit.data import Vectors
from flycircuit.data.datasets import DATASETS, dataset_name
from flycircuit.model import Model
from flycircuit.model.model import pack_model, up_to_date
from flycircuit.rate import expected_counts
from flycircuit.spiking.engine import simulate
from flycircuit.stimuli.rows import sample_rows, table_for
from flycircuit.support.errors import FlycircuitError, FlycircuitWarning, unknown
from flycircuit.support.resources import progress_bar
from flycircuit.support.storage import FORMATS, atomic, check_format
from flycircuit.support.validators import Choice, Count, Flag, Source
from flycircuit.training import ENGINES, train

# -- The TOML file of a sweep. docs/sweeps.md describes it.

MOST_POINTS = 100_000

_READING: tuple[str, ...] = (
    "limit",
    "key",
    "skip",
    "header",
    "decimal",
    "id_column",
    "columns",
    "missing",
)
_READING += ("keep", "by_place")
_KEYS = ("format", "model", "input", *_READING, "engine", "train", "seeds", "set", "grid")


@dataclass(frozen=True)
class Sweep:
    model: str | None
    source: str  # empty for the model's default
    reading: dict[str, Any]
    engines: list[str]
    train: bool
    seeds: list[int]
    fixed: dict[str, Any]
    grid: dict[str, list[Any]]

    def settings(self) -> Iterator[dict[str, Any]]:
        """Each combination of the grid's values, with the last parameter changing fastest."""
        for values in product(*self.grid.values()):
            yield dict(zip(self.grid, values, strict=True))


def read_sweep(file: Path) -> Sweep:
    given = {key.lower(): value for key, value in read_toml(file).items()}
    check_format("sweep", given.get("format", 1), file)
    try:
        return _sweep(given, file.parent)
    except FlycircuitError as error:
        raise FlycircuitError(f"{file}: {error}") from error


def _sweep(given: dict[str, Any], folder: Path) -> Sweep:
    for key in given:
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
    fixed = dict(_parameters("set", given.get("set", {})))
    grid = {name: _listed(name, v) for name, v in _parameters("grid", given.get("grid", {}))}
    for name in fixed.keys() & grid.keys():
        raise FlycircuitError(f"{name} is in both [set] and [grid]")
    for name in (*fixed, *grid):
        if name in _KEYS:
            raise FlycircuitError(f"{name} must come before the first [table] of the file")
    for name in WIRING_FILES:
        fixed |= {name: _beside(folder, name, fixed[name])} if name in fixed else {}
        grid |= {name: [_beside(folder, name, v) for v in grid[name]]} if name in grid else {}

    seeds, engines = given.get("seeds", 1), _listed("engine", given.get("engine", "spiking"))
    if isinstance(seeds, list):
        seeds = [Count(least=0).read("each seed", seed) for seed in _listed("seeds", seeds)]
    else:
        seeds = range(Count().read("seeds", seeds))
    points = prod(map(len, [seeds, engines, *grid.values()]))
    if points > MOST_POINTS:
        raise FlycircuitError(f"a sweep has at most {MOST_POINTS:,} points, not {points:,}")

    kinds = {"limit": Count(), "header": Flag(), "by_place": Flag()}
    reading = {
        n: kinds[n].read(n, given[n]) if n in kinds else str(given[n])
        for n in _READING
        if n in given
    }
    for name in given.keys() & {"skip", "keep", "columns"}:
        reading[name] = [str(own) for own in _listed(name, given[name])]
    return Sweep(
        model=_beside(folder, "model", given["model"]) if "model" in given else None,
        source=_beside(folder, "input", given["input"]) if "input" in given else "",
        reading=reading,
        engines=[Choice(ENGINES).read("engine", engine) for engine in engines],
        train=Flag().read("train", given.get("train", False)),
        seeds=list(seeds),
        fixed=fixed,
        grid=grid,
    )


def _parameters(title: str, table: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted name, whether or not the file has the names in quotes."""
    if not isinstance(table, Mapping):
        raise FlycircuitError(f"{title} must be a table of parameters, under [{title}]")
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _parameters(title, value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}".strip().lower(), value


def _listed(name: str, value: Any) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    if not values or len(set(map(repr, values))) < len(values):
        raise FlycircuitError(f"{name} needs one or more values, and none twice")
    return values


def _beside(folder: Path, name: str, value: Any) -> str:
    """A path starts from the sweep's own folder. Anything else is the name of bundled data."""
    source = Source().read(name, value)
    path = folder / Path(source).expanduser()
    bundled = source.lower() in (*Circuit.names(), "none") or dataset_name(source) in DATASETS
    return str(path) if not bundled and (path.suffix or path.exists()) else source


# -- One point of a sweep: all that a worker needs, and what it measures.

# A process has one list of warnings and one count of threads, so its points take turns.
_ONE_AT_A_TIME = threading.Lock()

Outcome = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Point:
    base: Circuit | Model = field(repr=False)
    changes: dict[str, Any]
    stimuli: Vectors = field(repr=False)
    engine: str
    train: bool
    seed: int

    def run(self) -> Outcome:
        """The measures and any "warning", or else the "error" that stopped them."""
        # With one thread, sums come out the same wherever the point runs.
        with _ONE_AT_A_TIME, threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FlycircuitWarning)
            try:
                measures = self._measure()
            except Exception as error:  # of any kind, so that the other points go on
                kind = "" if isinstance(error, FlycircuitError) else f"{type(error).__name__}: "
                return {"error": " ".join(f"{kind}{error}".split())}
        said = dict.fromkeys(str(w.message) for w in caught if w.category is FlycircuitWarning)
        return measures | {"warning": "; ".join(said)}

    def _measure(self) -> dict[str, float]:
        model = model_at(self.base, self.changes, self.stimuli)
        if self.train:
            model = train(model, self.stimuli, self.seed, engine=self.engine)
        # A sample, since the measures compare every two rows.
        rows = sample_rows(table_for(model.circuit, self.stimuli).values)
        if self.engine == "rate":
            return measures_of(expected_counts(model, rows), rows, spiking=False)
        return measures_of(simulate(model, rows, self.seed).counts(), rows, spiking=True)


def model_at(base: Circuit | Model, changes: dict[str, Any], stimuli: Vectors) -> Model:
    """Return the model of one point. A setting may be idle there, if other points read it."""
    if isinstance(base, Model):
        return up_to_date(base._with(varied(base.circuit, changes)), stimuli)
    return Model.from_circuit(varied(base, changes), stimuli)


def measures_of(counts: np.ndarray, rows: np.ndarray, spiking: bool) -> dict[str, float]:
    """What expected counts cannot tell, such as which KCs respond, is left out for them."""
    measures = {"spikes": counts.sum(axis=1, dtype=np.float64).mean()}
    if spiking:
        measures["responding_percent"] = 100 * np.mean(counts > 0)
    if len(rows) > 2:
        table = compare_codes({"": counts}, rows, n_neighbours=min(10, len(rows) // 3))
        measures |= (
            table.drop(columns=["active_kcs", "silent_trials", "unused_kcs"]).iloc[0].to_dict()
        )
    return {name: float(value) for name, value in measures.items() if np.isfinite(value)}


# -- Run the points that are not finished yet, on local cores or on a Dask cluster.


def digest(*parts: object) -> str:
    """A name for these values that is the same in every process and on every machine."""

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray):
            return value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, Circuit):
            return to_tables(value)
        return pack_model(value) if isinstance(value, Model) else str(value)

    return hashlib.sha256(json.dumps([__version__, parts], default=plain).encode()).hexdigest()[:24]


def run_points(
    points: Mapping[str, Point], folder: Path, jobs: int, scheduler: str | None, progress: bool
) -> tuple[dict[str, Outcome], int]:
    """Each point's outcome by its key, and how many of them `folder` held already."""
    outcomes = {key: kept for key in points if (kept := _kept(folder / f"{key}.json"))}
    waiting, known = [key for key in points if key not in outcomes], len(outcomes)
    tasks = [delayed(_keyed)(key, points[key]) for key in waiting]
    with progress_bar("Sweep", len(tasks), "point", progress) as bar:
        for key, outcome in _results(tasks, jobs, scheduler) if tasks else ():
            outcomes[key] = outcome
            if "error" not in outcome:  # a failure may pass, so it is tried again next time
                with atomic(folder / f"{key}.json") as partial:
                    partial.write_text(json.dumps({"format": FORMATS["point"], **outcome}))
            bar.update()
    return outcomes, known


def _keyed(key: str, point: Point) -> tuple[str, Outcome]:
    return key, point.run()


def _kept(file: Path) -> Outcome | None:
    try:
        outcome = json.loads(file.read_bytes())
        found = outcome.pop("format")
    except (FileNotFoundError, AttributeError, LookupError, TypeError, ValueError):
        return None
    check_format("point", found, file)
    return outcome


def _results(tasks: Sequence, jobs: int, scheduler: str | None) -> Iterator[tuple[str, Outcome]]:
    with _cluster(scheduler) if scheduler else _cores(jobs):
        parallel = Parallel(batch_size=1, return_as="generator_unordered", max_nbytes=None)
        with closing(parallel(tasks)) as results:
            yield from results


@contextmanager
def _cores(jobs: int) -> Iterator[None]:
    try:
        with parallel_config("loky", n_jobs=jobs, initializer=_serve, initargs=(os.getpid(),)):
            yield
    except BrokenExecutor as error:
        raise FlycircuitError(
            "a worker was killed, perhaps for lack of memory; run the sweep again to finish it"
        ) from error


def _serve(parent: int) -> None:
    """Have a worker leave Ctrl+C to its parent, and end when that does, even by kill -9."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise FlycircuitError('--scheduler needs Dask: pip install "flycircuit[dask]"') from error
    # Dask logs each mishap that it recovers from, and these loggers have levels of their own.
    for logger in ("distributed", "distributed.client", "distributed.gc", "tornado.application"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise FlycircuitError(f"no Dask scheduler answers at {address}") from error
    try:
        with client, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # workers share no folder
            client.wait_for_workers(1)  # on SLURM, they may still be in the queue
            with parallel_config("dask", n_jobs=-1):
                yield
    except (KilledWorker, CancelledError) as error:
        raise FlycircuitError(
            "the cluster stopped, or a point kept killing its workers; run the sweep again to "
            "finish it"
        ) from error
