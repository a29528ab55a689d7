"""The values that a row may hold, and the message for one that it may not."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxlogreg.hints import AnyArray


def is_label(y: AnyArray) -> AnyArray:
    return (y >= 0) & (y <= 1)


RULES: dict[str, tuple[Callable[[np.ndarray], AnyArray], str]] = {
    "X": (np.isfinite, "every value must be finite"),
    "y": (is_label, "labels must lie in [0, 1]"),
    "weights": (lambda w: (w >= 0) & (w < np.inf), "weights must be finite and not negative"),
    "offset": (np.isfinite, "every value must be finite"),
}


def bad_value(
    name: str, values: np.ndarray, row_number: Callable[[int], int] = int, names: Sequence[str] = ()
) -> str | None:
    """What is wrong with the first bad value of X, y, the weights or the offset, if there is one.

    `row_number` turns a place in `values` into the user's row. `names` are those of X's columns.
    """
    valid, rule = RULES[name]
    if (good := valid(values)).all():
        return None
    place = tuple(map(int, np.unravel_index(good.argmin(), good.shape)))
    value = "NaN" if np.isnan(float(values[place])) else values[place]
    column = f", column {place[1]} ({names[place[1]]!r})" if values.ndim == 2 else ""
    return f"{name} is {value} in row {row_number(place[0])}{column}: {rule}"
