"""`check_derivatives`: tries each function at every point, and judges it and the cost."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxlogreg import analytic
from jaxlogreg.checks.data import TITLES, CheckData
from jaxlogreg.checks.diagnosis import diagnose
from jaxlogreg.checks.differences import affordable, along
from jaxlogreg.checks.functions import Cost, Function, WrongForm, described
from jaxlogreg.checks.mistakes import Finding
from jaxlogreg.checks.points import Zone
from jaxlogreg.checks.reference import Agreement, Reference, Site, Trial, try_at
from jaxlogreg.checks.report import (
    Check,
    DerivativeCheck,
    DerivativeReport,
    Entry,
    PointResult,
    ThirdOpinion,
)
from jaxlogreg.checks.rounding import EPS
from jaxlogreg.guards.forks import refuse_if_forked
from jaxlogreg.hints import Data
from jaxlogreg.output.text import listed

WORST_ENTRIES = 5
_SYMMETRIC = 1e-9  # mirrored entries this close differ only by rounding


def check_derivatives(
    X: Data,
    y: Data,
    gradient: Callable[..., Any] | None = None,
    hessian: Callable[..., Any] | None = None,
    cost: Callable[..., Any] | None = None,
    *,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    l2: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    seed: int = 0,
) -> DerivativeReport:
    """Compare a hand-written gradient, Hessian or both with autodiff, and say what is wrong.

    Args:
        X: an (n, d) array or a data frame of numbers, used as given: see `add_intercept`.
        y: n labels or proportions in [0, 1].
        gradient: a function (theta, X, y) in NumPy or JAX. It may return a column vector.
        hessian: likewise. If neither is given, `jaxlogreg.analytic` is checked.
        cost: the function (theta, X, y) that they are derivatives of, by default `jlr.cost`. If
            JAX cannot trace it, finite differences replace autodiff.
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
        data = CheckData(X, y, {"weights": weights, "offset": offset}, l2, names)
        given = {1: gradient, 2: hessian}
        functions = {order: Function(f, data, order) for order, f in given.items() if f is not None}
        reference = Reference(Cost(cost, data, max(functions)), np.random.default_rng(seed))
        checks = {order: _judge_function(f, reference) for order, f in functions.items()}
        verdict = _judge_cost(reference)
    return DerivativeReport(data.names, data.n, checks.get(1), checks.get(2), verdict)


def assert_derivatives(X: Data, y: Data, *args: Any, **options: Any) -> DerivativeReport:
    """`check_derivatives` for a test: raises AssertionError with the report unless it is ok."""
    __tracebackhide__ = True  # pytest then points at the caller
    report = check_derivatives(X, y, *args, **options)
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _judge_function(function: Function, reference: Reference) -> DerivativeCheck:
    trials = [try_at(function, reference, s) for s in reference.sites if s.derivatives]
    failed = [t for t in trials if t.agreement.fails]
    findings = list(_malfunctions(trials))
    if any(t.agreement is Agreement.WRONG for t in failed):
        findings += diagnose(reference, trials, max(function.eps, reference.cost.eps))
        # In a wrong formula, a difference at extreme logits need not come from rounding.
        for at, trial in enumerate(trials):
            if trial.agreement.is_excused and trial.is_finite:
                trials[at] = trial._replace(agreement=Agreement.UNRESOLVED)

    returned = [t for t in failed or trials if t.exception is None]
    shown = max(returned, key=_how_instructive, default=None)
    opinion = None
    if shown is not None and shown.is_finite:
        lower = [shown.site.derivatives[1].value] if function.order == 2 else []
        opinion = _third_opinion(reference, shown.site, [*lower, shown.got])
    return DerivativeCheck(
        findings=tuple(findings),
        notes=tuple(_notes(function, reference, trials, bool(findings))),
        third_opinion=opinion,
        points=tuple(map(_point_result, trials)),
        shown_at=shown.point.name if shown else None,
        errors=shown.errors if shown else None,
        worst=tuple(_worst_entries(shown, reference.data.names)) if shown and failed else (),
    )


