"""Dates as people write them, and as numbers for a model."""

import re
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.tables import cells
from jaxlogreg.tables.options import Reading

_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def day_first(written: list[str], how: Reading) -> bool | None:
    """Whether 01/02/2024 is in February. None if the dates leave it open, or disagree."""
    if how.dates:
        return how.dates == "day-first"
    parts = [found for text in written if (found := cells.YEAR_LAST.fullmatch(text))]
    days = any(int(found[1]) > 12 or found[2] == "." for found in parts)
    months = any(int(found[3]) > 12 for found in parts)
    if days == months:
        return False if all(int(found[1]) == int(found[3]) for found in parts) else None
    return days


def parse(written: list[str], day_first: bool, serial: bool) -> dict[str, datetime]:
    """The moment, in UTC if it has a zone, of each text that is a date."""
    if serial:
        counts = [text for text in written if re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", text)]
        return {text: _SPREADSHEET_EPOCH + timedelta(float(text)) for text in counts}
    import pandas as pd

    def month_first(text: str) -> str | None:
        found = cells.YEAR_LAST.fullmatch(text)
        if not found:
            return text if cells.is_date(text) else None
        day, month = found.group(1, 3) if day_first else found.group(3, 1)
        # pandas would quietly swap a thirteenth month with the day.
        return f"{month}/{day}/{text[found.end(3) + 1 :]}" if int(month) <= 12 else None

    moments = pd.to_datetime(
        pd.Series(map(month_first, written), written, object),
        format="mixed",
        errors="coerce",
        utc=True,
    )
    return moments.dropna().dt.tz_localize(None).to_dict()


def as_text(moments: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(moments.cast(pa.string()), r"( 00:00:00)?\.0+Z?$", "")


def as_days(moments: pa.ChunkedArray) -> pa.ChunkedArray:
    """Days since 1970-01-01."""
    micros = moments.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return pc.divide(micros.cast(pa.float64(), safe=False), 86_400e6)
