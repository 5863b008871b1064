"""The kinds of part from which a circuit is made, each written in Brian2's language.

A `Neuron` or a `Rule` fills one of a circuit's slots. A `Population` or a `Projection` adds cells
or synapses under a new name. Any of them may declare a `Parameter`.
"""

import dataclasses
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from math import inf
from typing import Any, Self

import numpy as np

from flycircuit.parts.equations import Line, split
from flycircuit.parts.twin import Twin
from flycircuit.support.errors import FlycircuitError, unknown
from flycircuit.support.units import TIME, has_unit, read_amount, unit_of, unit_text
from flycircuit.support.validators import (
    Choice,
    Count,
    Flag,
    Kind,
    Number,
    PerCell,
    as_pandas,
    is_list,
)

# Every part that Python has made. A file only names its parts, and finds them here.
DEFINED: list["Part"] = []
# Those that come with the package, by name. A file keeps only their names.
SHIPPED: dict[str, "Part"] = {}
PRECISIONS = ("double", "single")
# What a neuron can declare of itself, beyond its equations. docs/parts.md says what each means.
ABILITIES = ("replays_spikes", "subtracts_threshold", "runs_freely", "keeps_order", "owes_spikes")


@dataclass(frozen=True, eq=False)
class Parameter:
    """A parameter with bounds. Without any, a part can give the bare default in its place.

    Parameters
    ----------
    default : a number, text such as "10 ms", a Brian2 quantity, True or False. It sets the unit.
        A neuron's can also be a list with a value for each cell, or a table by type. With None,
        the circuit must give the value.
    unit : needed only with no default: "ms" or the like, "1", "integer" or "boolean".
    least, above, most : bounds, with the unit.
    options : the words that it can be, if it is no number.

    Examples
    --------
    >>> Parameter("10 ms", above=0).kind().read("tau_m", "0.02 s")
    0.02
    """

    default: Any = None
    _: KW_ONLY
    unit: str | None = None
    least: Any = None
    above: Any = None
    most: Any = None
    options: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.default, str):  # "10 * ms", as an equation would have it
            object.__setattr__(
                self, "default", re.sub(r"(?<=[\d.]) ?\* ?(?=[^\W\d])", " ", self.default)
            )

    def kind(self, by_cell: bool = False) -> Kind:
        """Return the validator of its values, which with `by_cell` takes one for each cell too."""
        if self.options:
            return Choice(tuple(option.lower() for option in self.options))
        if self.unit == "boolean" or isinstance(self.default, bool | np.bool_):
            return Flag()
        if self.unit == "integer":
            return Count(self.least or 0, Count.most if self.most is None else self.most)
        sample = self.default if self.unit is None else f"1 {self.unit.removeprefix('1')}"
        if is_list(sample):
            sample = next(iter(sample.values() if isinstance(sample, Mapping) else sample), None)
        if not (amount := read_amount(sample)):
            raise FlycircuitError(f'{sample!r:.40} is no number or amount such as "10 ms"')
        free = Number(amount.dimension, least=-inf)
        bounds = {"least": -inf, "above": -inf, "most": inf}
        for name in bounds:
            if (bound := getattr(self, name)) is not None:
                bounds[name] = free.read(name, bound) if bound else 0
        return (PerCell if by_cell else Number)(amount.dimension, **bounds)  # type: ignore[arg-type]

    @property
    def record(self) -> str | list[str]:
        """Its unit or its options, which is all that a file needs to read the value."""
        kind = self.kind()
        if isinstance(kind, Number):
            return unit_text(kind.dimension) or "1"
        return list(self.options) or ("boolean" if isinstance(kind, Flag) else "integer")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Part:
    """The base of all parts. Two are equal if their lines and their parameters' units are."""

    name: str | None = None
    citation: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.record  # noqa: B018 (reads every argument, so that a fault shows where it was typed)
        if len({name.lower() for name in self.declared}) < len(self.declared):
            raise FlycircuitError("a part's parameters must differ by more than letter case")
        DEFINED.append(self)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with other arguments, and with no name unless you give one.

        The twin, the precision and "keeps_order" were tested with these lines, so a change to any
        line drops them.

        >>> Neuron("dv/dt = -v / second : 1").replace(threshold="v > 2").threshold
        'v > 2'
        """
        changes.setdefault("name", None)
        copy = dataclasses.replace(self, **changes)
        if isinstance(copy, Dynamic) and copy != self:
            untested: dict[str, Any] = {"twin": None, "precision": "double"}
            if isinstance(self, Neuron):
                untested["declares"] = sorted(self._abilities - {"keeps_order"})
            copy = dataclasses.replace(self, **untested | changes)
        # A circuit keeps its value for a parameter that the copy shares with this part.
        for name, parameter in self.declared.items() if "parameters" not in changes else ():
            if name not in changes and repr(copy.declared.get(name)) == repr(parameter):
                copy.declared[name] = parameter
        return copy

    @cached_property
    def declared(self) -> dict[str, Parameter]:
        """Every parameter, with those of the parts inside this one."""
        inner = {name: p for _, part in self._inner() for name, p in part.declared.items()}
        outer = self.parameters.items()
        return inner | {n: p if isinstance(p, Parameter) else Parameter(p) for n, p in outer}

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        lines = []
        for section, text, key in self._texts():
            if not isinstance(text, str | None):
                raise FlycircuitError(f"a part's {section} must be text, not {text!r:.40}")
            lines += split(section, text or "", key)
        return tuple(lines)

    @cached_property
    def record(self) -> dict[str, Any]:
        """What a file keeps of the part."""
        lines = [str(line) for line in self.lines]
        lines += [f"{at}.{line}" for at, part in self._inner() for line in part.record["lines"]]
        units = {}
        for name, parameter in self.declared.items():
            try:
                units[name] = parameter.record
            except FlycircuitError as error:
                raise FlycircuitError(f"in the parameter {name} of {self!r}, {error}") from error
        about = {"kind": type(self).__name__, "name": self.name, "citation": self.citation}
        return {key: text for key, text in about.items() if text} | {"lines": lines, "units": units}

    def _texts(self) -> Iterator[tuple[str, Any, str]]:
        """Yield the section, the text and the key of each argument that has lines."""
        yield from ()

    def _inner(self) -> Iterator[tuple[str, "Part"]]:
        """Yield each part inside this one, with the name of its place."""
        yield from ()

    def _identity(self) -> tuple[str, ...]:
        record = self.record
        lines = (line.replace(" ", "") for line in record["lines"])
        return record["kind"], *lines, repr(sorted(record["units"].items()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name or next(iter(self.lines), Line('', '')).text!r})"


@dataclass(frozen=True, eq=False, repr=False)
class Dynamic(Part):
    """What neurons and rules share. `Neuron` explains the arguments."""

    equations: str = ""
    _: KW_ONLY
    start: str | None = None
    each_step: str | None = None
    method: str | None = None
    learned: Sequence[str] = ()
    constants: Mapping[str, str] = field(default_factory=dict)
    twin: Callable[..., Any] | None = None
    precision: str = "double"

    def _texts(self) -> Iterator[tuple[str, Any, str]]:
        if self.twin is not None and not callable(self.twin):
            raise FlycircuitError(
                "a twin is a function, or a subclass of Twin and no instance of it"
            )
        if isinstance(self.twin, type):
            for name in filter(self.parameters.__contains__, (*dir(Twin), "values", "group")):
                raise FlycircuitError(f"a Twin uses the name {name}, so no parameter can have it")
        if self.precision not in PRECISIONS:
            raise unknown("precision", self.precision, PRECISIONS)
        for section in ("equations", "start", "each_step", "method"):
            yield section, getattr(self, section), ""
        for variable in [self.learned] if isinstance(self.learned, str) else self.learned:
            yield "learned", variable, ""
        for variable, formula in self.constants.items():
            yield "constants", formula, variable


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Neuron(Dynamic):
    """A model of a cell, in the words of Brian2's NeuronGroup.

    Parameters
    ----------
    equations, threshold, reset, refractory : as in Brian2. `t` counts from the stimulus's onset.
    parameters : each name with its default, such as 1.0 or "10 ms", or with a `Parameter`.
    start : statements that begin each trial. Any variable that they leave out begins at 0.
    learned : variables that go on from trial to trial, and that `train` saves in the Model. Each
        begins at the parameter of its name, or else at 0.
    events : further events by name, each a condition and the statements that follow it.
    each_step : statements that end each time step.
    method : Brian2's method of integration; "euler" unless given.
    constants : for variables that the equations declare constant, a formula of the circuit's
        parameters, such as {"tau": "regime.tau"}.
    twin : a subclass of `Twin`, or a function, that stands for the part in the rate engine.
    precision : "single" declares that you have tested the part in single precision, which is
        faster. A circuit uses it only if all of its parts declare so.
    declares : what the cell can do that its equations do not show, such as "replays_spikes".
    auto : for APL, a function that finds the regime's "auto" values from the KCs' drives.
    name, citation : for messages and files.

    Examples
    --------
    >>> lif = Neuron(
    ...     "dv/dt = (u - inhibition - v) / tau_m : 1 (unless refractory)",
    ...     threshold="v > v_th", reset="v = 0", refractory="2 ms",
    ...     parameters={"tau_m": "10 ms", "v_th": 1.0},
    ... )
    >>> list(lif.parameters)
    ['tau_m', 'v_th']
    """

    threshold: str | None = None
    reset: str | None = None
    refractory: Any = None
    events: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    declares: Sequence[str] = ()
    auto: Callable[..., Any] | None = None

    def can(self, ability: str) -> bool:
        """Return whether the cell `declares` this."""
        return ability in self._abilities

    @property
    def _abilities(self) -> set[str]:
        return {self.declares} if isinstance(self.declares, str) else set(self.declares)

    def _texts(self) -> Iterator[tuple[str, Any, str]]:
        for ability in self._abilities.difference(ABILITIES):
            raise unknown("ability", ability, ABILITIES)
        if self.can("runs_freely") and not ("window" in self.parameters and self.auto):
            raise FlycircuitError(
                "an APL that declares runs_freely needs the parameter window, and auto="
            )
        yield from super()._texts()
        period = read_amount(self.refractory)
        timed = period and period.dimension == TIME and f"{period.value!r} * second"
        yield "refractory", timed or self.refractory or None, ""
        for event, texts in {"spike": (self.threshold, self.reset), **self.events}.items():
            if isinstance(texts, str):
                texts = texts, ""
            yield from (("threshold", texts[0], event), ("reset", texts[1], event))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rule(Dynamic):
    """What a synapse does or how it learns, in the words of Brian2's Synapses.

    Parameters
    ----------
    equations, on_pre, on_post, on_event : as in Brian2. The weight `w` is given, and is learned.
    delay : from a spike to its `on_pre`, in whole time steps. It becomes the parameter `delay`.
    needs_carry : whether the rule works only in trials that follow one another with no reset.
    adds : what the rule needs elsewhere, as a Neuron or a Rule for a group such as "KC". Their
        lines join the group's own.
    parameters, start, learned, each_step, method, constants, twin, precision, name, citation : as
        for Neuron.

    Examples
    --------
    >>> instar = Rule(on_post="w += rate * (trace_pre - w)", parameters={"rate": 0.01})
    >>> instar.record["lines"]
    ['on_post: w += rate * (trace_pre - w)']
    """

    on_pre: str | Mapping[str, str] | None = None
    on_post: str | Mapping[str, str] | None = None
    on_event: Mapping[str, str] = field(default_factory=dict)
    needs_carry: bool = False
    delay: Any = None
    adds: Mapping[str, Dynamic] = field(default_factory=dict)

    @cached_property
    def declared(self) -> dict[str, Parameter]:
        if self.delay is None:
            return super().declared
        return super().declared | {"delay": Parameter(self.delay, unit="ms", least=0)}

    def _texts(self) -> Iterator[tuple[str, Any, str]]:
        yield from super()._texts()
        for side, code in (("pre", self.on_pre), ("post", self.on_post)):
            for pathway, text in (code if isinstance(code, Mapping) else {side: code}).items():
                yield f"on_{side}", text, pathway
        for pathway, event in self.on_event.items():
            yield "on_event", event, pathway

    def _inner(self) -> Iterator[tuple[str, Part]]:
        yield from self.adds.items()


@dataclass(frozen=True, eq=False, repr=False)
class Population(Part):
    """`count` further cells of one `neuron`, for `Circuit.with_parts` to add under a new name.

    Beside the neuron's parameters, it has `count` and `silenced`.

    >>> Population(Neuron("dv/dt = -v / second : 1", threshold="v > 1", reset="v = 0"), 5).count
    5
    """

    neuron: Neuron
    count: int = 1

    def _inner(self) -> Iterator[tuple[str, Part]]:
        yield "neuron", expect(Neuron, self.neuron, "a Population's neuron")


@dataclass(frozen=True, eq=False, repr=False)
class Projection(Part):
    """Further synapses, for `Circuit.with_parts` to add under a new name.

    Parameters
    ----------
    source, target : "PN", "KC", "APL" or the name of an added Population.
    synapse : a Rule that always runs, or just its `on_pre`.
    plasticity : a Rule that runs only in training.
    probability : that a source cell reaches a target cell, drawn from wiring.seed.
    weight : what `w` is before any learning. It sets the unit of `w`. It may be a matrix of
        targets × sources, in which 0 is no synapse.
    delay : as for Rule.

    Examples
    --------
    >>> Projection("KC", "LHN", "v_post += w", probability=0.2, weight="0.5 mV").weight
    '0.5 mV'
    """

    source: str
    target: str
    synapse: Rule | str
    _: KW_ONLY
    plasticity: Rule | None = None
    probability: float = 1.0
    weight: Any = 1.0
    delay: Any = None

    @cached_property
    def declared(self) -> dict[str, Parameter]:
        if self.matrix is not None:
            return super().declared
        chance = Parameter(self.probability, above=0, most=1)
        return super().declared | {"probability": chance, "weight": self.one_weight}

    @cached_property
    def rule(self) -> Rule:
        if isinstance(self.synapse, str):
            return Rule(on_pre=self.synapse, delay=self.delay)
        rule = expect(Rule, self.synapse, "a Projection's synapse")
        if self.delay is not None and rule.delay is not None:
            raise FlycircuitError("give the delay to the Projection or to its Rule, and not both")
        return rule if self.delay is None else rule.replace(delay=self.delay, name=rule.name)

    @cached_property
    def one_weight(self) -> Parameter:
        """A parameter with the unit of `w`."""
        if self.matrix is None:
            return Parameter(self.weight)
        return Parameter(f"1 {unit_of(self.weight)}" if has_unit(self.weight) else 1.0)

    @cached_property
    def matrix(self) -> Any:
        """A copy of the weights in SI units, with any labels, or None if there is one for all."""
        if len(getattr(self.weight, "shape", ())) == 0 and not is_list(self.weight):
            return None
        if self.probability != 1:
            raise FlycircuitError("a matrix says which synapses exist, so leave probability out")
        return _read_matrix(self.weight)

    def _texts(self) -> Iterator[tuple[str, Any, str]]:
        yield from (("source", self.source, ""), ("target", self.target, ""))
        if self.matrix is not None:  # by which a file knows its matrix again
            labels = [list(map(str, axis)) for axis in getattr(self.matrix, "axes", ())]
            contents = np.asarray(self.matrix).tobytes() + repr(labels).encode()
            rows, columns = self.matrix.shape
            digest, unit = hashlib.sha256(contents).hexdigest(), self.one_weight.record
            yield "weight", f"{rows} x {columns} in {unit}, SHA-256 {digest:.16}", ""

    def _inner(self) -> Iterator[tuple[str, Part]]:
        yield "synapse", self.rule
        if self.plasticity is not None:
            yield "plasticity", expect(Rule, self.plasticity, "a Projection's plasticity")


def expect(kind: type, part: Any, place: str) -> Any:
    """Return the part, or refuse it if it is not of the kind that its place needs."""
    if not isinstance(part, kind):
        raise FlycircuitError(f"{place} must be a {kind.__name__}, not {part!r:.60}")
    return part


def _read_matrix(weight: Any) -> Any:
    labelled = as_pandas(weight)
    try:
        matrix = np.array(weight.toarray() if hasattr(weight, "toarray") else weight, float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    has_rows_with_units = isinstance(weight, list | tuple) and any(
        has_unit(row) or (is_list(row) and any(map(has_unit, row))) for row in weight
    )
    if matrix.ndim != 2 or not np.isfinite(matrix).all() or has_rows_with_units:
        raise FlycircuitError(
            "a Projection's weight is one amount, or a matrix of targets × sources with no gaps; "
            "give a matrix its unit as a whole, as in matrix * brian2.mV"
        )
    if has_unit(weight) and (unit := read_amount(f"1 {unit_of(weight)}")):
        matrix *= unit.value
    return matrix if labelled is None else type(labelled)(matrix, *labelled.axes)
