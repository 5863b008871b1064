"""`flycircuit sweep`."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from flycircuit import reads
from flycircuit.circuit import Circuit, Model
from flycircuit.circuit.calibration import SAMPLE, sample_rows
from flycircuit.circuit.description import check_names, settings_of, varied
from flycircuit.cli import arguments, reports
from flycircuit.cli.folder import DamagedRun, read_run
from flycircuit.cli.job import Job
from flycircuit.data import Vectors
from flycircuit.data.vectors import numbered
from flycircuit.errors import FlycircuitError, warn
from flycircuit.plotting.sweep import MEASURES
from flycircuit.sweeps.file import Sweep, read_sweep
from flycircuit.sweeps.points import Point, model_at
from flycircuit.sweeps.pool import digest, run_points


def sweep(
    job: Job, file: Path, engine: str | None, source: str | None, scheduler: str | None
) -> None:
    if scheduler and job.jobs != 1:
        raise FlycircuitError("--jobs has no effect with --scheduler, whose workers are the jobs")
    plan, changes, out = read_sweep(file), dict(job.changes), job.out
    plan = replace(
        plan,
        source=source or plan.source or arguments.default_input(plan.model),
        engines=[engine] if engine else plan.engines,
        seeds=[job.seed + own for own in plan.seeds],
        fixed=arguments.edits_in(plan.model) | plan.fixed | changes,
        grid={name: values for name, values in plan.grid.items() if name not in changes},
    )
    stimuli = arguments.open_input(plan.source, **plan.reading)
    model = plan.model or arguments.default_model(plan.source, stimuli)
    base = job.base(model, plan.source)
    rows, points = _points(plan, base, stimuli)

    # A table that only gains rows loses nothing.
    earlier = None
    with suppress(DamagedRun):
        earlier = read_run(out).get("points") if (out / "run.json").exists() else None
    extends = earlier is not None and set(earlier) <= set(points)
    job.overwrite |= extends
    facts = {"model": plan.model, "input": plan.source, "train": plan.train, **plan.reading}
    facts |= {"set": {name: str(value) for name, value in plan.fixed.items()}}
    folder = job.folder(**facts)
    outcomes, known = run_points(points, out / "points", job.jobs, scheduler, job.progress)

    table = pd.DataFrame([row | outcomes[key] for key, row in rows])
    table = table.reindex(columns=[*plan.grid, "engine", "seed", *MEASURES, "warning", "error"])
    errors, warned = (table[column].replace("", None).dropna() for column in ("error", "warning"))
    report = [reports.circuit(model, plan.fixed)]
    report += [f"{len(table):,} points, of which {known:,} were finished before."]
    report += [f"Each measures {SAMPLE:,} rows, drawn at random."] * (len(stimuli) > SAMPLE)
    report += [f"{n:,} warned: {text}" for text, n in warned.value_counts().head(3).items()]
    report += [f"{n:,} failed: {text}" for text, n in errors.value_counts().head(3).items()]
    for doubt in _without_effect(table, list(plan.grid)):
        warn(doubt)
        report.append(f"Note: {doubt}.")
    finished = [key for key, outcome in sorted(outcomes.items()) if "error" not in outcome]
    folder.write(None, {"sweep": table}, {}, report, grid=list(plan.grid), points=finished)
    if len(errors) == len(table):
        raise FlycircuitError(f"every point failed; {out / 'sweep.csv'} has the causes")


def _points(
    plan: Sweep, base: Circuit | Model, stimuli: Vectors
) -> tuple[list[tuple[str, dict[str, Any]]], dict[str, Point]]:
    """The table's rows so far, each with the key of its point, and those points."""
    start = base.circuit if isinstance(base, Model) else base
    names, shared = (
        [*plan.fixed, *plan.grid],
        digest(base, stimuli.values, stimuli.columns, plan.train),
    )
    check_names(names, start.parts)
    _refuse_idle(plan, base, stimuli)
    rows, points = [], {}
    for setting in plan.settings():
        changes: dict[str, Any] = plan.fixed | setting
        circuit, origin, identity = _resolved(start, changes), base, digest(changes)
        if circuit:
            identity = digest(circuit)
            setting |= {  # in one unit, however they were typed
                name: value
                for name, value in settings_of(circuit).items()
                if name in setting and not isinstance(value, list | dict)
            }
        if circuit and isinstance(base, Circuit):  # with any connectome read, as workers cannot
            origin, changes = circuit, {}
        for engine, seed in product(plan.engines, plan.seeds):
            drawn = {}
            if circuit and isinstance(base, Circuit) and "wiring.seed" not in names:
                drawn["wiring.seed"] = circuit.wiring.seed + seed
            key = digest(shared, identity, drawn, engine, seed)
            points[key] = Point(origin, changes | drawn, stimuli, engine, plan.train, seed)
            rows.append((key, setting | {"engine": engine, "seed": seed}))
    return rows, points


def _without_effect(table: pd.DataFrame, axes: list[str]) -> Iterator[str]:
    """Name each axis along which an engine's measures are all the same, and likewise the seeds."""
    names = [*axes, "seed"]
    for engine, rows in table[table["spikes"].notna()].groupby("engine"):
        labels = rows[names].astype(str)
        outcomes = rows[list(MEASURES)].apply(lambda row: repr(row.tolist()), axis=1)
        for name in names:
            others = [labels[own] for own in names if own != name] or [rows["engine"]]
            lines = outcomes.groupby(others)
            is_varied = name != "seed" or labels["seed"].nunique() > 1
            if is_varied and lines.size().max() > 1 and lines.nunique().max() == 1:
                what = "the seeds give" if name == "seed" else f"the values of {name} give"
                yield f"{what} identical measures on the {engine} engine, as if from one run"


def _refuse_idle(plan: Sweep, base: Circuit | Model, stimuli: Vectors) -> None:
    """Refuse a parameter that no point reads. The first point usually settles it."""
    rows = numbered(sample_rows(stimuli.values), stimuli.columns)
    names, read = [*plan.fixed, *plan.grid], set()
    only_wiring_varies = len(plan.seeds) > 1 and plan.engines == ["rate"] and not plan.train
    is_drawn = isinstance(base, Circuit) and "wiring.seed" not in names
    for setting in plan.settings():
        # A point that cannot run says why in its own row.
        with suppress(FlycircuitError), warnings.catch_warnings(action="ignore"):
            model = model_at(base, plan.fixed | setting, rows)
            own = reads.by_trials(model, rows, records_apl=False)
            for engine in plan.engines * plan.train:
                own |= reads.by_training(model, rows, engine)
            read |= own
        seeds_act = not only_wiring_varies or (is_drawn and "wiring.seed" in read)
        if seeds_act and not reads.unread(names, read):
            return
    if read:
        reads.refuse_idle(names, read, "this sweep")
        raise FlycircuitError(
            "seeds has no effect on this sweep, since the rate engine has no noise and the wiring "
            "is fixed; leave it out"
        )


def _resolved(circuit: Circuit, changes: dict[str, Any]) -> Circuit | None:
    """None for values that no circuit can have. Their point then fails, and says why."""
    try:
        return varied(circuit, changes)
    except FlycircuitError:
        return None
