"""Read a table of recorded responses, with its flies, trials and gaps.

`read_vectors` takes each row for a stimulus of its own. Here many rows may share one.
"""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flycircuit.data import headings
from flycircuit.data.headings import anatomy, as_name, plain
from flycircuit.data.odours import number_of
from flycircuit.data.sheets import (
    MISSING,
    find_decimal_mark,
    is_number,
    open_sheet,
    refuse_cells,
    refuse_summary,
    to_numbers,
)
from flycircuit.data.tables import best_header, find_headers, without_footnotes
from flycircuit.data.vectors import Vectors, listed, reading, short
from flycircuit.support.errors import FlycircuitError

_NUMBERED = "(id|no|nr|num|number|name|index)?"
# What a column says of its row, by its plain heading.
_STIMULUS = "(stimulus|stimuli|stim|odou?r|odou?rant)"
_FLY = "(fly|animal|subject|prep|preparation|specimen|individual|brain|recording|session|date)"
_TRIAL = "(trial|repeat|rep|repetition|replicate|presentation)"
_CELL = "(glomerul(?:us|i)|glom|receptor|cell|roi|kc|pn|neurone?|unit|variable)"
_POOLED = r"(panel|block|batch|side|hemisphere|order|id|index|unnamed\d+|)"
_DOSE = {"dilution", "concentration", "conc", "dose"}


def read_responses(
    source: Any, *, key: str | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read imaged or recorded responses, of any number of flies and trials. Gaps stay as NaN.

    Parameters
    ----------
    source : a table (.csv, .tsv, .txt or .xlsx), a DataFrame or a labelled array. It has a column
        `stimulus` or `odour`, perhaps `fly`, `trial` and `dilution`, and one for each glomerulus
        or cell. Or else one column names the glomerulus or cell, and one has its response.
    key, decimal : as for `read_vectors`.

    Returns
    -------
    A row for each trial, under its `fly` and `stimulus`. An odour that was given at several
    dilutions is named as in "hexanal @ 0.001".

    Examples
    --------
    >>> table = pd.DataFrame({"odour": ["a", "a"], "Fly #": [1, 2], "DM1": [0.5, None]})
    >>> read_responses(table)["DM1"].to_dict()
    {('1', 'a'): 0.5, ('2', 'a'): nan}
    """
    with _naming(source):
        return _responses(_open(source, key, decimal))


def read_correlations(source: Any) -> pd.DataFrame:
    """Return `r` between the stimuli `a` and `b` in each `fly`, from responses or a table of pairs.

    `single` says whether it is between single trials, and not between means of trials.
    """
    with _naming(source):
        table = _open(source)
        first, second = (_headed(table, f"{_STIMULUS}[{ends}]") for ends in ("a1", "b2"))
        if not (first and second):
            return _correlations_of(_responses(table))
        if not (r := _headed(table, "(pearson)?(r|corr|correlation)")):
            raise FlycircuitError("a table of pairs needs their correlation, in a column r")
        values = _numbers(table[r[0]])
        refuse_cells(table[r[0]][values.abs() > 1 + 1e-6], "holds {}, which is no correlation")
        a, b, trials = (
            _names(table[first[0]]),
            _names(table[second[0]]),
            _headed(table, f"{_TRIAL}[ab12]"),
        )
        labels = table.drop(columns=[first[0], second[0], *trials, *_headed(table, _FLY)])
        _refuse_pooling(labels[[c for c in labels if not _holds_numbers(labels[c])]], a + "\n" + b)
        return pd.DataFrame(
            {"fly": _flies(table), "a": a, "b": b, "r": values, "single": bool(trials)}
        )


def _correlations_of(responses: pd.DataFrame) -> pd.DataFrame:
    """Correlate each fly's means of trials, unless the table is a matrix of correlations."""
    means = responses.groupby(["fly", "stimulus"], sort=False).mean()
    is_matrix = (
        set(means.columns) == set(means.index.unique("stimulus"))
        and means.abs().max(axis=None) < 1.001
    )
    flies = {fly: means.loc[fly] for fly in means.index.unique("fly")}
    pairs = pd.concat(
        {fly: (own if is_matrix else own.T.corr()).stack() for fly, own in flies.items()}
    )
    return pairs.rename_axis(["fly", "a", "b"]).reset_index(name="r").assign(single=False)


def as_vectors(responses: pd.DataFrame) -> Vectors:
    """Return what `read_responses` gave as rows that are named after their stimuli."""
    names = responses.index.get_level_values("stimulus").tolist()
    return Vectors(responses.to_numpy(float), names, columns=list(responses.columns))


def _naming(source: Any) -> AbstractContextManager[None]:
    """Have any error name the file."""
    return reading(Path(source)) if isinstance(source, str | PathLike) else nullcontext()


def _open(source: Any, key: str | None = None, decimal: str | None = None) -> pd.DataFrame:
    """Return a file or any labelled table as plain columns, less its empty rows."""
    if isinstance(source, str | PathLike):
        return _from_file(Path(source), key, decimal)
    if key or decimal:
        raise FlycircuitError("key and decimal apply only to a file; leave them out")
    if isinstance(source, Vectors):
        source = pd.DataFrame(
            source.values, pd.Index(source.names, name="stimulus"), source.columns
        )
    elif hasattr(source, "coords") and hasattr(source, "ndim"):  # an xarray
        if not _headed(source.dims, _CELL):
            source = source.rename({source.dims[-1]: "cell"})
        labels = dict.fromkeys([*source.dims, *_headed(source.coords, f"{_STIMULUS}|{_FLY}")])
        source = source.to_dataframe("response").reset_index()[[*labels, "response"]]
    elif hasattr(source, "schema") and not isinstance(source, pd.DataFrame):  # Polars' or Arrow's
        source = source.to_pandas()
    elif getattr(getattr(source, "dtype", None), "names", None):  # NumPy's records
        source = pd.DataFrame(source)
    if not isinstance(source, pd.DataFrame):
        raise FlycircuitError(
            f"expected a file's path or a DataFrame, not a {type(source).__name__}"
        )
    if source.columns.nlevels > 1:  # as pivot_table gives, where only some levels tell cells apart
        levels = [
            at for at, size in enumerate(source.columns.remove_unused_levels().levshape) if size > 1
        ]
        source = source.set_axis(
            [" ".join(as_name(c[at]) for at in levels) for c in source], axis=1
        )
    table = source.rename(columns=as_name)
    if any(table.index.names) or not pd.api.types.is_integer_dtype(table.index):
        indexed = [name or f"unnamed {at}" for at, name in enumerate(table.index.names)]
        is_repeated = set(indexed) <= set(table.columns)
        table = table.rename_axis(indexed).reset_index(drop=is_repeated)
    return _filled_rows(table.set_axis(range(1, len(table) + 1)))


def _from_file(file: Path, key: str | None, decimal: str | None) -> pd.DataFrame:
    sheet = open_sheet(file, decimal, key)
    table, headers = find_headers(sheet, None)
    cells = table.read()
    rows = zip(cells.index, cells.to_numpy().tolist(), strict=True)
    cells = cells.loc[[line for line, _ in without_footnotes(rows)]]
    cells = cells.mask(cells.map(str.casefold).isin(MISSING)).dropna(axis=1, how="all")
    header = best_header(headers, list(cells.columns)) or table.header
    headed = cells.set_axis([header[c] or f"unnamed {c}" for c in cells.columns], axis=1)
    cells = _filled_rows(headed)
    # A date or a fly's number may look like a decimal, and is left as it was typed.
    measured = [c for c in cells if _holds_numbers(cells[c]) and c not in _headed(cells, _FLY)]
    texts = cells[measured].fillna("")
    decimal = decimal or find_decimal_mark(texts.to_numpy().ravel(), sheet.separator)
    for name in measured:
        numbers = pd.Series(to_numbers(texts[name].tolist(), decimal), cells.index)
        cells[name] = cells[name].mask(numbers.notna(), numbers)  # what is left is refused later
    return cells


def _filled_rows(table: pd.DataFrame) -> pd.DataFrame:
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].unique()
        raise FlycircuitError(f"several columns are headed {listed(repeated)}; keep one of each")
    return table.dropna(how="all")


