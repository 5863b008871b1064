"""The sums behind the built-in KC's rate twin: for a steady row, and for one stride of any input.

experiments/checks/README.md has the method. Drives are in units of the temperature. The loops are
short and in float32, so that they vectorise.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from flycircuit.support.resources import compiled

_STRIDE = 0.55  # the most that a log hazard may change while it is taken as constant
_REACH, _POINTS = 18.0, 145  # of the table of noisy hazards
_NEGLIGIBLE = 1e-3  # a KC is skipped while its hazard would give fewer spikes than this in a trial
_FIRED = 0.05  # and its second spike while the chance of its first is below this
CLASSES = 6  # in time, KCs are sorted by whether they have fired 0, 1, ... or 5 or more times
_LEAST_SHARE = 3e-3  # of a class, for its KCs to fire again
_FAR = 11.5  # -log of the chance in a swing, beyond which a KC is skipped

f32: Any = np.float32
_OPTIONS = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_vectorised = compiled(**_OPTIONS)
# Numba is quicker to compile a function that only other compiled ones may call.
_inner = compiled(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)


@functools.cache
def noisy_hazards() -> np.ndarray:
    """Tabulate log(hazard * window), given its mean a and SD s if a window had no spike limit.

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


def integrate(
    means: np.ndarray,
    variances: np.ndarray,
    timing: tuple[int, int, int, int],
    leaks: tuple[float, float, float],
    cells: np.ndarray,
    apl: tuple[float, float, float],
    table: np.ndarray,
) -> np.ndarray:
    """Return each KC's expected spikes in each trial. Row 0 of the drives is the baseline.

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
    scratch = tuple(np.empty((9, len(offsets)), f32))  # Numba is slow to compile allocations too
    entries = np.empty(len(offsets), np.uint32)
    for trial, near in enumerate(_near_threshold(means, variances, offsets), 1):
        rows = means[0], means[trial], variances[0], variances[trial]
        drives, spikes = tuple(row.take(near) for row in rows), np.zeros(len(near), f32)
        paces = (rises[0], rises[trial]), (blurs[0], blurs[trial])
        constants = tuple(cells.take(near, axis=1))
        _trial(drives, constants, *paces, timing, leaks, apl, table, scratch, entries, spikes)
        counts[trial - 1][near] = spikes
    return counts


def _near_threshold(means: np.ndarray, variances: np.ndarray, offsets: np.ndarray) -> Iterator[Any]:
    """Yield each trial's KCs that may fire, in rough order: those that matter most come first."""
    margins = np.maximum(variances[1:], variances[0])
    margins *= 0.5
    margins += np.maximum(means[1:], means[0].clip(0))
    margins += offsets
    for row, largest in zip(margins, margins.max(axis=1).clip(1), strict=True):
        near = np.flatnonzero(row > 0)
        bins = (row.take(near) * (63 / largest)).astype(np.uint8)  # bytes sort fast
        yield near.take(np.argsort(bins, kind="stable")[::-1])


