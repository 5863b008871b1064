"""Open a user's file, gzipped or not, and say briefly what is wrong with it."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from flycircuit import errors
from flycircuit.errors import FlycircuitError

_LONGEST = 380  # characters in an error, which leaves a caller room for a prefix


def open_bytes(file: Path) -> io.BufferedIOBase:
    """Gzip is known by its first bytes, since browsers unpack and rename as they please."""
    with file.open("rb") as stream:
        gzipped = stream.read(2) == b"\x1f\x8b"
    return gzip.open(file) if gzipped else file.open("rb")


def suffix_of(file: Path) -> str:
    """The ".csv" of both table.CSV and table.csv.gz."""
    return Path(file.name.lower().removesuffix(".gz")).suffix


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Turn whatever goes wrong into one short error that names the file."""
    try:
        if file.is_file():
            yield
            return
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise _fault(file, "it is cut short or damaged") from error
    except (ValueError, OSError) as error:
        raise _fault(file, str(error)) from error
    raise FlycircuitError(f"there is no file {short(file, 300)}")


def _fault(file: Path, cause: str) -> FlycircuitError:
    cause = short(cause, _LONGEST - 42)
    return FlycircuitError(f"{short(file, _LONGEST - 2 - len(cause))}: {cause}")


def warn(source: object, doubts: Sequence[str]) -> None:
    """One warning for all the doubts, if there are any."""
    if doubts:
        errors.warn(f"{source}: {'; '.join(doubts)}")


def short(value: object, length: int = 40) -> str:
    """On one line, and without its middle if it is long. Remedies and file names come last."""
    text = " ".join(str(value).splitlines())
    half = (length - 3) // 2
    return text if len(text) <= length else f"{text[:half]}...{text[-half:]}"


def listed(names: Iterable[object], length: int = 110) -> str:
    """As many of the names as fit, and how many more there are."""
    texts = [short(name, 30) for name in names]
    shown = 1
    while shown < len(texts) and len(", ".join(texts[: shown + 1])) <= length:
        shown += 1
    more = f" and {len(texts) - shown:,} more" if shown < len(texts) else ""
    return ", ".join(texts[:shown]) + more
