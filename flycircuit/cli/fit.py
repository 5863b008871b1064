"""`flycircuit fit`."""

from collections.abc import Sequence
from typing import Any

from flycircuit import fitting, reads
from flycircuit.circuit.model import as_model
from flycircuit.cli import arguments, reports
from flycircuit.cli.job import Job
from flycircuit.data import read_vectors
from flycircuit.errors import FlycircuitError


def fit(
    job: Job,
    model: str,
    parameters: Sequence[str],
    coding_level: float | None,
    responses: str | None,
    in_hertz: bool,
    held_out: Sequence[str],
    source: str | None,
    limit: int | None,
    **reading: Any,
) -> None:
    facts = {"parameters": parameters, "coding_level": coding_level, "responses": responses}
    facts |= {"in_hertz": in_hertz, "model": model, "input": source, "limit": limit}
    folder = job.folder(**facts, **reading)
    # The options for reading go to the responses if there are any, and else to the input.
    by_place = reading.pop("by_place")  # only the input's columns have places
    table = read_vectors(responses, **reading).take(slice(limit)) if responses else None
    odours: Any = None
    if source:
        options = {} if table else {"limit": limit, **reading}
        odours = arguments.open_input(source, by_place=by_place, **options)
    elif by_place:
        raise FlycircuitError("--by-place applies to --input")
    elif not table:
        odours = arguments.open_input("odours", limit, **reading).names

    base = job.base(model, "odours").replace(job.changes)
    if job.changes and (stimuli := table.names if odours is None and table else odours):
        wired = as_model(base, stimuli)
        reads.refuse_idle(job.changes, reads.by_trials(wired, stimuli, records_apl=False), "a fit")

    result = fitting.fit(
        base,
        dict(map(_bounds, parameters)),
        odours,
        coding_level=coding_level,
        responses=table,
        in_hertz=in_hertz,
        held_out=held_out or None,
        seed=job.seed,
        jobs=job.jobs,
        progress=job.progress,
    )
    report = [reports.circuit(model, job.changes)]
    report += [f"{name} = {value}" for name, value in result.values.items()]
    report.append(f"On {len(result.held_out)} held-out odours, in Brian2:")
    shown = result.scores.query("odours == 'held out' and engine != 'rate'").dropna()
    for measure, rows in shown.groupby("measure", sort=False):
        report.append(
            f"{measure}: " + ", ".join(f"{r.model} {r.value:.3g}" for r in rows.itertuples())
        )
    found = {"values": result.values, "held_out": result.held_out}
    folder.write(result.model, {"fit": result.scores}, {}, report, **found)


def _bounds(text: str) -> tuple[str, list[str] | None]:
    name, equals, bounds = text.partition("=")
    if equals and bounds.count(":") != 1:
        raise FlycircuitError(
            f"--parameter needs NAME or NAME=LOW:HIGH, as in pn.half=10Hz:200Hz, not {text!r}"
        )
    return name, bounds.split(":") if equals else None
