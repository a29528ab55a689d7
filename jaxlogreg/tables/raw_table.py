"""A file's rows before its columns have types, and which of them are not data."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.tables import cells
from jaxlogreg.tables.columns import DeclaredLevels
from jaxlogreg.tables.totals import TotalFinder

Notes = dict[str, None]
"""Decisions worth telling the user, in order and each once."""

HEAD_ROWS = 200
"""The header must be among this many first rows."""
CHUNK_BYTES = 2**24  # of a streamed chunk: large enough that its overhead does not show
_FOOTER_ROWS = 20  # more odd rows than this are no footer, but a fault to report
TYPING_ROWS = 30  # enough to see whether a column holds numbers
_LONGEST_QUOTED = 70  # so that a row in a message fits on a line
_PADDING = " \t\xa0\x1a\ufeff'\""
_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|totale?|totaal|sum|summe|somme|suma|gesamt|average|mean|median"
    r"|mittelwert|moyenne|count|std|sd|min|max)( .*|:)?",
    re.IGNORECASE,
)


class RawTable(NamedTuple):
    """A file's table before its columns have types."""

    names: list[str]
    """As written, so they may be empty or repeated."""
    chunks: Callable[[bool], Iterator[pa.Table]]
    """Reads the rows afresh, with columns named by position: in small tables if given True."""
    place: Callable[[int], str]
    """Where a row of data, counted from 0, is in the file: "line 12". It may read the file anew."""
    notes: Notes
    size: int
    """About how many bytes the rows take."""
    separator: str | None = None
    declared: Mapping[int, DeclaredLevels] = {}
    """The categories that the file declares, by position. Complete once all rows have been read."""
    frame_index: Sequence[int] = ()
    """The positions of columns that the file declares to be a data frame's unnamed index."""


def quoted(row: Sequence[str | None]) -> str:
    text = " | ".join(cell.strip()[: _LONGEST_QUOTED + 1] for cell in row if cell)
    return repr(text if len(text) <= _LONGEST_QUOTED else text[: _LONGEST_QUOTED - 1] + "…")


def is_remark(row: Sequence[str]) -> bool:
    """A comment, a rule, a code fence or a count of rows."""
    first = row[0].strip()
    if first.startswith("#") and first not in cells.MISSING:
        return not any(row[1:]) or first[1:2] in ("", " ", "#") and not cells.is_value(row[-1])
    return re.fullmatch(r"```\w*|[-=+_ ]{4,}|\(\d+ rows?\)", "".join(row).strip()) is not None


def is_aside(row: Sequence[str]) -> bool:
    """Whether a row that does not have the table's shape is a remark or a total, and not data."""
    filled = [cell for cell in map(cells.tidy, row) if cell]
    if not filled:
        return True
    wordy = not any(map(cells.is_value, filled))
    lone = wordy and (len(filled) == 1 or filled[0].endswith(":"))
    return lone or is_remark(row) or _SUMMARY.fullmatch(filled[0]) is not None


def skips(row: list[str], notes: Notes) -> bool:
    """Whether a row of the wrong width is blank, or an aside that a note now records."""
    if not any(cell.strip(" \t\xa0\x1a\0") for cell in row):
        return True
    note = f"skipped, as not a row of data: {quoted(row)}"
    if is_aside(row) and (note in notes or len(notes) < HEAD_ROWS):
        notes[note] = None
        return True
    return False


def only_data(
    read: Callable[[bool], Iterable[pa.Table]], names: list[str], notes: Notes
) -> Callable[[bool], Iterator[pa.Table]]:
    """A reader like `read`, but with no empty rows, repeats of the header, or footer."""
    totals = TotalFinder(lambda: (_without_blanks(table, names) for table in read(True)))

    def chunks(small: bool) -> Iterator[pa.Table]:
        held: list[pa.Table] = []
        size = 0
        for table in read(small):
            if size > CHUNK_BYTES:
                rows = pa.concat_tables(held)
                ready = max(len(rows) - HEAD_ROWS, 0)
                yield rows[:ready]
                held, size = [rows[ready:]], 0
            held.append(_without_blanks(table, names))
            size += table.nbytes
        if held:
            yield _without_footer(pa.concat_tables(held), totals, notes)

    return chunks


