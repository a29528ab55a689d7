"""Parquet files, and the categories that they declare."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from jaxlogreg.tables import cells
from jaxlogreg.tables.columns import DeclaredLevels
from jaxlogreg.tables.raw_table import CHUNK_BYTES, RawTable

_CELL_BYTES = 8
"""A guess at a cell's size in memory: that of a float64."""


def open_parquet(path: Path) -> RawTable:
    def opened(dictionaries: Sequence[str] = ()) -> ParquetFile:
        return ParquetFile(
            pa.OSFile(str(path)), pre_buffer=False, buffer_size=2**20, read_dictionary=dictionaries
        )

    try:
        with opened() as file:
            names, rows = file.schema_arrow.names, file.metadata.num_rows
            declared = _declared_levels(file)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"the Parquet file is damaged ({error})") from None

    def chunks(small: bool) -> Iterator[pa.Table]:
        with opened([names[j] for j in declared if declared[j].listed]) as file:
            batch = 1 + CHUNK_BYTES // (_CELL_BYTES * len(names))
            parts = map(pa.table, file.iter_batches(batch)) if small else [file.read()]
            for part in parts:
                for j, categories in declared.items():
                    categories.gather(part[j])
                yield part.rename_columns(list(map(str, range(len(names)))))

    index = [j for j, name in enumerate(names) if name.startswith("__index_level_")]
    written = ["" if j in index else cells.tidy(name) for j, name in enumerate(names)]
    size = _CELL_BYTES * rows * len(names)
    return RawTable(written, chunks, lambda row: f"row {row + 1}", {}, size, None, declared, index)


def _declared_levels(file: ParquetFile) -> dict[int, DeclaredLevels]:
    """By the columns' positions. Arrow, pandas and polars each declare them in their own way."""
    schema = file.schema_arrow
    ordered = {
        column.get("field_name"): bool((column.get("metadata") or {}).get("ordered"))
        for column in (schema.pandas_metadata or {}).get("columns", ())
        if column.get("pandas_type") == "categorical"
    }
    if stored := (file.metadata.metadata or {}).get(b"ARROW:schema"):
        written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        ordered |= {c.name: c.type.ordered for c in written if pa.types.is_dictionary(c.type)}
    found = {}
    for j, column in enumerate(schema):
        if column.name not in ordered:
            continue
        type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if pa.types.is_integer(type) or pa.types.is_floating(type):
            # Parquet stores categories that are numbers without their order.
            found[j] = DeclaredLevels(ordered[column.name], listed=False)
        elif type in (pa.string(), pa.large_string(), pa.string_view()):
            # The order of a polars Categorical is an accident of the data.
            of_polars = column.metadata or {}
            accidental = any(key.startswith(b"_PL_CATEGORICAL") for key in of_polars)
            found[j] = DeclaredLevels(ordered[column.name], listed=not accidental)
            found[j].add(_enum_levels(of_polars))
    return found


def _enum_levels(metadata: dict[bytes, bytes]) -> list[str]:
    """polars lists an Enum's levels apart from the data, each after its length: 3;low4;high."""
    text = next((v for key, v in metadata.items() if key.startswith(b"_PL_ENUM_VALUES")), b"")
    levels, at = [], 0
    while (mark := text.find(b";", at)) > 0 and text[at:mark].isdigit():
        at = mark + 1 + int(text[at:mark])
        levels.append(text[mark + 1 : at].decode())
    return levels
