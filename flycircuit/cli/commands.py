"""What each command does. options.py declares their options, and job.py reads the shared ones."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy.sparse import save_npz

from flycircuit import sweeps
from flycircuit.analysis.circuit import kc_changes
from flycircuit.analysis.codes import correlation, overlap
from flycircuit.analysis.responses import apl_table, code_table, count_table, spike_table
from flycircuit.circuit import Circuit
from flycircuit.circuit.circuit import check_names
from flycircuit.cli.folder import DamagedRun, claimed, read_run, redraw
from flycircuit.cli.job import (
    Job,
    circuit_of,
    default_model,
    edits_in,
    is_file,
    open_input,
    refuse_options,
    stored_file,
)
from flycircuit.data import Vectors, read_responses, read_vectors
from flycircuit.data.read import options_for
from flycircuit.data.spike_times import is_spike_table
from flycircuit.data.tables import Absent
from flycircuit.data.vectors import numbered, row_named
from flycircuit.fitting import fit
from flycircuit.fitting.targets import recorded_table
from flycircuit.hashing import HASHERS, Hasher, SoftHash, SpikingSoftHash
from flycircuit.model import Model
from flycircuit.model.model import as_model
from flycircuit.model.regime import imposed, resolve
from flycircuit.parts.slots import is_top_k, streams
from flycircuit.plausibility.card import default_odours, scorecard
from flycircuit.plausibility.rules import rule_settings
from flycircuit.plotting.runs import MEASURES
from flycircuit.rate import expected_counts
from flycircuit.rate.twins import twins_of
from flycircuit.recording import Recording
from flycircuit.retrieval import HashSearch
from flycircuit.spiking.engine import simulate
from flycircuit.stimuli.protocol import Protocol, read_pn_spikes
from flycircuit.stimuli.rows import SAMPLE, sample_rows, table_for
from flycircuit.support.errors import FlycircuitError, warn
from flycircuit.support.storage import checkpoints, read_header
from flycircuit.training import schedule_of, train
from flycircuit.unused_settings import by_codes, by_training, by_trials, refuse_idle, unread

DEMO_REPEATS = 5
DEMO_RASTERS = ("ethyl acetate", "1-hexanol", "methyl salicylate")


def run(command: str, options: dict[str, Any]) -> None:
    """Carry out a command. Its folder is checked first, so that no result is made in vain."""
    if command == "plot":
        return run_plot(**options)
    job = Job(command, options)
    with ExitStack() as stack:
        if job.folder.path:
            stack.enter_context(claimed(job.folder.path))
        if job.folder.path and command != "sweep":  # which keeps its points, and may extend a run
            job.folder.check()
            stack.enter_context(checkpoints(job.folder.path / ".checkpoints"))
        return globals()[f"run_{command}"](job, **options)


def run_demo(job: Job) -> None:
    """Teach `fly` real odours in spikes, and read it out in both engines before and after."""
    odours = job.stimuli()
    naive = job.model(odours)
    twins_of(naive.circuit, learning=False)  # refuses parts that the rate engine cannot follow
    rows, names = table_for(naive.circuit, odours).values, odours.names
    job.refuse_unused(by_training(naive, rows, "spiking") | by_trials(naive, rows), "the demo")
    trained = train(naive, rows, job.seed, progress=job.progress)

    report = [
        job.heading(),
        f"{len(names)} odours (Hallem & Carlson 2006) reach {naive.weights.shape[1]} PNs "
        f"and {naive.circuit.kc.count:,} KCs, in Brian2, {DEMO_REPEATS} times each.",
    ]
    repeated = Vectors(np.tile(rows, (DEMO_REPEATS, 1)), names * DEMO_REPEATS)
    stages = {"Before learning": naive, f"After {trained.history[-1]['trials']} trials": trained}
    for stage, model in stages.items():
        recording = _record(job, model, repeated, pn_spikes=True)
        means = recording.counts().reshape(DEMO_REPEATS, len(names), -1).mean(axis=0)
        expected = expected_counts(model, rows, progress=job.progress)
        report += [
            f"{stage}: {_response_summary(recording.counts())}.",
            f"  The rate engine follows the mean counts at r = {correlation(means, expected):.3f}.",
        ]
    report.append("The threshold, adaptation and APL were fitted to give 3 to 10% before learning.")

    counts = count_table(np.maximum(means, expected), names)
    pairs = counts["trial"], counts["kc"]
    files = _recording_files(recording, [names.index(name) for name in DEMO_RASTERS])
    files["counts.csv"] = counts.assign(spikes=means[pairs], expected=expected[pairs])
    files["stimuli.csv"] = _trial_table(names)
    job.finish(trained, report + _impositions(trained), files, engine="spiking")


def run_simulate(
    job: Job, engine: str, pn_spikes: bool, time_unit: str | None, odours: Sequence[str]
) -> None:
    if pn_spikes and engine == "rate":
        raise FlycircuitError("the rate engine has no spikes; --pn-spikes needs --engine spiking")
    if job.seed and engine == "rate":
        raise FlycircuitError("the rate engine gives the mean over seeds, so leave out --seed")
    stimuli = _stimuli_to_simulate(job, engine, time_unit, odours)
    model, names = job.model(stimuli), stimuli.names
    job.refuse_unused(by_trials(model, stimuli), "a frozen simulation")

    files, trials, bytes_held = {}, _trial_table(names), 0
    if engine == "spiking":
        recording = _record(job, model, stimuli, pn_spikes)
        counts, files = recording.counts(), _recording_files(recording, range(len(names))[:3])
        bytes_held = sum(array.nbytes for spikes in recording.spikes.values() for array in spikes)
        trials["responding_kcs"] = np.count_nonzero(counts, axis=1)
        summary = f"Brian2 ran {len(names):,} trials: {_response_summary(counts)}."
    else:
        counts = expected_counts(model, stimuli, progress=job.progress)
        summary = (
            f"The rate engine expects {counts.sum(axis=1).mean():.1f} KC spikes in a trial, "
            f"over {len(names):,} trials."
        )
    files["counts.npy"] = lambda path: np.save(path, counts)
    files["counts.csv"] = count_table(counts, names, held=bytes_held + counts.nbytes)
    files["trials.csv"] = trials.assign(spikes=counts.sum(axis=1))
    job.finish(model, [*job.description(model), summary, *_impositions(model)], files)


def _stimuli_to_simulate(
    job: Job, engine: str, time_unit: str | None, odours: Sequence[str]
) -> Vectors | Protocol:
    """Return odours by name, a table's PN spike times, or a table's rows."""
    reading = dict(job.reading)
    if odours and not job.source:
        refuse_options(reading | {"time_unit": time_unit}, "does not apply to --odour")
        job.name = job.name or "adult"
        return Protocol(odours)
    if job.source and is_file(job.source) and not reading["columns"] and is_spike_table(job.source):
        if engine == "rate":
            raise FlycircuitError("a table of PN spike times needs --engine spiking")
        limit, key, decimal = map(reading.pop, ("limit", "key", "decimal"))
        refuse_options(reading | {"odour": odours}, "does not apply to a table of spike times")
        job.name = job.name or "fly"
        trials = read_pn_spikes(job.source, unit=time_unit, key=key, decimal=decimal)
        return Protocol(list(trials.items())[:limit])
    refuse_options({"time_unit": time_unit}, "applies to a table of spike times")
    table = job.stimuli()
    if job.imaged and (odours or reading["limit"]):  # the model is made from the whole table
        return Protocol(odours or table.names)
    return _rows_named(table, odours) if odours else table


def run_train(job: Job, engine: str) -> None:
    stimuli = job.stimuli()
    before = job.model(stimuli)
    schedule = schedule_of(before.circuit, engine)
    task = f"the {engine} engine's {schedule} schedule"
    # These are kept in the model, for whatever reads it out later.
    stored = {"code.k", *(f"readout.{name}" for name in vars(before.circuit.readout))}
    job.refuse_unused(by_training(before, stimuli, engine) | stored, task)

    after = train(before, stimuli, job.seed, engine=engine, progress=job.progress)
    kcs, trials, rows = kc_changes(before, after), after.history[-1]["trials"], len(stimuli)
    report = [job.heading(), f"Learned by {task}, in {trials:,} trials of the {rows:,} rows."]
    if schedule == "online" and trials < rows * after.circuit.online.epochs:
        report.append("That is online.max_trials; --set online.max_trials=all lifts the limit.")
    norms = np.median(kcs[["norm_before", "norm_after"]], axis=0)
    report.append(f"The median norm of a KC's weights went from {norms[0]:.3g} to {norms[1]:.3g}.")
    if after.learned:
        report.append(f"It also learned {', '.join(after.learned)}.")
    if schedule == "online":
        report += _impositions(after, "learning")
    job.finish(after, report, {"kcs.csv": kcs})


def run_encode(job: Job, engine: str, noise: bool) -> None:
    if noise and engine == "spiking":
        raise FlycircuitError("--noise is for --engine rate; spikes bring their own")
    stimuli = job.stimuli()
    model = job.model(stimuli)
    job.refuse_unused(by_codes(model, stimuli, engine, noise), f"{engine} codes")
    codes, k = _hasher(job, model, engine, noise).transform(stimuli), model.circuit.code.k

    if engine == "rate":
        code = f"their {k} most driven KCs, on the rate engine"
    elif streams(model.circuit.parts):
        code = f"the KCs, about {k}, that are active as each ends, in Brian2"
    else:
        code = f"the first {k} KCs to fire, in Brian2"
    report = [*job.description(model), f"Encoded {len(stimuli):,} rows as {code}."]
    if noise or (engine == "spiking" and is_top_k(model.circuit.parts)):
        kept = overlap(codes, SoftHash.from_fitted(model).transform(stimuli)).mean()
        subject = "With spike-count noise, they" if noise else "They"
        report.append(f"{subject} hold {kept:.1%} of the {k} most driven KCs.")
    report += _impositions(model) if engine == "spiking" else []
    files = {
        "codes.npz": lambda path: save_npz(path, codes),
        "codes.csv": code_table(codes, stimuli.names),
        "trials.csv": _trial_table(stimuli.names).assign(active_kcs=codes.getnnz(axis=1)),
    }
    job.finish(model, report, files)


def run_search(
    job: Job,
    engine: str | None,
    names: Sequence[str],
    queries: str | None,
    neighbours: int,
    **ordering: Any,
) -> None:
    """Search an earlier index, or a new one. `ordering` is --weighting and --ranking."""
    if not (names or queries):
        raise FlycircuitError("give --query NAME for an item, or --queries FILE for new vectors")
    ordering = {option: None if v == "none" else v for option, v in ordering.items() if v}
    read = partial(_open_beside, lacking=set())
    vectors = read(queries, job.source, job.reading | {"limit": None}) if queries else None
    file = stored_file(job.name, "index.npz")
    index = HashSearch.load(file) if file and read_header(file)["kind"] == "index" else None
    if "ranking" in ordering and not ordering.get("weighting", index and index.weighting):
        raise FlycircuitError("--ranking has no effect without --weighting; leave it out")
    if index:
        searcher, items = index.set_params(**ordering), None
        if job.source and names and searcher.weighting:  # which needs the named items' vectors
            items = read(job.source, queries, job.reading)
        asks_to_read = job.source or job.reading["limit"] or (job.reading["skip"] and not queries)
        if (asks_to_read and not items) or job.changes or engine or job.seed:
            raise FlycircuitError(f"{file} holds finished codes, so only the queries can be chosen")
    else:
        job.source = job.source or job.default_input()
        items = read(job.source, queries, job.reading)
        _rows_named(items, names)  # refuses an unknown name before the long part
        job.name = job.name or default_model(job.source, items)
        searcher = HashSearch(_hasher_to_search(job, engine, items), **ordering)
        searcher.fit(items, names=items.names)

    table = _neighbour_table(searcher, names, items, vectors, neighbours, job.jobs)
    model, kind = getattr(searcher.hasher_, "model_", None), type(searcher.hasher_).__name__
    engine = {"SoftHash": "rate", "SpikingSoftHash": "spiking"}.get(kind)
    order = f"the Hamming distance of {kind} codes"
    if searcher.weighting:
        role = "ties ordered by" if searcher.ranking == "ties" else "bits weighted by"
        order += f", with {role} {searcher.weighting}"
    report = [f"Nearest of {len(searcher.index_):,} items, by {order}:"]
    for (_, query), rows in table.groupby(["trial", "stimulus"]):
        nearest = (f"{row.neighbour} ({row.distance:.5g})" for row in rows.itertuples())
        report.append(f"{query}: {', '.join(nearest)}")
    report += job.description(model) if model else []
    report += _impositions(model) if model and engine == "spiking" else []
    if job.folder.path:
        facts = {n: value for n, value in searcher.get_params(deep=False).items() if n != "hasher"}
        files = {"index.npz": searcher.save, "neighbours.csv": table}
        job.finish(model, report, files, engine=engine, **facts)
    else:
        click.echo("\n".join(report))


def _open_beside(
    source: str, other: str | None, reading: dict[str, Any], lacking: set[str]
) -> Vectors:
    """Open the items or the queries, without the options that only the `other` of them takes.

    A name to skip need be in only one of the two. `lacking` gathers those that one did not have.
    """
    ours, theirs = (options_for(Path(s)) if s and is_file(s) else () for s in (source, other))
    reading = {name: value for name, value in reading.items() if name in ours or name not in theirs}
    while True:
        try:
            return open_input(source, **reading)
        except FlycircuitError as error:
            name = error.__cause__.name if isinstance(error.__cause__, Absent) else ""
            if name not in reading.get("skip", ()) or "skip" not in theirs or name in lacking:
                raise
            lacking.add(name)
            reading["skip"] = tuple(kept for kept in reading["skip"] if kept != name)


def _hasher_to_search(job: Job, engine: str | None, items: Vectors) -> Hasher:
    """Return MODEL as a hasher. A circuit first learns from the items."""
    file = stored_file(job.name)
    if file and (kind := read_header(file).get("hasher")) in HASHERS:
        if job.changes or job.parts or engine:
            raise FlycircuitError(
                f"{kind} has no circuit, so --set, --parts and --engine cannot apply"
            )
        return HASHERS[kind].load(file)

    model, engine = job.model(items), engine or "rate"
    read = by_codes(model, items, engine) | (set() if file else by_training(model, items, engine))
    job.refuse_unused(read, "this search")
    if not file:
        model = train(model, items, job.seed, engine=engine, progress=job.progress)
    return _hasher(job, model, engine)


def _neighbour_table(
    searcher: HashSearch,
    names: Sequence[str],
    items: Vectors | None,
    vectors: Vectors | None,
    count: int,
    jobs: int,
) -> pd.DataFrame:
    """Tabulate the neighbours of the items with these `names`, and then of the new `vectors`."""
    labels = searcher.names_ = searcher.names_ or [str(n) for n in range(len(searcher.index_))]
    found = []
    for name in names:
        vector = _rows_named(items, [name]) if items else None
        found.append((name, searcher.neighbours(name, count, vector=vector)))
    if vectors:
        results = searcher.search(vectors, count, jobs=jobs)
        for name, ids, distances in zip(vectors.names, *results, strict=True):
            found.append((name, [(labels[i], d) for i, d in zip(ids, distances, strict=True)]))
    rows = [
        (trial, query, rank, *item)
        for trial, (query, nearest) in enumerate(found)
        for rank, item in enumerate(nearest, start=1)
    ]
    return pd.DataFrame(rows, columns=["trial", "stimulus", "rank", "neighbour", "distance"])


def run_scorecard(job: Job, seeds: int) -> None:
    job.name = job.name or "fly"
    if job.source:
        odours = job.stimuli()
    else:
        refuse_options(job.reading | {"limit": None}, "applies to a file of --input")
        odours = default_odours(circuit_of(job.base().replace(job.changes)))
        odours = odours.take(slice(job.reading["limit"]))
    model = job.model(odours)
    read = by_trials(model, odours, dopamine=True, records_apl=False)
    if getattr(model.circuit.plasticity, "weights", True):  # one row tests the rule
        read |= rule_settings(model.circuit) - {"plasticity.rate_schedule"}
    job.refuse_unused(read - {"readout.baseline"}, "a scorecard")

    subject = model if stored_file(job.name) else model.circuit  # which each seed wires anew
    card = scorecard(subject, odours, job.seed, seeds=seeds, jobs=job.jobs, progress=job.progress)
    report = [*job.description(model), f"{len(odours)} odours and {seeds} seeds, in Brian2:"]
    for row in card.itertuples():
        value = f"{row.model:.4g} {row.unit}".strip()
        verdict = "match" if row.matches else "FAIL "
        fly = f"{row.fly}, {row.origin}"
        report.append(f"{verdict}  {row.quantity}: {value} ({row.basis}); fly: {fly}")
    matches = card.query("basis == 'predicted'")["matches"]
    report += [
        f"{matches.sum()} of {len(matches)} predictions match. Imposed and fitted rows are no "
        "test, and do not count.",
        "Quoted values are second-hand, and were not checked against the papers.",
    ]
    job.finish(model, report + _impositions(model), {"scorecard.csv": card})


def run_fit(
    job: Job, parameters: Sequence[str], responses: str | None, held_out: Sequence[str], **aims: Any
) -> None:
    """Fit parameters. `aims` is --coding-level, --in-hertz, --engine and --scheduler."""
    # The options for reading go to the responses if there are any, and else to the input.
    reading, table = dict(job.reading), None
    by_place = reading.pop("by_place")  # only the input's columns have places
    if by_place and not job.source:
        raise FlycircuitError("--by-place applies to --input")
    if responses:
        if reading["missing"] in ("zero", "mean"):
            raise FlycircuitError("a fit leaves the responses' gaps out, so leave out --missing")
        limit, reading["missing"] = reading.pop("limit"), reading["missing"] or "keep"
        table = read_vectors(responses, **reading)
        if len(set(table.names)) < len(table):  # it has trials, and perhaps flies
            layout = {name: reading.pop(name) for name in ("key", "decimal")}
            refuse_options(reading | {"missing": None}, "does not apply to responses with trials")
            table = recorded_table(read_responses(responses, **layout))
        table, reading = table.take(slice(limit)), {}
    odours: Any = None
    if job.source:
        odours = job.read(by_place=by_place, **reading)
    elif not table:
        odours = open_input("odours", **reading).names

    base = job.base().replace(job.changes)
    if job.changes:
        stimuli = table.names if table and odours is None else odours
        job.refuse_unused(by_trials(as_model(base, stimuli), stimuli, records_apl=False), "a fit")
    aims |= {"responses": table, "held_out": held_out or None}
    bounds = dict(map(_bounds, parameters))
    result = fit(base, bounds, odours, **aims, seed=job.seed, jobs=job.jobs, progress=job.progress)

    report = [job.heading(), *(f"{name} = {value}" for name, value in result.values.items())]
    report.append(f"On {len(result.held_out)} held-out odours, in Brian2:")
    shown = result.scores.query("odours == 'held out' and engine != 'rate'").dropna()
    for measure, rows in shown.groupby("measure", sort=False):
        scores = (f"{row.model} {row.value:.3g}" for row in rows.itertuples())
        report.append(f"{measure}: {', '.join(scores)}")
    files = {"fit.csv": result.scores}
    job.finish(result.model, report, files, values=result.values, held_out=result.held_out)


def _bounds(text: str) -> tuple[str, list[str] | None]:
    name, equals, bounds = text.partition("=")
    if equals and bounds.count(":") != 1:
        raise FlycircuitError(
            f"--parameter needs NAME or NAME=LOW:HIGH, as in pn.half=10Hz:200Hz, not {text!r}"
        )
    return name, bounds.split(":") if equals else None


def run_sweep(job: Job, file: Path, engine: str | None, scheduler: str | None) -> None:
    sweep, folder = sweeps.read_sweep(file), job.folder
    sweep = replace(
        sweep,
        engines=[engine] if engine else sweep.engines,
        seeds=[job.seed + seed for seed in sweep.seeds],
        fixed=edits_in(sweep.model) | sweep.fixed | job.changes,
        grid={name: values for name, values in sweep.grid.items() if name not in job.changes},
    )
    job.name, job.source = sweep.model, job.source or sweep.source
    job.reading, job.changes = sweep.reading, sweep.fixed
    stimuli, base = job.stimuli(), job.base()
    _refuse_unused_in_sweep(sweep, base, stimuli)
    rows, points = sweep.points(base, stimuli)

    with suppress(DamagedRun):
        if (folder.path / "run.json").exists():  # a table that only gains rows loses nothing
            earlier = read_run(folder.path).get("points")
            folder.overwrite |= earlier is not None and set(earlier) <= set(points)
    folder.inputs.append(job.source)
    folder.check()
    kept = folder.path / "points"
    outcomes, known = sweeps.run_points(points, kept, job.jobs, scheduler, job.progress)

    table = pd.DataFrame([row | outcomes[key] for key, row in rows])
    table = table.reindex(columns=[*sweep.grid, "engine", "seed", *MEASURES, "warning", "error"])
    report = [job.heading(), f"{len(table):,} points, of which {known:,} were finished before."]
    if len(stimuli) > SAMPLE:
        report.append(f"Each measures {SAMPLE:,} rows, drawn at random.")
    for column, verb in (("warning", "warned"), ("error", "failed")):
        commonest = table[column].replace("", None).value_counts().head(3)
        report += [f"{count:,} {verb}: {text}" for text, count in commonest.items()]
    for doubt in _axes_without_effect(table, list(sweep.grid)):
        warn(doubt)
        report.append(f"Note: {doubt}.")
    finished = [key for key, outcome in sorted(outcomes.items()) if "error" not in outcome]
    facts = {"train": sweep.train, "grid": list(sweep.grid), "points": finished}
    job.finish(None, report, {"sweep.csv": table}, **facts)
    if not finished:
        raise FlycircuitError(f"every point failed; {folder.path / 'sweep.csv'} has the causes")


def _refuse_unused_in_sweep(sweep: sweeps.Sweep, base: Circuit | Model, stimuli: Vectors) -> None:
    """Refuse a parameter that no point reads. The first point usually settles it."""
    rows = numbered(sample_rows(stimuli.values), stimuli.columns)
    names, read = [*sweep.fixed, *sweep.grid], set()
    check_names(names, circuit_of(base).parts)
    only_wiring_varies = len(sweep.seeds) > 1 and sweep.engines == ["rate"] and not sweep.train
    is_drawn = isinstance(base, Circuit) and "wiring.seed" not in names
    for setting in sweep.settings():
        # A point that cannot run says why in its own row.
        with suppress(FlycircuitError), warnings.catch_warnings(action="ignore"):
            model = sweeps.model_at(base, sweep.fixed | setting, rows)
            read_here = by_trials(model, rows, records_apl=False)
            for engine in sweep.engines * sweep.train:
                read_here |= by_training(model, rows, engine)
            read |= read_here
        seeds_act = not only_wiring_varies or (is_drawn and "wiring.seed" in read)
        if seeds_act and not unread(names, read):
            return
    if read:
        refuse_idle(names, read, "this sweep")
        raise FlycircuitError(
            "seeds has no effect on this sweep, since the rate engine has no noise and the wiring "
            "is fixed; leave it out"
        )


def _axes_without_effect(table: pd.DataFrame, axes: list[str]) -> Iterator[str]:
    """Name each axis along which an engine's measures are all the same, and likewise the seeds."""
    names = [*axes, "seed"]
    for engine, rows in table[table["spikes"].notna()].groupby("engine"):
        labels = rows[names].astype(str)
        outcomes = rows[list(MEASURES)].apply(lambda row: repr(row.tolist()), axis=1)
        for name in names:
            others = [labels[other] for other in names if other != name] or [rows["engine"]]
            lines = outcomes.groupby(others)
            is_varied = name != "seed" or labels["seed"].nunique() > 1
            if is_varied and lines.size().max() > 1 and lines.nunique().max() == 1:
                what = "the seeds give" if name == "seed" else f"the values of {name} give"
                yield f"{what} identical measures on the {engine} engine, as if from one run"


