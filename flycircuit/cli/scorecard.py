"""`flycircuit scorecard`."""

from typing import Any

from flycircuit import plausibility, reads
from flycircuit.circuit.model import Model
from flycircuit.cli import arguments, reports
from flycircuit.cli.job import Job
from flycircuit.plausibility.card import default_odours, headline


def scorecard(
    job: Job, model: str | None, source: str | None, seeds: int, limit: int | None, **reading: Any
) -> None:
    folder = job.folder(seeds=seeds, model=model, input=source, limit=limit, **reading)
    odours = arguments.open_input(source or "odours", **reading)
    if not source:
        base = job.base(model, "odours").replace(job.changes)
        odours = default_odours(base.circuit if isinstance(base, Model) else base)
    odours = odours.take(slice(limit))
    wired = job.model(model, "odours", odours)
    read = reads.by_trials(wired, odours, dopamine=True, records_apl=False) - {"readout.baseline"}
    reads.refuse_idle(job.changes, read, "a scorecard")

    subject = wired if arguments.stored_file(model) else wired.circuit
    card = plausibility.scorecard(
        subject, odours, job.seed, seeds=seeds, jobs=job.jobs, progress=job.progress
    )
    report = [
        reports.circuit(model or "fly", job.changes),
        *reports.provenance(wired),
        f"{len(odours.names)} odours and {seeds} seeds, in Brian2:",
    ]
    for row in card.itertuples():
        value = f"{row.model:.4g} {row.unit}".strip()
        verdict = "match" if row.matches else "FAIL "
        fly = f"{row.fly}, {row.origin}"
        report.append(f"{verdict}  {row.quantity}: {value} ({row.basis}); fly: {fly}")
    report.append(f"{headline(card)}. Imposed and fitted rows are no test, and do not count.")
    report.append("Quoted values are second-hand, and were not checked against the papers.")
    folder.write(wired, {"scorecard": card}, {}, report + reports.impositions(wired, "readout"))
