"""Says what is wrong with a derivative.

An explanation is a formula. It is offered only if it reproduces every entry of the user's result
at every unsaturated point, to rounding, so a bug that merely resembles a known one is unexplained.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from jaxlogreg.checks import mistakes
from jaxlogreg.checks.data import TITLES, curvature, penalty_part, row_terms, summed
from jaxlogreg.checks.mistakes import Finding, Mistake
from jaxlogreg.checks.points import Zone
from jaxlogreg.checks.reference import RecognisedCost, Reference, Trial
from jaxlogreg.checks.rounding import drift, precision

UNEXPLAINED = Finding("unexplained", "The difference is unexplained: no known mistake gives it.")
CLEAR = 100
"""An error within this many allowances could be absorbed by any formula with a free constant."""
SLACK = 4  # a formula with a fitted constant also carries the error of that fit


class PenaltyGuess(NamedTuple):
    """A guess at the penalty's term, at each point."""

    values: np.ndarray
    free: bool
    """Whether a multiple of it is to be fitted."""
    faults: Callable[[float], Iterable[str]]
    """What is wrong with the penalty, given that multiple."""


def diagnose(reference: Reference, trials: list[Trial], eps: float) -> list[Finding]:
    unsaturated = (Zone.GENTLE, Zone.WIDE)
    usable = [t for t in trials if t.site.decides and t.point.zone in unsaturated and t.is_finite]
    if len(usable) < 2:
        return [UNEXPLAINED]
    evidence = _Evidence(reference, usable, eps)
    return evidence.proportional() or evidence.formula() or evidence.asymmetry() or [UNEXPLAINED]


