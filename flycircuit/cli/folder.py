"""The folder that a run leaves: its circuit, seed, versions, arrays, tables and figure."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import click
import pandas as pd
from filelock import FileLock, Timeout
from matplotlib.figure import Figure

from flycircuit.analysis.responses import cell_table
from flycircuit.circuit.circuit import from_tables, read_toml
from flycircuit.model import Model
from flycircuit.plotting.runs import (
    FIGURES,
    fit_figure,
    scorecard_figure,
    search_figure,
    sweep_figure,
)
from flycircuit.plotting.style import save_figure, styled
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.storage import FORMATS, atomic, check_format, read_header, versions, writing

# -- A run's CSV files, in which users' text stays text.

# A spreadsheet takes these for a formula, unless an apostrophe comes first.
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")
_NAMES = ("stimulus", "neighbour", "id", "type")  # text, even where it looks like numbers


def write_table(table: pd.DataFrame, path: Path) -> None:
    texts = table.select_dtypes(exclude=["number", "bool"])
    guarded = {name: [_guarded(cell) for cell in column] for name, column in texts.items()}
    table.assign(**guarded).to_csv(path, index=False, float_format="%.7g")


def read_table(path: Path) -> pd.DataFrame:
    require_whole(path)
    empty = {name: [""] for name in ("turn_degrees", "model", "model_low", "model_high")}
    # With the cache, a name that recurs in millions of rows is held once.
    names = dict.fromkeys(_NAMES, cache(lambda text: text.removeprefix("'")))
    return pd.read_csv(path, converters=names, keep_default_na=False, na_values=empty)


def require_whole(path: Path) -> None:
    """We end every line, so a table that ends within one was cut."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        if file.read() != b"\n":
            raise FlycircuitError(f"{path} is cut short: it ends in the middle of a line")


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell


# -- The folder that a run leaves: its circuit, seed, versions, arrays, tables and figure.

# Every file that any command writes. A folder's other files are never touched.
_TABLES = ["apl", "cells", "codes", "counts", "kcs", "neighbours", "raster", "scorecard"]
_TABLES += ["fit", "stimuli", "sweep", "trials"]
_ARRAYS = ("model.npz", "recording.npz", "codes.npz", "counts.npy", "index.npz")
_FILES = ("run.json", "circuit.toml", "figure.png", *_ARRAYS, *(f"{t}.csv" for t in _TABLES))

_MOVING = ".moving.json"  # lists a run's files while they are put in place


