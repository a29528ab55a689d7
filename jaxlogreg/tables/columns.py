"""A column's type, judged from a sample of its cells."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa

from jaxlogreg.output.text import listed
from jaxlogreg.tables import cells
from jaxlogreg.tables.levels import Declared
from jaxlogreg.tables.options import Reading

Kind = Literal["number", "text", "boolean", "date", "empty", "unusable"]

BOOLEANS = {"true": True, "false": False}
_FEW_LEVELS = 20
_PLAIN = re.compile(r"(?:[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\n)*+")
_POINT = re.compile(r"^(?![-+]?[1-9]\d{0,2}\.\d{3}$).*\.", re.MULTILINE)
_SERIAL_DAYS = range(20_000, 60_000)


@dataclass
class Column:
    name: str
    kind: Kind
    marks: set[str] = field(default_factory=set)
    """The decimal marks that its cells prove."""
    doubtful: str | None = None
    """A cell such as 1,234, whose value depends on the decimal mark."""
    mark: str | None = None
    points_are_decimal: bool = True
    """Without a mark, whether 1.234 may still be taken for about one."""
    unit: str = ""
    whole: bool = False
    sample: list[str] = field(default_factory=list)
    """Of a text or date column, its spellings, the commonest first."""
    spellings: dict[str, str] = field(default_factory=dict)
    """Each level's key, and the spelling that stands for it."""
    keep_case: bool = False
    not_missing: set[str] = field(default_factory=set)
    """Levels that a model is known to have, though they look like missing values."""
    skips_words: bool = False
    """Whether a word among numbers is a missing value, as in prediction, rather than an error."""
    levels: list[Any] | None = None
    """Those that the file declares, in their order. They are taken exactly as they are."""
    ordered: bool = False


def of_type(name: str, type: pa.DataType) -> Column:
    """A column that its file has typed already, as something other than text."""
    is_a = pa.types
    if is_a.is_integer(type) or is_a.is_floating(type) or is_a.is_decimal(type):
        return Column(name, "number", marks={"."} if is_a.is_floating(type) else set())
    if is_a.is_timestamp(type) or is_a.is_date(type):
        return Column(name, "date")
    if is_a.is_boolean(type):
        return Column(name, "boolean")
    return Column(name, "empty" if is_a.is_null(type) else "unusable")


def of_declared(name: str, declared: Declared, how: Reading) -> Column:
    """Only the user can say that a declared level, even NA, stands for a missing value."""
    codes = {found.values.get(".") for found in map(cells.number, how.missing) if found}
    levels = [each for each in declared.levels if each not in how.missing and each not in codes]
    return Column(name, "text", levels=levels, ordered=declared.ordered)


def is_missing(text: str, how: Reading) -> bool:
    return text in how.missing or (text in cells.MISSING and text not in how.not_missing)


def of_plain_numbers(name: str, sample: list[str]) -> Column | None:
    """The quick verdict on numbers as programs write them."""
    joined = "\n".join(sample) + "\n"
    if not _PLAIN.fullmatch(joined):
        return None
    if not re.search("[.eE]", joined):
        return _serial_or(Column(name, "number", whole=True), sample)
    proven = _POINT.search(joined)
    return _serial_or(Column(name, "number", marks={"."}), sample) if proven else None


def of_text(name: str, sample: list[str], how: Reading) -> Column:
    """When in doubt it is a number, since reading numbers refuses any cell that is not one."""
    if column := of_plain_numbers(name, sample):
        return column

    counts = spellings(sample, how)
    if not counts or set(counts) <= cells.DASHES:
        return Column(name, "empty")
    present = Counter({text: n for text, n in counts.items() if not cells.is_missing_number(text)})
    if present and {text.casefold() for text in present} <= set(BOOLEANS):
        return Column(name, "boolean")
    dates = [text for text in present if cells.is_date(text)]
    if 2 * sum(present[text] for text in dates) > present.total():
        return Column(name, "date", sample=dates)

    numbers = {text: found for text in present if (found := cells.number(text))}
    units = Counter(found.unit for found in numbers.values())
    one_unit = len(units) == 1 and len(numbers) > 1
    if not one_unit and (len(numbers) <= _FEW_LEVELS or len(units) > 5):
        numbers = {text: found for text, found in numbers.items() if found.bare}  # 3B, 1st, 2nd
    if not _mostly(numbers, present):
        return as_text(name, sample, how)
    units = Counter(found.unit for found in numbers.values())
    return Column(
        name,
        "number",
        marks={
            mark for found in numbers.values() if len(found.values) == 1 for mark in found.values
        },
        doubtful=next((text for text, found in numbers.items() if found.doubtful), None),
        unit=units.most_common(1)[0][0],
        whole=all(text.lstrip("-").isdecimal() for text in numbers),
    )


def as_text(name: str, sample: list[str], how: Reading) -> Column:
    common = [text for text, _ in spellings(sample, how).most_common()]
    # Where case alone tells the levels apart, as in the genotypes AA, Aa and aa, it is meant.
    by_case = len(set(map(cells.level_key, common))) == 1 < len(common) and len(common[0]) <= 2
    return Column(name, "text", sample=common, keep_case=how.keep_case or by_case)


def spellings(sample: list[str], how: Reading) -> Counter[str]:
    counts: Counter[str] = Counter()
    for raw, count in Counter(sample).items():
        if not is_missing(text := cells.tidy(raw), how):
            counts[text] += count
    return counts


def _mostly(numbers: dict[str, cells.Number], present: Counter[str]) -> bool:
    """Whether these are numbers with stray words, rather than levels such as 1, 2 and 3+."""
    words = {text: count for text, count in present.items() if text not in numbers}
    fractional = any(value % 1 for found in numbers.values() for value in found.values.values())
    if len(numbers) > _FEW_LEVELS:
        serials = len(words) > _FEW_LEVELS and 2 * len(present) > present.total() and not fractional
        return len(numbers) > len(words) and not serials  # 17463, PC 17599, A/5 21171
    graded = all(count > 1 and re.search(r"\d", text) for text, count in words.items())
    if words and graded:
        return False
    many = fractional and len(numbers) > 2 * len(words)
    return bool(numbers) and (many or 2 * sum(words.values()) <= present.total())


def _serial_or(column: Column, sample: list[str]) -> Column:
    """A spreadsheet exports a date that has lost its format as a count of days."""
    named = re.search(r"(?<![a-z])(date|datum|fecha)(?![a-z])", column.name.casefold())
    if named and all(float(text) // 1 in _SERIAL_DAYS for text in sample[:100]):
        return Column(column.name, "date")
    return column


def settle_mark(column: Column, proven: set[str], separator: str | None, how: Reading) -> None:
    """The user decides, then the column's own cells, then the marks that the file proves."""
    marks = {how.decimal} if how.decimal else column.marks or proven
    if len(marks) == 1:
        (column.mark,) = marks
    # Semicolons are the habit of countries that write a thousand as 1.000.
    column.points_are_decimal = column.mark == "." or (not marks and separator != ";")


def describe(column: Column, levels: list[object] | None = None) -> str:
    if column.kind == "text":
        return "categories" + (f": {listed(levels)}" if levels else "")
    details = {
        "decimal comma": column.mark == "," and (column.marks or column.doubtful),
        "percentages as fractions": column.unit == "%",
        f"in {column.unit}": column.unit not in ("", "%"),
    }
    if column.mark and column.doubtful and column.mark not in column.doubtful:
        details[f"{column.doubtful} read as thousands"] = True
    return ", ".join([column.kind, *(text for text, holds in details.items() if holds)])
