"""A Recording as Neo objects, for Elephant and for Neo's file formats."""

from typing import Any

import numpy as np

from flycircuit.circuit import Circuit
from flycircuit.errors import FlycircuitError
from flycircuit.spiking.labels import known_labels, plain_unit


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
