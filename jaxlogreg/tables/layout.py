"""Finds the table among a sheet's rows: its header, its first row of data, and what is not data."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.tables import cells
from jaxlogreg.tables.options import Reading

HEAD_ROWS = 200
"""The header must be among this many first rows."""
CHUNK_BYTES = 2**24
_FOOTER_ROWS = 20
_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|totale?|totaal|sum|summe|somme|suma|gesamt|average|mean|median"
    r"|mittelwert|moyenne|count|std|sd|min|max)( .*|:)?",
    re.IGNORECASE,
)


class Sheet(NamedTuple):
    """A file's table before its columns have types."""

    names: list[str]
    """As written, so they may be empty or repeated."""
    chunks: Callable[[bool], Iterator[pa.Table]]
    """Reads the rows afresh, with columns named by position: in small tables if given True."""
    notes: dict[str, None]
    """Decisions worth telling the user, in order and each once."""
    size: int
    """About how many bytes the rows take."""
    separator: str | None = None


class Layout(NamedTuple):
    names: list[str]
    start: int
    """The index of the first row below the header."""
    shortest: int
    """The fewest fields that a row of data may have."""


def find_layout(head: Sequence[Sequence[str]], how: Reading, notes: dict[str, None]) -> Layout:
    """The header is the row above the data that names the most columns."""
    rows = {at: [cells.tidy(cell) for cell in row] for at, row in enumerate(head)}
    rows = {at: row for at, row in rows.items() if any(row)}
    if not rows:
        raise ValueError("the file is empty")
    body = list(rows.values())[min(len(rows) // 2, 50) :]
    body = [row for row in body if not is_remark(row)] or body
    common = _commonest(map(len, body))
    body = [row for row in body if len(row) >= common]
    profile = _Profile(body, list(rows.values()))
    first = next((at for at, row in rows.items() if profile.is_data(row)), max(rows) + 1)
    if how.header and first == min(rows):
        first += 1
    above = {at: _without_hash(row, common) for at, row in rows.items() if at < first}
    if len(rows) == 1 or not profile.typed:
        above = {at: _without_hash(row, common) for at, row in rows.items() if at <= first}
    able = [at for at, row in above.items() if profile.could_name(row)]
    header = None
    if how.header is not False and (able or how.header):
        # Between equals, a blank line sets a title apart, and units come after names.
        header = max(
            able or above,
            key=lambda at: (profile.naming(above[at]), at - list(rows).index(at), -at),
        )
    if how.header is None:
        _refuse_doubtful(rows.get(first, []) if header is None else rows[header], profile, how)

    below = [at for at in rows if header is None or at > header]
    start = next((at for at in below if at >= first or profile.has_data(rows[at])), max(rows) + 1)
    for at in rows:
        if at < start and at != header and not rows[at][0].startswith("sep="):
            notes[f"skipped above the data: {quoted(rows[at])}"] = None
    if header is None:
        notes[f"no header, so the columns are named x1 to x{common}"] = None
        return Layout(placeholders(common), start, common)
    names = above[header]
    if len(names) == common - 1 and all(row[-1] for row in body[:2]):
        if len({row[0] for row in body}) < len(body):
            raise ValueError(
                f"the header has {len(names)} names, but the rows have {common} fields, as in "
                f"{quoted(body[0])}. Quote any field that holds the separator, or name them all."
            )
        names = ["", *names]  # R writes no name above its row names
    return Layout(names + [""] * (common - len(names)), start, common)


def placeholders(width: int) -> list[str]:
    """The names that `fit` gives an array's columns."""
    return [f"x{j + 1}" for j in range(width)]


class _Profile:
    """What the rows of data look like, column by column."""

    def __init__(self, body: list[list[str]], rows: list[list[str]]) -> None:
        self.body, self.typed, self.used, self.seen = body, set(), set(), []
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

    def has_data(self, row: list[str]) -> bool:
        if is_remark(row) or len(row) < len(self.seen):
            return False
        absent = len(self.typed) and not self.words(row) and sum(map(bool, row)) >= self.filled
        return bool(self.values(row) or self.recurring(row) or absent)

    def is_data(self, row: list[str]) -> bool:
        full = sum(map(bool, row)) >= self.filled
        return full and self.has_data(row) and not self.words(row)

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
        among_data = [
            cell.casefold() for j, cell in enumerate(row) if j in profile.typed and cell in values
        ]
        recurs = any(seen[v] > 1 for v in among_data for seen in profile.seen)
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


def quoted(row: Sequence[str | None]) -> str:
    text = " | ".join(cell for cell in row if cell)
    return repr(text if len(text) <= 70 else text[:69] + "…")


def is_remark(row: Sequence[str]) -> bool:
    """A comment, a rule, a code fence or a count of rows."""
    first = row[0].strip()
    if first.startswith("#") and first not in cells.MISSING:
        return not any(row[1:]) or first[1:2] in ("", " ", "#") and not cells.is_value(row[-1])
    return re.fullmatch(r"```\w*|[-=+_ ]{4,}|\(\d+ rows?\)", "".join(row).strip()) is not None


def is_aside(row: Sequence[str]) -> bool:
    """Whether a row that does not have the table's shape is a remark or a total, and not data."""
    filled = [cell for cell in map(cells.tidy, row) if cell]
    wordy = not any(map(cells.is_value, filled))
    lone = wordy and (len(filled) == 1 or filled[0].endswith(":"))
    return lone or is_remark(row) or _SUMMARY.fullmatch(filled[0]) is not None


def only_data(
    tables: Iterable[pa.Table], names: list[str], notes: dict[str, None]
) -> Iterator[pa.Table]:
    """Regroups tables of text, without empty rows, repeats of the header, or a footer."""
    held: list[pa.Table] = []
    size = 0
    for table in tables:
        if size > CHUNK_BYTES:
            rows = pa.concat_tables(held)
            ready = max(len(rows) - _FOOTER_ROWS, 0)
            yield rows[:ready]
            held, size = [rows[ready:]], 0
        held.append(_without_blanks(table, names))
        size += table.nbytes
    if held:
        yield _without_footer(pa.concat_tables(held), notes)


def _without_blanks(table: pa.Table, names: list[str]) -> pa.Table:
    blank = repeat = None
    for column, name in zip(table.columns, names, strict=True):
        text = pc.utf8_trim(column, " \t\xa0\x1a\ufeff")
        here = pc.equal(text, ""), pc.equal(text, name)
        blank = here[0] if blank is None else pc.and_(blank, here[0])
        repeat = here[1] if repeat is None else pc.and_(repeat, here[1])
        if not pc.any(pc.or_(blank, repeat)).as_py():
            return table
    return table.filter(pc.invert(pc.or_(blank, repeat)))


def _without_footer(table: pa.Table, notes: dict[str, None]) -> pa.Table:
    tail = table[max(len(table) - HEAD_ROWS, 0) :]
    rows = [list(map(str.strip, row)) for row in zip(*tail.to_pydict().values(), strict=True)]
    end = len(rows)
    while end > max(len(rows) - _FOOTER_ROWS, 1) and _is_footer(rows[end - 1], rows[: end - 1]):
        end -= 1
    notes |= {f"skipped below the data: {quoted(row)}": None for row in rows[end:]}
    return table[: len(table) - len(rows) + end]


def _is_footer(row: list[str], above: list[list[str]]) -> bool:
    j, label = next(((j, cell) for j, cell in enumerate(row) if cell), (0, ""))
    others = [other[j] for other in above if other[j] and not _SUMMARY.fullmatch(other[j])]
    if is_remark(row):
        return True
    if cells.is_value(label) or cells.is_missing_number(label) or not others:
        return False
    if any(other[j].casefold() == label.casefold() for other in above):
        return False
    among_numbers = 2 * sum(map(cells.is_value, others[:30])) > len(others[:30])
    if _SUMMARY.fullmatch(label):
        # Max may be someone's name, and "Total Energies" a firm's.
        plain = label.casefold().rstrip(":") in ("total", "totals", "grand total", "sum", "summe")
        gaps = any(not cell and above[0][k] for k, cell in enumerate(row))
        return plain or among_numbers or gaps
    return j == 0 and not any(row[1:]) and len(row) > 1 and (among_numbers or " " in label)


def text_schema(width: int) -> pa.Schema:
    return pa.schema([(str(j), pa.string()) for j in range(width)])


def text_table(rows: Sequence[Sequence[str]], width: int) -> pa.Table:
    """Rows of cells as a table, each padded or cut to the width."""
    columns = [[row[j] if j < len(row) else "" for row in rows] for j in range(width)]
    return pa.table(columns, schema=text_schema(width))
