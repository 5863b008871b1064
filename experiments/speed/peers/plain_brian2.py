"""Compile a job as one run of Brian2's own standalone device: `plain_brian2.py FOLDER`.

`fly` and its integrate-and-fire variant are written here as an expert would: in float32, with APL
as a linked variable. Any other circuit is the network that `build_network` gives.
"""

import pickle
import sys
from pathlib import Path

import brian2 as b2
import numpy as np
from brian2 import ms

from flycircuit import Model, build_network
from flycircuit.stimuli.rows import activity

ESCAPE_RATE = """
da/dt = -a / (200 * ms) : 1
used = exp(clip((u - a - level - theta) / T, -60, 20)) / 10 : 1
dwait/dt = -used * (1 + used / 2) / ms : 1
theta : 1 (shared, constant)
T : 1 (shared, constant)
"""
INTEGRATE_AND_FIRE = "dv/dt = (u - level - v) / (10 * ms) : 1 (unless refractory)"


def fly(
    model: Model, rows: np.ndarray, lif: bool
) -> tuple[b2.Network, b2.NeuronGroup, b2.Quantity]:
    b2.defaultclock.dt, trial = 1 * ms, 700 * ms
    chances = np.full((len(rows), 7, 120), 0.0046)
    chances[:, 2:] = 0.165 * activity(model.circuit, rows)[:, None]
    pn = b2.NeuronGroup(120, "chance : 1", threshold="rand() < chance")
    pn.namespace["table"] = b2.TimedArray(chances.reshape(-1, 120), dt=100 * ms)
    pn.run_regularly("chance = table(t, i)", dt=100 * ms)
    common = "du/dt = -u / (50 * ms) : 1\nlevel : 1 (linked)\n"
    if lif:
        spiking = {"threshold": "v > 1", "reset": "v = 0", "refractory": 2 * ms}
        kc = b2.NeuronGroup(2000, common + INTEGRATE_AND_FIRE, "euler", **spiking)
        kc.run_regularly("u = 0; v = 0", dt=trial)
    else:
        spiking = {"threshold": "wait < 0", "reset": "a += 0.12; wait = -log(1 - rand())"}
        kc = b2.NeuronGroup(2000, common + ESCAPE_RATE, "euler", **spiking)
        kc.theta, kc.T = 1.15, 0.03
        kc.run_regularly("u = 0; a = 0; wait = -log(1 - rand())", dt=trial)
    apl = b2.NeuronGroup(1, "dlevel/dt = -level / (100 * ms) : 1", "euler", order=1)
    apl.run_regularly("level = 0", dt=trial)
    kc.level = b2.linked_var(apl, "level")
    pn_kc = b2.Synapses(pn, kc, on_pre=f"u_post += {6**-0.5 / (165 * 0.05)}", delay=0 * ms)
    pn_kc.connect(**dict(zip("ij", np.nonzero(model.weights.T), strict=True)))
    kc_apl = b2.Synapses(kc, apl, on_pre="level_post += 0.004", delay=0 * ms)
    kc_apl.connect()
    return b2.Network(pn, kc, apl, pn_kc, kc_apl), kc, trial


def build(folder: Path) -> None:
    name, model, rows, learn = pickle.loads((folder / "job.pickle").read_bytes())
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.core.default_float_dtype = np.float32
    b2.prefs.codegen.cpp.extra_compile_args_gcc.remove("-fno-finite-math-only")  # as ours has it
    b2.prefs.devices.cpp_standalone.extra_make_args_unix = ["-j2"]
    np.seterr(over="ignore")  # Brian2's own check of float32 results overflows
    b2.seed(0)
    if name in ("fly", "integrate-and-fire"):
        network, kc, trial = fly(model, rows, name != "fly")
    else:
        built = build_network(model, rows, learn=learn)
        network, kc, trial = built.network, built.KC, built.trial_duration
    spikes = b2.SpikeMonitor(kc)
    network.add(spikes)
    network.run(len(rows) * trial, namespace={})
    b2.device.build(str(folder / "project"), run=False)
    count = b2.device.get_array_filename(spikes.variables["N"])
    (folder / "count.txt").write_text(f"project/results/{count}")


if __name__ == "__main__":
    build(Path(sys.argv[1]))
