"""The units that resampling draws, shuffles or deals into folds: a row of weight 3 holds three."""

from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.inputs.convert import Dataset

_WHOLE = 1e-6  # weight × proportion is a count if this close to one, as proportions come rounded
_WHOLE_PER_UNIT = 1e-12  # and the product's own rounding error grows with the weight
_MOST_UNITS = 10**9  # NumPy's limit for drawing without replacement
_FEW_UNITS_A_ROW = 20  # below this, NumPy is quicker listing the units than drawing row by row


class Units(NamedTuple):
    data: Dataset
    counts: np.ndarray
    """How many units each row holds."""
    origin: np.ndarray
    """Each row's place in the data as given."""
    weight: np.ndarray | int = 1
    """Of one unit in each row."""


def as_units(data: Dataset, options: dict[str, Any]) -> Units:
    """With sampling weights a row is one unit. With counts, a proportion becomes two rows."""
    y = data.y.astype(float)
    weights = np.ones(len(y)) if data.weights is None else data.weights.astype(float)
    if options.get("weight_kind") == "sampling":
        return Units(data, (weights > 0).astype(np.int64), np.arange(len(y)), weights)
    counts = np.stack([weights * (1 - y), weights * y], axis=1)
    whole = counts.round()
    if (off := (abs(counts - whole) > _WHOLE + _WHOLE_PER_UNIT * weights[:, None]).any(1)).any():
        row = off.argmax()
        raise ValueError(
            "weights count repeats, so resampling needs whole numbers of events and non-events;"
            f" row {row if data.kept is None else np.flatnonzero(data.kept)[row]} has"
            f" {counts[row, 1]:.8g} and {counts[row, 0]:.8g}. For sampling weights, bootstrap and"
            ' cross_validate take weight_kind="sampling".'
        )
    rows, labels = np.nonzero(whole)
    if not np.array_equal(rows, np.arange(len(y))):
        offset = None if data.offset is None else data.offset[rows]
        data = data._replace(X=data.X[rows], offset=offset)
    units = whole[rows, labels].astype(np.int64)
    return Units(data._replace(y=labels.astype(float), weights=units), units, rows)


def draw_without_replacement(
    random: np.random.Generator, units: np.ndarray, count: int
) -> np.ndarray:
    """How many of each row's units fall among `count` that are drawn from all of them."""
    total = int(units.sum())
    if total >= _MOST_UNITS:
        raise ValueError(
            f"the weights add up to {total:,} units, and the limit for drawing from them is"
            f" {_MOST_UNITS:,}"
        )
    method: Any = "count" if total < _FEW_UNITS_A_ROW * len(units) else "marginals"
    return random.multivariate_hypergeometric(units, count, method=method)
