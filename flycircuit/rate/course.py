"""The rate twin in time, which follows any protocol step by step. docs/adult.md has its error."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from flycircuit.circuit.cells import alive, apl_sites
from flycircuit.model.trials import Trials
from flycircuit.parts.adult.in_time import Filters, InTime, Noise, Statistics
from flycircuit.parts.fly import kc
from flycircuit.parts.fly.kc_twin import f32, noisy_hazards, one_less_exp, skewed_hazards
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.resources import compiled

_CLASSES = 6  # KCs are followed by whether they have fired 0, 1, ... or this many times less one
_FAR = f32(11.5)  # -log of the chance in a swing, beyond which a KC is skipped
_LEAST_SHARE = 3e-3  # of a class, for its KCs to fire again
_SWING = 0.95  # of tau. It and its power of 1.5 were fitted to the spikes of `fly` and `adult`.
_STRIDES = 3  # in the shortest time constant


def follow(
    trials: Trials,
    values: Mapping[str, Any],
    twins: Mapping[str, Any],
    frames: Iterable[np.ndarray],
    edges: np.ndarray,
    group: str = "KC",
) -> Iterator[np.ndarray]:
    """For each trial's frames, the expected spikes between the steps in `edges`: bins × cells."""
    if group == "KC" and twins["kc"] is not kc.expected_spikes:
        raise FlycircuitError("the kc part's twin follows only whole rows; use the spiking engine")
    d, filters, cells = trials.dynamics, None, None
    living = alive(trials.circuit, "PN")
    for own in frames:
        if filters is None or not d.carry:
            filters = Filters(d.dt)
        x = np.repeat(own, trials.frame_steps, axis=0)
        x[: trials.first_step] = trials.resting
        rates, noise = _pns(trials, values, twins["pn"], x, filters, living)
        if group == "PN":
            yield _binned(rates.clip(0) * d.dt, np.arange(d.steps + 1), edges)
            continue
        cells = cells or _Kcs(trials, values, twins, edges)
        if not d.carry:
            cells.rest()
        traces = filters.low_pass("trace", rates / trials.circuit.pn.gain, trials.filter_tau)
        yield _binned(cells.run(traces, noise), cells.strides, edges)


