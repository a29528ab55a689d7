"""What a command prints and writes: never over an input, and with text that stays text."""

import csv
import io
import json
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxlogreg.hints import Axes
from jaxlogreg.output.files import write_atomically
from jaxlogreg.output.text import json_ready, printable

_BATCH_ROWS = 100_000  # written at one time, which bounds the memory for their text
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^\s*[-+]?[$€£]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?%?\s*$|^\s*-\.[0-9]+\s*$"


def say(text: str, aside: bool = False) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr if aside else sys.stdout)


def print_json(value: object) -> None:
    print(json.dumps(json_ready(value), allow_nan=False))


@contextmanager
def picture(path: Path, dpi: int = 110, title: str = "") -> Iterator[Axes]:
    """Axes to draw on, which are then saved."""
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    yield figure.subplots()
    if title:
        figure.suptitle(title)
    # matplotlib warns of each letter in a user's names that its font lacks.
    with write_atomically(path) as temporary, warnings.catch_warnings(action="ignore"):
        figure.savefig(temporary, dpi=dpi)


def check_paths(inputs: Iterable[Path | None], outputs: dict[str, Path | None]) -> None:
    """Before any work is done, so that a mistake in one output does not leave the others."""
    taken = {path: "an input" for path in inputs if path}
    for flag, path in outputs.items():
        if path is None:
            continue
        for other, role in taken.items():
            linked = path.exists() and other.exists() and path.samefile(other)
            if linked or path.resolve() == other.resolve():
                raise ValueError(f"{flag} {path} would overwrite {role}")
        folder = path.resolve().parent
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ValueError(f"{flag} {path}: its folder does not exist, or cannot be written to")
        if path.exists() and not path.is_file():
            raise ValueError(f"{flag} {path}: it exists, and is not a regular file")
        if flag == "--out" and path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz"):
            raise ValueError(f"--out writes CSV, so {path} would have the wrong suffix")
        taken[path] = f"the output of {flag}"


def write_csv(tables: Iterable[pa.Table], path: Path | None) -> None:
    """In UTF-8, to standard output if there is no path."""
    if path is None:
        _write(tables, sys.stdout.buffer, sys.stdout.isatty())
        sys.stdout.buffer.flush()
        return
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        _write(tables, file, False)


def _write(tables: Iterable[pa.Table], file: IO[bytes], terminal: bool) -> None:
    for index, table in enumerate(tables):
        if not index:
            header = io.StringIO()
            names = _inert(pa.array(table.column_names), terminal).to_pylist()
            csv.writer(header, lineterminator="\n").writerow(names)
            file.write(header.getvalue().encode())
        for batch in table.to_batches(_BATCH_ROWS):
            rows = pa.table([_inert(column, terminal) for column in batch], table.column_names)
            try:
                file.write(_encoded(rows, "none"))
            except pa.ArrowInvalid:  # Arrow quotes either every text or none
                file.write(_encoded(rows, "needed"))


def _encoded(rows: pa.Table, quoting: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(rows, sink, options)
    return sink.getvalue()


def _inert(column: pa.Array, terminal: bool) -> pa.Array:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), None, column)
    is_a = pa.types
    not_text = is_a.is_nested, is_a.is_binary, is_a.is_large_binary, is_a.is_fixed_size_binary
    if terminal or any(test(column.type) for test in (*not_text, is_a.is_binary_view)):
        texts = [value if value is None else printable(value) for value in column.to_pylist()]
        column = pa.array(texts, pa.string())
    column = column.cast(pa.string())
    active = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _NUMBER)
    )
    if not pc.any(active).as_py():
        return column
    return pc.if_else(active, pc.binary_join_element_wise("'", column, ""), column)
