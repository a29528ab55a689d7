"""What a user may say about a file, where the file itself leaves it open."""

import codecs
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

ALIGNED = " "
"""The separator of a file whose columns are set apart by any run of blanks."""

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": ALIGNED}


class FileError(ValueError):
    """A fault in a file. Any line or row that it names is the file's own, counted from 1."""


@dataclass
class Reading:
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
    from_shell: bool = False
    """Messages spell the options as flags rather than as keywords."""

    def __post_init__(self) -> None:
        if self.separator is not None:
            self.separator = _SEPARATORS.get(self.separator, self.separator)
            if len(self.separator.encode()) != 1 or self.separator in '"\r\n':
                raise ValueError(
                    f"{self.option('separator')} must be one character, tab or space, "
                    f"not {self.separator!r}"
                )
        for name, allowed in (("decimal", (".", ",")), ("dates", ("day-first", "month-first"))):
            if getattr(self, name) not in (None, *allowed):
                raise ValueError(f"{self.option(name)} must be {allowed[0]!r} or {allowed[1]!r}")
        if self.skip < 0:
            raise ValueError(f"{self.option('skip')} must be at least 0")
        try:
            self.encoding = self.encoding and codecs.lookup(self.encoding).name
            "x".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"{self.option('encoding', self.encoding)} is not an encoding, such as cp1252"
            ) from None
        for name in ("missing", "not_missing", "categorical"):
            given = getattr(self, name)
            setattr(self, name, [given] if isinstance(given, str) else list(map(str, given)))

    def option(self, name: str, value: object = None) -> str:
        """An option as this user would type it."""
        if not self.from_shell:
            return f"{name}=" + ("" if value is None else repr(value))
        flag = ("--no-" if value is False else "--") + name.replace("_", "-")
        if value is None or isinstance(value, bool):
            return flag
        return f"{flag} {shlex.quote(str(value))}"
