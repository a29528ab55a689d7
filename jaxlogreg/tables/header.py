"""Finds a sheet's header, if it has one, and its first row of data."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jaxlogreg.output.spelling import option
from jaxlogreg.tables import captions, cells
from jaxlogreg.tables.options import ALIGNED, FileOptions
from jaxlogreg.tables.raw_table import HEAD_ROWS, TYPING_ROWS, Notes, is_remark, quoted

_LONGEST_PREAMBLE = 50  # rows below this many, or below the middle, are taken for data
_CAPTION_ROWS = 5  # a caption of numbers is short, so the header is among this many rows
_FEWEST_POSITIONS = 3  # 0, 1, 2 are pandas' names for columns, where 0, 1 may well be data
# A lone word stands out only in a column of levels: one of many rows, and few words, which recur.
_LEVELS_FEWEST_ROWS, _LEVELS_MOST_WORDS, _LEVELS_MOST_LONE_WORDS = 20, 8, 3


class Layout(NamedTuple):
    names: list[str]
    start: int
    """The index of the first row below the header."""
    shortest: int
    """The fewest fields that a row of data may have."""


class Profile:
    """What the rows of data look like, column by column, to judge the rows above them by.

    `used` are the columns that hold anything, and `typed` those of numbers or dates. `seen` counts
    each column's cells, and `filled` is how many cells a row usually fills.
    """

    def __init__(self, rows: list[list[str]]) -> None:
        lower = rows[min(len(rows) // 2, _LONGEST_PREAMBLE) :]
        body = [row for row in lower if not is_remark(row)] or rows
        width = _commonest(map(len, body))
        body = [row for row in body if len(row) >= width]
        self.typed, self.used, self.seen = set(), set(), []
        for j, column in enumerate(zip(*body, strict=False)):
            present = [cell for cell in column[:TYPING_ROWS] if not cells.is_missing_number(cell)]
            if present:
                self.used.add(j)
            if cells.most(map(_is_typed, present)):
                self.typed.add(j)
            self.seen.append(Counter(row[j].casefold() for row in rows if j < len(row)))
        self.filled = _commonest(sum(map(bool, row)) for row in body)

    def values(self, row: list[str]) -> list[str]:
        return [cell for j, cell in enumerate(row) if j in self.typed and _is_typed(cell)]

    def words(self, row: list[str]) -> list[str]:
        """Those that stand where the data have numbers."""
        typed = [cell for j, cell in enumerate(row) if j in self.typed]
        return [cell for cell in typed if not (_is_typed(cell) or cells.is_missing_number(cell))]

    def recurring(self, row: list[str]) -> int:
        """How many of its cells are levels of their columns."""
        return sum(
            bool(cell) and j not in self.typed and seen[cell.casefold()] > 1
            for j, (cell, seen) in enumerate(zip(row, self.seen, strict=False))
        )

    def could_be_data(self, row: list[str]) -> bool:
        """Below the header, it is not a remark or a row of units."""
        unitless = len(row) > 1 and set(row) <= cells.DASHES and not self.recurring(row)
        if is_remark(row) or unitless:
            return False
        numberless = not self.words(row) and (sum(map(bool, row)) >= self.filled or not self.typed)
        return bool(self.values(row) or self.recurring(row) or numberless)

    def is_data(self, row: list[str]) -> bool:
        full = len(row) >= len(self.seen) and sum(map(bool, row)) >= self.filled
        telling = self.values(row) or self.recurring(row)
        return full and bool(telling) and not self.words(row) and not is_remark(row)

    def names_given(self, row: list[str]) -> int:
        """How many columns it would name."""
        distinct = {cell for cell in row if cell not in cells.MISSING and not cells.is_value(cell)}
        return min(len(distinct), len(self.seen)) - self.recurring(row)

    def is_foreign(self, row: list[str]) -> bool:
        """In a table of words alone, its cells are the only ones of their kind."""
        if self.typed or self.recurring(row):
            return False
        return any(
            seen.total() >= _LEVELS_FEWEST_ROWS
            and len(seen) <= _LEVELS_MOST_WORDS
            and list(seen.values()).count(1) <= _LEVELS_MOST_LONE_WORDS
            for seen in self.seen
        )

    def could_name(self, row: list[str]) -> bool:
        filled = sum(map(bool, row))
        if filled == 1 and len(self.used) == 2:
            return len(row) > 1 and not row[0]
        return 2 * filled > len(self.used) and self.names_given(row) > 0


def _is_typed(cell: str) -> bool:
    return bool(cells.number(cell)) or cells.is_date(cell)


def _commonest(counts: Iterable[int]) -> int:
    return max(Counter(counts).items(), key=lambda item: item[::-1])[0]


def find_layout(
    head: Sequence[Sequence[str]],
    lines: Sequence[int],
    separator: str | None,
    how: FileOptions,
    notes: Notes,
) -> Layout:
    """The header is the row above the data that names the most columns.

    `lines` holds the number, in the file, of each row's first line.
    """
    rows = {at: [cells.tidy(cell) for cell in row] for at, row in enumerate(head)}
    rows = {at: row for at, row in rows.items() if any(row)}
    if len(head) >= HEAD_ROWS and all(map(is_remark, rows.values())):
        raise ValueError(
            f"no table starts in the first {HEAD_ROWS} lines. "
            f"Say how many lines come before it with {option('skip')}."
        )
    if not rows:
        raise ValueError("the file is empty")
    profile = Profile(list(rows.values()))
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
    choice = _HeaderChoice(
        head, lines, rows | above, profile, separator == ALIGNED, bool(how.header)
    )
    if how.header or (able and how.header is None):
        header = choice.among(able or list(above))
    elif how.header is None:
        choice.refuse_names_among_data()
    if how.header is None:
        _refuse_doubtful(rows.get(first, []) if header is None else rows[header], profile)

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
    numbered = firsts == [str(at + 1) for at in range(len(firsts))]
    if len(set(firsts)) < len(firsts) or (
        separator == "," and not numbered and cells.is_value(firsts[0])
    ):
        raise ValueError(
            f"the header has {len(data[0]) - 1} names, but the rows have {len(data[0])} fields, as "
            f"in {quoted(data[0])}. Quote any field that holds the separator, or name them all."
        )


def placeholders(width: int) -> list[str]:
    """The names that `fit` gives an array's columns."""
    return [f"x{j + 1}" for j in range(width)]


