"""The names of a recording's trials and cells, and arrays that carry them."""

import re
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import tomli_w

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import pn_glomeruli
from flycircuit.circuit.circuit import to_tables
from flycircuit.support.errors import FlycircuitError, one_line
from flycircuit.support.storage import StrPath, atomic

# -- The names of a recording's trials and cells, and arrays that carry them.

if TYPE_CHECKING:
    from xarray import DataArray

# Brian2's names for units that Neo and other tools know by another.
_UNITS = {"mmolar": "mM", "candle": "candela", "katal": "(mole/second)"}
_UNITS |= dict.fromkeys(("klitre", "kliter"), "(metre**3)")
_UNITS |= dict.fromkeys(("kilogramme", "kgram", "kgramme"), "kilogram")


def plain_unit(unit: str) -> str:
    """Spell the unit of a Brian2 variable for other tools. It is "" if there is none."""
    if unit in ("1", "integer", "boolean"):
        return ""
    return re.sub(r"[a-z]+", lambda word: _UNITS.get(word[0], word[0]), unit)


def trial_labels(names: Sequence[str]) -> pd.DataFrame:
    trials = pd.DataFrame({"stimulus": list(names)}).rename_axis("trial")
    return trials.assign(repeat=trials.groupby("stimulus").cumcount())


def known_labels(circuit: Circuit | None, group: str) -> tuple[Sequence[str], Sequence[str]]:
    """The ids and the types of a group's cells. Either is empty if the circuit does not say."""
    measured = circuit.connectome if circuit else None
    if circuit and group in ("PN", "PN_off"):
        return measured.pn_ids if measured else (), pn_glomeruli(circuit)
    if circuit and group == "MBON":
        return (), getattr(circuit.mbon, "compartments", ())
    return (measured.kc_ids, measured.kc_types) if measured and group == "KC" else ((), ())


def cell_labels(circuit: Circuit | None, group: str, cells: Sequence[int]) -> pd.DataFrame:
    """A cell with no id goes by its number, and one with no type by its group."""
    ids, types = known_labels(circuit, group)
    columns = {
        "id": [ids[cell] if ids else str(cell) for cell in cells],
        "type": [(types[cell] if types else "") or group for cell in cells],
    }
    return pd.DataFrame(columns, pd.Index(cells, name="cell"))


def labelled(values: Any, axes: Sequence[pd.DataFrame], name: str, unit: str = "") -> "DataArray":
    """Each of `axes` names a dimension by its index, and labels it with its columns."""
    from xarray import DataArray  # here, since it is slow to import and workers never need it

    dims = [str(axis.index.name) for axis in axes]
    coords: dict[str, Any] = {}
    for dim, axis in zip(dims, axes, strict=True):
        coords[dim] = (dim, axis.index.to_numpy(), {"units": "s"} if dim == "time" else {})
        coords |= {str(label): (dim, np.array(axis[label].tolist())) for label in axis}
    return DataArray(values, coords, dims, name, {"units": unit} if unit else {})


def time_labels(seconds: np.ndarray) -> pd.DataFrame:
    """Rounded, so that a time can be selected as it is typed."""
    return pd.DataFrame(index=pd.Index(seconds.round(12), name="time"))


# -- A Recording as Neo objects, for Elephant and for Neo's file formats.


def to_neo(recording: Any) -> Any:
    try:
        import neo
        from quantities import s
    except ImportError as error:
        raise FlycircuitError('to_neo needs Neo: pip install "flycircuit[neo]"') from error

    times, dt = recording.times, recording.dynamics.dt
    span = {"t_start": times[0] * s, "t_stop": (times[-1] + dt) * s}
    block = neo.Block(seed=recording.seed, regime=recording.regime, **recording.versions)
    pulses = recording.pulses
    for trial, name in enumerate(recording.names):
        segment, trains = neo.Segment(name=name, index=trial, stimulus=name), []
        for group, spikes in recording.spikes.items():
            own, labels = spikes.of_trial(trial), _labels(recording.circuit, group)
            order = np.argsort(own.cell, kind="stable")
            firsts = np.searchsorted(own.cell[order], range(1, recording._size(group)))
            for cell, steps in enumerate(np.split(own.step[order], firsts)):
                notes = {label: values[cell] for label, values in labels.items() if values}
                notes |= {"name": f"{group} {cell}", "group": group, "cell": cell}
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


