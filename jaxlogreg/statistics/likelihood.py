"""Likelihood-ratio tests and profile intervals: refits with some coefficients held fixed."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from jaxlogreg import batches, inputs, summary
from jaxlogreg.about import About
from jaxlogreg.batches import Ragged, Stack
from jaxlogreg.engine.rows import Rows
from jaxlogreg.many import fit_batch, read_batch, warn_of_trouble
from jaxlogreg.progress import progress
from jaxlogreg.results import Fit, Fits, Results
from jaxlogreg.statistics import common
from jaxlogreg.status import Status

_MOST_TRIALS = 80
_FURTHEST = 2.0**16
"""An endpoint that is not found within this many first steps is taken as infinite."""


class LikelihoodRatio(NamedTuple):
    """Numbers for one pair of fits, and arrays for batches."""

    statistic: Any
    df: Any
    p_value: Any


def height(fits: Results) -> np.ndarray:
    """The log-likelihood that the fits maximised, with any Firth penalty. NaN if they did not."""
    out = fits.estimates
    reached = out.status < Status.NOT_CONVERGED
    return np.where(reached, -out.cost * out.n_obs if fits.about.firth else out.loglik, np.nan)


def restricted(
    rows: Rows,
    about: About,
    aliased: np.ndarray,
    fixed: Sequence[int],
    value: Any,
    options: dict[str, Any],
) -> Fits:
    """Refit with these coefficients at `value`. Firth's penalty stays that of the whole design."""
    size, d = aliased.shape
    intercept = about.intercept and 0 not in fixed
    columns = (
        rows.columns(about.intercept)
        if aliased.any() or len(rows.X) > 1
        else Rows(rows.X, rows.y[:1]).columns(about.intercept)
    )
    columns = columns * (aliased == 0)[..., None] if aliased.any() else columns
    free = [j for j in range(intercept, d) if j not in fixed]
    values = np.zeros((size, len(fixed))) + np.reshape(value, (-1, 1))
    if about.firth:
        design, init = (
            columns[:, [*free, *fixed]],
            np.hstack([np.zeros((size, d - len(fixed))), values]),
        )
        changed = rows._replace(X=design.mT)
        return fit_batch(
            Stack(changed, size),
            About.of_arrays(d - intercept, intercept),
            options | {"init": init},
            len(fixed),
            null_fit=False,
        )
    # With nothing left to fit, a column of zeros lets the loop report the likelihood.
    design = columns[:, free] if free or intercept else 0 * columns[:, :1]
    offset = np.vecmat(values, columns[:, fixed]) + (0 if rows.offset is None else rows.offset)
    changed = rows._replace(X=design.mT, offset=offset)
    return fit_batch(
        Stack(changed, size), About.of_arrays(design.shape[1], intercept), options, null_fit=False
    )


def likelihood_ratio_test(
    first: Any, second: Any, *, drop: Sequence[str] | str | None = None, **options: Any
) -> LikelihoodRatio:
    """Test a model against a smaller one nested in it.

    Pass two fits of the same rows, or two batches, in either order. Or pass (X, y) or
    (formula, data) with the names of the coefficients to `drop`, and the options of `fit`. Firth
    needs that form, so that both models keep the full one's penalty.
    """
    if isinstance(first, Results):
        if drop is not None or options:
            raise ValueError("drop and the options of fit go with data, not with two fits")
        small, large = _nested(first, second)
        gain, df = height(large) - height(small), np.atleast_1d(large.rank - small.rank)
    else:
        data = common.read(first, second, options, refused=("cluster", "init"))
        large = common.fit_once(data, options)
        _refuse_penalised(large)
        names = [drop] if isinstance(drop, str) else list(dict.fromkeys(drop or ()))
        if not names or not set(names) <= set(large.names):
            raise ValueError(f"drop must name some of the coefficients {large.names}")
        fixed = [large.names.index(name) for name in names]
        # A redundant column can stand in for a dropped one, unless the penalty needs it gone.
        aliased = large.estimates.aliased * large.about.firth
        small = restricted(data.rows(), large.about, aliased, fixed, 0.0, options)
        gain = height(large) - height(small)
        df = (
            (aliased[:, fixed] == 0).sum(1)
            if large.about.firth
            else large.rank - (small.estimates.aliased == 0).sum(1)
        )
    if (gain < -1e-6 * (1 + abs(height(large)))).any() and not large.about.firth:
        raise ValueError("the smaller model fits better than the larger, so they are not nested")
    statistic = np.maximum(2 * gain, 0)
    result = statistic, df, np.where(df > 0, chdtrc(np.maximum(df, 1), statistic), np.nan)
    return (
        LikelihoodRatio(*(a.item() for a in result))
        if isinstance(large, Fit)
        else LikelihoodRatio(*result)
    )


