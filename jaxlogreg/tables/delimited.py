"""Text files: CSV, TSV and aligned columns, in any common encoding, compressed or not."""

import io
import re
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.csv

from jaxlogreg.tables import arrow_csv, sheets
from jaxlogreg.tables.columns import of_plain_numbers
from jaxlogreg.tables.header import find_layout
from jaxlogreg.tables.options import ALIGNED, Reading
from jaxlogreg.tables.shape import Shape
from jaxlogreg.tables.sheets import Sheet
from jaxlogreg.tables.splitting import Splitter

_HEAD_BYTES = 2**22
_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "cp932"]
"""In order of preference: a few accents among numbers fit many code pages equally well."""
_QUOTED_OR_DECIMAL_COMMA = re.compile(
    r'(?<![^\s,;|=])"[^"]*+(?:""[^"]*+)*+(?:"|(?P<open>\Z))'
    r"|(?<![^\s,;|])'(?:[^'\r\n]++|\b''?\b)*+'(?![^\s,;|])"
    r"|(?:(?<=[;|\t])|(?<=[\d ] ))[-+]?[\d.]+,\d+(?![\d,.])"
    r"|(?<![^\r\n]) ?[-+]?[\d.]+,\d+(?=[;|\t]| +[-+\d]|  +\w)"
)

_Reader = Callable[[bool], Iterator[pa.Table]]


def open_text(path: Path, how: Reading, verbatim: bool) -> Sheet:
    """Unless `verbatim`, a column of plain decimals may arrive as numbers rather than text."""
    with arrow_csv.open_bytes(path) as stream:
        head = stream.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES:
        end = max(head.rfind(b"\n"), head.rfind(b"\r"))
        head = head[: end + end % 2]  # whole characters, in UTF-16 too
    encoding = how.encoding or _encoding(head, how)
    notes: dict[str, None] = {}
    if not encoding.startswith("utf"):
        advice = f"; if its letters look wrong, name the encoding with {how.option('encoding')}"
        notes[f"decoded as {encoding}{'' if how.encoding else advice}"] = None

    def lines(skip: int) -> Generator[str, None, None]:
        try:
            with io.TextIOWrapper(arrow_csv.open_bytes(path), encoding, newline="") as text:
                for line in islice(text, skip, None):
                    yield line.lstrip("\ufeff")
        except UnicodeError:
            raise ValueError(
                f"the file is not all {encoding}. Name its encoding, as in "
                f"{how.option('encoding', 'cp1252')}."
            ) from None

    with closing(lines(how.skip)) as text:
        first_lines = list(islice(text, sheets.HEAD_ROWS))
        separator = how.separator or _separator(first_lines)
        split = Splitter(separator, first_lines)
        numbered = split.rows(chain(first_lines, text), how.skip + 1)
        rows = list(islice(numbered, sheets.HEAD_ROWS))
        starts = [line for _, line in [*rows, *islice(numbered, 1)]]
    found = find_layout([row for row, _ in rows], starts, separator, how, notes)
    width = len(found.names)
    body = [row for row, _ in rows[found.start :] if any(map(str.strip, row))]
    regular = all(len(row) == width or sheets.is_aside(row) for row in body)
    shortest = width if separator == ALIGNED else found.shortest
    shape = Shape(width, shortest, separator, regular and bool(body) and separator != ALIGNED, how)
    if shape.regular:
        split.width = width

    def with_lines() -> Iterator[tuple[pa.Table, list[int]]]:
        if found.start < len(starts):
            first = starts[found.start]
            yield from shape.tables(split.rows(lines(first - 1), first), notes)

    def by_arrow(small: bool, quotes: bool) -> Iterator[pa.Table]:
        options = pyarrow.csv.ReadOptions(
            column_names=sheets.text_schema(width).names,
            skip_rows=starts[found.start] - 1,
            encoding="utf8" if encoding in ("utf_8", "utf-8") else encoding,
            block_size=block_size,
        )
        decimals = [] if small or verbatim else _decimal_columns(found.names, body)
        return arrow_csv.read(
            path, options, split, notes, quotes=quotes, small=small, decimals=decimals
        )

    block_size = min(max(2**20, 16 * max(map(len, first_lines))), 2**26)
    modes = [] if not shape.regular else [True] if b'"' in head else [False, True]
    readers: list[_Reader] = [partial(by_arrow, quotes=quotes) for quotes in modes]
    readers.append(lambda _: (table for table, _ in with_lines()))
    packed = path.suffix.lower() in (".gz", ".bz2", ".zst", ".lz4")
    return Sheet(
        found.names,
        sheets.only_data(partial(_by_first_able, readers), found.names, notes),
        lambda row: f"line {sheets.line_of(row, with_lines(), found.names)}",
        notes,
        path.stat().st_size * (4 if packed else 1),
        separator,
    )


def _by_first_able(readers: list[_Reader], small: bool) -> Iterator[pa.Table]:
    """Where a reader gives up, the next goes on from the same row, and takes its place for good."""
    given = 0
    for reader in list(readers):
        read = 0
        try:
            for table in reader(small):
                yield table[min(max(given - read, 0), len(table)) :]
                read += len(table)
            return
        except arrow_csv.Unsure:
            given = max(given, read)
            readers[:] = [other for other in readers if other is not reader]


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
    masked = _QUOTED_OR_DECIMAL_COMMA.sub(
        lambda found: "0" if found["open"] is None else "\x1e", "".join(lines)
    )
    # The last line may end within a long cell, before it has shown a separator.
    masked = re.sub("(?<=[\r\n]) *\x1e\\Z", "", masked).replace('"', "").replace("\0", "")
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


def _decimal_columns(names: list[str], body: list[list[str]]) -> list[str]:
    columns = zip(*(row for row in body if len(row) == len(names)), strict=True)
    found = map(of_plain_numbers, names, map(list, columns))
    return [str(j) for j, column in enumerate(found) if column and column.marks]
