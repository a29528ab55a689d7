"""Lists, counts and tables as text, with users' names and levels made safe to show."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any


def printable(text: object) -> str:
    """The text with control characters spelled out, so that a terminal cannot act on them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def listed(names: Iterable[object], most: int = 8) -> str:
    names = [printable(name) for name in names]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def cells(values: Iterable[float], spec: str = ".4g") -> list[str]:
    return [format(value, spec) for value in values]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, the rest to the right."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip()
        for name, *rest in lines
    )


def json_ready(value: Any) -> Any:
    """Arrays and records as lists and dicts. JSON has no NaN or infinity, so they become None."""
    if is_dataclass(value):
        verdict = ["ok"] * hasattr(value, "ok")
        value = {name: getattr(value, name) for name in verdict + [f.name for f in fields(value)]}
    value = value._asdict() if hasattr(value, "_asdict") else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(json_ready, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Report(str):
    """Text that a prompt or a notebook shows as it is, rather than quoted."""

    def __repr__(self) -> str:
        return str(self)
