"""Run a network of test_against_brian2.py in plain Brian2: `plain_brian2.py FOLDER`.

It imports nothing of flycircuit. Its clock never runs back, and it begins each trial by hand.
"""

import pickle
import sys
from pathlib import Path

import brian2 as b2
import numpy as np

folder = Path(sys.argv[1])
case = pickle.loads((folder / "case.pickle").read_bytes())
b2.prefs.codegen.target = "numpy"
b2.defaultclock.dt = dt = case["dt"] * b2.second
steps, onset = case["steps"], case["onset"]
CLOCK = {
    "now": f"((t_in_timesteps % {steps} - {onset}) * dt)",
    "smooth": "(t - onset)",
    "onset": "onset",
}


def text(lines):
    return "\n".join(lines).format(**CLOCK)


def equations(part):
    flags = {name: "" if name in part["learned"] else "(constant)" for name in part["parameters"]}
    declared = [f"{name} : {unit} {flags[name]}" for name, (_, unit) in part["parameters"].items()]
    defined = text(part["equations"])
    return "\n".join([defined, *(d for d in declared if f"d{d.split()[0]}/dt" not in defined)])


def population(name, part):
    cells = b2.NeuronGroup(
        part["size"],
        equations(part),
        method=part["method"],
        threshold=text(part["threshold"]).replace("\n", " ") or None,
        reset=text(part["reset"]) or None,
        refractory=part["refractory"] or False,
        events={event: text([test]) for event, (test, _) in part["events"].items()},
        name=name,
    )
    for event, (_, action) in part["events"].items():
        cells.run_on_event(event, text([action]))
    if part["each_step"]:
        cells.run_regularly(text(part["each_step"]), when="after_resets", order=1)
    return cells


def projection(name, part):
    synapses = b2.Synapses(
        *(groups[end] for end in part["ends"]),
        equations(part),
        method=part["method"],
        on_pre=text(part["on_pre"]) or None,
        on_post=text(part["on_post"]) or None,
        delay=part["delay"] * b2.second if part["delay"] else None,
        name=name,
    )
    sources, targets = np.nonzero(part["wiring"].T)
    synapses.connect(i=sources, j=targets)
    return synapses


def begin(group, part, names):
    """Set all that is neither learned nor a parameter to 0, and run the part's start."""
    for name, equation in group.equations.items():
        if equation.type != "subexpression" and name not in (*part["parameters"], *part["learned"]):
            group.variables[name].set_value(
                -1e4 if name == "lastspike" else name == "not_refractory"
            )
    if part["delay"] and group.pre.queue is not None:  # spikes on their way are dropped
        group.pre.queue._restore_from_full_state(None)
    if "lastupdate" in group.variables:
        for name in set(group.event_driven.diff_eq_names) - set(part["learned"]):
            group.variables[name].set_value(0)
        group.variables["lastupdate"].set_value(float(network.t))
    for statement in text(part["start"]).splitlines():
        name, value = statement.split(" = ")
        group.state(name).set_item(slice(None), value, namespace=names)


pn_steps, pns = np.nonzero(case["raster"])
groups = {"PN": b2.SpikeGeneratorGroup(case["raster"].shape[1], pns, pn_steps * dt, name="PN")}
for name, part in case["parts"].items():
    groups[name] = (projection if part["ends"] else population)(name, part)
    for parameter, (value, _) in part["parameters"].items():
        groups[name].variables[parameter].set_value(value)
spikes = {name: b2.SpikeMonitor(groups[name]) for name in ("KC", "OUT")}
traces = {
    name: b2.StateMonitor(groups[name.split(".")[0]], name.split(".")[1], cells, when="end")
    for name, cells in case["traces"].items()
}
network = b2.Network(*groups.values(), *spikes.values(), *traces.values())
for trial in range(len(case["raster"]) // steps):
    names = {"onset": (trial * steps + onset) * dt}
    for name, part in case["parts"].items() if trial == 0 or not case["carry"] else ():
        begin(groups[name], part, names)
    network.run(steps * dt, namespace=names)

found = {name: np.array([own.t[:] / dt, own.i[:]]).round() for name, own in spikes.items()}
found |= {name: own.variables[name.split(".")[1]].get_value() for name, own in traces.items()}
np.savez(folder / "found.npz", **found)
