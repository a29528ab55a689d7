"""The settings of a call, and one run of the loop under them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.core.loop import SPENT, State
from jaxlogreg.core.routes import Method
from jaxlogreg.core.tiles import Schedule, split_state
from jaxlogreg.engine.coordinates import Coordinates
from jaxlogreg.engine.source import Source, Start
from jaxlogreg.objective import logistic_loss

MOST_STEPS = 1000
"""Newton's default budget. A far outlier takes about two steps for each digit of its size."""


class Plan(NamedTuple):
    """Validated options, with the defaults filled in."""

    intercept: bool
    method: Method
    dtype: Any
    tol: float
    careful_tol: float
    """The tolerance of the second look, which always works in float64."""
    max_iter: int
    history: bool = False
    shortcut: bool = False
    """Whether something other than true Newton steps may supply the start."""
    iterate: Callable[..., Any] | None = None
    """Gradient descent or the user's own Newton loop, in place of ours."""
    cov: str = "classical"
    with_null: bool = True
    """Whether to fit the null model where it has no closed form."""

    @property
    def logistic(self) -> bool:
        return self.method.loss is logistic_loss


def advance(
    source: Source,
    coordinates: Coordinates,
    start: Start,
    schedule: Schedule,
    plan: Plan,
    paths: list[list[np.ndarray]] | None = None,
) -> State:
    """Run the loop from `start`. With `paths`, go one step at a time and write each down."""
    d = start.theta.shape[1]
    if paths is None:
        return split_state(source.newton(coordinates, start, schedule, plan.method, plan.dtype), d)  # type: ignore[arg-type]
    state = advance(source, coordinates, start._replace(max_iter=start.n_iter), schedule, plan)
    going = np.ones(source.size, bool)
    while True:
        points = np.column_stack([state.cost, coordinates.to_user(np.asarray(state.theta))])
        for fit in np.flatnonzero(going & (state.n_iter >= 0)):
            paths[fit][int(state.n_iter[fit]) :] = [points[fit]]
        going = np.asarray((state.signal == SPENT) & (state.n_iter < start.max_iter))
        if not going.any():
            return state
        n_iter = np.asarray(state.n_iter)
        one_step = start._replace(
            theta=np.asarray(state.theta), n_iter=n_iter, max_iter=n_iter + going
        )
        for field, values in zip(
            state, advance(source, coordinates, one_step, schedule, plan), strict=True
        ):
            field[going] = values[going]
