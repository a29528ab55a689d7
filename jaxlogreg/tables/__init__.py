"""Reads the tables that people really save, or says what is in doubt.

A reader in `formats` splits a file into cells. The rest is the same for every format: `header` and
`raw_table` tell data from what surrounds it, `columns` judges each column's type from a sample,
`conversion` holds every cell to that type, and `table` ties these together.

Arrow imports pandas, which is slow, once it is handed a Python value or asked for `to_numpy`. The
code that a clean file of numbers passes through does neither.
"""

import os
from collections.abc import Sequence

from jaxlogreg.hints import PandasFrame
from jaxlogreg.tables.options import FileOptions


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    skip: int = 0,
    dates: str | None = None,
    missing: Sequence[str] = (),
    not_missing: Sequence[str] = (),
    categorical: Sequence[str] = (),
    keep_case: bool = False,
) -> PandasFrame:
    """Read CSV, TSV, aligned text, a workbook or Parquet as a data frame with typed columns.

    Options are needed only where the file is ambiguous, and then a ValueError names the one that
    settles it. `frame.attrs["notes"]` lists what was skipped, renamed or merged. The categories
    that a Parquet file declares become a pandas Categorical.

    Args:
        columns: read only these. Names match without regard to case and spaces.
        separator: one character, "tab", or "space" for aligned columns.
        decimal: "." or ",", for numbers such as 1,234 that can be read both ways.
        encoding: such as "cp1250". Unicode and cp1252 are recognised.
        sheet: the name of a workbook's sheet.
        header: whether a row names the columns. Without one they are x1, x2 and so on.
        skip: ignore this many lines at the top.
        dates: "day-first" or "month-first", for dates such as 01/02/2024.
        missing: further spellings of a missing value, such as "unknown" or "-999".
        not_missing: levels that would be taken for a missing value, such as "NA".
        categorical: columns to read as categories, whatever their cells look like.
        keep_case: levels that differ only in letter case stay apart.
    """
    from jaxlogreg.tables.conversion import categories, to_pandas
    from jaxlogreg.tables.table import TableFile

    layout = separator, decimal, encoding, sheet, header, skip
    how = FileOptions(*layout, dates, missing, not_missing, categorical, keep_case)
    wanted = [columns] if isinstance(columns, str) else columns
    table = TableFile(path, how, wanted or ())
    names = list(table.columns) if wanted is None else list(dict.fromkeys(map(table.find, wanted)))
    (typed,) = table.chunks(names)
    for name in set(map(table.find, how.categorical)) & set(names):
        if table.columns[name].levels is None:
            typed = typed.set_column(names.index(name), name, categories(typed[name]))
    frame = to_pandas(typed, date_as_object=False)
    frame.attrs["notes"] = list(table.notes)
    return frame
