"""The Kenyon cell (KC): an escape-rate neuron, whose spikes are a soft winner-take-all.

It filters its input into u, which estimates <x, w>, and fires with a hazard exponential in u + b.
Inhibition is common to all KCs and cancels from their ratios, so each one's share of the spikes is
softmax((u + b) / T), which is eq. 5 of SoftHash. experiments/checks/ explains the twin.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.parts.fly.kc_twin import CLASSES, integrate, noisy_hazards, stride_rates
from flycircuit.parts.part import Neuron, Parameter
from flycircuit.parts.twin import Drive, Twin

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
# swing lasts, as a share of tau.
_STEADY_SWING = 0.35  # fitted to the spikes of `fly`, on the odd-numbered odours
_SWING = 0.95  # in time. It and its power of 1.5 were fitted to the spikes of `fly` and `adult`.
# Under regular PNs, slow adaptation counts for more, and the noise's skew for less. Both weights
# were fitted to the spikes of `adult`'s single KCs.
_LASTING, _SHORTER_TAIL = 2.0, 1.6


def expected_spikes(
    values: Mapping[str, Any],
    drive: tuple[np.ndarray, np.ndarray],
    apl: tuple[float, float, float],
    timing: tuple[int, int, int, int],
) -> np.ndarray:
    """Return trials × KCs for steady rows, from the mean and variance of u. Row 0 is at rest."""
    kc = {name[3:]: value for name, value in values.items() if name.startswith("KC.")}
    dt, temperature, (means, variances), (start, rest, apl_tau) = values["dt"], kc["T"], drive, apl
    adaptation = kc["adaptation_step"] / temperature
    window = dt + _STEADY_SWING * kc["tau"] * -np.expm1(-adaptation)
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


class KcTwin(Twin):
    """Follows each KC's chance of having fired n times, and the adaptation that it then carries."""

    steady = staticmethod(expected_spikes)
    inputs = ("inhibition",)

    def start(self) -> None:
        self._shares, self._adaptation = np.zeros((2, len(self.alive), CLASSES), np.float32)
        self._shares[:, 0] = 1

    def look_ahead(self, traces: Drive, u: Drive) -> None:
        """Work out how long each KC's upward swings last, of which each gives one spike.

        They are shorter where the PNs are more regular than Poisson ones. And a spike uses one up
        only if its adaptation is large against the noise, or so slow that it adds up.
        """
        dt, adaptation = self.values["dt"], self.adaptation_step / self.T
        poisson = np.vdot(traces.mean, traces.mean) * self.values["PN_KC.jump"] / 2
        fano = np.vdot(np.abs(traces.mean), traces.variance) / poisson if poisson else 0.0
        slowness = np.maximum(1 - 10 * self.tau / self.adaptation_tau, 0)
        regular_and_slow = slowness * max(1 - fano, 0) ** 2
        lasting = 1 + _LASTING * regular_and_slow
        self._tail = np.float32(np.exp(-_SHORTER_TAIL * regular_and_slow))
        used_up = -np.expm1(-lasting * adaptation / (1 + np.sqrt(u.variance.max(axis=0)) / self.T))
        window = dt + _SWING * self.tau * min(fano, 1) ** 1.5 * used_up
        offsets = np.where(self.alive, self.bias_scale * self.b - self.theta, -1e20)
        constant = offsets / self.T + np.log(self.rho * window)
        self._cells = tuple(np.array([constant, dt / window, adaptation], np.float32))
        self._kept, self._coldness = 1 - dt / self.adaptation_tau, 1 / self.T

    def step(self, dt: float) -> np.ndarray:
        steps, drive = dt / self.values["dt"], (self.u, self.u_variance, self._tail * self.u_skew)
        constants = steps, dt, self._kept**steps, self._coldness
        state = self._shares, self._adaptation
        inhibition = np.asarray(self.inhibition, np.float32)
        return stride_rates(drive, inhibition, self._cells, *state, constants, noisy_hazards())


KC = Neuron(
    EQUATIONS,
    threshold="wait < 0",
    reset="adaptation += adaptation_step; wait = -log(keyed_uniform(key, -1 - i, step))",
    start="wait = -log(keyed_uniform(key, -1 - i, -1))",
    parameters={
        "threshold": Parameter(unit="1"),
        "adaptation_scale": Parameter(1.0, least=0),
        "bias_outside_temperature": Parameter(False),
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
    twin=KcTwin,
    precision="single",
    declares=["subtracts_threshold", "keeps_order"],
    name="built-in KC",
    citation="Nessler, Pfeiffer, Buesing & Maass 2013, PLoS Comput Biol 9:e1003037",
)

# At a step that is shorter than simulation.kc_refractory, the KC needs that period spelt out.
REFRACTORY_KC = KC.replace(
    equations=f"{EQUATIONS}shortest_interval : second (shared, constant)",
    refractory="shortest_interval",
    constants={
        **KC.constants,
        "shortest_interval": "round(simulation.kc_refractory / simulation.dt) * simulation.dt",
    },
    precision="single",
    name="built-in KC with a refractory period",
)