def run_plot(folder: Path, out: Path | None, overwrite: bool) -> None:
    file = out or folder / "figure.png"
    if not file.suffix:  # a folder, as --out is for the other commands
        file /= "figure.png"
    if out and file.exists() and not overwrite:
        raise FlycircuitError(f"{file} exists; choose another --out, or pass --overwrite")
    redraw(folder, file)
    click.echo(f"Wrote {file}")


def _record(job: Job, model: Model, stimuli: Vectors | Protocol, pn_spikes: bool) -> Recording:
    return simulate(
        model, stimuli, job.seed, pn_spikes=pn_spikes, jobs=job.jobs, progress=job.progress
    )


def _recording_files(recording: Recording, drawn: Sequence[int]) -> dict[str, Any]:
    """Return the recording's file, and the tables of the trials that the figure draws."""
    tables = {"raster.csv": spike_table(recording, drawn), "apl.csv": apl_table(recording, drawn)}
    return {"recording.npz": recording.save, **tables}


def _hasher(job: Job, model: Model, engine: str, noise: bool = False) -> Hasher:
    if engine == "rate":
        return SoftHash.from_fitted(model, noise=noise, random_state=job.seed)
    return SpikingSoftHash.from_fitted(
        model, random_state=job.seed, n_jobs=job.jobs, verbose=job.progress
    )


def _rows_named(table: Vectors, names: Sequence[str]) -> Vectors:
    rows = [row_named(name, table.names) for name in names]
    return Vectors(table.values[rows], list(names), columns=table.columns)


def _trial_table(names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({"trial": range(len(names)), "stimulus": names})


def _response_summary(counts: np.ndarray) -> str:
    """Describe spike counts, trials × KCs. A KC responds if it fires during the stimulus."""
    if not counts.any():
        return "no KC fires"
    return (
        f"{np.mean(counts > 0):.1%} of KCs respond in a trial (one spike or more), "
        f"with {counts[counts > 0].mean():.1f} spikes each"
    )


def _impositions(model: Model, regime: str = "readout") -> list[str]:
    return [f"Imposed: {text}." for text in imposed(model.circuit, resolve(model, regime))]