def _pns(
    trials: Trials,
    values: Mapping[str, Any],
    twin: Any,
    x: np.ndarray,
    filters: Filters,
    living: np.ndarray,
) -> Statistics:
    """Each PN's rate in Hz, and the noise of its trace, as `InTime` describes them."""
    if isinstance(twin, InTime):
        return twin(values, x, filters)
    means, variances = twin(values, x)
    rates = means * living * trials.circuit.pn.gain
    variances = filters.low_pass("variance", variances * living, trials.filter_tau / 2)

    def noise(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the skew of a PN that fires by chance in each step."""
        lean = np.sign(rates[steps]) - 2 * values["dt"] * rates[steps]
        return variances[steps], variances[steps] * lean * (2 / 3 * values["PN_KC.jump"])

    return rates, noise


def _binned(spikes: np.ndarray, steps: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """`spikes` has a row between each two of `steps`, which include the edges."""
    rows = np.searchsorted(steps, edges)
    return np.array([spikes[rows[n] : rows[n + 1]].sum(axis=0) for n in range(len(rows) - 1)])


class _Kcs:
    """The built-in KCs and APL. Drives are in units of the temperature."""

    def __init__(
        self, trials: Trials, values: Mapping[str, Any], twins: Mapping[str, Any], edges: np.ndarray
    ) -> None:
        d, circuit = trials.dynamics, trials.circuit
        own = {name[3:]: value for name, value in values.items() if name.startswith("KC.")}
        temperature, n_kc = own["T"], circuit.kc.count
        self._start, rest, apl_tau = twins["apl"](values)
        # A scripted readout's inhibition is too quick for any longer stride.
        stride = 1 if d.release else round(min(d.tau, apl_tau, d.adaptation_tau) / d.dt / _STRIDES)
        regular = np.arange(0, d.steps, max(stride, 1))
        self.strides = np.unique([*regular, *edges, d.release, d.steps])

        weights = values["PN_KC.w"] / np.float32(temperature)
        powers = weights, weights * weights, weights * weights * weights
        self._weights = [csr_matrix(w) if circuit.wiring.claws else w for w in powers]
        self._kc, self._dt, self._jump = own, d.dt, values["PN_KC.jump"]
        offsets = np.where(own["alive"], own["bias_scale"] * own["b"] - own["theta"], -1e20)
        charges = twins["kc_apl"](values) if "kc_apl" in twins else values["KC_APL.charge"]
        strengths = np.reshape(values["APL_KC.strength"], (n_kc, -1))[:, 0]
        self._cells = [own / temperature for own in (offsets, own["adaptation_step"], strengths)]
        self._constants = (
            apl_sites(circuit),
            np.broadcast_to(charges, (circuit.apl.sites, n_kc)).astype(np.float32, order="C"),
            (d.release, 1 - d.dt / own["adaptation_tau"], 1 - d.dt / apl_tau, float(rest)),
            noisy_hazards(),
        )
        self._shares, self._adaptation = np.zeros((2, n_kc, _CLASSES))
        self._drives = np.empty((3, len(self.strides) - 1, n_kc), f32)
        self._levels = np.zeros(circuit.apl.sites)
        self.rest()

    def rest(self) -> None:
        self._shares[:], self._adaptation[:], self._levels[:] = np.eye(_CLASSES)[0], 0, self._start

    def run(self, traces: np.ndarray, noise: Noise) -> np.ndarray:
        """One trial's expected spikes, strides × KCs, from the PNs' traces at each step."""
        middles = (self.strides[:-1] + self.strides[1:] - 1) // 2
        cumulants = [np.asarray(own, np.float32) for own in (traces[middles], *noise(middles))]
        for drives, cumulant, weights in zip(self._drives, cumulants, self._weights, strict=True):
            drives[:] = cumulant @ weights.T if cumulant.any() else 0
        means, variances, skews = self._drives
        offsets, adaptation, strengths = self._cells
        window = self._dt + self._swing(cumulants[0], cumulants[1], np.sqrt(variances.max(axis=0)))
        constant = offsets + np.log(self._kc["rho"] * window)
        cells = np.array([constant, self._dt / window, adaptation, strengths], np.float32)
        state = self._shares, self._adaptation, self._levels
        return _integrate(means, variances, skews, self.strides, *state, cells, *self._constants)

    def _swing(self, traces: np.ndarray, variances: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """How long each KC's upward swings of `noise` last, of which each gives one spike.

        They are shorter where the PNs are more regular than Poisson ones. And a spike uses one up
        only if its adaptation is large against the noise.
        """
        poisson = np.vdot(traces, traces) * self._jump / 2
        fano = np.vdot(np.abs(traces), variances) / poisson if poisson else 0.0
        used_up = -np.expm1(-self._cells[1] / (1 + noise))
        return _SWING * self._kc["tau"] * min(fano, 1) ** 1.5 * used_up


@compiled(fastmath=True, error_model="numpy")
def _integrate(
    means: np.ndarray,
    variances: np.ndarray,
    skews: np.ndarray,
    strides: np.ndarray,
    shares: np.ndarray,
    adaptation: np.ndarray,
    levels: np.ndarray,
    cells: np.ndarray,
    sites: np.ndarray,
    charges: np.ndarray,
    constants: tuple[int, float, float, float],
    table: np.ndarray,
) -> np.ndarray:
    """Step each KC's chance of having fired n times, and the adaptation that it then carries.

    `adaptation` is that of each class times its share. It and the levels change in place.
    """
    release, adaptation_kept, apl_kept, apl_rest = constants
    constant, windows, adaptation_steps, strengths = cells[0], cells[1], cells[2], cells[3]
    spikes, n_kc = np.zeros(means.shape, np.float32), len(sites)
    # A place for each class of each KC that may fire, so that their hazards vectorise.
    room = n_kc * _CLASSES
    a, variance, skew = np.empty(room, f32), np.empty(room, f32), np.empty(room, f32)
    window, owner, rank = np.empty(room, f32), np.empty(room, np.int64), np.zeros(room, np.int64)
    fresh, near = np.empty(n_kc, f32), np.empty(n_kc, np.bool_)
    for row in range(len(means)):
        if strides[row] < release:
            continue
        steps = strides[row + 1] - strides[row]
        kept, used = adaptation_kept**steps, 0
        for j in range(n_kc):
            fresh[j] = means[row, j] + constant[j] - strengths[j] * f32(levels[sites[j]])
        _mark_near(fresh, variances[row], skews[row], near)
        for j in range(n_kc):
            has_fired = shares[j, 0] < 1 - _LEAST_SHARE
            if has_fired:
                for n in range(1, _CLASSES):
                    adaptation[j, n] *= kept
            if not near[j] and adaptation_steps[j] > 0:  # in a softmax, even far KCs add up
                continue
            for n in range(_CLASSES if has_fired else 1):
                if shares[j, n] > _LEAST_SHARE:
                    a[used] = fresh[j] - adaptation[j, n] / shares[j, n] if n else fresh[j]
                    variance[used], skew[used] = variances[row, j], skews[row, j]
                    window[used], owner[used], rank[used] = windows[j], j, n
                    used += 1
        hazards = skewed_hazards(a[:used], variance, skew, window, table)
        for place in range(used - 1, -1, -1):  # downward, so that none moves twice
            j, n = owner[place], rank[place]
            if adaptation_steps[j] == 0:  # it can fire in every step of the stride
                spikes[row, j] = one_less_exp(hazards[place]) * steps
                continue
            chance, after = one_less_exp(hazards[place] * f32(steps)), min(n + 1, _CLASSES - 1)
            moved, carried = shares[j, n] * chance, adaptation[j, n] * chance
            spikes[row, j] += moved
            shares[j, n] -= moved
            shares[j, after] += moved
            adaptation[j, n] -= carried
            adaptation[j, after] += carried + moved * adaptation_steps[j]
        for site in range(len(levels)):
            added = f32(0)
            for j in range(n_kc):
                added += spikes[row, j] * charges[site, j]
            levels[site] = apl_rest + (levels[site] - apl_rest) * apl_kept**steps + added
    return spikes


@compiled(fastmath=True, error_model="numpy")
def _mark_near(a: np.ndarray, variances: np.ndarray, skews: np.ndarray, near: np.ndarray) -> None:
    """Mark the KCs that their noise (by Bernstein's bound) or the soft threshold may fire."""
    for j in range(len(a)):
        gap, noise, tail = -a[j], variances[j], max(skews[j], f32(0))
        reached = gap * gap * noise < (_FAR + _FAR) * (noise * noise + tail * gap * f32(1 / 3))
        lift = noise + tail * f32(0.5)
        near[j] = reached | (gap < _FAR) | ((gap > lift) & (gap < _FAR + lift * f32(0.5)))
