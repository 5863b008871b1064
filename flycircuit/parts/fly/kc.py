"""The Kenyon cell (KC): an escape-rate neuron, whose spikes are a soft winner-take-all.

It filters its input into u, which estimates <x, w>, and fires with a hazard exponential in u + b.
Inhibition is common to all KCs and cancels from their ratios, so each one's share of the spikes is
softmax((u + b) / T), which is eq. 5 of SoftHash. docs/model.md explains the rate twin.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.parts.fly.kc_twin import integrate, noisy_hazards
from flycircuit.parts.part import Neuron, Parameter

EQUATIONS = """
du/dt = -u / tau                                          : 1
dadaptation/dt = -adaptation / adaptation_tau             : 1
v = u + bias_scale * b - theta - adaptation - inhibition  : 1
hazard = alive * released * rho * exp(clip(v/T, -60, 20)) : Hz
# The KC fires when its hazard has used up an exponential wait: one random number a spike.
# The factor after the hazard makes up for the second spike that a step cannot hold.
dwait/dt = -hazard * (1 + hazard * dt / 2)                : 1
theta                                                     : 1 (constant)
adaptation_step                                           : 1 (constant)
bias_scale                                                : 1 (shared, constant)
T                                                         : 1 (shared, constant)
rho                                                       : Hz (shared, constant)
tau                                                       : second (shared, constant)
adaptation_tau                                            : second (shared, constant)
"""

# An upward swing of the input noise gives an adapting KC one chance to fire. This is how long a
# swing lasts, as a share of tau: fitted to the spikes of `fly`, on the odd-numbered odours.
SWING = 0.35


def expected_spikes(
    values: Mapping[str, Any],
    drive: tuple[np.ndarray, np.ndarray],
    apl: tuple[float, float, float],
    timing: tuple[int, int, int, int],
) -> np.ndarray:
    """The rate twin: trials × KCs, from the mean and variance of u, whose row 0 is the baseline."""
    kc = {name[3:]: value for name, value in values.items() if name.startswith("KC.")}
    dt, temperature, (means, variances), (start, rest, apl_tau) = values["dt"], kc["T"], drive, apl
    adaptation = kc["adaptation_step"] / temperature
    window = dt + SWING * kc["tau"] * -np.expm1(-adaptation)
    offsets = np.where(kc["alive"], kc["bias_scale"] * kc["b"] - kc["theta"], -1e20)
    # APL's level is followed as the inhibition of a typical KC, which sets the length of a stride.
    strength = values["APL_KC.strength"] / temperature
    typical = float(strength.mean())
    constant = offsets / temperature + np.log(kc["rho"] * window)
    cells = constant, dt / window, adaptation, strength / (typical or 1), values["KC_APL.charge"]
    return integrate(
        np.multiply(means, 1 / temperature, dtype=np.float32),
        np.multiply(variances, temperature**-2, dtype=np.float32),
        timing,
        (dt / kc["tau"], dt / kc["adaptation_tau"], dt / apl_tau),
        np.array(cells, np.float32),
        (typical * start, typical * rest, typical),
        noisy_hazards(),
    )


KC = Neuron(
    EQUATIONS,
    threshold="wait < 0",
    reset="adaptation += adaptation_step; wait = -log(keyed_uniform(key, -1 - i, step))",
    start="wait = -log(keyed_uniform(key, -1 - i, -1))",
    parameters={
        "threshold": Parameter(unit="1"),
        "adaptation_scale": Parameter(1.0, least=0),
        "bias_outside_temperature": Parameter(unit="boolean"),
    },
    constants={
        "theta": "kc.threshold",
        "adaptation_step": "regime.adaptation * kc.adaptation_scale",
        "bias_scale": "learning.temperature if kc.bias_outside_temperature else 1.0",
        "T": "regime.temperature",
        "rho": "regime.rho",
        "tau": "regime.tau",
        "adaptation_tau": "regime.adaptation_tau",
    },
    twin=expected_spikes,
    precision="single",
    declares=["subtracts_threshold"],
    name="built-in KC",
    citation="Nessler, Pfeiffer, Buesing & Maass 2013, PLoS Comput Biol 9:e1003037",
)
