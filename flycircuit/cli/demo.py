"""`flycircuit demo`: real odours, learned and read out in spikes, beside the rate twin."""

import numpy as np
import pandas as pd

from flycircuit import reads
from flycircuit.analysis import tidy
from flycircuit.analysis.agreement import correlation
from flycircuit.circuit.inputs import table_for
from flycircuit.cli import arguments, reports
from flycircuit.cli.job import Job
from flycircuit.rate import expected_counts
from flycircuit.rate.twins import twins_of
from flycircuit.spiking import simulate
from flycircuit.training import train

REPEATS = 5
DRAWN = ("ethyl acetate", "1-hexanol", "methyl salicylate")


def demo(job: Job) -> None:
    folder = job.folder(engine="spiking", model="fly", input="odours")
    odours = arguments.open_input("odours")
    naive = job.model("fly", "odours", odours)
    twins_of(naive.circuit, learning=False)  # the demo compares the two engines
    odours = table_for(naive.circuit, odours)
    read = reads.by_training(naive, odours.values, "spiking") | reads.by_trials(
        naive, odours.values
    )
    reads.refuse_idle(job.changes, read, "the demo")
    trained = train(naive, odours.values, job.seed, progress=job.progress)

    report = [
        reports.circuit("fly", job.changes),
        f"{len(odours.names)} odours (Hallem & Carlson 2006) reach {naive.weights.shape[1]} PNs "
        f"and {naive.circuit.kc.count:,} KCs, in Brian2, {REPEATS} times each.",
    ]
    rows, names = np.tile(odours.values, (REPEATS, 1)), odours.names * REPEATS
    stages = {"Before learning": naive, f"After {trained.history[-1]['trials']} trials": trained}
    for stage, model in stages.items():
        recording = simulate(
            model, rows, job.seed, names=names, pn_spikes=True, jobs=job.jobs, progress=job.progress
        )
        means = recording.counts().reshape(REPEATS, len(odours.names), -1).mean(axis=0)
        expected = expected_counts(model, odours.values, progress=job.progress)
        report += [
            f"{stage}: {reports.responses(recording.counts())}.",
            f"  The rate engine follows the mean counts at r = {correlation(means, expected):.3f}.",
        ]
    report.append("The threshold, adaptation and APL were fitted to give 3 to 10% before learning.")

    counts = tidy.count_table(np.maximum(means, expected), odours.names)
    pairs, drawn = (counts["trial"], counts["kc"]), [names.index(name) for name in DRAWN]
    tables = {
        "raster": tidy.spike_table(recording, drawn),
        "apl": tidy.apl_table(recording, drawn),
        "counts": counts.assign(spikes=means[pairs], expected=expected[pairs]),
        "stimuli": pd.DataFrame({"trial": range(len(means)), "stimulus": odours.names}),
    }
    report += reports.impositions(trained, "readout")
    folder.write(trained, tables, {"recording.npz": recording.save}, report)