@dataclass
class _HeaderChoice:
    """Which of several rows of words is the header, rather than a caption or a row of units."""

    written: Sequence[Sequence[str]]
    lines: Sequence[int]
    rows: dict[int, list[str]]
    profile: Profile
    aligned: bool
    header_declared: bool

    def among(self, able: list[int]) -> int:
        rows, profile = self.rows, self.profile
        # Between equals, a blank line sets a title apart, and units come after names.
        best = max(
            able, key=lambda at: (profile.names_given(rows[at]), at - list(rows).index(at), -at)
        )
        plain = [at for at in able if not captions.is_sentence(rows[at], self.aligned)]
        rivals = [at for at in plain if at > best and self._would_be_lost(rows[at])]
        names = [at for at in rivals if not captions.describes_columns(rows[at], rows[best])]
        if best not in plain:
            if names:
                return self.among(rivals)
            if plain and not rivals:
                return self.among(plain)
            later = [at for at in rows if at > best]
            if later and (self.aligned or rivals):
                self._refuse(best, (rivals or later)[0])
        elif names:
            if captions.is_written_apart(self.written[best], self.written[names[0]]):
                return self.among([at for at in rivals if at >= names[0]])
            self._refuse(best, names[0])
        return best

    def refuse_names_among_data(self) -> None:
        """A caption of numbers, such as a date, passes for data and hides the header below it."""
        top, *following = list(self.rows)[:_CAPTION_ROWS]
        profile = self.profile
        for at in following:
            row = self.rows[at]
            wordy = profile.typed and len(profile.words(row)) == len(profile.typed)
            if wordy and profile.names_given(row) == len(profile.seen) > 1 and not is_remark(row):
                raise ValueError(
                    f"line {self.lines[at]}, {quoted(row)}, looks like a header, but "
                    f"{quoted(self.rows[top])} above it looks like data. Start at the header with "
                    f"{option('skip', self.lines[at] - 1)}, or use "
                    f"{option('header', False)}."
                )

    def _would_be_lost(self, row: list[str]) -> bool:
        """It could name every column, but below a header it would be skipped or pass for data."""
        profile = self.profile
        unnamed = len(row) < len(profile.seen) or not row[0]  # as a column of row labels is
        full = sum(map(bool, row)) + unnamed >= len(profile.used)
        years = len(profile.words(row)) > 0 and all(
            re.fullmatch(r"(19|20)\d\d", value) and seen[value] == 1
            for value, seen in zip(row, profile.seen, strict=False)
            if cells.is_value(value)
        )
        lost = not profile.could_be_data(row) or profile.is_foreign(row)
        return full and (lost or (years and len(profile.values(row)) > 1))

    def _refuse(self, upper: int, lower: int) -> None:
        if not self.header_declared:
            raise ValueError(
                f"line {self.lines[upper]}, {quoted(self.rows[upper])}, could be a caption or the "
                f"header. If the table starts with {quoted(self.rows[lower])}, use "
                f"{option('skip', self.lines[lower] - 1)}; if not, "
                f"{option('header', True)}."
            )


def _refuse_doubtful(row: list[str], profile: Profile) -> None:
    """Refuses a first row that reads as well as names as it does as data."""
    values, words = profile.values(row), profile.words(row)
    if words:
        years = len(set(values)) == len(values) and all(value.isdigit() for value in values)
        recurs = any(seen[cell] > 1 for cell, seen in zip(row, profile.seen, strict=False))
        doubtful = len(values) >= len(words) and (recurs or not years)
    else:
        named = [cell for cell in row if cell]
        doubtful = len(named) >= _FEWEST_POSITIONS and named == [str(j) for j in range(len(named))]
    if doubtful:
        raise ValueError(
            f"the first row, {quoted(row)}, could be names or data. "
            f"Say which with {option('header', True)} or {option('header', False)}."
        )


def _without_hash(row: list[str], width: int) -> list[str]:
    """NumPy and gnuplot write the header as a comment."""
    if row[0] == "#" and len(row) == width + 1:
        return row[1:]
    return [row[0].removeprefix("# ") if len(row) > 1 else row[0], *row[1:]]
