"""`flycircuit simulate`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flycircuit import rate, reads, spiking
from flycircuit.analysis import tidy
from flycircuit.circuit.protocol import Protocol
from flycircuit.cli import arguments, reports
from flycircuit.cli.job import Job
from flycircuit.data import Vectors
from flycircuit.data.spike_times import is_spike_table
from flycircuit.data.vectors import row_named
from flycircuit.errors import FlycircuitError


def simulate(
    job: Job,
    model: str | None,
    engine: str,
    source: str | None,
    pn_spikes: bool,
    time_unit: str | None,
    odours: Sequence[str],
    **reading: Any,
) -> None:
    facts = {"input": source} | ({"odours": odours} if odours else {})
    folder = job.folder(engine=engine, model=model, **facts, time_unit=time_unit, **reading)
    if pn_spikes and engine == "rate":
        raise FlycircuitError("the rate engine has no spikes; --pn-spikes needs --engine spiking")
    stimuli: Vectors | Protocol
    if source is None:
        arguments.refuse_options(reading | {"time_unit": time_unit}, "does not apply to --odour")
        stimuli, source, model = Protocol(odours), "door", model or "adult"
    elif arguments.is_file(source) and not reading["columns"] and is_spike_table(source):
        arguments.refuse_options({"odour": odours or None}, "does not apply to spike times")
        if engine == "rate":
            raise FlycircuitError("a table of PN spike times needs --engine spiking")
        stimuli, model = arguments.open_spikes(source, unit=time_unit, **reading), model or "fly"
    else:
        arguments.refuse_options({"time_unit": time_unit}, "applies to a table of spike times")
        stimuli = arguments.open_input(source, **reading)
        model = model or arguments.default_model(source, stimuli)
        if odours:
            rows = [row_named(name, stimuli.names) for name in odours]
            stimuli = Vectors(stimuli.values[rows], list(odours), columns=stimuli.columns)
    wired, names = job.model(model, source, stimuli), stimuli.names
    reads.refuse_idle(job.changes, reads.by_trials(wired, stimuli), "a frozen simulation")

    tables: dict[str, pd.DataFrame] = {}
    arrays: dict[str, Callable[[Path], None]] = {"counts.npy": lambda path: np.save(path, counts)}
    trials = pd.DataFrame({"trial": range(len(names)), "stimulus": names})
    held = 0
    if engine == "spiking":
        recording = spiking.simulate(
            wired,
            stimuli,
            job.seed,
            pn_spikes=pn_spikes,
            jobs=job.jobs,
            progress=job.progress,
        )
        counts, drawn = recording.counts(), range(min(3, len(names)))
        arrays["recording.npz"] = recording.save
        held = sum(column.nbytes for spikes in recording.spikes.values() for column in spikes)
        tables["raster"] = tidy.spike_table(recording, drawn)
        tables["apl"] = tidy.apl_table(recording, drawn)
        trials["responding_kcs"] = np.count_nonzero(counts, axis=1)
        summary = f"Brian2 ran {len(names):,} trials: {reports.responses(counts)}."
    else:
        counts = rate.expected_counts(wired, stimuli, progress=job.progress)
        summary = (
            f"The rate engine expects {counts.sum(axis=1).mean():.1f} KC spikes in a trial, "
            f"over {len(names):,} trials."
        )
    tables["counts"] = tidy.count_table(counts, names, held=held + counts.nbytes)
    tables["trials"] = trials.assign(spikes=counts.sum(axis=1))
    report = [reports.circuit(model, job.changes), *reports.provenance(wired), summary]
    report += reports.impositions(wired, "readout")
    folder.write(wired, tables, arrays, report)
