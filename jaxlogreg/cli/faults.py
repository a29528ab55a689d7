"""Finds, in the file, the value that made the library refuse a fit.

The library counts rows from 0 and knows nothing of titles or blank lines. The search reads the
file again, so it runs only after a refusal.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import numpy as np

from jaxlogreg.cli.selection import Selection, as_frame
from jaxlogreg.guards.values import RULES
from jaxlogreg.inputs.levels import Level, level
from jaxlogreg.inputs.outcomes import LABEL_RULE, count_labels, stray_labels
from jaxlogreg.output.text import listed
from jaxlogreg.tables.options import FileError

if TYPE_CHECKING:
    from jaxlogreg.inputs.formulas import Framed

_MOST_LABELS = 1_000  # an outcome with more is a measurement, and counting on would fill memory


@contextmanager
def naming_the_line(selection: Selection, event: str | None) -> Iterator[None]:
    """Replaces the block's ValueError with one that names a line, if a value is at fault."""
    try:
        yield
    except FileError:
        raise
    except ValueError:
        fault = None
        with suppress(ValueError):  # such as a wrong formula, which the first error explains
            fault = _first_fault(selection, event)
        if fault:
            raise FileError(fault) from None
        raise


def _first_fault(selection: Selection, event: str | None) -> str | None:
    counts: Counter[Level] = Counter()
    for _, used in _parts(selection):
        if len(counts) <= _MOST_LABELS:
            counts += count_labels(used.y)
    labels = listed(repr(level(key)) for key, _ in counts.most_common(_MOST_LABELS))
    label_rule = f"the outcome {LABEL_RULE}" + f", but it has {labels}" * (len(counts) > 2)
    for rows, used in _parts(selection):
        stray = stray_labels(used.y, counts, event)
        checks = [(used.about.outcome.name, used.y, stray, label_rule)]
        numbers = [("X", *column) for column in zip(used.about.features, used.X.T, strict=True)]
        numbers += [(role, name, used.extras[role]) for role, name in selection.extras.items()]
        for role, name, values in numbers:
            # With groups, a bad number spoils only its own group's fit, and is no error.
            if role in RULES and not selection.by:
                valid, rule = RULES[role]
                checks.append((name, values, np.logical_not(valid(values)), rule))
        for name, values, bad, rule in checks:
            if bad.any():
                table, at = selection.table_of(name), bad.argmax()
                place = table.raw.place(int(rows[at]))
                return f"{table.path}: {name!r} is {level(values.item(at))!r} in {place}: {rule}"
    return None


def _parts(selection: Selection) -> Iterator[tuple[np.ndarray, "Framed"]]:
    """Each chunk as the fit would use it, after the places of its rows among the file's.

    The terms are computed, since log(x) is infinite where x is only 0.
    """
    from jaxlogreg.inputs.formulas import from_formula

    start, by = 0, tuple(selection.by)
    for chunk in selection.chunks():
        if len(chunk.drop_null()):
            with np.errstate(all="ignore"):
                used = from_formula(selection.model, as_frame(chunk), selection.extras, True, by)
            rows = np.arange(start, start + len(chunk))
            yield rows if used.kept is None else rows[used.kept], used
        start += len(chunk)
