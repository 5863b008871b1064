"""Errors, warnings and checks of common arguments. A message is one line, with the cause."""

import operator
import warnings
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

LONGEST = 390  # characters in a message, which leaves room for the command's "error: "


class FlycircuitError(ValueError):
    """An input, parameter or file cannot be used, or a run cannot go on."""

    def __init__(self, message: object = "") -> None:
        super().__init__(one_line(message))


class FlycircuitWarning(UserWarning):
    """A result is complete, but is not what its name promises."""


def one_line(message: object) -> str:
    """Join a message's lines. A long one loses its middle, between the cause and the remedy."""
    text, half = " ".join(str(message).splitlines()), (LONGEST - 5) // 2
    return text if len(text) <= LONGEST else f"{text[:half]} ... {text[-half:]}"


def warn(message: str) -> None:
    """Warn from one place, so that Python shows each message once however it was reached."""
    warnings.warn(one_line(message), FlycircuitWarning, stacklevel=1)


def unknown(kind: str, name: object, known: Iterable[str], most: int = 1) -> FlycircuitError:
    """Return the error for a name that is not among `known`, with the likeliest correction."""
    names = list(known)
    by_lower_case = {known_name.lower(): known_name for known_name in names}
    hint = f"choose from {', '.join(names[:12])}{', ...' * (len(names) > 12)}"
    if close := get_close_matches(str(name).lower(), by_lower_case, n=most):
        hint = f"did you mean {' or '.join(repr(by_lower_case[near]) for near in close)}?"
    return FlycircuitError(f"unknown {kind} {name!r}; {hint}")


def chosen(kind: str, key: str | None, present: Iterable[str]) -> str:
    """Return the sheet or array of a file that `key` names, or else its only one."""
    names = list(present)
    if not names:
        raise FlycircuitError("it holds no numbers")
    if key is None and len(names) > 1:
        raise FlycircuitError(
            f"it has more than one {kind} ({', '.join(names[:12])}); choose with --key (key= in "
            "Python)"
        )
    matches = [name for name in names if key is None or name.casefold() == key.casefold()]
    if not matches:
        raise unknown(kind, key, names)
    return key if key in matches else matches[0]


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """Return `value` as an int, if it is an integer of at least `least`."""
    is_flag = type(value).__name__ == "bool"  # NumPy's too, which before 2.3 passes for an index
    with suppress(TypeError):
        if not is_flag and operator.index(value) >= least:
            return operator.index(value)
    raise FlycircuitError(f"{name} must be a whole number of at least {least}, not {value!r:.60}")


def job_count(jobs: Any) -> int:
    """Return the number of parallel jobs, where -1 is one for each core."""
    from joblib import cpu_count  # here, so that `flycircuit --help` need not wait for it

    return cpu_count() if jobs == -1 else whole_number("jobs, unless it is -1,", jobs)
