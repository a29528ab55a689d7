"""One dataset, refitted many times with its design shared."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.fitting.batches import Stack
from jaxlogreg.fitting.many import fit_batch
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.convert import Dataset
from jaxlogreg.output.progress import progress
from jaxlogreg.results.fits import Fit, Fits
from jaxlogreg.sources.rows import Rows

_SLAB = 2**22  # weights or labels that are drawn at a time


def read(X: Any, y: Any, options: dict[str, Any], refused: tuple[str, ...] = ()) -> Dataset:
    """Take the data and the options that describe them from a verb's arguments, and check them."""
    refuse(options, refused)
    y = convert.second(y, options.pop("data", None))
    names = ("weights", "offset", "cluster", "event", "intercept")
    data = convert.dataset(X, y, **{name: options.pop(name) for name in names if name in options})
    convert.refuse_faults(data)
    X, y, weights, offset = (None if a is None else a[0] for a in data.rows()[:4])
    return data._replace(X=X, y=y, weights=weights, offset=offset)


def refuse(options: dict[str, Any], refused: tuple[str, ...]) -> None:
    """Errors and histories are never used here. A float32 likelihood is too coarse for a ratio."""
    harmless = {
        "cov": "classical",
        "dtype": "float64",
        "history": False,
        "firth": False,
        "l2": 0,
        "weight_kind": "counts",
    }
    for name in ("cov", "history", *refused):
        value = options.pop(name, None)
        if value is not None and not (np.isscalar(value) and value == harmless.get(name)):
            if name == "weight_kind":
                raise ValueError(
                    f"weight_kind={value!r} cannot be used here: this method rests on a likelihood"
                    " ratio, which holds only for weights that are counts"
                )
            raise ValueError(
                f"{name} is an option of fit, but this method cannot take it into account"
            )


def fit_once(data: Dataset, options: dict[str, Any]) -> Fit:
    return fit_batch(Stack(data.rows(), 1), data.about, options)[0]


def refit(
    data: Dataset, size: int, options: dict[str, Any], held: int = 0, **changed: np.ndarray
) -> Fits:
    """A batch on the shared design, with these fields of `Rows` replaced."""
    rows: Rows = data.rows()._replace(cluster=None, **changed)
    options = options | {"weight_kind": None}  # it changes only errors, which no refit needs
    return fit_batch(Stack(rows, size), data.about, options, held, null_fit=False)


def slabs(total: int, data: Dataset) -> Iterator[slice]:
    """`total` replicates in runs of bounded memory, with a progress bar."""
    each = max(len(data.y), len(data.about.names) ** 2 // 8)  # its weights, or its covariance
    count = -(-total // max(_SLAB // each, 8))
    size = -(-total // count)
    with progress(total) as advance:
        for first in range(0, total, size):
            yield slice(first, min(first + size, total))
            advance(min(size, total - first))


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}")


class Units(NamedTuple):
    """What resampling draws, shuffles or deals into folds."""

    data: Dataset
    counts: np.ndarray
    """How many units each row holds."""
    origin: np.ndarray
    """Each row's place in the data as given."""
    weight: Any = 1
    """Of one unit in each row."""


def as_units(data: Dataset, options: dict[str, Any]) -> Units:
    """With sampling weights a row is one unit. With counts, a proportion becomes two rows."""
    y = data.y.astype(float)
    weights = np.ones(len(y)) if data.weights is None else data.weights.astype(float)
    if options.get("weight_kind") == "sampling":
        return Units(data, (weights > 0).astype(np.int64), np.arange(len(y)), weights)
    counts = np.stack([weights * (1 - y), weights * y], axis=1)
    whole = counts.round()
    if (off := (abs(counts - whole) > 1e-6 + 1e-12 * weights[:, None]).any(1)).any():
        row = off.argmax()
        raise ValueError(
            "weights count repeats, so resampling needs whole numbers of events and non-events;"
            f" row {row if data.kept is None else np.flatnonzero(data.kept)[row]} has"
            f" {counts[row, 1]:.8g} and {counts[row, 0]:.8g}. For sampling weights, bootstrap and"
            ' cross_validate take weight_kind="sampling".'
        )
    rows, labels = np.nonzero(whole)
    if len(rows) != len(y) or (rows != np.arange(len(y))).any():
        data = data._replace(
            X=data.X[rows], offset=None if data.offset is None else data.offset[rows]
        )
    units = whole[rows, labels].astype(np.int64)
    return Units(data._replace(y=labels.astype(float), weights=units), units, rows)


def draw_without_replacement(
    random: np.random.Generator, units: np.ndarray, count: int
) -> np.ndarray:
    """How many of each row's units fall among `count` that are drawn from all of them."""
    total = int(units.sum())
    if total >= 10**9:
        raise ValueError(
            f"the weights add up to {total:,} units, and the limit for drawing from them is"
            " 1,000,000,000"
        )
    return random.multivariate_hypergeometric(
        units, count, method="count" if total < 20 * len(units) else "marginals"
    )
