"""A mushroom body output neuron (MBON), whose KC synapses depress when dopamine follows them."""

from flycircuit.parts.parameter import Parameter
from flycircuit.parts.part import Neuron, Rule

# It sums its input, and fires `gain` spikes for each KC spike at a naive synapse. Dopamine comes
# as a train of pulses, whose first step in each trial is in the table `dopamine`.
MBON = Neuron(
    """
    dcurrent/dt = -current / tau          : 1
    dv/dt = current / tau                 : 1
    first = int(dopamine(trial * second)) : integer (shared)
    since = step - first                  : integer (shared)
    period                                : integer (shared, constant)
    """,
    threshold="v >= 1",
    reset="v -= 1",
    events={"pulse": ("since >= 0 and since < pulses * period and since % period == 0", "")},
    parameters={
        "tau": Parameter(unit="ms", above=0),
        "pulses": Parameter(unit="integer", least=1, most=1000),
        "period": Parameter(unit="ms", above=0),
    },
    constants={"period": "round(mbon.period / simulation.dt)"},
    name="built-in MBON",
    citation="Hige, Aso, Modi, Rubin & Turner 2015, Neuron 88:985",
)

# A KC's spikes leave a trace at its synapse, and each pulse depresses the synapse by that trace.
DEPRESSION = Rule(
    """
    deligibility/dt = -eligibility / tau_eligibility : 1 (clock-driven)
    tau_eligibility                                  : second (shared, constant)
    """,
    on_pre={"spike": "current_post += gain * w; eligibility += 1"},
    on_post="w *= exp(-depression * eligibility)",
    on_event={"post": "pulse"},
    parameters={
        "gain": Parameter(unit="1", least=0),
        "eligibility_tau": Parameter(unit="ms", above=0),
        "depression": Parameter(unit="1", least=0),
    },
    constants={"tau_eligibility": "mbon.eligibility_tau"},
    name="built-in MBON's rule",
    citation=MBON.citation,
)
