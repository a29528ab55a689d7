"""What a user may say about a file, where the file itself leaves it open."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

from jaxlogreg.output.spelling import option
from jaxlogreg.tables import cells

ALIGNED = " "
"""The separator of a file whose columns are set apart by any run of blanks."""

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": ALIGNED}


class FileError(ValueError):
    """A fault in a file. Any line or row that it names is the file's own, counted from 1."""


@dataclass
class FileOptions:
    """The options of `read_table`, which documents them."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool | None = None
    skip: int = 0
    dates: str | None = None
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    categorical: Sequence[str] = ()
    keep_case: bool = False

    def __post_init__(self) -> None:
        if self.separator is not None:
            self.separator = _SEPARATORS.get(self.separator, self.separator)
            if len(self.separator.encode()) != 1 or self.separator in '"\r\n':
                raise ValueError(
                    f"{option('separator')} must be one character, tab or space, "
                    f"not {self.separator!r}"
                )
        for name, allowed in (("decimal", (".", ",")), ("dates", ("day-first", "month-first"))):
            if getattr(self, name) not in (None, *allowed):
                raise ValueError(f"{option(name)} must be {allowed[0]!r} or {allowed[1]!r}")
        if self.skip < 0:
            raise ValueError(f"{option('skip')} must be at least 0")
        try:
            self.encoding = self.encoding and codecs.lookup(self.encoding).name
            "x".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"{option('encoding', self.encoding)} is not an encoding, such as cp1252"
            ) from None
        for name in ("missing", "not_missing", "categorical"):
            given = getattr(self, name)
            setattr(self, name, [given] if isinstance(given, str) else list(map(str, given)))

    def is_missing(self, text: str) -> bool:
        return text in self.missing or (text in cells.MISSING and text not in self.not_missing)

    def is_missing_number(self, text: str) -> bool:
        """Outside a column of text, more words stand for nothing, such as None."""
        return text in self.missing or cells.is_missing_number(text)
