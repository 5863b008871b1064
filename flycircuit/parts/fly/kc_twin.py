"""The sums behind the built-in KC's rate twin. docs/model.md has the method.

Drives are in units of the temperature. The loops are short and in float32, so that they vectorise.
"""

import functools
from typing import Any

import numpy as np

from flycircuit.support.resources import compiled

_STRIDE = 0.55  # the most that a log hazard may change while it is taken as constant
_REACH, _POINTS = 18.0, 145  # of the table of noisy hazards
_NEGLIGIBLE = 1e-3  # a KC is skipped while its hazard would give fewer spikes than this in a trial
_FIRED = 0.05  # and its second spike while the chance of its first is below this

f32: Any = np.float32
_vectorised = compiled(fastmath=True, error_model="numpy")
_inlined = compiled(fastmath=True, error_model="numpy", inline="always")


@functools.cache
def noisy_hazards() -> np.ndarray:
    """log(hazard * window), where that has mean a and SD s without the limit of one spike a window.

    It is the log of E[min(1, e^A)] / E[min(1, e^-A)] for normal A: a itself without noise, and the
    log odds that A > 0 with much. The axes are 1 / (1 + s) and a / (1 + s), and the values are
    finite at both ends. Each entry has the four coefficients that interpolate up to the next.
    """
    from scipy.special import log_ndtr  # slow to import, and spikes do not need it

    shrink = np.linspace(0, 1, _POINTS).clip(1e-4, 1 - 1e-6)[:, None]
    a, s = np.linspace(-_REACH, _REACH, _POINTS) / shrink, 1 / shrink - 1

    def capped(a: np.ndarray) -> np.ndarray:
        return np.logaddexp(log_ndtr(a / s), a + s**2 / 2 + log_ndtr(-a / s - s))

    values = np.pad(capped(a) - capped(-a), (0, 1), "edge")
    along, down = np.diff(values, axis=1), np.diff(values, axis=0)
    terms = values[:-1, :-1], along[:-1], down[:, :-1], np.diff(along, axis=0)
    return np.stack(terms, axis=-1).astype(f32).ravel()


