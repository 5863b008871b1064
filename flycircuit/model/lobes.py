"""Wire the lobes: KCs to MBONs and DANs, and those to one another, from measured synapses.

A cell's inputs from MBONs are shares of all that it has from them. The connectomes do not say how
strong a synapse is, so we take a naive fly to be balanced: each MBON's input from KCs makes up for
what other MBONs add or take away, and each DAN's cancels its feedback. So a DAN answers an odour
only as far as learning or an intervention has moved the MBONs, or as `mbon.novelty` says.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import cell_count, kc_classes, output_types, per_cell
from flycircuit.data import mushroom_body as anatomy
from flycircuit.parts.slots import has_dans
from flycircuit.support.errors import FlycircuitError, unknown
from flycircuit.support.validators import Names

GROUPS = ("MBON", "DAN")
_STRAY = 0.05  # a class of KCs with less of an MBON's synapses is not in its lobe


def lobe_wiring(circuit: Circuit) -> dict[str, np.ndarray]:
    """Return each projection's `strength` as targets × sources, and the cells' `resting_input`."""
    if "gain" not in vars(circuit.mbon) and _each(circuit, "DAN", "feedback").any():
        raise FlycircuitError(
            "feedback to DANs is balanced against mbon.gain, an MBON's spikes for each of a KC's; "
            "give your kc_mbon that parameter, or set dan.feedback to 0"
        )
    for group in GROUPS:
        if (_each(circuit, group, "highest") * circuit.simulation.dt > 0.9).any():
            raise FlycircuitError(
                f"simulation.dt is too long for {group.lower()}.highest; lower one"
            )
    mbons, dans = (output_types(circuit, group) for group in GROUPS)
    lateral = _each(circuit, "MBON", "lateral")[:, None] * signed_shares(mbons, mbons)
    feedback = _each(circuit, "DAN", "feedback")[:, None] * signed_shares(dans, mbons)
    release = np.array([[anatomy.teaches(dan, mbon) for dan in dans] for mbon in mbons])
    heard = kc_synapses(circuit)
    heard = heard / heard.mean(axis=1, keepdims=True)
    strength = (1 - lateral.sum(axis=1, keepdims=True)) * heard
    gains = _each(circuit, "MBON", "gain")[:, None]
    naive = np.linalg.solve(np.eye(len(mbons)) - lateral, gains * strength)
    novelty = (release / release.sum(axis=0)).T * _each(circuit, "MBON", "novelty")
    resting = _each(circuit, "MBON", "spontaneous")
    return {
        "KC_MBON.strength": strength,
        "MBON_MBON.strength": lateral,
        "KC_DAN.strength": novelty @ heard - feedback @ naive,
        "MBON_DAN.strength": feedback,
        "DAN_MBON.strength": release,
        "MBON.resting_input": lateral @ resting,
        "DAN.resting_input": feedback @ resting,
    }


def kc_synapses(circuit: Circuit) -> np.ndarray:
    """Return each MBON's synapses from each KC, with those of the largest MBON summing to 1."""
    mbons, connectome = output_types(circuit, "MBON"), circuit.connectome
    if connectome and connectome.mbon_types:
        types, rows = np.unique(connectome.mbon_types, return_inverse=True)
        counts = np.zeros((len(types), circuit.kc.count))
        counts[rows, connectome.mbon_kcs] = connectome.mbon_synapses
        return counts[np.searchsorted(types, mbons)] / counts.sum(axis=1).max()
    classes = anatomy.types_of("KC")
    members = np.array(classes)[:, None] == np.array(kc_classes(circuit))
    counts = anatomy.synapses(mbons, classes)
    counts[counts < _STRAY * counts.sum(axis=1, keepdims=True)] = 0
    counts = counts @ (members / members.sum(axis=1, keepdims=True).clip(1))
    for deaf in np.flatnonzero(~counts.any(axis=1)):
        raise FlycircuitError(
            f"no KC has a type that reaches {mbons[deaf]}; give wiring.edges a kc_type column with "
            f"{', '.join(classes)}, or give the synapses in wiring.kc_to_mbon"
        )
    return counts / anatomy.synapses(anatomy.types_of("MBON"), classes).sum(axis=1).max()


def interventions(circuit: Circuit, block: Any, activate: Any) -> dict[str, np.ndarray]:
    """Return the cells' `alive` and `driven`, with the named cells blocked or activated."""
    blocked, activated = named_cells(circuit, block), named_cells(circuit, activate)
    values: dict[str, np.ndarray] = {}
    for group in GROUPS if has_dans(circuit.parts) else ():
        for cell in np.flatnonzero(blocked[group] & activated[group]):
            raise FlycircuitError(
                f"{output_types(circuit, group)[cell]} is in both block and activate; choose one"
            )
        rates = _each(circuit, group, "activation")
        if not rates[activated[group]].all():
            raise FlycircuitError(f"to be activated, the {group.lower()} part needs activation")
        values |= {
            f"{group}.alive": 1.0 - blocked[group],
            f"{group}.driven": rates * activated[group],
        }
    return values


def named_cells(circuit: Circuit, names: Any) -> dict[str, np.ndarray]:
    """Return masks of the MBONs and the DANs that a name or a list of names stands for."""
    names = Names().read("block or activate", [names] if isinstance(names, str) else names)
    if not has_dans(circuit.parts):
        if names:
            raise FlycircuitError(
                "block and activate need MBONs and DANs with types, as a new model of adult has"
            )
        return dict.fromkeys(GROUPS, np.zeros(0, bool))
    types = {group: output_types(circuit, group) for group in GROUPS}
    masks = {group: np.zeros(len(types[group]), bool) for group in GROUPS}
    for name in names:
        found = {group: anatomy.cells_named(name, types[group]) for group in GROUPS}
        if anatomy.cells_named(name, anatomy.types_of("MBON", "P")) and not any(found.values()):
            raise FlycircuitError(f"this circuit has no {name}; add its MBON to mbon.compartments")
        if not any(found.values()):
            raise unknown("cell", name, anatomy.all_names(types["MBON"] + types["DAN"]), most=3)
        for group, cells in found.items():
            masks[group][cells] = True
    return masks


def _each(circuit: Circuit, group: str, name: str) -> np.ndarray:
    """Return a parameter for each cell, which is 0 if a user's part has no such parameter."""
    if name not in vars(getattr(circuit, group.lower())):
        return np.zeros(cell_count(circuit, group))
    return per_cell(circuit, group.lower(), name)


@lru_cache(maxsize=16)
def signed_shares(targets: Sequence[str], mbons: Sequence[str]) -> np.ndarray:
    """Return each MBON's share of the synapses that a target has from other MBONs, with its sign.

    Acetylcholine excites, and GABA and glutamate inhibit. But glutamate excites the DANs of the
    MBON's own compartment, as was found in alpha1 and gamma5 (Ichinose 2015; Zhao 2018).
    """

    def sign(target: str, mbon: str) -> int:
        transmitter = getattr(anatomy.cell_types().get(mbon), "transmitter", "")
        is_own = (
            transmitter == "glutamate" and target not in mbons and anatomy.teaches(target, mbon)
        )
        return 0 if target == mbon else 1 if is_own or transmitter == "acetylcholine" else -1

    everyone = anatomy.types_of("MBON")
    others = np.array(targets)[:, None] != np.array(everyone)
    totals = (anatomy.synapses(targets, everyone) * others).sum(axis=1, keepdims=True)
    signs = [[sign(target, mbon) for mbon in mbons] for target in targets]
    return anatomy.synapses(targets, mbons) * signs / totals.clip(1)
