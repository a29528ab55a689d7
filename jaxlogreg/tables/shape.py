"""Holds each row of a text file to the table's width."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from jaxlogreg.tables import sheets
from jaxlogreg.tables.options import Reading
from jaxlogreg.tables.splitting import NumberedRow


@dataclass
class Shape:
    width: int
    shortest: int
    """A row may leave out its last cells, if most rows do."""
    separator: str
    regular: bool
    """Whether Arrow is to read the file. Any reader must then keep the rows that Arrow keeps."""
    how: Reading

    def tables(
        self, rows: Iterator[NumberedRow], notes: dict[str, None]
    ) -> Iterator[tuple[pa.Table, list[int]]]:
        """The rows that fit, a part at a time, with the line on which each starts."""
        while part := list(islice(rows, 1 + 200_000 // self.width)):
            kept = [(row, line) for row, line in part if self._keeps(row, line, notes)]
            yield sheets.text_table([row for row, _ in kept], self.width), [at for _, at in kept]

    def _keeps(self, row: list[str], line: int, notes: dict[str, None]) -> bool:
        if self.regular and len(row) == self.width:
            return True
        if self.regular and skips(row, notes):
            return False
        fits = len(row) >= self.shortest and not any(map(str.strip, row[self.width :]))
        if fits and not (row[0].lstrip().startswith("#") and sheets.is_remark(row)):
            return True
        if skips(row, notes):
            return False
        raise ValueError(
            f"line {line} has {len(row)} fields where the table has {self.width}: "
            f"{sheets.quoted(row)}. Mend it, or if {self.separator!r} is not the separator, use "
            f"{self.how.option('separator')}, or if the table starts further down, "
            f"{self.how.option('skip')}."
        )


def skips(row: list[str], notes: dict[str, None]) -> bool:
    """Whether a row of the wrong width is blank, or an aside that a note now records."""
    if not any(cell.strip(" \t\xa0\x1a\0") for cell in row):
        return True
    note = f"skipped, as not a row of data: {sheets.quoted(row)}"
    if sheets.is_aside(row) and (note in notes or len(notes) < sheets.HEAD_ROWS):
        notes[note] = None
        return True
    return False
