"""A projection neuron (PN) with the receptor neurons that feed it.

The receptors follow the odour and adapt. The PN saturates as in Olsen et al., is inhibited and
excited by the other glomeruli, and weakens as its synapses depress. Its intervals are a dead time
and then an exponential wait, so that they have any coefficient of variation from 0 to 1. Its
spontaneous rate drifts, and its response is a little stronger in some trials than in others.

Unless input.transform is "receptors" or "calcium", x is the PN's own activity, and only the spikes
are made.
"""

from typing import Any

import numpy as np

from flycircuit.parts.part import Neuron, Parameter, Population, Projection, Rule
from flycircuit.parts.twin import LowPass, Twin
from flycircuit.support.errors import FlycircuitError

# One graded local neuron (LN) stands for all those of the antennal lobe. It follows the mean
# excitation of the receptors, and inhibits every PN, as `lateral`. It also excites every PN, as
# `spillover`, so that a PN answers even odours that its own receptors do not.
_CITATION = "Olsen, Bhandawat & Wilson 2010, Neuron 66:287"

LN = Population(
    Neuron(
        """
        dlevel/dt = (alive * excitation - level) / tau : Hz
        excitation                                     : Hz
        """,
        parameters={"tau": Parameter("50 ms", above=0)},
        precision="single",
    ),
    name="local neuron",
    citation=_CITATION,
)
PN_LN = Projection(
    "PN",
    "LN",
    Rule(
        "excitation_post = w * gain_pre * clip(x_pre - resting_pre, 0, inf) / N_pre : Hz (summed)",
        precision="single",
    ),
    name="receptors to local neuron",
    citation=_CITATION,
)
LN_PN = Projection(
    "LN",
    "PN",
    Rule(
        """
        lateral_post = w * level_pre        : Hz (summed)
        spillover_post = spread * level_pre : Hz (summed)
        """,
        parameters={"spread": Parameter(0.0, least=0)},
        adds={"PN": Neuron("lateral : Hz\nspillover : Hz")},
        precision="single",
    ),
    name="lateral inhibition",
    citation=f"{_CITATION}; Olsen, Bhandawat & Wilson 2007, Neuron 54:89",
)

EQUATIONS = """
dreceptor/dt = (gain * (x - resting) - receptor) / receptor_tau  : Hz
dadapted/dt = (receptor - adapted) / adaptation_tau              : Hz
drive = receptor - adaptation * adapted + spillover              : Hz
up = clip(drive / half, 0, inf)                                  : 1
down = clip(-drive / silencing, 0, inf)                          : 1
across = clip(lateral / half, 0, inf)                            : 1
total = 1 + up * sqrt(up) + down + across * sqrt(across)         : 1
evoked = up * sqrt(up) / total                                   : 1
ddepleted/dt = (evoked - depleted) / depression_tau              : 1
modelled = (1 + vigour) * evoked / (1 + depression * depleted) + swing * resting / total : 1
# The PN fires when its rate has used up an interval, whose mean is 1.
dwait/dt = -gain * (transforms * modelled + (1 - transforms) * x) : 1
swing                                                            : 1
vigour                                                           : 1
transforms                                                       : 1 (shared, constant)
replays                                                          : boolean (shared, constant)
"""
_SWING = "swing = exp(drift * randn() - drift**2 / 2)"  # log-normal, with a mean of 1


