"""A projection neuron (PN) with the receptor neurons that feed it.

The receptors follow the odour and adapt. The PN saturates as in Olsen et al., is inhibited and
excited by the other glomeruli, and weakens as its synapses depress. Its intervals are a dead time
and then an exponential wait, so that they have any coefficient of variation from 0 to 1. Its
spontaneous rate drifts, and its response is a little stronger in some trials than in others.

Unless input.transform is "receptors", x is the PN's own activity, and only the spikes are made.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.parts.adult.in_time import Filters, InTime, Statistics
from flycircuit.parts.part import Neuron, Parameter, Population, Projection, Rule
from flycircuit.support.errors import FlycircuitError

# -- Lateral input in the antennal lobe: one graded local neuron (LN) stands for them all.
#
# It follows the mean excitation of the receptors. It inhibits every PN, as `lateral`. It also
# excites
# every PN, as `spillover`, so that a PN answers even odours that its own receptors do not.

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


def lateral_input(
    values: Mapping[str, Any], changes: np.ndarray, filters: Filters
) -> tuple[np.ndarray, np.ndarray]:
    """The twin of all three: `lateral` and `spillover`, from the receptors' changes in Hz."""
    inward, outward, alive = values["PN_LN.w"], values["LN_PN.w"], values["LN.alive"]
    if not (len(alive) == 1 and np.size(inward) == np.size(outward) == changes.shape[1]):
        raise FlycircuitError(
            "the rate twin has one local neuron that meets every PN; set ln.count, "
            "pn_ln.probability and ln_pn.probability to 1, or use the spiking engine"
        )
    excitation = alive * (np.ravel(inward) * changes.clip(0)).mean(axis=1, keepdims=True)
    level = filters.low_pass("LN.level", excitation, values["LN.tau"])
    return np.ravel(outward).astype(np.float32) * level, values["LN_PN.spread"] * level


# -- A projection neuron (PN) with the receptor neurons that feed it.
#
# The receptors follow the odour and adapt. The PN saturates as in Olsen et al., is inhibited and
# excited by the other glomeruli, and weakens as its synapses depress. Its intervals are a dead time
# and then an exponential wait, so that they have any coefficient of variation from 0 to 1. Its
# spontaneous rate drifts, and its response is a little stronger in some trials than in others.
#
# Unless input.transform is "receptors", x is the PN's own activity, and only the spikes are made.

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


def follow(values: Mapping[str, Any], x: np.ndarray, filters: Filters) -> Statistics:
    """The rate twin: each PN's mean rate in Hz and the noise of its trace, steps × PNs."""
    pn = {name[3:]: value for name, value in values.items() if name.startswith("PN.")}
    activity, slow = x, np.zeros((len(x), 1))
    if pn["transforms"]:
        changes = pn["gain"] * (x - pn["resting"])
        receptor = filters.low_pass("PN.receptor", changes, pn["receptor_tau"])
        adapted = filters.low_pass("PN.adapted", receptor, pn["adaptation_tau"])
        lateral, spillover = lateral_input(values, changes, filters)
        drive = receptor - pn["adaptation"] * adapted + spillover
        up = (drive / pn["half"]).clip(0)
        across = (lateral / pn["half"]).clip(0)
        excited = up * np.sqrt(up)
        total = 1 + excited + (-drive / pn["silencing"]).clip(0) + across * np.sqrt(across)
        depleted = filters.low_pass("PN.depleted", excited / total, pn["depression_tau"])
        resting = pn["resting"] / total
        evoked = excited / total / (1 + pn["depression"] * depleted)
        activity = evoked + resting
        slow = np.square(resting) * np.float32(np.expm1(pn["drift"] ** 2))
        slow += np.square(pn["variability"] * evoked)
    rates, tau = pn["gain"] * activity * pn["alive"], values["KC.tau"]

    in_one_tau = filters.low_pass("PN.spikes", rates * tau, tau)

    def noise(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        variance, skew = _cumulants(in_one_tau[steps].clip(1e-6).astype(float), pn["irregularity"])
        jump = values["PN_KC.jump"]
        return variance * jump**2 + slow[steps] * pn["alive"], skew * jump**3

    return rates, noise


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
    twin=InTime(follow, covers=(LN, PN_LN, LN_PN)),
    precision="single",
    declares=["replays_spikes"],
    name="dynamic PN",
    citation="Olsen, Bhandawat & Wilson 2010, Neuron 66:287; Nagel, Hong & Wilson 2015, "
    "Nat Neurosci 18:56",
)
