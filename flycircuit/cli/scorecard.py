"""`flycircuit scorecard`."""

from typing import Any

from flycircuit import plausibility, reads
from flycircuit.cli import arguments, reports
from flycircuit.cli.job import Job
from flycircuit.plausibility.card import held_out


def scorecard(
    job: Job, model: str | None, source: str | None, seeds: int, limit: int | None, **reading: Any
) -> None:
    folder = job.folder(seeds=seeds, model=model, input=source, limit=limit, **reading)
    odours = arguments.open_input(source or "odours", **reading)
    odours = (odours if source else held_out(odours)).take(slice(limit))
    wired = job.model(model, "odours", odours)
    read = reads.by_trials(wired, odours, dopamine=True) - {"readout.baseline"}
    reads.refuse_idle(job.changes, read, "a scorecard")

    subject = wired if arguments.stored_file(model) else wired.circuit
    card = plausibility.scorecard(
        subject, odours, job.seed, seeds=seeds, jobs=job.jobs, progress=job.progress
    )
    report = [
        *reports.provenance(wired),
        f"{len(odours.names)} odours and {seeds} seeds, in Brian2:",
    ]
    for row in card.itertuples():
        value = f"{row.model:.4g} {row.unit}".strip()
        verdict = "match" if row.matches else "FAIL "
        report.append(f"{verdict}  {row.quantity}: {value}; fly: {row.fly} ({row.basis})")
    for basis, rows in card.groupby("basis"):
        report.append(f"Of {len(rows)} {basis} values, {rows['matches'].sum()} match.")
    report.append("The fly's values are second-hand, and were not checked against the papers.")
    folder.write(wired, {"scorecard": card}, {}, report + reports.impositions(wired, "readout"))
