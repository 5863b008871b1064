"""What the part in each slot is given, so that it need not mention spikes, trials or seeds.

Each entry is a small part. It joins a group only if a line uses its name and no line defines it.
"""

from flycircuit.parts.fly.mbon import DOPAMINE
from flycircuit.parts.part import Neuron, Rule

TABLES = ("stimuli", "keys", "etas", "bias_etas", "dopamine")  # a row for each frame or trial

# Every group of cells keeps the time of the trial, and starts afresh in the first `resets` trials.
TRIALS = Neuron(
    """
    trial = t_in_timesteps // trial_steps : integer (shared, constant over dt)
    step = t_in_timesteps % trial_steps   : integer (shared, constant over dt)
    trial_steps                           : integer (shared, constant)
    resets                                : integer (shared, constant)
    """,
    events={"new_trial": ("step == 0 and trial < resets", "")},
    constants={"trial_steps": "regime.steps", "resets": "1 if regime.carry else 2**31 - 1"},
)


def _constant(name: str, unit: str, formula: str, equation: str = "", **more: object) -> Neuron:
    """Make a part with one shared constant, and at most one equation."""
    equations = f"{equation}\n{name} : {unit} (shared, constant)"
    return Neuron(equations, constants={name: formula}, **more)  # type: ignore[arg-type]


def _learning_rate(name: str, table: str) -> Neuron:
    """Make a learning rate that is this trial's, from the step at which learning begins."""
    return Neuron(
        f"{name} = {table}(trial * second) * int(step >= plastic_from)"
        " : 1 (shared, constant over dt)"
    )


def _filter(name: str, tau: str, **more: object) -> Neuron:
    """Make a variable that decays with the time constant that the formula `tau` gives."""
    return _constant(f"{name}_tau", "second", tau, f"d{name}/dt = -{name} / {name}_tau : 1", **more)


TO_ALL_CELLS = {
    "key": Neuron("key = keys(trial * second) : 1 (shared, constant over dt)"),
    "alive": Neuron("alive : 1 (constant)", constants={"alive": "cells.alive"}),
    "trial_time": _constant(
        "onset_step",
        "integer",
        "regime.onset",
        "trial_time = (step - onset_step) * dt : second (shared, constant over dt)",
    ),
    "released": _constant(
        "release",
        "integer",
        "regime.release",
        "released = int(step >= release) : 1 (shared, constant over dt)",
    ),
    "eta": _learning_rate("eta", "etas"),
    "eta_b": _learning_rate("eta_b", "bias_etas"),
    "plastic_from": _constant("plastic_from", "integer", "trials.plastic_from"),
    "least_w": _constant("least_w", "1", "0.0 if plasticity.nonnegative else -1e30"),
}
TO_CELLS = {
    "PN": {
        "x": Neuron(
            """
            x = resting + (stimulus - resting) * stimulated : 1
            stimulated = int(step >= onset)                 : 1 (shared, constant over dt)
            stimulus                                        : 1
            resting                                         : 1 (constant)
            onset                                           : integer (shared, constant)
            frame_steps                                     : integer (shared, constant)
            """,
            events={
                "new_frame": (
                    "step % frame_steps == 0",
                    "stimulus = stimuli((t_in_timesteps // frame_steps) * second, i)",
                )
            },
            constants={
                "resting": "trials.resting",
                "onset": "trials.first_step",
                "frame_steps": "trials.frame_steps",
            },
        ),
        "gain": _constant("gain", "Hz", "pn.gain"),
        "trace": _filter(
            "trace",
            "regime.tau",
            reset="trace += 1 / (gain * trace_tau)",
            events={"off": ("", "trace -= 1 / (gain * trace_tau)")},
        ),
    },
    "KC": {
        "u": _filter("u", "regime.tau"),
        "inhibition": Neuron("inhibition : 1"),
        "b": Neuron("b : 1", learned="b"),
    },
    "APL": {
        "u": _filter("u", "regime.apl_tau"),
        "level": _filter("level", "regime.apl_tau", reset="level += 1"),
        "arrivals": Neuron("arrivals : 1"),
    },
}
MAY_BE_DEFINED = {"u", "inhibition", "b", "trace", "level", "arrivals"}  # the rest are reserved

TO_SYNAPSES = {
    "PN_KC": {
        "jump": Rule(
            "jump : 1 (shared, constant)", constants={"jump": "1 / (pn.gain * regime.tau)"}
        )
    },
    "KC_APL": {
        "charge": Rule(
            "charge : 1 (constant)",
            constants={"charge": "apl.input_gain * regime.apl_step * kc.output_scale"},
        )
    },
    "APL_KC": {
        "strength": Rule(
            "strength : 1 (constant)",
            constants={"strength": "apl.gain * kc.inhibition_scale * matched"},
        )
    },
}

# How spikes are delivered, unless the circuit has a synapse of its own in that slot.
DRIVE = Rule(
    on_pre={"on": "u_post += jump * w", "off": "u_post -= jump * w"},
    on_event={"off": "off"},
    precision="single",
    name="built-in PN→KC synapse",
)
CHARGE_LEVEL = Rule(
    on_pre="level_post += charge", precision="single", name="built-in KC→APL synapse"
)
CHARGE_INPUT = Rule(on_pre="u_post += charge", precision="single", name="built-in KC→APL synapse")
INHIBIT_BY_LEVEL = Rule(
    "inhibition_post = strength * level_pre : 1 (summed)",
    precision="single",
    name="built-in APL→KC synapse",
)
INHIBIT_BY_SPIKES = Rule(
    on_pre="inhibition_post += strength", precision="single", name="built-in APL→KC synapse"
)

# With a part in the slot dan, the output is wired by model/lobes.py, which gives each `anatomy`.
WIRED = Rule("strength : 1 (constant)", constants={"strength": "anatomy"})
LOBE_SYNAPSES = {
    ends: WIRED.replace(on_pre=f"{variable}_post += strength")
    for ends, variable in {
        ("MBON", "MBON"): "current",
        ("KC", "DAN"): "relayed",
        ("MBON", "DAN"): "current",
        ("DAN", "MBON"): "arriving",
    }.items()
}
# MBONs and DANs are driven while they are activated, and take off what resting MBONs send them.
TONIC_INPUT = Neuron(
    """
    driven        : Hz (constant)
    resting_input : Hz (constant)
    odour_on      : integer (shared, constant)
    odour_off     : integer (shared, constant)
    """,
    each_step=(
        "current += (driven * int(step >= odour_on and step < odour_off) - resting_input) * dt"
    ),
    constants={
        "driven": "intervention",
        "resting_input": "anatomy",
        "odour_on": "regime.onset",
        "odour_off": "regime.offset",
    },
)
# The pulses of a reinforcer reach every DAN, and an MBON's `pulse` is any spike of its DANs.
REINFORCER = DOPAMINE.replace(
    equations=DOPAMINE.equations.replace("(shared)", "(shared, constant over dt)"),
    events={"pulse": ("since >= 0 and since < pulses * period and since % period == 0", "")},
    citation="",
)
RELEASE = Neuron(
    """
    arriving : 1
    dose     : 1
    """,
    events={"pulse": ("dose > 0", "")},
    each_step="dose = arriving; arriving = 0",
)
