"""Numba's compiler, imported at first use, and with its cache wherever there is a place for one."""

import functools
from collections.abc import Callable
from typing import Any


class _Compiled:
    """Stands for Numba's dispatcher. Importing Numba takes as long as a short simulation."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function = function
        self._options: dict[str, Any] = options | {"nogil": True}

    @functools.cached_property
    def _dispatcher(self) -> Any:
        import numba

        try:
            return numba.njit(cache=True, **self._options)(self._function)
        except RuntimeError:  # a read-only install with no writable home
            return numba.njit(**self._options)(self._function)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._dispatcher(*arguments, **named)

    def __getattr__(self, name: str) -> Any:
        """Numba asks for these when one compiled function calls another."""
        if name not in ("_numba_type_", "targetoptions", "py_func"):
            raise AttributeError(name)
        return getattr(self._dispatcher, name)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    return functools.partial(_Compiled, **options)
