"""A Recording's contents from a user's own Brian2 monitors."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from flycircuit.circuit.dynamics import Dynamics
from flycircuit.errors import FlycircuitError
from flycircuit.kinds import Time, whole_steps
from flycircuit.spiking.spikes import Spikes, Trace
from flycircuit.storage import versions


def read_monitors(
    given: Any, built: Any, trial_duration: Time | None, onset: Time, names: Sequence[str] | None
) -> dict[str, Any]:
    """The fields of the Recording. `Recording.from_monitors` explains the arguments."""
    from brian2 import get_unit  # here, since a recording needs no Brian2 once it is made

    named = given.items() if isinstance(given, Mapping) else [(None, own) for own in given]
    if not named or not all(hasattr(monitor, "record_variables") for _, monitor in named):
        raise FlycircuitError("give one or more of Brian2's SpikeMonitors and StateMonitors")
    monitors = [(name or monitor.source.name, monitor) for name, monitor in named]
    clock = monitors[0][1].source.clock
    dt, ran = float(clock.dt_), int(clock.variables["timestep"].get_value().item())
    circuit, regime, seed, own_names = None, "readout", 0, ()
    if built:
        _, trials, seed = built.source
        circuit, regime, dynamics = trials.circuit, trials.regime, trials.dynamics
        own_names = trials.names
    else:
        steps = ran if trial_duration is None else whole_steps("trial_duration", trial_duration, dt)
        timing: dict[str, Any] = {
            "dt": dt,
            "onset": whole_steps("onset", onset, dt),
            "steps": steps,
        }
        unknown: dict[str, Any] = dict.fromkeys((own.name for own in fields(Dynamics)), np.nan)
        timing |= {"release": 0, "after": 0, "carry": True}
        dynamics = Dynamics(**unknown | timing)
    count, left = divmod(ran, dynamics.steps or 1)
    if left or not count or dynamics.onset >= dynamics.steps:
        raise FlycircuitError(f"the run of {ran * dt:g} s is not made of whole trials")
    labels = [*own_names, *range(len(own_names), count)][:count] if names is None else names
    if len(labels) != count:
        raise FlycircuitError(f"there are {len(labels)} names for {count} trials")

    spikes, sizes, traces, units = {}, {}, {}, {}
    apl = np.full((count, dynamics.steps), np.nan, np.float32)  # unless all its sites were watched
    for name, monitor in monitors:
        times = np.rint(np.asarray(monitor.t_[:]) / dt).astype(np.int64)
        if hasattr(monitor, "num_events"):
            name += "" if monitor.event == "spike" or name != "PN" else f"_{monitor.event}"
            spikes[name] = Spikes.at(times, np.array(monitor.i[:]), dynamics.steps)
            sizes[name] = len(monitor.source)
            continue
        if not np.array_equal(times, np.arange(ran)):
            raise FlycircuitError(f"the monitor of {name} must record every step of the whole run")
        for variable in monitor.record_variables:
            dotted, dimension = f"{name.split('.')[0]}.{variable}", monitor.variables[variable].dim
            traces[dotted] = _trace(monitor, variable, count)
            units[dotted] = "1" if dimension.is_dimensionless else repr(get_unit(dimension))
            if dotted == "APL.level" and len(set(monitor.record)) == len(monitor.source):
                apl = traces[dotted].values.mean(axis=2)
    about = {"circuit": circuit, "regime": regime, "dynamics": dynamics, "seed": seed}
    about |= {"names": tuple(map(str, labels)), "versions": versions()}
    return about | {"spikes": spikes, "sizes": sizes, "apl": apl, "traces": traces, "units": units}


def _trace(monitor: Any, variable: str, trials: int) -> Trace:
    cells = np.array(monitor.record)
    values = np.asarray(getattr(monitor, f"{variable}_")).T.reshape(trials, -1, len(cells))
    values = values.astype(np.result_type(values, np.float32))  # a copy, which can hold NaN
    if monitor.when in ("start", "before_start"):  # which sees what the step before left
        values = np.roll(values, -1, axis=1)
        values[:, -1] = np.nan
    return Trace(cells, values)
