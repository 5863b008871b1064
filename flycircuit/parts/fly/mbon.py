"""Mushroom body output neurons (MBONs), whose KC synapses depress when dopamine follows them.

There is one for each compartment. Punishment teaches those of positive valence, which drive
approach, and reward those of negative valence, so that each leaves the other side to win.
"""

from flycircuit.parts.part import Neuron, Parameter, Rule

_CITATION = "Hige, Aso, Modi, Rubin & Turner 2015, Neuron 88:985; Hattori et al. 2017, Cell 169:956"
LAPSE = "0.0 if mbon.recovery_tau is None else regime.steps * simulation.dt / mbon.recovery_tau"

# Whatever neuron is in the slot mbon is given the event `pulse`, at each pulse of dopamine that
# reaches it. The table `dopamine` has each trial's first step, plus a half for a reward.
DOPAMINE = Neuron(
    """
    first = int(dopamine(trial * second))                    : integer (shared)
    punishing = 1 - 4 * (dopamine(trial * second) - first)   : 1 (shared)
    since = step - first                                     : integer (shared)
    period                                                   : integer (shared, constant)
    """,
    events={
        "pulse": (
            "since >= 0 and since < pulses * period and since % period == 0"
            " and punishing * valence > 0",
            "",
        ),
    },
    parameters={
        "pulses": Parameter(unit="integer", least=1, most=1000),
        "period": Parameter(unit="ms", above=0),
        "valence": Parameter(unit="1"),
    },
    constants={"period": "round(mbon.period / simulation.dt)"},
    name="pulses of dopamine",
    citation=_CITATION,
)

# It sums its input, and fires once for each unit of it, less the rate `rheobase` at which it leaks.
MBON = Neuron(
    """
    dcurrent/dt = -current / tau                  : 1
    dv/dt = current / tau - rheobase * int(v > 0) : 1
    """,
    threshold="v >= 1",
    reset="v -= 1",
    parameters={"tau": Parameter(unit="ms", above=0), "rheobase": Parameter("0 Hz", least=0)},
    declares=["owes_spikes"],
    name="built-in MBON",
    citation=_CITATION,
)

# A KC's spikes leave a trace at its synapse, and each pulse depresses the synapse by that trace.
# Where odours release dopamine themselves, each spike depresses it by `novelty`. Recovery is far
# slower than a trial, and so is made up as each one ends.
DEPRESSION = Rule(
    "deligibility/dt = -eligibility / eligibility_tau : 1 (clock-driven)",
    on_pre={"spike": "current_post += gain * w; eligibility += 1; w *= exp(-novelty_post)"},
    on_post={
        "post": "w *= exp(-depression * eligibility)",
        "recovery": "w = 1 - (1 - w) * exp(-lapse_post)",
    },
    on_event={"post": "pulse", "recovery": "trial_end"},
    adds={
        "MBON": Neuron(
            """
            novelty : 1 (constant)
            lapse   : 1 (constant)
            """,
            events={"trial_end": ("step == trial_steps - 1 and lapse > 0", "")},
            constants={
                "novelty": "mbon.novelty",
                "lapse": LAPSE,
            },
        )
    },
    parameters={
        "gain": Parameter(unit="1", least=0),
        "eligibility_tau": Parameter(unit="ms", above=0),
        "depression": Parameter(unit="1", least=0),
    },
    name="built-in MBON's rule",
    citation=_CITATION,
)
