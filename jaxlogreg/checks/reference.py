"""The derivatives to compare with, and how one function agrees with them at one point.

They are autodiff of the cost, once finite differences confirm it.
"""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from jaxlogreg.checks.data import TITLES, CheckData, penalty_part
from jaxlogreg.checks.differences import STEP, Measured, Surroundings, affordable, along
from jaxlogreg.checks.functions import Cost, Function
from jaxlogreg.checks.points import Point, Zone, choose_points
from jaxlogreg.checks.rounding import ABOVE_NOISE, Allowance, allowance, extreme_logit

_AUTODIFF_ERROR = 1e-9  # the share by which right autodiff may be off, as where terms cancel
_VISIBLE = 1e-4  # a user would notice an error of this share, even if rounding explains it
_TO_RECOGNISE = 2  # allowances: one for the cost's rounding, and one for the fitted model's
_TO_DECIDE = 0.5  # the cost may use up half of an allowance, which leaves half for the formula


class RecognisedCost(NamedTuple):
    """A cost that equals `factor` × the mean logistic loss + ½ Σ l2 θ²."""

    factor: float
    l2: np.ndarray

    def derivative(self, data: CheckData, theta: np.ndarray, order: int) -> np.ndarray:
        return self.factor * data.loss_part(theta, order) + penalty_part(self.l2, theta, order)


class Site(Surroundings):
    """What is known at one point."""

    def __init__(self, cost: Cost, point: Point, size: float) -> None:
        super().__init__(cost, point, size)
        self.derivatives: dict[int, Measured] = {}
        """Empty where the cost offers nothing to compare with."""
        self.differences: dict[int, Measured] = {}
        """Along `Reference.direction`."""
        self.decides = False
        """Whether the cost is sure enough here for a disagreement to count against a formula."""
        self._allowances: dict[tuple[int, float], Allowance] = {}

    def allowance(self, order: int, eps: float = 0.0) -> Allowance:
        """The error that a right formula of this precision may have here."""
        eps = max(eps, self.cost.eps)
        if (order, eps) not in self._allowances:
            (expected, error), theta = self.derivatives[order], self.point.theta
            scale, tight, loose = allowance(self.cost.data, theta, expected, self.size, eps)
            self._allowances[order, eps] = Allowance(scale, tight + error, loose + error)
        return self._allowances[order, eps]


class Dispute(NamedTuple):
    """A point where the cost's values contradict its autodiff."""

    site: Site
    autodiff: list[np.ndarray]
    """Up to the order at fault. Empty if the cost itself is not finite."""


class Reference:
    def __init__(self, cost: Cost, random: np.random.Generator) -> None:
        self.cost, self.data, self.orders = cost, cost.data, range(1, cost.highest + 1)
        if cost.obstacle and not affordable(cost):
            raise ValueError(
                f"JAX cannot trace cost ({cost.obstacle}), and X is too large to take its "
                f"{TITLES[cost.highest]} by finite differences. Write the cost with jax.numpy, or "
                "pass fewer rows and columns."
            )
        points = choose_points(cost, random)
        scales = np.sqrt(self.data.column_sizes**2 + self.data.l2)
        direction = random.normal(size=self.data.d) / scales
        self.direction = direction / self.data.largest_move(direction)
        gentle = [point for point in points if point.zone is Zone.GENTLE]
        gentle = [point for point in gentle if self._tame(point)] or gentle
        self.size = 1.0 if cost.is_default else _size(cost, gentle[0].theta)
        self.sites = [Site(cost, point, self.size) for point in points]
        self.disputes: list[Dispute] = []

        # The gentle points show what kind of cost this is, and so how far it can be trusted.
        first = [site for site in self.sites if site.point.name in {p.name for p in gentle}]
        for site in first:
            self._fill(site, confirm=self._tame(site.point))
            site.decides = True
            if not np.isfinite(site.value):
                self.disputes.append(Dispute(site, []))
        known = RecognisedCost(1.0, self.data.l2) if cost.is_default else None
        self.model = known or self._recognise(first)
        for site in self.sites:
            if not site.decides:
                self._fill(site, confirm=self.model is not None and self._tame(site.point))
                sure = cost.is_default or _follows(self.model, site, _TO_DECIDE)
                site.decides = sure and site.point.zone is not Zone.OVERFLOWING

    def _tame(self, point: Point) -> bool:
        """Whether the cost keeps enough digits there for finite differences."""
        return point.largest_logit < extreme_logit(self.cost.eps)

    def _fill(self, site: Site, confirm: bool) -> None:
        if not np.isfinite(site.value):
            return
        if confirm:
            site.differences = site.directional(self.direction)
        found = None if self.cost.obstacle else self._autodiff(site)
        if found is None and affordable(self.cost) and site.point.zone is not Zone.OVERFLOWING:
            found = site.entries()
        if found and all(np.isfinite(estimate).all() for estimate in found.values()):
            site.derivatives = found

    def _autodiff(self, site: Site) -> dict[int, Measured] | None:
        found: list[np.ndarray] = []
        for order in self.orders:
            found.append(self.cost.derivative(site.point.theta, order))
            if site.differences and self._contradicted(site, found[-1]):
                self.disputes.append(Dispute(site, found))
                return None
        return {D.ndim: Measured(D, np.zeros_like(D)) for D in found}

    def _contradicted(self, site: Site, derivative: np.ndarray) -> bool:
        claimed = along(derivative, self.direction)

        def differs(estimates: dict[int, Measured]) -> bool:
            value, error = estimates[derivative.ndim]
            return bool(abs(claimed - value) > ABOVE_NOISE * error + _AUTODIFF_ERROR * abs(value))

        # A long step may cross a kink that does not concern this point, so shorter ones must agree.
        return not np.isfinite(claimed) or (
            differs(site.differences)
            and all(differs(site.directional(self.direction, STEP / k)) for k in (10, 100))
        )

    def _recognise(self, sites: list[Site]) -> RecognisedCost | None:
        """Fit a factor and a penalty for each coefficient to the cost's gradients."""
        sites = [site for site in sites if site.derivatives]
        if len(sites) < 2:
            return None
        weights = np.array([site.allowance(1).loose for site in sites])
        weights = np.where(weights > 0, 1 / weights, 1)
        target = weights * [site.derivatives[1].value for site in sites]
        loss = weights * [self.data.loss_part(site.point.theta, 1) for site in sites]
        theta = weights * [site.point.theta for site in sites]

        def on_theta(values: np.ndarray) -> np.ndarray:
            return np.nan_to_num((values * theta).sum(0) / (theta**2).sum(0))

        free = loss - on_theta(loss) * theta
        factor = float((free * (target - on_theta(target) * theta)).sum() / (free**2).sum())
        l2 = on_theta(target - factor * loss)
        model = RecognisedCost(factor, np.where(abs(l2 * theta).max(0) > 1, l2, 0))
        return model if all(_follows(model, site, _TO_RECOGNISE) for site in sites) else None