def _judge_cost(reference: Reference) -> Check:
    findings, notes, opinion = [], [], None
    for order, title in enumerate(TITLES):
        names = [d.site.point.name for d in reference.disputes if len(d.autodiff) == order]
        if names and not order:
            findings.append(Finding("not_finite", f"The cost is not finite at {_quoted(names)}."))
        elif names:
            text = (
                f"Autodiff of the cost gives a wrong {title} at {_quoted(names)}: finite "
                "differences contradict it. Look for abs, maximum, where or clip at their "
                "corner, for stop_gradient, or for a custom derivative."
            )
            findings.append(Finding("autodiff", text))

    if dispute := next((d for d in reference.disputes if d.autodiff), None):
        opinion = _third_opinion(reference, dispute.site, dispute.autodiff)
        if affordable(reference.cost):
            notes.append("Finite differences replace autodiff there, and resolve fewer digits.")
    elif reference.cost.obstacle:
        notes.append(
            f"JAX cannot trace the cost ({reference.cost.obstacle}), so finite differences replace "
            "autodiff. They resolve fewer digits: write it with jax.numpy for the full check."
        )
    elif site := next((s for s in reference.sites[1:] if s.differences and s.derivatives), None):
        opinion = _third_opinion(reference, site, [D.value for D in site.derivatives.values()])
    if skipped := [site.point.name for site in reference.sites if not site.derivatives]:
        notes.append(f"It gives no derivatives to compare with at {_quoted(skipped)}.")
    return Check(tuple(findings), tuple(notes), opinion)


def _how_instructive(trial: Trial) -> tuple[bool, bool, float]:
    """Relative errors are largest at extreme logits, and least instructive there."""
    worst = np.nan_to_num(trial.errors, nan=np.inf).max()
    return trial.point.zone is Zone.GENTLE, bool(trial.point.theta.any()), worst


def _point_result(trial: Trial) -> PointResult:
    name, theta, _, logit = trial.point
    return PointResult(name, theta, logit, trial.agreement.value, float(trial.errors.max()))


def _malfunctions(trials: list[Trial]) -> Iterator[Finding]:
    """Faults that need no diagnosis."""
    # Overflow excuses nothing if it leaves no evidence for the formula.
    verified = any(t.is_finite and t.site.decides and t.point.theta.any() for t in trials)
    bad = [t for t in trials if not t.is_finite and (t.agreement.fails or not verified)]

    def where(group: list[Trial]) -> str:
        names = [t.point.name for t in group]
        return "At every point" if len(group) == len(trials) else f"At {_quoted(names)}"

    raised = [t for t in bad if t.exception is not None]
    if raised and (error := raised[0].exception) is not None:
        kind = "shape" if isinstance(error, WrongForm) else "exception"
        yield Finding(kind, f"{where(raised)} it {described(error)}.")
    if returned := [t for t in bad if t.exception is None]:
        what = "NaN" if np.isnan(returned[0].got).any() else "an infinite value"
        yield Finding("not_finite", f"{where(returned)} it returns {what}.")
    if not verified and not bad:
        yield Finding("unchecked", "It could not be checked: the cost gives too little to go on.")


def _notes(
    function: Function, reference: Reference, trials: list[Trial], failed: bool
) -> Iterator[str]:
    subject = "It" if reference.cost.is_default else "It, or the cost,"
    excuses = {
        Agreement.OVERFLOWS: "It overflows at extreme logits",
        Agreement.IMPRECISE: f"{subject} loses digits at extreme logits",
        Agreement.UNDECIDED: "It differs where the cost itself may overflow, clip or lose digits",
    }
    for agreement, text in excuses.items():
        if names := [t.point.name for t in trials if t.agreement is agreement]:
            yield f"{text} ({_quoted(names)}). That does not count against the formula."
    if max(function.eps, reference.cost.eps) > EPS:
        yield f"{subject} returns float32, so errors below about 1e-4 cannot be seen."
    if not failed:
        return
    if any(t.agreement is Agreement.AGREES and not t.point.theta.any() for t in trials):
        yield "It is right at θ = 0, so a check there alone would pass."
    if missing := [name for name in reference.data.given if name not in function.keywords]:
        yield f"It has no parameter for {listed(missing)}, so it was called without."


def _worst_entries(trial: Trial, names: tuple[str, ...]) -> Iterator[Entry]:
    got, expected, errors = trial.got, trial.expected, trial.errors
    faulty = ~(abs(got - expected) <= trial.allowed.loose)
    if got.ndim == 2:  # a symmetric pair is listed once
        faulty &= ~np.tril(faulty.T & np.isclose(got, got.T, rtol=_SYMMETRIC, atol=0), -1)
    wrong = np.argwhere(faulty)
    ranking = np.argsort(-np.nan_to_num(errors[tuple(wrong.T)], nan=np.inf), kind="stable")
    for index in map(tuple, wrong[ranking[:WORST_ENTRIES]]):
        labels = tuple(names[j] for j in index)
        yield Entry(labels, float(got[index]), float(expected[index]), float(errors[index]))


def _third_opinion(
    reference: Reference, site: Site, derivatives: list[np.ndarray]
) -> ThirdOpinion | None:
    """On the last of `derivatives`."""
    if not site.differences:
        return None
    taylor = site.taylor(reference.direction, derivatives)
    measured = float(site.differences[len(derivatives)].value)
    return ThirdOpinion(along(derivatives[-1], reference.direction), measured, taylor)


def _quoted(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
