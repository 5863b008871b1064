"""The Kenyon cell (KC): an escape-rate neuron, whose spikes are a soft winner-take-all.

It filters its input into u, which estimates <x, w>, and fires with a hazard exponential in u + b.
Inhibition is common to all KCs and cancels from their ratios, so each one's share of the spikes is
softmax((u + b) / T), which is eq. 5 of SoftHash. docs/model.md explains the rate twin.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.errors import warn
from flycircuit.jit import compiled
from flycircuit.parts.parameter import Parameter
from flycircuit.parts.part import Neuron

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
# swing lasts, as a share of tau: fitted to the spikes of `fly`, on the odd-numbered odours.
SWING = 0.35

_STRIDE = 0.55  # the most that a log hazard may change while it is taken as constant
_MOST_NOISE = 8.0  # the SD of u in the KCs that fire, over T, up to which SWING holds
_REACH, _POINTS = 18.0, 145  # of the table of noisy hazards


def expected_spikes(
    values: Mapping[str, Any],
    drive: tuple[np.ndarray, np.ndarray],
    apl: tuple[float, float, float],
    timing: tuple[int, int, int, int],
) -> np.ndarray:
    """The rate twin: trials × KCs, from the mean and variance of u, whose row 0 is the baseline."""
    kc = {name[3:]: value for name, value in values.items() if name.startswith("KC.")}
    dt, temperature, (means, variances), (start, rest, apl_tau) = values["dt"], kc["T"], drive, apl
    adaptation = kc["adaptation_step"] / temperature
    window = dt + SWING * kc["tau"] * -np.expm1(-adaptation)
    offsets = np.where(kc["alive"], kc["bias_scale"] * kc["b"] - kc["theta"], -1e20)
    # APL's level is followed as the inhibition of a typical KC, which sets the length of a stride.
    strength = values["APL_KC.strength"] / temperature
    typical = float(strength.mean())
    counts = _integrate(
        means / temperature,
        variances / temperature**2,
        offsets / temperature + np.log(kc["rho"] * window),
        timing,
        (dt / kc["tau"], dt / kc["adaptation_tau"], dt / apl_tau),
        np.array([dt / window, adaptation, strength / (typical or 1), values["KC_APL.charge"]]),
        (typical * start, typical * rest, typical),
        _noisy_hazards(),
    )
    if doubt := _doubt(values, counts, variances[1:], timing):
        warn(f"the rate twin may be off by 10 to 30% here, since {doubt}; confirm it in spikes")
    return counts


def _doubt(
    values: Mapping[str, Any], counts: np.ndarray, variances: np.ndarray, timing: tuple[int, ...]
) -> str | None:
    """Which of its approximations fails. They concern KCs that adapt, and may fire again."""
    step, tau, temperature = values["KC.adaptation_step"].max(), values["KC.tau"], values["KC.T"]
    if not step or counts.max() < 1.2:
        return None
    if variances.any():
        if np.average(np.sqrt(variances), weights=counts) > _MOST_NOISE * temperature:
            return "the noise of the PNs' spikes is large against the temperature"
    else:
        norms = np.linalg.norm(values["PN_KC.w"], axis=1)
        if values["PN_KC.jump"] * np.median(norms) / math.sqrt(12) > temperature / 2:
            return "it leaves out the ripple of regular PNs, which is near the temperature"
    if values["KC.adaptation_tau"] < tau / 2:
        return "adaptation fades much faster than the input changes"
    if (timing[3] - timing[0]) * values["dt"] < 3 * tau:
        return "the stimulus is over before the input has settled"
    return None


KC = Neuron(
    EQUATIONS,
    threshold="wait < 0",
    reset="adaptation += adaptation_step; wait = -log(keyed_uniform(key, -1 - i, step))",
    start="wait = -log(keyed_uniform(key, -1 - i, -1))",
    parameters={
        "threshold": Parameter(unit="1"),
        "adaptation_scale": Parameter(1.0, least=0),
        "bias_outside_temperature": Parameter(unit="boolean"),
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
    twin=expected_spikes,
    name="built-in KC",
    citation="Nessler, Pfeiffer, Buesing & Maass 2013, PLoS Comput Biol 9:e1003037",
)


@functools.cache
def _noisy_hazards() -> np.ndarray:
    """log(hazard * window), where that has mean a and SD s without the limit of one spike a window.

    It is the log of E[min(1, e^A)] / E[min(1, e^-A)] for normal A: a itself without noise, and the
    log odds that A > 0 with much. The axes are 1 / (1 + s) and a / (1 + s), and the values are
    finite at both ends.
    """
    from scipy.special import log_ndtr  # slow to import, and spikes do not need it

    shrink = np.linspace(0, 1, _POINTS).clip(1e-4, 1 - 1e-6)[:, None]
    a, s = np.linspace(-_REACH, _REACH, _POINTS) / shrink, 1 / shrink - 1

    def capped(a: np.ndarray) -> np.ndarray:
        return np.logaddexp(log_ndtr(a / s), a + s**2 / 2 + log_ndtr(-a / s - s))

    return capped(a) - capped(-a)


@compiled(fastmath=True)
def _integrate(
    means: np.ndarray,
    variances: np.ndarray,
    constant: np.ndarray,
    timing: tuple[int, int, int, int],
    per_step: tuple[float, float, float],
    cells: np.ndarray,
    apl: tuple[float, ...],
    table: np.ndarray,
) -> np.ndarray:
    """Step the mean of each variable through each trial. Drives are in units of T.

    A KC is either fresh, with no adaptation, or has fired and carries all of the mean adaptation.
    """
    onset, release, first_step, steps = timing
    input_leak, adaptation_leak, apl_leak = per_step
    windows, adaptation_steps, inhibited, outputs = cells[0], cells[1], cells[2], cells[3]
    apl_start, apl_rest, apl_gain = apl
    n_kc = means.shape[1]
    counts = np.zeros((len(means) - 1, n_kc))
    for trial in range(1, len(means)):
        fired, adaptation, level = np.zeros(n_kc), np.zeros(n_kc), apl_start
        rises = np.abs(means[0]).max(), np.abs(means[trial] - means[0]).max()
        step, feedback = release, 1.0
        while step < steps:
            # Take as many steps at once as leave the hazards nearly constant. Noise blurs them.
            row = trial if step >= onset else 0
            blur = 1 + math.sqrt(variances[row].mean())
            rise = rises[min(row, 1)] * (1 - input_leak) ** (step - onset if row else step)
            pace = max(rise * input_leak, abs(apl_rest - level) * apl_leak, feedback) / blur
            stride = int(_STRIDE / max(pace, 2 * max(input_leak, adaptation_leak, apl_leak)))
            stop = onset if step < onset else first_step if step < first_step else steps
            stride = max(1, min(stride, stop - step))

            # What is left of the filter's start, and of the baseline, halfway through the stride.
            middle = step + (stride - 1) / 2
            start, before = (1 - input_leak) ** middle, (1 - input_leak) ** max(middle - onset, 0)
            kept, total, feedback = (1 - adaptation_leak) ** stride, 0.0, 0.0
            for j in range(n_kc):
                mean = means[0, j] * (before - start) + means[trial, j] * (1 - before)
                a = mean + constant[j] - level * inhibited[j]
                variance = variances[0, j] * (before**2 - start**2)
                variance += variances[trial, j] * (1 - before**2)
                adaptation[j] *= kept
                if a < -_REACH and a * a > 25 * variance:
                    continue  # too far below threshold to matter
                shrink = 1 / (1 + math.sqrt(variance)) if variance > 0 else 1.0
                chance = _chance(a, shrink, windows[j], table)
                spikes = stride * chance
                adaptation_step = adaptation_steps[j]
                if adaptation_step > 0:
                    again = 0.0
                    if adaptation[j] > 0:
                        again = _chance(a - adaptation[j] / fired[j], shrink, windows[j], table)
                    first = (1 - fired[j]) * (1 - (1 - chance) ** stride)
                    spikes = first + (stride * fired[j] + (stride - 1) * first / 2) * again
                    fired[j] += first
                    adaptation[j] += adaptation_step * spikes
                    feedback = max(feedback, adaptation_step * again)
                total += spikes * outputs[j]
                if step >= first_step:
                    counts[trial - 1, j] += spikes
            level += stride * apl_leak * (apl_rest - level) + apl_gain * total
            feedback = max(feedback, apl_gain * total / stride)
            step += stride
    return counts


@compiled(fastmath=True, inline="always")
def _chance(a: float, shrink: float, windows: float, table: np.ndarray) -> float:
    """The chance of a spike in one step."""
    if shrink < 1:
        last = _POINTS - 1
        row = shrink * last
        column = min(max((a * shrink / _REACH + 1) * (last / 2), 0), last - 1e-6)
        i, j = int(row), int(column)
        near = table[i, j] + (column - j) * (table[i, j + 1] - table[i, j])
        far = table[i + 1, j] + (column - j) * (table[i + 1, j + 1] - table[i + 1, j])
        a = near + (row - i) * (far - near)
    q = windows * math.exp(min(a, 30))
    return q if q < 0.02 else 1 - math.exp(-q * (1 + q / 2))
