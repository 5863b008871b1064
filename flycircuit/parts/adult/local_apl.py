"""KC→APL synapses whose effect fades along APL's neurite, so that its inhibition is local.

APL is a line of `apl.sites` stretches. A KC's spike charges each by exp(-distance / space_constant)
and the KC feels only its own. Activity that is even along the line charges every site as it would
a global APL, which is the limit of a long space constant, or of one site.
"""

from flycircuit.parts.part import Parameter, Rule

EQUATIONS = """
site = (j + 0.5) / N_post : 1
origin                    : 1 (constant)
span                      : 1 (shared, constant)
"""
ON_PRE = """
average = site * exprel(-span * site) + (1 - site) * exprel(-span * (1 - site))
level_post += charge * exp(-span * abs(origin - site)) / average
"""


LOCAL_APL = Rule(
    EQUATIONS,
    on_pre=ON_PRE,
    parameters={
        "space_constant": Parameter("50 um", above=0),
        # At this length a KC inhibits itself 40% more than it does the average KC, as in Amin.
        "length": Parameter("65 um", least=0),
    },
    constants={
        "origin": "kc.position",
        "span": "kc_apl.length / kc_apl.space_constant if apl.sites > 1 else 0.0",
    },
    precision="single",
    name="local APL",
    citation="Amin et al. 2020, eLife 9:e56954",
)
