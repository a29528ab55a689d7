"""Profile-likelihood intervals."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jaxlogreg.fitting import batches
from jaxlogreg.fitting.batches import Ragged, Stack
from jaxlogreg.fitting.many import fit_batch, read_batch, warn_of_trouble
from jaxlogreg.inference import common
from jaxlogreg.inference.likelihood import height, refuse_penalised, restricted
from jaxlogreg.inputs import convert
from jaxlogreg.output.progress import progress
from jaxlogreg.output.text import counted
from jaxlogreg.results import summary
from jaxlogreg.results.fits import Fits
from jaxlogreg.sources.rows import Rows
from jaxlogreg.status import FitWarning, Status

_MOST_TRIALS = 80
_FURTHEST = 2.0**16
"""An endpoint that is not found within this many first steps is taken as infinite."""


def profile_intervals(X: Any, y: Any = None, level: float = 0.95, **options: Any) -> np.ndarray:
    """Profile-likelihood intervals, shaped (coefficients, 2) like `conf_int`.

    Takes (X, y), (formula, data) or `fit_many`'s input, which adds a leading axis, and the options
    of `fit`. A separated coefficient's interval is open on one side or both.
    """
    quantile = summary.normal_quantile(level)
    y = convert.second(y, options.pop("data", None))
    common.refuse(options, ("cluster", "init", "dtype", "weight_kind"))
    per_row: Any = (y, options.get("weights"), options.get("offset"))
    single = convert.is_formula(X) or not (
        batches.is_ragged(X)
        or np.ndim(X) == 3
        or any(np.shape(a)[1:] not in ((), (1,)) for a in per_row)
    )
    batch: Stack | Ragged
    if single:
        data = common.read(X, y, options)
        batch, about = Stack(data.rows(), 1), data.about
    else:
        weights, offset, event = (
            options.pop(name, None) for name in ("weights", "offset", "event")
        )
        batch, about = read_batch(
            X, y, weights, offset, None, event, options.pop("intercept", True)
        )
    fits = fit_batch(batch, about, options, null_fit=False)
    refuse_penalised(fits)
    hint = "fit on the same data says why." if single else "fit_many gives each one's status."
    warn_of_trouble(fits.status, "fits", hint)
    ends = np.full((*fits.coef.shape, 2), np.nan)
    with progress(fits.coef.size, "interval") as advance, np.errstate(all="ignore"):
        for places, rows in batch.portions():
            for j in range(len(fits.names)):
                profile = _Profile(rows, fits[places], j, quantile, options)
                ends[places, j] = np.stack([profile.endpoint(side) for side in (-1, 1)], axis=1)
                advance(len(rows.y))
    wanted = (fits.status < Status.NOT_CONVERGED)[:, None] & _identified(fits)
    if lost := int(np.isnan(ends[wanted]).sum()):
        warnings.warn(
            f"{counted(lost, 'endpoint')} could not be found, and NaN stands there",
            FitWarning,
            stacklevel=2,
        )
    return ends[0] if single else ends


def _identified(fits: Fits) -> np.ndarray:
    """The coefficients that were not dropped, and mean what their names say."""
    return (fits.estimates.aliased == 0) & ~fits.estimates.entangled(fits.about.categorical)


class _Profile:
    """One coefficient's profile in a batch, as the root of twice the fall in likelihood."""

    def __init__(
        self, rows: Rows, fits: Fits, j: int, quantile: float, options: dict[str, Any]
    ) -> None:
        self.rows, self.fits, self.j, self.quantile, self.options = rows, fits, j, quantile, options
        out = fits.estimates
        self.top, self.direction = height(fits), out.direction[:, j]
        self.open = np.isfinite(self.top) & _identified(fits)[:, j]
        column = (
            rows.X[..., j - fits.about.intercept] if j >= fits.about.intercept else np.ones((1, 1))
        )
        spread = np.where(
            np.ptp(column * 1.0, axis=1) > 0, np.ptp(column * 1.0, axis=1), abs(column[:, 0])
        )
        self.unit = np.where(
            np.isfinite(fits.stderr[:, j]), quantile * fits.stderr[:, j], 1 / spread
        )
        # Inside the interval: the estimate, or a point far enough along the separating direction.
        self.inside, self.depth = out.finite_part[:, j].copy(), np.full(len(fits), -quantile)
        going, stride = np.flatnonzero(self.open & (self.direction != 0)), 0.0
        while len(going) and stride < _FURTHEST * 2**30:
            self.inside[going] += np.sign(self.direction[going]) * self.unit[going] * stride
            self.depth[going] = self.excess(going, self.inside[going])
            going, stride = going[self.depth[going] >= 0], max(2 * stride, 1)
        self.open &= self.depth < 0
        self.unit = np.where(
            self.direction != 0, np.maximum(self.unit, abs(self.inside)), self.unit
        )

    def excess(self, which: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Negative inside the interval, and close to linear in the coefficient."""
        out, about = self.fits.estimates, self.fits.about
        refit = partial(
            restricted,
            self.rows.take(which),
            about,
            out.aliased[which],
            [self.j],
            values,
            self.options,
        )
        refits = [refit()]
        if about.firth:
            # There may be several peaks. Also follow the one that the last point inside was on.
            last = self.last[which]
            refits += [
                refit(last),
                refit(last * np.nan_to_num(np.clip(values / last[:, self.j], 0, 4))[:, None]),
            ]
        heights = np.array([height(fits) for fits in refits])
        best = np.fmax.reduce(heights)
        if about.firth:
            peaks = np.array([fits.estimates.finite_part for fits in refits])
            peak = peaks[np.nan_to_num(heights, nan=-np.inf).argmax(0), np.arange(len(which))]
            inside = 2 * (self.top[which] - best) < self.quantile**2
            self.last[which[inside]] = np.insert(peak[:, :-1], self.j, values, axis=1)[inside]
        return np.sqrt(2 * np.maximum(self.top[which] - best, 0)) - self.quantile

    def endpoint(self, side: int) -> np.ndarray:
        ends = np.where(self.open & (self.direction * side > 0), side * np.inf, np.nan)
        which = np.flatnonzero(self.open & np.isnan(ends))
        self.last = self.fits.estimates.finite_part.copy()
        origin, unit = self.inside[which], side * self.unit[which]
        distance = _first_root(
            lambda k, t: self.excess(which[k], origin[k] + unit[k] * t), self.depth[which]
        )
        ends[which] = origin + unit * distance
        return ends


def _first_root(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], at_zero: np.ndarray
) -> np.ndarray:
    """Where each of some rising functions of t ≥ 0 reaches zero: secant steps in a bracket."""
    size = len(at_zero)
    low, high, roots = np.zeros(size), np.full(size, np.inf), np.full(size, np.nan)
    last, last_value, trial, going = np.zeros(size), at_zero.copy(), np.ones(size), np.arange(size)
    for _ in range(_MOST_TRIALS):
        if not len(going):
            break
        t, value = trial[going], function(going, trial[going])
        low[going], high[going] = (
            np.where(value < 0, t, low[going]),
            np.where(value < 0, high[going], t),
        )
        # A bracket that closes on a jump had its far end on a lower peak.
        high[going[(high[going] - low[going] < 1e-3 * t) & (value < -5e-3)]] = np.inf
        secant = t - value * (t - last[going]) / (value - last_value[going])
        ceiling = np.minimum(high[going], 4 * t)
        usable = (secant >= low[going]) & (secant <= ceiling)
        trial[going] = np.where(
            usable, secant, np.where(np.isinf(high[going]), 4 * t, (low[going] + high[going]) / 2)
        )
        found = usable & (abs(value) < 1e-7)
        unbounded = low[going] > _FURTHEST
        roots[going[found]], roots[going[unbounded]] = secant[found], np.inf
        last[going], last_value[going] = t, value
        going = going[~found & ~unbounded]
    return roots
