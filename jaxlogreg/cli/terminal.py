"""Output for people and for programs. Nothing from a file acts as markup or a control code."""

import json
import math
import re
import sys
from typing import Any

from jaxlogreg.output.text import printable
from jaxlogreg.tables.options import FileError

_FLAGS = {
    "firth=True": "--firth",
    "intercept=False": "--no-intercept",
    'weight_kind="counts"': "--weight-kind counts",
    "or l2": "or --l2",
    "Use l2": "Use --l2",
    "use l2": "use --l2",
    "larger l2": "larger --l2",
    "Raise max_iter": "Raise --max-iter",
    "raise max_iter": "raise --max-iter",
}


def with_flags(message: str) -> str:
    """The library's advice, in the command line's terms."""
    for keyword, flag in _FLAGS.items():
        message = re.sub(r"\s".join(map(re.escape, keyword.split())), flag, message)
    return re.sub(
        r"(--event|--offset) \.",
        r"\1.",
        re.sub(r"\b(event|offset)=(?=[.'\s])\s?", r"--\1 ", message),
    )


def say(text: str, aside: bool = False) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr if aside else sys.stdout)


def complain(error: Exception) -> None:
    message = with_flags(str(error))
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    elif isinstance(error, MemoryError):
        message = "out of memory. If the model allows it, use --stream."
    elif not isinstance(error, FileError) and re.search(r" row \d", message):
        message += " (Rows count from 0 here, without those dropped.)"
    print(f"Error: {printable(message)}", file=sys.stderr)


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(_strict(value), allow_nan=False))


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
