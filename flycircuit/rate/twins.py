"""Run a network as its parts' rate twins. The engine knows no cell's variables.

Nothing feeds back to the PNs, so their twin follows a whole trial at once. The other populations
then step together, in strides of a third of their shortest time constant. Synapses need no twin,
since their mean effect follows from their equations.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from flycircuit.circuit import Circuit
from flycircuit.model import Model
from flycircuit.model.network import describe
from flycircuit.model.trials import Trials
from flycircuit.parts.compose import Network, mean_effects
from flycircuit.parts.part import Population, Projection
from flycircuit.parts.slots import BUILT_IN, label_of, output_slots
from flycircuit.parts.twin import Drive, LowPass, Twin
from flycircuit.support.errors import FlycircuitError

Values = Mapping[str, Any]  # as a Network has them

_STRIDES = 3  # in the shortest time constant
_USE_SPIKES = 'use the spiking engine (engine="spiking", or SpikingSoftHash)'


class TwinNetwork:
    """A model's twins, joined for some trials. Its methods take the `values` to run with."""

    def __init__(self, model: Model, trials: Trials) -> None:
        self.model, self.trials = model, trials
        self.twins = twins_of(model.circuit)
        if trials.replayed:
            raise FlycircuitError("given PN spikes need the spiking engine")
        self.can_step = _is_class(self.twins["KC"])
        # The function twins know one loop, through a global APL, and rows that hold still.
        self._steady = {n: t.steady if _is_class(t) else t for n, t in self.twins.items()}
        is_one_loop = running_parts(model.circuit).keys() == {"pn", "kc", "apl"}
        is_one_loop &= model.circuit.apl.sites == 1
        self.has_steady_form = is_one_loop and trials.steady and all(self._steady.values())

    @cached_property
    def network(self) -> Network:
        """The frozen network, which has the model's own values."""
        return describe(self.model, self.trials)

    def counts(self, values: Values, rows: np.ndarray, first_step: int) -> np.ndarray:
        """Return the KCs' spikes from `first_step` to the end of these trials, the quickest way."""
        dynamics = self.trials.dynamics
        if not self.has_steady_form:
            edges = np.array([first_step, dynamics.steps])
            return np.concatenate(list(self.follow(values, rows, edges, "KC")))
        x = np.vstack([self.trials.resting, self.trials.frames(rows)])  # row 0 is the baseline
        (means, variances), weights = self._steady["PN"](values, x), values["PN_KC.w"]
        u = means @ weights.T
        spread = variances @ np.square(weights).T if variances.any() else np.zeros_like(u)
        timing = dynamics.onset, dynamics.release, first_step, dynamics.steps
        counts = self._steady["KC"](values, (u, spread), self._steady["APL"](values), timing)
        if np.shape(counts) != u[1:].shape or not 0 <= np.min(counts) <= np.max(counts) < np.inf:
            raise FlycircuitError(
                "the twin of KC must return trials × KCs, with no row for the baseline, and with "
                "no count that is NaN or negative"
            )
        return counts if np.all(alive := values["KC.alive"]) else np.where(alive, counts, 0)

    def follow(
        self, values: Values, rows: Iterable[int], edges: np.ndarray, group: str
    ) -> Iterator[np.ndarray]:
        """Yield each trial's expected spikes between the steps in `edges`, as bins × cells."""
        if group != "PN" and not self.can_step:
            raise FlycircuitError(
                "the kc part's twin is a function, which follows only whole rows through one "
                "global APL; make it a Twin, or use the spiking engine"
            )
        trials, dynamics = self.trials, self.trials.dynamics
        names = ["PN"] if group == "PN" else list(self.twins)
        twins = {name: self._twin(name, values) for name in names}
        strides = self._strides(edges) if group != "PN" else np.arange(dynamics.steps + 1)
        powers = [] if group == "PN" else _powers(values["PN_KC.w"])
        seconds = _seconds_in_bins(strides, edges, dynamics.dt)
        for number, row in enumerate(rows):
            if not (number and dynamics.carry):
                inputs = _PnInput(twins["PN"], trials)
                rates = {name: np.zeros(self.network.sizes[name], np.float32) for name in twins}
                for twin in twins.values():
                    twin.start()
            course = inputs.rates(trials.frames(np.array([row])))
            if group != "PN":
                traces = inputs.traces(course, (strides[:-1] + strides[1:] - 1) // 2)
                u = Drive(*map(_weighted, traces, powers))
                twins["KC"].look_ahead(traces, u)
                course = self._step(twins, rates, course, u, strides, group)
            spikes = seconds @ (np.maximum(course, 0) if group == "PN" else course)
            if not np.isfinite(spikes).all() or spikes.min() < 0:
                raise FlycircuitError(f"the twin of {group} gave a rate that is NaN or negative")
            yield spikes

    def _step(
        self,
        twins: dict[str, Twin],
        rates: dict[str, Any],
        pn_rates: np.ndarray,
        u: Drive,
        strides: np.ndarray,
        group: str,
    ) -> np.ndarray:
        """Step through one trial, and return the group's rates as strides × cells.

        A population hears this stride of those before it, and the last stride of those after it.
        """
        dt, release, kc = self.trials.dynamics.dt, self.trials.dynamics.release, twins["KC"]
        pathways = self._pathways
        hears_pns = any(path.source == "PN" for paths in pathways.values() for path in paths)
        living = {name: twin.values.get(f"{name}.alive", 1) for name, twin in twins.items()}
        silenced = {name: alive for name, alive in living.items() if not np.all(alive)}
        course = np.zeros((len(strides) - 1, self.network.sizes[group]), np.float32)
        if release:  # held cells are silent, whatever rate the last trial left them with
            rates["KC"][:] = rates["APL"][:] = 0
        for row, (first, last) in enumerate(pairwise(strides.tolist())):
            vars(kc).update(u=u.mean[row], u_variance=u.variance[row], u_skew=u.skew[row])
            if hears_pns:
                rates["PN"] = pn_rates[first:last].clip(0).mean(axis=0)
            for name, paths in pathways.items():
                if first < release and name in ("KC", "APL"):
                    continue
                vars(twins[name]).update(_delivered(paths, twins, rates))
                if (rate := twins[name].step((last - first) * dt)) is None:
                    continue
                try:
                    rates[name][:] = rate * silenced[name] if name in silenced else rate
                except (TypeError, ValueError) as error:
                    said = f"the twin of {name} must return one rate, or one for each cell"
                    raise FlycircuitError(said) from error
            course[row] = rates[group]
        if not np.isfinite(vars(kc).get("inhibition", 0)).all():
            raise FlycircuitError("the twin of APL gave a level that is infinite or NaN")
        return course

    def _twin(self, name: str, values: Values) -> Twin:
        twin = self.twins[name]
        if _is_class(twin):
            return twin(values, name)
        return (_PnFunction if name == "PN" else _AplFunction)(twin, values, name)

    @cached_property
    def _pathways(self) -> dict[str, list["_Pathway"]]:
        """What reaches each population that steps, apart from the KCs' u."""
        pathways: dict[str, list[_Pathway]] = {name: [] for name in self.twins if name != "PN"}
        for name, projection in self.network.groups.items():
            if name == "PN_KC" or not projection.ends or projection.ends[1] not in pathways:
                continue
            source, target = projection.ends
            effects = mean_effects(self.network, name) if source in self.twins else None
            inputs = getattr(self.twins[target], "inputs", ("level_input", "u_input"))
            if effects is None or (inputs and not {e[0] for e in effects} <= set(inputs)):
                raise FlycircuitError(
                    f"the rate twin of {target} cannot stand for what {name} delivers; "
                    f"{_USE_SPIKES}"
                )
            for attribute, variable, matrix in effects:
                pathways[target].append(_Pathway.of(attribute, source, variable, matrix))
                if variable is None and inputs is None:
                    noise = _Pathway.of(f"{attribute}_variance", source, None, np.square(matrix))
                    pathways[target].append(noise)
        return pathways

    def _strides(self, edges: np.ndarray) -> np.ndarray:
        """Return the steps between which the twins move, which include the edges."""
        dynamics = self.trials.dynamics
        taus = (tau for name in self._pathways for tau in self.network.taus[name].values())
        shortest = min(np.fmin.reduce(tau, axis=None, initial=dynamics.tau) for tau in taus)
        # A scripted readout's inhibition is too quick for any longer stride.
        stride = 1 if dynamics.release else max(round(shortest / dynamics.dt / _STRIDES), 1)
        regular = np.arange(0, dynamics.steps, stride)
        return np.unique([*regular, *edges, dynamics.release, dynamics.steps])


def twins_of(circuit: Circuit, learning: bool = False) -> dict[str, Any]:
    """Return the twin of each population and of the learning rule, or refuse a part with none."""
    twins = {}
    for slot, part in running_parts(circuit, learning).items():
        if isinstance(part, Population) or slot in ("pn", "kc", "apl", "plasticity"):
            name = slot.upper() if slot in ("pn", "kc", "apl") else slot
            twin = twins[name] = getattr(part, "neuron", part).twin
            is_lacking = not (_is_class(twin) if isinstance(part, Population) else twin)
        else:
            reaches_pns = isinstance(part, Projection) and part.target.upper() == "PN"
            learns = learning and getattr(part, "plasticity", None)
            is_lacking = bool(slot == "pn_kc" or reaches_pns or learns)
        if is_lacking:
            raise FlycircuitError(f"{label_of(slot, part.name)} has no rate twin; {_USE_SPIKES}")
    return twins


def running_parts(circuit: Circuit, learning: bool = False) -> dict[str, Any]:
    """Return the parts that the rate engine must stand for, less those that a twin covers."""
    parts = BUILT_IN | dict(circuit.parts)
    covered = getattr(getattr(parts["pn"], "twin", None), "covers", ())
    idle = output_slots(parts) + ([] if learning else ["plasticity"])
    return {slot: part for slot, part in parts.items() if slot not in idle and part not in covered}


def require_built_in(circuit: Circuit, task: str, learning: bool = False) -> None:
    """Refuse a user's parts, since the paper's own steps hold for the paper's parts alone."""
    twins_of(circuit, learning)
    if slots := [slot for slot in running_parts(circuit, learning) if slot in circuit.parts]:
        raise FlycircuitError(f"{task} stands for the built-in parts, and not for your {slots[0]}")


class _Pathway(NamedTuple):
    """How one input of a twin follows from a source population."""

    input: str  # the attribute of the target's twin
    source: str
    variable: str | None  # of the source. None stands for its rate.
    matrix: Any  # targets × sources
    row_sums: np.ndarray  # for a variable that all the sources share

    @classmethod
    def of(cls, input: str, source: str, variable: str | None, matrix: np.ndarray) -> "_Pathway":
        return cls(input, source, variable, _compact(matrix), matrix.sum(axis=1, dtype=np.float32))


class _PnInput:
    """The PNs' twin, and the filter through which the KCs hear it."""

    def __init__(self, twin: Twin, trials: Trials) -> None:
        self._twin, self._trials = twin, trials
        self._mean = LowPass(trials.filter_tau, trials.dynamics.dt)
        self._variance = LowPass(trials.filter_tau / 2, trials.dynamics.dt)

    def rates(self, frames: np.ndarray) -> np.ndarray:
        """Return each PN's rate in Hz at each step of the trial with these frames."""
        x = np.repeat(frames, self._trials.frame_steps, axis=0)
        x[: self._trials.first_step] = self._trials.resting
        if not np.isfinite(rates := self._twin.follow(x)).all():
            raise FlycircuitError("the twin of PN must return finite rates")
        return rates * self._twin.alive.astype(np.float32)

    def traces(self, rates: np.ndarray, steps: np.ndarray) -> Drive:
        """Return the statistics of the PNs' traces at these steps of the trial."""
        noise = self._twin.trace_noise(rates, steps) or self._chance_noise(rates, steps)
        mean = self._mean(rates / self._trials.circuit.pn.gain)[steps]
        return Drive(*(np.asarray(cumulant, np.float32) for cumulant in (mean, *noise)))

    def _chance_noise(self, rates: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance and skew of PNs that fire by chance, by Campbell's theorem."""
        dt, jump = self._trials.dynamics.dt, self._twin.values["PN_KC.jump"]
        if isinstance(self._twin, _PnFunction):
            steady = self._twin.variances
        else:
            chances, kept = np.abs(rates) * dt, 1 - dt / self._trials.filter_tau
            steady = chances * (1 - chances) * jump**2 / (1 - kept**2)
        variance = self._variance(steady)[steps]
        lean = np.sign(rates[steps]) - 2 * dt * rates[steps]
        return variance, variance * lean * (2 / 3 * jump)


class _PnFunction(Twin):
    """Steps a PN's function twin, which gives the mean and variance of a steady trace."""

    def __init__(self, function: Callable[..., Any], values: Values, group: str) -> None:
        super().__init__(values, group)
        self._function = function

    def follow(self, x: np.ndarray) -> np.ndarray:
        means, variances = self._function(self.values, x)
        self.variances = variances * self.alive
        return means * self.values["PN.gain"]


class _AplFunction(Twin):
    """Steps APL's function twin, which gives its first level, its resting level and its tau."""

    def __init__(self, function: Callable[..., Any], values: Values, group: str) -> None:
        super().__init__(values, group)
        self._first, self._rest, tau = function(values)
        self._kept = 1 - values["dt"] / tau  # in a step, by Euler's method

    def start(self) -> None:
        self.level = self._first

    def step(self, dt: float) -> None:
        kept = self._kept ** (dt / self.values["dt"])
        charge = self.u_input if "u_input" in vars(self) else self.level_input
        charge = charge if len(charge) > 1 else float(charge[0])  # a number is quicker
        self.level = self.level * kept + charge * dt + self._rest * (1 - kept)


def _is_class(twin: Any) -> bool:
    return isinstance(twin, type) and issubclass(twin, Twin)


def _seconds_in_bins(strides: np.ndarray, edges: np.ndarray, dt: float) -> csr_array:
    """Return the time that each stride spends in each bin, as bins × strides."""
    bins = np.searchsorted(strides, edges)
    lengths = (np.diff(strides) * dt).astype(np.float32)[bins[0] : bins[-1]]
    columns, shape = np.arange(bins[0], bins[-1]), (len(edges) - 1, len(strides) - 1)
    return csr_array((lengths, columns, bins - bins[0]), shape)


def _powers(weights: np.ndarray) -> list[Any]:
    """Return the weights' first three powers, which scale the traces' cumulants into u's."""
    matrix = _compact(weights)
    return [matrix, matrix * matrix, matrix * matrix * matrix]


def _delivered(
    paths: list[_Pathway], twins: Mapping[str, Twin], rates: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return each input of a population's twin, summed over the pathways that reach it."""
    inputs: dict[str, np.ndarray] = {}
    for name, source, variable, matrix, row_sums in paths:
        sent = rates[source] if variable is None else getattr(twins[source], variable)
        arrived = matrix.dot(sent) if getattr(sent, "ndim", 0) else row_sums * float(sent)
        inputs[name] = inputs[name] + arrived if name in inputs else arrived
    return inputs


def _compact(matrix: np.ndarray) -> Any:
    """Return the matrix in float32, and sparse if it is large and mostly zeros."""
    is_sparse = 10 * np.count_nonzero(matrix) < matrix.size > 50_000
    return (csr_array if is_sparse else np.asarray)(matrix, dtype=np.float32)


def _weighted(traces: np.ndarray, weights: Any) -> np.ndarray:
    if not traces.any():
        return np.zeros((len(traces), weights.shape[0]), np.float32)
    return np.ascontiguousarray(traces @ weights.T)
