"""A recording in other tools' forms: labelled arrays, Neo objects, and NWB files.

Neo and PyNWB are optional, and xarray is slow to import, so each is imported where it is used.
"""

import re
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import tomli_w

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import kc_types, output_types, pn_glomeruli
from flycircuit.circuit.circuit import to_tables
from flycircuit.parts.slots import has_dans
from flycircuit.support.errors import FlycircuitError, one_line
from flycircuit.support.storage import StrPath, atomic

if TYPE_CHECKING:
    from xarray import DataArray

# Brian2's names for units that Neo and other tools know by another.
_UNITS = {"mmolar": "mM", "candle": "candela", "katal": "(mole/second)"}
_UNITS |= dict.fromkeys(("klitre", "kliter"), "(metre**3)")
_UNITS |= dict.fromkeys(("kilogramme", "kgram", "kgramme"), "kilogram")

_NWB_COLUMNS = {
    "stimulus": "The name of the trial's stimulus.",
    "repeat": "How many earlier trials had the same stimulus.",
    "stimulus_onset_time": "When the stimulus began, in seconds.",
    "stimulus_offset_time": "When the stimulus ended, in seconds.",
    "reinforcer": "What dopamine signalled: punishment, reward or none.",
    "dopamine_time": "When the first pulse of dopamine began, in seconds. NaN if there was none.",
    "trial": "The row of the pulse's trial in the table of trials.",
    "population": "The simulated population that the cell belongs to.",
    "cell": "The cell's number within its population.",
    "cell_id": "The cell's id in the connectome, or else its number.",
    "cell_type": "The cell's type or glomerulus, or else its population.",
}


def plain_unit(unit: str) -> str:
    """Spell the unit of a Brian2 variable for other tools. It is "" if there is none."""
    if unit in ("1", "integer", "boolean"):
        return ""
    return re.sub(r"[a-z]+", lambda word: _UNITS.get(word[0], word[0]), unit)


def cell_labels(circuit: Circuit | None, group: str, cells: Sequence[int]) -> pd.DataFrame:
    """Return each cell's id and type. Without those, it goes by its number and its group."""
    ids: Sequence[str] = ()
    types: Sequence[str] = ()
    connectome = circuit.connectome if circuit else None
    if circuit and group in ("PN", "PN_off"):
        ids, types = connectome.pn_ids if connectome else (), pn_glomeruli(circuit)
    elif circuit and (group == "MBON" or (group == "DAN" and has_dans(circuit.parts))):
        types = output_types(circuit, group)
    elif circuit and group == "KC":
        ids, types = connectome.kc_ids if connectome else (), kc_types(circuit)
    columns = {
        "id": [ids[cell] if ids else str(cell) for cell in cells],
        "type": [(types[cell] if types else "") or group for cell in cells],
    }
    return pd.DataFrame(columns, pd.Index(cells, name="cell"))


def labelled(values: Any, axes: Sequence[pd.DataFrame], name: str, unit: str = "") -> "DataArray":
    """Label an array. Each of `axes` names a dimension by its index, and has its labels."""
    from xarray import DataArray

    dims = [str(axis.index.name) for axis in axes]
    coords: dict[str, Any] = {}
    for dim, axis in zip(dims, axes, strict=True):
        coords[dim] = (dim, axis.index.to_numpy(), {"units": "s"} if dim == "time" else {})
        coords |= {str(label): (dim, np.array(axis[label].tolist())) for label in axis}
    return DataArray(values, coords, dims, name, {"units": unit} if unit else {})


def time_labels(seconds: np.ndarray) -> pd.DataFrame:
    """Return an axis of times, rounded so that one can be selected as it is typed."""
    return pd.DataFrame(index=pd.Index(seconds.round(12), name="time"))