def _responses(table: pd.DataFrame) -> pd.DataFrame:
    """Sort the columns into labels and responses, and give each trial a row."""
    doses = [c for c in table if _DOSE.intersection(headings.words(c))]
    flies, trials = _headed(table, _FLY), _headed(table, _TRIAL)
    stimuli, cells = (
        sorted(_headed(table, words), key=lambda c: _rank(table[c]))
        for words in (f"{_STIMULUS}s?", _CELL)
    )
    rest = [c for c in table if c not in {*doses, *flies, *trials, *stimuli, *cells}]
    found = dict(zip(rest, anatomy(rest), strict=True))
    measured = [c for c in rest if found[c] or (_holds_numbers(table[c]) and not _is_label(c))]
    texts = [c for c in rest if c not in measured and not _holds_numbers(table[c])]
    if not (measured and len(table)):
        raise FlycircuitError("it holds no responses")
    if not stimuli and (naming := [*cells, *texts]) and _are_anatomy(table[naming[0]]):
        # It lies on its side, with a column for each stimulus.
        odours = [c for c in rest if c in measured or number_of(c) is not None]
        labels = table.drop(columns=odours).rename(columns={} if cells else {texts[0]: "cell"})
        long = pd.concat(labels.assign(stimulus=c, response=_numbers(table[c])) for c in odours)
        return _responses(long)

    values, naming = table[measured].apply(_numbers), [*stimuli, *texts][:1]
    if (flies or trials) and not naming:
        raise FlycircuitError("no column names the stimuli; head one stimulus or odour")
    names = _names(table[naming[0]]) if naming else pd.Series(range(len(table)), table.index)
    refuse_summary(names := names.astype(str))
    for dose in (c for c in doses if _varies(table[c], names)):
        names = names + table[dose].map(lambda d: "" if pd.isna(d) else f" @ {_label(d)}")
    if cells := [] if any(found.values()) else cells:
        # Further columns may describe the cell, as its ROI's number or a glomerulus's sensillum do.
        cell = _names(table[cells[0]])
        cells = [c for c in cells if not _varies(table[c], _flies(table) + "\n" + cell)]
        if _are_anatomy(cell.drop_duplicates()):
            cells += [c for c in texts if not _varies(table[c], cell)]
    _refuse_pooling(table.drop(columns=[*naming, *measured, *flies, *trials, *cells]), names)
    index = pd.MultiIndex.from_arrays([_flies(table), names], names=["fly", "stimulus"])
    if cells:
        return _widened(values.set_axis(index), table[cells[0]], table[trials])
    # Beside ROI 1 and ROI 2, a column such as depth or F0 would pass for a cell, and swamp them.
    series = {c: re.split(r"\d", plain(c))[0] for c in measured}
    lengths, known = Counter(series.values()), set(names)
    odd = [c for c in measured if not (lengths[series[c]] > 2 or found[c] or c in known)]
    if odd and 2 * len(odd) < len(measured):
        raise FlycircuitError(f"column {listed(odd)} is named unlike the cells; drop or rename it")
    return values.set_axis(index).rename_axis(columns=None)


