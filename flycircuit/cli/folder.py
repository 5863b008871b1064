"""The folder that a run leaves: its circuit, seed, versions, arrays, tables and figure."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import click
import pandas as pd
from filelock import FileLock, Timeout
from matplotlib.figure import Figure

from flycircuit.analysis.responses import cell_table
from flycircuit.circuit.circuit import from_tables, read_toml
from flycircuit.model import Model
from flycircuit.plotting import runs
from flycircuit.plotting.style import save_figure, styled
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.storage import FORMATS, atomic, check_format, read_header, versions, writing

# Every file that any command writes. A folder's other files are never touched.
_FILES = (
    *("run.json", "circuit.toml", "figure.png"),
    *("model.npz", "recording.npz", "codes.npz", "counts.npy", "index.npz"),
    *("apl.csv", "cells.csv", "codes.csv", "counts.csv", "fit.csv", "kcs.csv", "neighbours.csv"),
    *("raster.csv", "scorecard.csv", "stimuli.csv", "sweep.csv", "trials.csv"),
)
_MOVING = ".moving.json"  # lists a run's files while they are put in place
# A spreadsheet takes these for a formula, unless an apostrophe comes first.
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")
_NAME_COLUMNS = ("stimulus", "neighbour", "id", "type")  # text, even where it looks like numbers


class DamagedRun(FlycircuitError):
    """A folder's run.json cannot be read."""


class RunFolder:
    """The folder of --out. `inputs` are the user's files, which the run must not replace."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self.overwrite = path, overwrite
        self.inputs: list[str | None] = []

    def check(self) -> None:
        """Refuse to replace a user's file, or a finished run unless that was asked for."""
        inputs = {Path(name).resolve() for name in self.inputs if name}
        earlier, finished = self._earlier(), (self.path / "run.json").exists()
        for file in filter(Path.exists, (self.path / name for name in _FILES)):
            if file.name not in earlier or file.resolve() in inputs:
                raise FlycircuitError(f"{file} could be lost to this run; choose another --out")
            if finished and not self.overwrite:
                raise FlycircuitError(f"{file} exists; choose another --out, or pass --overwrite")

    def write(
        self, model: Model | None, report: Sequence[str], files: Mapping[str, Any], facts: dict
    ) -> None:
        """Save a run and print its report. Each of `files` is a table, or a saving function."""
        self.check()  # again, as a file may have been put here since the run began
        if model:
            files = {"circuit.toml": model.circuit.save, "model.npz": model.save, **files}
            if model.circuit.connectome:
                files["cells.csv"] = cell_table(model.circuit.connectome)
        names = [*files, "figure.png"]
        rows = {name: len(table) for name, table in files.items() if name.endswith(".csv")}
        run = {"format": FORMATS["run"], **facts, "versions": versions(), "rows": rows}
        record = json.dumps(run | {"files": names, "report": report}, indent=2, default=str)
        for abandoned in self.path.glob(".partial-run-*"):
            shutil.rmtree(abandoned)
        scratch = tempfile.TemporaryDirectory(prefix=".partial-run-", dir=self.path)
        with writing(self.path), scratch:
            partial = Path(scratch.name)
            for name, content in files.items():
                if name in rows:
                    write_table(content, partial / name)
                else:
                    content(partial / name)
            (partial / "run.json").write_text(record + "\n", encoding="utf-8")
            redraw(partial, partial / "figure.png")
            self._move_in(partial, names)
        click.echo("\n".join([*report, f"Wrote {self.path}: {', '.join(names)}"]))

    def _move_in(self, partial: Path, files: list[str]) -> None:
        """Replace the earlier run. run.json goes first and comes last, so it marks a whole run."""
        earlier = self._earlier()
        with atomic(self.path / _MOVING) as listing:
            listing.write_text(json.dumps([*earlier, *files]))
        for file in earlier:  # or they would be taken for this run's
            (self.path / file).unlink(missing_ok=True)
        for file in (*files, "run.json"):
            (partial / file).replace(self.path / file)
        (self.path / _MOVING).unlink()

    def _earlier(self) -> list[str]:
        """Return the files of the run that the folder holds already, whole or not."""
        listed: Sequence[str] = []
        if (self.path / "run.json").exists():
            try:
                listed = ["run.json", *read_run(self.path)["files"]]
            except DamagedRun:  # every run leaves a figure, so without one this is the user's file
                listed = _FILES if (self.path / "figure.png").exists() else []
        elif (self.path / _MOVING).exists():
            listed = json.loads((self.path / _MOVING).read_text())
        return [name for name in _FILES if name in listed]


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


def read_run(folder: Path) -> dict:
    """Return the contents of the folder's run.json."""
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


def redraw(folder: Path, file: Path) -> None:
    """Save the figure of the run in `folder`, which is drawn from its files alone."""
    with styled():
        try:
            figure = _figure(folder, read_run(folder))
        except FlycircuitError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise FlycircuitError(
                f"the tables in {folder} are damaged, or were changed: {error!r:.80}"
            ) from error
        save_figure(figure, file)


def _figure(folder: Path, run: dict) -> Figure:
    tables = {}
    for file in (folder / name for name in _FILES if name in run["files"]):
        if file.suffix == ".csv":
            tables[file.stem] = read_table(file)
            if len(tables[file.stem]) < run.get("rows", {}).get(file.name, 0):
                raise FlycircuitError(f"{file} has lost rows since the run wrote it")
    if run["command"] == "search":  # whose hasher may have no circuit
        return runs.search_figure(tables, bool(run.get("weighting")) and run["ranking"] == "full")
    if run["command"] == "scorecard":
        return runs.scorecard_figure(tables["scorecard"])
    if run["command"] == "fit":
        return runs.fit_figure(tables["fit"])
    if run["command"] == "sweep":
        return runs.sweep_figure(tables["sweep"], run["grid"])
    model = folder / "model.npz"  # which, unlike circuit.toml, is never edited after the run
    ran = read_header(model)["circuit"] if model.exists() else read_toml(folder / "circuit.toml")
    return runs.FIGURES[run["command"]](tables, from_tables(ran, folder))  # which needs no parts


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file in which a spreadsheet takes no text for a formula."""

    def guarded(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell

    texts = table.select_dtypes(exclude=["number", "bool"])
    columns = {name: list(map(guarded, column)) for name, column in texts.items()}
    table.assign(**columns).to_csv(path, index=False, float_format="%.7g")


def read_table(path: Path) -> pd.DataFrame:
    require_whole(path)
    empty = {name: [""] for name in ("turn_degrees", "model", "model_low", "model_high")}
    # With the cache, a name that recurs in millions of rows is held once.
    names = dict.fromkeys(_NAME_COLUMNS, cache(lambda text: text.removeprefix("'")))
    return pd.read_csv(path, converters=names, keep_default_na=False, na_values=empty)


def require_whole(path: Path) -> None:
    """Refuse a table that ends within a line, since we end every one."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        if file.read() != b"\n":
            raise FlycircuitError(f"{path} is cut short: it ends in the middle of a line")