class _Evidence:
    """The user's results, stacked along a first axis of points."""

    def __init__(self, reference: Reference, usable: list[Trial], eps: float) -> None:
        self.reference, self.data, self.order = reference, reference.data, usable[0].got.ndim
        self.thetas = [trial.point.theta for trial in usable]
        self.logits = [self.data.logits(theta) for theta in self.thetas]
        self.got = np.array([trial.got for trial in usable])
        self.expected = np.array([trial.expected for trial in usable])
        self.loose = np.array([trial.allowed.loose for trial in usable])
        self.clear = (abs(self.got - self.expected) > CLEAR * self.loose).any()
        errors = [precision(self.data, eps) + drift(self.data, t, eps).max() for t in self.thetas]
        relative = np.reshape(errors, (-1,) + (1,) * self.order)
        flat = reference.size * summed(self.data.magnitudes, self.data.shares, self.order)
        self.row_noise, self.own_noise = self.loose + relative * flat, relative * abs(self.got)
        self.powers = self.data.X**self.order

    def proportional(self) -> list[Finding]:
        """A multiple of the right answer, whatever the cost."""
        if not self.clear:
            return []
        (factor,) = _least_squares([self.expected], self.got, self.loose)
        misfit = abs(self.got - factor * self.expected)
        if factor and (misfit <= SLACK * abs(factor) * self.loose).all():
            return list(mistakes.factor_findings(factor, self.data, f"the {TITLES[self.order]}"))
        return []

    def asymmetry(self) -> list[Finding]:
        if self.order == 1 or (abs(self.got - self.got.mT) <= SLACK * self._noise(1)).all():
            return []
        text = "The Hessian is asymmetric"
        right = (abs(self.got - self.expected) <= self.loose).all(0)
        for side, other, part in (("upper", "lower", np.triu), ("lower", "upper", np.tril)):
            kept = part(np.ones_like(right))
            if right[kept].all():
                fault = "has errors" if self.got[:, ~kept].any() else "is left at zero"
                text += f": its {side} triangle is right, and the {other} {fault}"
        return [Finding("asymmetric", text + ".")]

    def formula(self) -> list[Finding]:
        """The logistic formula with the fewest mistakes in its rows, factor and penalty."""
        data, model = self.data, self.reference.model
        if model is None:
            ours = [RecognisedCost(1, data.l2).derivative(data, t, self.order) for t in self.thetas]
            text = "It is right for `jlr.cost`, but the cost given is a different function."
            matches = (abs(self.got - ours) <= self._noise(1 / self.reference.size)).all()
            return [Finding("other_cost", text)] if matches else []
        if not self.clear or not self.got.any():
            return []
        penalties = list(self._penalties(model.l2))
        guesses = (None, *mistakes.row_mistakes(data, self.order, self._suspect_row()))
        explanations = (self._with_rows(mistake, model, penalties) for mistake in guesses)
        return min(filter(None, explanations), key=len, default=[])

    def _suspect_row(self) -> int:
        """The row whose h(1 − h) rises and falls from point to point most as the result does."""
        entry = _diagonals(self.got)[:, self.data.column_sizes.argmax(), None]
        rows = curvature(np.array(self.logits))
        misfit = abs(rows / rows.sum(0) - entry / entry.sum()).sum(0)
        return int(np.nan_to_num(misfit, nan=np.inf).argmin())

    def _with_rows(
        self, mistake: Mistake | None, model: RecognisedCost, penalties: list[PenaltyGuess]
    ) -> list[Finding]:
        data = self.data
        terms = [
            mistake.terms(z) if mistake else data.shares * row_terms(z, data.y, self.order)
            for z in self.logits
        ]
        # A Hessian's diagonal rules out nearly every guess, for 1/d of the work.
        diagonals = model.factor * (terms @ self.powers)
        whole = None
        for free, penalty in product((False, True), penalties):
            if self._fit(diagonals, free, penalty, whole=False) is None:
                continue
            if whole is None:
                whole = model.factor * np.array([summed(data.X, t, self.order) for t in terms])
            if fitted := self._fit(whole, free, penalty, whole=True):
                findings = [mistake.finding] if mistake else []
                if free:
                    findings += mistakes.factor_findings(fitted[0], data, "the sum over rows")
                return findings + [Finding("penalty", text) for text in penalty.faults(fitted[1])]
        return []

    def _fit(
        self, loss: np.ndarray, free: bool, penalty: PenaltyGuess, whole: bool
    ) -> tuple[float, float] | None:
        """The multiples of the loss's and penalty's terms that give the user's result, if any."""
        view: Callable[[np.ndarray], np.ndarray] = np.asarray if whole else _diagonals
        got, parts = view(self.got), [loss, view(penalty.values)]
        multiples, fitted = np.ones(2), np.array([free, penalty.free])
        if not np.isfinite(loss).all():
            return None
        if fitted.any():
            fixed = sum(part for part, f in zip(parts, fitted, strict=True) if not f)
            columns = [part for part, f in zip(parts, fitted, strict=True) if f]
            multiples[fitted] = _least_squares(columns, got - fixed, self._noise(1, view))
        noise = self._noise(abs(multiples[0]), view)
        parts = [multiple * part for multiple, part in zip(multiples, parts, strict=True)]
        if not (abs(got - sum(parts)) <= SLACK * noise).all():
            return None
        # A fitted term that explains nothing is not a finding.
        idle = [not (abs(part) > CLEAR * noise).any() for part in parts]
        if whole and (idle[0] and free or idle[1] and penalty.free):
            return None
        return multiples[0], multiples[1]

    def _penalties(self, l2: np.ndarray) -> Iterator[PenaltyGuess]:
        def at_points(l2: np.ndarray) -> np.ndarray:
            return np.array([penalty_part(l2, theta, self.order) for theta in self.thetas])

        def visible(l2: np.ndarray) -> np.ndarray:
            return (abs(_diagonals(at_points(l2))) > CLEAR * _diagonals(self.loose)).any(0)

        def faults(found: np.ndarray) -> Iterator[str]:
            # Beside a column as large as a timestamp, a penalty leaves no trace to speak of.
            seen = visible(found) | visible(l2)
            wanted = np.where(visible(found - l2), l2, found)
            return mistakes.penalty_faults(found * seen, wanted * seen, self.data)

        def shaped(shape: np.ndarray, free: bool) -> PenaltyGuess:
            return PenaltyGuess(at_points(shape), free, lambda multiple: faults(multiple * shape))

        def misplaced(values: np.ndarray, how: str) -> PenaltyGuess:
            text = f"The penalty is misplaced: {how}."
            return PenaltyGuess(np.broadcast_to(values, self.got.shape), False, lambda _: [text])

        yield PenaltyGuess(at_points(l2), False, lambda _: [])
        everywhere = np.ones(self.data.d)
        spares_first = 1.0 * (np.arange(self.data.d) > 0)
        spares_intercept = 1.0 * (np.ptp(self.data.X, axis=0) > 0)
        if l2.any():
            yield shaped(0 * l2, False)
            if self.order == 1:
                yield misplaced(l2, "l2 is added, where l2·θ belongs")
            else:
                yield misplaced(l2, "l2 is added to every row, not just to the diagonal")
                yield misplaced(np.full(1, l2.max()), "l2 is added to every entry")
            for shape in (l2, l2 * spares_first, l2 * spares_intercept, spares_first[::-1]):
                yield shaped(shape, True)
        for shape in (everywhere, spares_first, spares_intercept):
            yield shaped(shape, True)

    def _noise(self, multiple: float, view: Callable[..., np.ndarray] = np.asarray) -> np.ndarray:
        """The rounding error of a wrong formula, whose terms may exceed the right ones."""
        return multiple * view(self.row_noise) + view(self.own_noise)


def _diagonals(stack: np.ndarray) -> np.ndarray:
    return stack if stack.ndim == 2 else np.diagonal(stack, axis1=1, axis2=2)


def _least_squares(columns: list[np.ndarray], target: np.ndarray, noise: np.ndarray) -> np.ndarray:
    used = noise > 0
    design = np.column_stack([column[used] / noise[used] for column in columns])
    sizes = abs(design).max(0, initial=1e-300)  # never zero, as it divides
    design, target = design / sizes, target[used] / noise[used]
    if not (np.isfinite(design).all() and np.isfinite(target).all()):
        return np.zeros(len(columns))
    return np.linalg.lstsq(design, target)[0] / sizes
