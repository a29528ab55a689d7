"""Turns a column's cells into values of its type. A cell that does not fit is an error."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.hints import PandasFrame
from jaxlogreg.inputs.levels import BOOLEANS, EXACT_FLOATS, Level
from jaxlogreg.output.spelling import option
from jaxlogreg.tables import cells
from jaxlogreg.tables.columns import ColumnType
from jaxlogreg.tables.options import FileOptions
from jaxlogreg.tables.raw_table import Notes, bytes_held

_MOST_TO_TIDY = 50_000  # text with more distinct values is no category, and is only trimmed
_LONGEST_SHOWN = 200  # of a cell in a message
_MOST_NOTES = 50  # nobody reads more, and respelled levels could fill pages
_TRIAL_ROWS = 100  # a failing cast is slow, so this many are tried first
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


class _Misfit(Exception):
    """Its arguments are the cell, and the rest of a sentence that names it."""


def convert(
    column: ColumnType,
    raw: pa.ChunkedArray,
    how: FileOptions,
    notes: Notes,
    place: Callable[[int], str],
) -> pa.ChunkedArray:
    """Missing values become null. `place` says where in the file one of these rows is."""
    if column.kind == "unusable":
        raise ValueError(f"column {column.name!r} holds {raw.type}, not numbers or text")
    if column.levels is not None:
        return coded(raw, column.levels, column.ordered)
    try:
        if column.kind == "text":
            return _levels(column, raw.cast(pa.string()), how, notes)
        if not pa.types.is_string(raw.type):
            return _finished(column, raw, how) if column.kind == "number" else raw
        if column.kind == "date":
            return _dates(column, raw, how)
        if column.kind == "boolean":
            return _each(raw, lambda text: _boolean(column, text, how), pa.bool_())
        return _finished(column, _numbers(column, raw, how, notes), how)
    except _Misfit as misfit:
        cell, complaint = misfit.args
        written = next(t for t in pc.unique(raw).to_pylist() if cells.tidy(t or "") == cell)
        where = place(pc.index(raw, written).as_py())
        shown = cell if len(cell) <= _LONGEST_SHOWN else cell[:_LONGEST_SHOWN] + "…"
        raise ValueError(f"column {column.name!r} has {shown!r} in {where}{complaint}") from None


def _each(raw: pa.ChunkedArray, read: Callable[[str], object], to: pa.DataType) -> pa.ChunkedArray:
    """Reads each distinct spelling once."""
    distinct = pc.unique(raw).drop_null()
    values = pa.array([read(cells.tidy(text)) for text in distinct.to_pylist()], to)
    return pc.take(values, pc.index_in(raw, distinct))


def _without_missing(raw: pa.ChunkedArray, how: FileOptions) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(raw)
    absent = pa.array([word for word in (*cells.MISSING, *how.missing) if how.is_missing(word)])
    return pc.if_else(pc.is_in(text, absent), None, text)


def _stray(column: ColumnType, text: str) -> _Misfit:
    among = {"boolean": "true and false", "date": "dates"}.get(column.kind, "numbers")
    as_missing = option("missing", text if len(text) <= _LONGEST_SHOWN else None)
    return _Misfit(
        text,
        f", among {among}. Mend the cell, or use {as_missing} if it marks a missing value, or "
        f"{option('categorical', column.name)} if these are categories.",
    )


def _boolean(column: ColumnType, text: str, how: FileOptions) -> bool | None:
    if how.is_missing_number(text):
        return None
    if text.casefold() not in BOOLEANS:
        raise _stray(column, text)
    return BOOLEANS[text.casefold()]


def _numbers(
    column: ColumnType, raw: pa.ChunkedArray, how: FileOptions, notes: Notes
) -> pa.ChunkedArray:
    for text in _plain_spellings(column, raw, how):
        for type in [pa.int64()] * column.whole + [pa.float64()]:
            try:
                return text.cast(type)
            except pa.ArrowInvalid:
                continue
    words: list[str] = []
    values = _each(raw, lambda text: _number(column, text, how, words), pa.float64())
    if words and values.null_count == len(values):
        raise _stray(column, words[0])
    if words:
        shown = words[0][:_LONGEST_SHOWN]
        notes[f"column {column.name!r} has words, such as {shown!r}, read as missing"] = None
    return values


def _plain_spellings(
    column: ColumnType, raw: pa.ChunkedArray, how: FileOptions
) -> Iterable[pa.ChunkedArray]:
    """Arrow reads plain numbers a hundred times as fast as `cells.number` does."""
    if column.unit or (column.doubtful and not column.mark and not column.points_are_decimal):
        return
    if column.mark != ",":
        yield raw
        yield _without_missing(raw, how)
        return
    text = _without_missing(raw, how)
    if not pc.any(pc.match_substring(text, ".")).as_py():
        yield pc.replace_substring(text, ",", ".")


def _number(column: ColumnType, text: str, how: FileOptions, words: list[str]) -> float | None:
    if how.is_missing_number(text):
        return None
    found = cells.number(text)
    if found is None or (not found.surely_a_number and not column.unit):
        if not column.skips_words:
            raise _stray(column, text)
        words.append(text)
        return None
    if found.unit != column.unit and any(found.values.values()):
        units = {found.unit, column.unit}
        if "" not in units or "%" in units or not found.surely_a_number:
            others = f"are in {column.unit}" if column.unit else "have no unit"
            raise _Misfit(text, f", but its other numbers {others}. Give them all one unit.")
        column.unit = column.unit or found.unit
    if not found.doubtful:
        return next(iter(found.values.values()))
    if column.points_are_decimal and "." in text:
        return found.values["."]
    if column.mark is None:
        raise _Misfit(
            text,
            f", which is {found.values['.']:g} with {option('decimal', '.')} and "
            f"{found.values[',']:g} with {option('decimal', ',')}. Say which.",
        )
    return found.values[column.mark]


def _finished(column: ColumnType, values: pa.ChunkedArray, how: FileOptions) -> pa.ChunkedArray:
    """Null for NaN and for codes such as -999, and integers if every value is whole."""
    exact = pa.types.is_integer(values.type)
    real = values.cast(pa.float64(), safe=False)
    absent = pc.is_nan(real)
    for found in filter(None, map(cells.number, how.missing)):
        code = found.values.get(column.mark or ".", math.nan)
        absent = pc.or_(absent, pc.equal(real, code))
    values = values if exact else real
    if pc.any(absent).as_py():
        values = pc.if_else(absent, None, values)
    try:
        values[:_TRIAL_ROWS].cast(pa.int64())
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return values


def _dates(column: ColumnType, raw: pa.ChunkedArray, how: FileOptions) -> pa.ChunkedArray:
    texts = map(cells.tidy, pc.unique(raw).drop_null().to_pylist())
    written = [text for text in texts if not how.is_missing_number(text)]
    day_first = _day_first([*column.sample, *written], how)
    if day_first is None:
        raise _Misfit(
            next(filter(cells.YEAR_LAST.fullmatch, written), written[0]),
            ", and its dates do not show whether the day or the month comes first. Say which with "
            f"{option('dates', 'day-first')} or {option('dates', 'month-first')}.",
        )
    moments = _parsed(written, day_first) if column.sample else _serial_dates(written)
    for text in written:
        if text not in moments:
            raise _stray(column, text)
    return _each(raw, moments.get, pa.timestamp("us"))


def _day_first(written: list[str], how: FileOptions) -> bool | None:
    """Whether 01/02/2024 is in February. None if the dates leave it open, or disagree."""
    if how.dates:
        return how.dates == "day-first"
    parts = [found for text in written if (found := cells.YEAR_LAST.fullmatch(text))]
    days = any(int(found[1]) > 12 or found[2] == "." for found in parts)
    months = any(int(found[3]) > 12 for found in parts)
    if days == months:
        return False if all(int(found[1]) == int(found[3]) for found in parts) else None
    return days


def _serial_dates(written: list[str]) -> dict[str, datetime]:
    counts = [text for text in written if re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", text)]
    return {text: _SPREADSHEET_EPOCH + timedelta(float(text)) for text in counts}


def _parsed(written: list[str], day_first: bool) -> dict[str, datetime]:
    """The moment, in UTC if it has a zone, of each text that is a date."""
    import pandas as pd

    def month_first(text: str) -> str | None:
        found = cells.YEAR_LAST.fullmatch(text)
        if not found:
            return text if cells.is_date(text) else None
        day, month = found.group(1, 3) if day_first else found.group(3, 1)
        # pandas would quietly swap a thirteenth month with the day.
        return f"{month}/{day}/{text[found.end(3) + 1 :]}" if int(month) <= 12 else None

    texts = pd.Series(map(month_first, written), written, object)
    moments = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)
    return moments.dropna().dt.tz_localize(None).to_dict()


def _levels(
    column: ColumnType, raw: pa.ChunkedArray, how: FileOptions, notes: Notes
) -> pa.ChunkedArray:
    """One spelling for each level: the commonest."""
    if pc.count_distinct(raw).as_py() > _MOST_TO_TIDY:
        trimmed = _without_missing(raw, how)
        pair = "^('.*'|\".*\")$"
        if bytes_held(trimmed, b"'\"") and pc.any(pc.match_substring_regex(trimmed, pair)).as_py():
            return _without_missing(_each(trimmed, str, pa.string()), how)  # tidied, so unquoted
        return trimmed
    if not column.spellings:
        for text in column.sample:
            column.spellings.setdefault(cells.cell_key(text, column.keep_case), text)
    signs = "+" in column.spellings

    def read(text: str) -> str | None:
        if text in how.not_missing or text in column.not_missing:
            return text
        if how.is_missing(text) or (text in cells.DASHES and not signs):
            return None
        level = column.spellings.setdefault(cells.cell_key(text, column.keep_case), text)
        if level != text and len(notes) < _MOST_NOTES:
            notes[f"in {column.name!r}, read {text!r} as {level!r}"] = None
        return level

    return _each(raw, read, pa.string())


def to_pandas(table: pa.Table, **options: bool) -> PandasFrame:
    """Beside a missing value, whole numbers become floats, unless that would merge some."""
    import pandas as pd

    frame = table.to_pandas(**options)
    for name, column in zip(table.column_names, table.columns, strict=True):
        floated = pa.types.is_integer(column.type) and column.null_count
        if floated and frame[name].abs().max() >= EXACT_FLOATS:
            frame[name] = pd.array(column.to_pylist())
    return frame


def coded(values: pa.ChunkedArray, levels: list[Level], ordered: bool = False) -> pa.ChunkedArray:
    """The values as a dictionary of these levels, and null where they are not among them."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    dictionary = pa.array(levels, values.type)
    codes = pc.index_in(values, dictionary).combine_chunks()
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, dictionary, ordered=ordered)])


def categories(text: pa.ChunkedArray, levels: list[Level] | None = None) -> pa.ChunkedArray:
    """Text as a dictionary with sorted levels, which are integers if all are written as such."""
    names = pc.unique(text).drop_null().to_pylist() if levels is None else levels
    if all(re.fullmatch("0|-?[1-9][0-9]{0,14}", str(name)) for name in names):
        return coded(text, sorted(names, key=int)).cast(pa.dictionary(pa.int32(), pa.int64()))
    return coded(text, sorted(names))
