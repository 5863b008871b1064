"""Run the MBONs, the DANs and their learning as their rate twin.

Nothing feeds back to the KCs, so their expected spikes are worked out once for each stimulus.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import kc_classes, per_cell
from flycircuit.circuit.circuit import settings_of
from flycircuit.data.mushroom_body import types_of
from flycircuit.model import Model
from flycircuit.model.lobes import GROUPS, interventions, lobe_wiring
from flycircuit.model.regime import NEVER, Dynamics, check_saturation
from flycircuit.model.trials import Trials, trials_of
from flycircuit.parts.slots import BUILT_IN, has_dans, label_of, output_slots
from flycircuit.rate.accuracy import is_trusted
from flycircuit.rate.twins import TwinNetwork
from flycircuit.stimuli.protocol import Protocol
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.resources import require_memory
from flycircuit.support.validators import nearest_step

WEIGHTS = "KC_MBON.w"
MEMORY = ("KC_MBON.", "MBON.", "DAN.")  # what a Model learns from dopamine is named so
_KEPT_BYTES = 2**26  # of KCs' expected spikes
_LONGEST = 1.0  # s of stimulus, up to which the twin's error was measured
# And up to these spikes in a trial: of any KC, and of any DAN by a naive fly's feedback.
_MOST_KC_SPIKES, _MOST_DAN_SPIKES = 25, 18
_FREE = ("wiring.seed", "mbon.recovery_tau")  # which leave that error as it is


class KcSpikes(NamedTuple):
    counts: np.ndarray  # bins × KCs
    is_measured: bool  # whether the twin is known to hold for this trial


_KEPT: dict[Any, KcSpikes] = {}


class OutputRun:
    """Some trials of one model, which can be followed with any weights and interventions."""

    def __init__(self, model: Model, trials: Trials) -> None:
        self.twin, self._circuit = output_twin(model.circuit), model.circuit
        if trials.dynamics.carry:
            raise FlycircuitError('trials that carry on from one another need engine="spiking"')
        self.bins = Bins(model.circuit, trials.dynamics, self.twin.longest_bin)
        self.kcs = list(_kc_spikes(model, trials, self.bins))
        self.is_trusted = all(kcs.is_measured for kcs in self.kcs)

    def rates(self, w: np.ndarray, cells: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the mean rates during each stimulus, as trials × the MBONs and then the DANs."""
        return np.array([self.bins.rates(self.twin, w, kcs.counts, cells) for kcs in self.kcs])

    @cached_property
    def naive(self) -> np.ndarray:
        """The `rates` of a fly that has learned nothing, and has no intervention."""
        weights = np.ones(self.twin.values["KC_MBON.strength"].shape, np.float32)
        return self.rates(weights, interventions(self._circuit, (), ()))

    def learn(
        self, w: np.ndarray, cells: Mapping[str, np.ndarray], firsts: np.ndarray, gain: float = 1
    ) -> np.ndarray:
        """Return the weights after the trials, in which the KCs fire `gain` times their mean.

        `firsts` is as `pulse_steps` gives it.
        """
        for kcs, first in zip(self.kcs, firsts, strict=True):
            w = self.bins.learn(self.twin, w, gain * kcs.counts, cells, first)
        return w

    def extra_spikes(self, w: np.ndarray) -> np.ndarray:
        """Estimate quickly what a memory adds to the MBONs' spikes, as trials × MBONs."""
        counts = np.array([kcs.counts.sum(axis=0) for kcs in self.kcs])
        return self.twin.extra_spikes(w, counts.T).T


_RUNS: dict[Any, OutputRun] = {}


def output_run(model: Model, protocol: Protocol, names: Sequence[Any] = ()) -> OutputRun:
    """Return a run of the protocol. One that only shows one or two odours' `names` is kept.

    Looking them up again would take longer than the twin does.
    """
    if not (1 <= len(names) <= 2 and all(isinstance(name, str) for name in names)):
        return OutputRun(model, trials_of(model, protocol, "readout"))
    own = model.named_rows
    shown = tuple(names), protocol.duration, protocol.after
    key = _upstream(model), shown, tuple(own.names), own.values.tobytes()
    if not ((run := _RUNS.get(key)) and run.is_trusted):  # or its calibration may matter
        if len(_RUNS) > 8:
            _RUNS.clear()
        run = _RUNS[key] = output_run(model, protocol)
    return run


class Bins:
    """A trial's time in bins, and what the cells are given in each. `cells` are interventions."""

    def __init__(self, circuit: Circuit, dynamics: Dynamics, longest: float) -> None:
        regular = np.arange(0, dynamics.steps, max(int(longest / dynamics.dt), 1))
        edges = np.unique([*regular, dynamics.onset, dynamics.offset, dynamics.steps])
        self.dynamics, self.edges, self._seconds = dynamics, edges, np.diff(edges) * dynamics.dt
        self.during = (edges[:-1] >= dynamics.onset) & (edges[:-1] < dynamics.offset)
        period = nearest_step("mbon.period", circuit.mbon.period, dynamics.dt)
        self.pulses = period * np.arange(circuit.mbon.pulses)

    def rates(self, twin: Any, w: np.ndarray, kcs: np.ndarray, cells: Mapping) -> np.ndarray:
        spikes = self.spikes(twin, w, kcs, cells, NEVER)
        return spikes[self.during].sum(axis=0) / self._seconds[self.during].sum()

    def learn(self, twin: Any, w: np.ndarray, kcs: np.ndarray, cells: Mapping, first: float) -> Any:
        return twin.learn(w, kcs, self._seconds, self.spikes(twin, w, kcs, cells, first))

    def spikes(self, twin: Any, w: Any, kcs: Any, cells: Mapping, first: float) -> np.ndarray:
        alive, driven = (
            np.concatenate([cells[f"{group}.{name}"] for group in GROUPS])
            for name in ("alive", "driven")
        )
        given = np.outer(self._seconds * self.during, driven)
        if first < NEVER:
            for row in np.searchsorted(self.edges, int(first) + self.pulses, "right") - 1:
                given[row, len(w) :] += twin.values["dan.reward" if first % 1 else "dan.punishment"]
        return twin.spikes(w, kcs, self._seconds, given, alive)


