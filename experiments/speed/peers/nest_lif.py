"""`fly` with integrate-and-fire KCs in NEST: `nest_lif.py FOLDER` prints its seconds and spikes.

NEST is spared the drawing of the PNs' spikes, and all but the simulation itself goes untimed.
"""

import pickle
import sys
import time
from pathlib import Path

import nest
import numpy as np

from flycircuit.stimuli.rows import activity


def as_euler(tau: float) -> float:
    """NEST integrates exactly. This time constant decays as `tau` does in Euler steps of 1 ms."""
    return -1 / np.log(1 - 1 / tau)


def run(folder: Path) -> tuple[float, int]:
    _, model, rows, _ = pickle.loads((folder / "job.pickle").read_bytes())
    nest.set(resolution=1.0, local_num_threads=1)
    tau_m, tau, apl_tau = map(as_euler, (10, 50, 100))
    # With a resistance of 1 GΩ, a current in pA is the drive u, and a voltage in mV is v.
    cell = {"E_L": 0.0, "V_m": 0.0, "V_reset": 0.0, "V_th": 1.0, "t_ref": 1.0, "C_m": tau_m}
    kcs = nest.Create(
        "iaf_psc_exp", 2000, cell | {"tau_m": tau_m, "tau_syn_ex": tau, "tau_syn_in": apl_tau}
    )
    pns, generator = nest.Create("spike_generator", 120), np.random.default_rng(0)
    for pn, evoked, weights in zip(
        pns, activity(model.circuit, rows).T, model.weights.T, strict=True
    ):
        chances = np.where(np.arange(700) < 200, 0.0046, 0.165 * evoked[:, None]).ravel()
        pn.spike_times = 1.0 + np.flatnonzero(generator.random(len(chances)) < chances)
        jump = 6**-0.5 / (165 * 0.05) * 50 / tau
        nest.Connect(pn, kcs[np.flatnonzero(weights).tolist()], syn_spec={"weight": jump})
    # APL is linear, so it can relay the KCs' spikes to a slow inhibitory current in each.
    apl, recorder = nest.Create("parrot_neuron"), nest.Create("spike_recorder")
    nest.Connect(kcs, apl)
    nest.Connect(apl, kcs, syn_spec={"weight": -0.004 * 100 / apl_tau})
    nest.Connect(kcs, recorder)
    start = time.process_time()
    nest.Simulate(700.0 * len(rows))
    return time.process_time() - start, recorder.n_events


if __name__ == "__main__":
    print(*run(Path(sys.argv[1])))
