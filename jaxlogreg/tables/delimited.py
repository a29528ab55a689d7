"""Text files: CSV, TSV and aligned columns, in any common encoding, compressed or not."""

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import mode

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxlogreg.tables import sheets
from jaxlogreg.tables.columns import of_plain_numbers
from jaxlogreg.tables.header import Layout, find_layout
from jaxlogreg.tables.options import ALIGNED, Reading
from jaxlogreg.tables.sheets import Sheet

_HEAD_BYTES = 2**22
_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "cp932"]
"""In order of preference: a few accents among numbers fit many code pages equally well."""
_QUOTED_OR_DECIMAL_COMMA = re.compile(
    r'"[^"]*"|(?:(?<=[;|\t])|(?<=[\d ] ))[-+]?[\d.]+,\d+(?![\d,.])'
    r"|(?<![^\r\n]) ?[-+]?[\d.]+,\d+(?=[;|\t]| +[-+\d]|  +\w)"
)


def open_text(path: Path, how: Reading, verbatim: bool) -> Sheet:
    """Unless `verbatim`, a column of plain decimals may arrive as numbers rather than text."""
    with _bytes(path) as stream:
        head = stream.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES:
        end = max(head.rfind(b"\n"), head.rfind(b"\r"))
        head = head[: end + end % 2]  # whole characters, in UTF-16 too
    encoding = how.encoding or _encoding(head, how)
    notes: dict[str, None] = {} if encoding.startswith("utf") else {f"decoded as {encoding}": None}

    def lines() -> Iterator[str]:
        with io.TextIOWrapper(_bytes(path), encoding, newline="") as text:
            for line in islice(text, how.skip, None):
                yield line.lstrip("\ufeff")

    def explained(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        try:
            yield from tables
        except (UnicodeError, pa.ArrowInvalid, csv.Error) as error:
            raise _unreadable(error, encoding, how) from None

    try:
        first_lines = list(islice(lines(), sheets.HEAD_ROWS))
        separator = how.separator or _separator(first_lines)
        split = _Splitter(separator, first_lines)
        numbered = list(split.numbered(first_lines))
    except (UnicodeError, csv.Error) as error:
        raise _unreadable(error, encoding, how) from None
    found = find_layout([row for row, _ in numbered], separator, how, notes)
    above = numbered[found.start - 1][1] if found.start else 0
    shape = _Shape(found, separator, notes, how)
    body = [row for row, _ in numbered[found.start :] if any(map(str.strip, row))]
    regular = all(len(row) == len(found.names) or sheets.is_aside(row) for row in body)
    quotes = b'"' in head

    def chunks(small: bool) -> Iterator[pa.Table]:
        if separator == ALIGNED or not regular or not body:
            tables = shape.tables(split.numbered(islice(lines(), above, None)), how.skip + above)
        else:
            options = pyarrow.csv.ReadOptions(
                column_names=shape.schema.names,
                skip_rows=how.skip + above,
                encoding="utf8" if encoding in ("utf_8", "utf-8") else encoding,
                block_size=max(2**20, 16 * max(map(len, first_lines))),
            )
            decimals = [] if small or verbatim else _decimal_columns(found.names, body)
            tables = _parsed_by_arrow(path, options, shape, quotes, small, decimals)
        checked = (shape.with_closed_quotes(table, quotes) for table in explained(tables))
        return sheets.only_data(checked, found.names, notes)

    packed = path.suffix.lower() in (".gz", ".bz2", ".zst", ".lz4")
    return Sheet(found.names, chunks, notes, path.stat().st_size * (4 if packed else 1), separator)


def _bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="detect")


def _encoding(head: bytes, how: Reading) -> str:
    # Valid UTF-8 is never an accident, but the detector rejects it if the text reads oddly.
    if head.decode(errors="ignore").encode() == head and 4 * head.count(0) <= len(head):
        return "utf_8"
    matches = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS)
    possible = {name for match in matches for name in match.could_be_from_charset}
    for name in _ENCODINGS:
        if name in possible:
            return name
    raise ValueError(
        "the file is not text, a workbook or Parquet. "
        f"If it is text, name its encoding with {how.option('encoding')}."
    )


def _separator(lines: list[str]) -> str:
    """Judged on the lines furthest from any title, with quotes and decimal commas hidden."""
    masked = _QUOTED_OR_DECIMAL_COMMA.sub("0", "".join(lines)).replace('"', "").replace("\0", "")
    sample = [line for line in re.split("[\r\n]", masked) if line.strip() and line[0] != "#"][-60:]
    common = [mark for mark in ",;|\t" if 2 * sum(mark in line for line in sample) > len(sample)]
    if common:
        return _sniffed(sample) if len(common) > 1 else common[0]
    return ALIGNED if 2 * sum(len(line.split()) > 1 for line in sample) > len(sample) else "\t"


def _sniffed(sample: list[str]) -> str:
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={**offline}) as database:
        file = Path(folder, "sample.csv")
        file.write_bytes("\n".join(line[:10_000] for line in sample).encode() + b"\n")
        query = "SELECT Delimiter FROM sniff_csv(?, null_padding = true, all_varchar = true)"
        return database.execute(query, [str(file)]).fetchall()[0][0]