def to_neo(recording: Any) -> Any:
    """Return a neo.Block with a Segment for each trial, timed from the onset. It needs Neo.

    Every cell has a spike train, even a silent one, annotated with its group, number, id and type.
    APL and any traces are analog signals, and the pulses of dopamine an Event.
    """
    try:
        import neo
        from quantities import s
    except ImportError as error:
        raise FlycircuitError('to_neo needs Neo: pip install "flycircuit[neo]"') from error

    times, dt = recording.times, recording.dynamics.dt
    span = {"t_start": times[0] * s, "t_stop": (times[-1] + dt) * s}
    block = neo.Block(seed=recording.seed, regime=recording.regime, **recording.versions)
    pulses, cells = recording.pulses, {n: _annotations(recording, n) for n in recording.spikes}
    for trial, name in enumerate(recording.names):
        segment, trains = neo.Segment(name=name, index=trial, stimulus=name), []
        for group, annotations in cells.items():
            spikes = recording.spikes[group].of_trial(trial)
            order = np.argsort(spikes.cell, kind="stable")
            firsts = np.searchsorted(spikes.cell[order], range(1, len(annotations)))
            for steps, notes in zip(np.split(spikes.step[order], firsts), annotations, strict=True):
                trains.append(neo.SpikeTrain(times[steps], units=s, **span, **notes))
        segment.spiketrains = trains

        signals = {"APL.level": recording.apl[trial, :, None]}
        signals |= {variable: trace.values[trial] for variable, trace in recording.traces.items()}
        for variable, values in signals.items():
            unit = plain_unit(recording.units.get(variable, "1")) or "dimensionless"
            timing = {"t_start": times[0] * s, "sampling_period": dt * s}
            signal = neo.AnalogSignal(values, unit, name=variable, **timing)
            if variable in recording.traces:
                signal.array_annotate(cell=recording.traces[variable].cells)
            segment.analogsignals.append(signal)
        if recording.dopamine is not None:
            rows = pulses[pulses["trial"] == trial]
            kinds = rows["reinforcer"].to_numpy(str)
            segment.events.append(neo.Event(rows["time_s"].to_numpy() * s, kinds, name="dopamine"))
        block.segments.append(segment)
    return block


def to_nwb(recording: Any, path: StrPath, **about: Any) -> None:
    """Write a Neurodata Without Borders file. It needs the `nwb` extra.

    The trials are laid end to end. Every cell is a unit, even a silent one. APL and any traces are
    time series, any dopamine is a table of pulses, and the file's `protocol` is the circuit's TOML.

    Parameters
    ----------
    path : ends in .nwb.
    about : any arguments of `pynwb.NWBFile`. Archives ask for `experimenter` and `institution`,
        which only you can give.
    """
    try:
        import pynwb
    except ImportError as error:
        raise FlycircuitError('to_nwb needs PyNWB: pip install "flycircuit[nwb]"') from error
    if not str(path).endswith(".nwb"):
        raise FlycircuitError(f"the name of an NWB file ends in .nwb, which {path} does not")
    try:
        file = pynwb.NWBFile(**_session(recording) | about)
    except (TypeError, ValueError) as error:
        raise FlycircuitError(f"NWB cannot take this description: {one_line(error)}") from error
    file.trials = _intervals("trials", "One row for each presentation.", _trials(recording))
    file.units = _units(recording) if recording.spikes else None
    if len(pulses := recording.pulses):
        onsets = file.trials["stimulus_onset_time"][:]
        starts = np.take(onsets, pulses["trial"]) + pulses.pop("time_s")
        pulses = pulses.assign(start_time=starts, stop_time=starts + recording.dynamics.dt)
        description = "One row for each pulse, which takes a step."
        file.add_time_intervals(_intervals("dopamine", description, pulses))
    for series in _series(recording):
        file.add_acquisition(series)
    with atomic(path) as partial, pynwb.NWBHDF5IO(partial, "w") as io:
        io.write(file)


def _annotations(recording: Any, group: str) -> list[dict[str, Any]]:
    """Return the annotations of each cell's spike train in Neo."""
    cells = recording.cells(group).reset_index().assign(group=group)
    cells["name"] = f"{group} " + cells["cell"].astype(str)
    if group in ("PN", "PN_off") and (cells["type"] != group).any():
        cells["glomerulus"] = cells["type"].replace(group, "")
    return cells.to_dict("records")


