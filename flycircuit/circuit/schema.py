"""The parameters that every circuit has, and the tables that hold their values in SI units.

Each part brings further parameters. The values of the named circuits are in models/*.toml alone.
A table notes which of its values are read, so that a setting which no task uses can be refused.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import FrozenInstanceError, dataclass, field
from math import inf
from typing import TYPE_CHECKING, Any

from flycircuit.circuit.connectome import Connectome
from flycircuit.parts.fly.mbon import DOPAMINE
from flycircuit.parts.part import Part
from flycircuit.parts.slots import BUILT_IN, table_of
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.units import RATE, TIME
from flycircuit.support.validators import (
    Cells,
    Choice,
    Count,
    Flag,
    Kind,
    Names,
    Number,
    PerCell,
    Source,
    Text,
)

Kinds = dict[str, dict[str, Kind]]

# The input transforms that take dF/F. Parts see only the rates that result, and so the other name.
IMAGED = {"calcium": "receptors", "pn_calcium": "pn_rates"}
THROUGH_RECEPTORS = ("receptors", "calcium")  # those that leave the receptors to the PN's part

# How the cells behave in a trial. Only the readout may have "auto" values, which are held as None.
_REGIME: dict[str, Kind] = {
    "baseline": Number(TIME),
    "duration": Number(TIME, above=0, word="auto"),
    "settle": Number(TIME, word="auto"),
    "tau": Number(TIME, above=0, word="auto"),
    "temperature": Number(above=0, word="auto"),
    "rho": Number(RATE, above=0),
    "adaptation": Number(of="T", word="auto"),
    "adaptation_tau": Number(TIME, above=0),
    "apl_tau": Number(TIME, above=0, word="auto"),
    "apl_step": Number(of="T", word="auto"),
    "apl_rest": Number(of="T", least=-inf, word="auto"),
    "apl_start": Number(of="T", least=-inf, word="auto"),
}
_BUILT_IN_CELLS = {
    **dict.fromkeys(("temperature", "adaptation", "apl_tau"), "auto"),
    **{"rho": "2 kHz", "adaptation_tau": "100 s"},
}
_VARIETY = ("claws_sd", "weight_sd", "bias_sd", "compensation")
_FILES = ("edges", "kc_to_apl", "apl_to_kc", "cell_types", "kc_to_mbon")
COMMON: Kinds = {
    "simulation": {
        "dt": Number(TIME, above=0),
        "exact_decay": Flag(),
        "pn_dead_time": Number(TIME),
        "kc_refractory": Number(TIME),
    },
    "input": {
        "transform": Choice(("unit", "olsen", "receptors", "pn_rates", *IMAGED, "none")),
        "features": Count(word="auto"),
        "columns": Names(),
        "glomeruli": Names(),
        "missing_glomeruli": Choice(("refuse", "rest")),
        "scale": PerCell(above=0, word="auto"),
        "solvent": Text(word="auto"),
    },
    "pn": {
        "per_feature": Count(),
        "gain": Number(RATE, above=0),
        "spontaneous": Number(RATE),
        "silenced_glomeruli": Names(),
    },
    "kc": {
        "count": Count(),
        "inhibition_scale": PerCell(),
        "output_scale": PerCell(),
        "position": PerCell(most=1, word="auto"),
        "silenced": Cells(),
        "silenced_types": Names(),
    },
    "apl": {
        "gain": Number(),
        "input_gain": Number(),
        "sites": Count(most=1000),
        "matching": Number(most=10),
    },
    "wiring": {
        **dict.fromkeys(_FILES, Source(word="none")),
        "synapse_column": Source(word="auto"),
        "min_synapses": Count(),
        "side": Choice(("left", "right", "both"), word="auto"),
        "glomerulus_names": Choice(("current", "hemibrain"), word="auto"),
        "pattern": Choice(("random", "measured", "shuffled")),
        "claws": Count(word="all"),
        "weights": Choice(("normal", "uniform", "positive", "equal", "synapses", "balanced")),
        "biases": Choice(("uniform", "zero")),
        **dict.fromkeys(_VARIETY, Number(most=10)),
        "seed": Count(least=0, most=2**63 - 1),
    },
    "plasticity": {"nonnegative": Flag()},
    "batch": {"size": Count(), "epochs": Count(least=0), "learning_rate": Number()},
    "online": {
        "epochs": Count(least=0),
        "max_trials": Count(word="all"),
        "learning_rate": Number(of="n_kc"),
        "bias_learning_rate": Number(),
        "delay": Number(TIME),
    },
    "code": {"k": Count()},
    "learning": _REGIME,
    "readout": _REGIME,
    "mbon": {
        "pulses": DOPAMINE.declared["pulses"].kind(),
        "period": DOPAMINE.declared["period"].kind(),
        "valence": DOPAMINE.declared["valence"].kind(by_cell=True),
        "novelty": PerCell(),
        "compartments": Names(),
        "recovery_tau": PerCell(TIME, above=0, word="never"),
        "decisiveness": Number(),
        "saturation": Number(),
    },
}
WIRING_FILES = tuple(f"wiring.{name}" for name in _FILES)
WIRING_OPTIONS = ("synapse_column", "min_synapses", "side", "glomerulus_names")  # of reading them
WIRING_SOURCES = (*WIRING_FILES, *(f"wiring.{name}" for name in WIRING_OPTIONS))
# What a file may leave out: no lesion, no connectome, all KCs alike, a global APL and one MBON.
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("kc.silenced", "kc.silenced_types", "pn.silenced_glomeruli"), ()),
    **dict.fromkeys(("kc.inhibition_scale", "kc.output_scale"), 1),
    **dict.fromkeys(WIRING_FILES, "none"),
    **{"input.columns": (), "input.missing_glomeruli": "refuse", "wiring.synapse_column": "auto"},
    **{"wiring.side": "auto", "wiring.glomerulus_names": "auto"},
    **{"input.scale": "auto", "input.solvent": "auto"},
    **{"input.glomeruli": (), "wiring.min_synapses": 1, "wiring.pattern": "random"},
    **{f"wiring.{name}": 0 for name in _VARIETY},
    "simulation.exact_decay": False,
    **dict.fromkeys(("simulation.pn_dead_time", "simulation.kc_refractory"), "0 ms"),
    # And what only some parts read: the paper's batches, and the built-in KC's and APL's regime.
    **{"batch.size": 1024, "batch.epochs": 20, "batch.learning_rate": 0.04},
    "online.bias_learning_rate": 0.0,
    **{
        f"{regime}.{name}": value
        for regime in ("learning", "readout")
        for name, value in _BUILT_IN_CELLS.items()
    },
    **{"kc.position": "auto", "apl.sites": 1, "apl.matching": 0},
    **{"mbon.compartments": (), "mbon.valence": 1, "mbon.novelty": 0},
    **{"mbon.recovery_tau": "never", "mbon.decisiveness": 1, "mbon.saturation": 0},
}

_READ: ContextVar[set[str] | None] = ContextVar("parameters read", default=None)


class Table:
    """Frozen values as attributes. Reading them through `vars` goes unnoted."""

    __slots__ = ("__dict__", "_title")

    def __init__(self, title: str, values: Mapping[str, Any]) -> None:
        object.__setattr__(self, "_title", title)
        vars(self).update(values)

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_"):
            note(f"{self._title}.{name}")
        return object.__getattribute__(self, name)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to {name!r}; use the circuit's replace")

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self._title, vars(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __repr__(self) -> str:
        return f"{self._title}({', '.join(f'{n}={v!r:.80}' for n, v in vars(self).items())})"


@dataclass(frozen=True)
class Tables:
    """All that a Circuit holds, without the methods that make one."""

    simulation: Table
    input: Table
    pn: Table
    kc: Table
    apl: Table
    wiring: Table
    plasticity: Table
    batch: Table
    online: Table
    code: Table
    learning: Table
    readout: Table
    mbon: Table
    connectome: Connectome | None = None  # what the files of wiring held
    parts: Mapping[str, Part] = field(default_factory=dict, hash=False)  # that are not built in
    added: Mapping[str, Table] = field(default_factory=dict, hash=False)  # those parts' new tables
    _idle: tuple[str, ...] = field(default=(), compare=False)  # changes that as yet do nothing

    def __getattr__(self, name: str) -> Table:
        if name.lower() not in vars(self).get("added", ()):
            raise AttributeError(f"the circuit has no table {name!r}")
        return self.added[name.lower()]


def note(*names: str) -> None:
    """Count these parameters as read."""
    if (read := _READ.get()) is not None:
        read.update(name.lower() for name in names)


@contextmanager
def noting() -> Iterator[set[str]]:
    """Yield a set that gathers the dotted name of each parameter that is read."""
    read: set[str] = set()
    token = _READ.set(read)
    try:
        yield read
    finally:
        _READ.reset(token)


def parameter_of(setting: str) -> str:
    """Return kc.threshold for kc.threshold.KCab, which sets it for one type of cell."""
    return ".".join(setting.split(".")[:2])


def kinds_of(parts: Mapping[str, Part]) -> Kinds:
    """Return the validator of every parameter, by table, in a circuit with these parts."""
    kinds = dict(COMMON)
    for slot, part in (BUILT_IN | dict(parts)).items():
        table, kind = table_of(slot), part.record["kind"]
        common = kinds.get(table, {})
        if kind == "Population":
            common = {"count": Count(), "silenced": Cells()}
        for name in part.declared:
            if name.lower() in map(str.lower, common):
                raise FlycircuitError(
                    f"the {slot} part cannot have a parameter {name}, since every circuit has "
                    f"{table}.{name.lower()}; give it another name"
                )
        by_cell = kind in ("Neuron", "Population") or slot == "kc_mbon"  # which go by MBON
        kinds[table] = common | {
            name: parameter.kind(by_cell and (kind, name) != ("Rule", "delay"))
            for name, parameter in part.declared.items()
        }
    return kinds


def defaults_of(slot: str, part: Part) -> dict[str, Any]:
    """Return the values that the part brings, by dotted name in lower case."""
    values = {name: parameter.default for name, parameter in part.declared.items()}
    if part.record["kind"] == "Population":
        values |= {"count": getattr(part, "count", None), "silenced": ()}
    return {
        f"{table_of(slot)}.{name}".lower(): value
        for name, value in values.items()
        if value is not None
    }