@_vectorised
def skewed_hazards(
    a: np.ndarray, variances: np.ndarray, skews: np.ndarray, windows: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """Each KC's -log(chance of no spike in a step), where its noise has the third cumulant `skews`.

    A few PN spikes have a far longer upper tail than normal noise, and that tail is what fires a
    weakly driven KC. So each mean `a` is raised until normal noise is as likely to reach threshold,
    by Chernoff's bound for a Poisson number of equal jumps.
    """
    raised, shrink, hazards = _zeros(len(a)), _zeros(len(a)), _zeros(len(a))
    for j in range(len(a)):
        gap, variance = max(-a[j], f32(0)), variances[j] + f32(1e-12)
        jump = max(skews[j], f32(0)) / variance
        excess = jump * gap / variance
        tilt = min(gap / variance * _log1p_ratio(excess), f32(1))
        rarity = tilt * (gap - variance * tilt * _exp_remainder(jump * tilt))
        near = np.sqrt(f32(2) * variance * max(rarity, f32(0)))
        raised[j] = a[j] + gap - (near if near < variance else rarity + variance * f32(0.5))
        shrink[j] = f32(1) / (f32(1) + np.sqrt(variances[j]))
    _hazards(raised, shrink, windows, table, np.empty((3, len(a)), f32), hazards)
    return hazards


def integrate(
    means: np.ndarray,
    variances: np.ndarray,
    timing: tuple[int, int, int, int],
    leaks: tuple[float, float, float],
    cells: np.ndarray,
    apl: tuple[float, float, float],
    table: np.ndarray,
) -> np.ndarray:
    """Each KC's expected spikes in each trial. Row 0 of `means` and `variances` is the baseline.

    `leaks` are those of u, adaptation and APL in a step. `cells` has each KC's constant drive,
    windows in a step, step of adaptation, share of inhibition and charge. `apl` has its level at
    the start and at rest, and its gain.
    """
    # This stays in NumPy, since Numba takes a second to compile each operation on whole arrays.
    # log(hazard) is at most a + variance / 2, so that sum tells the KCs that matter.
    cutoffs = np.log(f32(_NEGLIGIBLE / timing[3]) / cells[1])
    offsets = cells[0] - f32(min(apl[:2])) * cells[3] - cutoffs
    cells = np.vstack([cells, cutoffs])
    blurs = 1 + np.sqrt(variances.mean(axis=1), dtype=float)
    changes = np.vstack([means[0], means[1:] - means[0]])
    rises = np.abs(changes).max(axis=1).astype(float)
    counts = np.zeros((len(means) - 1, len(offsets)), f32)
    places = np.empty((2, len(offsets)), int)
    for trial in range(1, len(means)):
        near = _near_threshold(means, variances, trial, offsets, places)
        drives, own = np.empty((4, len(near)), f32), np.empty((len(cells), len(near)), f32)
        _gather(means, variances, trial, cells, near, drives, own)
        paces = (rises[0], rises[trial]), (blurs[0], blurs[trial])
        counts[trial - 1][near] = _trial(drives, own, *paces, timing, leaks, apl, table)
    return counts


@_vectorised
def _near_threshold(
    means: np.ndarray, variances: np.ndarray, trial: int, offsets: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """The KCs that may fire, in rough order, so that those that matter at any time come first."""
    margins, bins, ordered = _zeros(len(offsets)), places[0], places[1]
    for j in range(len(margins)):
        drive = max(means[0, j], means[trial, j], f32(0))
        noise = max(variances[0, j], variances[trial, j])
        margins[j] = max(drive + noise * f32(0.5) + offsets[j], f32(0))
    # A counting sort, whose last bin has the KCs to leave out.
    scale, ends = f32(62 / max(_largest(margins), 1)), _zeros(64).view(np.int32)
    for j in range(len(margins)):
        bins[j] = int(f32(62.5) - margins[j] * scale) + (margins[j] == 0)
        ends[bins[j]] += 1
    for own in range(1, 64):
        ends[own] += ends[own - 1]
    count = ends[62]
    for j in range(len(margins)):
        ends[bins[j]] -= 1
        ordered[ends[bins[j]]] = j
    return ordered[:count]


@_vectorised
def _gather(
    means: np.ndarray,
    variances: np.ndarray,
    trial: int,
    cells: np.ndarray,
    near: np.ndarray,
    drives: np.ndarray,
    own: np.ndarray,
) -> None:
    for place, j in enumerate(near):
        drives[0, place], drives[1, place] = means[0, j], means[trial, j]
        drives[2, place], drives[3, place] = variances[0, j], variances[trial, j]
        for row in range(6):
            own[row, place] = cells[row, j]


@_vectorised
def _trial(
    drives: np.ndarray,
    cells: np.ndarray,
    rises: tuple[float, float],
    blurs: tuple[float, float],
    timing: tuple[int, int, int, int],
    leaks: tuple[float, float, float],
    apl: tuple[float, float, float],
    table: np.ndarray,
) -> np.ndarray:
    """Step the mean of each variable through one trial.

    A KC is either fresh, with no adaptation, or has fired and carries all of the mean adaptation.
    """
    onset, release, first_step, steps = timing
    input_leak, adaptation_leak, apl_leak = leaks
    level, apl_rest, apl_gain = apl
    constant, windows, adaptation_steps = cells[0], cells[1], cells[2]
    inhibited, charges, n_kc = cells[3], cells[4], cells.shape[1]
    counts, fired, adaptation, spikes = _zeros(n_kc), _zeros(n_kc), _zeros(n_kc), _zeros(n_kc)
    a, shrink, fresh, again = _zeros(n_kc), _zeros(n_kc), _zeros(n_kc), _zeros(n_kc)
    room = np.empty((3, n_kc), f32)
    step, feedback = release, 1.0
    while step < steps:
        # Take as many steps at once as leave the hazards nearly constant. Noise blurs them.
        on = int(step >= onset)
        rise = rises[on] * (1 - input_leak) ** (step - onset * on)
        pace = max(rise * input_leak, abs(apl_rest - level) * apl_leak, feedback) / blurs[on]
        stride = int(_STRIDE / max(pace, 2 * max(leaks)))
        stop = onset if step < onset else first_step if step < first_step else steps
        stride = max(1, min(stride, stop - step))

        # What is left of the filter's start, and of the baseline, halfway through the stride.
        middle = step + (stride - 1) / 2
        start, before = (1 - input_leak) ** middle, (1 - input_leak) ** max(middle - onset, 0)
        old, new, inhibition = f32(before - start), f32(1 - before), f32(level)
        old_noise, new_noise = f32(before**2 - start**2), f32(1 - before**2)
        for j in range(n_kc):
            a[j] = drives[0, j] * old + drives[1, j] * new + constant[j] - inhibition * inhibited[j]
        for j in range(n_kc):
            shrink[j] = drives[2, j] * old_noise + drives[3, j] * new_noise  # so far, the variance
        kept, active, repeating = f32((1 - adaptation_leak) ** stride), np.int32(0), np.int32(0)
        for j in range(n_kc):
            adaptation[j] *= kept
        for j in range(n_kc):
            matters = a[j] + shrink[j] * f32(0.5) > cells[5, j]
            active = max(active, np.int32((j + 1) * matters))
        for j in range(active):
            repeats = fired[j] * (adaptation_steps[j] > 0) > f32(_FIRED)
            repeating = max(repeating, np.int32((j + 1) * repeats))
        active, repeating = min(_in_blocks(active), n_kc), min(_in_blocks(repeating), n_kc)

        for j in range(active):
            shrink[j] = f32(1) / (f32(1) + np.sqrt(shrink[j]))
        _hazards(a[:active], shrink, windows, table, room, fresh)
        for j in range(repeating):
            a[j] -= adaptation[j] / max(fired[j], f32(1e-30))
        _hazards(a[:repeating], shrink, windows, table, room, again)
        again[repeating:active] = 0
        _fire(f32(stride), fresh[:active], again, adaptation_steps, fired, spikes)

        total, counted = f32(0), f32(step >= first_step)
        for j in range(active):
            adaptation[j] += adaptation_steps[j] * spikes[j]
            again[j] *= adaptation_steps[j]
        for j in range(active):
            total += spikes[j] * charges[j]
            counts[j] += spikes[j] * counted
        level += stride * apl_leak * (apl_rest - level) + apl_gain * total
        feedback = max(_largest(again[:repeating]), apl_gain * total / stride)
        step += stride
    return counts


@_vectorised
def _fire(
    stride: float,
    fresh: np.ndarray,
    again: np.ndarray,
    adaptation_steps: np.ndarray,
    fired: np.ndarray,
    spikes: np.ndarray,
) -> None:
    """Fill `spikes` from the hazards of fresh KCs and of the rest, which become chances."""
    for j in range(len(fresh)):
        adapted, plain = again[j], fresh[j]
        again[j] = one_less_exp(adapted if adaptation_steps[j] > 0 else plain)
    for j in range(len(fresh)):
        fresh[j] = (f32(1) - fired[j]) * one_less_exp(stride * fresh[j])
    for j in range(len(fresh)):
        later = (stride * fired[j] + (stride - f32(1)) * fresh[j] * f32(0.5)) * again[j]
        spikes[j] = fresh[j] + later if adaptation_steps[j] > 0 else stride * again[j]
        fired[j] += fresh[j]


@_vectorised
def _hazards(
    a: np.ndarray,
    shrink: np.ndarray,
    windows: np.ndarray,
    table: np.ndarray,
    room: np.ndarray,
    hazards: np.ndarray,
) -> None:
    """Fill `hazards` with each KC's -log(chance of no spike in a step)."""
    entries, across, down = room[0].view(np.uint32), room[1], room[2]
    for j in range(len(a)):
        entries[j], across[j], down[j] = _place(a[j], shrink[j])
    for j in range(len(a)):
        hazards[j] = _look_up(table, entries[j], across[j], down[j])
    for j in range(len(a)):
        hazards[j] = _hazard(hazards[j], windows[j]) * f32(a[j] * shrink[j] > f32(-_REACH))


@_inlined
def _zeros(count: int) -> np.ndarray:
    """Rows unpacked from one array would count as strided, and their loops not vectorise."""
    return np.zeros(count, f32)


@_inlined
def _in_blocks(count: int) -> int:
    """A vectorised loop takes 32 at a time, and then any that are left one by one."""
    return (count + 31) // 32 * 32


@_inlined
def _place(a: float, shrink: float) -> tuple[np.uint32, float, float]:
    """The entry of the table, and how far beyond it these lie."""
    last = f32(_POINTS - 1)
    row = shrink * last
    column = min(max((a * shrink / f32(_REACH) + f32(1)) * (last / f32(2)), f32(0)), last)
    i, j = np.floor(row), np.floor(column)
    return np.uint32(np.int32(f32(4) * (i * f32(_POINTS) + j))), column - j, row - i


@_inlined
def _look_up(table: np.ndarray, entry: np.uint32, across: float, down: float) -> float:
    one, two, three = np.uint32(1), np.uint32(2), np.uint32(3)  # an unsigned index is not checked
    slope = table[entry + two] + across * table[entry + three]
    return table[entry] + across * table[entry + one] + down * slope


@_inlined
def _hazard(log_hazard: float, windows: float) -> float:
    q = windows * _exp(min(log_hazard, f32(30)))
    return q * (f32(1) + q * f32(0.5))


@_inlined
def one_less_exp(x: float) -> float:
    """1 - e^-x."""
    return x * (f32(1) - x * f32(0.5)) if x < f32(0.01) else f32(1) - _exp(-x)


@_inlined
def _exp_remainder(x: float) -> float:
    """(e^x - 1 - x) / x²."""
    series = f32(1 / 2) + x * (f32(1 / 6) + x * (f32(1 / 24) + x * f32(1 / 120)))
    return series if x < f32(0.7) else (_exp(x) - f32(1) - x) / (x * x)


@_inlined
def _log1p_ratio(x: float) -> float:
    """log(1 + x) / x, by Borchardt's roots, since Numba's own log does not vectorise."""
    half = np.sqrt(f32(1) + x)
    quarter = np.sqrt(half)
    return f32(12) / ((half + f32(1)) * (half + f32(1) + f32(4) * quarter))


@_inlined
def _exp(x: float) -> float:
    """e^x = 2^n 2^f, with a polynomial for 2^f. Numba's own exp does not vectorise."""
    power = max(x * f32(1.44269504), f32(-100))
    n = np.floor(power + f32(0.5))
    f = power - n
    tail = f32(0.0555089306) + f * (f32(0.00967170722) + f * f32(0.00132186773))
    scale = np.int32((n + f32(127)) * f32(2**23)).view(f32)  # a float, from its exponent's bits
    return scale * (f32(1) + f * (f32(0.693146856) + f * (f32(0.240222379) + f * tail)))


@_vectorised
def _largest(values: np.ndarray) -> float:
    """The largest size. As integers, the sizes keep their order and the search vectorises."""
    bits, largest = values.view(np.int32), np.int32(0)
    for j in range(len(bits)):
        largest = max(largest, np.int32(bits[j] & 0x7FFFFFFF))
    return np.int32(largest).view(f32)
