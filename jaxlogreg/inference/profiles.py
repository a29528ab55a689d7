"""Profile-likelihood intervals."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxlogreg.fitting.defaults import DEFAULT
from jaxlogreg.fitting.many import fit_batch, warn_of_trouble
from jaxlogreg.hints import Data, Formula
from jaxlogreg.inference import refits
from jaxlogreg.inference.likelihood import refuse_penalised
from jaxlogreg.inference.refits import penalised_loglik, restricted
from jaxlogreg.inputs import batches, convert
from jaxlogreg.inputs.batches import Ragged, Stack, read_batch
from jaxlogreg.output.progress import progress
from jaxlogreg.output.text import counted
from jaxlogreg.results.fits import Fits
from jaxlogreg.results.quantities import normal_quantile
from jaxlogreg.sources import Rows
from jaxlogreg.status import FitWarning, Status

_MOST_TRIALS = 80  # enough to grow to the furthest point, and then halve down to a root
_GROWTH = 4  # the most that one trial may multiply the last by
_FURTHEST = 2.0**16
"""An endpoint that is not found within this many first steps is taken as infinite."""
_FURTHEST_INSIDE = 2.0**46  # along a separating direction; float64 would soon lose a step of one
_FOUND = 1e-7  # a root is this close, in standard errors, before the last secant step
_NARROW, _JUMP = 1e-3, 5e-3  # in so narrow a bracket, a smooth profile changes by less than this


def profile_intervals(
    X: "Data | Formula", y: "Data | None" = None, level: float = 0.95, **options: object
) -> np.ndarray:
    """Profile-likelihood intervals, shaped (coefficients, 2) like `conf_int`.

    Takes (X, y), (formula, data) or `fit_many`'s input, which adds a leading axis, and the options
    of `fit`. A separated coefficient's interval is open on one side or both.
    """
    quantile = normal_quantile(level)
    y = convert.second(y, options.pop("data", None))
    refits.refuse(options, refits.NOT_FOR_RATIOS)
    single = convert.is_formula(X) or not _is_batch(X, y, options)
    batch: Stack | Ragged
    if single:
        data = refits.read(X, y, options)
        batch, about = Stack(data.rows(), 1), data.about
    else:
        columns = {"y": y} | {name: options.pop(name, None) for name in ("weights", "offset")}
        intercept = options.pop("intercept", DEFAULT.intercept)
        batch, about = read_batch(X, columns, options.pop("event", None), intercept)  # type: ignore[arg-type]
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
        message = f"{counted(lost, 'endpoint')} could not be found, and NaN stands there"
        warnings.warn(message, FitWarning, stacklevel=2)
    return ends[0] if single else ends


def _is_batch(X: Any, y: object, options: dict[str, Any]) -> bool:
    per_row: Any = (y, options.get("weights"), options.get("offset"))
    per_fit = (np.shape(values)[1:] not in ((), (1,)) for values in per_row)
    return batches.is_ragged(X) or np.ndim(X) == 3 or any(per_fit)


def _identified(fits: Fits) -> np.ndarray:
    """The coefficients that were not dropped, and mean what their names say."""
    return ~fits.estimates.aliased & ~fits.estimates.entangled(fits.about.categorical)


class _Profile:
    """One coefficient's profile in a batch, as the root of twice the fall in likelihood."""

    def __init__(
        self, rows: Rows, fits: Fits, j: int, quantile: float, options: dict[str, Any]
    ) -> None:
        self.rows, self.fits, self.j, self.quantile, self.options = rows, fits, j, quantile, options
        out = fits.estimates
        self.top, self.direction = penalised_loglik(fits), out.direction[:, j]
        self.open = np.isfinite(self.top) & _identified(fits)[:, j]
        """The fits that have an interval to look for."""
        feature, stderr = j - fits.about.intercept, fits.stderr[:, j]
        column = rows.X[..., feature] if feature >= 0 else np.ones((1, 1))
        spread = np.ptp(column * 1.0, axis=1)
        spread = np.where(spread > 0, spread, abs(column[:, 0]))
        self.unit = np.where(np.isfinite(stderr), quantile * stderr, 1 / spread)
        """The first step: half the Wald interval, or else a change of one in the logits."""
        # Inside the interval: the estimate, or a point far enough along the separating direction.
        self.inside, self.depth = out.finite_part[:, j].copy(), np.full(len(fits), -quantile)
        going, stride = np.flatnonzero(self.open & (self.direction != 0)), 0.0
        while len(going) and stride < _FURTHEST_INSIDE:
            self.inside[going] += np.sign(self.direction[going]) * self.unit[going] * stride
            self.depth[going] = self.excess(going, self.inside[going])
            going, stride = going[self.depth[going] >= 0], max(2 * stride, 1)
        self.open &= self.depth < 0
        self.unit = np.maximum(self.unit, np.where(self.direction != 0, abs(self.inside), 0))

    def excess(self, which: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Negative inside the interval, and close to linear in the coefficient."""
        about, aliased = self.fits.about, self.fits.estimates.aliased[which]
        starts: list[np.ndarray | None] = [None]
        if about.firth:
            # There may be several peaks. Also follow the one that the last point inside was on.
            last = self.last[which]
            ratio = np.nan_to_num(np.clip(values / last[:, self.j], 0, _GROWTH))
            starts += [last, last * ratio[:, None]]
        rows, fixed = self.rows.take(which), [self.j]
        tries = [restricted(rows, about, aliased, fixed, values, self.options, s) for s in starts]
        logliks = np.array([penalised_loglik(fits) for fits in tries])
        fall = self.top[which] - np.fmax.reduce(logliks)
        if about.firth:
            peaks = np.array([fits.estimates.finite_part for fits in tries])
            peak = peaks[np.nan_to_num(logliks, nan=-np.inf).argmax(0), np.arange(len(which))]
            inside = 2 * fall < self.quantile**2
            self.last[which[inside]] = np.insert(peak[:, :-1], self.j, values, axis=1)[inside]
        return np.sqrt(2 * np.maximum(fall, 0)) - self.quantile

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
        below = value < 0
        low[going[below]], high[going[~below]] = t[below], t[~below]
        # A bracket that closes on a jump had its far end on a lower peak.
        high[going[(high[going] - low[going] < _NARROW * t) & (value < -_JUMP)]] = np.inf
        secant = t - value * (t - last[going]) / (value - last_value[going])
        usable = (secant >= low[going]) & (secant <= np.minimum(high[going], _GROWTH * t))
        fallback = np.where(np.isinf(high[going]), _GROWTH * t, (low[going] + high[going]) / 2)
        trial[going] = np.where(usable, secant, fallback)
        found = usable & (abs(value) < _FOUND)
        unbounded = low[going] > _FURTHEST
        roots[going[found]], roots[going[unbounded]] = secant[found], np.inf
        last[going], last_value[going] = t, value
        going = going[~found & ~unbounded]
    return roots
