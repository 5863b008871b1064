"""Sweeps: read a TOML file's grid of parameters, and measure the KCs' code at each point of it.

Each point is saved under a digest of all that it depends on, so a stopped or extended sweep runs
only what is new. Points run on local cores or on a Dask cluster.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from flycircuit import __version__
from flycircuit.analysis import compare_codes
from flycircuit.circuit import Circuit
from flycircuit.circuit.circuit import read_toml, settings_of, to_tables, varied
from flycircuit.circuit.schema import WIRING_FILES
from flycircuit.data import Vectors
from flycircuit.data.datasets import DATASETS, dataset_name
from flycircuit.model import Model
from flycircuit.model.model import pack_model, presented
from flycircuit.rate import expected_counts
from flycircuit.spiking.engine import simulate
from flycircuit.stimuli.rows import sample_rows, table_for
from flycircuit.support.errors import FlycircuitError, FlycircuitWarning, unknown
from flycircuit.support.resources import progress_bar
from flycircuit.support.storage import FORMATS, atomic, check_format
from flycircuit.support.validators import Choice, Count, Flag, Source
from flycircuit.support.workers import one_point, workers
from flycircuit.training import ENGINES, train

MOST_POINTS = 100_000

Outcome = dict[str, Any]  # a point's measures and any "warning", or else its "error"

_READING_KINDS = {"limit": Count(), "header": Flag(), "by_place": Flag()}
_READING_TEXTS = ("key", "decimal", "id_column", "missing")
_READING_LISTS = ("skip", "keep", "columns")
READING_OPTIONS = (*_READING_KINDS, *_READING_TEXTS, *_READING_LISTS)  # the commands' too
_KEYS = ("format", "model", "input", *READING_OPTIONS, "engine", "train", "seeds", "set", "grid")


@dataclass(frozen=True, eq=False, repr=False)
class Point:
    """One run of a sweep, with all that a worker needs."""

    base: Circuit | Model
    changes: dict[str, Any]
    stimuli: Vectors
    engine: str
    train: bool
    seed: int

    def run(self) -> Outcome:
        with one_point() as caught:
            try:
                measures = self._measure()
            except Exception as error:  # of any kind, so that the other points go on
                kind = "" if isinstance(error, FlycircuitError) else f"{type(error).__name__}: "
                return {"error": " ".join(f"{kind}{error}".split())}
        messages = dict.fromkeys(str(w.message) for w in caught if w.category is FlycircuitWarning)
        return measures | {"warning": "; ".join(messages)}

    def _measure(self) -> dict[str, float]:
        model = model_at(self.base, self.changes, self.stimuli)
        if self.train:
            model = train(model, self.stimuli, self.seed, engine=self.engine)
        # A sample, since the measures compare every two rows.
        rows = sample_rows(table_for(model.circuit, self.stimuli).values)
        if self.engine == "rate":  # whose means do not tell which KCs respond
            counts, measures = expected_counts(model, rows), {}
        else:
            counts = simulate(model, rows, self.seed).counts()
            measures = {"responding_percent": 100 * np.mean(counts > 0)}
        measures["spikes"] = counts.sum(axis=1, dtype=np.float64).mean()
        if len(rows) > 2:
            code = compare_codes({"": counts}, rows, n_neighbours=min(10, len(rows) // 3)).iloc[0]
            measures.update(code.drop(["active_kcs", "silent_trials", "unused_kcs"]))
        return {name: float(value) for name, value in measures.items() if np.isfinite(value)}


@dataclass(frozen=True)
class Sweep:
    """The contents of a sweep's file. `fixed` is its [set], and `source` its input."""

    model: str | None
    source: str | None
    reading: dict[str, Any]
    engines: list[str]
    train: bool
    seeds: list[int]
    fixed: dict[str, Any]
    grid: dict[str, list[Any]]

    def settings(self) -> Iterator[dict[str, Any]]:
        """Yield each combination of the grid's values, the last parameter changing fastest."""
        for values in product(*self.grid.values()):
            yield dict(zip(self.grid, values, strict=True))

    def points(
        self, base: Circuit | Model, stimuli: Vectors
    ) -> tuple[list[tuple[str, dict[str, Any]]], dict[str, Point]]:
        """Return the first columns of each row with the key of its point, and the points by key."""
        shared = _digest(base, stimuli.values, stimuli.columns, self.train)
        rows, points = [], {}
        for setting in self.settings():
            origin, changes, circuit = base, self.fixed | setting, None
            with suppress(FlycircuitError):  # the point then fails, and its row says why
                circuit = varied(base.circuit if isinstance(base, Model) else base, changes)
                for name, value in settings_of(circuit).items():
                    if name in setting and not isinstance(value, list | dict):
                        setting[name] = value  # in one unit, however it was typed
            identity, is_drawn = _digest(circuit or changes), "wiring.seed" not in changes
            if circuit and isinstance(base, Circuit):  # with any connectome read, as workers cannot
                origin, changes = circuit, {}
            for engine, seed in product(self.engines, self.seeds):
                wiring = {}
                if circuit and origin is circuit and is_drawn:
                    wiring["wiring.seed"] = circuit.wiring.seed + seed
                key = _digest(shared, identity, wiring, engine, seed)
                points[key] = Point(origin, changes | wiring, stimuli, engine, self.train, seed)
                rows.append((key, setting | {"engine": engine, "seed": seed}))
        return rows, points


