"""`fly` and the manual's five changes to it, in plain Brian2: `by_hand.py CHANGE FOLDER`.

It shares only its inputs with flycircuit: the PNs' rates, the weights and the random numbers.
"""

import sys
from pathlib import Path

import brian2 as b2
import numpy as np
from brian2 import Hz, ms, mV, nS, pF

from flycircuit.spiking.brian_objects import keyed_uniform

b2.prefs.codegen.target = "numpy"
b2.defaultclock.dt = 1 * ms
change, folder = sys.argv[1], Path(sys.argv[2])
given = np.load(folder / "given.npz")
n_kc, n_pn = given["weights"].shape
INPUT = "du/dt = -u / (50 * ms) : 1\ninhibition : 1\n"


def kenyon_cells():
    if change == "lif":
        model = "dv/dt = (u - inhibition - v) / (10 * ms) : 1 (unless refractory)"
        return b2.NeuronGroup(
            n_kc, INPUT + model, "euler", threshold="v > 1", reset="v = 0", refractory=2 * ms
        )
    if change == "conductance":
        model = """
        dv/dt = (leak + excitation + shunt) / (10 * pF) : volt
        leak = 0.5 * nS * (-60 * mV - v) : amp
        excitation = 0.25 * nS * u * -v : amp
        shunt = (0.2 * nS * inhibition + g_a) * (-75 * mV - v) : amp
        dg_a/dt = -g_a / (200 * ms) : siemens
        """
        reset = "v = -60 * mV; g_a += 0.05 * nS"
        cells = b2.NeuronGroup(n_kc, INPUT + model, "euler", threshold="v > -40 * mV", reset=reset)
        cells.v = -60 * mV
        return cells
    model = """
    da/dt = -a / (200 * ms) : 1
    rate = 100 * Hz * exp(clip((u - 1.15 - a - inhibition) / 0.03, -60, 20)) : Hz
    dwait/dt = -rate * (1 + rate * dt / 2) : 1
    """
    reset = "a += 0.12; wait = -log(random(key, -1 - i, t_in_timesteps))"
    return b2.NeuronGroup(n_kc, INPUT + model, "euler", threshold="wait < 0", reset=reset)


pn = b2.NeuronGroup(
    n_pn, "rate_now : Hz", threshold="random(key, i, t_in_timesteps) < rate_now * dt"
)
kc = kenyon_cells()
if change == "spiking_apl":
    model = """
    dcharge/dt = -charge / (100 * ms) : 1
    dv/dt = (charge - v) / (20 * ms) : 1
    dlevel/dt = -level / (50 * ms) : 1
    """
    apl = b2.NeuronGroup(1, model, "euler", threshold="v > 0.05", reset="v = 0; level += 0.03")
    kc_apl = b2.Synapses(kc, apl, on_pre="charge_post += 0.004")
else:
    apl = b2.NeuronGroup(1, "dlevel/dt = -level / (100 * ms) : 1", "euler")
    kc_apl = b2.Synapses(kc, apl, on_pre="level_post += 0.004")
apl_kc = b2.Synapses(apl, kc, "inhibition_post = level_pre : 1 (summed)")
kc_apl.connect()
apl_kc.connect()

DELIVER = "u_post += w / (165 * Hz * 50 * ms)\n"
if change == "stdp":
    pn_kc = b2.Synapses(
        pn,
        kc,
        """
        w : 1
        dapre/dt = -apre / (20 * ms) : 1 (event-driven)
        dapost/dt = -apost / (20 * ms) : 1 (event-driven)
        """,
        on_pre=DELIVER + "apre += 0.002; w = clip(w - apost, 0, 1)",
        on_post="apost += 0.0021; w = clip(w + apre, 0, 1)",
    )
else:
    pn_kc = b2.Synapses(pn, kc, "w : 1", on_pre=DELIVER)
post, pre = np.nonzero(given["weights"])
pn_kc.connect(i=pre, j=post)

monitors = {"KC": b2.SpikeMonitor(kc)}
network = b2.Network(pn, kc, apl, pn_kc, kc_apl, apl_kc)
if change == "spiking_apl":
    monitors["APL"] = b2.SpikeMonitor(apl)
if change == "downstream":
    model = "dv/dt = -v / (50 * ms) : volt"
    out = b2.NeuronGroup(20, model, "euler", threshold="v > 10 * mV", reset="v = 0 * mV")
    kc_out = b2.Synapses(kc, out, on_pre="v_post += 3 * mV")
    kc_out.connect(i=given["KC_OUT"].nonzero()[1], j=given["KC_OUT"].nonzero()[0])
    network.add(out, kc_out)
    monitors["OUT"] = b2.SpikeMonitor(out)
network.add(*monitors.values())
network.store()

w, counts = given["weights"][post, pre], {name: [] for name in monitors}
for rates, key in zip(given["rates"], given["keys"], strict=True):
    network.restore()
    names = {"random": keyed_uniform, "key": key, "nS": nS, "pF": pF}
    pn_kc.w = w
    if "wait" in kc.variables:
        kc.wait = -np.log(keyed_uniform.pyfunc(key, -1 - np.arange(n_kc), -1))
    for rate, duration in ((4.6, 200 * ms), (rates, 500 * ms)):
        pn.rate_now = rate * Hz
        network.run(duration, namespace=names)
    w = np.array(pn_kc.w)
    for name, monitor in monitors.items():
        counts[name].append(np.array(monitor.count))

weights = np.zeros((n_kc, n_pn))
weights[post, pre] = w
np.savez(folder / "found.npz", weights=weights, **counts)
