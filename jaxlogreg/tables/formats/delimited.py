"""Text files: CSV, TSV and aligned columns, in any common encoding, compressed or not."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path

import chardet
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxlogreg.output.spelling import option
from jaxlogreg.tables import cells, raw_table
from jaxlogreg.tables.columns import of_plain_numbers
from jaxlogreg.tables.formats.splitting import Splitter
from jaxlogreg.tables.header import find_layout
from jaxlogreg.tables.options import ALIGNED, FileOptions
from jaxlogreg.tables.raw_table import HEAD_ROWS, Notes, RawTable

_HEAD_BYTES = 2**22  # the part of a file in which its encoding and any quotes are sought
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
"""One code page only, since a few accents among numbers fit many equally well."""
_SEPARATOR_LINES = 60  # the last of the head, which are the furthest from any title
_PART_CELLS = 200_000  # held as Python's strings at one time
_LINES_PER_BLOCK = 16  # Arrow fails on a line that is longer than a block, so leave room
_SMALLEST_BLOCK, _LARGEST_BLOCK = 2**20, 2**26  # Arrow's default, and a bound on a thread's memory
_USUAL_COMPRESSION = 4
_QUOTED_OR_DECIMAL_COMMA = re.compile(
    r'(?<![^\s,;|=])"[^"]*+(?:""[^"]*+)*+(?:"|(?P<open>\Z))'
    r"|(?<![^\s,;|])'(?:[^'\r\n]++|\b''?\b)*+'(?![^\s,;|])"
    r"|(?:(?<=[;|\t])|(?<=[\d ] ))[-+]?[\d.]+,\d+(?![\d,.])"
    r"|(?<![^\r\n]) ?[-+]?[\d.]+,\d+(?=[;|\t]| +[-+\d]|  +\w)"
)
_BLANK_THEN_QUOTE = r'^[ \t]+"([^"]*$|[^"]*"\s*\S)'
"""Arrow takes a quote after a blank for text. `cells.tidy` mends a plain pair, but not these."""
_MOST_FIELDS = 50  # evidence enough of a swallowed row, and a longer pattern is slow


class _Unsure(Exception):
    """The file needs a more careful reader, which will either read it or name the bad line."""


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="detect")


def open_text(path: Path, how: FileOptions, verbatim: bool) -> RawTable:
    """Unless `verbatim`, a column of plain decimals may arrive as numbers rather than text."""
    text = _TextFile(path, how, verbatim)
    packed = path.suffix.lower() in (".gz", ".bz2", ".zst", ".lz4")
    return RawTable(
        text.names,
        raw_table.only_data(text.tables, text.names, text.notes),
        lambda row: f"line {raw_table.line_of(row, text.with_lines(), text.names)}",
        text.notes,
        path.stat().st_size * (_USUAL_COMPRESSION if packed else 1),
        text.split.separator,
    )


class _TextFile:
    """Judges a file by its head. Arrow then reads it if it can, and otherwise `Splitter` does."""

    def __init__(self, path: Path, how: FileOptions, verbatim: bool) -> None:
        with open_bytes(path) as stream:
            head = stream.read(_HEAD_BYTES)
        if len(head) == _HEAD_BYTES:
            end = max(head.rfind(b"\n"), head.rfind(b"\r"))
            head = head[: end + end % 2]  # whole characters, in UTF-16 too
        self.path, self.encoding = path, how.encoding or _encoding(head)
        self.notes: Notes = {}
        if not self.encoding.startswith("utf"):
            advice = f"; if its letters look wrong, name the encoding with {option('encoding')}"
            self.notes[f"decoded as {self.encoding}{'' if how.encoding else advice}"] = None

        with closing(self._lines(how.skip)) as lines:
            first_lines = list(islice(lines, HEAD_ROWS))
            separator = how.separator or _separator(first_lines)
            self.split = Splitter(separator, first_lines)
            numbered = self.split.rows(chain(first_lines, lines), how.skip + 1)
            rows = list(islice(numbered, HEAD_ROWS))
            starts = [line for _, line in [*rows, *islice(numbered, 1)]]
        layout = find_layout([row for row, _ in rows], starts, separator, how, self.notes)
        self.names, self.width = layout.names, len(layout.names)
        self.shortest = self.width if separator == ALIGNED else layout.shortest
        self.first_line = starts[layout.start] if layout.start < len(starts) else 0

        body = [row for row, _ in rows[layout.start :] if any(map(str.strip, row))]
        even = all(len(row) == self.width or raw_table.is_aside(row) for row in body)
        self.regular = even and bool(body) and separator != ALIGNED
        """Whether Arrow is to read the file. Any reader must then keep the rows that it keeps."""
        self.readers = ["splitter"]
        if self.regular:
            self.split.width = self.width
            self.readers = ["arrow"] * (b'"' not in head) + ["arrow with quotes", "splitter"]
        self.decimals = [] if verbatim or not self.regular else _decimal_columns(self.names, body)
        block_size = _LINES_PER_BLOCK * max(map(len, first_lines))
        self.block_size = min(max(_SMALLEST_BLOCK, block_size), _LARGEST_BLOCK)

    def tables(self, small: bool) -> Iterator[pa.Table]:
        """Where a reader gives up, the next goes on from the same row, and replaces it for good."""
        given = 0
        for reader in self.readers:
            read = 0
            try:
                for table in self._read(reader, small):
                    yield table[min(max(given - read, 0), len(table)) :]
                    read += len(table)
                return
            except _Unsure:
                given = max(given, read)
                self.readers = [other for other in self.readers if other != reader]

    def with_lines(self) -> Iterator[tuple[pa.Table, list[int]]]:
        """The rows that fit, a part at a time, with the line on which each starts."""
        if not self.first_line:
            return
        rows = self.split.rows(self._lines(self.first_line - 1), self.first_line)
        while part := list(islice(rows, 1 + _PART_CELLS // self.width)):
            kept = {line: row for row, line in part if self._keeps(row, line)}
            yield raw_table.text_table(list(kept.values()), self.width), list(kept)

    def _read(self, reader: str, small: bool) -> Iterator[pa.Table]:
        if reader == "splitter":
            return (table for table, _ in self.with_lines())
        return self._by_arrow(small, quotes=reader == "arrow with quotes")

    def _by_arrow(self, small: bool, quotes: bool) -> Iterator[pa.Table]:
        """Gives up on whatever it might read wrongly.

        Without `quotes`, threads can cut the file at any line end, and it gives up at a quote.
        """
        skipped: Notes = {}

        def judge(invalid: pyarrow.csv.InvalidRow) -> str:
            text = invalid.text.rstrip("\r\n")
            row = self.split.alone(text)
            # It may be a piece of a quoted cell, or several rows that an open quote has joined.
            doubtful = (
                len(row) != invalid.actual_columns
                or any(sign in text for sign in ("\r\n" if quotes else '\r\n"'))
                or self.split.closes_single.search(text)
            )
            return "skip" if not doubtful and raw_table.skips(row, skipped) else "error"

        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.split.separator,
            quote_char='"' if quotes else False,
            newlines_in_values=quotes,
            invalid_row_handler=judge,
        )
        try:
            for table in self._parsed(parsing, small):
                if _misread(table, self.split.separator, quotes):
                    raise _Unsure
                yield table
        except (pa.ArrowInvalid, UnicodeError):
            raise _Unsure from None
        self.notes |= skipped

    def _parsed(self, parsing: pyarrow.csv.ParseOptions, small: bool) -> Iterator[pa.Table]:
        """All columns as text, except perhaps those of plain decimals."""
        types = {str(j): pa.string() for j in range(self.width)}
        options = pyarrow.csv.ReadOptions(
            column_names=list(types),
            skip_rows=self.first_line - 1,
            encoding="utf8" if self.encoding in ("utf_8", "utf-8") else self.encoding,
            block_size=self.block_size,
        )
        as_text = pyarrow.csv.ConvertOptions(column_types=types)
        if small:
            with pyarrow.csv.open_csv(open_bytes(self.path), options, parsing, as_text) as reader:
                yield from (pa.Table.from_batches([batch]) for batch in reader)
            return
        if self.decimals:
            # This halves the time of a clean file. One other cell, and all are read as text.
            types |= dict.fromkeys(self.decimals, pa.float64())
            typed = pyarrow.csv.ConvertOptions(column_types=types, null_values=[""])
            with suppress(pa.ArrowInvalid):
                yield pyarrow.csv.read_csv(open_bytes(self.path), options, parsing, typed)
                return
        yield pyarrow.csv.read_csv(open_bytes(self.path), options, parsing, as_text)

    def _lines(self, skip: int) -> Generator[str, None, None]:
        stream = open_bytes(self.path)
        try:
            with io.TextIOWrapper(stream, self.encoding, newline="") as text:
                for line in islice(text, skip, None):
                    yield line.lstrip("\ufeff")
        except UnicodeError:
            raise ValueError(
                f"some of the file is not text in {self.encoding}. If it is in another encoding, "
                f"name that with {option('encoding')}."
            ) from None

    def _keeps(self, row: list[str], line: int) -> bool:
        if self.regular and len(row) == self.width:
            return True
        if self.regular and raw_table.skips(row, self.notes):
            return False
        fits = len(row) >= self.shortest and not any(map(str.strip, row[self.width :]))
        if fits and not (row[0].lstrip().startswith("#") and raw_table.is_remark(row)):
            return True
        if raw_table.skips(row, self.notes):
            return False
        raise ValueError(
            f"line {line} has {len(row)} fields where the table has {self.width}: "
            f"{raw_table.quoted(row)}. Mend it, or if {self.split.separator!r} is not the "
            f"separator, use {option('separator')}, or if the table starts further down, "
            f"{option('skip')}."
        )


def _encoding(head: bytes) -> str:
    """ASCII, or text with many control characters, is read as UTF-8."""
    found = chardet.detect(head, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)["encoding"]
    return codecs.lookup(found).name if found and found != "ascii" else "utf-8"


def _separator(lines: list[str]) -> str:
    """Of the marks that most lines hold outside quotes and numbers, the most regular."""
    masked = _QUOTED_OR_DECIMAL_COMMA.sub(
        lambda found: "0" if found["open"] is None else "\x1e", "".join(lines)
    )
    # The last line may end within a long cell, before it has shown a separator.
    masked = re.sub("(?<=[\r\n]) *\x1e\\Z", "", masked).replace('"', "").replace("\0", "")
    sample = [line for line in re.split("[\r\n]", masked) if line.strip() and line[0] != "#"]
    sample = sample[-_SEPARATOR_LINES:]

    def regularity(mark: str) -> tuple[int, int, int]:
        """How many lines have the mark equally often, how often, and the numbers it sets apart."""
        counts = Counter(line.count(mark) for line in sample if mark in line)
        typical = map(cells.tidy, sample[len(sample) // 2].split(mark))
        return *max((n, times) for times, n in counts.items()), sum(map(cells.is_value, typical))

    if common := [mark for mark in ",|;\t" if cells.most(mark in line for line in sample)]:
        return max(common, key=regularity) if len(common) > 1 else common[0]
    return ALIGNED if cells.most(len(line.split()) > 1 for line in sample) else "\t"


def _decimal_columns(names: list[str], body: list[list[str]]) -> list[str]:
    columns = zip(*(row for row in body if len(row) == len(names)), strict=True)
    found = map(of_plain_numbers, names, map(list, columns))
    return [str(j) for j, column in enumerate(found) if column and column.marks]


def _misread(table: pa.Table, separator: str, quotes: bool) -> bool:
    """Whether a cell shows that Arrow may have misunderstood a quote."""
    mark = f"\\x{ord(separator):02x}"
    field = f"([^\r\n{mark}]*{mark})"
    for j, column in enumerate(table.columns):
        if column.type != pa.string():
            continue
        held = raw_table.bytes_held(column, b'"\r\n' if quotes else b'"')
        if held and not quotes:
            return True
        signs = [_BLANK_THEN_QUOTE] if ord('"') in held else []
        if held - {ord('"')}:
            # An open quote swallows the end of its own row, and the start of a later one.
            after, before = min(table.num_columns - 1 - j, _MOST_FIELDS), min(j, _MOST_FIELDS)
            signs.append(f"^{field}{{{after}}}(?s:.*)[\r\n]{field}{{{before}}}")
        if any(pc.any(pc.match_substring_regex(column, sign)).as_py() for sign in signs):
            return True
    return False
