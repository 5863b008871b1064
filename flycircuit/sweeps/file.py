"""The TOML file of a sweep. docs/sweeps.md describes it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from flycircuit.circuit.description import Circuit, read_toml
from flycircuit.circuit.parameters import WIRING_FILES
from flycircuit.data.datasets import DATASETS, dataset_name
from flycircuit.errors import FlycircuitError, unknown
from flycircuit.kinds import Choice, Count, Flag, Source
from flycircuit.storage import check_format
from flycircuit.training import ENGINES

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