def _nested(first: Results, second: Any) -> tuple[Results, Results]:
    if type(first) is not type(second) or np.shape(first.n_obs) != np.shape(second.n_obs):
        raise ValueError("pass two fits, or two batches of the same size")
    for fit in (first, second):
        _refuse_penalised(fit)
        if fit.about.firth:
            raise ValueError(
                "two Firth fits have different penalties: pass the data, with drop= and firth=True"
            )
    same = ["n_obs", "saturated_loglik"]
    same += ["null_loglik"] * (
        first.about.intercept == second.about.intercept
        and not (first.about.has_offset or second.about.has_offset)
    )
    known = ~np.isnan(first.estimates.n_obs + second.estimates.n_obs)
    alike = all(
        np.allclose(
            getattr(first.estimates, name)[known], getattr(second.estimates, name)[known], 1e-6
        )
        for name in same
    )
    if not alike or first.about.loss is not second.about.loss:
        raise ValueError(
            "the two models were not fitted to the same outcomes. Did one drop rows with missing"
            " values?"
        )
    if np.all(first.rank == second.rank):
        raise ValueError(
            "the two models have the same number of coefficients, so neither is nested in the other"
        )
    return (first, second) if np.sum(first.rank) < np.sum(second.rank) else (second, first)


def _refuse_penalised(fit: Results) -> None:
    if (fit.estimates.l2 > 0).any():
        raise ValueError("likelihood ratios do not hold for an l2 fit")


def profile_intervals(X: Any, y: Any, level: float = 0.95, **options: Any) -> np.ndarray:
    """Profile-likelihood intervals, shaped (coefficients, 2) like `conf_int`.

    Takes (X, y), (formula, data) or `fit_many`'s input, which adds a leading axis, and the options
    of `fit`. A separated coefficient's interval is open on one side or both.
    """
    quantile = summary.normal_quantile(level)
    single = inputs.is_formula(X) or not (
        batches.is_ragged(X) or np.ndim(X) == 3 or np.shape(y)[1:] not in ((), (1,))
    )
    batch: Stack | Ragged
    if single:
        data = common.read(X, y, options, refused=("cluster", "init"))
        batch, about = Stack(data.rows(), 1), data.about
    else:
        weights, offset, event = (
            options.pop(name, None) for name in ("weights", "offset", "event")
        )
        batch, about = read_batch(
            X, y, weights, offset, None, event, options.pop("intercept", True)
        )
    fits = fit_batch(batch, about, options, null_fit=False)
    _refuse_penalised(fits)
    warn_of_trouble(fits.status, "fits")
    ends = np.full((*fits.coef.shape, 2), np.nan)
    with progress(fits.coef.size, "interval") as advance, np.errstate(all="ignore"):
        for places, rows in batch.portions():
            for j in range(len(fits.names)):
                profile = _Profile(rows, fits[places], j, quantile, options)
                ends[places, j] = np.stack([profile.endpoint(side) for side in (-1, 1)], axis=1)
                advance(len(rows.y))
    return ends[0] if single else ends


class _Profile:
    """One coefficient's profile in a batch, as the root of twice the fall in likelihood."""

    def __init__(
        self, rows: Rows, fits: Fits, j: int, quantile: float, options: dict[str, Any]
    ) -> None:
        self.rows, self.fits, self.j, self.quantile, self.options = rows, fits, j, quantile, options
        out = fits.estimates
        self.top, self.direction = height(fits), out.direction[:, j]
        self.open = np.isfinite(self.top) & (out.aliased[:, j] == 0)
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
        aliased = self.fits.estimates.aliased[which]
        refits = restricted(
            self.rows.take(which), self.fits.about, aliased, [self.j], values, self.options
        )
        return np.sqrt(2 * np.maximum(self.top[which] - height(refits), 0)) - self.quantile

    def endpoint(self, side: int) -> np.ndarray:
        ends = np.where(self.open & (self.direction * side > 0), side * np.inf, np.nan)
        which = np.flatnonzero(self.open & np.isnan(ends))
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
        secant = t - value * (t - last[going]) / (value - last_value[going])
        ceiling = np.minimum(high[going], 4 * t)
        usable = (secant >= low[going]) & (secant <= ceiling)
        trial[going] = np.where(
            usable, secant, np.where(np.isinf(high[going]), 4 * t, (low[going] + high[going]) / 2)
        )
        found, unbounded = usable & (abs(value) < 1e-7), low[going] > _FURTHEST
        roots[going[found]], roots[going[unbounded]] = secant[found], np.inf
        last[going], last_value[going] = t, value
        going = going[~found & ~unbounded]
    return roots
