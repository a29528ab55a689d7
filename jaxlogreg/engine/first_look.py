"""The fast path: Newton on centred columns, trusted only where nothing is in doubt."""

import numpy as np

from jaxlogreg.core.loop import RUNNING, SETTLED
from jaxlogreg.core.tiles import Schedule
from jaxlogreg.engine.coordinates import ROUNDING, Coordinates
from jaxlogreg.engine.estimates import Estimates
from jaxlogreg.engine.plan import Plan, advance
from jaxlogreg.engine.rows import Totals
from jaxlogreg.engine.source import Source, Start
from jaxlogreg.status import Status

_ROUGH_SWEEPS = 9


def first_look(
    source: Source,
    plan: Plan,
    totals: Totals,
    l2: np.ndarray,
    init: np.ndarray | None,
    out: Estimates,
) -> np.ndarray:
    """Write every fit's last iterate into `out`, and mark those that CONVERGED.

    Returns each fit's next Newton step, which is the best guess at a separating direction.
    """
    coordinates = Coordinates(source.centre() if plan.intercept else None)
    theta = np.zeros(l2.shape) if init is None else coordinates.from_user(init)
    if plan.shortcut and plan.intercept:
        odds = (totals.events + totals.weight * 1e-12) / (
            totals.weight * (1 + 1e-12) - totals.events
        )
        theta[:, 0] = np.log(odds) - totals.offset / totals.weight
    steps = np.zeros(source.size)
    start = Start(
        theta, l2, totals.weight, steps, steps + min(plan.max_iter, source.steps_before_doubt)
    )
    if plan.shortcut:
        schedule = Schedule(plan.tol, _ROUGH_SWEEPS, start.max_iter[0], source.stragglers, plan.intercept)
    else:
        schedule = Schedule(plan.tol, stragglers=0 if plan.history else source.stragglers)
    state = advance(source, coordinates, start, schedule, plan, out.history)

    settled = state.signal == SETTLED
    if not settled.all():
        # Rough steps have no step control. A fit that they left worse than a coin starts again.
        astray = ~settled & ~(state.cost <= np.log(2)) & plan.shortcut
        again = np.flatnonzero((astray | (state.signal == RUNNING)) & (totals.weight > 0))
        if len(again):
            resumed = start._replace(
                theta=np.where(astray[:, None], theta, state.theta),
                n_iter=np.where(astray, 0, state.n_iter),
            )
            retried = advance(
                source.take(again),
                coordinates.take(again),
                resumed.take(again),
                Schedule(plan.tol),
                plan,
            )
            for field, values in zip(state, retried, strict=True):
                field[again] = values
            settled = state.signal == SETTLED

    inverse = np.asarray(state.inverse)
    if coordinates.centre is not None:
        # Centring would hide a column that is constant, or determined, but for its rounding error.
        blur = np.einsum("bjj,bj->b", inverse[:, 1:, 1:], coordinates.centre**2)
        settled &= blur < (100 * ROUNDING) ** -2
    out.status[:] = np.where(settled, Status.CONVERGED.value, Status.NOT_CONVERGED.value)
    out.coef[:] = out.finite_part[:] = coordinates.to_user(np.asarray(state.theta))
    out.finite_cov[:] = coordinates.covariance(inverse) / totals.weight[:, None, None]
    out.cost[:], out.n_iter[:] = state.cost, np.fmax(state.n_iter, 0)
    return np.asarray(state.step) if settled.all() else coordinates.to_user(np.asarray(state.step))
