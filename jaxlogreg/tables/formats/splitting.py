"""Splits lines of text into rows of cells, and knows the line on which each row starts.

Python's `csv` would not do: its limit on a cell's length is global, it takes one kind of quote,
and it reads an unclosed quote to the end of the file without a word.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice

from jaxlogreg.tables import cells
from jaxlogreg.tables.options import ALIGNED
from jaxlogreg.tables.raw_table import quoted

NumberedRow = tuple[list[str], int]

LONGEST_CELL = 2**28
"""In characters. It bounds the memory that an unclosed quote takes in a file of any size."""
_MOST_LINES_IN_SINGLE_QUOTES = 50  # a quote that is open for longer was an apostrophe
_UP_TO_CLOSING_QUOTE = re.compile(r'[^"]*+(?:""[^"]*+)*+(?=")')
_ALIGNED_CELL = re.compile(r""""((?:[^"]|"")*+)"(?!\S)|('(?:[^']|(?<=\S)'(?=\S))*+'(?!\S)|\S+)""")


class _OpenQuote(Exception):
    """Its arguments are how many lines into its row the quote is, and the text after it."""


class _Lines:
    """An iterator that counts its lines, and can take some back."""

    def __init__(self, lines: Iterable[str], first: int) -> None:
        self.unread, self.returned, self.number = iter(lines), deque[str](), first - 1

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = self.returned.popleft() if self.returned else next(self.unread)
        self.number += 1
        return line

    def take_back(self, lines: list[str]) -> None:
        self.returned.extendleft(reversed(lines))
        self.number -= len(lines)


