"""Tell a header of numbers, such as cell ids or wavelengths, from a first row of data."""

import numpy as np

from flycircuit.data.headings import NAME_HEADINGS, says_id, says_label
from flycircuit.data.numbers import is_number, rough_numbers


def is_numeric_header(rows: list[list[str]]) -> bool | None:
    """Whether the first of these rows names the columns. None if it may or may not."""
    if len(rows) < 2:
        return False
    corner = rows[0][0]
    if corner.casefold() in NAME_HEADINGS:
        return True
    named = not is_number(corner)
    cells = rows[0][named:]
    whole = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 30]
    is_distinct = len(set(whole)) == len(cells) > 0  # and all are whole
    steps = set(np.diff(whole)) if is_distinct else set()
    counts = is_distinct and steps <= {1} and whole[0] <= named
    if not corner and (counts or not is_number(rows[1][0])):
        return True
    if not is_distinct:
        return False

    decimals = any("." in cell or "," in cell for row in rows for cell in row[named:])
    from_zero = counts and whole[0] == 0 and len(cells) > 1 + named
    if from_zero and decimals:
        return True
    if named and (says_id(corner) or says_label(corner)):
        return True if all(is_number(row[0]) for row in rows[1:]) else None
    if from_zero or (decimals and len(cells) > 2 and len(steps) == 1 and min(steps) > 0):
        return None
    body = [rough_numbers(row[named:]) for row in rows[1:]]
    return _stands_apart(np.array(whole, float), [row for row in body if len(row)])


def _stands_apart(first: np.ndarray, body: list[np.ndarray]) -> bool | None:
    """Judge distinct whole numbers by the rows below. Chance seldom meets any of these tests."""
    if len(first) < 2 or not body:
        return False
    below = np.abs(np.concatenate(body))
    if first.min() >= max(1e8, 1000 * below.max()):  # ids of cells
        return True

    is_far_above = first.min() > (2 if len(below) >= 6 else 10) * max(below.max(), 5)
    descends = len(body) < 2 or body[0].min() > max(row.max() for row in body[1:])
    is_above = first.min() > below.max() and len(first) >= 4 and len(below) >= 12 and not descends

    steps = np.diff(first)
    is_even = len(set(steps)) == 1 and (len(first) >= 4 or first.tolist() == [1, 2, 3])
    is_even &= len(body) >= 3 or len(first) >= 5  # a tiny example may well begin 1, 2, 3
    others_rise = np.mean([(np.diff(row) > 0).all() for row in body]) >= 0.5
    rises_alone = (steps > 0).all() and (is_even or len(first) >= 6) and not others_rise

    is_whole_alone = len(first) >= 3 and len(body) >= 2 and np.mean(below % 1 > 0) > 0.8
    return None if is_far_above or is_above or rises_alone or is_whole_alone else False
