"""A KC that fires whenever its drive exceeds the inhibition, and then rests for APL's window.

It can thus fire once in a window, and the k spikes that APL allows there go to k different KCs:
the most driven ones. The synapse and the membrane each filter the input, which smooths the ripple
of the PNs' spikes far better than one filter that settles as fast.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.parts.part import Neuron, Parameter
from flycircuit.support.resources import compiled

_HALVINGS = 24  # of the search for APL's level
_SURE = 4.0  # SDs from threshold, beyond which noise decides nothing


def expected_spikes(
    values: Mapping[str, Any],
    drive: tuple[np.ndarray, np.ndarray],
    apl: tuple[float, float, float],
    timing: tuple[int, int, int, int],
) -> np.ndarray:
    """The rate twin: trials × KCs. Each row of the drive follows the one before it.

    In each window, APL comes to the level at which its charge, its loss and its rise agree.
    """
    (means, variances), (start, rest, apl_tau), (_, _, first_step, steps) = drive, apl, timing
    dt, window = values["dt"], values["KC.window"]
    length = (steps - first_step) * dt
    edges = np.linspace(first_step * dt, steps * dt, math.ceil(length / window - 1e-6) + 1)
    ages = (edges[1:] + edges[:-1]) / (2 * values["KC.tau"])
    offsets = np.where(values["KC.alive"], values["KC.b"] - values["KC.theta"], -1e20)
    windows = _active_windows(
        means,
        np.sqrt(variances / 2),  # the second filter halves the variance of the first
        offsets.astype(np.float64),
        (1 + ages) * np.exp(-ages),
        np.array([values["APL_KC.strength"], values["KC_APL.charge"]], np.float64),
        (
            float(start),
            float(values.get("APL.lowest", min(rest, 0))),
            float(rest),
            window / apl_tau,
        ),
    )
    return windows * (length / window / len(ages))


KC = Neuron(
    """
    dv/dt = (u - v) / tau : 1
    theta                 : 1 (constant)
    tau                   : second (shared, constant)
    window                : second (shared, constant)
    """,
    threshold="v + b - inhibition > theta",
    refractory="window",
    parameters={"threshold": Parameter(0.0)},
    constants={
        "theta": "regime.threshold + kc.threshold",
        "tau": "regime.tau",
        "window": "apl.window",
    },
    twin=expected_spikes,
    precision="single",
    declares=["subtracts_threshold", "keeps_order"],
    name="streaming KC",
    citation="A threshold unit with an absolute refractory period",
)


@compiled(fastmath=True)
def _active_windows(
    means: np.ndarray,
    deviations: np.ndarray,
    offsets: np.ndarray,
    remains: np.ndarray,
    synapses: np.ndarray,
    apl: tuple[float, float, float, float],
) -> np.ndarray:
    """In how many windows each KC fires. `remains` is the share of the last row's drive in each."""
    (last, lowest, rest, leak), strength, charge = apl, synapses[0], synapses[1]
    weakest = strength[strength > 0].min() if strength.any() else 1.0
    windows = np.zeros((len(means) - 1, len(offsets)))
    for trial in range(1, len(means)):
        deviation = deviations[trial]
        for old in remains:
            drive = old * means[trial - 1] + (1 - old) * means[trial] + offsets
            low, high = lowest, max(lowest, last, (drive + _SURE * deviation).max() / weakest)
            for _ in range(_HALVINGS):
                level, gained = (low + high) / 2, 0.0
                for j in range(len(drive)):
                    gained += charge[j] * _chance(drive[j] - strength[j] * level, deviation[j])
                needed = leak * (level - rest) + level - last
                low, high = (level, high) if gained > needed else (low, level)
            last = high
            for j in range(len(drive)):
                windows[trial - 1, j] += _chance(drive[j] - strength[j] * high, deviation[j])
    return windows


@compiled(fastmath=True, inline="always")
def _chance(margin: float, deviation: float) -> float:
    if abs(margin) >= _SURE * deviation:
        return 1.0 if margin > 0 else 0.0
    return math.erfc(-margin / (deviation * math.sqrt(2))) / 2
