"""Gradient descent for a source: on raw coefficients as given, or on whitened ones by default."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxlogreg.core.descent import Descent, begin, descend, safe_steps, step
from jaxlogreg.core.options import FitOptions
from jaxlogreg.core.records import Estimates
from jaxlogreg.model.families import Family
from jaxlogreg.model.penalties import ridge_strengths
from jaxlogreg.model.snapshots import Snapshot
from jaxlogreg.runtime.linalg import matmul
from jaxlogreg.runtime.scope import fetch, scope
from jaxlogreg.solver import rank
from jaxlogreg.sources import Stacked
from jaxlogreg.sources.coordinates import Coordinates, design_and_weights

# Ctrl-C cannot cut a compiled call short, so each takes only so many steps.
_WORK_PER_CALL = 2**25  # multiply-adds
_MOST_STEPS_PER_CALL = 4096
_WORK_PER_LOSS = 20  # what a row's exponential and logarithm cost, in multiply-adds
_TOL_MARGIN = 1000  # a gradient this far below tol leaves Newton's test a wide margin


class _Objective(NamedTuple):
    """The arrays of each fit's cost."""

    data: list[Any]
    """The columns, y, weights and offset."""
    l2: Any
    basis: Any
    gauge: Any
    """Takes a gradient to whitened coordinates, in which its size is judged."""

    def cost(self, family: Family, theta: jax.Array) -> jax.Array:
        columns, y, weights, offset = self.data
        if self.basis is not None:
            theta = matmul(self.basis, theta)
        return family.cost(theta, columns.T, y, weights, offset, self.l2)


class GradientDescent(NamedTuple):
    """A `FitOptions.iterate`."""

    learning_rate: float | None
    optimizer: optax.GradientTransformation | None
    stops_early: bool
    device: jax.Device

    def __call__(
        self, source: Stacked, options: FitOptions, penalty: np.ndarray, init: np.ndarray | None
    ) -> Estimates:
        rows, size, d = source.rows, source.size, options.intercept + source.width
        l2 = np.broadcast_to(ridge_strengths(penalty, d, options.intercept), (size, d))
        white, null = _whitened(source, options, l2)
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
            columns, weights = design_and_weights(rows, options.intercept)
            basis, gauge = None, white.uncentre(white.basis)

        # Copies of the last row, of no weight, round the shape up so that it rarely recompiles.
        n = weights.shape[1]
        padding = -n % max(32, 2 ** (n.bit_length() - 2))
        data = [
            np.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, padding)], "edge")
            for a in (columns, rows.y, weights, offset)
        ]
        data[2][:, n:] = 0
        arrays = theta, _Objective(data, l2, basis, gauge)
        arrays = jax.tree.map(lambda a: a.astype(options.dtype), arrays)
        with scope():
            start, objective = jax.device_put(arrays, self.device)
        theta, cost, n_iter, path = self._descend(start, objective, options)
        out = Estimates.blank(size, d, options.history)
        out.finite_part[:], out.cost[:], out.n_iter[:] = coordinates.to_user(theta), cost, n_iter
        if options.history:
            path = path[:, : n_iter.max() + 1].astype(float)
            path[..., 1:] = coordinates.to_user_each(path[..., 1:].mT).mT
            out.history = [steps[: count + 1] for steps, count in zip(path, n_iter, strict=True)]
        return out

    def _descend(
        self, theta: jax.Array, objective: _Objective, options: FitOptions
    ) -> tuple[np.ndarray, ...]:
        """The last θ, J and count of steps, and [J, *θ] at the start and each recorded step."""
        size, d, n = objective.data[0].shape
        steps = min(_WORK_PER_CALL // (size * n * (d + _WORK_PER_LOSS)) + 1, _MOST_STEPS_PER_CALL)
        tol, entries = options.tol if self.stops_early else -1.0, steps * options.history
        with scope():
            optimizer = self.optimizer and _snapshot(self.optimizer, d, options.dtype)
            rule = _Rule(options.method.family, optimizer), self.learning_rate
            now = _begin_each(*rule, (theta, objective))
        paths = [np.column_stack([fetch(now.cost), now.theta])[:, None]]
        for first in range(0, options.max_iter, steps):
            until = min(first + steps, options.max_iter)
            with scope():
                now, path = _descend_each(*rule, (now, objective), tol, until, entries)
            if options.history:
                paths.append(fetch(path))
            if fetch(now.n_iter).max() < until:
                break
        return fetch(now.theta), fetch(now.cost), fetch(now.n_iter), np.concatenate(paths, axis=1)


def _whitened(
    source: Stacked, options: FitOptions, l2: np.ndarray
) -> tuple[Coordinates, np.ndarray]:
    """Coordinates in which the logistic Hessian is at most the identity, and X's null space."""
    rough, null = rank.analyse(source, options.intercept, l2 > 0)
    rows = rough.rotate(source.rows)
    assert rows.weights is not None
    assert rough.basis is not None
    gram = rows.X.mT * rows.weights[:, None] @ rows.X / rows.weights.sum(1)[:, None, None]
    return rough._replace(basis=rank.rewhiten(rough.basis, gram / 4 + rough.ridge(l2))), null


def _snapshot(optimizer: optax.GradientTransformation, d: int, dtype: np.dtype) -> Snapshot:
    """The user's optimizer, with the present values of whatever its schedules read."""

    def first_step(theta: jax.Array) -> Descent:
        return step(jnp.sum, begin(jnp.sum, theta, optimizer), optimizer)

    return Snapshot(optimizer, jax.make_jaxpr(first_step)(np.zeros(d, dtype)))


class _Rule(NamedTuple):
    """What is compiled into a descent."""

    family: Family
    given: Snapshot | None

    def optimizer(self, rate: float | None) -> optax.GradientTransformation:
        if self.given is not None:
            return self.given.original
        return safe_steps() if rate is None else optax.sgd(rate)


@partial(jax.jit, static_argnums=0)
def _begin_each(rule: _Rule, rate: float | None, each: tuple[jax.Array, _Objective]) -> Descent:
    def one(theta: jax.Array, objective: _Objective) -> Descent:
        return begin(partial(objective.cost, rule.family), theta, rule.optimizer(rate))

    return jax.vmap(one)(*each)


@partial(jax.jit, static_argnames=("rule", "entries"))
def _descend_each(
    rule: _Rule, rate: float | None, each: tuple, tol: float, until: int, entries: int
) -> tuple[Descent, jax.Array]:
    def one(start: Descent, objective: _Objective) -> tuple[Descent, jax.Array]:
        def arrived(now: Descent) -> jax.Array:
            # The curvature left at an optimum shrinks with J.
            floor = 4 * jnp.finfo(now.theta.dtype).eps
            goal = jnp.maximum(tol / _TOL_MARGIN, floor) * jnp.minimum(abs(now.cost), 1)
            return (tol >= 0) & ~(abs(now.gradient @ objective.gauge).sum() > goal)

        cost = partial(objective.cost, rule.family)
        return descend(cost, start, rule.optimizer(rate), arrived, until, entries)

    return jax.vmap(one)(*each)
