"""GloVe's and word2vec's files: each token and then its values, as unquoted text or binary."""

import codecs
import re
from array import array
from collections.abc import Iterator
from itertools import chain, islice, takewhile
from pathlib import Path
from statistics import multimode

import numpy as np

from flycircuit.data.layout import is_numeric_header
from flycircuit.data.opening import open_bytes, suffix_of
from flycircuit.data.rows import decoded
from flycircuit.data.vectors import Vectors
from flycircuit.errors import FlycircuitError
from flycircuit.memory import require_memory

_COUNTS = re.compile(rb"(\d{1,12}) (\d{1,9}) ?\r?\n")  # of words, and of values in each
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def word_layout(file: Path) -> tuple[int | None, int] | None:
    """The count of words that a header declares, and their width. None for any other table."""
    head = [line for _, line in islice(_lines(file), 50)]
    if not head or any(b"\t" in line.split(None, 1)[-1] for line in head):
        return None
    rows = [line.split() for line in head]
    widths = [len(list(takewhile(_NUMBER.fullmatch, reversed(row[1:])))) for row in rows]
    if len(rows[0]) == 2 and all(map(bytes.isdigit, rows[0])) and max(widths) > 1:
        return int(rows[0][0]), int(rows[0][1])

    width = max(multimode(widths))
    fractional = [b"." in b"".join(row[1:]) for row in rows]
    headed = not widths[0] or (any(fractional) and not fractional[0])
    if not any(fractional):  # whole numbers, whose first row may be a header
        cells = [[cell.decode("latin-1") for cell in row] for row in rows]
        headed |= is_numeric_header(cells) is not False
    named = sum(not _NUMBER.fullmatch(row[0]) for row in rows) > len(rows) / 2
    quoted = all(line.startswith(b'"') for line in head)
    separated = all(re.search(rb"[,;|]", line) for line in head)
    titled = widths[0] < width and len(rows[0]) != width + 1 and not fractional[0]
    return (
        (None, width)
        if width > 1 and named and not (headed or quoted or separated or titled)
        else None
    )


def read_words(file: Path, count: int | None, width: int) -> Vectors:
    tokens, values = [], array("d")
    for number, line in islice(_lines(file), count is not None, None):
        token, *cells = line.rsplit(None, width)  # a token can hold spaces
        try:
            row = [float(cell) for cell in cells]
        except ValueError:
            row = []
        spilt = re.search(rb"\s[-+]?\d*\.\d+(e[-+]?\d+)?$", token)  # a value too many
        if len(row) != width or spilt or not np.isfinite(sum(row)):
            raise FlycircuitError(
                f"line {number} ({line.split()[0].decode(errors='replace'):.30}) does not have "
                f"{width} finite numbers after its word; the file may be cut short or damaged"
            )
        tokens.append(token)
        values.extend(row)
    if count not in (None, len(tokens)):
        fault = "it is cut short: " * (len(tokens) < (count or 0))
        raise FlycircuitError(
            f"{fault}its header counts {count:,} words, but it has {len(tokens):,}"
        )
    return Vectors(np.frombuffer(values).reshape(-1, width), _names(tokens))


def is_binary(file: Path) -> bool:
    """Whether word2vec's header is followed by raw floats. Its text has the same header."""
    with open_bytes(file) as stream:
        counts, start = _COUNTS.fullmatch(stream.readline(30)), stream.read(4096)
    # A few floats can look like text by chance, so the usual suffix counts too.
    return bool(counts and (suffix_of(file) == ".bin" or re.search(rb"[\x00-\x08]", start)))


def read_binary(file: Path) -> Vectors:
    """Each word is followed by a space and its float32 values, and by a newline or not."""
    with open_bytes(file) as stream:
        count, width = map(int, stream.readline().split())
        if not count * width:
            raise FlycircuitError("it holds no numbers")
        require_memory(4 * count * width, f"reading {count:,} words of {width:,} values")
        tokens, values = [], np.empty((count, width), np.float32)
        for row in range(count):
            token = b"".join(takewhile(bool, iter(lambda: stream.read(1), b" ")))
            data = stream.read(4 * width)
            if len(data) < 4 * width:
                raise FlycircuitError(
                    f"it is cut short: its header counts {count:,} words, but it has {row:,}"
                )
            tokens.append(token.removeprefix(b"\n"))
            values[row] = np.frombuffer(data, "<f4")
        if stream.read(64).strip() or any(b"\n" in token for token in tokens):
            raise FlycircuitError(
                f"it is not the {count:,} words of {width:,} binary values that its header counts; "
                "if it is text, name it .txt"
            )
    return Vectors(values, _names(tokens))


def _names(tokens: list[bytes]) -> list[str]:
    return decoded(b"\n".join(tokens)).split("\n")


def _lines(file: Path) -> Iterator[tuple[int, bytes]]:
    """As bytes, which split only at ASCII's spaces. Tokens hold the others."""
    with open_bytes(file) as stream:
        lines = chain.from_iterable(map(bytes.splitlines, stream))  # at a lone \r too
        for number, line in enumerate(lines, start=1):
            if text := line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, text
