"""Judges a row at the top of a sheet by how much it resembles the rows further down."""

from collections import Counter
from collections.abc import Iterable

from jaxlogreg.tables import cells
from jaxlogreg.tables.sheets import is_remark


class Profile:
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
        unitless = len(row) > 1 and set(row) <= cells.DASHES and not self.recurring(row)
        if is_remark(row) or unitless:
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

    def is_foreign(self, row: list[str]) -> bool:
        """In a table of words alone, its cells are the only ones of their kind."""
        if self.typed or self.recurring(row):
            return False
        return any(
            seen.total() >= 20 and sum(count == 1 for count in seen.values()) <= 3 and len(seen) < 9
            for seen in self.seen
        )

    def could_name(self, row: list[str]) -> bool:
        filled = sum(map(bool, row))
        if filled == 1 and len(self.used) == 2:
            return len(row) > 1 and not row[0]
        return 2 * filled > len(self.used) and self.naming(row) > 0


def _commonest(counts: Iterable[int]) -> int:
    return max(Counter(counts).items(), key=lambda item: item[::-1])[0]
