"""Likelihood-ratio tests, and refits with some coefficients held fixed."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from jaxlogreg.fitting.batches import Stack
from jaxlogreg.fitting.many import fit_batch
from jaxlogreg.inference import common, nesting
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.output.text import counted
from jaxlogreg.results.fits import Fit, Fits, Results
from jaxlogreg.sources.rows import Rows
from jaxlogreg.status import FitWarning, Status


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
    about: ModelInfo,
    aliased: np.ndarray,
    fixed: Sequence[int],
    value: Any,
    options: dict[str, Any],
    start: np.ndarray | None = None,
) -> Fits:
    """Refit with these coefficients at `value`. Firth's penalty stays that of the whole design.

    Its cost is not convex, so `start` may give the other coefficients a start other than zero.
    """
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
        start = np.zeros((size, d)) if start is None else start
        init = np.hstack([start[:, :intercept], start[:, free], values])
        batch = Stack(rows._replace(X=columns[:, [*free, *fixed]].mT), size)
        about = ModelInfo.of_arrays(d - intercept, intercept)
        return fit_batch(batch, about, options | {"init": init}, len(fixed), null_fit=False)
    # With nothing left to fit, a column of zeros lets the loop report the likelihood.
    design = columns[:, free] if free or intercept else 0 * columns[:, :1]
    offset = np.vecmat(values, columns[:, fixed]) + (0 if rows.offset is None else rows.offset)
    changed = rows._replace(X=design.mT, offset=offset)
    return fit_batch(
        Stack(changed, size),
        ModelInfo.of_arrays(design.shape[1], intercept),
        options,
        null_fit=False,
    )


def likelihood_ratio_test(
    first: Any,
    second: Any = None,
    *,
    drop: Sequence[str] | str | None = None,
    nested: bool = False,
    **options: Any,
) -> LikelihoodRatio:
    """Test a model against a smaller one nested in it.

    Pass two fits of the same rows, or two batches, in either order. Or pass (X, y) or
    (formula, data) with the names of the coefficients to `drop`, and the options of `fit`. Firth
    needs that form, so that both models keep the full one's penalty.

    Two fits must share the smaller one's columns, unless `nested` vouches for them.
    """
    if isinstance(first, Results):
        if drop is not None or options:
            raise ValueError("drop and the options of fit go with data, not with two fits")
        small, large = _ordered(first, second)
        if not nested:
            nesting.check_nested(small.about, large.about)
        gain, df = height(large) - height(small), np.atleast_1d(large.rank - small.rank)
    else:
        if nested:
            raise ValueError("nested goes with two fits, not with data")
        data = common.read(
            first, second, options, refused=("cluster", "init", "dtype", "weight_kind")
        )
        fixed = nesting.dropped_coefficients(
            data.about, [drop] if isinstance(drop, str) else list(drop or [])
        )
        large = common.fit_once(data, options)
        refuse_penalised(large)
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
    doubts = {
        "a fit is NOT_CONVERGED or INVALID": np.isnan(gain),
        "other columns determine those that were dropped": df <= 0,
    }
    if untested := int(np.logical_or(*doubts.values()).sum()):
        why = ", or ".join(cause for cause, tests in doubts.items() if tests.any())
        warnings.warn(f"{counted(untested, 'test')} gave NaN: {why}.", FitWarning, stacklevel=2)
    statistic = np.maximum(2 * gain, 0)
    result = statistic, df, np.where(df > 0, chdtrc(np.maximum(df, 1), statistic), np.nan)
    return (
        LikelihoodRatio(*(a.item() for a in result))
        if isinstance(large, Fit)
        else LikelihoodRatio(*result)
    )


def _ordered(first: Results, second: Any) -> tuple[Results, Results]:
    """The smaller model and the larger, if a likelihood ratio can compare them."""
    if type(first) is not type(second) or np.shape(first.n_obs) != np.shape(second.n_obs):
        raise ValueError("pass two fits, or two batches of the same size")
    groups = [getattr(fit, "groups", None) for fit in (first, second)]
    keys = [each.to_numpy(object).tolist() for each in groups if each is not None]
    if keys[1:] and keys[0] != keys[1]:
        raise ValueError("the two batches have different groups, or have them in another order")
    if len({first.about.outcome.name, second.about.outcome.name} - {"y"}) > 1:
        raise ValueError(
            f"the two models have different outcomes, {first.about.outcome.name!r} and"
            f" {second.about.outcome.name!r}"
        )
    for fit in (first, second):
        refuse_penalised(fit)
        if fit.about.cov != "classical" or fit.about.dtype != "float64":
            raise ValueError(
                "likelihood ratios need float64 fits with classical errors and no sampling weights"
            )
        if fit.about.firth:
            raise ValueError(
                "two Firth fits have different penalties: pass the data, with drop= and firth=True"
            )
    same = ["n_obs", "saturated_loglik"]
    same += ["null_loglik"] * (first.about.intercept == second.about.intercept)
    known = ~np.isnan(first.estimates.n_obs + second.estimates.n_obs)
    alike = all(
        np.allclose(
            getattr(first.estimates, name)[known], getattr(second.estimates, name)[known], 1e-6
        )
        for name in same
    )
    if not alike or first.about.loss != second.about.loss:
        raise ValueError(
            "the two models were not fitted to the same outcomes, weights and offset. Did one"
            " drop rows with missing values?"
        )
    if np.all(first.rank == second.rank):
        raise ValueError(
            "the two models have the same number of coefficients, so neither is nested in the other"
        )
    return (first, second) if np.sum(first.rank) < np.sum(second.rank) else (second, first)


def refuse_penalised(fit: Results) -> None:
    if (fit.estimates.l2 > 0).any():
        raise ValueError("likelihood ratios do not hold for an l2 fit")
