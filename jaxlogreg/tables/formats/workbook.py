"""Excel and OpenDocument workbooks."""

import re
from collections.abc import Sequence
from pathlib import Path

import python_calamine as calamine

from jaxlogreg.output.spelling import option
from jaxlogreg.output.text import listed
from jaxlogreg.tables import cells
from jaxlogreg.tables.header import find_layout
from jaxlogreg.tables.options import FileOptions
from jaxlogreg.tables.raw_table import HEAD_ROWS, Notes, RawTable, line_of, only_data, text_table

_MOST_NUMBERS_IN_PROSE = 2
"""A sheet of notes may give a date and a version, and still be no table."""


def open_workbook(path: Path, how: FileOptions, wanted: Sequence[str]) -> RawTable:
    """The one visible sheet that holds a table, or the one that names the wanted columns."""
    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            visible = calamine.SheetVisibleEnum.Visible
            names = [about.name for about in book.sheets_metadata if about.visible == visible]
            if how.sheet is not None:
                names = [n for n in book.sheet_names if n.casefold() == how.sheet.casefold()]
                if not names:
                    known = listed(book.sheet_names)
                    raise ValueError(f"no sheet {how.sheet!r}: there are {known}")
            merges = path.suffix.lower() != ".ods"
            sheets = {name: _rows(book, name, merges)[how.skip :] for name in names}
    except calamine.CalamineError as error:
        raise ValueError(f"the file is not a readable workbook ({error})") from None

    keys = set(map(cells.name_key, wanted))

    def merit(rows: list[list[str]]) -> tuple[bool, int, bool]:
        head = [cell for row in rows[:HEAD_ROWS] for cell in row if cell]
        named = keys & set(map(cells.name_key, head))
        return len(rows) > 1, len(named), sum(map(cells.is_value, head)) > _MOST_NUMBERS_IN_PROSE

    merits = {name: merit(rows) for name, rows in sheets.items()}
    best = [name for name in sheets if merits[name] == max(merits.values())]
    if len(best) > 1 and merits[best[0]][0]:
        raise ValueError(
            f"the sheets {listed(best)} each hold a table. "
            f"Choose one, as in {option('sheet', best[0])}."
        )
    notes: Notes = {f"read the sheet {best[0]!r}": None} if len(sheets) > 1 else {}
    rows = sheets[best[0]] if best else []
    numbers = range(how.skip + 1, how.skip + 1 + len(rows))
    found = find_layout(rows[:HEAD_ROWS], numbers, None, how, notes)
    table = text_table(rows[found.start :], len(found.names))
    return RawTable(
        found.names,
        only_data(lambda _: [table], found.names, notes),
        lambda row: f"row {line_of(row, [(table, numbers[found.start :])], found.names)}",
        notes,
        size=0,  # it is in memory already, so streaming would save nothing
    )


def _rows(book: calamine.CalamineWorkbook, name: str, merges: bool) -> list[list[str]]:
    """A cell that is merged down over several rows belongs to each."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    if not sheet.start:
        return []
    top, left = sheet.start
    rows = [list(map(_text, row)) for row in [()] * top + sheet.to_python()]
    for (first, column), (last, _) in (merges and sheet.merged_cell_ranges) or ():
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
