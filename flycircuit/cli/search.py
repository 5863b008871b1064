"""`flycircuit search`."""

from collections.abc import Sequence
from typing import Any

import click
import pandas as pd

from flycircuit import reads
from flycircuit.cli import arguments, reports
from flycircuit.cli.job import Job
from flycircuit.data import Vectors
from flycircuit.data.roles import Absent
from flycircuit.data.vectors import row_named
from flycircuit.errors import FlycircuitError
from flycircuit.hashing import HASHERS, Hasher, SoftHash, SpikingSoftHash
from flycircuit.retrieval import HashSearch
from flycircuit.storage import read_header
from flycircuit.training import train


def search(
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
        report += [reports.circuit(str(model), job.changes), *reports.provenance(wired)]
        report += reports.impositions(wired, "readout") if engine == "spiking" else []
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
    read = reads.by_codes(wired, items, engine)
    read |= set() if file else reads.by_training(wired, items, engine)
    reads.refuse_idle(job.changes, read, "this search")
    if not file:
        wired = train(wired, items, job.seed, engine=engine, progress=job.progress)
    if engine == "rate":
        return SoftHash.from_fitted(wired)
    return SpikingSoftHash.from_fitted(
        wired, random_state=job.seed, n_jobs=job.jobs, verbose=job.progress
    )
