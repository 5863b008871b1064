"""A Model: a circuit with its wiring, weights, biases and calibration, as plain arrays.

`presented` is where a run begins: it takes a Circuit or a Model with any stimuli. The module also
has the layout of a model's file, and the rounding of its weights to a few bits.
"""

import copy
import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flycircuit.circuit.cells import alive, cell_ids, pn_count
from flycircuit.circuit.circuit import Circuit, from_tables, settings_of, to_tables, varied
from flycircuit.circuit.effects import refuse_idle_changes
from flycircuit.circuit.schema import IMAGED, THROUGH_RECEPTORS
from flycircuit.data.headings import are_names
from flycircuit.model.calibration import Calibration, offsets
from flycircuit.model.trials import trials_of
from flycircuit.model.wiring import draw_projections, draw_wiring
from flycircuit.parts.part import Part
from flycircuit.parts.slots import require_parts, streams
from flycircuit.stimuli.imaging import lacks_scale, with_scale
from flycircuit.stimuli.protocol import as_stimuli, circuit_for
from flycircuit.stimuli.rows import (
    IN_HERTZ,
    MOST_KEPT,
    SAMPLE,
    NamedRows,
    Stimuli,
    activity,
    as_rows,
    check_rows,
    resting_activity,
    sample_rows,
)
from flycircuit.support.errors import FlycircuitError, whole_number
from flycircuit.support.resources import require_memory
from flycircuit.support.storage import StrPath, read_archive, versions, write_archive
from flycircuit.support.validators import in_cell_order

