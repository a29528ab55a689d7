"""When two spellings are one level, in a data frame, an outcome or a file."""

import math
import re
from typing import TypeAlias

Level: TypeAlias = int | float | str

EXACT_FLOATS = 2**53
"""From here up, float64 merges neighbouring whole numbers."""
BOOLEANS = {"true": True, "false": False}


def level(value: object) -> Level:
    """The value as a model stores it: a plain number, in which 1.0 is 1, or else text."""
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) or value.is_integer() else value
    return str(value)


def level_key(value: object, keep_case: bool = False) -> str:
    """What is left without case and stray spaces. 1, 1.0 and "1" are one level, but "01" is not."""
    text = re.sub(r"^(-?\d+)\.0$", r"\1", " ".join(str(value).split()))
    return text if keep_case else text.casefold()


def label_key(value: object) -> Level | None:
    """An outcome's labels also match by their number, and true is 1. None if it is missing."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    text = level_key(value.decode() if isinstance(value, bytes) else value)
    try:
        number = float(BOOLEANS.get(text, text))
    except ValueError:
        return None if value is None or not text else text
    if abs(number) >= EXACT_FLOATS and text.lstrip("+-").isdecimal():
        return int(text)
    return label_key(number)
