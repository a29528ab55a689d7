"""Recognises columns that name rows rather than measure them."""

import re

from jaxlogreg.tables import cells
from jaxlogreg.tables.columns import Column

_SURELY = {"id", "ids", "uuid", "guid", "identifier", "unnamed", "rownames"}
_PERHAPS = {"#", "no", "nr", "num", "number", "index", "idx", "row", "rownumber", "key", "obs"}
_PERHAPS |= {"case", "record", "subject", "patient", "participant", "respondent", "customer"}
_MEASURES = {"x", "t", "age", "year", "years", "month", "week", "day", "days", "hour", "hours"}
_MEASURES |= {"time", "dose", "score", "distance", "level", "rank", "trial", "temperature"}
_FEWEST_ROWS = 10


def looks_like_identifier(column: Column, written: str, head: list[str], first: bool) -> str | None:
    """Why, judging by the name as written and by the first cells that are not missing."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", written)
    words = set(re.findall(r"[^\W_]+|#", spaced.casefold()))
    distinct = len(set(head))
    unique = distinct == len(head)
    if column.kind == "text":
        named = bool(words & _SURELY) and (unique or distinct > _FEWEST_ROWS)
        crowded = distinct > 2 * _FEWEST_ROWS and 2 * distinct > len(head)
        if named or crowded or (unique and distinct >= _FEWEST_ROWS):
            return "an identifier or free text"
        return "the row names" if unique and first and not written else None
    if column.kind != "number":
        return None
    if words & _SURELY:
        return "an identifier, by its name" if _whole_numbers(head[:50], strict=False) else None
    if not unique or not (numbers := _whole_numbers(head)):
        return None
    if (first and not written) or (words and words <= _PERHAPS):
        return "an identifier"
    running = len(numbers) >= _FEWEST_ROWS and max(numbers) - min(numbers) == len(numbers) - 1
    placed = first or min(numbers) in (0, 1) or words & _PERHAPS
    return "a running number" if running and placed and not words & _MEASURES else None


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
