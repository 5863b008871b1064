"""`flycircuit demo`: real odours, learned and read out in spikes, beside the rate twin."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy.sparse import save_npz

from flycircuit import fitting, plausibility, rate, training, unused_settings
from flycircuit.analysis.circuit import kc_changes
from flycircuit.analysis.codes import correlation, overlap
from flycircuit.analysis.responses import apl_table, code_table, count_table, spike_table
from flycircuit.circuit import Circuit
from flycircuit.circuit.circuit import check_names, settings_of, varied
from flycircuit.cli import arguments
from flycircuit.cli.folder import DamagedRun, draw, read_run
from flycircuit.cli.job import Job, circuit, impositions, provenance, responses
from flycircuit.data import Vectors, read_vectors
from flycircuit.data.spike_times import is_spike_table
from flycircuit.data.tables import Absent
from flycircuit.data.vectors import numbered, row_named
from flycircuit.hashing import HASHERS, Hasher, SoftHash, SpikingSoftHash
from flycircuit.hashing.softhash import is_top_k
from flycircuit.model import Model
from flycircuit.model.model import as_model
from flycircuit.parts.slots import streams
from flycircuit.plausibility.card import default_odours, headline
from flycircuit.plotting.runs import MEASURES
from flycircuit.plotting.style import save_figure, styled
from flycircuit.rate import expected_counts
from flycircuit.rate.twins import twins_of
from flycircuit.retrieval import HashSearch
from flycircuit.spiking.engine import simulate
from flycircuit.stimuli.protocol import Protocol
from flycircuit.stimuli.rows import SAMPLE, sample_rows, table_for
from flycircuit.support.errors import FlycircuitError, warn
from flycircuit.support.storage import read_header
from flycircuit.sweeps import Point, Sweep, digest, model_at, read_sweep, run_points
from flycircuit.training import train

# -- `flycircuit demo`: real odours, learned and read out in spikes, beside the rate twin.

REPEATS = 5
DRAWN = ("ethyl acetate", "1-hexanol", "methyl salicylate")


def run_demo(job: Job) -> None:
    folder = job.folder(engine="spiking", model="fly", input="odours")
    odours = arguments.open_input("odours")
    naive = job.model("fly", "odours", odours)
    twins_of(naive.circuit, learning=False)  # the demo compares the two engines
    odours = table_for(naive.circuit, odours)
    read = unused_settings.by_training(naive, odours.values, "spiking") | unused_settings.by_trials(
        naive, odours.values
    )
    unused_settings.refuse_idle(job.changes, read, "the demo")
    trained = train(naive, odours.values, job.seed, progress=job.progress)

    report = [
        circuit("fly", job.changes),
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
            f"{stage}: {responses(recording.counts())}.",
            f"  The rate engine follows the mean counts at r = {correlation(means, expected):.3f}.",
        ]
    report.append("The threshold, adaptation and APL were fitted to give 3 to 10% before learning.")

    counts = count_table(np.maximum(means, expected), odours.names)
    pairs, drawn = (counts["trial"], counts["kc"]), [names.index(name) for name in DRAWN]
    tables = {
        "raster": spike_table(recording, drawn),
        "apl": apl_table(recording, drawn),
        "counts": counts.assign(spikes=means[pairs], expected=expected[pairs]),
        "stimuli": pd.DataFrame({"trial": range(len(means)), "stimulus": odours.names}),
    }
    report += impositions(trained, "readout")
    folder.write(trained, tables, {"recording.npz": recording.save}, report)


# -- `flycircuit simulate`.


def run_simulate(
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
    unused_settings.refuse_idle(
        job.changes, unused_settings.by_trials(wired, stimuli), "a frozen simulation"
    )

    tables: dict[str, pd.DataFrame] = {}
    arrays: dict[str, Callable[[Path], None]] = {"counts.npy": lambda path: np.save(path, counts)}
    trials = pd.DataFrame({"trial": range(len(names)), "stimulus": names})
    held = 0
    if engine == "spiking":
        recording = simulate(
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
        tables["raster"] = spike_table(recording, drawn)
        tables["apl"] = apl_table(recording, drawn)
        trials["responding_kcs"] = np.count_nonzero(counts, axis=1)
        summary = f"Brian2 ran {len(names):,} trials: {responses(counts)}."
    else:
        counts = rate.expected_counts(wired, stimuli, progress=job.progress)
        summary = (
            f"The rate engine expects {counts.sum(axis=1).mean():.1f} KC spikes in a trial, "
            f"over {len(names):,} trials."
        )
    tables["counts"] = count_table(counts, names, held=held + counts.nbytes)
    tables["trials"] = trials.assign(spikes=counts.sum(axis=1))
    report = [circuit(model, job.changes), *provenance(wired), summary]
    report += impositions(wired, "readout")
    folder.write(wired, tables, arrays, report)


# -- `flycircuit train`.


def run_train(job: Job, model: str | None, engine: str, source: str, **reading: Any) -> None:
    folder = job.folder(engine=engine, model=model, input=source, **reading)
    stimuli = arguments.open_input(source, **reading)
    model = model or arguments.default_model(source, stimuli)
    before = job.model(model, source, stimuli)
    schedule = training.schedule_of(before.circuit, engine)
    task = f"the {engine} engine's {schedule} schedule"
    # These are kept in the model, for whatever reads it out later.
    stored = {"code.k", *(f"readout.{name}" for name in vars(before.circuit.readout))}
    unused_settings.refuse_idle(
        job.changes, unused_settings.by_training(before, stimuli, engine) | stored, task
    )

    after = training.train(before, stimuli, job.seed, engine=engine, progress=job.progress)
    kcs, trials, rows = kc_changes(before, after), after.history[-1]["trials"], len(stimuli.names)
    report = [circuit(model, job.changes)]
    report += [f"Learned by {task}, in {trials:,} trials of the {rows:,} rows."]
    if schedule == "online" and trials < rows * after.circuit.online.epochs:
        report.append("That is online.max_trials; --set online.max_trials=all lifts the limit.")
    norms = np.median(kcs[["norm_before", "norm_after"]], axis=0)
    report.append(f"The median norm of a KC's weights went from {norms[0]:.3g} to {norms[1]:.3g}.")
    if after.learned:
        report.append(f"It also learned {', '.join(after.learned)}.")
    if schedule == "online":
        report += impositions(after, "learning")
    folder.write(after, {"kcs": kcs}, {}, report)


# -- `flycircuit encode`.


def run_encode(
    job: Job, model: str | None, engine: str, source: str, noise: bool, **reading: Any
) -> None:
    if noise and engine == "spiking":
        raise FlycircuitError("--noise is for --engine rate; spikes bring their own")
    folder = job.folder(noise=noise, engine=engine, model=model, input=source, **reading)
    stimuli = arguments.open_input(source, **reading)
    model = model or arguments.default_model(source, stimuli)
    wired = job.model(model, source, stimuli)
    read = unused_settings.by_codes(wired, stimuli, engine, noise)
    unused_settings.refuse_idle(job.changes, read, f"{engine} codes")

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
    report += impositions(wired, "readout") if engine == "spiking" else []
    trials = {"trial": range(rows), "stimulus": stimuli.names, "active_kcs": codes.getnnz(axis=1)}
    tables = {"codes": code_table(codes, stimuli.names), "trials": pd.DataFrame(trials)}
    arrays = {"codes.npz": lambda path: save_npz(path, codes)}
    report = [circuit(model, job.changes), *provenance(wired), *report]
    folder.write(wired, tables, arrays, report)


# -- `flycircuit search`.


def run_search(
    job: Job,
    model: str | None,
    engine: str | None,
    source: str | None,
    names: Sequence[str],
    queries: str | None,
    neighbours: int,
    weighting: str | None,
    ranking: str | None,
    limit: int | None,
    **reading: Any,
) -> None:
    if not (names or queries):
        raise FlycircuitError("give --query NAME for an item, or --queries FILE for new vectors")
    facts: dict[str, Any] = {"model": model, "input": source, "queries": queries}
    folder = job.out and job.folder(**facts, limit=limit, **reading)

    lacking: set[str] = set()

    def read(own: str, other: str | None, limit: int | None) -> Vectors:
        """Each option for reading, and each name to skip, goes to whichever input takes it."""
        theirs = set(arguments.options_of(other)) - set(arguments.options_of(own))
        options = {name: value for name, value in reading.items() if name not in theirs}
        while True:
            try:
                return arguments.open_input(own, limit, **options)
            except FlycircuitError as error:
                name = error.__cause__.name if isinstance(error.__cause__, Absent) else ""
                is_shared = name in options.get("skip", ()) and "skip" in arguments.options_of(
                    other
                )
                if not is_shared or name in lacking:
                    raise
                lacking.add(name)
                options["skip"] = tuple(kept for kept in options["skip"] if kept != name)

    asked = read(queries, source, None) if queries else None
    file = arguments.stored_file(model, "index.npz")
    given = {"weighting": weighting, "ranking": ranking}
    chosen: dict[str, Any] = {n: None if v == "none" else v for n, v in given.items() if v}
    if file and read_header(file)["kind"] == "index":
        searcher = HashSearch.load(file).set_params(**chosen)
        _check_ranking(searcher.weighting, ranking)
        # Weights need the vectors of the items that are asked for by name.
        items = read(source, queries, limit) if source and names and searcher.weighting else None
        unread = not items and (source or limit or (reading["skip"] and not queries))
        if unread or job.changes or arguments.edits_in(model) or engine or job.seed:
            raise FlycircuitError(f"{file} holds finished codes, so only the queries can be chosen")
    else:
        _check_ranking(chosen.get("weighting"), ranking)
        source = source or arguments.default_input(model)
        items = read(source, queries, limit)
        for name in names:  # before the long part
            row_named(name, items.names)
        model = model or arguments.default_model(source, items)
        hasher = _hasher(job, model, engine, source, items)
        searcher = HashSearch(hasher, **chosen).fit(items, names=items.names)

    table = _neighbours(searcher, names, items, asked, neighbours, job.jobs)
    wired, kind = getattr(searcher.hasher_, "model_", None), type(searcher.hasher_).__name__
    engine = {"SoftHash": "rate", "SpikingSoftHash": "spiking"}.get(kind)
    order = f"the Hamming distance of {kind} codes"
    if searcher.weighting:
        role = "ties ordered by" if searcher.ranking == "ties" else "bits weighted by"
        order += f", with {role} {searcher.weighting}"
    report = [f"Nearest of {len(searcher.index_):,} items, by {order}:"]
    for (_, query), rows in table.groupby(["trial", "stimulus"]):
        nearest = (f"{row.neighbour} ({row.distance:.5g})" for row in rows.itertuples())
        report.append(f"{query}: {', '.join(nearest)}")
    if wired:
        report += [circuit(str(model), job.changes), *provenance(wired)]
        report += impositions(wired, "readout") if engine == "spiking" else []
    if folder:
        arrays = {"index.npz": searcher.save}
        facts = {"engine": engine, "input": source, **searcher.get_params(deep=False)}
        del facts["hasher"]
        folder.write(wired, {"neighbours": table}, arrays, report, **facts)
    else:
        click.echo("\n".join(report))


def _check_ranking(weighting: str | None, ranking: str | None) -> None:
    if ranking and not weighting:
        raise FlycircuitError("--ranking has no effect without --weighting; leave it out")


def _neighbours(
    searcher: HashSearch,
    names: Sequence[str],
    items: Vectors | None,
    asked: Vectors | None,
    count: int,
    jobs: int,
) -> pd.DataFrame:
    labels = searcher.names_ = searcher.names_ or [str(n) for n in range(len(searcher.index_))]
    found = [
        (name, searcher.neighbours(name, count, vector=_row(items, name) if items else None))
        for name in names
    ]
    if asked:
        results = searcher.search(asked, count, jobs=jobs)
        for name, ids, distances in zip(asked.names, *results, strict=True):
            found.append((name, [(labels[i], d) for i, d in zip(ids, distances, strict=True)]))
    rows = [
        (trial, query, rank, *item)
        for trial, (query, nearest) in enumerate(found)
        for rank, item in enumerate(nearest, start=1)
    ]
    return pd.DataFrame(rows, columns=["trial", "stimulus", "rank", "neighbour", "distance"])


def _row(items: Vectors, name: str) -> Vectors:
    row = row_named(name, items.names)
    return items.take(slice(row, row + 1))


def _hasher(job: Job, model: str | None, engine: str | None, source: str, items: Vectors) -> Hasher:
    file = arguments.stored_file(model)
    if file and (kind := read_header(file).get("hasher")) in HASHERS:
        if job.changes or job.parts or engine:
            raise FlycircuitError(
                f"{kind} has no circuit, so --set, --parts and --engine cannot apply"
            )
        return HASHERS[kind].load(file)

    wired, engine = job.model(model, source, items), engine or "rate"
    read = unused_settings.by_codes(wired, items, engine)
    read |= set() if file else unused_settings.by_training(wired, items, engine)
    unused_settings.refuse_idle(job.changes, read, "this search")
    if not file:
        wired = train(wired, items, job.seed, engine=engine, progress=job.progress)
    if engine == "rate":
        return SoftHash.from_fitted(wired)
    return SpikingSoftHash.from_fitted(
        wired, random_state=job.seed, n_jobs=job.jobs, verbose=job.progress
    )


# -- `flycircuit scorecard`.


def run_scorecard(
    job: Job, model: str | None, source: str | None, seeds: int, limit: int | None, **reading: Any
) -> None:
    folder = job.folder(seeds=seeds, model=model, input=source, limit=limit, **reading)
    odours = arguments.open_input(source or "odours", **reading)
    if not source:
        base = job.base(model, "odours").replace(job.changes)
        odours = default_odours(base.circuit if isinstance(base, Model) else base)
    odours = odours.take(slice(limit))
    wired = job.model(model, "odours", odours)
    read = unused_settings.by_trials(wired, odours, dopamine=True, records_apl=False) - {
        "readout.baseline"
    }
    unused_settings.refuse_idle(job.changes, read, "a scorecard")

    subject = wired if arguments.stored_file(model) else wired.circuit
    card = plausibility.scorecard(
        subject, odours, job.seed, seeds=seeds, jobs=job.jobs, progress=job.progress
    )
    report = [
        circuit(model or "fly", job.changes),
        *provenance(wired),
        f"{len(odours.names)} odours and {seeds} seeds, in Brian2:",
    ]
    for row in card.itertuples():
        value = f"{row.model:.4g} {row.unit}".strip()
        verdict = "match" if row.matches else "FAIL "
        fly = f"{row.fly}, {row.origin}"
        report.append(f"{verdict}  {row.quantity}: {value} ({row.basis}); fly: {fly}")
    report.append(f"{headline(card)}. Imposed and fitted rows are no test, and do not count.")
    report.append("Quoted values are second-hand, and were not checked against the papers.")
    folder.write(wired, {"scorecard": card}, {}, report + impositions(wired, "readout"))


# -- `flycircuit fit`.


def run_fit(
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
        unused_settings.refuse_idle(
            job.changes, unused_settings.by_trials(wired, stimuli, records_apl=False), "a fit"
        )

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
    report = [circuit(model, job.changes)]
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


# -- `flycircuit sweep`.


def run_sweep(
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
    report = [circuit(model, plan.fixed)]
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
            own = unused_settings.by_trials(model, rows, records_apl=False)
            for engine in plan.engines * plan.train:
                own |= unused_settings.by_training(model, rows, engine)
            read |= own
        seeds_act = not only_wiring_varies or (is_drawn and "wiring.seed" in read)
        if seeds_act and not unused_settings.unread(names, read):
            return
    if read:
        unused_settings.refuse_idle(names, read, "this sweep")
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


# -- `flycircuit plot`.


def run_plot(folder: Path, out: Path | None, overwrite: bool) -> None:
    file = out or folder / "figure.png"
    if not file.suffix:  # a folder, as --out is for the other commands
        file /= "figure.png"
    if out and file.exists() and not overwrite:
        raise FlycircuitError(f"{file} exists; choose another --out, or pass --overwrite")
    with styled():
        save_figure(draw(folder), file)
    click.echo(f"Wrote {file}")