MOST_BITS = 16  # of a rounded weight


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A circuit made real. Either engine trains it or runs it, and neither alters it.

    Attributes
    ----------
    synapses, weights : KCs × PNs: True where a synapse exists, and its weight or else 0.
    biases : one for each KC.
    history : an entry for each run of training, with its engine, schedule, seed and trials.
        Under "replaced", it has the values that it ran with and that were changed since.
    projections : for each added projection, targets × sources, True where a synapse exists.
    learned : all else that parts have learned, in SI units, by names such as "KC.theta". A
        population's variable has a value for each cell, and a projection's is targets × sources.
    named_rows : those that it was made from or taught with. A name means these before any bundled
        odour.
    sample : up to 2,000 of the rows that it was calibrated on, for when a change moves the drives.
        They are never saved. It is None without them, and empty if the input had a time course.

    Examples
    --------
    >>> Model.from_circuit(Circuit.load("fly"), np.ones((3, 24))).weights.shape
    (2000, 120)
    """

    circuit: Circuit
    synapses: np.ndarray = field(repr=False)
    weights: np.ndarray = field(repr=False)
    biases: np.ndarray = field(repr=False)
    calibration: Calibration = field(repr=False)
    history: tuple[dict[str, Any], ...] = ()
    projections: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    learned: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    named_rows: NamedRows = field(default_factory=NamedRows, repr=False)
    sample: np.ndarray | None = field(default=None, repr=False)
    # For the memory twin's guards: how KC_MBON.w would differ, had its lessons gone otherwise.
    _memory_deviations: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)

    @classmethod
    def from_circuit(cls, circuit: Circuit, stimuli: Any) -> "Model":
        """Draw an untrained model from wiring.seed, sized and calibrated for `stimuli`.

        Parameters
        ----------
        circuit : its parts and parameters.
        stimuli : as for `simulate`. The model remembers the rows that have names.

        Examples
        --------
        >>> Model.from_circuit(Circuit.load("softhash"), np.eye(5)).weights.shape
        (2000, 5)
        """
        require_parts(circuit.parts)
        refuse_idle_changes(circuit)
        circuit = circuit_for(circuit, stimuli)
        stimuli = as_stimuli(circuit, stimuli)
        table = stimuli._typical_rows(circuit)
        rows = table.values
        found: dict[str, Any] = {"input.features": rows.shape[1]}
        if are_names(table.columns) and not (circuit.input.columns or circuit.input.glomeruli):
            found["input.columns"] = table.columns
        circuit = with_scale(varied(circuit, found), rows)
        n_kc, n_pn = circuit.kc.count, pn_count(circuit)
        if streams(circuit.parts) and (circuit.wiring.claws or 0) > n_pn:  # it takes any data
            circuit = varied(circuit, {"wiring.claws": n_pn})
        estimate = n_kc * (14 * n_pn + 24 * min(len(rows), SAMPLE))  # to wire, and to calibrate
        require_memory(estimate, f"wiring {n_kc:,} KCs to {n_pn:,} PNs")
        synapses, weights, biases = draw_wiring(circuit)
        model = cls(
            circuit,
            synapses,
            weights,
            biases,
            projections=draw_projections(circuit),
            named_rows=stimuli._named_rows(circuit, NamedRows()),
            **_calibrate(circuit, weights, biases, rows),
        )
        if not stimuli._replayed:
            return model
        if None in vars(circuit.readout).values():
            return model._calibrated_on(stimuli)
        return dataclasses.replace(model, calibration=model.calibration.outdated(), sample=None)

    def with_weights(self, weights: ArrayLike, biases: ArrayLike, stimuli: Any) -> "Model":
        """Return a copy with other weights and biases, and its readout calibrated anew.

        Parameters
        ----------
        weights : KCs × PNs, with no unit, and 0 wherever there is no synapse.
        biases : one for each KC.
        stimuli : to calibrate on, as for `simulate`.

        Examples
        --------
        >>> model = Model.from_circuit(Circuit.load("fly"), np.ones((3, 24)))
        >>> float(model.with_weights(model.synapses, model.biases, np.ones((3, 24))).weights.max())
        1.0
        """
        kcs, pns = (cell_ids(self.circuit, group) for group in ("kc", "pn"))
        w = as_rows(in_cell_order("weights", weights, kcs, pns)).astype(np.float32, order="C")
        b = np.array(in_cell_order("biases", biases, kcs), dtype=np.float32)
        stimuli = as_stimuli(self, stimuli)
        changed = dataclasses.replace(self, weights=w, biases=b)._knowing(stimuli)
        return changed._calibrated_on(stimuli)._unshared()

    def replace(self, changes: Mapping[str, Any], stimuli: Any = None) -> "Model":
        """Return a copy with other parameters. Nothing is learned again.

        Parameters
        ----------
        changes : values with their units by dotted name, as for `Circuit.replace`.
        stimuli : to calibrate the readout on. Otherwise a change that moves the
            drives calibrates it again on the model's `sample`.

        Examples
        --------
        >>> model = Model.from_circuit(Circuit.load("fly"), np.ones((3, 24)))
        >>> model.replace({"apl.gain": 0}).circuit.apl.gain
        0.0
        """
        return self._with(self.circuit.replace(changes), stimuli)._unshared()

    def with_parts(self, **parts: Part) -> "Model":
        """Return a copy with other parts, as `Circuit.with_parts` does. Weights and biases stay.

        What a part that is replaced had learned besides is dropped.

        >>> from flycircuit.parts import Neuron
        >>> model = Model.from_circuit(Circuit.load("fly"), np.ones((3, 24)))
        >>> list(model.with_parts(kc=Neuron("v = u : 1", threshold="v > 1")).circuit.parts)
        ['kc']
        """
        circuit = self.circuit.with_parts(**parts)
        replaced = {slot.lower() for slot in parts}
        replaced |= {"pn_kc"} if "plasticity" in replaced else set()
        kept = {n: v for n, v in self.learned.items() if n.split(".")[0].lower() not in replaced}
        wiring = draw_projections(circuit)
        wiring |= {
            name: synapses
            for name, synapses in self.projections.items()
            if name.lower() not in replaced
        }
        deviations = self._memory_deviations if "KC_MBON.w" in kept else {}
        changed = dataclasses.replace(
            self._with_circuit(circuit),
            projections=wiring,
            learned=kept,
            _memory_deviations=deviations,
        )
        return changed._recalibrated(self.circuit)._unshared()

    def drives(self, stimuli: Any) -> np.ndarray:
        """Return each KC's drive u + b, of which eq. 5 takes the softmax, and eq. 8 the top k.

        Parameters
        ----------
        stimuli : as for `simulate`. One that changes in time gives its mean drive.

        Returns
        -------
        Trials × KCs, with no unit. A silenced KC has -inf.

        Examples
        --------
        >>> model = Model.from_circuit(Circuit.load("fly"), np.ones((3, 24)))
        >>> model.drives(["ethyl acetate"]).shape
        (1, 2000)
        """
        if self.circuit.input.transform in THROUGH_RECEPTORS:
            raise FlycircuitError("this circuit's drives change in time; use expected_counts")
        stimuli = as_stimuli(self, stimuli)
        if (rows := stimuli._steady_rows(self)) is not None:
            x = activity(self.circuit, rows)
        else:
            x = trials_of(self, stimuli, "readout").mean_activity(range(len(stimuli.names)))
        u = x @ self.weights.T
        return np.where(alive(self.circuit), u + offsets(self.circuit, self.biases), -np.inf)

    def save(self, path: StrPath) -> None:
        """Write an .npz file of plain arrays to `path`, with the circuit and its parts' record.

        >>> from tempfile import TemporaryDirectory
        >>> model = Model.from_circuit(Circuit.load("fly"), np.ones((3, 24)))
        >>> with TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/fly.npz")
        ...     Model.load(f"{folder}/fly.npz")
        <Model: 120 PN, 2,000 KC, 12,000 synapses; untrained>
        """
        header, arrays = pack_model(self)
        write_archive(path, "model", header | {"versions": versions()}, arrays)

    @classmethod
    def load(cls, path: StrPath) -> "Model":
        """Read what `save` wrote to `path`. Define any parts of your own first, as they were."""
        with read_archive(path, "model") as (header, arrays):
            return unpack_model(header, arrays)

    def __repr__(self) -> str:
        kcs, pns = self.weights.shape
        runs = [f"{run['trials']:,} {run['engine']} trials" for run in self.history]
        training = "trained on " + " and ".join(runs[:3]) + ", ..." * (len(runs) > 3)
        state = training if runs else "untrained"
        return f"<Model: {pns:,} PN, {kcs:,} KC, {self.synapses.sum():,} synapses; {state}>"

    def __post_init__(self) -> None:
        circuit = self.circuit
        shape = (circuit.kc.count, pn_count(circuit))
        found = (self.weights.shape, self.biases.shape)
        if found != (shape, shape[:1]) or self.synapses.shape != shape:
            raise FlycircuitError(
                f"the weights and biases must have shapes {shape} and {shape[:1]}, "
                f"not {found[0]} and {found[1]}"
            )
        if not (np.isfinite(self.weights).all() and np.isfinite(self.biases).all()):
            raise FlycircuitError("the weights or biases hold NaN or inf")
        if self.weights[~self.synapses].any():
            raise FlycircuitError("some weights are not 0 where the model has no synapse")
        if circuit.plasticity.nonnegative and self.weights.min() < 0:
            raise FlycircuitError("plasticity.nonnegative is true, but some weights are negative")

    def _unshared(self) -> "Model":
        """Return a copy with its own arrays, so that writing to them changes no other model."""
        return copy.deepcopy(self, {id(self.circuit): self.circuit})

    def _with(self, circuit: Circuit, stimuli: Any = None) -> "Model":
        """Return the model under a changed circuit, as `replace` does, but sharing its arrays."""
        after = _fixed_settings(circuit, self.learned)
        for name, value in _fixed_settings(self.circuit, self.learned).items():
            if after.get(name) != value:
                raise FlycircuitError(
                    f"{name} cannot change once a model is wired; set it on the circuit and train"
                )
        if stimuli is not None and circuit.input.transform in IMAGED:
            solvent = circuit_for(circuit, stimuli).input.solvent
            circuit = varied(circuit, {"input.solvent": solvent}) if solvent else circuit
        changed, order = self._with_circuit(circuit), _former_places(self.circuit, circuit)
        if order != list(range(len(order))):  # the rows that it keeps follow their glomeruli
            named = self.named_rows
            changed = dataclasses.replace(
                changed,
                named_rows=NamedRows(named.names, named.values[:, order]) if named.names else named,
                sample=None if self.sample is None else self.sample[:, order],
            )
        if _meaning_of_rows(self.circuit) != _meaning_of_rows(circuit):
            changed = dataclasses.replace(changed, named_rows=NamedRows(), sample=None)
        if stimuli is not None:
            return changed.with_weights(self.weights, self.biases, stimuli)
        return changed._recalibrated(self.circuit)

    def _with_circuit(self, circuit: Circuit) -> "Model":
        """Return the model with this circuit, and the values of its training in its history."""
        old, new = (settings_of(each) if self.history else {} for each in (self.circuit, circuit))
        replaced = {name: value for name, value in old.items() if value != new.get(name)}
        history = tuple(
            run | {"replaced": replaced | run.get("replaced", {})} if replaced else run
            for run in self.history
        )
        return dataclasses.replace(self, circuit=circuit, history=history)

    def _recalibrated(self, before: Circuit) -> "Model":
        """Return the model, calibrated again if its drives differ from those under `before`."""
        if _drive_settings(self, before) == _drive_settings(self, self.circuit):
            return self
        if self.sample is None or not len(self.sample):
            return dataclasses.replace(self, calibration=self.calibration.outdated())
        return self._calibrated_on_rows(self.sample)

    def _calibrated_on(self, stimuli: Stimuli) -> "Model":
        """Return the model, calibrated on the rows, or else on the PNs' mean in each stimulus."""
        if (rows := stimuli._steady_rows(self)) is not None:
            return self._calibrated_on_rows(rows)
        if lacks_scale(self.circuit):
            peaks = stimuli._typical_rows(self.circuit).values
            return self._calibrated_on_rows(peaks)._calibrated_on(stimuli)
        any_row = np.ones((1, self.circuit.input.features), np.float32)
        # A stream's trials cannot be laid out without some calibration.
        model = self._calibrated_on_rows(any_row) if self.calibration.is_outdated else self
        trials = trials_of(model, stimuli, "learning")
        x = trials.mean_activity(sample_rows(np.arange(trials.count)))
        calibration = Calibration.measure(self.circuit, x, self.weights, self.biases)
        return dataclasses.replace(self, calibration=calibration, sample=any_row[:0])

    def _calibrated_on_rows(self, rows: np.ndarray) -> "Model":
        circuit = with_scale(self.circuit, rows)
        calibrated = _calibrate(circuit, self.weights, self.biases, rows)
        return dataclasses.replace(self, circuit=circuit, **calibrated)

    def _up_to_date(self, stimuli: Stimuli) -> "Model":
        """Return the model, calibrated on these stimuli if a change has left it stale."""
        return self._calibrated_on(stimuli) if self.calibration.is_outdated else self

    def _knowing(self, stimuli: Stimuli) -> "Model":
        """Return the model with the rows that the stimuli name among its own."""
        named_rows = stimuli._named_rows(self.circuit, self.named_rows)
        return dataclasses.replace(self, named_rows=named_rows)


