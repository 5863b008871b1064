"""`flycircuit train`."""

from typing import Any

import numpy as np

from flycircuit import reads, training
from flycircuit.analysis.learning import kc_changes
from flycircuit.cli import arguments, reports
from flycircuit.cli.job import Job


def train(job: Job, model: str | None, engine: str, source: str, **reading: Any) -> None:
    folder = job.folder(engine=engine, model=model, input=source, **reading)
    stimuli = arguments.open_input(source, **reading)
    model = model or arguments.default_model(source, stimuli)
    before = job.model(model, source, stimuli)
    schedule = training.schedule_of(before.circuit, engine)
    task = f"the {engine} engine's {schedule} schedule"
    # These are kept in the model, for whatever reads it out later.
    stored = {"code.k", *(f"readout.{name}" for name in vars(before.circuit.readout))}
    reads.refuse_idle(job.changes, reads.by_training(before, stimuli, engine) | stored, task)

    after = training.train(before, stimuli, job.seed, engine=engine, progress=job.progress)
    kcs, trials, rows = kc_changes(before, after), after.history[-1]["trials"], len(stimuli.names)
    report = [reports.circuit(model, job.changes)]
    report += [f"Learned by {task}, in {trials:,} trials of the {rows:,} rows."]
    if schedule == "online" and trials < rows * after.circuit.online.epochs:
        report.append("That is online.max_trials; --set online.max_trials=all lifts the limit.")
    norms = np.median(kcs[["norm_before", "norm_after"]], axis=0)
    report.append(f"The median norm of a KC's weights went from {norms[0]:.3g} to {norms[1]:.3g}.")
    if after.learned:
        report.append(f"It also learned {', '.join(after.learned)}.")
    if schedule == "online":
        report += reports.impositions(after, "learning")
    folder.write(after, {"kcs": kcs}, {}, report)
