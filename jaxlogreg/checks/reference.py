"""The derivatives to compare with: autodiff of the cost, once finite differences confirm it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxlogreg import objective
from jaxlogreg.checks.autodiff import Cost
from jaxlogreg.checks.data import TITLES, Data, penalty_part
from jaxlogreg.checks.differences import STEP, Estimate, Surroundings, affordable, along
from jaxlogreg.checks.points import Point, Zone, choose_points
from jaxlogreg.checks.rounding import Allowance, allowance, extreme_logit


class Logistic(NamedTuple):
    """A cost recognised as `factor` × the mean logistic loss + ½ Σ l2 θ²."""

    factor: float
    l2: np.ndarray

    def derivative(self, data: Data, theta: np.ndarray, order: int) -> np.ndarray:
        return self.factor * data.loss_part(theta, order) + penalty_part(self.l2, theta, order)


@dataclass
class Site:
    """What is known at one point."""

    point: Point
    around: Surroundings
    derivatives: dict[int, Estimate] = field(default_factory=dict)
    """Empty where the cost offers nothing to compare with."""
    differences: dict[int, Estimate] = field(default_factory=dict)
    """Along `Reference.direction`."""
    allowances: dict[tuple[int, float], Allowance] = field(default_factory=dict)
    """A cache, by order and precision."""
    decides: bool = False
    """Whether the cost is sure enough here for a disagreement to count against a formula."""


class Dispute(NamedTuple):
    """A point where the cost's values contradict its autodiff."""

    site: Site
    autodiff: list[np.ndarray]
    """Up to the order at fault. Empty if the cost itself is not finite."""


class Reference:
    def __init__(self, cost: Cost, random: np.random.Generator) -> None:
        self.cost, self.data, self.orders = cost, cost.data, range(1, cost.highest + 1)
        self.can_difference = affordable(cost)
        if cost.obstacle and not self.can_difference:
            raise ValueError(
                f"JAX cannot trace cost ({cost.obstacle}), and X is too large to take its "
                f"{TITLES[cost.highest]} by finite differences. Write the cost with jax.numpy, or "
                "pass fewer rows and columns."
            )
        points = choose_points(cost, random)
        direction = random.normal(size=self.data.d) / np.sqrt(
            self.data.column_sizes**2 + self.data.l2
        )
        self.direction = direction / self.data.largest_move(direction)
        gentle = [point for point in points if point.zone is Zone.GENTLE]
        gentle = [point for point in gentle if self._tame(point)] or gentle
        self.size = 1.0 if cost.is_ours else _size(cost, gentle[0].theta)
        self.sites = [Site(point, Surroundings(cost, point, self.size)) for point in points]
        self.disputes: list[Dispute] = []

        # The gentle points show what kind of cost this is, and so how far it can be trusted.
        first = [site for site in self.sites if any(site.point is point for point in gentle)]
        for site in first:
            self._fill(site, confirm=self._tame(site.point))
            site.decides = True
            if not np.isfinite(site.around.value):
                self.disputes.append(Dispute(site, []))
        self.model = Logistic(1.0, self.data.l2) if cost.is_ours else self._recognise(first)
        for site in self.sites:
            if not site.decides:
                self._fill(site, confirm=self.model is not None and self._tame(site.point))
                site.decides = site.point.zone is not Zone.OVERFLOWING and (
                    cost.is_ours or self._follows(self.model, site, margin=0.5)
                )

    def allowance(self, site: Site, order: int, eps: float = 0.0) -> Allowance:
        eps = max(eps, self.cost.eps)
        if (order, eps) not in site.allowances:
            expected, error = site.derivatives[order]
            scale, tight, loose = allowance(self.data, site.point.theta, expected, self.size, eps)
            site.allowances[order, eps] = Allowance(scale, tight + error, loose + error)
        return site.allowances[order, eps]

    def _tame(self, point: Point) -> bool:
        return point.reach < extreme_logit(self.cost.eps)

    def _fill(self, site: Site, confirm: bool) -> None:
        if not np.isfinite(site.around.value):
            return
        if confirm:
            site.differences = site.around.directional(self.direction)
        found = None if self.cost.obstacle else self._autodiff(site)
        if found is None and self.can_difference and site.point.zone is not Zone.OVERFLOWING:
            found = site.around.entries()
        if found and all(np.isfinite(estimate).all() for estimate in found.values()):
            site.derivatives = found

    def _autodiff(self, site: Site) -> dict[int, Estimate] | None:
        found: list[np.ndarray] = []
        for order in self.orders:
            found.append(self.cost.derivative(site.point.theta, order))
            if site.differences and self._contradicted(site, found[-1]):
                self.disputes.append(Dispute(site, found))
                return None
        return {D.ndim: Estimate(D, np.zeros_like(D)) for D in found}

    def _contradicted(self, site: Site, derivative: np.ndarray) -> bool:
        claimed = along(derivative, self.direction)

        def differs(estimates: dict[int, Estimate]) -> bool:
            value, error = estimates[derivative.ndim]
            return bool(abs(claimed - value) > 10 * error + 1e-9 * abs(value))

        # A long step may cross a kink that does not concern this point, so shorter ones must agree.
        return not np.isfinite(claimed) or (
            differs(site.differences)
            and all(differs(site.around.directional(self.direction, STEP / k)) for k in (10, 100))
        )

    def _recognise(self, sites: list[Site]) -> Logistic | None:
        """Fit a factor and a penalty for each coefficient to the cost's gradients."""
        sites = [site for site in sites if site.derivatives]
        if len(sites) < 2:
            return None
        weights = np.array([self.allowance(site, 1).loose for site in sites])
        weights = np.where(weights > 0, 1 / weights, 1)
        target = weights * [site.derivatives[1].value for site in sites]
        loss = weights * [self.data.loss_part(site.point.theta, 1) for site in sites]
        theta = weights * [site.point.theta for site in sites]

        def on_theta(values: np.ndarray) -> np.ndarray:
            return np.nan_to_num((values * theta).sum(0) / (theta**2).sum(0))

        free = loss - on_theta(loss) * theta
        factor = float((free * (target - on_theta(target) * theta)).sum() / (free**2).sum())
        l2 = on_theta(target - factor * loss)
        model = Logistic(factor, np.where(abs(l2 * theta).max(0) > 1, l2, 0))
        return model if all(self._follows(model, site, margin=2) for site in sites) else None

    def _follows(self, model: Logistic | None, site: Site, margin: float) -> bool:
        if model is None or not site.derivatives:
            return False
        return all(
            (
                abs(model.derivative(self.data, site.point.theta, order) - value)
                <= margin * self.allowance(site, order).loose
            ).all()
            for order, (value, _) in site.derivatives.items()
        )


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

    ratios = abs(profile(cost) / profile(Cost(objective.cost, data, 1)))
    ratios = np.sort(ratios[np.isfinite(ratios) & (ratios > 0)])
    return float(ratios[(len(ratios) - 1) // 2]) if len(ratios) else 1.0
