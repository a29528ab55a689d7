"""Our Newton loop on the user's own gradient and Hessian, in the user's own coordinates."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.core.directions import LU
from jaxlogreg.core.options import FitOptions
from jaxlogreg.core.records import Estimates, Start
from jaxlogreg.core.sums import BlockSums, Method
from jaxlogreg.model.families import row_derivatives
from jaxlogreg.model.penalties import Ridge, ridge_hessian, ridge_strengths
from jaxlogreg.solver.driver import run_recorded
from jaxlogreg.sources import InMemory, Rows, Stacked
from jaxlogreg.sources.coordinates import Coordinates

_TOL_MARGIN = 100  # their loop aims this much closer, so that our own test then passes too


class OwnDerivatives(NamedTuple):
    """Each function takes (theta, X, y), then any weights, offset and l2."""

    gradient: Callable[..., Any]
    hessian: Callable[..., Any]

    def __call__(
        self, source: Stacked, options: FitOptions, penalty: np.ndarray, init: np.ndarray | None
    ) -> Estimates:
        size, d = source.size, options.intercept + source.width
        out = Estimates.blank(size, d, options.history)
        rules = options.method.rules._replace(solver=LU())
        theirs = options._replace(intercept=False, method=options.method._replace(rules=rules))
        l2 = np.broadcast_to(ridge_strengths(penalty, d, options.intercept), (size, d))
        # Their functions normalise and penalise, so the loop must do neither.
        coef = 0 if init is None else init
        starts = Start(options.tol / _TOL_MARGIN, options.max_iter, n_obs=1, coef=coef)
        for fit in np.flatnonzero(source.totals().weight > 0):
            rows = source.rows.take([fit])
            if np.isfinite(rows.X).all():
                called = _Called(rows, self, options.intercept, l2[fit])
                path = out.history and [out.history[fit]]
                last = run_recorded(called, theirs, starts.take([fit]), None, path)
                out.finite_part[fit], out.cost[fit] = last.coef[0], last.cost[0]
                out.n_iter[fit] = last.n_iter[0]
        return out


class _Called(InMemory):
    """A dataset whose sweep calls the user's functions. J, for step control, is still ours."""

    def __init__(
        self, rows: Rows, functions: OwnDerivatives, intercept: bool, l2: np.ndarray
    ) -> None:
        super().__init__(rows)
        self.functions, self.ridge = functions, Ridge(ridge_hessian(l2))
        self.width += intercept
        self.X, self.y = rows.columns(intercept)[0].T, rows.y[0].astype(float)
        penalty = l2[None] if l2.any() else None
        given = {"weights": rows.weights, "offset": rows.offset, "l2": penalty}
        self.given = {name: a[0].astype(float) for name, a in given.items() if a is not None}

    def sums(
        self, coordinates: Coordinates, theta: np.ndarray, method: Method, hessian: bool
    ) -> BlockSums:
        d = len(theta)
        gradient = self._call("gradient", theta, [(d,), (d, 1), (1, d)]).reshape(1, d)
        derivatives = np.concatenate([self._call("hessian", theta, [(d, d)]), gradient])
        z, weights = self.X @ theta + self.given.get("offset", 0), self.given.get("weights")
        losses = row_derivatives(method.family, z, self.y)[0]
        if weights is not None:
            losses[weights == 0] = 0
        cost = np.average(losses, weights=weights) + self.ridge.value(theta)
        parts = (cost, derivatives, abs(self.X).max(0))
        return BlockSums(*(np.asarray(part, theta.dtype)[None] for part in parts))  # type: ignore[arg-type]

    def _call(self, name: str, theta: np.ndarray, shapes: list[tuple[int, ...]]) -> np.ndarray:
        function = getattr(self.functions, name)
        try:
            inspect.signature(function).bind(theta, self.X, self.y, **self.given)
        except TypeError:
            wanted = ", ".join(["theta", "X", "y", *self.given])
            message = f"derivatives: your {name} must take ({wanted}) for this fit"
            raise ValueError(message) from None
        with jax.enable_x64(True):
            copies = theta.astype(float), self.X.copy(), self.y.copy()
            result = np.asarray(function(*copies, **self.given), float)
        if result.shape not in shapes:
            raise ValueError(
                f"derivatives: your {name} returned shape {result.shape}, not {shapes[0]}"
            )
        return result
