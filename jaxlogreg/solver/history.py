"""Records a fit's path, by asking the driver for one more step at a time."""

import numpy as np

from jaxlogreg.core.loop import StopReason
from jaxlogreg.core.options import FitOptions
from jaxlogreg.core.records import Paths, Progress, Start
from jaxlogreg.solver.driver import run_loop
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.source import Source


def run_recorded(
    source: Source,
    options: FitOptions,
    start: Start,
    rotation: Coordinates | None,
    paths: Paths | None,
) -> Progress:
    """`run_loop`, which also writes [J, *θ] into each fit's path at the place of its step."""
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