def _labels(circuit: Circuit | None, group: str) -> dict[str, Any]:
    ids, types = known_labels(circuit, group)
    return {"id": ids, "type" if group == "KC" else "glomerulus": types}


# -- A Recording as a Neurodata Without Borders (NWB) file.

_COLUMNS = {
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


def write_nwb(recording: Any, path: StrPath, about: dict[str, Any]) -> None:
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
    file.trials, file.units = _trials(recording), _units(recording)
    if len(recording.pulses):
        file.add_time_intervals(_dopamine(recording))
    for series in _series(recording):
        file.add_acquisition(series)
    with atomic(path) as partial, pynwb.NWBHDF5IO(partial, "w") as io:
        io.write(file)


def _session(recording: Any) -> dict[str, Any]:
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


def _trials(recording: Any) -> Any:
    from pynwb.epoch import TimeIntervals

    d, trials = recording.dynamics, recording.trials
    first_steps = np.arange(len(trials)) * d.steps
    table = TimeIntervals(name="trials", description="One row for each presentation.")
    for first in first_steps:
        table.add_row(start_time=first * d.dt, stop_time=(first + d.steps) * d.dt)
    if "dopamine_s" in trials:
        trials["dopamine_time"] = (first_steps + d.onset) * d.dt + trials.pop("dopamine_s")
    _add_columns(
        table,
        trials.assign(
            stimulus_onset_time=(first_steps + d.onset) * d.dt,
            stimulus_offset_time=(first_steps + d.offset) * d.dt,
        ),
    )
    return table


def _dopamine(recording: Any) -> Any:
    from pynwb.epoch import TimeIntervals

    d, pulses = recording.dynamics, recording.pulses
    table = TimeIntervals(
        name="dopamine", description="One row for each pulse, which takes a step."
    )
    for start in (pulses["trial"] * d.steps + d.onset) * d.dt + pulses["time_s"]:
        table.add_row(start_time=start, stop_time=start + d.dt)
    _add_columns(table, pulses[["trial", "reinforcer"]])
    return table


def _units(recording: Any) -> Any:
    """A row for every cell of every group that was recorded, silent or not."""
    from hdmf.common import VectorData, VectorIndex
    from pynwb.misc import Units

    if not recording.spikes:
        return None
    d, times, counts, cells = recording.dynamics, [], [], []
    for group, spikes in recording.spikes.items():
        order = np.argsort(spikes.cell, kind="stable")
        times.append((spikes.trial[order].astype(np.int64) * d.steps + spikes.step[order]) * d.dt)
        cells.append(recording.cells(group).reset_index().assign(population=group))
        counts.append(np.bincount(spikes.cell, minlength=len(cells[-1])))
    column = VectorData(
        name="spike_times",
        description="The time in seconds at which each spike's step begins.",
        data=np.concatenate(times),
    )
    ends = VectorIndex(
        name="spike_times_index", data=np.concatenate(counts).cumsum(), target=column
    )
    table = Units(
        name="units",
        description="Simulated cells. PN_off has the PNs' events for negative input.",
        columns=[column, ends],
        resolution=d.dt,
    )
    _add_columns(table, pd.concat(cells).rename(columns={"id": "cell_id", "type": "cell_type"}))
    return table


def _add_columns(table: Any, columns: pd.DataFrame) -> None:
    for name, values in columns.items():
        table.add_column(name=name, description=_COLUMNS[str(name)], data=values.tolist())


def _series(recording: Any) -> Iterator[Any]:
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
