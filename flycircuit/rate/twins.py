"""The parts' rate twins, joined into the circuit's loop. docs/parts.md has their contract."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.circuit import Circuit
from flycircuit.model.trials import Trials
from flycircuit.parts.adult.in_time import InTime
from flycircuit.parts.slots import BUILT_IN, Placed
from flycircuit.rate.course import follow
from flycircuit.support.errors import FlycircuitError

_SPIKES = 'use the spiking engine (engine="spiking", or SpikingSoftHash)'


def without_twin(circuit: Circuit, learning: bool = False) -> list[str]:
    """The parts that would run, and that the rate engine cannot stand in for."""
    covered = getattr(getattr(circuit.parts.get("pn"), "twin", None), "covers", ())
    return [
        Placed(part, part, slot).label  # type: ignore[arg-type]
        for slot, part in circuit.parts.items()
        if (learning or slot != "plasticity")
        and not (slot in (*BUILT_IN, "kc_apl") and getattr(part, "twin", None))
        and part not in covered
    ]


def twins_of(circuit: Circuit, learning: bool = False) -> dict[str, Any]:
    if lacking := without_twin(circuit, learning):
        raise FlycircuitError(f"{lacking[0]} has no rate twin; {_SPIKES}")
    parts = BUILT_IN | dict(circuit.parts)
    return {slot: getattr(part, "twin", None) for slot, part in parts.items()}


def require_built_in(circuit: Circuit, task: str, learning: bool = False) -> None:
    """The paper's own steps hold for the paper's own parts alone."""
    twins_of(circuit, learning)
    if own := [slot for slot in circuit.parts if learning or slot != "plasticity"]:
        raise FlycircuitError(f"{task} stands for the built-in parts, and not for your {own[0]}")


def changes_in_time(circuit: Circuit) -> bool:
    """Whether even a steady stimulus needs the twin that follows each step."""
    local = circuit.apl.sites > 1 or "kc_apl" in circuit.parts
    return local or isinstance(twins_of(circuit)["pn"], InTime)


def count_from(
    first_step: int, trials: Trials, values: Mapping[str, Any], x: np.ndarray
) -> np.ndarray:
    """Each KC's expected spikes from `first_step` to the end of each trial of PN activity x."""
    twins, dynamics, weights = twins_of(trials.circuit), trials.dynamics, values["PN_KC.w"]
    if changes_in_time(trials.circuit):
        edges = np.array([first_step, dynamics.steps])
        return np.concatenate(list(follow(trials, values, twins, x[:, None], edges)))
    means, variances = twins["pn"](values, np.vstack([trials.resting, x]))  # row 0 is the baseline
    u = means @ weights.T
    spread = variances @ np.square(weights).T if variances.any() else np.zeros_like(u)
    timing = dynamics.onset, dynamics.release, first_step, dynamics.steps
    return twins["kc"](values, (u, spread), twins["apl"](values), timing)
