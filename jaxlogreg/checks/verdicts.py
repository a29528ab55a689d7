"""Turns the comparisons at all points into a verdict on each function, and one on the cost."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxlogreg.checks.calls import EPS, Function, WrongForm, described
from jaxlogreg.checks.comparison import Comparison, Outcome, compare
from jaxlogreg.checks.data import TITLES
from jaxlogreg.checks.diagnosis import diagnose
from jaxlogreg.checks.differences import along
from jaxlogreg.checks.mistakes import Finding
from jaxlogreg.checks.points import Zone
from jaxlogreg.checks.reference import Reference, Site
from jaxlogreg.checks.report import Check, DerivativeCheck, Entry, PointResult, ThirdOpinion
from jaxlogreg.output.text import listed

WORST_ENTRIES = 5


def judge_function(function: Function, reference: Reference) -> DerivativeCheck:
    comparisons = [compare(function, reference, s) for s in reference.sites if s.derivatives]
    failed = [c for c in comparisons if c.outcome.fails]
    findings = list(_malfunctions(comparisons))
    if any(c.outcome is Outcome.WRONG for c in failed):
        findings += diagnose(reference, comparisons, max(function.eps, reference.cost.eps))
        # In a wrong formula, a difference at extreme logits need not come from rounding.
        comparisons = [
            replace(c, outcome=Outcome.UNRESOLVED) if c.outcome.is_excused and c.is_finite else c
            for c in comparisons
        ]

    # Relative errors are largest at extreme logits, and least instructive there.
    shown = max(
        (c for c in failed or comparisons if c.exception is None),
        key=lambda c: (
            c.site.point.zone is Zone.GENTLE,
            c.site.point.theta.any(),
            np.nan_to_num(c.errors, nan=np.inf).max(),
        ),
        default=None,
    )
    opinion = None
    if shown is not None and shown.is_finite:
        lower = [shown.site.derivatives[1].value] if function.order == 2 else []
        opinion = _third_opinion(reference, shown.site, [*lower, shown.got])
    return DerivativeCheck(
        findings=tuple(findings),
        notes=tuple(_notes(function, reference, comparisons, bool(findings))),
        third_opinion=opinion,
        points=tuple(
            PointResult(
                c.site.point.name,
                c.site.point.theta,
                c.site.point.reach,
                c.outcome.value,
                float(c.errors.max()),
            )
            for c in comparisons
        ),
        shown_at=shown.site.point.name if shown else None,
        errors=shown.errors if shown else None,
        worst=tuple(_worst_entries(shown, reference.data.names)) if shown and failed else (),
    )


def judge_cost(reference: Reference) -> Check:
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
        if reference.can_difference:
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


def _malfunctions(comparisons: list[Comparison]) -> Iterator[Finding]:
    """Faults that need no diagnosis."""
    # Overflow excuses nothing if it leaves no evidence for the formula.
    verified = any(c.is_finite and c.site.decides and c.site.point.theta.any() for c in comparisons)
    bad = [c for c in comparisons if not c.is_finite and (c.outcome.fails or not verified)]

    def where(group: list[Comparison]) -> str:
        names = [c.site.point.name for c in group]
        return "At every point" if len(group) == len(comparisons) else f"At {_quoted(names)}"

    raised = [c for c in bad if c.exception is not None]
    if raised and (error := raised[0].exception) is not None:
        kind = "shape" if isinstance(error, WrongForm) else "exception"
        yield Finding(kind, f"{where(raised)} it {described(error)}.")
    if returned := [c for c in bad if c.exception is None]:
        what = "NaN" if np.isnan(returned[0].got).any() else "an infinite value"
        yield Finding("not_finite", f"{where(returned)} it returns {what}.")
    if not verified and not bad:
        yield Finding("unchecked", "It could not be checked: the cost gives too little to go on.")


def _notes(
    function: Function, reference: Reference, comparisons: list[Comparison], failed: bool
) -> Iterator[str]:
    subject = "It" if reference.cost.is_ours else "It, or the cost,"
    for outcome, text in (
        (Outcome.OVERFLOWS, "It overflows at extreme logits"),
        (Outcome.IMPRECISE, f"{subject} loses digits at extreme logits"),
        (Outcome.UNDECIDED, "It differs where the cost itself may overflow, clip or lose digits"),
    ):
        if group := [c.site.point for c in comparisons if c.outcome is outcome]:
            names = _quoted([point.name for point in group])
            yield f"{text} ({names}). That does not count against the formula."
    if max(function.eps, reference.cost.eps) > EPS:
        yield f"{subject} returns float32, so errors below about 1e-4 cannot be seen."
    if not failed:
        return
    if any(c.outcome is Outcome.AGREES and not c.site.point.theta.any() for c in comparisons):
        yield "It is right at θ = 0, so a check there alone would pass."
    if missing := [name for name in reference.data.given if name not in function.keywords]:
        yield f"It has no parameter for {listed(missing)}, so it was called without."


def _worst_entries(comparison: Comparison, names: tuple[str, ...]) -> Iterator[Entry]:
    got, expected, errors = comparison.got, comparison.expected, comparison.errors
    faulty = ~(abs(got - expected) <= comparison.allowed.loose)
    if got.ndim == 2:  # a symmetric pair is listed once
        faulty &= ~np.tril(faulty.T & np.isclose(got, got.T, rtol=1e-9, atol=0), -1)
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
    taylor = site.around.taylor(reference.direction, derivatives)
    measured = float(site.differences[len(derivatives)].value)
    return ThirdOpinion(along(derivatives[-1], reference.direction), measured, taylor)


def _quoted(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
