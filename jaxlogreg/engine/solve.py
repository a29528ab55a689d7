"""From a source to finished estimates: the first look, the second where needed, and the totals."""

import numpy as np

from jaxlogreg.core.routes import Method
from jaxlogreg.engine.estimates import Estimates
from jaxlogreg.engine.first_look import first_look
from jaxlogreg.engine.plan import MOST_STEPS, Plan
from jaxlogreg.engine.rows import Totals
from jaxlogreg.engine.sandwich import sandwich
from jaxlogreg.engine.second_look import second_look
from jaxlogreg.engine.source import Source
from jaxlogreg.status import Status


def solve(source: Source, plan: Plan, l2: np.ndarray, init: np.ndarray | None) -> Estimates:
    """Fit every dataset of the source. `l2` is (B,) and `init` is (B, d)."""
    # Bad datasets turn into NaN on purpose, and leave with a status.
    with np.errstate(all="ignore"):
        totals = source.totals()
        penalties = np.zeros((source.size, plan.intercept + source.width))
        penalties[:, plan.intercept :] = l2[:, None]
        out = (plan.iterate or newton)(source, plan, totals, penalties, init)
        out.l2[:], out.saturated_loglik[:] = l2, totals.saturated_loglik
        if not plan.method.firth:
            penalty = np.vecdot(penalties * out.finite_part, out.finite_part) / 2
            out.loglik[:] = (penalty - out.cost) * out.n_obs
        if plan.cov != "classical":
            for fits in source.portions(np.arange(source.size)):
                out.finite_cov[fits] = sandwich(source.take(fits), plan, out.take(fits))
        if plan.with_null:
            out.null_loglik[:] = _null_loglik(source, plan, totals)
        return out


def _null_loglik(source: Source, plan: Plan, totals: Totals) -> np.ndarray:
    """Of the model with only the offset and, if the fit has one, the intercept."""
    if plan.logistic and not totals.offset_rows.any():
        if not plan.intercept:
            return totals.weight * np.log(0.5)
        counts = np.array([totals.events, totals.weight - totals.events])
        return np.where(counts > 0, counts * np.log(counts / totals.weight), 0).sum(0)
    steps = MOST_STEPS if plan.intercept else 0
    null = Plan(
        True,
        Method(plan.method.loss),
        np.float64,
        1e-6,
        1e-6,
        steps,
        shortcut=plan.logistic and plan.intercept,
    )
    return (
        -newton(source.bare(), null, totals, np.zeros((source.size, 1)), None).cost * totals.weight
    )


def newton(
    source: Source, plan: Plan, totals: Totals, l2: np.ndarray, init: np.ndarray | None
) -> Estimates:
    out = Estimates.blank(*l2.shape, plan.history)
    out.n_obs[:] = totals.weight
    if plan.method.firth:
        step = np.zeros(l2.shape)
        out.finite_part[:] = 0 if init is None else init
    else:
        step = first_look(source, plan, totals, l2, init, out)
    if out.status.any():
        out.status[~(totals.weight > 0)] = Status.INVALID
        doubtful = np.flatnonzero((out.status != Status.CONVERGED) & (totals.weight > 0))
        for fits in source.portions(doubtful):
            part = out.take(fits)
            second_look(source.take(fits), plan, l2[fits], step[fits], part)
            out.put(fits, part)
        out.withdraw()
    return out


def judge(source: Source, plan: Plan, totals: Totals, l2: np.ndarray, out: Estimates) -> Estimates:
    """Give another solver's last iterates their status: does our Newton step from there pass?"""
    ours = Plan(plan.intercept, Method(plan.method.loss), plan.dtype, plan.tol, plan.tol, 1)
    finite = np.isfinite(out.finite_part).all(1)
    check = newton(source, ours, totals, l2, np.where(finite[:, None], out.finite_part, 0))
    passed = finite & (check.status == Status.CONVERGED)
    out.status[:] = np.where(
        passed, Status.CONVERGED, np.maximum(check.status, Status.NOT_CONVERGED)
    )
    out.coef[:], out.finite_cov[:], out.n_obs[:] = out.finite_part, check.finite_cov, totals.weight
    out.withdraw()
    return out
