"""`flycircuit encode`."""

from typing import Any

import pandas as pd
from scipy.sparse import save_npz

from flycircuit import reads
from flycircuit.analysis.agreement import overlap
from flycircuit.analysis.tidy import code_table
from flycircuit.cli import arguments, reports
from flycircuit.cli.job import Job
from flycircuit.errors import FlycircuitError
from flycircuit.hashing import SoftHash, SpikingSoftHash
from flycircuit.hashing.softhash import is_top_k
from flycircuit.parts.slots import streams


def encode(
    job: Job, model: str | None, engine: str, source: str, noise: bool, **reading: Any
) -> None:
    if noise and engine == "spiking":
        raise FlycircuitError("--noise is for --engine rate; spikes bring their own")
    folder = job.folder(noise=noise, engine=engine, model=model, input=source, **reading)
    stimuli = arguments.open_input(source, **reading)
    model = model or arguments.default_model(source, stimuli)
    wired = job.model(model, source, stimuli)
    read = reads.by_codes(wired, stimuli, engine, noise)
    reads.refuse_idle(job.changes, read, f"{engine} codes")

    k, rows = wired.circuit.code.k, len(stimuli.names)
    hasher: SoftHash | SpikingSoftHash
    if engine == "spiking":
        hasher = SpikingSoftHash.from_fitted(wired, n_jobs=job.jobs, verbose=job.progress)
        code = f"the first {k} KCs to fire"
        if streams(wired.circuit.parts):
            code = f"the KCs, about {k}, that are active as each ends"
        report = [f"Encoded {rows:,} rows as {code}, in Brian2."]
    else:
        hasher = SoftHash.from_fitted(wired, noise=noise)
        report = [f"Encoded {rows:,} rows as their {k} most driven KCs, on the rate engine."]
    codes = hasher.set_params(random_state=job.seed).transform(stimuli)
    if noise or (engine == "spiking" and is_top_k(wired.circuit)):
        kept = overlap(codes, SoftHash.from_fitted(wired).transform(stimuli)).mean()
        lead = "With spike-count noise, they" if noise else "They"
        report.append(f"{lead} hold {kept:.1%} of the {k} most driven KCs.")
    report += reports.impositions(wired, "readout") if engine == "spiking" else []
    trials = {"trial": range(rows), "stimulus": stimuli.names, "active_kcs": codes.getnnz(axis=1)}
    tables = {"codes": code_table(codes, stimuli.names), "trials": pd.DataFrame(trials)}
    arrays = {"codes.npz": lambda path: save_npz(path, codes)}
    report = [reports.circuit(model, job.changes), *reports.provenance(wired), *report]
    folder.write(wired, tables, arrays, report)
