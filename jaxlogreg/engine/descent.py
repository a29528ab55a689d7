"""Gradient descent for a source: on raw coefficients as given, or on whitened ones by default."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxlogreg.core.descent import Descent, descend, safe_steps
from jaxlogreg.engine import geometry
from jaxlogreg.engine.coordinates import Coordinates, counted
from jaxlogreg.engine.plan import Plan
from jaxlogreg.engine.scope import scope
from jaxlogreg.engine.solve import judge
from jaxlogreg.engine.stacked import Stacked
from jaxlogreg.engine.tables import Estimates
from jaxlogreg.objective import Loss, cost_with


class GradientDescent(NamedTuple):
    """A `Plan.iterate`."""

    learning_rate: float | None
    optimizer: optax.GradientTransformation | None
    stops_early: bool
    device: jax.Device

    def __call__(
        self, source: Stacked, plan: Plan, penalty: np.ndarray, init: np.ndarray | None
    ) -> Estimates:
        rows, size, d = source.rows, source.size, plan.intercept + source.width
        l2 = np.broadcast_to(penalty[:, None] * (np.arange(d) >= plan.intercept), (size, d))
        white, null = _whitened(source, plan, l2)
        theta = np.zeros(l2.shape) + (0 if init is None else init)
        offset = np.zeros(rows.y.shape) if rows.offset is None else rows.offset
        assert white.basis is not None
        automatic = self.learning_rate is None and self.optimizer is None
        if automatic:
            coordinates = white
            theta = white.from_user(theta - np.matvec(null, theta))
            columns, weights = white.centred(rows)
            basis, gauge = white.basis, np.broadcast_to(np.eye(d), white.basis.shape)
        else:
            coordinates = Coordinates(None)
            columns, weights = counted(rows, plan.intercept)
            basis, gauge = None, white.uncentre(white.basis)

        # Rows of zero weight round the shape up, so that a new row count rarely recompiles.
        n = weights.shape[1]
        padding = -n % max(32, 2 ** (n.bit_length() - 2))
        data = [
            np.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, padding)])
            for a in (columns, rows.y, weights, offset)
        ]
        arrays = jax.tree.map(lambda a: a.astype(plan.dtype), (theta, data, l2, basis, gauge))
        with scope():
            result = _descend_each(
                jax.device_put(arrays, self.device),
                self.learning_rate,
                plan.tol if self.stops_early else -1.0,
                plan.max_iter,
                optimizer=self.optimizer,
                loss=plan.method.loss,
                entries=plan.max_iter + 1 if plan.history else 0,
            )
        theta, cost, n_iter, path = map(np.asarray, result)
        out = Estimates.blank(size, d, plan.history)
        out.finite_part[:], out.cost[:], out.n_iter[:] = coordinates.to_user(theta), cost, n_iter
        if plan.history:
            path = path[:, : n_iter.max() + 1]
            path = np.concatenate(
                [path[..., :1], coordinates.to_user_each(path[..., 1:].mT).mT], axis=2
            )
            out.history = [steps[: count + 1] for steps, count in zip(path, n_iter, strict=True)]
        return judge(source, plan, penalty, out)


def _whitened(source: Stacked, plan: Plan, l2: np.ndarray) -> tuple[Coordinates, np.ndarray]:
    """Coordinates in which the logistic Hessian is at most the identity, and X's null space."""
    rough, null = geometry.analyse(source, plan.intercept, l2 > 0)
    rows = rough.rotate(source.rows)
    assert rows.weights is not None
    assert rough.basis is not None
    gram = rows.X.mT * rows.weights[:, None] @ rows.X / rows.weights.sum(1)[:, None, None]
    return rough._replace(basis=geometry.rewhiten(rough.basis, gram / 4 + rough.penalty(l2))), null


@partial(jax.jit, static_argnames=("optimizer", "loss", "entries"))
def _descend_each(
    arrays: Any,
    learning_rate: float | None,
    tol: float,
    max_iter: int,
    optimizer: optax.GradientTransformation | None,
    loss: Loss,
    entries: int,
) -> tuple[jax.Array, ...]:
    optimizer = optimizer or (safe_steps() if learning_rate is None else optax.sgd(learning_rate))

    def one(theta: jax.Array, data: Any, l2: jax.Array, basis: Any, gauge: jax.Array) -> Any:
        columns, *outcomes = data

        def cost(theta: jax.Array) -> jax.Array:
            theta = theta if basis is None else jnp.matmul(basis, theta, precision="highest")
            return cost_with(loss, theta, columns.T, *outcomes, l2)  # type: ignore[call-arg]

        def arrived(now: Descent) -> jax.Array:
            # The curvature left at an optimum shrinks with J; this leaves the test a wide margin.
            floor = 4 * jnp.finfo(theta.dtype).eps
            goal = jnp.maximum(tol / 1000, floor) * jnp.minimum(abs(now.cost), 1)
            return (tol >= 0) & ~(abs(now.gradient @ gauge).sum() > goal)

        end = descend(cost, theta, optimizer, arrived, max_iter, entries)
        return end.theta, end.cost, end.n_iter, end.path

    return jax.vmap(one)(*arrays)
