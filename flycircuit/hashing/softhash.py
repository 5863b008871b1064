"""SoftHash as a transformer, on either engine."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from sklearn.utils.validation import check_is_fitted

from flycircuit.circuit import Circuit
from flycircuit.circuit.cells import code_size
from flycircuit.circuit.circuit import settings_of, varied
from flycircuit.data.headings import places_of
from flycircuit.data.vectors import Vectors
from flycircuit.hashing.base import Hasher, RandomState, seed_from
from flycircuit.model import Model
from flycircuit.model.calibration import offsets
from flycircuit.model.model import pack_model, unpack_model
from flycircuit.parts.slots import is_top_k, streams
from flycircuit.rate.codes import counted, top_k_codes
from flycircuit.rate.twins import require_built_in
from flycircuit.spiking.engine import encode
from flycircuit.stimuli.protocol import Protocol, as_protocol
from flycircuit.stimuli.rows import (
    SAMPLE,
    TAKE_HERTZ,
    Rows,
    activity_blocks,
    as_table,
    odour_names,
    sample_rows,
    steady,
)
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.storage import StrPath
from flycircuit.support.validators import Flag
from flycircuit.training import learn, schedule_of


class CircuitHasher(Hasher):
    """A hasher whose fitted state is a Model. Arguments left at None take the circuit's value."""

    _engine: str
    _model: Model
    n_kc: int | None
    k: int | None
    circuit: Circuit | StrPath | None
    temperature: float | None
    init: str | None
    epochs: int | None
    learning_rate: float | None
    random_state: RandomState
    verbose: bool

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Wire a new circuit and train it on X, which is rows × features. `y` is ignored."""
        if protocol := _as_protocol(X):
            return self._learn_trials(
                Model.from_circuit(self._configured(), protocol), protocol, False
            )
        with self._fitting(X) as rows:
            return self._learn(self._wired(rows, X), rows, None)

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn from each row once, at the starting rate, going on from any earlier fit."""
        fresh = not self.__sklearn_is_fitted__()
        if protocol := _as_protocol(X):
            model = Model.from_circuit(self._configured(), protocol) if fresh else self.model_
            return self._learn_trials(model, protocol, True)
        with self._fitting(X, fresh) as rows:
            model = self._wired(rows, X) if fresh else self.model_
            return self._learn(model, rows, getattr(self, "_recent_rows", rows[:0]))

    @classmethod
    def from_fitted(cls, source: "CircuitHasher | Model", **params: Any) -> Self:
        """Make a fitted hasher from the weights of another, or of a Model, without learning.

        With circuit="streaming", the weights, their wiring and k go into that circuit's cells.
        """
        if not isinstance(source, CircuitHasher | Model):
            raise FlycircuitError(f"expected a fitted SoftHash or a Model, not {source!r:.40}")
        model: Model = source.model_ if isinstance(source, CircuitHasher) else source
        hasher = cls(circuit=model.circuit)
        if "circuit" not in params:
            hasher.set_params(n_kc=model.circuit.kc.count, k=model.circuit.code.k)
        elif _joins_stream(
            model.circuit, given := cls(circuit=params["circuit"])._chosen_circuit()
        ):
            chosen = given.code.k != Circuit.load("streaming").code.k
            hasher.set_params(k=None if chosen else model.circuit.code.k)
        hasher.model_, hasher.n_features_in_ = model._unshared(), model.circuit.input.features
        hasher.model_ = hasher.set_params(**params).model_
        if isinstance(source, CircuitHasher) and hasattr(source, "feature_names_in_"):
            hasher.feature_names_in_ = source.feature_names_in_
        return hasher

    @property
    def model_(self) -> Model:
        """The fitted Model, with any argument that was set since. Nothing is refitted."""
        check_is_fitted(self)
        model = self._model
        fitted = circuit = model.circuit
        if self.circuit != self._circuit_at_fit:
            circuit = self._chosen_circuit()
            drawn: tuple[str, ...] = ("input.features", "input.columns", "wiring.seed")
            if _joins_stream(fitted, circuit):
                model = _with_cells_of(circuit, model)
            if streams(circuit.parts):  # it runs any wiring
                drawn += (
                    "input.",
                    "wiring.",
                    "pn.per_feature",
                    "kc.count",
                    "plasticity.nonnegative",
                )
            kept = {n: v for n, v in settings_of(fitted).items() if n.startswith(drawn)}
            circuit = varied(circuit, kept | ({} if self.k is None else {"code.k": self.k}))
        circuit = circuit.replace(self._changes(circuit))
        return model if circuit == model.circuit else model._with(circuit)

    @model_.setter
    def model_(self, model: Model) -> None:
        self._model, self._circuit_at_fit = model, self.circuit

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Pack a Model's file, which either hasher opens, with the seed of `transform`."""
        header, arrays = pack_model(self.model_)
        return header | {"seed": self._seed()}, arrays

    @classmethod
    def _unpack(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls.from_fitted(unpack_model(header, arrays), random_state=header.get("seed"))

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return seed_from(self.random_state)
        return self.model_.circuit.wiring.seed

    @property
    def weights_(self) -> np.ndarray:
        return self.model_.weights

    @property
    def biases_(self) -> np.ndarray:
        return self.model_.biases

    @property
    def _n_features_out(self) -> int:
        return self.model_.circuit.kc.count

    def _wired(self, rows: np.ndarray, X: Any) -> Model:
        """Wire a new model. One that takes odours by name remembers X's rows by theirs."""
        circuit, table = self._configured(), self._named(rows)
        if circuit.input.transform in TAKE_HERTZ:
            table = replace(table, names=as_table(X).names)
        return Model.from_circuit(circuit, table)

    def _learn(self, model: Model, rows: np.ndarray, earlier: np.ndarray | None) -> Self:
        stimuli = Rows(model, self._named(rows))
        # One small batch says little of the drives, so partial_fit calibrates on earlier rows too.
        recent = sample_rows(stimuli.table.values).astype(np.float32)
        if earlier is not None:
            recent = np.concatenate([earlier, recent], dtype=np.float32)[-SAMPLE:]
        seed, partial = model.circuit.wiring.seed, earlier is not None
        self.model_ = learn(model, stimuli, seed, self._engine, self.verbose, partial, recent)
        self._recent_rows = recent
        return self

    def _learn_trials(self, model: Model, protocol: Protocol, partial: bool) -> Self:
        seed = model.circuit.wiring.seed
        self.model_ = learn(model, protocol, seed, self._engine, self.verbose, partial)
        self.n_features_in_ = model.circuit.input.features
        if not partial:  # they belong to an earlier fit
            for name in ("_recent_rows", "feature_names_in_"):
                if hasattr(self, name):
                    delattr(self, name)
        return self

    def _named(self, rows: np.ndarray) -> Vectors:
        """Give rows the fit's column names, since the circuit may order its columns otherwise."""
        return replace(as_table(rows), columns=list(getattr(self, "feature_names_in_", ())) or None)

    def _column_names(self) -> tuple[Sequence[str], ...]:
        names = self._model.circuit.input.columns, self._model.circuit.input.glomeruli
        if not hasattr(self, "feature_names_in_"):
            return names
        # The headings of the fit also go by the circuit's receptors and glomeruli.
        fitted = list(self.feature_names_in_)
        places = places_of(fitted, *names) if names[1] else []
        aliases = [
            "" if at is None else " ".join(kind[at] for kind in names if kind) for at in places
        ]
        return fitted, aliases

    def _chosen_circuit(self) -> Circuit:
        source = "softhash" if self.circuit is None else self.circuit
        if not isinstance(source, Circuit | str | PathLike):
            raise FlycircuitError(
                f"circuit must be a Circuit, its name or its file, not a {type(source).__name__}; "
                "for a Model, use from_fitted"
            )
        return source if isinstance(source, Circuit) else Circuit.load(source)

    def _configured(self) -> Circuit:
        """Return the circuit that a new fit starts from."""
        circuit = self._chosen_circuit()
        changes = self._changes(circuit)
        if self.circuit is None or self.random_state is not None:
            changes["wiring.seed"] = seed_from(self.random_state)
        circuit = circuit.replace(changes)
        code_size(circuit)  # before any time goes into learning
        return circuit

    def _changes(self, circuit: Circuit) -> dict[str, Any]:
        schedule = schedule_of(circuit, self._engine)
        changes = {
            "kc.count": self.n_kc,
            "code.k": self.k,
            "learning.temperature": self.temperature,
            "wiring.weights": self.init,
            f"{schedule}.epochs": self.epochs,
            f"{schedule}.learning_rate": self.learning_rate,
        }
        if schedule == "online" and self.epochs is not None:
            changes["online.max_trials"] = "all"  # epochs that were asked for are run in full
        return {name: value for name, value in changes.items() if value is not None}


def _as_protocol(X: Any) -> Protocol | None:
    """Return a Protocol for any stimuli but rows of numbers, which scikit-learn checks."""
    return Protocol(X) if odour_names(X) else as_protocol(X)


def _joins_stream(fitted: Circuit, given: Circuit) -> bool:
    return streams(given.parts) and not streams(fitted.parts)


def _with_cells_of(circuit: Circuit, model: Model) -> Model:
    moved = model.with_parts(**circuit.parts)
    before, after = (offsets(m.circuit, m.biases) for m in (model, moved))
    if not np.array_equal(before, after):
        raise FlycircuitError(
            "these weights go with KCs whose thresholds or biases a stream's KCs do not share; "
            "fit the streaming circuit itself"
        )
    return moved


class SoftHash(CircuitHasher):
    """SoftHash on the rate engine. The defaults are the paper's SoftHash-2.

    Parameters
    ----------
    n_kc, k : the number of KCs, and of those in each code.
    circuit : a Circuit, its name or its file; "softhash" if None. The other arguments override
        it, and those left at None do not.
    temperature : T of the softmax, in learning.
    init : "normal" for SoftHash-2, "uniform" (-1 to 1) for SoftHash-1, or "positive" (0 to 1).
    schedule : "batch" for the paper's, or "online" for the plain step that spikes follow.
    epochs, learning_rate, batch_size : of that schedule.
    noise : whether `transform` adds the spike-count noise of the circuit's Poisson PNs.
    random_state : seeds the wiring, the order of the rows and the noise. None draws a new seed,
        or keeps that of a given `circuit`.
    verbose : whether to draw progress bars.

    Attributes
    ----------
    model_, weights_ (n_kc × n_features), biases_ (n_kc)

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> SoftHash(n_kc=200, k=8, random_state=0).fit(X).transform(X[:3]).getnnz(axis=1).tolist()
    [8, 8, 8]
    """

    _engine = "rate"

    def __init__(
        self,
        n_kc: int | None = None,
        k: int | None = None,
        *,
        circuit: Circuit | StrPath | None = None,
        temperature: float | None = None,
        init: str | None = None,
        schedule: str | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        noise: bool = False,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_kc = n_kc
        self.k = k
        self.circuit = circuit
        self.temperature = temperature
        self.init = init
        self.schedule = schedule
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.noise = noise
        self.random_state = random_state
        self.verbose = verbose

    def transform(self, X: ArrayLike) -> csr_matrix:
        """Return eq. 8's code: ones at the k most driven KCs of each row. Ties go by index."""
        model = self.model_
        if protocol := _as_protocol(X):
            rows = steady(model, protocol, "SoftHash, unlike SpikingSoftHash,").table
        else:
            rows = self._named(self._rows(X, fitting=False))
        if not is_top_k(model.circuit.parts):
            require_built_in(model.circuit, "the top k of the drives")
        x = activity_blocks(model.circuit, rows)
        if Flag().read("noise", self.noise):
            x = counted(model, x, self._seed())
        added = offsets(model.circuit, model.biases)
        return top_k_codes(x, len(rows), model.weights, added, code_size(model.circuit))

    def _pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header, arrays = super()._pack()
        return header | {"noise": Flag().read("noise", self.noise)}, arrays

    @classmethod
    def _unpack(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return super()._unpack(header, arrays).set_params(noise=header.get("noise", False))

    def _changes(self, circuit: Circuit) -> dict[str, Any]:
        changes: dict[str, Any] = {}
        if self.schedule is not None:
            changes["plasticity.rate_schedule"] = self.schedule
            circuit = circuit.replace(changes)
        if self.batch_size is not None:
            if schedule_of(circuit, "rate") != "batch":
                raise FlycircuitError('batch_size needs schedule="batch"')
            changes["batch.size"] = self.batch_size
        return super()._changes(circuit) | changes


class SpikingSoftHash(CircuitHasher):
    """SoftHash in Brian2: synapses learn from spikes, and a code is the first k KCs to fire.

    The arguments are SoftHash's, for the online schedule: `learning_rate` is for each KC spike.
    Unless `epochs` is given, `fit` presents at most online.max_trials rows (1,500), drawn at
    random. `transform` runs `n_jobs` processes, and its codes are the same for any number.

    With circuit="streaming", the rows follow one another in one process, in the order given, and
    `fit` presents them all. A code is then the KCs, about k, that are active as its row ends.

    X can also be PN spike times: a list or a dictionary of PnSpikes, with one for each input.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((200, 64))
    >>> hasher = SpikingSoftHash(k=32, circuit="streaming").fit(X)  # doctest: +SKIP
    >>> hasher.transform(X[:3]).shape  # doctest: +SKIP
    (3, 2000)
    """

    _engine = "spiking"

    def __init__(
        self,
        n_kc: int | None = None,
        k: int | None = None,
        *,
        circuit: Circuit | StrPath | None = None,
        temperature: float | None = None,
        init: str | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_kc = n_kc
        self.k = k
        self.circuit = circuit
        self.temperature = temperature
        self.init = init
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def transform(self, X: ArrayLike) -> csr_matrix:
        """Return ones at the first k KCs to fire for each row, or at a stream's active KCs.

        A row for which fewer fire has only those, and a FlycircuitWarning counts such rows. In a
        stream, it counts those that miss k by more than half. The weights stay as they are.
        """
        stimuli = _as_protocol(X) or self._named(self._rows(X, fitting=False))
        jobs = 1 if self.n_jobs is None else self.n_jobs
        return encode(self.model_, stimuli, self._seed(), jobs, self.verbose)
