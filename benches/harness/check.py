"""Compares a contestant's table with the one that the generator added up."""

from collections.abc import Callable, Iterable
from itertools import zip_longest
from pathlib import Path

from .processes import Failed

ESTIMATE_TOLERANCE = 0.05

# From a table's name and columns to its rows, as lines of tab-separated values.
Rows = Callable[[str, list[str]], Iterable[str]]


def check(folder: Path, rows: Rows) -> None:
    for path in folder.glob("*.tsv"):
        with open(path) as expected:
            header = next(expected).split()
            found = rows(path.stem, [column.lstrip("~") for column in header])
            if any(column.startswith("~") for column in header):
                compare_estimates(header, expected, found)
            elif (want := digest(expected)) != (got := digest(found)):
                raise Failed(f"wrong totals: {path.stem} ({got[0]} rows) is not {path} ({want[0]})")


def digest(lines: Iterable[str]) -> tuple[int, int]:
    """The number of lines and the sum of their hashes: any order, and no memory."""
    count = total = 0
    for line in lines:
        count += 1
        total += hash(line)
    return count, total


def compare_estimates(header: list[str], expected: Iterable[str], found: Iterable[str]) -> None:
    for want, got in zip_longest(sorted(expected), sorted(found), fillvalue=""):
        is_close = bool(want and got) and all(
            abs(float(b) / float(a) - 1) <= ESTIMATE_TOLERANCE if column[0] == "~" else a == b
            for column, a, b in zip(header, want.split(), got.split(), strict=True)
        )
        if not is_close:
            raise Failed(f"wrong totals: found {got!r} where {want!r} is right")