@_vectorised
def _trial(
    drives: tuple[np.ndarray, ...],
    cells: tuple[np.ndarray, ...],
    rises: tuple[float, float],
    blurs: tuple[float, float],
    timing: tuple[int, int, int, int],
    leaks: tuple[float, float, float],
    apl: tuple[float, float, float],
    table: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    entries: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Step the mean of each variable through one trial, and add each KC's spikes to `counts`.

    A KC is either fresh, with no adaptation, or has fired and carries all of the mean adaptation.
    """
    onset, release, first_step, steps = timing
    input_leak, adaptation_leak, apl_leak = leaks
    level, apl_rest, apl_gain = apl
    u_before, u_after, noise_before, noise_after = drives
    constant, windows, adaptation_steps, inhibited, charges, cutoffs = cells
    fired, adaptation, spikes, a, shrink, fresh, again, across, down = scratch
    n_kc, places = np.int32(len(counts)), (entries, across, down)
    for j in range(n_kc):
        fired[j] = adaptation[j] = 0
    step, feedback = release, 1.0
    least_pace = 2 * max(max(input_leak, adaptation_leak), apl_leak)
    while step < steps:
        # Take as many steps at once as leave the hazards nearly constant. Noise blurs them.
        on = int(step >= onset)
        rise = rises[on] * (1 - input_leak) ** float(step - onset * on)
        pace = max(max(rise * input_leak, abs(apl_rest - level) * apl_leak), feedback) / blurs[on]
        stride = int(_STRIDE / max(pace, least_pace))
        stop = onset if step < onset else first_step if step < first_step else steps
        stride = max(1, min(stride, stop - step))

        # What is left of the filter's start, and of the baseline, halfway through the stride.
        middle = step + (stride - 1) / 2
        start, before = (1 - input_leak) ** middle, (1 - input_leak) ** max(middle - onset, 0.0)
        old, new, inhibition = f32(before - start), f32(1 - before), f32(level)
        old_noise, new_noise = f32(before * before - start * start), f32(1 - before * before)
        for j in range(n_kc):
            a[j] = u_before[j] * old + u_after[j] * new + constant[j] - inhibition * inhibited[j]
        for j in range(n_kc):  # `shrink` holds a variance, so far
            shrink[j] = noise_before[j] * old_noise + noise_after[j] * new_noise
        kept = f32((1 - adaptation_leak) ** float(stride))
        active, repeating = np.int32(0), np.int32(0)
        for j in range(n_kc):
            adaptation[j] *= kept
        for j in range(n_kc):
            matters = a[j] + shrink[j] * f32(0.5) > cutoffs[j]
            active = max(active, np.int32((j + 1) * matters))
        for j in range(active):
            repeats = fired[j] * (adaptation_steps[j] > 0) > f32(_FIRED)
            repeating = max(repeating, np.int32((j + 1) * repeats))
        # A vectorised loop takes 32 at a time, and then any that are left one by one.
        active = min((active + 31) // 32 * 32, n_kc)
        repeating = min((repeating + 31) // 32 * 32, n_kc)

        for j in range(active):
            shrink[j] = f32(1) / (f32(1) + np.sqrt(shrink[j]))
        _hazards(active, a, shrink, windows, table, places, fresh)
        for j in range(repeating):
            a[j] -= adaptation[j] / max(fired[j], f32(1e-30))
        _hazards(repeating, a, shrink, windows, table, places, again)
        for j in range(repeating, active):
            again[j] = 0
        _fire(active, f32(stride), fresh, again, adaptation_steps, fired, spikes)

        total, counted = f32(0), f32(step >= first_step)
        for j in range(active):
            adaptation[j] += adaptation_steps[j] * spikes[j]
            again[j] *= adaptation_steps[j]
        for j in range(active):
            total += spikes[j] * charges[j]
            counts[j] += spikes[j] * counted
        level += stride * apl_leak * (apl_rest - level) + apl_gain * total
        feedback = apl_gain * total / stride
        for j in range(repeating):
            feedback = max(feedback, float(again[j]))
        step += stride


@_inner
def _fire(
    count: int,
    stride: float,
    fresh: np.ndarray,
    again: np.ndarray,
    adaptation_steps: np.ndarray,
    fired: np.ndarray,
    spikes: np.ndarray,
) -> None:
    """Fill `spikes` from the hazards of fresh KCs and of the rest, which become chances."""
    for j in range(count):
        adapted, plain = again[j], fresh[j]
        again[j] = _one_less_exp(adapted if adaptation_steps[j] > 0 else plain)
    for j in range(count):
        fresh[j] = (f32(1) - fired[j]) * _one_less_exp(stride * fresh[j])
    for j in range(count):
        later = (stride * fired[j] + (stride - f32(1)) * fresh[j] * f32(0.5)) * again[j]
        spikes[j] = fresh[j] + later if adaptation_steps[j] > 0 else stride * again[j]
        fired[j] += fresh[j]


@_vectorised
def stride_rates(
    drive: tuple[np.ndarray, np.ndarray, np.ndarray],
    inhibition: np.ndarray,
    cells: tuple[np.ndarray, np.ndarray, np.ndarray],
    shares: np.ndarray,
    adaptation: np.ndarray,
    constants: tuple[float, float, float, float],
    table: np.ndarray,
) -> np.ndarray:
    """Return each KC's rate in one stride, and move its chances of having fired n times.

    `drive` is the mean, variance and third cumulant of u. `cells` has each KC's constant drive,
    windows in a step and step of adaptation. `shares` are those chances, and `adaptation` is that
    of each class times its share. `constants` are the stride's steps and seconds, the share of the
    adaptation that it keeps, and 1 / T.
    """
    (means, variances, skews), (constant, windows, adaptation_steps) = drive, cells
    steps, seconds = f32(constants[0]), f32(constants[1])
    kept, scale = f32(constants[2]), f32(constants[3])
    n_kc, square, cube = len(means), scale * scale, scale * scale * scale
    fresh, near = np.empty(n_kc, f32), np.empty(n_kc, np.bool_)
    for j in range(n_kc):
        fresh[j] = (means[j] - inhibition[j]) * scale + constant[j]
    for j in range(n_kc):  # without adaptation the KCs are a softmax, in which far ones add up
        may_fire = _may_fire(-fresh[j], variances[j] * square, skews[j] * cube)
        near[j] = may_fire | (adaptation_steps[j] == 0)
    every_class = adaptation.reshape(-1)
    for place in range(len(every_class)):
        every_class[place] *= kept

    # A place for each class of each KC that may fire, so that their hazards vectorise.
    size, used = n_kc * CLASSES, 0
    a, variance, skew = np.empty(size, f32), np.empty(size, f32), np.empty(size, f32)
    window, owner, rank = np.empty(size, f32), np.empty(size, np.uint32), np.empty(size, np.int8)
    for j in range(n_kc):
        if not near[j]:
            continue
        for n in range(CLASSES if shares[j, 0] < 1 - _LEAST_SHARE else 1):
            if shares[j, n] > _LEAST_SHARE:
                a[used] = fresh[j] - adaptation[j, n] / shares[j, n] if n else fresh[j]
                variance[used], skew[used] = variances[j] * square, skews[j] * cube
                window[used], owner[used], rank[used] = windows[j], j, n
                used += 1
    shrink, hazards = np.empty(used, f32), np.empty(used, f32)
    for place in range(used):
        a[place] = _raised(a[place], variance[place], skew[place])
        shrink[place] = f32(1) / (f32(1) + np.sqrt(variance[place]))
    _hazards(used, a, shrink, window, table, (np.empty(used, np.uint32), variance, skew), hazards)

    rates = np.zeros(n_kc, f32)
    for place in range(used - 1, -1, -1):  # downward, so that none moves twice
        j, n = owner[place], rank[place]
        if adaptation_steps[j] == 0:  # it can fire in every step of the stride
            rates[j] = _one_less_exp(hazards[place]) * steps / seconds
            continue
        chance, after = _one_less_exp(hazards[place] * steps), min(n + 1, CLASSES - 1)
        moved, carried = shares[j, n] * chance, adaptation[j, n] * chance
        rates[j] += moved / seconds
        shares[j, n] -= moved
        shares[j, after] += moved
        adaptation[j, n] -= carried
        adaptation[j, after] += carried + moved * adaptation_steps[j]
    return rates


@_inner
def _may_fire(gap: float, variance: float, skew: float) -> bool:
    """Return whether noise, by Bernstein's bound, or the soft threshold may close the gap."""
    far, tail = f32(_FAR), max(skew, f32(0))
    reached = gap * gap * variance < (far + far) * (variance * variance + tail * gap * f32(1 / 3))
    lift = variance + tail * f32(0.5)
    return reached | (gap < far) | ((gap > lift) & (gap < far + lift * f32(0.5)))


@_inner
def _raised(a: float, variance: float, skew: float) -> float:
    """Return the mean at which normal noise is as likely to reach threshold as this skewed noise.

    A few PN spikes have a far longer upper tail than normal noise, and that tail is what fires a
    weakly driven KC. This is Chernoff's bound for a Poisson number of equal jumps.
    """
    gap, variance = max(-a, f32(0)), variance + f32(1e-12)
    jump = max(skew, f32(0)) / variance
    tilt = min(gap / variance * _log1p_ratio(jump * gap / variance), f32(1))
    rarity = tilt * (gap - variance * tilt * _exp_remainder(jump * tilt))
    near = np.sqrt(f32(2) * variance * max(rarity, f32(0)))
    return a + gap - (near if near < variance else rarity + variance * f32(0.5))


@_inner
def _hazards(
    count: int,
    a: np.ndarray,
    shrink: np.ndarray,
    windows: np.ndarray,
    table: np.ndarray,
    places: tuple[np.ndarray, np.ndarray, np.ndarray],
    hazards: np.ndarray,
) -> None:
    """Fill `hazards` with each KC's -log(chance of no spike in a step), from `noisy_hazards`."""
    (entries, across, down), last = places, f32(_POINTS - 1)
    for j in range(count):  # the entry of the table, and how far beyond it the KC lies
        row = shrink[j] * last
        column = min(max((a[j] * shrink[j] / f32(_REACH) + f32(1)) * (last / f32(2)), f32(0)), last)
        top, left = np.floor(row), np.floor(column)
        entries[j] = np.int32(f32(4) * (top * f32(_POINTS) + left))
        across[j], down[j] = column - left, row - top
    one, two, three = np.uint32(1), np.uint32(2), np.uint32(3)  # an unsigned index is not checked
    for j in range(count):
        entry = entries[j]
        slope = table[entry + two] + across[j] * table[entry + three]
        hazards[j] = table[entry] + across[j] * table[entry + one] + down[j] * slope
    for j in range(count):
        q = windows[j] * _exp(min(hazards[j], f32(30)))
        hazards[j] = q * (f32(1) + q * f32(0.5)) * f32(a[j] * shrink[j] > f32(-_REACH))


@_inner
def _one_less_exp(x: float) -> float:
    """Return 1 - e^-x."""
    return x * (f32(1) - x * f32(0.5)) if x < f32(0.01) else f32(1) - _exp(-x)


@_inner
def _exp_remainder(x: float) -> float:
    """Return (e^x - 1 - x) / x²."""
    series = f32(1 / 2) + x * (f32(1 / 6) + x * (f32(1 / 24) + x * f32(1 / 120)))
    return series if x < f32(0.7) else (_exp(x) - f32(1) - x) / (x * x)


@_inner
def _log1p_ratio(x: float) -> float:
    """Return log(1 + x) / x by Borchardt's roots, since Numba's own log does not vectorise."""
    half = np.sqrt(f32(1) + x)
    quarter = np.sqrt(half)
    return f32(12) / ((half + f32(1)) * (half + f32(1) + f32(4) * quarter))


@_inner
def _exp(x: float) -> float:
    """Return e^x as 2^n 2^f, with a polynomial for 2^f. Numba's own exp does not vectorise."""
    power = max(x * f32(1.44269504), f32(-100))
    n = np.floor(power + f32(0.5))
    f = power - n
    tail = f32(0.0555089306) + f * (f32(0.00967170722) + f * f32(0.00132186773))
    scale = np.int32((n + f32(127)) * f32(2**23)).view(f32)  # a float, from its exponent's bits
    return scale * (f32(1) + f * (f32(0.693146856) + f * (f32(0.240222379) + f * tail)))
