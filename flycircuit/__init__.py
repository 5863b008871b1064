"""The fruit fly's PN-KC-APL circuit, in Brian2 spikes and in rates."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi load on first use, so `flycircuit --help` waits for no large library.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("analysis", "parts", "plotting", "retrieval")]