def line_of(row: int, parts: Iterable[tuple[pa.Table, Sequence[int]]], names: list[str]) -> int:
    """Counts rows as `only_data` does, through tables that come with the lines of their rows."""
    for table, lines in parts:
        numbered = table.append_column("line", pa.array(lines, pa.int64()))
        kept = _without_blanks(numbered, names)["line"]
        if row < len(kept):
            return kept[row].as_py()
        row -= len(kept)
    raise ValueError("the file changed while it was being read")


def _without_blanks(table: pa.Table, names: list[str]) -> pa.Table:
    blank = repeat = None
    for column, name in zip(table.columns, names, strict=False):
        if column.type == pa.string():
            text = pc.utf8_trim(column, _PADDING)
            here = _equal(text, ""), _equal(text, name.strip(_PADDING))
        else:
            here = column.is_null(), column.is_null()
        blank = here[0] if blank is None else pc.and_(blank, here[0])
        repeat = here[1] if repeat is None else pc.and_(repeat, here[1])
        if not pc.any(pc.or_(blank, repeat)).as_py():
            return table
    return table.filter(pc.invert(pc.or_(blank, repeat)))


def _equal(text: pa.ChunkedArray, word: str) -> pa.ChunkedArray:
    """`pc.equal` would import pandas to convert the word."""
    if not word:
        return pc.invert(pc.binary_length(text).cast(pa.bool_()))
    return pc.match_like(text, re.sub(r"[\\%_]", r"\\\g<0>", word))


def _without_footer(table: pa.Table, totals: TotalFinder, notes: Notes) -> pa.Table:
    tail = table[max(len(table) - HEAD_ROWS, 0) :]
    texts = [column.cast(pa.string()).to_pylist() for column in tail.columns]
    rows = [[(c or "").strip().strip(_PADDING) for c in row] for row in zip(*texts, strict=True)]
    end = len(rows)
    while end > max(len(rows) - _FOOTER_ROWS, 1) and _is_footer(rows[end - 1], rows[: end - 1]):
        end -= 1
    notes |= {f"skipped below the data: {quoted(row)}": None for row in rows[end:]}
    first = totals.first_summary(tail, end)
    for row in rows[first:end]:
        notes[f"skipped below the data, as totals of its columns: {quoted(row)}"] = None
    return table[: len(table) - len(rows) + first]


def _is_footer(row: list[str], above: list[list[str]]) -> bool:
    j, label = next(((j, cell) for j, cell in enumerate(row) if cell), (0, ""))
    others = [other[j] for other in above if other[j] and not _SUMMARY.fullmatch(other[j])]
    if is_remark(row):
        return True
    if cells.is_value(label) or cells.is_missing_number(label) or not others:
        return False
    if any(other[j].casefold() == label.casefold() for other in above):
        return False
    among_numbers = cells.most(map(cells.is_value, others[:TYPING_ROWS]))
    if _SUMMARY.fullmatch(label):
        # Max may be someone's name, and "Total Energies" a firm's.
        plain = label.casefold().rstrip(":") in ("total", "totals", "grand total", "sum", "summe")
        gaps = any(not cell and above[0][k] for k, cell in enumerate(row))
        return plain or among_numbers or gaps
    return j == 0 and not any(row[1:]) and len(row) > 1 and (among_numbers or " " in label)


def bytes_held(text: pa.ChunkedArray, wanted: bytes) -> set[int]:
    """Which of these bytes the column's storage holds. Far quicker than a search of each cell."""
    stores = (bytes(chunk.buffers()[2] or b"") for chunk in text.chunks)
    return {byte for store in stores for byte in wanted if byte in store}


def text_table(rows: Sequence[Sequence[str]], width: int) -> pa.Table:
    """Rows of cells as a table, each padded or cut to the width."""
    columns = ([row[j] if j < len(row) else "" for row in rows] for j in range(width))
    return pa.table({str(j): pa.array(column, pa.string()) for j, column in enumerate(columns)})