class Splitter:
    """Double quotes are removed. Single quotes stay on their cells, for `cells.tidy` to remove.

    A single quote may be an apostrophe, so it hides a separator only in a row that would
    otherwise not have `width` cells.
    """

    def __init__(self, separator: str, head: list[str]) -> None:
        self.separator = separator
        mark, blanks = re.escape(separator), " *+" if separator == "\t" else r"[ \t]*+"
        end = rf"{blanks}(?:{mark}|[\r\n]*\Z)"
        apostrophe = rf"(?<!{mark})(?<!{mark} )'(?:'|(?!{end}))"
        self._opens_double = re.compile(f'{blanks}"')
        self._opens_single = re.compile(f"(?:^|{mark}){blanks}'")
        self._in_single = re.compile(rf"{blanks}'(?:[^'\\]++|\\.?|{apostrophe})*+'(?={end})")
        self.closes_single = re.compile(f"'{end}")
        self.width = self._usual_width([line for line in head if line.strip()])

    def rows(self, text: Iterable[str], first: int = 1) -> Iterator[NumberedRow]:
        """Each row, with the number of its first line. An empty line gives a row of no cells."""
        lines = _Lines(text, first)
        for line in lines:
            number = lines.number
            if self.separator == ALIGNED:
                yield self._aligned(line), number
            elif '"' not in line and not ("'" in line and self._opens_single.search(line)):
                line = line.rstrip("\r\n")
                yield line.split(self.separator) if line else [], number
            else:
                try:
                    yield self._with_quotes(line, lines), number
                except _OpenQuote as error:
                    below, rest = error.args
                    raise ValueError(
                        f"a quote is left open in line {number + below}, before "
                        f"{quoted([rest.strip()])}. Close it, or remove it."
                    ) from None

    def alone(self, line: str, single: bool = False) -> list[str]:
        """The cells of one line, or none if it leaves a double quote open."""
        try:
            return self._cells(line, iter(()), single)
        except _OpenQuote:
            return []

    def _usual_width(self, head: list[str]) -> int:
        """The width that most lines agree on, whether single quotes count as quotes or not."""
        tallies = []
        for single in (True, False) if any("'" in line for line in head) else (False,):
            if self.separator == ALIGNED:
                rows = (_words(line, single) for line in reversed(head))
            else:
                rows = (self.alone(line, single) for line in reversed(head))
            tallies += Counter(filter(None, map(len, rows))).most_common(1)
        return max(tallies, key=lambda tally: tally[1], default=(0, 0))[0]

    def _aligned(self, line: str) -> list[str]:
        row = _words(line, single=False)
        if len(row) != self.width:
            row = _words(line, single=True)
        if len(row) > self.width and '"' not in line:
            wide_gaps = re.split(r"\s{2,}|\t", line.strip())
            return wide_gaps if len(wide_gaps) == self.width else row
        return row

    def _with_quotes(self, line: str, lines: _Lines) -> list[str]:
        first = lines.number
        opens_single = "'" in line and self._opens_single.search(line) is not None
        row = self._cells(line, lines, opens_single and len(self.alone(line)) != self.width)
        if lines.number > first:
            if self._is_several_rows(row):
                raise _OpenQuote(0, next(cell for cell in row if "\n" in cell or "\r" in cell))
        elif opens_single and self._leaves_single_open(line):
            return self._continued(line, row, lines)
        return row

    def _cells(self, line: str, more: Iterator[str], single: bool) -> list[str]:
        row: list[str] = []
        at = below = 0
        while True:
            parts = []
            if opening := self._opens_double.match(line, at):
                at, length = opening.end(), 0
                while not (inside := _UP_TO_CLOSING_QUOTE.match(line, at)):
                    parts.append(line[at:])
                    line, at, length = next(more, ""), 0, length + len(line)
                    if not line or length > LONGEST_CELL:
                        raise _OpenQuote(below, parts[0])
                cell, at = "".join([*parts, inside[0]]).replace('""', '"'), inside.end() + 1
            elif single and (inside := self._in_single.match(line, at)):
                cell, at = inside[0], inside.end()
            else:
                cell = ""
            end = line.find(self.separator, at)
            rest = line[at:end] if end >= 0 else line[at:].rstrip("\r\n")
            if parts and rest.strip():  # what seemed to close it opens a cell of a later row
                raise _OpenQuote(below, parts[0])
            row.append(cell + rest)
            if end < 0:
                return row
            at, below = end + 1, below + len(parts)

    def _is_several_rows(self, row: list[str]) -> bool:
        """Two stray quotes make valid CSV, with whole rows of data hidden in one cell."""
        lines = [line for line in self.separator.join(row).splitlines() if line.strip()]
        if len(lines) < 2 or any(line.count(self.separator) != self.width - 1 for line in lines):
            return False
        first, last = (list(map(cells.tidy, lines[at].split(self.separator))) for at in (0, -1))
        # The lines of a real cell seldom have numbers in the same places, and words in the same.
        kinds = {
            (cells.is_value(upper), cells.is_value(lower))
            for upper, lower in zip(first, last, strict=True)
            if not (cells.is_missing_number(upper) or cells.is_missing_number(lower))
        }
        alike = all(upper == lower for upper, lower in kinds)
        return alike and self.width > 1 and ((True, True) in kinds or len(lines) > 2)

    def _leaves_single_open(self, text: str) -> bool:
        return any(
            cell.lstrip().startswith("'") and not self._in_single.match(cell)
            for cell in self.alone(text, single=True)
        )

    def _continued(self, line: str, row: list[str], lines: _Lines) -> list[str]:
        """The row with the next lines joined on, if they close its single quote. Or else `row`."""
        ahead = list(islice(lines, 1))
        if ahead and not (len(row) == self.width <= len(self.alone(ahead[0]))):
            while len(ahead) < _MOST_LINES_IN_SINGLE_QUOTES:
                if self.closes_single.search(ahead[-1]) or not (following := next(lines, "")):
                    break
                ahead.append(following)
            text = "".join([line, *ahead])
            joined = self.alone(text, single=True)
            if len(joined) == self.width and not self._leaves_single_open(text):
                return joined
        lines.take_back(ahead)
        return row


def _words(line: str, single: bool) -> list[str]:
    """The cells of a line in which runs of blanks set the columns apart."""
    if '"' not in line and not (single and "'" in line):
        return line.split()
    return [word or inside.replace('""', '"') for inside, word in _ALIGNED_CELL.findall(line)]