def presented(source: Circuit | Model, stimuli: Any) -> tuple[Model, Stimuli]:
    """Return a Model, which is wired for the stimuli if given a Circuit, and the stimuli."""
    circuit = circuit_of(source)
    require_parts(circuit.parts)
    if isinstance(source, Circuit):
        circuit = circuit_for(circuit, stimuli)
        stimuli = as_stimuli(circuit, stimuli)
        return Model.from_circuit(circuit, stimuli), stimuli
    stimuli = as_stimuli(source, stimuli)
    return source._calibrated_on(stimuli) if lacks_scale(circuit) else source, stimuli


def as_model(source: Circuit | Model, stimuli: Any) -> Model:
    """Return a Model as it is, and wire one for these stimuli if given a Circuit."""
    return source if isinstance(source, Model) else presented(source, stimuli)[0]


def circuit_of(source: Circuit | Model) -> Circuit:
    """Return a Circuit or a Model's circuit, and refuse anything else."""
    if not isinstance(source, Circuit | Model):
        raise FlycircuitError(
            f"expected a Circuit or a Model, not a {type(source).__name__}; use "
            "Circuit.load(name), Model.load(path) or a fitted hasher's model_"
        )
    return source.circuit if isinstance(source, Model) else source


def quantise(model: Model, bits: int, stimuli: Any, *, per_kc: bool = False) -> Model:
    """Return a copy of a model whose weights take 2^bits evenly spaced values.

    The values run from -c to c, or from 0 to c where no weight is negative. c gives the least
    squared error of 64 tried. Biases keep their precision, and absent synapses stay absent.

    Parameters
    ----------
    model : any Model.
    bits : of each weight, from 1 to 16.
    stimuli : those on which the readout is calibrated anew.
    per_kc : whether each KC has a c of its own.

    Examples
    --------
    >>> from flycircuit import Circuit
    >>> model = Model.from_circuit(Circuit.load("softhash"), np.eye(5))
    >>> len(np.unique(quantise(model, 2, np.eye(5)).weights))
    4
    """
    if whole_number("bits", bits) > MOST_BITS:
        raise FlycircuitError(f"bits can be at most {MOST_BITS}, not {bits}")
    w, axis = model.weights, 1 if per_kc else None
    lowest, gaps = -1 if w.min() < 0 else 0, 2**bits - 1

    def rounded(c: np.ndarray) -> np.ndarray:
        spacing = c * np.float32((1 - lowest) / gaps)
        levels = np.rint((w - lowest * c) / spacing).clip(0, gaps)
        return (lowest * c + levels * spacing) * model.synapses

    largest = np.abs(w).max(axis=axis, keepdims=True).clip(min=1e-30)
    shares = np.geomspace(1, 0.01, 64, dtype=np.float32)
    errors = [np.square(rounded(s * largest) - w).sum(axis, keepdims=True) for s in shares]
    best = shares[np.argmin(errors, axis=0)] * largest
    return model.with_weights(rounded(best), model.biases, stimuli)


