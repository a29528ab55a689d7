"""Tells a caption, and a row of units, from a row of names that is just as wide."""

import re
from collections.abc import Sequence

from jaxlogreg.tables import cells

_NUMBERED = re.compile(r"(table|tabelle|tableau|tabla|figure|fig\.|exhibit) [A-Z]?\d", re.I)
_JOINING_WORDS = "an and at by for from in of on per the to versus vs with de der des nach und von"
_NAMES_IF_SINGULAR = {"year", "month", "week", "day", "hour", "minute", "second", "count", "unit"}
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%‰°$€£¥].{0,3}|.{0,4}[%$€£¥²³]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
    r"|[kcmµμn]m[23]?|m[23]|[kmµμn]g|[mdµμ][lL]|[mµμ]s|[mµμ]?mol|mm ?Hg|[hkM]Pa|[kMG]?Hz|[kM]Wh?"
    r"|kcal|kJ|m[AV]|lbs?|oz|ft|mph|bpm|ppm|rpm|psi|dB|yrs?|hrs?|secs?|deg ?[CF]?"
    r"|(?:[^\W\d]{1,5}|[01])/(?:[^\W\d]{1,4}\^?[23]?|[01])|\d ?= ?\w.*"
)
_UNIT_OR_NAME = re.compile(
    r"[msghlkvw]|pa|in|min|bar|cal|pct|-+|(year|month|week|day|hour|minute|second|point|count|unit"
    r"|dollar|euro|pound|gram|kilogram|tonne|meter|metre|liter|litre|mile|degree)s?|inch(es)?|feet"
    r"|percent|celsius|kelvin|jahre|binary|flag|bool(ean)?|int(eger)?|float|double|numeric|string",
    re.IGNORECASE,
)
_CELLS_PER_UNIT = 3  # in a row of units, as few as one cell in this many may be one that we know
_PHRASE_WORDS = 4  # a name is seldom this long


def is_sentence(row: Sequence[str], aligned: bool) -> bool:
    """Like "Table 2: results", or, split at its blanks, "Throws by distance"."""
    text = " ".join(row).removeprefix("# ").strip()
    if _NUMBERED.match(text) or (text.endswith(":") and text.count(":") == 1):
        return True
    if not aligned or any(" " in cell for cell in row):
        return False
    first, *inner = text.split()[:-1] or [""]
    joined = any(word in _JOINING_WORDS.split() for word in inner)
    return first.endswith(":") or (len(first) > 1 and first.istitle() and joined)


def is_written_apart(row: Sequence[str], below: Sequence[str]) -> bool:
    """Of two rows as written, only the first is a comment, or has a blank after each comma."""

    def signs(written: Sequence[str]) -> tuple[bool, bool]:
        spaced = len(written) > 1 and all(re.match(r" \S", cell) for cell in written[1:])
        return written[0].startswith("#"), spaced

    return any(own and not other for own, other in zip(signs(row), signs(below), strict=True))


def describes_columns(row: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a row below these names holds their units, or a phrase about each."""
    filled = [cell for cell in row if cell]
    sure = sum(_UNIT.fullmatch(cell) is not None for cell in filled)
    perhaps = sum(bool(_UNIT_OR_NAME.fullmatch(c)) or c in cells.MISSING for c in filled)
    singular = sum(cell.casefold() in _NAMES_IF_SINGULAR for cell in filled)
    enough = _CELLS_PER_UNIT * (sure + perhaps) >= len(filled)
    if (sure and enough) or 2 * (perhaps - singular) > len(filled):
        return True
    if 2 * len(set(filled)) <= len(filled):  # units repeat, and names seldom do
        return True
    phrases = sum(len(cell.split()) >= _PHRASE_WORDS or cell.endswith("?") for cell in filled)
    return 2 * phrases >= len(filled) and not any(" " in name for name in names)
