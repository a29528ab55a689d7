"""Finds a sheet's header, if it has one, and its first row of data."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jaxlogreg.tables import cells
from jaxlogreg.tables.options import ALIGNED, Reading
from jaxlogreg.tables.sheets import is_remark, quoted


class Layout(NamedTuple):
    names: list[str]
    start: int
    """The index of the first row below the header."""
    shortest: int
    """The fewest fields that a row of data may have."""


def find_layout(
    head: Sequence[Sequence[str]], separator: str | None, how: Reading, notes: dict[str, None]
) -> Layout:
    """The header is the row above the data that names the most columns."""
    rows = {at: [cells.tidy(cell) for cell in row] for at, row in enumerate(head)}
    rows = {at: row for at, row in rows.items() if any(row)}
    if not rows:
        raise ValueError("the file is empty")
    profile = _Profile(list(rows.values()))
    width, end = len(profile.seen), max(rows) + 1
    first = next((at for at, row in rows.items() if profile.is_data(row)), end)
    if how.header and first == min(rows):
        first += 1
    above = {at: _without_hash(row, width) for at, row in rows.items() if at < first}
    able = [
        at
        for at, row in above.items()
        if profile.could_name(row) and (separator != ALIGNED or len(row) <= width)
    ]
    header = None
    if how.header or (able and how.header is None):
        # Between equals, a blank line sets a title apart, and units come after names.
        header = max(
            able or above,
            key=lambda at: (profile.naming(above[at]), at - list(rows).index(at), -at),
        )
    if how.header is None:
        _refuse_doubtful(rows.get(first, []) if header is None else rows[header], profile, how)

    below = [at for at in rows if header is None or at > header]
    start = next((at for at in below if at >= first or profile.could_be_data(rows[at])), end)
    for at in rows:
        if at < start and at != header and not rows[at][0].startswith("sep="):
            notes[f"skipped above the data: {quoted(rows[at])}"] = None
    if header is None:
        notes["no header, so the columns are named x1, x2 and so on"] = None
        return Layout(placeholders(width), start, width)
    names = above[header]
    data = [rows[at] for at in below if at >= start and len(rows[at]) == width]
    if len(names) == width - 1 and data and all(row[-1] for row in data):
        _require_row_names(data, separator)
        names = ["", *names]
    return Layout(names + [""] * (width - len(names)), start, width)


def _require_row_names(data: list[list[str]], separator: str | None) -> None:
    """R writes no name above its row names. An unquoted decimal comma adds a field too."""
    firsts = [row[0] for row in data]
    counted = firsts == [str(at + 1) for at in range(len(firsts))]
    if len(set(firsts)) < len(firsts) or (
        separator == "," and not counted and cells.is_value(firsts[0])
    ):
        raise ValueError(
            f"the header has {len(data[0]) - 1} names, but the rows have {len(data[0])} fields, as "
            f"in {quoted(data[0])}. Quote any field that holds the separator, or name them all."
        )


def placeholders(width: int) -> list[str]:
    """The names that `fit` gives an array's columns."""
    return [f"x{j + 1}" for j in range(width)]


class _Profile:
    """What the rows of data look like, column by column."""

    def __init__(self, rows: list[list[str]]) -> None:
        body = [row for row in rows[min(len(rows) // 2, 50) :] if not is_remark(row)] or rows
        width = _commonest(map(len, body))
        body = [row for row in body if len(row) >= width]
        self.typed, self.used, self.seen = set(), set(), []
        for j, column in enumerate(zip(*body, strict=False)):
            present = [cell for cell in column[:30] if not cells.is_missing_number(cell)]
            if present:
                self.used.add(j)
            if 2 * sum(bool(cells.number(c) or cells.is_date(c)) for c in present) > len(present):
                self.typed.add(j)
            self.seen.append(Counter(row[j].casefold() for row in rows if j < len(row)))
        self.filled = _commonest(sum(map(bool, row)) for row in body)

    def values(self, row: list[str]) -> list[str]:
        return [
            cell
            for j, cell in enumerate(row)
            if j in self.typed and (cells.number(cell) or cells.is_date(cell))
        ]

    def words(self, row: list[str]) -> list[str]:
        """Those that stand where the data have numbers."""
        typed = [cell for j, cell in enumerate(row) if j in self.typed]
        values = set(self.values(row))
        return [cell for cell in typed if cell not in values and not cells.is_missing_number(cell)]

    def recurring(self, row: list[str]) -> int:
        """How many of its cells are levels of their columns."""
        return sum(
            bool(cell) and j not in self.typed and seen[cell.casefold()] > 1
            for j, (cell, seen) in enumerate(zip(row, self.seen, strict=False))
        )

    def could_be_data(self, row: list[str]) -> bool:
        """Below the header, it is not a remark or a row of units."""
        if is_remark(row):
            return False
        numberless = not self.words(row) and (sum(map(bool, row)) >= self.filled or not self.typed)
        return bool(self.values(row) or self.recurring(row) or numberless)

    def is_data(self, row: list[str]) -> bool:
        full = len(row) >= len(self.seen) and sum(map(bool, row)) >= self.filled
        telling = self.values(row) or self.recurring(row)
        return full and bool(telling) and not self.words(row) and not is_remark(row)

    def naming(self, row: list[str]) -> int:
        distinct = {cell for cell in row if cell not in cells.MISSING and not cells.is_value(cell)}
        return min(len(distinct), len(self.seen)) - self.recurring(row)

    def could_name(self, row: list[str]) -> bool:
        filled = sum(map(bool, row))
        if filled == 1 and len(self.used) == 2:
            return len(row) > 1 and not row[0]
        return 2 * filled > len(self.used) and self.naming(row) > 0


def _refuse_doubtful(row: list[str], profile: _Profile, how: Reading) -> None:
    """Refuses a first row that reads as well as names as it does as data."""
    values, words = profile.values(row), profile.words(row)
    if words:
        years = len(set(values)) == len(values) and all(value.isdigit() for value in values)
        recurs = any(seen[cell] > 1 for cell, seen in zip(row, profile.seen, strict=False))
        doubtful = len(values) >= len(words) and (recurs or not years)
    else:
        named = [cell for cell in row if cell]
        doubtful = len(named) > 2 and named == [str(j) for j in range(len(named))]
    if doubtful:
        raise ValueError(
            f"the first row, {quoted(row)}, could be names or data. "
            f"Say which with {how.option('header', True)} or {how.option('header', False)}."
        )


def _without_hash(row: list[str], width: int) -> list[str]:
    """NumPy and gnuplot write the header as a comment."""
    if row[0] == "#" and len(row) == width + 1:
        return row[1:]
    return [row[0].removeprefix("# ") if len(row) > 1 else row[0], *row[1:]]


def _commonest(counts: Iterable[int]) -> int:
    return max(Counter(counts).items(), key=lambda item: item[::-1])[0]