class PnTwin(Twin):
    """The PNs' mean rates and noise, with the local neuron that links them."""

    covers = (LN, PN_LN, LN_PN)

    def start(self) -> None:
        dt = self.values["dt"]
        self._receptor = LowPass(self.receptor_tau, dt)
        self._adapted = LowPass(self.adaptation_tau, dt)
        self._depleted = LowPass(self.depression_tau, dt)
        self._filter_tau = 1 / (self.gain * self.values["PN_KC.jump"])
        self._spikes = LowPass(self._filter_tau, dt)
        self._local_neuron = LowPass(self.values.get("LN.tau", dt), dt)

    def follow(self, x: np.ndarray) -> np.ndarray:
        self._slow_variance = np.zeros((len(x), 1))
        if not self.transforms:
            return self.gain * x
        changes = self.gain * (x - self.resting)
        receptor = self._receptor(changes)
        lateral, spillover = self._lateral_input(changes)
        drive = receptor - self.adaptation * self._adapted(receptor) + spillover
        up, across = np.maximum(drive / self.half, 0), np.maximum(lateral / self.half, 0)
        excited = up * np.sqrt(up)
        total = 1 + excited + np.maximum(-drive / self.silencing, 0) + across * np.sqrt(across)
        evoked = excited / total / (1 + self.depression * self._depleted(excited / total))
        resting = self.resting / total
        self._slow_variance = np.square(resting) * np.float32(np.expm1(self.drift**2))
        self._slow_variance += np.square(self.variability * evoked)
        return self.gain * (evoked + resting)

    def trace_noise(self, rates: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        in_one_tau = self._spikes(rates * self._filter_tau)[steps].clip(1e-6).astype(float)
        variance, skew = _cumulants(in_one_tau, self.irregularity)
        jump = self.values["PN_KC.jump"]
        return variance * jump**2 + self._slow_variance[steps] * self.alive, skew * jump**3

    def _lateral_input(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `lateral` and `spillover`, from the receptors' changes in Hz."""
        values = self.values
        inward, outward, alive = values["PN_LN.w"], values["LN_PN.w"], values["LN.alive"]
        if not (len(alive) == 1 and np.size(inward) == np.size(outward) == changes.shape[1]):
            raise FlycircuitError(
                "the rate twin has one local neuron that meets every PN; set ln.count, "
                "pn_ln.probability and ln_pn.probability to 1, or use the spiking engine"
            )
        excitation = alive * (np.ravel(inward) * np.maximum(changes, 0)).mean(axis=1, keepdims=True)
        level = self._local_neuron(excitation)
        return np.ravel(outward).astype(np.float32) * level, values["LN_PN.spread"] * level


def _cumulants(spikes: np.ndarray, cv: Any) -> tuple[np.ndarray, np.ndarray]:
    """The second and third cumulants of a filtered renewal process, with `spikes` in one tau."""
    # L / (1 - L), where L is the Laplace transform of the interval at 1 / tau and at 2 / tau.
    once, twice = (
        1 / (np.exp(np.minimum((1 - cv) * s, 50)) * (1 + cv * s) - 1)
        for s in (1 / spikes, 2 / spikes)
    )
    variance = (spikes * (once + 0.5 - spikes)).clip(0)
    moment = spikes * (once + twice * (1 + 2 * once) + 1 / 3)
    return variance, moment - spikes * (3 * variance + spikes * spikes)


DYNAMIC_PN = Neuron(
    EQUATIONS,
    threshold="(replays and x > 0) or (not replays and wait < 0)",
    reset="wait += 1 - irregularity - irregularity * log(rand())",
    events={
        "wander": ("rand() < dt / drift_tau", _SWING),
        "vary": ("step == 0", "vigour = variability * randn()"),
    },
    # A trial begins at a random point of a long train of spikes.
    start=f"""
    {_SWING}
    wait = rand()
    wait += int(wait > 1 - irregularity) * (1 - irregularity - irregularity * log(rand()) - wait)
    """,
    parameters={
        "receptor_tau": Parameter("50 ms", above=0),
        "adaptation": Parameter(0.0, least=0, most=1),
        "adaptation_tau": Parameter("500 ms", above=0),
        "half": Parameter("12 Hz", above=0),
        "silencing": Parameter("10 Hz", above=0),
        "depression": Parameter(0.0, least=0),
        "depression_tau": Parameter("500 ms", above=0),
        "irregularity": Parameter(1.0, least=0, most=1),
        "variability": Parameter(0.0, least=0, most=0.25),
        "drift": Parameter(0.0, least=0, most=1.5),
        "drift_tau": Parameter("1 s", above=0),
    },
    constants={
        "transforms": "1.0 * (input.transform == 'receptors')",
        "replays": "trials.replayed",
    },
    twin=PnTwin,
    precision="single",
    declares=["replays_spikes"],
    name="dynamic PN",
    citation="Olsen, Bhandawat & Wilson 2010, Neuron 66:287; Nagel, Hong & Wilson 2015, "
    "Nat Neurosci 18:56",
)
