"""Finds a sheet's header, if it has one, and its first row of data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jaxlogreg.tables import captions, cells
from jaxlogreg.tables.options import ALIGNED, Reading
from jaxlogreg.tables.profile import Profile
from jaxlogreg.tables.sheets import HEAD_ROWS, is_remark, quoted


class Layout(NamedTuple):
    names: list[str]
    start: int
    """The index of the first row below the header."""
    shortest: int
    """The fewest fields that a row of data may have."""


def find_layout(
    head: Sequence[Sequence[str]],
    lines: Sequence[int],
    separator: str | None,
    how: Reading,
    notes: dict[str, None],
) -> Layout:
    """The header is the row above the data that names the most columns.

    `lines` holds the number, in the file, of each row's first line.
    """
    rows = {at: [cells.tidy(cell) for cell in row] for at, row in enumerate(head)}
    rows = {at: row for at, row in rows.items() if any(row)}
    if len(head) >= HEAD_ROWS and all(map(is_remark, rows.values())):
        raise ValueError(
            f"no table starts in the first {HEAD_ROWS} lines. "
            f"Say how many lines come before it with {how.option('skip')}."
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
    choice = _Choice(head, lines, rows | above, profile, separator == ALIGNED, how)
    if how.header or (able and how.header is None):
        header = choice.among(able or list(above))
    elif how.header is None:
        choice.refuse_names_among_data()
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


@dataclass
class _Choice:
    """Which of several rows of words is the header, rather than a caption or a row of units."""

    written: Sequence[Sequence[str]]
    lines: Sequence[int]
    rows: dict[int, list[str]]
    profile: Profile
    aligned: bool
    how: Reading

    def among(self, able: list[int]) -> int:
        rows, profile = self.rows, self.profile
        # Between equals, a blank line sets a title apart, and units come after names.
        best = max(able, key=lambda at: (profile.naming(rows[at]), at - list(rows).index(at), -at))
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
        top, *following = list(self.rows)[:5]
        profile = self.profile
        for at in following:
            row = self.rows[at]
            wordy = profile.typed and len(profile.words(row)) == len(profile.typed)
            if wordy and profile.naming(row) == len(profile.seen) > 1 and not is_remark(row):
                raise ValueError(
                    f"line {self.lines[at]}, {quoted(row)}, looks like a header, but "
                    f"{quoted(self.rows[top])} above it looks like data. Start at the header with "
                    f"{self.how.option('skip', self.lines[at] - 1)}, or use "
                    f"{self.how.option('header', False)}."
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
        if self.how.header is None:
            raise ValueError(
                f"line {self.lines[upper]}, {quoted(self.rows[upper])}, could be a caption or the "
                f"header. If the table starts with {quoted(self.rows[lower])}, use "
                f"{self.how.option('skip', self.lines[lower] - 1)}; if not, "
                f"{self.how.option('header', True)}."
            )


def _refuse_doubtful(row: list[str], profile: Profile, how: Reading) -> None:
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
