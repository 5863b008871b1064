"""What every experiment shares: its options, its resumable steps, and its CSV and figure."""

import argparse
import inspect
import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from matplotlib.figure import Figure

from flycircuit import FlycircuitError
from flycircuit.cli.folder import require_whole
from flycircuit.plotting.style import letter_panels, save_figure, styled
from flycircuit.support.storage import atomic

ROOT = Path(__file__).parents[2]
FIGURES, CACHE = ROOT / "figures", ROOT / "experiments" / ".cache"
FORMATS = ("png", "pdf", "svg")

SHARED_STEPS = ("methods", "readouts", "truths")  # that several experiments measure once

Rows = Iterable[dict[str, Any]]


@dataclass(frozen=True)
class Run:
    name: str
    quick: bool
    cache: Path
    options: Any = field(default=None, compare=False)

    def size(self, full: Any, quick: Any) -> Any:
        return quick if self.quick else full

    def step(self, key: str, work: Callable[..., Rows], *arguments: Any) -> Rows:
        """The rows of `work(*arguments)`, kept so that a stopped run resumes after them."""
        file = self.cache / self.name / f"{key}.csv"
        if not file.exists():
            print(f"{self.name}: {key}", flush=True)
            with atomic(file) as partial:
                pd.DataFrame(work(*arguments)).to_csv(partial, index=False)
        return pd.read_csv(file, keep_default_na=False, na_values=[""]).to_dict("records")

    def array(self, key: str, work: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        """As `step`, for an array."""
        file = self.cache / self.name / f"{key}.npy"
        if not file.exists():
            print(f"{self.name}: {key}", flush=True)
            with atomic(file) as partial:
                np.save(partial, work(*arguments))
        return np.load(file)

    def fitted(self, key: str, hasher: Any, data: Any, passes: int = 0) -> Any:
        """The hasher after `fit(data)`, or after `passes` of `partial_fit`, done once for a key."""
        file = self.cache / "fits" / f"{key}.npz"
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock")):  # experiments can run side by side
            if not file.exists():
                print(f"fitting {key}", flush=True)
                for learn in [hasher.partial_fit] * passes or [hasher.fit]:
                    learn(data)
                hasher.save(file)
        return type(hasher).load(file)


def main(
    measure: Callable[[Run], Rows],
    draw: Callable[[pd.DataFrame], Figure],
    own_options: argparse.ArgumentParser | None = None,
) -> None:
    script = Path(inspect.getfile(measure))
    parents = [own_options] if own_options else []
    parser = argparse.ArgumentParser(parents=parents)
    parser.description = inspect.getmodule(measure).__doc__
    parser.add_argument("--quick", action="store_true", help="a small check, with no download")
    parser.add_argument("--redraw", action="store_true", help="draw from the CSV alone")
    parser.add_argument("--fresh", action="store_true", help="measure again, from the same fits")
    parser.add_argument("--out", type=Path, help="the folder; figures/ unless --quick")
    parser.add_argument("--format", choices=FORMATS, default="png")
    options = parser.parse_args()
    if own_options and not options.out:
        defaults = vars(own_options.parse_args([]))
        if any(getattr(options, name) != value for name, value in defaults.items()):
            parser.error("give --out, so that the project's own figure is kept")

    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch) if options.quick else CACHE
        run = Run(script.stem, options.quick, cache, options)
        published = FIGURES / script.parent.name
        out = options.out or (CACHE / "quick" if run.quick else published)
        table = out / f"{run.name}.csv"
        if options.fresh:
            for steps in (run.name, *SHARED_STEPS):
                shutil.rmtree(run.cache / steps, ignore_errors=True)
        try:
            if not options.redraw:
                rows = pd.DataFrame(measure(run))
                with atomic(table) as partial:
                    rows.to_csv(partial, index=False, float_format="%.5g")
            source = table if table.exists() else published / table.name
            redraw(draw, source, table.with_suffix(f".{options.format}"))
        except (FlycircuitError, OSError) as error:
            parser.exit(1, f"error: {error}\n")


def redraw(draw: Callable[[pd.DataFrame], Figure], table: Path, file: Path) -> None:
    """Draw a CSV in the project's style, with a letter on each panel."""
    require_whole(table)
    with styled():
        figure = draw(pd.read_csv(table, keep_default_na=False, na_values=[""]))
        letter_panels(figure)
        save_figure(figure, file)
    print(f"Wrote {file}")
