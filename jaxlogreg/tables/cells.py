"""What one cell's text means: nothing, a number, a date or a word."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from jaxlogreg.inputs.levels import level_key

_ERRORS = "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #NV #WERT! #VALEUR!"
_NOTHING = "NA na N/A n/a N/a N.A. n.a. <NA> NaN nan NAN NaT NULL null Null \\N ? ."
MISSING = frozenset(["", *_NOTHING.split(), *_ERRORS.split()])
"""Missing in any column."""
DASHES = frozenset(["-", "--", "---", "–", "—"])
_MISSING_NUMBER = {"none", "nil", "missing", "n.a", "n.d.", "nd", "k.a.", "..", "...", "-nan"}
_MISSING_NUMBER |= DASHES | {word.casefold() for word in MISSING}

# NFKC would do this too, but it also reads 10² as 102.
_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: "-", 0x2019: "'"}
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\0\x1a\ufeff\u200b]")
_TWO_QUOTATIONS = re.compile(r"\w'[^\w'][^']*(?<!\w)'\w")

_CURRENCY = r"(?:[A-Z]{1,2})?\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_NUMBER = re.compile(
    rf"(?P<sign>[-+–])? ?(?P<before>{_CURRENCY})? ?(?P<inner>-)?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?)(?:[eE](?P<exponent>[-+]?[0-9]{1,4}))?"
    rf"(?P<trailing>-)? ?(?P<after>{_CURRENCY}|%|°?[^\W\d_]{{1,8}}(?:/[^\W\d_]{{1,4}}2?)?|°)?"
)
_DIGITS = {
    ".": re.compile(r"([1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3}|\d*)(\.\d*)?"),
    ",": re.compile(r"([1-9]\d{0,2}([. ']\d{3})+|\d*)(,\d*)?"),
}
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(?:,?[ T]\d\d?:\d\d.*)?"
YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(?:\d{{4}}|\d\d){_TIME}")
_DATE = re.compile(
    rf"{YEAR_LAST.pattern}|(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?\.?[- ]{_MONTH}[- ]\d\d(?:\d\d)?"
    rf"|{_MONTH} \d\d?,? \d{{4}}){_TIME}",
    re.IGNORECASE,
)


class Number(NamedTuple):
    values: dict[str, float]
    """Its value under each decimal mark that it can be read with."""
    unit: str = ""

    @property
    def doubtful(self) -> bool:
        """Like 1,234: a thousand, or about one."""
        return len(set(self.values.values())) > 1

    @property
    def surely_a_number(self) -> bool:
        """It has no unit but a percent or currency sign, so it cannot be a code such as 3B."""
        return self.unit in ("", "%") or re.fullmatch(_CURRENCY, self.unit) is not None


def tidy(text: str) -> str:
    """The text without what nobody sees: outer and repeated spaces, split accents, NULs.

    Quotes around the whole text go too. Those of 'a' or 'b' are not around the whole.
    """
    text = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())
    if len(text) < 2 or text[0] != text[-1]:
        return text
    # A quote that follows a space is not one to Arrow's parser.
    if text[0] == '"' and text.count('"') == 2:
        return text[1:-1].strip()
    if text[0] == "'" and not _TWO_QUOTATIONS.search(text):
        return text[1:-1].replace("''", "'").replace("\\'", "'").strip()
    return text


def cell_key(text: str, keep_case: bool = False) -> str:
    """`level_key`, which in a file also overlooks wide letters, a final period and 1,0 for 1."""
    key = level_key(tidy(text).translate(_PLAIN_FORMS), keep_case)
    return re.sub(r"^(-?\d+),0$|(?<=\w)\.$", r"\1", key)


def name_key(name: str) -> str:
    """What the spellings of one column's name have in common."""
    return re.sub(r"[ _]", "", cell_key(name))


def is_missing_number(text: str) -> bool:
    return text.casefold() in _MISSING_NUMBER


def is_date(text: str) -> bool:
    return _DATE.fullmatch(text) is not None


def number(text: str) -> Number | None:
    """The number in a tidy cell, however it is spelled. A percentage becomes a fraction."""
    text = text if text.isascii() else text.translate(_PLAIN_FORMS)
    bracketed = text.startswith("(") and text.endswith(")")
    found = _NUMBER.fullmatch(text[1:-1] if bracketed else text)
    if not found:
        return Number(dict.fromkeys(".,", float(text))) if _INFINITY.fullmatch(text) else None
    minuses = bracketed + sum(found[at] in ("-", "–") for at in ("sign", "inner", "trailing"))
    if minuses > 1 or (found["before"] and found["after"]):
        return None
    unit = found["before"] or found["after"] or ""
    exponent = int(found["exponent"] or 0) - 2 * (unit == "%")
    values = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(found["digits"]):
            digits = re.sub(f"[^0-9{mark}]", "", found["digits"]).replace(mark, ".")
            values[mark] = float(f"{'-' * minuses}{digits}e{exponent}")
    return Number(values, unit) if values else None


def is_value(text: str) -> bool:
    """A number or a date, which a column's name seldom is."""
    found = number(text)
    return found.surely_a_number if found else is_date(text)


def most(flags: Iterable[object]) -> bool:
    """Whether more than half are true."""
    return sum(1 if flag else -1 for flag in flags) > 0
