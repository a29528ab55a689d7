"""The fast way to read a text file, which gives up on whatever it might read wrongly."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxlogreg.tables import shape, sheets
from jaxlogreg.tables.splitting import Splitter

_BLANK_THEN_QUOTE = r'^[ \t]+"([^"]*$|[^"]*"\s*\S)'
"""Arrow takes a quote after a blank for text. `cells.tidy` mends a plain pair, but not these."""


class Unsure(Exception):
    """The file needs a more careful reader, which will either read it or name the bad line."""


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="detect")


def read(
    path: Path,
    options: pyarrow.csv.ReadOptions,
    split: Splitter,
    notes: dict[str, None],
    *,
    quotes: bool,
    small: bool,
    decimals: list[str],
) -> Iterator[pa.Table]:
    """All columns as text, except perhaps the `decimals`.

    Without `quotes`, threads can cut the file at any line end, and the first quote is `Unsure`.
    """
    skipped: dict[str, None] = {}

    def judge(invalid: pyarrow.csv.InvalidRow) -> str:
        text = invalid.text.rstrip("\r\n")
        row = split.alone(text)
        # It may be a piece of a quoted cell, or several rows that an open quote has joined.
        doubtful = (
            len(row) != invalid.actual_columns
            or any(sign in text for sign in ("\r\n" if quotes else '\r\n"'))
            or split.closes_single.search(text)
        )
        return "skip" if not doubtful and shape.skips(row, skipped) else "error"

    parsing = pyarrow.csv.ParseOptions(
        delimiter=split.separator,
        quote_char='"' if quotes else False,
        newlines_in_values=quotes,
        invalid_row_handler=judge,
    )
    try:
        for table in _parsed(path, options, parsing, small, decimals):
            if _misread(table, split.separator, quotes):
                raise Unsure
            yield table
    except (pa.ArrowInvalid, UnicodeError):
        raise Unsure from None
    notes |= skipped


def _parsed(
    path: Path,
    options: pyarrow.csv.ReadOptions,
    parsing: pyarrow.csv.ParseOptions,
    small: bool,
    decimals: list[str],
) -> Iterator[pa.Table]:
    types = dict.fromkeys(options.column_names, pa.string())
    if decimals:
        # This halves the time of a clean file. One other cell, and all are read as text.
        typed = pyarrow.csv.ConvertOptions(
            column_types=types | dict.fromkeys(decimals, pa.float64()), null_values=[""]
        )
        with suppress(pa.ArrowInvalid):
            yield pyarrow.csv.read_csv(open_bytes(path), options, parsing, typed)
            return
    as_text = pyarrow.csv.ConvertOptions(column_types=types)
    if small:
        with pyarrow.csv.open_csv(open_bytes(path), options, parsing, as_text) as reader:
            yield from (pa.Table.from_batches([batch]) for batch in reader)
    else:
        yield pyarrow.csv.read_csv(open_bytes(path), options, parsing, as_text)


def _misread(table: pa.Table, separator: str, quotes: bool) -> bool:
    """Whether a cell shows that Arrow may have misunderstood a quote."""
    mark = f"\\x{ord(separator):02x}"
    field = f"([^\r\n{mark}]*{mark})"
    for j, column in enumerate(table.columns):
        if column.type != pa.string():
            continue
        held = sheets.bytes_held(column, b'"\r\n' if quotes else b'"')
        if held and not quotes:
            return True
        signs = [_BLANK_THEN_QUOTE] if ord('"') in held else []
        if held - {ord('"')}:
            # An open quote swallows the end of its own row, and the start of a later one.
            after, before = min(table.num_columns - 1 - j, 50), min(j, 50)
            signs.append(f"^{field}{{{after}}}(?s:.*)[\r\n]{field}{{{before}}}")
        if any(pc.any(pc.match_substring_regex(column, sign)).as_py() for sign in signs):
            return True
    return False