class DamagedRun(FlycircuitError):
    pass


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Keep other runs out of the folder. A run that leaves nothing there leaves no folder."""
    if path.is_file():
        raise FlycircuitError(f"{path} is a file, but --out needs a folder")
    new = [folder for folder in (path, *path.absolute().parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise FlycircuitError(f"another run is writing to {path}; choose another --out") from None
    except NotImplementedError:  # some clusters' file systems have no locks
        pass
    try:
        yield
    finally:
        with suppress(OSError):
            (path / ".lock").unlink()
        lock.release()
        with suppress(OSError):
            for folder in new:
                folder.rmdir()


class RunFolder:
    """Made before a run, so that no time is spent on a result that could not be kept."""

    def __init__(self, path: Path, overwrite: bool, **facts: object) -> None:
        self.path, self._overwrite, self._facts = path, overwrite, facts
        self._check()

    def write(
        self,
        model: Model | None,
        tables: Mapping[str, pd.DataFrame],
        arrays: Mapping[str, Callable[[Path], None]],
        report: Sequence[str],
        **facts: object,
    ) -> None:
        """Save the run and print its report. `arrays` has a writer for each file name."""
        self._check()  # again, as a file may have been put here since
        for abandoned in self.path.glob(".partial-run-*"):
            shutil.rmtree(abandoned)
        scratch = tempfile.TemporaryDirectory(prefix=".partial-run-", dir=self.path)
        with writing(self.path), scratch as name:
            partial = Path(name)
            writers: dict[str, Callable[[Path], None]] = (
                {"circuit.toml": model.circuit.save, "model.npz": model.save} if model else {}
            )
            writers |= arrays
            if model and model.circuit.connectome:
                tables = {**tables, "cells": cell_table(model.circuit.connectome)}
            for file, write in writers.items():
                write(partial / file)
            for table, rows in tables.items():
                write_table(rows, partial / f"{table}.csv")
            files = [*writers, *(f"{table}.csv" for table in tables), "figure.png"]
            run = {"format": FORMATS["run"], **self._facts, **facts, "versions": versions()}
            run["rows"] = {f"{table}.csv": len(rows) for table, rows in tables.items()}
            text = json.dumps(run | {"files": files, "report": report}, indent=2)
            (partial / "run.json").write_text(text + "\n", encoding="utf-8")
            with styled():
                save_figure(draw(partial), partial / "figure.png")
            self._move_in(partial, files)
        click.echo("\n".join([*report, f"Wrote {self.path}: {', '.join(files)}"]))

    def _check(self) -> None:
        inputs = {Path(str(self._facts.get(key))).resolve() for key in ("input", "queries")}
        earlier, finished = self._earlier(), (self.path / "run.json").exists()
        for file in (self.path / name for name in _FILES if (self.path / name).exists()):
            if file.name not in earlier or file.resolve() in inputs:
                raise FlycircuitError(f"{file} could be lost to this run; choose another --out")
            if finished and not self._overwrite:
                raise FlycircuitError(f"{file} exists; choose another --out, or pass --overwrite")

    def _move_in(self, partial: Path, files: list[str]) -> None:
        """run.json goes first and comes last, so that it marks a whole run."""
        earlier = self._earlier()
        with atomic(self.path / _MOVING) as listing:
            listing.write_text(json.dumps([*earlier, *files]))
        for file in earlier:  # or they would be taken for this run's
            (self.path / file).unlink(missing_ok=True)
        for file in (*files, "run.json"):
            (partial / file).replace(self.path / file)
        (self.path / _MOVING).unlink()

    def _earlier(self) -> list[str]:
        """The files of the run that the folder holds already, whole or not."""
        listed: Sequence[str] = []
        if (self.path / "run.json").exists():
            try:
                listed = ["run.json", *read_run(self.path)["files"]]
            except DamagedRun:  # every run leaves a figure, so without one this is the user's file
                listed = _FILES if (self.path / "figure.png").exists() else []
        elif (self.path / _MOVING).exists():
            listed = json.loads((self.path / _MOVING).read_text())
        return [name for name in _FILES if name in listed]


def draw(folder: Path) -> Figure:
    """The figure of the run in `folder`, from its files alone."""
    run = read_run(folder)
    try:
        tables = {t: read_table(folder / f"{t}.csv") for t in _TABLES if f"{t}.csv" in run["files"]}
        for name, rows in tables.items():
            if len(rows) < run.get("rows", {}).get(f"{name}.csv", 0):
                raise FlycircuitError(f"{folder / name}.csv has lost rows since the run wrote it")
        if run["command"] == "search":  # whose hasher may have no circuit
            return search_figure(tables, bool(run.get("weighting")) and run["ranking"] == "full")
        if run["command"] == "scorecard":
            return scorecard_figure(tables["scorecard"])
        if run["command"] == "fit":
            return fit_figure(tables["fit"])
        if run["command"] == "sweep":
            return sweep_figure(tables["sweep"], run["grid"])
        model = folder / "model.npz"  # which, unlike circuit.toml, is never edited after the run
        ran = (
            read_header(model)["circuit"] if model.exists() else read_toml(folder / "circuit.toml")
        )
        return FIGURES[run["command"]](tables, from_tables(ran, folder))  # which needs no parts
    except FlycircuitError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise FlycircuitError(
            f"the tables in {folder} are damaged, or were changed: {error!r:.80}"
        ) from error


def read_run(folder: Path) -> dict:
    file = folder / "run.json"
    if not file.is_file():
        raise FlycircuitError(f"{folder} holds no finished run: it has no run.json")
    try:
        run = json.loads(file.read_bytes())
        found, run["files"] = int(run["format"]), list(run["files"])
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedRun(f"{file} is damaged") from error
    check_format("run", found, file)
    return run
