"""Finds, in the file, the value that made the library refuse a fit.

The library counts rows from 0 and knows nothing of titles or blank lines. The search reads the
file again, so it runs only after a refusal.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from jaxlogreg.cli.selection import Selection, as_frame
from jaxlogreg.output.text import listed
from jaxlogreg.tables.options import FileError

_MOST_LABELS = 1_000


class _Part(NamedTuple):
    """The rows of one chunk that the fit would use."""

    rows: np.ndarray
    """Their places among the file's rows of data."""
    target: str
    y: np.ndarray
    numbers: list[tuple[str, np.ndarray]]
    """The name and values of each numeric feature, the offset and the weights."""


@contextmanager
def naming_the_line(selection: Selection, event: Any) -> Iterator[None]:
    """Replaces the block's ValueError with one that names a line, if a value is at fault."""
    try:
        yield
    except FileError:
        raise
    except ValueError:
        fault = None
        with suppress(ValueError):  # such as a wrong formula, which the first error explains
            # With groups, a bad number spoils only its own group's fit, and is no error.
            fault = _bad_label(selection, event) or (not selection.by and _bad_number(selection))
        if fault:
            raise FileError(fault) from None
        raise


def _bad_number(selection: Selection) -> str | None:
    for part in _parts(selection):
        for name, values in part.numbers:
            weights = name == selection.extras.get("weights")
            if (bad := ~np.isfinite(values) | (weights & (values < 0))).any():
                rule = "weights must be finite and not negative"
                return _describe(selection, part, name, values, bad) + (
                    rule if weights else "every value must be finite"
                )
    return None


def _bad_label(selection: Selection, event: Any) -> str | None:
    counts: Counter[Any] = Counter()
    for part in _parts(selection):
        if len(counts) <= _MOST_LABELS:
            counts.update(_folded(part.y).tolist())
    numbers = [label for label in counts if not isinstance(label, str)]
    if len(counts) <= 2 and np.isfinite(numbers).all():
        return None
    shares = sum(counts[label] for label in numbers if 0 <= label <= 1)
    proportions = event is None and 2 * shares > counts.total()
    two = [label for label, _ in counts.most_common() if label not in (np.inf, -np.inf)][:2]
    for part in _parts(selection):
        fits = (part.y >= 0) & (part.y <= 1) if proportions else np.isin(_folded(part.y), two)
        if not fits.all():
            labels = listed(repr(label) for label, _ in counts.most_common(_MOST_LABELS))
            return _describe(selection, part, part.target, part.y, ~fits) + (
                f"the outcome must have two values or be proportions in [0, 1], but it has {labels}"
            )
    return None


def _folded(y: np.ndarray) -> np.ndarray:
    """As the library compares labels."""
    if y.dtype.kind in "biuf":
        return y
    return np.array([str(label).strip().casefold() for label in y], object)


def _describe(
    selection: Selection, part: _Part, name: str, values: np.ndarray, bad: np.ndarray
) -> str:
    at = bad.argmax()
    table = selection.table_of(name)
    (value,) = values[at : at + 1].tolist()
    shown = repr(value).removesuffix(".0")
    return f"{table.path}: {name!r} is {shown} in {table.sheet.place(int(part.rows[at]))}: "


def _parts(selection: Selection) -> Iterator[_Part]:
    start = 0
    for chunk in selection.chunks():
        yield (
            _of_formula(selection, chunk) if selection.formula else _plain(selection, chunk, start)
        )
        start += len(chunk)


def _plain(selection: Selection, chunk: pa.Table, start: int) -> _Part:
    target, features = selection.model
    complete = np.ones(len(chunk), bool)
    for column in chunk.columns:
        complete &= column.is_valid().to_numpy()
    chunk = chunk.filter(complete)
    names = [*features, *(selection.extras.get(role) for role in ("weights", "offset"))]
    arrays = ((name, chunk[name].to_numpy()) for name in names if name)
    numbers = [(name, values) for name, values in arrays if values.dtype.kind in "if"]
    return _Part(start + np.flatnonzero(complete), target, chunk[target].to_numpy(), numbers)


def _of_formula(selection: Selection, whole: pa.Table) -> _Part:
    """The terms as computed, since log(x) is infinite where x is only 0."""
    from jaxlogreg.inputs.formulas import from_formula

    with np.errstate(all="ignore"):
        used = from_formula(
            selection.model, as_frame(whole), selection.extras, True, tuple(selection.by)
        )
    numbers = list(zip(used.about.features, used.X.T, strict=True))
    for role, name in selection.extras.items():
        if role != "cluster":
            numbers.append((name, used.extras[role]))
    rows = np.arange(len(whole)) if used.kept is None else np.flatnonzero(used.kept)
    return _Part(rows, used.about.outcome.name, np.asarray(used.y), numbers)