def integer_weights(weights: np.ndarray, bits: int) -> tuple[np.ndarray, float]:
    """Return whole numbers from -(2^(bits - 1) - 1) to +that, and the weight that 1 stands for.

    Unlike the levels of `quantise`, they include 0, which an absent synapse needs. The scale gives
    the least squared error of 64 tried.
    """
    if whole_number("bits", bits, least=2) > MOST_BITS:
        raise FlycircuitError(f"bits can be at most {MOST_BITS}, not {bits}")
    top, present = 2 ** (bits - 1) - 1, weights[weights != 0]

    def levels(w: np.ndarray, scale: float) -> np.ndarray:
        return np.rint(w / np.float32(scale)).clip(-top, top)

    scales = np.geomspace(1, 0.01, 64) * np.abs(present).max(initial=1e-20) / top
    best = min(scales.tolist(), key=lambda s: np.square(levels(present, s) * s - present).sum())
    return levels(weights, best).astype(np.int32), best


def pack_model(model: Model) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header and the arrays of the model's file."""
    arrays = {"synapses": model.synapses, "weights": model.weights, "biases": model.biases}
    arrays |= {f"calibration.{name}": v for name, v in vars(model.calibration).items()}
    arrays |= {f"projections/{name}": v for name, v in model.projections.items()}
    arrays |= {f"learned/{name}": v for name, v in model.learned.items()}
    arrays |= {"named_rows": model.named_rows.values}
    arrays |= {f"deviations/{name}": v for name, v in model._memory_deviations.items()}
    if model.sample is not None and not len(model.sample):  # a file gives away no unnamed rows
        arrays["sample"] = model.sample
    header = {"circuit": to_tables(model.circuit), "history": model.history}
    return header | {"row_names": model.named_rows.names}, arrays


