"""The rate twin in time, which follows any protocol step by step. docs/adult.md has its error."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from flycircuit.circuit.cells import alive, apl_sites
from flycircuit.circuit.trials import Trials
from flycircuit.errors import FlycircuitError
from flycircuit.jit import compiled
from flycircuit.parts import kc
from flycircuit.parts.adult.in_time import Filters, InTime
from flycircuit.parts.mean_field import chance, noisy_hazards

_CLASSES = 6  # KCs are followed by whether they have fired 0, 1, ... or this many times less one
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
    for own in frames:
        if filters is None or not d.carry:
            filters = Filters(d.dt)
        x = np.repeat(own, trials.frame_steps, axis=0)
        x[: trials.first_step] = trials.resting
        rates, variances = _pns(trials, values, twins["pn"], x, filters)
        if group == "PN":
            yield _binned(rates.clip(0) * d.dt, np.arange(d.steps + 1), edges)
            continue
        cells = cells or _Kcs(trials, values, twins, edges)
        if not d.carry:
            cells.rest()
        traces = filters.low_pass("trace", rates / trials.circuit.pn.gain, d.tau)
        yield _binned(cells.run(traces, variances), cells.strides, edges)


def _pns(
    trials: Trials, values: Mapping[str, Any], twin: Any, x: np.ndarray, filters: Filters
) -> tuple[np.ndarray, np.ndarray]:
    """The rate in Hz, and the variance of the trace."""
    if isinstance(twin, InTime):
        return twin(values, x, filters)
    means, variances = twin(values, x)
    living = alive(trials.circuit, "PN")
    rates = means * living * trials.circuit.pn.gain
    return rates, filters.low_pass("variance", variances * living, trials.dynamics.tau / 2)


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
        self._weights = [
            csr_matrix(w) if circuit.wiring.claws else w for w in (weights, weights**2)
        ]
        adaptation = own["adaptation_step"] / temperature
        window = d.dt + kc.SWING * own["tau"] * -np.expm1(-adaptation)
        offsets = np.where(own["alive"], own["bias_scale"] * own["b"] - own["theta"], -1e20)
        charges = twins["kc_apl"](values) if "kc_apl" in twins else values["KC_APL.charge"]
        strengths = np.reshape(values["APL_KC.strength"], (n_kc, -1))[:, 0]
        constant = offsets / temperature + np.log(own["rho"] * window)
        self._constants = (
            np.array([constant, d.dt / window, adaptation, strengths / temperature]),
            apl_sites(circuit),
            np.broadcast_to(charges, (circuit.apl.sites, n_kc)).T.astype(float, order="C"),
            (d.release, 1 - d.dt / own["adaptation_tau"], 1 - d.dt / apl_tau, float(rest)),
            noisy_hazards(),
        )
        self._shares, self._adaptation = np.zeros((2, n_kc, _CLASSES))
        self._levels = np.zeros(circuit.apl.sites)
        self.rest()

    def rest(self) -> None:
        self._shares[:], self._adaptation[:], self._levels[:] = np.eye(_CLASSES)[0], 0, self._start

    def run(self, traces: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """One trial's expected spikes, strides × KCs, from the PNs' traces at each step."""
        middles = (self.strides[:-1] + self.strides[1:] - 1) // 2
        drives = (
            np.ascontiguousarray((weights @ own[middles].T.astype(np.float32)).T)
            for weights, own in zip(self._weights, (traces, variances), strict=True)
        )
        state = self._shares, self._adaptation, self._levels
        return _integrate(*drives, self.strides, *state, *self._constants)


@compiled(fastmath=True)
def _integrate(
    means: np.ndarray,
    variances: np.ndarray,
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
    spikes = np.zeros(means.shape, np.float32)
    for row in range(len(means)):
        if strides[row] < release:
            continue
        steps = strides[row + 1] - strides[row]
        kept, added = adaptation_kept**steps, np.zeros(len(levels))
        for j in range(len(sites)):
            if shares[j, 0] < 1:
                for n in range(1, _CLASSES):
                    adaptation[j, n] *= kept
            a, variance = means[row, j] + constant[j], variances[row, j]
            a -= strengths[j] * levels[sites[j]]
            if a < -10 and a * a > 15 * variance:
                continue  # too far below threshold to matter
            shrink = 1 / (1 + math.sqrt(variance)) if variance > 0 else 1.0
            fired = 0.0
            for n in range(_CLASSES - 1, -1, -1):  # downward, so that none moves twice
                if shares[j, n] > 1e-5:
                    carried = adaptation[j, n] / shares[j, n]
                    per_step = chance(a - carried, shrink, windows[j], table)
                    if adaptation_steps[j] == 0:  # it can fire in every step of the stride
                        fired = per_step * steps
                        continue
                    moved = shares[j, n] * (1 - (1 - per_step) ** steps)
                    after = min(n + 1, _CLASSES - 1)
                    fired += moved
                    shares[j, n] -= moved
                    shares[j, after] += moved
                    adaptation[j, n] -= moved * carried
                    adaptation[j, after] += moved * (carried + adaptation_steps[j])
            spikes[row, j] = fired
            for site in range(len(levels)):
                added[site] += fired * charges[j, site]
        levels[:] = apl_rest + (levels - apl_rest) * apl_kept**steps + added
    return spikes
