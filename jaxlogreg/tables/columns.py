"""A column's type, judged from a sample of its cells."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.inputs.levels import BOOLEANS
from jaxlogreg.output.text import listed
from jaxlogreg.tables import cells
from jaxlogreg.tables.options import FileOptions

Kind = Literal["number", "text", "boolean", "date", "empty", "unusable"]

_FEW_LEVELS = 20  # so few distinct numbers may be codes
_MOST_UNITS = 5  # more endings than this are parts of codes, such as seats 3A to 3F
_LONGEST_GENOTYPE = 2
_NUMBERS_PER_WORD = 2  # with more distinct fractions than this for each word, the words are slips
_PLAIN = re.compile(r"(?:[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\n)*+")
_DECIMAL_POINT = re.compile(r"^(?![-+]?[1-9]\d{0,2}\.\d{3}$).*\.", re.MULTILINE)
_SERIAL_DAYS = range(20_000, 60_000)  # 1954 to 2064, as a spreadsheet counts
_SERIALS_CHECKED = 100


@dataclass
class ColumnType:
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


@dataclass
class DeclaredLevels:
    """One column's levels. Each row group lists its own, so they are gathered while reading."""

    ordered: bool
    listed: bool = True
    """Whether the file keeps their order. If not, they are sorted."""
    _found: dict[Any, None] = field(default_factory=dict)
    _latest: pa.Array | None = None

    @property
    def levels(self) -> list[Any]:
        return list(self._found) if self.listed else sorted(self._found)

    def gather(self, column: pa.ChunkedArray) -> None:
        for chunk in column.chunks:
            values = chunk.dictionary if pa.types.is_dictionary(chunk.type) else pc.unique(chunk)
            if self._latest is None or not values.equals(self._latest):
                self.add(values.filter(pc.invert(values.is_null(nan_is_null=True))).to_pylist())
                self._latest = values

    def add(self, levels: list[Any]) -> None:
        """In an ordered column, a new level goes just before the known one that it precedes."""
        before: dict[Any, list[Any]] = {}
        new = []
        for level in levels:
            if level not in self._found:
                new.append(level)
            elif new and self.ordered:
                before[level], new = new, []
        if before:
            self._found = {
                each: None for level in self._found for each in [*before.get(level, ()), level]
            }
        self._found |= dict.fromkeys(new)


def of_type(name: str, type: pa.DataType) -> ColumnType:
    """A column that its file has typed already, as something other than text."""
    is_a = pa.types
    if is_a.is_integer(type) or is_a.is_floating(type) or is_a.is_decimal(type):
        return ColumnType(name, "number", marks={"."} if is_a.is_floating(type) else set())
    if is_a.is_timestamp(type) or is_a.is_date(type):
        return ColumnType(name, "date")
    if is_a.is_boolean(type):
        return ColumnType(name, "boolean")
    return ColumnType(name, "empty" if is_a.is_null(type) else "unusable")


def of_declared(name: str, declared: DeclaredLevels, how: FileOptions) -> ColumnType:
    """Only the user can say that a declared level, even NA, stands for a missing value."""
    codes = {found.values.get(".") for found in map(cells.number, how.missing) if found}
    levels = [each for each in declared.levels if each not in how.missing and each not in codes]
    return ColumnType(name, "text", levels=levels, ordered=declared.ordered)


def of_plain_numbers(name: str, sample: list[str]) -> ColumnType | None:
    """The quick verdict on numbers as programs write them."""
    joined = "\n".join(sample) + "\n"
    if not _PLAIN.fullmatch(joined):
        return None
    if not re.search("[.eE]", joined):
        return _serial_or(ColumnType(name, "number", whole=True), sample)
    proven = _DECIMAL_POINT.search(joined)
    return _serial_or(ColumnType(name, "number", marks={"."}), sample) if proven else None