def unpack_model(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    """Return the Model that `pack_model` laid out."""
    if "circuit" not in header:
        held = header["hasher"]
        raise FlycircuitError(f"the file holds a {held} model and no circuit; use {held}.load")
    names = (statistic.name for statistic in dataclasses.fields(Calibration))
    circuit = from_tables(header["circuit"], "the model")
    require_parts(circuit.parts)
    rows = tuple(header.get("row_names", ()))  # which formats 1 and 2 lack

    def under(folder: str) -> dict[str, np.ndarray]:
        return {n.removeprefix(folder): v for n, v in arrays.items() if n.startswith(folder)}

    return Model(
        circuit=circuit,
        synapses=arrays["synapses"].astype(bool),
        weights=arrays["weights"].astype(np.float32),
        biases=arrays["biases"].astype(np.float32),
        calibration=Calibration(**{name: arrays[f"calibration.{name}"] for name in names}),
        history=tuple(header["history"]),
        projections=under("projections/"),
        learned=under("learned/"),
        named_rows=NamedRows(rows, arrays["named_rows"]) if rows else NamedRows(),
        sample=arrays.get("sample"),
        _memory_deviations=under("deviations/"),
    )


def _calibrate(
    circuit: Circuit, weights: np.ndarray, biases: np.ndarray, rows: np.ndarray
) -> dict[str, Any]:
    """Return a Model's `calibration` and `sample`."""
    check_rows(circuit, rows)
    sample = np.array(sample_rows(rows), np.float32)
    return {
        "calibration": Calibration.measure(circuit, activity(circuit, sample), weights, biases),
        "sample": sample if sample.size <= MOST_KEPT else None,
    }


def _drive_settings(model: Model, circuit: Circuit) -> tuple[object, ...]:
    """Return all that the model's drives would depend on in this circuit, besides the weights."""
    in_time = model.sample is not None and not len(model.sample)
    return (
        circuit.input.transform,
        circuit.input.glomeruli,
        circuit.input.columns,
        circuit.input.scale,
        circuit.pn.gain if in_time or circuit.input.transform in (*IN_HERTZ, *IMAGED) else None,
        circuit.pn.silenced_glomeruli,
        resting_activity(circuit).tolist(),
        offsets(circuit, model.biases).tolist(),
    )


def _meaning_of_rows(circuit: Circuit) -> tuple[bool, str | None]:
    """Return what the rows that a model keeps depend on: their unit, and the solvent they lack."""
    return circuit.input.transform in IMAGED, vars(circuit.input)["solvent"]


def _former_places(before: Circuit, after: Circuit) -> list[int]:
    """Return the place that each column of the input had before. A new name takes its own."""
    for name in ("glomeruli", "columns"):
        old, new = (getattr(circuit.input, name) for circuit in (before, after))
        if old and new and old != new:
            places = {heading.casefold(): at for at, heading in enumerate(old) if heading}
            return [places.get(heading.casefold(), at) for at, heading in enumerate(new)]
    return []


def _fixed_settings(circuit: Circuit, learned: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that were used up in wiring, or have given way to what was learned."""
    fixed = {f"{table}.{name}" for table in circuit.added for name in ("count", "probability")}
    fixed |= {"mbon.compartments"} if "KC_MBON.w" in learned else set()
    for variable in map(str.lower, learned):
        # Each began at the parameter of its name, and a projection's w at its weight.
        fixed |= {re.sub(r"\.w$", ".weight", variable), variable.replace("pn_kc.", "plasticity.")}
    return {
        **{name: v for name, v in (settings_of(circuit) if fixed else {}).items() if name in fixed},
        "the parts": circuit.parts,
        "input.features": circuit.input.features,
        "pn.per_feature": circuit.pn.per_feature,
        "kc.count": circuit.kc.count,
        **{f"wiring.{name}": value for name, value in vars(circuit.wiring).items()},
        "the connectome": circuit.connectome,
    }
