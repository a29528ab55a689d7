"""Runs the loop on a source: in one compiled call if it can be, or else from the host."""

import jax
import numpy as np

from jaxlogreg.core import loop
from jaxlogreg.core.loop import StopReason
from jaxlogreg.core.options import FitOptions
from jaxlogreg.core.records import Paths, Progress, Start
from jaxlogreg.kernels import packing
from jaxlogreg.kernels.problem import one_step
from jaxlogreg.runtime.scope import scope
from jaxlogreg.solver.warm_start import warm_start
from jaxlogreg.sources import Resident, Source, Stacked, Streamed, Whole
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.shapes import too_slow_for_a_tile


def run_loop(
    source: Source, options: FitOptions, start: Start, rotation: Coordinates | None = None
) -> Progress:
    """With a rotation, the start and the results are in its coordinates."""
    if isinstance(source, Streamed):
        return _drive(source, options, start, rotation)
    d = options.intercept + source.width
    n = source.rows.y.shape[1] if isinstance(source, Stacked) else 0
    if isinstance(source, Stacked) and too_slow_for_a_tile(n, d, options.method):
        # One call a sweep lets Ctrl-C come between them.
        assert rotation is not None
        rows, rotated = rotation.rotate(source.rows), options._replace(intercept=False)
        out = Progress.blank(source.size, d)
        for fit in map(slice, range(source.size), range(1, source.size + 1)):
            out.put(fit, _drive(Whole(rows.take(fit)), rotated, start.take(fit), None))
        return out
    assert isinstance(source, Resident)
    return source.fit(options, start, rotation)


def _drive(
    source: Streamed, options: FitOptions, start: Start, rotation: Coordinates | None
) -> Progress:
    """The host driver: sweep and step until the fit stops."""
    d, method = options.intercept + source.width, options.method
    coordinates, coef = rotation or Coordinates(None), np.zeros((1, d)) + start.coef
    if rotation is None and options.intercept:
        centre = np.column_stack([[0.0], source.centre()])
        coordinates, start = Coordinates(centre[:, 1:]), start._replace(centre=centre)
    if start.from_null and method.family.link:
        with scope():
            coef[:, 0] = source.outcomes.null_intercept(method.family.link)
    if start.rough_sweeps:
        coef = coordinates.to_user(warm_start(source, coordinates, coef[0], start, options))
    packed = packing.pack_start(start._replace(coef=coef, from_null=False), d)
    theta = (coordinates.from_user(coef) if rotation is None else coef)[0]

    with scope():
        shapes = jax.eval_shape(loop.begin, jax.ShapeDtypeStruct((d, 1), options.dtype))
    state, first = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), shapes), True
    while True:
        sums = source.sums(coordinates, theta.astype(options.dtype), method, hessian=True)
        with scope():
            state, trial, progress = one_step(packed, source.outcomes, state, first, sums, method)
            if np.asarray(state.stop_reason) != StopReason.RUNNING:
                return packing.unpack_progress(np.array(progress), d)
            theta, first = np.asarray(trial), False


def run_recorded(
    source: Source,
    options: FitOptions,
    start: Start,
    rotation: Coordinates | None,
    paths: Paths | None,
) -> Progress:
    """`run_loop` for one more step at a time, which writes [J, *θ] into each fit's path."""
    if paths is None:
        return run_loop(source, options, start, rotation)
    limit, start = start.max_iter, start._replace(max_iter=start.n_iter, stragglers=0)
    state, going = run_loop(source, options, start, rotation), np.arange(source.size)
    while True:
        coef = rotation.to_user(state.coef) if rotation else state.coef
        points = np.column_stack([state.cost, coef])
        for fit in going:
            paths[fit][state.n_iter[fit] :] = [points[fit]]
        going = np.flatnonzero((state.stop_reason == StopReason.MAX_ITER) & (state.n_iter < limit))
        if not len(going):
            state.history = paths
            return state
        start = start._replace(coef=state.coef, n_iter=state.n_iter, max_iter=state.n_iter + 1)
        state.put(going, run_loop(source, options, start, rotation).take(going))
