"""`check_derivatives` and `assert_derivatives`."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxlogreg import analytic, objective
from jaxlogreg.checks.autodiff import Cost
from jaxlogreg.checks.calls import Function
from jaxlogreg.checks.data import Data
from jaxlogreg.checks.reference import Reference
from jaxlogreg.checks.report import DerivativeReport
from jaxlogreg.checks.verdicts import judge_cost, judge_function
from jaxlogreg.guards.forks import refuse_if_forked


def check_derivatives(
    X: Any,
    y: Any,
    gradient: Callable[..., Any] | None = None,
    hessian: Callable[..., Any] | None = None,
    cost: Callable[..., Any] = objective.cost,
    *,
    weights: Any = None,
    offset: Any = None,
    l2: Any = None,
    names: Sequence[str] | None = None,
    seed: int = 0,
) -> DerivativeReport:
    """Compare a hand-written gradient, Hessian or both with autodiff, and say what is wrong.

    Args:
        X: an (n, d) array or a data frame of numbers, used as given: see `add_intercept`.
        y: n labels or proportions in [0, 1].
        gradient: a function (theta, X, y) in NumPy or JAX. It may return a column vector.
        hessian: likewise. If neither is given, `jaxlogreg.analytic` is checked.
        cost: the function (theta, X, y) that they are derivatives of. If JAX cannot trace it,
            finite differences replace autodiff.
        weights: how many times each row counts. Like `offset` and `l2`, it is passed by keyword,
            if given, to each function that has a parameter for it.
        offset: a known part of each row's logit.
        l2: one number for each coefficient, or one for all but the intercept, as in `fit`. The
            intercept is the first column of ones, if there is one.
        names: of the coefficients. By default a data frame's columns, or else θ[0], θ[1], ...
        seed: chooses the points.
    """
    refuse_if_forked()
    if gradient is None and hessian is None:
        gradient, hessian = analytic.gradient, analytic.hessian
    # Overflow is provoked on purpose, and reported.
    with jax.enable_x64(True), np.errstate(all="ignore"):
        data = Data(X, y, weights, offset, l2, names)
        functions = {
            order: Function(function, data, order)
            for order, function in ((1, gradient), (2, hessian))
            if function is not None
        }
        reference = Reference(Cost(cost, data, max(functions)), np.random.default_rng(seed))
        checks = {order: judge_function(f, reference) for order, f in functions.items()}
        return DerivativeReport(
            data.names, data.n, checks.get(1), checks.get(2), judge_cost(reference)
        )


def assert_derivatives(X: Any, y: Any, *args: Any, **options: Any) -> DerivativeReport:
    """`check_derivatives` for a test: raises AssertionError with the report unless it is ok."""
    __tracebackhide__ = True  # pytest then points at the caller
    report = check_derivatives(X, y, *args, **options)
    if not report.ok:
        raise AssertionError(str(report))
    return report
