"""A file's table, with named and typed columns that can be read whole or in chunks."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.guards import limits
from jaxlogreg.output.text import listed
from jaxlogreg.tables import cells, columns
from jaxlogreg.tables.columns import ColumnType
from jaxlogreg.tables.conversion import convert
from jaxlogreg.tables.formats import open_file
from jaxlogreg.tables.header import placeholders
from jaxlogreg.tables.identifiers import is_export_name, looks_like_identifier
from jaxlogreg.tables.options import FileError, FileOptions
from jaxlogreg.tables.raw_table import Notes

MOST_COLUMNS = 4 * limits.MOST_COEFFICIENTS  # a model may use only some of a file's columns
_SAMPLE_ROWS = 1_000  # enough to judge a column's type, since every cell is then held to it
_LATER_SAMPLE_ROWS = 100  # from each further chunk of a streamed file
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples, modulo 1, spread evenly and never repeat
_PARALLEL_ABOVE = 10_000  # fewer rows are converted sooner than threads would start
_MOST_NAMES_LISTED = 30


class TableFile:
    """Opening one reads only its head. `wanted` names help to choose a workbook's sheet.

    With `verbatim`, `raw_chunks` keeps the spelling of every number in a text file.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        how: FileOptions,
        wanted: Sequence[str] = (),
        verbatim: bool = False,
    ) -> None:
        self.path, self.how = Path(path), how
        with self._naming_the_file():
            self.raw = open_file(self.path, how, wanted, verbatim or bool(how.categorical))
            if len(self.raw.names) > MOST_COLUMNS:
                raise ValueError(
                    f"it has {len(self.raw.names):,} columns, and the limit is {MOST_COLUMNS:,}. "
                    "If it is transposed, give it one row for each observation."
                )
        self.names = _unique(self.raw.names, self.notes)
        self.streamed = False
        """Set before any reading, to hold only a chunk of rows at a time."""

    @property
    def notes(self) -> Notes:
        return self.raw.notes

    @cached_property
    def named(self) -> bool:
        """Whether the file has a header."""
        return self.raw.names != placeholders(len(self.names))

    def find(self, name: str) -> str:
        """The column with this name, but for case and spaces."""
        name, key = cells.tidy(name), cells.name_key(name)
        if self.raw.names.count(name) <= 1 and name in self.names:
            return name
        pairs = zip(self.names, self.raw.names, strict=True)
        found = [own for own, written in pairs if key and cells.name_key(written) == key]
        if len(found) > 1:
            raise ValueError(
                f"{self.path}: several columns are named {name!r}. Use one of {listed(found)}."
            )
        if not found:
            raise ValueError(
                f"{self.path}: there is no column {name!r}; the columns are "
                f"{listed(map(repr, self.names), _MOST_NAMES_LISTED)}"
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

        # Threads do not inherit the context, which says how messages spell options.
        context, types = copy_context(), self.columns

        def converted(name: str) -> pa.ChunkedArray:
            return context.copy().run(convert, types[name], raw[name], self.how, self.notes, place)

        def place(row: int) -> str:
            return self.raw.place(start + row)

        with self._naming_the_file(), ThreadPoolExecutor(pa.cpu_count()) as pool:
            spread = pool.map if len(raw) > _PARALLEL_ABOVE else map
            return pa.table(dict(zip(names, spread(converted, names), strict=True)))

    @cached_property
    def columns(self) -> dict[str, ColumnType]:
        """Leaves out those with neither a name nor a value."""
        categorical = set(map(self.find, self.how.categorical))
        found = {}
        for j, (name, written) in enumerate(zip(self.names, self.raw.names, strict=True)):
            sample = self._survey[1][name]
            if j in self.raw.declared and len(sample):
                found[name] = columns.of_declared(name, self.raw.declared[j], self.how)
            elif name in categorical:
                found[name] = columns.as_text(name, _texts(sample), self.how)
            elif pa.types.is_string(sample.type):
                found[name] = columns.of_text(name, _texts(sample), self.how)
            else:
                found[name] = columns.of_type(name, sample.type if len(sample) else pa.null())
            if not written and found[name].kind == "empty":
                del found[name]
        proven = {mark for column in found.values() for mark in column.marks}
        if self.raw.separator is None:
            proven.discard(".")  # a workbook's own numbers say nothing of those typed as text
        for column in found.values():
            columns.settle_mark(column, proven, self.raw.separator, self.how)
        return found

    def expect_numbers(self, name: str) -> None:
        """Words in this column will be refused, however many there are."""
        if name not in self.columns or self.columns[name].kind in ("text", "empty"):
            column = ColumnType(name, "number", points_are_decimal=self.raw.separator != ";")
            self.columns[name] = column

    def release(self) -> None:
        """Frees the cells, once they have been typed."""
        self.__dict__.pop("_whole", None)
        self.__dict__.pop("_survey", None)

    def identifier(self, name: str) -> str | None:
        """Why the column seems to name rows rather than measure them, if it does."""
        j = self.names.index(name)
        if j in self.raw.frame_index:
            return "the index of a data frame"
        head = [text.strip().strip("'\"") for text in _texts(self._survey[0][name])]
        before = takewhile(lambda other: other != name, self.columns)
        return looks_like_identifier(
            self.columns[name],
            self.raw.names[j],
            [text for text in head if not self.how.is_missing(text)],
            first=all(is_export_name(self.raw.names[self.names.index(n)]) for n in before),
            named=self.named,
        )

    @cached_property
    def _whole(self) -> pa.Table:
        return pa.concat_tables(self._read())

    def _read(self) -> Iterator[pa.Table]:
        rows = 0
        with self._naming_the_file():
            for chunk in filter(len, self.raw.chunks(self.streamed)):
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
            size = _LATER_SAMPLE_ROWS if parts[self.names[0]] else _SAMPLE_ROWS
            for name in self.names:
                parts[name].append(self._sample(raw[name], size))
        return head, {name: pa.chunked_array(arrays) for name, arrays in parts.items()}

    def _sample(self, raw: pa.ChunkedArray, size: int) -> pa.Array:
        present = raw.drop_null()
        if len(present) <= size:
            return present.combine_chunks()
        # Uneven steps, so that the sample cannot fall in with a pattern in the rows.
        rows = np.sort(len(present) * (np.arange(size) * _GOLDEN_RATIO % 1)).astype(np.int64)
        places = pa.Array.from_buffers(pa.int64(), size, [None, pa.py_buffer(rows)])  # no pandas
        sample = present.take(places).combine_chunks()
        if pa.types.is_string(raw.type):
            texts = set(map(str.strip, sample.to_pylist()))
            if all(map(self.how.is_missing_number, texts)):
                return pc.unique(present)[:size]
        return sample

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError, pa.ArrowException) as error:
            if getattr(error, "filename", None):
                raise
            raise FileError(f"{self.path}: {error}") from None


def _unique(written: list[str], notes: Notes) -> list[str]:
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