@lru_cache(maxsize=8)
def output_twin(circuit: Circuit) -> Any:
    """Return the twin that the circuit's MBONs, DANs and rule share, with their values."""
    if not has_dans(circuit.parts):
        raise FlycircuitError('these MBONs have no rate twin, as adult\'s do; use engine="spiking"')
    parts: dict[str, Any] = BUILT_IN | dict(circuit.parts)
    for slot in output_slots(circuit.parts):
        if parts[slot].twin is None or parts[slot].twin is not parts["dan"].twin:
            label = label_of(slot, parts[slot].name)
            raise FlycircuitError(f'{label} has no rate twin with the rest; use engine="spiking"')
    for name, part in parts.items():
        if {*getattr(part, "adds", ())} & {*GROUPS, "KC_MBON"} and name != "kc_mbon":
            raise FlycircuitError(f'{name} adds to the output neurons; use engine="spiking"')
    values = {"mbon.recovery_tau": recovery_taus(circuit)} | lobe_wiring(circuit)
    classes = [*types_of("KC"), ""]
    values["KC.class"] = np.array([classes.index(name) for name in kc_classes(circuit)])
    for slot in output_slots(circuit.parts):
        table = "dan" if slot == "dan" else "mbon"
        values |= {f"{table}.{n}": per_cell(circuit, table, n) for n in parts[slot].declared}
    return parts["dan"].twin(values)


def recovery_taus(circuit: Circuit) -> np.ndarray:
    is_never = circuit.mbon.recovery_tau is None
    return np.array([np.inf]) if is_never else per_cell(circuit, "mbon", "recovery_tau")


def _kc_spikes(model: Model, trials: Trials, bins: Bins) -> Iterator[KcSpikes]:
    """Yield the KCs' expected spikes in each trial, and keep them for later calls."""
    dynamics, twins = trials.dynamics, None
    upstream = _upstream(model), dynamics, trials.frame_steps, trials.first_step
    edges, during = bins.edges, bins.during
    keys = [(upstream, trials.frames(np.array([n])).tobytes()) for n in range(trials.count)]
    size = 4 * len(edges) * len(model.weights)
    found = {key: kept for key in keys if (kept := _KEPT.get(key))}
    require_memory(size * (len(set(keys)) - len(found)), "holding the KCs' expected spikes")
    for trial, key in enumerate(keys):
        if key not in found:
            twins = twins or TwinNetwork(model, trials)
            values, window = twins.network.values, np.array([dynamics.onset, dynamics.offset])
            (counts,) = twins.follow(values, [trial], edges, "KC")
            check_saturation(busiest := float(counts.sum(axis=0).max()), dynamics, "readout")
            is_measured = _is_adult(model.circuit) and not model.history
            is_measured &= (dynamics.offset - dynamics.onset) * dynamics.dt <= _LONGEST
            is_measured &= is_trusted(trials, values, float(counts[during].sum()), window)
            is_measured &= busiest <= _MOST_KC_SPIKES
            is_measured = is_measured and _feedback(model.circuit, bins, counts) <= _MOST_DAN_SPIKES
            if size + sum(kept.counts.nbytes for kept in _KEPT.values()) > _KEPT_BYTES:
                _KEPT.clear()
            found[key] = _KEPT[key] = KcSpikes(np.asarray(counts, np.float32), is_measured)
        yield found[key]


def _upstream(model: Model) -> tuple[Any, ...]:
    """Return a key to all that the KCs' spikes depend on, apart from the stimulus."""
    digest = hashlib.sha256()
    learned = {name: v for name, v in model.learned.items() if not name.startswith(MEMORY)}
    synapses = np.flatnonzero(model.synapses)
    pn_kc = synapses, model.weights.take(synapses)
    for array in (*pn_kc, model.biases, *model.projections.values(), *learned.values()):
        digest.update(array.tobytes())
    return model.circuit, digest.digest(), *learned, bool(model.history)


def _feedback(circuit: Circuit, bins: Bins, kcs: np.ndarray) -> float:
    """Return the most spikes that a naive fly's MBONs draw from any DAN in a trial."""
    twin, intact = output_twin(circuit), interventions(circuit, (), ())
    w = np.ones(twin.values["KC_MBON.strength"].shape, np.float32)
    dans = bins.spikes(twin, w, kcs, intact, NEVER).sum(axis=0)[len(w) :]
    is_novelty = per_cell(circuit, "mbon", "novelty") @ twin.values["DAN_MBON.strength"] > 0
    return float(dans[~is_novelty].max())


def _is_adult(circuit: Circuit) -> bool:
    adult = Circuit.load("adult")
    ours, theirs = settings_of(circuit), settings_of(adult)
    differing = {name for name in ours | theirs if ours.get(name) != theirs.get(name)}
    return circuit.parts == adult.parts and differing <= set(_FREE)
