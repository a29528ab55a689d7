"""A file's table, with named and typed columns that can be read whole or in chunks."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.guards import limits
from jaxlogreg.output.text import listed
from jaxlogreg.tables import binary, cells, columns, delimited
from jaxlogreg.tables.columns import Column
from jaxlogreg.tables.conversion import convert
from jaxlogreg.tables.header import placeholders
from jaxlogreg.tables.identifiers import is_export_name, looks_like_identifier
from jaxlogreg.tables.options import FileError, Reading
from jaxlogreg.tables.sheets import Sheet

MOST_COLUMNS = 4 * limits.MOST_COEFFICIENTS
_SAMPLE_ROWS = 1_000


class Table:
    """Opening one reads only its head. `wanted` names help to choose a workbook's sheet.

    With `verbatim`, `raw_chunks` keeps the spelling of every number in a text file.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        how: Reading,
        wanted: Sequence[str] = (),
        verbatim: bool = False,
    ) -> None:
        self.path, self.how = Path(path), how
        with self._naming_the_file():
            self.sheet = _open(self.path, how, wanted, verbatim or bool(how.categorical))
            if len(self.sheet.names) > MOST_COLUMNS:
                raise ValueError(
                    f"it has {len(self.sheet.names):,} columns, and the limit is {MOST_COLUMNS:,}. "
                    "If it is transposed, give it one row for each observation."
                )
        self.names = _unique(self.sheet.names, self.notes)
        self.streamed = False
        """Set before any reading, to hold only a chunk of rows at a time."""

    @property
    def notes(self) -> dict[str, None]:
        return self.sheet.notes

    @cached_property
    def named(self) -> bool:
        """Whether the file has a header."""
        return self.sheet.names != placeholders(len(self.names))

    def find(self, name: str) -> str:
        """The column with this name, but for case and spaces."""
        name, key = cells.tidy(name), cells.name_key(name)
        if self.sheet.names.count(name) <= 1 and name in self.names:
            return name
        pairs = zip(self.names, self.sheet.names, strict=True)
        found = [own for own, written in pairs if key and cells.name_key(written) == key]
        if len(found) > 1:
            raise ValueError(
                f"{self.path}: several columns are named {name!r}. Use one of {listed(found)}."
            )
        if not found:
            raise ValueError(
                f"{self.path}: there is no column {name!r}; the columns are "
                f"{listed(map(repr, self.names), 30)}"
            )
        return found[0]

    def raw_chunks(self) -> Iterator[pa.Table]:
        """The cells as the file has them."""
        return self._read() if self.streamed else iter([self._whole])

    def chunks(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """These columns, typed."""
        start = 0
        for raw in self.raw_chunks():
            yield self.typed(raw, names, start)
            start += len(raw)

    def typed(self, raw: pa.Table, names: Sequence[str], start: int) -> pa.Table:
        """These columns of a raw chunk, which has `start` rows of data before it."""

        def converted(column: Column) -> pa.ChunkedArray:
            return convert(column, raw[column.name], self.how, self.notes, place)

        def place(row: int) -> str:
            return self.sheet.place(start + row)

        chosen = [self.columns[name] for name in names]
        with self._naming_the_file(), ThreadPoolExecutor(pa.cpu_count()) as pool:
            spread = pool.map if len(raw) > 10_000 else map
            values = spread(converted, chosen)
            return pa.table(dict(zip(names, values, strict=True)))

    @cached_property
    def columns(self) -> dict[str, Column]:
        """Leaves out those with neither a name nor a value."""
        categorical = set(map(self.find, self.how.categorical))
        found = {}
        for j, (name, written) in enumerate(zip(self.names, self.sheet.names, strict=True)):
            sample = self._survey[1][name]
            if j in self.sheet.declared and len(sample):
                found[name] = columns.of_declared(name, self.sheet.declared[j], self.how)
            elif name in categorical:
                found[name] = columns.as_text(name, _texts(sample), self.how)
            elif pa.types.is_string(sample.type):
                found[name] = columns.of_text(name, _texts(sample), self.how)
            else:
                found[name] = columns.of_type(name, sample.type if len(sample) else pa.null())
            if not written and found[name].kind == "empty":
                del found[name]
        proven = {mark for column in found.values() for mark in column.marks}
        if self.sheet.separator is None:
            proven.discard(".")  # a workbook's own numbers say nothing of those typed as text
        for column in found.values():
            columns.settle_mark(column, proven, self.sheet.separator, self.how)
        return found

    def expect_numbers(self, name: str) -> None:
        """Words in this column will be refused, however many there are."""
        if name not in self.columns or self.columns[name].kind in ("text", "empty"):
            column = Column(name, "number", points_are_decimal=self.sheet.separator != ";")
            self.columns[name] = column

    def release(self) -> None:
        """Frees the cells, once they have been typed."""
        self.__dict__.pop("_whole", None)
        self.__dict__.pop("_survey", None)

    def identifier(self, name: str) -> str | None:
        """Why the column seems to name rows rather than measure them, if it does."""
        j = self.names.index(name)
        if j in self.sheet.frame_index:
            return "the index of a data frame"
        head = [text.strip().strip("'\"") for text in _texts(self._survey[0][name])]
        before = takewhile(lambda other: other != name, self.columns)
        return looks_like_identifier(
            self.columns[name],
            self.sheet.names[j],
            [text for text in head if not columns.is_missing(text, self.how)],
            first=all(is_export_name(self.sheet.names[self.names.index(n)]) for n in before),
            named=self.named,
        )

    @cached_property
    def _whole(self) -> pa.Table:
        return pa.concat_tables(self._read())

    def _read(self) -> Iterator[pa.Table]:
        rows = 0
        with self._naming_the_file():
            for chunk in filter(len, self.sheet.chunks(self.streamed)):
                rows += len(chunk)
                yield pa.table(list(map(_plain_type, chunk.columns)), self.names)
            if not rows:
                raise ValueError("there is a header, but no row of data")

    @cached_property
    def _survey(self) -> tuple[pa.Table, dict[str, pa.ChunkedArray]]:
        """The first rows, and each column's cells from all over the file."""
        head = None
        parts: dict[str, list[pa.Array]] = {name: [] for name in self.names}
        for raw in self.raw_chunks():
            head = raw[:_SAMPLE_ROWS] if head is None else head
            size = _SAMPLE_ROWS // 10 if parts[self.names[0]] else _SAMPLE_ROWS
            for name in self.names:
                parts[name].append(self._sample(raw[name], size))
        return head, {name: pa.chunked_array(arrays) for name, arrays in parts.items()}

    def _sample(self, raw: pa.ChunkedArray, size: int) -> pa.Array:
        present = raw.drop_null()
        if len(present) <= size:
            return present.combine_chunks()
        # Uneven steps, so that the sample cannot fall in with a pattern in the rows.
        rows = sorted(int(len(present) * (at * 0.618033988749895 % 1)) for at in range(size))
        sample = present.take(rows).combine_chunks()
        if pa.types.is_string(raw.type):
            texts = set(map(str.strip, sample.to_pylist()))
            if all(columns.is_missing(t, self.how) or cells.is_missing_number(t) for t in texts):
                return pc.unique(present)[:size]
        return sample

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, pa.ArrowException) as error:
            raise FileError(f"{self.path}: {error}") from None
        except OSError as error:
            if error.filename:
                raise
            raise FileError(f"{self.path}: {error}") from None


def _open(path: Path, how: Reading, wanted: Sequence[str], verbatim: bool) -> Sheet:
    if path.exists() and not path.is_file():
        raise ValueError("it is a folder or a pipe, and must be a regular file")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return binary.open_parquet(path)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return binary.open_workbook(path, how, wanted)
    return delimited.open_text(path, how, verbatim)


def _unique(written: list[str], notes: dict[str, None]) -> list[str]:
    """A column with no name is named by its place, and repeats of a name are numbered."""
    counts, seen, taken = Counter(written), Counter[str](), set(written)
    names = []
    for place, name in enumerate(written, 1):
        if not name or counts[name] > 1:
            seen[name] += 1
            own = f"{name}_{seen[name]}" if name else f"x{place}"
            while own in taken:
                own += "_"
            if name:
                notes[f"named column {place} {own!r}, since several are named {name!r}"] = None
            taken.add(name := own)
        names.append(name)
    return names


def _plain_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parquet has several types for text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    textual = pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type)
    return column.cast(pa.string()) if textual else column


def _texts(column: pa.ChunkedArray) -> list[str]:
    return [str(value) for value in column.to_pylist() if value is not None]