def _rank(column: pd.Series) -> tuple[int, ...]:
    """Rank a column that may name the stimuli or the cells. Names beat ids, and the finest wins."""
    names, heading = column.dropna().drop_duplicates(), plain(str(column.name))
    is_id = _holds_numbers(names) or bool(re.search("(id|no|nr|num|number|index)$", heading))
    odours = sum(number_of(str(name)) is not None for name in names)
    return not _are_anatomy(names), is_id, -len(names), -odours, "stim" not in heading


def _widened(values: pd.DataFrame, cells: pd.Series, trials: pd.DataFrame) -> pd.DataFrame:
    """Turn a row for each cell and trial into a column for each cell."""
    if values.shape[1] > 1:
        raise FlycircuitError(
            f"column {short(cells.name)} names the cells, so only one of {listed(values)} can hold "
            "their responses; drop the others"
        )
    keys = values.index.to_frame(index=False).assign(cell=_names(cells).to_numpy())
    keys["trial"] = trials.iloc[:, 0].to_numpy() if trials.shape[1] else 0
    keys["again"] = keys.groupby(list(keys), dropna=False).cumcount()
    wide = values.iloc[:, 0].set_axis(pd.MultiIndex.from_frame(keys)).unstack("cell", sort=False)
    return wide.droplevel(["trial", "again"]).rename_axis(columns=None).dropna(how="all")


def _refuse_pooling(labels: pd.DataFrame, names: pd.Series) -> None:
    """Refuse a column, such as a genotype, that tells the rows of one stimulus apart."""
    for column in (c for c in labels if c not in _headed(labels, _POOLED)):
        if _varies(labels[column], names):
            raise FlycircuitError(
                f"column {short(column)} differs between the rows of a stimulus, which would be "
                "pooled; select the rows that belong together, or drop the column"
            )


def _headed(columns: Iterable[Any], pattern: str) -> list[str]:
    return [c for c in columns if re.fullmatch(f"({pattern}){_NUMBERED}", plain(str(c)))]


def _is_label(heading: str) -> bool:
    """Tell whether a column of numbers says how its row was measured, and is no response."""
    is_pooled = re.fullmatch(f"{_POOLED}{_NUMBERED}", plain(heading))
    is_condition = headings.CONDITIONS.intersection(headings.words(heading))
    return bool(is_pooled or is_condition or headings.says_record(heading))


def _holds_numbers(cells: pd.Series) -> bool:
    if cells.dtype.kind in "buif":
        return True
    distinct = cells.dropna().unique()
    return 2 * sum(is_number(str(cell)) for cell in distinct) >= len(distinct)


def _are_anatomy(names: pd.Series) -> bool:
    return 2 * sum(map(bool, anatomy(list(map(str, names))))) > len(names)


def _varies(cells: pd.Series, names: pd.Series) -> bool:
    return bool(cells.groupby(names).nunique(dropna=False).max() > 1)


def _numbers(cells: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    faulty = cells[(numbers.isna() & cells.notna()) | np.isinf(numbers)]
    refuse_cells(faulty[~faulty.astype(str).str.casefold().isin(MISSING)], "holds {}, not a number")
    return numbers.where(np.isfinite(numbers))


def _names(cells: pd.Series) -> pd.Series:
    """Return the cells as names. Those that differ only in letter case take the first spelling."""
    refuse_cells(cells[cells.isna()], "has no name; fill it in, as in any merged cells")
    names = cells.map(_label).astype(object)
    return names.groupby(names.str.casefold()).transform("first")


def _flies(table: pd.DataFrame) -> pd.Series:
    """Name each row's fly by every column that tells flies apart, such as a date and a number."""
    labels = [_names(table[column]) for column in _headed(table, _FLY)]
    return pd.Series(list(map(" ".join, zip(*labels, strict=True))) or "0", table.index)


def _label(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else as_name(value)
