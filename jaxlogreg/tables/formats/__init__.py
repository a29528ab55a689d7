"""One reader for each kind of file. Each gives a `RawTable`."""

from collections.abc import Sequence
from pathlib import Path

from jaxlogreg.tables.formats.delimited import open_text
from jaxlogreg.tables.options import FileOptions
from jaxlogreg.tables.raw_table import RawTable


def open_file(path: Path, how: FileOptions, wanted: Sequence[str], verbatim: bool) -> RawTable:
    """The first bytes tell the format, whatever the file's name."""
    if path.exists() and not path.is_file():
        raise ValueError("it is a folder or a pipe, and must be a regular file")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        from jaxlogreg.tables.formats.parquet import open_parquet

        return open_parquet(path)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from jaxlogreg.tables.formats.workbook import open_workbook

        return open_workbook(path, how, wanted)
    return open_text(path, how, verbatim)