def _session(recording: Any) -> dict[str, Any]:
    """Describe the simulation as the session of an NWB file."""
    from pynwb.file import Subject

    circuit = recording.circuit
    start = "goes on from the last" if recording.dynamics.carry else "starts from rest"
    return {
        "identifier": str(uuid.uuid4()),
        "session_start_time": datetime.now(UTC),
        "session_description": (
            f"A simulation in Brian2, with seed {recording.seed}. Its trials are laid end to end, "
            f"and each {start}. The session's date is that of the export."
        ),
        "experiment_description": "A model of the fruit fly's PN-KC-APL circuit, by flycircuit.",
        "keywords": ["simulation", "mushroom body", "Kenyon cell"],
        "protocol": tomli_w.dumps(to_tables(circuit)) if circuit else None,
        "notes": "; ".join(f"Imposed: {text}" for text in recording.imposed) or None,
        "was_generated_by": [list(pair) for pair in recording.versions.items()] or None,
        "subject": Subject(
            subject_id=f"wiring-seed-{circuit.wiring.seed}" if circuit else "model",
            description="No animal: a model, whose circuit is in the file's protocol if known.",
            species="Drosophila melanogaster",
            sex="U",
            age="P0D/",  # NWB requires an age, and this range is any age at all
        ),
    }


def _trials(recording: Any) -> pd.DataFrame:
    """Return the trials with their times in the file, where they are laid end to end."""
    dynamics, trials = recording.dynamics, recording.trials
    steps = {"start_time": 0, "stop_time": dynamics.steps}
    steps |= {"stimulus_onset_time": dynamics.onset, "stimulus_offset_time": dynamics.offset}
    for column, step in steps.items():
        trials[column] = (trials.index * dynamics.steps + step) * dynamics.dt
    if "dopamine_s" in trials:
        trials["dopamine_time"] = trials["stimulus_onset_time"] + trials.pop("dopamine_s")
    return trials


def _intervals(name: str, description: str, rows: pd.DataFrame) -> Any:
    from pynwb.epoch import TimeIntervals

    table = TimeIntervals(name=name, description=description)
    for start, stop in zip(rows.pop("start_time"), rows.pop("stop_time"), strict=True):
        table.add_row(start_time=start, stop_time=stop)
    return _with_columns(table, rows)


def _units(recording: Any) -> Any:
    """Return NWB's units: every cell of every group that was recorded, silent or not."""
    from hdmf.common import VectorData, VectorIndex
    from pynwb.misc import Units

    dynamics, steps, counts, cells = recording.dynamics, [], [], []
    for group, spikes in recording.spikes.items():
        order = np.argsort(spikes.cell, kind="stable")
        steps.append(spikes.trial[order].astype(np.int64) * dynamics.steps + spikes.step[order])
        cells.append(recording.cells(group).reset_index().assign(population=group))
        counts.append(np.bincount(spikes.cell, minlength=len(cells[-1])))
    column = VectorData(
        name="spike_times",
        description="The time in seconds at which each spike's step begins.",
        data=np.concatenate(steps) * dynamics.dt,
    )
    ends = VectorIndex(
        name="spike_times_index", data=np.concatenate(counts).cumsum(), target=column
    )
    table = Units(
        name="units",
        description="Simulated cells. PN_off has the PNs' events for negative input.",
        columns=[column, ends],
        resolution=dynamics.dt,
    )
    labels = pd.concat(cells).rename(columns={"id": "cell_id", "type": "cell_type"})
    return _with_columns(table, labels)


def _with_columns(table: Any, columns: pd.DataFrame) -> Any:
    for name, values in columns.items():
        table.add_column(name=name, description=_NWB_COLUMNS[str(name)], data=values.tolist())
    return table


def _series(recording: Any) -> Iterator[Any]:
    """Yield APL's level and each trace as NWB's time series."""
    from pynwb import H5DataIO, TimeSeries

    for variable in dict.fromkeys(["APL.level", *recording.traces]):
        trace = recording.trace(variable)
        if trace.isnull().all():  # a user's monitors may have left APL out
            continue
        values = trace.values.reshape(-1, trace.sizes["cell"])
        # NWB's inspector takes a series with more columns than rows to be transposed.
        blocks = range(0, values.shape[1], len(values))
        for number, first in enumerate(blocks):
            block = slice(first, first + len(values))
            columns = f"The columns are its cells {trace.cell.values[block].tolist()}."
            if variable not in recording.traces:
                columns = "It is the mean over APL's sites."
            yield TimeSeries(
                name=variable if len(blocks) == 1 else f"{variable}.{number}",
                description=f"{variable} after the step that begins at each time. {columns}",
                data=H5DataIO(values[:, block], compression="gzip"),
                unit=trace.attrs.get("units", "dimensionless"),
                starting_time=0.0,
                rate=1 / recording.dynamics.dt,
            )
