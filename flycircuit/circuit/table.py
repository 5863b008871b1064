"""A circuit's values, in tables that can tell who reads them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import FrozenInstanceError, dataclass, field
from typing import TYPE_CHECKING, Any

from flycircuit.circuit.connectome import Connectome
from flycircuit.parts.part import Part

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
