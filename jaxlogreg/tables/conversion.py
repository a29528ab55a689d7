"""Turns a column's cells into values of its type. A cell that does not fit is an error."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.tables import cells, dates
from jaxlogreg.tables.columns import BOOLEANS, Column, is_missing
from jaxlogreg.tables.levels import coded
from jaxlogreg.tables.options import Reading
from jaxlogreg.tables.sheets import bytes_held

_MOST_TO_TIDY = 50_000
"""Text with more distinct values than this is no category, and is only trimmed."""
_LONGEST_SHOWN = 200


class _Misfit(Exception):
    """Its arguments are the cell, and the rest of a sentence that names it."""


def convert(
    column: Column,
    raw: pa.ChunkedArray,
    how: Reading,
    notes: dict[str, None],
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


def _each(raw: pa.ChunkedArray, read: Callable[[str], Any], type: pa.DataType) -> pa.ChunkedArray:
    """Reads each distinct spelling once."""
    distinct = pc.unique(raw).drop_null()
    values = pa.array([read(cells.tidy(text)) for text in distinct.to_pylist()], type)
    return pc.take(values, pc.index_in(raw, distinct))


def _without_missing(raw: pa.ChunkedArray, how: Reading) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(raw)
    absent = pa.array([word for word in (*cells.MISSING, *how.missing) if is_missing(word, how)])
    return pc.if_else(pc.is_in(text, absent), None, text)


def _stray(column: Column, text: str, how: Reading) -> _Misfit:
    among = {"boolean": "true and false", "date": "dates"}.get(column.kind, "numbers")
    as_missing = how.option("missing", text if len(text) <= _LONGEST_SHOWN else None)
    return _Misfit(
        text,
        f", among {among}. Mend the cell, or use {as_missing} if it marks a missing value, or "
        f"{how.option('categorical', column.name)} if these are categories.",
    )


def _boolean(column: Column, text: str, how: Reading) -> bool | None:
    if is_missing(text, how) or cells.is_missing_number(text):
        return None
    if text.casefold() not in BOOLEANS:
        raise _stray(column, text, how)
    return BOOLEANS[text.casefold()]


def _numbers(
    column: Column, raw: pa.ChunkedArray, how: Reading, notes: dict[str, None]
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
        raise _stray(column, words[0], how)
    if words:
        shown = words[0][:_LONGEST_SHOWN]
        notes[f"column {column.name!r} has words, such as {shown!r}, read as missing"] = None
    return values


def _plain_spellings(column: Column, raw: pa.ChunkedArray, how: Reading) -> Iterable[Any]:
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


def _number(column: Column, text: str, how: Reading, words: list[str]) -> float | None:
    if is_missing(text, how) or cells.is_missing_number(text):
        return None
    found = cells.number(text)
    if found is None or (not found.bare and not column.unit):
        if not column.skips_words:
            raise _stray(column, text, how)
        words.append(text)
        return None
    if found.unit != column.unit and any(found.values.values()):
        units = {found.unit, column.unit}
        if "" not in units or "%" in units or not found.bare:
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
            f", which is {found.values['.']:g} with {how.option('decimal', '.')} and "
            f"{found.values[',']:g} with {how.option('decimal', ',')}. Say which.",
        )
    return found.values[column.mark]


def _finished(column: Column, values: pa.ChunkedArray, how: Reading) -> pa.ChunkedArray:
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
        values[:100].cast(pa.int64())  # a failing cast is slow, so try a few first
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return values


def _dates(column: Column, raw: pa.ChunkedArray, how: Reading) -> pa.ChunkedArray:
    written = [
        text
        for text in map(cells.tidy, pc.unique(raw).drop_null().to_pylist())
        if not is_missing(text, how) and not cells.is_missing_number(text)
    ]
    day_first = dates.day_first([*column.sample, *written], how)
    if day_first is None:
        raise _Misfit(
            next(filter(cells.YEAR_LAST.fullmatch, written), written[0]),
            ", and its dates do not show whether the day or the month comes first. Say which with "
            f"{how.option('dates', 'day-first')} or {how.option('dates', 'month-first')}.",
        )
    moments = dates.parse(written, day_first, serial=not column.sample)
    for text in written:
        if text not in moments:
            raise _stray(column, text, how)
    return _each(raw, moments.get, pa.timestamp("us"))


def _levels(
    column: Column, raw: pa.ChunkedArray, how: Reading, notes: dict[str, None]
) -> pa.ChunkedArray:
    """One spelling for each level: the commonest."""
    if pc.count_distinct(raw).as_py() > _MOST_TO_TIDY:
        trimmed = _without_missing(raw, how)
        if (
            bytes_held(trimmed, b"'\"")
            and pc.any(pc.match_substring_regex(trimmed, "^('.*'|\".*\")$")).as_py()
        ):
            return _without_missing(_each(trimmed, str, pa.string()), how)  # tidied, so unquoted
        return trimmed
    if not column.spellings:
        for text in column.sample:
            column.spellings.setdefault(cells.level_key(text, column.keep_case), text)
    signs = "+" in column.spellings

    def read(text: str) -> str | None:
        if text in how.not_missing or text in column.not_missing:
            return text
        if is_missing(text, how) or (text in cells.DASHES and not signs):
            return None
        level = column.spellings.setdefault(cells.level_key(text, column.keep_case), text)
        if level != text and len(notes) < 50:
            notes[f"in {column.name!r}, read {text!r} as {level!r}"] = None
        return level

    return _each(raw, read, pa.string())


def to_pandas(table: pa.Table, **options: Any) -> Any:
    """Beside a missing value, whole numbers become floats, unless that would merge some."""
    frame = table.to_pandas(**options)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if (
            pa.types.is_integer(column.type)
            and column.null_count
            and frame[name].abs().max() >= 2**53
        ):
            import pandas as pd

            frame[name] = pd.array(column.to_pylist())
    return frame


def categories(text: pa.ChunkedArray, levels: Iterable[str] | None = None) -> pa.ChunkedArray:
    """Text as a dictionary with sorted levels, which are integers if all are written as such."""
    names = sorted(pc.unique(text).drop_null().to_pylist() if levels is None else levels)
    whole = all(re.fullmatch("0|-?[1-9][0-9]{0,14}", name) for name in names)
    written = pa.array(sorted(names, key=int) if whole else names, pa.string())
    codes = pc.index_in(text, written).combine_chunks()
    values = written.cast(pa.int64()) if whole else written
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, values)])
