"""Likelihood-ratio tests."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from jaxlogreg.hints import Data, Formula
from jaxlogreg.inference import nesting, refits
from jaxlogreg.inference.refits import penalised_loglik
from jaxlogreg.output.text import counted
from jaxlogreg.results.quantities import Results
from jaxlogreg.status import FitWarning

_SAME_LOGLIK = 1e-6  # converged log-likelihoods that should be equal are within this share


class LikelihoodRatio(NamedTuple):
    """Numbers for one pair of fits, and arrays for batches."""

    statistic: Any
    df: Any
    p_value: Any


def likelihood_ratio_test(
    first: "Results | Data | Formula",
    second: "Results | Data | None" = None,
    *,
    drop: Sequence[str] | str | None = None,
    nested: bool = False,
    **options: object,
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
        df = np.atleast_1d(large.rank - small.rank)
    else:
        if nested:
            raise ValueError("nested goes with two fits, not with data")
        data = refits.read(first, second, options, refused=refits.NOT_FOR_RATIOS)
        names = [drop] if isinstance(drop, str) else list(drop or [])
        fixed = nesting.dropped_coefficients(data.about, names)
        large = refits.fit_once(data, options)
        refuse_penalised(large)
        # A redundant column can stand in for a dropped one, unless the penalty needs it gone.
        aliased = large.estimates.aliased * large.about.firth
        small = refits.restricted(data.rows(), large.about, aliased, fixed, 0.0, options)
        df = (~aliased[:, fixed]).sum(1) if large.about.firth else large.rank - small.rank
    top = penalised_loglik(large)
    gain = top - penalised_loglik(small)
    if (gain < -_SAME_LOGLIK * (1 + abs(top))).any() and not large.about.firth:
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
    return LikelihoodRatio(*(a if large.is_batch else a.item() for a in result))


def _ordered(first: Results, second: object) -> tuple[Results, Results]:
    """The smaller model and the larger, if a likelihood ratio can compare them."""
    if not isinstance(second, Results) or np.shape(first.n_obs) != np.shape(second.n_obs):
        raise ValueError("pass two fits, or two batches of the same size")
    groups = [getattr(fit, "groups", None) for fit in (first, second)]
    keys = [each.to_numpy(object).tolist() for each in groups if each is not None]
    if keys[1:] and keys[0] != keys[1]:
        raise ValueError("the two batches have different groups, or have them in another order")
    ours, theirs = first.about.outcome.name, second.about.outcome.name
    if len({ours, theirs} - {"y"}) > 1:  # "y" stands in for the name that an array lacks
        raise ValueError(f"the two models have different outcomes, {ours!r} and {theirs!r}")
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
    pairs = ([getattr(fit.estimates, name)[known] for fit in (first, second)] for name in same)
    if first.about.family != second.about.family:
        raise ValueError("the two models have different losses, so neither is nested in the other")
    if not all(np.allclose(a, b, _SAME_LOGLIK) for a, b in pairs):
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