def _unreadable(error: Exception, encoding: str, how: Reading) -> ValueError:
    if isinstance(error, UnicodeError) or "UTF8" in str(error):
        return ValueError(
            f"the file is not all {encoding}. Name its encoding, as in "
            f"{how.option('encoding', 'cp1252')}."
        )
    return ValueError(f"the file cannot be split into fields; is a quote left open? ({error})")


class _Splitter:
    """Python's CSV reader, for the first lines and for files that Arrow's cannot take."""

    def __init__(self, separator: str, head: list[str]) -> None:
        self.separator = separator
        widths = [len(line.split()) for line in head if line.strip()]
        self.width = mode(reversed(widths or [0]))

    def numbered(self, lines: Iterable[str]) -> Iterator[tuple[list[str], int]]:
        """Each row, with the number of its last line."""
        if self.separator == ALIGNED:
            yield from ((self._aligned(line), at) for at, line in enumerate(lines, 1))
            return
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        yield from ((row, reader.line_num) for row in reader)

    def _aligned(self, line: str) -> list[str]:
        row = line.split()
        if '"' in line:
            return next(csv.reader([" ".join(row)], delimiter=" "))
        if len(row) > self.width:
            wide_gaps = re.split(r"\s{2,}|\t", line.strip())
            return wide_gaps if len(wide_gaps) == self.width else row
        return row


class _Shape:
    """Holds each row to the table's width."""

    def __init__(self, found: Layout, separator: str, notes: dict[str, None], how: Reading) -> None:
        self.width, self.separator, self.notes, self.how = len(found.names), separator, notes, how
        self.shortest = self.width if separator == ALIGNED else found.shortest
        self.schema = sheets.text_schema(self.width)

    def skips(self, row: list[str]) -> bool:
        if not any(cell.strip(" \t\xa0\x1a\0") for cell in row):
            return True
        if sheets.is_aside(row) and len(self.notes) < sheets.HEAD_ROWS:
            self.notes[f"skipped, as not a row of data: {sheets.quoted(row)}"] = None
            return True
        return False

    def misfit(self, row: list[str], line: str) -> ValueError:
        return ValueError(
            f"{line} has {len(row)} fields where the table has {self.width}: {sheets.quoted(row)}. "
            f"Mend it, or if {self.separator!r} is not the separator, use "
            f"{self.how.option('separator')}."
        )

    def tables(self, rows: Iterator[tuple[list[str], int]], above: int) -> Iterator[pa.Table]:
        while part := list(islice(rows, 1 + 200_000 // self.width)):
            kept = []
            for row, line in part:
                fits = len(row) >= self.shortest and not any(map(str.strip, row[self.width :]))
                if fits and not (row[0].startswith("#") and sheets.is_remark(row)):
                    kept.append(row)
                elif not self.skips(row):
                    raise self.misfit(row, f"line {above + line:,}")
            yield sheets.text_table(kept, self.width)

    def with_closed_quotes(self, table: pa.Table, anywhere: bool) -> pa.Table:
        """A quote left open swallows the rows after it, and leaves the table looking whole."""
        mark = f"\\x{ord(self.separator):02x}"
        row = f"[\r\n]([^\r\n{mark}]*{mark}){{{min(max(self.width - 1, 2), 50)}}}"
        for column in table.columns if anywhere else table.columns[-1:]:
            if column.type != pa.string():
                continue
            swallowed = pc.match_substring_regex(column, row)
            if pc.any(swallowed).as_py():
                cell = column.filter(swallowed)[0].as_py()
                raise ValueError(f"a quote is left open before {sheets.quoted([cell])}")
        return table


def _decimal_columns(names: list[str], body: list[list[str]]) -> list[str]:
    columns = zip(*(row for row in body if len(row) == len(names)), strict=True)
    found = map(of_plain_numbers, names, map(list, columns))
    return [str(j) for j, column in enumerate(found) if column and column.marks]


def _parsed_by_arrow(
    path: Path,
    options: pyarrow.csv.ReadOptions,
    shape: _Shape,
    quotes: bool,
    small: bool,
    decimals: list[str],
) -> Iterator[pa.Table]:
    misfits = []

    def judge(invalid: pyarrow.csv.InvalidRow) -> str:
        row = next(csv.reader([invalid.text[:100_000]], delimiter=shape.separator), [])
        if shape.skips(row):
            return "skip"
        misfits.append(row)
        return "error"

    parsing = pyarrow.csv.ParseOptions(
        delimiter=shape.separator, newlines_in_values=quotes, invalid_row_handler=judge
    )
    as_text = pyarrow.csv.ConvertOptions(column_types=shape.schema)
    if decimals:
        # This halves the time of a clean file. One other cell, and all are read as text.
        types = {f.name: f.type for f in shape.schema} | dict.fromkeys(decimals, pa.float64())
        typed = pyarrow.csv.ConvertOptions(column_types=types, null_values=[""])
        with suppress(pa.ArrowInvalid):
            yield pyarrow.csv.read_csv(_bytes(path), options, parsing, typed)
            return
    try:
        if small:
            with pyarrow.csv.open_csv(_bytes(path), options, parsing, as_text) as reader:
                yield from (pa.Table.from_batches([batch]) for batch in reader)
        else:
            yield pyarrow.csv.read_csv(_bytes(path), options, parsing, as_text)
    except pa.ArrowInvalid:
        if misfits:
            raise shape.misfit(misfits[0], "a line") from None
        raise
