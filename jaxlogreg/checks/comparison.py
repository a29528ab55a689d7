"""One function against the reference, at one point."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from jaxlogreg.checks.calls import Function
from jaxlogreg.checks.points import Zone
from jaxlogreg.checks.reference import Reference, Site
from jaxlogreg.checks.rounding import Allowance, extreme_logit


class Outcome(StrEnum):
    AGREES = "ok"
    WRONG = "WRONG"
    NOT_FINITE = "NOT FINITE"
    BROKEN = "BROKEN"
    """An exception or a wrong shape."""
    OVERFLOWS = "overflows"
    IMPRECISE = "loses digits"
    UNDECIDED = "differs"
    """Where the cost is no surer than the formula."""
    UNRESOLVED = "unresolved"
    """A visible difference, but within the rounding error at this point."""

    @property
    def fails(self) -> bool:
        return self in (Outcome.WRONG, Outcome.NOT_FINITE, Outcome.BROKEN)

    @property
    def is_excused(self) -> bool:
        return self in (Outcome.OVERFLOWS, Outcome.IMPRECISE, Outcome.UNDECIDED)


@dataclass(frozen=True)
class Comparison:
    site: Site
    outcome: Outcome
    got: np.ndarray
    expected: np.ndarray
    allowed: Allowance
    exception: Exception | None

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.got).all())

    @property
    def errors(self) -> np.ndarray:
        """Each entry's error as a share of the sizes of its terms, so free of units."""
        difference = abs(self.got - self.expected)
        return np.where(difference == 0, 0, difference / self.allowed.scale)


def compare(function: Function, reference: Reference, site: Site) -> Comparison:
    expected, exception = site.derivatives[function.order].value, None
    try:
        got = function(site.point.theta)
    except Exception as error:
        got, exception = np.full_like(expected, np.nan), error
    allowed = reference.allowance(site, function.order, function.eps)
    difference = abs(got - expected)
    # Other losses, such as probit, saturate at far smaller logits than the logistic one.
    extreme = site.point.reach > extreme_logit(function.eps) or (
        reference.model is None and site.point.zone is not Zone.GENTLE
    )
    # Python's math module raises where NumPy returns inf or NaN.
    numerical = isinstance(exception, ArithmeticError) or type(exception) is ValueError

    if exception is not None and not (numerical and extreme):
        outcome = Outcome.BROKEN
    elif not np.isfinite(got).all():
        outcome = Outcome.OVERFLOWS if extreme else Outcome.NOT_FINITE
    elif (difference <= allowed.tight).all():
        visible = (difference > 1e-4 * allowed.scale).any()
        outcome = Outcome.UNRESOLVED if visible else Outcome.AGREES
    elif (difference <= allowed.loose).all():
        outcome = Outcome.IMPRECISE
    elif site.decides:
        outcome = Outcome.WRONG
    else:
        outcome = Outcome.OVERFLOWS if reference.cost.is_ours else Outcome.UNDECIDED
    return Comparison(site, outcome, got, expected, allowed, exception)