def read_sweep(file: Path) -> Sweep:
    """Read and check a sweep's TOML file."""
    entries = {key.lower(): value for key, value in read_toml(file).items()}
    check_format("sweep", entries.get("format", 1), file)
    try:
        return _sweep(entries, file.parent)
    except FlycircuitError as error:
        raise FlycircuitError(f"{file}: {error}") from error


def model_at(base: Circuit | Model, changes: dict[str, Any], stimuli: Vectors) -> Model:
    """Return the model of one point. A setting may be idle there, if other points read it."""
    if isinstance(base, Model):
        model, rows = presented(base._with(varied(base.circuit, changes)), stimuli)
        return model._up_to_date(rows)
    return Model.from_circuit(varied(base, changes), stimuli)


def run_points(
    points: Mapping[str, Point], folder: Path, jobs: int, scheduler: str | None, progress: bool
) -> tuple[dict[str, Outcome], int]:
    """Return each point's outcome by its key, and how many of them `folder` held already."""
    backend = workers(jobs, scheduler)
    outcomes = {key: saved for key in points if (saved := _saved(folder / f"{key}.json"))}
    known = len(outcomes)
    tasks = [delayed(_keyed)(key, point) for key, point in points.items() if key not in outcomes]
    if not tasks:
        return outcomes, known
    with progress_bar("Sweep", len(tasks), "point", progress) as bar, backend:
        parallel = Parallel(batch_size=1, return_as="generator_unordered", max_nbytes=None)
        with closing(parallel(tasks)) as results:
            for key, outcome in results:
                outcomes[key] = outcome
                if "error" not in outcome:  # a failure may pass, so it is tried again next time
                    with atomic(folder / f"{key}.json") as partial:
                        partial.write_text(json.dumps({"format": FORMATS["point"], **outcome}))
                bar.update()
    return outcomes, known


def _sweep(entries: dict[str, Any], folder: Path) -> Sweep:
    for key in entries:
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
    fixed = dict(_parameters("set", entries.get("set", {})))
    grid = {name: _listed(name, v) for name, v in _parameters("grid", entries.get("grid", {}))}
    for name in (*fixed, *grid):
        if name in fixed and name in grid:
            raise FlycircuitError(f"{name} is in both [set] and [grid]")
        if name in _KEYS:
            raise FlycircuitError(f"{name} must come before the first [table] of the file")
    for name in WIRING_FILES:
        fixed |= {name: _beside(folder, name, fixed[name])} if name in fixed else {}
        grid |= {name: [_beside(folder, name, v) for v in grid[name]]} if name in grid else {}

    seeds, engines = entries.get("seeds", 1), _listed("engine", entries.get("engine", "spiking"))
    if isinstance(seeds, list):
        seeds = [Count(least=0).read("each seed", seed) for seed in _listed("seeds", seeds)]
    else:
        seeds = range(Count().read("seeds", seeds))
    points = prod(map(len, [seeds, engines, *grid.values()]))
    if points > MOST_POINTS:
        raise FlycircuitError(f"a sweep has at most {MOST_POINTS:,} points, not {points:,}")

    reading = {n: kind.read(n, entries[n]) for n, kind in _READING_KINDS.items() if n in entries}
    reading |= {n: str(entries[n]) for n in _READING_TEXTS if n in entries}
    reading |= {n: list(map(str, _listed(n, entries[n]))) for n in _READING_LISTS if n in entries}
    return Sweep(
        model=_beside(folder, "model", entries["model"]) if "model" in entries else None,
        source=_beside(folder, "input", entries["input"]) if "input" in entries else None,
        reading=reading,
        engines=[Choice(ENGINES).read("engine", engine) for engine in engines],
        train=Flag().read("train", entries.get("train", False)),
        seeds=list(seeds),
        fixed=fixed,
        grid=grid,
    )


def _parameters(title: str, table: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value by its dotted name, whether or not the file has that name in quotes."""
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
    """Resolve a path from the sweep's folder, and leave the name of bundled data as it is."""
    source = Source().read(name, value)
    path = folder / Path(source).expanduser()
    bundled = source.lower() in (*Circuit.names(), "none") or dataset_name(source) in DATASETS
    return str(path) if not bundled and (path.suffix or path.exists()) else source


def _digest(*parts: object) -> str:
    """Return a name for these values that is the same in every process and on every machine."""

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray):
            return value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, Circuit):
            return to_tables(value)
        return pack_model(value) if isinstance(value, Model) else str(value)

    return hashlib.sha256(json.dumps([__version__, parts], default=plain).encode()).hexdigest()[:24]


def _keyed(key: str, point: Point) -> tuple[str, Outcome]:
    return key, point.run()


def _saved(file: Path) -> Outcome | None:
    """Return a point's saved outcome, or None if that is missing or damaged."""
    try:
        outcome = json.loads(file.read_bytes())
        found = outcome.pop("format")
    except (FileNotFoundError, AttributeError, LookupError, TypeError, ValueError):
        return None
    check_format("point", found, file)
    return outcome