def _follows(model: RecognisedCost | None, site: Site, margin: float) -> bool:
    """Whether the cost's derivatives here are the model's, to within `margin` allowances."""
    if model is None or not site.derivatives:
        return False
    for order, (value, _) in site.derivatives.items():
        misfit = abs(model.derivative(site.cost.data, site.point.theta, order) - value)
        if not (misfit <= margin * site.allowance(order).loose).all():
            return False
    return True


def _size(cost: Cost, origin: np.ndarray) -> float:
    """Roughly how many times the mean logistic loss this cost is: n, for a sum over rows.

    The value, slope and curvature there each give a ratio. A constant term, an optimum there
    or a penalty spoils one of them, so the median is taken.
    """
    data = cost.data
    # Along the largest column, which a penalty affects least.
    axis = np.eye(1, data.d, int(data.column_sizes.argmax()))[0]
    step = axis / data.largest_move(axis)

    def profile(J: Cost) -> np.ndarray:
        behind, here, ahead = (J.value(origin + t * step) for t in (-1, 0, 1))
        return np.array([here, ahead - behind, ahead - 2 * here + behind])

    ratios = abs(profile(cost) / profile(Cost(None, data, 1)))
    ratios = np.sort(ratios[np.isfinite(ratios) & (ratios > 0)])
    return float(ratios[(len(ratios) - 1) // 2]) if len(ratios) else 1.0


class Agreement(StrEnum):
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
        return self in (Agreement.WRONG, Agreement.NOT_FINITE, Agreement.BROKEN)

    @property
    def is_excused(self) -> bool:
        return self in (Agreement.OVERFLOWS, Agreement.IMPRECISE, Agreement.UNDECIDED)


class Trial(NamedTuple):
    """One function's result at one point, beside the reference."""

    site: Site
    agreement: Agreement
    got: np.ndarray
    expected: np.ndarray
    allowed: Allowance
    exception: Exception | None

    @property
    def point(self) -> Point:
        return self.site.point

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.got).all())

    @property
    def errors(self) -> np.ndarray:
        """Each entry's error as a share of the sizes of its terms, so free of units."""
        difference = abs(self.got - self.expected)
        return np.where(difference == 0, 0, difference / self.allowed.scale)


def try_at(function: Function, reference: Reference, site: Site) -> Trial:
    expected, exception = site.derivatives[function.order].value, None
    try:
        got = function(site.point.theta)
    except Exception as error:
        got, exception = np.full_like(expected, np.nan), error
    allowed = site.allowance(function.order, function.eps)
    difference = abs(got - expected)
    # Other losses, such as probit, saturate at far smaller logits than the logistic one.
    may_saturate = reference.model is None and site.point.zone is not Zone.GENTLE
    extreme = may_saturate or site.point.largest_logit > extreme_logit(function.eps)
    # Python's math module raises where NumPy returns inf or NaN.
    numerical = isinstance(exception, ArithmeticError) or type(exception) is ValueError

    if exception is not None and not (numerical and extreme):
        agreement = Agreement.BROKEN
    elif not np.isfinite(got).all():
        agreement = Agreement.OVERFLOWS if extreme else Agreement.NOT_FINITE
    elif (difference <= allowed.tight).all():
        visible = (difference > _VISIBLE * allowed.scale).any()
        agreement = Agreement.UNRESOLVED if visible else Agreement.AGREES
    elif (difference <= allowed.loose).all():
        agreement = Agreement.IMPRECISE
    elif site.decides:
        agreement = Agreement.WRONG
    else:
        agreement = Agreement.OVERFLOWS if reference.cost.is_default else Agreement.UNDECIDED
    return Trial(site, agreement, got, expected, allowed, exception)
