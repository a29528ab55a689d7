"""Recognises columns that name rows rather than measure them."""

import re
from itertools import pairwise

from jaxlogreg.tables import cells
from jaxlogreg.tables.columns import ColumnType

_SURELY = {"id", "ids", "uuid", "guid", "identifier", "unnamed", "rownames", "rowname", "rowid"}
_PERHAPS = {"#", "no", "nr", "num", "number", "index", "idx", "row", "rownumber", "key", "obs"}
_PERHAPS |= {"case", "record", "subject", "patient", "participant", "respondent", "customer"}
_PERHAPS |= {"rownum", "rowno", "rowindex", "observation", "serial", "seq", "line", "sno"}
_MEASURES = {"x", "t", "age", "year", "month", "week", "day", "hour", "minute", "second", "time"}
_MEASURES |= {"dose", "score", "distance", "level", "rank", "trial", "temperature", "count"}
_MEASURES |= {"weight", "height", "length", "size", "depth", "price", "income", "amount", "visits"}
_MEASURES |= {"duration", "quantity", "dosage", "concentration", "grade", "points", "period"}
_MEASURES |= {f"{word}s" for word in _MEASURES if len(word) > 1}
_ROW_LABELS = re.compile(
    r"|unnamed.*|row[ ._]?(names?|labels?)|X?\.{3}\d+|(?-i:level_0)|_c0|_n_?|s[rl]?[. ]+no\.?",
    re.IGNORECASE,
)
"""No name, or what R, pandas and others call a column of row labels."""
_STAND_IN = re.compile(r"X(\.\d+)?")
"""What R calls a column that had no name. A measure may be called this too."""
_BY_POSITION = re.compile(r"V1|[Cc]olumn ?[01]")
_FEWEST_ROWS = 10  # fewer values may all differ, or rise, by chance
_FEW_LEVELS = 20  # text with no more distinct values may be a category, even in a short file
_CELLS_CHECKED = 50  # enough to see that a column named "id" holds no fractions
_WIDEST_STEP = 3  # even after a harsh filter, some two rows that are left lie this close
_FEWEST_NEIGHBOURS = 0.1  # the share of steps of 1 that a filter leaves, if the name hints at one
_MANY_ROWS = 100  # with no such hint, most steps must be 1, over this many rows
RUNNING_NUMBER = "a running number"


def is_export_name(written: str) -> bool:
    """Whether a program, rather than the data's author, seems to have added the column."""
    return bool(_ROW_LABELS.fullmatch(written) or _STAND_IN.fullmatch(written))


def looks_like_identifier(
    column: ColumnType, written: str, head: list[str], first: bool, named: bool
) -> str | None:
    """Why, judging by the name as written and by the first cells that are not missing.

    `first` says that at most row labels come before it, and `named` that the file has a header.
    """
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", written)
    words = set(re.findall(r"[^\W_]+|#", spaced.casefold()))
    distinct = len(set(head))
    unique = distinct == len(head)
    labels = first and _ROW_LABELS.fullmatch(written) is not None
    if column.kind == "text":
        by_name = bool(words & _SURELY) and (unique or distinct > _FEWEST_ROWS)
        crowded = distinct > _FEW_LEVELS and 2 * distinct > len(head)
        if by_name or crowded or (unique and distinct >= _FEWEST_ROWS):
            return "an identifier or free text"
        return "the row names" if unique and labels else None
    if column.kind != "number":
        return None
    if words & _SURELY:
        whole = _whole_numbers(head[:_CELLS_CHECKED], strict=False)
        return "an identifier, by its name" if whole else None
    if not (unique or labels) or not (numbers := _whole_numbers(head)):
        return None
    steps = [b - a for a, b in pairwise(numbers)]
    if not unique:  # the labels of tables that were stacked start again with each
        counting = distinct >= _FEWEST_ROWS and 2 * steps.count(1) > len(steps)
        return "an identifier" if counting else None
    if labels or (words and words <= _PERHAPS):
        return "an identifier"
    if len(numbers) < _FEWEST_ROWS:
        return None
    unbroken = max(numbers) - min(numbers) == len(numbers) - 1
    rising = min(steps) > 0 and len(set(steps)) > 1  # even steps, as in 10, 20, 30, are a design
    if (first and _STAND_IN.fullmatch(written)) or _ROW_LABELS.fullmatch(written):
        running = unbroken or (rising and min(steps) <= _WIDEST_STEP)
    elif words & _MEASURES:
        running = False
    elif unbroken:
        running = first or min(numbers) in (0, 1) or bool(words & _PERHAPS)
    else:
        # What a filter leaves of 1, 2, 3, ... Under an unknown name it takes more to be sure.
        filtered = rising and 0 <= numbers[0] <= 2 * max(steps) and first
        ones = steps.count(1) / len(steps)
        hinted = not named or words & _PERHAPS or _BY_POSITION.fullmatch(written)
        dense = ones >= _FEWEST_NEIGHBOURS if hinted else 2 * ones > 1 and len(head) >= _MANY_ROWS
        running = filtered and dense
    return RUNNING_NUMBER if running else None


def _whole_numbers(head: list[str], strict: bool = True) -> list[float]:
    """Empty if a number is not whole, or if `strict` and a cell is not a number."""
    numbers = []
    for text in head:
        found = cells.number(text)
        values = list(found.values.values()) if found else []
        if values and values[0] % 1 == 0:
            numbers.append(values[0])
        elif values or strict:
            return []
    return numbers
