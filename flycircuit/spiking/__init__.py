"""The spiking engine. Brian2 is imported by `build_network` and by worker processes alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Names load on first use, so that a worker starts without the rest of the package.
_HOMES = {
    "Recording": "recording",
    "build_network": "runtime",
    "simulate": "engine",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from flycircuit.spiking.engine import simulate as simulate
    from flycircuit.spiking.recording import Recording as Recording
    from flycircuit.spiking.runtime import build_network as build_network


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'flycircuit.spiking' has no attribute {name!r}")
    return getattr(import_module(f"flycircuit.spiking.{_HOMES[name]}"), name)