def of_text(name: str, sample: list[str], how: FileOptions) -> ColumnType:
    """When in doubt it is a number, since reading numbers refuses any cell that is not one."""
    if column := of_plain_numbers(name, sample):
        return column

    counts = _spellings(sample, how)
    if not counts or set(counts) <= cells.DASHES:
        return ColumnType(name, "empty")
    present = Counter({text: n for text, n in counts.items() if not cells.is_missing_number(text)})
    if present and {text.casefold() for text in present} <= set(BOOLEANS):
        return ColumnType(name, "boolean")
    dates = [text for text in present if cells.is_date(text)]
    if 2 * sum(present[text] for text in dates) > present.total():
        return ColumnType(name, "date", sample=dates)

    numbers = {text: found for text in present if (found := cells.number(text))}
    units = Counter(found.unit for found in numbers.values())
    one_unit = len(units) == 1 and len(numbers) > 1
    if not one_unit and (len(numbers) <= _FEW_LEVELS or len(units) > _MOST_UNITS):
        numbers = {text: n for text, n in numbers.items() if n.surely_a_number}  # not 3B or 1st
    if not _are_numbers(numbers, present):
        return as_text(name, sample, how)
    units = Counter(found.unit for found in numbers.values())
    return ColumnType(
        name,
        "number",
        marks={mark for n in numbers.values() if len(n.values) == 1 for mark in n.values},
        doubtful=next((text for text, found in numbers.items() if found.doubtful), None),
        unit=units.most_common(1)[0][0],
        whole=all(text.lstrip("-").isdecimal() for text in numbers),
    )


def as_text(name: str, sample: list[str], how: FileOptions) -> ColumnType:
    common = [text for text, _ in _spellings(sample, how).most_common()]
    # Where case alone tells the levels apart, as in the genotypes AA, Aa and aa, it is meant.
    alike = len(set(map(cells.cell_key, common))) == 1 < len(common)
    by_case = alike and len(common[0]) <= _LONGEST_GENOTYPE
    return ColumnType(name, "text", sample=common, keep_case=how.keep_case or by_case)


def _spellings(sample: list[str], how: FileOptions) -> Counter[str]:
    counts: Counter[str] = Counter()
    for raw, count in Counter(sample).items():
        if not how.is_missing(text := cells.tidy(raw)):
            counts[text] += count
    return counts


def _are_numbers(numbers: dict[str, cells.Number], present: Counter[str]) -> bool:
    """Whether these are numbers with stray words, rather than levels such as 1, 2 and 3+."""
    words = {text: count for text, count in present.items() if text not in numbers}
    fractional = any(value % 1 for found in numbers.values() for value in found.values.values())
    if len(numbers) > _FEW_LEVELS:
        serials = len(words) > _FEW_LEVELS and 2 * len(present) > present.total() and not fractional
        return len(numbers) > len(words) and not serials  # 17463, PC 17599, A/5 21171
    graded = all(count > 1 and re.search(r"\d", text) for text, count in words.items())
    if words and graded:
        return False
    many = fractional and len(numbers) > _NUMBERS_PER_WORD * len(words)
    return bool(numbers) and (many or 2 * sum(words.values()) <= present.total())


def _serial_or(column: ColumnType, sample: list[str]) -> ColumnType:
    """A spreadsheet exports a date that has lost its format as a count of days."""
    named = re.search(r"(?<![a-z])(date|datum|fecha)(?![a-z])", column.name.casefold())
    if named and all(float(text) // 1 in _SERIAL_DAYS for text in sample[:_SERIALS_CHECKED]):
        return ColumnType(column.name, "date")
    return column


def settle_mark(
    column: ColumnType, proven: set[str], separator: str | None, how: FileOptions
) -> None:
    """The user decides, then the column's own cells, then the marks that the file proves."""
    marks = {how.decimal} if how.decimal else column.marks or proven
    if len(marks) == 1:
        (column.mark,) = marks
    # Semicolons are the habit of countries that write a thousand as 1.000.
    column.points_are_decimal = column.mark == "." or (not marks and separator != ";")


def describe(column: ColumnType, levels: list[object] | None = None) -> str:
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
