"""Workbooks and Parquet files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from jaxlogreg.output.text import listed
from jaxlogreg.tables import cells
from jaxlogreg.tables.header import find_layout
from jaxlogreg.tables.levels import declared_in
from jaxlogreg.tables.options import Reading
from jaxlogreg.tables.sheets import CHUNK_BYTES, HEAD_ROWS, Sheet, line_of, only_data, text_table


def open_parquet(path: Path) -> Sheet:
    import pyarrow.parquet

    def opened(dictionaries: Sequence[str] = ()) -> pyarrow.parquet.ParquetFile:
        return pyarrow.parquet.ParquetFile(
            pa.OSFile(str(path)), pre_buffer=False, buffer_size=2**20, read_dictionary=dictionaries
        )

    try:
        with opened() as file:
            names, rows = file.schema_arrow.names, file.metadata.num_rows
            declared = declared_in(file)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"the Parquet file is damaged ({error})") from None

    def chunks(small: bool) -> Iterator[pa.Table]:
        with opened([names[j] for j in declared if declared[j].listed]) as file:
            batch = 1 + CHUNK_BYTES // (8 * len(names))
            parts = map(pa.table, file.iter_batches(batch)) if small else [file.read()]
            for part in parts:
                for j, categories in declared.items():
                    categories.gather(part[j])
                yield part.rename_columns(list(map(str, range(len(names)))))

    index = [j for j, name in enumerate(names) if name.startswith("__index_level_")]
    written = ["" if j in index else cells.tidy(name) for j, name in enumerate(names)]
    size = 8 * rows * len(names)
    return Sheet(written, chunks, lambda row: f"row {row + 1}", {}, size, None, declared, index)


def open_workbook(path: Path, how: Reading, wanted: Sequence[str]) -> Sheet:
    """The one visible sheet that holds a table, or the one that names the wanted columns."""
    import python_calamine as calamine

    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            names = [
                about.name
                for about in book.sheets_metadata
                if about.visible == calamine.SheetVisibleEnum.Visible
            ]
            if how.sheet is not None:
                names = [n for n in book.sheet_names if n.casefold() == how.sheet.casefold()]
                if not names:
                    raise ValueError(
                        f"no sheet {how.sheet!r}: there are {listed(book.sheet_names)}"
                    )
            merges = path.suffix.lower() != ".ods"
            sheets = {name: _rows(book, name, merges)[how.skip :] for name in names}
    except calamine.CalamineError as error:
        raise ValueError(f"the file is not a readable workbook ({error})") from None

    keys = set(map(cells.name_key, wanted))

    def merit(rows: list[list[str]]) -> tuple[bool, int, bool]:
        head = [cell for row in rows[:HEAD_ROWS] for cell in row if cell]
        named = keys & set(map(cells.name_key, head))
        return len(rows) > 1, len(named), sum(map(cells.is_value, head)) > 2

    merits = {name: merit(rows) for name, rows in sheets.items()}
    best = [name for name in sheets if merits[name] == max(merits.values())]
    if len(best) > 1 and merits[best[0]][0]:
        raise ValueError(
            f"the sheets {listed(best)} each hold a table. "
            f"Choose one, as in {how.option('sheet', best[0])}."
        )
    notes: dict[str, None] = {f"read the sheet {best[0]!r}": None} if len(sheets) > 1 else {}
    rows = sheets[best[0]] if best else []
    numbers = range(how.skip + 1, how.skip + 1 + len(rows))
    found = find_layout(rows[:HEAD_ROWS], numbers, None, how, notes)
    table = text_table(rows[found.start :], len(found.names))
    return Sheet(
        found.names,
        only_data(lambda _: [table], found.names, notes),
        lambda row: f"row {line_of(row, [(table, numbers[found.start :])], found.names)}",
        notes,
        0,
    )


def _rows(book: Any, name: str, merges: bool) -> list[list[str]]:
    """A cell that is merged down over several rows belongs to each."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    if not sheet.start:
        return []
    top, left = sheet.start
    rows = [list(map(_text, row)) for row in [()] * top + sheet.to_python()]
    for (first, column), (last, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[first + 1 : last + 1]:
            if first >= top and 0 <= column - left < len(row):
                row[column - left] = rows[first][column - left]
    return rows


def _text(value: object) -> str:
    """A cell as text, so that one logic types all formats. A number is left in no doubt."""
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
