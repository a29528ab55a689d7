"""Recognises a last row that adds up or averages the rows above it, though no label says so."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.tables import cells

_FEWEST_ROWS = 5  # above a total
_MOST_SUMMARIES = 3  # such as a sum, a mean and a standard deviation
_FEWEST_TERMS = 3  # a sum of fewer numbers is too easily equal to the next number by chance
_FEWEST_AGREEING = 2  # one column may add up by chance
_MOST_COLUMNS = 100  # of a wider table, the first ones are evidence enough
_ROUNDED_SUM = 0.95  # a total may be this far below the sum of its rounded terms
_FLOAT_ERROR = 1e-9  # generous, for a sum of millions of terms
_MOST_PLACES, _LARGEST_WITH_PLACES = 10, 1e15  # beyond these, float64 blurs the decimal places
_LONGEST_NUMBER = 100  # a longer cell is prose, and slow to tidy
_FEW_ROWS = 1_000  # these pass through Python sooner than `to_numpy` would import pandas


class TotalFinder:
    """`tables` reads all the rows afresh, which happens only if the last one looks like a total."""

    def __init__(self, tables: Callable[[], Iterable[pa.Table]]) -> None:
        self.tables = tables
        self._sums: np.ndarray | None = None

    def first_summary(self, tail: pa.Table, end: int) -> int:
        """Where the summary rows before `end` begin: at a total, with only odd rows after it."""
        tail = tail.select(range(min(tail.num_columns, _MOST_COLUMNS)))
        if end <= _FEWEST_ROWS:
            return end
        mark = _decimal_mark(tail[end - 1 - _FEWEST_ROWS : end])
        values = [_numbers(column, mark) for column in tail.columns]
        for at in range(max(end - _MOST_SUMMARIES, _FEWEST_ROWS), end):
            later = ([np.append(v[:at], v[row]) for v in values] for row in range(at + 1, end))
            odd = all(_stands_out(columns, False) for columns in later)
            if odd and self._is_total(tail, at, values, mark):
                return at
        return end

    def _is_total(self, tail: pa.Table, at: int, numbers: list[np.ndarray], mark: str) -> bool:
        """Whether this row, among the last ones of the file, holds sums or means of those above."""
        columns, labelled = {}, False
        for j, (column, values) in enumerate(zip(tail.columns, numbers, strict=True)):
            if math.isfinite(values[at]):
                columns[j] = values
            else:
                texts = [str(cell or "").strip() for cell in column[: at + 1].to_pylist()]
                if texts[-1] and not cells.is_missing_number(texts[-1]) and texts[-1] in texts[:-1]:
                    return False  # it has a level, as rows of data do
                labelled = labelled or any(texts[:-1])
        if not _stands_out([values[: at + 1] for values in columns.values()], labelled):
            return False

        sums = means = others = 0
        for j, values in columns.items():
            total, count = self._whole_file(mark)[j] - _sum_and_count(values[at:])
            error = _rounding(values[: at + 1]) * (1 + count**0.5) + _FLOAT_ERROR * abs(total)
            mean_error = _rounding(values[at : at + 1]) + _FLOAT_ERROR
            if abs(values[at] - total) <= error:
                sums += _terms(values[:at]) >= _FEWEST_TERMS
            elif count and abs(values[at] - total / count) <= mean_error:
                means += _terms(values[:at]) >= _FEWEST_TERMS
            else:
                others += 1  # as a column of row numbers would
        if others:
            return others == 1 and sums >= _FEWEST_AGREEING
        return sums + means >= _FEWEST_AGREEING or (sums == 1 and labelled)

    def _whole_file(self, mark: str) -> np.ndarray:
        """Each column's sum and count of numbers."""
        if self._sums is None:
            parts = (
                [_sum_and_count(_numbers(column, mark)) for column in table.columns[:_MOST_COLUMNS]]
                for table in self.tables()
            )
            self._sums = np.sum(list(parts), axis=0)
        return self._sums


def _stands_out(columns: list[np.ndarray], labelled: bool) -> bool:
    """A test that the file's last rows alone can decide, and that ordinary data fail."""
    usable = [values for values in columns if _terms(values[:-1]) >= _FEWEST_TERMS]
    if any(_rounding(values[-1:]) and not _rounding(values[:-1]) for values in usable):
        return True  # a fraction below whole numbers, as their mean would be
    if positive := [values for values in usable if np.nanmin(values[:-1]) >= 0]:
        return any(values[-1] >= _ROUNDED_SUM * np.nansum(values[:-1]) for values in positive)
    return labelled and any(abs(v[-1]) > np.nanmax(np.abs(v[:-1])) for v in usable)


def _terms(values: np.ndarray) -> int:
    return int(np.count_nonzero(np.nan_to_num(values)))


def _sum_and_count(values: np.ndarray) -> np.ndarray:
    finite = values[np.isfinite(values)]
    return np.array([finite.sum(), len(finite)])


def _rounding(values: np.ndarray) -> float:
    """Half of the last decimal place that the numbers show. Whole numbers are taken as exact."""
    finite = values[np.abs(values) < _LARGEST_WITH_PLACES]
    enough = (n for n in range(_MOST_PLACES) if (finite.round(n) == finite).all())
    places = next(enough, _MOST_PLACES)
    return 0.5 * 10.0**-places if places else 0.0


def _decimal_mark(rows: pa.Table) -> str:
    texts = (cell for c in rows.columns if c.type == pa.string() for cell in c.to_pylist())
    numbers = (cells.number(cells.tidy(text)) for text in texts if "," in text)
    return "," if any(found and list(found.values) == [","] for found in numbers) else "."


def _numbers(column: pa.ChunkedArray, mark: str) -> np.ndarray:
    """NaN for a cell that is not a number."""
    if mark == "." or column.type != pa.string():
        try:
            return _as_numpy(column.cast(pa.float64()), float)
        except pa.ArrowInvalid:
            pass

    def value(text: str) -> float:
        found = cells.number(cells.tidy(text)) if len(text) < _LONGEST_NUMBER else None
        return found.values.get(mark, next(iter(found.values.values()))) if found else math.nan

    distinct = pc.unique(column)
    values = np.array(list(map(value, distinct.to_pylist())), float)
    return values[_as_numpy(pc.index_in(column, distinct), int)]


def _as_numpy(column: pa.ChunkedArray, dtype: type) -> np.ndarray:
    return np.array(column.to_pylist(), dtype) if len(column) <= _FEW_ROWS else column.to_numpy()
