"""One dataset, refitted many times with its design shared."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxlogreg.fitting.defaults import DEFAULT
from jaxlogreg.fitting.many import fit_batch
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.batches import Stack
from jaxlogreg.inputs.convert import Dataset
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.output.progress import progress
from jaxlogreg.results.fits import Fit, Fits
from jaxlogreg.results.quantities import Results
from jaxlogreg.sources import Rows
from jaxlogreg.status import Status

_SLAB = 2**22  # weights or labels that are drawn at a time
_DEFAULTS = {name: getattr(DEFAULT, name) for name in ("cov", "dtype", "history", "firth", "l2")}
"""An option that a method cannot honour may still be passed with its default."""
NOT_FOR_RATIOS = ("cluster", "init", "dtype", "weight_kind")
"""A likelihood ratio needs independent rows that weights count, models of two sizes and float64."""


def read(X: object, y: object, options: dict[str, Any], refused: tuple[str, ...] = ()) -> Dataset:
    """Take the data and the options that describe them from a verb's arguments, and check them."""
    refuse(options, refused)
    y = convert.second(y, options.pop("data", None))
    names = ("weights", "offset", "cluster", "event", "intercept")
    data = convert.dataset(X, y, **{name: options.pop(name) for name in names if name in options})
    convert.refuse_faults(data)
    X, y, weights, offset = (None if a is None else a[0] for a in data.rows()[:4])
    return data._replace(X=X, y=y, weights=weights, offset=offset)


def refuse(options: dict[str, Any], refused: tuple[str, ...]) -> None:
    """Take these options out, and raise if one was set. No method here uses errors or histories."""
    harmless = _DEFAULTS | {"weight_kind": "counts"}
    for name in ("cov", "history", *refused):
        value = options.pop(name, None)
        if value is None or (np.isscalar(value) and value == harmless.get(name)):
            continue
        if name == "weight_kind":
            raise ValueError(
                f"weight_kind={value!r} cannot be used here: this method rests on a likelihood"
                " ratio, which holds only for weights that are counts"
            )
        raise ValueError(f"{name} is an option of fit, but this method cannot take it into account")


def fit_once(data: Dataset, options: dict[str, Any]) -> Fit:
    return fit_batch(Stack(data.rows(), 1), data.about, options)[0]


def refit(
    data: Dataset, size: int, options: dict[str, Any], held: int = 0, **changed: np.ndarray
) -> Fits:
    """A batch on the shared design, with these fields of `Rows` replaced."""
    rows: Rows = data.rows()._replace(cluster=None, **changed)
    options = options | {"weight_kind": None}  # it changes only errors, which no refit needs
    return fit_batch(Stack(rows, size), data.about, options, held, null_fit=False)


def restricted(
    rows: Rows,
    about: ModelInfo,
    aliased: np.ndarray,
    fixed: Sequence[int],
    value: float | np.ndarray,
    options: dict[str, Any],
    start: np.ndarray | None = None,
) -> Fits:
    """Refit with these coefficients at `value`. Firth's penalty stays that of the whole design.

    Its cost is not convex, so `start` may give the other coefficients a start other than zero.
    """
    size, d = aliased.shape
    intercept = about.intercept and 0 not in fixed
    if aliased.any():
        columns = rows.columns(about.intercept) * (~aliased)[..., None]
    else:  # a shared design stays shared
        columns = Rows(rows.X, rows.y[: len(rows.X)]).columns(about.intercept)
    free = [j for j in range(intercept, d) if j not in fixed]
    values = np.zeros((size, len(fixed))) + np.reshape(value, (-1, 1))
    if about.firth:
        start = np.zeros((size, d)) if start is None else start
        options = options | {"init": np.hstack([start[:, :intercept], start[:, free], values])}
        rows, held = rows._replace(X=columns[:, [*free, *fixed]].mT), len(fixed)
    else:
        # With nothing left to fit, a column of zeros lets the loop report the likelihood.
        design = columns[:, free] if free or intercept else 0 * columns[:, :1]
        offset = np.vecmat(values, columns[:, fixed]) + (0 if rows.offset is None else rows.offset)
        rows, held = rows._replace(X=design.mT, offset=offset), 0
    about = ModelInfo.of_arrays(rows.width, intercept)
    return fit_batch(Stack(rows, size), about, options, held, null_fit=False)


def penalised_loglik(fits: Results) -> np.ndarray:
    """The log-likelihood that the fits maximised, with any Firth penalty. NaN if they did not."""
    out = fits.estimates
    reached = out.status < Status.NOT_CONVERGED
    return np.where(reached, -out.cost * out.n_obs if fits.about.firth else out.loglik, np.nan)


def slabs(total: int, data: Dataset) -> Iterator[slice]:
    """`total` replicates in runs of bounded memory, with a progress bar."""
    each = max(len(data.y), len(data.about.names) ** 2 // 8)  # its weights, or its covariance
    count = -(-total // max(_SLAB // each, 8))
    size = -(-total // count)
    with progress(total) as advance:
        for first in range(0, total, size):
            yield slice(first, min(first + size, total))
            advance(min(size, total - first))


def check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}")
