"""The categories that a Parquet file declares."""

import base64
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile


@dataclass
class Declared:
    """One column's levels. Each row group lists its own, so they are gathered while reading."""

    ordered: bool
    listed: bool = True
    """Whether the file keeps their order. If not, they are sorted."""
    _found: dict[Any, None] = field(default_factory=dict)
    _latest: pa.Array | None = None

    @property
    def levels(self) -> list[Any]:
        return list(self._found) if self.listed else sorted(self._found)

    def gather(self, column: pa.ChunkedArray) -> None:
        for chunk in column.chunks:
            values = chunk.dictionary if pa.types.is_dictionary(chunk.type) else pc.unique(chunk)
            if self._latest is None or not values.equals(self._latest):
                self.add(values.filter(pc.invert(values.is_null(nan_is_null=True))).to_pylist())
                self._latest = values

    def add(self, levels: list[Any]) -> None:
        """In an ordered column, a new level goes just before the known one that it precedes."""
        before: dict[Any, list[Any]] = {}
        new = []
        for level in levels:
            if level not in self._found:
                new.append(level)
            elif new and self.ordered:
                before[level], new = new, []
        if before:
            self._found = {
                each: None for level in self._found for each in [*before.get(level, ()), level]
            }
        self._found |= dict.fromkeys(new)


def declared_in(file: "ParquetFile") -> dict[int, Declared]:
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
            found[j] = Declared(ordered[column.name], listed=False)
        elif type in (pa.string(), pa.large_string(), pa.string_view()):
            # The order of a polars Categorical is an accident of the data.
            of_polars = column.metadata or {}
            accidental = any(key.startswith(b"_PL_CATEGORICAL") for key in of_polars)
            found[j] = Declared(ordered[column.name], listed=not accidental)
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


def coded(values: pa.ChunkedArray, levels: list[Any], ordered: bool = False) -> pa.ChunkedArray:
    """The values as a dictionary of these levels, and null where they are not among them."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    dictionary = pa.array(levels, values.type)
    codes = pc.index_in(values, dictionary).combine_chunks()
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, dictionary, ordered=ordered)])
